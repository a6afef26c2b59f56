//! Makes every failed search among a tenant's keys cost the same, so that timing does not tell
//! which tenants exist.

use std::sync::{Arc, Mutex, PoisonError};

use crate::{
    scheme::{
        Scheme, algorithm::Material, description::Version, error::ConfigError,
        prepared::PreparedKey,
    },
    sign::generate::random_bytes,
};

/// So that one tenant with very many keys does not multiply the cost of every forgery.
const MAX_DECOYS: usize = 8;

/// For each algorithm, as many random keys as any one tenant has been seen to hold.
#[derive(Default)]
pub(super) struct Decoys(Mutex<Vec<Arc<PreparedKey>>>);

impl Decoys {
    /// The decoys that `keys` do not already stand for.
    pub(super) fn padding(
        &self,
        scheme: &Scheme,
        keys: &[PreparedKey],
    ) -> Result<Vec<Arc<PreparedKey>>, ConfigError> {
        let mut decoys = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if decoys.is_empty() {
            decoys.push(decoy(&scheme.version)?);
        }
        let mut padding = decoys.clone();
        for key in keys {
            match padding
                .iter()
                .position(|decoy| decoy.version.algorithm == key.version.algorithm)
            {
                Some(place) => drop(padding.swap_remove(place)),
                None if decoys.len() < MAX_DECOYS => decoys.push(decoy(&key.version)?),
                None => {}
            }
        }
        Ok(padding)
    }
}

fn decoy(version: &Version) -> Result<Arc<PreparedKey>, ConfigError> {
    let material = Material::from_seed(version.algorithm, &*random_bytes()?)?;
    Ok(Arc::new(PreparedKey {
        version: version.clone(),
        material,
        index: 0,
        name: None,
        guessable: true,
    }))
}
