//! Bodies for test deliveries: the samples, and fields set in a body before it is signed.

use std::collections::BTreeMap;

use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use crate::capture::BYTE_ORDER_MARK;

pub(crate) const FORM: &str = "application/x-www-form-urlencoded";

pub(crate) fn json_sample(id: &str) -> Vec<u8> {
    let data = json!({ "message": "A test delivery from tower-webhook" });
    json!({ "id": id, "type": "test.sample", "data": data })
        .to_string()
        .into()
}

pub(crate) fn form_sample(id: &str) -> Vec<u8> {
    with_form_field(b"Body=A+test+delivery+from+tower-webhook", "MessageSid", id)
}

pub(crate) fn content_type(body: &[u8]) -> &'static str {
    if is_json(body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body)) {
        "application/json"
    } else if is_form(body) {
        FORM
    } else {
        "application/octet-stream"
    }
}

/// By its start alone: a receiver may well be tested with broken JSON.
pub(crate) fn is_json(body: &[u8]) -> bool {
    matches!(body.trim_ascii_start(), [b'{' | b'[', ..])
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

/// Sets the field at a dotted path, in an object or in the first object of a batch.
pub(crate) fn with_json_field(json: &[u8], path: &str, value: &Value) -> Option<Vec<u8>> {
    let json = str::from_utf8(json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json)).ok()?;
    match serde_json::from_str::<Vec<Box<RawValue>>>(json) {
        Ok(mut batch) => {
            let first = batch.first_mut()?;
            *first = set_field(first.get(), path, value)?;
            serde_json::to_vec(&batch).ok()
        }
        Err(_) => Some(set_field(json, path, value)?.get().into()),
    }
}

/// The other fields stay raw text, so that no number loses digits.
fn set_field(object: &str, path: &str, value: &Value) -> Option<Box<RawValue>> {
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_str(object).ok()?;
    let (name, value) = match path.split_once('.') {
        Some((name, rest)) => (
            name,
            set_field(
                fields.get(name).map_or("{}", |inner| inner.get()),
                rest,
                value,
            )?,
        ),
        None => (path, to_raw_value(value).ok()?),
    };
    fields.insert(name.to_owned(), value);
    to_raw_value(&fields).ok()
}
