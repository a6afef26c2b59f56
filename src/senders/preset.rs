//! Turns a [`Summary`] and a sender's code into a [`Scheme`], and configures that.

use std::sync::Arc;

use super::{
    crypto::key_format::KeyFormat,
    json,
    list::SignatureList,
    setting::{self, Settings, invalid_setting},
    summary::Summary,
    time_format::TimeFormat,
    url::PublicUrl,
};
use crate::{
    delivery::rules::Rules,
    signature::{
        ConfigError, ConfigErrorKind, Scheme, Sign,
        key::{is_variable, trimmed},
        profile::Profile,
        scheme::IsStandard,
        standard::Standard,
    },
};

/// What a preset's scheme carries among its extensions.
#[derive(Clone)]
struct Preset {
    summary: Summary,
    settings: Settings,
    apply: Arc<Apply>,
}

/// Gives the scheme a sender with these settings.
type Apply = dyn Fn(&mut Scheme, &Settings) + Send + Sync;

/// Making and configuring a preset.
impl Scheme {
    /// The scheme of a sender with code of its own, as the presets are made. `summary` gives its
    /// defaults, its id in the body, its dedupe key and its settings. `new` makes the sender from the
    /// settings, each time that one changes.
    ///
    /// ```
    /// # use tower_webhook::{scheme::*, *};
    /// # struct Acme { account: String }
    /// # impl Sender for Acme {
    /// #   type Key = ();
    /// #   type Pending = ();
    /// #   fn read_key(&self, _: &Key) -> Result<Vec<()>, ConfigError> { Ok(vec![()]) }
    /// #   fn read_head(&self, _: &Head<'_>) -> Result<(), Rejection> { Ok(()) }
    /// #   async fn check(&self, _: &(), _: &(), _: &Head<'_>, _: Payload<'_>) -> Result<Match, Rejection> { Match::equal(b"", b"") }
    /// #   fn finish<'a>(&self, _: &'a (), _: &Head<'_>, _: &[u8]) -> Result<Proof<'a>, Rejection> { Ok(Proof::new(Coverage::Caller)) }
    /// # }
    /// # impl Sign for Acme {
    /// #   type SigningKey = ();
    /// #   fn read_signing_key(&self, _: &Key) -> Result<(), ConfigError> { Ok(()) }
    /// #   fn sign(&self, _: &[()], _: Outgoing<'_>) -> Result<Option<Vec<u8>>, SignError> { Ok(None) }
    /// # }
    /// const ACCOUNT: Setting = Setting::required("account", "your account's id");
    ///
    /// let mut summary = Summary::default();
    /// (summary.id_in_body, summary.settings) = (Some("event.id"), vec![ACCOUNT]);
    /// let acme = Scheme::from_summary("acme", summary, |settings| {
    ///     Ok(Acme { account: settings.require(&ACCOUNT)?.to_owned() })
    /// });
    ///
    /// assert!(Verifier::for_scheme(acme.clone(), ["key"]).is_err());
    /// assert!(Verifier::for_scheme(acme.setting("account", "7"), ["key"]).is_ok());
    /// ```
    pub fn from_summary<S: Sign>(
        id: &str,
        summary: Summary,
        new: impl Fn(&Settings) -> Result<S, ConfigError> + Send + Sync + 'static,
    ) -> Self {
        let mut scheme = Self::without_sender(id)
            .default_tolerance(summary.tolerance.unwrap_or(Profile::DEFAULT_TOLERANCE))
            .default_max_body_size(summary.max_body_size)
            .refusal_status(summary.refusal_status)
            .acknowledgement(summary.acknowledgement.0, summary.acknowledgement.1)
            .event_key(summary.event_key)
            .retry_period(summary.retry_period);
        scheme.profile.signs_time = summary.tolerance.is_some();
        scheme.read_id_at(summary.id_in_body);
        scheme = summary
            .changes_on_retry
            .into_iter()
            .fold(scheme, Self::changes_on_retry);
        // An empty list says that the credential is in no header.
        if summary.signature_header.is_some() || summary.signature_field.is_some() {
            let names = summary.signature_header.iter().map(ToString::to_string);
            Rules::of_mut(&mut scheme).credentials = Some(names.collect());
        }
        let scheme_id = scheme.profile.id.clone();
        scheme.profile.extensions.insert(Preset {
            summary,
            settings: Settings {
                scheme_id,
                ..Settings::default()
            },
            apply: Arc::new(move |scheme, settings| scheme.set_sender(new(settings))),
        });
        scheme.configure(|_| Ok(()))
    }

    /// What is known about this scheme. Of one that is [made from a sender](Self::from_sender) alone,
    /// that is only what its methods have set.
    ///
    /// ```
    /// let summary = tower_webhook::scheme::Scheme::standard().summary();
    /// assert_eq!(summary.signs, "{id}.{timestamp}.{body}");
    /// ```
    pub fn summary(&self) -> Summary {
        let (profile, rules) = (&self.profile, Rules::of(&self.profile));
        let declared = match profile.extensions.get::<Preset>() {
            Some(preset) => preset.summary.clone(),
            None if profile.extensions.get::<IsStandard>().is_some() => {
                standard_summary(&Standard::DEFAULT)
            }
            None => Summary::default(),
        };
        Summary {
            fetches_keys: declared.key_location.is_some(),
            tolerance: declared.tolerance.and(Some(profile.tolerance)),
            max_body_size: profile.max_body_size,
            refusal_status: profile.refusal_status,
            acknowledgement: rules.acknowledgement,
            event_key: rules.event_key,
            retry_period: rules.retry_period,
            ..declared
        }
    }

    /// The URL that you gave the sender, for a scheme that signs it. The query is taken from each
    /// request, and must start with any that `url` has.
    ///
    /// It cannot be taken from the request: proxies and nested routers change the URL, and anyone
    /// can write the `Host` and `X-Forwarded-*` headers.
    #[must_use]
    pub fn public_url(self, url: &str) -> Self {
        self.configure(|settings| {
            PublicUrl::new(url, false).map(|it| settings.public_url = Some(it))
        })
    }

    /// Like [`public_url`](Self::public_url), for a layer that covers several paths: the public
    /// URL is `base` followed by the path and query that the layer sees.
    ///
    /// Inside a nested axum router the layer does not see the prefix, so `base` must end with it.
    #[must_use]
    pub fn public_base_url(self, base: &str) -> Self {
        self.configure(|settings| {
            PublicUrl::new(base, true).map(|it| settings.public_url = Some(it))
        })
    }

    /// The token that Meta's subscription handshake must present. Without one it is refused. Other
    /// schemes ignore it.
    #[must_use]
    pub fn verify_token(self, token: &str) -> Self {
        const NAME: &str = "verify_token";
        match self
            .summary()
            .settings
            .iter()
            .any(|setting| setting.name == NAME)
        {
            true => self.setting(NAME, token),
            false => self,
        }
    }

    /// Sets one of the preset's [settings](crate::scheme::Summary::settings), for a scheme that is
    /// chosen by its id. An unknown name or an empty value is an error.
    ///
    /// ```
    /// use tower_webhook::{Verifier, senders};
    ///
    /// let meta = senders::by_id("meta").unwrap();
    /// assert!(Verifier::for_scheme(meta.clone().setting("verify_token", "mine"), ["key"]).is_ok());
    /// assert!(Verifier::for_scheme(meta.setting("token", "mine"), ["key"]).is_err());
    /// ```
    #[must_use]
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        let names: Vec<_> = self.summary().settings.iter().map(|it| it.name).collect();
        let (id, value) = (self.id(), trimmed(value));
        let problem = match names.iter().find(|known| **known == name) {
            None if names.is_empty() => format!("{id} takes no settings"),
            None => format!("{id} has no setting {name:?}, only {}", names.join(", ")),
            // Commas alone are a list of unset variables.
            Some(_) if setting::list(value).next().is_none() => {
                format!("the setting {name} is empty")
            }
            Some(_) if is_variable(value) => {
                format!("the setting {name} is a variable's name, and not its value")
            }
            Some(name) => {
                return self.configure(|settings| {
                    settings.values.push((name, value.to_owned().into()));
                    Ok(())
                });
            }
        };
        self.fail(invalid_setting(problem));
        self
    }

    /// The delivery's id is in the JSON body, at a dotted path such as `event.id`. That replaces any
    /// id that the scheme has of its own.
    #[must_use]
    pub fn id_in_body(mut self, path: &'static str) -> Self {
        if let Some(Preset { summary, .. }) = self.profile.extensions.get_mut() {
            summary.id_in_body = Some(path);
        }
        self.profile.ignores_proofs_id = true;
        self.read_id_at(Some(path));
        self
    }

    /// A retry may change the JSON fields of this name, at any depth. They are left out when bodies
    /// are compared for the [`EventKey`](crate::scheme::EventKey).
    #[must_use]
    pub fn changes_on_retry(mut self, field: &'static str) -> Self {
        let without_field = move |body: &[u8]| json::without_field(body, field);
        Rules::of_mut(&mut self).stable_body = Some(Arc::new(without_field));
        self
    }

    fn read_id_at(&mut self, path: Option<&'static str>) {
        if let Some(path) = path {
            self.profile.id_in_body = Some(Arc::new(move |body| json::text_at(body, path)));
        }
    }

    /// Changes a preset's settings, and makes its sender anew. Other schemes have no settings.
    pub(super) fn configure(
        mut self,
        change: impl FnOnce(&mut Settings) -> Result<(), ConfigError>,
    ) -> Self {
        let Some(mut preset) = self.profile.extensions.remove::<Preset>() else {
            return self;
        };
        let Preset {
            summary,
            settings,
            apply,
        } = &mut preset;
        if let Err(error) = change(settings) {
            self.fail(error);
        }
        apply(&mut self, settings);
        let mut required = summary.settings.iter().filter(|it| it.is_required);
        if let Some(missing) = required.find_map(|it| settings.require(it).err()) {
            (self.verifying, self.signing) = (Err(missing.clone()), Err(missing));
        }
        // A signer may take the URL from each request instead.
        if summary.signs_url && settings.public_url.is_none() {
            let message = format!("{} signs the public URL, and none is set", self.id());
            let error = ConfigError::new(ConfigErrorKind::InvalidEndpoint, message);
            self.verifying = self
                .verifying
                .and(Err(error.advise("set it with Scheme::public_url")));
        }
        self.profile.extensions.insert(preset);
        self
    }
}

pub(super) fn standard_summary(standard: &Standard) -> Summary {
    let [signature_header, id_header, timestamp_header] = standard.headers[0].clone();
    Summary {
        signs: "{id}.{timestamp}.{body}".into(),
        signature_header,
        signature_prefix: standard.version.into(),
        signature_list: SignatureList::Standard,
        key_format: KeyFormat::Standard,
        #[cfg(feature = "ed25519")]
        generate_key_pair: Some(crate::signature::ed25519::generate_standard),
        id_header,
        timestamp_header,
        timestamp_format: Some(TimeFormat::Seconds),
        tolerance: Some(Profile::DEFAULT_TOLERANCE),
        handshake: Some("webhook-challenge"),
        ..Summary::default()
    }
}
