use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// How a sender writes the time of a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeFormat {
    /// Whole seconds since the Unix epoch.
    Seconds,
    /// Whole milliseconds since the Unix epoch.
    Milliseconds,
    /// A date and time such as `2027-01-02T15:04:05Z`. Needs the feature `senders`.
    #[cfg(feature = "senders")]
    Rfc3339,
}

/// Milliseconds since the Unix epoch: wide enough that no time or tolerance can overflow it.
pub(crate) type Millis = i128;

impl TimeFormat {
    #[inline]
    pub(crate) fn parse(self, text: &[u8]) -> Option<Millis> {
        let text = str::from_utf8(text).ok()?;
        Some(match self {
            Self::Seconds => Millis::from(text.parse::<i64>().ok()?) * 1000,
            Self::Milliseconds => text.parse::<i64>().ok()?.into(),
            #[cfg(feature = "senders")]
            Self::Rfc3339 => text
                .parse::<jiff::Timestamp>()
                .ok()?
                .as_millisecond()
                .into(),
        })
    }

    pub(crate) fn format(self, time: SystemTime) -> Option<String> {
        Some(match self {
            Self::Seconds => i64::try_from(self.truncate(time) / 1000).ok()?.to_string(),
            Self::Milliseconds => i64::try_from(self.truncate(time)).ok()?.to_string(),
            #[cfg(feature = "senders")]
            Self::Rfc3339 => jiff::Timestamp::try_from(time).ok()?.to_string(),
        })
    }

    /// `time` at this format's precision, so that a clock's fraction of a second is not skew.
    #[inline]
    pub(crate) fn truncate(self, time: SystemTime) -> Millis {
        let (sign, distance) = match time.duration_since(UNIX_EPOCH) {
            Ok(after) => (1, after),
            Err(before) => (-1, before.duration()),
        };
        sign * match self {
            Self::Seconds => Millis::from(distance.as_secs()) * 1000,
            _ => millis(distance),
        }
    }
}

#[inline]
pub(crate) fn millis(duration: Duration) -> Millis {
    Millis::from(duration.as_secs()) * 1000 + Millis::from(duration.subsec_millis())
}

pub(crate) fn system_time(time: i64) -> Option<SystemTime> {
    let distance = Duration::from_millis(time.unsigned_abs());
    if time < 0 {
        UNIX_EPOCH.checked_sub(distance)
    } else {
        UNIX_EPOCH.checked_add(distance)
    }
}
