use memchr::{memchr, memchr3};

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
    /// Splits the first entry, with its label, from the rest of a header line.
    #[inline]
    pub(crate) fn split_first(self, line: &[u8]) -> (&[u8], &[u8]) {
        let end = match self {
            Self::Single | Self::NumberedHeaders => None,
            Self::Separated(separator) => memchr(separator, line),
            Self::Standard => {
                // A header's value can hold no other whitespace.
                let delimiter = |text: &[u8]| memchr3(b',', b' ', b'\t', text);
                match delimiter(line) {
                    Some(comma) if line[comma] == b',' => {
                        delimiter(&line[comma + 1..]).map(|len| comma + 1 + len)
                    }
                    whitespace => whitespace,
                }
            }
        };
        let (entry, rest) = line.split_at(end.unwrap_or(line.len()));
        (entry.trim_ascii(), rest.get(1..).unwrap_or_default())
    }
}
