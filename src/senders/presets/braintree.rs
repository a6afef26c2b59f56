//! Braintree, whose form holds a payload and a signature of it for each API key.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, header};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::{
    limits::MAX_SIGNATURES,
    scheme::{
        Coverage, Head, Match, Payload, Proof, Scheme, Sender,
        definition::Outgoing,
        error::{ConfigError, SignError},
        key::{Key, Role},
        rejection::Rejection,
    },
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        form,
        json::invalid_body,
        preset::{Implementation, Preset, newest, sign_with_newest, wrong_account},
        setting,
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, Setting},
    },
};

/// Braintree. **Only the form's field `bt_payload` is signed,** which is the event as base64 of XML.
///
/// The key is the private key of `public_key`. The delivery's id is a hash of the payload.
pub fn braintree(public_key: &str) -> Scheme {
    unconfigured().with(PUBLIC_KEY, public_key)
}

pub(crate) fn unconfigured() -> Scheme {
    let scheme = Preset::with_code::<Braintree>(
        "braintree",
        "the field bt_payload",
        Coverage::Fields,
        |it| {
            (it.algorithm, it.encoding) = (Algorithm::HmacSha1, Encoding::Hex);
        },
    );
    // A disbursement lists every transaction in it.
    scheme
        .declare_setting(PUBLIC_KEY)
        .default_max_body_size(10 * super::body_only::MIB)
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
    /// With a newline added, which the sender may have signed and the form may have lost.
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
        let pairs = list
            .split('&')
            .take(MAX_SIGNATURES)
            .filter_map(|pair| pair.split_once('|'));
        let ours: Vec<_> = pairs
            .filter(|(key, _)| self.public_keys.iter().any(|ours| ours == key))
            .collect();
        if ours.is_empty() {
            return Err(wrong_account("public key"));
        }
        signed.signatures = ours
            .iter()
            .filter_map(|(_, text)| Encoding::Hex.decode(text.as_bytes()))
            .collect();
        signed.payload = [payload.as_bytes(), b"\n"].concat();
        Ok(())
    }

    async fn check(
        &self,
        signed: &Signed,
        key: &PreparedKey,
        _: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let message = |bytes| Message::prefixed(&[], body.with_bytes(bytes));
        let as_sent = signed.payload.strip_suffix(b"\n").unwrap_or_default();
        match key.check(&message(as_sent), &signed.signatures).await {
            Ok(matched) => Ok(matched),
            Err(_) => {
                key.check(&message(&signed.payload), &signed.signatures)
                    .await
            }
        }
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

impl Implementation for Braintree {
    type SigningKey = PreparedKey;

    fn new(preset: &Preset, _: Role) -> Result<Self, ConfigError> {
        let public_keys = setting::list(preset.required(&PUBLIC_KEY)?)
            .map(str::to_owned)
            .collect();
        Ok(Self { public_keys })
    }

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
