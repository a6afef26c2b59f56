//! Captured requests, as people save them.

use crate::{
    harness::{NOW, capture, cli, file, head_at, verify},
    support,
};

const BODY: &str = "{\n\n\"a\": 1\r\n}";

fn head(framing: &str) -> String {
    head_at(NOW, &support::signer(), "/webhooks", BODY).replace("accept: */*", framing)
}

#[test]
fn the_head_may_be_saved_in_many_ways() {
    let clean = head("content-length: 12");
    for head in [
        clean.clone(),
        clean.replace("\r\n", "\n"),
        clean.replace("\r\n", " \t\r\n"),
        clean.replace("\r\n", "\r\r\n"),
        clean
            .replace("webhook-", "WEBHOOK-")
            .replace("content-length", "Content-Length"),
        clean.replace(": ", ":"),
        clean.replace("HTTP/1.1", "HTTP/2"),
        clean.replace(" HTTP/1.1", ""),
        clean.replace("/webhooks", "https://example.com/webhooks"),
        format!("\n\r\n \n{clean}"),
        format!("\u{feff}{clean}"),
        head("accept: */*"),
    ] {
        let run = verify("", format!("{head}{BODY}")).exits(0);
        assert_eq!(
            run.text, "verified: standard, 12 bytes, id msg_1\n",
            "{head:?}"
        );
    }
}

#[test]
fn content_length_ends_the_body_unless_more_than_space_follows() {
    let whole = head("content-length: 12") + BODY;
    verify("", format!("{whole}\r\n\n")).exits(0).omits("note");
    verify("", format!("{whole}more"))
        .exits(1)
        .says("content-length says 12 bytes, but 16 follow");
    verify("", &whole[..whole.len() - 1])
        .exits(1)
        .says("but 11 follow");

    let head =
        head_at(NOW, &support::signer(), "/", "a\n").replace("accept: */*", "content-length: 2");
    verify("", head + "a\r\n")
        .exits(1)
        .says("line ends were converted from LF to CRLF after");
}

#[test]
fn chunks_are_joined() {
    let head = head("Transfer-Encoding: chunked");
    let (start, end) = BODY.split_at(2);
    let chunked = format!("{head}2;x=y\r\n{start}\r\nA\r\n{end}\r\n0\r\ntrailer: 1\r\n\r\n");
    verify("", &chunked).exits(0).omits("note");
    verify("", chunked + "more")
        .exits(1)
        .says("not in whole chunks");
    verify("", format!("{head}{BODY}"))
        .exits(0)
        .says("not in whole chunks");
    verify("", format!("{head}ffffffffffffffff\r\n")).exits(1);
}

#[test]
fn bodies_are_bytes_and_may_be_absent() {
    let binary = b"\xff\x00\r\n\r\n\xfe";
    let saved = file(capture(binary, binary));
    cli(&format!("verify --at {NOW}"))
        .arg(saved.path())
        .exits(0)
        .says("7 bytes");
    verify("", capture("", "").trim_ascii_end())
        .exits(0)
        .says("0 bytes");
}

#[test]
fn a_file_that_is_no_request_gets_its_cause() {
    let clean = head("accept: */*") + BODY;
    for (file, cause) in [
        (String::new(), "it is empty"),
        (BODY.into(), "line 1 is not a request line"),
        ("HTTP/1.1 200 OK\n".into(), "line 1 is not a request line"),
        (clean.chars().flat_map(|c| [c, '\0']).collect(), "UTF-16"),
        (clean.replace("\r\n", "\r"), "bare CR"),
        (
            clean.replace("\r\n\r\n", "\r\n"),
            "line 7 is not of the form `Name: value`",
        ),
        (
            clean.replace("localhost", "\x1b[2J"),
            "line 2 has a control character",
        ),
        (
            clean.replace("host: ", "host:\u{a0}"),
            "line 2 has a no-break space",
        ),
    ] {
        verify("", file).exits(2).says(cause);
    }
    cli("verify missing.http").exits(2).says("missing.http: ");
    cli("verify --body - --header nonsense")
        .exits(2)
        .says("--header number 1 is not of the form");
}

#[test]
fn limits_are_refused_by_name() {
    verify("", "POST /\n".to_owned() + &"a: b\n".repeat(1001))
        .exits(2)
        .says("limit of 1000 headers");
    verify("", "\n".repeat(2 << 20))
        .exits(2)
        .says("limit of 1048576 bytes");
    cli("verify --body -")
        .stdin(vec![b'x'; (32 << 20) + 1])
        .exits(2)
        .says("limit of 33554432 bytes");
    verify("", capture("", vec![b'x'; (32 << 20) + 1]))
        .exits(2)
        .says("limit of 33554432 bytes");
    let large = vec![b'x'; (1 << 20) + 1];
    verify("", capture(&large, &large))
        .exits(0)
        .says("default cap of 1048576 bytes");
}

#[test]
fn method_and_url_are_accepted_for_every_scheme() {
    verify(
        "--method put --url https://example.com/other",
        capture("{}", "{}"),
    )
    .exits(0);
}
