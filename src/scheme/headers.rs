//! Finds a sender's headers, and holds them to the limits.

use std::iter;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::{
    error::{SignError, SignErrorKind},
    rejection::{Reason, Rejection},
};
use crate::limits::{MAX_FIELD_LEN, MAX_SIGNATURE_HEADER_LEN, MAX_SIGNATURES};

/// All lines of one header.
#[derive(Clone, Copy, Default)]
pub(crate) struct Field<'a> {
    first: &'a [u8],
    lines: usize,
    /// Bytes in all lines together.
    len: usize,
    lines_differ: bool,
}

/// The names of a signature header, an id header and a timestamp header, where a sender has them.
pub(crate) type Family = [Option<HeaderName>; 3];

impl<'a> Field<'a> {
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
    #[inline]
    pub(crate) fn single(self, name: &HeaderName) -> Result<&'a [u8], Rejection> {
        self.check_len(name)?;
        if self.lines_differ {
            return Err(invalid(name, "is repeated with different values"));
        }
        Ok(self.first)
    }

    #[inline]
    pub(crate) fn check_len(self, name: &HeaderName) -> Result<(), Rejection> {
        match self.len {
            0 => Err(missing(name)),
            1..=MAX_SIGNATURE_HEADER_LEN => Ok(()),
            _ => Err(invalid(name, "is too long")),
        }
    }

    /// Every line. A single one, which is the usual case, is not looked up again.
    #[inline]
    pub(crate) fn lines(
        self,
        headers: &'a HeaderMap,
        name: &HeaderName,
    ) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let others = (self.lines > 1).then(|| headers.get_all(name).into_iter().skip(1));
        iter::once(self.first).chain(others.into_iter().flatten().map(HeaderValue::as_bytes))
    }
}

/// Returns the first family of which the request has every `required` header, and those headers.
#[inline]
pub(crate) fn find_family<'a, 'f>(
    headers: &'a HeaderMap,
    families: &'f [Family],
    required: [bool; 3],
) -> Result<(&'f Family, [Field<'a>; 3]), Rejection> {
    let mut closest: Option<(usize, &HeaderName)> = None;
    for family in families {
        // One pass over the request's headers is faster than hashing three long names.
        let mut fields = [Field::default(); 3];
        for (name, line) in headers {
            if let Some(index) = family.iter().position(|ours| ours.as_ref() == Some(name)) {
                fields[index].add(line);
            }
        }
        let mut absent = (0..3)
            .filter(|&index| required[index] && fields[index].len == 0)
            .filter_map(|index| family[index].as_ref());
        let Some(first_absent) = absent.next() else {
            return Ok((family, fields));
        };
        // The family that the request came closest to makes the most useful message.
        let count = absent.count();
        if closest.is_none_or(|(fewest, _)| count < fewest) {
            closest = Some((count, first_absent));
        }
    }
    Err(closest.map_or_else(Rejection::no_match, |(_, name)| missing(name)))
}

/// Calls `each` for the entries of a signature list, up to the limit.
#[inline]
pub(crate) fn for_each_entry<'a>(
    name: &HeaderName,
    lines: impl Iterator<Item = &'a [u8]>,
    entry_len: impl Fn(&[u8]) -> Option<usize>,
    mut each: impl FnMut(&'a [u8]),
) -> Result<(), Rejection> {
    let mut count = 0;
    for mut rest in lines {
        while !rest.is_empty() {
            let (entry, after) = rest.split_at(entry_len(rest).unwrap_or(rest.len()));
            rest = after.get(1..).unwrap_or_default();
            let entry = entry.trim_ascii();
            count += usize::from(!entry.is_empty());
            if count > MAX_SIGNATURES {
                return Err(invalid(name, "has too many entries"));
            }
            each(entry);
        }
    }
    Ok(())
}

/// Says what is wrong with a delivery's id, whoever the sender is.
#[inline]
pub(crate) fn check_id(id: &[u8]) -> Result<(), &'static str> {
    if id.len() > MAX_FIELD_LEN {
        return Err("is too long");
    }
    if !id.is_ascii() && str::from_utf8(id).is_err() {
        return Err("is not UTF-8");
    }
    Ok(())
}

/// An id for a signer to send, unless a receiver's `check` would refuse it.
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
    Rejection::of_header(Reason::InvalidHeaders, name, problem)
}

pub(crate) fn invalid_timestamp(name: &HeaderName) -> Rejection {
    Rejection::of_header(Reason::InvalidTimestamp, name, "has no valid timestamp")
}

fn missing(name: &HeaderName) -> Rejection {
    Rejection::of_header(Reason::MissingHeaders, name, "is missing or empty")
}
