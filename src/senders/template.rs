//! Templates such as `{id}.{timestamp}.{body}`, and the signed content that they produce.

use std::sync::LazyLock;

use crate::signature::Payload;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Text(Box<str>),
    Id,
    Timestamp,
    Method,
    Url,
}

/// The body has no [`Part`] of its own, so no template can leave it out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Template {
    pub(crate) before_body: Vec<Part>,
    pub(crate) after_body: Vec<Part>,
}

/// One request's values for a template.
#[derive(Clone, Copy, Default)]
pub(crate) struct Values<'a> {
    pub(crate) id: &'a [u8],
    pub(crate) timestamp: &'a [u8],
    pub(crate) method: &'a str,
    pub(crate) url: &'a str,
}

impl Template {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let (before, after) = text
            .split_once("{body}")
            .ok_or("the signed content leaves out {body}, so anyone could change the body")?;
        Ok(Self {
            before_body: parse_parts(before)?,
            after_body: parse_parts(after)?,
        })
    }

    pub(crate) fn covers(&self, part: &Part) -> bool {
        self.before_body.contains(part) || self.after_body.contains(part)
    }
}

impl Part {
    fn as_str(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Id => "{id}",
            Self::Timestamp => "{timestamp}",
            Self::Method => "{method}",
            Self::Url => "{url}",
        }
    }
}

impl<'a> Values<'a> {
    #[inline]
    pub(crate) fn fill(&self, parts: &'a [Part]) -> impl Iterator<Item = &'a [u8]> {
        parts.iter().map(|part| match part {
            Part::Text(text) => text.as_bytes(),
            Part::Id => self.id,
            Part::Timestamp => self.timestamp,
            Part::Method => self.method.as_bytes(),
            Part::Url => self.url.as_bytes(),
        })
    }
}

/// One request's signed content. Its parts are hashed in turn, and joined only for plain Ed25519.
pub(crate) struct Message<'a> {
    pub(crate) template: &'a Template,
    pub(crate) values: Values<'a>,
    pub(crate) body: Payload<'a>,
}

impl<'a> Message<'a> {
    /// A short message that is `bytes` and nothing else.
    pub(crate) fn plain(bytes: &'a [u8]) -> Self {
        Self::prefixed(&[], Payload::unyielding(bytes))
    }

    /// A message that is `start` followed by `body`.
    pub(crate) fn prefixed(start: &'a [u8], body: Payload<'a>) -> Self {
        // The id and the timestamp stand in for whatever comes before and after the body.
        static TEMPLATE: LazyLock<Template> = LazyLock::new(|| Template {
            before_body: vec![Part::Id],
            after_body: vec![Part::Timestamp],
        });
        let values = Values {
            id: start,
            ..Values::default()
        };
        Self {
            template: &TEMPLATE,
            values,
            body,
        }
    }

    /// Appends `end` to a [prefixed](Self::prefixed) message.
    pub(crate) fn followed_by(mut self, end: &'a [u8]) -> Self {
        self.values.timestamp = end;
        self
    }

    #[inline]
    pub(crate) async fn for_each_chunk(&self, mut update: impl FnMut(&[u8])) {
        self.values
            .fill(&self.template.before_body)
            .for_each(&mut update);
        self.body.for_each_chunk(&mut update).await;
        self.values.fill(&self.template.after_body).for_each(update);
    }

    #[inline(always)]
    pub(crate) fn for_each_chunk_now(&self, mut update: impl FnMut(&[u8])) {
        for part in self.values.fill(&self.template.before_body) {
            update(part);
        }
        update(self.body.bytes());
        for part in self.values.fill(&self.template.after_body) {
            update(part);
        }
    }

    pub(crate) fn parts(&self) -> Vec<&'a [u8]> {
        let Template {
            before_body,
            after_body,
        } = self.template;
        self.values
            .fill(before_body)
            .chain([self.body.bytes()])
            .chain(self.values.fill(after_body))
            .collect()
    }
}

fn parse_parts(mut text: &str) -> Result<Vec<Part>, &'static str> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let part = match text.find('{').unwrap_or(text.len()) {
            0 => [Part::Id, Part::Timestamp, Part::Method, Part::Url]
                .into_iter()
                .find(|part| text.starts_with(part.as_str()))
                .ok_or("the signed content takes {body} once, and {id}, {timestamp}, {method} and {url}")?,
            len => Part::Text(text[..len].into()),
        };
        text = &text[part.as_str().len()..];
        parts.push(part);
    }
    Ok(parts)
}
