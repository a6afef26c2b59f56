//! The variants of a URL that Twilio may have signed. They are those that its Node.js SDK tries.

use std::{borrow::Cow, collections::HashMap};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::senders::url::COMPONENT;

/// What the WHATWG URL standard escapes.
const IN_BOTH: AsciiSet = CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');
const IN_PATH: &AsciiSet = &IN_BOTH.add(b'`').add(b'{').add(b'}');
const IN_QUERY: &AsciiSet = &IN_BOTH.add(b'\'');
struct Url<'a> {
    scheme: &'a str,
    /// With its `@`.
    user: &'a str,
    host: &'a str,
    /// With its colon.
    port: &'a str,
    path_and_query: &'a str,
}

impl<'a> Url<'a> {
    fn split(url: &'a str) -> Self {
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let (authority, path_and_query) =
            rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (user, address) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        // An IPv6 host has colons of its own, inside brackets.
        let colon = address.rfind(':').filter(|_| !address.ends_with(']'));
        let (host, port) = address.split_at(colon.unwrap_or(address.len()));
        Self {
            scheme,
            user,
            host,
            port,
            path_and_query,
        }
    }
}

/// Twilio's documentation says that it leaves out a user name and password.
pub(super) fn without_password(url: &str) -> String {
    let Url {
        scheme,
        host,
        port,
        path_and_query,
        ..
    } = Url::split(url);
    [scheme, "://", host, port, path_and_query].concat()
}

/// Every variant of `url` and `alternative` but `url` itself.
pub(super) fn variants(url: &str, alternative: Option<&str>, is_upgrade: bool) -> Vec<String> {
    let mut variants = Vec::new();
    for Url {
        scheme,
        user,
        host,
        port,
        path_and_query,
    } in [url].into_iter().chain(alternative).map(Url::split)
    {
        // A stream is configured, and so signed, with its WebSocket URL.
        let websocket = is_upgrade.then(|| scheme.to_ascii_lowercase().replace("http", "ws"));
        let (canonical, lower_host) = (canonical(path_and_query), host.to_ascii_lowercase());
        let legacy = with_legacy_query(&canonical);
        for scheme in [scheme].into_iter().chain(websocket.as_deref()) {
            let ports: &[&str] = match (port, &*scheme.to_ascii_lowercase()) {
                ("", "https") => &["", ":443"],
                ("", "wss") => &["", ":443", ":80"],
                ("", _) => &["", ":80"],
                _ => &["", port],
            };
            for (host, rest) in [
                (host, path_and_query),
                (&lower_host, &canonical),
                (&lower_host, &legacy),
            ] {
                for (user, port) in ports.iter().flat_map(|port| [("", port), (user, port)]) {
                    let variant = [scheme, "://", user, host, port, rest].concat();
                    if variant != url && !variants.contains(&variant) {
                        variants.push(variant);
                    }
                }
            }
        }
    }
    variants
}

fn canonical(path_and_query: &str) -> String {
    let (path, query) =
        path_and_query.split_at(path_and_query.find('?').unwrap_or(path_and_query.len()));
    let path = if path.is_empty() { "/" } else { path };
    utf8_percent_encode(path, IN_PATH)
        .chain(utf8_percent_encode(query, IN_QUERY))
        .collect()
}

/// The query decoded and encoded again, which puts the values of one name together.
fn with_legacy_query(path_and_query: &str) -> String {
    let Some((path, query)) = path_and_query
        .split_once('?')
        .filter(|(_, it)| !it.is_empty())
    else {
        return path_and_query.to_owned();
    };
    let mut first_seen = HashMap::<Cow<'_, str>, usize>::new();
    let mut fields: Vec<_> = form_urlencoded::parse(query.as_bytes())
        .enumerate()
        .map(|(index, (name, value))| {
            let [encoded, value] = [&name, &value].map(|it| utf8_percent_encode(it, COMPONENT));
            let field = format!("{encoded}={value}");
            // A JavaScript object lists names that are array indices first, in their order.
            let array_index = name
                .parse()
                .ok()
                .filter(|number: &u32| number.to_string() == name);
            (
                (
                    array_index.unwrap_or(u32::MAX),
                    *first_seen.entry(name).or_insert(index),
                ),
                field,
            )
        })
        .collect();
    fields.sort_by_key(|(order, _)| *order);
    let fields: Vec<_> = fields.into_iter().map(|(_, field)| field).collect();
    format!("{path}?{}", fields.join("&"))
}
