//! How several signatures are listed.

use memchr::memchr;

use crate::scheme::standard;

/// How a sender lists several signatures, one for each of its keys.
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
}

impl SignatureList {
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
