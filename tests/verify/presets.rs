//! What holds for every preset, and what is particular to some.

use std::time::Duration;

use fastrand::Rng;
use http::{Method, Request};
use tower_webhook::{
    Key, Signer, Verifier,
    scheme::{ConfigErrorKind, Coverage, EventKey},
    senders,
};

use crate::{
    NOW,
    properties::{junk, mutate},
    support::{presets::*, *},
    verdict,
};

#[test]
fn what_we_sign_verifies_and_a_change_to_any_signed_part_is_refused() {
    let mut rng = Rng::with_seed(3);
    for scheme in senders::all() {
        let (id, summary) = (scheme.id().to_owned(), scheme.summary());
        let (stranger, _) = ends_of(scheme.clone());
        let (signer, verifier) = ends_of(scheme);
        let verifier = verifier.clock(|| at(NOW));
        for _ in 0..if summary.algorithm.uses_public_key() {
            4
        } else {
            40
        } {
            let event = event(at(NOW), &rng.u128(..).to_string());
            let sign = |signer: &Signer| {
                let request = Request::post("/in?n=1&data.id=1")
                    .body(event.clone())
                    .unwrap();
                signer
                    .sign_delivery(request, "msg_1", at(NOW))
                    .unwrap()
                    .into_parts()
            };
            let ((request, body), (forged, forged_body)) = (sign(&signer), sign(&stranger));
            let passes = |request: &_| verifier.verify_request(request, &body).is_ok();
            let coverage = verifier
                .verify_request(&request, &body)
                .expect(&id)
                .coverage();
            assert!(coverage == summary.coverage || id == "twilio", "{id}");
            assert!(
                verifier.verify_request(&forged, forged_body).is_err(),
                "{id}"
            );

            if matches!(coverage, Coverage::Body | Coverage::Checksum) {
                assert!(
                    verifier
                        .verify_request(&request, mutate(&mut rng, &body))
                        .is_err(),
                    "{id}"
                );
            }
            let text = str::from_utf8(&body).unwrap();
            for marker in signed_fields(&id) {
                // The second character of the field's value.
                let place = text.find(marker).expect(marker) + marker.len() + 1;
                let mut changed = body.to_vec();
                changed[place] = rng
                    .choice(
                        (b'1'..=b'9')
                            .filter(|it| *it != body[place])
                            .collect::<Vec<_>>(),
                    )
                    .unwrap();
                assert!(
                    verifier.verify_request(&request, changed).is_err(),
                    "{id}: {marker}"
                );
            }

            let signed_headers = [
                summary.signature_header.as_ref(),
                summary
                    .id_header
                    .as_ref()
                    .filter(|_| summary.signs.contains("{id}") || id == "contentful"),
                summary
                    .timestamp_header
                    .as_ref()
                    .filter(|_| summary.signs.contains("{timestamp}")),
            ];
            for name in signed_headers.into_iter().flatten() {
                for value in [
                    mutate(&mut rng, request.headers[name].as_bytes())
                        .try_into()
                        .unwrap(),
                    junk(&mut rng),
                ] {
                    let mut changed = request.clone();
                    changed.headers.insert(name, value);
                    assert_eq!(
                        passes(&changed),
                        changed.headers == request.headers,
                        "{id}: {:?}",
                        changed.headers
                    );
                }
            }
            let mut changed = request.clone();
            changed.uri = request.uri.to_string().replace("=1", "=2").parse().unwrap();
            assert_eq!(
                passes(&changed),
                !summary.signs_url && !summary.signs.contains("query"),
                "{id}"
            );
            let mut changed = request.clone();
            changed.method = Method::PUT;
            assert_eq!(
                passes(&changed),
                !summary.signs.contains("{method}"),
                "{id}"
            );
        }
    }
}

/// What stands before each signed value, in the body of a preset that puts its signature there.
fn signed_fields(id: &str) -> &'static [&'static str] {
    match id {
        "adyen" => &[r#""pspReference":""#, r#""hmacSignature":""#],
        "app_store" => &[r#""signedPayload":""#, ".eyJ"],
        "braintree" => &["bt_payload=", "%7C"],
        "mailgun" => &[
            r#""token":""#,
            r#""timestamp":"1800000"#,
            r#""signature":""#,
        ],
        "microsoft_graph" => &[r#""clientState":""#],
        "zulip" => &[r#""token":""#],
        "sns" => &[
            r#""Message":"{\"t"#,
            r#""MessageId":""#,
            r#""Timestamp":"2027-01-15T08:00:"#,
            r#""TopicArn":""#,
            r#""Signature":""#,
        ],
        _ => &[],
    }
}

#[test]
fn a_signed_time_is_bounded_both_ways() {
    for scheme in senders::all() {
        let Some(tolerance) = scheme.summary().tolerance else {
            continue;
        };
        let (id, seconds) = (scheme.id().to_owned(), tolerance.as_secs());
        let lifetime = match &*id {
            "google_pubsub" => 3600,
            "livekit" | "qstash" => 300,
            _ => 0,
        };
        let (signer, verifier) = ends_of(scheme);
        let request = Request::post("/").body(event(at(NOW), "")).unwrap();
        let (request, body) = signer
            .sign_delivery(request, "msg_1", at(NOW))
            .unwrap()
            .into_parts();
        let verify_at = |now| {
            verifier
                .clone()
                .clock(move || at(now))
                .verify_request(&request, &body)
        };
        let verified = verify_at(NOW).unwrap();
        assert_eq!(
            (verified.timestamp(), verified.timestamp_is_signed()),
            (Some(at(NOW)), true),
            "{id}"
        );
        let clocks = [
            NOW - seconds - 1,
            NOW - seconds,
            NOW + lifetime + seconds,
            NOW + lifetime + seconds + 1,
        ];
        assert_eq!(
            clocks.map(|now| verdict(verify_at(now))),
            ["timestamp_too_new", "ok", "ok", "timestamp_too_old"],
            "{id}"
        );
    }
}

#[test]
fn a_late_attempt_that_keeps_the_first_ones_time_passes() {
    for (id, minutes) in [
        ("elevenlabs", 41),
        ("mailgun", 10 + 10 + 15 + 30 + 60 + 120 + 240),
        ("sns", 8 * 60),
        ("tailscale", 24 * 60),
    ] {
        let Some(scheme) = senders::by_id(id) else {
            continue;
        };
        let (signer, verifier) = ends_of(scheme);
        let request = signer
            .sign_delivery(Request::new("{}"), "msg_1", at(NOW))
            .unwrap();
        let outcome = verifier.verify_at(request.headers(), request.body(), at(NOW + minutes * 60));
        assert_eq!(verdict(outcome), "ok", "{id}");
    }
}

#[test]
fn milliseconds_count_where_the_sender_gives_them() {
    let (signer, verifier) = ends_of(senders::workos());
    let headers = signer
        .sign("", at(NOW) + Duration::from_millis(500), "")
        .unwrap();
    let check = |millis| {
        verdict(verifier.verify_at(&headers, "", at(NOW + 180) + Duration::from_millis(millis)))
    };
    assert_eq!([check(500), check(501)], ["ok", "timestamp_too_old"]);
}

#[test]
fn statuses_are_the_senders() {
    for scheme in senders::all() {
        let status = match scheme.id() {
            "discord" | "xero" | "shopify" => 401,
            "vonage" => 503,
            _ => 400,
        };
        assert_eq!(
            ends_of(scheme)
                .1
                .verify(&Default::default(), "")
                .unwrap_err()
                .status(),
            status
        );
    }
}

#[test]
fn no_preset_takes_an_empty_or_misplaced_key() {
    for scheme in senders::all().map(configured) {
        for key in [
            "",
            "\n",
            "whsec_",
            "\0\0",
            "whsk_WMn3YIlckBaF/sp83IEiqxgo5EhpOs63LPjej1hwyqQ=",
        ] {
            assert!(
                Verifier::for_scheme(scheme.clone(), [key]).is_err(),
                "{}: {key:?}",
                scheme.id()
            );
        }
        assert_eq!(
            Verifier::for_scheme(scheme.clone(), [""])
                .unwrap_err()
                .kind(),
            ConfigErrorKind::EmptyKey
        );
        let raw = Verifier::for_scheme(
            scheme.clone(),
            [Key::raw(if scheme.id() == "basic_auth" {
                "a:b"
            } else {
                "ab"
            })],
        )
        .map_err(|error| error.kind());
        assert_eq!(
            raw.err(),
            scheme
                .summary()
                .algorithm
                .uses_public_key()
                .then_some(ConfigErrorKind::WrongKindOfKey)
        );
    }
}

#[test]
fn secrets_become_the_keys_that_their_senders_use() {
    for (id, secret, key, index) in [
        ("github", "'half quoted", Key::raw("'half quoted"), 1),
        ("github", "from a file\r\n", Key::raw("from a file"), 1),
        (
            "woocommerce",
            "a&amp;b&lt;&#039;&amp;lt;",
            Key::raw("a&b<'&lt;"),
            1,
        ),
        (
            "supabase",
            &format!("v1,{OTHER_SECRET} | v1,{SECRET}"),
            Key::new(SECRET),
            1,
        ),
        ("polar", SECRET, Key::raw(SECRET), 1),
    ] {
        let scheme = senders::by_id(id).unwrap();
        let headers = Signer::for_scheme(scheme.clone(), [key])
            .unwrap()
            .sign("msg_1", at(NOW), "{}")
            .unwrap();
        let verifier =
            Verifier::for_scheme(scheme, [Key::raw("unused"), Key::new(secret)]).unwrap();
        assert_eq!(
            verifier
                .verify_at(&headers, "{}", at(NOW))
                .unwrap()
                .key_index(),
            index,
            "{id}"
        );
    }
}

#[test]
fn a_signer_lists_a_signature_for_each_key_where_the_sender_does() {
    for (id, lists) in [
        ("stripe", true),
        ("paddle", true),
        ("docusign", true),
        ("pagerduty", true),
        ("github", false),
    ] {
        let scheme = senders::by_id(id).unwrap();
        let headers = Signer::for_scheme(scheme.clone(), ["new", "old"])
            .unwrap()
            .sign("msg_1", at(NOW), "")
            .unwrap();
        let passes = |key| {
            Verifier::for_scheme(scheme.clone(), [key])
                .unwrap()
                .verify_at(&headers, "", at(NOW))
                .is_ok()
        };
        assert_eq!([passes("new"), passes("old")], [true, lists], "{id}");
    }
}

#[test]
fn timestamp_entries_must_agree() {
    let (signer, verifier) = ends_of(senders::stripe());
    let mut headers = signer.sign("", at(NOW), "").unwrap();
    headers.append("stripe-signature", "t=1800000001".parse().unwrap());
    assert_eq!(
        verdict(verifier.verify_at(&headers, "", at(NOW))),
        "invalid_headers"
    );
}

#[test]
fn an_id_in_the_body_is_the_top_level_one() {
    for (id, body, expected) in [
        (
            "stripe",
            r#"{"data":{"id":"in_1"},"id":"evt_\u0031"}"#,
            Some("evt_1"),
        ),
        ("slack", r#"{"event_id":"Ev1"}"#, Some("Ev1")),
        ("paddle", r#"{"event_id":-17}"#, Some("-17")),
        (
            "pagerduty",
            r#"{"id":"outer","event":{"id":"01AB"}}"#,
            Some("01AB"),
        ),
        (
            "paystack",
            r#"{"event":"transfer.reversed","data":{"reference":"r1"}}"#,
            Some("transfer.reversed:r1"),
        ),
        (
            "paystack",
            r#"{"event":"charge.dispute.remind","data":{"transaction":{"reference":"r1"}}}"#,
            None,
        ),
        ("stripe", r#"{"id":""}"#, None),
        ("stripe", r#"{"id":null}"#, None),
        ("slack", "command=%2Fdeploy", None),
    ] {
        let (signer, verifier) = ends_of(senders::by_id(id).unwrap());
        let request = signed_by(&signer, "/", body);
        assert_eq!(
            verifier
                .verify(request.headers(), body)
                .unwrap()
                .id_in(body.as_bytes())
                .as_deref(),
            expected
        );

        let response = futures_executor::block_on(send(
            &tower_webhook::VerifyWebhookLayer::new(verifier),
            request,
        ));
        let verified = handled(&response).unwrap();
        assert_eq!(
            (verified.id(), verified.id_is_signed()),
            (expected, expected.is_some()),
            "{body}"
        );
    }
}

#[test]
fn linears_time_is_the_top_level_one_wherever_it_stands() {
    let (signer, verifier) = ends_of(senders::linear());
    let padding = "x".repeat(300);
    for (body, expected) in [
        (r#"{"webhookTimestamp":FRESH,"a":"PADDING"}"#, "ok"),
        (
            r#"{"a":"PADDING","webhookTimestamp":FRESH,"webhookId":"1"}"#,
            "ok",
        ),
        (
            r#"{"webhookTimestamp":1,"data":{"a":1,"webhookTimestamp":FRESH}}"#,
            "timestamp_too_old",
        ),
        (
            r#"{"webhookTimestamp":1,"text":"x,\"webhookTimestamp\":FRESH"}"#,
            "timestamp_too_old",
        ),
        (
            r#"{"webhookTimestamp":1,"webhookTimestamp2":FRESH}"#,
            "timestamp_too_old",
        ),
        (
            r#"{"data":{"a":1,"webhookTimestamp":FRESH}}"#,
            "invalid_timestamp",
        ),
        (r#"{"webhookTimestamp":1.5}"#, "invalid_timestamp"),
    ] {
        let body = body
            .replace("FRESH", &format!("{NOW}000"))
            .replace("PADDING", &padding);
        let headers = signer.sign("msg_1", at(NOW), &body).unwrap();
        assert_eq!(
            verdict(verifier.verify_at(&headers, &body, at(NOW))),
            expected,
            "{body}"
        );
    }
}

#[test]
fn twitchs_time_cannot_be_taken_from_the_body() {
    let (signer, verifier) = ends_of(senders::twitch());
    let mut headers = signer
        .sign("id", at(0), r#"{"ends_at":"2027-01-15T08:00:00Z"}"#)
        .unwrap();
    headers.insert(
        "twitch-eventsub-message-id",
        r#"id1970-01-01T00:00:00Z{"ends_at":""#.parse().unwrap(),
    );
    headers.insert(
        "twitch-eventsub-message-timestamp",
        "2027-01-15T08:00:00Z".parse().unwrap(),
    );
    assert_eq!(
        verdict(verifier.verify_at(&headers, r#""}"#, at(NOW))),
        "invalid_headers"
    );
}

#[test]
fn a_preset_without_its_account_makes_no_verifier() {
    for scheme in senders::all() {
        let (_, key) = keys_for(&scheme);
        let needed = scheme
            .summary()
            .settings
            .into_iter()
            .find(|setting| setting.is_required);
        let is_bound = [
            "app_store",
            "braintree",
            "google_pubsub",
            "kick",
            "livekit",
            "paypal",
            "sns",
            "wise",
        ]
        .contains(&scheme.id());
        assert_eq!(needed.is_some(), is_bound);
        let Some(needed) = needed else { continue };
        let empty = [" ", " ,"].map(|it| configured(scheme.clone()).setting(needed.name, it));
        for scheme in empty.into_iter().chain([scheme]) {
            let error = Verifier::for_scheme(scheme, [key.clone()]).unwrap_err();
            assert_eq!(error.kind(), ConfigErrorKind::InvalidSetting);
            assert!(error.to_string().contains(needed.name), "{error}");
        }
    }
}

/// The cells that follow from the code: what the signature proves, the tolerance, the cap and the
/// dedupe key.
fn manual_cells(scheme: &tower_webhook::scheme::Scheme) -> String {
    let summary = scheme.summary();
    let proves = match summary.coverage {
        Coverage::Body => "body",
        Coverage::Fields => "**fields**",
        Coverage::Checksum => "**checksum**",
        _ => "**caller**",
    };
    let tolerance = match summary.tolerance.map(|it| it.as_secs()) {
        None => "none".to_owned(),
        Some(seconds @ ..3600) => format!("{}m", seconds / 60),
        Some(seconds) => format!("{}h{}m", seconds / 3600, seconds / 60 % 60).replace("h0m", "h"),
    };
    let cap = summary.max_body_size as f64 / f64::from(1 << 20);
    let cap = (cap * 10.0).round() / 10.0;
    let (signer, verifier) = ends_of(scheme.clone());
    let mut event: serde_json::Value =
        serde_json::from_str(&event(std::time::SystemTime::now(), "")).unwrap();
    if let Some(path) = summary.id_in_body {
        *path
            .split('.')
            .fold(&mut event, |object, name| &mut object[name]) = "1".into();
    }
    if scheme.id() == "paystack" {
        event = serde_json::json!({ "event": "charge.success", "data": { "reference": "1" } });
    }
    let layer = tower_webhook::VerifyWebhookLayer::new(verifier);
    let response =
        futures_executor::block_on(send(&layer, signed_by(&signer, "/", event.to_string())));
    let verified = handled(&response).unwrap_or_else(|| panic!("{}", scheme.id()));
    let repeats = match (summary.event_key, verified.id(), verified.id_is_signed()) {
        (EventKey::Id, Some(_), true) => "id".to_owned(),
        (EventKey::Id, Some(_), false) => "id+body".to_owned(),
        (EventKey::Id, None, _) => panic!(
            "{} declares nothing that tells its events apart",
            scheme.id()
        ),
        (EventKey::Body, ..) => "body".to_owned(),
        (EventKey::BodyWith(field), ..) => format!("body with `{field}`"),
        _ => "nothing".to_owned(),
    };
    format!("|{proves}|{tolerance}|{cap}|{repeats}|")
}

#[test]
fn the_manual_has_a_true_row_for_each_preset() {
    let mut wrong = Vec::new();
    for scheme in senders::all() {
        let (start, cells) = (format!("|`{}`|", scheme.id()), manual_cells(&scheme));
        let row = include_str!("../../docs/presets.md")
            .lines()
            .find(|line| line.starts_with(&start));
        if !row.is_some_and(|row| row.contains(&cells)) {
            wrong.push(format!("{start} … {cells}"));
        }
    }
    assert!(
        wrong.is_empty(),
        "the rows should be:\n{}",
        wrong.join("\n")
    );
}

#[test]
fn a_generated_secret_suits_senders_that_restrict_theirs() {
    let allowed = regex_lite::Regex::new("^[A-Za-z0-9_]{64}$").unwrap();
    for scheme in [senders::telegram(), senders::contentful()] {
        assert!(allowed.is_match(&Signer::generate_secret_for(&scheme).unwrap()));
    }
}
