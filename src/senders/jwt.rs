//! Parses and writes JWTs. The preset fixes the algorithm, which prevents algorithm confusion.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::HeaderName;
use serde_json::Value;

use super::{
    encoding::{Encoding, Signature},
    json::Object,
};
use crate::signature::{
    Head, Rejection, Timestamp,
    error::{SignError, cannot_sign},
    headers::invalid,
};

/// A token that has been parsed, and not yet verified.
pub(crate) struct Jwt {
    /// The header and the claims, as they were sent.
    pub(crate) signed: Vec<u8>,
    pub(crate) signature: Signature,
}

impl Jwt {
    /// Splits `token`, and has `read` take what it needs from the header and the claims. Returns
    /// `None` if the token is malformed or is not signed with `algorithm`.
    pub(crate) fn parse<T>(
        token: &[u8],
        algorithm: &str,
        read: impl FnOnce(&Object<'_>, &Object<'_>) -> Option<T>,
    ) -> Option<(Self, T)> {
        let (signed, signature) = token.split_at(memchr::memrchr(b'.', token)?);
        let (header, claims) = signed.split_at(memchr::memchr(b'.', signed)?);
        let [header, claims] =
            [header, &claims[1..]].map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
        let (header, claims) = (header?, claims?);
        let (header, claims) = (Object::parse(&header)?, Object::parse(&claims)?);
        // `crit` names extensions that must be understood, and none is.
        if header.string("alg")? != algorithm || header.raw("crit").is_some() {
            return None;
        }
        let (signed, signature) = (
            signed.to_vec(),
            Encoding::Base64Url.decode(&signature[1..])?,
        );
        Some((Self { signed, signature }, read(&header, &claims)?))
    }

    /// Like [`parse`](Self::parse), for the token in a header, after an optional `Bearer`.
    pub(crate) fn from_header<T>(
        head: &Head<'_>,
        name: &HeaderName,
        algorithm: &str,
        read: impl FnOnce(&Object<'_>, &Object<'_>) -> Option<T>,
    ) -> Result<(Self, T), Rejection> {
        let line = head.header(name)?;
        let token = after_scheme(line, "Bearer ").unwrap_or(line);
        let problem = "is not a JWT with this sender's algorithm and claims";
        Self::parse(token, algorithm, read).ok_or_else(|| invalid(name, problem))
    }

    pub(crate) fn write(
        header: &Value,
        claims: &Value,
        sign: impl FnOnce(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<String, SignError> {
        let signed = [header, claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature = sign(signed.as_bytes()).ok_or_else(cannot_sign)?;
        Ok(format!(
            "{signed}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(signature)
        ))
    }
}

/// A claim such as `exp`, in whole seconds.
pub(crate) fn time_claim(claims: &Object<'_>, name: &str) -> Option<Timestamp> {
    claims.raw(name)?.parse().ok().map(Timestamp::from_seconds)
}

/// The credentials in an `Authorization` header. HTTP lets their scheme be in any case.
pub(crate) fn after_scheme<'a>(line: &'a [u8], scheme: &str) -> Option<&'a [u8]> {
    let (start, rest) = line.split_at_checked(scheme.len())?;
    start
        .eq_ignore_ascii_case(scheme.as_bytes())
        .then(|| rest.trim_ascii())
}
