//! Senders that sign with a private key.

use super::units::{self, covering_retries};
use crate::{
    delivery::rules::EventKey,
    senders::types::{Algorithm, Encoding, KeyFormat, TimeFormat},
    signature::Scheme,
};

/// Discord interactions and webhook events. The key is the application's public key.
#[cfg(feature = "ed25519")]
pub fn discord() -> Scheme {
    Scheme::new("discord", "x-signature-ed25519", Encoding::Hex)
        .algorithm(Algorithm::Ed25519)
        .key_format(KeyFormat::Hex)
        .timestamp_header("x-signature-timestamp", TimeFormat::Seconds)
        .signs("{timestamp}{body}")
        .default_tolerance(covering_retries(units::minutes(10)))
        .event_key(EventKey::Body)
        .acknowledgement(http::StatusCode::NO_CONTENT, "")
        .refusal_status(http::StatusCode::UNAUTHORIZED)
        .handshake(super::handshakes::DISCORD)
        .pitfalls(&[super::pitfalls::DISCORD_PROBE])
        .retry_period(units::minutes(10))
        .into()
}

/// Telnyx. The key is the account's public key.
#[cfg(feature = "ed25519")]
pub fn telnyx() -> Scheme {
    Scheme::new("telnyx", "telnyx-signature-ed25519", Encoding::Base64)
        .algorithm(Algorithm::Ed25519)
        .key_format(KeyFormat::Base64)
        .timestamp_header("telnyx-timestamp", TimeFormat::Seconds)
        .signs("{timestamp}|{body}")
        .id_in_body("data.id")
        .into()
}

/// SendGrid's Event Webhook. The key is its verification key. The cap leaves room above the
/// 768 KB at which a batch is sent.
#[cfg(feature = "ecdsa")]
pub fn sendgrid() -> Scheme {
    Scheme::new(
        "sendgrid",
        "x-twilio-email-event-webhook-signature",
        Encoding::Base64,
    )
    .algorithm(Algorithm::EcdsaP256Sha256)
    .key_format(KeyFormat::Base64)
    .timestamp_header(
        "x-twilio-email-event-webhook-timestamp",
        TimeFormat::Seconds,
    )
    .signs("{timestamp}{body}")
    .default_tolerance(covering_retries(units::hours(24)))
    .event_key(EventKey::Body)
    .default_max_body_size(2 * 1024 * 1024)
    .retry_period(units::hours(24))
    .into()
}
