//! Microsoft Graph, which repeats the subscription's `clientState` in each notification.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{
    token::{TokenHash, read_token},
    units::hours,
};
use crate::{
    delivery::rules::EventKey,
    senders::{
        form,
        json::{self, Object, cannot_sign_body, invalid_body},
        signing::newest,
        types::{SignatureForm, Summary},
    },
    signature::{
        Coverage, Handshake, HandshakeResponse, Head, Match, Outgoing, Payload, Proof, Rejection,
        Scheme, Sender, Sign,
        error::{ConfigError, SignError, cannot_sign},
        key::Key,
        secret::KeyBytes,
    },
};

/// Microsoft Graph's change notifications. **Proves only the caller: the body is not signed.**
///
/// The key is the subscription's `clientState`, which every item of a batch must carry. It is sent
/// in the body, so keep bodies out of your logs. The JWTs of rich notifications are not checked.
/// Two changes to one resource can have equal bodies, so none is deduplicated.
pub fn microsoft_graph() -> Scheme {
    let summary = Summary {
        signs: "nothing".into(),
        coverage: Coverage::Caller,
        signature_field: Some(STATE),
        signature_form: SignatureForm::Token,
        acknowledgement: (StatusCode::ACCEPTED, ""),
        handshake: Some("validationToken"),
        event_key: EventKey::Nothing,
        retry_period: hours(4),
        ..Summary::default()
    };
    Scheme::from_summary("microsoft_graph", summary, |_| Ok(Graph)).credential_in_body(|body| {
        json::blanked(body, |body| body.objects("value", |item| item.raw(STATE)))
    })
}

const STATE: &str = "clientState";

struct Graph;

impl Sender for Graph {
    type Key = TokenHash;
    /// The `clientState` of each item.
    type Pending = Vec<TokenHash>;

    fn read_key(&self, key: &Key) -> Result<Vec<TokenHash>, ConfigError> {
        Ok(vec![TokenHash::of(&read_token(key)?)])
    }

    fn read_head(&self, _: &Head<'_>) -> Result<Vec<TokenHash>, Rejection> {
        Ok(Vec::new())
    }

    fn read_body(
        &self,
        states: &mut Vec<TokenHash>,
        _: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let state = |item: &Object<'_>| Some(TokenHash::of(item.string(STATE)?.as_bytes()));
        let offered = Object::of_body(body)?
            .objects("value", state)
            .filter(|states| !states.is_empty());
        *states = offered.ok_or_else(|| {
            invalid_body("the body is not a list of items that each have a clientState")
        })?;
        Ok(())
    }

    async fn check(
        &self,
        states: &Vec<TokenHash>,
        key: &TokenHash,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let matches: Vec<_> = states
            .iter()
            .map(|state| key.matches(state))
            .collect::<Result<_, _>>()?;
        matches.into_iter().next().ok_or_else(Rejection::no_match)
    }

    fn finish<'a>(
        &self,
        _: &'a Vec<TokenHash>,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(Coverage::Caller))
    }

    fn handshake(&self, request: &Handshake<'_, Self>) -> Option<HandshakeResponse> {
        let head = request.head();
        if request.verified().is_some() || head.method() != Method::POST {
            return None;
        }
        let token = form::field(head.uri()?.query()?.as_bytes(), "validationToken")?;
        Some(HandshakeResponse::echo(&*token))
    }
}

impl Sign for Graph {
    type SigningKey = KeyBytes;

    fn read_signing_key(&self, key: &Key) -> Result<KeyBytes, ConfigError> {
        read_token(key)
    }

    /// A body without `value` becomes the batch's one item.
    fn sign(&self, keys: &[KeyBytes], request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        let state = str::from_utf8(newest(keys)?).map_err(|_| cannot_sign())?;
        let body = json::editable(request.body)?;
        let mut batch = if body.contains_key("value") {
            body.into()
        } else {
            json!({ "value": [body] })
        };
        for item in json::editable_items(&mut batch["value"])? {
            item.as_object_mut()
                .ok_or_else(|| cannot_sign_body("each item must be an object"))?
                .insert(STATE.into(), Value::from(state));
        }
        Ok(Some(batch.to_string().into()))
    }
}
