//! What the tools' readers share.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::capture::{
    file::{MAX_ENTRIES, Result},
    framing::BodyLoss,
    head::Head,
    json::{Json, Members},
    request::Capture,
};

/// A tool's format: whether an object is one of its requests, and how to read it.
pub(super) struct Format {
    pub(super) recognizes: fn(&Members<'_>) -> bool,
    pub(super) read: fn(&Members<'_>) -> Result<Capture>,
}

/// Builds a head from a method, a URL, and headers that each have a value or a list of values.
pub(super) fn head_of(
    method: Option<String>,
    url: Option<String>,
    headers: &Members<'_>,
) -> Result<Head> {
    let mut head = Head::default();
    for (name, value) in pairs(headers)? {
        head.add(name.as_bytes(), value.as_bytes())
            .map_err(|problem| format!("a header {problem}"))?;
    }
    let in_request = |problem: String| format!("the request {problem}");
    if let Some(method) = method {
        head.set_method(method.as_bytes()).map_err(in_request)?;
    }
    if let Some(url) = url {
        head.set_target(url.as_bytes()).map_err(in_request)?;
    }
    Ok(head)
}

/// Flattens the fields into pairs of a name and a value. A number becomes its text.
pub(super) fn pairs<'a>(fields: &'a Members<'_>) -> Result<Vec<(&'a str, String)>> {
    let text = |value: Json<'_>| {
        let digits = || String::from_utf8_lossy(value.0).into_owned();
        value.text().unwrap_or_else(digits)
    };
    let mut pairs = Vec::new();
    for (name, value) in fields.0.iter().filter(|(_, value)| value.0 != b"null") {
        if value.is_nested() {
            pairs.extend(value.members()?.values().map(|item| (&**name, text(item))));
        } else {
            pairs.push((&**name, text(*value)));
        }
        if pairs.len() > MAX_ENTRIES {
            return Err(format!("it is past the limit of {MAX_ENTRIES} values"));
        }
    }
    Ok(pairs)
}

/// Builds a capture from `body`, which is a string with the raw bytes or else the JSON that they
/// were parsed into.
pub(super) fn with_body(head: Head, body: Option<Json<'_>>, is_base64: bool) -> Result<Capture> {
    let body = match body {
        None => Vec::new(),
        Some(body) if body.is_nested() => return Ok(parsed(head, body.0.to_vec())),
        Some(body) => {
            let text = body.text().ok_or("its body is not a valid string")?;
            if is_base64 {
                from_base64(&text)?
            } else {
                text.into()
            }
        }
    };
    Ok(Capture::new(head, body))
}

pub(super) fn parsed(head: Head, body: Vec<u8>) -> Capture {
    Capture {
        head,
        body,
        body_loss: Some(BodyLoss::Parsed),
        is_query_rebuilt: false,
    }
}

pub(super) fn from_base64(text: &str) -> Result<Vec<u8>> {
    let bytes = STANDARD.decode(text);
    bytes.map_err(|_| "its base64 is damaged; was it cut off?".into())
}
