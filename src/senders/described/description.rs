//! How a sender signs, as data that the builder fills in.

use http::HeaderName;

use crate::{
    limits::MAX_SIGNATURES,
    senders::{
        crypto::{algorithm::PreparedKey, key_format::OtherCredentials},
        setting::Settings,
        summary::Summary,
        template::Template,
    },
    signature::{HandshakeResponse, Head, standard::ParseKeys},
};

#[derive(Clone, Default)]
pub(crate) struct Description {
    pub(crate) summary: Summary,
    pub(crate) template: Template,
    /// The timestamp is the entry of the signature header that starts with this.
    pub(crate) timestamp_entry: Option<String>,
    /// A time without a zone is in UTC.
    pub(crate) assumes_utc: bool,
    /// Prefixes of header names, each with an alternative.
    pub(crate) aliases: Vec<(String, String)>,
    /// Fixed headers that the sender's SDK asks for. They are written, and never read.
    pub(crate) fixed_headers: &'static [(&'static str, &'static str)],
    pub(crate) body_is_json: bool,
    /// For a sender whose secrets are not used as it shows them.
    pub(crate) parse_keys: Option<ParseKeys>,
    pub(crate) other_credentials: OtherCredentials,
    pub(crate) handshake: Option<HandshakeRule>,
}

/// How a preset recognises and answers its sender's handshake.
#[derive(Clone, Copy)]
pub(crate) struct HandshakeRule {
    pub(crate) name: &'static str,
    /// As [`Sender::may_be_handshake`](crate::scheme::Sender::may_be_handshake).
    pub(crate) may_be_unsigned: fn(&Head<'_>) -> bool,
    /// As [`Sender::handshake`](crate::scheme::Sender::handshake).
    pub(crate) respond: fn(&HandshakeRequest<'_>) -> Option<HandshakeResponse>,
}

/// A fully buffered request that may be a preset's handshake.
pub(crate) struct HandshakeRequest<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) head: &'a Head<'a>,
    pub(crate) body: &'a [u8],
    /// The key that verified the request.
    pub(crate) matched: Option<&'a PreparedKey>,
}

impl Description {
    /// The signature's header, the others of its list, and their aliases.
    pub(crate) fn signature_headers(&self) -> Vec<String> {
        let list = self.summary.signature_list;
        let own: Vec<_> = match &self.summary.signature_header {
            Some(first) if list.spans_headers() => {
                list.header_names(first).take(MAX_SIGNATURES).collect()
            }
            first => first.iter().map(HeaderName::to_string).collect(),
        };
        let aliases = self.aliases.iter().flat_map(|(prefix, alias)| {
            let ends = own.iter().filter_map(move |name| name.strip_prefix(prefix));
            ends.map(move |end| format!("{alias}{end}"))
        });
        aliases.chain(own.iter().cloned()).collect()
    }
}
