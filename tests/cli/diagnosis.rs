//! Each common cause is named, and is still a rejection.

use std::io::Read;

use flate2::{
    Compression,
    read::{GzEncoder, ZlibEncoder},
};
use tower_webhook::{
    Key, Signer,
    scheme::{Encoding, KeyFormat, Scheme, SchemeBuilder, SignatureList, TimeFormat},
    senders,
};

use crate::{
    harness::{NOW, Run, capture, capture_by, cli, head_at, key_pair, verify},
    support::{self, OTHER_SECRET, SECRET},
};

const COMPACT: &str = r#"{"a":[1.50,{},"x, \"y\": \\"],"b":{"c":"\u00e9"}}"#;
const SPACED: &str = r#"{"a": [1.50, {}, "x, \"y\": \\"], "b": {"c": "\u00e9"}}"#;
const PRETTY: &str = r#"{
  "a": [
    1.50,
    {},
    "x, \"y\": \\"
  ],
  "b": {
    "c": "\u00e9"
  }
}"#;

fn signer(scheme: Scheme, key: impl Into<Key>) -> Signer {
    Signer::for_scheme(scheme, [key]).unwrap()
}

fn like_github() -> SchemeBuilder {
    Scheme::new("acme", "x-hub-signature-256", Encoding::Hex)
}

fn like_stripe(header: &str) -> SchemeBuilder {
    Scheme::new("acme", header, Encoding::Hex)
        .signature_list(SignatureList::Separated(b','))
        .signature_prefix("v1=")
        .timestamp_entry("t=", TimeFormat::Seconds)
        .signs("{timestamp}.{body}")
}

#[track_caller]
fn refused(flags: &str, capture: impl AsRef<[u8]>) -> Run {
    verify(flags, capture)
        .exits(1)
        .says("refused: ")
        .says("  fix: ")
}

fn all_of(mut source: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn changes_to_the_text_are_named() {
    let crlf = PRETTY.replace('\n', "\r\n");
    for (signed, held, cause) in [
        (COMPACT, PRETTY, "the JSON was pretty-printed after"),
        (
            COMPACT,
            &format!("{PRETTY}\n"),
            "the JSON was pretty-printed after",
        ),
        (SPACED, PRETTY, "the JSON was pretty-printed or minified"),
        (PRETTY, COMPACT, "the JSON was minified"),
        (
            &format!("{COMPACT}\n"),
            PRETTY,
            "the JSON was pretty-printed after the body was signed\n  cause: a final newline was lost",
        ),
        (
            COMPACT,
            &format!("{COMPACT}\n"),
            "a final newline was added",
        ),
        (
            COMPACT,
            &format!("{COMPACT}\r\n"),
            "a final newline was added",
        ),
        ("text\n", "text\n\n", "a final newline was added"),
        ("text", "text \n\n", "blank lines or spaces were added"),
        ("text\n", "text", "a final newline was lost"),
        ("text\r\n", "text", "a final newline was lost"),
        (
            PRETTY,
            &crlf,
            "line ends were converted from LF to CRLF after",
        ),
        (
            &crlf,
            PRETTY,
            "line ends were converted from CRLF to LF after",
        ),
        (
            COMPACT,
            &format!("\u{feff}{COMPACT}"),
            "a byte-order mark was added after",
        ),
        (
            PRETTY,
            &format!("\u{feff}{crlf}\r\n"),
            "a byte-order mark was added after the body was signed\n  cause: line ends were converted from LF to CRLF after the body was signed\n  cause: a final newline was added",
        ),
    ] {
        refused("", capture(signed, held)).says(&format!("cause: {cause}"));
    }
    refused("", capture("{}", b"\xff\xfe{\0}\0")).says("converted to UTF-16");
}

#[test]
fn compression_is_named() {
    let gzip = all_of(GzEncoder::new(COMPACT.as_bytes(), Compression::fast()));
    let deflate = all_of(ZlibEncoder::new(COMPACT.as_bytes(), Compression::fast()));
    refused("", capture(COMPACT, &gzip))
        .says("compressed (gzip), and the sender signed it uncompressed");
    refused("", capture(COMPACT, deflate)).says("compressed (deflate)");
    refused("", capture("another body", &gzip))
        .says("no cause found")
        .omits("compressed");

    let head = head_at(NOW, &support::signer(), "/", COMPACT)
        .replace("accept: */*", "content-encoding: br");
    refused("", head + "not gzip").says("could not be tried");
}

#[test]
fn decompression_stops_at_the_limit() {
    let mebibyte = all_of(GzEncoder::new(&vec![0; 1 << 20][..], Compression::best()));
    refused("", capture("{}", mebibyte.repeat(4096))).says("past the limit of 67108864 bytes");
}

#[test]
fn deep_nesting_is_not_indented_without_bound() {
    refused("", capture("{}", "[".repeat(500_000))).says("no cause found");
}

#[test]
fn a_secret_read_another_way_is_named() {
    let by = |scheme: Scheme, key: Key| capture_by(&signer(scheme, key), "{}", "{}");
    let as_text = by(Scheme::standard(), Key::raw(SECRET));
    refused("", &as_text)
        .says("used the secret as raw text")
        .says("--scheme polar");
    verify("--scheme polar", &as_text).exits(0);
    refused("", by(Scheme::standard(), Key::raw(&SECRET[6..]))).says("what follows `whsec_`");

    let decoded = by(
        like_stripe("stripe-signature")
            .key_format(KeyFormat::Standard)
            .into(),
        SECRET.into(),
    );
    refused("--scheme stripe", decoded)
        .says("decoded the secret from base64, and this scheme uses it as raw text");
    let hex = "00112233445566778899aabbccddeeff";
    let decoded = by(
        like_github()
            .signature_prefix("sha256=")
            .key_format(KeyFormat::Hex)
            .into(),
        hex.into(),
    );
    verify("--scheme github", decoded)
        .secret(hex)
        .exits(1)
        .says("decoded the secret from hex")
        .omits(hex);
}

#[test]
fn a_url_that_differs_is_named() {
    for (signed, given, difference) in [
        (
            "https://example.com/hook",
            "http://example.com/hook",
            "scheme",
        ),
        (
            "https://example.com:443/hook",
            "https://example.com/hook",
            "port",
        ),
        (
            "https://example.com/hook",
            "https://example.com:8443/hook",
            "port",
        ),
        (
            "https://example.com/hook/",
            "https://example.com/hook",
            "final slash",
        ),
        ("https://example.com", "https://example.com/", "final slash"),
        ("https://example.com/", "https://example.com", "final slash"),
        (
            "https://example.com/hook",
            "http://example.com:3000/hook/",
            "scheme and port and final slash",
        ),
        (
            "https://example.com/webhooks",
            "https://example.com",
            "path",
        ),
        (
            "https://localhost/webhooks",
            "https://example.com/webhooks",
            "host",
        ),
    ] {
        let capture = capture_by(
            &signer(senders::square().public_url(signed), SECRET),
            "{}",
            "{}",
        );
        refused(&format!("--scheme square --url {given}"), &capture)
            .says(&format!("differs in its {difference}\n"))
            .says(&format!("`--url {signed}`"));
        verify(&format!("--scheme square --url {signed}"), &capture).exits(0);
    }
}

#[test]
fn a_lost_query_or_content_type_is_named() {
    let twilio = signer(
        senders::twilio().public_url("https://example.com/hook"),
        SECRET,
    );
    let whole = head_at(NOW, &twilio, "/hook?a=1", "Body=hi") + "Body=hi";
    let flags = "--scheme twilio --url https://example.com/hook?a=1";
    verify(flags, &whole).exits(0);
    refused(flags, whole.replace("?a=1", "")).says("the sender signed the query of --url");
    refused(flags, whole.replace("content-type", "other")).says("the body is a form");
}

#[test]
fn a_time_in_the_wrong_unit_is_named() {
    let milliseconds = Scheme::new("acme", "webhook-signature", Encoding::Base64)
        .signature_prefix("v1,")
        .key_format(KeyFormat::Standard)
        .id_header("webhook-id")
        .timestamp_header("webhook-timestamp", TimeFormat::Milliseconds)
        .signs("{id}.{timestamp}.{body}")
        .into();
    refused("", capture_by(&signer(milliseconds, SECRET), "{}", "{}"))
        .says("the timestamp is in milliseconds");
    let seconds = like_stripe("workos-signature").into();
    refused(
        "--scheme workos",
        capture_by(&signer(seconds, SECRET), "{}", "{}"),
    )
    .says("the timestamp is in seconds");
}

#[test]
fn a_right_signature_at_the_wrong_time_is_named() {
    let at = |time: u64| head_at(time, &support::signer(), "/", "{}");
    refused("", at(NOW - 301) + "{}")
        .says("the signature is right, but 301 seconds old")
        .says("--at 1799999699");
    refused("", at(NOW + 900) + "{}").says("right, but 900 seconds in the future");
    refused("", at(NOW - 301) + "{}\n")
        .says("timestamp_too_old")
        .says("final newline")
        .omits("signature is right");

    let body = format!(r#"{{"webhookTimestamp":{}000}}"#, NOW - 90_000);
    refused(
        "--scheme linear",
        capture_by(&signer(senders::linear(), SECRET), &body, &body),
    )
    .says("right, but 90000 seconds old");
}

#[test]
fn another_senders_headers_are_named() {
    let by = |scheme: Scheme, secret: &str| capture_by(&signer(scheme, secret), "{}", "{}");
    refused("", by(senders::stripe(), SECRET))
        .says("the signature matches")
        .says("try `--scheme stripe`");
    refused("", by(senders::stripe(), OTHER_SECRET))
        .omits("matches")
        .says("try `--scheme stripe`");
    refused("", by(senders::github(), OTHER_SECRET))
        .says("try `--scheme github` or `--scheme meta`");
    refused("--scheme github", by(senders::svix(), SECRET)).says("try `--scheme standard`");
    refused("--scheme bitbucket", by(senders::intercom(), SECRET)).says("try `--scheme intercom`");
    refused("--scheme github", by(like_github().into(), SECRET)).says("starts with `sha256=`");
}

#[test]
fn a_signature_for_another_kind_of_key_is_named() {
    let (private, public) = key_pair("standard");
    let v2a = capture_by(
        &Signer::new(Key::v2a(&private, "ep_1")).unwrap(),
        "{}",
        "{}",
    );
    refused("", &v2a).says("the signature is v2a");
    verify("", &v2a)
        .secret(&public)
        .exits(1)
        .says("with --endpoint-id");
    verify("--endpoint-id ep_2", &v2a)
        .secret(&public)
        .exits(1)
        .says("check --endpoint-id");
    verify("", capture("{}", "{}"))
        .secret(&public)
        .exits(1)
        .says("use the whsec_ secret");
}

#[test]
fn with_no_match_no_cause_is_stated_and_no_signature_is_shown() {
    let expected = support::signer()
        .sign("msg_1", support::at(NOW), COMPACT)
        .unwrap();
    let expected = &expected["webhook-signature"].to_str().unwrap()[3..];
    refused(
        "",
        capture_by(&Signer::new(OTHER_SECRET).unwrap(), COMPACT, COMPACT),
    )
    .says("no cause found: either this is not the secret for this delivery, or the request changed")
    .omits("cause:")
    .omits(expected);
    cli("verify --body -")
        .stdin("{}")
        .exits(1)
        .says("missing_headers")
        .omits("cause");
}

#[test]
fn a_secret_that_the_scheme_cannot_read_is_still_diagnosed() {
    for (signer, cause) in [
        (
            signer(senders::github(), "my secret!"),
            "try `--scheme github`",
        ),
        (
            signer(Scheme::standard(), Key::raw("my secret!")),
            "used the secret as raw text",
        ),
    ] {
        verify("", capture_by(&signer, "{}", "{}"))
            .secret("my secret!")
            .exits(2)
            .says(cause);
    }
}

#[test]
fn a_visible_cause_is_not_blamed_on_the_secret() {
    let head = |body| head_at(NOW, &support::signer(), "/", body);
    let with_newline = signer(Scheme::standard(), Key::raw(format!("{SECRET}\n")));
    let gzip = all_of(GzEncoder::new(&b"{}"[..], Compression::fast()));
    let far_future = head_at(NOW * 1_000_000, &support::signer(), "/", "");
    for (capture, cause) in [
        (
            (head("{}").replace("accept: */*", "content-length: 2") + "{").into_bytes(),
            "not as long as the head says",
        ),
        (capture("{}", ""), "the body is missing"),
        (capture("a=b", "\r\na=b"), "added at the start"),
        (capture("{}", [&gzip[..], b"\n"].concat()), "compressed"),
        (
            (head("{}").replace("=\r\n", "\r\n") + "{}").into(),
            "has 43 characters, and this scheme's have 44",
        ),
        (capture_by(&with_newline, "{}", "{}"), "ends in a newline"),
        (far_future.into(), "microseconds"),
    ] {
        refused("", capture).says(cause).omits("no cause found");
    }
}

#[test]
fn a_sha1_signature_alone_is_named() {
    for (flags, extra) in [
        ("--scheme github", "a: b"),
        ("--scheme meta", "a: b"),
        ("", "x-github-event: push"),
    ] {
        let by = |secret| {
            head_at(NOW, &signer(senders::intercom(), secret), "/", "{}")
                .replace("accept: */*", extra)
                + "{}"
        };
        for secret in [SECRET, OTHER_SECRET] {
            refused(flags, by(secret))
                .says("the old SHA-1")
                .omits("intercom");
        }
    }
    refused("--scheme github", "x-github-event: push\n\n{}")
        .says("GitHub signs nothing without one");
}

#[test]
fn only_a_probe_is_called_deliberate() {
    let ((private, _), (_, public)) = (key_pair("discord"), key_pair("discord"));
    for (scheme, signing, verifying, probe, delivery) in [
        (
            senders::xero(),
            OTHER_SECRET,
            SECRET,
            r#"{"events":[ ]}"#,
            r#"{"events":[{}]}"#,
        ),
        (
            senders::discord(),
            &private,
            &public,
            r#"{"type":1}"#,
            r#"{"type":1,"event":{}}"#,
        ),
    ] {
        let flags = format!("--scheme {}", scheme.id());
        let signer = signer(scheme, signing);
        let run = |body| {
            verify(&flags, capture_by(&signer, body, body))
                .secret(verifying)
                .exits(1)
                .omits("  cause:")
        };
        run(probe).says("on purpose").says("401");
        run(delivery).omits("on purpose");
    }
    let probe = r#"{"events":[]}"#;
    refused(
        "--scheme xero",
        capture_by(
            &signer(senders::xero(), SECRET),
            probe,
            format!("{probe}\n"),
        ),
    )
    .says("final newline")
    .omits("on purpose");
}

#[test]
fn a_weaker_header_is_never_the_advice() {
    let head = head_at(NOW, &signer(senders::intercom(), SECRET), "/", "{}");
    let capture = head.replace("accept: */*", "x-hub-signature-256: sha256=00") + "{}";
    refused("--scheme github", capture)
        .says("only x-hub-signature-256 is damaged")
        .omits("intercom");
}
