//! Any frames and declared length: the handler gets the signed bytes, or the reason is the right one.

#![no_main]

use std::{convert::Infallible, time::SystemTime};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::StreamBody;
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::{
    Key, Rejection, Signer, Verifier, VerifyWebhookLayer, middleware::BufferedBody,
};

libfuzzer_sys::fuzz_target!(|input: (u16, Option<u64>, bool, Vec<Option<&[u8]>>)| {
    let (cap, declared, fails, chunks) = input;
    let body: Vec<u8> = chunks
        .iter()
        .flatten()
        .copied()
        .flatten()
        .copied()
        .collect();
    let frames = chunks.iter().map(|chunk| match chunk {
        Some(data) => Ok(Frame::data(Bytes::copy_from_slice(data))),
        None => Ok(Frame::trailers(Default::default())),
    });
    let frames = futures_util::stream::iter(frames.chain(fails.then_some(Err(()))));
    let mut request = Request::new(StreamBody::new(frames));
    *request.headers_mut() = Signer::new(Key::raw("key"))
        .unwrap()
        .sign("msg_1", SystemTime::now(), &body)
        .unwrap();
    request
        .headers_mut()
        .extend(declared.map(|len| (http::header::CONTENT_LENGTH, len.into())));

    let handler = service_fn(async |request: Request<BufferedBody>| {
        assert_eq!(request.into_body().into_bytes(), body);
        Ok::<_, Infallible>(Response::new(()))
    });
    let layer =
        VerifyWebhookLayer::new(Verifier::new(Key::raw("key")).unwrap()).max_body_size(cap.into());
    let response = futures_executor::block_on(layer.layer(handler).oneshot(request)).unwrap();

    let too_large = declared.unwrap_or(0).max(body.len() as u64) > cap.into();
    let expected = too_large
        .then_some("body_too_large")
        .or(fails.then_some("body_unreadable"));
    assert_eq!(
        response
            .extensions()
            .get::<Rejection>()
            .map(|rejection| rejection.reason().as_str()),
        expected
    );
});
