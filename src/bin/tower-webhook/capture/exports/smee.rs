//! An event from smee.io: the headers, and beside them the parsed `body`, `query` and `timestamp`.
//! An object of headers alone, as Node logs them, is read in the same way.

use super::format::{Format, head_of, with_body};
use crate::capture::{file::Result, json::Members, request::Capture};

pub(super) const FORMAT: Format = Format {
    recognizes: |event| event.0.iter().any(|(name, _)| is_usual_header(name)),
    read,
};

fn read(event: &Members<'_>) -> Result<Capture> {
    let mut headers = event.0.clone();
    headers.retain(|(name, _)| !matches!(&**name, "body" | "query" | "timestamp"));
    let head = head_of(None, None, &Members(headers))?;
    with_body(head, event.get("body"), false)
}

/// These tell headers from a body that was given in their place.
fn is_usual_header(name: &str) -> bool {
    ["content-type", "user-agent", "http_host"]
        .iter()
        .any(|usual| name.eq_ignore_ascii_case(usual))
}
