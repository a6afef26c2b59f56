//! Start-up that the example servers share.

#![allow(dead_code, reason = "each example uses a part of it")]

use std::{
    env,
    fmt::Display,
    io::{self, IsTerminal},
    process,
    time::Duration,
};

use futures_util::FutureExt;
use tokio::net::TcpListener;
use tower_webhook::{ConfigError, Verifier};

/// Builds something from the secret in `variable`, or exits and says why not.
pub(crate) fn from_secret<T>(
    variable: &str,
    build: impl FnOnce(&str) -> Result<T, ConfigError>,
) -> T {
    let Ok(secret) = env::var(variable) else {
        exit(format!("set {variable} to the endpoint's signing secret"));
    };
    build(&secret).unwrap_or_else(|error| exit(format!("{variable}: {error}")))
}

pub(crate) fn verifier() -> Verifier {
    from_secret("WEBHOOK_SECRET", |secret| Verifier::new(secret))
}

pub(crate) fn address() -> String {
    env::var("ADDR").unwrap_or_else(|_| "127.0.0.1:3000".to_owned())
}

/// Binds `ADDR`, and sends the log to standard error.
pub(crate) async fn listen() -> TcpListener {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .init();
    let address = address();
    let bound = TcpListener::bind(&address)
        .await
        .and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) =
        bound.unwrap_or_else(|error| exit(format!("cannot listen on {address}: {error}")));
    eprintln!("listening on http://{address}");
    listener
}

pub(crate) fn exit(message: impl Display) -> ! {
    eprintln!("error: {message}");
    process::exit(2)
}

/// Serves until `stop`, and then for at most 10 s, since a half-sent request would never end.
pub(crate) async fn serve_until(
    app: axum::Router,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let stop = stop.shared();
    let server = axum::serve(listen().await, app).with_graceful_shutdown(stop.clone());
    tokio::select! {
        served = server => served,
        () = stop.then(|()| tokio::time::sleep(Duration::from_secs(10))) => Ok(()),
    }
}

/// Resolves on SIGTERM or Ctrl-C. SIGTERM is caught from this call on, not from the first poll.
pub(crate) fn shutdown_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    })
}
