//! Decides whether a handler's response is a success, in HTTP, gRPC and gRPC-Web.

use std::pin::Pin;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::Response;
use http_body::{Body, Frame};
use http_body_util::BodyExt;

use crate::{
    Reason, Rejection,
    middleware::{
        ResponseBody,
        response::{GRPC_STATUS, grpc_content_type},
    },
};

/// The most of a response that is buffered: four times the largest message that gRPC clients
/// accept.
const MAX_RESPONSE_LEN: usize = 16 * 1024 * 1024;

/// The handler's response body, of which some frames may have been read ahead.
pub(super) type HeldBody<B> = ResponseBody<Pin<Box<B>>>;

pub(super) struct Outcome<B> {
    pub(super) response: Result<Response<HeldBody<B>>, Rejection>,
    pub(super) succeeded: bool,
}

impl<B: Body<Data = Bytes>> Outcome<B> {
    /// Buffers a 2xx to its end first. A body that fails makes the sender retry, and a gRPC failure
    /// is an HTTP 200 whose status may come last.
    pub(super) async fn of(response: Response<B>) -> Self {
        let (head, body) = response.into_parts();
        let mut body = ResponseBody::inner(Box::pin(body));
        let is_whole = match head.status.is_success() {
            true => read_ahead(&mut body).await,
            false => Ok(false),
        };
        let succeeded = is_whole == Ok(true)
            && match (
                head.headers.get(GRPC_STATUS),
                grpc_content_type(&head.headers),
            ) {
                (Some(status), _) => status == "0",
                (None, Some(content_type)) => ends_with_ok(&body, content_type),
                (None, None) => true,
            };
        Self {
            response: is_whole.map(|_| Response::from_parts(head, body)),
            succeeded,
        }
    }
}

/// Buffers the body. Returns whether it ended within the limit.
async fn read_ahead<B: Body<Data = Bytes>>(body: &mut HeldBody<B>) -> Result<bool, Rejection> {
    let mut len = 0;
    while let Some(rest) = &mut body.rest {
        let Some(frame) = rest.frame().await else {
            body.rest = None;
            break;
        };
        // Nothing has gone out yet, and some senders take a 2xx for success whatever follows it.
        let note = "the body of the handler's response failed";
        let frame = frame.map_err(|_| Rejection::new(Reason::HandlerFailed, note))?;
        // Each frame counts too, so that endless empty frames reach the limit.
        len += frame.data_ref().map_or(0, Bytes::len) + size_of::<Frame<Bytes>>();
        body.frames.push_back(frame);
        if len > MAX_RESPONSE_LEN {
            tracing::warn!(
                target: "tower_webhook",
                "the response has over {MAX_RESPONSE_LEN} bytes, so it does not count as done"
            );
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether a buffered gRPC response ends with `grpc-status: 0`.
fn ends_with_ok<B>(body: &HeldBody<B>, content_type: &str) -> bool {
    let frames = || body.frames.iter();
    if let Some(trailers) = frames().find_map(Frame::trailers_ref) {
        return trailers
            .get(GRPC_STATUS)
            .is_some_and(|status| status == "0");
    }
    let data: Vec<u8> = frames()
        .filter_map(Frame::data_ref)
        .flatten()
        .copied()
        .collect();
    match content_type {
        "application/grpc-web" => web_status_is_ok(&data),
        // Padding may follow any message, so each group of four is decoded alone.
        "application/grpc-web-text" => {
            let mut decoded = Vec::new();
            data.chunks(4)
                .all(|group| BASE64_STANDARD.decode_vec(group, &mut decoded).is_ok())
                && web_status_is_ok(&decoded)
        }
        _ => false,
    }
}

/// gRPC-Web sends its trailers as a last message, marked by the top bit of its flags.
fn web_status_is_ok(mut data: &[u8]) -> bool {
    while let Some(([flags, len @ ..], rest)) = data.split_first_chunk::<5>() {
        let Some((message, rest)) = rest.split_at_checked(u32::from_be_bytes(*len) as usize) else {
            break;
        };
        if flags & 0x80 != 0 {
            return message
                .split(|&byte| byte == b'\n')
                .filter_map(|line| line.strip_prefix(b"grpc-status:"))
                .any(|status| status.trim_ascii() == b"0");
        }
        data = rest;
    }
    false
}
