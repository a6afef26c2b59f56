//! Any body, written into each export by another library: its reader returns the exact bytes.

#![no_main]

#[expect(dead_code, unused_imports, reason = "the command line uses the rest")]
#[path = "../../../src/bin/tower-webhook/capture/mod.rs"]
mod capture;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let head = format!("POST / HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len());
    let raw = STANDARD.encode([head.as_bytes(), body].concat());
    let mut exports = vec![
        json!({"tunnel_name": "a", "request": {"raw": raw}}).to_string(),
        json!({"headers": {}, "body": STANDARD.encode(body), "isBase64Encoded": true}).to_string(),
        format!("curl a --data-raw $'{}'", body.escape_ascii()),
    ];
    if let Ok(text) = str::from_utf8(body) {
        let request = json!({"url": "/", "headers": [], "postData": {"text": text}});
        exports.push(json!({"log": {"entries": [{"request": request}]}}).to_string());
        exports.push(
            json!({"uuid": "a", "method": "PUT", "headers": {}, "content": text}).to_string(),
        );
        exports.extend(shlex::try_join(["curl", "a", "--data-raw", text]));
    }
    for export in exports {
        let capture = capture::read(export.as_bytes(), None, |_| true).unwrap();
        assert_eq!(capture.body, body, "{export}");
    }
});
