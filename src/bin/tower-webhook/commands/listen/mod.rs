//! `listen`: a receiver on loopback.

mod receiver;

use std::{convert::Infallible, net::Ipv4Addr, path::PathBuf, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use crate::{
    archive::Archive,
    capture::MAX_HEADERS,
    endpoint::{EndpointFlags, verify_token},
    outcome::{Context, Outcome, Result},
    terminal,
    url::Url,
};
use receiver::Receiver;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    endpoint: EndpointFlags,
    /// The port on 127.0.0.1; 0 takes a free one
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// Keep each delivery in this directory, refused ones too, in the form that `verify` reads
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// The URL that the sender calls, for a scheme that signs it [default: this receiver's own]
    #[arg(long, value_name = "PUBLIC_URL")]
    url: Option<String>,
}

pub(super) async fn run(args: Args) -> Result<Outcome> {
    let mut endpoint = args.endpoint.load()?.require_clean_secret()?;
    if let Some(token) = verify_token() {
        endpoint.scheme = endpoint.scheme.verify_token(&token);
    }
    let url = Url::from_flag(args.url.as_deref())?;
    let cannot_listen = format!("cannot listen on --port {}", args.port);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port))
        .await
        .context(&cannot_listen)?;
    let address = listener.local_addr().context(&cannot_listen)?;
    let archive = args.save.map(Archive::open).transpose().context("--save")?;
    let receiver = Arc::new(Receiver::new(endpoint, url, address, archive)?);
    terminal::print([format!("listening on http://{address}/")])?;

    let mut http = http1::Builder::new();
    // `half_close` lets `nc` replay a capture, and keeps a delivery whose sender has stopped waiting.
    http.timer(TokioTimer::new())
        .max_headers(MAX_HEADERS)
        .half_close(true);
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Running out of file descriptors is temporary, so it must not end the server.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let receiver = receiver.clone();
        let service = service_fn(move |request| {
            let response = receiver.clone().respond(request);
            // A delivery that could not be shown must not be acknowledged.
            async {
                Ok::<_, Infallible>(
                    response
                        .await
                        .unwrap_or_else(|error| terminal::fail(&error)),
                )
            }
        });
        let connection = http.serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async {
            if let Some(error) = connection.await.err().filter(hyper::Error::is_parse) {
                let line =
                    format!("refused: not an HTTP/1 request ({error}); is the sender using https?");
                terminal::print([line]).unwrap_or_else(|error| terminal::fail(&error));
            }
        });
    }
}
