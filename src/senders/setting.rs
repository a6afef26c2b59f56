//! A preset's settings other than its key, such as the account that deliveries must be for.

use std::{fmt, sync::Arc};

use zeroize::Zeroizing;

use super::url::PublicUrl;
use crate::signature::{ConfigError, ConfigErrorKind, Reason, Rejection};

/// Describes a setting that a preset takes with
/// [`Scheme::setting`](crate::scheme::Scheme::setting).
///
/// ```
/// let settings = tower_webhook::senders::meta().summary().settings;
/// assert_eq!((settings[0].name, settings[0].is_required), ("verify_token", false));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// Its name.
    pub name: &'static str,
    /// What to set it to.
    pub description: &'static str,
    /// Whether making a verifier without it is an error.
    pub is_required: bool,
    /// The dotted path of the JSON field that must hold one of its values, where an event names its
    /// account itself. Such a setting takes `*` for any.
    pub account_in_body: Option<&'static str>,
}

impl Setting {
    /// A setting without which no verifier can be made.
    pub const fn required(name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            description,
            is_required: true,
            account_in_body: None,
        }
    }

    /// A setting that may be left out.
    pub const fn optional(name: &'static str, description: &'static str) -> Self {
        let is_required = false;
        Self {
            is_required,
            ..Self::required(name, description)
        }
    }
}

/// The values that a user has given a preset's settings.
/// [`Scheme::from_summary`](crate::scheme::Scheme::from_summary) has an example.
#[derive(Clone, Default)]
pub struct Settings {
    pub(super) scheme_id: Arc<str>,
    /// The last value of a name counts.
    pub(super) values: Vec<(&'static str, Zeroizing<String>)>,
    pub(super) public_url: Option<PublicUrl>,
    /// For a preset that calls its sender back: the client of `Verifier::fetching`.
    #[cfg(any(feature = "ecdsa", feature = "rsa"))]
    pub(super) client: Option<super::client::Client>,
}

impl Settings {
    /// Returns the value of `setting`, which is trimmed and never empty.
    pub fn get(&self, setting: &Setting) -> Option<&str> {
        let (_, value) = self
            .values
            .iter()
            .rfind(|(name, _)| *name == setting.name)?;
        Some(value)
    }

    /// Like [`get`](Self::get), for a setting that is needed.
    ///
    /// # Errors
    ///
    /// If it has no value.
    pub fn require(&self, setting: &Setting) -> Result<&str, ConfigError> {
        self.get(setting).ok_or_else(|| {
            let (id, name, description) = (&self.scheme_id, setting.name, setting.description);
            invalid_setting(format!("{id} needs the setting {name}: {description}"))
                .advise("give it with Scheme::setting")
        })
    }
}

impl fmt::Debug for Settings {
    // A public URL may hold a password, and a verify token is a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").finish_non_exhaustive()
    }
}

pub(crate) fn invalid_setting(message: String) -> ConfigError {
    ConfigError::new(ConfigErrorKind::InvalidSetting, message)
}

pub(crate) fn wrong_account(what: &'static str) -> Rejection {
    let note = format!("the delivery's {what} is not the one that is configured");
    Rejection::new(Reason::WrongAccount, note)
}

/// The values of a setting that takes several.
pub(crate) fn list(value: &str) -> impl Iterator<Item = &str> {
    value
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
