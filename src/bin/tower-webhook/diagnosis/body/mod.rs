//! A body that changed between the sender and the check.
//!
//! Each [`Mistake`] proposes the bytes from before it happened. Editors and parsers make several at
//! once, so the search combines them, at most one from each stage, and the fewest first.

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
pub(super) use compression::unreadable_compression;
pub(super) use form::undeclared_form;

pub(super) const KEEP_THE_BYTES: &str = "verify the bytes as they were sent, before any parser, \
                                         editor or proxy rewrites them; `listen --save` keeps them exactly";

/// The earlier bytes, or `None` if the body shows no sign of the mistake.
type Undone<'a> = Option<Cow<'a, [u8]>>;

/// Something that happens to bodies, and how to undo it.
struct Mistake {
    /// A whole sentence, which must be true whenever the signature matches after `undo`.
    cause: &'static str,
    fix: &'static str,
    undo: fn(&[u8]) -> Undone<'_>,
}

impl Mistake {
    const fn new(cause: &'static str, undo: fn(&[u8]) -> Undone<'_>) -> Self {
        let fix = KEEP_THE_BYTES;
        Self { cause, fix, undo }
    }

    const fn with_fix(self, fix: &'static str) -> Self {
        Self { fix, ..self }
    }
}

type Stage = &'static [Mistake];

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
        compression::MISTAKES,
        text::CHARSETS,
        text::LINES,
        json_layout::MISTAKES,
        json_escapes::MISTAKES,
        shown_as_json,
        form::ESCAPES,
        text::ENDS,
    ]
}

/// Mistakes that were undone in turn, without a match.
#[derive(Default)]
struct Path {
    mistakes: Vec<&'static Mistake>,
    next_stage: usize,
}

/// A breadth-first search. It keeps paths and makes their bytes again, so that it holds at most two
/// copies of the body at a time.
pub(super) struct Search<'a> {
    case: &'a Case<'a>,
    verifier: Option<Verifier>,
    stages: Vec<Stage>,
    paths: Vec<Path>,
}

impl<'a> Search<'a> {
    pub(super) fn new(case: &'a Case<'a>) -> Self {
        Self {
            case,
            verifier: case.verifier_of(case.endpoint).ok(),
            stages: stages(payload::is_declared_json(&case.received.head.headers)),
            paths: vec![Path::default()],
        }
    }

    /// Tries each path with one more mistake. The first round tries each mistake alone.
    pub(super) fn next_round(&mut self) -> Option<Vec<Finding>> {
        let paths = mem::take(&mut self.paths);
        let matched = paths.iter().find_map(|path| self.extend(path))?;
        let finding = |mistake: &&Mistake| Finding::undone(mistake.cause, mistake.fix);
        Some(matched.iter().map(finding).collect())
    }

    pub(super) fn remaining_rounds(&mut self) -> Option<Vec<Finding>> {
        while !self.paths.is_empty() {
            if let Some(findings) = self.next_round() {
                return Some(findings);
            }
        }
        None
    }

    fn extend(&mut self, path: &Path) -> Option<Vec<&'static Mistake>> {
        let (case, verifier) = (self.case, self.verifier.as_ref()?);
        let mut body = Cow::Borrowed(&case.received.body[..]);
        for mistake in &path.mistakes {
            case.has_time().then_some(())?;
            body = (mistake.undo)(&body)?.into_owned().into();
        }
        // A change to the end is the most common, and a later stage would undo it in passing.
        let last = self.stages.len() - 1;
        for stage in [last].into_iter().chain(path.next_stage..last) {
            for mistake in self.stages[stage] {
                case.has_time().then_some(())?;
                let Some(earlier) = (mistake.undo)(&body).filter(|earlier| *earlier != body) else {
                    continue;
                };
                let mistakes = [&path.mistakes[..], &[mistake]].concat();
                if case.matches(verifier, &case.received.head, &earlier) {
                    return Some(mistakes);
                }
                if stage < last {
                    self.paths.push(Path {
                        mistakes,
                        next_stage: stage + 1,
                    });
                }
            }
        }
        None
    }
}
