//! A matching signer and verifier for any scheme.

use std::time::{SystemTime, UNIX_EPOCH};

use tower_webhook::{Key, Signer, Verifier, scheme::Scheme};

pub(crate) const PUBLIC_URL: &str = "https://example.com/hooks/in";

/// New keys for `scheme`: the one that signs and the one that verifies.
pub(crate) fn keys_for(scheme: &Scheme) -> (Key, Key) {
    #[cfg(any(feature = "ed25519", feature = "ecdsa"))]
    if scheme.summary().algorithm.uses_public_key() {
        let pair = Signer::generate_key_pair(scheme).unwrap();
        #[cfg(feature = "ed25519")]
        if scheme.id() == "standard_v2a" {
            return (
                Key::v2a(pair.private_key(), "ep_1"),
                Key::v2a(pair.public_key(), "ep_1"),
            );
        }
        return (pair.private_key().into(), pair.public_key().into());
    }
    let secret = Key::new(Signer::generate_secret().unwrap()).named(scheme.id());
    (secret.clone(), secret)
}

pub(crate) fn ends_of(scheme: Scheme) -> (Signer, Verifier) {
    let scheme = scheme.public_url(PUBLIC_URL);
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
