//! `HttpsClient` against Python's TLS server, on loopback.

use std::{env, path::Path, process::Command, time::Duration};

use futures_util::FutureExt;
use http::Request;
use tokio::runtime::Handle;
use tower::{Service, ServiceExt};
use tower_webhook::{middleware::BufferedBody, senders::HttpsClient};

use crate::support::{collected, process::Server, status_and_text};

const CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";

/// With a certificate's name as its argument it speaks HTTPS, and without one HTTP.
const HOST: &str = r#"
import http.server, ssl, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(302 if self.path == "/moved" else 200)
        self.send_header("location", "/key")
        self.send_header("content-length", str(len(self.path)))
        self.end_headers()
        self.wfile.write(self.path.encode())
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
for name in sys.argv[1:]:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(name + ".pem", name + ".key")
    server.socket = tls.wrap_socket(server.socket, server_side=True)
print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
"#;

fn host(directory: &Path, certificate: Option<&str>) -> Server {
    if let Some(name) = certificate {
        let arguments =
            format!("{CERTIFICATE} -subj /CN={name} -keyout {name}.key -out {name}.pem");
        let mut openssl = Command::new("openssl");
        let made = openssl
            .args(arguments.split_whitespace())
            .current_dir(directory)
            .output()
            .unwrap();
        assert!(made.status.success(), "{made:?}");
    }
    Server::start(
        Command::new("python3")
            .args(["-c", HOST])
            .args(certificate)
            .current_dir(directory),
    )
}

async fn get(url: String) -> String {
    let request = Request::get(url).body(BufferedBody::default()).unwrap();
    match HttpsClient::new().unwrap().oneshot(request).await {
        Ok(response) => format!("{:?}", status_and_text(&collected(response).await)),
        Err(error) => format!("{error:?}"),
    }
}

async fn check_hosts(ports: &str) {
    let [trusted, untrusted, plain] = serde_json::from_str::<[u16; 3]>(ports).unwrap();
    for (url, expected) in [
        (
            format!("https://127.0.0.1:{trusted}/key"),
            r#"(200, "/key")"#,
        ),
        (
            format!("https://127.0.0.1:{trusted}/moved"),
            r#"(302, "/moved")"#,
        ),
        (
            format!("https://localhost:{trusted}/key"),
            "NotValidForName",
        ),
        (
            format!("https://127.0.0.1:{untrusted}/key"),
            "UnknownIssuer",
        ),
        (
            format!("http://127.0.0.1:{plain}/key"),
            "unsupported scheme",
        ),
    ] {
        let outcome = get(url).await;
        assert!(outcome.contains(expected), "{outcome}");
    }

    // A GET finishes though nothing polls it.
    let request = Request::get(format!("https://127.0.0.1:{trusted}/key"));
    let mut client = HttpsClient::new().unwrap();
    let response = client.call(request.body(BufferedBody::default()).unwrap());
    while Handle::current().metrics().num_alive_tasks() > 0 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(response.now_or_never().unwrap().unwrap().status(), 200);
}

/// The roots come from the environment, so the test starts itself again with its own.
#[tokio::test]
#[ignore = "needs openssl and python3"]
async fn only_a_trusted_host_is_asked_and_no_redirect_is_followed() {
    if let Ok(ports) = env::var("TEST_HOST_PORTS") {
        return check_hosts(&ports).await;
    }
    let directory = tempfile::tempdir().unwrap();
    let hosts = [Some("trusted"), Some("untrusted"), None].map(|name| host(directory.path(), name));
    let ports = hosts.each_ref().map(|host| host.address.port());
    let output = Command::new(env::current_exe().unwrap())
        .args(["--ignored", "https::only_a_trusted_host"])
        .env("TEST_HOST_PORTS", format!("{ports:?}"))
        .env("SSL_CERT_FILE", directory.path().join("trusted.pem"))
        .env_remove("SSL_CERT_DIR")
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stdout)
    );
    let requests = hosts
        .each_ref()
        .map(|host| host.output().matches("GET /").count());
    assert_eq!(requests, [3, 0, 0]);
}
