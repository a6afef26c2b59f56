//! The presets' handshakes: the requests with which senders check an endpoint. None reaches the
//! handler.

use std::sync::LazyLock;

use bytes::Bytes;
use http::{HeaderValue, Method, Response, header};
use memchr::memmem::Finder;
use sha2::{Digest, Sha256};

use crate::{
    limits::MAX_HANDSHAKE_LEN,
    senders::{
        described::{HandshakeRequest, HandshakeRule},
        form,
        json::Object,
        setting::Setting,
        template::Message,
    },
    signature::{HandshakeResponse, Head, Match, handshake::plain_text},
};

pub(super) const ASANA: HandshakeRule = unsigned(
    "X-Hook-Secret",
    |head| head.headers().contains_key(HOOK_SECRET),
    asana,
);
#[cfg(feature = "ed25519")]
pub(super) const DISCORD: HandshakeRule = signed("ping", discord);
pub(super) const DROPBOX: HandshakeRule = unsigned("GET challenge", is_get, dropbox);
pub(super) const HEAD_CHECK: HandshakeRule = unsigned("HEAD", is_head, head_check);
pub(super) const META: HandshakeRule = unsigned("GET hub.challenge", is_get, meta);
pub(super) const SLACK: HandshakeRule = unsigned("url_verification, ssl_check", is_form, slack);
pub(super) const TWITCH: HandshakeRule = signed("webhook_callback_verification", twitch);
#[cfg(feature = "rsa")]
pub(super) const WISE: HandshakeRule = signed("test notification", wise);
pub(super) const WOOCOMMERCE: HandshakeRule = unsigned("webhook_id ping", |_| true, woocommerce);
pub(super) const XERO: HandshakeRule = signed("intent to receive", xero);
pub(super) const ZOOM: HandshakeRule = signed("endpoint.url_validation", zoom);

pub(super) const VERIFY_TOKEN: Setting = Setting::optional(
    "verify_token",
    "the token that you typed into Meta's dashboard",
);

const HOOK_SECRET: &str = "x-hook-secret";

/// Text that a handshake's body must hold. Preparing the search costs more than running it.
type Marker = LazyLock<Finder<'static>>;

type Respond = fn(&HandshakeRequest<'_>) -> Option<HandshakeResponse>;

const fn signed(name: &'static str, respond: Respond) -> HandshakeRule {
    unsigned(name, |_| false, respond)
}

const fn unsigned(
    name: &'static str,
    may_be_unsigned: fn(&Head<'_>) -> bool,
    respond: Respond,
) -> HandshakeRule {
    HandshakeRule {
        name,
        may_be_unsigned,
        respond,
    }
}

fn is_get(head: &Head<'_>) -> bool {
    head.method() == Method::GET
}

fn is_head(head: &Head<'_>) -> bool {
    head.method() == Method::HEAD
}

fn is_form(head: &Head<'_>) -> bool {
    form::is_form(head.headers())
}

impl<'a> HandshakeRequest<'a> {
    /// The body, if it is verified JSON. `marker` spares ordinary deliveries the parsing.
    fn signed_json(&self, marker: &Marker) -> Option<Object<'a>> {
        self.matched?;
        marker.find(self.small_body()?)?;
        Object::parse(self.body)
    }

    fn small_body(&self) -> Option<&'a [u8]> {
        (self.body.len() <= MAX_HANDSHAKE_LEN).then_some(self.body)
    }

    fn query_of_get(&self) -> Option<&'a [u8]> {
        Some(
            self.head
                .uri()
                .filter(|_| is_get(self.head))?
                .query()?
                .as_bytes(),
        )
    }
}

pub(super) fn json(body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = plain_text(body);
    let content_type = HeaderValue::from_static("application/json");
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, content_type);
    response
}

/// The header is only echoed. Anyone can send one, so it is never taken for the key.
fn asana(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    let secret = request
        .head
        .headers()
        .get(HOOK_SECRET)
        .filter(|_| request.matched.is_none())?;
    if secret.len() > MAX_HANDSHAKE_LEN {
        return Some(HandshakeResponse::reject("the challenge is too long"));
    }
    let mut response = plain_text("");
    response.headers_mut().insert(HOOK_SECRET, secret.clone());
    Some(HandshakeResponse::new(response))
}

/// Wise tests an endpoint before the subscription has an id, so the test has the nil UUID and may
/// fail the account check. The header is unsigned, so alone it must not hide a real delivery.
#[cfg(feature = "rsa")]
fn wise(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    let headers = request.head.headers();
    headers
        .get("x-test-notification")
        .filter(|it| *it == "true")?;
    let is_test = request.matched.is_none()
        || Object::parse(request.body)?.string("subscription_id")?
            == "00000000-0000-0000-0000-000000000000";
    is_test.then(|| HandshakeResponse::echo(""))
}

#[cfg(feature = "ed25519")]
fn discord(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    static MARKER: Marker = Marker::new(|| Finder::new("type"));
    let body = request.signed_json(&MARKER)?;
    match body.raw("type")? {
        "0" => {
            let mut response = json("");
            *response.status_mut() = http::StatusCode::NO_CONTENT;
            Some(HandshakeResponse::new(response))
        }
        // Type 1 is a ping among interactions, but a real delivery among webhook events.
        "1" if body.raw("event").is_none() => Some(HandshakeResponse::new(json(r#"{"type":1}"#))),
        _ => None,
    }
}

fn dropbox(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    form::field(request.query_of_get()?, "challenge").map(|it| HandshakeResponse::echo(&*it))
}

fn head_check(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    is_head(request.head).then(|| HandshakeResponse::echo(""))
}

fn meta(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    let query = request.query_of_get()?;
    form::field(query, "hub.mode").filter(|mode| mode == "subscribe")?;
    let challenge = form::field(query, "hub.challenge")?;
    let Some(expected) = request.settings.get(&VERIFY_TOKEN) else {
        return Some(HandshakeResponse::reject("no verify token is set"));
    };
    // Hashes are compared, so that timing does not reveal the token's length.
    let offered = form::field(query, "hub.verify_token").unwrap_or_default();
    Some(
        match Match::equal(&Sha256::digest(expected), &Sha256::digest(&*offered)) {
            Ok(_) => HandshakeResponse::echo(&*challenge),
            Err(_) => HandshakeResponse::reject("the verify token is wrong"),
        },
    )
}

fn slack(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    static MARKER: Marker = Marker::new(|| Finder::new("url_verification"));
    // Only in a form: a message's text, inside JSON, may well contain `&ssl_check=1&`.
    if is_form(request.head)
        && form::field(request.small_body()?, "ssl_check").is_some_and(|it| it == "1")
    {
        return Some(HandshakeResponse::echo(""));
    }
    let body = request.signed_json(&MARKER)?;
    body.text("type")
        .filter(|kind| kind == "url_verification")?;
    body.text("challenge").map(HandshakeResponse::echo)
}

fn twitch(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    static MARKER: Marker = Marker::new(|| Finder::new("challenge"));
    let kind = request.head.headers().get("twitch-eventsub-message-type");
    kind.filter(|kind| *kind == "webhook_callback_verification")?;
    // The header is unsigned, so the signed body must agree.
    request
        .signed_json(&MARKER)?
        .text("challenge")
        .map(HandshakeResponse::echo)
}

fn woocommerce(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    let id = request.small_body()?.strip_prefix(b"webhook_id=")?;
    (!id.is_empty() && id.iter().all(u8::is_ascii_digit)).then(|| HandshakeResponse::echo(""))
}

fn xero(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    static MARKER: Marker = Marker::new(|| Finder::new("events"));
    has_no_events(&request.signed_json(&MARKER)?).then(|| HandshakeResponse::echo(""))
}

pub(super) fn has_no_events(body: &Object<'_>) -> bool {
    body.items("events")
        .is_some_and(|mut events| events.next().is_none())
}

/// The response is a MAC under the signing key, so answering an unverified request would be a
/// signing oracle.
fn zoom(request: &HandshakeRequest<'_>) -> Option<HandshakeResponse> {
    static MARKER: Marker = Marker::new(|| Finder::new("endpoint.url_validation"));
    let body = request.signed_json(&MARKER)?;
    body.text("event")
        .filter(|event| event == "endpoint.url_validation")?;
    let token = body.text("payload.plainToken")?;
    let proof = const_hex::encode(request.matched?.sign(&Message::plain(token.as_bytes()))?);
    let body = serde_json::json!({ "plainToken": token, "encryptedToken": proof });
    Some(HandshakeResponse::new(json(body.to_string())))
}
