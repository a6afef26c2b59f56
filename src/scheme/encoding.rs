use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};

/// How a signature's bytes are written in its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// Base64 in the standard alphabet, with padding.
    Base64,
    /// Base64 in the URL-safe alphabet, without padding.
    Base64Url,
    /// Hexadecimal, written in lower case and read in either. Needs the feature `senders`.
    #[cfg(feature = "senders")]
    Hex,
}

/// Room for the longest signature: ECDSA's DER form, at 72 bytes.
pub(crate) type SignatureBuffer = [u8; 72];

impl Encoding {
    pub(crate) fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Base64 => STANDARD.encode(bytes),
            Self::Base64Url => URL_SAFE_NO_PAD.encode(bytes),
            #[cfg(feature = "senders")]
            Self::Hex => const_hex::encode(bytes),
        }
    }

    /// Gives nothing for text that is malformed, not canonical or too long for a signature.
    #[inline]
    pub(crate) fn decode<'b>(
        self,
        text: &[u8],
        buffer: &'b mut SignatureBuffer,
    ) -> Option<&'b [u8]> {
        let len = match self {
            Self::Base64 => STANDARD.decode_slice(text, buffer).ok()?,
            Self::Base64Url => URL_SAFE_NO_PAD.decode_slice(text, buffer).ok()?,
            #[cfg(feature = "senders")]
            Self::Hex => {
                const_hex::decode_to_slice(text, buffer.get_mut(..text.len() / 2)?).ok()?;
                text.len() / 2
            }
        };
        buffer.get(..len)
    }
}
