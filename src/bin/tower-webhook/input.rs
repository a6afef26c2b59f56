//! Files and standard input, read under a limit.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::{
    argument,
    outcome::{Context, Result},
};

/// The largest real deliveries, GitHub's, have 25 MiB.
pub(crate) const MAX_BODY_LEN: usize = 32 * 1024 * 1024;

/// Reads a file, or standard input for `-`. The error does not name the file.
pub(crate) fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    if path == "-" {
        read_to_end(io::stdin(), limit)
    } else if argument::is_secret(path.as_os_str()) && !path.exists() {
        Err(io::Error::other(argument::NEVER_A_SECRET))
    } else {
        read_to_end(File::open(path)?, limit)
    }
}

pub(crate) fn read_body(path: &Path) -> Result<Vec<u8>> {
    read(path, MAX_BODY_LEN).context(format!("--body {}", name(path)))
}

/// A path for a message.
pub(crate) fn name(path: &Path) -> String {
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
