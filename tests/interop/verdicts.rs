//! Senders' packages that only verify: each accepts our signer's delivery, and refuses it once changed.

use std::{collections::HashMap, time::SystemTime};

use http::Request;
use serde_json::json;
use tower_webhook::{Signer, Verifier, senders};

use crate::{
    EVENT, ORIGIN, Peer,
    support::presets::{configured, key_pair},
};

/// The signed part to change: the character after the last place where this text stands.
#[derive(Clone, Copy)]
enum Tamper {
    Body(&'static str),
    Target(&'static str),
    /// The signature of the JWT in `Authorization`.
    Token,
}

const ANY_BODY: Tamper = Tamper::Body("evt_");
const TARGET: &str = "/hooks/in?data.id=17&q=a%20b+c";

fn changed(text: &str, marker: &str) -> String {
    let place = text.rfind(marker).expect(marker) + marker.len();
    let other = if text[place..].starts_with('2') {
        "3"
    } else {
        "2"
    };
    [&text[..place], other, &text[place + 1..]].concat()
}

fn judge(peer: Peer, cases: &[(&str, &'static str, Tamper)]) {
    let mut jobs = Vec::new();
    for &(id, event, tamper) in cases {
        let scheme = configured(senders::by_id(id).unwrap());
        let (private, public) = if scheme.summary().algorithm.uses_public_key() {
            let pair = key_pair(&scheme);
            (pair.private_key().to_owned(), pair.public_key().to_owned())
        } else {
            // Contentful wants 64 characters, and Adyen hex.
            let secret = "0123456789abcdef".repeat(4);
            (secret.clone(), secret)
        };
        let signer = Signer::for_scheme(scheme.clone(), [&*private]).unwrap();
        let verifier = Verifier::for_scheme(scheme, [&*public]).unwrap();
        let request = Request::post(TARGET).body(event).unwrap();
        let request = signer.sign_delivery(request, "msg_1", SystemTime::now());
        let (mut head, body) = request.unwrap().into_parts();
        let mut body = String::from_utf8(body.into()).unwrap();

        for is_genuine in [true, false] {
            match tamper {
                _ if is_genuine => {}
                Tamper::Body(marker) => body = changed(&body, marker),
                Tamper::Target(marker) => head.uri = changed(TARGET, marker).parse().unwrap(),
                Tamper::Token => {
                    let token = changed(head.headers["authorization"].to_str().unwrap(), ".");
                    head.headers.insert("authorization", token.parse().unwrap());
                }
            }
            assert_eq!(
                verifier.verify_request(&head, &body).is_ok(),
                is_genuine,
                "{id}"
            );
            let headers = head.headers.iter();
            let headers: HashMap<_, _> = headers
                .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
                .collect();
            let target = head.uri.to_string();
            jobs.push(json!({"sdk": id, "key": public, "origin": ORIGIN, "target": target, "headers": headers, "body": body}));
        }
    }

    let verdicts: Vec<String> =
        serde_json::from_value(peer.run_script("verdicts", jobs.into())).unwrap();
    assert_eq!(verdicts.len(), 2 * cases.len());
    let verdicts: Vec<_> = cases
        .iter()
        .map(|case| case.0)
        .zip(verdicts.chunks(2))
        .collect();
    println!("{verdicts:?}");
    let wrong: Vec<_> = verdicts
        .iter()
        .filter(|(_, pair)| pair[0] != "ok" || pair[1] == "ok")
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
#[ignore = "needs Node.js and the packages in tests/interop/package.json"]
fn npm() {
    let adyen = r#"{"merchantAccountCode":"shop","merchantReference":"Zoë:1","amount":{"value":100,"currency":"EUR"},"eventCode":"AUTHORISATION","success":"true"}"#;
    let apple = r#"{"notificationType":"TEST","version":"2.0"}"#;
    let braintree = "<notification><timestamp type=\"datetime\">2027-01-01T00:00:00Z</timestamp><kind>check</kind><subject><check type=\"boolean\">true</check></subject></notification>";
    let sns_sha1 =
        r#"{"Type":"Notification","Subject":"Zoë","Message":"evt_1\n","SignatureVersion":"1"}"#;
    let sns_subscribe = r#"{"Type":"SubscriptionConfirmation","Token":"t","SubscribeURL":"https://sns.eu-west-1.amazonaws.com/?Token=t"}"#;
    judge(
        Peer::Npm,
        &[
            ("adyen", adyen, Tamper::Body(r#""value":"#)),
            ("adyen_header", EVENT, ANY_BODY),
            ("app_store", apple, Tamper::Body(".")),
            ("box", EVENT, ANY_BODY),
            ("braintree", braintree, Tamper::Body("bt_payload=")),
            ("coinbase_commerce", EVENT, ANY_BODY),
            ("contentful", EVENT, ANY_BODY),
            ("contentful", EVENT, Tamper::Target("q=")),
            ("elevenlabs", EVENT, ANY_BODY),
            ("gocardless", r#"{"events":[{"id":"evt_1"}]}"#, ANY_BODY),
            ("google_pubsub", EVENT, Tamper::Token),
            ("livekit", EVENT, ANY_BODY),
            ("mercadopago", EVENT, Tamper::Target("data.id=")),
            ("orb", EVENT, ANY_BODY),
            ("pusher", EVENT, ANY_BODY),
            ("qstash", EVENT, ANY_BODY),
            ("qstash", EVENT, Tamper::Target("q=")),
            ("sns", EVENT, ANY_BODY),
            ("sns", sns_sha1, ANY_BODY),
            ("sns", sns_subscribe, Tamper::Body(r#""Token":""#)),
            ("vonage", EVENT, Tamper::Token),
        ],
    );
}

#[test]
#[ignore = "needs Python (python3 or $PYTHON) and the packages in tests/interop/requirements.txt"]
fn pypi() {
    judge(
        Peer::PyPi,
        &[
            ("mailgun", EVENT, Tamper::Body(r#""token":""#)),
            ("mollie", EVENT, ANY_BODY),
            ("paypal", EVENT, ANY_BODY),
        ],
    );
}
