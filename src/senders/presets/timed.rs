//! Senders whose HMAC covers a time.

use std::time::Duration;

use super::{
    handshakes, other_credentials,
    units::{MIB, covering_retries, hours, minutes},
};
use crate::{
    delivery::rules::EventKey,
    senders::types::{
        Encoding::{self, Base64, Base64Url, Hex},
        SchemeBuilder, SignatureList,
        TimeFormat::{self, Milliseconds, Rfc3339, Seconds},
    },
    signature::Scheme,
};

/// No tolerance is shorter, whatever the sender's SDK allows: clocks drift and queues lag.
const MIN_TOLERANCE: Duration = Duration::from_mins(1);

/// `t=…,v1=…` over `{timestamp}.{body}`.
fn like_stripe(id: &str, header: &str, encoding: Encoding, format: TimeFormat) -> SchemeBuilder {
    Scheme::new(id, header, encoding)
        .signature_prefix("v1=")
        .signature_list(SignatureList::Separated(b','))
        .timestamp_entry("t=", format)
        .signs("{timestamp}.{body}")
}

/// `v0=…` over `v0:{timestamp}:{body}`.
fn like_slack(id: &str, header: &str, timestamp_header: &str) -> SchemeBuilder {
    Scheme::new(id, header, Hex)
        .signature_prefix("v0=")
        .timestamp_header(timestamp_header, Seconds)
        .signs("v0:{timestamp}:{body}")
}

/// Stripe. Its `whsec_…` secret is used whole, not decoded.
pub fn stripe() -> Scheme {
    like_stripe("stripe", "stripe-signature", Hex, Seconds)
        .mistaken_for(other_credentials::STRIPE)
        .id_in_body("id")
        .retry_period(hours(72))
        .into()
}

/// Mux.
pub fn mux() -> Scheme {
    like_stripe("mux", "mux-signature", Hex, Seconds)
        .id_in_body("id")
        .into()
}

/// Calendly.
pub fn calendly() -> Scheme {
    like_stripe("calendly", "calendly-webhook-signature", Hex, Seconds)
        .default_tolerance(Duration::from_mins(3))
        .event_key(EventKey::Body)
        .retry_period(hours(24))
        .into()
}

/// WorkOS.
pub fn workos() -> Scheme {
    like_stripe("workos", "workos-signature", Hex, Milliseconds)
        .id_in_body("id")
        .default_tolerance(Duration::from_mins(3))
        .retry_period(hours(72))
        .into()
}

/// Sanity.
pub fn sanity() -> Scheme {
    like_stripe(
        "sanity",
        "sanity-webhook-signature",
        Base64Url,
        Milliseconds,
    )
    .id_header("idempotency-key")
    .default_tolerance(covering_retries(minutes(1)))
    .retry_period(minutes(1))
    .into()
}

/// Paddle Billing.
pub fn paddle() -> Scheme {
    Scheme::new("paddle", "paddle-signature", Hex)
        .mistaken_for(other_credentials::PADDLE)
        .signature_prefix("h1=")
        .signature_list(SignatureList::Separated(b';'))
        .timestamp_entry("ts=", Seconds)
        .signs("{timestamp}:{body}")
        .id_in_body("event_id")
        .default_tolerance(MIN_TOLERANCE)
        .retry_period(hours(72))
        .into()
}

/// Slack. The key is the app's signing secret.
pub fn slack() -> Scheme {
    like_slack("slack", "x-slack-signature", "x-slack-request-timestamp")
        .mistaken_for(other_credentials::SLACK)
        .id_in_body("event_id")
        .handshake(handshakes::SLACK)
        .retry_period(minutes(6))
        .into()
}

/// Zoom. The key is the secret token.
pub fn zoom() -> Scheme {
    like_slack("zoom", "x-zm-signature", "x-zm-request-timestamp")
        .default_tolerance(covering_retries(minutes(85)))
        .event_key(EventKey::Body)
        .handshake(handshakes::ZOOM)
        .retry_period(minutes(85))
        .into()
}

/// Twitch EventSub.
pub fn twitch() -> Scheme {
    Scheme::new("twitch", "twitch-eventsub-message-signature", Hex)
        .signature_prefix("sha256=")
        .id_header("twitch-eventsub-message-id")
        .timestamp_header("twitch-eventsub-message-timestamp", Rfc3339)
        .signs("{id}{timestamp}{body}")
        .default_tolerance(Duration::from_mins(10))
        .handshake(handshakes::TWITCH)
        .into()
}

/// Zendesk. It retries a 503 only if that has a short `Retry-After`.
pub fn zendesk() -> Scheme {
    let described = Scheme::new("zendesk", "x-zendesk-webhook-signature", Base64)
        .id_header("x-zendesk-webhook-invocation-id")
        .timestamp_header("x-zendesk-webhook-signature-timestamp", Rfc3339)
        .signs("{timestamp}{body}")
        .default_tolerance(hours(24));
    // Just under its limit of a minute, so that its few retries outlast a crash's lease.
    Scheme::from(described).retry_after(Duration::from_secs(55))
}

/// Linear. The time that counts is the one in the body; its header is not signed.
///
/// Its SDK allows 60 s, but a retry can keep the first attempt's time, so the tolerance covers the
/// retry period.
pub fn linear() -> Scheme {
    Scheme::new("linear", "linear-signature", Hex)
        .mistaken_for(other_credentials::LINEAR)
        .id_header("linear-delivery")
        .timestamp_in_body("webhookTimestamp", Milliseconds)
        .changes_on_retry("webhookTimestamp")
        .default_tolerance(covering_retries(minutes(421)))
        .default_max_body_size(5 * 1024 * 1024)
        .retry_period(minutes(421))
        .into()
}

/// Box. Give both the primary and the secondary key.
pub fn r#box() -> Scheme {
    Scheme::new("box", "box-signature-primary", Base64)
        .signature_list(SignatureList::PrimaryAndSecondary)
        .timestamp_header("box-delivery-timestamp", Rfc3339)
        .describe(|it| {
            it.fixed_headers = &[
                ("box-signature-version", "1"),
                ("box-signature-algorithm", "HmacSHA256"),
            ]
        })
        .signs("{body}{timestamp}")
        .id_in_body("id")
        .default_tolerance(Duration::from_mins(10))
        .retry_period(hours(2))
        .into()
}

/// Buildkite, with the token sent as a signature.
pub fn buildkite() -> Scheme {
    like_stripe("buildkite", "x-buildkite-signature", Hex, Seconds)
        .timestamp_entry("timestamp=", Seconds)
        .signature_prefix("signature=")
        .id_header("x-buildkite-request")
        .into()
}

/// Cloudflare Stream.
pub fn cloudflare_stream() -> Scheme {
    like_stripe("cloudflare_stream", "webhook-signature", Hex, Seconds)
        .timestamp_entry("time=", Seconds)
        .signature_prefix("sig1=")
        .event_key(EventKey::BodyWith("modified"))
        .default_tolerance(covering_retries(hours(24)))
        .into()
}

/// ElevenLabs. The cap leaves room for a call's audio.
///
/// Its SDK allows 30 minutes, but the last retry comes after about 40.
pub fn elevenlabs() -> Scheme {
    like_stripe("elevenlabs", "elevenlabs-signature", Hex, Seconds)
        .signature_prefix("v0=")
        .event_key(EventKey::Body)
        .default_tolerance(covering_retries(minutes(45)))
        .default_max_body_size(25 * MIB)
        .retry_period(minutes(45))
        .into()
}

/// Orb.
pub fn orb() -> Scheme {
    Scheme::new("orb", "x-orb-signature", Hex)
        .signature_prefix("v1=")
        .signature_list(SignatureList::Separated(b' '))
        .timestamp_header("x-orb-timestamp", Rfc3339)
        .describe(|it| it.assumes_utc = true)
        .signs("v1:{timestamp}:{body}")
        .id_in_body("id")
        .into()
}

/// Tailscale. A delivery is a batch of events.
///
/// Its sample allows five minutes, but the signed time is the event's, and it retries for a day.
pub fn tailscale() -> Scheme {
    like_stripe("tailscale", "tailscale-webhook-signature", Hex, Seconds)
        .event_key(EventKey::Body)
        .default_tolerance(covering_retries(hours(24)))
        .retry_period(hours(24))
        .into()
}

/// TikTok for Developers, not TikTok Shop. The key is the client secret.
pub fn tiktok() -> Scheme {
    like_stripe("tiktok", "tiktok-signature", Hex, Seconds)
        .signature_prefix("s=")
        .event_key(EventKey::Body)
        .default_tolerance(covering_retries(hours(72)))
        .retry_period(hours(72))
        .into()
}
