//! Senders with one published RSA key for all customers. A valid signature proves only the sender,
//! so the account in the body is checked too.

use super::{
    handshakes, pitfalls,
    units::{covering_retries, hours, minutes},
};
use crate::{
    senders::types::{Algorithm, Encoding, KeyFormat, SchemeBuilder, Setting, TimeFormat},
    signature::Scheme,
};

/// Wise. The key is the PEM that Wise publishes for the environment.
///
/// All customers share it, so deliveries must be for one of `subscription_ids`, with commas between
/// them. `*` accepts every account, and leaves that check to the handler.
pub fn wise(subscription_ids: &str) -> Scheme {
    wise_unbound().setting(SUBSCRIPTION.name, subscription_ids)
}

pub(crate) fn wise_unbound() -> Scheme {
    rsa("wise", "x-signature-sha256", SUBSCRIPTION)
        .id_header("x-delivery-id")
        .changes_on_retry("sent_at")
        .handshake(handshakes::WISE)
        .pitfalls(&[pitfalls::ONLY_WISE_SHA1])
        .retry_period(minutes(22_207))
        .into()
}

/// Kick. The key is the PEM that Kick publishes.
///
/// All apps share it, so deliveries must be for the channel of one of `broadcaster_user_ids`, with
/// commas between them. An app for many channels passes `*`, and checks in its handler.
///
/// This binds the channel, and not your app. Any app that subscribes to the same channel can aim its own
/// deliveries at your URL, so act only on the event types that you subscribed to.
pub fn kick(broadcaster_user_ids: &str) -> Scheme {
    kick_unbound().setting(BROADCASTER.name, broadcaster_user_ids)
}

pub(crate) fn kick_unbound() -> Scheme {
    rsa("kick", "kick-event-signature", BROADCASTER)
        .id_header("kick-event-message-id")
        .timestamp_header("kick-event-message-timestamp", TimeFormat::Rfc3339)
        .signs("{id}.{timestamp}.{body}")
        .default_tolerance(covering_retries(hours(24)))
        .into()
}

const SUBSCRIPTION: Setting = Setting {
    account_in_body: Some("subscription_id"),
    ..Setting::required(
        "subscription_id",
        "your subscriptions' ids, with commas, or * for any",
    )
};
const BROADCASTER: Setting = Setting {
    account_in_body: Some("broadcaster.user_id"),
    ..Setting::required(
        "broadcaster_user_id",
        "your channels' user ids, with commas, or * for any",
    )
};

fn rsa(id: &str, header: &str, account: Setting) -> SchemeBuilder {
    Scheme::new(id, header, Encoding::Base64)
        .algorithm(Algorithm::RsaSha256)
        .key_format(KeyFormat::Pem)
        .declare(|it| it.settings = vec![account])
}
