//! The entries of a request's signature headers, read in place.

use http::{HeaderMap, HeaderValue, header};

use crate::scheme::{SignatureList, description::HeaderSet};

/// A request's signature lines.
#[derive(Clone, Copy)]
pub(super) struct SignatureLines<'a> {
    headers: &'a HeaderMap,
    name: &'a str,
    list: SignatureList,
    /// The line, unless there are several; the headers are then not searched again.
    only: &'a [u8],
    /// Bytes in all lines together.
    pub(super) len: usize,
}

impl<'a> SignatureLines<'a> {
    #[inline]
    pub(super) fn none(headers: &'a HeaderMap, names: &'a HeaderSet, list: SignatureList) -> Self {
        let name = match list {
            SignatureList::NumberedHeaders => names.signature_stem(),
            _ => names.signature.as_str(),
        };
        Self {
            headers,
            name,
            list,
            only: &[],
            len: 0,
        }
    }

    #[inline]
    pub(super) fn is_named(&self, name: &str) -> bool {
        match self.list {
            SignatureList::NumberedHeaders => name.starts_with(self.name),
            _ => name == self.name,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, line: &'a HeaderValue) {
        self.only = if self.len == 0 { line.as_bytes() } else { &[] };
        self.len += line.len();
    }

    /// What follows `prefix`, in each entry that starts with it.
    #[inline]
    pub(super) fn entries<'s>(&'s self, prefix: &'s str) -> Entries<'a, 's> {
        Entries {
            lines: self,
            rest: self.only,
            unread: self.only.is_empty().then(|| self.headers.iter()),
            prefix: prefix.as_bytes(),
        }
    }
}

pub(super) struct Entries<'a, 's> {
    lines: &'s SignatureLines<'a>,
    rest: &'a [u8],
    unread: Option<header::Iter<'a, HeaderValue>>,
    prefix: &'s [u8],
}

impl<'a> Iterator for Entries<'a, '_> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            while self.rest.is_empty() {
                let (_, line) = self
                    .unread
                    .as_mut()?
                    .find(|(name, _)| self.lines.is_named(name.as_str()))?;
                self.rest = line.as_bytes();
            }
            let (entry, rest) = self.lines.list.split_first(self.rest);
            self.rest = rest;
            // Prefixes are short or empty, and for those a call to memcmp costs more than this loop.
            if entry.len() > self.prefix.len() && self.prefix.iter().zip(entry).all(|(a, b)| a == b)
            {
                return Some(&entry[self.prefix.len()..]);
            }
        }
    }
}
