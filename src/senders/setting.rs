//! A preset's settings other than its key, such as the account that deliveries must be for.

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
}

impl Setting {
    pub(crate) const fn required(name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            description,
            is_required: true,
        }
    }

    pub(crate) const fn optional(name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            description,
            is_required: false,
        }
    }
}

/// The values of a setting that takes several.
pub(crate) fn list(value: &str) -> impl Iterator<Item = &str> {
    value
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
