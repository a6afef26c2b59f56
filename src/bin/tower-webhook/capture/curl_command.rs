//! Parses a curl command, from "Copy as cURL" or `send --curl`, into the request that it would
//! send.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, Method, header};

use super::{
    file::{MAX_ENTRIES, Result},
    framing::BodyLoss,
    head::Head,
    http_file,
    request::Capture,
    shell,
};

/// The options whose value could be confused with the URL or with options, and their short forms.
const OPTIONS_WITH_A_VALUE: [(&str, Option<u8>); 22] = [
    ("header", Some(b'H')),
    ("request", Some(b'X')),
    ("data", Some(b'd')),
    ("user", Some(b'u')),
    ("form", Some(b'F')),
    ("upload-file", Some(b'T')),
    ("user-agent", Some(b'A')),
    ("cookie", Some(b'b')),
    ("referer", Some(b'e')),
    ("proxy", Some(b'x')),
    ("output", Some(b'o')),
    ("write-out", Some(b'w')),
    ("max-time", Some(b'm')),
    ("data-ascii", None),
    ("data-binary", None),
    ("data-raw", None),
    ("data-urlencode", None),
    ("form-string", None),
    ("json", None),
    ("url", None),
    ("cacert", None),
    ("resolve", None),
];

pub(super) fn is_command(file: &[u8]) -> bool {
    next_command(file).is_some()
}

/// "Copy all as cURL" writes one command after another.
pub(super) fn split(mut rest: &[u8]) -> Result<Vec<&[u8]>> {
    let mut commands = Vec::new();
    while let Some(start) = next_command(rest).filter(|_| commands.len() <= MAX_ENTRIES) {
        rest = start;
        shell::take_pipeline(&mut rest)?;
        commands.push(&start[..start.len() - rest.len()]);
    }
    Ok(commands)
}

/// Skips comments and a prompt, and returns the rest if it starts with a command that is read here.
fn next_command(text: &[u8]) -> Option<&[u8]> {
    let rest = http_file::after_comments(text);
    let rest = rest.trim_prefix(b"$ ");
    ["curl ", "curl.exe ", "printf %s "]
        .iter()
        .any(|start| rest.starts_with(start.as_bytes()))
        .then_some(rest)
}

pub(super) fn read(mut text: &[u8]) -> Result<Capture> {
    let pipeline = shell::take_pipeline(&mut text)?;
    let mut command = Command::default();
    let words = match &pipeline[..] {
        // `send --curl` writes this for a body that no quoting gets through a terminal.
        [printf, decode, curl, ..] if *decode == [&b"base64"[..], b"-d"] => {
            let body = printf.last().and_then(|text| STANDARD.decode(text).ok());
            command.input = Some(body.ok_or("the command's base64 is damaged")?);
            curl
        }
        [curl, ..] if curl.first().is_some_and(|name| name.starts_with(b"curl")) => curl,
        _ => return Err("it is not a curl command".into()),
    };
    let mut arguments = words.iter().skip(1).map(Vec::as_slice);
    while let Some(word) = arguments.next() {
        let (option, attached) = split_option(word);
        let takes_value = OPTIONS_WITH_A_VALUE.iter().any(|(name, _)| *name == option);
        let value = attached.or_else(|| takes_value.then(|| arguments.next())?);
        command
            .apply(option, value.unwrap_or_default())
            .map_err(|problem| format!("curl's --{option} {problem}"))?;
    }
    command.into_capture()
}

/// Returns the option's long name, and its value if `word` holds that too, as `-sXPOST` does.
fn split_option(word: &[u8]) -> (&str, Option<&[u8]>) {
    let named = |letter: &u8| {
        let mut options = OPTIONS_WITH_A_VALUE.iter();
        options.find_map(|(name, short)| (*short == Some(*letter)).then_some(*name))
    };
    match word {
        [b'-', b'-', name @ ..] => (str::from_utf8(name).unwrap_or_default(), None),
        b"-G" => ("get", None),
        b"-I" => ("head", None),
        [b'-', letters @ ..] => (1..)
            .zip(letters)
            .find_map(|(end, letter)| Some((named(letter)?, &letters[end..])))
            .map_or(("", None), |(name, value)| {
                (name, Some(value).filter(|value| !value.is_empty()))
            }),
        _ => ("url", Some(word)),
    }
}

#[derive(Default)]
struct Command {
    head: Head,
    url: Vec<u8>,
    data: Option<Vec<u8>>,
    /// What is piped into curl.
    input: Option<Vec<u8>>,
    has_data_in_a_file: bool,
    is_json: bool,
    is_get: bool,
}

impl Command {
    fn apply(&mut self, option: &str, value: &[u8]) -> Result<()> {
        self.is_json |= option == "json";
        match (option, value) {
            ("header", [name @ .., b';']) if !name.contains(&b':') => self.head.add(name, b"")?,
            // This form tells curl to leave the header out.
            ("header", [name @ .., b':']) if !name.contains(&b':') => {}
            ("header", _) => self.head.add_line(value)?,
            ("request", _) => self.head.set_method(value)?,
            ("head", _) => self.head.set_method(b"HEAD")?,
            ("get", _) => self.is_get = true,
            ("user", _) => {
                let credentials = format!("Basic {}", STANDARD.encode(value));
                self.head.add(b"authorization", credentials.as_bytes())?;
            }
            // The value of an option that is not listed here also looks like a URL without a scheme.
            ("url", _) if !has_scheme(&self.url) => self.url = value.to_vec(),
            ("data-binary", b"@-") if self.input.is_some() => self.data = self.input.take(),
            ("data" | "data-ascii" | "data-binary" | "json", [b'@', ..]) | ("upload-file", _) => {
                self.has_data_in_a_file = true;
                self.add_data(b"");
            }
            ("data" | "data-ascii" | "data-binary" | "data-raw" | "json", _) => {
                self.add_data(value);
            }
            ("data-urlencode", _) => self.add_data(&url_encoded(value)),
            ("form" | "form-string", _) => {
                return Err("builds a new multipart body, so the signed bytes are gone".into());
            }
            _ => {}
        }
        Ok(())
    }

    fn add_data(&mut self, piece: &[u8]) {
        if let Some(data) = self.data.as_mut().filter(|_| !self.is_json) {
            data.push(b'&');
        }
        self.data.get_or_insert_default().extend_from_slice(piece);
    }

    fn into_capture(mut self) -> Result<Capture> {
        // Browsers put a backslash before `[]{}`, which curl would take for a pattern.
        self.url.retain(|&byte| byte != b'\\');
        if !has_scheme(&self.url) {
            self.url.splice(..0, *b"http://");
        }
        if let Some(query) = self.data.take_if(|_| self.is_get) {
            let has_query = self.url.contains(&b'?');
            self.url.push(if has_query { b'&' } else { b'?' });
            self.url.extend(query);
        }
        let mut head = self.head;
        head.set_target(&self.url)
            .map_err(|problem| format!("the curl command {problem}"))?;
        let Some(body) = self.data else {
            head.method.get_or_insert(Method::GET);
            return Ok(Capture::new(head, Vec::new()));
        };
        if !head.headers.contains_key(header::CONTENT_TYPE) {
            let default = if self.is_json {
                "application/json"
            } else {
                "application/x-www-form-urlencoded"
            };
            let default = HeaderValue::from_static(default);
            head.headers.insert(header::CONTENT_TYPE, default);
        }
        Ok(if self.has_data_in_a_file {
            Capture {
                head,
                body_loss: Some(BodyLoss::InAnotherFile),
                ..Capture::default()
            }
        } else {
            Capture::new(head, body)
        })
    }
}

fn has_scheme(url: &[u8]) -> bool {
    url.starts_with(b"http://") || url.starts_with(b"https://")
}

/// curl encodes what follows the first `=`, and leaves only `-._~` as they are.
fn url_encoded(field: &[u8]) -> Vec<u8> {
    let (name, value) = field.split_at(memchr::memchr(b'=', field).map_or(0, |end| end + 1));
    let mut encoded = name.trim_prefix(b"=").to_vec();
    for piece in form_urlencoded::byte_serialize(value) {
        match piece {
            "%7E" => encoded.push(b'~'),
            _ if piece.contains('*') => encoded.extend(piece.replace('*', "%2A").bytes()),
            _ => encoded.extend_from_slice(piece.as_bytes()),
        }
    }
    encoded
}
