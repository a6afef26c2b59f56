use std::borrow::Cow;

use crate::scheme::{Encoding, Scheme, TimeFormat};

/// HubSpot's v3 signature; the older ones are never a fallback. The key is the app's client secret.
/// Needs [`Scheme::public_url`].
pub fn hubspot() -> Scheme {
    let mut scheme = Scheme::new("hubspot", "x-hubspot-signature-v3", Encoding::Base64)
        .timestamp_header("x-hubspot-request-timestamp", TimeFormat::Milliseconds)
        .signs("{method}{url}{body}{timestamp}");
    scheme.hooks.spell_url = Some(spell_url);
    scheme
}

/// HubSpot decodes exactly these escapes before it signs a URL.
const DECODED: [(&str, &str); 12] = [
    ("%3A", ":"),
    ("%2F", "/"),
    ("%3F", "?"),
    ("%40", "@"),
    ("%21", "!"),
    ("%24", "$"),
    ("%27", "'"),
    ("%28", "("),
    ("%29", ")"),
    ("%2A", "*"),
    ("%2C", ","),
    ("%3B", ";"),
];

/// Its documents differ on whether the path is decoded too, so a path with escapes is tried both ways.
fn spell_url(url: &str, nth: usize) -> Option<Cow<'_, str>> {
    if !url.contains('%') {
        return (nth == 0).then_some(Cow::Borrowed(url));
    }
    let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    match nth {
        0 => Some((path.to_owned() + &decode(query)).into()),
        1 if path.contains('%') => Some(decode(url).into()),
        _ => None,
    }
}

fn decode(text: &str) -> String {
    DECODED
        .iter()
        .fold(text.to_owned(), |text, (escape, plain)| {
            text.replace(escape, plain)
        })
}
