//! Finds a captured request's body by its `Content-Length` or `Transfer-Encoding`.

use http::{HeaderMap, header};

use super::file::take_line;

/// Why a captured body may not be the one that was sent.
#[derive(Clone)]
pub(crate) enum BodyLoss {
    /// The file lacks the body, or only names another file, which is never opened.
    InAnotherFile,
    /// The body is not framed as the head says. The text says how.
    Misframed(String),
    /// The tool parsed the body and wrote it out again.
    Parsed,
}

/// Finds the body in what follows the head. Where the two disagree, all of it is the body, so that
/// nothing in the file passes unchecked.
pub(super) fn extract_body(headers: &HeaderMap, rest: &[u8]) -> (Vec<u8>, Option<BodyLoss>) {
    let coding = headers.get(header::TRANSFER_ENCODING);
    if coding.is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"chunked")) {
        let note = "the head says chunked, but the body is not in whole chunks, so it is taken as it stands";
        return match join_chunks(rest) {
            Some(body) => (body, None),
            None => (rest.to_vec(), Some(BodyLoss::Misframed(note.into()))),
        };
    }
    let body = match declared_len(headers).and_then(|len| rest.split_at_checked(len)) {
        // This is a converted line end, not one that an editor added after the request.
        Some(([.., b'\r'], [b'\n', ..])) => rest,
        Some((body, after)) if after.trim_ascii().is_empty() => body,
        _ => rest,
    };
    (body.to_vec(), wrong_length(headers, body.len()))
}

/// Returns a loss if `Content-Length` is not `len`.
pub(crate) fn wrong_length(headers: &HeaderMap, len: usize) -> Option<BodyLoss> {
    let declared = declared_len(headers).filter(|&declared| declared != len)?;
    Some(BodyLoss::Misframed(format!(
        "content-length says {declared} bytes, but {len} follow the head"
    )))
}

fn declared_len(headers: &HeaderMap) -> Option<usize> {
    let value = headers.get(header::CONTENT_LENGTH)?;
    value.to_str().ok()?.parse().ok()
}

fn join_chunks(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let size = str::from_utf8(take_line(&mut rest)?)
            .ok()?
            .split(';')
            .next()?;
        let size = usize::from_str_radix(size.trim_ascii(), 16).ok()?;
        if size == 0 {
            // Trailers are unsigned, and the layer drops them too.
            while take_line(&mut rest).is_some_and(|trailer| !trailer.trim_ascii().is_empty()) {}
            return rest.trim_ascii().is_empty().then_some(body);
        }
        body.extend_from_slice(rest.split_off(..size)?);
        take_line(&mut rest).filter(|end| end.trim_ascii().is_empty())?;
    }
}
