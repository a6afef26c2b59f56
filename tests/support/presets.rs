//! A matching signer and verifier for any scheme.

use std::time::{SystemTime, UNIX_EPOCH};

use tower_webhook::{Key, Signer, Verifier, scheme::Scheme};

pub(crate) const PUBLIC_URL: &str = "https://example.com/hooks/in";
pub(crate) const TOPIC: &str = "arn:aws:sns:eu-west-1:123456789012:orders";

/// `scheme` with a public URL and every setting that it needs.
pub(crate) fn configured(scheme: Scheme) -> Scheme {
    let settings = scheme.summary().settings;
    settings.iter().fold(
        scheme.public_url(PUBLIC_URL),
        |scheme, setting| match setting.name {
            "topic_arn" => scheme.setting("topic_arn", TOPIC),
            "subscription_id" | "broadcaster_user_id" => scheme.setting(setting.name, "*"),
            "environment" if setting.is_required => scheme.setting("environment", "Production"),
            name if setting.is_required || name == "app_apple_id" => scheme.setting(name, "1"),
            _ => scheme,
        },
    )
}

/// A private key and its public key, which differ from the last two that this thread got.
#[cfg(any(feature = "ed25519", feature = "ecdsa", feature = "rsa"))]
pub(crate) fn key_pair(scheme: &Scheme) -> tower_webhook::KeyPair {
    use std::{cell::Cell, collections::BTreeMap, sync::Mutex};

    // An RSA key takes a good part of a second to make.
    static MADE: Mutex<BTreeMap<(String, u8), tower_webhook::KeyPair>> =
        Mutex::new(BTreeMap::new());
    thread_local!(static TURN: Cell<u8> = const { Cell::new(0) });
    let kind = match scheme.id() {
        "kick" | "paypal" | "sns" => "wise",
        id => id,
    };
    let kind = format!("{kind} {:?}", scheme.summary().algorithm);
    let slot = (kind, TURN.replace((TURN.get() + 1) % 3));
    MADE.lock()
        .unwrap()
        .entry(slot)
        .or_insert_with(|| Signer::generate_key_pair(scheme).unwrap())
        .clone()
}

/// Keys for `scheme`: the one that signs and the one that verifies.
pub(crate) fn keys_for(scheme: &Scheme) -> (Key, Key) {
    #[cfg(any(feature = "ed25519", feature = "ecdsa", feature = "rsa"))]
    if scheme.summary().algorithm.uses_public_key() {
        let pair = key_pair(scheme);
        #[cfg(feature = "ed25519")]
        if scheme.id() == "standard_v2a" {
            return (
                Key::v2a(pair.private_key(), "ep_1"),
                Key::v2a(pair.public_key(), "ep_1"),
            );
        }
        return (pair.private_key().into(), pair.public_key().into());
    }
    let secret = Key::new(Signer::generate_secret_for(scheme).unwrap()).named(scheme.id());
    (secret.clone(), secret)
}

pub(crate) fn ends_of(scheme: impl Into<Scheme>) -> (Signer, Verifier) {
    let scheme = configured(scheme.into());
    let (signing, verifying) = keys_for(&scheme);
    (
        Signer::for_scheme(scheme.clone(), [signing]).unwrap(),
        Verifier::for_scheme(scheme, [verifying]).unwrap(),
    )
}

/// An event that suits every preset, Linear included.
pub(crate) fn event(time: SystemTime, text: &str) -> String {
    let millis = time.duration_since(UNIX_EPOCH).unwrap().as_millis();
    format!(r#"{{"text":"{text}","webhookTimestamp":{millis}}}"#)
}
