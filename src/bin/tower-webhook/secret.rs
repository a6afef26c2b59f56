//! Loads the secret from the environment or a file, and recognises text that cannot be one.

use std::{env, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use tower_webhook::scheme::KeyFormat;
use zeroize::Zeroizing;

use crate::{
    argument::SECRET_VARIABLE as VARIABLE,
    input,
    outcome::{Context, Result},
    terminal,
};

/// The longest keys, sets of certificates, have a few thousand characters.
const MAX_FILE_LEN: usize = 64 * 1024;

const DER_SEQUENCE: u8 = 0x30;

/// Why a text is not the secret.
#[derive(Clone, Copy)]
pub(crate) struct SecretProblem {
    pub(crate) problem: &'static str,
    pub(crate) fix: &'static str,
}

/// Reads `file` if there is one, and the variable if not. Returns `None` if that is unset.
///
/// Any text can be a password, so none is refused for how it looks before it has been tried.
pub(crate) fn load(file: Option<&Path>, format: KeyFormat) -> Result<Option<Zeroizing<String>>> {
    let (source, bytes) = match (file, env::var_os(VARIABLE)) {
        (Some(path), _) => (
            "--secret-file",
            input::read(path, MAX_FILE_LEN).context("--secret-file")?,
        ),
        (None, Some(value)) => (VARIABLE, value.into_encoded_bytes()),
        (None, None) => return Ok(None),
    };
    let bytes = Zeroizing::new(bytes);
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = Zeroizing::new(text.into_owned());
    if malformed || text.contains('\0') {
        // PEM is DER in base64, and the library does not need its first and last lines.
        if format == KeyFormat::Pem && bytes.starts_with(&[DER_SEQUENCE]) {
            return Ok(Some(BASE64_STANDARD.encode(&bytes).into()));
        }
        return Err("the secret is not text; save it as UTF-8").context(source);
    }
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    Ok(Some(text.trim_matches(is_padding).to_owned().into()))
}

/// Detects text that no sender would accept as a shared secret: PEM, several lines or invisible
/// characters.
pub(crate) fn find_problem(text: &str) -> Option<SecretProblem> {
    let (problem, fix) = if text.starts_with("-----") {
        (
            "the secret is a key in PEM form",
            "give the shared secret, or the --scheme that takes this key",
        )
    } else if text.contains(['\n', '\r']) {
        (
            "the secret has more than one line",
            "give one key and nothing else",
        )
    } else if !terminal::is_printable(text) {
        (
            "the secret has an invisible character in it",
            "copy it again",
        )
    } else {
        return None;
    };
    Some(SecretProblem { problem, fix })
}

/// Returns a hint to print after a failure, when there is no signature to test the secret against.
pub(crate) fn hint(text: &str) -> Option<String> {
    // Base64's `=` comes last, and Supabase's `|` joins two secrets.
    let has_name = text
        .split('|')
        .any(|key| key.trim_end_matches('=').contains('='));
    (has_name || text.contains([' ', '"'])).then(|| {
        "if the secret's text is an assignment, or has a label or a comment, give only the value".into()
    })
}
