//! Bodies that arrive as a test directs.

use std::io;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};

pub(crate) type TestBody = UnsyncBoxBody<Bytes, io::Error>;

pub(crate) fn streamed(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> TestBody {
    StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync()
}

/// Frames of `size` bytes, always ready and of no declared length.
pub(crate) fn in_frames(bytes: impl AsRef<[u8]>, size: usize) -> TestBody {
    let chunks: Vec<_> = bytes
        .as_ref()
        .chunks(size)
        .map(Bytes::copy_from_slice)
        .map(Ok)
        .collect();
    streamed(stream::iter(chunks))
}

/// One frame, and then nothing for ever.
pub(crate) fn stalling_after(bytes: impl Into<Bytes>) -> TestBody {
    streamed(stream::iter([Ok(bytes.into())]).chain(stream::pending()))
}

/// Frames of `size` bytes, a few milliseconds apart.
pub(crate) fn paced(body: impl AsRef<[u8]>, size: usize) -> TestBody {
    let frames: Vec<_> = body
        .as_ref()
        .chunks(size)
        .map(Bytes::copy_from_slice)
        .collect();
    streamed(stream::iter(frames).then(|frame| async {
        tokio::time::sleep(std::time::Duration::from_millis(3)).await;
        Ok(frame)
    }))
}
