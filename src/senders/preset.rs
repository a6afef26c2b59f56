//! [`Preset`], the data behind every scheme of this module: a description, the user's settings, and
//! the code that builds a sender and a signer from them.

use std::{any::Any, sync::Arc};

use http::{HeaderName, HeaderValue};
use zeroize::Zeroizing;

use super::{
    crypto::algorithm::PreparedKey,
    description::{Description, TimeLocation},
    setting::Setting,
    template::{Message, Part},
    url::PublicUrl,
};
use crate::scheme::{
    ConfigErrorKind, Coverage, Handshake, HandshakeResponse, Head, Scheme, Sender,
    definition::{Outgoing, SchemeFactory, Sign},
    erased::{AnySender, Erased},
    error::{ConfigError, SignError, SignErrorKind, cannot_sign},
    key::{Key, Role, read_each, trimmed},
    rejection::{Reason, Rejection},
};

#[derive(Clone)]
pub(crate) struct Preset {
    pub(crate) id: Arc<str>,
    pub(crate) description: Description,
    pub(crate) handshake: Option<HandshakeRule>,
    pub(crate) public_url: Option<PublicUrl>,
    pub(crate) settings: Vec<(Setting, Option<Zeroizing<String>>)>,
    /// For a preset that calls its sender back: the client of `Verifier::fetching`.
    #[allow(dead_code, reason = "only the feature `rsa` fetches")]
    pub(crate) client: Option<Arc<Erased>>,
    /// The first error from a builder method, which is reported when a verifier or a signer is
    /// made.
    pub(crate) error: Option<ConfigError>,
    pub(crate) code: Constructors,
}

/// The constructors of one [`Implementation`].
#[derive(Clone, Copy)]
pub(crate) struct Constructors {
    sender: fn(&Preset) -> Result<Arc<dyn AnySender>, ConfigError>,
    signer: MakeSigner,
    #[allow(dead_code, reason = "each public-key algorithm has a feature")]
    pub(crate) generate_key_pair: fn() -> Option<NewKeyPair>,
    /// Whether the builder can change how it signs.
    pub(crate) follows_description: bool,
}

/// A private key and its public key, as texts.
pub(crate) type NewKeyPair = Result<(String, String), ConfigError>;

type MakeSigner = fn(&Preset, &[Key]) -> Result<Box<dyn Sign>, ConfigError>;

/// A [`Sender`] that is made from a preset's settings, and that can sign.
pub(crate) trait Implementation: Sender + Sized {
    const FOLLOWS_DESCRIPTION: bool = false;
    type SigningKey: Send + Sync + 'static;

    fn new(preset: &Preset, role: Role) -> Result<Self, ConfigError>;
    fn read_signing_key(&self, key: &Key) -> Result<Self::SigningKey, ConfigError>;
    /// For a sender whose key pairs are not simply its algorithm's.
    fn generate_key_pair() -> Option<NewKeyPair> {
        None
    }
    /// Returns a new body if that is where the signature goes. There is at least one key.
    fn sign(
        &self,
        keys: &[Self::SigningKey],
        request: Outgoing<'_>,
    ) -> Result<Option<Vec<u8>>, SignError>;
}

impl Constructors {
    pub(crate) fn of<T: Implementation>() -> Self {
        Self {
            sender: |preset| Ok(Arc::new(T::new(preset, Role::Verify)?)),
            signer: |preset, keys| {
                let sender = T::new(preset, Role::Sign)?;
                let keys = read_each(keys, |key| sender.read_signing_key(key))?;
                let id_header = preset.description.id_header.clone();
                Ok(Box::new(Signing {
                    sender,
                    keys,
                    id_header,
                }))
            },
            generate_key_pair: T::generate_key_pair,
            follows_description: T::FOLLOWS_DESCRIPTION,
        }
    }
}

struct Signing<T: Implementation> {
    sender: T,
    keys: Vec<T::SigningKey>,
    id_header: Option<HeaderName>,
}

impl<T: Implementation> Sign for Signing<T> {
    fn sign(&self, request: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> {
        self.sender.sign(&self.keys, request)
    }

    fn id_header(&self) -> Option<&HeaderName> {
        self.id_header.as_ref()
    }
}

impl SchemeFactory for Preset {
    fn sender(&self) -> Result<Arc<dyn AnySender>, ConfigError> {
        self.check()?;
        (self.code.sender)(self)
    }

    fn signer(&self, keys: &[Key]) -> Result<Box<dyn Sign>, ConfigError> {
        self.check()?;
        (self.code.signer)(self, keys)
    }

    fn needs_clock(&self) -> bool {
        let Description { template, time, .. } = &self.description;
        !self.code.follows_description
            || template.covers(&Part::Timestamp)
            || matches!(time, Some((TimeLocation::Body(_), _)))
    }

    fn signature_headers(&self) -> Option<Vec<String>> {
        Some(self.description.signature_headers())
    }
}

impl Preset {
    pub(crate) fn new<T: Implementation>(id: &str, description: Description) -> Self {
        Self {
            id: id.into(),
            description,
            handshake: None,
            public_url: None,
            settings: Vec::new(),
            client: None,
            error: None,
            code: Constructors::of::<T>(),
        }
    }

    /// The scheme of a sender that has code of its own.
    pub(crate) fn with_code<T: Implementation>(
        id: &str,
        outline: &'static str,
        coverage: Coverage,
        describe: impl FnOnce(&mut Description),
    ) -> Scheme {
        let mut description = Description {
            outline: Some(outline),
            coverage,
            ..Description::default()
        };
        describe(&mut description);
        Self::new::<T>(id, description).into_scheme()
    }

    pub(crate) fn into_scheme(self) -> Scheme {
        Scheme::from_factory(&self.id.clone(), self)
    }

    /// Returns `None` for Standard Webhooks and for a user's own [`Sender`].
    pub(crate) fn of(scheme: &Scheme) -> Option<&Self> {
        (&*scheme.factory as &dyn Any).downcast_ref()
    }

    /// Keeps the first error for when a verifier or a signer is made.
    pub(crate) fn record_error<T>(&mut self, outcome: Result<T, ConfigError>) -> Option<T> {
        outcome
            .map_err(|error| self.error.get_or_insert(error))
            .ok()
    }

    fn check(&self) -> Result<(), ConfigError> {
        self.error.clone().map_or(Ok(()), Err)?;
        let mut required = self
            .settings
            .iter()
            .filter(|(setting, _)| setting.is_required);
        required.try_for_each(|(setting, _)| self.required(setting).map(drop))
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<(), ConfigError> {
        let Some((setting, slot)) = self.settings.iter_mut().find(|(it, _)| it.name == name) else {
            let names: Vec<_> = self.settings.iter().map(|(it, _)| it.name).collect();
            return Err(invalid_setting(match names.is_empty() {
                true => format!("{} takes no settings", self.id),
                false => format!(
                    "{} has no setting {name:?}, only {}",
                    self.id,
                    names.join(", ")
                ),
            }));
        };
        let value = trimmed(value);
        // Commas alone are a list of unset variables.
        if super::setting::list(value).next().is_none() {
            let message = format!("the setting {} is empty", setting.name);
            return Err(invalid_setting(message));
        }
        *slot = Some(value.to_owned().into());
        Ok(())
    }

    pub(crate) fn value(&self, wanted: &Setting) -> Option<&str> {
        let (_, value) = self
            .settings
            .iter()
            .find(|(setting, _)| setting == wanted)?;
        Some(value.as_ref()?)
    }

    pub(crate) fn required(&self, setting: &Setting) -> Result<&str, ConfigError> {
        let Setting {
            name, description, ..
        } = setting;
        let missing = || {
            invalid_setting(format!(
                "{} needs the setting {name}: {description}",
                self.id
            ))
        };
        self.value(setting)
            .ok_or_else(|| missing().advise("give it with Scheme::setting"))
    }

    /// The public URL of a sender that signs it. A signer may take it from each request instead.
    pub(crate) fn signed_url(&self, role: Role) -> Result<Option<PublicUrl>, ConfigError> {
        if role == Role::Verify && self.public_url.is_none() {
            let message = format!("{} signs the public URL, and none is set", self.id);
            let error = ConfigError::new(ConfigErrorKind::InvalidEndpoint, message);
            return Err(error.advise("set it with Scheme::public_url"));
        }
        Ok(self.public_url.clone())
    }
}

/// Returns the key to sign with, for a scheme that has room for one signature.
pub(crate) fn newest<K>(keys: &[K]) -> Result<&K, SignError> {
    keys.first().ok_or_else(cannot_sign)
}

pub(crate) fn sign_with_newest(
    keys: &[PreparedKey],
    message: &Message<'_>,
) -> Result<Vec<u8>, SignError> {
    newest(keys)?.sign(message).ok_or_else(cannot_sign)
}

pub(crate) fn header_value(text: &str) -> Result<HeaderValue, SignError> {
    let message = "a prefix or a token has a control character";
    HeaderValue::from_bytes(text.as_bytes())
        .map_err(|_| SignError::new(SignErrorKind::InvalidRequest, message))
}

pub(crate) fn wrong_account(what: &'static str) -> Rejection {
    Rejection::new(
        Reason::WrongAccount,
        format!("the delivery's {what} is not the one that is configured"),
    )
}

pub(crate) fn invalid_setting(message: String) -> ConfigError {
    ConfigError::new(ConfigErrorKind::InvalidSetting, message)
}

/// How a preset recognises and answers its sender's handshake.
#[derive(Clone, Copy)]
pub(crate) struct HandshakeRule {
    pub(crate) name: &'static str,
    /// As [`Sender::may_be_handshake`].
    pub(crate) may_be_unsigned: fn(&Head<'_>) -> bool,
    /// As [`Sender::handshake`].
    pub(crate) answer: fn(&HandshakeRequest<'_>) -> Option<HandshakeResponse>,
}

impl HandshakeRule {
    /// A rule that only supplies the name for `Summary`, since the preset's own code answers.
    #[allow(dead_code, reason = "only the feature `rsa` has one")]
    pub(crate) const fn name_only(name: &'static str) -> Self {
        Self {
            name,
            may_be_unsigned: |_| false,
            answer: |_| None,
        }
    }
}

/// A fully buffered request that may be a preset's handshake.
pub(crate) struct HandshakeRequest<'a> {
    pub(crate) preset: &'a Preset,
    pub(crate) head: &'a Head<'a>,
    pub(crate) body: &'a [u8],
    /// The key that verified the request.
    pub(crate) matched: Option<&'a PreparedKey>,
}

impl Preset {
    pub(crate) fn may_be_handshake(&self, head: &Head<'_>) -> bool {
        self.handshake
            .is_some_and(|rule| (rule.may_be_unsigned)(head))
    }

    #[inline]
    pub(crate) fn answer<S: Sender<Key = PreparedKey>>(
        &self,
        request: &Handshake<'_, S>,
    ) -> Option<HandshakeResponse> {
        self.handshake?;
        self.answer_with(request, request.verified().map(|(_, key)| key))
    }

    pub(crate) fn answer_with<S: Sender>(
        &self,
        request: &Handshake<'_, S>,
        matched: Option<&PreparedKey>,
    ) -> Option<HandshakeResponse> {
        (self.handshake?.answer)(&HandshakeRequest {
            preset: self,
            head: request.head(),
            body: request.body(),
            matched,
        })
    }
}
