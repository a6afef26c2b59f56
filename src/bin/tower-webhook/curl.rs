//! Formats a delivery as a one-line curl command for a POSIX shell.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Method;

use crate::{
    client::Delivery,
    outcome::{Context, Error, Result},
    terminal::is_printable,
};

/// Linux allows 128 KiB in one argument of a program; `printf` is built into the shell.
const MAX_INLINE_BODY_LEN: usize = 64 * 1024;

pub(crate) fn command(delivery: &Delivery) -> Result<String> {
    let (method, body) = (delivery.method(), delivery.body());
    // Without the last two, curl would rewrite `[]`, `{}` and `/../` in a signed URL.
    let mut words = Vec::from(["curl", "-i", "--globoff", "--path-as-is"].map(String::from));
    match *method {
        // With `-X HEAD`, curl would wait for a body.
        Method::HEAD => words.push("--head".into()),
        _ => words.extend(["-X".into(), method.to_string()]),
    }
    words.push(delivery.uri().to_string());
    for (name, value) in delivery.headers() {
        let line = match String::from_utf8_lossy(value.as_bytes()) {
            // `name:` would tell curl to leave the header out.
            value if value.is_empty() => format!("{name};"),
            value => format!("{name}: {value}"),
        };
        words.extend(["-H".into(), line]);
    }
    let mut pipe = String::new();
    match str::from_utf8(body) {
        Ok("") => {}
        Ok(text) if text.len() <= MAX_INLINE_BODY_LEN && is_printable(text) => {
            words.extend(["--data-raw".into(), text.into()]);
        }
        // No quoting gets every byte safely through a terminal and a clipboard.
        _ => {
            pipe = format!("printf %s {} | base64 -d | ", STANDARD.encode(body));
            words.extend(["--data-binary", "@-"].map(String::from));
        }
    }
    let curl = shlex::try_join(words.iter().map(String::as_str)).context("--curl")?;
    if !is_printable(&curl) {
        return Err(Error::new(
            "--curl cannot print a URL, id or header with an invisible character",
        ));
    }
    Ok(pipe + &curl)
}
