//! [`Signer`] signs deliveries, for testing a receiver or for sending webhooks.

use std::{fmt, sync::Arc, time::SystemTime};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, header, request::Parts};

use crate::signature::{
    ConfigError, Key, Outgoing, Scheme, SignError, SignErrorKind,
    secret::{self, SECRET_PREFIX},
    sign::SigningKeys,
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
    pub(crate) keys: Arc<dyn SigningKeys>,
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
        scheme: impl Into<Scheme>,
        keys: impl IntoIterator<Item = impl Into<Key>>,
    ) -> Result<Self, ConfigError> {
        let keys: Vec<Key> = keys.into_iter().map(Into::into).collect();
        let scheme = scheme.into();
        scheme.check()?;
        Ok(Self {
            keys: scheme.signing?.with_keys(&keys)?,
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
            method: &Method::POST,
            uri: None,
            id,
            time,
            body: body.as_ref(),
        };
        require_unchanged_body(self.keys.sign(request)?)?;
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

    /// Signs a whole request. This works for every preset, also for those that put the signature in
    /// the body. An id or a time that is part of the event, as Stripe's id and Linear's time are, is yours
    /// to put there. A request without a `Content-Type` gets the one that the sender
    /// would send.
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
        let (mut request, mut body) = request.map(Into::into).into_parts();
        if let Some(new_body) = self.sign_parts(&mut request, id, time, &body)? {
            request.headers.remove(header::CONTENT_LENGTH);
            body = new_body.into();
        }
        if let Some(usual) = usual_content_type(&body) {
            let content_type = request.headers.entry(header::CONTENT_TYPE);
            content_type.or_insert(HeaderValue::from_static(usual));
        }
        Ok(Request::from_parts(request, body))
    }

    fn sign_parts(
        &self,
        request: &mut Parts,
        id: &str,
        time: SystemTime,
        body: &[u8],
    ) -> Result<Option<Vec<u8>>, SignError> {
        self.keys.sign(Outgoing {
            headers: &mut request.headers,
            method: &request.method,
            uri: Some(&mut request.uri),
            id,
            time,
            body,
        })
    }
}

/// A sender that labels its bodies otherwise has set the header while it signed.
fn usual_content_type(body: &[u8]) -> Option<&'static str> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    match body.trim_ascii() {
        [b'{' | b'[', ..] => Some("application/json"),
        form if form.iter().all(u8::is_ascii_graphic) && form.contains(&b'=') => {
            Some("application/x-www-form-urlencoded")
        }
        _ => None,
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
