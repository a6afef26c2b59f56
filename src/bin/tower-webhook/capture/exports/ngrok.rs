//! A request from the ngrok agent's API, `/api/requests/http`, which has its raw bytes in base64.

use super::format::{Format, from_base64};
use crate::capture::{file::Result, json::Members, request::Capture, text};

pub(super) const FORMAT: Format = Format {
    recognizes: |entry| entry.has("tunnel_name") && entry.has("request"),
    read,
};

fn read(entry: &Members<'_>) -> Result<Capture> {
    let raw = entry.members("request")?.text("raw");
    let raw = from_base64(&raw.ok_or("ngrok's request has no `raw` field")?)?;
    text::read(&raw).map_err(|problem| format!("in ngrok's `raw` field, {problem}"))
}
