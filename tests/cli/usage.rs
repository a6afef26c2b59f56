//! Arguments, exit statuses and a closed pipe.

use crate::harness::{capture, cli, verify};

#[test]
fn help_succeeds() {
    cli("--help").exits(0).says("WEBHOOK_SECRET");
    cli("verify --help").exits(0).says("--at <UNIX_SECONDS>");
}

#[test]
fn bad_usage_is_status_2_with_its_cause() {
    for (arguments, cause) in [
        ("", "Usage:"),
        ("verify", "<FILE>"),
        ("verify --body b --entry 1", "<FILE>"),
        (
            "verify - --scheme acme",
            "`tower-webhook schemes` lists them",
        ),
        ("verify - --at 1800000000000", "looks like milliseconds"),
        ("verify - --at \x1b[2Jnoon", "whole seconds"),
        ("verify - --url example.com", "--url: give a whole URL"),
        ("send --curl localhost:3000", "URL: give a whole URL"),
        (
            "send --curl http://127.0.0.1:99999/",
            "the port is not a number",
        ),
        (
            "send --curl http://127.0.0.1/ --url https://example.com/?a=1",
            "--url has a query that URL lacks",
        ),
    ] {
        cli(arguments).exits(2).says(cause);
    }
    cli("send --curl ftp://me:hunter2@127.0.0.1/")
        .exits(2)
        .omits("hunter2");
}

#[cfg(unix)]
#[test]
fn a_closed_pipe_ends_every_command_quietly() {
    use std::{
        net::Shutdown,
        os::{fd::OwnedFd, unix::net::UnixStream},
    };

    let commands = [
        "secret",
        "schemes",
        "--help",
        "listen --port 0",
        "send --curl http://127.0.0.1/",
    ];
    for mut command in commands
        .map(cli)
        .into_iter()
        .chain([verify("", capture("a", "b"))])
    {
        // Writes fail as on a closed pipe, whose other end another test's child could keep open.
        let (_reader, writer) = UnixStream::pair().unwrap();
        writer.shutdown(Shutdown::Write).unwrap();
        command.0.stdout(OwnedFd::from(writer));
        assert_eq!(command.exits(2).text, "");
    }
}
