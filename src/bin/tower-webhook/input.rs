//! Reads files and standard input, up to a size limit.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use http::HeaderName;

use crate::{
    argument,
    capture::{self, Capture, Head, MAX_HEAD_LEN},
    outcome::{Context, Error, Result},
};

/// Above the largest cap of any preset.
pub(crate) const MAX_BODY_LEN: usize = 64 * 1024 * 1024;

/// Base64 or a JSON string's escapes make an export larger than its body.
const MAX_CAPTURE_LEN: usize = 2 * MAX_BODY_LEN;

/// Reads a file, or standard input for `-`. The error does not name the file.
pub(crate) fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    static IS_STDIN_READ: AtomicBool = AtomicBool::new(false);
    if path == "-" {
        if IS_STDIN_READ.swap(true, Ordering::Relaxed) {
            return Err(io::Error::other(
                "standard input cannot hold both this and another file",
            ));
        }
        read_to_end(io::stdin(), limit)
    } else if argument::is_secret(path.as_os_str()) && !path.exists() {
        Err(io::Error::other(argument::NEVER_A_SECRET))
    } else {
        read_to_end(File::open(path)?, limit)
    }
}

pub(crate) fn read_body(path: &Path) -> Result<Vec<u8>> {
    read(path, MAX_BODY_LEN).context(format!("--body {}", display_path(path)))
}

/// Of several requests, reads the `entry`, or else the only one with any of `signature_headers`. Also
/// returns when the file had been read, since standard input may wait for a person.
pub(crate) fn read_capture(
    path: &Path,
    entry: Option<usize>,
    signature_headers: &[HeaderName],
) -> Result<(Capture, Instant)> {
    let file = read(path, MAX_CAPTURE_LEN).context(display_path(path))?;
    let read_at = Instant::now();
    let capture = capture::read(&file, entry, |headers| {
        signature_headers
            .iter()
            .any(|name| headers.contains_key(name))
    });
    let capture = capture.context(display_path(path))?;
    if capture.body.len() > MAX_BODY_LEN {
        return Err(past_the_limit(MAX_BODY_LEN)).context("the body");
    }
    Ok((capture, read_at))
}

/// Reads the values of `--header`: each a header, several on their own lines, or `@FILE`.
pub(crate) fn read_headers(flags: &[String]) -> Result<Head> {
    let mut head = Head::default();
    for (number, flag) in (1_usize..).zip(flags) {
        let text = match flag.strip_prefix('@').map(Path::new) {
            Some(path) => {
                read(path, MAX_HEAD_LEN).context(format!("--header @{}", display_path(path)))?
            }
            None => flag.clone().into(),
        };
        head.add_lines(&text)
            .map_err(|problem| Error::new(format!("--header number {number} {problem}")))?;
    }
    Ok(head)
}

/// Formats a path for a message, unless it looks like a secret.
fn display_path(path: &Path) -> String {
    if argument::is_secret(path.as_os_str()) {
        "FILE".to_owned()
    } else {
        path.display().to_string()
    }
}

pub(crate) fn read_to_end(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(past_the_limit(limit));
    }
    Ok(bytes)
}

fn past_the_limit(limit: usize) -> io::Error {
    io::Error::new(
        io::ErrorKind::FileTooLarge,
        format!("it is past the limit of {limit} bytes"),
    )
}
