//! Stands in for `metrics.rs` without the feature `metrics`.

use http::Response;

use crate::scheme::definition::Profile;

#[cfg(any(feature = "dedupe", feature = "inbox"))]
pub(crate) fn mark_duplicate<B>(_: &mut Response<B>) {}

#[inline]
pub(super) fn count<B>(_: &Profile, _: &'static str, _: Option<&Response<B>>) {}
