//! The manual's lists that follow from the code.

use std::{collections::BTreeSet, fs, path::Path};

use regex_lite::Regex;

fn captures<'a>(pattern: &str, text: &'a str) -> BTreeSet<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    let found = pattern.captures_iter(text);
    found.map(|it| it.get(1).unwrap().as_str()).collect()
}

#[test]
fn troubleshooting_has_a_row_for_every_reason() {
    let reasons = captures(
        r#"Self::\w+ => "(\w+)""#,
        include_str!("../../src/signature/rejection.rs"),
    );
    let cells = captures(
        r"(?m)^\| \d{3} \| ([^|]+)",
        include_str!("../../docs/troubleshooting.md"),
    );
    let listed: BTreeSet<_> = cells
        .iter()
        .flat_map(|cell| captures(r"`(\w+)`", cell))
        .collect();
    assert!(reasons.contains("no_matching_signature"));
    assert_eq!(listed, reasons);
}

#[test]
fn the_auditors_guide_names_every_file_of_the_core_that_a_request_can_reach() {
    let off_the_path = [
        // Start-up errors, signing, and lists of modules.
        "signature/error.rs",
        "signature/sign.rs",
        "signature/standard/sign.rs",
        "middleware/signing.rs",
        "middleware/mod.rs",
        "signature/mod.rs",
        "signature/standard/mod.rs",
        "verify/mod.rs",
    ];
    let guide = include_str!("../../docs/security.md");
    let mut named = BTreeSet::new();
    for group in guide.split(['|', ';']) {
        let folder = captures(r"`(\w+/)`:", group)
            .pop_first()
            .unwrap_or_default();
        named.extend(
            captures(r"`([\w/]+\.rs)`", group)
                .iter()
                .map(|file| format!("{folder}{file}")),
        );
    }
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for folder in [
        "deadline",
        "middleware",
        "signature",
        "signature/standard",
        "verify",
    ] {
        for entry in fs::read_dir(source.join(folder))
            .unwrap()
            .map(Result::unwrap)
        {
            let file = format!("{folder}/{}", entry.file_name().display());
            let is_covered = named.contains(&file) || off_the_path.contains(&&*file);
            assert!(is_covered || entry.path().is_dir(), "{file}");
        }
    }
    for file in named.iter().filter(|file| !file.starts_with("examples/")) {
        assert!(source.join(file).exists(), "{file}");
    }
}
