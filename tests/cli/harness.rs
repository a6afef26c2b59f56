//! Running the binary, and the captures and receivers to run it on.

use std::{
    ffi::OsStr,
    fs,
    io::{Seek, Write},
    net::SocketAddr,
    process::Command,
    sync::mpsc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;
use tower_webhook::Signer;

use crate::support::{self, SECRET, process::Server, wire};

/// The time at which captures are signed and verified.
pub(crate) const NOW: u64 = 1_800_000_000;

pub(crate) struct Cli(pub(crate) Command);

pub(crate) struct Run {
    pub(crate) code: Option<i32>,
    /// Standard output, then standard error.
    pub(crate) text: String,
}

/// The binary with [`SECRET`] and these arguments, which are split at spaces.
pub(crate) fn cli(arguments: &str) -> Cli {
    let mut command = Command::new(std::env::var_os("CARGO_BIN_EXE_tower-webhook").unwrap());
    command
        .args(arguments.split_whitespace())
        .env("WEBHOOK_SECRET", SECRET)
        .env_remove("WEBHOOK_VERIFY_TOKEN");
    Cli(command)
}

/// `verify` at [`NOW`], with `capture` on standard input.
pub(crate) fn verify(flags: &str, capture: impl AsRef<[u8]>) -> Cli {
    cli(&format!("verify - --at {NOW} {flags}")).stdin(capture)
}

impl Cli {
    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub(crate) fn secret(self, secret: &str) -> Self {
        self.env("WEBHOOK_SECRET", secret)
    }

    pub(crate) fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.stdin(file(bytes).into_file());
        self
    }

    pub(crate) fn start(mut self) -> Server {
        Server::start(self.0.args(["--port", "0"]))
    }

    #[track_caller]
    pub(crate) fn run(mut self) -> Run {
        let output = self.0.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_safe_to_show(&text);
        Run {
            code: output.status.code(),
            text,
        }
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Run {
        let run = self.run();
        assert_eq!(run.code, Some(code), "{}", run.text);
        run
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "no {text:?} in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub(crate) fn omits(self, text: &str) -> Self {
        assert!(!self.text.contains(text), "{text:?} in:\n{}", self.text);
        self
    }
}

/// No output has a control character, the secret, or a name from the library's API.
#[track_caller]
pub(crate) fn assert_safe_to_show(text: &str) {
    assert!(
        !text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
        "{text:?}"
    );
    for forbidden in [&SECRET[6..30], "Key::", "Scheme::", "Signer::", "panicked"] {
        assert!(!text.contains(forbidden), "{text}");
    }
}

pub(crate) fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file.rewind().unwrap();
    file
}

/// The private and the public key that `secret` prints.
pub(crate) fn key_pair(scheme: &str) -> (String, String) {
    let text = cli(&format!("secret --key-pair --scheme {scheme}"))
        .exits(0)
        .text;
    let lines: Vec<_> = text.lines().map(|line| line.split_once(' ')).collect();
    let [Some(("private", private)), Some(("public", public))] = lines[..] else {
        panic!("{text}");
    };
    (private.into(), public.into())
}

/// The lines of a file in `tests/vectors`.
pub(crate) fn vectors(name: &str) -> Vec<Value> {
    let path = format!("{}/tests/vectors/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let lines = fs::read_to_string(path).unwrap();
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub(crate) fn setting_flags(vector: &Value) -> String {
    let settings = vector["settings"].as_object().into_iter().flatten();
    settings
        .map(|(name, value)| format!(" --setting {name}={}", value.as_str().unwrap()))
        .collect()
}

pub(crate) fn body_of(vector: &Value) -> Vec<u8> {
    STANDARD
        .decode(vector["body_base64"].as_str().unwrap())
        .unwrap()
}

/// `verify` with all that a vector holds.
pub(crate) fn verify_vector(vector: &Value) -> Cli {
    let text = |field: &str| vector[field].as_str().unwrap();
    let (scheme, method, url, now) = (text("scheme"), text("method"), text("url"), &vector["now"]);
    let mut command = cli(&format!(
        "verify --body - --scheme {scheme} --method {method} --url {url} --at {now} {}",
        setting_flags(vector)
    ));
    for header in vector["headers"].as_array().unwrap() {
        let [name, value] = [0, 1].map(|index| header[index].as_str().unwrap());
        command = command.arg("--header").arg(format!("{name}: {value}"));
    }
    if let Some(endpoint_id) = vector["endpoint_id"].as_str() {
        command = command.arg("--endpoint-id").arg(endpoint_id);
    }
    command.secret(text("secret")).stdin(body_of(vector))
}

/// The head of a POST of `body`, signed at `time`, without a `content-length`.
pub(crate) fn head_at(time: u64, signer: &Signer, target: &str, body: impl AsRef<[u8]>) -> String {
    let (mut head, ()) = Request::post(target).body(()).unwrap().into_parts();
    signer
        .sign_request(&mut head, "msg_1", support::at(time), body)
        .unwrap();
    wire::raw_head(&Request::from_parts(head, ()), "accept: */*")
}

/// The headers that `signer` adds to a POST of `body` at [`NOW`], one on each line.
pub(crate) fn header_lines(signer: &Signer, target: &str, body: impl AsRef<[u8]>) -> String {
    let head = head_at(NOW, signer, target, body);
    let lines = head.lines().skip(2);
    let signed = lines.take_while(|line| !line.starts_with("accept"));
    signed.map(|line| format!("{line}\n")).collect()
}

/// A capture that is signed for one body and holds another, or the same.
pub(crate) fn capture_by(
    signer: &Signer,
    signed: impl AsRef<[u8]>,
    held: impl AsRef<[u8]>,
) -> Vec<u8> {
    [
        head_at(NOW, signer, "/webhooks", signed).as_bytes(),
        held.as_ref(),
    ]
    .concat()
}

pub(crate) fn capture(signed: impl AsRef<[u8]>, held: impl AsRef<[u8]>) -> Vec<u8> {
    capture_by(&support::signer(), signed, held)
}

/// A receiver in this process. It stops on drop.
pub(crate) struct Receiver {
    pub(crate) url: String,
    _runtime: Runtime,
}

impl Receiver {
    pub(crate) fn serve(app: axum::Router) -> Self {
        let runtime = Runtime::new().unwrap();
        Self {
            url: format!("http://{}/webhooks", runtime.block_on(wire::serve(app))),
            _runtime: runtime,
        }
    }

    /// Answers with `respond`, and passes each request on.
    pub(crate) fn answering<R: axum::response::IntoResponse>(
        respond: impl Fn(&Request<Bytes>) -> R + Clone + Send + Sync + 'static,
    ) -> (Self, mpsc::Receiver<Request<Bytes>>) {
        let (seen, requests) = mpsc::channel();
        let handler = move |head: http::request::Parts, body: Bytes| async move {
            let request = Request::from_parts(head, body);
            let response = respond(&request).into_response();
            // Not every test reads them.
            let _ = seen.send(request);
            response
        };
        (Self::serve(axum::Router::new().fallback(handler)), requests)
    }
}

pub(crate) fn post(address: SocketAddr, request: Request<Full<Bytes>>) -> Response<Bytes> {
    Runtime::new()
        .unwrap()
        .block_on(wire::send_to(address, request))
}
