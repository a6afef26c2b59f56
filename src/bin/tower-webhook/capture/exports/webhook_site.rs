//! A request from webhook.site's API, whose `content` is the body as text.

use super::format::{Format, head_of, with_body};
use crate::capture::{file::Result, json::Members, request::Capture};

pub(super) const FORMAT: Format = Format {
    recognizes: |request| request.has("uuid") && request.has("headers") && request.has("method"),
    read,
};

fn read(request: &Members<'_>) -> Result<Capture> {
    // The site sorts a query and encodes it again, and may write a `?` where there is none.
    let url = request.text("url");
    let url = url.map(|url| url.trim_end_matches('?').to_owned());
    let is_query_rebuilt = url.as_ref().is_some_and(|url| url.contains('?'));
    let head = head_of(request.text("method"), url, &request.members("headers")?)?;
    Ok(Capture {
        is_query_rebuilt,
        ..with_body(head, request.get("content"), false)?
    })
}
