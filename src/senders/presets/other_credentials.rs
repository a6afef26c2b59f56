//! Credentials that senders show near the signing secret. Any text can be an HMAC key, so one of these
//! would pass at start-up, and then every delivery would be refused.
//!
//! Senders whose users choose the secret have no entry, since any text may be the right one.

use crate::senders::crypto::key_format::OtherCredentials;

pub(super) const LINEAR: OtherCredentials = OtherCredentials {
    prefixes: &["lin_api_", "lin_oauth_"],
    problem: "the key is a Linear API key or token; give the webhook's signing secret",
};
pub(super) const MERCADO_PAGO: OtherCredentials = OtherCredentials {
    prefixes: &["APP_USR-", "TEST-"],
    problem: "the key is a Mercado Pago access token or public key; give the webhook's secret signature",
};
pub(super) const NOTION: OtherCredentials = OtherCredentials {
    prefixes: &["ntn_"],
    problem: "the key is a Notion API token; give the subscription's verification_token",
};
pub(super) const OPENAI: OtherCredentials = OtherCredentials {
    prefixes: &["sk-"],
    problem: "the key is an OpenAI API key; give the endpoint's signing secret, which starts with whsec_",
};
pub(super) const PADDLE: OtherCredentials = OtherCredentials {
    prefixes: &["pdl_live_apikey_", "pdl_sdbx_apikey_", "ntfset_"],
    problem: "the key is a Paddle API key or a destination's id; give its secret key, which starts with pdl_ntfset_",
};
pub(super) const PAYSTACK: OtherCredentials = OtherCredentials {
    prefixes: &["pk_live_", "pk_test_"],
    problem: "the key is Paystack's public key; give the secret key, which starts with sk_",
};
pub(super) const SHOPIFY: OtherCredentials = OtherCredentials {
    prefixes: &["shpat_", "shpca_", "shppa_", "shpua_"],
    problem: "the key is a Shopify access token; give the app's client secret",
};
pub(super) const SLACK: OtherCredentials = OtherCredentials {
    prefixes: &["xox", "xapp-"],
    problem: "the key is a Slack API token; give the app's Signing Secret",
};
pub(super) const STRIPE: OtherCredentials = OtherCredentials {
    prefixes: &["sk_", "rk_", "pk_", "we_", "ed_"],
    problem: "the key is a Stripe API key or an endpoint's id; give its signing secret, which starts with whsec_",
};
