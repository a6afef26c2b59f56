//! Diagnoses what editors and shells do to text: byte-order marks, character sets and line ends.

use encoding_rs::{EncoderResult, Encoding, UTF_8, WINDOWS_1252, mem};

use super::alteration::{Alteration, Original};
use crate::{capture::BYTE_ORDER_MARK, input::MAX_BODY_LEN};

pub(super) const BYTE_ORDER_MARKS: &[Alteration] = &[
    Alteration::new(
        "a byte-order mark was added after the body was signed",
        |body| Some(body.strip_prefix(BYTE_ORDER_MARK)?.into()),
    ),
    Alteration::new(
        "the text was converted to UTF-16 after the body was signed",
        |body| {
            let (encoding, _) = Encoding::for_bom(body).filter(|(found, _)| *found != UTF_8)?;
            decode(encoding, body)
        },
    ),
];

pub(super) const CHARSETS: &[Alteration] = &[
    Alteration::new(
        "the text was converted from UTF-8 to Latin-1 or Windows-1252 after the body was signed",
        |body| {
            str::from_utf8(body)
                .err()
                .and_then(|_| decode(WINDOWS_1252, body))
        },
    ),
    Alteration::new(
        "the signed bytes were read as Latin-1 and saved again as UTF-8",
        |body| {
            let text = non_ascii_text(body).filter(|text| mem::is_str_latin1(text))?;
            Some(mem::encode_latin1_lossy(text))
        },
    ),
    Alteration::new(
        "the signed bytes were read as Windows-1252 and saved again as UTF-8",
        |body| {
            let text = non_ascii_text(body).filter(|text| !mem::is_str_latin1(text))?;
            let mut bytes = Vec::with_capacity(text.len());
            let (result, _) = WINDOWS_1252
                .new_encoder()
                .encode_from_utf8_to_vec_without_replacement(text, &mut bytes, true);
            (result == EncoderResult::InputEmpty).then(|| bytes.into())
        },
    ),
];

pub(super) const LINES: &[Alteration] = &[
    Alteration::new(
        "blank lines or spaces were added at the start after the body was signed",
        |body| Some(body.trim_ascii_start().into()),
    ),
    Alteration::new(
        "line ends were converted from LF to CRLF after the body was signed",
        |body| with_line_ends(body, b"\n"),
    ),
    Alteration::new(
        "line ends were converted from CRLF to LF after the body was signed",
        |body| with_line_ends(body, b"\r\n"),
    ),
];

const NEWLINE_LOST: &str = "a final newline was lost after the body was signed";

pub(super) const ENDS: &[Alteration] = &[
    Alteration::new(
        "a final newline was added after the body was signed",
        |body| Some(without_line_end(body)?.into()),
    ),
    Alteration::new(
        "blank lines or spaces were added at the end after the body was signed",
        |body| {
            let trimmed = body.trim_ascii_end();
            (Some(trimmed) != without_line_end(body)).then(|| trimmed.into())
        },
    ),
    Alteration::new(NEWLINE_LOST, |body| Some([body, b"\n"].concat().into())),
    Alteration::new(NEWLINE_LOST, |body| Some([body, b"\r\n"].concat().into())),
];

/// The text as UTF-8, unless that is past the limit on a body.
fn decode<'a>(encoding: &'static Encoding, body: &[u8]) -> Original<'a> {
    let mut decoder = encoding.new_decoder_with_bom_removal();
    let room = decoder.max_utf8_buffer_length(body.len())?;
    let mut text = vec![0; room.min(MAX_BODY_LEN)];
    let (_, read, written, _) = decoder.decode_to_utf8(body, &mut text, true);
    text.truncate(written);
    (read == body.len()).then(|| text.into())
}

fn non_ascii_text(body: &[u8]) -> Option<&str> {
    str::from_utf8(body).ok().filter(|text| !text.is_ascii())
}

fn without_line_end(line: &[u8]) -> Option<&[u8]> {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"))
}

fn with_line_ends<'a>(text: &[u8], line_end: &[u8]) -> Original<'a> {
    let mut converted = Vec::with_capacity(text.len());
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text) {
        converted.extend_from_slice(without_line_end(&text[start..=end])?);
        converted.extend_from_slice(line_end);
        start = end + 1;
        if converted.len() > MAX_BODY_LEN {
            return None;
        }
    }
    converted.extend_from_slice(&text[start..]);
    Some(converted.into())
}
