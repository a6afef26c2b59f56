//! The right to handle a delivery.

use std::time::Duration;

use super::{DeliveryKey, StoreError};

/// How long a delivery stays blocked after its process dies.
pub(crate) const DEFAULT_LEASE: Duration = Duration::from_secs(30);

/// Standard Webhooks' retry schedule runs for 76 hours, and Stripe's for 3 days.
pub(crate) const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The right to handle one delivery. It ends when another claim takes the delivery, which a store
/// allows once this one's lease has run out.
///
/// ```
/// use tower_webhook::delivery::{Claim, DeliveryKey};
///
/// let key = DeliveryKey::new("billing", None, "msg_1");
/// assert_ne!(Claim { key, token: [1; 16] }, Claim { key, token: [2; 16] });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    /// The delivery.
    pub key: DeliveryKey,
    /// A fencing token: no other claim on the same delivery has it.
    pub token: [u8; 16],
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(StoreError::unavailable)?;
    Ok(bytes)
}
