//! `send` over TLS.

#![cfg(target_os = "linux")]

use std::process::Command;

use crate::{harness::cli, support::process::Server};

const CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem \
    -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";

const RECEIVER: &str = r#"
import http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(204)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
"#;

#[test]
#[ignore = "needs openssl and python3"]
fn only_a_trusted_certificate_gets_the_delivery() {
    let directory = tempfile::tempdir().unwrap();
    let made = Command::new("openssl")
        .args(CERTIFICATE.split_whitespace())
        .current_dir(&directory)
        .output()
        .unwrap();
    assert!(made.status.success(), "{made:?}");
    let server = Server::start(
        Command::new("python3")
            .args(["-c", RECEIVER])
            .current_dir(&directory),
    );

    let send = || cli(&format!("send https://{}/", server.address));
    send().exits(1).says("no response").says("certificate");
    send()
        .env("SSL_CERT_FILE", directory.path().join("cert.pem"))
        .exits(0)
        .says("204");
}
