//! Senders that sign no time: a captured request stays valid for as long as the secret does.

use std::sync::Arc;

use http::StatusCode;
use zeroize::Zeroizing;

use super::{
    handshakes, other_credentials, pitfalls,
    units::{MIB, hours, minutes},
};
use crate::{
    delivery::rules::EventKey,
    senders::{
        json::Object,
        types::{
            Algorithm,
            Encoding::{Base64, Hex},
            KeyFormat, SignatureList, TimeFormat,
        },
    },
    signature::{Scheme, key::Key},
};

/// GitHub. Its SHA-1 header is never a fallback.
pub fn github() -> Scheme {
    Scheme::new("github", "x-hub-signature-256", Hex)
        .signature_prefix("sha256=")
        .id_header("x-github-delivery")
        .pitfalls(&[pitfalls::ONLY_HUB_SHA1, pitfalls::GITHUB_UNSIGNED])
        .default_max_body_size(25 * MIB)
        .into()
}

/// Gitea and Forgejo, with the content type JSON. The cap is GitHub's, whose payloads they follow.
pub fn gitea() -> Scheme {
    Scheme::new("gitea", "x-gitea-signature", Hex)
        .id_header("x-gitea-delivery")
        .default_max_body_size(25 * MIB)
        .into()
}

/// Bitbucket.
pub fn bitbucket() -> Scheme {
    Scheme::new("bitbucket", "x-hub-signature", Hex)
        .signature_prefix("sha256=")
        .id_header("x-request-uuid")
        .into()
}

/// Shopify. The key is the app's client secret.
pub fn shopify() -> Scheme {
    Scheme::new("shopify", "x-shopify-hmac-sha256", Base64)
        .mistaken_for(other_credentials::SHOPIFY)
        .id_header("x-shopify-webhook-id")
        .header_alias("x-shopify-", "shopify-")
        .refusal_status(StatusCode::UNAUTHORIZED)
        .retry_period(hours(4))
        .into()
}

/// Meta: Facebook, Instagram and WhatsApp. The key is the app secret, and the handshake also needs
/// [`Scheme::verify_token`].
pub fn meta() -> Scheme {
    Scheme::new("meta", "x-hub-signature-256", Hex)
        .signature_prefix("sha256=")
        .default_max_body_size(3 * MIB)
        .event_key(EventKey::Body)
        .declare(|it| it.settings = vec![handshakes::VERIFY_TOKEN])
        .handshake(handshakes::META)
        .pitfalls(&[pitfalls::ONLY_HUB_SHA1])
        .retry_period(hours(7 * 24))
        .into()
}

/// LINE. The key is the channel secret.
pub fn line() -> Scheme {
    Scheme::new("line", "x-line-signature", Base64)
        .event_key(EventKey::Body)
        .changes_on_retry("isRedelivery")
        .into()
}

/// Typeform.
pub fn typeform() -> Scheme {
    Scheme::new("typeform", "typeform-signature", Base64)
        .signature_prefix("sha256=")
        .id_in_body("event_id")
        .retry_period(hours(10))
        .into()
}

/// Tally, the form service.
pub fn tally() -> Scheme {
    Scheme::new("tally", "tally-signature", Base64)
        .id_in_body("eventId")
        .retry_period(hours(32))
        .into()
}

/// Razorpay. It retries older events with the secret of their time, so keep an old key for a day.
pub fn razorpay() -> Scheme {
    Scheme::new("razorpay", "x-razorpay-signature", Hex)
        .id_header("x-razorpay-event-id")
        .retry_period(hours(24))
        .into()
}

/// Lemon Squeezy. Its events have no id or time of their own, so none is deduplicated.
pub fn lemonsqueezy() -> Scheme {
    Scheme::new("lemonsqueezy", "x-signature", Hex)
        .event_key(EventKey::Nothing)
        .retry_period(minutes(3))
        .into()
}

/// Sentry. The key is the client secret. Its timestamp is not signed, and its `Request-ID` is no
/// delivery id: each attempt has a new one.
///
/// Only errors and their alerts are deduplicated: resolving an issue twice sends equal bodies.
pub fn sentry() -> Scheme {
    Scheme::new("sentry", "sentry-hook-signature", Hex)
        .header_alias("sentry-hook-signature", "sentry-app-signature")
        .timestamp_header("sentry-hook-timestamp", TimeFormat::Seconds)
        .event_key(EventKey::BodyWith("event_id"))
        .into()
}

/// Vercel.
pub fn vercel() -> Scheme {
    Scheme::new("vercel", "x-vercel-signature", Hex)
        .algorithm(Algorithm::HmacSha1)
        .id_in_body("id")
        .retry_period(hours(24))
        .into()
}

/// Intercom. The key is the app's client secret.
pub fn intercom() -> Scheme {
    Scheme::new("intercom", "x-hub-signature", Hex)
        .signature_prefix("sha1=")
        .algorithm(Algorithm::HmacSha1)
        .id_in_body("id")
        .handshake(handshakes::HEAD_CHECK)
        .pitfalls(&[pitfalls::NOT_INTERCOM])
        .into()
}

/// PagerDuty. The id is the body's, which is signed, not the header's.
pub fn pagerduty() -> Scheme {
    Scheme::new("pagerduty", "x-pagerduty-signature", Hex)
        .signature_prefix("v1=")
        .signature_list(SignatureList::Separated(b','))
        .id_in_body("event.id")
        .retry_period(hours(48))
        .into()
}

/// Dropbox. The key is the app secret. It sends equal bodies for different changes, so none is
/// deduplicated.
pub fn dropbox() -> Scheme {
    Scheme::new("dropbox", "x-dropbox-signature", Hex)
        .event_key(EventKey::Nothing)
        .handshake(handshakes::DROPBOX)
        .into()
}

/// Xero. It demands rejections with status 401 and no body.
pub fn xero() -> Scheme {
    let mut scheme: Scheme = Scheme::new("xero", "x-xero-signature", Base64)
        .refusal_status(StatusCode::UNAUTHORIZED)
        .event_key(EventKey::Body)
        .changes_on_retry("entropy")
        .handshake(handshakes::XERO)
        .pitfalls(&[pitfalls::XERO_PROBE])
        .retry_period(hours(24))
        .into();
    scheme.profile.omits_reason = true;
    scheme
}

/// WooCommerce. Like the sender, this undoes HTML escaping in the secret. Its delivery id is not
/// read, because all deliveries within a second share one, and two topics can have equal bodies.
pub fn woocommerce() -> Scheme {
    /// What WordPress's `wp_specialchars_decode` undoes; the ampersand last, so nothing is undone twice.
    const ESCAPES: [(&str, &str); 7] = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#039;", "'"),
        ("&#x27;", "'"),
        ("&#038;", "&"),
        ("&amp;", "&"),
    ];
    let unescape = |secret: &str| {
        let secret = Zeroizing::new(secret.to_owned());
        let unescaped = ESCAPES
            .iter()
            .fold(secret, |it, (from, to)| it.replace(from, to).into());
        Ok(vec![Key::new(&unescaped)])
    };
    Scheme::new("woocommerce", "x-wc-webhook-signature", Base64)
        .event_key(EventKey::Nothing)
        .handshake(handshakes::WOOCOMMERCE)
        .describe(|it| it.parse_keys = Some(unescape))
        .into()
}

/// Notion. The key is the subscription's verification token.
///
/// Notion's first request carries that token, so nothing can authenticate it:
///
/// 1. Serve the webhook's path with a temporary handler, without the layer, that shows you the body's
///    `verification_token` and does nothing else.
/// 2. Create the subscription, and paste the token into Notion's form. Only the real one is accepted
///    there, which proves that it came from Notion.
/// 3. Store the token as the secret, and replace the temporary handler with the layer and your own.
pub fn notion() -> Scheme {
    Scheme::new("notion", "x-notion-signature", Hex)
        .mistaken_for(other_credentials::NOTION)
        .pitfalls(&[pitfalls::NOTION_SET_UP])
        .signature_prefix("sha256=")
        .id_in_body("id")
        .retry_period(hours(24))
        .into()
}

/// Docusign Connect. The cap leaves room for the documents that a delivery can include.
pub fn docusign() -> Scheme {
    Scheme::new("docusign", "x-docusign-signature-1", Base64)
        .signature_list(SignatureList::NumberedHeaders)
        .event_key(EventKey::Body)
        .changes_on_retry("retryCount")
        .default_max_body_size(25 * MIB)
        .retry_period(hours(15 * 24))
        .into()
}

/// Square. Needs [`Scheme::public_url`].
pub fn square() -> Scheme {
    Scheme::new("square", "x-square-hmacsha256-signature", Base64)
        .signs("{url}{body}")
        .json_body()
        .pitfalls(&[pitfalls::FORWARDED_PREFIX])
        .id_in_body("event_id")
        .retry_period(hours(24))
        .into()
}

/// Adyen's platform, management and other non-standard webhooks. The key is the HMAC key, in hex.
/// Payments' standard webhooks are [`adyen`](super::adyen()).
pub fn adyen_header() -> Scheme {
    Scheme::new("adyen_header", "hmacsignature", Base64)
        .key_format(KeyFormat::Hex)
        .event_key(EventKey::BodyWith("timestamp"))
        .acknowledgement(StatusCode::OK, "[accepted]")
        .retry_period(hours(30 * 24))
        .into()
}

/// Airtable. The key is the webhook's `macSecretBase64`.
pub fn airtable() -> Scheme {
    Scheme::new("airtable", "x-airtable-content-mac", Hex)
        .signature_prefix("hmac-sha256=")
        .key_format(KeyFormat::Base64)
        .event_key(EventKey::Body)
        .into()
}

/// Asana. The key is the `X-Hook-Secret` that the call which creates the webhook returns.
///
/// Asana's handshake carries the key too. The layer echoes it, as Asana demands, and never keeps it,
/// since anyone could send one. So start with a random secret, create the webhook, and then replace
/// the key.
pub fn asana() -> Scheme {
    Scheme::new("asana", "x-hook-signature", Hex)
        .event_key(EventKey::BodyWith("created_at"))
        .handshake(handshakes::ASANA)
        .into()
}

/// Cal.com. A custom payload template need not identify its event, so only payloads with
/// `createdAt` are deduplicated.
pub fn calcom() -> Scheme {
    Scheme::new("calcom", "x-cal-signature-256", Hex)
        .event_key(EventKey::BodyWith("createdAt"))
        .into()
}

/// Checkout.com. The key is the webhook's signature key.
pub fn checkout() -> Scheme {
    Scheme::new("checkout", "cko-signature", Hex)
        .id_in_body("id")
        .into()
}

/// CircleCI.
pub fn circleci() -> Scheme {
    Scheme::new("circleci", "circleci-signature", Hex)
        .signature_prefix("v1=")
        .signature_list(SignatureList::Separated(b','))
        .id_in_body("id")
        .into()
}

/// Coinbase Commerce. The key is the shared secret.
pub fn coinbase_commerce() -> Scheme {
    Scheme::new("coinbase_commerce", "x-cc-webhook-signature", Hex)
        .id_in_body("event.id")
        .into()
}

/// GoCardless. A delivery is a batch of events.
pub fn gocardless() -> Scheme {
    Scheme::new("gocardless", "webhook-signature", Hex)
        .event_key(EventKey::Body)
        .changes_on_retry("webhook_id")
        .into()
}

/// Grafana Alerting, with no timestamp header set. It repeats a firing alert on purpose, with an
/// equal body, so none is deduplicated.
pub fn grafana() -> Scheme {
    Scheme::new("grafana", "x-grafana-alerting-signature", Hex)
        .event_key(EventKey::Nothing)
        .into()
}

/// Jira Cloud's admin webhooks. Apps get a JWT instead.
pub fn jira() -> Scheme {
    Scheme::new("jira", "x-hub-signature", Hex)
        .signature_prefix("sha256=")
        .id_header("x-atlassian-webhook-identifier")
        .default_max_body_size(25 * MIB)
        .retry_period(minutes(30))
        .into()
}

/// Mollie's next-generation webhooks. Its classic ones are not signed.
pub fn mollie() -> Scheme {
    Scheme::new("mollie", "x-mollie-signature", Hex)
        .signature_prefix("sha256=")
        .signature_list(SignatureList::Separated(b','))
        .id_in_body("id")
        .into()
}

/// Paystack. The key is the API's secret key.
///
/// Its events have no id or time of their own. The id of a charge's or a transfer's is its type and its
/// reference, such as `charge.success:order-1`. Others have none: a dispute's reminders can be equal.
pub fn paystack() -> Scheme {
    let mut scheme: Scheme = Scheme::new("paystack", "x-paystack-signature", Hex)
        .mistaken_for(other_credentials::PAYSTACK)
        .algorithm(Algorithm::HmacSha512)
        .retry_period(hours(72))
        .into();
    scheme.profile.id_in_body = Some(Arc::new(|body| {
        let event = Object::parse(body)?;
        let reference = event.text("data.reference").filter(|it| !it.is_empty())?;
        Some(format!("{}:{reference}", event.string("event")?))
    }));
    scheme
}

/// Pusher Channels. The key is the app's secret.
pub fn pusher() -> Scheme {
    Scheme::new("pusher", "x-pusher-signature", Hex)
        .event_key(EventKey::BodyWith("time_ms"))
        .retry_period(minutes(5))
        .into()
}

/// QuickBooks Online. The key is the verifier token.
pub fn quickbooks() -> Scheme {
    Scheme::new("quickbooks", "intuit-signature", Base64)
        .event_key(EventKey::Body)
        .into()
}

/// Microsoft Teams' outgoing webhooks. The key is the security token.
pub fn teams() -> Scheme {
    Scheme::new("teams", "authorization", Base64)
        .signature_prefix("HMAC ")
        .key_format(KeyFormat::Base64)
        .event_key(EventKey::BodyWith("timestamp"))
        .into()
}
