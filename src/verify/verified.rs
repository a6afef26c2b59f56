use std::{borrow::Cow, fmt, sync::Arc, time::SystemTime};

use http::HeaderValue;

use super::{keys::KeyRing, rejection::Rejection, search::Candidate};
use crate::scheme::{prepared::PreparedKey, time::system_time};
#[cfg(feature = "senders")]
use crate::{
    scheme::{TimeFormat, description::TimePlace, json},
    verify::rejection::Reason,
};

/// Proof that a delivery was verified, with what is known about it. Only verification makes one.
///
/// The layer puts it in the request's extensions; in axum, take `Extension<Verified>`.
#[derive(Clone)]
pub struct Verified {
    id: Id,
    id_is_signed: bool,
    /// Milliseconds since the Unix epoch.
    timestamp: Option<i64>,
    timestamp_is_signed: bool,
    key_index: usize,
    key_name: Option<Arc<str>>,
    tenant: Option<Arc<str>>,
}

/// Holds a UUID, a ULID or a hex hash.
const INLINE_ID_LEN: usize = 64;

#[derive(Clone)]
enum Id {
    Absent,
    /// Copied, which neither allocates nor keeps the connection's read buffer alive.
    Short {
        bytes: [u8; INLINE_ID_LEN],
        len: usize,
    },
    Long(HeaderValue),
    #[cfg(feature = "senders")]
    InBody {
        path: &'static str,
        body: bytes::Bytes,
        parsed: std::sync::OnceLock<Option<String>>,
    },
}

impl Verified {
    /// For a request whose signature matched `key`. A time in the body is checked only now, so
    /// that a stranger's JSON is never parsed.
    #[inline]
    pub(super) fn new(
        request: &Candidate<'_>,
        key: &PreparedKey,
        ring: &KeyRing,
    ) -> Result<Self, Rejection> {
        let Candidate { rules, head, .. } = *request;
        let (timestamp, timestamp_is_signed) = match rules.scheme.time {
            #[cfg(feature = "senders")]
            Some((TimePlace::Body(path), format)) => {
                (Some(time_in_body(request, path, format)?), true)
            }
            _ => (head.timestamp, rules.signs_timestamp),
        };
        Ok(Self {
            id: Id::new(request),
            id_is_signed: rules.signs_id || rules.scheme.id_in_body.is_some(),
            timestamp: timestamp.and_then(|millis| millis.try_into().ok()),
            timestamp_is_signed,
            key_index: key.index,
            key_name: key.name.clone(),
            tenant: ring.tenant.clone(),
        })
    }

    /// Lets [`Verified::id`] read an id that is in the body.
    #[cfg(feature = "senders")]
    #[inline]
    pub(crate) fn share_body(&mut self, verified_body: &bytes::Bytes) {
        if let Id::InBody { body, .. } = &mut self.id {
            *body = verified_body.clone();
        }
    }

    /// The delivery's id, if the sender gives one. Standard Webhooks always does.
    ///
    /// An id in the body, such as Stripe's, is parsed at the first call. That works behind the
    /// layer; [`Verifier::verify`](crate::Verifier::verify) keeps no copy of the body, so after it
    /// use [`id_in`](Self::id_in).
    pub fn id(&self) -> Option<&str> {
        match &self.id {
            Id::Absent => None,
            Id::Short { bytes, len } => str::from_utf8(&bytes[..*len]).ok(),
            Id::Long(value) => str::from_utf8(value.as_bytes()).ok(),
            #[cfg(feature = "senders")]
            Id::InBody { path, body, parsed } => {
                parsed.get_or_init(|| id_at(body, path)).as_deref()
            }
        }
    }

    /// The delivery's id, from its header or from `body`, which must be the body that was verified.
    #[cfg_attr(
        not(feature = "senders"),
        expect(unused_variables, reason = "ids are then all in headers")
    )]
    pub fn id_in(&self, body: &[u8]) -> Option<Cow<'_, str>> {
        match &self.id {
            #[cfg(feature = "senders")]
            Id::InBody { path, .. } => id_at(body, path).map(Cow::Owned),
            _ => self.id().map(Cow::Borrowed),
        }
    }

    /// Whether the signature covers the id. If not, anyone who replays the request can change it.
    pub fn id_is_signed(&self) -> bool {
        self.id_is_signed
    }

    /// When the sender says that it sent this attempt.
    pub fn timestamp(&self) -> Option<SystemTime> {
        system_time(self.timestamp?)
    }

    /// Whether the signature covers the timestamp. If not, nothing bounds a replay.
    pub fn timestamp_is_signed(&self) -> bool {
        self.timestamp_is_signed
    }

    /// The place of the matching key in the list of keys; the first, if several match.
    pub fn key_index(&self) -> usize {
        self.key_index
    }

    /// The [name](crate::Key::named) of the matching key. Unlike its index, it outlasts a rotation.
    pub fn key_name(&self) -> Option<&str> {
        self.key_name.as_deref()
    }

    /// The tenant whose key matched, with [a key per tenant](crate::Verifier::per_tenant).
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }
}

impl Id {
    #[inline]
    fn new(request: &Candidate<'_>) -> Self {
        #[cfg(feature = "senders")]
        if let Some(path) = request.rules.scheme.id_in_body {
            return Self::InBody {
                path,
                body: Default::default(),
                parsed: Default::default(),
            };
        }
        let Some(value) = request.head.id else {
            return Self::Absent;
        };
        let (mut bytes, len) = ([0; INLINE_ID_LEN], value.len());
        match bytes.get_mut(..len) {
            Some(start) => start.copy_from_slice(value.as_bytes()),
            None => return Self::Long(value.clone()),
        }
        Self::Short { bytes, len }
    }
}

#[cfg(feature = "senders")]
fn time_in_body(
    request: &Candidate<'_>,
    path: &str,
    format: TimeFormat,
) -> Result<crate::scheme::time::Millis, Rejection> {
    let invalid = || {
        Rejection::new(
            Reason::InvalidTimestamp,
            format!("the body has no valid {path}"),
        )
    };
    let text = json::text_near_end(request.body, path).ok_or_else(invalid)?;
    let time = format.parse(text.as_bytes()).ok_or_else(invalid)?;
    request.head.window.admit(time, format)?;
    Ok(time)
}

/// An empty id is none: it would make unrelated deliveries look like duplicates.
#[cfg(feature = "senders")]
fn id_at(body: &[u8], path: &str) -> Option<String> {
    json::text_at(body, path).filter(|id| !id.is_empty())
}

impl fmt::Debug for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verified")
            .field("id", &self.id())
            .field("id_is_signed", &self.id_is_signed)
            .field("timestamp", &self.timestamp())
            .field("timestamp_is_signed", &self.timestamp_is_signed)
            .field("key_index", &self.key_index)
            .field("key_name", &self.key_name)
            .field("tenant", &self.tenant)
            .finish()
    }
}
