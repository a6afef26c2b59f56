//! One GET through the user's service, bounded in size and time.

use std::{future::poll_fn, io, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::{Either, select};
use http::{Request, Response, StatusCode, header};
use http_body::Body;
use http_body_util::{BodyExt, Limited};
use tower_service::Service;

use crate::{
    deadline::Deadline, limits::MAX_FETCHED_KEY_LEN, middleware::BufferedBody, signature::BoxFuture,
};

/// Well below the 10 to 15 s that these senders wait for a response.
const TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT_STEPS: u32 = 50;

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

type SendRequest = dyn Fn(Request<BufferedBody>) -> BoxFuture<'static, Result<Response<Bytes>, BoxError>>
    + Send
    + Sync;

#[derive(Clone)]
pub(crate) struct Client(Arc<SendRequest>);

pub(crate) struct Fetched {
    pub(super) body: Bytes,
    pub(super) max_age: Option<Duration>,
}

impl Client {
    pub(super) fn new<S, B>(service: S) -> Self
    where
        S: Service<Request<BufferedBody>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: Body<Data: Send, Error: Into<BoxError>> + Send,
    {
        Self(Arc::new(move |request| {
            let mut service = service.clone();
            Box::pin(async move {
                poll_fn(|cx| service.poll_ready(cx))
                    .await
                    .map_err(Into::into)?;
                let response = service.call(request).await.map_err(Into::into)?;
                read_body(response).await
            })
        }))
    }

    /// Fails on any status but 200, so no redirect is followed.
    pub(crate) async fn get(&self, url: &str) -> Result<Fetched, String> {
        let request = Request::get(url)
            // GitHub's API refuses a request without one.
            .header(header::USER_AGENT, "tower-webhook")
            .body(BufferedBody::default())
            .map_err(|_| "the URL is malformed")?;
        let response = match select(self.0(request), pin!(timeout())).await {
            Either::Left((response, _)) => response.map_err(|error| with_causes(&*error))?,
            Either::Right((Ok(()), _)) => return Err(format!("no response within {TIMEOUT:?}")),
            Either::Right((Err(error), _)) => {
                return Err(format!("cannot start the timer: {error}"));
            }
        };
        if response.status() != StatusCode::OK {
            return Err(format!("the response was {}", response.status()));
        }
        let directives = response
            .headers()
            .get(header::CACHE_CONTROL)
            .and_then(|it| it.to_str().ok());
        let mut directives = directives.unwrap_or_default().split(',');
        let max_age = directives.find_map(|it| it.trim().strip_prefix("max-age=")?.parse().ok());
        Ok(Fetched {
            max_age: max_age.map(Duration::from_secs),
            body: response.into_body(),
        })
    }
}

/// Waits in steps, so that the time for which nothing polls a kept fetch counts as only one of them.
async fn timeout() -> io::Result<()> {
    for _ in 0..TIMEOUT_STEPS {
        let mut deadline = Deadline::default();
        poll_fn(|cx| deadline.poll(TIMEOUT / TIMEOUT_STEPS, cx)).await?;
    }
    Ok(())
}

/// Buffers a response's body, and fails past [`MAX_FETCHED_KEY_LEN`].
pub(super) async fn read_body(
    response: Response<impl Body<Error: Into<BoxError>>>,
) -> Result<Response<Bytes>, BoxError> {
    let (head, body) = response.into_parts();
    let body = Limited::new(body, MAX_FETCHED_KEY_LEN).collect().await?;
    Ok(Response::from_parts(head, body.to_bytes()))
}

/// A client's own message is often just "client error".
fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// Whether `url` is exactly `start`, a plain name and `end`. Comparing text leaves no room for a
/// URL parser to find another host in it.
#[cfg(feature = "rsa")]
pub(crate) fn is_key_url(url: &str, start: &[&str], end: &str) -> bool {
    let name = start
        .iter()
        .try_fold(url, |rest, part| rest.strip_prefix(part))
        .and_then(|it| it.strip_suffix(end));
    name.is_some_and(|name| {
        (1..=128).contains(&name.len())
            && name
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || it == b'-')
    })
}
