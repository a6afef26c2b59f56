//! The library's messages, with its API's names turned into flags and variables.

use std::fmt::Display;

const REWORDINGS: [(&str, &str); 6] = [
    ("; use Key::raw if they are part of it", ""),
    (
        "Ed25519 keys go in Key::v2a or Key::v1a, with the feature `ed25519`",
        "such keys need --scheme standard",
    ),
    ("use Key::v2a", "give --endpoint-id"),
    ("set it with Scheme::public_url", "give it with --url"),
    (
        "no verify token is set",
        "no verify token is set: set WEBHOOK_VERIFY_TOKEN",
    ),
    ("the endpoint id", "--endpoint-id"),
];

pub(crate) fn reworded(message: impl Display) -> String {
    let reword = |message: String, (from, to): &(&str, &str)| message.replace(from, to);
    REWORDINGS.iter().fold(message.to_string(), reword)
}
