//! Reads fields from URL-encoded forms and query strings.

use std::borrow::Cow;

use http::{HeaderMap, header};

use crate::limits::MAX_FORM_FIELDS;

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

/// The values of `names`. Returns `None` if one is repeated, since the handler might read the
/// other, or if there are too many fields.
pub(super) fn single_fields<'a, const N: usize>(
    form: &'a [u8],
    names: [&str; N],
) -> Option<[Option<Cow<'a, str>>; N]> {
    let mut values = [const { None }; N];
    for (count, (name, value)) in form_urlencoded::parse(form).enumerate() {
        let slot = names.iter().position(|wanted| *wanted == name);
        if count == MAX_FORM_FIELDS
            || slot.is_some_and(|index| values[index].replace(value).is_some())
        {
            return None;
        }
    }
    Some(values)
}
