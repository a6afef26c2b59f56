//! Making secrets, and reading them as people save them.

use tower_webhook::{Signer, Verifier, senders};

use crate::{
    harness::{Cli, capture, capture_by, cli, file, key_pair, verify},
    support::{OTHER_SECRET, SECRET},
};

/// GitHub's key is the text itself, so any stray byte would change it.
fn verify_with_file(path: &std::path::Path) -> Cli {
    let signer = Signer::for_scheme(senders::github(), [SECRET]).unwrap();
    verify(
        "--scheme github --secret-file",
        capture_by(&signer, "{}", "{}"),
    )
    .arg(path)
    .secret(OTHER_SECRET)
}

#[test]
fn secret_prints_a_new_secret_and_nothing_else() {
    let [first, second] = [(); 2].map(|()| cli("secret").exits(0).text);
    assert_ne!(first, second);
    assert!(first.starts_with("whsec_") && first.lines().count() == 1);
    Verifier::new(first).unwrap();
    cli("secret --scheme discord")
        .exits(0)
        .says("private ")
        .says("public ");
    cli("secret --scheme github --key-pair")
        .exits(2)
        .says("github uses a shared secret");
}

#[test]
fn a_secret_file_may_be_saved_in_many_ways_and_outranks_the_variable() {
    let utf16 = format!("\u{feff}{SECRET}\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let texts = [
        SECRET.into(),
        format!("{SECRET}\n"),
        format!("\u{feff}{SECRET}\r\n"),
        format!("\n {SECRET}\u{a0}\n\n"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        verify_with_file(file(bytes).path()).exits(0);
    }
}

#[test]
fn a_file_that_holds_more_than_a_secret_gets_its_cause() {
    for (text, cause) in [
        ("\n".into(), "the key is empty"),
        (format!("\"{SECRET}\""), "in quotes; remove them\n"),
        (format!("{SECRET}\n{OTHER_SECRET}\n"), "more than one line"),
        (format!("export WEBHOOK_SECRET={SECRET}"), "an assignment"),
        (format!("{SECRET}\u{200b}"), "an invisible character"),
        (
            SECRET.chars().flat_map(|c| [c, '\0']).collect(),
            "save it as UTF-8",
        ),
        ("-----BEGIN PUBLIC KEY-----\nAAAA\n".into(), "PEM"),
        ("x".repeat(70_000), "past the limit"),
    ] {
        verify_with_file(file(text).path()).exits(2).says(cause);
    }
    verify_with_file(file(b"caf\xe9").path())
        .exits(2)
        .says("save it as UTF-8");
}

#[test]
fn a_secret_is_never_taken_from_an_argument_or_repeated() {
    for arguments in [
        "verify",
        "verify - --secret",
        "verify - --secret-file",
        "verify - --scheme",
        "listen",
    ] {
        cli(arguments)
            .arg(SECRET)
            .exits(2)
            .says("a secret is never an argument");
    }
    cli("listen --secret-file hunter2")
        .exits(2)
        .omits("hunter2");
    let mut unset = cli("listen");
    unset.0.env_remove("WEBHOOK_SECRET");
    unset
        .exits(2)
        .says("set WEBHOOK_SECRET or give --secret-file");
}

#[test]
fn mistakes_in_keys_are_told_in_flags() {
    let (private, public) = key_pair("standard");
    for (flags, secret, message) in [
        ("", &*private, "`verify` and `listen` the public key"),
        ("--scheme standard_v2a", &public, "give --endpoint-id"),
        (
            "--scheme standard_v1a --endpoint-id ep_1",
            &public,
            "--endpoint-id is for v2a keys",
        ),
        ("--endpoint-id a.b", &public, "--endpoint-id must not"),
        (
            "--endpoint-id ep_1",
            SECRET,
            "a shared secret takes no --endpoint-id",
        ),
        (
            "--scheme github",
            &public,
            "such keys need --scheme standard",
        ),
        ("--scheme twilio", SECRET, "give it with --url"),
        ("--secret-file -", SECRET, "standard input cannot hold both"),
    ] {
        verify(flags, capture("", ""))
            .secret(secret)
            .exits(2)
            .says(message)
            .omits(secret);
    }
    cli("send http://127.0.0.1/ --curl")
        .secret(&public)
        .exits(2)
        .says("`send` and `check` take the private key");
    cli("listen --port 0")
        .secret(&private)
        .exits(2)
        .says("the public key");
}

#[test]
fn no_argument_that_is_a_secret_is_repeated() {
    for arguments in [
        format!("verify --body {SECRET}"),
        format!("send http://127.0.0.1:1 --body {SECRET}"),
    ] {
        cli(&arguments).exits(2).says("never an argument");
    }
    cli("send http://127.0.0.1:1 hunter2")
        .secret("hunter2")
        .exits(2)
        .omits("hunter2");
}

#[test]
fn a_line_that_holds_more_than_the_key_is_named() {
    for (line, cause) in [
        ("GITHUB_SECRET=abc", "assignment"),
        ("export secret=whsec_abc", "assignment"),
        ("public whpk_abc", "label"),
    ] {
        cli("verify --scheme github --body -")
            .secret(line)
            .stdin("")
            .exits(2)
            .says(cause);
    }
    cli("verify --scheme github --body -")
        .secret("A_B==")
        .stdin("")
        .exits(1);
}
