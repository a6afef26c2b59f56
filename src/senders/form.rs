//! Reads fields from URL-encoded forms and query strings.

use std::{borrow::Cow, mem};

use http::{HeaderMap, header};
use memchr::{memchr, memchr_iter, memchr2};
use percent_encoding::percent_decode;

use crate::limits::MAX_FORM_FIELDS;

pub(super) const CONTENT_TYPE: &str = "application/x-www-form-urlencoded";

pub(super) fn is_form(headers: &HeaderMap) -> bool {
    let media_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.as_bytes().split(|&byte| byte == b';').next());
    media_type.is_some_and(|media_type| {
        media_type
            .trim_ascii()
            .eq_ignore_ascii_case(CONTENT_TYPE.as_bytes())
    })
}

/// The first value of `wanted`, as text. It is for a query or a handshake, which are short.
pub(super) fn field<'a>(form: &'a [u8], wanted: &str) -> Option<Cow<'a, str>> {
    form_urlencoded::parse(form).find_map(|(name, value)| (name == wanted).then_some(value))
}

/// Each field's name and value, still encoded. Returns `None` if there are too many.
pub(super) fn fields(form: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let ends = memchr_iter(b'&', form).chain([form.len()]);
    let fields: Vec<_> = ends
        .scan(0, |start, end| {
            Some(&form[mem::replace(start, end + 1)..end])
        })
        .filter(|field| !field.is_empty())
        .map(|field| match memchr(b'=', field) {
            Some(equals) => (&field[..equals], &field[equals + 1..]),
            None => (field, &[][..]),
        })
        .take(MAX_FORM_FIELDS + 1)
        .collect();
    (fields.len() <= MAX_FORM_FIELDS).then_some(fields)
}

/// Decodes a name or a value to bytes, which are never more than it had. As text, each invalid byte
/// would become three.
pub(super) fn decode(encoded: &[u8]) -> Cow<'_, [u8]> {
    if memchr2(b'%', b'+', encoded).is_none() {
        return encoded.into();
    }
    let (mut decoded, mut rest) = (Vec::with_capacity(encoded.len()), encoded);
    loop {
        let (word, after) = rest.split_at(memchr(b'+', rest).unwrap_or(rest.len()));
        match memchr(b'%', word) {
            Some(_) => decoded.extend(percent_decode(word)),
            None => decoded.extend_from_slice(word),
        }
        let [_plus, after @ ..] = after else {
            return decoded.into();
        };
        decoded.push(b' ');
        rest = after;
    }
}

/// The values of `names`, still encoded. Returns `None` if one is repeated, since the handler might
/// read the other, or if there are too many fields.
pub(super) fn single_fields<'a, const N: usize>(
    form: &'a [u8],
    names: [&str; N],
) -> Option<[Option<&'a [u8]>; N]> {
    let mut values = [None; N];
    for (name, value) in fields(form)? {
        let name = decode(name);
        let slot = names.iter().position(|wanted| wanted.as_bytes() == &*name);
        if slot.is_some_and(|index| values[index].replace(value).is_some()) {
            return None;
        }
    }
    Some(values)
}
