//! Fixed limits on untrusted input. They bound the work that a request can cause before it is
//! verified, and each is well above real traffic. All are inclusive. A limit on headers is judged
//! before any body is read.

/// Bytes in a delivery's id, its timestamp, its key's id or an endpoint challenge. Real ones have
/// under 200. A longer one is refused, except that an unsigned id is only left out.
pub const MAX_FIELD_LEN: usize = 4096;

/// Bytes in all of a request's signature lines together. Docusign's 100 keys take 4,400.
/// More get `invalid_headers`.
pub const MAX_SIGNATURE_HEADER_LEN: usize = 16 * 1024;

/// Entries in all of a request's signature lines together. Docusign may send 100, others one or two.
/// More get `invalid_headers`.
pub const MAX_SIGNATURES: usize = 256;

/// Signatures that one public key is checked against. If a request has more, none is checked.
///
/// Each check takes tens of microseconds, and a sender lists one signature for each of its keys.
/// The body is hashed once for each key, except with plain Ed25519, such as `v1a`, which hashes each
/// signature together with it.
pub const MAX_PUBLIC_KEY_CHECKS: usize = 12;

/// Fields in a form whose fields are signed, as Twilio's are. Real ones have under 100. A form with
/// more is refused, with nothing hashed.
pub const MAX_FORM_FIELDS: usize = 2048;

/// Bytes in a handshake's body, and so in what a handshake echoes. Real ones have about 1,000.
/// A larger body is not taken for a handshake, and a longer challenge gets `invalid_handshake`.
pub const MAX_HANDSHAKE_LEN: usize = 8 * 1024;

/// Fields in a JSON object, or items in an array, that a preset reads. Real ones have under 200.
/// More get `invalid_body`, or leave the delivery without an id if only that is read.
pub const MAX_JSON_MEMBERS: usize = 2048;

/// Bytes in a fetched certificate or key set. Real ones have under 8 KiB. More get
/// `key_lookup_failed`.
pub const MAX_FETCHED_KEY_LEN: usize = 64 * 1024;
