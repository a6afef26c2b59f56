//! `verify`: checks a captured delivery, and diagnoses a failure.

use std::{
    path::PathBuf,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use http::{Method, Request};

use crate::{
    capture::{self, BodyLoss, Capture},
    endpoint::{EndpointFlags, signature_headers},
    input,
    outcome::{Context, Outcome, Result},
    received::Received,
    report, terminal,
    url::Url,
};

/// The end of the year 9999. Any present time in milliseconds is past it.
const MAX_UNIX_SECONDS: u64 = 253_402_300_799;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A captured request: HTTP as text, a curl command or a tool's JSON export; - for standard input
    #[arg(required_unless_present = "body")]
    file: Option<PathBuf>,
    #[command(flatten)]
    endpoint: EndpointFlags,
    /// The body, in place of any in FILE; - for standard input
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// A header, or @FILE with one on each line, in place of any of that name in FILE; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Which of several requests in FILE to check, from 1 [default: the only signed one]
    #[arg(long, value_name = "NUMBER", requires = "file")]
    entry: Option<usize>,
    /// The clock [default: now]
    #[arg(long, value_name = "UNIX_SECONDS", value_parser = parse_time)]
    at: Option<SystemTime>,
    /// The HTTP method [default: the request's, or POST]
    #[arg(long, value_parser = capture::parse_method)]
    method: Option<Method>,
    /// The URL that the sender called, for a scheme that signs it
    #[arg(long, value_name = "PUBLIC_URL")]
    url: Option<String>,
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let endpoint = args.endpoint.load()?;
    let url = Url::from_flag(args.url.as_deref())?;
    let flags = input::read_headers(&args.header)?;
    let body = args.body.as_deref().map(input::read_body).transpose()?;
    let (mut capture, read_at) = match &args.file {
        Some(path) => input::read_capture(
            path,
            args.entry,
            &signature_headers(&endpoint.scheme.summary()),
        )?,
        None => (Capture::default(), Instant::now()),
    };
    capture.head.override_with(flags);
    capture.head.method = args.method.or(capture.head.method);
    if let Some(body) = body {
        capture.body_loss = capture::wrong_length(&capture.head.headers, body.len());
        capture.body = body;
    }
    let now = args.at.unwrap_or_else(SystemTime::now);
    let received = receive(capture, url, now, read_at)?;

    let verifier = endpoint
        .verifier(received.url.as_ref())
        .map_err(|error| report::unusable_key(&endpoint, &received, error))?;
    let verifier = received.with_arrival_clock(verifier);
    let verdict = verifier.verify_request(&received.head, &received.body);
    let mut lines = match &verdict {
        Ok(verified) => report::accepted(&endpoint, &received, verified),
        Err(rejection) => report::refused(&endpoint, &received, rejection),
    };
    match &received.body_loss {
        Some(BodyLoss::Misframed(note)) => lines.push(format!("  note: {note}")),
        Some(BodyLoss::Parsed) if verdict.is_ok() && endpoint.signs_body_bytes() => lines.push(
            "  note: this export keeps only the parsed body, so the signed bytes of other deliveries may be gone".into(),
        ),
        _ => {}
    }
    terminal::print(lines)?;
    Ok(Outcome::success_if(verdict.is_ok()))
}

/// Turns a capture into a request. The capture's URL and `--url` are each the other's default.
fn receive(
    capture: Capture,
    url: Option<Url>,
    now: SystemTime,
    read_at: Instant,
) -> Result<Received> {
    // The query in `--url` wins over one that a tool parsed and rebuilt.
    let is_overruled =
        capture.is_query_rebuilt && url.as_ref().is_some_and(|url| url.uri.query().is_some());
    let target = capture.head.target().filter(|_| !is_overruled);
    let (mut head, ()) = Request::new(()).into_parts();
    head.uri = match (&target, &url) {
        (Some(target), _) => target.parse().context("the request's URL")?,
        (None, url) => url.as_ref().map(|url| url.uri.clone()).unwrap_or_default(),
    };
    head.method = capture.head.method.unwrap_or(Method::POST);
    head.headers = capture.head.headers;
    Ok(Received {
        head,
        body: capture.body.into(),
        url: url.or_else(|| target?.parse().ok()),
        body_loss: capture.body_loss,
        is_query_rebuilt: capture.is_query_rebuilt && !is_overruled,
        now,
        read_at,
    })
}

fn parse_time(flag: &str) -> std::result::Result<SystemTime, &'static str> {
    match flag.trim().parse() {
        Ok(seconds @ ..=MAX_UNIX_SECONDS) => Ok(UNIX_EPOCH + Duration::from_secs(seconds)),
        Ok(_) => Err("that looks like milliseconds; give seconds"),
        Err(_) => Err("give whole seconds since 1970, as `date +%s` prints them"),
    }
}
