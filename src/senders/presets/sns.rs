//! Amazon SNS, which signs some fields of its JSON with a key that the body points to.

use http::{HeaderValue, header};
use serde_json::{Value, json};
use sha1::Sha1;
use sha2::{Digest, Sha256, digest::Output};

use super::units::{MIB, covering_retries, hours};
use crate::{
    senders::{
        client::{Client, is_key_url},
        crypto::rsa::RsaKey,
        encoding::Signature,
        json::{self, Object, cannot_sign_body, invalid_body},
        setting::{self, invalid_setting, wrong_account},
        signing::newest,
        types::{
            Algorithm, Encoding, KeyFormat, KeyLocation, Setting, Settings, Summary, TimeFormat,
        },
    },
    signature::{
        Coverage, Handshake, HandshakeResponse, Head, Match, Outgoing, Payload, Proof, Reason,
        Rejection, Scheme, Sender, Sign, Timestamp,
        error::{ConfigError, SignError, cannot_sign},
        handshake::plain_text,
        key::Key,
    },
    verify::lookup::lookup_failed,
};

/// Amazon SNS, and so SES. **Only some fields are signed.**
///
/// They are `Type`, `MessageId`, `TopicArn`, `Subject`, `Message` and `Timestamp`; `MessageAttributes`
/// and `UnsubscribeURL` are not. Deliveries must be for `topic_arn`, or for one of several with commas
/// between them. Use [`Verifier::fetching`](crate::Verifier::fetching), which also confirms
/// subscriptions to those topics. Raw message delivery has no signature, so leave it off.
///
/// The handler gets the `Type`s `Notification` and `UnsubscribeConfirmation`. SNS labels its JSON as
/// text, so axum's `Json` refuses it. By default SNS gives a delivery up after a minute, so give the
/// subscription a longer retry policy and a dead-letter queue.
pub fn sns(topic_arn: &str) -> Scheme {
    unconfigured().setting(TOPIC.name, topic_arn)
}

pub(crate) fn unconfigured() -> Scheme {
    let summary = Summary {
        signs: "the message, its topic, {id} and {timestamp}, all in the body".into(),
        coverage: Coverage::Fields,
        signature_field: Some("Signature"),
        algorithm: Algorithm::RsaSha256,
        key_format: KeyFormat::Pem,
        key_location: Some(KeyLocation::Url),
        id_in_body: Some("MessageId"),
        timestamp_in_body: Some("Timestamp"),
        timestamp_format: Some(TimeFormat::Rfc3339),
        // The time is that of publishing. Retries take up to an hour, but a throttled subscription
        // can wait for longer, and SNS never sends a refused message again.
        tolerance: Some(covering_retries(hours(24))),
        // A message has up to 256 KiB, and JSON can write a byte as six.
        max_body_size: 2 * MIB,
        handshake: Some("SubscriptionConfirmation"),
        retry_period: hours(1),
        settings: vec![TOPIC],
        ..Summary::default()
    };
    Scheme::from_summary("sns", summary, Sns::new)
}

const TOPIC: Setting = Setting::required("topic_arn", "the topic's ARN, or several with commas");

const NOTIFICATION: &[&str] = &[
    "Message",
    "MessageId",
    "Subject",
    "Timestamp",
    "TopicArn",
    "Type",
];
const CONFIRMATION: &[&str] = &[
    "Message",
    "MessageId",
    "SubscribeURL",
    "Timestamp",
    "Token",
    "TopicArn",
    "Type",
];

struct Sns {
    /// Each ARN, with the one origin that its keys and confirmations may have.
    topics: Vec<(String, String)>,
    client: Option<Client>,
}

struct Signed {
    hash: Hash,
    signature: Signature,
    certificate_url: String,
    id: String,
    time: Timestamp,
    subscribe_url: Option<String>,
}

enum Hash {
    Sha1([u8; 20]),
    Sha256([u8; 32]),
}

impl Sender for Sns {
    type Key = RsaKey;
    type Pending = Option<Signed>;

    fn read_key(&self, key: &Key) -> Result<Vec<RsaKey>, ConfigError> {
        RsaKey::all_public(key)
    }

    fn read_head(&self, head: &Head<'_>) -> Result<Option<Signed>, Rejection> {
        match head.headers().get("x-amz-sns-rawdelivery") {
            Some(raw) if raw == "true" => Err(invalid_body(
                "raw message delivery has no signature; turn it off",
            )),
            _ => Ok(None),
        }
    }

    fn read_body(
        &self,
        pending: &mut Option<Signed>,
        head: &Head<'_>,
        body: &[u8],
    ) -> Result<(), Rejection> {
        let message = Object::of_body(body)?;
        if message
            .raw("SigningCertUrl")
            .or(message.raw("Records"))
            .is_some()
        {
            return Err(invalid_body(
                "this is SNS's message as Lambda passes it, which needs no check and can differ from what was signed",
            ));
        }
        let malformed = |name: &str| invalid_body(format!("the SNS message has no valid {name}"));
        let field = |name: &str| message.string(name).ok_or_else(|| malformed(name));
        let origin = self
            .origin_of(&field("TopicArn")?)
            .ok_or_else(|| wrong_account("topic"))?;

        let certificate_url = field("SigningCertURL")?.into_owned();
        let subscribe_url = match &*field("Type")? {
            "SubscriptionConfirmation" => Some(field("SubscribeURL")?.into_owned()),
            _ => None,
        };
        let is_ours = |url: &String| {
            url.strip_prefix(origin)
                .is_some_and(|rest| rest.starts_with("/?"))
        };
        if !is_key_url(
            &certificate_url,
            &[origin, "/SimpleNotificationService-"],
            ".pem",
        ) || !subscribe_url.iter().all(is_ours)
        {
            let note = "the certificate or the confirmation is not at the topic's own SNS host";
            return Err(Rejection::new(Reason::NoMatchingSignature, note));
        }

        let time = TimeFormat::Rfc3339
            .parse(field("Timestamp")?.as_bytes())
            .ok_or_else(|| malformed("Timestamp"))?;
        head.check_timestamp(time)?;
        *pending = Some(Signed {
            hash: hash(&message).map_err(malformed)?,
            signature: Encoding::Base64
                .decode(field("Signature")?.as_bytes())
                .ok_or_else(|| malformed("Signature"))?,
            certificate_url,
            id: field("MessageId")?.into_owned(),
            time,
            subscribe_url,
        });
        Ok(())
    }

    fn key_id<'p>(&self, pending: &'p Option<Signed>) -> Option<&'p str> {
        Some(&pending.as_ref()?.certificate_url)
    }

    async fn check(
        &self,
        pending: &Option<Signed>,
        key: &RsaKey,
        _: &Head<'_>,
        _: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let signed = pending.as_ref().ok_or_else(Rejection::no_match)?;
        match &signed.hash {
            Hash::Sha1(hash) => key.verify_hash::<Sha1>(hash, &signed.signature),
            Hash::Sha256(hash) => key.verify_hash::<Sha256>(hash, &signed.signature),
        }
    }

    fn finish<'a>(
        &self,
        pending: &'a Option<Signed>,
        _: &Head<'_>,
        _: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        let signed = pending.as_ref().ok_or_else(Rejection::no_match)?;
        Ok(Proof::new(Coverage::Fields)
            .signed_id(signed.id.as_bytes())
            .signed_timestamp(signed.time))
    }

    fn handshake(&self, request: &Handshake<'_, Self>) -> Option<HandshakeResponse> {
        let url = request.verified()?.0.as_ref()?.subscribe_url.clone()?;
        let Some(client) = self.client.clone() else {
            return Some(HandshakeResponse::reject(
                "only a verifier that fetches its keys confirms a subscription; open its SubscribeURL yourself",
            ));
        };
        // The URL holds a token, so the error does not quote it.
        let failed =
            |error| lookup_failed(format_args!("cannot confirm the subscription: {error}"));
        Some(HandshakeResponse::from_future(async move {
            client
                .get(&url)
                .await
                .map(|_| plain_text(""))
                .map_err(failed)
        }))
    }
}

/// Each field is signed as its name and its value, on a line each. Only the message may have line
/// breaks of its own, or the text could be split into other fields.
///
/// The error is the name of the field that is at fault.
fn hash(message: &Object<'_>) -> Result<Hash, &'static str> {
    match message.string("SignatureVersion").as_deref() {
        Some("1") => Ok(Hash::Sha1(hash_with::<Sha1>(message)?.into())),
        Some("2") => Ok(Hash::Sha256(hash_with::<Sha256>(message)?.into())),
        _ => Err("SignatureVersion"),
    }
}

fn hash_with<D: Digest>(message: &Object<'_>) -> Result<Output<D>, &'static str> {
    let names = match message.string("Type").as_deref() {
        Some("Notification") => NOTIFICATION,
        Some("SubscriptionConfirmation" | "UnsubscribeConfirmation") => CONFIRMATION,
        _ => return Err("Type"),
    };
    let mut hash = D::new();
    for &name in names
        .iter()
        .filter(|&&name| name != "Subject" || message.raw(name).is_some())
    {
        let value = message.string(name);
        let value = value.filter(|it| name == "Message" || !it.contains('\n'));
        [name, "\n", &value.ok_or(name)?, "\n"]
            .iter()
            .for_each(|part| hash.update(part));
    }
    Ok(hash.finalize())
}

impl Sns {
    fn new(settings: &Settings) -> Result<Self, ConfigError> {
        let topics = setting::list(settings.require(&TOPIC)?)
            .map(|arn| Some((arn.to_owned(), origin(arn)?)));
        let topics = topics
            .collect::<Option<Vec<_>>>()
            .filter(|topics| !topics.is_empty());
        let message = "topic_arn must be a topic's whole ARN, such as arn:aws:sns:eu-west-1:123456789012:orders";
        Ok(Self {
            topics: topics.ok_or_else(|| invalid_setting(message.into()))?,
            client: settings.client.clone(),
        })
    }

    fn origin_of(&self, arn: &str) -> Option<&str> {
        Some(&self.topics.iter().find(|(ours, _)| ours == arn)?.1)
    }
}

/// Returns the SNS origin for the topic's region. A pattern such as `sns.*.amazonaws.com` would
/// also admit an S3 bucket, which anyone can have.
fn origin(arn: &str) -> Option<String> {
    let ["arn", partition, "sns", region, account, topic] = arn.split(':').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let domain = match partition {
        "aws" | "aws-us-gov" => "amazonaws.com",
        "aws-cn" => "amazonaws.com.cn",
        "aws-eusc" => "amazonaws.eu",
        _ => return None,
    };
    let is_region = region
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        && !region.starts_with("s3");
    let is_whole = [region, account, topic]
        .iter()
        .all(|part| !part.is_empty() && !part.contains('*'));
    (is_region && is_whole).then(|| format!("https://sns.{region}.{domain}"))
}

impl Sign for Sns {
    type SigningKey = RsaKey;

    fn read_signing_key(&self, key: &Key) -> Result<RsaKey, ConfigError> {
        RsaKey::private(key)
    }

    /// A body without `Type` becomes a notification's `Message`. Missing fields are filled in.
    fn sign(&self, keys: &[RsaKey], request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        let text =
            str::from_utf8(request.body).map_err(|_| cannot_sign_body("the body must be UTF-8"))?;
        let envelope = json::editable(request.body)
            .ok()
            .filter(|body| body.contains_key("Type"));
        let (topic, origin) = newest(&self.topics)?;
        let mut message = json!({
            "Type": "Notification",
            "MessageId": request.id,
            "TopicArn": topic,
            "Message": text,
            "Timestamp": TimeFormat::Rfc3339.format(request.time)?,
            "SignatureVersion": "2",
            "SigningCertURL": format!("{origin}/SimpleNotificationService-test.pem"),
        });
        envelope
            .into_iter()
            .flatten()
            .for_each(|(name, value)| message[name] = value);
        let signature = match Object::parse(message.to_string().as_bytes())
            .as_ref()
            .and_then(|message| hash(message).ok())
        {
            Some(Hash::Sha1(hash)) => newest(keys)?.sign_hash::<Sha1>(&hash),
            Some(Hash::Sha256(hash)) => newest(keys)?.sign_hash::<Sha256>(&hash),
            None => {
                return Err(cannot_sign_body(
                    "the body lacks a field that its Type needs",
                ));
            }
        };
        message["Signature"] =
            Value::from(Encoding::Base64.encode(&signature.ok_or_else(cannot_sign)?));
        let label = HeaderValue::from_static("text/plain; charset=UTF-8");
        request.headers.entry(header::CONTENT_TYPE).or_insert(label);
        Ok(Some(message.to_string().into()))
    }
}
