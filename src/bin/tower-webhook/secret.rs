//! The secret's text, from the environment or a file.

use std::{env, io, path::Path};

use zeroize::Zeroizing;

use crate::{
    input,
    outcome::{Context, Error, Result},
    terminal,
};

const VARIABLE: &str = "WEBHOOK_SECRET";

/// The longest keys, P-256 private keys, have under 200 characters.
const MAX_FILE_LEN: usize = 64 * 1024;

/// Reads `file` if there is one, and the variable if not.
pub(crate) fn load(file: Option<&Path>) -> Result<Zeroizing<String>> {
    let (source, bytes) = match (file, env::var_os(VARIABLE)) {
        (Some(path), _) => ("--secret-file", read_file(path)?),
        (None, Some(value)) => (VARIABLE, value.into_encoded_bytes()),
        (None, None) => {
            return Err(Error::new(format!(
                "no secret: set {VARIABLE} or give --secret-file"
            )));
        }
    };
    text_of(&Zeroizing::new(bytes)).context(source)
}

/// Whether `text` holds what can only be a secret or a private key.
pub(crate) fn is_in(text: &str) -> bool {
    text.contains("whsec_") || text.contains("whsk_")
}

pub(crate) fn not_an_argument() -> Error {
    Error::new(format!(
        "a secret is never an argument, where others can see it: set {VARIABLE}, or give \
         --secret-file the name of a file"
    ))
}

/// The path stays out of the error, since it may be the secret itself, given by mistake.
fn read_file(path: &Path) -> Result<Vec<u8>> {
    match input::read(path, MAX_FILE_LEN) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && is_in(&path.to_string_lossy()) => {
            Err(not_an_argument())
        }
        read => read.context("--secret-file"),
    }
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
    } else if text.contains(&format!("{VARIABLE}=")) {
        Err("the secret is written as an assignment; give only what follows the `=`")
    } else {
        Ok(text.to_owned().into())
    }
}
