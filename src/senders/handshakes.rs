//! The requests by which senders check an endpoint. None of them reaches the handler.

use bytes::Bytes;
use http::{HeaderValue, Method, Response, header};

use super::form;
use crate::{
    limits::MAX_HANDSHAKE_LEN,
    scheme::{
        Algorithm, Scheme,
        algorithm::Material,
        hooks::{Answer, Exchange, Handshake, plain_text},
        json::Object,
        key::Role,
    },
};

#[cfg(feature = "ed25519")]
pub(super) const DISCORD: Handshake = Handshake {
    name: "ping",
    answer: discord,
};
pub(super) const DROPBOX: Handshake = Handshake {
    name: "GET challenge",
    answer: dropbox,
};
pub(super) const META: Handshake = Handshake {
    name: "GET hub.challenge",
    answer: meta,
};
pub(super) const SLACK: Handshake = Handshake {
    name: "url_verification, ssl_check",
    answer: slack,
};
pub(super) const TWITCH: Handshake = Handshake {
    name: "webhook_callback_verification",
    answer: twitch,
};
pub(super) const WOOCOMMERCE: Handshake = Handshake {
    name: "webhook_id ping",
    answer: woocommerce,
};
pub(super) const XERO: Handshake = Handshake {
    name: "intent to receive",
    answer: xero,
};
pub(super) const ZOOM: Handshake = Handshake {
    name: "endpoint.url_validation",
    answer: zoom,
};

impl Scheme {
    pub(super) fn answers(mut self, handshake: Handshake) -> Self {
        self.hooks.handshake = Some(handshake);
        self
    }

    pub(super) fn answers_unsigned_post(mut self, handshake: Handshake) -> Self {
        self.hooks.unsigned_body_len = MAX_HANDSHAKE_LEN;
        self.answers(handshake)
    }
}

impl<'a> Exchange<'a> {
    /// The body, if it is verified JSON. `marker` spares ordinary deliveries the parsing.
    fn signed_json(&self, marker: &str) -> Option<Object<'a>> {
        self.matched?;
        let text = str::from_utf8(self.small_body()?).ok()?;
        text.contains(marker).then(|| Object::parse(self.body))?
    }

    fn small_body(&self) -> Option<&'a [u8]> {
        (self.body.len() <= MAX_HANDSHAKE_LEN).then_some(self.body)
    }

    fn query_of_get(&self) -> Option<&'a [u8]> {
        let query = self
            .request
            .uri
            .query()
            .filter(|_| self.request.method == Method::GET)?;
        Some(query.as_bytes())
    }
}

fn echo(challenge: impl Into<String>) -> Answer {
    let challenge = challenge.into();
    if challenge.len() > MAX_HANDSHAKE_LEN {
        return Err("the challenge is too long");
    }
    Ok(plain_text(challenge))
}

fn json(body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = plain_text(body);
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    response
}

#[cfg(feature = "ed25519")]
fn discord(exchange: &Exchange<'_>) -> Option<Answer> {
    let body = exchange.signed_json("type")?;
    match body.raw("type")? {
        "0" => {
            let mut response = json("");
            *response.status_mut() = http::StatusCode::NO_CONTENT;
            Some(Ok(response))
        }
        // Type 1 is a ping among interactions, but a real delivery among webhook events.
        "1" if body.raw("event").is_none() => Some(Ok(json(r#"{"type":1}"#))),
        _ => None,
    }
}

fn dropbox(exchange: &Exchange<'_>) -> Option<Answer> {
    form::field(exchange.query_of_get()?, "challenge").map(echo)
}

fn meta(exchange: &Exchange<'_>) -> Option<Answer> {
    let query = exchange.query_of_get()?;
    form::field(query, "hub.mode").filter(|mode| mode == "subscribe")?;
    let challenge = form::field(query, "hub.challenge")?;
    let Some(expected) = exchange.verify_token else {
        return Some(Err("no verify token is set: use Scheme::verify_token"));
    };
    // Tokens are compared as the MACs that they key, which takes the same time whatever they are.
    let offered = form::field(query, "hub.verify_token").unwrap_or_default();
    let offered = Material::new(Algorithm::HmacSha256, offered.as_bytes(), Role::Verify).ok()?;
    let matches = expected.accepts(
        &expected.hash_bytes(b""),
        offered.hash_bytes(b"").as_bytes(),
    );
    Some(if matches {
        echo(challenge)
    } else {
        Err("the verify token is wrong")
    })
}

fn slack(exchange: &Exchange<'_>) -> Option<Answer> {
    // Only in a form: a message's text, inside JSON, may well contain `&ssl_check=1&`.
    if form::is_form(&exchange.request.headers)
        && form::field(exchange.small_body()?, "ssl_check").is_some_and(|value| value == "1")
    {
        return Some(echo(""));
    }
    let body = exchange.signed_json("url_verification")?;
    body.text("type")
        .filter(|kind| kind == "url_verification")?;
    body.text("challenge").map(echo)
}

fn twitch(exchange: &Exchange<'_>) -> Option<Answer> {
    let kind = exchange
        .request
        .headers
        .get("twitch-eventsub-message-type")?;
    // The header is unsigned, so the signed body must agree.
    (kind == "webhook_callback_verification").then(|| {
        exchange
            .signed_json("challenge")?
            .text("challenge")
            .map(echo)
    })?
}

fn woocommerce(exchange: &Exchange<'_>) -> Option<Answer> {
    let id = exchange.small_body()?.strip_prefix(b"webhook_id=")?;
    (!id.is_empty() && id.iter().all(u8::is_ascii_digit)).then(|| echo(""))
}

fn xero(exchange: &Exchange<'_>) -> Option<Answer> {
    let events = exchange.signed_json("events")?.raw("events")?;
    events
        .strip_prefix('[')?
        .strip_suffix(']')?
        .trim()
        .is_empty()
        .then(|| echo(""))
}

/// The answer is a MAC under the signing key, so giving it to a stranger would sign anything.
fn zoom(exchange: &Exchange<'_>) -> Option<Answer> {
    let body = exchange.signed_json("endpoint.url_validation")?;
    body.text("event")
        .filter(|event| event == "endpoint.url_validation")?;
    let token = body.text("payload.plainToken")?;
    let proof = const_hex::encode(
        exchange
            .matched?
            .material
            .hash_bytes(token.as_bytes())
            .as_bytes(),
    );
    Some(Ok(json(
        serde_json::json!({ "plainToken": token, "encryptedToken": proof }).to_string(),
    )))
}
