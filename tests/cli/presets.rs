//! Every command with every preset, and `verify` with other people's signatures.

use tower_webhook::{
    scheme::{Algorithm, Coverage},
    senders,
};

use crate::harness::{cli, key_pair, setting_flags, vectors, verify_vector};

/// Returns what `check` and `listen` printed.
fn round_trip(flags: &str, private: &str, public: &str) -> (String, String) {
    let saved = tempfile::tempdir().unwrap();
    let listener = cli(&format!("listen {flags} --save"))
        .arg(saved.path())
        .secret(public)
        .start();
    let url = format!("http://{}/hook?a=b%3Ac", listener.address);
    cli(&format!("send {url} {flags}")).secret(private).exits(0);
    let verify = |file: &str| {
        cli(&format!("verify {flags}"))
            .arg(saved.path().join(file))
            .secret(public)
    };
    verify("000001.http").exits(0).says("verified");

    let check = cli(&format!("check {url} {flags}"))
        .secret(private)
        .exits(0);
    // The third request was the first bad one.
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
    (check.text, output)
}

#[test]
fn every_preset_sends_listens_checks_and_verifies() {
    let (vectors, rsa_pair) = (vectors("more-senders"), key_pair("sns"));
    for scheme in senders::all() {
        let (id, summary) = (scheme.id(), scheme.summary());
        let (private, public) = match summary.algorithm {
            // Such a key is slow to make, and only Google's has a form of its own.
            Algorithm::RsaSha256 if id != "google_pubsub" => rsa_pair.clone(),
            algorithm if algorithm.uses_public_key() => key_pair(id),
            _ => {
                let secret = cli(&format!("secret --scheme {id}")).exits(0).text;
                (secret.trim().into(), secret.trim().into())
            }
        };
        let flags = match id {
            "standard_v2a" => "--endpoint-id ep_1".into(),
            "kick" => "--setting broadcaster_user_id=7,8".into(),
            "wise" => "--setting subscription_id=a-1".into(),
            _ => vectors
                .iter()
                .find(|vector| vector["scheme"] == id)
                .map(setting_flags)
                .unwrap_or_default(),
        };
        let (report, output) = round_trip(&format!("--scheme {id} {flags}"), &private, &public);
        for (line, is_expected) in [
            ("ok       stale time", summary.tolerance.is_some()),
            (
                "ok       tampered body",
                summary.coverage != Coverage::Caller,
            ),
            ("ok       truncated signature", true),
        ] {
            assert_eq!(report.contains(line), is_expected, "{id}: {report}");
        }
        assert_eq!(
            output.contains("note: this proves only") || output.contains("note: only"),
            summary.coverage != Coverage::Body,
            "{id}: {output}"
        );
        for untrue in [
            "another sender",
            "invalid_body: the body is not a JSON",
            "apart from that",
        ] {
            assert!(!output.contains(untrue), "{id}: {output}");
        }
    }
}

#[test]
fn the_default_scheme_takes_both_kinds_of_key_pair() {
    let (private, public) = key_pair("standard");
    for flags in ["", "--endpoint-id ep_1"] {
        assert!(
            round_trip(flags, &private, &public)
                .0
                .contains("ok       label alone")
        );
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
        "fields",
        "no",
        "time",
        "--url",
        "x-twilio-signature"
    ]));
    assert!(rows.contains(&vec![
        "telnyx",
        "pair",
        "body",
        "300",
        "s",
        "-",
        "telnyx-signature-ed25519"
    ]));
}

#[test]
fn verify_agrees_with_the_vectors() {
    for name in ["senders", "standard", "more-senders"] {
        let vectors = vectors(name);
        assert!(vectors.len() > 50);
        for vector in vectors {
            let run = verify_vector(&vector).run();
            let (code, start) = match vector["expect"].as_str().unwrap() {
                "ok" => (0, "verified".to_owned()),
                "config_error" => (2, "error".to_owned()),
                "reject" => (1, "refused".to_owned()),
                reason => (1, format!("refused: {reason}")),
            };
            assert!(
                run.code == Some(code) && run.text.starts_with(&start),
                "{vector}\n{}",
                run.text
            );
        }
    }
}
