//! Handles one request to `listen`: reads it, lets the layer answer it, then saves and reports it.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use http::{Extensions, Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use tokio::{sync::Semaphore, task, time};
use tower_webhook::{Reason, Rejection, Verified};

use crate::{
    archive::Archive,
    endpoint::Endpoint,
    input::MAX_BODY_LEN,
    outcome::{Context, Result},
    received::Received,
    report, terminal,
    url::Url,
};

/// Each may hold a body and a diagnosis's copies of it. Further requests wait.
const MAX_CONCURRENT_REQUESTS: usize = 16;

/// The longest that senders wait for a response.
const BODY_DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Receiver {
    endpoint: Endpoint,
    public_url: Option<Url>,
    own_url: Url,
    archive: Option<Archive>,
    permits: Semaphore,
}

impl Receiver {
    pub(super) fn new(
        endpoint: Endpoint,
        public_url: Option<Url>,
        address: SocketAddr,
        archive: Option<Archive>,
    ) -> Result<Self> {
        let own_url = format!("http://{address}").parse().context(address)?;
        // A bad key must fail now, not at the first delivery.
        endpoint.verifier(Some(&own_url))?;
        Ok(Self {
            endpoint,
            public_url,
            own_url,
            archive,
            permits: Semaphore::new(MAX_CONCURRENT_REQUESTS),
        })
    }

    pub(super) async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>> {
        let now = SystemTime::now();
        let _permit = self.permits.acquire().await;
        let (head, body) = request.into_parts();
        // The query is left out, because Meta's holds the verify token.
        let heading = format!(
            "{} {} at {}",
            head.method,
            head.uri.path(),
            unix_seconds(now)
        );
        let body = match read_body(body).await {
            Ok(body) => body,
            Err((status, reason, detail)) => {
                terminal::print([heading, format!("refused: {reason}: {detail}")])?;
                return Ok(plain_response(status, reason.as_str()));
            }
        };
        let url = self.url_for(head.uri.path());
        let received = Received {
            head,
            body,
            url,
            body_loss: None,
            is_query_rebuilt: false,
            now,
            read_at: Instant::now(),
        };
        let response = received
            .respond(self.endpoint.verifier(received.url.as_ref())?)
            .await;

        let (receiver, verdict) = (self.clone(), response.extensions().clone());
        // A diagnosis can take a second, and the disk and the terminal can block.
        let is_kept = task::spawn_blocking(move || receiver.record(heading, &received, &verdict));
        Ok(if is_kept.await.context("the report")?? {
            response.map(Full::new)
        } else {
            plain_response(StatusCode::SERVICE_UNAVAILABLE, "not_saved")
        })
    }

    fn url_for(&self, path: &str) -> Option<Url> {
        let own = || {
            format!("{}{path}", self.own_url.text)
                .parse()
                .ok()
                .filter(|_| path.starts_with('/'))
        };
        let url = self
            .public_url
            .clone()
            .or_else(own)
            .unwrap_or_else(|| self.own_url.clone());
        self.endpoint.scheme.summary().signs_query.then_some(url)
    }

    /// Returns false if the delivery should have been saved and was not.
    fn record(&self, heading: String, received: &Received, verdict: &Extensions) -> Result<bool> {
        let summary = self.endpoint.scheme.summary();
        let mut lines = vec![heading];
        let is_delivery = match (verdict.get::<Verified>(), verdict.get::<Rejection>()) {
            (Some(verified), _) => {
                lines.extend(report::accepted(&self.endpoint, received, verified));
                if self.endpoint.sends_the_secret() && summary.signature_header.is_none() {
                    lines.push(
                        "  note: the body is not shown, since it holds the secret".to_owned(),
                    );
                } else {
                    lines.extend(terminal::excerpt(&received.body));
                }
                true
            }
            (None, Some(rejection)) => {
                lines.extend(report::refused(&self.endpoint, received, rejection));
                // A handshake that needs a fetch is kept, for a person to answer.
                rejection.reason() != Reason::InvalidHandshake || summary.fetches_keys
            }
            (None, None) => {
                lines.push("answered the sender's handshake".to_owned());
                false
            }
        };
        let saved = self
            .archive
            .as_ref()
            .filter(|_| is_delivery)
            .map(|archive| archive.save(received));
        lines.extend(saved.iter().map(|saved| match saved {
            Ok(path) => format!("  saved: {}", path.display()),
            Err(error) => format!("  not saved, so answered with 503: {error}"),
        }));
        terminal::print(lines)?;
        Ok(!matches!(saved, Some(Err(_))))
    }
}

/// Buffers the body here, because the layer would drop a refused one and the diagnosis needs it.
async fn read_body(body: Incoming) -> std::result::Result<Bytes, (StatusCode, Reason, String)> {
    let too_large = || {
        let detail = format!("the body is past the limit of {MAX_BODY_LEN} bytes");
        (StatusCode::PAYLOAD_TOO_LARGE, Reason::BodyTooLarge, detail)
    };
    if body.size_hint().lower() > MAX_BODY_LEN as u64 {
        return Err(too_large());
    }
    match time::timeout(BODY_DEADLINE, Limited::new(body, MAX_BODY_LEN).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err((
            StatusCode::BAD_REQUEST,
            Reason::BodyUnreadable,
            error.to_string(),
        )),
        Err(_) => {
            let detail = format!("the body took more than {} s", BODY_DEADLINE.as_secs());
            Err((StatusCode::REQUEST_TIMEOUT, Reason::BodyTimeout, detail))
        }
    }
}

fn plain_response(status: StatusCode, text: &'static str) -> Response<Full<Bytes>> {
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response
}

/// As `verify --at` takes it.
fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}
