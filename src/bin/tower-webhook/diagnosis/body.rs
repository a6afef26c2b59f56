//! A body that changed between the sender and the check.

use std::{borrow::Cow, io};

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::{HeaderValue, header};
use tower_webhook::Verifier;

use super::{
    finding::Finding,
    json_layout::{Layout, lay_out},
};
use crate::{
    endpoint::Endpoint,
    input::{MAX_BODY_LEN, read_to_end},
    payload::{self, FORM},
    received::Received,
};

const KEEP_THE_BYTES: &str = "verify the bytes as they were sent, before any parser, editor or \
                              proxy rewrites them; `listen --save` keeps them exactly";

type Undo = fn(&[u8]) -> Option<Vec<u8>>;

/// What may have happened to a text, and how to undo it.
const REWRITES: [(&str, Undo); 6] = [
    ("blank lines or spaces were added at the start", |text| {
        Some(text.trim_ascii_start())
            .filter(|rest| rest.len() < text.len())
            .map(Vec::from)
    }),
    ("line ends were converted from LF to CRLF", |text| {
        convert_line_ends(text, b"\n")
    }),
    ("line ends were converted from CRLF to LF", |text| {
        convert_line_ends(text, b"\r\n")
    }),
    ("the JSON was pretty-printed", |text| {
        lay_out_json(text, Layout::Compact)
    }),
    (
        "the JSON was pretty-printed or minified, where the sender put a space after each `,` and `:`",
        |text| lay_out_json(text, Layout::Spaced),
    ),
    (
        "the JSON was minified or indented anew, where the sender indented it by two spaces",
        |text| lay_out_json(text, Layout::Indented),
    ),
];

pub(super) fn diagnose(endpoint: &Endpoint, received: &Received) -> Option<Finding> {
    let verifier = endpoint.verifier(received.url.as_ref()).ok()?;
    let is_signed = |body: &[u8]| received.signature_covers(body, &verifier);
    if let Some(changes) = changes_to_text(&received.body, is_signed) {
        let cause = format!("{} after the body was signed", changes.join(", and "));
        return Some(Finding::new(cause, KEEP_THE_BYTES));
    }
    undeclared_form(received, &verifier).or_else(|| compression(received, is_signed))
}

/// Editors make several changes at once, so the encoding, the layout and the end are combined.
fn changes_to_text(body: &[u8], is_signed: impl Fn(&[u8]) -> bool) -> Option<Vec<&'static str>> {
    let (encoding, text) = match encoding_rs::Encoding::for_bom(body) {
        None => (None, Cow::Borrowed(body)),
        Some((encoding, len)) if encoding == encoding_rs::UTF_8 => {
            (Some("a byte-order mark was added"), body.get(len..)?.into())
        }
        Some((encoding, _)) => {
            let text = encoding.decode(body).0.into_owned().into_bytes();
            (Some("the text was converted to UTF-16"), text.into())
        }
    };
    let rewritten = REWRITES
        .iter()
        .filter_map(|(change, undo)| Some((Some(*change), undo(&text)?)));
    [(None, text.to_vec())]
        .into_iter()
        .chain(rewritten)
        .find_map(|(rewrite, text)| {
            let is_new = encoding.is_some() || rewrite.is_some();
            let end = if is_new && is_signed(&text) {
                None
            } else {
                Some(change_to_end(text, &is_signed)?)
            };
            Some([encoding, rewrite, end].into_iter().flatten().collect())
        })
}

fn change_to_end(mut text: Vec<u8>, is_signed: impl Fn(&[u8]) -> bool) -> Option<&'static str> {
    let shorter = without_line_end(&text);
    if shorter.is_some_and(&is_signed) {
        return Some("a final newline was added");
    }
    let trimmed = text.trim_ascii_end();
    if trimmed.len() < shorter.unwrap_or(&text).len() && is_signed(trimmed) {
        return Some("blank lines or spaces were added at the end");
    }
    let len = text.len();
    let is_lost = |line_end: &&str| {
        text.splice(len.., line_end.bytes());
        is_signed(&text)
    };
    ["\n", "\r\n"]
        .iter()
        .any(is_lost)
        .then_some("a final newline was lost")
}

fn without_line_end(line: &[u8]) -> Option<&[u8]> {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"))
}

fn convert_line_ends(text: &[u8], line_end: &[u8]) -> Option<Vec<u8>> {
    let mut converted = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let content = without_line_end(line);
        converted.extend_from_slice(content.unwrap_or(line));
        converted.extend_from_slice(content.map_or(&[], |_| line_end));
    }
    (converted != text).then_some(converted)
}

fn lay_out_json(text: &[u8], layout: Layout) -> Option<Vec<u8>> {
    payload::is_json(text)
        .then(|| lay_out(text, layout))?
        .filter(|json| json != text.trim_ascii_end())
}

/// Twilio signs a form's fields, so the same bytes under another content type do not match.
fn undeclared_form(received: &Received, verifier: &Verifier) -> Option<Finding> {
    let mut as_form = payload::is_form(&received.body).then(|| received.clone())?;
    as_form
        .head
        .headers
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(FORM));
    as_form.signature_covers(&as_form.body, verifier).then(|| {
        Finding::new(
            "the body is a form, but the request does not say so",
            format!("keep the header `content-type: {FORM}`"),
        )
    })
}

fn compression(received: &Received, is_signed: impl Fn(&[u8]) -> bool) -> Option<Finding> {
    const DECOMPRESS: &str =
        "decompress the body before the check, or have the sender sign the bytes that it sends";
    let body = &received.body[..];
    let (format, plain) = match body {
        // An editor adds a final newline, and gzip within the limit never ends in one.
        [0x1f, 0x8b, ..] => (
            "gzip",
            read_to_end(MultiGzDecoder::new(body.trim_ascii_end()), MAX_BODY_LEN),
        ),
        _ => ("deflate", read_to_end(ZlibDecoder::new(body), MAX_BODY_LEN)),
    };
    let coding = received.head.headers.get(header::CONTENT_ENCODING);
    let cause = match plain {
        Ok(plain) if is_signed(&plain) => {
            format!("the body is compressed ({format}), and the sender signed it uncompressed")
        }
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            format!(
                "the body is compressed ({format}), and could not be tried uncompressed: {error}"
            )
        }
        Err(_) if coding.is_some_and(|coding| coding != "identity") => {
            return Some(Finding::new(
                "content-encoding says that the body is compressed, but it is not whole gzip or deflate, so that could not be tried",
                "verify the body in the form that the sender signed; if this is that form, the secret is probably another endpoint's",
            ));
        }
        _ => return None,
    };
    Some(Finding::new(cause, DECOMPRESS))
}
