//! Zulip's outgoing webhooks, which repeat the bot's token in each body.

use http::StatusCode;

use super::token::{TokenHash, read_token};
use crate::{
    senders::{
        form,
        json::{self, Object, cannot_sign_body, invalid_body},
        signing::newest,
        types::{SignatureForm, Summary},
    },
    signature::{
        ConfigError, Coverage, Head, Key, Match, Outgoing, Payload, Proof, Rejection, Scheme,
        Sender, Sign, SignError, secret::KeyBytes,
    },
};

/// Zulip's outgoing webhooks, in its own format or Slack's. **Proves only the caller: the body is not
/// signed.**
///
/// The key is the bot's `token`, from its `zuliprc`. It is sent in the body, so keep bodies out of your
/// logs. Zulip takes a response that is not JSON for an error. Slack's format has no id, so none of its
/// deliveries is deduplicated.
pub fn zulip() -> Scheme {
    let summary = Summary {
        signs: "nothing".into(),
        coverage: Coverage::Caller,
        signature_field: Some(TOKEN),
        signature_form: SignatureForm::Token,
        id_in_body: Some("message.id"),
        acknowledgement: (StatusCode::OK, r#"{"response_not_required":true}"#),
        ..Summary::default()
    };
    Scheme::from_summary("zulip", summary, |_| Ok(Zulip)).credential_in_body(|body| {
        match json::is_object(body) {
            true => json::blanked(body, |body| Some(vec![body.raw(TOKEN)?])),
            false => form::with_value(body, TOKEN, ""),
        }
    })
}

const TOKEN: &str = "token";

struct Zulip;

impl Sender for Zulip {
    type Key = TokenHash;
    type Pending = Option<TokenHash>;

    fn read_key(&self, key: &Key) -> Result<Vec<TokenHash>, ConfigError> {
        Ok(vec![TokenHash::of(&read_token(key)?)])
    }

    fn read_head(&self, _: &Head<'_>) -> Result<Self::Pending, Rejection> {
        Ok(None)
    }

    fn read_body(
        &self,
        offered: &mut Self::Pending,
        _: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let token = match json::is_object(body) {
            true => (Object::of_body(body)?.string(TOKEN)).map(|it| TokenHash::of(it.as_bytes())),
            false => form::single_values(body, [TOKEN])
                .and_then(|[it]| Some(TokenHash::of(&form::decode(it?)))),
        };
        *offered = Some(token.ok_or_else(|| invalid_body("the body does not have one token"))?);
        Ok(())
    }

    async fn check(
        &self,
        offered: &Self::Pending,
        key: &TokenHash,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        key.matches(offered.as_ref().ok_or_else(Rejection::no_match)?)
    }

    fn finish<'a>(
        &self,
        _: &'a Self::Pending,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        Ok(Proof::new(Coverage::Caller))
    }
}

impl Sign for Zulip {
    type SigningKey = KeyBytes;

    fn read_signing_key(&self, key: &Key) -> Result<KeyBytes, ConfigError> {
        read_token(key)
    }

    fn sign(&self, keys: &[KeyBytes], request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        let token = String::from_utf8_lossy(newest(keys)?);
        if !json::is_object(request.body) {
            let form = form::with_value(request.body, TOKEN, &token);
            return form
                .map(Some)
                .ok_or_else(|| cannot_sign_body("the form repeats its token"));
        }
        let mut body = json::editable(request.body)?;
        body.insert(TOKEN.into(), token.into());
        Ok(Some(serde_json::Value::from(body).to_string().into()))
    }
}
