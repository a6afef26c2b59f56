//! Parses the comments, variables and separators of `.http` files, as VS Code's REST Client and
//! JetBrains' IDEs write them.

use super::file::{MAX_ENTRIES, lines, split_before};

/// A comment, or a variable such as `@host = example.com`. A header's name may start with `#`.
pub(super) fn is_comment(line: &[u8]) -> bool {
    match line {
        [b'#', ..] => !line
            .split(u8::is_ascii_whitespace)
            .next()
            .is_some_and(|word| word.ends_with(b":")),
        _ => matches!(line, [b'/', b'/', ..] | [b'@', ..]),
    }
}

/// Skips blank lines and comments. People put those before any form, not only this one.
pub(super) fn after_comments(text: &[u8]) -> &[u8] {
    let filler = lines(text).take_while(|line| is_filler(line));
    text[filler.map(<[u8]>::len).sum()..].trim_ascii_start()
}

/// Only a file that opens with `###` is cut at that mark. In any other, it may be part of the body.
pub(super) fn has_separators(file: &[u8]) -> bool {
    lines(file)
        .take(MAX_ENTRIES)
        .take_while(|line| is_filler(line))
        .any(is_separator)
}

/// In this format, the space between a body and the next request is not sent.
pub(super) fn split(file: &[u8]) -> Vec<&[u8]> {
    let mut entries = split_before(file, is_separator);
    if entries.len() <= MAX_ENTRIES {
        entries.retain(|entry| !lines(entry).all(is_filler));
    }
    entries.into_iter().map(<[u8]>::trim_ascii_end).collect()
}

/// Whether the body is only `< ./payload.json`, which stands for that file.
pub(super) fn is_file_reference(body: &[u8]) -> bool {
    matches!(body, [b'<', b' ', b'.' | b'/', ..]) && !body.trim_ascii_end().contains(&b'\n')
}

/// The path of a URL such as `{{host}}/webhooks`.
pub(super) fn without_variable_host(target: &[u8]) -> &[u8] {
    let scheme_len = memchr::memmem::find(target, b"://{{").map_or(0, |end| end + "://".len());
    match &target[scheme_len..] {
        rest @ [b'{', b'{', ..] => memchr::memchr(b'/', rest).map_or(b"/", |start| &rest[start..]),
        _ => target,
    }
}

fn is_separator(line: &[u8]) -> bool {
    line.starts_with(b"###")
}

fn is_filler(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    line.is_empty() || is_separator(line) || is_comment(line)
}
