//! Timestamps, and the freshness check that limits replays.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::rejection::{Reason, Rejection};

/// A sender's timestamp, in seconds or milliseconds. It is compared with the clock at its own
/// precision, so that a fraction of a second does not count against a time in whole seconds.
///
/// ```
/// use tower_webhook::scheme::Timestamp;
///
/// let time = Timestamp::from_seconds(1_800_000_000).to_system_time();
/// assert_eq!(time, Timestamp::from_millis(1_800_000_000_000).to_system_time());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp {
    value: i64,
    in_seconds: bool,
}

impl Timestamp {
    /// Seconds since the Unix epoch.
    pub fn from_seconds(value: i64) -> Self {
        let in_seconds = true;
        Self { value, in_seconds }
    }

    /// Milliseconds since the Unix epoch.
    pub fn from_millis(value: i64) -> Self {
        let in_seconds = false;
        Self { value, in_seconds }
    }

    /// Converts it to a [`SystemTime`]. Returns `None` if the platform cannot represent the time.
    pub fn to_system_time(self) -> Option<SystemTime> {
        let distance = match self.in_seconds {
            true => Duration::from_secs(self.value.unsigned_abs()),
            false => Duration::from_millis(self.value.unsigned_abs()),
        };
        match self.value {
            ..0 => UNIX_EPOCH.checked_sub(distance),
            _ => UNIX_EPOCH.checked_add(distance),
        }
    }
}

/// The clock's time, since the Unix epoch.
#[derive(Clone, Copy, Default)]
pub(crate) struct UnixTime {
    pub(crate) seconds: i64,
    millis: i16,
}

impl UnixTime {
    /// Used where the scheme signs no time, so the clock is not read. Any real timestamp is too old
    /// against it, so a check that runs anyway fails closed.
    pub(crate) const UNREAD: Self = Self {
        seconds: i64::MAX,
        millis: 0,
    };

    #[inline]
    pub(crate) fn after_epoch(distance: Duration) -> Self {
        Self {
            seconds: distance.as_secs().try_into().unwrap_or(i64::MAX),
            millis: distance.subsec_millis() as i16,
        }
    }
}

impl From<SystemTime> for UnixTime {
    #[inline]
    fn from(time: SystemTime) -> Self {
        match time.duration_since(UNIX_EPOCH) {
            Ok(after) => Self::after_epoch(after),
            Err(before) => {
                let Self { seconds, millis } = Self::after_epoch(before.duration());
                let (seconds, millis) = (-seconds, -millis);
                Self { seconds, millis }
            }
        }
    }
}

/// The times that count as fresh for one request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Window {
    pub(crate) now: UnixTime,
    pub(crate) tolerance: Duration,
}

impl Window {
    /// A delivery is valid from `sent` until `expires`, or only at `sent` if it has no expiry. The
    /// tolerance widens that on both sides.
    #[inline(always)]
    pub(crate) fn check(
        self,
        sent: Option<Timestamp>,
        expires: Option<Timestamp>,
    ) -> Result<(), Rejection> {
        let early = sent.map_or(0, |sent| self.millis_until(sent));
        let late = expires.or(sent).map_or(0, |end| -self.millis_until(end));
        let (reason, skew) = match late > early {
            true => (Reason::TimestampTooOld, late),
            false => (Reason::TimestampTooNew, early),
        };
        if skew <= self.tolerance.as_millis() as i128 {
            return Ok(());
        }
        let skew = skew.try_into().map_or(Duration::MAX, Duration::from_millis);
        Err(Rejection::for_skew(reason, skew, self.tolerance))
    }

    /// In 128 bits, where no time or tolerance can overflow.
    #[inline]
    fn millis_until(self, time: Timestamp) -> i128 {
        let (value, seconds) = (i128::from(time.value), i128::from(self.now.seconds));
        match time.in_seconds {
            true => (value - seconds) * 1000,
            false => value - seconds * 1000 - i128::from(self.now.millis),
        }
    }
}
