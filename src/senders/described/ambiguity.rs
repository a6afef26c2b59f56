//! Prevents canonicalization attacks. The signed content is a concatenation, so a replay could
//! split it into another id, time, URL and body and keep the signature. Ambiguous deliveries are
//! refused.
//!
//! The parts before the body are read from the text's start, and those after it from its end. The
//! split is unique if each part has a clear end on the side that faces the body:
//!
//! | Part | Stops because |
//! | --- | --- |
//! | a method | it is one of HTTP's own, and none of those starts or ends another |
//! | a time | it is canonical, and with a digit more or less it would not be fresh |
//! | an id | it does not contain what comes next: [`IdRule`] |
//! | a URL | it does not contain the edge of a JSON body, and an id does not contain the URL's edge |

use http::Method;
use tinyvec::TinyVec;

use super::description::Description;
use crate::senders::{
    template::{Part, Template},
    time_format::TimeFormat,
};

/// Every Unix time since 1973 has at least this many digits.
const TIMESTAMP_DIGITS: usize = 9;

pub(super) struct AmbiguityGuard {
    id: IdRule,
    /// The id follows the body, so it and its rule are read backwards.
    backwards: bool,
    /// Text that an id must not contain, since it marks the boundary between the URL and the id.
    url_edge: Option<Box<str>>,
    needs_json: bool,
    signs_method: bool,
}

/// What an id must not contain, which depends on what follows it in the direction of the body.
enum IdRule {
    Unsigned,
    /// This text comes next.
    Delimiter(Vec<u8>),
    /// `{id}.{timestamp}`: the delimiter is fine, unless something like a timestamp follows it.
    DelimitedNumber {
        before: u8,
        after: Option<u8>,
    },
    /// An RFC 3339 time comes next, and that has colons.
    NoColon,
    /// The body comes next, and that must be JSON.
    NoJsonEdge,
}

impl AmbiguityGuard {
    pub(super) fn new(description: &Description) -> Result<Self, &'static str> {
        let Template {
            before_body,
            after_body,
        } = &description.template;
        let backwards = !before_body.contains(&Part::Id);
        let towards_body: Vec<_> = match backwards {
            true => after_body.iter().rev().collect(),
            false => before_body.iter().collect(),
        };
        let is_numeric = description.summary.timestamp_format != Some(TimeFormat::Rfc3339);
        let id = match towards_body.iter().position(|part| **part == Part::Id) {
            Some(index) => IdRule::before(&towards_body[index + 1..], is_numeric, backwards),
            None => IdRule::Unsigned,
        };
        Ok(Self {
            url_edge: url_edge(if backwards { after_body } else { before_body })?,
            needs_json: description.body_is_json || matches!(id, IdRule::NoJsonEdge),
            signs_method: description.template.covers(&Part::Method),
            id,
            backwards,
        })
    }

    #[inline]
    pub(super) fn check_id(&self, id: &[u8]) -> Result<(), &'static str> {
        let in_order = || {
            let mut id = TinyVec::<[u8; 64]>::from(id);
            if self.backwards {
                id.reverse();
            }
            id
        };
        let is_ambiguous = match &self.id {
            IdRule::Unsigned => false,
            IdRule::NoColon => id.contains(&b':'),
            IdRule::NoJsonEdge => id.iter().any(|byte| b"{}[]\" \t".contains(byte)),
            IdRule::Delimiter(text) => {
                let mut joined = in_order();
                joined.extend_from_slice(text);
                memchr::memmem::find(&joined, text) != Some(id.len())
            }
            &IdRule::DelimitedNumber { before, after } => {
                let id = in_order();
                memchr::memchr_iter(before, &id).any(|at| starts_with_number(&id[at + 1..], after))
            }
        };
        let holds = |edge: &str| memchr::memmem::find(id, edge.as_bytes()).is_some();
        match is_ambiguous || self.url_edge.as_deref().is_some_and(holds) {
            true => Err("could be mistaken for what is signed next to it"),
            false => Ok(()),
        }
    }

    #[inline]
    pub(super) fn checks_only_the_id(&self) -> bool {
        !self.needs_json && !self.signs_method
    }

    /// `url` is empty unless it is signed.
    #[inline]
    pub(super) fn check_rest(
        &self,
        method: &Method,
        url: &str,
        body: &[u8],
    ) -> Result<(), &'static str> {
        const METHODS: [&str; 7] = ["POST", "GET", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
        if self.signs_method && !METHODS.contains(&method.as_str()) {
            return Err("the method could be mistaken for what is signed next to it");
        }
        if !self.needs_json {
            return Ok(());
        }
        if !has_json_edges(body) {
            return Err("the body is not JSON, so its edge could have been moved");
        }
        // Brackets are common inside a query, and an array of objects has braces too.
        if memchr::memchr3(b'{', b'}', b'"', url.as_bytes()).is_some() || url.ends_with(['[', ']'])
        {
            return Err("the URL could be mistaken for the edge of the body");
        }
        Ok(())
    }
}

impl IdRule {
    /// Returns the rule for an id. `next` holds the parts between it and the body.
    fn before(next: &[&Part], is_numeric: bool, backwards: bool) -> Self {
        let text = |part: Option<&&Part>| match part {
            Some(Part::Text(text)) if backwards => Some(text.bytes().rev().collect::<Vec<_>>()),
            Some(Part::Text(text)) => Some(text.as_bytes().to_vec()),
            _ => None,
        };
        for (index, part) in next.iter().enumerate() {
            match (text(Some(part)).as_deref(), next.get(index + 1)) {
                (Some(&[before]), Some(Part::Timestamp))
                    if index == 0 && is_numeric && before.is_ascii_punctuation() =>
                {
                    let after = text(next.get(2)).map(|text| text[0]);
                    let after = after.filter(|byte| !byte.is_ascii_digit());
                    return Self::DelimitedNumber { before, after };
                }
                (Some(text), _) => return Self::Delimiter(text.to_vec()),
                (None, _) if **part == Part::Timestamp && !is_numeric => return Self::NoColon,
                (None, _) => {}
            }
        }
        Self::NoJsonEdge
    }
}

/// Returns the text that separates the URL from an id on the same side of the body. One is needed,
/// since a query can end in anything.
fn url_edge(side: &[Part]) -> Result<Option<Box<str>>, &'static str> {
    let place = |wanted: Part| side.iter().position(|part| *part == wanted);
    let (Some(url), Some(id)) = (place(Part::Url), place(Part::Id)) else {
        return Ok(None);
    };
    match side.get(url + 1..id) {
        None => Ok(Some("://".into())),
        Some([]) => {
            Err("nothing separates {url} from {id}, so anyone could move text between them")
        }
        Some([.., Part::Text(text)]) => Ok(Some(text.clone())),
        // A time or a method has a clear end.
        Some(_) => Ok(None),
    }
}

/// Returns `true` if `body` is empty, or starts and ends like a JSON object or array. An array that
/// holds objects must start with one, or its `[` could be the end of a query.
#[inline]
fn has_json_edges(body: &[u8]) -> bool {
    match body.trim_ascii() {
        [] | [b'{', .., b'}'] => true,
        [b'[', items @ .., b']'] => {
            items.trim_ascii_start().starts_with(b"{") || !items.contains(&b'{')
        }
        _ => false,
    }
}

/// Whether `text` starts with what could be a timestamp, given the byte that must follow one.
fn starts_with_number(text: &[u8], after: Option<u8>) -> bool {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_ended = after
        .zip(text.get(digits))
        .is_none_or(|(after, next)| after == *next);
    // A UUID may end in twelve digits: too many for seconds, too few for milliseconds.
    let is_uuid_end = after.is_some() && digits == 12;
    digits >= TIMESTAMP_DIGITS && is_ended && !is_uuid_end
}
