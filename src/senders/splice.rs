//! Replaces values in a body, and keeps every other byte as it was.

/// Each edit is a slice of `body`, which overlaps no other, and the text that takes its place.
pub(super) fn spliced(body: &[u8], mut edits: Vec<(&[u8], &str)>) -> Vec<u8> {
    edits.sort_unstable_by_key(|(old, _)| old.as_ptr());
    let (mut edited, mut copied) = (Vec::with_capacity(body.len()), 0);
    for (old, new) in edits {
        let start = old.as_ptr().addr() - body.as_ptr().addr();
        edited.extend_from_slice(&body[copied..start]);
        edited.extend_from_slice(new.as_bytes());
        copied = start + old.len();
    }
    edited.extend_from_slice(&body[copied..]);
    edited
}
