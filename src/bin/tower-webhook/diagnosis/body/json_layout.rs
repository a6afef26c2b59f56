//! Diagnoses JSON that was pretty-printed or minified.
//!
//! Only whitespace is rewritten here. A JSON parser would also rewrite numbers and escapes, which
//! are signed too.

use std::iter;

use super::alteration::{Alteration, Original};
use crate::{input::MAX_BODY_LEN, payload};

pub(super) const ALTERATIONS: &[Alteration] = &[
    Alteration::new(
        "the JSON was pretty-printed after the body was signed",
        |json| lay_out(json, |_, _| {}),
    ),
    Alteration::new(
        "the JSON was minified or indented anew after the body was signed: the sender indented it by two spaces",
        |json| lay_out(json, |gap, output| indented(gap, 2, output)),
    ),
    Alteration::new(
        "the JSON was pretty-printed or minified after the body was signed: the sender put a space after each `,` and `:`",
        |json| lay_out(json, spaced),
    ),
    Alteration::new(
        "the JSON was minified or indented anew after the body was signed: the sender indented it by four spaces",
        |json| lay_out(json, |gap, output| indented(gap, 4, output)),
    ),
    Alteration::new(
        "the JSON's layout changed after the body was signed: the sender put each event of the batch on a line of its own",
        |json| {
            let batch = json.trim_ascii_start().starts_with(b"[").then_some(json)?;
            let mut batch = lay_out(batch, one_event_a_line)?.into_owned();
            batch.extend_from_slice(b"\r\n");
            Some(batch.into())
        },
    ),
    Alteration::new(
        "the JSON's layout changed after the body was signed: Xero spaces it in a way of its own",
        |json| {
            memchr::memmem::find(json, b"\"firstEventSequence\"")?;
            lay_out(json, xero)
        },
    ),
];

/// The place between two tokens, where a layout may put whitespace.
#[derive(Clone, Copy)]
struct Gap<'a> {
    previous: u8,
    /// The rest of the JSON, from the next token on.
    rest: &'a [u8],
    /// The objects and arrays around the next token.
    depth: usize,
}

impl Gap<'_> {
    /// Whether a member or a closing bracket comes next, outside an empty object or array.
    fn starts_line(self) -> bool {
        let opened = matches!(self.previous, b'{' | b'[');
        self.previous == b',' || opened != matches!(self.rest, [b'}' | b']', ..])
    }
}

/// Python's default.
fn spaced(gap: Gap<'_>, output: &mut Vec<u8>) {
    if matches!(gap.previous, b',' | b':') {
        output.push(b' ');
    }
}

/// Stripe indents by two spaces, and PHP by four.
fn indented(gap: Gap<'_>, width: usize, output: &mut Vec<u8>) {
    if gap.starts_line() {
        output.push(b'\n');
        output.extend(iter::repeat_n(b' ', width * gap.depth));
    } else {
        spaced(gap, output);
    }
}

/// SendGrid's.
fn one_event_a_line(gap: Gap<'_>, output: &mut Vec<u8>) {
    if gap.previous == b',' && gap.depth == 1 {
        output.extend_from_slice(b"\r\n");
    }
}

/// Each event is indented by itself, inside `{"events":[…],"firstEventSequence": 1,…, "entropy": ""}`.
fn xero(gap: Gap<'_>, output: &mut Vec<u8>) {
    let closes_event = gap.depth == 2 && gap.rest.starts_with(b"}");
    if gap.depth > 2 || closes_event {
        let depth = gap.depth - 2;
        indented(Gap { depth, ..gap }, 2, output);
    } else if gap.rest.starts_with(b"\"entropy\"")
        || (gap.previous == b':' && !gap.rest.starts_with(b"["))
    {
        output.push(b' ');
    }
}

/// Rewrites the whitespace between tokens with `fill`.
///
/// Returns `None` if only line ends or the space around the JSON would change, which other
/// alterations cover, or if deep nesting takes the result past the limit on a body.
fn lay_out(json: &[u8], fill: impl Fn(Gap<'_>, &mut Vec<u8>)) -> Original<'_> {
    let json = payload::is_json(json).then_some(json.trim_ascii())?;
    let mut output = Vec::with_capacity(json.len());
    let (mut rest, mut previous, mut depth) = (json, b' ', 0_usize);
    while let Some(&first) = rest.first() {
        depth += usize::from(matches!(previous, b'{' | b'['));
        depth = depth.saturating_sub(usize::from(matches!(first, b'}' | b']')));
        fill(
            Gap {
                previous,
                rest,
                depth,
            },
            &mut output,
        );
        if first == b'"' {
            output.extend_from_slice(rest.split_off(..string_len(rest)?)?);
        } else {
            output.push(*rest.split_off_first()?);
        }
        if output.len() > MAX_BODY_LEN {
            return None;
        }
        (rest, previous) = (rest.trim_ascii_start(), first);
    }
    let is_kept = |byte: &&u8| **byte != b'\r';
    let is_same = output
        .iter()
        .filter(is_kept)
        .eq(json.iter().filter(is_kept));
    (!is_same).then(|| output.into())
}

/// The length of the string that `json` starts with, quotes included.
fn string_len(json: &[u8]) -> Option<usize> {
    let mut len = 1;
    loop {
        match json.get(len)? {
            b'"' => return Some(len + 1),
            b'\\' => len += 2,
            _ => len += 1,
        }
    }
}
