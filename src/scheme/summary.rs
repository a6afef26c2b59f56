use std::time::Duration;

use http::{HeaderName, StatusCode};

use super::{
    Algorithm, Encoding, KeyFormat, Scheme, SignatureList, TimeFormat, description::TimePlace,
    template::Part,
};

/// What a [`Scheme`] declares, for tools that list schemes or test receivers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The header that holds the signature.
    pub signature_header: HeaderName,
    /// The text before each signature.
    pub signature_prefix: String,
    /// How several signatures are listed.
    pub signature_list: SignatureList,
    /// How a signature is written.
    pub encoding: Encoding,
    /// What is signed, as [`Scheme::signs`] takes it.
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
}

impl Scheme {
    /// What this scheme declares.
    ///
    /// ```
    /// let summary = tower_webhook::scheme::Scheme::standard().summary();
    /// assert_eq!(summary.signs, "{id}.{timestamp}.{body}");
    /// ```
    pub fn summary(&self) -> Summary {
        let template = &self.version.template;
        let timestamp_in_body = self.time.as_ref().and_then(|(place, _)| match place {
            TimePlace::Header | TimePlace::Entry(_) => None,
            #[cfg(feature = "senders")]
            TimePlace::Body(path) => Some(*path),
        });
        let signs_time = template.covers(&Part::Timestamp) || timestamp_in_body.is_some();
        Summary {
            signature_header: self.headers.signature.clone(),
            signature_prefix: self.version.prefix.to_string(),
            signature_list: self.list,
            encoding: self.encoding,
            signs: template.to_string(),
            signs_url: template.covers(&Part::Url),
            algorithm: self.version.algorithm,
            key_format: self.key_format,
            id_header: self.headers.id.clone(),
            id_in_body: self.id_in_body,
            timestamp_header: self.headers.timestamp.clone(),
            timestamp_in_body,
            timestamp_format: self.time.as_ref().map(|(_, format)| *format),
            tolerance: signs_time.then_some(self.tolerance),
            max_body_size: self.max_body_size,
            refusal_status: self.refusal_status,
            handshake: self.hooks.handshake.map(|handshake| handshake.name),
        }
    }
}
