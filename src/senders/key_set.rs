//! A sender's published keys, of which a request names one by its id.

use crate::{
    signature::{ConfigError, Rejection, secret::malformed},
    verify::lookup::unknown_key,
};

pub(crate) enum KeySet<K> {
    /// A key that was given alone, so that it stands for any id.
    Single(K),
    ById(Vec<(String, K)>),
}

impl<K> KeySet<K> {
    /// A set may come to hold keys of other kinds, which are `None` here.
    pub(crate) fn by_id(keys: Option<Vec<Option<(String, K)>>>) -> Result<Self, ConfigError> {
        let keys: Vec<_> = keys.into_iter().flatten().flatten().collect();
        match keys.is_empty() {
            true => Err(malformed(
                "the key is JSON, but not the sender's list of keys",
            )),
            false => Ok(Self::ById(keys)),
        }
    }

    pub(crate) fn get(&self, wanted: &str) -> Result<&K, Rejection> {
        match self {
            Self::Single(key) => Ok(key),
            Self::ById(keys) => {
                let found = keys.iter().find(|(id, _)| id == wanted);
                found.map(|(_, key)| key).ok_or_else(unknown_key)
            }
        }
    }
}
