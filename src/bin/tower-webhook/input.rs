//! Reads files and standard input, up to a size limit.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use crate::{
    argument,
    capture::{Head, MAX_HEAD_LEN},
    outcome::{Context, Error, Result},
};

/// The largest real deliveries, GitHub's, have 25 MiB.
pub(crate) const MAX_BODY_LEN: usize = 32 * 1024 * 1024;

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
pub(crate) fn display_path(path: &Path) -> String {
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

pub(crate) fn past_the_limit(limit: usize) -> io::Error {
    io::Error::new(
        io::ErrorKind::FileTooLarge,
        format!("it is past the limit of {limit} bytes"),
    )
}
