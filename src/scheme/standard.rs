//! Standard Webhooks, declared like any other scheme.

#[cfg(feature = "ed25519")]
use super::{Algorithm, ConfigErrorKind, description::Version, error::ConfigError, template::Part};
use super::{Encoding, KeyFormat, Scheme, SignatureList, TimeFormat, challenge};

impl Scheme {
    /// [Standard Webhooks](https://www.standardwebhooks.com), in `webhook-*` headers or, as Clerk
    /// and Resend send it, in `svix-*` headers.
    pub fn standard() -> Self {
        Self::standard_family("standard", "webhook-", "svix-")
    }

    pub(crate) fn standard_family(id: &str, prefix: &str, other_prefix: &str) -> Self {
        let mut scheme = Self::new(id, &format!("{prefix}signature"), Encoding::Base64)
            .signature_prefix("v1,")
            .signature_list(SignatureList::Standard)
            .id_header(&format!("{prefix}id"))
            .timestamp_header(&format!("{prefix}timestamp"), TimeFormat::Seconds)
            .header_alias(prefix, other_prefix)
            .signs("{id}.{timestamp}.{body}")
            .key_format(KeyFormat::Standard);
        scheme.hooks.handshake = Some(challenge::HANDSHAKE);
        scheme
    }

    /// Whether `v1a` and `v2a` keys can work with this scheme's headers.
    #[cfg(feature = "ed25519")]
    pub(crate) fn is_standard(&self) -> bool {
        self.list == SignatureList::Standard
            && [Part::Id, Part::Timestamp]
                .iter()
                .all(|part| self.version.template.covers(part))
    }
}

#[cfg(feature = "ed25519")]
impl Version {
    pub(crate) fn v1a() -> Self {
        Self {
            prefix: "v1a,".into(),
            algorithm: Algorithm::Ed25519,
            ..Scheme::standard().version
        }
    }

    pub(crate) fn v2a(endpoint_id: &str) -> Result<Self, ConfigError> {
        if endpoint_id.is_empty() || endpoint_id.contains('.') {
            let message = "a v2a endpoint id must not be empty or contain a dot";
            return Err(ConfigError::new(ConfigErrorKind::InvalidEndpoint, message));
        }
        let mut template = Scheme::standard().version.template;
        template.before_body.splice(
            ..0,
            [Part::Text(endpoint_id.into()), Part::Text(".".into())],
        );
        Ok(Self {
            prefix: "v2a,".into(),
            algorithm: Algorithm::Ed25519OverSha256,
            template,
        })
    }

    /// The endpoint id that [`Version::v2a`] was given.
    pub(crate) fn endpoint_id(&self) -> Option<&str> {
        match self.template.before_body.first()? {
            Part::Text(endpoint_id) => Some(endpoint_id),
            _ => None,
        }
    }
}
