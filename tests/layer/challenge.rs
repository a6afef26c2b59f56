//! Standard Webhooks' endpoint verification.

use http::Request;
use tower_webhook::{Key, Signer, Verifier, VerifyWebhookLayer, limits::MAX_FIELD_LEN};

use crate::support::*;

const CHALLENGE: &str = "0njH7N3kV5eXPB+/eh+eoA2Ahvz2JgNp0iC/BLOl6yM=";

/// The status, and the response to the challenge or else the reason.
async fn ask(
    keys: impl IntoIterator<Item = Key>,
    signed_with: Option<Key>,
    challenge: &str,
) -> (u16, String) {
    let request = signed_with.map_or_else(Request::default, |key| {
        signed_by(&Signer::new(key).unwrap(), "/", "{}")
    });
    let layer = VerifyWebhookLayer::new(Verifier::with_keys(keys).unwrap());
    let response = send(&layer, with_header(request, "webhook-challenge", challenge)).await;
    assert_eq!(handled(&response).is_some(), challenge.is_empty());
    let (status, text) = status_and_text(&response);
    (
        status,
        response
            .headers()
            .get("webhook-challenge-response")
            .map_or(text, |value| value.to_str().unwrap())
            .to_owned(),
    )
}

#[tokio::test]
async fn the_newest_key_answers_signed_or_not() {
    let keys = ["whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", SECRET].map(Key::new);
    for signed_with in [None, Some(Key::new(SECRET)), Some(Key::new(OTHER_SECRET))] {
        let answer = ask(keys.clone(), signed_with, CHALLENGE).await;
        assert_eq!(
            answer,
            (
                204,
                "v1,2WoO4Z1kjgoudcvk4PX/8LDD6FNJDEUHMtYqZpNx/FA=".into()
            )
        );
    }
}

#[cfg(feature = "ed25519")]
#[tokio::test]
async fn a_v2a_key_answers_and_a_v1a_key_cannot() {
    let pair = Signer::generate_key_pair(&tower_webhook::scheme::Scheme::standard()).unwrap();
    let v1a = Key::v1a(pair.public_key());
    let v2a = Key::v2a(
        "whpk_uWKK13PfwqyOgrqT0OrWKcS2uVD7e89+oUKnkoPjx7w=",
        "ep_2fVZdC8Kx9TR4ZoCqHWt3NnLgRb",
    );
    assert_eq!(
        ask([v1a.clone(), v2a], None, CHALLENGE).await,
        (
            204,
            "v2a,t0RDFhzk7OtVzgvMsjuXnodSWuby2BVX+zPqw2/ksUk=".into()
        )
    );
    assert_eq!(
        ask([v1a], Some(Key::v1a(pair.private_key())), CHALLENGE).await,
        (400, "invalid_handshake".into())
    );
}

#[tokio::test]
async fn a_key_that_may_be_a_password_answers_only_a_verified_request() {
    let password = || Key::raw("hunter2");
    assert_eq!(
        ask([password(), SECRET.into()], None, CHALLENGE).await,
        (400, "missing_headers".into())
    );
    assert_eq!(
        ask([password()], Some(SECRET.into()), CHALLENGE).await,
        (400, "no_matching_signature".into())
    );
    assert_eq!(ask([password()], Some(password()), CHALLENGE).await.0, 204);
}

#[cfg(feature = "senders")]
#[tokio::test]
async fn text_secrets_of_presets_count_as_passwords() {
    for scheme in [
        tower_webhook::senders::polar(),
        tower_webhook::senders::openai(),
    ] {
        let layer = VerifyWebhookLayer::new(
            Verifier::for_scheme(scheme, ["correcthorsebatterystaple123"]).unwrap(),
        );
        assert_eq!(
            send(
                &layer,
                with_header(Request::new(String::new()), "webhook-challenge", CHALLENGE)
            )
            .await
            .status(),
            400
        );
    }
}

#[tokio::test]
async fn a_challenge_is_neither_empty_nor_huge() {
    let of_len = async |len| {
        ask([SECRET.into()], Some(SECRET.into()), &"x".repeat(len))
            .await
            .0
    };
    assert_eq!(
        [
            of_len(0).await,
            of_len(MAX_FIELD_LEN).await,
            of_len(MAX_FIELD_LEN + 1).await
        ],
        [200, 204, 400]
    );
}

#[tokio::test]
async fn a_secret_without_its_prefix_counts_as_a_password() {
    assert_eq!(
        ask(["correcthorsebatterystaple123".into()], None, CHALLENGE)
            .await
            .0,
        400
    );
}

#[tokio::test]
async fn a_challenge_is_held_to_the_cap() {
    assert_eq!(
        send(
            &layer().max_body_size(1),
            with_header(signed("{}"), "webhook-challenge", CHALLENGE)
        )
        .await
        .status(),
        413
    );
}

#[cfg(feature = "senders")]
#[tokio::test]
async fn polar_is_answered_with_the_form_of_its_secret_that_it_signed_with() {
    let layer = VerifyWebhookLayer::new(
        Verifier::for_scheme(tower_webhook::senders::polar(), [SECRET]).unwrap(),
    );
    for key in [Key::new(SECRET), Key::raw(SECRET)] {
        let request = signed_by(&Signer::new(key.clone()).unwrap(), "/", "{}");
        let response = send(&layer, with_header(request, "webhook-challenge", CHALLENGE)).await;
        assert_eq!(
            response.headers()["webhook-challenge-response"],
            ask([key.clone()], Some(key), CHALLENGE).await.1
        );
    }
}

#[tokio::test]
async fn an_unsigned_challenge_must_arrive_whole() {
    use crate::support::body::{in_frames, stalling_after, streamed};

    let layer = layer()
        .max_body_size(4)
        .deadline(std::time::Duration::from_millis(50));
    let cut_off = streamed(futures_util::stream::iter([
        Ok("{".into()),
        Err(std::io::Error::other("reset")),
    ]));
    for (body, declared, status) in [
        (in_frames("1234", 1), "4", 204),
        (in_frames("12345", 1), "", 400),
        (in_frames("", 1), "1000", 400),
        (cut_off, "2", 400),
        (stalling_after("{"), "2", 400),
    ] {
        let request = with_header(Request::new(body), "webhook-challenge", CHALLENGE);
        let response = send(&layer, with_header(request, "content-length", declared)).await;
        assert_eq!(response.status(), status, "{declared}");
    }
}
