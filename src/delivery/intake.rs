//! Takes a verified request apart, and finds its key.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{Request, StatusCode, request::Parts};
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use sha2::{Digest, Sha256};

use super::{
    DeliveryKey,
    answer::Refusal,
    budget::{Budget, DEFAULT_BUDGET, Reservation},
};
use crate::{Reason, Verified, middleware::admission::HASHED_PER_POLL};

/// For a body that a layer in between has made a stream again, as decompression does. The largest
/// that a known sender sends is GitHub's 25 MiB.
const MAX_STREAMED_BODY_LEN: usize = 64 * 1024 * 1024;

type KeyBy = dyn Fn(&Parts, &Bytes) -> Option<Bytes> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Intake {
    pub(crate) namespace: Arc<str>,
    pub(crate) budget: Arc<Budget>,
    key_by: Option<Arc<KeyBy>>,
}

pub(crate) struct Received {
    pub(crate) head: Parts,
    pub(crate) body: Bytes,
    /// `None` if nothing tells this delivery from another.
    pub(crate) key: Option<DeliveryKey>,
    /// To be held for as long as the body is.
    pub(crate) reservation: Reservation,
}

impl Intake {
    pub(crate) fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            budget: Budget::new(DEFAULT_BUDGET),
            key_by: None,
        }
    }

    pub(crate) fn key_by<T: Into<Bytes>>(
        &mut self,
        id_of: impl Fn(&Parts, &Bytes) -> Option<T> + Send + Sync + 'static,
    ) {
        self.key_by = Some(Arc::new(move |head, body| {
            id_of(head, body).map(Into::into)
        }));
    }

    pub(crate) async fn receive(&self, request: Request<impl Body>) -> Result<Received, Refusal> {
        let (head, body) = request.into_parts();
        let Some(verified) = head.extensions.get::<Verified>() else {
            tracing::error!(
                target: "tower_webhook",
                "the request was not verified: VerifyWebhookLayer must wrap DedupeLayer or Inbox"
            );
            return Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, "not_verified"));
        };
        let body = read(body).await?;
        let mut reservation = self.budget.reservation();
        if !reservation.grow_to(body.len()) {
            return Err(Refusal::retry_later(Reason::Overloaded.as_str()));
        }
        let chosen = self.key_by.as_ref().and_then(|id_of| id_of(&head, &body));
        // An empty id is none: it would make unrelated deliveries look like duplicates.
        let (id, covers_body) = match chosen.filter(|id| !id.is_empty()) {
            Some(id) => (Some(digest(&id).await), false),
            None => match verified.id() {
                Some(id) => (Some(digest(id.as_bytes()).await), !verified.id_is_signed()),
                None => (None, false),
            },
        };
        let body_digest = if covers_body {
            Some(digest(&body).await)
        } else {
            None
        };
        let key = id.map(|id| {
            let body = body_digest.as_ref().map(|digest| &digest[..]);
            DeliveryKey::of_digests(&self.namespace, verified.tenant(), &id, body)
        });
        Ok(Received {
            head,
            body,
            key,
            reservation,
        })
    }
}

async fn read<B: Body>(body: B) -> Result<Bytes, Refusal> {
    // A body of known length is the one that verification buffered, under its own cap.
    let known = body.size_hint().exact().and_then(|len| len.try_into().ok());
    // The error is not needed, so nothing is asked of its type.
    let body = body.map_err(|_| "unreadable");
    match Limited::new(body, known.unwrap_or(MAX_STREAMED_BODY_LEN))
        .collect()
        .await
    {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            Reason::BodyTooLarge.as_str(),
        )),
        Err(_) => Err(Refusal(
            StatusCode::BAD_REQUEST,
            Reason::BodyUnreadable.as_str(),
        )),
    }
}

async fn digest(bytes: &[u8]) -> [u8; 32] {
    let mut hash = Sha256::new();
    for chunk in bytes.chunks(HASHED_PER_POLL) {
        hash.update(chunk);
        if chunk.len() == HASHED_PER_POLL {
            tokio::task::yield_now().await;
        }
    }
    hash.finalize().into()
}

impl fmt::Debug for Intake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Intake")
            .field("namespace", &self.namespace)
            .finish_non_exhaustive()
    }
}
