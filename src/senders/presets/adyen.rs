//! Adyen's standard webhooks, which sign eight fields of each item.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use http::StatusCode;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::units::hours;
use crate::{
    delivery::rules::Rules,
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        json::{self, Object, cannot_sign_body, invalid_body},
        signing::sign_with_newest,
        template::Message,
        types::{Algorithm, Encoding, KeyFormat, Summary},
    },
    signature::{
        Coverage, Head, Match, Outgoing, Payload, Proof, Rejection, Scheme, Sender, Sign,
        error::{ConfigError, SignError},
        key::{Key, Role},
    },
};

/// Adyen's standard webhooks, as JSON. **Only some fields are signed.**
///
/// They are each item's `pspReference`, `originalReference`, `merchantAccountCode`,
/// `merchantReference`, `amount`, `eventCode` and `success`, and every item must pass. The key is
/// the HMAC key, in hex. Nothing signs the batch: items from several deliveries can be replayed as one.
///
/// The delivery's id is a hash of those fields. It is the dedupe key of an authorisation, a cancellation, and
/// a capture or a refund that has no `reason`. Other events can share all signed fields, as two recaptures
/// or two comments on one dispute do, so their key is the whole body. Whoever replays one of those with a
/// change to an unsigned field has it run again.
pub fn adyen() -> Scheme {
    let summary = Summary {
        signs: "eight fields of each item".into(),
        coverage: Coverage::Fields,
        signature_field: Some("hmacSignature"),
        key_format: KeyFormat::Hex,
        acknowledgement: (StatusCode::OK, "[accepted]"),
        retry_period: hours(30 * 24),
        ..Summary::default()
    };
    let mut scheme = Scheme::from_summary("adyen", summary, |_| Ok(Adyen));
    Rules::of_mut(&mut scheme).stable_body = Some(Arc::new(what_tells_events_apart));
    scheme
}

/// Adyen's own duplicates can differ in `eventDate`, and after a rotation in their signature.
fn what_tells_events_apart(body: &[u8]) -> Option<Vec<u8>> {
    let happens_once = |wrapper: &Object<'_>| {
        let item = wrapper.object(ITEM)?;
        let code = item.string("eventCode")?;
        let is_first = item.text("reason").is_none_or(|it| it.is_empty());
        (ONCE_ONLY.contains(&&*code) || is_first && TRIED_AGAIN.contains(&&*code)).then_some(())
    };
    match Object::parse(body)?.objects(ITEMS, happens_once) {
        Some(_) => Some(Vec::new()),
        None => json::without_field(body, "hmacSignature"),
    }
}

const ITEMS: &str = "notificationItems";
const ITEM: &str = "NotificationRequestItem";

/// The events that happen at most once to a `pspReference`.
const ONCE_ONLY: [&str; 4] = [
    "AUTHORISATION",
    "AUTHORISATION_ADJUSTMENT",
    "CANCELLATION",
    "TECHNICAL_CANCEL",
];

/// The events that happen again, with a `reason`, if a card scheme rejects the first.
const TRIED_AGAIN: [&str; 4] = ["CANCEL_OR_REFUND", "CAPTURE", "REFUND", "REFUND_WITH_DATA"];

struct Adyen;

impl Sender for Adyen {
    type Key = PreparedKey;
    /// Each item's signed text and its signature.
    type Pending = Vec<(String, Signature)>;

    fn read_key(&self, key: &Key) -> Result<Vec<PreparedKey>, ConfigError> {
        Ok(vec![self.read_signing_key(key)?])
    }

    fn read_head(&self, _: &Head<'_>) -> Result<Self::Pending, Rejection> {
        Ok(Vec::new())
    }

    fn read_body(
        &self,
        pending: &mut Self::Pending,
        _: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let read = |wrapper: &Object<'_>| {
            let item = wrapper
                .object(ITEM)
                .ok_or("an item is no NotificationRequestItem, or repeats a field")?;
            let signature = item
                .object("additionalData")
                .and_then(|it| it.string("hmacSignature"));
            let signature =
                signature.ok_or("an item has no hmacSignature; has the webhook an HMAC key?")?;
            let signature = Encoding::Base64.decode(signature.as_bytes());
            Ok((
                signed_text(&item).ok_or(AMBIGUOUS)?,
                signature.ok_or("an item's hmacSignature is not base64")?,
            ))
        };
        let items = Object::of_body(body)?.objects(ITEMS, |item| Some(read(item)));
        let items = items.filter(|items| !items.is_empty()).ok_or_else(|| {
            invalid_body("the body has no list of notificationItems, or one that is too long")
        })?;
        *pending = items
            .into_iter()
            .collect::<Result<_, &str>>()
            .map_err(invalid_body)?;
        Ok(())
    }

    async fn check(
        &self,
        items: &Self::Pending,
        key: &PreparedKey,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let mut last = Err(Rejection::no_match());
        for (text, signature) in items {
            last = Ok(key
                .check(&Message::plain(text.as_bytes()), &[signature])
                .await?);
        }
        last
    }

    fn finish<'a>(
        &self,
        items: &'a Self::Pending,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        // A replay that repeats or reorders the items keeps its id.
        let texts: BTreeSet<_> = items.iter().map(|(text, _)| text).collect();
        let hash = texts.iter().fold(Sha256::new(), |hash, text| {
            hash.chain_update(text.len().to_string())
                .chain_update(":")
                .chain_update(text)
        });
        let (proof, id) = (
            Proof::new(Coverage::Fields),
            const_hex::encode(hash.finalize()),
        );
        let event_codes = texts.iter().map(|text| text.rsplit(':').nth(1));
        Ok(
            match event_codes.flatten().all(|code| ONCE_ONLY.contains(&code)) {
                true => proof.signed_id(id.into_bytes()),
                // The key then takes in `what_tells_events_apart`.
                false => proof.unsigned_id(id.into_bytes()),
            },
        )
    }
}

const AMBIGUOUS: &str =
    "a signed field is an object, is repeated or has a colon where none belongs";

/// The fields are joined by colons, unescaped. Only one of them may hold any, or the text could be split
/// into other fields. The event's code says which, and is read from the text's end.
fn signed_text<'a>(item: &Object<'a>) -> Option<String> {
    let free_text = match item.string("eventCode").as_deref() {
        // The report's file name, which can hold a time.
        Some("REPORT_AVAILABLE") => "pspReference",
        _ => "merchantReference",
    };
    let field = |object: &Object<'a>, name: &str| match object.raw(name) {
        None => Some(Cow::Borrowed("")),
        Some(raw) if raw.starts_with(['{', '[']) => None,
        Some(raw) if raw.starts_with('"') => {
            json::unquote(raw).filter(|it| name == free_text || !it.contains(':'))
        }
        Some(raw) => Some(raw.into()),
    };
    let amount = match item.raw("amount") {
        Some(_) => item.object("amount")?,
        None => Object::default(),
    };
    let fields = [
        field(item, "pspReference")?,
        field(item, "originalReference")?,
        field(item, "merchantAccountCode")?,
        field(item, "merchantReference")?,
        field(&amount, "value")?,
        field(&amount, "currency")?,
        field(item, "eventCode")?,
        field(item, "success")?,
    ];
    Some(fields.join(":"))
}

impl Sign for Adyen {
    type SigningKey = PreparedKey;

    fn read_signing_key(&self, key: &Key) -> Result<PreparedKey, ConfigError> {
        KeyFormat::Hex.prepare(key, Algorithm::HmacSha256, Role::Sign)
    }

    /// A body without `notificationItems` becomes the one item. `pspReference` defaults to the id.
    fn sign(
        &self,
        keys: &[PreparedKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError> {
        let body = json::editable(request.body)?;
        let mut batch = match body.contains_key(ITEMS) {
            true => body.into(),
            false => json!({ "live": "false", ITEMS: [{ ITEM: body }] }),
        };
        let malformed = || {
            cannot_sign_body("an item is not a NotificationRequestItem, or has a colon in a field")
        };
        for wrapper in json::editable_items(&mut batch[ITEMS])? {
            let item = wrapper
                .get_mut(ITEM)
                .and_then(|it| it.as_object_mut())
                .ok_or_else(malformed)?;
            item.entry("pspReference").or_insert(request.id.into());
            let written = serde_json::to_vec(item).map_err(|_| malformed())?;
            let text = Object::parse(&written)
                .as_ref()
                .and_then(signed_text)
                .ok_or_else(malformed)?;
            let signature = sign_with_newest(keys, &Message::plain(text.as_bytes()))?;
            let additional = item
                .entry("additionalData")
                .or_insert(json!({}))
                .as_object_mut()
                .ok_or_else(malformed)?;
            additional.insert(
                "hmacSignature".into(),
                Encoding::Base64.encode(&signature).into(),
            );
        }
        Ok(Some(batch.to_string().into()))
    }
}
