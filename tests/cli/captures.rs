//! Captured requests, as people save them.

use tower_webhook::{Signer, senders};

use crate::{
    harness::{NOW, capture, cli, file, head_at, header_lines, verify},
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
fn headers_may_be_text_in_many_forms() {
    let lines = header_lines(&support::signer(), "/", BODY);
    let each = |mark: &str| -> String {
        lines
            .lines()
            .map(|line| format!("{mark}{line}\r\n"))
            .collect()
    };
    let page = format!("Request URL: https://example.com/hook\nRequest method: POST\n{lines}");
    for text in [
        format!("{lines}\n{BODY}"),
        format!("{}\n{BODY}", each("    ")),
        format!(
            ":method: POST\n:authority: example.com\n:path: /\n:scheme: https\n{lines}\n{BODY}"
        ),
        format!("{page}\n{BODY}"),
        format!("{page}{BODY}"),
        format!("```http\r\n{lines}\n{BODY}\r\n```\r\n"),
        format!("Headers\n{page}Payload\n{BODY}"),
        format!("Headers\n\n{page}\nContent\n\n{BODY}"),
        format!("@host = a\n// one\n#two\nPOST {{{{host}}}}/hook\n# x-old: 1\n{lines}\n{BODY}"),
        format!(
            "### page\nGET /\n\n###\n# @name hook\nPOST https://{{{{host}}}}\n{lines}\n{BODY}\n\n###\n"
        ),
        format!("* Trying\n> POST / HTTP/2\r\n{}> \r\n{BODY}", each("> ")),
    ] {
        let run = verify("", &text).exits(0);
        assert_eq!(
            run.text, "verified: standard, 12 bytes, id msg_1\n",
            "{text}"
        );
    }
}

#[test]
fn headers_may_come_apart_from_the_body() {
    let lines = header_lines(&support::signer(), "/", BODY);
    let pairs = || lines.lines().map(|line| line.split_once(": ").unwrap());
    let cgi = |mark: &str| -> String {
        let name = |name: &str| name.to_uppercase().replace('-', "_");
        pairs()
            .map(|(header, value)| format!("HTTP_{}{mark}{value}\n", name(header)))
            .collect()
    };
    let body = file(BODY);
    let with_body = || cli(&format!("verify --at {NOW} --body")).arg(body.path());
    let utf16 = format!("\u{feff}{lines}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let blocks = [
        lines.clone(),
        format!("\u{feff}\r\n{}", lines.replace('\n', "\r\n")),
        cgi(": "),
        cgi("=") + "REQUEST_METHOD=POST\nSERVER_NAME=a",
    ];
    for block in blocks
        .clone()
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16])
    {
        let saved = file(block);
        with_body().arg(saved.path()).exits(0);
        with_body()
            .arg("-H")
            .arg(format!("@{}", saved.path().display()))
            .exits(0);
    }
    for block in blocks {
        with_body().arg("-H").arg(block).exits(0);
    }

    let sent: String = lines.lines().map(|line| format!("> {line}\r\n")).collect();
    let trace = format!(
        "  % Total    % Received\n\r  0     0 --:--:--     0*   Trying 127.0.0.1:3000...\n\
         > CONNECT example.com:443 HTTP/1.1\r\n> \r\n< HTTP/1.1 200 OK\r\n\
         \r  0     0 --:--:--     0> POST / HTTP/1.1\r\n{sent}> Content-Length: 12\r\n> \r\n\
         }} [12 bytes data]\n< HTTP/1.1 400 Bad Request\r\n< webhook-id: other\r\n< \r\nrefused"
    );
    let mut object: serde_json::Map<_, _> = pairs()
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    object.insert("user-agent".into(), "a".into());
    let object = serde_json::Value::from(object).to_string();
    for text in [
        trace,
        object,
        format!("POST /\n{lines}\n< ./body.json\n"),
        lines.clone(),
    ] {
        verify("", &text)
            .exits(1)
            .says("cause: the body is missing")
            .says("--body");
        with_body().arg("-").stdin(text).exits(0).omits("note");
    }
    verify("-H webhook-id:msg_2", format!("{lines}\n{BODY}"))
        .exits(1)
        .says("no_matching_signature");
    with_body()
        .arg("-H")
        .arg("a: b\nc")
        .exits(2)
        .says("number 1 has a line 2 that is not");
}

#[test]
fn a_whole_url_in_any_form_stands_in_for_the_flag() {
    let scheme = senders::square().public_url("https://example.com/hook");
    let lines = header_lines(
        &Signer::for_scheme(scheme, [support::SECRET]).unwrap(),
        "/hook?a=1",
        "{}",
    );
    for start in [
        "POST https://example.com/hook?a=1",
        "POST /other\nRequest URL: https://example.com/hook?a=1",
        ":path: /hook?a=1\n:authority: example.com\n:scheme: https",
    ] {
        verify("--scheme square", format!("{start}\n{lines}\n{{}}")).exits(0);
    }
    verify(
        "--scheme square --url https://example.com/hook?a=1",
        format!("{lines}\n{{}}"),
    )
    .exits(0);
}

#[test]
fn a_body_is_never_taken_for_a_forms_own_marks() {
    for body in ["a\n### b\n\n", "> a\n* b\n", "Payload\n{}", "# a", "< ./a"] {
        let head = head_at(NOW, &support::signer(), "/", body);
        let head = head.replace(
            "accept: */*",
            &format!("content-length: {}\r\n#a: b", body.len()),
        );
        verify("", format!("# saved\n{head}{body}"))
            .exits(0)
            .omits("note");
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
        (BODY.into(), "for a body alone, use --body"),
        ("a=b&c=d".into(), "line 1 is not a request line"),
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
        .stdin(vec![b'x'; (64 << 20) + 1])
        .exits(2)
        .says("limit of 67108864 bytes");
    verify("", capture("", vec![b'x'; (64 << 20) + 1]))
        .exits(2)
        .says("limit of 67108864 bytes");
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
