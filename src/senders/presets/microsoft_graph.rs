//! Microsoft Graph, which repeats the subscription's `clientState` in each notification.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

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
        Coverage, Handshake, HandshakeResponse, Head, Match, Outgoing, Payload, Proof, Reason,
        Rejection, Scheme, Sender, Sign,
        error::{ConfigError, SignError, cannot_sign},
        key::Key,
        secret::KeyBytes,
    },
};

/// Microsoft Graph's change notifications. **Proves only the caller: the body is not signed.**
///
/// The keys are your subscriptions' `clientState`s. A batch can mix subscriptions, and each of its items
/// must carry one of the keys. They are sent in the body, so keep bodies out of your logs.
/// The JWTs of rich notifications are not checked.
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
    /// The `clientState` of each item, and whether a key has matched it yet.
    type Pending = Vec<(TokenHash, AtomicBool)>;

    fn read_key(&self, key: &Key) -> Result<Vec<TokenHash>, ConfigError> {
        Ok(vec![TokenHash::of(&read_token(key)?)])
    }

    fn read_head(&self, _: &Head<'_>) -> Result<Self::Pending, Rejection> {
        Ok(Vec::new())
    }

    fn read_body(
        &self,
        items: &mut Self::Pending,
        _: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let read =
            |item: &Object<'_>| Some((TokenHash::of(item.string(STATE)?.as_bytes()), false.into()));
        let offered = Object::of_body(body)?.objects("value", read);
        *items = offered.filter(|items| !items.is_empty()).ok_or_else(|| {
            invalid_body("the body is not a list of items that each have a clientState")
        })?;
        Ok(())
    }

    /// Succeeds with the key that matches the last item that was left.
    async fn check(
        &self,
        items: &Self::Pending,
        key: &TokenHash,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let mut last = Err(Rejection::no_match());
        for (state, is_matched) in items {
            if let Ok(matched) = key.matches(state) {
                is_matched.store(true, Relaxed);
                last = Ok(matched);
            }
        }
        match items.iter().filter(|(_, it)| it.load(Relaxed)).count() {
            count if count == 0 || count == items.len() => last,
            _ => {
                let note = "some items of the batch have a clientState that is none of the keys";
                Err(Rejection::new(Reason::NoMatchingSignature, note))
            }
        }
    }

    fn finish<'a>(
        &self,
        _: &'a Self::Pending,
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
