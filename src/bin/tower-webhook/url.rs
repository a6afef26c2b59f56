//! A URL as it was typed. That text is what a sender signs, so it is never normalised.

use std::str::FromStr;

use http::Uri;

use crate::outcome::{self, Context};

#[derive(Clone)]
pub(crate) struct Url {
    pub(crate) text: String,
    pub(crate) uri: Uri,
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HINT: &str = "give a whole URL, such as http://127.0.0.1:3000/webhooks, with any \
                            space written as %20";
        // A fragment is never sent.
        let text = text.trim().split('#').next().unwrap_or_default().to_owned();
        let uri: Uri = text.parse().map_err(|_| HINT)?;
        let authority = uri
            .authority()
            .filter(|authority| !authority.host().is_empty());
        let (Some("http" | "https" | "ws" | "wss"), Some(authority)) =
            (uri.scheme_str(), authority)
        else {
            return Err(HINT);
        };
        // Otherwise a mistyped port would mean the default port.
        if authority.port().is_none() && !authority.as_str().ends_with(authority.host()) {
            return Err("the port is not a number from 0 to 65535");
        }
        Ok(Self { text, uri })
    }
}

impl Url {
    /// Parsed here and not by clap, which would print a bad URL with its password.
    pub(crate) fn from_flag(flag: Option<&str>) -> outcome::Result<Option<Self>> {
        flag.map(str::parse).transpose().context("--url")
    }

    /// Twilio signs such a URL for the request that opens a stream.
    pub(crate) fn is_websocket(&self) -> bool {
        matches!(self.uri.scheme_str(), Some("ws" | "wss"))
    }

    pub(crate) fn before_query(&self) -> &str {
        self.text.split('?').next().unwrap_or_default()
    }

    /// This URL with the query of `request` in place of its own, as the verifier reads it.
    pub(crate) fn with_query_of(&self, request: &Uri) -> String {
        match request.query() {
            Some(query) => format!("{}?{query}", self.before_query()),
            None => self.before_query().to_owned(),
        }
    }
}
