//! HubSpot, which decodes some escapes in the URL before it signs.

use super::{pitfalls, units::hours};
use crate::{
    delivery::rules::EventKey,
    senders::{
        crypto::algorithm::PreparedKey,
        described::{Described, Signed},
        types::{Encoding, TimeFormat},
    },
    signature::{
        Head, Match, Outgoing, Payload, Proof, Rejection, Scheme, Sender, Sign,
        error::{ConfigError, SignError},
        key::Key,
    },
};

/// HubSpot's v3 signature; the older ones are never a fallback. The key is the app's client secret.
/// Needs [`Scheme::public_url`].
///
/// Only batches of events are deduplicated, since a workflow's body need not identify its event.
pub fn hubspot() -> Scheme {
    Scheme::new("hubspot", "x-hubspot-signature-v3", Encoding::Base64)
        .timestamp_header("x-hubspot-request-timestamp", TimeFormat::Milliseconds)
        .signs("{method}{url}{body}{timestamp}")
        .json_body()
        .pitfalls(&[pitfalls::FORWARDED_PREFIX])
        .event_key(EventKey::BodyWith("occurredAt"))
        .changes_on_retry("attemptNumber")
        .retry_period(hours(72))
        .wrapped(HubSpot)
}

struct HubSpot(Described);

impl Sender for HubSpot {
    type Key = PreparedKey;
    type Pending = Signed;

    fn read_key(&self, key: &Key) -> Result<Vec<PreparedKey>, ConfigError> {
        self.0.read_key(key)
    }

    #[inline(always)]
    fn read_head(&self, head: &Head<'_>) -> Result<Signed, Rejection> {
        self.0.read_head(head)
    }

    #[inline(always)]
    fn read_body(
        &self,
        signed: &mut Signed,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        self.0.read_body(signed, head, body)
    }

    fn copies_body(&self, _: &PreparedKey) -> bool {
        false
    }

    async fn check(
        &self,
        signed: &Signed,
        key: &PreparedKey,
        head: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let url = self.0.url(head)?;
        if memchr::memchr(b'%', url.as_bytes()).is_none() {
            if let Some(outcome) = self.0.check_now(&url, signed, key, head, body) {
                return outcome;
            }
            return self.0.check(signed, key, head, body).await;
        }
        // HubSpot's documents differ on whether the path is decoded too, so both are tried.
        let mut candidates = Vec::new();
        for url in [url].into_iter().chain(self.0.url_with_final_slash(head)) {
            candidates.extend([with_decoded_query(&url), decode(&url)]);
        }
        candidates.dedup();
        self.0
            .check_at_any(&candidates, signed, key, head, body)
            .await
    }

    #[inline(always)]
    fn finish<'a>(
        &self,
        signed: &'a Signed,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        self.0.finish(signed, head, body)
    }
}

impl Sign for HubSpot {
    type SigningKey = PreparedKey;

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        self.0.read_signing_key(key)
    }

    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let url = with_decoded_query(&self.0.url_to_sign(&request)?);
        self.0.sign_at(&url, keys, request).map(|()| None)
    }
}

fn with_decoded_query(url: &str) -> String {
    let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    path.to_owned() + &decode(query)
}

/// HubSpot decodes the escapes of exactly these characters.
fn decode(text: &str) -> String {
    ":/?@!$'()*,;".chars().fold(text.to_owned(), |text, plain| {
        text.replace(
            &format!("%{:02X}", u32::from(plain)),
            plain.encode_utf8(&mut [0; 4]),
        )
    })
}
