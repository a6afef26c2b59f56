//! [`Signer`] signs deliveries, for testing a receiver or for sending webhooks.

use std::{fmt, sync::Arc, time::SystemTime};

use bytes::Bytes;
use http::{HeaderMap, Request, request::Parts};

use crate::scheme::{
    Scheme,
    definition::{Outgoing, Sign},
    error::{ConfigError, SignError, SignErrorKind},
    key::Key,
    secret::{self, SECRET_PREFIX},
};

/// Signs deliveries the way that a sender does. Cheap to clone.
///
/// Use it to test a handler, since verification cannot be switched off.
///
/// ```
/// use std::time::{Duration, UNIX_EPOCH};
/// use tower_webhook::Signer;
///
/// let signer = Signer::new("whsec_Fg8c6hm1Gt41v5RSPKm72LggDx8S1mlWkbBYpHPAnpw=")?;
/// let headers = signer.sign("msg_1", UNIX_EPOCH + Duration::from_secs(1_800_000_000), "{}")?;
///
/// assert_eq!(headers["webhook-id"], "msg_1");
/// assert_eq!(headers["webhook-timestamp"], "1800000000");
/// assert!(headers["webhook-signature"].as_bytes().starts_with(b"v1,"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Signer {
    scheme_id: Arc<str>,
    pub(crate) sign: Arc<dyn Sign>,
}

impl Signer {
    /// A signer for Standard Webhooks with one key, usually a `whsec_…` secret.
    ///
    /// # Errors
    ///
    /// If the key is empty, malformed, weak or of the wrong kind.
    pub fn new(key: impl Into<Key>) -> Result<Self, ConfigError> {
        Self::with_keys([key])
    }

    /// A signer for Standard Webhooks that adds a signature for each of `keys`.
    ///
    /// # Errors
    ///
    /// If the list is empty or any key is bad.
    pub fn with_keys(keys: impl IntoIterator<Item = impl Into<Key>>) -> Result<Self, ConfigError> {
        Self::for_scheme(Scheme::standard(), keys)
    }

    /// A signer for any scheme. If the scheme has room for only one signature, the first key makes
    /// it.
    ///
    /// Where the scheme uses a key pair, pass the private key.
    ///
    /// # Errors
    ///
    /// If the list is empty, any key is bad, or the scheme is unsafe.
    pub fn for_scheme(
        scheme: Scheme,
        keys: impl IntoIterator<Item = impl Into<Key>>,
    ) -> Result<Self, ConfigError> {
        let keys: Vec<Key> = keys.into_iter().map(Into::into).collect();
        scheme.profile.check()?;
        Ok(Self {
            sign: scheme.factory.signer(&keys)?.into(),
            scheme_id: scheme.profile.id,
        })
    }

    /// A new `whsec_…` secret of 32 random bytes. It also serves schemes whose keys are text.
    ///
    /// # Errors
    ///
    /// If the operating system returns no random bytes.
    pub fn generate_secret() -> Result<String, ConfigError> {
        Ok(secret::encode(
            &*secret::random_bytes::<32>()?,
            SECRET_PREFIX,
        ))
    }

    /// Returns the signed headers for a POST of `body`, to the scheme's public URL if it signs one.
    ///
    /// `id` and `time` are used only if the scheme carries them in headers. The body is never
    /// changed, so if the scheme carries them there, put them in yourself.
    ///
    /// # Errors
    ///
    /// If a receiver would refuse the id, or the delivery needs [`sign_request`](Self::sign_request).
    pub fn sign(
        &self,
        id: &str,
        time: SystemTime,
        body: impl AsRef<[u8]>,
    ) -> Result<HeaderMap, SignError> {
        let mut headers = HeaderMap::new();
        let request = Outgoing {
            headers: &mut headers,
            target: None,
            id,
            time,
            body: body.as_ref(),
        };
        require_unchanged_body(self.sign.sign(request)?)?;
        Ok(headers)
    }

    /// Like [`sign`](Self::sign), for any method and URL: adds the headers to `request`.
    ///
    /// A signed URL is made from the scheme's public URL as a verifier makes it. Without one, the
    /// request's URI must be absolute. For Twilio, a body that is not a form also adds `bodySHA256`
    /// to the query.
    ///
    /// # Errors
    ///
    /// If a receiver would refuse the id, or the scheme signs the URL and no absolute URL is known.
    pub fn sign_request(
        &self,
        request: &mut Parts,
        id: &str,
        time: SystemTime,
        body: impl AsRef<[u8]>,
    ) -> Result<(), SignError> {
        require_unchanged_body(self.sign_parts(request, id, time, body.as_ref())?)
    }

    /// Signs a whole request. This works for every preset, also for those that put the id, the time
    /// or the signature in the body.
    ///
    /// # Errors
    ///
    /// As for [`sign_request`](Self::sign_request), or if the body is not in the sender's format.
    pub fn sign_delivery(
        &self,
        request: Request<impl Into<Bytes>>,
        id: &str,
        time: SystemTime,
    ) -> Result<Request<Bytes>, SignError> {
        let (mut request, body) = request.map(Into::into).into_parts();
        let Some(new_body) = self.sign_parts(&mut request, id, time, &body)? else {
            return Ok(Request::from_parts(request, body));
        };
        request.headers.remove(http::header::CONTENT_LENGTH);
        Ok(Request::from_parts(request, new_body.into()))
    }

    fn sign_parts(
        &self,
        request: &mut Parts,
        id: &str,
        time: SystemTime,
        body: &[u8],
    ) -> Result<Option<Vec<u8>>, SignError> {
        self.sign.sign(Outgoing {
            headers: &mut request.headers,
            target: Some((&request.method, &mut request.uri)),
            id,
            time,
            body,
        })
    }
}

fn require_unchanged_body(new_body: Option<Vec<u8>>) -> Result<(), SignError> {
    let message = "this scheme's signature goes in the body, so use Signer::sign_delivery";
    match new_body {
        Some(_) => Err(SignError::new(SignErrorKind::NeedsWholeRequest, message)),
        None => Ok(()),
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signer")
            .field("scheme", &self.scheme_id)
            .finish_non_exhaustive()
    }
}
