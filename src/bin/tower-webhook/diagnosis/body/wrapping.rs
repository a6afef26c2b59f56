//! Diagnoses a signed body that is wrapped in something else: an event, a log line, quotes or
//! base64.

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use serde_json::value::RawValue;

use super::alteration::{Alteration, Original};
use crate::{
    capture::{self, json::Json, shell},
    payload,
};

const GIVE_THE_BODY_ALONE: &str = "verify the body alone, as it was sent";

pub(super) const CONTAINERS: &[Alteration] = &[
    Alteration::new(
        "the body is a whole event or request, and the signed body is inside it",
        |body| Some(capture::read(body, None, |_| true).ok()?.body.into()).filter(is_not_empty),
    )
    .with_fix("verify only its body; `verify FILE` without --body takes it out"),
    Alteration::new(
        "the body is an event, and the signed body is one field of it",
        event_field,
    )
    .with_fix(GIVE_THE_BODY_ALONE),
    Alteration::new(
        "the body is a quoted string, as a log writes it, and the sender signed its content",
        unquoted,
    )
    .with_fix("take off the quotes and undo the escapes, as `jq -j .` does"),
    Alteration::new(
        "the body has other text around the signed JSON, such as the start of a log line",
        embedded_json,
    )
    .with_fix(GIVE_THE_BODY_ALONE),
    Alteration::new(
        "the body is a form, and the sender signed only its `payload` field",
        |body| {
            let mut fields = form_urlencoded::parse(body.trim_ascii_end());
            let (_, json) = body.starts_with(b"payload=").then(|| fields.next())??;
            Some(json.into_owned().into_bytes().into())
        },
    )
    .with_fix("set the webhook's content type to JSON at the sender"),
];

pub(super) const ENCODINGS: &[Alteration] = &[Alteration::new(
    "the body is in base64, and the sender signed it decoded",
    from_base64,
)
.with_fix("decode it before the check; in a Lambda event, `isBase64Encoded` says when")];

fn is_not_empty(body: &impl AsRef<[u8]>) -> bool {
    !body.as_ref().is_empty()
}

/// Extracts the body from the field in which Express, n8n, queues or EventBridge put it.
fn event_field(body: &[u8]) -> Original<'_> {
    let event = Json(body).members().ok()?;
    let field = ["rawBody", "raw_body", "body", "payload", "detail"]
        .iter()
        .find_map(|name| event.get(name))?;
    let text = field.text().map(String::into_bytes);
    Some(text.map_or(field.0.into(), Into::into))
}

/// A string as JSON, Node or Go writes it, or Python's `b'…'`, or one that lost its quotes.
fn unquoted(body: &[u8]) -> Original<'_> {
    let mut content = Vec::new();
    match body.trim_ascii() {
        [b'b', quote @ (b'"' | b'\''), rest @ ..] | [quote @ (b'"' | b'\''), rest @ ..] => {
            shell::take_c_string(&mut &*rest, Some(*quote), &mut content)?;
        }
        rest @ ([b'{' | b'[', b'\\', ..] | [b'[', b'{', b'\\', ..]) => {
            shell::take_c_string(&mut &*rest, None, &mut content)?;
        }
        _ => return None,
    }
    Some(content.into())
}

/// The first object or list of objects, if more than space surrounds it.
fn embedded_json(body: &[u8]) -> Original<'_> {
    // A log line may have braces of its own before the body's.
    const MAX_STARTS: usize = 4;
    // Compression and a byte-order mark also put bytes around the JSON, and have their own entries.
    str::from_utf8(body)
        .ok()
        .filter(|text| !text.starts_with('\u{feff}'))?;
    let json = memchr::memchr_iter(b'{', body)
        .take(MAX_STARTS)
        .find_map(|brace| {
            let start = body[..brace].trim_ascii_end().strip_suffix(b"[");
            let rest = &body[start.map_or(brace, <[u8]>::len)..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<&RawValue>();
            Some(values.next()?.ok()?.get().as_bytes())
        })?;
    (json.len() < body.trim_ascii().len()).then(|| json.into())
}

/// `base64` wraps its lines, so space is dropped.
fn from_base64(body: &[u8]) -> Original<'_> {
    if payload::is_json(body) {
        return None;
    }
    let mut text = body.to_vec();
    text.retain(|byte| !byte.is_ascii_whitespace());
    Some(STANDARD_PAD_INDIFFERENT.decode(text).ok()?.into())
}
