//! Diagnoses a body that was compressed after it was signed.

use std::io;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::header;

use super::alteration::Alteration;
use crate::{
    diagnosis::{case::Case, finding::Finding},
    input::{MAX_BODY_LEN, read_to_end},
};

const DECOMPRESS: &str =
    "decompress the body before the check, or have the sender sign the bytes that it sends";

pub(super) const ALTERATIONS: &[Alteration] = &[
    Alteration::new(
        "the body is compressed (gzip), and the sender signed it uncompressed",
        |body| Some(gunzip(body).ok()?.into()),
    )
    .with_fix(DECOMPRESS),
    Alteration::new(
        "the body is compressed (deflate), and the sender signed it uncompressed",
        |body| Some(inflate(body).ok()?.into()),
    )
    .with_fix(DECOMPRESS),
];

/// A compressed body that could not be tried uncompressed.
pub(crate) fn unreadable_compression(case: &Case<'_>) -> Option<Finding> {
    let body = &case.received.body[..];
    let error = match body {
        [0x1f, 0x8b, ..] => gunzip(body).err()?,
        _ => inflate(body).err()?,
    };
    let coding = case.received.head.headers.get(header::CONTENT_ENCODING);
    let text = if error.kind() == io::ErrorKind::FileTooLarge {
        format!("the body is compressed, and could not be tried uncompressed: {error}")
    } else if coding.is_some_and(|coding| coding != "identity") {
        "content-encoding says that the body is compressed, but it is not whole gzip or deflate, \
         so its other form could not be tried"
            .to_owned()
    } else {
        return None;
    };
    Some(Finding::unknown(
        text,
        "verify the body in the form that the sender signed; if this is that form, compare the secret with the sender's",
    ))
}

fn gunzip(body: &[u8]) -> io::Result<Vec<u8>> {
    // An editor adds a final newline, and gzip within the limit never ends in one.
    read_to_end(MultiGzDecoder::new(body.trim_ascii_end()), MAX_BODY_LEN)
}

fn inflate(body: &[u8]) -> io::Result<Vec<u8>> {
    read_to_end(ZlibDecoder::new(body), MAX_BODY_LEN)
}
