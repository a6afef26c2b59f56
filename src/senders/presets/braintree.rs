//! Braintree, whose form holds a payload and a signature of it for each API key.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, header};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::units::{MIB, hours};
use crate::{
    limits::{MAX_SIGNATURE_HEADER_LEN, MAX_SIGNATURES},
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        form,
        json::invalid_body,
        setting,
        setting::wrong_account,
        signing::{newest, sign_with_newest},
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, Setting, Summary},
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Reason, Rejection, Scheme, Sender, Sign,
        error::{ConfigError, SignError},
        key::{Key, Role},
    },
};

/// Braintree. **Only the form's field `bt_payload` is signed,** which is the event as base64 of XML.
///
/// The key is the private key of `public_key`. The delivery's id is a hash of the payload.
pub fn braintree(public_key: &str) -> Scheme {
    unconfigured().setting(PUBLIC_KEY.name, public_key)
}

pub(crate) fn unconfigured() -> Scheme {
    let summary = Summary {
        signs: "the field bt_payload".into(),
        coverage: Coverage::Fields,
        signature_field: Some("bt_signature"),
        // It follows the public key.
        signature_prefix: "|".into(),
        encoding: Encoding::Hex,
        algorithm: Algorithm::HmacSha1,
        // A disbursement lists every transaction in it.
        max_body_size: 10 * MIB,
        retry_period: hours(24),
        settings: vec![PUBLIC_KEY],
        ..Summary::default()
    };
    Scheme::from_summary("braintree", summary, |settings| {
        let public_keys = setting::list(settings.require(&PUBLIC_KEY)?)
            .map(str::to_owned)
            .collect();
        Ok(Braintree { public_keys })
    })
}

const PUBLIC_KEY: Setting = Setting::required(
    "public_key",
    "the API key's public key, or several with commas",
);

struct Braintree {
    public_keys: Vec<String>,
}

#[derive(Default)]
struct Signed {
    payload: Vec<u8>,
    signatures: Vec<Signature>,
}

impl Sender for Braintree {
    type Key = PreparedKey;
    type Pending = Signed;

    fn read_key(&self, key: &Key) -> Result<Vec<PreparedKey>, ConfigError> {
        Ok(vec![self.read_signing_key(key)?])
    }

    fn read_head(&self, _: &Head<'_>) -> Result<Signed, Rejection> {
        Ok(Signed::default())
    }

    fn read_body(&self, signed: &mut Signed, _: &Head<'_>, body: &[u8]) -> Result<(), Rejection> {
        let malformed =
            || invalid_body("the body is not a form with one bt_signature and one bt_payload");
        let [list, payload] =
            form::single_fields(body, ["bt_signature", "bt_payload"]).ok_or_else(malformed)?;
        let (list, payload) = list.zip(payload).ok_or_else(malformed)?;
        if list.len() > MAX_SIGNATURE_HEADER_LEN {
            return Err(invalid_body("bt_signature is too long"));
        }
        let list = form::decode(list);
        let pairs = list.split(|&byte| byte == b'&').take(MAX_SIGNATURES);
        let if_ours = |pair| {
            let after =
                |key: &String| <[u8]>::strip_prefix(pair, key.as_bytes())?.strip_prefix(b"|");
            self.public_keys.iter().find_map(after)
        };
        let ours: Vec<_> = pairs.filter_map(if_ours).collect();
        if ours.is_empty() {
            return Err(wrong_account("public key"));
        }
        signed.signatures = ours
            .iter()
            .filter_map(|text| Encoding::Hex.decode(text))
            .collect();
        signed.payload = form::decode(payload).into_owned();
        Ok(())
    }

    async fn check(
        &self,
        signed: &Signed,
        key: &PreparedKey,
        _: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let as_sent = Message::prefixed(&[], body.with_bytes(&signed.payload));
        if let Ok(matched) = key.check(&as_sent, &signed.signatures).await {
            return Ok(matched);
        }
        // The sender may have signed a last newline that the form has lost.
        let outcome = key
            .check(&as_sent.followed_by(b"\n"), &signed.signatures)
            .await;
        let note = "bt_payload has a backslash or a space, so its line breaks or its plus signs were rewritten";
        outcome.map_err(
            |mismatch| match memchr::memchr2(b'\\', b' ', &signed.payload) {
                Some(_) => Rejection::new(Reason::NoMatchingSignature, note),
                None => mismatch,
            },
        )
    }

    fn finish<'a>(
        &self,
        signed: &'a Signed,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        let id = const_hex::encode(Sha256::digest(signed.payload.trim_ascii_end()));
        Ok(Proof::new(Coverage::Fields).signed_id(id.into_bytes()))
    }
}

impl Sign for Braintree {
    type SigningKey = PreparedKey;

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        let private_key = KeyFormat::Text.read(key, Algorithm::HmacSha1, Role::Sign)?;
        let hashed = Zeroizing::new(<[u8; 20]>::from(Sha1::digest(private_key)));
        PreparedKey::new(Algorithm::HmacSha1, &*hashed, Role::Sign)
    }

    /// A body that is not a form with `bt_payload` is taken for the XML.
    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let payload = form::field(request.body, "bt_payload");
        let payload =
            payload.unwrap_or_else(|| (BASE64_STANDARD.encode(request.body) + "\n").into());
        let signature = sign_with_newest(keys, &Message::plain(payload.as_bytes()))?;
        let pair = format!(
            "{}|{}",
            newest(&self.public_keys)?,
            const_hex::encode(signature)
        );
        request.headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static(form::CONTENT_TYPE),
        );
        let mut form = form_urlencoded::Serializer::new(String::new());
        Ok(Some(
            form.append_pair("bt_signature", &pair)
                .append_pair("bt_payload", &payload)
                .finish()
                .into(),
        ))
    }
}
