//! Verifies a delivery by its description.

use std::borrow::Cow;

use http::HeaderName;
use smallvec::SmallVec;

use super::{Declared, stem};
use crate::{
    scheme::{
        Answer, Handshake, Head, Match, Payload, Proof, Sender, Timestamp,
        error::ConfigError,
        headers::{self, Field, invalid, invalid_timestamp},
        key::{Key, Role},
        proof::Id,
        rejection::{Reason, Rejection},
    },
    senders::{
        crypto::algorithm::{Message, PreparedKey},
        description::TimePlace,
        encoding::Signature,
        json,
        list::SignatureList,
        template::Values,
    },
};

/// A request's headers, parsed.
#[derive(Default)]
pub(crate) struct Signed {
    pub(crate) signatures: SmallVec<[Signature; 1]>,
    id: Id,
    /// As it was sent, which is how it was signed.
    timestamp: SmallVec<[u8; 32]>,
    time: Option<Timestamp>,
}

impl Sender for Declared {
    type Key = PreparedKey;
    type Pending = Signed;

    fn read_key(&self, key: &Key) -> Result<Vec<PreparedKey>, ConfigError> {
        self.prepare(key, Role::Verify)
    }

    #[inline]
    fn read_head(&self, head: &Head<'_>) -> Result<Signed, Rejection> {
        let is_numbered = self.description().list == SignatureList::NumberedHeaders;
        let required = [!is_numbered, self.signs_id, self.signs_timestamp];
        let (names, [mut signatures, id, timestamp]) =
            headers::find_family(head.headers, &self.families, required)?;
        let [Some(signature_name), id_name, timestamp_name] = names else {
            return Err(Rejection::no_match());
        };
        let mut signed = Signed::default();

        let timestamp_entry = if is_numbered {
            let stem = stem(signature_name);
            let lines = || {
                head.headers
                    .iter()
                    .filter(|(name, _)| name.as_str().starts_with(stem))
            };
            signatures = Field::default();
            lines().for_each(|(_, line)| signatures.add(line));
            signatures.check_len(signature_name)?;
            self.read_entries(
                signature_name,
                lines().map(|(_, line)| line.as_bytes()),
                &mut signed,
            )?
        } else {
            signatures.check_len(signature_name)?;
            let lines = signatures.lines(head.headers, signature_name);
            self.read_entries(signature_name, lines, &mut signed)?
        };

        match id_name {
            Some(name) if self.signs_id => {
                let id = id.single(name)?;
                self.check_id(id)
                    .map_err(|problem| invalid(name, problem))?;
                signed.id.extend_from_slice(id);
            }
            // An unsigned id is only reported, so a bad one costs the id and not the delivery.
            Some(name) => signed
                .id
                .extend_from_slice(id.single(name).unwrap_or_default()),
            None => {}
        }

        let (name, text, format) = match (&self.description().time, timestamp_name) {
            (Some((_, format)), Some(name)) => (name, timestamp.single(name), format),
            (Some((TimePlace::Entry(_), format)), _) => (signature_name, timestamp_entry, format),
            _ => return Ok(signed),
        };
        signed.time = text.as_ref().ok().and_then(|text| format.parse(text));
        if self.signs_timestamp {
            signed.timestamp.extend_from_slice(text?);
            head.check_time(signed.time.ok_or_else(|| invalid_timestamp(name))?)?;
        }
        Ok(signed)
    }

    #[inline]
    fn read_body(&self, _: &mut Signed, head: &Head<'_>, body: &[u8]) -> Result<(), Rejection> {
        let checked = self.guard.check_rest(head.method(), &self.url(head)?, body);
        checked.map_err(|note| Rejection::new(Reason::NoMatchingSignature, note))
    }

    #[inline]
    async fn check(
        &self,
        signed: &Signed,
        key: &PreparedKey,
        head: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let outcome = self
            .check_at(&self.url(head)?, signed, key, head, body)
            .await;
        match self.url_with_final_slash(head) {
            Some(url) if outcome.is_err() => self.check_at(&url, signed, key, head, body).await,
            _ => outcome,
        }
    }

    #[inline]
    fn finish(&self, signed: &Signed, _: &Head<'_>, body: &[u8]) -> Result<Proof, Rejection> {
        let mut proof = Proof::new(self.description().coverage);
        (proof.id_is_signed, proof.time_is_signed) = (self.signs_id, self.signs_timestamp);
        (proof.time, proof.query_is_signed) = (signed.time, self.signs_url);
        proof.id.extend_from_slice(&signed.id);
        // A time in the body is read only now, so that a stranger's JSON is never parsed.
        let Some((TimePlace::Body(path), format)) = self.description().time else {
            return Ok(proof);
        };
        let time = json::text_near_end(body, path).and_then(|text| format.parse(text.as_bytes()));
        let invalid = || {
            Rejection::new(
                Reason::InvalidTimestamp,
                format!("the body has no valid {path}"),
            )
        };
        Ok(proof.signed_time(time.ok_or_else(invalid)?))
    }

    fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        self.preset.may_be_handshake(head)
    }

    #[inline]
    fn handshake(&self, request: &Handshake<'_, Self>) -> Option<Answer> {
        self.preset.answer(request)
    }
}

impl Declared {
    /// Decodes the signatures, and returns the timestamp that is among them.
    #[inline]
    fn read_entries<'a>(
        &self,
        name: &HeaderName,
        lines: impl Iterator<Item = &'a [u8]>,
        signed: &mut Signed,
    ) -> Result<Result<&'a [u8], Rejection>, Rejection> {
        let description = self.description();
        let (mut timestamp, mut timestamps_differ) = (None, false);
        let entry_len = |line: &[u8]| description.list.entry_len(line);
        headers::for_each_entry(name, lines, entry_len, |entry| {
            if let Some((TimePlace::Entry(prefix), _)) = &description.time
                && let Some(text) = after_prefix(entry, prefix)
            {
                timestamps_differ |= *timestamp.get_or_insert(text) != text;
            } else if let Some(text) = after_prefix(entry, &description.prefix) {
                signed.signatures.extend(description.encoding.decode(text));
            }
        })?;
        Ok(match timestamps_differ {
            true => Err(invalid(name, "has timestamps that differ")),
            false => Ok(timestamp.unwrap_or_default()),
        })
    }

    #[inline]
    pub(super) fn check_id(&self, id: &[u8]) -> Result<(), &'static str> {
        headers::check_id(id).and_then(|()| self.guard.check_id(id))
    }

    /// The URL that the sender called, or nothing if it is not signed.
    #[inline]
    pub(crate) fn url(&self, head: &Head<'_>) -> Result<Cow<'_, str>, Rejection> {
        self.public_url
            .as_ref()
            .map_or(Ok("".into()), |url| url.resolve(head.uri()))
    }

    #[inline]
    pub(crate) fn url_with_final_slash(&self, head: &Head<'_>) -> Option<Cow<'_, str>> {
        self.public_url.as_ref()?.with_final_slash(head.uri())
    }

    pub(crate) async fn check_at_any(
        &self,
        urls: &[String],
        signed: &Signed,
        key: &PreparedKey,
        head: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        for url in urls {
            if let Ok(matched) = self.check_at(url, signed, key, head, body).await {
                return Ok(matched);
            }
        }
        Err(Rejection::no_match())
    }

    /// Checks the signatures as if they were made for `url`.
    #[inline]
    pub(crate) async fn check_at(
        &self,
        url: &str,
        signed: &Signed,
        key: &PreparedKey,
        head: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let values = Values {
            id: &signed.id,
            timestamp: &signed.timestamp,
            method: head.method().as_str(),
            url,
        };
        let template = &self.description().template;
        let (start, end) = (
            values.fill(&template.before_body),
            values.fill(&template.after_body),
        );
        key.check(
            Message {
                start: &start,
                body,
                end: &end,
            },
            &signed.signatures,
        )
        .await
    }
}

/// Prefixes are short or empty, and for those a call to `memcmp` costs more than this loop.
#[inline]
fn after_prefix<'a>(entry: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let rest = entry.get(prefix.len()..).filter(|rest| !rest.is_empty())?;
    prefix
        .bytes()
        .zip(entry)
        .all(|(ours, theirs)| ours == *theirs)
        .then_some(rest)
}
