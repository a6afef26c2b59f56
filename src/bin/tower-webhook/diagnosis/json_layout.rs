//! JSON in another layout. Only whitespace changes, where a parser would also respell numbers and
//! escapes, which are signed too.

use std::iter;

use crate::input::MAX_BODY_LEN;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// `{"a":1,"b":2}`
    Compact,
    /// `{"a": 1, "b": 2}`, Python's default.
    Spaced,
    /// A line for each value, indented by two spaces, as Stripe sends it.
    Indented,
}

/// Gives nothing if deep nesting takes the result past the limit on a body.
pub(super) fn lay_out(json: &[u8], layout: Layout) -> Option<Vec<u8>> {
    let mut output = Vec::with_capacity(json.len());
    let (mut depth, mut previous) = (0_usize, b' ');
    let (mut in_string, mut is_escaped) = (false, false);
    for &byte in json {
        if in_string {
            in_string = is_escaped || byte != b'"';
            is_escaped = !is_escaped && byte == b'\\';
        } else if byte.is_ascii_whitespace() {
            continue;
        } else {
            let (opened, closes) = (matches!(previous, b'{' | b'['), matches!(byte, b'}' | b']'));
            depth = (depth + usize::from(opened)).saturating_sub(usize::from(closes));
            if layout == Layout::Indented && (previous == b',' || opened != closes) {
                output.push(b'\n');
                output.extend(iter::repeat_n(b' ', 2 * depth));
            } else if layout != Layout::Compact && matches!(previous, b',' | b':') {
                output.push(b' ');
            }
            if output.len() > MAX_BODY_LEN {
                return None;
            }
            (in_string, previous) = (byte == b'"', byte);
        }
        output.push(byte);
    }
    Some(output)
}
