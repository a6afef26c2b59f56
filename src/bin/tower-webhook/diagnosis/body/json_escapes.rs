//! Diagnoses JSON that was re-serialised with other escapes. Each entry is one language's default.

use super::alteration::{Alteration, Original};
use crate::{capture::shell, input::MAX_BODY_LEN, payload};

const SLASH: (char, &str) = ('/', "\\/");
const HTML: &[(char, &str)] = &[
    ('&', "\\u0026"),
    ('<', "\\u003c"),
    ('>', "\\u003e"),
    ('\u{2028}', "\\u2028"),
    ('\u{2029}', "\\u2029"),
];

/// Where two entries propose the same bytes, the first is named, so fewer escapes come first.
pub(super) const ALTERATIONS: &[Alteration] = &[
    // JavaScript
    Alteration::new(
        "the JSON was serialised again with other escapes: the sender wrote characters such as `é`, `/` and `&` unescaped",
        |json| rewrite(json, NonAscii::Plain, &[]),
    ),
    // Python
    Alteration::new(
        "the JSON was serialised again with other escapes: the sender escaped non-ASCII characters, as in `\\u00e9`",
        |json| rewrite(json, NonAscii::LowerHex, &[]),
    ),
    // PHP with JSON_UNESCAPED_UNICODE, and without
    Alteration::new(
        "the JSON was serialised again with other escapes: the sender wrote `/` as `\\/`",
        |json| rewrite(json, NonAscii::Plain, &[SLASH]),
    ),
    Alteration::new(
        "the JSON was serialised again with other escapes: the sender wrote `/` as `\\/`, and escaped non-ASCII characters",
        |json| rewrite(json, NonAscii::LowerHex, &[SLASH]),
    ),
    // Go and Rails
    Alteration::new(
        "the JSON was serialised again with other escapes: the sender escaped `&`, `<` and `>`, as in `\\u0026`",
        |json| rewrite(json, NonAscii::Plain, HTML),
    ),
    // Ruby with a script-safe encoder
    Alteration::new(
        "the JSON was serialised again with other escapes: the sender escaped `/` as well as `&`, `<` and `>`",
        |json| rewrite(json, NonAscii::Plain, &[HTML, &[SLASH]].concat()),
    ),
    // Jackson
    Alteration::new(
        "the JSON was serialised again with other escapes: the sender escaped emoji, as in `\\uD83E\\uDD28`",
        |json| rewrite(json, NonAscii::SurrogatesOnly, &[]),
    ),
    // Meta
    Alteration::new(
        "the JSON was serialised again with other escapes: the sender escaped `/`, `@`, `%`, `<` and non-ASCII characters",
        |json| {
            let marks = [SLASH, ('@', "\\u0040"), ('%', "\\u0025"), ('<', "\\u003C")];
            rewrite(json, NonAscii::LowerHex, &marks)
        },
    ),
    // .NET's System.Text.Json
    Alteration::new(
        "the JSON was serialised again with other escapes: the sender escaped HTML's and non-ASCII characters, as in `\\u003C`",
        |json| {
            let html = [('&', "\\u0026"), ('<', "\\u003C"), ('>', "\\u003E")];
            let quotes = [('"', "\\u0022"), ('\'', "\\u0027"), ('`', "\\u0060")];
            rewrite(
                json,
                NonAscii::UpperHex,
                &[&html[..], &quotes, &[('+', "\\u002B")]].concat(),
            )
        },
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum NonAscii {
    Plain,
    LowerHex,
    UpperHex,
    /// Upper hex for a character that takes two units of UTF-16, and plain for any other.
    SurrogatesOnly,
}

/// Writes each string's characters with `escapes`. Control characters stay as they are.
fn rewrite<'a>(json: &[u8], non_ascii: NonAscii, escapes: &[(char, &str)]) -> Original<'a> {
    let mut rest = str::from_utf8(json)
        .ok()
        .filter(|_| payload::is_json(json))?;
    let mut is_special: [bool; 256] = std::array::from_fn(|byte| byte > 0x7f);
    for character in escapes
        .iter()
        .map(|(character, _)| character)
        .chain(&['"', '\\'])
    {
        is_special[(*character as usize).min(0xff)] = true;
    }
    let (mut output, mut in_string) = (Vec::with_capacity(json.len()), false);
    while let Some(start) = rest.bytes().position(|byte| is_special[usize::from(byte)]) {
        let (character, len) = first_character(&rest[start..])?;
        let (text, after) = rest.split_at_checked(start + len)?;
        let is_quote = len == 1 && character == '"';
        in_string ^= is_quote;
        if in_string && !is_quote && character >= ' ' && character != '\\' {
            output.extend_from_slice(&text.as_bytes()[..start]);
            write(character, non_ascii, escapes, &mut output);
        } else {
            output.extend_from_slice(text.as_bytes());
        }
        if output.len() > MAX_BODY_LEN {
            return None;
        }
        rest = after;
    }
    output.extend_from_slice(rest.as_bytes());
    Some(output.into())
}

/// The first character and the length of its text. An escape that stays as it is counts as `\`.
fn first_character(text: &str) -> Option<(char, usize)> {
    Some(match text.as_bytes() {
        [b'\\', b'u', digits @ ..] => {
            let mut after = digits;
            let character = shell::take_character(b'u', &mut after);
            (character.unwrap_or('\\'), text.len() - after.len())
        }
        [b'\\', mark @ (b'/' | b'"'), ..] => (char::from(*mark), 2),
        [b'\\', ..] => ('\\', 2),
        _ => text.chars().next().map(|first| (first, first.len_utf8()))?,
    })
}

fn write(character: char, non_ascii: NonAscii, escapes: &[(char, &str)], output: &mut Vec<u8>) {
    let mut buffer = [0; 4];
    let is_plain = match non_ascii {
        NonAscii::Plain => true,
        NonAscii::SurrogatesOnly => character.len_utf16() == 1,
        _ => character.is_ascii(),
    };
    let text = match escapes.iter().find(|(escaped, _)| *escaped == character) {
        Some((_, escape)) => escape,
        None if character == '"' => "\\\"",
        None if is_plain => &*character.encode_utf8(&mut buffer),
        None => {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let mut hex =
                    *const_hex::const_encode::<2, false>(&unit.to_be_bytes()).as_byte_array::<4>();
                if non_ascii != NonAscii::LowerHex {
                    hex.make_ascii_uppercase();
                }
                output.extend_from_slice(b"\\u");
                output.extend_from_slice(&hex);
            }
            return;
        }
    };
    output.extend_from_slice(text.as_bytes());
}
