//! Forms and query strings.

use std::borrow::Cow;

use http::{HeaderMap, header};

pub(super) const CONTENT_TYPE: &str = "application/x-www-form-urlencoded";

pub(super) fn is_form(headers: &HeaderMap) -> bool {
    let media_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.as_bytes().split(|&byte| byte == b';').next());
    media_type.is_some_and(|media_type| {
        media_type
            .trim_ascii()
            .eq_ignore_ascii_case(CONTENT_TYPE.as_bytes())
    })
}

pub(super) fn field<'a>(form: &'a [u8], wanted: &str) -> Option<Cow<'a, str>> {
    form_urlencoded::parse(form).find_map(|(name, value)| (name == wanted).then_some(value))
}
