//! `schemes`: a table of the presets.

use tower_webhook::{scheme::Scheme, senders};

use crate::{
    endpoint::V2A,
    outcome::{Outcome, Result},
    terminal,
};

const HEADINGS: [&str; 5] = ["ID", "KEY", "TOLERANCE", "NEEDS", "SIGNATURE HEADER"];

pub(super) fn run() -> Result<Outcome> {
    let rows = [HEADINGS.map(String::from)]
        .into_iter()
        .chain(senders::all().map(row));
    terminal::print(rows.map(|[id, key, tolerance, needs, header]| {
        format!("{id:<13} {key:<7} {tolerance:<10} {needs:<14} {header}")
    }))?;
    Ok(Outcome::Success)
}

fn row(scheme: Scheme) -> [String; 5] {
    let summary = scheme.summary();
    let key = if summary.algorithm.uses_public_key() {
        "pair"
    } else {
        "secret"
    };
    let needs = if summary.signs_url {
        "--url"
    } else if summary.signature_prefix == V2A {
        "--endpoint-id"
    } else {
        "-"
    };
    let tolerance = summary
        .tolerance
        .map(|tolerance| format!("{} s", tolerance.as_secs()));
    let tolerance = tolerance.as_deref().unwrap_or("no time");
    [
        scheme.id(),
        key,
        tolerance,
        needs,
        summary
            .signature_header
            .as_ref()
            .map_or("", |name| name.as_str()),
    ]
    .map(String::from)
}
