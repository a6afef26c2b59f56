//! What holds for every preset, and what is particular to some.

use std::time::Duration;

use fastrand::Rng;
use http::{Method, Request};
use tower_webhook::{Key, Signer, Verifier, scheme::ConfigErrorKind, senders};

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
            let body = event(at(NOW), &rng.u128(..).to_string());
            let sign = |signer: &Signer| {
                let (mut request, ()) = Request::post("/in?n=1").body(()).unwrap().into_parts();
                signer
                    .sign_request(&mut request, "msg_1", at(NOW), &body)
                    .unwrap();
                request
            };
            let request = sign(&signer);
            let passes = |request: &_| verifier.verify_request(request, &body).is_ok();
            assert!(passes(&request), "{id}");
            assert!(!passes(&sign(&stranger)), "{id}");
            assert!(
                verifier
                    .verify_request(&request, mutate(&mut rng, body.as_bytes()))
                    .is_err(),
                "{id}"
            );

            let signed_headers = [
                summary.signature_header.as_ref(),
                summary
                    .id_header
                    .as_ref()
                    .filter(|_| summary.signs.contains("{id}")),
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
            changed.uri = request
                .uri
                .to_string()
                .replace("n=1", "n=2")
                .parse()
                .unwrap();
            assert_eq!(passes(&changed), !summary.signs_url, "{id}");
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

#[test]
fn a_signed_time_is_bounded_both_ways() {
    let tolerance = |id: &str| match id {
        "paddle" => 60,
        "linear" => 25_560,
        "calendly" | "workos" => 180,
        "sanity" => 360,
        "twitch" => 600,
        "discord" => 900,
        "zoom" => 5400,
        "zendesk" => 86_400,
        "sendgrid" => 86_700,
        _ => 300,
    };
    for scheme in senders::all().filter(|scheme| scheme.summary().tolerance.is_some()) {
        let (id, seconds) = (scheme.id().to_owned(), tolerance(scheme.id()));
        let (signer, verifier) = ends_of(scheme);
        let body = event(at(NOW), "");
        let headers = signer.sign("msg_1", at(NOW), &body).unwrap();
        let verified = verifier.verify_at(&headers, &body, at(NOW)).unwrap();
        assert_eq!(
            (verified.timestamp(), verified.timestamp_is_signed()),
            (Some(at(NOW)), true),
            "{id}"
        );
        let clocks = [
            NOW - seconds - 1,
            NOW - seconds,
            NOW + seconds,
            NOW + seconds + 1,
        ];
        let verdicts = clocks.map(|now| verdict(verifier.verify_at(&headers, &body, at(now))));
        assert_eq!(
            verdicts,
            ["timestamp_too_new", "ok", "ok", "timestamp_too_old"],
            "{id}"
        );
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
fn caps_and_statuses_are_the_senders() {
    for scheme in senders::all() {
        let kib = match scheme.id() {
            "ikiform" => 300,
            "sendgrid" => 2 << 10,
            "meta" => 3 << 10,
            "linear" => 5 << 10,
            "github" | "gitea" | "docusign" => 25 << 10,
            _ => 1 << 10,
        };
        assert_eq!(scheme.summary().max_body_size, kib << 10, "{}", scheme.id());
        let status = if matches!(scheme.id(), "discord" | "xero" | "shopify") {
            401
        } else {
            400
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
    for scheme in senders::all().map(|scheme| scheme.public_url(PUBLIC_URL)) {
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
        let raw =
            Verifier::for_scheme(scheme.clone(), [Key::raw([7; 32])]).map_err(|error| error.kind());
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
fn the_manual_has_a_true_row_for_each_preset() {
    let amount = |cell: &str| -> u64 {
        let words: Vec<_> = cell.trim_start_matches("yes,").split_whitespace().collect();
        let units = [
            ("s", 1),
            ("min", 60),
            ("h", 3600),
            ("KiB", 1 << 10),
            ("MiB", 1 << 20),
        ];
        let unit = |name| units.iter().find(|unit| unit.0 == name).unwrap().1;
        words
            .chunks_exact(2)
            .map(|pair| pair[0].parse::<u64>().unwrap() * unit(pair[1]))
            .sum()
    };
    for scheme in senders::all() {
        let (start, summary) = (format!("| `{}` |", scheme.id()), scheme.summary());
        let row = include_str!("../../docs/senders.md")
            .lines()
            .find(|line| line.starts_with(&start))
            .unwrap();
        let cells: Vec<_> = row
            .split(" |")
            .map(|cell| cell.trim().replace('\\', ""))
            .collect();
        let id = match (summary.id_header, summary.id_in_body) {
            (Some(_), _) if summary.signs.contains("{id}") => "signed header",
            (Some(_), _) => "header",
            (_, Some(_)) => "body",
            _ => "",
        };
        assert!(cells[2].contains(&format!("`{}`", summary.signs)), "{row}");
        assert_eq!(
            amount(&cells[3]),
            summary.tolerance.unwrap_or_default().as_secs(),
            "{row}"
        );
        assert_eq!(
            (amount(&cells[4]), &*cells[5]),
            (summary.max_body_size as u64, id),
            "{row}"
        );
        if !matches!(scheme.id(), "notion" | "standard_v1a") {
            assert_eq!(cells[6].is_empty(), summary.handshake.is_none(), "{row}");
        }
    }
}
