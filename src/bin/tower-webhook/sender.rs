//! Signed test deliveries, from the flags that `send` and `check` share.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use http::{HeaderValue, Method, Request, header, request::Parts};
use serde_json::Value;
use tower_webhook::{Signer, scheme::TimeFormat};

use crate::{
    capture,
    endpoint::{Endpoint, EndpointFlags},
    input,
    outcome::{Context, Error, Result},
    payload,
    url::Url,
};

pub(crate) type Delivery = Request<Vec<u8>>;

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
    pub(crate) timeout: Duration,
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
        let endpoint = self.endpoint.load()?.with_whole_secret()?;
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
        if is_bodiless && self.endpoint.scheme.summary().timestamp_in_body.is_none() {
            Ok(Vec::new())
        } else if self.endpoint.scheme.summary().signs_form {
            Ok(payload::form_sample(id))
        } else {
            self.with_id_and_time(payload::json_sample(id), id, time)
        }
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
        if let Some(path) = summary.timestamp_in_body {
            let time = jiff::Timestamp::try_from(time).context("the clock")?;
            let value: Value = match summary.timestamp_format {
                Some(TimeFormat::Seconds) => time.as_second().into(),
                Some(TimeFormat::Milliseconds) => time.as_millisecond().into(),
                _ => time.to_string().into(),
            };
            body = payload::with_json_field(&body, path, &value).ok_or_else(|| {
                Error::new(format!("--body must be a JSON object, to hold {path}"))
            })?;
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

    /// A line for after a good delivery was refused, if the secret's look may explain that.
    pub(crate) fn note_on_secret(&self) -> Option<String> {
        let doubt = self.endpoint.doubt_about_secret()?;
        Some(format!("  note: {doubt}"))
    }
}
