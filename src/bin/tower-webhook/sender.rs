//! Builds and signs test deliveries, from the flags that `send` and `check` share.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use http::{HeaderName, HeaderValue, Method, Request, Uri, header, request::Parts};
use serde_json::Value;
use tower_webhook::{Signer, scheme::TimeFormat};

use crate::{
    capture::{self, BodyLoss, Head},
    client::{self, Delivery, Response},
    endpoint::{Endpoint, EndpointFlags, id_headers, signature_headers},
    input,
    outcome::{Context, Error, Result},
    payload,
    url::Url,
};

/// Copied from a capture, these would frame another body or ask for a response that we cannot read.
const CONNECTION_HEADERS: [HeaderName; 5] = [
    header::ACCEPT_ENCODING,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::EXPECT,
    header::TRANSFER_ENCODING,
];

#[derive(clap::Args)]
pub(crate) struct SenderFlags {
    /// The receiver, such as http://127.0.0.1:3000/webhooks
    #[arg(value_name = "URL")]
    target: String,
    /// A delivery to sign anew: any capture that `verify` reads, or the output of `inbox show`; - for standard input
    #[arg(value_name = "CAPTURE")]
    file: Option<PathBuf>,
    /// Which of several requests in CAPTURE to take, from 1 [default: the only signed one]
    #[arg(long, value_name = "NUMBER", requires = "file")]
    entry: Option<usize>,
    #[command(flatten)]
    endpoint: EndpointFlags,
    /// The body, byte for byte, or - for standard input [default: the capture's, or a built-in sample]
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// One more header, or @FILE with one on each line; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The HTTP method [default: the capture's, or POST]
    #[arg(long, value_parser = capture::parse_method)]
    method: Option<Method>,
    /// The public URL to sign, if the receiver expects another than URL
    #[arg(long, value_name = "PUBLIC_URL")]
    url: Option<String>,
    /// How long to wait for each response
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
}

pub(crate) struct Sender {
    pub(crate) endpoint: Endpoint,
    pub(crate) signer: Signer,
    pub(crate) public_url: Url,
    pub(crate) own_body: Option<Vec<u8>>,
    pub(crate) is_from_capture: bool,
    /// Why the capture's body may not be the one that was sent.
    pub(crate) capture_note: Option<String>,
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
        let endpoint = self.endpoint.load()?.require_clean_secret()?;
        let mut own_body = self.body.as_deref().map(input::read_body).transpose()?;
        let (mut given, mut capture_note) = (Head::default(), None);
        if let Some(path) = &self.file {
            let names = signature_headers(&endpoint.scheme.summary());
            let (capture, _) = input::read_capture(path, self.entry, &names)?;
            given = capture.head;
            // These are another host's, and `--header` can add what the receiver needs.
            for name in names.iter().chain(&[
                header::AUTHORIZATION,
                header::PROXY_AUTHORIZATION,
                header::COOKIE,
                header::HOST,
            ]) {
                given.headers.remove(name);
            }
            let content_type = given.headers.get(header::CONTENT_TYPE);
            let media_type = content_type.and_then(|it| it.to_str().ok()?.split(';').next());
            let was_form = ["application/x-www-form-urlencoded", "multipart/form-data"]
                .iter()
                .any(|form| media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case(form)));
            capture_note = match capture.body_loss.filter(|_| own_body.is_none()) {
                Some(BodyLoss::Misframed(note)) => Some(note),
                Some(BodyLoss::Parsed) if !was_form => Some(
                    "the export keeps only the parsed body, so that is what is sent".to_owned(),
                ),
                Some(BodyLoss::Parsed | BodyLoss::InAnotherFile) => {
                    return Err(Error::new(
                        "CAPTURE lacks the exact body; give it with --body",
                    ));
                }
                None => None,
            };
            own_body.get_or_insert(capture.body);
        }
        given.override_with(input::read_headers(&self.header)?);

        let (mut head, ()) = Request::new(()).into_parts();
        // A query that was captured may be signed, or hold the event's id.
        let captured = given.target().and_then(|it| it.parse::<Uri>().ok());
        head.uri = match captured.filter(|_| target.uri.query().is_none()) {
            Some(captured) => target
                .with_query_of(&captured)
                .parse()
                .context("the capture's query")?,
            None => target.uri,
        };
        head.method = self.method.or(given.method).unwrap_or(Method::POST);
        head.headers = given.headers;
        for name in CONNECTION_HEADERS {
            head.headers.remove(name);
        }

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
        Ok(Sender {
            signer: endpoint.signer(&public_url)?,
            endpoint,
            public_url,
            own_body,
            capture_note,
            is_from_capture: self.file.is_some(),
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
        if let Some(path) = self.endpoint.scheme.summary().id_in_body {
            // A form has no place for it.
            body = payload::with_json_field(&body, path, &id.into()).unwrap_or(body);
        }
        self.with_time(body, time)
    }

    /// The id in the headers that were given.
    pub(crate) fn given_id(&self) -> Option<String> {
        let names = id_headers(&self.endpoint.scheme.summary());
        let line = names.iter().find_map(|name| self.head.headers.get(name))?;
        String::from_utf8(line.as_bytes().to_vec()).ok()
    }

    pub(crate) fn with_time(&self, mut body: Vec<u8>, time: SystemTime) -> Result<Vec<u8>> {
        let summary = self.endpoint.scheme.summary();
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
        const BYTES: HeaderValue = HeaderValue::from_static("application/octet-stream");
        let request = Request::from_parts(self.head.clone(), body);
        let mut signed = signer
            .sign_delivery(request, id, time)
            .context("cannot sign")?;
        if !signed.body().is_empty() {
            signed
                .headers_mut()
                .entry(header::CONTENT_TYPE)
                .or_insert(BYTES);
        }
        Ok(signed.map(Vec::from))
    }

    /// The error says why there was no response.
    pub(crate) fn post(&self, delivery: Delivery) -> std::result::Result<Response, String> {
        let mut response = client::post(delivery, self.timeout)?;
        response.body = self.endpoint.redact_secret(response.body);
        Ok(response)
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
