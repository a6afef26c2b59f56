//! Single fields of a JSON body, read without building the rest of it.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// An object's fields, each still as JSON text.
pub(crate) struct Object<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub(crate) fn parse(json: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().map(Self)
    }

    pub(crate) fn raw(&self, name: &str) -> Option<&'a str> {
        Some(self.0.get(name)?.get())
    }

    /// The string or number at a dotted path such as `event.id`.
    pub(crate) fn text(&self, path: &str) -> Option<String> {
        if let Some((name, rest)) = path.split_once('.') {
            return Object::parse(self.raw(name)?.as_bytes())?.text(rest);
        }
        let raw = self.raw(path)?;
        if raw.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            return Some(raw.to_owned());
        }
        serde_json::from_str(raw).ok()
    }
}

pub(crate) fn text_at(json: &[u8], path: &str) -> Option<String> {
    Object::parse(json)?.text(path)
}

/// Like [`text_at`], but quick for a field that is among an object's last, as Linear's time is.
pub(crate) fn text_near_end(json: &[u8], path: &str) -> Option<String> {
    last_fields(json, path).or_else(|| text_at(json, path))
}

/// In valid JSON, what follows a comma makes a whole object only if that comma is at the top level.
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
