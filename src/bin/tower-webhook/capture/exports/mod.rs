//! Parses requests that a tool exported as JSON. Each tool has a reader in a file of its own.

mod format;
mod github;
mod har;
mod lambda;
mod ngrok;
mod smee;
mod webhook_site;

use self::format::Format;
use super::{file::Result, http_file, json::Json, request::Capture};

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
