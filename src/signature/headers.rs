//! Finds a sender's headers in a request, and enforces the limits on them.

use std::{borrow::Cow, iter};

use http::{HeaderMap, HeaderName, HeaderValue};

use super::{
    error::{SignError, SignErrorKind},
    rejection::{Reason, Rejection},
};
use crate::limits::{MAX_FIELD_LEN, MAX_SIGNATURE_HEADER_LEN, MAX_SIGNATURES};

/// All values of one header, which a request may repeat on several lines.
#[derive(Clone, Copy, Default)]
pub(crate) struct HeaderLines<'a> {
    first: &'a [u8],
    lines: usize,
    /// Bytes in all lines together.
    len: usize,
    lines_differ: bool,
}

/// The names of a signature header, an id header and a timestamp header, where a sender has them.
pub(crate) type HeaderNames = [Option<HeaderName>; 3];

impl<'a> HeaderLines<'a> {
    pub(crate) fn read(headers: &'a HeaderMap, name: &HeaderName) -> Self {
        let mut field = Self::default();
        headers
            .get_all(name)
            .iter()
            .for_each(|line| field.add(line));
        field
    }

    #[inline]
    pub(crate) fn add(&mut self, line: &'a HeaderValue) {
        match self.lines {
            0 => self.first = line.as_bytes(),
            _ => self.lines_differ |= self.first != line.as_bytes(),
        }
        self.lines += 1;
        self.len += line.len();
    }

    /// The header's one value. Lines may repeat but not differ, or the verifier and the handler
    /// could read different values.
    #[inline(always)]
    pub(crate) fn single(self, name: &HeaderName) -> Result<&'a [u8], Rejection> {
        self.check_len(name)?;
        self.unambiguous()
            .ok_or_else(|| invalid(name, "is repeated with different values"))
    }

    /// Returns the value, which is empty if the header is absent, or `None` if its lines differ.
    #[inline]
    pub(crate) fn unambiguous(self) -> Option<&'a [u8]> {
        (!self.lines_differ).then_some(self.first)
    }

    #[inline]
    pub(crate) fn check_len(self, name: &HeaderName) -> Result<(), Rejection> {
        match self.len {
            0 => Err(missing(name)),
            1..=MAX_SIGNATURE_HEADER_LEN => Ok(()),
            _ => Err(invalid(name, "is too long")),
        }
    }

    /// Every line, with `separator` between them.
    #[inline(always)]
    pub(crate) fn joined(
        self,
        headers: &HeaderMap,
        name: &HeaderName,
        separator: u8,
    ) -> Result<Cow<'a, [u8]>, Rejection> {
        self.check_len(name)?;
        Ok(self.join(|| headers.get_all(name), separator))
    }

    /// Joins the lines with `separator`. `lines` is called only if there is not exactly one, so the
    /// usual case does not allocate.
    #[inline(always)]
    pub(crate) fn join<'l, I: IntoIterator<Item = &'l HeaderValue>>(
        self,
        lines: impl FnOnce() -> I,
        separator: u8,
    ) -> Cow<'a, [u8]> {
        if self.lines == 1 {
            return self.first.into();
        }
        let lines: Vec<_> = lines().into_iter().map(HeaderValue::as_bytes).collect();
        lines.join(&separator).into()
    }
}

/// Looks up a header that few requests have. Scanning the names is faster than hashing one.
#[inline(always)]
pub(crate) fn find_by_scan<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> Option<&'a HeaderValue> {
    headers.get(headers.keys().find(|it| *it == name)?)
}

/// Returns the first of `alternatives` whose `required` headers are all in the request, and their
/// values.
#[inline(always)]
pub(crate) fn find<'a, 'f>(
    headers: &'a HeaderMap,
    alternatives: &'f [HeaderNames],
    required: [bool; 3],
) -> Result<(&'f HeaderNames, [HeaderLines<'a>; 3]), Rejection> {
    let mut closest: Option<(usize, &HeaderName)> = None;
    for names in alternatives {
        // One pass over the request's headers is faster than hashing three long names.
        let mut fields = [HeaderLines::default(); 3];
        let text = |index: usize| names[index].as_ref().map_or("", HeaderName::as_str);
        let (signature, id, timestamp) = (text(0), text(1), text(2));
        for (name, line) in headers {
            match name.as_str() {
                name if name == signature => fields[0].add(line),
                name if name == id => fields[1].add(line),
                name if name == timestamp => fields[2].add(line),
                _ => {}
            }
        }
        let is_absent = |index: &usize| required[*index] && fields[*index].len == 0;
        let Some(first_absent) = (0..3).find(is_absent) else {
            return Ok((names, fields));
        };
        // The names that the request came closest to make the most useful message.
        let count = (0..3).filter(is_absent).count();
        if closest.is_none_or(|(fewest, _)| count < fewest) {
            closest = names[first_absent].as_ref().map(|name| (count, name));
        }
    }
    Err(closest.map_or_else(Rejection::no_match, |(_, name)| missing(name)))
}

/// The value of the first id header that the request has.
pub(crate) fn claimed_id<'a>(
    headers: &'a HeaderMap,
    alternatives: &[HeaderNames],
) -> Option<&'a [u8]> {
    let mut names = alternatives.iter().flat_map(|[_, id, _]| id);
    names.find_map(|name| Some(headers.get(name)?.as_bytes()))
}

/// The entries of a signature list. `entry_len` returns the length of the first entry in its input,
/// unless that is all of it.
#[inline(always)]
pub(crate) fn entries(
    mut list: &[u8],
    entry_len: impl Fn(&[u8]) -> Option<usize>,
) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        if list.is_empty() {
            return None;
        }
        let (entry, rest) = list.split_at(entry_len(list).unwrap_or(list.len()));
        list = rest.get(1..).unwrap_or_default();
        Some(entry.trim_ascii())
    })
}

#[inline(always)]
pub(crate) fn check_count<'a>(
    name: &HeaderName,
    list: &[u8],
    entries: impl Iterator<Item = &'a [u8]>,
) -> Result<(), Rejection> {
    // Each entry takes a byte, so the usual list needs no counting.
    if list.len() > MAX_SIGNATURES
        && entries.filter(|entry| !entry.is_empty()).count() > MAX_SIGNATURES
    {
        return Err(invalid(name, "has too many entries"));
    }
    Ok(())
}

/// The checks on a delivery's id that apply to every sender.
#[inline(always)]
pub(crate) fn check_id(id: &[u8]) -> Result<(), &'static str> {
    if id.len() > MAX_FIELD_LEN {
        return Err("is too long");
    }
    if !id.is_ascii() && str::from_utf8(id).is_err() {
        return Err("is not UTF-8");
    }
    Ok(())
}

/// Converts `id` to a header value for a signer, unless a receiver's `check` would refuse it.
pub(crate) fn id_value(
    id: &str,
    check: impl Fn(&[u8]) -> Result<(), &'static str>,
) -> Result<HeaderValue, SignError> {
    let error =
        |problem: &str| SignError::new(SignErrorKind::InvalidId, format!("the id {problem}"));
    // HTTP drops the spaces around a header's value, which would change what was signed.
    if id.is_empty() || id.trim_ascii() != id {
        return Err(error("is empty, or has spaces around it"));
    }
    check(id.as_bytes()).map_err(error)?;
    HeaderValue::from_bytes(id.as_bytes()).map_err(|_| error("has a control character"))
}

pub(crate) fn invalid(name: &HeaderName, problem: &'static str) -> Rejection {
    Rejection::for_header(Reason::InvalidHeaders, name, problem)
}

pub(crate) fn invalid_timestamp(name: &HeaderName) -> Rejection {
    Rejection::for_header(Reason::InvalidTimestamp, name, "has no valid timestamp")
}

fn missing(name: &HeaderName) -> Rejection {
    Rejection::for_header(Reason::MissingHeaders, name, "is missing or empty")
}
