//! A request's method, URL and headers, collected one field at a time under the limits.

use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, method::InvalidMethod};

use super::file::{Result, decode, lines};

/// Servers stop at 8 to 400 KiB.
pub(crate) const MAX_HEAD_LEN: usize = 1024 * 1024;

/// Docusign may send 100 signature headers, others about 20 headers in all.
pub(crate) const MAX_HEADERS: usize = 1000;

/// As much of a request's head as a capture has.
#[derive(Default)]
pub(crate) struct Head {
    pub(crate) method: Option<Method>,
    pub(crate) headers: HeaderMap,
    /// A path and query, or a whole URL. It is text, since `Uri` does not keep what was written.
    target: Option<String>,
    scheme: Option<String>,
    authority: Option<String>,
    len: usize,
}

impl Head {
    /// The request's URL as it was written: a whole one if the capture has it, or else a path.
    pub(crate) fn target(&self) -> Option<String> {
        let target = self.target.as_ref()?;
        Some(match (&self.scheme, &self.authority) {
            (Some(scheme), Some(authority)) if target.starts_with('/') => {
                format!("{scheme}://{authority}{target}")
            }
            _ => target.clone(),
        })
    }

    /// Adds the headers in `text`, one a line. An error names the line, if there are several.
    pub(crate) fn add_lines(&mut self, text: &[u8]) -> Result<()> {
        let text = decode(text)?;
        let is_block = text.trim_ascii().contains(&b'\n');
        for (number, line) in (1_usize..).zip(lines(&text)) {
            match line.trim_ascii() {
                [] => {}
                line => self.add_line(line).map_err(|problem| {
                    if is_block {
                        format!("has a line {number} that {problem}")
                    } else {
                        problem
                    }
                })?,
            }
        }
        Ok(())
    }

    /// Merges `other` into this head, replacing headers of the same name.
    pub(crate) fn override_with(&mut self, other: Self) {
        self.target = other.target().or(self.target.take());
        self.method = other.method.or(self.method.take());
        self.headers.extend(other.headers);
    }

    pub(super) fn add_line(&mut self, line: &[u8]) -> Result<()> {
        if line.trim_ascii().contains(&b'\r') {
            return Err(BARE_CR.into());
        }
        let (name, value) = split_field(line).ok_or(NOT_A_FIELD)?;
        self.add(name, value)
    }

    /// Adds a header, or the method or a part of the URL under a name that stands for it.
    pub(super) fn add(&mut self, name: &[u8], value: &[u8]) -> Result<()> {
        self.len += name.len() + value.len();
        if self.len > MAX_HEAD_LEN {
            return Err(past_the_limit());
        }
        let value = value.trim_ascii();
        // Web pages put a no-break space after the colon, and it would become part of the
        // signature.
        if value.starts_with("\u{a0}".as_bytes()) || value.ends_with("\u{a0}".as_bytes()) {
            return Err("has a no-break space around its value".into());
        }
        let text = || Some(String::from_utf8_lossy(value).into_owned());
        // HTTP/2's pseudo-headers, the labels of GitHub's and Gitea's pages, and CGI's variables.
        // None of them can be a header's name as `listen --save` writes it, in lower case.
        match name {
            b":method" | b"Request method" | b"Request Method" | b"REQUEST_METHOD" => {
                self.set_method(value)?;
            }
            b":path" | b"Request URL" | b"REQUEST_URI" => self.set_target(value)?,
            b":scheme" => self.scheme = text(),
            b":authority" => self.authority = text(),
            _ => self.add_header(&header_name_of(name), value)?,
        }
        Ok(())
    }

    pub(super) fn set_method(&mut self, method: &[u8]) -> Result<()> {
        let method = parse_method(&String::from_utf8_lossy(method));
        self.method = Some(method.map_err(|_| "has a malformed method")?);
        Ok(())
    }

    pub(super) fn set_target(&mut self, target: &[u8]) -> Result<()> {
        Uri::try_from(target).map_err(|_| "has a malformed URL")?;
        self.target = Some(String::from_utf8_lossy(target).into());
        Ok(())
    }

    fn add_header(&mut self, name: &[u8], value: &[u8]) -> Result<()> {
        let name = HeaderName::from_bytes(name).map_err(|_| NOT_A_FIELD)?;
        let value = HeaderValue::from_bytes(value).map_err(|_| "has a control character")?;
        if self.headers.len() >= MAX_HEADERS || self.headers.try_append(name, value).is_err() {
            return Err(format!("is past the limit of {MAX_HEADERS} headers"));
        }
        Ok(())
    }
}

pub(super) const BARE_CR: &str = "ends in a bare CR; save it with LF or CRLF line ends";

const NOT_A_FIELD: &str = "is not of the form `Name: value`";

pub(super) fn past_the_limit() -> String {
    format!("takes the head past the limit of {MAX_HEAD_LEN} bytes")
}

/// Senders write their methods in capitals, and some sign them.
pub(crate) fn parse_method(text: &str) -> std::result::Result<Method, InvalidMethod> {
    text.trim().to_ascii_uppercase().parse()
}

/// Splits `Name: value`, `:name: value` or, as `env` prints a CGI variable, `NAME=value`.
pub(super) fn split_field(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = 1 + memchr::memchr2(b':', b'=', line.get(1..)?)?;
    let name = line[..end].trim_ascii();
    let is_name = if line[end] == b'=' {
        is_variable(name)
    } else {
        name.starts_with(b"Request ") || HeaderName::from_bytes(name.trim_prefix(b":")).is_ok()
    };
    is_name.then(|| (name, &line[end + 1..]))
}

fn is_variable(name: &[u8]) -> bool {
    let is_allowed = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
    name.iter().all(is_allowed)
}

/// PHP, Rack and WSGI show `X-Hub-Signature` as `HTTP_X_HUB_SIGNATURE`.
fn header_name_of(name: &[u8]) -> Vec<u8> {
    let header = match name {
        b"CONTENT_TYPE" | b"CONTENT_LENGTH" => Some(name),
        _ => name.strip_prefix(b"HTTP_").filter(|name| is_variable(name)),
    };
    let dash = |&byte: &u8| if byte == b'_' { b'-' } else { byte };
    header.map_or_else(|| name.to_vec(), |name| name.iter().map(dash).collect())
}
