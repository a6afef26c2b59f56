//! Reads single fields of a JSON body, without building a tree of the rest.

use std::{borrow::Cow, fmt};

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, value::RawValue};

use super::splice::spliced;
use crate::{
    limits::MAX_JSON_MEMBERS,
    signature::{
        Reason, Rejection,
        error::{SignError, SignErrorKind},
    },
};

/// An object's fields by name, each still as JSON text.
///
/// A duplicate name makes it invalid: parsers differ on which one counts, so the handler could read
/// a value that was never checked.
#[derive(Default)]
pub(crate) struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

/// An array's items, each still as JSON text.
struct Array<'a>(Vec<&'a RawValue>);

impl<'a> Object<'a> {
    pub(crate) fn parse(json: &'a [u8]) -> Option<Self> {
        Self::parse_str(str::from_utf8(json).ok()?)
    }

    fn parse_str(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// Parses a body whose signature has not been checked yet.
    pub(crate) fn of_body(body: &'a [u8]) -> Result<Self, Rejection> {
        let text = str::from_utf8(body).map_err(|_| invalid_body("the body is not UTF-8"))?;
        serde_json::from_str(text).map_err(|error| match text.trim_start().as_bytes() {
            [] => invalid_body("the body is empty"),
            // Of an object, the error quotes no text: it names a fault of syntax, or one of ours.
            [b'{', ..] => invalid_body(format!("the body's JSON is not valid: {error}")),
            _ => invalid_body("the body is not a JSON object"),
        })
    }

    /// A field that is `null` counts as absent.
    pub(crate) fn raw(&self, name: &str) -> Option<&'a str> {
        let (_, value) = self.0.iter().find(|(known, _)| known == name)?;
        Some(value.get()).filter(|value| *value != "null")
    }

    pub(crate) fn string(&self, name: &str) -> Option<Cow<'a, str>> {
        unquote(self.raw(name)?)
    }

    pub(crate) fn object(&self, name: &str) -> Option<Self> {
        Self::parse_str(self.raw(name)?)
    }

    /// What `read` finds in each item of an array of objects, which are parsed one at a time. Returns
    /// `None` unless it finds something in every item.
    pub(crate) fn objects<T>(
        &self,
        name: &str,
        read: impl Fn(&Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.items(name)?
            .map(|item| read(&Self::parse_str(item)?))
            .collect()
    }

    pub(crate) fn items(&self, name: &str) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
        let Array(items) = serde_json::from_str(self.raw(name)?).ok()?;
        Some(items.into_iter().map(RawValue::get))
    }

    /// The string or number at a dotted path such as `event.id`.
    pub(crate) fn text(&self, path: &str) -> Option<String> {
        if let Some((name, rest)) = path.split_once('.') {
            return self.object(name)?.text(rest);
        }
        match self.raw(path)? {
            number if number.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => {
                Some(number.into())
            }
            other => unquote(other).map(Cow::into_owned),
        }
    }
}

/// The text of a valid JSON value, if that is a string.
pub(crate) fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    match inside.contains('\\') {
        true => serde_json::from_str(json).ok().map(Cow::Owned),
        false => Some(inside.into()),
    }
}

/// Whether `body` starts like a JSON object, for a sender that also posts forms.
pub(crate) fn is_object(body: &[u8]) -> bool {
    body.trim_ascii_start().starts_with(b"{")
}

pub(crate) fn invalid_body(note: impl Into<Cow<'static, str>>) -> Rejection {
    Rejection::new(Reason::InvalidBody, note)
}

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::with_capacity(12)))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<&RawValue, _>()? {
            let name = unquote(name.get()).filter(|_| self.0.len() < MAX_JSON_MEMBERS);
            self.0.push((
                name.ok_or_else(|| A::Error::custom("too many fields"))?,
                value,
            ));
        }
        self.0
            .sort_unstable_by(|(a, _), (b, _)| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
        match self.0.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            true => Err(A::Error::custom("a repeated field")),
            false => Ok(self),
        }
    }
}

impl<'a> Deserialize<'a> for Array<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Array(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Array<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            if self.0.len() == MAX_JSON_MEMBERS {
                return Err(A::Error::custom("too many items"));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}

/// Parses a body that a signer is about to add fields to.
pub(crate) fn editable(body: &[u8]) -> Result<Map<String, Value>, SignError> {
    serde_json::from_slice(body).map_err(|_| cannot_sign_body("the body must be a JSON object"))
}

pub(crate) fn editable_items(batch: &mut Value) -> Result<&mut Vec<Value>, SignError> {
    let items = batch.as_array_mut().filter(|items| !items.is_empty());
    items.ok_or_else(|| cannot_sign_body("the batch must be an array with an item"))
}

pub(crate) fn cannot_sign_body(problem: &'static str) -> SignError {
    SignError::new(SignErrorKind::InvalidBody, problem)
}

pub(crate) fn text_at(json: &[u8], path: &str) -> Option<String> {
    Object::parse(json)?.text(path)
}

/// Like [`text_at`], but quick for a field that is among an object's last, as Linear's time is.
pub(crate) fn text_near_end(json: &[u8], path: &str) -> Option<String> {
    last_fields(json, path).or_else(|| text_at(json, path))
}

/// Looks for the top-level field `name` near the end of `json`. What follows a comma parses as the
/// rest of an object only if that comma is at the top level, so a nested field cannot match.
fn last_fields(json: &[u8], name: &str) -> Option<String> {
    const TAIL_LEN: usize = 256;
    let tail = &json[json.len().saturating_sub(TAIL_LEN)..];
    let is_name = |field: &[u8]| {
        field
            .strip_prefix(b"\"")
            .is_some_and(|rest| rest.starts_with(name.as_bytes()))
    };
    let fields = memchr::memrchr_iter(b',', tail)
        .map(|comma| &tail[comma + 1..])
        .find(|field| is_name(field))?;
    let mut object = [b'{'; TAIL_LEN];
    object[1..=fields.len()].copy_from_slice(fields);
    text_at(&object[..=fields.len()], name)
}

/// `json` without the values of the fields called `name`, at any depth. Inside a string a quote is
/// escaped, so only a real field can match.
pub(crate) fn without_field(json: &[u8], name: &str) -> Option<Vec<u8>> {
    let (quoted, mut rest) = (format!("\"{name}\""), json);
    let mut kept = Vec::with_capacity(json.len());
    while let Some(start) = memchr::memmem::find(rest, quoted.as_bytes()) {
        let (before, after) = rest.split_at(start + quoted.len());
        kept.extend_from_slice(before);
        rest = after;
        if let Some(value) = after.trim_ascii_start().strip_prefix(b":") {
            let mut values = serde_json::Deserializer::from_slice(value).into_iter::<&RawValue>();
            values.next()?.ok()?;
            rest = &value[values.byte_offset()..];
        }
    }
    kept.extend_from_slice(rest);
    Some(kept)
}

/// `json` with `""` in place of each raw value that `find` returns, and every other byte as it was.
pub(crate) fn blanked<'a>(
    json: &'a [u8],
    find: impl Fn(&Object<'a>) -> Option<Vec<&'a str>>,
) -> Option<Vec<u8>> {
    let values = find(&Object::parse(json)?)?.into_iter();
    Some(spliced(
        json,
        values.map(|it| (it.as_bytes(), "\"\"")).collect(),
    ))
}
