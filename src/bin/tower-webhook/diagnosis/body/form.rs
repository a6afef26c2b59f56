//! Diagnoses a form body that a parser re-encoded, or showed as JSON.

use http::{HeaderValue, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use super::alteration::{Alteration, Original};
use crate::{
    capture::json::Json,
    diagnosis::{case::Case, finding::Finding},
    input::MAX_BODY_LEN,
    payload::{self, FORM},
};

pub(super) const SHOWN_AS_JSON: &[Alteration] = &[
    Alteration::new(
        "the sender signed a form, and this is only the JSON in its `payload` field",
        |json| {
            let json = payload::is_json(json).then_some(json)?;
            let mut form = b"payload=".to_vec();
            encode(json, GO, "+", &mut form)?;
            Some(form.into())
        },
    ),
    Alteration::new(
        "the sender signed a form, and these are its parsed fields as JSON",
        |json| {
            let mut form = Vec::new();
            for (name, value) in Json(json).members().ok()?.0 {
                encode(name.as_bytes(), GO, "+", &mut form)?;
                form.push(b'=');
                encode(value.text()?.as_bytes(), GO, "+", &mut form)?;
                form.push(b'&');
            }
            form.pop().map(|_| form.into())
        },
    ),
];

/// The bytes that each language's encoder escapes.
const PHP: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const GO: &AsciiSet = &PHP.remove(b'~');
const JAVA: &AsciiSet = &PHP.remove(b'*');
const RUBY: &AsciiSet = &JAVA.remove(b'~');
const JAVASCRIPT: &AsciiSet = &RUBY.remove(b'!').remove(b'\'').remove(b'(').remove(b')');

const ENCODED_AGAIN: &str = "the form was encoded again with other escapes than the sender's, such as \
                             `%20` for `+` or `*` for `%2A`";

pub(super) const ESCAPES: &[Alteration] = &[
    Alteration::new(ENCODED_AGAIN, |form| encode_again(form, PHP, "+")),
    Alteration::new(ENCODED_AGAIN, |form| encode_again(form, GO, "+")),
    Alteration::new(ENCODED_AGAIN, |form| encode_again(form, JAVA, "+")),
    Alteration::new(ENCODED_AGAIN, |form| encode_again(form, RUBY, "+")),
    Alteration::new(ENCODED_AGAIN, |form| encode_again(form, GO, "%20")),
    Alteration::new(ENCODED_AGAIN, |form| encode_again(form, JAVASCRIPT, "%20")),
];

/// Twilio signs a form's fields, so the same bytes under another content type do not match.
pub(crate) fn undeclared_form(case: &Case<'_>) -> Option<Finding> {
    let body = &case.received.body;
    let mut head = payload::is_form(body).then(|| case.received.head.clone())?;
    let form = HeaderValue::from_static(FORM);
    head.headers.insert(header::CONTENT_TYPE, form);
    let verifier = case.verifier_of(case.endpoint).ok()?;
    case.matches(&verifier, &head, body).then(|| {
        Finding::undone(
            "the body is a form, but the request does not say so",
            format!("keep the header `content-type: {FORM}`"),
        )
    })
}

/// A final newline is kept as it is, for the next stage to judge.
fn encode_again<'a>(body: &[u8], escaped: &'static AsciiSet, space: &str) -> Original<'a> {
    // A log may show the values decoded, so only the first name must look like a form's.
    let first_field = &body[..=memchr::memchr(b'=', body)?];
    let form = payload::is_form(first_field).then_some(body.trim_ascii_end())?;
    let (mut output, mut text) = (Vec::with_capacity(body.len()), Vec::new());
    for field in form.split(|&byte| byte == b'&') {
        for half in field.splitn(2, |&byte| byte == b'=') {
            text.clear();
            for word in half.split(|&byte| byte == b'+') {
                text.extend(percent_decode(word));
                text.push(b' ');
            }
            text.pop();
            encode(&text, escaped, space, &mut output)?;
            output.push(b'=');
        }
        *output.last_mut()? = b'&';
    }
    output.pop();
    output.extend_from_slice(&body[form.len()..]);
    Some(output.into())
}

/// Returns `None` if `output` grows past the limit on a body.
fn encode(
    text: &[u8],
    escaped: &'static AsciiSet,
    space: &str,
    output: &mut Vec<u8>,
) -> Option<()> {
    for piece in percent_encode(text, escaped) {
        output.extend_from_slice(if piece == "%20" { space } else { piece }.as_bytes());
        if output.len() > MAX_BODY_LEN {
            return None;
        }
    }
    Some(())
}
