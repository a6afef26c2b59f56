//! The deliveries that `check` sends. Each bad one has a single fault, and an id and a body of its
//! own, so that the receiver has no other reason to refuse or ignore it.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use http::HeaderValue;
use memchr::memmem;
use tower_webhook::scheme::{Coverage, SignatureForm, Summary};

use crate::{
    client::Delivery,
    outcome::{Context, Error, Result},
    payload,
    sender::{Sender, new_id},
};

/// How far past the scheme's tolerance a bad time lies. A receiver may allow a little more.
const TIME_MARGIN: Duration = Duration::from_mins(10);

/// The longest that a sender's JWT is valid, Google's. The tolerance counts from its end.
const JWT_LIFETIME: Duration = Duration::from_hours(1);

/// The field that makes each copy of the user's own body unique.
const NONCE_FIELD: &str = "tower_webhook_check";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Probe {
    Good,
    TamperedBody,
    WrongKey,
    MissingSignature,
    EmptySignature,
    LabelAlone,
    TruncatedSignature,
    StaleTime,
    FutureTime,
    /// The signature header keeps only its timestamp.
    TimestampAlone,
    Unsigned,
    /// Shows that the receiver did not simply refuse everything after the first delivery. Its JSON ends
    /// in a newline, which a receiver that verifies re-serialised JSON loses.
    GoodAgain,
}

impl Probe {
    pub(super) const AFTER_THE_FIRST: [Self; 11] = [
        Self::TamperedBody,
        Self::WrongKey,
        Self::MissingSignature,
        Self::EmptySignature,
        Self::LabelAlone,
        Self::TruncatedSignature,
        Self::StaleTime,
        Self::FutureTime,
        Self::TimestampAlone,
        Self::Unsigned,
        Self::GoodAgain,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Good => "good delivery",
            Self::TamperedBody => "tampered body",
            Self::WrongKey => "wrong key",
            Self::MissingSignature => "missing signature",
            Self::EmptySignature => "empty signature",
            Self::LabelAlone => "label alone",
            Self::TruncatedSignature => "truncated signature",
            Self::StaleTime => "stale time",
            Self::FutureTime => "future time",
            Self::TimestampAlone => "timestamp alone",
            Self::Unsigned => "no headers at all",
            Self::GoodAgain => "good delivery again",
        }
    }

    pub(super) fn is_good(self) -> bool {
        matches!(self, Self::Good | Self::GoodAgain)
    }

    pub(super) fn is_unsigned(self) -> bool {
        matches!(
            self,
            Self::MissingSignature | Self::EmptySignature | Self::Unsigned
        )
    }

    pub(super) fn reason_to_skip(self, sender: &Sender) -> Result<Option<&'static str>> {
        let (endpoint, summary) = (&sender.endpoint, sender.endpoint.scheme.summary());
        let has_time_entry = summary.timestamp_format.is_some()
            && summary.timestamp_header.is_none()
            && summary.timestamp_in_body.is_none();
        let edits_the_header = matches!(
            self,
            Self::MissingSignature | Self::LabelAlone | Self::TimestampAlone | Self::Unsigned
        );
        Ok(match self {
            _ if edits_the_header && summary.signature_header.is_none() => {
                Some("this scheme has no signature header")
            }
            Self::TamperedBody if summary.coverage == Coverage::Caller => {
                Some("this scheme does not sign the body")
            }
            Self::TimestampAlone if !has_time_entry => {
                Some("this scheme's signature header holds no time")
            }
            Self::StaleTime | Self::FutureTime if summary.tolerance.is_none() => {
                Some("this scheme signs no time")
            }
            Self::LabelAlone if endpoint.signature_prefix().is_empty() => {
                Some("this scheme's signatures have no label")
            }
            Self::TamperedBody if unique_body(sender, "id", SystemTime::now())?.is_empty() => {
                Some("there is no body")
            }
            _ => None,
        })
    }

    pub(super) fn delivery(self, sender: &Sender) -> Result<Delivery> {
        let summary = sender.endpoint.scheme.summary();
        let skew = summary.tolerance.unwrap_or_default() + TIME_MARGIN;
        let is_jwt = summary.signature_form == SignatureForm::Jwt;
        let time = match self {
            Self::StaleTime if is_jwt => SystemTime::now() - skew - JWT_LIFETIME,
            Self::StaleTime => SystemTime::now() - skew,
            Self::FutureTime => SystemTime::now() + skew,
            _ => SystemTime::now(),
        };
        let signer = match self {
            Self::WrongKey => &sender
                .endpoint
                .with_random_key()?
                .signer(&sender.public_url)?,
            _ => &sender.signer,
        };
        let id = new_id()?;
        let mut body = unique_body(sender, &id, time)?;
        if self == Self::GoodAgain && payload::is_json(&body) {
            body.push(b'\n');
        }
        let mut delivery = sender.sign(signer, &id, time, body)?;

        let Some(name) = summary.signature_header else {
            self.edit_signature_in_body(sender, delivery.body_mut(), time)?;
            return Ok(delivery);
        };
        if self == Self::TamperedBody {
            // Another well-formed body, so that no parser refuses it in the verifier's place.
            *delivery.body_mut() = unique_body(sender, &new_id()?, time)?;
        }
        let headers = delivery.headers_mut();
        if self == Self::Unsigned {
            for name in summary.id_header.iter().chain(&summary.timestamp_header) {
                headers.remove(name);
            }
        }
        if let Some(value) = headers.remove(&name) {
            let line = str::from_utf8(value.as_bytes()).context("the signature")?;
            let label = match line.rfind('.') {
                // The claims stay whole, so that no parser refuses them in the verifier's place.
                Some(dot) if is_jwt && self == Self::TruncatedSignature => line[..=dot].to_owned(),
                _ => sender.endpoint.signature_prefix(),
            };
            if let Some(line) = self.signature_line(line, &label) {
                let value = HeaderValue::from_str(&line).context("the signature")?;
                headers.insert(name, value);
            }
        }
        Ok(delivery)
    }

    /// Applies this probe's fault to a signature that is in the body, which stays well-formed.
    fn edit_signature_in_body(
        self,
        sender: &Sender,
        body: &mut Vec<u8>,
        time: SystemTime,
    ) -> Result<()> {
        let range_in = |body: &[u8]| {
            signature_range(&sender.endpoint.scheme.summary(), body)
                .ok_or_else(|| Error::new("cannot find the signature in the body"))
        };
        let range = range_in(body)?;
        let signature = match self {
            Self::EmptySignature => Vec::new(),
            Self::TruncatedSignature => {
                first_half(&String::from_utf8_lossy(&body[range.clone()])).into()
            }
            // A good signature, of other content.
            Self::TamperedBody => {
                let id = new_id()?;
                let other = sender.sign(&sender.signer, &id, time, sender.sample(&id, time)?)?;
                other.body()[range_in(other.body())?].to_vec()
            }
            _ => return Ok(()),
        };
        body.splice(range, signature);
        Ok(())
    }

    /// Returns the value to send in place of the signature header's `line`, or `None` to omit the
    /// header. A timestamp in it is kept.
    fn signature_line(self, line: &str, label: &str) -> Option<String> {
        let (before, signatures) = line.split_once(label)?;
        let first = signatures.split(' ').next()?;
        let kept = match self {
            Self::MissingSignature | Self::Unsigned => return None,
            Self::TimestampAlone => return Some(before.trim_end_matches([',', ';']).to_owned()),
            Self::EmptySignature => return Some(String::new()),
            Self::LabelAlone => "",
            Self::TruncatedSignature => first_half(first),
            _ => signatures,
        };
        Some([before, label, kept].concat())
    }
}

/// About half, in whole groups of four, so that it still decodes as base64 or hex.
fn first_half(signature: &str) -> &str {
    signature.get(..signature.len() / 8 * 4).unwrap_or_default()
}

/// Returns the sample, or `--body` with a nonce, so that the receiver cannot take it for a
/// duplicate.
fn unique_body(sender: &Sender, id: &str, time: SystemTime) -> Result<Vec<u8>> {
    let Some(body) = &sender.own_body else {
        return sender.sample(id, time);
    };
    let marked = if payload::is_form(body) {
        payload::with_form_field(body, NONCE_FIELD, id)
    } else {
        payload::with_json_field(body, NONCE_FIELD, &id.into())
            .unwrap_or_else(|| payload::with_whitespace_for(body, id))
    };
    sender.with_id_and_time(marked, id, time)
}

/// Where the signature stands in a body as the library's signer writes it. Of a JWT, this is the last
/// part.
fn signature_range(summary: &Summary, body: &[u8]) -> Option<Range<usize>> {
    let field = summary.signature_field?;
    let after = |label: String| Some(memmem::rfind(body, label.as_bytes())? + label.len());
    // In JSON, in a multipart form and in a URL-encoded one.
    let labels = [
        format!(r#""{field}":""#),
        format!("name=\"{field}\"\r\n\r\n"),
        format!("{field}="),
    ];
    let start = labels.into_iter().find_map(after)?;
    let len = memchr::memchr3(b'"', b'&', b'\r', &body[start..]);
    let end = len.map_or(body.len(), |len| start + len);
    let before: String = match summary.signature_form {
        SignatureForm::Jwt => ".".into(),
        _ => form_urlencoded::byte_serialize(summary.signature_prefix.as_bytes()).collect(),
    };
    let skipped =
        memmem::rfind(&body[start..end], before.as_bytes()).filter(|_| !before.is_empty());
    Some(start + skipped.map_or(0, |at| at + before.len())..end)
}
