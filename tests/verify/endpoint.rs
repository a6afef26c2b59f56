//! Layers that are made from configuration.

use std::time::{Duration, SystemTime};

use tower_webhook::{
    Signer, VerifyWebhookLayer,
    senders::{self, Endpoint},
};

use crate::support::*;

fn layer_of(toml: &str) -> Result<VerifyWebhookLayer, String> {
    let endpoint: Endpoint = toml::from_str(toml).unwrap();
    assert!(!format!("{endpoint:?}").contains("hunter"));
    endpoint.layer().map_err(|error| error.to_string())
}

#[tokio::test]
async fn each_field_takes_effect() {
    // Cargo sets this variable for a test.
    let layer = layer_of(
        r#"
        sender = " HubSpot "
        secrets = ["new", { env = "CARGO_PKG_NAME", name = "old" }]
        public_url = "https://example.com/in"
        tolerance = "1h 30m"
        max_body_size = 10
        "#,
    );
    let (layer, scheme) = (
        layer.unwrap(),
        senders::hubspot().public_url("https://example.com/in"),
    );
    let signer = Signer::for_scheme(scheme, ["tower-webhook"]).unwrap();
    for (body, minutes, expected) in [
        ("{}", 89, "old"),
        ("{}", 91, "timestamp_too_old"),
        (r#"{"a":"1234"}"#, 0, "body_too_large"),
    ] {
        let time = SystemTime::now() - Duration::from_mins(minutes);
        let request = signer.sign_delivery(http::Request::post("/").body(body).unwrap(), "", time);
        let response = send(&layer, request.unwrap().map(http_body_util::Full::new)).await;
        let key = handled(&response).and_then(|verified| verified.key_name());
        assert_eq!(key.unwrap_or(status_and_text(&response).1), expected);
    }
}

#[test]
fn an_error_names_its_field_and_shows_no_secret() {
    for (toml, start) in [
        ("secrets = 'hunter2'", "sender: it is missing"),
        (
            "sender = 'hunter2'",
            "sender: no preset has this id; the ids are standard,",
        ),
        ("sender = 'github'", "secrets: it is missing"),
        (
            "sender = 'github'\nsecret = 'hunter2'",
            "secret: no such field",
        ),
        (
            "sender = 'github'\nsecrets = []",
            "secrets: the list of keys is empty",
        ),
        (
            "sender = 'github'\nsecrets = 2222",
            "secrets: it must be text",
        ),
        (
            "sender = 'github'\nsecrets = { env = 'NO_SUCH' }",
            "secrets: env: the variable NO_SUCH is not set",
        ),
        (
            "sender = 'github'\nsecrets = { env = 'hunter2' }",
            "secrets: env: the variable of this name",
        ),
        (
            "sender = 'github'\nsecrets = { name = 'a' }",
            "secrets: a secret's table needs",
        ),
        (
            "sender = 'github'\nsecrets = { hunter2 = 'a' }",
            "secrets: a secret's table takes only",
        ),
        (
            "sender = 'github'\nsecrets = 'a'\ntolerance = 5",
            "tolerance: this sender signs no time",
        ),
        (
            "sender = 'stripe'\npublic_url = 'https://a.example'",
            "public_url: this sender signs no URL",
        ),
        (
            "sender = 'twilio'\npublic_url = 'https://a.example'\npublic_base_url = 'https://a.example'",
            "public_base_url: this sender signs no URL, or it is set twice",
        ),
        (
            "sender = 'stripe'\nsecrets = 'whsec_a, whsec_hunter2'",
            "secrets: the text holds several",
        ),
        (
            "sender = 'svix'\nsecrets = ['whsec_hunter2']",
            "secrets: the key is too short",
        ),
        (
            "sender = 'twilio'\nsecrets = 'hunter2'",
            "public_url: twilio signs the public URL",
        ),
        (
            "sender = 'twilio'\npublic_base_url = 'hunter2'",
            "public_base_url: the public URL must be",
        ),
        (
            "sender = 'livekit'\nsecrets = 'hunter2'",
            "settings: livekit needs the setting api_key",
        ),
        (
            "sender = 'meta'\nsettings.token = 'hunter2'",
            "settings: token: no such field",
        ),
        (
            "sender = 'meta'\nsettings.verify_token = ''",
            "settings: verify_token: the setting",
        ),
        (
            "sender = 'stripe'\nsecrets = 'a'\ntolerance = -5",
            "tolerance: it must be",
        ),
        (
            "sender = 'stripe'\nsecrets = 'a'\nmax_body_size = 'big'",
            "max_body_size: it must be",
        ),
    ] {
        let error = layer_of(toml).unwrap_err();
        assert!(error.starts_with(start), "{error}");
        assert!(
            !error.contains("hunter2") && !error.contains("2222"),
            "{error}"
        );
    }
}

/// Run with few features too, as `.ci/run` does.
#[test]
fn a_preset_whose_feature_is_off_is_no_typo() {
    let table = include_str!("../../docs/presets.md").replace('`', "");
    let rows = table.lines().filter(|line| line.starts_with('|')).skip(2);
    for row in rows {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let error = layer_of(&format!("sender = '{}'", cells[1]))
            .err()
            .unwrap_or_default();
        let needs = format!(
            "sender: {} needs tower-webhook's feature `{}`",
            cells[1], cells[2]
        );
        assert_eq!(
            error == needs,
            senders::by_id(cells[1]).is_none(),
            "{error}"
        );
    }
}

#[cfg(feature = "app_store")]
#[test]
fn a_published_key_need_not_be_given() {
    let settings = "{ bundle_id = 'a', environment = 'Production', app_apple_id = 7 }";
    assert!(layer_of(&format!("sender = 'app_store'\nsettings = {settings}")).is_ok());
}
