use tower_webhook::{Signer, Verifier};

use crate::{NOW, support::*};

#[test]
fn generated_secrets_are_standard_and_differ() {
    let [first, second] = [(); 2].map(|()| Signer::generate_secret().unwrap());
    assert_ne!(first, second);
    assert!(first.starts_with("whsec_") && first.len() == 6 + 44);
    assert!(Verifier::new(first).is_ok());
}

#[test]
fn an_id_that_a_receiver_would_refuse_is_not_signed() {
    for id in [
        "",
        " padded",
        "line\nbreak",
        "a.1800000000",
        &"x".repeat(5000),
    ] {
        assert!(
            signer()
                .sign(id, at(NOW), "")
                .unwrap_err()
                .to_string()
                .starts_with("the id"),
            "{id:?}"
        );
    }
}

#[test]
fn the_official_crate_accepts_our_signature_and_we_its() {
    let official = standardwebhooks::Webhook::new(SECRET).unwrap();
    let headers = signer()
        .sign("msg_1", std::time::SystemTime::now(), "{}")
        .unwrap();
    official.verify(b"{}", &headers).unwrap();
    assert_eq!(
        signer().sign("msg_1", at(NOW), "{}").unwrap()["webhook-signature"],
        official.sign("msg_1", NOW as i64, b"{}").unwrap()
    );
}

#[cfg(feature = "senders")]
#[test]
fn a_delivery_gets_the_content_type_that_its_sender_would_send() {
    use tower_webhook::senders;

    let content_type = |scheme, request: http::request::Builder, body: &'static str| {
        let signer = presets::ends_of(scheme).0;
        let request = signer
            .sign_delivery(request.body(body).unwrap(), "1", at(1))
            .unwrap();
        request
            .headers()
            .get("content-type")
            .map(|it| it.to_str().unwrap().to_owned())
    };
    let (post, form) = (
        || http::Request::post("/"),
        "application/x-www-form-urlencoded",
    );
    for scheme in senders::all() {
        let expected = match scheme.id() {
            "braintree" => form,
            "sns" => "text/plain; charset=UTF-8",
            _ => "application/json",
        };
        assert_eq!(content_type(scheme, post(), "{}").unwrap(), expected);
    }
    assert_eq!(
        content_type(senders::slack(), post(), "command=%2Fgo").unwrap(),
        form
    );
    assert_eq!(content_type(senders::github(), post(), ""), None);
    let own = post().header("content-type", "text/xml");
    assert_eq!(
        content_type(senders::github(), own, "{}").unwrap(),
        "text/xml"
    );
}
