//! The secret's text, from the environment or a file.

use std::{env, path::Path};

use zeroize::Zeroizing;

use crate::{
    argument::SECRET_VARIABLE as VARIABLE,
    input,
    outcome::{Context, Error, Result},
    terminal,
};

/// The longest keys, P-256 private keys, have under 200 characters.
const MAX_FILE_LEN: usize = 64 * 1024;

/// Reads `file` if there is one, and the variable if not.
pub(crate) fn load(file: Option<&Path>) -> Result<Zeroizing<String>> {
    let (source, bytes) = match (file, env::var_os(VARIABLE)) {
        (Some(path), _) => (
            "--secret-file",
            input::read(path, MAX_FILE_LEN).context("--secret-file")?,
        ),
        (None, Some(value)) => (VARIABLE, value.into_encoded_bytes()),
        (None, None) => {
            return Err(Error::new(format!(
                "no secret: set {VARIABLE} or give --secret-file"
            )));
        }
    };
    text_of(&Zeroizing::new(bytes)).context(source)
}

/// Most schemes take any text as a key, so a stray character would only show as a mismatch.
fn text_of(bytes: &[u8]) -> std::result::Result<Zeroizing<String>, &'static str> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = Zeroizing::new(text.into_owned());
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if malformed || text.contains('\0') {
        Err("the secret is not text; save it as UTF-8")
    } else if text.starts_with("-----") {
        Err("the key is in PEM form; give the base64 between its first and last lines, as one line")
    } else if text.contains(['\n', '\r']) {
        Err("the secret has more than one line; give one key and nothing else")
    } else if !terminal::is_printable(text) {
        Err("the secret has an invisible character in it; copy it again")
    } else if is_assignment(text) {
        Err("the secret is written as an assignment; give only what follows the `=`")
    } else if text.starts_with("private ") || text.starts_with("public ") {
        Err("the key has its label before it; give only what follows the space")
    } else {
        Ok(text.to_owned().into())
    }
}

/// A line of a `.env` file. Base64 has no `_`, and its `=` comes last.
fn is_assignment(text: &str) -> bool {
    text.trim_start_matches("export ")
        .split_once('=')
        .is_some_and(|(name, value)| {
            let is_variable = name
                .bytes()
                .all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_' | b' '));
            value.contains("whsec_")
                || (is_variable && name.contains('_') && !value.trim_matches('=').is_empty())
        })
}
