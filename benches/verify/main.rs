//! `cargo bench`; with `--all-features`, also keys and every preset. Name a table to run only that:
//! `standard`, `frames`, `signing`, `limits`, `keys` or `presets`.

mod fixtures;
#[cfg(all(feature = "ed25519", feature = "rotation"))]
mod keys;
mod limits;
#[cfg(all(
    feature = "ed25519",
    feature = "ecdsa",
    feature = "rotation",
    feature = "rsa"
))]
mod presets;
mod standard;
#[cfg(all(
    feature = "ed25519",
    feature = "ecdsa",
    feature = "rotation",
    feature = "rsa"
))]
#[path = "../../tests/support/presets.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod support;
mod timing;

fn main() {
    let tables: &[(&str, fn())] = &[
        ("standard", standard::against_peers),
        ("frames", standard::in_frames),
        ("signing", standard::signing),
        ("limits", limits::growth),
        #[cfg(all(feature = "ed25519", feature = "rotation"))]
        ("keys", keys::table),
        #[cfg(all(
            feature = "ed25519",
            feature = "ecdsa",
            feature = "rotation",
            feature = "rsa"
        ))]
        ("presets", presets::table),
    ];
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    for (name, table) in tables {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}\n");
            table();
        }
    }
}
