//! The manual, one topic a page. Its code is compiled and run with the crate's tests.

/// Points the pages' links at these modules. The first definition of a link wins, so the pages'
/// own, which point at files, serve only outside rustdoc.
macro_rules! links {
    () => {
        "[cli]: crate::manual::cli
[contributing]: crate::manual::contributing
[delivery-page]: crate::manual::delivery
[format]: crate::manual::format
[frameworks]: crate::manual::frameworks
[inbox-page]: crate::manual::inbox
[keys]: crate::manual::keys
[migrating]: crate::manual::migrating
[operations]: crate::manual::operations
[performance]: crate::manual::performance
[presets]: crate::manual::presets
[security]: crate::manual::security
[senders-page]: crate::manual::senders
[troubleshooting]: crate::manual::troubleshooting

"
    };
}
pub(crate) use links;

/// Every page is shown, but one that uses features is tested only when they are on.
macro_rules! pages {
    ($($name:ident $(needs $($feature:literal)+)?;)*) => {$(
        #[doc = links!()]
        #[cfg_attr(
            any(not(doctest), all($($(feature = $feature),+)?)),
            doc = include_str!(concat!("../docs/", stringify!($name), ".md"))
        )]
        pub mod $name {}
    )*};
}

pages! {
    cli;
    contributing;
    delivery needs "postgres" "redis" "senders" "sqlite";
    format;
    frameworks;
    inbox needs "postgres" "senders" "sqlite";
    keys needs "ed25519" "rotation" "senders";
    migrating;
    operations needs "sqlite";
    performance;
    presets;
    security;
    senders needs "https";
    troubleshooting;
}
