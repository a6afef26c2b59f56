//! Making secrets, and reading them as people save them.

use base64::{Engine, engine::general_purpose::STANDARD};
use tower_webhook::{Signer, Verifier, senders};

use crate::{
    harness::{Cli, Receiver, capture, capture_by, cli, file, key_pair, verify},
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
fn a_file_that_holds_no_usable_secret_gets_its_cause() {
    for (text, cause) in [
        ("\n".into(), "the key is empty"),
        (
            format!("\"{SECRET}\""),
            "other text around it, such as quotes",
        ),
        ("'other'".into(), "in quotes; remove them\n"),
        (
            SECRET.chars().flat_map(|c| [c, '\0']).collect(),
            "save it as UTF-8",
        ),
        ("x".repeat(70_000), "past the limit"),
    ] {
        verify_with_file(file(text).path()).exits(2).says(cause);
    }
    verify_with_file(file("-----BEGIN PUBLIC KEY-----\nAAAA\n").path())
        .exits(1)
        .says("PEM");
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
fn key_errors_name_the_flag_to_fix() {
    let (private, public) = key_pair("standard");
    for (flags, secret, message) in [
        ("", &*private, "`verify` and `listen` the public key"),
        ("--scheme standard_v2a", &public, "give --endpoint-id"),
        (
            "--scheme standard_v1a --endpoint-id ep_1",
            &public,
            "--endpoint-id is for v2a keys",
        ),
        ("--endpoint-id a.b", &public, "check --endpoint-id"),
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
        (
            "--scheme meta --setting verify-token=a",
            SECRET,
            "set WEBHOOK_VERIFY_TOKEN",
        ),
        (
            "--scheme meta --setting hunter2=",
            "hunter2",
            "meta has no such --setting",
        ),
        ("--setting hunter2", "hunter2", "--setting takes NAME=VALUE"),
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

const PASSWORD: &str = r#"K_7=p!x{2~z"Q|r9# é\"#;

fn verify_signed_with(secret: &str) -> Cli {
    let signer = Signer::for_scheme(senders::github(), [secret]).unwrap();
    verify("--scheme github", capture_by(&signer, "{}", "{}"))
}

#[test]
fn any_text_is_tried_as_it_is_first() {
    for secret in [
        PASSWORD,
        "A_B=c",
        "export a=whsec_b",
        "public key",
        "a|b",
        "a\u{200d}b",
    ] {
        verify_signed_with(secret).secret(secret).exits(0);
    }
    cli("send http://127.0.0.1/ --curl --scheme github")
        .secret(PASSWORD)
        .exits(0);
    for list in [
        format!("v1,{SECRET}|v1,{OTHER_SECRET}"),
        format!("v1,{OTHER_SECRET}|v1,{SECRET}"),
    ] {
        verify("--scheme supabase", capture("{}", "{}"))
            .secret(&list)
            .exits(0);
        verify("--scheme supabase", capture("{}", "{}\n"))
            .secret(&list)
            .exits(1)
            .says("final newline");
    }
}

#[test]
fn a_secret_inside_other_text_is_named_and_never_shown() {
    for secret in [SECRET, PASSWORD] {
        let base64 = STANDARD.encode(format!("{secret}\n"));
        for (text, cause) in [
            (format!("export A_SECRET={secret}"), "other text before it"),
            (format!("set -gx A '{secret}';"), "other text around it"),
            (format!("“{secret}”"), "other text around it"),
            (format!("{secret} # hunter2"), "other text after it"),
            (format!("{secret}\\n"), "a literal `\\n`"),
            (
                format!("A=hunter2\r\n[hooks]\r\nb: {secret}\r\nc: d"),
                "on line 3",
            ),
            (
                format!("{}\u{200b}{}", &secret[..9], &secret[9..]),
                "an invisible character",
            ),
            (
                format!("{}\n{}", &secret[..9], &secret[9..]).replace(' ', "\n"),
                "line",
            ),
            (base64.clone(), "encoded in base64"),
            (
                format!("data:\n  key: {base64}\nkind: Secret"),
                "encoded in base64, as Kubernetes stores it, and has other text",
            ),
        ] {
            verify_signed_with(secret)
                .secret(&text)
                .exits(1)
                .says("cause: the")
                .says(cause)
                .omits(&secret[..5])
                .omits("hunter2");
        }
    }
    let json = serde_json::json!({"a": PASSWORD}).to_string();
    verify_signed_with(PASSWORD)
        .secret(&json)
        .exits(1)
        .says("backslash escapes");
    // This scheme cannot read such a text at all.
    verify("", capture("{}", "{}"))
        .secret(&format!("A={SECRET}"))
        .exits(2)
        .says("the right secret has other text before it");
    verify_signed_with("other")
        .secret("A=b")
        .exits(1)
        .says("no cause found")
        .omits("cause:");
}

#[test]
fn another_credential_is_named() {
    let signer = Signer::for_scheme(senders::stripe(), [SECRET]).unwrap();
    for (secret, cause) in [
        ("sk_live_x1", "API key"),
        ("rk_test_x1", "API key"),
        ("we_x1", "an endpoint's id"),
    ] {
        verify("--scheme stripe", capture_by(&signer, "{}", "{}"))
            .secret(secret)
            .exits(2)
            .says(cause)
            .says("whsec_")
            .omits(secret);
    }
}

#[test]
fn with_no_signature_to_try_it_on_an_odd_secret_is_named_after_a_failure() {
    let (refusing, _) = Receiver::answering(|_| http::StatusCode::BAD_REQUEST);
    for command in ["send", "check"] {
        let run =
            |secret| cli(&format!("{command} {} --scheme github", refusing.url)).secret(secret);
        run("A_SECRET=abc").exits(1).says("is an assignment");
        run(SECRET).exits(1).omits("note");
        run("a\nb").exits(2).says("more than one line");
    }
    cli("listen --port 0 --scheme github")
        .secret("a\u{200b}")
        .exits(2)
        .says("an invisible character");
}
