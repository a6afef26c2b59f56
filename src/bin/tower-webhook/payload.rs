//! Bodies for test deliveries: the samples, and fields set in a body before it is signed.

use std::collections::BTreeMap;

use http::{HeaderMap, header};
use serde_json::{Value, json, value::RawValue};

use crate::capture::BYTE_ORDER_MARK;

pub(crate) const FORM: &str = "application/x-www-form-urlencoded";

pub(crate) fn json_sample(id: &str) -> Vec<u8> {
    let data = json!({ "message": "A test delivery from tower-webhook" });
    json!({ "id": id, "type": "test.sample", "data": data })
        .to_string()
        .into()
}

pub(crate) fn form_sample(id: &str) -> Vec<u8> {
    with_form_field(b"Body=A+test+delivery+from+tower-webhook", "id", id)
}

/// Looks only at the first byte, since a receiver may well be tested with broken JSON.
pub(crate) fn is_json(body: &[u8]) -> bool {
    matches!(body.trim_ascii_start(), [b'{' | b'[', ..])
}

pub(crate) fn is_declared_json(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE);
    content_type.is_some_and(|kind| kind.to_str().is_ok_and(|kind| kind.contains("json")))
}

pub(crate) fn is_form(body: &[u8]) -> bool {
    !is_json(body) && body.contains(&b'=') && body.trim_ascii_end().iter().all(u8::is_ascii_graphic)
}

pub(crate) fn with_form_field(form: &[u8], name: &str, value: &str) -> Vec<u8> {
    let field = form_urlencoded::Serializer::new(String::new())
        .append_pair(name, value)
        .finish();
    [form.trim_ascii_end(), b"&", field.as_bytes()].concat()
}

/// Makes any other body unique, with spaces and tabs that follow from `nonce`.
pub(crate) fn with_whitespace_for(body: &[u8], nonce: &str) -> Vec<u8> {
    let bits = nonce
        .bytes()
        .flat_map(|byte| [byte & 1, byte & 2])
        .map(|bit| if bit == 0 { b' ' } else { b'\t' });
    body.iter().copied().chain(bits).collect()
}

/// Sets the field at a dotted path, in an object or in the first object of a batch. Every other
/// byte stays as it is, so the receiver is tested on the body's own layout.
pub(crate) fn with_json_field(json: &[u8], path: &str, value: &Value) -> Option<Vec<u8>> {
    let json = str::from_utf8(json.trim_prefix(BYTE_ORDER_MARK)).ok()?;
    let object = match serde_json::from_str::<Vec<&RawValue>>(json) {
        Ok(batch) => batch.first()?.get(),
        Err(_) => json,
    };
    Some(replace(json, object, &set_field(object, path, value)?).into())
}

fn set_field(object: &str, path: &str, value: &Value) -> Option<String> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    let (name, rest) = path
        .split_once('.')
        .map_or((path, None), |(name, rest)| (name, Some(rest)));
    let old = fields.get(name).map(|old| old.get());
    let new = match rest {
        Some(rest) => set_field(old.unwrap_or("{}"), rest, value)?,
        None => value.to_string(),
    };
    let comma = if fields.is_empty() { "" } else { "," };
    Some(match old {
        Some(old) => replace(object, old, &new),
        None => object.replacen('{', &format!("{{{}:{new}{comma}", json!(name)), 1),
    })
}

/// `part` is a slice of `text`.
fn replace(text: &str, part: &str, new: &str) -> String {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    [&text[..start], new, &text[start + part.len()..]].concat()
}
