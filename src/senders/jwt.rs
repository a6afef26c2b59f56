//! Parses and writes JWTs. The preset fixes the algorithm, which prevents algorithm confusion.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::HeaderName;
use serde_json::Value;

use super::{
    encoding::{Encoding, Signature},
    json::Object,
};
use crate::signature::{
    Head, Reason, Rejection, Timestamp,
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
    /// Splits `token`, and has `read` take what it needs from the header and the claims. `malformed`
    /// gets a problem that completes "the token", if that is no JWT or is not signed with `algorithm`.
    pub(crate) fn parse<T>(
        token: &[u8],
        algorithm: &str,
        malformed: impl Fn(&'static str) -> Rejection,
        read: impl FnOnce(&Object<'_>, &Object<'_>) -> Result<T, Rejection>,
    ) -> Result<(Self, T), Rejection> {
        let split = || {
            let (signed, signature) = token.split_at(memchr::memrchr(b'.', token)?);
            let (header, claims) = signed.split_at(memchr::memchr(b'.', signed)?);
            let [header, claims] =
                [header, &claims[1..]].map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
            let signature = Encoding::Base64Url.decode(&signature[1..])?;
            let signed = signed.to_vec();
            Some((Self { signed, signature }, header?, claims?))
        };
        let (jwt, header, claims) =
            split().ok_or_else(|| malformed("is not a JWT: three parts in URL-safe base64"))?;
        let (Some(header), Some(claims)) = (Object::parse(&header), Object::parse(&claims)) else {
            return Err(malformed(
                "is a JWT whose JSON is malformed or repeats a field",
            ));
        };
        // `crit` names extensions that must be understood, and none is.
        if header.string("alg").as_deref() != Some(algorithm) || header.raw("crit").is_some() {
            return Err(malformed(
                "is a JWT with another algorithm than this sender's",
            ));
        }
        Ok((jwt, read(&header, &claims)?))
    }

    /// Like [`parse`](Self::parse), for the token in a header, after an optional `Bearer`.
    pub(crate) fn from_header<T>(
        head: &Head<'_>,
        name: &HeaderName,
        algorithm: &str,
        read: impl FnOnce(&Object<'_>, &Object<'_>) -> Result<T, Rejection>,
    ) -> Result<(Self, T), Rejection> {
        let line = head.header(name)?;
        let token = after_scheme(line, "Bearer ").unwrap_or(line);
        Self::parse(token, algorithm, |problem| invalid(name, problem), read)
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

/// Takes what was read from a claim that the token in a header must have.
pub(crate) fn required<T>(name: &str, value: Option<T>) -> Result<T, Rejection> {
    let note = || format!("the token has no valid {name}");
    value.ok_or_else(|| Rejection::new(Reason::InvalidHeaders, note()))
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
