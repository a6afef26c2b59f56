//! Writes all output. Every line is escaped here, so that untrusted text cannot inject terminal
//! control codes or forge a line.

use std::{
    io::{self, IsTerminal, Write},
    process,
};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    capture::stored::{EXACT_BODY, NO_EXACT_BODY},
    outcome::{Context, Error, Result},
};

/// The specification keeps payloads under 20 KB, so a usual one is shown whole.
pub(crate) const MAX_EXCERPT_LEN: usize = 32 * 1024;

/// Writes lines to standard output in one piece, so that two reports never interleave.
pub(crate) fn print(lines: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
    match write(io::stdout().lock(), lines) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Error::OutputClosed),
        written => written.context("cannot write to standard output"),
    }
}

/// Says what went wrong and ends the process.
pub(crate) fn fail(error: &Error) -> ! {
    // If standard error fails too, only the exit status is left to tell.
    let _ = match error {
        Error::Message(message) => write(io::stderr(), [format!("error: {message}")]),
        Error::Usage(text) => write(io::stderr(), text.lines()),
        Error::OutputClosed => Ok(()),
    };
    process::exit(2)
}

/// The start of a body, each line behind a bar that marks it as somebody else's text.
pub(crate) fn excerpt(body: &[u8]) -> Vec<String> {
    let shown = String::from_utf8_lossy(body.get(..MAX_EXCERPT_LEN).unwrap_or(body));
    let mut lines: Vec<_> = shown.lines().map(|line| format!("  | {line}")).collect();
    if body.len() > MAX_EXCERPT_LEN {
        lines.push(format!("  (cut after {MAX_EXCERPT_LEN} bytes)"));
    }
    lines
}

/// An [`excerpt`] from which `send` can read the body back, if the output is not a terminal.
pub(crate) fn recoverable_excerpt(body: &[u8]) -> Vec<String> {
    let mut lines = excerpt(body);
    let text = str::from_utf8(body)
        .ok()
        .filter(|_| body.len() <= MAX_EXCERPT_LEN);
    if !text.is_some_and(|text| text.split('\n').all(is_printable)) {
        lines.push(match io::stdout().is_terminal() {
            true => NO_EXACT_BODY.to_owned(),
            false => format!("{EXACT_BODY}{}", BASE64_STANDARD.encode(body)),
        });
    }
    lines
}

/// Whether `text` is printed as it is.
pub(crate) fn is_printable(text: &str) -> bool {
    escaped(text) == text
}

fn write(mut stream: impl Write, lines: impl IntoIterator<Item: AsRef<str>>) -> io::Result<()> {
    let text: String = lines
        .into_iter()
        .map(|line| escaped(line.as_ref()) + "\n")
        .collect();
    stream.write_all(text.as_bytes())?;
    stream.flush()
}

/// Like `escape_debug`, but keeps the quotes and backslashes that JSON and shell commands are full
/// of.
fn escaped(text: &str) -> String {
    const HARMLESS: [char; 3] = ['"', '\'', '\\'];
    let mut escaped = String::with_capacity(text.len());
    for piece in text.split_inclusive(HARMLESS) {
        let (start, harmless) = piece.split_at(piece.trim_end_matches(HARMLESS).len());
        escaped.extend(start.escape_debug());
        escaped.push_str(harmless);
    }
    escaped
}
