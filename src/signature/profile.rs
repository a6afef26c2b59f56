//! A scheme's settings other than how it signs.

use std::{sync::Arc, time::Duration};

use http::{Extensions, StatusCode};

#[derive(Clone)]
pub(crate) struct Profile {
    pub(crate) id: Arc<str>,
    pub(crate) tolerance: Duration,
    /// If not, the clock is never read.
    pub(crate) signs_time: bool,
    pub(crate) max_body_size: usize,
    pub(crate) refusal_status: StatusCode,
    pub(crate) omits_reason: bool,
    pub(crate) retry_after: Option<Duration>,
    /// Finds the id in a body, for a delivery whose proof has none.
    pub(crate) id_in_body: Option<BodyReader<String>>,
    /// Whether the user has chosen `id_in_body` over the proof's id.
    pub(crate) ignores_proofs_id: bool,
    /// What the modules above know of the scheme, such as its dedupe key. The core only carries it.
    pub(crate) extensions: Extensions,
}

pub(crate) type BodyReader<T> = Arc<dyn Fn(&[u8]) -> Option<T> + Send + Sync>;

impl Profile {
    pub(crate) const DEFAULT_TOLERANCE: Duration = Duration::from_mins(5);
    pub(crate) const DEFAULT_MAX_BODY_SIZE: usize = 1024 * 1024;

    pub(crate) fn new(id: &str) -> Self {
        Self {
            id: id.into(),
            tolerance: Self::DEFAULT_TOLERANCE,
            signs_time: true,
            max_body_size: Self::DEFAULT_MAX_BODY_SIZE,
            refusal_status: StatusCode::BAD_REQUEST,
            omits_reason: false,
            retry_after: None,
            id_in_body: None,
            ignores_proofs_id: false,
            extensions: Extensions::new(),
        }
    }

    /// An empty id counts as absent, since it would make unrelated deliveries look like duplicates.
    pub(crate) fn id_in(&self, body: &[u8]) -> Option<String> {
        self.id_in_body.as_ref()?(body).filter(|id| !id.is_empty())
    }
}
