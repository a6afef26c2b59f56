//! Any file as a captured request: an error, or a request that survives being saved and read again.

#![no_main]

#[expect(dead_code, reason = "the command line uses the rest")]
#[path = "../../../src/bin/tower-webhook/capture.rs"]
mod capture;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(first) = capture::parse(file) else {
        return;
    };
    let head = capture::write_head(&first.head, &first.target, first.body.len());
    if first.head.headers.len() < capture::MAX_HEADERS {
        let second = capture::parse(&[head, first.body.clone()].concat()).unwrap();
        assert_eq!(
            (second.body, second.head.method, second.head.uri),
            (first.body, first.head.method, first.head.uri)
        );
    }
});
