//! Verifies a delivery by its description.

use std::borrow::Cow;

use http::HeaderName;
use tinyvec::TinyVec;

use super::{Described, HandshakeRequest};
use crate::{
    senders::{
        crypto::algorithm::PreparedKey,
        encoding::Signature,
        json,
        list::SignatureList,
        setting::{self, Setting, wrong_account},
        template::{Message, Values},
    },
    signature::{
        Handshake, HandshakeResponse, Head, Match, Payload, Proof, Reason, Rejection, Sender,
        Timestamp,
        error::ConfigError,
        headers::{self, HeaderLines, invalid, invalid_timestamp},
        key::{Key, Role},
        proof::Id,
    },
};

/// No algorithm's signature is shorter than HMAC-SHA1's. Without this bound, a list of tiny entries
/// would take many times its own size in memory.
const MIN_SIGNATURE_LEN: usize = 20;

/// A request's headers, parsed.
pub(crate) struct Signed {
    /// Decoded. Malformed ones are left out.
    signatures: TinyVec<[Signature; 1]>,
    id: Id,
    /// As it was sent, which is how it was signed.
    timestamp: TinyVec<[u8; 32]>,
    time: Option<Timestamp>,
}

impl Sender for Described {
    type Key = PreparedKey;
    type Pending = Signed;

    fn read_key(&self, key: &Key) -> Result<Vec<PreparedKey>, ConfigError> {
        self.prepare(key, Role::Verify)
    }

    #[inline(always)]
    fn read_head(&self, head: &Head<'_>) -> Result<Signed, Rejection> {
        let spans_headers = self.summary().signature_list.spans_headers();
        let required = [
            !spans_headers,
            self.signs_id,
            self.signs_timestamp && self.summary().timestamp_header.is_some(),
        ];
        let (names, [signatures, id, timestamp]) =
            headers::find(head.headers, &self.headers, required)?;
        let [Some(signature_name), id_name, timestamp_name] = names else {
            return Err(Rejection::no_match());
        };

        let (description, summary) = (&self.description, self.summary());
        let separator = summary.signature_list.line_separator();
        let list = match spans_headers {
            true => spanned_lines(head, summary.signature_list, signature_name, separator)?,
            false => signatures.joined(head.headers, signature_name, separator)?,
        };
        headers::check_count(signature_name, &list, self.entries(&list, ""))?;

        let id = match id_name {
            Some(name) if self.signs_id => {
                let id = id.single(name)?;
                self.check_id(id)
                    .map_err(|problem| invalid(name, problem))?;
                id
            }
            // An unsigned id is only reported, so a bad one costs the id and not the delivery.
            _ => id.unambiguous().unwrap_or_default(),
        };

        let (name, text) = match (timestamp_name, &description.timestamp_entry) {
            (None, Some(prefix)) => {
                let mut times = self.entries(&list, prefix);
                let first = times.next().unwrap_or_default();
                (
                    signature_name,
                    times.all(|time| time == first).then_some(first),
                )
            }
            (name, _) => (
                name.as_ref().unwrap_or(signature_name),
                timestamp.unambiguous(),
            ),
        };
        let time = text
            .zip(summary.timestamp_format)
            .and_then(|(text, format)| match format.parse(text) {
                None if description.assumes_utc => format.parse(&[text, b"Z"].concat()),
                time => time,
            });
        if self.signs_timestamp {
            text.ok_or_else(|| invalid(name, "has timestamps that differ"))?;
            head.check_timestamp(time.ok_or_else(|| invalid_timestamp(name))?)?;
        }
        let timestamp = TinyVec::from(text.filter(|_| time.is_some()).unwrap_or_default());
        let mut signatures = TinyVec::new();
        for text in self.entries(&list, &summary.signature_prefix) {
            match summary.encoding.decode(text) {
                Some(bytes) if bytes.len() >= MIN_SIGNATURE_LEN => signatures.push(bytes),
                _ => {}
            }
        }
        Ok(Signed {
            signatures,
            id: Id::from(id),
            timestamp,
            time,
        })
    }

    #[inline(always)]
    fn read_body(&self, _: &mut Signed, head: &Head<'_>, body: &[u8]) -> Result<(), Rejection> {
        if self.guard.checks_only_the_id() {
            return Ok(());
        }
        let checked = self.guard.check_rest(head.method(), &self.url(head)?, body);
        checked.map_err(|note| Rejection::new(Reason::NoMatchingSignature, note))
    }

    fn claimed_id<'h>(&self, head: &Head<'h>) -> Option<&'h [u8]> {
        headers::claimed_id(head.headers, &self.headers)
    }

    fn copies_body(&self, key: &PreparedKey) -> bool {
        key.joins_message()
    }

    #[inline]
    async fn check(
        &self,
        signed: &Signed,
        key: &PreparedKey,
        head: &Head<'_>,
        body: Payload<'_>,
    ) -> Result<Match, Rejection> {
        let url = self.url(head)?;
        if let Some(outcome) = self.check_now(&url, signed, key, head, body) {
            return outcome;
        }
        match self.check_at(&url, signed, key, head, body).await {
            Err(rejection) => match self.url_with_final_slash(head) {
                Some(url) => self.check_at(&url, signed, key, head, body).await,
                None => Err(rejection),
            },
            matched => matched,
        }
    }

    #[inline(always)]
    fn finish<'a>(
        &self,
        signed: &'a Signed,
        _: &Head<'_>,
        body: &[u8],
    ) -> Result<Proof<'a>, Rejection> {
        let summary = self.summary();
        let mut proof = Proof::new(summary.coverage).unsigned_id(&*signed.id);
        let details = &mut proof.details;
        (details.id_is_signed, details.time_is_signed) = (self.signs_id, self.signs_timestamp);
        (details.time, details.query_is_signed) = (signed.time, summary.signs_url);
        for setting in &summary.settings {
            self.check_account(setting, body)?;
        }
        // A time in the body is read only now, so that unverified JSON is never parsed.
        let Some((path, format)) = summary.timestamp_in_body.zip(summary.timestamp_format) else {
            return Ok(proof);
        };
        let time = json::text_near_end(body, path).and_then(|text| format.parse(text.as_bytes()));
        let invalid = || {
            Rejection::new(
                Reason::InvalidTimestamp,
                format!("the body has no valid {path}"),
            )
        };
        Ok(proof.signed_timestamp(time.ok_or_else(invalid)?))
    }

    fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        self.description
            .handshake
            .is_some_and(|rule| (rule.may_be_unsigned)(head))
    }

    #[inline]
    fn handshake(&self, request: &Handshake<'_, Self>) -> Option<HandshakeResponse> {
        (self.description.handshake?.respond)(&HandshakeRequest {
            settings: &self.settings,
            head: request.head(),
            body: request.body(),
            matched: request.verified().map(|(_, key)| key),
        })
    }
}

impl Described {
    fn check_account(&self, setting: &Setting, body: &[u8]) -> Result<(), Rejection> {
        let Some(path) = setting.account_in_body else {
            return Ok(());
        };
        let accounts = self.settings.get(setting).unwrap_or_default();
        if setting::list(accounts).any(|ours| ours == "*") {
            return Ok(());
        }
        let account =
            json::text_at(body, path).filter(|it| setting::list(accounts).any(|ours| ours == it));
        account.map(drop).ok_or_else(|| wrong_account(path))
    }

    /// What follows `prefix`, in each entry of `list` that starts with it.
    #[inline(always)]
    fn entries<'a>(&'a self, list: &'a [u8], prefix: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let entries = headers::entries(list, |rest| self.summary().signature_list.entry_len(rest));
        entries.filter_map(move |entry| after_prefix(entry, prefix))
    }

    #[inline]
    pub(super) fn check_id(&self, id: &[u8]) -> Result<(), &'static str> {
        headers::check_id(id).and_then(|()| self.guard.check_id(id))
    }

    /// The URL that the sender called, or nothing if it is not signed.
    #[inline(always)]
    pub(crate) fn url(&self, head: &Head<'_>) -> Result<Cow<'_, str>, Rejection> {
        match &self.public_url {
            Some(url) => url.resolve(head.uri()),
            None => Ok("".into()),
        }
    }

    #[inline]
    pub(crate) fn url_with_final_slash(&self, head: &Head<'_>) -> Option<Cow<'_, str>> {
        self.public_url.as_ref()?.with_final_slash(head.uri())
    }

    /// The fast path, without the cost of futures: a MAC over a small body, at the only URL that
    /// the sender can have called. Returns `None` for anything else.
    #[inline(always)]
    pub(crate) fn check_now(
        &self,
        url: &str,
        signed: &Signed,
        key: &PreparedKey,
        head: &Head<'_>,
        body: Payload<'_>,
    ) -> Option<Result<Match, Rejection>> {
        match &self.public_url {
            Some(public) if public.may_end_in_slash(head.uri()) => None,
            _ => key.check_now(&self.message(url, signed, head, body), &signed.signatures),
        }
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
        key.check(&self.message(url, signed, head, body), &signed.signatures)
            .await
    }

    #[inline(always)]
    fn message<'a>(
        &'a self,
        url: &'a str,
        signed: &'a Signed,
        head: &Head<'a>,
        body: Payload<'a>,
    ) -> Message<'a> {
        let values = Values {
            id: &signed.id,
            timestamp: &signed.timestamp,
            method: head.method().as_str(),
            url,
        };
        let template = &self.description.template;
        Message {
            template,
            values,
            body,
        }
    }
}

/// The lines of all headers that each hold one signature, joined.
fn spanned_lines<'a>(
    head: &Head<'a>,
    list: SignatureList,
    first: &HeaderName,
    separator: u8,
) -> Result<Cow<'a, [u8]>, Rejection> {
    let (headers, mut all) = (head.headers, HeaderLines::default());
    let lines = move || {
        headers
            .iter()
            .filter(move |(name, _)| list.spans(first, name))
    };
    lines().for_each(|(_, line)| all.add(line));
    all.check_len(first)?;
    Ok(all.join(|| lines().map(|(_, line)| line), separator))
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
