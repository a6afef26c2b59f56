//! What a diagnosis returns.

use tower_webhook::scheme::Pitfall;

/// One sentence on why a delivery was refused, and what to do about it.
pub(crate) struct Finding {
    pub(crate) kind: Kind,
    pub(crate) text: String,
    pub(crate) fix: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// The signature matched under this cause, or the input shows it.
    Cause,
    /// The signature matched once a change to the request was undone, which proves the key right.
    Undone,
    /// The request looks like a case of one of the preset's pitfalls.
    Likely,
    /// Nothing matched. The text says what it can be.
    Unknown,
}

impl Finding {
    pub(super) fn cause(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            kind: Kind::Cause,
            text: text.into(),
            fix: fix.into(),
        }
    }

    pub(super) fn undone(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            kind: Kind::Undone,
            ..Self::cause(text, fix)
        }
    }

    pub(super) fn likely(pitfall: &Pitfall) -> Self {
        Self {
            kind: Kind::Likely,
            ..Self::cause(pitfall.cause, pitfall.fix)
        }
    }

    pub(super) fn unknown(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            kind: Kind::Unknown,
            ..Self::cause(text, fix)
        }
    }
}
