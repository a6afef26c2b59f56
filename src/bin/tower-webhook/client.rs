//! Posts one delivery over a new connection.

use std::{
    io::Read,
    net::IpAddr,
    time::{Duration, Instant},
};

use http::{Request, StatusCode, Uri, header};
use ureq::{
    Agent, Proxy,
    tls::{RootCerts, TlsConfig},
};

use crate::terminal::MAX_EXCERPT_LEN;

pub(crate) type Delivery = Request<Vec<u8>>;

pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) location: Option<String>,
    /// At most one byte more than is printed, which shows that it was truncated.
    pub(crate) body: Vec<u8>,
    /// Why the body ended early.
    pub(crate) cut_off: Option<String>,
    pub(crate) time: Duration,
}

/// Sends `delivery`. The error says why there was no response.
pub(crate) fn post(delivery: Delivery, timeout: Duration) -> Result<Response, String> {
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .allow_non_standard_methods(true)
        // Senders do not follow redirects.
        .max_redirects(0)
        .proxy(Proxy::try_from_env().filter(|_| !is_loopback(delivery.uri())))
        .timeout_global(Some(timeout))
        .tls_config(
            TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .build(),
        )
        .user_agent(concat!("tower-webhook/", env!("CARGO_PKG_VERSION")));
    let started = Instant::now();
    let response = config
        .build()
        .new_agent()
        .run(delivery)
        .map_err(|error| match error {
            ureq::Error::Timeout(_) => format!("none within {} s (--timeout)", timeout.as_secs()),
            ureq::Error::Io(error) => error.to_string(),
            error => error.to_string(),
        })?;
    let (head, stream) = response.into_parts();
    let mut body = Vec::new();
    let read = stream
        .into_reader()
        .take(MAX_EXCERPT_LEN as u64 + 1)
        .read_to_end(&mut body);
    let location = head
        .headers
        .get(header::LOCATION)
        .filter(|_| head.status.is_redirection());
    Ok(Response {
        status: head.status,
        location: location.map(|to| String::from_utf8_lossy(to.as_bytes()).into()),
        body,
        cut_off: read.err().map(|error| error.to_string()),
        time: started.elapsed(),
    })
}

/// A proxy would take a loopback address for its own.
fn is_loopback(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
