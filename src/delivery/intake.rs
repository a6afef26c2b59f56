//! The first step of dedupe and of the inbox: buffer a verified request under the memory budget,
//! and compute its key.

use std::{fmt, pin::pin, sync::Arc};

use bytes::{Buf, Bytes};
use http::request::Parts;
use http_body::Body;
use http_body_util::BodyExt;
use sha2::{Digest, Sha256};

use super::{
    DeliveryKey,
    budget::{Budget, DEFAULT_BUDGET, Reservation},
    rules::EventKey,
};
use crate::{
    Reason, Rejection, Verified, middleware::budget::head_len, signature::payload::CHUNK_LEN,
};

/// The limit for a body that a layer after verification has turned back into a stream, as
/// decompression does. The largest known deliveries, GitHub's, have 25 MiB.
const MAX_STREAMED_BODY_LEN: usize = 64 * 1024 * 1024;

type KeyBy = dyn Fn(&Parts, &Bytes) -> Option<Bytes> + Send + Sync;

/// The settings that decide a request's key, and whether there is memory for it.
#[derive(Clone)]
pub(crate) struct Intake {
    pub(crate) namespace: Arc<str>,
    pub(crate) budget: Arc<Budget>,
    key_by: Option<Arc<KeyBy>>,
}

/// A verified request with its body in memory.
pub(crate) struct Received {
    pub(crate) head: Parts,
    pub(crate) body: Bytes,
    /// `None` if the delivery has nothing to deduplicate by.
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

    pub(crate) async fn receive(
        &self,
        head: Parts,
        body: impl Body,
    ) -> Result<Received, Rejection> {
        let verified = verified(&head)?;
        let mut reservation = self.budget.reservation();
        let body = read(body, head_len(&head), &mut reservation).await?;
        let chosen = self.key_by.as_ref().and_then(|id_of| id_of(&head, &body));
        // An empty id is ignored: it would make unrelated deliveries look like duplicates.
        let (id, by_body) = match chosen.as_deref().filter(|id| !id.is_empty()) {
            Some(id) => (Some(id), false),
            None => identity(verified, &body),
        };
        let mut digests = [None; 2];
        if let Some(id) = id {
            digests[0] = Some(digest(id).await);
        }
        if by_body {
            digests[1] = Some(digest(&verified.stable_body(&body)).await);
        }
        let key = (digests != [None; 2])
            .then(|| DeliveryKey::from_digests(&self.namespace, verified.tenant(), digests));
        Ok(Received {
            head,
            body,
            key,
            reservation,
        })
    }
}

pub(crate) fn verified(head: &Parts) -> Result<&Verified, Rejection> {
    let note = "VerifyWebhookLayer must wrap DedupeLayer or Inbox";
    (head.extensions.get()).ok_or_else(|| Rejection::new(Reason::NotVerified, note))
}

/// Returns the id that goes into the key, if any, and whether the body goes into it too.
fn identity<'v>(verified: &'v Verified, body: &[u8]) -> (Option<&'v [u8]>, bool) {
    match verified.event_key() {
        EventKey::Id => {
            let id = verified.id().map(str::as_bytes);
            (id, id.is_some() && !verified.id_is_signed())
        }
        EventKey::Body => (None, !body.is_empty()),
        EventKey::BodyWith(field) => (None, has_field(body, field)),
        EventKey::Nothing => (None, false),
    }
}

/// Inside a JSON string a quote is escaped, so only a real field can match.
fn has_field(json: &[u8], name: &str) -> bool {
    let quoted = format!("\"{name}\"");
    memchr::memmem::find_iter(json, &quoted).any(|at| {
        json[at + quoted.len()..]
            .trim_ascii_start()
            .starts_with(b":")
    })
}

/// Buffers the body. Bytes count against the budget as they arrive, so that decompression cannot
/// exceed it.
async fn read<B: Body>(
    body: B,
    head_len: usize,
    reservation: &mut Reservation,
) -> Result<Bytes, Rejection> {
    // A body of known length is the one that verification buffered, under its own cap.
    let known = body.size_hint().exact().and_then(|len| len.try_into().ok());
    // Discarding the error avoids a trait bound on its type.
    let mut body = pin!(body.map_err(|_| {
        Rejection::new(
            Reason::BodyUnreadable,
            "a layer in between failed to pass the body on",
        )
    }));
    let (mut chunks, mut len) = (Vec::new(), 0);
    loop {
        if len > known.unwrap_or(MAX_STREAMED_BODY_LEN) {
            return Err(Rejection::new(
                Reason::BodyTooLarge,
                "a layer in between made the body too large",
            ));
        }
        if !reservation.grow_to(head_len + len) {
            let note = "verified deliveries have used up the memory budget";
            return Err(Rejection::new(Reason::Overloaded, note));
        }
        let Some(frame) = body.frame().await else {
            break;
        };
        if let Ok(mut data) = frame?.into_data() {
            len += data.remaining();
            chunks.push(data.copy_to_bytes(data.remaining()));
        }
    }
    Ok(match &chunks[..] {
        [whole] => whole.clone(),
        _ => chunks.concat().into(),
    })
}

/// SHA-256, yielding between chunks so that a large body does not block the runtime.
async fn digest(bytes: &[u8]) -> [u8; 32] {
    let mut hash = Sha256::new();
    for chunk in bytes.chunks(CHUNK_LEN) {
        hash.update(chunk);
        if chunk.len() == CHUNK_LEN {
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
