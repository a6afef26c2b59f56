//! Splits a shell command into words. Nothing is run or expanded.
//!
//! `shlex` lacks bash's `$'…'`, which browsers use for any body with a `'` or a newline.

use std::mem;

use super::file::{Result, take_line};

/// Two for each header, and room to spare.
const MAX_WORDS: usize = 4 * super::head::MAX_HEADERS;

const MAX_PIPES: usize = 16;

const OPEN_QUOTE: &str = "a quote in the command is not closed; was it cut off?";

/// A command's words, without their quotes.
pub(super) type Words = Vec<Vec<u8>>;

/// Takes one line of commands off `rest`, and returns those that its pipes join.
pub(super) fn take_pipeline(rest: &mut &[u8]) -> Result<Vec<Words>> {
    let (mut commands, mut words) = (Vec::new(), Words::new());
    let mut word: Option<Vec<u8>> = None;
    while let Some(&byte) = rest.split_off_first() {
        match (byte, *rest) {
            (b'\n' | b';', _) => break,
            (b'\\', [b'\n', after @ ..] | [b'\r', b'\n', after @ ..]) => *rest = after,
            (b'^', [b'"' | b'\r' | b'\n', ..]) | (b'`', [b'\r' | b'\n', ..]) => {
                return Err("it is quoted for Windows; use \"Copy as cURL (bash)\"".into());
            }
            (b'#', _) if word.is_none() => {
                take_line(rest);
                break;
            }
            (b' ' | b'\t' | b'\r', _) => words.extend(word.take()),
            (b'|', _) => {
                words.extend(word.take());
                commands.push(mem::take(&mut words));
            }
            _ => take_piece(byte, rest, word.get_or_insert_default())?,
        }
        if words.len() > MAX_WORDS || commands.len() > MAX_PIPES {
            return Err(format!(
                "the command is past the limit of {MAX_WORDS} words or {MAX_PIPES} pipes"
            ));
        }
    }
    words.extend(word);
    commands.push(words);
    Ok(commands)
}

/// Adds what starts with `first` to `word`: a quoted string, an escape or that byte.
fn take_piece(first: u8, rest: &mut &[u8], word: &mut Vec<u8>) -> Result<()> {
    match (first, *rest) {
        (b'\'', _) => {
            let len = memchr::memchr(b'\'', rest).ok_or(OPEN_QUOTE)?;
            word.extend_from_slice(&rest[..len]);
            *rest = &rest[len + 1..];
        }
        (b'"', _) => take_double_quoted(rest, word)?,
        (b'$', [b'\'', after @ ..]) => {
            *rest = after;
            take_c_string(rest, Some(b'\''), word).ok_or(OPEN_QUOTE)?;
        }
        (b'\\', _) => word.extend(rest.split_off_first()),
        _ => word.push(literal(first, rest)?),
    }
    Ok(())
}

fn take_double_quoted(rest: &mut &[u8], word: &mut Vec<u8>) -> Result<()> {
    loop {
        match (*rest.split_off_first().ok_or(OPEN_QUOTE)?, *rest) {
            (b'"', _) => return Ok(()),
            (b'\\', [b'\n', after @ ..]) => *rest = after,
            (b'\\', [b'"' | b'\\' | b'$' | b'`', ..]) => word.extend(rest.split_off_first()),
            (byte, _) => word.push(literal(byte, rest)?),
        }
    }
}

/// Refuses what a shell would expand, since the result is unknown.
fn literal(byte: u8, rest: &[u8]) -> Result<u8> {
    match (byte, rest) {
        (b'$', [b'(' | b'{' | b'_' | b'A'..=b'Z' | b'a'..=b'z', ..]) => {
            Err("the command has a shell variable or substitution; put in its value".into())
        }
        _ => Ok(byte),
    }
}

/// Takes a string with C's escapes off `rest`, up to and including `quote` or else to the end, and
/// adds its bytes to `output`. bash's `$'…'` is written so, as are JSON's strings and those that
/// Python, Node and Go log.
pub(crate) fn take_c_string(
    rest: &mut &[u8],
    quote: Option<u8>,
    output: &mut Vec<u8>,
) -> Option<()> {
    loop {
        match rest.split_off_first().copied() {
            end if end == quote => return Some(()),
            Some(b'\\') => take_escape(rest, quote, output)?,
            byte => output.push(byte?),
        }
    }
}

fn take_escape(rest: &mut &[u8], quote: Option<u8>, output: &mut Vec<u8>) -> Option<()> {
    if let Some(code) = take_number(rest, 8, 3) {
        output.push(code as u8);
        return Some(());
    }
    let letter = *rest.split_off_first()?;
    if matches!(letter, b'u' | b'U')
        && let Some(character) = take_character(letter, rest)
    {
        output.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        return Some(());
    }
    let byte = match letter {
        b'a' => 0x07,
        b'b' => 0x08,
        b'e' | b'E' => 0x1b,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        b'\\' | b'\'' | b'"' | b'?' => letter,
        // JSON drops this backslash, and bash keeps it.
        b'/' if quote != Some(b'\'') => letter,
        b'x' if rest.first().is_some_and(u8::is_ascii_hexdigit) => take_number(rest, 16, 2)? as u8,
        _ => {
            output.push(b'\\');
            letter
        }
    };
    output.push(byte);
    Some(())
}

/// Takes the digits after `\u` or `\U`. JSON and Firefox write an emoji as two UTF-16 surrogates.
pub(crate) fn take_character(letter: u8, rest: &mut &[u8]) -> Option<char> {
    let mut after = *rest;
    let code = take_number(&mut after, 16, if letter == b'u' { 4 } else { 8 })?;
    let character = char::from_u32(code).or_else(|| {
        after = after.strip_prefix(b"\\u")?;
        let pair = [
            code.try_into().ok()?,
            take_number(&mut after, 16, 4)? as u16,
        ];
        char::decode_utf16(pair).next()?.ok()
    })?;
    *rest = after;
    Some(character)
}

fn take_number(rest: &mut &[u8], radix: u32, max_digits: usize) -> Option<u32> {
    let digits = rest.iter().take(max_digits);
    let (len, number) = digits
        .map_while(|&byte| char::from(byte).to_digit(radix))
        .fold((0, 0), |(len, number), digit| {
            (len + 1, number * radix + digit)
        });
    *rest = &rest[len..];
    (len > 0).then_some(number)
}
