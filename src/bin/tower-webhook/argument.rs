//! Detects a secret that was passed as an argument, so that no error message repeats it.

use std::{env, ffi::OsStr};

pub(crate) const SECRET_VARIABLE: &str = "WEBHOOK_SECRET";

pub(crate) const NEVER_A_SECRET: &str = "a secret is never an argument, where others can see it: set \
                                         WEBHOOK_SECRET, or give --secret-file the name of a file";

pub(crate) fn is_secret(argument: &OsStr) -> bool {
    let text = argument.to_string_lossy();
    text.contains("whsec_")
        || text.contains("whsk_")
        || env::var_os(SECRET_VARIABLE)
            .is_some_and(|secret| !secret.is_empty() && secret == argument)
}
