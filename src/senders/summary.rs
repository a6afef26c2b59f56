//! What a scheme declares, as plain data.

use std::{any::Any, time::Duration};

use http::{HeaderName, StatusCode};

use super::{
    crypto::{algorithm::Algorithm, key_format::KeyFormat},
    description::{Description, SignatureForm, TimeLocation},
    encoding::Encoding,
    list::SignatureList,
    preset::Preset,
    setting::Setting,
    time_format::TimeFormat,
};
use crate::scheme::{Coverage, EventKey, Scheme, standard::Standard};

/// What a [`Scheme`] declares, for tools that list schemes or test receivers.
///
/// ```
/// let summary = tower_webhook::senders::github().summary();
/// assert_eq!(summary.signs, "{body}");
/// assert_eq!(summary.tolerance, None); // GitHub signs no time.
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The header that holds the signature, or `None` if the body does.
    pub signature_header: Option<HeaderName>,
    /// The text before each signature.
    pub signature_prefix: String,
    /// How several signatures are listed.
    pub signature_list: SignatureList,
    /// How a signature is written.
    pub encoding: Encoding,
    /// What is signed, as [`Scheme::signs`] takes it. A preset that the builder cannot describe has
    /// words around the same placeholders.
    pub signs: String,
    /// Whether the public URL is signed.
    pub signs_url: bool,
    /// The algorithm.
    pub algorithm: Algorithm,
    /// How keys are written.
    pub key_format: KeyFormat,
    /// The header that holds the id.
    pub id_header: Option<HeaderName>,
    /// The path of the id in the JSON body.
    pub id_in_body: Option<&'static str>,
    /// The header that holds the timestamp and nothing else.
    pub timestamp_header: Option<HeaderName>,
    /// The path of the timestamp in the JSON body.
    pub timestamp_in_body: Option<&'static str>,
    /// How the timestamp is written.
    pub timestamp_format: Option<TimeFormat>,
    /// The default tolerance. `None` if no time is signed, so that nothing bounds a replay.
    pub tolerance: Option<Duration>,
    /// The default cap on the body, in bytes.
    pub max_body_size: usize,
    /// The status for bad headers, times and signatures.
    pub refusal_status: StatusCode,
    /// The handshake that the layer answers.
    pub handshake: Option<&'static str>,
    /// How much of a delivery the signature covers.
    pub coverage: Coverage,
    /// Whether the sender's usual body is a form, whose fields are signed.
    pub signs_form: bool,
    /// How the sender's duplicates are recognised.
    pub event_key: EventKey,
    /// The status and text that acknowledge a delivery.
    pub acknowledgement: (StatusCode, &'static str),
    /// How the signature is wrapped, which decides whether `encoding` and `signature_prefix` apply.
    pub signature_form: SignatureForm,
    /// Whether real deliveries need keys that are fetched, with `Verifier::fetching`.
    pub fetches_keys: bool,
    /// What [`Scheme::setting`] takes.
    pub settings: Vec<Setting>,
}

impl Scheme {
    /// What this scheme declares. Nothing is known of how a [`Sender`](crate::scheme::Sender) of your
    /// own signs, so those fields then have the builder's defaults.
    ///
    /// ```
    /// let summary = tower_webhook::scheme::Scheme::standard().summary();
    /// assert_eq!(summary.signs, "{id}.{timestamp}.{body}");
    /// ```
    pub fn summary(&self) -> Summary {
        let preset = Preset::of(self);
        let standard = (&*self.factory as &dyn Any).downcast_ref::<Standard>();
        let (description, handshake) = match (preset, standard) {
            (Some(preset), _) => (
                preset.description.clone(),
                preset.handshake.map(|it| it.name),
            ),
            (_, Some(standard)) => (
                Description::of_standard(standard),
                Some("webhook-challenge"),
            ),
            _ => Default::default(),
        };
        let profile = &self.profile;
        let signs = description
            .outline
            .map_or_else(|| description.template.to_string(), str::to_owned);
        let timestamp_in_body = match description.time {
            Some((TimeLocation::Body(path), _)) => Some(path),
            _ => None,
        };
        let signs_time = signs.contains("{timestamp}") || timestamp_in_body.is_some();
        Summary {
            signature_header: description.signature_header.clone(),
            signature_prefix: description.prefix.clone(),
            signature_list: description.list,
            encoding: description.encoding,
            signs_url: signs.contains("{url}"),
            signs,
            algorithm: description.algorithm,
            key_format: description.key_format,
            id_header: description.id_header.clone(),
            id_in_body: description.id_in_body,
            timestamp_header: description.timestamp_header().cloned(),
            timestamp_in_body,
            timestamp_format: description.time.as_ref().map(|(_, format)| *format),
            tolerance: signs_time.then_some(profile.tolerance),
            max_body_size: profile.max_body_size,
            refusal_status: profile.refusal_status,
            handshake,
            coverage: description.coverage,
            signature_form: description.form,
            fetches_keys: description.key_location.is_some(),
            signs_form: description.signs_form,
            event_key: profile.event_key,
            acknowledgement: profile.acknowledgement,
            settings: preset
                .iter()
                .flat_map(|it| &it.settings)
                .map(|(it, _)| *it)
                .collect(),
        }
    }
}
