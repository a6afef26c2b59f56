//! App Store Server Notifications V2: a JWS in the body, with its own certificate chain.

mod chain;
mod test_chain;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use p256::ecdsa::{Signature, signature::hazmat::PrehashVerifier};
use serde_json::json;
use sha2::{Digest, Sha256};

use self::{chain::Root, test_chain::TestChain};
use super::units::{covering_retries, hours};
use crate::{
    senders::{
        crypto::pem,
        json::{self, Object, cannot_sign_body, invalid_body},
        jwt::Jwt,
        setting::{invalid_setting, wrong_account},
        signing::newest,
        types::{
            Algorithm, Encoding, KeyFormat, Setting, Settings, SignatureForm, Summary, TimeFormat,
        },
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Rejection, Scheme, Sender, Sign,
        Timestamp, Verified,
        error::{ConfigError, SignError},
        key::Key,
    },
};

/// Apple Root CA - G3, the key for [`app_store`]. It is valid until 2039, and its SHA-256 is
/// `63343abfb89a6a03ebb57e9b3f5fa7be7c4f5c756f3017b3a8c488c3653e9179`.
pub const APPLE_ROOT_CA_G3: &str = include_str!("apple_root_ca_g3.pem");

/// App Store Server Notifications V2, in production. **Only the field `signedPayload` is signed,**
/// which holds the whole notification; [`app_store_payload`] decodes it.
///
/// All developers share Apple's key, so deliveries must be for this app. The chain is judged as of
/// the payload's `signedDate`, without asking Apple about revocation.
///
/// ```
/// use tower_webhook::{Verifier, senders};
///
/// let scheme = senders::app_store("com.example.app", 1234567890);
/// let verifier = Verifier::for_scheme(scheme, [senders::APPLE_ROOT_CA_G3])?;
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
pub fn app_store(bundle_id: &str, app_apple_id: u64) -> Scheme {
    unconfigured()
        .setting(BUNDLE_ID.name, bundle_id)
        .setting(ENVIRONMENT.name, PRODUCTION)
        .setting(APP_APPLE_ID.name, &app_apple_id.to_string())
}

/// Like [`app_store`], for the sandbox. **Only the field `signedPayload` is signed.**
pub fn app_store_sandbox(bundle_id: &str) -> Scheme {
    unconfigured()
        .setting(BUNDLE_ID.name, bundle_id)
        .setting(ENVIRONMENT.name, SANDBOX)
}

/// The notification's JSON, from a `body` that [`app_store`] has `verified`. Returns `None` for
/// another scheme's delivery.
pub fn app_store_payload(verified: &Verified, body: &[u8]) -> Option<Vec<u8>> {
    let token = Object::parse(body)
        .filter(|_| verified.scheme() == ID)?
        .string("signedPayload")?;
    BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()
}

pub(crate) fn unconfigured() -> Scheme {
    let retry_period = hours(1 + 12 + 24 + 48 + 72);
    let summary = Summary {
        signs: "the field signedPayload, which holds {id} and {timestamp}".into(),
        coverage: Coverage::Fields,
        signature_field: Some("signedPayload"),
        signature_form: SignatureForm::Jwt,
        encoding: Encoding::Base64Url,
        algorithm: Algorithm::EcdsaP256Sha256,
        key_format: KeyFormat::Pem,
        published_key: Some(APPLE_ROOT_CA_G3),
        generate_key_pair: Some(test_chain::generate_root),
        id_in_body: Some("notificationUUID"),
        timestamp_in_body: Some("signedDate"),
        timestamp_format: Some(TimeFormat::Milliseconds),
        tolerance: Some(covering_retries(retry_period)),
        retry_period,
        settings: vec![BUNDLE_ID, ENVIRONMENT, APP_APPLE_ID],
        ..Summary::default()
    };
    Scheme::from_summary(ID, summary, AppStore::new)
}

const ID: &str = "app_store";
const PRODUCTION: &str = "Production";
const SANDBOX: &str = "Sandbox";
const BUNDLE_ID: Setting = Setting::required("bundle_id", "the app's bundle id");
const ENVIRONMENT: Setting = Setting::required("environment", "Production or Sandbox");
const APP_APPLE_ID: Setting = Setting::optional(
    "app_apple_id",
    "the app's numeric Apple id, which Production needs",
);

/// Each kind of notification names its app in one of these.
const SECTIONS: [&str; 4] = ["data", "summary", "appData", "externalPurchaseToken"];

struct AppStore {
    bundle_id: String,
    /// `None` in the sandbox, whose notifications do not have it.
    app_apple_id: Option<u64>,
}

struct Notification {
    /// Of the JWS's header and payload.
    hash: [u8; 32],
    signature: Option<Signature>,
    /// The leaf and the intermediate, in base64.
    chain: [String; 2],
    id: String,
    signed_at: Timestamp,
}

impl Sender for AppStore {
    type Key = Root;
    type Pending = Option<Notification>;

    fn read_key(&self, key: &Key) -> Result<Vec<Root>, ConfigError> {
        Ok(vec![Root::new(&pem::decode(key.expose_text()?)?)?])
    }

    fn read_head(&self, _: &Head<'_>) -> Result<Self::Pending, Rejection> {
        Ok(None)
    }

    fn read_body(
        &self,
        pending: &mut Self::Pending,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let malformed =
            || invalid_body("signedPayload is not an ES256 notification with three certificates");
        let token = Object::of_body(body)?
            .string("signedPayload")
            .ok_or_else(malformed)?;
        let parsed = Jwt::parse(token.as_bytes(), "ES256", |header, payload| {
            // The third is the sender's claim of a root, which proves nothing.
            let [leaf, intermediate, _] = header.items("x5c")?.collect::<Vec<_>>()[..] else {
                return None;
            };
            let chain = [
                json::unquote(leaf)?.into_owned(),
                json::unquote(intermediate)?.into_owned(),
            ];
            let signed_at =
                TimeFormat::Milliseconds.parse(payload.raw("signedDate")?.as_bytes())?;
            Some((
                chain,
                payload.text("notificationUUID")?,
                signed_at,
                self.check_binding(payload),
            ))
        });
        let (jwt, (chain, id, signed_at, binding)) = parsed.ok_or_else(malformed)?;
        binding?;
        *pending = Some(Notification {
            hash: Sha256::digest(&jwt.signed).into(),
            signature: Signature::from_slice(&jwt.signature).ok(),
            chain,
            id,
            signed_at,
        });
        head.check_timestamp(signed_at)
    }

    async fn check(
        &self,
        pending: &Self::Pending,
        root: &Root,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let Notification {
            hash,
            signature,
            chain,
            signed_at,
            ..
        } = pending.as_ref().ok_or_else(Rejection::no_match)?;
        let key = root.leaf_key(chain, *signed_at)?;
        Match::public_key(key.verify_prehash(hash, &signature.ok_or_else(Rejection::no_match)?))
    }

    fn finish<'a>(
        &self,
        pending: &'a Self::Pending,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        let Notification { id, signed_at, .. } =
            pending.as_ref().ok_or_else(Rejection::no_match)?;
        Ok(Proof::new(Coverage::Fields)
            .signed_id(id.as_bytes())
            .signed_timestamp(*signed_at))
    }
}

impl AppStore {
    fn new(settings: &Settings) -> Result<Self, ConfigError> {
        // Apple's library also has environments that skip verification. These do not exist here.
        let app_apple_id = match settings.require(&ENVIRONMENT)? {
            name if name.eq_ignore_ascii_case(SANDBOX) => None,
            name if name.eq_ignore_ascii_case(PRODUCTION) => {
                let id = settings.require(&APP_APPLE_ID)?.parse();
                Some(id.map_err(|_| invalid_setting("app_apple_id must be a number".into()))?)
            }
            _ => {
                return Err(invalid_setting(
                    "environment must be Production or Sandbox".into(),
                ));
            }
        };
        let bundle_id = settings.require(&BUNDLE_ID)?.to_owned();
        Ok(Self {
            bundle_id,
            app_apple_id,
        })
    }

    fn environment(&self) -> &'static str {
        if self.app_apple_id.is_some() {
            PRODUCTION
        } else {
            SANDBOX
        }
    }

    fn check_binding(&self, payload: &Object<'_>) -> Result<(), Rejection> {
        let name = SECTIONS
            .into_iter()
            .find(|name| payload.raw(name).is_some());
        let app = name
            .and_then(|name| payload.object(name))
            .unwrap_or_default();
        let environment = match (name, app.string("externalPurchaseId")) {
            (Some("externalPurchaseToken"), Some(id)) if id.starts_with("SANDBOX") => {
                Some(SANDBOX.into())
            }
            (Some("externalPurchaseToken"), _) => Some(PRODUCTION.into()),
            _ => app.string("environment"),
        };
        if app.string("bundleId").as_deref() != Some(&self.bundle_id) {
            return Err(wrong_account("bundle id"));
        }
        if environment.as_deref() != Some(self.environment()) {
            return Err(wrong_account("environment"));
        }
        match self.app_apple_id {
            Some(ours) if app.raw("appAppleId").and_then(|id| id.parse().ok()) != Some(ours) => {
                Err(wrong_account("Apple id"))
            }
            _ => Ok(()),
        }
    }
}

impl Sign for AppStore {
    type SigningKey = TestChain;

    fn read_signing_key(&self, key: &Key) -> Result<TestChain, ConfigError> {
        TestChain::under(&pem::decode(key.expose_text()?)?)
    }

    /// The body is the notification. Its id, its time and its app are filled in where they are missing.
    fn sign(
        &self,
        keys: &[TestChain],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let mut payload = json::editable(request.body)?;
        let signed_at = TimeFormat::Milliseconds
            .format(request.time)?
            .parse::<i64>()
            .ok();
        payload.entry("signedDate").or_insert(signed_at.into());
        payload
            .entry("notificationUUID")
            .or_insert(request.id.into());
        let section = SECTIONS
            .into_iter()
            .find(|name| payload.contains_key(*name))
            .unwrap_or(SECTIONS[0]);
        let app = payload.entry(section).or_insert(json!({})).as_object_mut();
        let app =
            app.ok_or_else(|| cannot_sign_body("the notification's data must be an object"))?;
        app.entry("bundleId")
            .or_insert(self.bundle_id.clone().into());
        app.entry("environment")
            .or_insert(self.environment().into());
        if let Some(id) = self.app_apple_id {
            app.entry("appAppleId").or_insert(id.into());
        }
        let chain = newest(keys)?;
        let header = json!({ "alg": "ES256", "x5c": chain.certificates });
        let token = Jwt::write(&header, &payload.into(), |signed| Some(chain.sign(signed)))?;
        Ok(Some(json!({ "signedPayload": token }).to_string().into()))
    }
}
