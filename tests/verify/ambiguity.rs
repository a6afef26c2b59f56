//! Whatever the template, a signed text can be cut into an id, a time and a body in only one way.

use fastrand::Rng;
use tower_webhook::{
    Signer, Verifier,
    scheme::{Encoding, Scheme, TimeFormat},
};

use crate::{NOW, header_map, support::at, verdict};

const FIELDS: [&str; 3] = ["{id}", "{timestamp}", "{body}"];

fn ends(template: &str, format: TimeFormat) -> (Signer, Verifier) {
    let scheme = Scheme::new("acme", "x-signature", Encoding::Base64)
        .id_header("x-id")
        .timestamp_header("x-time", format)
        .signs(template);
    (
        Signer::for_scheme(scheme.clone(), ["key"]).unwrap(),
        Verifier::for_scheme(scheme, ["key"]).unwrap(),
    )
}

/// Every way to read `text` as `parts`, as values in the order of [`FIELDS`].
fn cuts<'t>(parts: &[&str], text: &'t str) -> Vec<[&'t str; 3]> {
    let Some((part, rest)) = parts.split_first() else {
        return Vec::from_iter(text.is_empty().then_some([""; 3]));
    };
    let Some(field) = FIELDS.iter().position(|field| field == part) else {
        return text
            .strip_prefix(part)
            .map_or(Vec::new(), |text| cuts(rest, text));
    };
    let splits = (0..=text.len()).map(|len| text.split_at(len));
    // Nothing else is a fresh time, and leaving it out keeps the test quick.
    let splits = splits.filter(|(value, _)| {
        field != 1 || value.contains("180000") || value.contains("2027-01-15T08:0")
    });
    let with_value = |(value, text): (&'t str, &'t str)| {
        cuts(rest, text).into_iter().map(move |mut values| {
            values[field] = value;
            values
        })
    };
    splits.flat_map(with_value).collect()
}

#[test]
fn the_body_cannot_lend_a_time_to_an_id_after_it() {
    let (signer, verifier) = ends("{body}.{timestamp}.{id}", TimeFormat::Seconds);
    let mut headers = signer.sign("x", at(NOW), "a=1.1800000100").unwrap();
    assert_eq!(
        verdict(verifier.verify_at(&headers, "a=1.1800000100", at(NOW))),
        "ok"
    );
    headers.extend(header_map(&[
        ("x-id", "1800000000.x"),
        ("x-time", "1800000100"),
    ]));
    assert_eq!(
        verdict(verifier.verify_at(&headers, "a=1", at(NOW))),
        "invalid_headers"
    );
}

#[test]
fn only_the_cut_that_was_signed_passes() {
    let (mut rng, mut signed, mut other_cuts) = (Rng::with_seed(5), 0, 0);
    for _ in 0..1500 {
        let (format, now, soon) = rng
            .choice([
                (TimeFormat::Seconds, "1800000000", "1800000100"),
                (
                    TimeFormat::Rfc3339,
                    "2027-01-15T08:00:00Z",
                    "2027-01-15T08:01:00+00:00",
                ),
            ])
            .unwrap();
        let mut fields = FIELDS;
        rng.shuffle(&mut fields);
        let delimiters = ["", ".", ".", ":", "::", "to:", "-", "+"];
        let [first, second] = [(); 2].map(|()| rng.choice(delimiters).unwrap());
        let parts = [fields[0], first, fields[1], second, fields[2]];
        let (signer, verifier) = ends(&parts.concat(), format);

        let pieces = [
            first, second, first, second, soon, soon, "a", "0", "18", "{}", "[UTC]", ":30",
        ];
        let mut text = |most: usize| {
            (0..rng.usize(1..=most))
                .map(|_| rng.choice(pieces).unwrap())
                .collect::<String>()
        };
        let (id, body) = (text(2), text(4));
        let body = if rng.bool() {
            format!("{{{body}}}")
        } else {
            body
        };
        let Ok(mut headers) = signer.sign(&id, at(NOW), &body) else {
            continue;
        };
        signed += 1;

        let values = [&*id, now, &body];
        let whole = parts
            .map(|part| {
                FIELDS
                    .iter()
                    .position(|it| *it == part)
                    .map_or(part, |index| values[index])
            })
            .concat();
        let mut passed = Vec::new();
        for cut in cuts(&parts, &whole) {
            headers.extend(header_map(&[("x-id", cut[0]), ("x-time", cut[1])]));
            passed.extend(verifier.verify_at(&headers, cut[2], at(NOW)).map(|_| cut));
            other_cuts += usize::from(cut != values);
        }
        assert_eq!(passed, [values], "{}", parts.concat());
    }
    assert!(signed > 500 && other_cuts > 5000, "{signed} {other_cuts}");
}

#[test]
fn a_method_cannot_borrow_from_the_body() {
    let (signer, verifier) = ends("{method}{body}", TimeFormat::Seconds);
    let (mut request, ()) = http::Request::post("/").body(()).unwrap().into_parts();
    signer
        .sign_request(&mut request, "x", at(NOW), "ED=1")
        .unwrap();
    assert_eq!(verdict(verifier.verify_request(&request, "ED=1")), "ok");
    request.method = "POSTED".parse().unwrap();
    assert_eq!(
        verdict(verifier.verify_request(&request, "=1")),
        "no_matching_signature"
    );
}

#[test]
fn an_id_cannot_borrow_from_the_url() {
    let scheme = |template| {
        Scheme::new("acme", "x-signature", Encoding::Hex)
            .id_header("x-id")
            .signs(template)
            .json_body()
            .public_url("https://example.com/w")
    };
    for (template, signed, forged) in [
        (
            "{url}.{id}{body}",
            ("/w?shop=a.b", "evt"),
            ("/w?shop=a", "b.evt"),
        ),
        (
            "{body}{url}.{id}",
            ("/w?shop=a.b", "evt"),
            ("/w?shop=a", "b.evt"),
        ),
        (
            "{id}{url}{body}",
            ("/w?to=https://example.com/w", "evt"),
            ("/w", "evthttps://example.com/w?to="),
        ),
    ] {
        let verifier = Verifier::for_scheme(scheme(template), ["key"]).unwrap();
        let signer = Signer::for_scheme(scheme(template), ["key"]).unwrap();
        let (mut request, ()) = http::Request::post(signed.0).body(()).unwrap().into_parts();
        signer
            .sign_request(&mut request, signed.1, at(NOW), "{}")
            .unwrap();
        assert_eq!(verdict(verifier.verify_request(&request, "{}")), "ok");
        request.uri = forged.0.parse().unwrap();
        request.headers.extend(header_map(&[("x-id", forged.1)]));
        assert_eq!(
            verdict(verifier.verify_request(&request, "{}")),
            "invalid_headers"
        );
    }
    let error = Verifier::for_scheme(scheme("{url}{id}{body}"), ["key"]).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("nothing separates {url} from {id}")
    );
}

#[test]
fn a_uuid_that_ends_in_digits_is_not_taken_for_a_time() {
    let (signer, verifier) = ends("{id}-{timestamp}-{body}", TimeFormat::Seconds);
    let id = "550e8400-e29b-41d4-a716-446655440000";
    let headers = signer.sign(id, at(NOW), "{}").unwrap();
    assert_eq!(verdict(verifier.verify_at(&headers, "{}", at(NOW))), "ok");
}

#[test]
fn only_an_id_that_could_hold_the_next_part_is_refused() {
    for (template, format, id, is_signed) in [
        ("{id}{timestamp}{body}", TimeFormat::Rfc3339, "a:b", false),
        ("{id}{timestamp}{body}", TimeFormat::Rfc3339, "a[1]", true),
        ("{id}{timestamp}{body}", TimeFormat::Seconds, "a:b", true),
        ("{id}{timestamp}{body}", TimeFormat::Seconds, "a[1]", false),
        (
            "{id}{method}.{timestamp}{body}",
            TimeFormat::Rfc3339,
            "a:b",
            true,
        ),
        (
            "{id}{method}.{timestamp}{body}",
            TimeFormat::Rfc3339,
            "a.b",
            false,
        ),
        (
            "{id}.{timestamp}.{body}",
            TimeFormat::Seconds,
            "a.1800000000",
            false,
        ),
        (
            "{id}.{timestamp}.{body}",
            TimeFormat::Seconds,
            "a.1800000000x",
            true,
        ),
        (
            "{id}.{timestamp}.{body}",
            TimeFormat::Seconds,
            "a.18.b",
            true,
        ),
    ] {
        let signed = ends(template, format).0.sign(id, at(NOW), "{}");
        assert_eq!(signed.is_ok(), is_signed, "{template} with {id}");
    }
}

#[test]
fn a_url_cannot_hold_the_start_of_a_json_body() {
    let scheme = tower_webhook::senders::square().public_url("https://example.com/w");
    let verifier = Verifier::for_scheme(scheme.clone(), ["key"]).unwrap();
    let signer = Signer::for_scheme(scheme, ["key"]).unwrap();
    for (body, uri, rest) in [("[[1]]", "/w?a=[", "[1]]"), ("{x{}", "/w?a={x", "{}")] {
        let (mut request, ()) = http::Request::post("/w?a=").body(()).unwrap().into_parts();
        signer
            .sign_request(&mut request, "", at(NOW), body)
            .unwrap();
        assert_eq!(verdict(verifier.verify_request(&request, body)), "ok");
        request.uri = uri.parse().unwrap();
        assert_eq!(
            verdict(verifier.verify_request(&request, rest)),
            "no_matching_signature"
        );
    }
}
