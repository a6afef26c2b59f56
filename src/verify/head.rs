//! Every check that needs no body and no key. Nothing here hashes.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, HeaderValue};

use super::{
    rejection::{Reason, Rejection},
    signatures::SignatureLines,
};
use crate::{
    limits::{MAX_FIELD_LEN, MAX_SIGNATURE_HEADER_LEN, MAX_SIGNATURES},
    scheme::{
        Algorithm, SignatureList, TimeFormat,
        description::{HeaderSet, TimePlace},
        rules::Rules,
        time::{Millis, millis},
    },
};

/// Headers that are complete, unambiguous and fresh.
pub(crate) struct Head<'a> {
    pub(super) headers: &'a HeaderMap,
    pub(super) signatures: SignatureLines<'a>,
    pub(super) id: Option<&'a HeaderValue>,
    /// As it was sent, which is how it was signed.
    pub(super) timestamp_text: &'a [u8],
    pub(super) timestamp: Option<Millis>,
    /// The only algorithm that counts, where the sender names one.
    pub(super) algorithm: Option<Algorithm>,
    #[cfg(feature = "senders")]
    pub(super) window: Window,
}

/// The times that count as fresh.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) now: SystemTime,
    pub(super) tolerance: Duration,
}

/// A value that may be repeated but must not differ, or verifier and handler could disagree.
struct Agreed<T> {
    first: Option<T>,
    differs: bool,
}

/// What a request has under one naming of the scheme's headers.
struct Found<'a> {
    names: &'a HeaderSet,
    signatures: SignatureLines<'a>,
    id: Agreed<&'a HeaderValue>,
    timestamp: Agreed<&'a HeaderValue>,
}

impl<'a> Head<'a> {
    #[inline]
    pub(super) fn read(
        rules: &'a Rules,
        headers: &'a HeaderMap,
        window: Window,
    ) -> Result<Self, Rejection> {
        let found = Found::complete(rules, headers)?;
        let Found {
            names, signatures, ..
        } = found;
        let invalid = |name: &HeaderName, problem: &'static str| {
            Rejection::of_header(Reason::InvalidHeaders, name, problem)
        };

        if signatures.len > MAX_SIGNATURE_HEADER_LEN {
            return Err(invalid(&names.signature, "is too long"));
        }
        // Each entry takes a byte, so the usual header needs no counting.
        if signatures.len > MAX_SIGNATURES && signatures.entries("").nth(MAX_SIGNATURES).is_some() {
            return Err(invalid(&names.signature, "has too many entries"));
        }
        let id = match found.id.differs {
            true => Err("is repeated with different values"),
            false => found
                .id
                .value()
                .map(|id| rules.check_id(id.as_bytes()).map(|()| id))
                .transpose(),
        };
        let id = match (id, &names.id) {
            (Err(problem), Some(name)) if rules.signs_id => return Err(invalid(name, problem)),
            // An unsigned id is only reported, so a bad one costs the id and not the delivery.
            (id, _) => id.unwrap_or_default(),
        };
        let algorithm = rules
            .scheme
            .hooks
            .algorithm_choice
            .map(|choice| (choice.choose)(headers));
        let algorithm = algorithm
            .transpose()
            .map_err(|name| invalid(&name, "names an unknown algorithm"))?;
        let (timestamp_text, timestamp) = found.timestamp(rules, window)?;
        Ok(Self {
            headers,
            signatures,
            id,
            timestamp_text,
            timestamp,
            algorithm,
            #[cfg(feature = "senders")]
            window,
        })
    }
}

impl<'a> Found<'a> {
    /// The first naming under which every required header is present.
    #[inline]
    fn complete(rules: &'a Rules, headers: &'a HeaderMap) -> Result<Self, Rejection> {
        let mut missing = &rules.scheme.headers.signature;
        let mut fewest_missing = usize::MAX;
        for names in &rules.header_sets {
            let found = Self::scan(headers, names, rules.scheme.list);
            let absent = [
                Some(&names.signature).filter(|_| found.signatures.len == 0),
                names
                    .id
                    .as_ref()
                    .filter(|_| rules.signs_id && found.id.is_absent()),
                names
                    .timestamp
                    .as_ref()
                    .filter(|_| rules.signs_timestamp && found.timestamp.is_absent()),
            ];
            let Some(first) = absent[0].or(absent[1]).or(absent[2]) else {
                return Ok(found);
            };
            // The naming that the sender came closest to makes the most useful message.
            let count = absent.iter().flatten().count();
            if count < fewest_missing {
                (missing, fewest_missing) = (first, count);
            }
        }
        Err(Rejection::of_header(
            Reason::MissingHeaders,
            missing,
            "is missing or empty",
        ))
    }

    /// One pass over a request's headers is quicker than hashing three long names.
    #[inline]
    fn scan(headers: &'a HeaderMap, names: &'a HeaderSet, list: SignatureList) -> Self {
        let mut found = Self {
            names,
            signatures: SignatureLines::none(headers, names, list),
            id: Agreed::NONE,
            timestamp: Agreed::NONE,
        };
        let [id, timestamp] =
            [&names.id, &names.timestamp].map(|name| name.as_ref().map_or("", HeaderName::as_str));
        for (name, value) in headers {
            let name = name.as_str();
            if found.signatures.is_named(name) {
                found.signatures.add(value);
            } else if name == id {
                found.id.add(value);
            } else if name == timestamp {
                found.timestamp.add(value);
            }
        }
        found
    }

    #[inline]
    fn timestamp(
        &self,
        rules: &Rules,
        window: Window,
    ) -> Result<(&'a [u8], Option<Millis>), Rejection> {
        let (text, differs, format) = match &rules.scheme.time {
            Some((TimePlace::Header, format)) => (
                self.timestamp.value().map(HeaderValue::as_bytes),
                self.timestamp.differs,
                format,
            ),
            Some((TimePlace::Entry(prefix), format)) => {
                let mut entry = Agreed::NONE;
                self.signatures
                    .entries(prefix)
                    .for_each(|text| entry.add(text));
                (entry.value(), entry.differs, format)
            }
            _ => return Ok((&[], None)),
        };
        let name = self
            .names
            .timestamp
            .as_ref()
            .unwrap_or(&self.names.signature);
        if differs && rules.signs_timestamp {
            return Err(Rejection::of_header(
                Reason::InvalidHeaders,
                name,
                "has timestamps that differ",
            ));
        }
        let text = text.filter(|_| !differs).unwrap_or_default();
        let could_be_recut =
            rules.timestamp_is_undelimited && !matches!(text.first(), Some(b'1'..=b'9'));
        let time = if text.len() > MAX_FIELD_LEN || could_be_recut {
            None
        } else {
            format.parse(text)
        };
        if rules.signs_timestamp {
            let invalid =
                || Rejection::of_header(Reason::InvalidTimestamp, name, "has no valid timestamp");
            window.admit(time.ok_or_else(invalid)?, *format)?;
        }
        Ok((text, time))
    }
}

impl<T: Copy + PartialEq + AsRef<[u8]>> Agreed<T> {
    const NONE: Self = Self {
        first: None,
        differs: false,
    };

    #[inline]
    fn add(&mut self, value: T) {
        match self.first {
            Some(first) => self.differs |= first != value,
            None => self.first = Some(value),
        }
    }

    /// An empty value counts as none.
    #[inline]
    fn value(&self) -> Option<T> {
        self.first.filter(|value| !value.as_ref().is_empty())
    }

    #[inline]
    fn is_absent(&self) -> bool {
        self.value().is_none() && !self.differs
    }
}

impl Window {
    #[inline]
    pub(super) fn admit(self, time: Millis, format: TimeFormat) -> Result<(), Rejection> {
        let now = format.truncate(self.now);
        let skew = (time - now).abs();
        if skew <= millis(self.tolerance) {
            return Ok(());
        }
        let reason = if time < now {
            Reason::TimestampTooOld
        } else {
            Reason::TimestampTooNew
        };
        let skew = skew.try_into().map_or(Duration::MAX, Duration::from_millis);
        Err(Rejection::of_skew(reason, skew, self.tolerance))
    }
}
