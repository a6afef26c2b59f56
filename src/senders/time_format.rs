//! Parses and formats the timestamps of deliveries.

use std::time::SystemTime;

use crate::signature::{
    Timestamp,
    error::{SignError, SignErrorKind},
};

/// How a sender writes the time of a delivery.
///
/// ```
/// use tower_webhook::{Signer, scheme::{Encoding, Scheme, TimeFormat}};
///
/// let scheme = Scheme::new("acme", "acme-signature", Encoding::Hex)
///     .timestamp_header("acme-time", TimeFormat::Rfc3339)
///     .signs("{timestamp}.{body}");
/// let headers = Signer::for_scheme(scheme, ["a secret"])?.sign("", std::time::UNIX_EPOCH, "{}")?;
/// assert_eq!(headers["acme-time"], "1970-01-01T00:00:00Z");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeFormat {
    /// Whole seconds since the Unix epoch.
    Seconds,
    /// Whole milliseconds since the Unix epoch.
    Milliseconds,
    /// A date and time such as `2027-01-02T15:04:05Z`.
    Rfc3339,
}

impl TimeFormat {
    /// Parses only the canonical form, whose start and end are unambiguous. A leading zero or a
    /// zone's annotation could have been moved here from the signed content next to the time.
    #[inline]
    pub(crate) fn parse(self, text: &[u8]) -> Option<Timestamp> {
        let number = || match text {
            [b'1'..=b'9', ..] | b"0" => str::from_utf8(text).ok()?.parse().ok(),
            _ => None,
        };
        match self {
            Self::Seconds => number().map(Timestamp::from_seconds),
            Self::Milliseconds => number().map(Timestamp::from_millis),
            Self::Rfc3339 => {
                let (date_and_time, rest) = text.split_first_chunk::<19>()?;
                let has_zone = matches!(
                    rest,
                    [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]
                );
                if !has_zone || [4, 13, 16].map(|index| date_and_time[index]) != *b"-::" {
                    return None;
                }
                let time: jiff::Timestamp = str::from_utf8(text).ok()?.parse().ok()?;
                Some(Timestamp::from_millis(time.as_millisecond()))
            }
        }
    }

    pub(crate) fn format(self, time: SystemTime) -> Result<String, SignError> {
        let time = jiff::Timestamp::try_from(time)
            .ok()
            .filter(|it| it.as_second() >= 0);
        let time = time.ok_or(SignError::new(
            SignErrorKind::InvalidTime,
            "the time is out of range",
        ))?;
        Ok(match self {
            Self::Seconds => time.as_second().to_string(),
            Self::Milliseconds => time.as_millisecond().to_string(),
            Self::Rfc3339 => time.to_string(),
        })
    }
}
