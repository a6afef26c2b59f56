use std::{borrow::Cow, error::Error, fmt, sync::Arc, time::SystemTime};

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, request::Parts};

use crate::scheme::{
    Scheme, SignatureList,
    description::TimePlace,
    error::ConfigError,
    key::{Key, Role},
    prepared::PreparedKey,
    rules::Rules,
    template::Message,
};

/// Signs deliveries the way that a sender does. Cheap to clone.
///
/// Test a handler with it; nothing switches verification off.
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
    pub(crate) rules: Arc<Rules>,
    keys: Arc<Vec<PreparedKey>>,
}

/// A delivery that cannot be signed so that a receiver would accept it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignError(Cow<'static, str>);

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

    /// A signer for any scheme. One whose header holds a single signature uses the first key.
    ///
    /// Where the scheme uses a key pair, give the private key.
    ///
    /// # Errors
    ///
    /// If the list is empty, any key is bad, or the scheme is unsafe.
    pub fn for_scheme(
        scheme: Scheme,
        keys: impl IntoIterator<Item = impl Into<Key>>,
    ) -> Result<Self, ConfigError> {
        let rules = Rules::new(scheme, Role::Sign)?;
        let keys = PreparedKey::list(&rules.scheme, keys, Role::Sign)?;
        Ok(Self {
            rules: Arc::new(rules),
            keys: Arc::new(keys),
        })
    }

    /// The headers for a POST of `body`, to the scheme's public URL if it signs one.
    ///
    /// `id` and `time` are used where the scheme has them in headers. The body is never changed:
    /// where it holds them, put them in yourself.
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
        let (mut request, ()) = Request::new(()).into_parts();
        request.method = Method::POST;
        let public_url = self.rules.scheme.public_url.as_ref();
        if let Some((_, query)) = public_url.and_then(|url| url.as_str().split_once('?')) {
            request.uri = format!("/?{query}")
                .parse()
                .map_err(|_| SignError::new("the public URL is malformed"))?;
        }
        let uri = request.uri.clone();
        self.sign_request(&mut request, id, time, body)?;
        if request.uri.query() != uri.query() {
            return Err(SignError::new(
                "this body is signed through the URL's query, so use Signer::sign_request",
            ));
        }
        Ok(request.headers)
    }

    /// Like [`sign`](Self::sign), for any method and URL: adds the headers to `request`.
    ///
    /// A signed URL is made from the scheme's public URL as a verifier makes it. Without one, the
    /// request's URI must be whole. For Twilio, a body that is not a form also adds `bodySHA256`
    /// to the query.
    ///
    /// # Errors
    ///
    /// If a receiver would refuse the id, or the scheme signs a URL that is not known whole.
    pub fn sign_request(
        &self,
        request: &mut Parts,
        id: &str,
        time: SystemTime,
        body: impl AsRef<[u8]>,
    ) -> Result<(), SignError> {
        let (scheme, body) = (&self.rules.scheme, body.as_ref());
        let timestamp = match &scheme.time {
            Some((_, format)) => format
                .format(time)
                .ok_or(SignError::new("the time is out of range"))?,
            None => String::new(),
        };
        if let Some(name) = &scheme.headers.id {
            self.check_id(id)
                .map_err(|problem| SignError::new(format!("the id {problem}")))?;
            request.headers.insert(name, header_value(id)?);
        }
        if let Some(name) = &scheme.headers.timestamp {
            request.headers.insert(name, header_value(&timestamp)?);
        }
        if let Some(prepare) = scheme.hooks.prepare_request {
            prepare(request, body);
        }
        let entries = self.entries(request, id, &timestamp, body)?;
        self.write_entries(&mut request.headers, entries, &timestamp)
    }

    fn check_id(&self, id: &str) -> Result<(), &'static str> {
        // HTTP drops the spaces around a header's value, which would change what was signed.
        if id.is_empty() || id.trim_ascii() != id {
            return Err("is empty, or has spaces around it");
        }
        self.rules.check_id(id.as_bytes())
    }

    /// One labelled signature for each key.
    fn entries(
        &self,
        request: &Parts,
        id: &str,
        timestamp: &str,
        body: &[u8],
    ) -> Result<Vec<String>, SignError> {
        let scheme = &self.rules.scheme;
        let url = match &scheme.public_url {
            _ if !self.rules.signs_url => Cow::Borrowed(""),
            Some(url) => url.resolve(&request.uri).map_err(SignError::new)?,
            None if request.uri.scheme().is_some() => request.uri.to_string().into(),
            None => {
                return Err(SignError::new(
                    "the scheme signs the URL: set it with Scheme::public_url",
                ));
            }
        };
        let rewritten = scheme
            .hooks
            .rewrite_body
            .map(|rewrite| rewrite(&request.headers, &url, body));
        let rewritten = rewritten.transpose().map_err(SignError::new)?;
        let named = scheme
            .hooks
            .algorithm_choice
            .map(|choice| (choice.choose)(&request.headers));
        let named = named
            .transpose()
            .map_err(|name| SignError::new(format!("{name} names an unknown algorithm")))?;
        let url = scheme.hooks.spelling(&url, 0).unwrap_or_default();
        let entry = |key: &PreparedKey| {
            let hashed = key.material.hash(&Message {
                template: &key.version.template,
                id: id.as_bytes(),
                timestamp: timestamp.as_bytes(),
                method: request.method.as_str(),
                url: &url,
                body: rewritten.as_deref().unwrap_or(body),
            });
            let signature = key
                .material
                .sign(&hashed)
                .ok_or(SignError::new("the key cannot sign"))?;
            Ok([&*key.version.prefix, &scheme.encoding.encode(&signature)].concat())
        };
        let keys = self
            .keys
            .iter()
            .filter(|key| named.is_none_or(|named| named == key.version.algorithm));
        let room = if scheme.list == SignatureList::Single {
            1
        } else {
            usize::MAX
        };
        keys.take(room).map(entry).collect()
    }

    fn write_entries(
        &self,
        headers: &mut HeaderMap,
        mut entries: Vec<String>,
        timestamp: &str,
    ) -> Result<(), SignError> {
        let scheme = &self.rules.scheme;
        if let Some((TimePlace::Entry(prefix), _)) = &scheme.time {
            entries.insert(0, [prefix, timestamp].concat());
        }
        let line = match scheme.list {
            SignatureList::Single | SignatureList::Standard => entries.join(" "),
            SignatureList::Separated(byte) => {
                entries.join(char::from(byte).encode_utf8(&mut [0; 4]))
            }
            SignatureList::NumberedHeaders => {
                for (number, entry) in (1..).zip(&entries) {
                    let name = HeaderName::try_from(format!(
                        "{}{number}",
                        scheme.headers.signature_stem()
                    ));
                    headers.insert(
                        name.map_err(|_| SignError::new("a header's name is too long"))?,
                        header_value(entry)?,
                    );
                }
                return Ok(());
            }
        };
        headers.insert(&scheme.headers.signature, header_value(&line)?);
        Ok(())
    }
}

fn header_value(text: &str) -> Result<HeaderValue, SignError> {
    HeaderValue::from_bytes(text.as_bytes())
        .map_err(|_| SignError::new("the id or a prefix has a control character"))
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signer")
            .field("scheme", &self.rules.scheme.id)
            .finish_non_exhaustive()
    }
}

impl SignError {
    pub(crate) fn new(message: impl Into<Cow<'static, str>>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for SignError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for SignError {}
