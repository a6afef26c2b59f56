//! Senders with one published RSA key for all customers. A valid signature proves only the sender,
//! so the account in the body is checked too.

use super::{
    handshakes,
    timed::{HOUR, covering_retries},
};
use crate::{
    scheme::Scheme,
    senders::types::{Algorithm, Encoding, KeyFormat, Setting, TimeFormat},
};

/// Wise. The key is the PEM that Wise publishes for the environment.
///
/// All customers share it, so deliveries must be for one of `subscription_ids`, with commas between
/// them. `*` accepts every account, and leaves that check to the handler.
pub fn wise(subscription_ids: &str) -> Scheme {
    wise_unbound().with(SUBSCRIPTION, subscription_ids)
}

pub(crate) fn wise_unbound() -> Scheme {
    rsa(
        "wise",
        "x-signature-sha256",
        "subscription_id",
        SUBSCRIPTION,
    )
    .id_header("x-delivery-id")
    .changes_on_retry("sent_at")
    .handshake(handshakes::WISE)
}

/// Kick. The key is the PEM that Kick publishes.
///
/// All apps share it, so deliveries must be for the channel of one of `broadcaster_user_ids`, with
/// commas between them. An app for many channels passes `*`, and checks in its handler.
pub fn kick(broadcaster_user_ids: &str) -> Scheme {
    kick_unbound().with(BROADCASTER, broadcaster_user_ids)
}

pub(crate) fn kick_unbound() -> Scheme {
    rsa(
        "kick",
        "kick-event-signature",
        "broadcaster.user_id",
        BROADCASTER,
    )
    .id_header("kick-event-message-id")
    .timestamp_header("kick-event-message-timestamp", TimeFormat::Rfc3339)
    .signs("{id}.{timestamp}.{body}")
    .default_tolerance(covering_retries(24 * HOUR))
}

const SUBSCRIPTION: Setting = Setting::required(
    "subscription_id",
    "your subscriptions' ids, with commas, or * for any",
);
const BROADCASTER: Setting = Setting::required(
    "broadcaster_user_id",
    "your channels' user ids, with commas, or * for any",
);

fn rsa(id: &str, header: &str, account_path: &'static str, account: Setting) -> Scheme {
    Scheme::new(id, header, Encoding::Base64)
        .algorithm(Algorithm::RsaSha256)
        .key_format(KeyFormat::Pem)
        .change(|it| it.account = Some((account_path, account)))
        .declare_setting(account)
}
