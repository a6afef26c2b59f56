//! Why a request was refused: one type for the layer, dedupe and the inbox.

use std::{borrow::Cow, error::Error, fmt, time::Duration};

use http::{HeaderName, StatusCode};

/// Why a request was refused, with what an operator needs to know.
///
/// It is safe to log: it holds no secret and no expected signature. The only untrusted text in it
/// is a lookup's error or a tenant's name, which is escaped and truncated. Show a sender only the
/// [`reason`](Self::reason).
///
/// ```
/// use tower_webhook::{Reason, Signer, Verifier};
///
/// let verifier = Verifier::new(Signer::generate_secret()?)?;
/// let rejection = verifier.verify(&http::HeaderMap::new(), "{}").unwrap_err();
/// assert_eq!((rejection.reason(), rejection.status().as_u16()), (Reason::MissingHeaders, 400));
/// assert_eq!(rejection.to_string(), "missing_headers: the webhook-signature header is missing or empty");
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    reason: Reason,
    status: StatusCode,
    detail: Detail,
    signature_matched: bool,
}

/// The reason for a [`Rejection`].
///
/// ```
/// use tower_webhook::{Reason, Signer, Verifier};
///
/// let verifier = Verifier::new(Signer::generate_secret()?)?;
/// let rejection = verifier.verify(&http::HeaderMap::new(), "{}").unwrap_err();
/// assert_eq!(rejection.reason(), Reason::MissingHeaders);
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// A required header is absent or empty.
    MissingHeaders,
    /// A header is ambiguous, malformed or past a [limit](crate::limits).
    InvalidHeaders,
    /// The timestamp is not in the scheme's format.
    InvalidTimestamp,
    /// The timestamp is further in the past than the tolerance.
    TimestampTooOld,
    /// The timestamp is further in the future than the tolerance.
    TimestampTooNew,
    /// The body is larger than the cap.
    BodyTooLarge,
    /// Memory or a concurrency limit is used up, or hashing took too long. The sender should retry.
    Overloaded,
    /// The body did not arrive before the deadline.
    BodyTimeout,
    /// The body's stream failed or was cut off.
    BodyUnreadable,
    /// The keys could not be looked up, or the sender could not be called back. The sender should retry.
    KeyLookupFailed,
    /// No signature matches a key.
    NoMatchingSignature,
    /// The request is a handshake that cannot be answered.
    InvalidHandshake,
    /// The body is not in the format that the sender signs.
    InvalidBody,
    /// The delivery is for another of the sender's customers.
    WrongAccount,
    /// Another request is handling the same delivery. The sender should retry.
    InProgress,
    /// The store is down, slow or full. The sender should retry.
    StoreUnavailable,
    /// The dedupe layer is shutting down. The sender should retry.
    ShuttingDown,
    /// The handler ran past its deadline. The sender should retry.
    HandlerTimeout,
    /// The handler was stopped because its lease ran out. The sender should retry.
    LeaseLost,
    /// The handler panicked.
    HandlerPanicked,
    /// Dedupe or the inbox got a request that no layer had verified.
    NotVerified,
    /// The body of the handler's response failed while dedupe was reading it.
    HandlerFailed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Detail {
    Header(HeaderName, &'static str),
    Skew { skew: Duration, tolerance: Duration },
    Size { size: u64, cap: usize },
    Note(Cow<'static, str>),
    Mismatch,
}

impl Reason {
    /// The reason as the sender sees it, such as `no_matching_signature`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::MissingHeaders => "missing_headers",
            Self::InvalidHeaders => "invalid_headers",
            Self::InvalidTimestamp => "invalid_timestamp",
            Self::TimestampTooOld => "timestamp_too_old",
            Self::TimestampTooNew => "timestamp_too_new",
            Self::BodyTooLarge => "body_too_large",
            Self::Overloaded => "overloaded",
            Self::BodyTimeout => "body_timeout",
            Self::BodyUnreadable => "body_unreadable",
            Self::KeyLookupFailed => "key_lookup_failed",
            Self::NoMatchingSignature => "no_matching_signature",
            Self::InvalidHandshake => "invalid_handshake",
            Self::InvalidBody => "invalid_body",
            Self::WrongAccount => "wrong_account",
            Self::InProgress => "in_progress",
            Self::StoreUnavailable => "store_unavailable",
            Self::ShuttingDown => "shutting_down",
            Self::HandlerTimeout => "handler_timeout",
            Self::LeaseLost => "lease_lost",
            Self::HandlerPanicked => "handler_panicked",
            Self::NotVerified => "not_verified",
            Self::HandlerFailed => "handler_failed",
        }
    }

    /// Returns the status for this reason, or `None` if the scheme chooses it.
    fn fixed_status(self) -> Option<StatusCode> {
        match self {
            Self::BodyTooLarge => Some(StatusCode::PAYLOAD_TOO_LARGE),
            Self::BodyTimeout => Some(StatusCode::REQUEST_TIMEOUT),
            Self::BodyUnreadable => Some(StatusCode::BAD_REQUEST),
            Self::HandlerPanicked | Self::HandlerFailed | Self::NotVerified => {
                Some(StatusCode::INTERNAL_SERVER_ERROR)
            }
            // Always 503, since several senders never retry a 4xx.
            Self::Overloaded
            | Self::KeyLookupFailed
            | Self::InProgress
            | Self::StoreUnavailable
            | Self::ShuttingDown
            | Self::HandlerTimeout
            | Self::LeaseLost => Some(StatusCode::SERVICE_UNAVAILABLE),
            _ => None,
        }
    }
}

impl Rejection {
    #[cold]
    fn with_detail(reason: Reason, detail: Detail) -> Self {
        let status = reason.fixed_status().unwrap_or(StatusCode::BAD_REQUEST);
        Self {
            reason,
            status,
            detail,
            signature_matched: false,
        }
    }

    /// A rejection from a [`Sender`](super::Sender) of your own. `note` is logged, so keep secrets and
    /// the request's text out of it.
    pub fn new(reason: Reason, note: impl Into<Cow<'static, str>>) -> Self {
        Self::with_detail(reason, Detail::Note(note.into()))
    }

    /// A rejection for a bad header. `problem` completes "the … header", as in `is not base64`.
    pub fn for_header(reason: Reason, name: &HeaderName, problem: &'static str) -> Self {
        Self::with_detail(reason, Detail::Header(name.clone(), problem))
    }

    /// Answers with 503, for a fault that the sender's next attempt may not have.
    #[must_use]
    pub fn ask_for_retry(mut self) -> Self {
        self.status = StatusCode::SERVICE_UNAVAILABLE;
        self
    }

    pub(crate) fn no_match() -> Self {
        Self::with_detail(Reason::NoMatchingSignature, Detail::Mismatch)
    }

    pub(crate) fn for_skew(reason: Reason, skew: Duration, tolerance: Duration) -> Self {
        Self::with_detail(reason, Detail::Skew { skew, tolerance })
    }

    pub(crate) fn for_size(size: u64, cap: usize) -> Self {
        Self::with_detail(Reason::BodyTooLarge, Detail::Size { size, cap })
    }

    #[cold]
    pub(super) fn after_match(mut self) -> Self {
        self.signature_matched = true;
        self
    }

    pub(crate) fn set_refusal_status(&mut self, status: StatusCode) {
        if self.reason.fixed_status().is_none() && self.status.is_client_error() {
            self.status = status;
        }
    }

    /// The reason, to match on or to show the sender.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The HTTP status that the layer answers with.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// Returns `true` if no signature matched and nothing more is known about why.
    pub fn is_bare_mismatch(&self) -> bool {
        matches!(self.detail, Detail::Mismatch)
    }

    /// Returns `true` if a key matched and a later check failed, such as that of the account.
    pub fn signature_matched(&self) -> bool {
        self.signature_matched
    }

    /// Returns the header that caused the rejection, if one did.
    pub fn header(&self) -> Option<&HeaderName> {
        match &self.detail {
            Detail::Header(name, _) => Some(name),
            _ => None,
        }
    }

    /// Returns how far the timestamp is from the clock, if it was too old or too new.
    pub fn skew(&self) -> Option<Duration> {
        match self.detail {
            Detail::Skew { skew, .. } => Some(skew),
            _ => None,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.reason)?;
        match &self.detail {
            Detail::Header(name, problem) => write!(f, "the {name} header {problem}"),
            Detail::Skew { skew, tolerance } => {
                let side = if self.reason == Reason::TimestampTooOld {
                    "behind"
                } else {
                    "ahead of"
                };
                let (skew, tolerance) = (skew.as_secs_f64(), tolerance.as_secs_f64());
                write!(
                    f,
                    "the timestamp is {skew} s {side} the clock, and the tolerance is {tolerance} s"
                )
            }
            Detail::Size { size, cap } => write!(
                f,
                "the body has at least {size} bytes, and the cap is {cap}"
            ),
            Detail::Note(note) => f.write_str(note),
            Detail::Mismatch => f.write_str(
                "the key is not the sender's, or the request changed after it was signed",
            ),
        }
    }
}

impl Error for Rejection {}
