//! `WEBHOOK_SECRET=whsec_… cargo run --example tenants`
//!
//! A key per tenant. `WEBHOOK_SECRET` is the key of the tenant `default`, at `POST /webhooks`. Each
//! `WEBHOOK_SECRET_<NAME>` adds a tenant at `POST /webhooks/<name>`.

mod common;

use std::{collections::HashMap, convert::Infallible, env, sync::Arc};

use axum::{Extension, Router, http::StatusCode, routing::post};
use tower_webhook::{Tenant, Verified, Verifier, VerifyWebhookLayer, scheme::Scheme};

/// Stands in for a database.
struct Tenants(HashMap<String, Tenant>);

impl Tenants {
    fn from_env() -> Self {
        let variables = env::vars_os().filter_map(|(variable, _)| variable.into_string().ok());
        let named = variables.filter_map(|variable| {
            Some((
                variable.strip_prefix("WEBHOOK_SECRET_")?.to_lowercase(),
                variable,
            ))
        });
        let tenants = named
            .chain([("default".to_owned(), "WEBHOOK_SECRET".to_owned())])
            .map(|(name, variable)| {
                // Checking a key before it is stored spares the tenant a 503 on each delivery.
                let tenant = common::from_secret(&variable, |secret| {
                    Verifier::new(secret).map(|_| Tenant::new(&name, [secret]))
                });
                (name, tenant)
            });
        Self(tenants.collect())
    }

    async fn find(&self, name: &str) -> Result<Option<Tenant>, Infallible> {
        Ok(self.0.get(name).cloned())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tenants = Arc::new(Tenants::from_env());
    let verifier = Verifier::per_tenant(Scheme::standard(), move |request| {
        let name = request
            .uri
            .path()
            .strip_prefix("/webhooks/")
            .unwrap_or("default")
            .to_owned();
        let tenants = tenants.clone();
        async move { tenants.find(&name).await }
    })?;
    let app = Router::new()
        .route("/webhooks", post(receive))
        .route("/webhooks/{tenant}", post(receive))
        .route_layer(VerifyWebhookLayer::new(verifier));
    Ok(axum::serve(common::listen().await, app).await?)
}

async fn receive(Extension(verified): Extension<Verified>) -> StatusCode {
    tracing::info!(tenant = verified.tenant(), id = verified.id(), "received");
    StatusCode::NO_CONTENT
}
