//! PayPal, which signs a few headers, the webhook's id and the body's CRC-32.

use http::{HeaderName, HeaderValue};
use sha2::{Digest, Sha256};

use super::units::{covering_retries, hours};
use crate::{
    senders::{
        client::is_key_url,
        crypto::rsa::RsaKey,
        encoding::Signature,
        setting::invalid_setting,
        signing::{header_value, newest},
        types::{
            Algorithm, Encoding, KeyFormat, KeyLocation, Setting, Settings, Summary, TimeFormat,
        },
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Reason, Rejection, Scheme, Sender, Sign,
        Timestamp,
        error::{ConfigError, SignError, cannot_sign},
        headers::{self, id_value, invalid, invalid_timestamp},
        key::Key,
    },
};

/// PayPal's live webhooks. **Only a CRC-32 of the body is signed.**
///
/// Whoever sees one delivery can forge another body for its signature for as long as the tolerance,
/// so fetch an order or a payment from PayPal before you act on it. Use
/// [`Verifier::fetching`](crate::Verifier::fetching). For the sandbox, add
/// `.setting("environment", "sandbox")`.
///
/// The webhook's id is part of what is signed, so another customer's delivery gets
/// `no_matching_signature`.
pub fn paypal(webhook_id: &str) -> Scheme {
    unconfigured().setting(WEBHOOK_ID.name, webhook_id)
}

pub(crate) fn unconfigured() -> Scheme {
    let summary = Summary {
        signs: "a transmission id, {timestamp}, the webhook id and a CRC-32 of {body}".into(),
        coverage: Coverage::Checksum,
        signature_header: Some(SIGNATURE.clone()),
        algorithm: Algorithm::RsaSha256,
        key_format: KeyFormat::Pem,
        key_location: Some(KeyLocation::Url),
        id_in_body: Some("id"),
        timestamp_header: Some(TIME.clone()),
        timestamp_format: Some(TimeFormat::Rfc3339),
        tolerance: Some(covering_retries(hours(72))),
        retry_period: hours(72),
        settings: vec![WEBHOOK_ID, ENVIRONMENT],
        ..Summary::default()
    };
    Scheme::from_summary("paypal", summary, PayPal::new)
}

const WEBHOOK_ID: Setting =
    Setting::required("webhook_id", "the id that PayPal shows for the webhook");
const ENVIRONMENT: Setting =
    Setting::optional("environment", "live, which is the default, or sandbox");

static SIGNATURE: HeaderName = HeaderName::from_static("paypal-transmission-sig");
static ID: HeaderName = HeaderName::from_static("paypal-transmission-id");
static TIME: HeaderName = HeaderName::from_static("paypal-transmission-time");
static CERTIFICATE: HeaderName = HeaderName::from_static("paypal-cert-url");
static ALGORITHM: HeaderName = HeaderName::from_static("paypal-auth-algo");
const RSA_SHA256: &str = "SHA256withRSA";
/// What the simulator signs in place of a webhook's id.
const SIMULATORS_WEBHOOK_ID: &str = "WEBHOOK_ID";
const CERTIFICATES: &str = "/v1/notifications/certs/";

struct PayPal {
    webhook_id: String,
    /// The environment's two names for its API.
    origins: [&'static str; 2],
}

struct Signed {
    /// The hash of all that is signed before the webhook's id.
    start: Sha256,
    signature: Option<Signature>,
    certificate_url: String,
    time: Timestamp,
}

impl Sender for PayPal {
    type Key = RsaKey;
    type Pending = Signed;

    fn read_key(&self, key: &Key) -> Result<Vec<RsaKey>, ConfigError> {
        RsaKey::all_public(key)
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Signed, Rejection> {
        let signature = Encoding::Base64.decode(head.header(&SIGNATURE)?);
        if head.header(&ALGORITHM)? != RSA_SHA256.as_bytes() {
            return Err(invalid(&ALGORITHM, "is not SHA256withRSA"));
        }
        let is_ours = |url: &&str| {
            self.origins
                .iter()
                .any(|origin| is_key_url(url, &[origin, CERTIFICATES], ""))
        };
        let url = str::from_utf8(head.header(&CERTIFICATE)?)
            .ok()
            .filter(is_ours);
        let problem = "is not at PayPal's host for the environment that is set, live or sandbox";
        let certificate_url = url
            .ok_or_else(|| invalid(&CERTIFICATE, problem))?
            .to_owned();

        let (id, timestamp) = (head.header(&ID)?, head.header(&TIME)?);
        check_id(id).map_err(|problem| invalid(&ID, problem))?;
        let time = TimeFormat::Rfc3339
            .parse(timestamp)
            .ok_or_else(|| invalid_timestamp(&TIME))?;
        head.check_timestamp(time)?;
        Ok(Signed {
            start: start(id, timestamp),
            signature,
            certificate_url,
            time,
        })
    }

    fn key_id<'p>(&self, signed: &'p Signed) -> Option<&'p str> {
        Some(&signed.certificate_url)
    }

    fn copies_body(&self, _: &RsaKey) -> bool {
        false
    }

    async fn check(
        &self,
        signed: &Signed,
        key: &RsaKey,
        _: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let signature = signed.signature.as_ref().ok_or_else(Rejection::no_match)?;
        let mut checksum = crc32fast::Hasher::new();
        body.for_each_chunk(|chunk| checksum.update(chunk)).await;
        let checksum = checksum.finalize();
        let check = |webhook_id: &str| {
            key.verify_hash::<Sha256>(&hash(signed.start.clone(), webhook_id, checksum), signature)
        };
        check(&self.webhook_id).map_err(|mismatch| match check(SIMULATORS_WEBHOOK_ID) {
            Ok(_) => Rejection::new(
                Reason::NoMatchingSignature,
                "this is from PayPal's simulator, which anyone can use; test with a real sandbox event",
            ),
            Err(_) => mismatch,
        })
    }

    fn finish<'a>(
        &self,
        signed: &'a Signed,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(Coverage::Checksum).signed_timestamp(signed.time))
    }
}

impl PayPal {
    fn new(settings: &Settings) -> Result<Self, ConfigError> {
        let origins = match settings
            .get(&ENVIRONMENT)
            .map(str::to_ascii_lowercase)
            .as_deref()
        {
            None | Some("live" | "production") => {
                ["https://api.paypal.com", "https://api-m.paypal.com"]
            }
            Some("sandbox") => [
                "https://api.sandbox.paypal.com",
                "https://api-m.sandbox.paypal.com",
            ],
            Some(_) => {
                return Err(invalid_setting(
                    "environment must be live or sandbox".into(),
                ));
            }
        };
        let webhook_id = settings.require(&WEBHOOK_ID)?.to_owned();
        Ok(Self {
            webhook_id,
            origins,
        })
    }
}

fn start(id: &[u8], timestamp: &[u8]) -> Sha256 {
    Sha256::new_with_prefix(id)
        .chain_update("|")
        .chain_update(timestamp)
}

fn hash(start: Sha256, webhook_id: &str, checksum: u32) -> [u8; 32] {
    let rest = format!("|{webhook_id}|{checksum}");
    start.chain_update(rest).finalize().into()
}

fn check_id(id: &[u8]) -> Result<(), &'static str> {
    if id.contains(&b'|') {
        Err("has a vertical bar")
    } else {
        headers::check_id(id)
    }
}

impl Sign for PayPal {
    type SigningKey = RsaKey;

    fn read_signing_key(&self, key: &Key) -> Result<RsaKey, ConfigError> {
        RsaKey::private(key)
    }

    fn sign(&self, keys: &[RsaKey], request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        let Outgoing {
            headers,
            id,
            time,
            body,
            ..
        } = request;
        let timestamp = TimeFormat::Rfc3339.format(time)?;
        let start = start(id.as_bytes(), timestamp.as_bytes());
        let signature = newest(keys)?
            .sign_hash::<Sha256>(&hash(start, &self.webhook_id, crc32fast::hash(body)))
            .ok_or_else(cannot_sign)?;
        headers.insert(&ID, id_value(id, check_id)?);
        headers.insert(&TIME, header_value(&timestamp)?);
        headers.insert(&ALGORITHM, HeaderValue::from_static(RSA_SHA256));
        headers.insert(
            &CERTIFICATE,
            header_value(&format!("{}{CERTIFICATES}CERT-test", self.origins[0]))?,
        );
        headers.insert(
            &SIGNATURE,
            header_value(&Encoding::Base64.encode(&signature))?,
        );
        Ok(None)
    }
}
