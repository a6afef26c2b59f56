//! Any file as a captured request: an error, or a request that survives being saved and read again.
//!
//! The first byte picks the start of a form, which a fuzzer would take long to find by itself.

#![no_main]

#[expect(dead_code, unused_imports, reason = "the command line uses the rest")]
#[path = "../../../src/bin/tower-webhook/capture/mod.rs"]
mod capture;

const FORMS: [(&str, &str); 16] = [
    ("", ""),
    ("POST / HTTP/1.1\nTransfer-Encoding: chunked\n", ""),
    ("Request URL: /\n", ""),
    ("###\nPOST {{host}}", ""),
    ("* a\n> POST / HTTP/2\n> ", ""),
    ("curl ", ""),
    ("curl a -d $'", "'"),
    ("curl a --data-urlencode ", ""),
    ("printf %s AA== | base64 -d | curl a ", ""),
    (
        r#"{"log":{"entries":[{"request":{"url":"/","headers":[],"postData":{"#,
        "}}}]}}",
    ),
    (r#"{"request":{"url":"/","headers":[{"name":"#, "}]}}"),
    (
        r#"{"headers":{},"path":"/","queryStringParameters":{"#,
        "}}",
    ),
    (r#"{"tunnel_name":1,"request":{"raw":"#, "}}"),
    (r#"{"uuid":1,"method":"POST","headers":{"#, "}}"),
    (r#"{"guid":1,"delivered_at":1,"request":{"#, "}}"),
    (r#"{"user-agent":"a","#, "}"),
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&form, text)) = input.split_first() else {
        return;
    };
    let (start, end) = FORMS[usize::from(form) % FORMS.len()];
    let file = [start.as_bytes(), text, end.as_bytes()].concat();
    let Ok(first) = capture::read(&file, None, |headers| !headers.is_empty()) else {
        return;
    };
    let mut request = http::Request::post("/hook").body(()).unwrap();
    *request.headers_mut() = first.head.headers;
    let (head, ()) = request.into_parts();
    if head.headers.len() == capture::MAX_HEADERS {
        return;
    }
    let saved = capture::write_head(&head, "/hook", first.body.len());
    let second = capture::read(&[saved, first.body.clone()].concat(), None, |_| true).unwrap();
    assert_eq!(second.body, first.body);
    assert!(second.body_loss.is_none());
    let framing = ["content-length", "transfer-encoding"];
    for name in head
        .headers
        .keys()
        .filter(|name| !framing.contains(&name.as_str()))
    {
        assert_eq!(
            second.head.headers.get_all(name),
            head.headers.get_all(name)
        );
    }
});
