//! Parses what `inbox show` prints of a stored delivery.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    file::{Result, lines},
    framing::BodyLoss,
    head::Head,
    request::Capture,
};

/// Follows an excerpt that is escaped or cut, with the exact body after it.
pub(crate) const EXACT_BODY: &str = "  exact body, in base64: ";
/// Takes the place of that on a terminal.
pub(crate) const NO_EXACT_BODY: &str =
    "  (escaped or cut; a file or a pipe also gets the exact body)";

/// The first line is the delivery's key.
pub(super) fn is_stored(file: &[u8]) -> bool {
    let key = lines(file.trim_ascii_start())
        .next()
        .map(<[u8]>::trim_ascii);
    key.is_some_and(|key| key.len() == 64 && key.iter().all(u8::is_ascii_hexdigit))
}

pub(super) fn read(file: &[u8]) -> Result<Capture> {
    let text = str::from_utf8(file).map_err(|_| "it is not UTF-8")?;
    let after = |label: &'static str| {
        text.lines()
            .filter_map(move |line| line.strip_prefix(label))
    };
    let len =
        after("  body, ").find_map(|rest| rest.strip_suffix(" bytes:")?.parse::<usize>().ok());
    let len = len.ok_or("it shows a stored delivery, but not its content")?;

    let mut head = Head::default();
    let path = after("  path: ").next().unwrap_or("/");
    head.set_target(path.as_bytes())?;
    for line in after("  header ") {
        head.add_line(line.as_bytes())
            .map_err(|problem| format!("a header {problem}"))?;
    }
    let body = match after(EXACT_BODY).next() {
        Some(base64) => BASE64_STANDARD.decode(base64.trim()).ok(),
        None if after(NO_EXACT_BODY).next().is_some() => None,
        None => {
            let shown = after("  |").flat_map(|line| [line.trim_prefix(' '), "\n"]);
            let mut body = shown.collect::<String>().into_bytes();
            // Only the length says whether the last line has an end.
            if body.len() > len {
                body.pop();
            }
            Some(body)
        }
    };
    let body = body.filter(|body| body.len() == len);
    Ok(Capture {
        head,
        body_loss: body.is_none().then_some(BodyLoss::InAnotherFile),
        body: body.unwrap_or_default(),
        is_query_rebuilt: false,
    })
}
