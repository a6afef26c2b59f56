//! What a stranger's input costs, at one size and at ten times that.

use std::time::SystemTime;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::Full;
use tower::{Layer, service_fn};
use tower_webhook::{Signer, Verifier, VerifyWebhookLayer};

use crate::{fixtures::*, timing::*};

struct Forgery {
    verifier: Verifier,
    headers: HeaderMap,
    body: Bytes,
    frame: Option<usize>,
}

impl Forgery {
    fn new(id: &str, signatures: usize, len: usize, frame: Option<usize>) -> Self {
        let signer = Signer::with_keys(vec![OTHER_SECRET; signatures]).expect("good secrets");
        let headers = signer.sign(id, SystemTime::now(), "").expect("a good id");
        Self {
            verifier: Verifier::new(SECRET).expect("a good secret"),
            headers,
            body: event(len),
            frame,
        }
    }

    #[cfg(feature = "senders")]
    fn form(fields: usize) -> Self {
        let scheme = tower_webhook::senders::twilio().public_url("https://example.com/");
        let mut rng = fastrand::Rng::with_seed(1);
        let body: String = (0..fields)
            .map(|_| format!("Field{}=a+value&", rng.u32(..)))
            .collect();
        let signer = Signer::for_scheme(scheme.clone(), [OTHER_SECRET]).expect("a good secret");
        Self {
            verifier: Verifier::for_scheme(scheme, [SECRET]).expect("a good secret"),
            headers: signer.sign(ID, SystemTime::now(), &body).expect("a form"),
            body: body.into(),
            frame: None,
        }
    }

    fn refused(&self) -> Contender<'_> {
        let service = VerifyWebhookLayer::new(self.verifier.clone()).layer(service_fn(handler));
        match self.frame {
            Some(size) => serving(
                service,
                &self.headers,
                move || frames(&self.body, size),
                StatusCode::BAD_REQUEST,
            ),
            None => serving(
                service,
                &self.headers,
                || Full::new(self.body.clone()),
                StatusCode::BAD_REQUEST,
            ),
        }
    }
}

pub(crate) fn growth() {
    heading(&[
        "A forgery with",
        "Rejected in",
        "With ten times as many (x)",
    ]);
    let measure = |name: &str, forge: fn(usize) -> Forgery| {
        let (usual, tenfold) = (forge(1), forge(10));
        let [usual, tenfold] = race([usual.refused(), tenfold.refused()]);
        row(&[name, &time(usual), &against(tenfold, usual)]);
    };
    measure("25 signatures", |n| Forgery::new(ID, 25 * n, KIB, None));
    measure("200 dots in its id", |n| {
        Forgery::new(&"1.".repeat(200 * n), 1, KIB, None)
    });
    measure("100 KiB in one frame", |n| {
        Forgery::new(ID, 1, 100 * KIB * n, None)
    });
    measure("100 KiB in one-byte frames", |n| {
        Forgery::new(ID, 1, 100 * KIB * n, Some(1))
    });
    #[cfg(feature = "senders")]
    measure("200 form fields, for Twilio", |n| Forgery::form(200 * n));
}
