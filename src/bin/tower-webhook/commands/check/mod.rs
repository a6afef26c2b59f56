//! `check`: sends valid and invalid deliveries to a receiver, and grades each response.

mod judge;
mod probe;

use crate::{
    outcome::{Outcome, Result},
    sender::{Sender, SenderFlags},
    terminal,
};
use judge::{Grade, Judgement};
use probe::Probe;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    sender: SenderFlags,
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let sender = args.sender.load()?;
    if try_probe(&sender, Probe::Good)? != Grade::Ok {
        let key = if sender.endpoint.uses_key_pair() {
            "that the key is the private one"
        } else {
            "the secret"
        };
        let settings = match sender.endpoint.takes_settings() {
            true => ", each --setting",
            false => "",
        };
        let stopped = format!(
            "stopped: rejections prove nothing until a good delivery passes; check the URL, --scheme{settings} and {key}, and give --body if the handler needs a real event"
        );
        terminal::print([stopped].into_iter().chain(sender.note_on_secret()))?;
        return Ok(Outcome::Failure);
    }
    let mut wrong = 0;
    for probe in Probe::AFTER_THE_FIRST {
        wrong += usize::from(matches!(
            try_probe(&sender, probe)?,
            Grade::Failed | Grade::Unclear
        ));
    }
    terminal::print([match wrong {
        0 => "passed".to_owned(),
        _ => format!("failed: {wrong} went wrong"),
    }])?;
    Ok(Outcome::success_if(wrong == 0))
}

fn try_probe(sender: &Sender, probe: Probe) -> Result<Grade> {
    let Judgement { grade, remark } = match probe.reason_to_skip(sender)? {
        Some(why) => Judgement {
            grade: Grade::Skipped,
            remark: why.to_owned(),
        },
        None => {
            let response = sender.post(probe.delivery(sender)?);
            judge::judge(probe, &response, &sender.endpoint.scheme)
        }
    };
    terminal::print([format!(
        "{:<8} {:<20} {remark}",
        grade.as_str(),
        probe.name()
    )])?;
    Ok(grade)
}
