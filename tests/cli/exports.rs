//! Requests as tools export them. Each sample follows its tool's docs or source.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value, json};
use tower_webhook::{Signer, senders};

use crate::{
    harness::{cli, file, header_lines, verify},
    support::{self, SECRET},
};

/// Any parser, and any careless unquoting, would change it.
const BODY: &str = "{\"a\": 1.0,\r\n\"b\":\"caf\\u00e9 é 😀 it's \\/ $HOME!\"}\n";
const BINARY: &[u8] = b"\xff\x00\x1f\x8b\n";
const URL: &str = "https://example.com/prod/hook";

fn headers(body: impl AsRef<[u8]>) -> Vec<(String, String)> {
    let lines = header_lines(&support::signer(), "/", body);
    let pairs = lines.lines().map(|line| line.split_once(": ").unwrap());
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

fn single(body: impl AsRef<[u8]>) -> Map<String, Value> {
    let headers = headers(body).into_iter();
    headers.map(|(name, value)| (name, json!(value))).collect()
}

fn multiple(body: impl AsRef<[u8]>) -> Map<String, Value> {
    let headers = headers(body).into_iter();
    headers
        .map(|(name, value)| (name, json!([value])))
        .collect()
}

fn har_entry(signed: impl AsRef<[u8]>, data: Value) -> Value {
    let mut headers = headers(signed);
    headers.insert(0, (":authority".into(), "example.com".into()));
    let headers = headers
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}));
    let headers: Vec<_> = headers.collect();
    json!({"request": {"method": "POST", "url": URL, "headers": headers, "postData": data}, "response": {}})
}

fn har(entries: &[Value]) -> Value {
    json!({"log": {"version": "1.2", "entries": entries}})
}

fn ngrok(body: &[u8]) -> Value {
    let head = format!(
        "POST /hook HTTP/1.1\r\n{}Transfer-Encoding: chunked\r\n\r\n{:x}\r\n",
        header_lines(&support::signer(), "/", body),
        body.len()
    );
    let raw = STANDARD.encode([head.as_bytes(), body, b"\r\n0\r\n\r\n"].concat());
    json!({"uri": "/api/requests/http/1", "tunnel_name": "command_line", "request": {"uri": "/hook", "raw": raw}, "response": null})
}

fn curl_headers(body: impl AsRef<[u8]>, flag: &str) -> String {
    let headers = headers(body).into_iter();
    headers
        .map(|(name, value)| format!(" {flag}'{name}: {value}'"))
        .collect()
}

#[track_caller]
fn assert_verifies(export: impl AsRef<[u8]>, body: impl AsRef<[u8]>) {
    let len = body.as_ref().len();
    let expected = format!("verified: standard, {len} bytes, id msg_1\n");
    assert_eq!(verify("", export).exits(0).text, expected);
}

#[test]
fn json_exports_hold_the_exact_bytes_however_they_are_saved() {
    let site = json!({"uuid": "1", "method": "POST", "url": format!("{URL}?"), "content": BODY, "request": null, "headers": multiple(BODY)});
    let entry = har_entry(BODY, json!({"text": BODY, "params": []}));
    for export in [
        har(std::slice::from_ref(&entry)),
        entry,
        ngrok(BODY.as_bytes()),
        json!({"uri": "/api/requests/http", "requests": [ngrok(BODY.as_bytes())]}),
        json!({"data": [site], "per_page": 50}),
        json!([site]),
        site,
        json!({"httpMethod": "POST", "path": "/a b", "headers": {}, "multiValueHeaders": multiple(BODY), "queryStringParameters": null, "body": BODY, "isBase64Encoded": false}),
        json!({"version": "2.0", "rawPath": "/", "rawQueryString": "", "headers": single(BODY), "requestContext": {"http": {"method": "POST"}}, "body": BODY}),
    ] {
        let pretty = format!("\u{feff}{export:#}\n").replace('\n', "\r\n");
        let utf16: Vec<_> = pretty.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [
            export.to_string().into(),
            pretty.into(),
            utf16,
            format!("```json\n// saved\n{export}\n```\n").into(),
        ] {
            assert_verifies(saved, BODY);
        }
    }
}

#[test]
fn binary_bodies_come_out_of_base64() {
    let text = STANDARD.encode(BINARY);
    for export in [
        har(&[har_entry(
            BINARY,
            json!({"text": text, "encoding": "base64"}),
        )]),
        ngrok(BINARY),
        json!({"headers": single(BINARY), "body": text, "isBase64Encoded": true}),
    ] {
        assert_verifies(export.to_string(), BINARY);
    }
}

#[test]
fn a_lambda_event_holds_the_signed_url_or_says_that_it_does_not() {
    let event = |query: &str, mut event: Value| {
        let signer = Signer::for_scheme(senders::square().public_url(URL), [SECRET]).unwrap();
        let lines = header_lines(&signer, &format!("/?{query}"), "{}");
        let (name, value) = lines.trim().split_once(": ").unwrap();
        event["headers"] = json!({name: value});
        event["body"] = json!("{}");
        event.to_string()
    };
    let version_2 = json!({"rawPath": "/prod/hook", "rawQueryString": "b=%20&a=1", "requestContext": {"domainName": "example.com"}});
    verify("--scheme square", event("b=%20&a=1", version_2)).exits(0);

    let version_1 = json!({"path": "/hook", "multiValueQueryStringParameters": {"a": ["1", "x/y"], "b": ["2"]}, "requestContext": {"domainName": "example.com", "path": "/prod/hook"}});
    verify(
        "--scheme square",
        event("a=1&a=x%2Fy&b=2", version_1.clone()),
    )
    .exits(0);
    let reordered = event("b=2&a=1&a=x/y", version_1);
    verify("--scheme square", &reordered)
        .exits(1)
        .says("the signed URL is gone");
    verify(
        &format!("--scheme square --url {URL}?b=2&a=1&a=x/y"),
        &reordered,
    )
    .exits(0);

    let balancer = json!({"path": "/", "queryStringParameters": {"a": "x%2fy"}, "requestContext": {"elb": {}}});
    verify(
        &format!("--scheme square --url {URL}"),
        event("a=x%2fy", balancer),
    )
    .exits(0);
}

#[test]
fn an_export_of_parsed_json_says_that_the_bytes_are_gone() {
    let smee = |signed: &str| {
        let mut event = single(signed);
        event.extend([
            ("content-type".into(), json!("application/json")),
            ("body".into(), json!({"a": 1})),
            ("query".into(), json!({})),
            ("timestamp".into(), json!(1)),
        ]);
        Value::from(event)
    };
    let github = |signed: &str| json!({"guid": "1", "request": {"headers": single(signed), "payload": {"a": 1}}});
    let gone = "cause: this export keeps only the parsed body, so the signed bytes are gone";
    for export in [smee, github] {
        let same = export(r#"{"a":1}"#);
        verify("", same.to_string())
            .exits(0)
            .says("keeps only the parsed body");
        verify("", format!("{same:#}"))
            .exits(1)
            .says(gone)
            .says("pretty-printed");
        let other = export(r#"{"a":1.0}"#).to_string();
        verify("", &other)
            .exits(1)
            .says(gone)
            .says("cannot show whether");
        verify("--body", &other)
            .arg(file(r#"{"a":1.0}"#).path())
            .exits(0)
            .omits("note");
    }
    verify("", format!("data: {}\n\n", smee(r#"{"a":1}"#))).exits(0);
    let fields = har_entry(
        "a=b%20c",
        json!({"params": [{"name": "a", "value": "b c"}]}),
    );
    verify("", fields.to_string())
        .exits(1)
        .says(gone)
        .says("form was encoded again");
}

#[test]
fn of_several_requests_the_only_signed_one_is_read_and_none_is_guessed() {
    let page = json!({"request": {"method": "GET", "url": URL, "headers": []}});
    let [good, bad] = [BODY, "{}"].map(|signed| har_entry(signed, json!({"text": BODY})));
    assert_verifies(
        har(&[page.clone(), good.clone(), page.clone()]).to_string(),
        BODY,
    );
    let several = har(&[page, bad, good]).to_string();
    verify("", &several)
        .exits(2)
        .says("it holds 3 requests; choose one with --entry, such as the signed 2, 3");
    verify("--entry 2", &several).exits(1);
    verify("--entry 3", &several).exits(0);
    for number in [0, 4] {
        verify(&format!("--entry {number}"), &several)
            .exits(2)
            .says("from 1 to 3");
    }
}

#[test]
fn json_that_is_no_export_gets_its_cause() {
    for (json, cause) in [
        (
            r#"{"id":1,"body":"hunter2"}"#.to_owned(),
            "for a body alone, use --body",
        ),
        (
            r#"{"log":{"entries":["#.into(),
            "cut off or malformed at line 1",
        ),
        (har(&[]).to_string(), "it holds no request"),
        (
            r#"{"headers":"hunter2","body":""}"#.into(),
            "a plain value where an object",
        ),
        (
            r#"{"headers":{},"body":"hunter2!","isBase64Encoded":true}"#.into(),
            "base64 is damaged",
        ),
        (
            r#"[{"guid":"1","delivered_at":"2"}]"#.into(),
            "get one delivery by its id",
        ),
        (format!("[{}0]", "0,".repeat(10_000)), "limit of 10000"),
    ] {
        verify("", json).exits(2).says(cause).omits("hunter2");
    }
}

#[test]
fn curl_commands_are_read_as_a_shell_and_curl_would() {
    let chrome = r#"$'{"a": 1.0,\r\n"b":"caf\\u00e9 é 😀 it\'s \\/ $HOME\u0021"}\n'"#;
    let firefox =
        r#"$'{"a": 1.0,\r\n"b":"caf\\u00e9 \303\xa9 \ud83d\ude00 it\'s \\/ $HOME\041"}\n'"#;
    let single_quoted = format!("'{}'", BODY.replace('\'', r"'\''"));
    let double_quoted = format!(
        "\"{}\"",
        BODY.replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('$', r"\$")
    );
    let [short, long, attached] =
        ["\\\n -H ", "\\\r\n --header ", "-H"].map(|flag| curl_headers(BODY, flag));
    for command in [
        format!("curl '{URL}?a=\\[1\\]'{short} --data-raw {chrome} --compressed\n"),
        format!("curl {URL} -X POST{short} --data-binary {firefox} ;\ncurl {URL}/unsigned"),
        format!("#!/bin/sh\n\ncurl --location --request POST '{URL}'{long} --data {single_quoted}"),
        format!(
            "$ curl -sSXPOST --retry 2 -e http://a/ localhost:3000{attached} -d{double_quoted} | jq ."
        ),
        format!("curl --url {URL}{short} --json {chrome} # again"),
    ] {
        assert_verifies(command, BODY);
    }
    let form = "a=1&b=x+%2A~%26";
    assert_verifies(
        format!(
            "curl {URL}{} -d a=1 --data-urlencode 'b=x *~&'",
            curl_headers(form, "-H ")
        ),
        form,
    );
}

#[test]
fn the_command_that_send_prints_is_read_back() {
    for body in [BODY.as_bytes(), BINARY, b"it's $HOME", b"|", b""] {
        let send = cli(&format!("send {URL}?a=1 --curl --body -"));
        let command = send.stdin(body).exits(0).text;
        cli("verify -")
            .stdin(command)
            .exits(0)
            .says(&format!(" {} bytes", body.len()));
    }
}

#[test]
fn a_curl_command_opens_no_file_and_expands_nothing() {
    let body = file(BODY);
    let command = format!(
        "curl {URL}{} --data-binary @{}",
        curl_headers(BODY, "-H "),
        body.path().display()
    );
    verify("", &command)
        .exits(1)
        .says("the capture only names its file");
    verify("--body", &command).arg(body.path()).exits(0);
    for (arguments, cause) in [
        ("-d \"$BODY\"", "a shell variable"),
        ("-d $(cat body)", "a shell variable or substitution"),
        ("-d '{\"a\":", "a quote in the command is not closed"),
        ("^\n -d ^\"a^\"", "Copy as cURL (bash)"),
        ("-F a=b", "the signed bytes are gone"),
        ("-H nonsense", "--header is not of the form"),
    ] {
        verify("", format!("curl {URL} {arguments}"))
            .exits(2)
            .says(cause);
    }
}
