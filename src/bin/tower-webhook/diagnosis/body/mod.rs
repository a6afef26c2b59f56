//! Diagnoses a body that changed between the sender and the check.
//!
//! Each [`Alteration`] is one such change, with a function that undoes it. Editors and parsers make
//! several at once, so the search combines them, at most one from each stage, and the fewest first.

mod alteration;
mod compression;
mod form;
mod json_escapes;
mod json_layout;
mod text;
mod wrapping;

use std::{borrow::Cow, mem};

use tower_webhook::Verifier;

use super::{case::Case, finding::Finding};
use crate::payload;
use alteration::Alteration;
pub(super) use alteration::KEEP_THE_BYTES;
pub(super) use compression::unreadable_compression;
pub(super) use form::undeclared_form;

type Stage = &'static [Alteration];

/// In the order in which they are undone, from the outside in.
fn stages(is_declared_json: bool) -> Vec<Stage> {
    let shown_as_json = if is_declared_json {
        &[]
    } else {
        form::SHOWN_AS_JSON
    };
    vec![
        text::BYTE_ORDER_MARKS,
        wrapping::CONTAINERS,
        wrapping::ENCODINGS,
        compression::ALTERATIONS,
        text::CHARSETS,
        text::LINES,
        json_layout::ALTERATIONS,
        json_escapes::ALTERATIONS,
        shown_as_json,
        form::ESCAPES,
        text::ENDS,
    ]
}

/// Alterations that were undone in turn, without a match.
#[derive(Default)]
struct Chain {
    alterations: Vec<&'static Alteration>,
    next_stage: usize,
}

/// A breadth-first search. It stores chains and recomputes their bytes, so that it holds at most
/// two copies of the body at a time.
pub(super) struct Search<'a> {
    case: &'a Case<'a>,
    verifier: Option<Verifier>,
    stages: Vec<Stage>,
    chains: Vec<Chain>,
}

impl<'a> Search<'a> {
    pub(super) fn new(case: &'a Case<'a>) -> Self {
        Self {
            case,
            verifier: case.verifier_of(case.endpoint).ok(),
            stages: stages(payload::is_declared_json(&case.received.head.headers)),
            chains: vec![Chain::default()],
        }
    }

    /// Tries each chain with one more alteration. The first round tries each alteration alone.
    pub(super) fn next_round(&mut self) -> Option<Vec<Finding>> {
        let chains = mem::take(&mut self.chains);
        let matched = chains.iter().find_map(|chain| self.extend(chain))?;
        let finding = |alteration: &&Alteration| Finding::undone(alteration.cause, alteration.fix);
        Some(matched.iter().map(finding).collect())
    }

    pub(super) fn remaining_rounds(&mut self) -> Option<Vec<Finding>> {
        while !self.chains.is_empty() {
            if let Some(findings) = self.next_round() {
                return Some(findings);
            }
        }
        None
    }

    fn extend(&mut self, chain: &Chain) -> Option<Vec<&'static Alteration>> {
        let (case, verifier) = (self.case, self.verifier.as_ref()?);
        let mut body = Cow::Borrowed(&case.received.body[..]);
        for alteration in &chain.alterations {
            case.has_time().then_some(())?;
            body = (alteration.undo)(&body)?.into_owned().into();
        }
        // A change to the end is the most common, and a later stage would undo it in passing.
        let last = self.stages.len() - 1;
        for stage in [last].into_iter().chain(chain.next_stage..last) {
            for alteration in self.stages[stage] {
                case.has_time().then_some(())?;
                let Some(earlier) = (alteration.undo)(&body).filter(|earlier| *earlier != body)
                else {
                    continue;
                };
                let alterations = [&chain.alterations[..], &[alteration]].concat();
                if case.matches(verifier, &case.received.head, &earlier) {
                    return Some(alterations);
                }
                if stage < last {
                    self.chains.push(Chain {
                        alterations,
                        next_stage: stage + 1,
                    });
                }
            }
        }
        None
    }
}
