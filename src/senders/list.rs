//! The ways in which a request can carry several signatures.

use http::HeaderName;
use memchr::memchr;

use crate::signature::standard;

/// How a sender lists several signatures, one for each of its keys.
///
/// ```
/// use tower_webhook::{Signer, scheme::{Encoding, Scheme, SignatureList}};
///
/// let scheme = Scheme::new("acme", "acme-signature", Encoding::Hex)
///     .signature_list(SignatureList::Separated(b','));
/// let headers = Signer::for_scheme(scheme, ["new", "old"])?.sign("", std::time::UNIX_EPOCH, "{}")?;
/// assert_eq!(headers["acme-signature"].to_str()?.split(',').count(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SignatureList {
    /// The header holds one signature: `sha256=…`.
    Single,
    /// Entries are separated by this ASCII character, with optional spaces: `t=…,v1=…,v1=…`.
    Separated(u8),
    /// Standard Webhooks' `v1,… v1,…`. Commas may also join entries, as Supabase and proxies do.
    Standard,
    /// One header for each signature, numbered from the scheme's own, whose name ends in `1`.
    NumberedHeaders,
    /// One header for each of two signatures. The scheme's own ends in `primary`, and the other in
    /// `secondary`.
    PrimaryAndSecondary,
}

impl SignatureList {
    /// Whether each signature has a header of its own.
    #[inline]
    pub(crate) fn spans_headers(self) -> bool {
        matches!(self, Self::NumberedHeaders | Self::PrimaryAndSecondary)
    }

    /// Whether `name` is one of the headers of which `first` is the first.
    pub(crate) fn spans(self, first: &HeaderName, name: &HeaderName) -> bool {
        name.as_str()
            .strip_prefix(stem(first))
            .is_some_and(|end| match self {
                Self::PrimaryAndSecondary => matches!(end, "primary" | "secondary"),
                _ => end.bytes().all(|byte| byte.is_ascii_digit()),
            })
    }

    /// The names of those headers, in order.
    pub(crate) fn header_names(self, first: &HeaderName) -> impl Iterator<Item = String> {
        (1..).map_while(move |number| match (self, number) {
            (Self::PrimaryAndSecondary, 1) => Some(first.to_string()),
            (Self::PrimaryAndSecondary, 2) => Some(format!("{}secondary", stem(first))),
            (Self::PrimaryAndSecondary, _) => None,
            _ => Some(format!("{}{number}", stem(first))),
        })
    }

    /// What joins several header lines into one list. No header's value holds a line feed.
    #[inline]
    pub(crate) fn line_separator(self) -> u8 {
        match self {
            Self::Separated(separator) => separator,
            Self::Standard => b' ',
            _ => b'\n',
        }
    }

    /// The length of the first entry in a header line, unless that is all of it.
    #[inline]
    pub(crate) fn entry_len(self, line: &[u8]) -> Option<usize> {
        match self {
            Self::Standard => standard::entry_len(line),
            _ => memchr(self.line_separator(), line),
        }
    }
}

fn stem(first: &HeaderName) -> &str {
    let name = first.as_str();
    name.strip_suffix("primary")
        .unwrap_or_else(|| name.trim_end_matches(|c: char| c.is_ascii_digit()))
}
