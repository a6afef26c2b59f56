//! Captured requests: HTTP as people save it, which is looser than HTTP on the wire.
//!
//! This file uses no other module of the binary, so that a fuzz target can include it by path.

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, header, request::Parts};

/// Servers stop at 8 to 400 KiB.
pub(crate) const MAX_HEAD_LEN: usize = 1024 * 1024;

/// Docusign may send 100 signature headers, others about 20 headers in all.
pub(crate) const MAX_HEADERS: usize = 1000;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub(crate) struct Capture {
    pub(crate) head: Parts,
    /// The request line's URL as it is written, which `head.uri` does not keep.
    pub(crate) target: String,
    pub(crate) body: Vec<u8>,
    /// Set if the body is not framed as the head says, which suggests that it was edited.
    pub(crate) framing_note: Option<String>,
}

/// Reads a request. An error names the line and quotes none of it.
pub(crate) fn parse(file: &[u8]) -> Result<Capture, String> {
    // ASCII in UTF-16 or UTF-32 has a zero among its first four bytes, byte-order mark or not.
    if file.iter().take(4).any(|&byte| byte == 0) {
        return Err("it is UTF-16 or binary; save the request's bytes as they were sent".into());
    }
    let mut rest = file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file);
    let mut head: Option<(Parts, String)> = None;
    for number in 1_usize.. {
        let Some(line) = take_line(&mut rest) else {
            break;
        };
        let on_line = |problem: &str| format!("line {number} {problem}");
        if file.len() - rest.len() > MAX_HEAD_LEN {
            return Err(on_line(&format!(
                "takes the head past the limit of {MAX_HEAD_LEN} bytes"
            )));
        }
        match (&mut head, line.trim_ascii()) {
            (None, []) => {}
            (None, line) => head = Some(parse_request_line(line).map_err(on_line)?),
            (Some(_), []) => break,
            (Some((head, _)), line) => add_header(&mut head.headers, line).map_err(|problem| {
                on_line(&format!(
                    "{problem}; headers take one line each, and a blank line ends them"
                ))
            })?,
        }
    }
    let (head, target) = head.ok_or("it is empty")?;
    let (body, framing_note) = unframe(&head.headers, rest);
    Ok(Capture {
        head,
        target,
        body,
        framing_note,
    })
}

/// The head that [`parse`] reads back, for a body that follows it unchunked.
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

/// The headers that were given with `--header`.
pub(crate) fn parse_header_flags(flags: &[String]) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (number, flag) in (1_usize..).zip(flags) {
        add_header(&mut headers, flag.as_bytes())
            .map_err(|problem| format!("--header number {number} {problem}"))?;
    }
    Ok(headers)
}

/// The value of `--method`. Senders write theirs in capitals, and some sign it.
pub(crate) fn parse_method(flag: &str) -> Result<Method, http::method::InvalidMethod> {
    flag.trim().to_ascii_uppercase().parse()
}

fn add_header(headers: &mut HeaderMap, line: &[u8]) -> Result<(), String> {
    let mut halves = line.splitn(2, |&byte| byte == b':').map(<[u8]>::trim_ascii);
    let (Some(Ok(name)), Some(value)) = (halves.next().map(HeaderName::from_bytes), halves.next())
    else {
        return Err("is not of the form `Name: value`".into());
    };
    // Web pages put one after the colon, and it would become part of the signature.
    if value.starts_with("\u{a0}".as_bytes()) || value.ends_with("\u{a0}".as_bytes()) {
        return Err("has a no-break space around its value".into());
    }
    let value = HeaderValue::from_bytes(value).map_err(|_| "has a control character")?;
    if headers.len() == MAX_HEADERS || headers.try_append(name, value).is_err() {
        return Err(format!("is past the limit of {MAX_HEADERS} headers"));
    }
    Ok(())
}

/// Any version will do: tools show HTTP/2 and HTTP/3 requests in this form too.
fn parse_request_line(line: &[u8]) -> Result<(Parts, String), &'static str> {
    const PROBLEM: &str = "is not a request line such as `POST /webhooks HTTP/1.1`; for a body \
                           alone, use --body and --header";
    if line.contains(&b'\r') {
        return Err("ends in a bare CR; save the request with LF or CRLF line ends");
    }
    let words: Vec<_> = line
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
        .collect();
    let (method, target) = match words[..] {
        [method, target] => (method, target),
        [method, target, version] if version.to_ascii_uppercase().starts_with(b"HTTP/") => {
            (method, target)
        }
        _ => return Err(PROBLEM),
    };
    let request = Request::builder().method(method).uri(target).body(());
    let (head, ()) = request.map_err(|_| PROBLEM)?.into_parts();
    Ok((head, String::from_utf8_lossy(target).into()))
}

fn take_line<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = rest.split_inclusive(|&byte| byte == b'\n').next()?.len();
    rest.split_off(..len)
}

/// Finds the body in what follows the head. Where the two disagree, all of it is the body, so that
/// nothing in the file passes unchecked.
fn unframe(headers: &HeaderMap, rest: &[u8]) -> (Vec<u8>, Option<String>) {
    let text_of = |name: HeaderName| headers.get(name)?.to_str().ok();
    if text_of(header::TRANSFER_ENCODING)
        .is_some_and(|coding| coding.eq_ignore_ascii_case("chunked"))
    {
        let note = "the head says chunked, but the body is not in whole chunks, so it is taken as it stands";
        return join_chunks(rest)
            .map_or_else(|| (rest.to_vec(), Some(note.into())), |body| (body, None));
    }
    let Some(declared) = text_of(header::CONTENT_LENGTH).and_then(|len| len.parse::<usize>().ok())
    else {
        return (rest.to_vec(), None);
    };
    match rest.split_at_checked(declared) {
        // This is a converted line end, not one that an editor added after the request.
        Some(([.., b'\r'], [b'\n', ..])) => {}
        Some((body, after)) if after.trim_ascii().is_empty() => return (body.to_vec(), None),
        _ => {}
    }
    let note = format!(
        "content-length says {declared} bytes, but {} follow the head, so the capture was cut off or edited",
        rest.len()
    );
    (rest.to_vec(), Some(note))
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
