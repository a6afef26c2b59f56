//! Parses the output of `curl -v`, in which each line of the request's head follows a `>`.

use super::{
    file::{Result, lines, split_before, take_line},
    framing,
    head::Head,
    request::Capture,
    text,
};

/// curl may open with its progress meter, or with a remark on the options.
pub(super) fn is_trace(file: &[u8]) -> bool {
    let start = file.trim_ascii_start();
    ["* ", "> ", "% Total", "Note: Unnecessary use"]
        .iter()
        .any(|mark| start.starts_with(mark.as_bytes()))
}

/// A proxy or a redirect makes several requests.
pub(super) fn split(file: &[u8]) -> Vec<&[u8]> {
    split_before(file, |line| {
        sent_text(line).is_some_and(|line| {
            let mut words = line.split(|&byte| byte == b' ');
            !words.next().is_some_and(|name| name.ends_with(b":"))
                && words.nth(1).is_some_and(|word| word.starts_with(b"HTTP/"))
        })
    })
}

pub(super) fn read(mut entry: &[u8]) -> Result<Capture> {
    let mut head = Head::default();
    let request_line = take_line(&mut entry).and_then(sent_text);
    text::read_request_line(&mut head, request_line.unwrap_or_default())
        .map_err(|problem| format!("the first line after `>` {problem}"))?;
    while let Some(line) = take_line(&mut entry) {
        match sent_text(line) {
            Some(b"") => break,
            Some(line) => head
                .add_line(line)
                .map_err(|problem| format!("a line after `>` {problem}"))?,
            None if line.trim_ascii().is_empty() => break,
            None => {}
        }
    }
    // curl prints no body, but a person may have pasted it in its place.
    let pasted = lines(entry).take_while(|line| !is_curls_own(line));
    let len = pasted.map(<[u8]>::len).sum();
    let body = Some(&entry[..len]).filter(|body| !body.trim_ascii().is_empty());
    let (body, body_loss) = framing::extract_body(&head.headers, body.unwrap_or_default());
    Ok(Capture {
        body_loss,
        ..Capture::new(head, body)
    })
}

/// The progress meter ends in no newline, so it may share a line with the request.
fn sent_text(line: &[u8]) -> Option<&[u8]> {
    let start = if is_progress(line) {
        memchr::memchr(b'>', line)?
    } else {
        0
    };
    line[start..].strip_prefix(b">").map(<[u8]>::trim_ascii)
}

fn is_progress(line: &[u8]) -> bool {
    matches!(line, [b'\r', b' ' | b'1', ..])
}

fn is_curls_own(line: &[u8]) -> bool {
    matches!(
        line,
        [b'*' | b'<', b' ', ..] | [b'{' | b'}', b' ', b'[', ..]
    ) || is_progress(line)
}
