//! `schemes`: a table of the presets and their settings.

use tower_webhook::{
    scheme::{Coverage, Scheme, SignatureForm},
    senders,
};

use crate::{
    endpoint::{V2A, VERIFY_TOKEN_SETTING},
    outcome::{Outcome, Result},
    terminal,
};

const HEADINGS: [&str; 6] = [
    "ID",
    "KEY",
    "PROVES",
    "TOLERANCE",
    "NEEDS",
    "SIGNATURE HEADER",
];

pub(super) fn run() -> Result<Outcome> {
    let width = senders::all().map(|scheme| scheme.id().len()).max();
    let width = width.unwrap_or_default();
    let line = |[id, key, proves, tolerance, needs, header]: [String; 6]| {
        format!("{id:<width$} {key:<8} {proves:<9} {tolerance:<10} {needs:<14} {header}")
    };
    let mut lines = vec![line(HEADINGS.map(String::from))];
    for scheme in senders::all() {
        lines.push(line(row(&scheme)));
        lines.extend(settings(&scheme));
    }
    terminal::print(lines)?;
    Ok(Outcome::Success)
}

fn row(scheme: &Scheme) -> [String; 6] {
    let summary = scheme.summary();
    let key = match summary.signature_form {
        _ if summary.fetches_keys => "fetched",
        _ if summary.algorithm.uses_public_key() => "pair",
        SignatureForm::Token => "token",
        _ => "secret",
    };
    let proves = match summary.coverage {
        Coverage::Body => "body",
        Coverage::Fields => "fields",
        Coverage::Checksum => "checksum",
        _ => "caller",
    };
    let needs = if summary.signs_url {
        "--url"
    } else if summary.signature_prefix == V2A {
        "--endpoint-id"
    } else if summary.settings.iter().any(|setting| setting.is_required) {
        "--setting"
    } else {
        "-"
    };
    let tolerance = summary
        .tolerance
        .map(|tolerance| format!("{} s", tolerance.as_secs()));
    let tolerance = tolerance.as_deref().unwrap_or("no time");
    let header = summary.signature_header.as_ref();
    let header = header.map_or("none; see the body", |name| name.as_str());
    [scheme.id(), key, proves, tolerance, needs, header].map(String::from)
}

/// A line under the preset's row for each that `--setting` takes.
fn settings(scheme: &Scheme) -> impl Iterator<Item = String> {
    let settings = scheme.summary().settings.into_iter();
    let flags = settings.filter(|setting| setting.name != VERIFY_TOKEN_SETTING);
    flags.map(|setting| {
        let optional = if setting.is_required {
            ""
        } else {
            " (optional)"
        };
        format!(
            "  --setting {}=VALUE: {}{optional}",
            setting.name, setting.description
        )
    })
}
