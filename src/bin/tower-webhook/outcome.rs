//! A command's result and errors, and the exit status of each.

use std::fmt::Display;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// The end of a command that could do its work: exit status 0 or 1.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Success,
    Failure,
}

/// Why a command could not do its work: exit status 2.
pub(crate) enum Error {
    Message(String),
    /// The argument parser's own text, of several lines.
    Usage(String),
    /// Whoever read standard output has gone, as `head` does.
    OutputClosed,
}

impl Outcome {
    pub(crate) fn success_if(succeeded: bool) -> Self {
        if succeeded {
            Self::Success
        } else {
            Self::Failure
        }
    }
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self::Message(message.to_string())
    }
}

pub(crate) trait Context<T> {
    /// Prefixes the error with what was being done, as `anyhow::Context` does.
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|cause| Error::new(format!("{doing}: {cause}")))
    }
}
