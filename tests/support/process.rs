//! The example servers, as real processes.

use std::{
    env, fs,
    net::SocketAddr,
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

/// A built example, with [`SECRET`](super::SECRET) and a free loopback port.
pub(crate) fn example(name: &str) -> Command {
    let test_binary = env::current_exe().unwrap();
    let path = test_binary.ancestors().nth(2).unwrap().join("examples").join(name);
    let path = path.with_extension(env::consts::EXE_EXTENSION);
    assert!(path.exists(), "build the examples first: cargo build --all-features --examples");
    let mut command = Command::new(path);
    command.env("WEBHOOK_SECRET", super::SECRET).env("ADDR", "127.0.0.1:0");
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
        let mut server = Self { child, address: ([0; 4], 0).into(), output };
        let line = server.wait_for_line("listening on http://");
        server.address = line.split("http://").nth(1).unwrap().split(['/', ' ']).next().unwrap().parse().unwrap();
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
            if let Some(line) = output.split_inclusive('\n').find(|line| line.contains(text) && line.ends_with('\n')) {
                return line.trim_end().to_owned();
            }
            assert!(started.elapsed() < Duration::from_secs(30), "no {text:?} in:\n{output}");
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
