//! A saved file as text: its encoding, its lines and its entries.

use std::borrow::Cow;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// Requests in one file. A browser's HAR of a heavy page has several hundred.
pub(super) const MAX_ENTRIES: usize = 10_000;

/// The error says what is wrong with the file.
pub(crate) type Result<T> = std::result::Result<T, String>;

pub(super) const NOT_UTF_8: &str =
    "it is UTF-16 or binary; save the request's bytes as they were sent";

/// Drops a byte-order mark, and converts the UTF-16 that PowerShell's `>` writes.
pub(super) fn decode(file: &[u8]) -> Result<Cow<'_, [u8]>> {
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

/// The lines of `text`, each with its line end.
pub(super) fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || take_line(&mut text))
}

pub(super) fn take_line<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
    rest.split_off(..len).filter(|line| !line.is_empty())
}

/// Cuts `text` before each line that `starts_entry` picks, and drops what precedes the first.
/// It stops one past [`MAX_ENTRIES`], so that the file can be refused.
pub(super) fn split_before(text: &[u8], starts_entry: impl Fn(&[u8]) -> bool) -> Vec<&[u8]> {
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
