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
            Self::Separated(separator) => line.iter().position(|&byte| byte == separator),
            Self::Standard => {
                let mut commas = 0;
                line.iter().position(|&byte| {
                    commas += u8::from(byte == b',');
                    commas == 2 || byte.is_ascii_whitespace()
                })
            }
        };
        let (entry, rest) = line.split_at(end.unwrap_or(line.len()));
        (entry.trim_ascii(), rest.get(1..).unwrap_or_default())
    }
}
