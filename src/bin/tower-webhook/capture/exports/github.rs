//! A delivery from GitHub's API, `GET /repos/OWNER/REPO/hooks/ID/deliveries/ID`, whose payload is
//! parsed JSON.

use super::format::{Format, head_of, with_body};
use crate::capture::{file::Result, json::Members, request::Capture};

pub(super) const FORMAT: Format = Format {
    recognizes: |delivery| {
        delivery.has("guid") && (delivery.has("request") || delivery.has("delivered_at"))
    },
    read,
};

fn read(delivery: &Members<'_>) -> Result<Capture> {
    if !delivery.has("request") {
        return Err(
            "GitHub's list of deliveries holds no requests; get one delivery by its id".into(),
        );
    }
    let request = delivery.members("request")?;
    let url = delivery.text("url").filter(|url| !url.is_empty());
    let head = head_of(None, url, &request.members("headers")?)?;
    with_body(head, request.get("payload"), false)
}
