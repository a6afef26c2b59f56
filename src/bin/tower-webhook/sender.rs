//! Builds and signs test deliveries, from the flags that `send` and `check` share.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use http::{HeaderValue, Method, Request, header, request::Parts};
use serde_json::Value;
use tower_webhook::{Signer, scheme::TimeFormat};

use crate::{
    capture,
    client::{self, Answer, Delivery},
    endpoint::{Endpoint, EndpointFlags},
    input,
    outcome::{Context, Error, Result},
    payload,
    url::Url,
};

#[derive(clap::Args)]
pub(crate) struct SenderFlags {
    /// The receiver, such as http://127.0.0.1:3000/webhooks
    #[arg(value_name = "URL")]
    target: String,
    #[command(flatten)]
    endpoint: EndpointFlags,
    /// The body, or - for standard input [default: a built-in sample]
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// One more header, or @FILE with one on each line; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The HTTP method
    #[arg(long, default_value = "POST", value_parser = capture::parse_method)]
    method: Method,
    /// The public URL to sign, if the receiver expects another than URL
    #[arg(long, value_name = "PUBLIC_URL")]
    url: Option<String>,
    /// How long to wait for each answer
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
}

pub(crate) struct Sender {
    pub(crate) endpoint: Endpoint,
    pub(crate) signer: Signer,
    pub(crate) public_url: Url,
    pub(crate) own_body: Option<Vec<u8>>,
    timeout: Duration,
    head: Parts,
}

impl SenderFlags {
    pub(crate) fn load(self) -> Result<Sender> {
        let target: Url = self.target.parse().context("URL")?;
        if target.is_websocket() {
            return Err(Error::new(
                "URL must start with http:// or https://; --url may be a WebSocket's",
            ));
        }
        let (mut head, ()) = Request::new(()).into_parts();
        head.method = self.method;
        head.uri = target.uri;
        head.headers = input::read_headers(&self.header)?.headers;
        // Headers copied from a capture must not frame another body.
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.remove(header::TRANSFER_ENCODING);

        let public_url: Url = self
            .url
            .unwrap_or_else(|| head.uri.to_string())
            .parse()
            .context("--url")?;
        if public_url
            .uri
            .query()
            .is_some_and(|query| Some(query) != head.uri.query())
        {
            return Err(Error::new(
                "--url has a query that URL lacks; a receiver checks the one that it is sent",
            ));
        }
        let endpoint = self.endpoint.load()?.require_clean_secret()?;
        Ok(Sender {
            signer: endpoint.signer(&public_url)?,
            endpoint,
            public_url,
            own_body: self.body.as_deref().map(input::read_body).transpose()?,
            timeout: Duration::from_secs(self.timeout),
            head,
        })
    }
}

pub(crate) fn new_id() -> Result<String> {
    let mut bytes = [0; 12];
    getrandom::fill(&mut bytes).context("no random bytes for an id")?;
    Ok(format!("msg_{}", const_hex::encode(bytes)))
}

impl Sender {
    /// A body that the scheme's receivers can verify, the same for the same id and time.
    pub(crate) fn sample(&self, id: &str, time: SystemTime) -> Result<Vec<u8>> {
        let is_bodiless = matches!(
            self.head.method,
            Method::GET | Method::HEAD | Method::DELETE
        );
        let summary = self.endpoint.scheme.summary();
        let needs_body = summary.timestamp_in_body.is_some() || summary.signature_header.is_none();
        if is_bodiless && !needs_body {
            Ok(Vec::new())
        } else if summary.signs_form {
            Ok(payload::form_sample(id))
        } else {
            self.with_id_and_time(self.with_account(payload::json_sample(id)), id, time)
        }
    }

    /// Writes the first configured account into the body, if the scheme looks for it there.
    fn with_account(&self, mut body: Vec<u8>) -> Vec<u8> {
        let declared = self.endpoint.scheme.summary().settings;
        for (name, accounts) in &self.endpoint.settings {
            let setting = declared.iter().find(|setting| setting.name == name);
            if let Some(path) = setting.and_then(|setting| setting.account_in_body) {
                let account = accounts.split(',').next().unwrap_or_default().trim();
                let value = account
                    .parse::<serde_json::Number>()
                    .map_or(account.into(), Value::Number);
                body = payload::with_json_field(&body, path, &value).unwrap_or(body);
            }
        }
        body
    }

    /// Writes the id and the time into a JSON body, if the scheme keeps them there.
    pub(crate) fn with_id_and_time(
        &self,
        mut body: Vec<u8>,
        id: &str,
        time: SystemTime,
    ) -> Result<Vec<u8>> {
        let summary = self.endpoint.scheme.summary();
        if let Some(path) = summary.id_in_body {
            // Slack's forms have no id.
            body = payload::with_json_field(&body, path, &id.into()).unwrap_or(body);
        }
        if let Some((path, format)) = summary.timestamp_in_body.zip(summary.timestamp_format) {
            let time = jiff::Timestamp::try_from(time).context("the clock")?;
            let value: Value = match format {
                TimeFormat::Seconds => time.as_second().into(),
                TimeFormat::Milliseconds => time.as_millisecond().into(),
                _ => time.to_string().into(),
            };
            match payload::with_json_field(&body, path, &value) {
                Some(timed) => body = timed,
                // The signer wraps such a body in one that holds the time.
                None if summary.signature_header.is_none() => {}
                None => {
                    return Err(Error::new(format!(
                        "--body must be a JSON object, to hold {path}"
                    )));
                }
            }
        }
        Ok(body)
    }

    pub(crate) fn sign(
        &self,
        signer: &Signer,
        id: &str,
        time: SystemTime,
        body: Vec<u8>,
    ) -> Result<Delivery> {
        let mut head = self.head.clone();
        if !body.is_empty() {
            let content_type = HeaderValue::from_static(payload::content_type(&body));
            head.headers
                .entry(header::CONTENT_TYPE)
                .or_insert(content_type);
        }
        let signed = signer.sign_delivery(Request::from_parts(head, body), id, time);
        Ok(signed.context("cannot sign")?.map(Vec::from))
    }

    /// The error says why there was no answer.
    pub(crate) fn post(&self, delivery: Delivery) -> std::result::Result<Answer, String> {
        let mut answer = client::post(delivery, self.timeout)?;
        answer.body = self.endpoint.redact_secret(answer.body);
        Ok(answer)
    }

    /// A line for after a good delivery was refused, if the secret may explain that.
    pub(crate) fn note_on_secret(&self) -> Option<String> {
        let hint = match self.endpoint.scheme.summary().fetches_keys {
            true => "a receiver that fetches the sender's keys refuses a test key, so give it the pair's public key instead".to_owned(),
            false => self.endpoint.secret_hint()?,
        };
        Some(format!("  note: {hint}"))
    }
}
