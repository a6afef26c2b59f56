//! Parses JSON lazily, one level at a time. Values stay slices of the file, so a body keeps its
//! exact text, and a large file builds no tree.

use std::fmt;

use serde::{
    Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::file::{MAX_ENTRIES, Result};

/// The text of one JSON value.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a>(pub(crate) &'a [u8]);

/// An object's fields or an array's items, in the file's order. An item's name is empty.
#[derive(Default)]
pub(crate) struct Members<'a>(pub(crate) Vec<(String, Json<'a>)>);

impl<'a> Json<'a> {
    /// Fails unless this is an object or an array.
    pub(crate) fn members(self) -> Result<Members<'a>> {
        let mut parser = serde_json::Deserializer::from_slice(self.0);
        let members = parser.deserialize_any(Members::default());
        let members = members.and_then(|members| parser.end().map(|()| members));
        members.map_err(|error| {
            let (line, column) = (error.line(), error.column());
            if !error.is_data() {
                format!("its JSON is cut off or malformed at line {line}, column {column}")
            } else if self.is_nested() {
                format!("it is past the limit of {MAX_ENTRIES} fields or items in one place")
            } else {
                // The parser's own message would quote the value.
                "it has a plain value where an object or a list belongs".to_owned()
            }
        })
    }

    /// Returns `None` unless this is a string.
    pub(crate) fn text(self) -> Option<String> {
        serde_json::from_slice(self.0).ok()
    }

    /// Whether this is an object or an array.
    pub(crate) fn is_nested(self) -> bool {
        matches!(self.0.trim_ascii_start(), [b'{' | b'[', ..])
    }
}

impl<'a> Members<'a> {
    /// Returns `None` for a field that is absent or `null`.
    pub(crate) fn get(&self, name: &str) -> Option<Json<'a>> {
        let (_, value) = self.0.iter().find(|(found, _)| found == name)?;
        (value.0 != b"null").then_some(*value)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.get(name)?.text()
    }

    /// The members of a field. An absent one has none.
    pub(crate) fn members(&self, name: &str) -> Result<Self> {
        self.get(name).map_or(Ok(Self::default()), Json::members)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = Json<'a>> {
        self.0.iter().map(|(_, value)| *value)
    }

    fn push<E: Error>(&mut self, name: String, value: &'a RawValue) -> std::result::Result<(), E> {
        if self.0.len() == MAX_ENTRIES {
            return Err(E::custom("too many members"));
        }
        self.0.push((name, Json(value.get().as_bytes())));
        Ok(())
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry()? {
            self.push(name, value)?;
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> std::result::Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.push(String::new(), item)?;
        }
        Ok(self)
    }
}
