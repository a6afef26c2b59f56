//! `send`: signs and posts one delivery, or prints it as a curl command.

use std::time::SystemTime;

use crate::{
    client::Response,
    curl,
    outcome::{Error, Outcome, Result},
    sender::{Sender, SenderFlags, new_id},
    terminal,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    sender: SenderFlags,
    /// The delivery's id; give the same one again to repeat a delivery [default: the one in the headers, or a new one]
    #[arg(long)]
    id: Option<String>,
    /// Print a curl command and send nothing
    #[arg(long)]
    curl: bool,
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let mut sender = args.sender.load()?;
    if args.curl && sender.endpoint.sends_the_secret() {
        return Err(Error::new(format!(
            "{} sends the secret itself, which a curl command would show; leave out --curl",
            sender.endpoint.scheme.id()
        )));
    }
    let own_body = sender.own_body.take();
    let is_sample = own_body.is_none();
    let id = args.id.clone().or_else(|| sender.given_id());
    let (id, now) = (id.map_or_else(new_id, Ok)?, SystemTime::now());
    let body = match own_body {
        Some(body) if sender.is_from_capture => sender.with_time(body, now)?,
        Some(body) => body,
        None => sender.sample(&id, now)?,
    };
    let carries_id =
        (is_sample && !body.is_empty()) || sender.endpoint.scheme.summary().id_header.is_some();
    if args.id.is_some() && !carries_id {
        return Err(Error::new(format!(
            "{} has no id header, and only the built-in sample has room for an id: leave out --id, and send the same body again to repeat it",
            sender.endpoint.scheme.id()
        )));
    }
    let delivery = sender.sign(&sender.signer, &id, now, body)?;
    if args.curl {
        let note = sender.capture_note.iter().map(|note| format!("# {note}"));
        terminal::print(note.chain([curl::command(&delivery)?]))?;
        return Ok(Outcome::Success);
    }

    let what = if is_sample {
        "the built-in sample"
    } else if sender.is_from_capture {
        "the capture, signed anew"
    } else if sender.endpoint.scheme.summary().signature_header.is_none() {
        "--body in the sender's envelope"
    } else {
        "--body"
    };
    let id = if carries_id {
        format!(", id {id}")
    } else {
        String::new()
    };
    let mut lines = vec![format!(
        "sending {what}, {} bytes{id}",
        delivery.body().len()
    )];
    lines.extend(
        sender
            .capture_note
            .iter()
            .map(|note| format!("  note: {note}")),
    );
    let response = sender.post(delivery);
    let is_accepted = response
        .as_ref()
        .is_ok_and(|response| response.status.is_success());
    match response {
        Ok(response) => {
            lines.extend(describe(&response));
            lines.extend(time_note(&sender).filter(|_| !is_accepted && !is_sample));
            lines.extend(sender.note_on_secret().filter(|_| !is_accepted));
        }
        Err(why) => lines.push(format!("no response: {why}")),
    }
    terminal::print(lines)?;
    Ok(Outcome::success_if(is_accepted))
}

fn describe(response: &Response) -> Vec<String> {
    let milliseconds = response.time.as_secs_f64() * 1000.0;
    let mut lines = vec![format!("{} in {milliseconds:.1} ms", response.status)];
    lines.extend(
        response
            .location
            .iter()
            .map(|to| format!("  note: senders do not follow this redirect to {to}")),
    );
    lines.extend(terminal::excerpt(&response.body));
    lines.extend(
        response
            .cut_off
            .iter()
            .map(|why| format!("  note: the response was cut off: {why}")),
    );
    lines
}

fn time_note(sender: &Sender) -> Option<String> {
    let path = sender.endpoint.scheme.summary().timestamp_in_body;
    let path = path.filter(|_| !sender.is_from_capture)?;
    Some(format!(
        "  note: the time in --body is not replaced, so its {path} must be the present time"
    ))
}
