//! Microsoft Graph, which repeats the subscription's `clientState` in each notification.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::token::{TokenHash, read_token};
use crate::{
    scheme::{
        Coverage, EventKey, Handshake, HandshakeResponse, Head, Match, Payload, Proof, Scheme,
        Sender,
        definition::Outgoing,
        error::{ConfigError, SignError, cannot_sign},
        key::{Key, Role},
        rejection::Rejection,
        secret::KeyBytes,
    },
    senders::{
        form,
        json::{self, Object, cannot_sign_body, invalid_body},
        preset::{HandshakeRule, Implementation, Preset, newest},
        types::SignatureForm,
    },
};

/// Microsoft Graph's change notifications. **Proves only the caller: the body is not signed.**
///
/// The key is the subscription's `clientState`, which every item of a batch must carry. It is sent
/// in the body, so keep bodies out of your logs. The JWTs of rich notifications are not checked.
/// Two changes to one resource can have equal bodies, so none is deduplicated.
pub fn microsoft_graph() -> Scheme {
    let validation = HandshakeRule {
        name: "validationToken",
        may_be_unsigned: |_| false,
        answer: |request| {
            let query = request
                .head
                .uri()
                .filter(|_| request.head.method() == Method::POST)?
                .query()?;
            form::field(query.as_bytes(), "validationToken")
                .map(|token| HandshakeResponse::echo(&*token))
        },
    };
    Preset::with_code::<Graph>("microsoft_graph", "nothing", Coverage::Caller, |it| {
        it.form = SignatureForm::Token
    })
    .credentials_in_body(|body| {
        let items = body.objects("value")?;
        items.iter().map(|item| item.raw("clientState")).collect()
    })
    .event_key(EventKey::Nothing)
    .acknowledgement(StatusCode::ACCEPTED, "")
    .handshake(validation)
}

struct Graph(Preset);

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
        let items = Object::of_body(body)?
            .objects("value")
            .filter(|items| !items.is_empty());
        let state = |item: &Object<'_>| Some(TokenHash::of(item.string("clientState")?.as_bytes()));
        let offered = items.and_then(|items| items.iter().map(state).collect());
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
        request
            .verified()
            .is_none()
            .then(|| self.0.answer_with(request, None))?
    }
}

impl Implementation for Graph {
    type SigningKey = KeyBytes;

    fn new(preset: &Preset, _: Role) -> Result<Self, ConfigError> {
        Ok(Self(preset.clone()))
    }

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
                .insert("clientState".into(), Value::from(state));
        }
        Ok(Some(batch.to_string().into()))
    }
}
