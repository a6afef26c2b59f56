//! Diagnoses a correct secret that is encoded, or surrounded by other text.
//!
//! No file format is parsed. The text is cut at its punctuation, and each part is tried as the
//! secret. That finds it in an assignment, in TOML, YAML or JSON, in quotes and beside a comment.

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use zeroize::Zeroizing;

use super::{case::Case, finding::Finding};

/// A line of a `.env` file has about six parts, so this covers a file of several hundred.
const MAX_PARTS: usize = 4096;

/// A way in which a secret is written down, and how to read it back.
struct Encoding {
    cause: &'static str,
    fix: &'static str,
    decode: fn(&str) -> Option<String>,
}

const ENCODINGS: [Encoding; 4] = [
    Encoding {
        cause: "the secret is encoded in base64, as Kubernetes stores it",
        fix: "decode it first, as `base64 -d` does",
        decode: |text| String::from_utf8(STANDARD_PAD_INDIFFERENT.decode(text).ok()?).ok(),
    },
    Encoding {
        cause: "the secret has the backslash escapes of a quoted string in it",
        fix: "give the string's value, with its escapes undone",
        decode: |text| serde_json::from_str(&Zeroizing::new(format!("\"{text}\""))).ok(),
    },
    Encoding {
        cause: "the secret has a line break or a space inside it that the sender's copy lacks",
        fix: "copy it again, as one line",
        decode: |text| Some(text.split_whitespace().collect()),
    },
    Encoding {
        cause: "the secret has an invisible character in it",
        fix: "copy it again, or type it",
        decode: |text| Some(text.chars().filter(|&c| !is_invisible(c)).collect()),
    },
];

pub(super) fn diagnose(case: &Case<'_>) -> Option<Finding> {
    try_parts(case, MAX_PARTS)
}

/// Tries enough parts for one ordinary line, and few enough that a password full of punctuation
/// cannot use up the time limit.
pub(super) fn diagnose_briefly(case: &Case<'_>) -> Option<Finding> {
    try_parts(case, 16)
}

fn try_parts(case: &Case<'_>, max_parts: usize) -> Option<Finding> {
    let text = case.endpoint.secret.as_str();
    let is_the_secret = |part: &str| {
        case.has_time() && case.is_signed_for(case.verifier_of(&case.endpoint.with_secret(part)))
    };
    let encoded = |part: &str| {
        let encoding = ENCODINGS.iter().find(|encoding| {
            let decoded = (encoding.decode)(part).map(Zeroizing::new);
            decoded.is_some_and(|decoded| *decoded != part && is_the_secret(&decoded))
        })?;
        Some(Finding::cause(encoding.cause, encoding.fix))
    };
    let parts = || parts(text, max_parts).filter(|part| part.len() < text.len());
    // The whole text comes first, so that an invisible character is not called other text.
    let whole = text.contains(is_invisible).then(|| encoded(text)).flatten();
    whole
        .or_else(|| Some(other_text(text, parts().find(|part| is_the_secret(part))?)))
        .or_else(|| encoded(text))
        .or_else(|| {
            let finding = parts().find_map(encoded)?;
            Some(Finding::cause(
                format!("{}, and has other text around it", finding.text),
                format!("take the value alone, and {}", finding.fix),
            ))
        })
}

/// Says where the secret is, and quotes neither it nor the rest, which may hold other secrets.
fn other_text(text: &str, part: &str) -> Finding {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    let (before, after) = (&text[..start], &text[start + part.len()..]);
    // A key in base64 matches without its padding too.
    let place = match (before, after.trim_start_matches('=')) {
        _ if text.contains('\n') => {
            let line = 1 + before.matches('\n').count();
            format!("is on line {line} of a text with more than one line")
        }
        ("", "\\n" | "\\r\\n") => "is followed by a literal `\\n`".to_owned(),
        ("", _) => "has other text after it, such as a comment".to_owned(),
        (_, "") => "has other text before it, such as a label or an assignment".to_owned(),
        _ => "has other text around it, such as quotes or an assignment".to_owned(),
    };
    Finding::cause(
        format!("the right secret {place}"),
        "give the secret and nothing else, here and to your receiver",
    )
}

/// Returns every substring of a line between two [`cuts`], those with the fewest cuts inside first.
/// Longer ones are needed because a password has punctuation of its own.
fn parts(text: &str, max_parts: usize) -> impl Iterator<Item = &str> {
    let mut lines: Vec<_> = text.lines().map(|line| (line, cuts(line))).collect();
    let mut parts = Vec::new();
    for width in 1.. {
        lines.retain(|(_, cuts)| cuts.len() > width);
        if lines.is_empty() || parts.len() >= max_parts {
            break;
        }
        let stretches = lines.iter().flat_map(|(line, cuts)| {
            let ends = cuts.iter().zip(&cuts[width..]);
            ends.map(|(&start, &end)| &line[start..end])
        });
        parts.extend(
            stretches
                .filter(|part| part.trim() == *part)
                .take(max_parts - parts.len()),
        );
    }
    parts
        .into_iter()
        .filter(|part| part.contains(char::is_alphanumeric))
}

/// The line's ends, and both sides of each character that generated secrets do not have inside.
fn cuts(line: &str) -> Vec<usize> {
    let is_punctuation = |c: char| !c.is_ascii_alphanumeric() && !"_-+/".contains(c);
    let sides = line
        .match_indices(is_punctuation)
        .flat_map(|(start, mark)| [start, start + mark.len()]);
    let mut cuts: Vec<_> = [0].into_iter().chain(sides).chain([line.len()]).collect();
    cuts.dedup();
    cuts
}

fn is_invisible(character: char) -> bool {
    !character.is_ascii() && character.escape_debug().len() > 1
}
