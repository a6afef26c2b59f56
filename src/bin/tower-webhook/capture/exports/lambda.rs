//! The event that AWS Lambda gets from API Gateway (payload 1.0 or 2.0), a function URL or a load
//! balancer. Any other object with `headers` and `body` is read in the same way.

use super::format::{Format, head_of, pairs, with_body};
use crate::capture::{file::Result, json::Members, request::Capture};

pub(super) const FORMAT: Format = Format {
    recognizes: |event| {
        (event.has("headers") || event.has("multiValueHeaders"))
            && ["body", "httpMethod", "requestContext"]
                .iter()
                .any(|name| event.has(name))
    },
    read,
};

fn read(event: &Members<'_>) -> Result<Capture> {
    let context = event.members("requestContext")?;
    let method = event.text("httpMethod");
    let method = method.or(context.members("http")?.text("method"));
    let headers = all_values(event, "multiValueHeaders", "headers")?;

    // In version 1, only the context's path has the stage, which the sender called too.
    let path = event.text("rawPath").or(context.text("path"));
    let path = path.or(event.text("path"));
    let raw_query = event.text("rawQueryString");
    let is_query_rebuilt = raw_query.is_none();
    let query = raw_query.map_or_else(|| rebuild_query(event, &context), Ok)?;
    let url = path.map(|path| {
        let origin = context.text("domainName");
        let origin = origin.map(|host| format!("https://{host}"));
        let mark = if query.is_empty() { "" } else { "?" };
        let path = path.replace(' ', "%20");
        format!("{}{path}{mark}{query}", origin.unwrap_or_default())
    });

    let is_base64 = event.get("isBase64Encoded");
    let is_base64 = is_base64.is_some_and(|flag| flag.0 == b"true");
    Ok(Capture {
        is_query_rebuilt: is_query_rebuilt && !query.is_empty(),
        ..with_body(
            head_of(method, url, &headers)?,
            event.get("body"),
            is_base64,
        )?
    })
}

/// Version 1 keeps only the last of a repeated name in `single`, and all of them in `multiple`.
fn all_values<'a>(event: &Members<'a>, multiple: &str, single: &str) -> Result<Members<'a>> {
    match event.members(multiple)? {
        values if values.0.is_empty() => event.members(single),
        values => Ok(values),
    }
}

fn rebuild_query(event: &Members<'_>, context: &Members<'_>) -> Result<String> {
    let fields = all_values(
        event,
        "multiValueQueryStringParameters",
        "queryStringParameters",
    )?;
    let fields = pairs(&fields)?;
    // API Gateway decodes the fields, and a load balancer does not.
    Ok(if context.has("elb") {
        let fields = fields.iter().map(|(name, value)| format!("{name}={value}"));
        fields.collect::<Vec<_>>().join("&")
    } else {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(fields).finish()
    })
}
