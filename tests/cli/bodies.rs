//! What parsers, logs and gateways do to a body is named, and is still a rejection.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use tower_webhook::{Signer, senders};

use crate::{
    harness::{NOW, capture, capture_by, head_at, verify},
    support::{self, OTHER_SECRET},
};

const JSON: &str = r#"{"a":"é 😀 </b> & 'x' @1% \"y\" \\u00e9\n","b":1e+2}"#;

/// The causes are all that are named, and a wrong secret gets none of them.
#[track_caller]
fn assert_named(signed: impl AsRef<[u8]>, held: impl AsRef<[u8]>, causes: &[&str]) {
    let run = verify("", capture(&signed, &held))
        .exits(1)
        .says("the key is right");
    let named: Vec<_> = run
        .text
        .lines()
        .filter(|line| line.starts_with("  cause: "))
        .collect();
    assert_eq!(named.len(), causes.len(), "{}", run.text);
    for (line, cause) in named.iter().zip(causes) {
        assert!(line.contains(cause), "no {cause:?} in:\n{}", run.text);
    }
    let by_another = capture_by(&Signer::new(OTHER_SECRET).unwrap(), signed, held);
    verify("", by_another)
        .exits(1)
        .says("no cause found")
        .omits("cause:");
}

#[test]
fn each_languages_json_escapes_are_named() {
    let python = r#"{"a":"\u00e9 \ud83d\ude00 </b> & 'x' @1% \"y\" \\u00e9\n","b":1e+2}"#;
    let go = r#"{"a":"é 😀 \u003c/b\u003e \u0026 'x' @1% \"y\" \\u00e9\n","b":1e+2}"#;
    let meta =
        r#"{"a":"\u00e9 \ud83d\ude00 \u003C\/b> & 'x' \u00401\u0025 \"y\" \\u00e9\n","b":1e+2}"#;
    let dotnet = r#"{"a":"\u00E9 \uD83D\uDE00 \u003C/b\u003E \u0026 \u0027x\u0027 @1% \u0022y\u0022 \\u00e9\n","b":1e+2}"#;
    for (escaped, cause) in [
        (python, "escaped non-ASCII characters, as in `\\u00e9`"),
        (&JSON.replace('/', r"\/"), "wrote `/` as `\\/`"),
        (&python.replace('/', r"\/"), "`\\/`, and escaped non-ASCII"),
        (go, "escaped `&`, `<` and `>`"),
        (&go.replace('/', r"\/"), "`/` as well as `&`"),
        (&JSON.replace('😀', r"\uD83D\uDE00"), "escaped emoji"),
        (meta, "escaped `/`, `@`, `%`"),
        (dotnet, "escaped HTML's and non-ASCII"),
    ] {
        assert_named(escaped, JSON, &[cause]);
        assert_named(JSON, escaped, &["unescaped"]);
    }
    assert_named(
        go,
        python.replace("\":", "\": "),
        &["pretty-printed", "`\\u0026`"],
    );
}

#[test]
fn the_layouts_of_batches_are_named() {
    let sendgrid = "[{\"a\":[{},{}]},\r\n{\"b\":\"},{\"}]\r\n";
    assert_named(
        sendgrid,
        sendgrid.replace("\r\n", ""),
        &["each event of the batch on a line"],
    );
    let xero = "{\"events\":[{\n  \"a\": \"1\",\n  \"b\": \"2\"\n},{\n  \"a\": \"3\"\n}],\"firstEventSequence\": 1,\"lastEventSequence\": 2, \"entropy\": \"X\"}";
    assert_named(xero, xero.replace([' ', '\n'], ""), &["Xero spaces it"]);
    assert_named("{\n    \"a\": []\n}", r#"{"a":[]}"#, &["by four spaces"]);
}

#[test]
fn character_sets_are_named() {
    let saved_as = "converted from UTF-8 to Latin-1 or Windows-1252";
    assert_named("café €", b"caf\xe9 \x80", &[saved_as]);
    assert_named("café €", "cafÃ© â\u{82}¬", &["read as Latin-1"]);
    assert_named("café €", "cafÃ© â‚¬", &["read as Windows-1252"]);
    assert_named(
        b"caf\xe9",
        "café\r\n",
        &["read as Latin-1", "final newline was added"],
    );
}

#[test]
fn forms_that_were_encoded_again_or_parsed_are_named() {
    let encodings = [
        "a=%2A+%7E%27%C3%A9%2B&b=&c",
        "a=%2A+~%27%C3%A9%2B&b=&c",
        "a=*+%7E%27%C3%A9%2B&b=&c",
        "a=*+~%27%C3%A9%2B&b=&c",
        "a=%2A%20~%27%C3%A9%2B&b=&c",
        "a=*%20~'%C3%A9%2B&b=&c",
    ];
    for signed in encodings {
        assert_named(signed, "a=%2a %7e'é%2b&b=&c", &["form was encoded again"]);
    }
    let form = "payload=%7B%22a%22%3A%22b+c%22%7D";
    assert_named(
        form,
        "{\n  \"a\": \"b c\"\n}\n",
        &["pretty-printed", "only the JSON in its `payload` field"],
    );
    assert_named(r#"{"a":"b c"}"#, form, &["signed only its `payload` field"]);
    assert_named(
        "z=%2Fgo&a=b+c",
        r#"{"z": "/go", "a": "b c"}"#,
        &["its parsed fields as JSON"],
    );
}

#[test]
fn a_body_inside_something_is_named() {
    let base64 = STANDARD.encode(JSON);
    let quoted = json!(JSON).to_string();
    let python = r#"b'{"a":"\xc3\xa9 it\'s\\n"}'"#;
    assert_named(r#"{"a":"é it's\n"}"#, python, &["quoted string"]);
    for (held, causes) in [
        (
            format!("{}\n{}\n", &base64[..20], &base64[20..]),
            &["in base64"][..],
        ),
        (format!("{quoted}\n"), &["quoted string"]),
        (quoted.replace('/', r"\/"), &["quoted string"]),
        (quoted[1..quoted.len() - 1].to_owned(), &["quoted string"]),
        (json!(base64).to_string(), &["quoted string", "in base64"]),
        (
            format!("[INFO] {{hook}} body: {JSON} in 3 ms"),
            &["other text around"],
        ),
        (
            json!({"headers": {}, "body": base64, "isBase64Encoded": true}).to_string(),
            &["a whole event"],
        ),
        (
            format!("POST / HTTP/1.1\r\n\r\n{JSON}"),
            &["a whole event or request"],
        ),
        (json!({"rawBody": JSON}).to_string(), &["one field of it"]),
        (format!(r#"{{"detail":{JSON}}}"#), &["one field of it"]),
    ] {
        assert_named(JSON, held, causes);
    }
}

#[test]
fn a_body_that_cannot_be_the_signed_one_is_named() {
    for (held, cause) in [
        ("[object Object]\n", "how JavaScript prints a parsed object"),
        ("undefined", "had no raw body"),
        ("{'a': 1}", "as Python prints it"),
        ("{\"a\": [1,\n", "cut off or malformed at line 2"),
    ] {
        let head = head_at(NOW, &support::signer(), "/", JSON);
        let capture = head.replace("accept: */*", "content-type: application/json") + held;
        verify("", capture)
            .exits(1)
            .says(cause)
            .omits("no cause found");
    }
}

#[test]
fn a_scheme_that_refuses_all_but_json_gets_the_same_diagnosis() {
    let url = "https://example.com/webhooks";
    let square = Signer::for_scheme(senders::square().public_url(url), [support::SECRET]).unwrap();
    let capture = capture_by(&square, JSON, STANDARD.encode(JSON));
    verify(&format!("--scheme square --url {url}"), capture)
        .exits(1)
        .says("cause: the body is in base64");
}
