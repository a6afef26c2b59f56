//! An entry of an HTTP Archive (HAR 1.2), as browsers and proxies export it.

use super::format::{Format, head_of, pairs, parsed, with_body};
use crate::capture::{
    file::Result,
    json::{Json, Members},
    request::Capture,
};

pub(super) const FORMAT: Format = Format {
    recognizes: |entry| {
        let request = entry.members("request");
        request.is_ok_and(|request| request.has("url") && request.has("headers"))
    },
    read,
};

fn read(entry: &Members<'_>) -> Result<Capture> {
    let request = entry.members("request")?;
    let headers = by_name(&request.members("headers")?)?;
    let head = head_of(request.text("method"), request.text("url"), &headers)?;
    let data = request.members("postData")?;
    let text = data.get("text").filter(|text| text.0 != b"\"\"");
    let fields = by_name(&data.members("params")?)?;
    if text.is_none() && !fields.0.is_empty() {
        // The format lets a tool keep a form's fields in place of its text.
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(pairs(&fields)?);
        return Ok(parsed(head, form.finish().into()));
    }
    // The format defines `encoding` only for responses, but proxies use it for requests too.
    let is_base64 = data.text("encoding").is_some_and(|name| name == "base64");
    with_body(head, text, is_base64)
}

/// Turns a list of `{"name": …, "value": …}` into fields.
fn by_name<'a>(list: &Members<'a>) -> Result<Members<'a>> {
    let field = |item: Json<'a>| {
        let item = item.members()?;
        let name = item.text("name").ok_or("a header or field has no name")?;
        Ok((name, item.get("value").unwrap_or(Json(b"\"\""))))
    };
    list.values().map(field).collect::<Result<_>>().map(Members)
}
