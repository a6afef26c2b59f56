//! On generated URLs and forms, every signature that Twilio's npm package accepts passes here too.

use fastrand::Rng;
use http::Request;
use serde::Serialize;
use tower_webhook::{Verifier, senders};

use crate::Peer;

const KEY: &str = "auth token";
const ORIGINS: &[&str] = &["https://", "http://", "https://user:secret@"];
const HOSTS: &[&str] = &["example.com", "Example.COM", "127.0.0.1", "[::1]"];
const PORTS: &[&str] = &["", "", ":443", ":80", ":8443"];
const PATHS: &[&str] = &[
    "", "/", "/sms", "/a/b/", "/it's", "/a%20b+c", "/{id}", "/a:b@c", "//a",
];
const NAMES: &[&str] = &[
    "a",
    "a",
    "b",
    "B",
    "0",
    "2",
    "10",
    "01",
    "4294967295",
    "a+b",
    "a%20b",
    "a[]",
    "it's",
    "%C3%A9",
    "%EF%BD%A1",
    "%F0%9F%A6%80",
    "",
];
const VALUES: &[&str] = &[
    "",
    "=",
    "=1",
    "=2",
    "='",
    "=%27",
    "=+",
    "=%20",
    "=%2B",
    "=%2b",
    "=a=b",
    "=/?:@,;",
    "=(*)!~",
    "=%7E",
    "=%C3%A9",
    "=%EF%BD%A1",
    "=%F0%9F%A6%80",
    "=100%",
    "={|}",
];
const SETTINGS: &[Option<&str>] = &[
    None,
    None,
    Some(""),
    Some("key=k"),
    Some("key=k,algorithm="),
    Some("algorithm=HMAC_SHA1"),
    Some("key=k, algorithm = hmac_sha256"),
    Some("algorithm=,algorithm=HMAC_SHA256,algorithm=HMAC_SHA1"),
];

#[derive(Debug, Serialize)]
struct Case {
    key: &'static str,
    url: String,
    form: String,
    settings: Option<&'static str>,
    origin: String,
    path: &'static str,
    /// With its `?`.
    query: String,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    *rng.choice(choices).unwrap()
}

fn fields(rng: &mut Rng) -> String {
    let fields = (0..rng.usize(..5)).map(|_| [NAMES, VALUES].map(|it| pick(rng, it)).concat());
    fields.collect::<Vec<_>>().join("&")
}

fn generate(rng: &mut Rng) -> Case {
    let origin = [ORIGINS, HOSTS, PORTS].map(|it| pick(rng, it)).concat();
    let path = pick(rng, PATHS);
    let query = match rng.u8(..5) {
        0 => String::new(),
        _ => format!("?{}", fields(rng)),
    };
    Case {
        key: KEY,
        url: format!("{origin}{path}{query}"),
        form: fields(rng),
        settings: pick(rng, SETTINGS),
        origin,
        path,
        query,
    }
}

fn passes(verifier: &Verifier, case: &Case, signature: &str, form: &str) -> bool {
    let path = if case.path.is_empty() { "/" } else { case.path };
    let target = http::Uri::builder().path_and_query(format!("{path}{}", case.query));
    let mut request = Request::post(target.build().unwrap())
        .header("content-type", "application/x-www-form-urlencoded")
        .header("x-twilio-signature", signature);
    if let Some(settings) = case.settings {
        request = request.header("x-twilio-webhooks-signature-settings", settings);
    }
    let (request, ()) = request.body(()).unwrap().into_parts();
    verifier.verify_request(&request, form).is_ok()
}

#[test]
#[ignore = "needs Node.js and the packages in tests/interop/package.json"]
fn we_accept_what_its_sdk_accepts() {
    let mut rng = Rng::with_seed(11);
    let cases: Vec<_> = (0..2000).map(|_| generate(&mut rng)).collect();
    let accepted = Peer::Npm.run_script("twilio_urls", serde_json::to_value(&cases).unwrap());
    let accepted: Vec<Vec<String>> = serde_json::from_value(accepted).unwrap();
    assert_eq!(accepted.len(), cases.len());

    let mut refused = Vec::new();
    for (case, signatures) in cases.iter().zip(accepted) {
        assert!(signatures.len() >= 2, "{case:?}");
        for scheme in [
            senders::twilio().public_url(&format!("{}{}", case.origin, case.path)),
            senders::twilio().public_base_url(&case.origin),
        ] {
            let verifier = Verifier::for_scheme(scheme, [KEY]).unwrap();
            if !signatures
                .iter()
                .all(|it| passes(&verifier, case, it, &case.form))
            {
                refused.push((&case.url, &case.form));
            }
            let changed = format!("{}&To=1", case.form);
            assert!(
                !passes(&verifier, case, &signatures[0], &changed),
                "{case:?}"
            );
        }
    }
    refused.sort_by_key(|(url, form)| url.len() + form.len());
    assert!(
        refused.is_empty(),
        "{} refused, such as {:?}",
        refused.len(),
        &refused[..refused.len().min(20)]
    );
}
