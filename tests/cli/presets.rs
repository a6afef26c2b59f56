//! Every command with every preset, and `verify` with other people's signatures.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use tower_webhook::senders;

use crate::{
    harness::{cli, key_pair},
    support::SECRET,
};

fn round_trip(flags: &str, private: &str, public: &str) -> String {
    let saved = tempfile::tempdir().unwrap();
    let listener = cli(&format!("listen {flags} --save"))
        .arg(saved.path())
        .secret(public)
        .start();
    let url = format!("http://{}/hook?a=b%3Ac", listener.address);
    cli(&format!("send {url} {flags}"))
        .secret(private)
        .exits(0)
        .says("200 OK");
    let verify = |file: &str| {
        cli(&format!("verify {flags}"))
            .arg(saved.path().join(file))
            .secret(public)
    };
    verify("000001.http").exits(0).says("verified");

    let check = cli(&format!("check {url} {flags}"))
        .secret(private)
        .exits(0);
    // The third request was the tampered one.
    verify("000003.http").exits(1).says("no_matching_signature");
    let output = listener.output();
    assert!(
        !output.contains(public) && !output.contains(private),
        "{output}"
    );
    assert_eq!(output.matches("\nverified").count(), 3, "{output}");
    assert_eq!(
        output.matches("signature is right, but").count(),
        2 - check.text.matches("signs no time").count(),
        "{output}"
    );
    check.text
}

#[test]
fn every_preset_sends_listens_checks_and_verifies() {
    for scheme in senders::all() {
        let (id, summary) = (scheme.id(), scheme.summary());
        let (private, public) = if summary.algorithm.uses_public_key() {
            key_pair(id)
        } else {
            (SECRET.into(), SECRET.into())
        };
        let endpoint = if id == "standard_v2a" {
            "--endpoint-id ep_1"
        } else {
            ""
        };
        let report = round_trip(&format!("--scheme {id} {endpoint}"), &private, &public);
        assert_eq!(
            report.contains("ok       stale time"),
            summary.tolerance.is_some(),
            "{id}: {report}"
        );
    }
}

#[test]
fn the_default_scheme_takes_both_kinds_of_key_pair() {
    let (private, public) = key_pair("standard");
    for flags in ["", "--endpoint-id ep_1"] {
        assert!(round_trip(flags, &private, &public).contains("ok       label alone"));
    }
}

#[test]
fn schemes_lists_every_preset() {
    let text = cli("schemes").exits(0).text;
    let rows: Vec<Vec<_>> = text
        .lines()
        .skip(1)
        .filter(|line| !line.starts_with("  --setting"))
        .map(|row| row.split_whitespace().collect())
        .collect();
    assert!(
        rows.iter()
            .map(|row| row[0].to_owned())
            .eq(senders::all().map(|scheme| scheme.id().to_owned()))
    );
    assert!(rows.contains(&vec![
        "twilio",
        "secret",
        "no",
        "time",
        "--url",
        "x-twilio-signature"
    ]));
    assert!(rows.contains(&vec![
        "telnyx",
        "pair",
        "300",
        "s",
        "-",
        "telnyx-signature-ed25519"
    ]));
}

#[test]
fn verify_agrees_with_the_vectors() {
    for name in ["senders", "standard"] {
        let lines = fs::read_to_string(format!(
            "{}/tests/vectors/{name}.jsonl",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        assert!(lines.lines().count() > 50);
        for line in lines.lines() {
            let vector: Value = serde_json::from_str(line).unwrap();
            let text = |field: &str| vector[field].as_str().unwrap();
            let (scheme, method, url, now) =
                (text("scheme"), text("method"), text("url"), &vector["now"]);
            let mut command = cli(&format!(
                "verify --body - --scheme {scheme} --method {method} --url {url} --at {now}"
            ));
            for header in vector["headers"].as_array().unwrap() {
                let line = format!(
                    "{}: {}",
                    header[0].as_str().unwrap(),
                    header[1].as_str().unwrap()
                );
                command = command.arg("--header").arg(line);
            }
            if let Some(endpoint_id) = vector["endpoint_id"].as_str() {
                command = command.arg("--endpoint-id").arg(endpoint_id);
            }
            let run = command
                .secret(text("secret"))
                .stdin(STANDARD.decode(text("body_base64")).unwrap())
                .run();
            let (code, start) = match text("expect") {
                "ok" => (0, "verified".to_owned()),
                "config_error" => (2, "error".to_owned()),
                "reject" => (1, "refused".to_owned()),
                reason => (1, format!("refused: {reason}")),
            };
            assert!(
                run.code == Some(code) && run.text.starts_with(&start),
                "{line}\n{}",
                run.text
            );
        }
    }
}
