//! What the handler gets.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, Full, StreamBody};
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::{SignWebhookLayer, Verifier, VerifyWebhookLayer, middleware::BufferedBody};

use crate::support::{body::*, *};

#[tokio::test]
async fn any_split_into_frames_returns_the_same_verdict_and_bytes() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..300 {
        let body: Bytes = (0..rng.usize(..600)).map(|_| rng.u8(..)).collect();
        let (mut rest, mut frames, longest) = (body.clone(), Vec::new(), rng.usize(1..300));
        while !rest.is_empty() {
            frames.push(rest.split_to(rng.usize(..=longest).min(rest.len())));
        }
        let pauses = rng.bool();
        let frames = streamed(stream::iter(frames).then(move |frame| async move {
            if pauses {
                tokio::task::yield_now().await;
            }
            Ok(frame)
        }));
        let honest = rng.bool();
        let response = send(
            &layer(),
            signed(if honest { &body[..] } else { b"other" }).map(|_| frames),
        )
        .await;
        assert_eq!(
            response.body(),
            if honest {
                &body[..]
            } else {
                b"no_matching_signature"
            }
        );
    }
}

#[tokio::test]
async fn a_body_of_one_frame_is_not_copied() {
    let body = Bytes::from(vec![7; 500]);
    let response = send(&layer(), signed(&body).map(|_| Full::new(body.clone()))).await;
    assert_eq!(response.body().as_ptr(), body.as_ptr());
}

/// Those buffers are far larger than a tiny frame, and the memory budget cannot see them.
#[tokio::test]
async fn a_stalled_upload_does_not_keep_the_servers_read_buffers() {
    let read_buffer: Arc<[u8]> = Arc::from([7]);
    let frames = [(); 3].map(|()| Ok(Bytes::from_owner(read_buffer.clone())));
    let request = signed("").map(|_| streamed(stream::iter(frames).chain(stream::pending())));
    let layer = layer();
    let mut pending = Box::pin(send(&layer, request));
    assert!(futures_util::poll!(&mut pending).is_pending());
    assert_eq!(Arc::strong_count(&read_buffer), 1);
}

#[tokio::test]
async fn the_body_has_its_exact_size_and_no_trailers() {
    let trailers = HeaderMap::from_iter([(http::header::ETAG, "unsigned".parse().unwrap())]);
    let frames =
        [Frame::data(Bytes::from("{}")), Frame::trailers(trailers)].map(Ok::<_, Infallible>);
    let handler = service_fn(async |request: Request<BufferedBody>| {
        assert_eq!(
            (
                request.body().size_hint().exact(),
                request.body().is_end_stream()
            ),
            (Some(2), false)
        );
        assert_eq!(format!("{:?}", request.body()), "BufferedBody { len: 2 }");
        let body = request.into_body().collect().await?;
        assert!(body.trailers().is_none());
        Ok::<_, Infallible>(Response::new(Full::new(body.to_bytes())))
    });
    let response = layer()
        .layer(handler)
        .oneshot(signed("{}").map(|_| StreamBody::new(stream::iter(frames))))
        .await
        .unwrap();
    assert_eq!(
        (
            response.body().size_hint().exact(),
            response.body().is_end_stream()
        ),
        (Some(2), false)
    );
    assert_eq!(collected(response).await.body(), "{}");
}

#[tokio::test]
async fn freshness_is_judged_on_arrival() {
    let seconds = std::sync::atomic::AtomicU64::new(0);
    let racing_clock = move || at(seconds.fetch_add(1000, std::sync::atomic::Ordering::Relaxed));
    let mut request = Request::new(in_frames([7; 200], 1));
    *request.headers_mut() = signer().sign("msg_1", at(0), [7; 200]).unwrap();
    assert_eq!(
        send(
            &VerifyWebhookLayer::new(verifier().clock(racing_clock)),
            request
        )
        .await
        .status(),
        200
    );
}

#[tokio::test]
async fn the_signing_layer_keeps_a_given_id_and_otherwise_makes_one() {
    let receiver = VerifyWebhookLayer::new(Verifier::new(SECRET).unwrap()).layer(service_fn(echo));
    let client = SignWebhookLayer::new(signer()).layer(receiver);
    let id_of = async |request| {
        let response = collected(client.clone().oneshot(request).await.unwrap()).await;
        assert_eq!(response.body(), "in pieces");
        handled(&response).unwrap().id().unwrap().to_owned()
    };
    let request = || Request::new(in_frames("in pieces", 2));
    assert_eq!(
        id_of(with_header(request(), "webhook-id", "again")).await,
        "again"
    );
    assert_ne!(id_of(request()).await, id_of(request()).await);
    assert!(
        client
            .oneshot(with_header(request(), "webhook-id", "a.1800000000"))
            .await
            .is_err()
    );
}

#[test]
fn an_empty_body_says_that_it_has_ended() {
    assert!(BufferedBody::default().is_end_stream());
    assert!(tower_webhook::middleware::ResponseBody::<Full<Bytes>>::default().is_end_stream());
}

#[cfg(feature = "senders")]
#[tokio::test]
async fn the_signing_layer_keeps_an_id_in_a_presets_own_header() {
    let (signer, verifier) = presets::ends_of(tower_webhook::senders::github());
    let receiver = VerifyWebhookLayer::new(verifier).layer(service_fn(echo));
    let client = SignWebhookLayer::new(signer).layer(receiver);
    let request = with_header(Request::new("{}".to_owned()), "x-github-delivery", "again");
    let response = collected(client.oneshot(request).await.unwrap()).await;
    assert_eq!(handled(&response).unwrap().id(), Some("again"));
}
