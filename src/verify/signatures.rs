//! The entries of a request's signature headers, read in place.

use http::{HeaderMap, HeaderValue, header};

use crate::scheme::{SignatureList, description::HeaderSet};

/// A request's signature lines.
#[derive(Clone, Copy)]
pub(super) struct SignatureLines<'a> {
    headers: &'a HeaderMap,
    names: &'a HeaderSet,
    list: SignatureList,
    /// The only line, in the usual case; the header map is then not searched again.
    only: Option<&'a [u8]>,
    /// Bytes in all lines together.
    pub(super) len: usize,
}

impl<'a> SignatureLines<'a> {
    #[inline]
    pub(super) fn find(headers: &'a HeaderMap, names: &'a HeaderSet, list: SignatureList) -> Self {
        let mut found = Self {
            headers,
            names,
            list,
            only: None,
            len: 0,
        };
        for (nth, line) in found.search().enumerate() {
            found.only = (nth == 0).then_some(line);
            found.len += line.len();
        }
        found
    }

    #[inline]
    fn search(&self) -> Lines<'a> {
        match self.list {
            SignatureList::NumberedHeaders => {
                Lines::Numbered(self.headers.iter(), self.names.signature_stem())
            }
            _ => Lines::Repeated(self.headers.get_all(&self.names.signature).iter()),
        }
    }

    /// What follows `prefix`, in each entry that starts with it.
    #[inline]
    pub(super) fn entries<'p>(&self, prefix: &'p str) -> Entries<'a, 'p> {
        Entries {
            rest: self.only.unwrap_or_default(),
            lines: if self.only.is_some() {
                None
            } else {
                Some(self.search())
            },
            list: self.list,
            prefix: prefix.as_bytes(),
        }
    }
}

enum Lines<'a> {
    Repeated(header::ValueIter<'a, HeaderValue>),
    Numbered(header::Iter<'a, HeaderValue>, &'a str),
}

impl<'a> Iterator for Lines<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let line = match self {
            Self::Repeated(values) => values.next()?,
            Self::Numbered(headers, stem) => {
                headers
                    .find(|(name, _)| name.as_str().starts_with(*stem))?
                    .1
            }
        };
        Some(line.as_bytes())
    }
}

pub(super) struct Entries<'a, 'p> {
    rest: &'a [u8],
    lines: Option<Lines<'a>>,
    list: SignatureList,
    prefix: &'p [u8],
}

impl<'a> Iterator for Entries<'a, '_> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            while self.rest.is_empty() {
                self.rest = self.lines.as_mut()?.next()?;
            }
            let (entry, rest) = self.list.split_first(self.rest);
            self.rest = rest;
            // Prefixes are short or empty, and for those a call to memcmp costs more than this loop.
            if entry.len() > self.prefix.len() && self.prefix.iter().zip(entry).all(|(a, b)| a == b)
            {
                return Some(&entry[self.prefix.len()..]);
            }
        }
    }
}
