//! A delivery as it arrived.

use std::{
    convert::Infallible,
    time::{Instant, SystemTime},
};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::{Verified, Verifier, VerifyWebhookLayer, middleware::BufferedBody};

use crate::{capture::BodyLoss, input::MAX_BODY_LEN, url::Url};

pub(crate) struct Received {
    pub(crate) head: Parts,
    pub(crate) body: Bytes,
    /// The URL that the sender called, as far as it is known.
    pub(crate) url: Option<Url>,
    /// Set if the capture shows that `body` may not be the bytes that were sent.
    pub(crate) body_loss: Option<BodyLoss>,
    /// The capture kept the query's fields, and not its text.
    pub(crate) is_query_rebuilt: bool,
    /// The verifier's clock.
    pub(crate) now: SystemTime,
    /// When its last byte was read. A diagnosis's time limit counts from then.
    pub(crate) read_at: Instant,
}

impl Received {
    /// Sets the clock of `verifier` to the time of arrival.
    pub(crate) fn with_arrival_clock(&self, verifier: Verifier) -> Verifier {
        let now = self.now;
        verifier.clock(move || now)
    }

    /// What the layer answers. That has the `Verified` or the `Rejection` in its extensions, and neither
    /// for a handshake.
    pub(crate) async fn respond(&self, verifier: Verifier) -> Response<Bytes> {
        let layer = VerifyWebhookLayer::new(self.with_arrival_clock(verifier));
        let service = layer
            .max_body_size(MAX_BODY_LEN)
            .layer(service_fn(acknowledge));
        let request = Request::from_parts(self.head.clone(), BufferedBody::from(self.body.clone()));
        let Ok(response) = service.oneshot(request).await;
        let (head, body) = response.into_parts();
        let Ok(body) = body.collect().await;
        Response::from_parts(head, body.to_bytes())
    }
}

async fn acknowledge(request: Request<BufferedBody>) -> Result<Response<BufferedBody>, Infallible> {
    let verified = request.extensions().get::<Verified>();
    let mut response = verified.map(Verified::acknowledgement).unwrap_or_default();
    *response.extensions_mut() = request.into_parts().0.extensions;
    Ok(response.map(BufferedBody::from))
}
