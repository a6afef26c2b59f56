//! Reads fields from query strings and from forms, URL-encoded or multipart.

use std::{borrow::Cow, mem};

use http::{HeaderMap, header};
use memchr::{memchr, memchr_iter, memchr2, memmem};

use super::splice::spliced;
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

/// Each field's name and value, still encoded. Returns `None` if there are too many, even empty ones.
pub(super) fn fields(form: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let ends: Vec<_> = memchr_iter(b'&', form)
        .take(MAX_FORM_FIELDS)
        .chain([form.len()])
        .collect();
    let fields = ends
        .iter()
        .scan(0, |start, &end| {
            Some(&form[mem::replace(start, end + 1)..end])
        })
        .filter(|field| !field.is_empty())
        .map(|field| match memchr(b'=', field) {
            Some(equals) => (&field[..equals], &field[equals + 1..]),
            None => field.split_at(field.len()),
        });
    (ends.len() <= MAX_FORM_FIELDS).then(|| fields.collect())
}

/// Decodes a name or a value to bytes, which are never more than it had. As text, each invalid byte
/// would become three. `percent_encoding` copies byte by byte, which takes longer than the hash.
pub(super) fn decode(encoded: &[u8]) -> Cow<'_, [u8]> {
    if memchr2(b'%', b'+', encoded).is_none() {
        return encoded.into();
    }
    let (mut decoded, mut rest) = (Vec::with_capacity(encoded.len()), encoded);
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    loop {
        rest = match rest {
            [] => return decoded.into(),
            [b'+', after @ ..] => {
                decoded.push(b' ');
                after
            }
            [b'%', high, low, after @ ..]
                if let Some((high, low)) = digit(high).zip(digit(low)) =>
            {
                decoded.push((high << 4 | low) as u8);
                after
            }
            [_, after @ ..] => {
                let plain = 1 + memchr2(b'%', b'+', after).unwrap_or(after.len());
                decoded.extend_from_slice(&rest[..plain]);
                &rest[plain..]
            }
        };
    }
}

/// The values of `names`, still encoded. Returns `None` if one is repeated, since the handler might
/// read the other, or if there are too many fields.
pub(super) fn single_fields<'a, const N: usize>(
    form: &'a [u8],
    names: [&str; N],
) -> Option<[Option<&'a [u8]>; N]> {
    singles(fields(form)?, names)
}

/// Like [`single_fields`], for a form that may also be multipart. Only a token or a signature may be
/// read this way, since the handler goes by `Content-Type` and could find other values.
pub(super) fn single_values<'a, const N: usize>(
    form: &'a [u8],
    names: [&str; N],
) -> Option<[Option<&'a [u8]>; N]> {
    match boundary(form) {
        Some(boundary) => singles(parts(form, boundary), names),
        None => single_fields(form, names),
    }
}

/// `form` with `value` in the field `name`. Returns `None` if that is repeated, or if a multipart form
/// lacks it.
pub(super) fn with_value(form: &[u8], name: &str, value: &str) -> Option<Vec<u8>> {
    let encoded: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
    match (single_values(form, [name])?, boundary(form)) {
        ([Some(old)], Some(_)) => Some(spliced(form, vec![(old, value)])),
        ([Some(old)], None) => Some(spliced(form, vec![(old, &encoded)])),
        ([None], None) => Some([form, format!("&{name}={encoded}").as_bytes()].concat()),
        ([None], Some(_)) => None,
    }
}

/// The boundary of a multipart form, from its first line.
pub(super) fn boundary(form: &[u8]) -> Option<&[u8]> {
    const MAX_LEN: usize = 70;
    let rest = form.strip_prefix(b"--")?;
    Some(&rest[..memchr(b'\r', rest).filter(|len| *len <= MAX_LEN)?])
}

/// Each part's name and value. A full parser would copy the attachments, and would refuse a whole mail
/// for one odd file name.
fn parts<'a>(form: &'a [u8], boundary: &[u8]) -> Vec<(&'a [u8], &'a [u8])> {
    const NAME: &[u8] = b" name=\"";
    let delimiter = [b"\r\n--", boundary].concat();
    let ends = memmem::find_iter(form, &delimiter).take(MAX_FORM_FIELDS);
    let read = |part: &'a [u8]| {
        let (head, value) = part.split_at(memmem::find(part, b"\r\n\r\n")? + 4);
        let name = &head[memmem::find(head, NAME)? + NAME.len()..];
        Some((&name[..memchr(b'"', name)?], value))
    };
    ends.scan(0, |start, end| Some(&form[mem::replace(start, end)..end]))
        .filter_map(read)
        .collect()
}

fn singles<'a, const N: usize>(
    fields: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    names: [&str; N],
) -> Option<[Option<&'a [u8]>; N]> {
    let mut values = [None; N];
    // An escape has three bytes, so a longer name is none of these and is not worth decoding.
    let max_len = 3 * names.iter().map(|name| name.len()).max()?;
    for (name, value) in fields.into_iter().filter(|(name, _)| name.len() <= max_len) {
        let name = decode(name);
        let slot = names.iter().position(|wanted| wanted.as_bytes() == &*name);
        if slot.is_some_and(|index| values[index].replace(value).is_some()) {
            return None;
        }
    }
    Some(values)
}
