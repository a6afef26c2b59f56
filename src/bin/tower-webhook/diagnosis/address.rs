//! Diagnoses a signed URL that differs from the one given, in its scheme, host, port, path or
//! query.

use std::collections::BTreeSet;

use http::{header, uri::Authority};

use super::{case::Case, finding::Finding};
use crate::{received::Received, url::Url};

/// A URL without its query, and without the password that it may hold.
#[derive(Clone)]
struct Address {
    scheme: String,
    host: String,
    port: Option<u16>,
    path: String,
}

pub(super) fn diagnose(case: &Case<'_>) -> Option<Finding> {
    let (endpoint, received) = (case.endpoint, case.received);
    let url = received
        .url
        .as_ref()
        .filter(|_| endpoint.scheme.summary().signs_query)?;
    if url.uri.query() != received.head.uri.query() {
        let mut with_our_query = received.head.clone();
        with_our_query.uri = url.uri.clone();
        let verifier = case.verifier_of(endpoint).ok()?;
        if case.matches(&verifier, &with_our_query, &received.body) {
            return Some(Finding::undone(
                "the sender signed the query of --url, but the request arrived with another",
                "have the proxy pass the query on unchanged",
            ));
        }
    }
    let given = Address::of(url)?;
    let mut tried = BTreeSet::from([url.before_query().to_owned()]);
    let mut candidates = given.alternatives(received);
    candidates.sort_by_key(|candidate| candidate.differences(&given).len());
    let signed = candidates.into_iter().find(|candidate| {
        let text = candidate.text();
        let Ok(url) = text.parse() else { return false };
        tried.insert(text) && case.is_signed_for(endpoint.verifier(Some(&url)))
    })?;
    let differences = match signed.differences(&given).join(" and ") {
        none if none.is_empty() => "form".to_owned(),
        some => some,
    };
    Some(Finding::undone(
        format!("the signed URL differs in its {differences}"),
        format!(
            "use `--url {}`, and give the receiver the same public URL",
            shlex::try_quote(&signed.text()).ok()?
        ),
    ))
}

impl Address {
    fn of(url: &Url) -> Option<Self> {
        // `Uri` reads a missing path as `/`, and here the two differ.
        let has_path = url.before_query().ends_with(url.uri.path());
        Some(Self {
            scheme: url.uri.scheme_str()?.to_owned(),
            host: url.uri.host()?.to_owned(),
            port: url.uri.port_u16(),
            path: if has_path { url.uri.path() } else { "" }.to_owned(),
        })
    }

    /// Returns the URLs to try: this one with other schemes, ports and final slashes, and with the
    /// request's own `Host` and path.
    fn alternatives(&self, received: &Received) -> Vec<Self> {
        let host_header = received.head.headers.get(header::HOST);
        let authority = host_header.and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let own_path = Self {
            path: received.head.uri.path().to_owned(),
            ..self.clone()
        };
        let own_host = authority.map(|authority| Self {
            host: authority.host().to_owned(),
            port: authority.port_u16(),
            ..own_path.clone()
        });
        let seen_port = own_host.as_ref().and_then(|address| address.port);
        let mut alternatives = Vec::new();
        let mut schemes = vec![("https", 443), ("http", 80)];
        if received.head.headers.contains_key(header::UPGRADE) {
            schemes.extend([("wss", 443), ("ws", 80)]);
        }
        for (scheme, default_port) in schemes {
            let bare_path = self.path.trim_end_matches('/');
            for port in [self.port, None, Some(default_port), seen_port] {
                for path in [bare_path.to_owned(), format!("{bare_path}/")] {
                    alternatives.push(Self {
                        scheme: scheme.into(),
                        host: self.host.clone(),
                        port,
                        path,
                    });
                }
            }
            for own in own_host.iter().chain([&own_path]) {
                alternatives.push(Self {
                    scheme: scheme.into(),
                    ..own.clone()
                });
            }
        }
        alternatives
    }

    fn differences(&self, other: &Self) -> Vec<&'static str> {
        let same_but_for_slash =
            self.path.trim_end_matches('/') == other.path.trim_end_matches('/');
        let parts = [
            ("scheme", self.scheme != other.scheme),
            ("host", self.host != other.host),
            ("port", self.port != other.port),
            (
                if same_but_for_slash {
                    "final slash"
                } else {
                    "path"
                },
                self.path != other.path,
            ),
        ];
        parts
            .into_iter()
            .filter_map(|(part, differs)| differs.then_some(part))
            .collect()
    }

    fn text(&self) -> String {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{}{port}{}", self.scheme, self.host, self.path)
    }
}
