//! Parses a captured request, in whichever format a person or a tool saved it.
//!
//! Each format has one reader that returns a [`Capture`]. A reader undoes only its format's own
//! quoting and framing, and records what the format has lost. No error quotes the file.
//!
//! This module uses no other module of the binary, so that fuzz targets can include it by path.

mod curl_command;
mod curl_trace;
mod exports;
mod framing;
mod head;
mod http_file;
pub(crate) mod json;
pub(crate) mod shell;
mod text;

use std::borrow::Cow;

use http::HeaderMap;

pub(crate) use framing::wrong_length;
pub(crate) use head::{Head, MAX_HEAD_LEN, MAX_HEADERS, parse_method};
pub(crate) use text::write_head;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Requests in one file. A browser's HAR of a heavy page has several hundred.
const MAX_ENTRIES: usize = 10_000;

/// The error says what is wrong with the file.
pub(crate) type Result<T> = std::result::Result<T, String>;

type Reader = fn(&[u8]) -> Result<Capture>;

/// One request.
#[derive(Default)]
pub(crate) struct Capture {
    pub(crate) head: Head,
    pub(crate) body: Vec<u8>,
    /// Set if the file shows that `body` may not be the bytes that were sent.
    pub(crate) body_loss: Option<BodyLoss>,
    /// The tool took the query apart, so its order and escapes may not be the sender's.
    pub(crate) is_query_rebuilt: bool,
}

/// Why a captured body may not be the one that was sent.
#[derive(Clone)]
pub(crate) enum BodyLoss {
    /// The file only names another file, which is never opened.
    InAnotherFile,
    /// The body is not framed as the head says. The text says how.
    Misframed(String),
    /// The tool parsed the body and wrote it out again.
    Parsed,
}

impl Capture {
    /// Creates a capture from a format that stores the body separately from the head.
    fn new(head: Head, body: Vec<u8>) -> Self {
        Self {
            body_loss: wrong_length(&head.headers, body.len()),
            head,
            body,
            is_query_rebuilt: false,
        }
    }
}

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
    // JSON holds characters, so it survives a conversion. A raw body is bytes, and does not.
    if matches!(text, Cow::Owned(_)) && !exports::is_export(file) && !capture.body.is_empty() {
        return Err(NOT_UTF_8.into());
    }
    Ok(capture)
}

const NOT_UTF_8: &str = "it is UTF-16 or binary; save the request's bytes as they were sent";

/// Drops a byte-order mark, and converts the UTF-16 that PowerShell's `>` writes.
fn decode(file: &[u8]) -> Result<Cow<'_, [u8]>> {
    let text: Cow<'_, [u8]> = match encoding_rs::Encoding::for_bom(file) {
        Some((encoding, _)) if encoding != encoding_rs::UTF_8 => {
            encoding.decode(file).0.into_owned().into_bytes().into()
        }
        _ => file.trim_prefix(BYTE_ORDER_MARK).into(),
    };
    // ASCII in UTF-16 or UTF-32 has a zero among its first four bytes.
    if text.iter().take(4).any(|&byte| byte == 0) {
        return Err(NOT_UTF_8.into());
    }
    Ok(text)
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

/// The lines of `text`, each with its line end.
fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || take_line(&mut text))
}

fn take_line<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
    rest.split_off(..len).filter(|line| !line.is_empty())
}

/// Cuts `text` before each line that `starts_entry` picks, and drops what precedes the first.
/// It stops one past [`MAX_ENTRIES`], so that [`read`] can refuse the file.
fn split_before(text: &[u8], starts_entry: impl Fn(&[u8]) -> bool) -> Vec<&[u8]> {
    let mut end = 0;
    let starts: Vec<_> = lines(text)
        .filter_map(|line| {
            end += line.len();
            starts_entry(line).then_some(end - line.len())
        })
        .take(MAX_ENTRIES + 1)
        .collect();
    let ends = starts.iter().copied().skip(1).chain([text.len()]);
    let entries = starts.iter().zip(ends);
    entries.map(|(&start, end)| &text[start..end]).collect()
}
