//! Parses HTTP as text: an optional request line, headers, a blank line and the body. It is more
//! lenient than a server, since people edit what they save.

use http::{header, request::Parts};

use super::{
    file::{Result, take_line},
    framing::{self, BodyLoss},
    head::{Head, MAX_HEAD_LEN, past_the_limit, split_field},
    http_file,
    request::Capture,
};

pub(super) fn read(file: &[u8]) -> Result<Capture> {
    let mut rest = file;
    let mut head = Head::default();
    // A page is text copied from GitHub's or Gitea's Recent Deliveries.
    let (mut has_started, mut is_page) = (false, false);
    for number in 1_usize.. {
        let from_this_line = rest;
        let Some(line) = take_line(&mut rest).map(<[u8]>::trim_ascii) else {
            break;
        };
        if is_page && matches!(line, [b'{' | b'[', ..]) {
            rest = from_this_line;
            break;
        }
        let on_line = |problem: String| format!("line {number} {problem}");
        if file.len() - rest.len() > MAX_HEAD_LEN {
            return Err(on_line(past_the_limit()));
        }
        is_page |= line.starts_with(b"Request URL");
        match line {
            _ if http_file::is_comment(line) => continue,
            // A page has headings, and blank lines around them.
            b"" | b"Request" | b"Headers" if !has_started => continue,
            b"" | b"Payload" | b"Content" if is_page => {
                rest = after_headings(rest);
                break;
            }
            b"" => break,
            _ if !has_started && split_field(line).is_none() => read_request_line(&mut head, line),
            _ => head.add_line(line).map_err(|problem| {
                format!("{problem}; headers take one line each, and a blank line ends them")
            }),
        }
        .map_err(on_line)?;
        has_started = true;
    }
    if !has_started {
        return Err("it is empty".into());
    }
    let has_length = head.headers.contains_key(header::CONTENT_LENGTH);
    let (body, body_loss) = if !has_length && http_file::is_file_reference(rest) {
        (Vec::new(), Some(BodyLoss::InAnotherFile))
    } else {
        framing::extract_body(&head.headers, rest)
    };
    Ok(Capture {
        head,
        body,
        body_loss,
        is_query_rebuilt: false,
    })
}

/// The head that [`read`] reads back, for a body that follows it unchunked.
pub(crate) fn write_head(head: &Parts, target: &str, body_len: usize) -> Vec<u8> {
    let mut text = format!("{} {target} HTTP/1.1\r\n", head.method).into_bytes();
    for (name, value) in &head.headers {
        if name != header::CONTENT_LENGTH && name != header::TRANSFER_ENCODING {
            text.extend([name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"].concat());
        }
    }
    text.extend(format!("content-length: {body_len}\r\n\r\n").bytes());
    text
}

/// Any version will do: tools show HTTP/2 and HTTP/3 requests in this form too.
pub(super) fn read_request_line(head: &mut Head, line: &[u8]) -> Result<()> {
    const PROBLEM: &str = "is not a request line such as `POST /webhooks HTTP/1.1`, nor a header; \
                           for a body alone, use --body and --header";
    let words: Vec<_> = line
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
        .take(4)
        .collect();
    let (method, target) = match words[..] {
        [method, target] => (method, target),
        [method, target, version] if version.to_ascii_uppercase().starts_with(b"HTTP/") => {
            (method, target)
        }
        _ => return Err(PROBLEM.into()),
    };
    head.set_method(method)
        .and_then(|()| head.set_target(http_file::without_variable_host(target)))
        .map_err(|_| PROBLEM.into())
}

/// Skips the heading that GitHub ("Payload") or Gitea ("Content") shows above the body.
fn after_headings(mut rest: &[u8]) -> &[u8] {
    loop {
        let mut after = rest;
        match take_line(&mut after).map(<[u8]>::trim_ascii) {
            Some(b"" | b"Payload" | b"Content") => rest = after,
            _ => return rest,
        }
    }
}
