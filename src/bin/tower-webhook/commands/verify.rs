//! `verify`: the verdict on a captured delivery.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use http::{Method, Request};

use crate::{
    capture::{self, Capture, MAX_HEAD_LEN},
    endpoint::EndpointFlags,
    input::{self, MAX_BODY_LEN},
    outcome::{Context, Error, Outcome, Result},
    received::Received,
    report, terminal,
    url::Url,
};

/// The end of the year 9999. Any present time in milliseconds is past it.
const MAX_UNIX_SECONDS: u64 = 253_402_300_799;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A raw HTTP request, or - for standard input
    #[arg(required_unless_present = "body", conflicts_with_all = ["body", "header"])]
    file: Option<PathBuf>,
    #[command(flatten)]
    endpoint: EndpointFlags,
    /// The body alone, or - for standard input
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// A header that came with --body; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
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
    let endpoint = args
        .endpoint
        .load(args.file.as_deref().or(args.body.as_deref()))?;
    let url = Url::from_flag(args.url.as_deref())?;
    let (mut capture, url) = match (&args.file, &args.body) {
        (Some(path), _) => read_request(path, url)?,
        (None, Some(path)) => (assemble_request(path, &args.header, url.as_ref())?, url),
        (None, None) => return Err(Error::new("give a captured request, or --body")),
    };
    if let Some(method) = args.method {
        capture.head.method = method;
    }
    let received = Received {
        head: capture.head,
        body: capture.body.into(),
        url,
        is_misframed: capture.framing_note.is_some(),
        now: args.at.unwrap_or_else(SystemTime::now),
    };
    let verifier = endpoint
        .verifier(received.url.as_ref())
        .map_err(|error| report::unusable_key(&endpoint, &received, error))?;
    let verifier = received.on_arrival(verifier);
    let verdict = verifier.verify_request(&received.head, &received.body);
    let mut lines = match &verdict {
        Ok(verified) => report::accepted(&endpoint, &received, verified),
        Err(rejection) => report::refused(&endpoint, &received, rejection),
    };
    lines.extend(capture.framing_note.map(|note| format!("  note: {note}")));
    terminal::print(lines)?;
    Ok(Outcome::success_if(verdict.is_ok()))
}

/// Without --url, a whole URL in the request line is the public one.
fn read_request(path: &Path, url: Option<Url>) -> Result<(Capture, Option<Url>)> {
    let file = input::read(path, MAX_HEAD_LEN + MAX_BODY_LEN).context(input::name(path))?;
    let capture = capture::parse(&file).context(input::name(path))?;
    if capture.body.len() > MAX_BODY_LEN {
        return Err(input::past_the_limit(MAX_BODY_LEN)).context("the body");
    }
    let url = url.or_else(|| capture.target.parse().ok());
    Ok((capture, url))
}

fn assemble_request(body: &Path, headers: &[String], url: Option<&Url>) -> Result<Capture> {
    let (mut head, ()) = Request::new(()).into_parts();
    head.method = Method::POST;
    head.uri = url.map(|url| url.uri.clone()).unwrap_or_default();
    head.headers = capture::parse_header_flags(headers).map_err(Error::new)?;
    Ok(Capture {
        target: head.uri.to_string(),
        head,
        body: input::read_body(body)?,
        framing_note: None,
    })
}

fn parse_time(flag: &str) -> std::result::Result<SystemTime, &'static str> {
    match flag.trim().parse() {
        Ok(seconds @ ..=MAX_UNIX_SECONDS) => Ok(UNIX_EPOCH + Duration::from_secs(seconds)),
        Ok(_) => Err("that looks like milliseconds; give seconds"),
        Err(_) => Err("give whole seconds since 1970, as `date +%s` prints them"),
    }
}
