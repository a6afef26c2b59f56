//! GitHub's secret scanning alerts, which name the published key that signed them.

use http::{HeaderName, HeaderValue};

use super::units::{MIB, minutes};
use crate::{
    delivery::rules::EventKey,
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        json::Object,
        key_set::KeySet,
        signing::{header_value, sign_with_newest},
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, KeyLocation, Summary},
    },
    signature::{
        ConfigError, Coverage, Head, Key, Match, Outgoing, Payload, Proof, Rejection, Scheme,
        Sender, Sign, SignError, key::Role,
    },
};

/// GitHub's secret scanning alerts, for its partners. Use
/// [`Verifier::fetching`](crate::Verifier::fetching), or give one PEM key or GitHub's list as the key.
///
/// All partners share the key, and neither the partner nor a time is signed. So an alert proves only that
/// GitHub once sent it to someone: act only on tokens that you issued. One token can leak twice with equal
/// alerts, so none is deduplicated.
///
/// GitHub's API allows an address 60 requests an hour. If yours makes others, add a token in the client.
pub fn github_secret_scanning() -> Scheme {
    let summary = Summary {
        signature_header: Some(SIGNATURE.clone()),
        algorithm: ALGORITHM,
        key_format: KeyFormat::Pem,
        key_location: Some(KeyLocation::KeySet {
            url: "https://api.github.com/meta/public_keys/secret_scanning",
            list: LIST,
            id: ID_IN_LIST,
            min_interval: minutes(2),
        }),
        // A batch can list thousands of matches.
        max_body_size: 10 * MIB,
        event_key: EventKey::Nothing,
        ..Summary::default()
    };
    Scheme::from_summary("github_secret_scanning", summary, |_| Ok(SecretScanning))
}

static SIGNATURE: HeaderName = HeaderName::from_static("github-public-key-signature");
static KEY_ID: HeaderName = HeaderName::from_static("github-public-key-identifier");
const ALGORITHM: Algorithm = Algorithm::EcdsaP256Sha256;
const LIST: &str = "public_keys";
const ID_IN_LIST: &str = "key_identifier";

struct SecretScanning;

impl Sender for SecretScanning {
    type Key = KeySet<PreparedKey>;
    /// The key's id, and the signature unless it is malformed.
    type Pending = (String, Option<Signature>);

    fn read_key(&self, key: &Key) -> Result<Vec<Self::Key>, ConfigError> {
        let prepare = |pem: &Key| KeyFormat::Pem.prepare_all(pem, ALGORITHM, Role::Verify);
        let Some(list) = Object::parse(key.expose_bytes()?) else {
            return Ok(prepare(key)?.into_iter().map(KeySet::Single).collect());
        };
        let read = |entry: &Object<'_>| {
            let key = prepare(&Key::new(entry.string("key")?)).ok()?.pop()?;
            Some((entry.text(ID_IN_LIST)?, key))
        };
        Ok(vec![KeySet::by_id(
            list.objects(LIST, |it| Some(read(it))),
        )?])
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Self::Pending, Rejection> {
        let signature = Encoding::Base64.decode(head.header(&SIGNATURE)?);
        Ok((
            String::from_utf8_lossy(head.header(&KEY_ID)?).into(),
            signature,
        ))
    }

    fn key_id<'p>(&self, (key_id, _): &'p Self::Pending) -> Option<&'p str> {
        Some(key_id)
    }

    fn copies_body(&self, _: &Self::Key) -> bool {
        false
    }

    async fn check(
        &self,
        (key_id, signature): &Self::Pending,
        keys: &Self::Key,
        _: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let message = Message::prefixed(&[], body);
        keys.get(key_id)?
            .check(&message, signature.as_slice())
            .await
    }

    fn finish<'a>(
        &self,
        _: &'a Self::Pending,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(Coverage::Body))
    }
}

impl Sign for SecretScanning {
    type SigningKey = PreparedKey;

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        KeyFormat::Pem.prepare(key, ALGORITHM, Role::Sign)
    }

    /// The key's id is `test`, unless the request names one.
    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let signature = sign_with_newest(keys, &Message::plain(request.body))?;
        let headers = request.headers;
        headers.insert(
            &SIGNATURE,
            header_value(&Encoding::Base64.encode(&signature))?,
        );
        headers
            .entry(&KEY_ID)
            .or_insert(HeaderValue::from_static("test"));
        Ok(None)
    }
}
