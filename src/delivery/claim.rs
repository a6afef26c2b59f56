//! Claims, and the defaults for how long a store keeps them.

use std::time::Duration;

use super::{DeliveryKey, StoreError};

/// How long a delivery stays blocked after its process dies.
pub(crate) const DEFAULT_LEASE: Duration = Duration::from_secs(30);

/// Standard Webhooks' retry schedule runs for 76 hours, and Stripe's for 3 days.
#[cfg(any(feature = "dedupe", feature = "sqlite", feature = "postgres"))]
pub(crate) const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);

/// The exclusive right to handle one delivery: its key and a fencing token.
///
/// A store grants a claim for a lease. Once the lease has expired, another claim may take the
/// delivery, and the store then ignores writes that carry the old token.
///
/// ```
/// use tower_webhook::delivery::{Claim, DeliveryKey};
///
/// let key = DeliveryKey::new("billing", None, "msg_1");
/// let (first, takeover) = (Claim::new(key, [1; 16]), Claim::new(key, [2; 16]));
/// assert_eq!(first.key, takeover.key);
/// assert_ne!(first, takeover);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Claim {
    /// The delivery.
    pub key: DeliveryKey,
    /// A fencing token: no other claim on the same delivery has it.
    pub token: [u8; 16],
}

impl Claim {
    /// Creates a claim, for a test or a store of your own.
    pub fn new(key: DeliveryKey, token: [u8; 16]) -> Self {
        Self { key, token }
    }
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(StoreError::unavailable)?;
    Ok(bytes)
}
