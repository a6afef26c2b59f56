//! Every preset, beside its bare primitive and beside `webhook-verify` where that knows the sender.

use std::{hint::black_box, time::SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use hmac::Hmac;
use http::{HeaderMap, Request};
use p256::ecdsa::signature::{Signer as _, Verifier as _};
use sha2::{Digest, Sha256};
use tower_webhook::{
    Key, Signer, Verifier,
    scheme::{Algorithm, Scheme},
    senders,
};
use webhook_verify::{Provider, Secret, VerifyOptions, VerifyingKeyMaterial};

use crate::{
    fixtures::*,
    keys::bare_ed25519,
    support::{PUBLIC_URL as URL, configured},
    timing::*,
};

pub(crate) fn table() {
    heading(&[
        "Preset",
        "1 KiB (x floor)",
        "`webhook-verify` (x ours)",
        "256 KiB (x floor)",
        "`webhook-verify` (x ours)",
    ]);
    for scheme in senders::all() {
        let scheme = configured(scheme);
        let ([small, small_peer], [large, large_peer]) =
            (measure(&scheme, KIB), measure(&scheme, 256 * KIB));
        row(&[scheme.id(), &small, &small_peer, &large, &large_peer]);
    }
}

fn measure(scheme: &Scheme, len: usize) -> [String; 2] {
    let summary = scheme.summary();
    let pair = summary
        .algorithm
        .uses_public_key()
        .then(|| Signer::generate_key_pair(scheme).expect("random bytes"));
    let secret = Signer::generate_secret_for(scheme).unwrap_or_default();
    let (private, public) = pair.as_ref().map_or((&*secret, &*secret), |pair| {
        (pair.private_key(), pair.public_key())
    });
    let key = |text: &str| {
        if scheme.id() == "standard_v2a" {
            Key::v2a(text, "ep_1")
        } else {
            Key::new(text)
        }
    };
    let verifier = Verifier::for_scheme(scheme.clone(), [key(public)]).expect("a good key");
    let signer = Signer::for_scheme(scheme.clone(), [key(private)]).expect("a good key");

    let body = if summary.signs_form {
        form(len)
    } else {
        event(len)
    };
    let request = Request::post(URL).body(body).expect("a good URL");
    let request = signer.sign_delivery(request, ID, SystemTime::now());
    let (mut request, body) = request.expect("a good delivery").into_parts();
    request.headers = with_usual_headers(request.headers, body.len());
    let headers = &request.headers;
    let mut content = summary.signs;
    let timestamp = summary
        .timestamp_header
        .map_or("1800000000", |name| headers[name].to_str().expect("ASCII"));
    let text = str::from_utf8(&body).expect("UTF-8");
    for (part, value) in [
        ("{id}", ID),
        ("{timestamp}", timestamp),
        ("{method}", "POST"),
        ("{url}", URL),
        ("{body}", text),
    ] {
        content = content.replace(part, value);
    }

    // A signature inside the body is checked against the body as it is delivered.
    let content = match summary.signature_header {
        Some(_) => content.into(),
        None => body.to_vec(),
    };
    let floor = floor(summary.algorithm, content);
    let ours = repeating(|| {
        assert!(black_box(&verifier.verify_request(black_box(&request), &body)).is_ok());
    });
    match peer(scheme.id(), public, headers, &body) {
        Some(peer) => {
            let [floor, ours, peer] = race([floor, ours, peer]);
            [against(ours, floor), format!("{:.2}x", peer / ours)]
        }
        None => {
            let [floor, ours] = race([floor, ours]);
            [against(ours, floor), String::new()]
        }
    }
}

/// Twilio's usual body: 32 fields.
fn form(len: usize) -> Bytes {
    let field = |nth: usize| format!("Field{:02}=%2B{}&", nth * 7 % 32, "5".repeat(len / 32 - 12));
    (0..32).map(field).collect::<String>().into()
}

fn floor(algorithm: Algorithm, content: Vec<u8>) -> Contender<'static> {
    match algorithm {
        Algorithm::HmacSha256 => bare_hmac::<Hmac<Sha256>>(content),
        Algorithm::HmacSha512 => bare_hmac::<Hmac<sha2::Sha512>>(content),
        Algorithm::RsaSha256 => bare_rsa(content),
        Algorithm::HmacSha1 => bare_hmac::<Hmac<sha1::Sha1>>(content),
        Algorithm::Ed25519 => bare_ed25519(content, false),
        Algorithm::Ed25519OverSha256 => bare_ed25519(content, true),
        Algorithm::EcdsaP256Sha256 => {
            let private = p256::ecdsa::SigningKey::from_slice(&[7; 32]).expect("a scalar");
            let signature: p256::ecdsa::Signature = private.sign(&content);
            repeating(move || {
                assert!(
                    private
                        .verifying_key()
                        .verify(black_box(&content), &signature)
                        .is_ok()
                )
            })
        }
        _ => unreachable!("no preset uses {algorithm:?}"),
    }
}

fn bare_rsa(content: Vec<u8>) -> Contender<'static> {
    let private = rsa::PrivateKey::new(&mut getrandom::SysRng, 2048).expect("random bytes");
    let signature = private.pkcs1v15_sign_prehash::<Sha256>(&Sha256::digest(&content));
    let (public, signature) = (private.to_public_key(), signature.expect("a good key"));
    repeating(move || {
        let hash = Sha256::digest(black_box(&content));
        assert!(
            public
                .pkcs1v15_verify_prehash::<Sha256>(&hash, &signature)
                .is_ok()
        );
    })
}

fn peer<'a>(id: &str, key: &str, headers: &'a HeaderMap, body: &'a [u8]) -> Option<Contender<'a>> {
    let options = VerifyOptions::default();
    let (provider, options) = match id {
        "standard" => (Provider::StandardWebhooks, options),
        "stripe" => (Provider::Stripe, options),
        "github" => (Provider::GitHub, options),
        "shopify" => (Provider::Shopify, options),
        "slack" => (Provider::Slack, options),
        "discord" => (Provider::Discord, options),
        "linear" => (Provider::Linear, options),
        "zoom" => (Provider::Zoom, options),
        "dropbox" => (Provider::Dropbox, options),
        "square" => (Provider::Square, options.with_request_url(URL)),
        "twilio" => (Provider::Twilio, options.with_request_url(URL)),
        "sendgrid" => {
            let der =
                VerifyingKeyMaterial::EcdsaP256PublicKey(STANDARD.decode(key).expect("base64"));
            (Provider::SendGrid, options.with_verifying_material(der))
        }
        _ => return None,
    };
    let secret = Secret::new(key);
    Some(repeating(move || {
        let mut options = options.clone();
        // The peer leaves the form to its caller.
        if matches!(provider, Provider::Twilio) {
            options = options.with_form_params(form_urlencoded::parse(body));
        }
        webhook_verify::verify(provider, black_box(headers), body, &secret, options)
            .expect("a good signature");
    }))
}
