//! The example servers, as real processes.

use std::{
    collections::HashMap,
    env, fs,
    net::SocketAddr,
    process::{Child, Command},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::NamedTempFile;

/// The features of this build. With the same ones, cargo reuses what it built for the tests.
fn features() -> String {
    macro_rules! enabled {
        ($($name:literal)*) => { [$(#[cfg(feature = $name)] $name),*] };
    }
    let enabled: &[&str] = &enabled!(
        "app_store" "cli" "dedupe" "default" "ecdsa" "ed25519" "https" "inbox" "metrics" "postgres"
        "redis" "rotation" "rsa" "senders" "sqlite" "tracing" "wasm"
    );
    enabled.join(",")
}

/// Has cargo build the examples, and returns each one's path by its name.
fn build_examples() -> HashMap<String, String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args([
            "build",
            "--examples",
            "--message-format=json-render-diagnostics",
        ])
        .args(["--no-default-features", "--features", &features()])
        .args((!cfg!(debug_assertions)).then_some("--release"));
    // Cargo sets these for a test. Some build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let output = cargo.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map(Result::unwrap)
        .filter_map(|message| {
            let name = message["target"]["name"].as_str()?;
            Some((name.to_owned(), message["executable"].as_str()?.to_owned()))
        })
        .collect()
}

/// An example, with [`SECRET`](super::SECRET) and a free loopback port.
pub(crate) fn example(name: &str) -> Command {
    static PATHS: LazyLock<HashMap<String, String>> = LazyLock::new(build_examples);
    let mut command = Command::new(&PATHS[name]);
    command
        .env("WEBHOOK_SECRET", super::SECRET)
        .env("ADDR", "127.0.0.1:0");
    command
}

/// A process that has printed `listening on http://ADDRESS`. It is killed on drop.
pub(crate) struct Server {
    pub(crate) child: Child,
    pub(crate) address: SocketAddr,
    output: NamedTempFile,
}

impl Server {
    pub(crate) fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || fs::File::options().append(true).open(&output).unwrap();
        let child = command.stdout(file()).stderr(file()).spawn().unwrap();
        let mut server = Self {
            child,
            address: ([0; 4], 0).into(),
            output,
        };
        let line = server.wait_for_line("listening on http://");
        server.address = line
            .split("http://")
            .nth(1)
            .unwrap()
            .split(['/', ' '])
            .next()
            .unwrap()
            .parse()
            .unwrap();
        server
    }

    /// Its standard output and standard error so far.
    pub(crate) fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    /// The first whole line of output that contains `text`.
    pub(crate) fn wait_for_line(&self, text: &str) -> String {
        let started = Instant::now();
        loop {
            let output = self.output();
            if let Some(line) = output
                .split_inclusive('\n')
                .find(|line| line.contains(text) && line.ends_with('\n'))
            {
                return line.trim_end().to_owned();
            }
            assert!(
                started.elapsed() < Duration::from_secs(30),
                "no {text:?} in:\n{output}"
            );
            thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
