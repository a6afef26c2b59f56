//! The deliveries that `check` sends. Each bad one has a single fault, and an id and a body of its
//! own, so that the receiver has no other reason to refuse or ignore it.

use std::time::{Duration, SystemTime};

use http::HeaderValue;
use tower_webhook::scheme::Coverage;

use crate::{
    outcome::{Context, Result},
    payload,
    sender::{Delivery, Sender, new_id},
};

/// How far past the scheme's tolerance a bad time lies. A receiver may allow a little more.
const TIME_MARGIN: Duration = Duration::from_secs(10 * 60);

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

    pub(super) fn reason_to_skip(self, sender: &Sender) -> Result<Option<&'static str>> {
        let (endpoint, summary) = (&sender.endpoint, sender.endpoint.scheme.summary());
        let has_time_entry = summary.timestamp_format.is_some()
            && summary.timestamp_header.is_none()
            && summary.timestamp_in_body.is_none();
        let edits_the_header = matches!(
            self,
            Self::MissingSignature
                | Self::EmptySignature
                | Self::LabelAlone
                | Self::TruncatedSignature
                | Self::TimestampAlone
                | Self::Unsigned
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
        let time = match self {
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
        if let Some(name) = summary.signature_header
            && let Some(value) = headers.remove(&name)
        {
            let line = value.to_str().context("the signature")?;
            if let Some(line) = self.signature_line(line, &sender.endpoint.signature_prefix()) {
                let value = HeaderValue::from_str(&line).context("the signature")?;
                headers.insert(name, value);
            }
        }
        Ok(delivery)
    }

    /// What is sent in place of the signature header's `line`. A timestamp in it is kept.
    fn signature_line(self, line: &str, label: &str) -> Option<String> {
        let (before, signatures) = line.split_once(label)?;
        let first = signatures.split(' ').next()?;
        let kept = match self {
            Self::MissingSignature | Self::Unsigned => return None,
            Self::TimestampAlone => return Some(before.trim_end_matches([',', ';']).to_owned()),
            Self::EmptySignature => return Some(String::new()),
            Self::LabelAlone => "",
            // About half, in whole groups of four, so that it still decodes as base64 or hex.
            Self::TruncatedSignature => first.get(..first.len() / 8 * 4)?,
            _ => signatures,
        };
        Some([before, label, kept].concat())
    }
}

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
