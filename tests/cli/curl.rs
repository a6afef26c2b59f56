//! `send --curl`.

use std::process::Command;

use crate::{
    harness::{Receiver, cli, file},
    support,
};

const AWKWARD: &str = r#"@{"a":"it's $(echo x) `echo y` \\ !! é"}"#;

#[test]
fn the_command_is_quoted_and_nothing_is_sent() {
    let (receiver, requests) = Receiver::answering(|_| ());
    let url = format!("{}?a=1&b=2", receiver.url);
    let send = || cli(&format!("send {url} --curl --body - --id"));
    let words = shlex::split(&send().arg("a'b; c").stdin(AWKWARD).exits(0).text).unwrap();
    for word in ["curl", &url, "webhook-id: a'b; c", AWKWARD] {
        assert!(
            words.iter().any(|found| found == word),
            "{word} in {words:?}"
        );
    }
    send()
        .arg("a")
        .stdin("\x1b\n")
        .exits(0)
        .says("printf %s Gwo= | base64 -d | curl ");
    send().arg("a\tb").exits(2).says("invisible character");
    assert!(requests.try_recv().is_err());
}

#[test]
#[ignore = "needs sh, curl and base64"]
fn a_shell_delivers_the_exact_bytes() {
    let (receiver, requests) = Receiver::answering(|_| ());
    let every_byte: Vec<u8> = (0..=255).collect();
    for body in [
        AWKWARD.as_bytes(),
        b"",
        b"{\r\n}\n\n",
        &every_byte,
        &vec![b'x'; 300_000],
    ] {
        let send = cli(&format!(
            "send {}/../a?b=[1] --curl -H x-empty: --body - --id",
            receiver.url
        ));
        let script = file(send.arg("$HOME'\"").stdin(body).exits(0).text);
        let output = Command::new("sh")
            .arg(script.path())
            .env("no_proxy", "*")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");

        let request = requests.recv().unwrap();
        assert_eq!(request.uri(), "/webhooks/../a?b=[1]");
        assert_eq!(request.headers()["x-empty"], "");
        assert_eq!(request.body(), body);
        assert_eq!(
            support::verifier()
                .verify(request.headers(), body)
                .unwrap()
                .id(),
            Some("$HOME'\"")
        );
    }
}
