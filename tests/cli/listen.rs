//! `listen`.

use std::{
    fs,
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpStream},
    path::Path,
};

use http::Request;

use crate::{
    harness::{assert_safe_to_show, cli, post},
    support::{process::Server, signed, status_and_text, wire::raw_head},
};

fn saving_in(directory: &Path) -> Server {
    cli("listen --save").arg(directory).start()
}

fn file_names(directory: &Path) -> Vec<String> {
    let names = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

fn send_raw(address: SocketAddr, request: impl AsRef<[u8]>) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(request.as_ref()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_delivery_is_printed_and_a_refusal_diagnosed_but_not_to_the_sender() {
    let listener = cli("listen").start();
    assert!(listener.address.ip().is_loopback());
    assert_eq!(
        status_and_text(&post(listener.address, signed(r#"{"a":1}"#))),
        (200, "")
    );
    assert!(
        listener
            .output()
            .ends_with("verified: standard, 7 bytes, id msg_1\n  | {\"a\":1}\n")
    );

    let changed = signed("{}").map(|_| "{}\n".into());
    assert_eq!(
        status_and_text(&post(listener.address, changed)),
        (400, "no_matching_signature")
    );
    listener.wait_for_line("cause: a final newline was added");
}

#[test]
fn saved_deliveries_get_the_same_verdict_from_verify_and_overwrite_nothing() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("000001.http"), "older").unwrap();
    let listener = saving_in(directory.path());
    let chunked = raw_head(&signed("a\r\n"), "transfer-encoding: chunked")
        + "1\r\na\r\n2\r\n\r\n\r\n0\r\n\r\n";
    assert!(send_raw(listener.address, chunked).starts_with("HTTP/1.1 200"));
    post(listener.address, signed("{}").map(|_| "{}\n".into()));

    let path = |name: &str| directory.path().join(name);
    assert_eq!(fs::read(path("000001.http")).unwrap(), b"older");
    cli("verify")
        .arg(path("000002.http"))
        .exits(0)
        .says("3 bytes")
        .omits("note");
    cli("verify")
        .arg(path("000003.http"))
        .exits(1)
        .says("a final newline was added");
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&path("000002.http").metadata().unwrap()) & 0o077,
        0
    );
}

#[test]
fn a_sender_chooses_no_file_name_and_no_terminal_codes() {
    let directory = tempfile::tempdir().unwrap();
    let saved = directory.path().join("saved");
    let listener = cli("listen --scheme stripe --save").arg(&saved).start();
    let send = || {
        cli(&format!(
            "send http://{}/../../x --scheme stripe --body -",
            listener.address
        ))
    };
    send()
        .stdin(r#"{"id":"../\u001b[2J\u009b\u202e\nverified"}"#)
        .exits(0);
    send()
        .stdin(b"\x1b]0;title\x07\rverified\nverified\xff")
        .exits(0);

    let output = listener.output();
    assert_safe_to_show(&output);
    assert_eq!(output.matches("\nverified").count(), 2, "{output}");
    assert_eq!(file_names(directory.path()), ["saved"]);
    assert_eq!(file_names(&saved), ["000001.http", "000002.http"]);
}

#[test]
fn a_delivery_that_cannot_be_saved_is_not_acknowledged() {
    let directory = tempfile::tempdir().unwrap();
    let listener = saving_in(directory.path());
    directory.close().unwrap();
    assert_eq!(
        status_and_text(&post(listener.address, signed("{}"))),
        (503, "not_saved")
    );
    listener.wait_for_line("not saved");
}

#[test]
fn metas_handshake_is_answered_and_its_token_kept_nowhere() {
    let handshake = |listener: &Server, token: &str| {
        let uri = format!("/?hub.mode=subscribe&hub.challenge=42&hub.verify_token={token}");
        post(listener.address, Request::get(uri).body("".into()).unwrap())
    };
    let directory = tempfile::tempdir().unwrap();
    let listen = || cli("listen --scheme meta --save").arg(directory.path());
    let (with, without) = (
        listen().env("WEBHOOK_VERIFY_TOKEN", "hunter2").start(),
        listen().start(),
    );
    assert_eq!(status_and_text(&handshake(&with, "hunter2")), (200, "42"));
    assert_eq!(
        status_and_text(&handshake(&with, "other")),
        (400, "invalid_handshake")
    );
    assert_eq!(handshake(&without, "hunter2").status(), 400);

    without.wait_for_line("set WEBHOOK_VERIFY_TOKEN");
    assert!(!(with.output() + &without.output()).contains("hunter2"));
    assert!(file_names(directory.path()).is_empty());
}

#[test]
fn behind_a_tunnel_the_public_url_is_named_and_then_accepted() {
    const FLAGS: &str = "--scheme twilio --url https://tunnel.example/sms";
    let send = |listener: &Server| {
        cli(&format!(
            "send http://{}/sms -H host:tunnel.example {FLAGS}",
            listener.address
        ))
    };
    let listener = cli("listen --scheme twilio").start();
    send(&listener).exits(1);
    listener.wait_for_line("use `--url https://tunnel.example/sms`");
    send(&cli(&format!("listen {FLAGS}")).start()).exits(0);
}

#[test]
fn broken_requests_are_reported_and_do_not_end_it() {
    let listener = cli("listen").start();
    for (request, status, line) in [
        (
            "POST / HTTP/1.1\r\ncontent-length: 67108865\r\n\r\n",
            "413",
            "body_too_large",
        ),
        (
            "POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\n{",
            "400",
            "body_unreadable",
        ),
        ("\x16\x03\x01", "400", "not an HTTP/1 request"),
        ("OPTIONS * HTTP/1.1\r\n\r\n", "400", "missing_headers"),
    ] {
        assert!(
            send_raw(listener.address, request).starts_with(&format!("HTTP/1.1 {status}")),
            "{request:?}"
        );
        listener.wait_for_line(line);
    }
    assert_eq!(post(listener.address, signed("{}")).status(), 200);
    cli(&format!("listen --port {}", listener.address.port()))
        .exits(2)
        .says("cannot listen on --port");
}
