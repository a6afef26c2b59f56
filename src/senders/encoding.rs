//! The text encodings of signatures: base64 and hex.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use tinyvec::TinyVec;

/// How a signature's bytes are written in its header.
///
/// ```
/// use tower_webhook::{Signer, scheme::{Encoding, Scheme}};
///
/// let scheme = Scheme::new("acme", "acme-signature", Encoding::Hex);
/// let headers = Signer::for_scheme(scheme, ["a secret"])?.sign("", std::time::UNIX_EPOCH, "{}")?;
/// assert_eq!(headers["acme-signature"].len(), 64);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// Base64 in the standard alphabet, with padding.
    Base64,
    /// Base64 in the URL-safe alphabet, without padding.
    Base64Url,
    /// Hexadecimal, written in lower case and read in either.
    Hex,
}

/// Holds any MAC without an allocation.
pub(crate) type Signature = TinyVec<[u8; 64]>;

impl Encoding {
    pub(crate) fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Base64 => STANDARD.encode(bytes),
            Self::Base64Url => URL_SAFE_NO_PAD.encode(bytes),
            Self::Hex => const_hex::encode(bytes),
        }
    }

    /// Returns `None` for text that is malformed or not canonical.
    #[inline(always)]
    pub(crate) fn decode(self, text: &[u8]) -> Option<Signature> {
        let room = match self {
            Self::Hex => text.len() / 2,
            _ => text.len() * 3 / 4,
        };
        let mut bytes = match room {
            ..=64 => Signature::from_array_len([0; 64], room),
            _ => Signature::Heap(vec![0; room]),
        };
        let len = match self {
            Self::Base64 => STANDARD.decode_slice(text, &mut bytes).ok()?,
            Self::Base64Url => URL_SAFE_NO_PAD.decode_slice(text, &mut bytes).ok()?,
            Self::Hex => const_hex::decode_to_slice(text, &mut bytes)
                .ok()
                .map(|()| bytes.len())?,
        };
        bytes.truncate(len);
        Some(bytes)
    }
}
