//! Parses requests that a tool exported as JSON. Each tool has a reader in a file of its own.

mod github;
mod har;
mod lambda;
mod ngrok;
mod smee;
mod webhook_site;

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    BodyLoss, Capture, Head, Result, http_file,
    json::{Json, Members},
};

/// A tool's format: whether an object is one of its requests, and how to read it.
struct Format {
    recognizes: fn(&Members<'_>) -> bool,
    read: fn(&Members<'_>) -> Result<Capture>,
}

/// The more exact a format's test, the earlier it comes.
const FORMATS: [Format; 6] = [
    webhook_site::FORMAT,
    github::FORMAT,
    ngrok::FORMAT,
    har::FORMAT,
    lambda::FORMAT,
    smee::FORMAT,
];

const NOT_AN_EXPORT: &str = "it is JSON, but not a request from HAR, Lambda, ngrok, webhook.site, smee \
                             or GitHub's API; for a body alone, use --body and --header";

pub(super) fn is_export(file: &[u8]) -> bool {
    Json(without_preamble(file)).is_nested()
}

/// Finds the list of requests, if the file is not a single one.
pub(super) fn split(file: &[u8]) -> Result<Vec<&[u8]>> {
    let file = without_preamble(file);
    let top = Json(file)
        .members()
        .map_err(|problem| format!("{problem}; for a body alone, use --body and --header"))?;
    let list = if file.trim_ascii_start().starts_with(b"[") {
        top
    } else if top.get("log").is_some_and(Json::is_nested) {
        top.members("log")?.members("entries")?
    } else if top.has("requests") && top.has("uri") {
        top.members("requests")?
    } else if top.has("data") && top.has("per_page") {
        top.members("data")?
    } else {
        return Ok(vec![file]);
    };
    Ok(list.values().map(|entry| entry.0).collect())
}

pub(super) fn read(entry: &[u8]) -> Result<Capture> {
    let entry = Json(entry).members()?;
    let format = FORMATS.iter().find(|format| (format.recognizes)(&entry));
    (format.ok_or(NOT_AN_EXPORT)?.read)(&entry)
}

/// Skips comments, and the `data:` that smee's stream of server-sent events writes before each.
fn without_preamble(file: &[u8]) -> &[u8] {
    let rest = http_file::after_comments(file);
    rest.trim_prefix(b"data:")
}

/// Builds a head from a method, a URL, and headers that each have a value or a list of values.
fn head_of(method: Option<String>, url: Option<String>, headers: &Members<'_>) -> Result<Head> {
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
fn pairs<'a>(fields: &'a Members<'_>) -> Result<Vec<(&'a str, String)>> {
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
        if pairs.len() > super::MAX_ENTRIES {
            return Err(format!(
                "it is past the limit of {} values",
                super::MAX_ENTRIES
            ));
        }
    }
    Ok(pairs)
}

/// Builds a capture from `body`, which is a string with the raw bytes or else the JSON that they
/// were parsed into.
fn with_body(head: Head, body: Option<Json<'_>>, is_base64: bool) -> Result<Capture> {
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

fn parsed(head: Head, body: Vec<u8>) -> Capture {
    Capture {
        head,
        body,
        body_loss: Some(BodyLoss::Parsed),
        is_query_rebuilt: false,
    }
}

fn from_base64(text: &str) -> Result<Vec<u8>> {
    let bytes = STANDARD.decode(text);
    bytes.map_err(|_| "its base64 is damaged; was it cut off?".into())
}
