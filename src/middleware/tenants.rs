//! A key per tenant.

use std::{convert::Infallible, fmt, future::Ready, sync::Arc};

use http::request::Parts;

use super::decoys::Decoys;
use crate::{
    scheme::{
        Scheme,
        error::ConfigError,
        key::{Key, Role},
        rules::Rules,
    },
    verify::{
        keys::KeyRing,
        rejection::{Reason, Rejection},
        verifier::{NoTenants, Verifier},
    },
};

/// A tenant's name and keys, as a [lookup](Verifier::per_tenant) finds them. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Tenant {
    name: Arc<str>,
    keys: Arc<[Key]>,
}

impl Tenant {
    /// A tenant that may sign with any of `keys`. List the newest first.
    pub fn new(name: impl AsRef<str>, keys: impl IntoIterator<Item = impl Into<Key>>) -> Self {
        Self {
            name: name.as_ref().into(),
            keys: keys.into_iter().map(Into::into).collect(),
        }
    }
}

/// The keys of the tenant that a lookup found, or of none.
pub(super) fn key_ring(
    found: Option<Tenant>,
    scheme: &Scheme,
    decoys: &Decoys,
) -> Result<KeyRing, Rejection> {
    let mut ring = KeyRing::default();
    if let Some(Tenant { name, keys }) = found {
        // A stored key that is bad is our fault, so the sender is told to retry.
        ring = KeyRing::new(scheme, keys.iter().cloned())
            .map_err(|error| lookup_failed(format!("{error} (tenant {name})")))?;
        ring.tenant = Some(name);
    }
    ring.decoys = decoys.padding(scheme, &ring.keys).map_err(lookup_failed)?;
    Ok(ring)
}

/// The cause is quoted and cut short, because it may repeat a name that the sender chose.
pub(super) fn lookup_failed(cause: impl fmt::Display) -> Rejection {
    Rejection::new(
        Reason::KeyLookupFailed,
        format!("{:?}", format!("{:.300}", cause.to_string())),
    )
}

mod sealed {
    #[expect(unnameable_types, reason = "that is what seals it")]
    pub trait Sealed {}
}

impl<F: Fn(&Parts) -> Fut, Fut> sealed::Sealed for F {}
impl sealed::Sealed for NoTenants {}

/// A closure that [`Verifier::per_tenant`] takes. The trait is sealed; it serves to name such a
/// layer, as `VerifyWebhookLayer<impl TenantLookup<Future: Send> + Send + Sync>`.
pub trait TenantLookup: sealed::Sealed {
    /// Why a lookup failed. It is logged, so keep secrets out of it.
    type Error: fmt::Display;
    /// Gives the tenant, or `None` if there is no such tenant.
    type Future: Future<Output = Result<Option<Tenant>, Self::Error>>;

    /// Starts a lookup. Nothing in `request` is verified yet.
    fn lookup(&self, request: &Parts) -> Self::Future;
}

impl<F, Fut, E> TenantLookup for F
where
    F: Fn(&Parts) -> Fut,
    Fut: Future<Output = Result<Option<Tenant>, E>>,
    E: fmt::Display,
{
    type Error = E;
    type Future = Fut;

    fn lookup(&self, request: &Parts) -> Fut {
        self(request)
    }
}

impl TenantLookup for NoTenants {
    type Error = Infallible;
    type Future = Ready<Result<Option<Tenant>, Infallible>>;

    fn lookup(&self, _: &Parts) -> Self::Future {
        match *self {}
    }
}

impl<F> Verifier<F> {
    /// A verifier for a [`VerifyWebhookLayer`](crate::VerifyWebhookLayer) that looks up each
    /// request's keys, from its path, host, a header or an extension.
    ///
    /// The lookup runs once the headers have passed and the body has arrived.
    ///
    /// | The lookup | The sender gets |
    /// | --- | --- |
    /// | gives `Ok(None)` | the same refusal as for a wrong signature, so tenants cannot be listed |
    /// | fails, gives a bad key or runs past the deadline | 503 `key_lookup_failed`, and retries |
    ///
    /// ```
    /// use tower_webhook::{Tenant, Verifier, VerifyWebhookLayer, scheme::Scheme};
    /// # async fn secret_of(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
    ///
    /// let verifier = Verifier::per_tenant(Scheme::standard(), |request| {
    ///     let name = request.uri.path().trim_start_matches("/webhooks/").to_owned();
    ///     async move {
    ///         let secret = secret_of(&name).await?;
    ///         Ok::<_, std::io::Error>(secret.map(|secret| Tenant::new(name, [secret])))
    ///     }
    /// })?;
    /// let layer = VerifyWebhookLayer::new(verifier);
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the scheme is unsafe or lacks its public URL.
    pub fn per_tenant<Fut, E>(scheme: Scheme, lookup: F) -> Result<Self, ConfigError>
    where
        F: Fn(&Parts) -> Fut,
        Fut: Future<Output = Result<Option<Tenant>, E>>,
        E: fmt::Display,
    {
        let rules = Rules::new(scheme, Role::Verify)?;

        Ok(Self::assemble(rules, KeyRing::default(), Some(lookup)))
    }
}
