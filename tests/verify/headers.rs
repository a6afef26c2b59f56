//! Rules and limits for headers, beyond the vectors.

use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, HeaderValue};
use tower_webhook::limits::*;

use crate::{NOW, header_map, support::*, verdict};

fn good() -> HeaderMap {
    signer().sign("msg_1", at(NOW), "{}").unwrap()
}

fn check(headers: &HeaderMap) -> &'static str {
    verdict(verifier().verify_at(headers, "{}", at(NOW)))
}

fn changed(name: &'static str, value: impl AsRef<[u8]>) -> HeaderMap {
    let mut headers = good();
    headers.insert(name, HeaderValue::from_bytes(value.as_ref()).unwrap());
    headers
}

fn signature() -> String {
    good()["webhook-signature"].to_str().unwrap().to_owned()
}

#[test]
fn headers_come_from_one_family() {
    let signature = signature();
    let mixed = [
        ("svix-id", "msg_1"),
        ("webhook-timestamp", "1800000000"),
        ("webhook-signature", &signature),
    ];
    let rejection = verifier()
        .verify_at(&header_map(&mixed), "{}", at(NOW))
        .unwrap_err();
    assert_eq!(
        rejection.to_string(),
        "missing_headers: the webhook-id header is missing or empty"
    );

    let svix = [
        ("svix-id", "msg_1"),
        ("svix-signature", &signature),
        ("svix-timestamp", "1800000000"),
        ("webhook-id", "x"),
    ];
    assert_eq!(
        verifier()
            .verify_at(&header_map(&svix), "{}", at(NOW))
            .unwrap()
            .id(),
        Some("msg_1")
    );
    let missing = |lines| {
        verifier()
            .verify_at(&header_map(lines), "{}", at(NOW))
            .unwrap_err()
            .header()
            .cloned()
            .unwrap()
    };
    assert_eq!(missing(&svix[..2]), "svix-timestamp");
    assert_eq!(missing(&[]), "webhook-signature");
}

#[test]
fn repeated_lines_must_agree() {
    for (name, value, expected) in [
        ("webhook-timestamp", "1800000000", "ok"),
        ("webhook-timestamp", "1800000001", "invalid_headers"),
        ("webhook-id", "", "invalid_headers"),
        ("webhook-signature", "", "ok"),
    ] {
        let mut after = good();
        after.append(name, value.parse().unwrap());
        let mut before = changed(name, value);
        before.append(name, good()[name].clone());
        assert_eq!(
            [check(&after), check(&before)],
            [expected; 2],
            "{name}: {value}"
        );
    }
}

#[test]
fn signature_lists_are_read_in_pairs() {
    let good = signature();
    for (line, expected) in [
        (format!("v1,AAAA,{good}"), "ok"),
        (format!("{good},v1,AAAA"), "ok"),
        (format!("junk\t{good}\tjunk"), "ok"),
        (format!("é  {good}"), "ok"),
        (
            format!("junk{}{good}", " ".repeat(MAX_SIGNATURES + 2)),
            "ok",
        ),
        (format!("junk,{good}"), "no_matching_signature"),
        (format!("x{good}"), "no_matching_signature"),
        (format!("{good}AAAA"), "no_matching_signature"),
    ] {
        assert_eq!(
            check(&changed("webhook-signature", &line)),
            expected,
            "{line}"
        );
    }
}

#[test]
fn an_id_cannot_hold_a_timestamp() {
    for (id, expected) in [
        ("a.12345678", "no_matching_signature"),
        ("a.123456789x", "no_matching_signature"),
        ("123456789.a", "no_matching_signature"),
        ("a.123456789", "invalid_headers"),
        ("a.+123456789", "invalid_headers"),
        ("a.b.123456789", "invalid_headers"),
        ("a.123456789.b", "invalid_headers"),
    ] {
        assert_eq!(check(&changed("webhook-id", id)), expected, "{id}");
    }
    assert_eq!(check(&changed("webhook-id", b"\xff")), "invalid_headers");
}

#[test]
fn ids_come_back_whole() {
    for id in [
        "é".to_owned(),
        "x".repeat(64),
        "x".repeat(65),
        "x".repeat(MAX_FIELD_LEN),
    ] {
        let verified = verifier()
            .verify_at(&signer().sign(&id, at(NOW), "").unwrap(), "", at(NOW))
            .unwrap();
        assert_eq!(
            (verified.id(), verified.id_in(b"").as_deref()),
            (Some(&*id), Some(&*id))
        );
    }
}

#[test]
fn each_limit_is_inclusive() {
    assert_eq!(
        check(&changed("webhook-id", "x".repeat(MAX_FIELD_LEN + 1))),
        "invalid_headers"
    );

    let timestamp = |len: usize| check(&changed("webhook-timestamp", format!("{NOW:0len$}")));
    assert_eq!(
        [timestamp(MAX_FIELD_LEN), timestamp(MAX_FIELD_LEN + 1)],
        ["no_matching_signature", "invalid_timestamp"]
    );

    let entries = |count: usize| {
        check(&changed(
            "webhook-signature",
            "v1,A ".repeat(count - 1) + &signature(),
        ))
    };
    assert_eq!(
        [entries(MAX_SIGNATURES), entries(MAX_SIGNATURES + 1)],
        ["ok", "invalid_headers"]
    );

    let bytes = |len: usize| {
        let mut headers = good();
        headers.append(
            "webhook-signature",
            "x".repeat(len - signature().len()).parse().unwrap(),
        );
        check(&headers)
    };
    assert_eq!(
        [bytes(16 * 1024), bytes(MAX_SIGNATURE_HEADER_LEN + 1)],
        ["ok", "invalid_headers"]
    );
}

#[test]
fn tolerance_is_exact_at_any_size() {
    let check = |tolerance, headers: &HeaderMap, now| {
        verdict(
            verifier()
                .tolerance(tolerance)
                .verify_at(headers, "{}", now),
        )
    };
    assert_eq!(
        check(
            Duration::ZERO,
            &good(),
            at(NOW) + Duration::from_millis(999)
        ),
        "ok"
    );
    assert_eq!(
        check(Duration::ZERO, &good(), at(NOW + 1)),
        "timestamp_too_old"
    );
    assert_eq!(
        check(Duration::ZERO, &good(), at(NOW - 1)),
        "timestamp_too_new"
    );
    assert_eq!(
        check(
            Duration::from_secs(NOW),
            &good(),
            UNIX_EPOCH - Duration::from_secs(1)
        ),
        "timestamp_too_new"
    );
    assert_eq!(
        check(
            Duration::MAX,
            &changed("webhook-timestamp", i64::MIN.to_string()),
            at(NOW)
        ),
        "no_matching_signature"
    );

    let long_ago = UNIX_EPOCH - Duration::from_secs(5);
    let headers = signer().sign("msg_1", long_ago, "").unwrap();
    assert_eq!(
        verifier()
            .verify_at(&headers, "", UNIX_EPOCH)
            .unwrap()
            .timestamp(),
        Some(long_ago)
    );
}

#[test]
fn a_stale_delivery_says_by_how_much() {
    let refuse = |now| verifier().verify_at(&good(), "{}", at(now)).unwrap_err();
    assert_eq!(refuse(NOW + 400).skew(), Some(Duration::from_secs(400)));
    assert!(
        refuse(NOW + 400)
            .to_string()
            .ends_with("400 s behind the clock, and the tolerance is 300 s")
    );
    assert!(
        refuse(NOW - 400)
            .to_string()
            .contains("400 s ahead of the clock")
    );
}
