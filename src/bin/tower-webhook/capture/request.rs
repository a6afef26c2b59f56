//! What every format's reader returns.

use super::{
    framing::{BodyLoss, wrong_length},
    head::Head,
};

/// One request.
#[derive(Default)]
pub(crate) struct Capture {
    pub(crate) head: Head,
    pub(crate) body: Vec<u8>,
    /// Set if the file shows that `body` may not be the bytes that were sent.
    pub(crate) body_loss: Option<BodyLoss>,
    /// The tool took the query apart, so its order and escapes may not be the sender's.
    pub(crate) is_query_rebuilt: bool,
}

impl Capture {
    /// Creates a capture from a format that stores the body separately from the head.
    pub(super) fn new(head: Head, body: Vec<u8>) -> Self {
        Self {
            body_loss: wrong_length(&head.headers, body.len()),
            head,
            body,
            is_query_rebuilt: false,
        }
    }
}
