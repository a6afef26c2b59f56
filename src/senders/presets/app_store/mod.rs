//! App Store Server Notifications V2: a JWS in the body, with its own certificate chain.

mod chain;
mod test_chain;

use std::borrow::Cow;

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
        setting::{self, invalid_setting, wrong_account},
        signing::newest,
        types::{
            Algorithm, Encoding, KeyFormat, Setting, Settings, SignatureForm, Summary, TimeFormat,
        },
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Reason, Rejection, Scheme, Sender, Sign,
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
/// Unless the app has a sandbox URL, Apple sends the sandbox's notifications to the production URL, where
/// they are refused. To take both, add `.setting("environment", "Production,Sandbox")`, and tell them
/// apart with [`app_store_is_sandbox`].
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
    payload_of(body).filter(|_| verified.scheme() == ID)
}

/// Whether the notification in a `body` that [`app_store`] has `verified` is the sandbox's, and so about
/// no real purchase. Returns `None` for another scheme's delivery.
pub fn app_store_is_sandbox(verified: &Verified, body: &[u8]) -> Option<bool> {
    let payload = app_store_payload(verified, body)?;
    Some(app_and_environment(&Object::parse(&payload)?).1 == SANDBOX)
}

fn payload_of(body: &[u8]) -> Option<Vec<u8>> {
    let token = Object::parse(body)?.string("signedPayload")?;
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
const ENVIRONMENT: Setting =
    Setting::required("environment", "Production, Sandbox, or both with a comma");
const APP_APPLE_ID: Setting = Setting::optional(
    "app_apple_id",
    "the app's numeric Apple id, which Production needs",
);

/// Each kind of notification names its app in one of these.
const SECTIONS: [&str; 4] = ["data", "summary", "appData", "externalPurchaseToken"];

struct AppStore {
    bundle_id: String,
    /// `None` if only the sandbox is accepted, whose notifications do not have it.
    app_apple_id: Option<u64>,
    accepts_sandbox: bool,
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
        pem::blocks(key)?.iter().map(|der| Root::new(der)).collect()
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
        let body = Object::of_body(body)?;
        let token = body.string("signedPayload").ok_or_else(|| {
            invalid_body(match body.raw("notification_type") {
                Some(_) => "this is a version 1 notification, which has no signature; choose version 2 in App Store Connect",
                None => "the body has no signedPayload",
            })
        })?;
        let malformed = |problem| invalid_body(format!("signedPayload {problem}"));
        let (jwt, (chain, id, signed_at)) = Jwt::parse(
            token.as_bytes(),
            "ES256",
            malformed,
            |header, payload| {
                let chain = leaf_and_intermediate(header)
                    .ok_or_else(|| malformed("does not list three certificates"))?;
                let id = payload.text("notificationUUID").ok_or_else(|| {
                malformed("has no notificationUUID; is it a transaction or renewal info, and no notification?")
            })?;
                let signed_at = (payload.raw("signedDate"))
                    .and_then(|text| TimeFormat::Milliseconds.parse(text.as_bytes()))
                    .ok_or_else(|| malformed("has no valid signedDate"))?;
                self.check_binding(payload).map(|()| (chain, id, signed_at))
            },
        )?;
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

fn leaf_and_intermediate(header: &Object<'_>) -> Option<[String; 2]> {
    // The third is the sender's claim of a root, which proves nothing.
    let [leaf, intermediate, _] = header.items("x5c")?.collect::<Vec<_>>()[..] else {
        return None;
    };
    Some([
        json::unquote(leaf)?.into(),
        json::unquote(intermediate)?.into(),
    ])
}

fn app_and_environment<'a>(payload: &Object<'a>) -> (Object<'a>, Cow<'a, str>) {
    let name = SECTIONS
        .into_iter()
        .find(|name| payload.raw(name).is_some());
    let app = name
        .and_then(|name| payload.object(name))
        .unwrap_or_default();
    let environment = match (name, app.string("externalPurchaseId")) {
        (Some("externalPurchaseToken"), Some(id)) if id.starts_with("SANDBOX") => SANDBOX.into(),
        (Some("externalPurchaseToken"), _) => PRODUCTION.into(),
        _ => app.string("environment").unwrap_or_default(),
    };
    (app, environment)
}

impl AppStore {
    fn new(settings: &Settings) -> Result<Self, ConfigError> {
        let (mut app_apple_id, mut accepts_sandbox) = (None, false);
        // Apple's library also has environments that skip verification. These do not exist here.
        for name in setting::list(settings.require(&ENVIRONMENT)?) {
            if name.eq_ignore_ascii_case(SANDBOX) {
                accepts_sandbox = true;
            } else if name.eq_ignore_ascii_case(PRODUCTION) {
                let id = settings.require(&APP_APPLE_ID)?.parse();
                app_apple_id =
                    Some(id.map_err(|_| invalid_setting("app_apple_id must be a number".into()))?);
            } else {
                return Err(invalid_setting(
                    "environment must be Production, Sandbox or both".into(),
                ));
            }
        }
        Ok(Self {
            bundle_id: settings.require(&BUNDLE_ID)?.to_owned(),
            app_apple_id,
            accepts_sandbox,
        })
    }

    fn check_binding(&self, payload: &Object<'_>) -> Result<(), Rejection> {
        let (app, environment) = app_and_environment(payload);
        if app.string("bundleId").as_deref() != Some(&self.bundle_id) {
            return Err(wrong_account("bundle id"));
        }
        let theirs = app.raw("appAppleId").and_then(|id| id.parse().ok());
        match (&*environment, self.app_apple_id) {
            (SANDBOX, _) if self.accepts_sandbox => Ok(()),
            (SANDBOX, _) => Err(Rejection::new(
                Reason::WrongAccount,
                "the notification is from the sandbox, which Apple sends to the production URL unless the app \
                 has a sandbox URL; set one, or set the environment to Production,Sandbox",
            )),
            (PRODUCTION, Some(ours)) if theirs == Some(ours) => Ok(()),
            (PRODUCTION, Some(_)) => Err(wrong_account("Apple id")),
            _ => Err(wrong_account("environment")),
        }
    }
}

impl Sign for AppStore {
    type SigningKey = TestChain;

    fn read_signing_key(&self, key: &Key) -> Result<TestChain, ConfigError> {
        TestChain::under(&pem::first_block(key)?)
    }

    /// The body is the notification. Its id, its time and its app are filled in where they are missing.
    /// One that is signed already is unwrapped, and gets the new time.
    fn sign(
        &self,
        keys: &[TestChain],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let unwrapped = payload_of(request.body);
        let mut payload = json::editable(unwrapped.as_deref().unwrap_or(request.body))?;
        if unwrapped.is_some() {
            payload.remove("signedDate");
        }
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
        let environment = self.app_apple_id.map_or(SANDBOX, |_| PRODUCTION);
        app.entry("environment").or_insert(environment.into());
        if let Some(id) = self.app_apple_id {
            app.entry("appAppleId").or_insert(id.into());
        }
        let chain = newest(keys)?;
        let header = json!({ "alg": "ES256", "x5c": chain.certificates });
        let token = Jwt::write(&header, &payload.into(), |signed| Some(chain.sign(signed)))?;
        Ok(Some(json!({ "signedPayload": token }).to_string().into()))
    }
}
