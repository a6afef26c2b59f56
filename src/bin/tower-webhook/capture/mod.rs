//! Parses a captured request, in whichever format a person or a tool saved it.
//!
//! Each format has one reader that returns a [`Capture`]. A reader undoes only its format's own
//! quoting and framing, and records what the format has lost. No error quotes the file.
//!
//! This module uses no other module of the binary, so that fuzz targets can include it by path.

mod curl_command;
mod curl_trace;
mod exports;
mod file;
mod framing;
mod head;
mod http_file;
pub(crate) mod json;
mod request;
pub(crate) mod shell;
pub(crate) mod stored;
mod text;

use std::borrow::Cow;

use http::HeaderMap;

pub(crate) use file::{BYTE_ORDER_MARK, Result};
use file::{MAX_ENTRIES, NOT_UTF_8, decode, lines, take_line};
pub(crate) use framing::{BodyLoss, wrong_length};
pub(crate) use head::{Head, MAX_HEAD_LEN, MAX_HEADERS, parse_method};
pub(crate) use request::Capture;
pub(crate) use text::write_head;

type Reader = fn(&[u8]) -> Result<Capture>;

/// Reads the request in `file`.
///
/// Of several, it reads the one with the number `entry`, counted from 1, or else the only one whose
/// headers pass `is_signed`.
pub(crate) fn read(
    file: &[u8],
    entry: Option<usize>,
    is_signed: impl Fn(&HeaderMap) -> bool,
) -> Result<Capture> {
    let text = decode(file)?;
    let file = without_fence(&text);
    let (entries, reader) = split(file)?;
    let count = entries.len();
    if count > MAX_ENTRIES {
        return Err(format!("it is past the limit of {MAX_ENTRIES} requests"));
    }
    let capture = match (entry, &entries[..]) {
        (_, []) => Err("it holds no request".to_owned()),
        (None, [only]) => reader(only),
        (None, _) => only_signed(&entries, reader, is_signed),
        (Some(number), _) => match entries.get(number.wrapping_sub(1)) {
            Some(entry) => reader(entry).map_err(|problem| format!("entry {number}: {problem}")),
            None => Err(format!("--entry must be from 1 to {count}")),
        },
    }?;
    // JSON and our own output hold characters, which survive a conversion. A raw body is bytes.
    if matches!(text, Cow::Owned(_))
        && !exports::is_export(file)
        && !stored::is_stored(file)
        && !capture.body.is_empty()
    {
        return Err(NOT_UTF_8.into());
    }
    Ok(capture)
}

/// What is inside a Markdown code block, as a bug report has it.
fn without_fence(file: &[u8]) -> &[u8] {
    let inside = || {
        let mut inside = file
            .trim_ascii()
            .strip_prefix(b"```")?
            .strip_suffix(b"\n```")?;
        take_line(&mut inside)?;
        Some(inside.trim_suffix(b"\r"))
    };
    inside().unwrap_or(file)
}

/// Detects the format from how the file starts. Returns the text of each request, and their reader.
fn split(file: &[u8]) -> Result<(Vec<&[u8]>, Reader)> {
    Ok(if exports::is_export(file) {
        (exports::split(file)?, exports::read)
    } else if stored::is_stored(file) {
        (vec![file], stored::read)
    } else if curl_command::is_command(file) {
        (curl_command::split(file)?, curl_command::read)
    } else if curl_trace::is_trace(file) {
        (curl_trace::split(file), curl_trace::read)
    } else if has_bare_cr(file) {
        return Err(format!("its first line {}", head::BARE_CR));
    } else if http_file::has_separators(file) {
        (http_file::split(file), text::read)
    } else {
        (vec![file], text::read)
    })
}

/// A file with such line ends is one long line, which would be taken for a comment or for nonsense.
fn has_bare_cr(file: &[u8]) -> bool {
    let first = lines(file.trim_ascii_start()).next();
    first.is_some_and(|line| line.trim_ascii().contains(&b'\r'))
}

fn only_signed(
    entries: &[&[u8]],
    reader: Reader,
    is_signed: impl Fn(&HeaderMap) -> bool,
) -> Result<Capture> {
    const MAX_LISTED: usize = 20;
    let mut signed = (1_usize..)
        .zip(entries)
        .filter_map(|(number, entry)| Some((number, reader(entry).ok()?)))
        .filter(|(_, capture)| is_signed(&capture.head.headers));
    let choose = format!(
        "it holds {} requests; choose one with --entry",
        entries.len()
    );
    let Some((first, capture)) = signed.next() else {
        return Err(choose);
    };
    let others: String = signed
        .take(MAX_LISTED)
        .map(|(number, _)| format!(", {number}"))
        .collect();
    if others.is_empty() {
        Ok(capture)
    } else {
        Err(format!("{choose}, such as the signed {first}{others}"))
    }
}
