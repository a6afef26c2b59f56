//! Keeps a signed id from swallowing what follows it. Otherwise a captured delivery could be cut
//! elsewhere, into another id, time and body under the same signature.

use super::{
    TimeFormat,
    template::{Part, Template},
};

/// Every Unix time since 1973 has at least this many digits.
const TIMESTAMP_DIGITS: usize = 9;

/// With no delimiter to go by, these at least stop an id from reaching into a JSON body.
const JSON_MARKS: &[u8] = b"{}[]\"";

#[derive(Clone, Copy)]
pub(super) enum IdGuard {
    /// The id is not signed.
    Nothing,
    /// `{id}.{timestamp}`: the delimiter is fine, unless something like a timestamp follows it.
    TimestampAfter(u8),
    Delimiter(u8),
    JsonMarks,
}

impl IdGuard {
    pub(super) fn new(template: &Template, format: Option<TimeFormat>) -> Self {
        let towards_body: Vec<_> = match template.before_body.contains(&Part::Id) {
            true => template.before_body.iter().collect(),
            false => template.after_body.iter().rev().collect(),
        };
        let mut towards_body = towards_body
            .into_iter()
            .skip_while(|part| **part != Part::Id);
        let text = match (towards_body.next(), towards_body.next()) {
            (None, _) => return Self::Nothing,
            (_, Some(Part::Text(text))) => text,
            _ => return Self::JsonMarks,
        };
        let is_numeric = matches!(format, Some(TimeFormat::Seconds | TimeFormat::Milliseconds));
        match (text.as_bytes(), towards_body.next()) {
            (&[delimiter], Some(Part::Timestamp)) if is_numeric => Self::TimestampAfter(delimiter),
            (text, _) => text
                .iter()
                .find(|byte| !byte.is_ascii_alphanumeric())
                .map_or(Self::JsonMarks, |&byte| Self::Delimiter(byte)),
        }
    }

    #[inline]
    pub(super) fn refuses(self, id: &[u8]) -> bool {
        match self {
            Self::Nothing => false,
            Self::TimestampAfter(delimiter) => memchr::memchr(delimiter, id).is_some_and(|first| {
                id[first + 1..]
                    .split(|&byte| byte == delimiter)
                    .any(is_timestamp)
            }),
            Self::Delimiter(delimiter) => id.contains(&delimiter),
            Self::JsonMarks => id.iter().any(|byte| JSON_MARKS.contains(byte)),
        }
    }
}

fn is_timestamp(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"+").unwrap_or(text);
    digits.len() >= TIMESTAMP_DIGITS && digits.iter().all(u8::is_ascii_digit)
}
