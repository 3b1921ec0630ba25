//! Where today's agents part from a recording.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;

use crate::text::printable;

/// The first thing that today's agents would do otherwise. It prints as a diff that is safe for a terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[non_exhaustive]
pub struct Difference {
    /// The [number](crate::view::Step::number) of the step in the recording's trace.
    pub step: usize,
    /// The agent or workflow that differs.
    pub agent: String,
    /// What differs, such as `the request`.
    pub subject: String,
    /// That thing as it was recorded.
    pub recorded: String,
    /// That thing as it would be today.
    pub today: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { step, agent, subject, recorded, today } = self;
        let (recorded, today) = (format!("{recorded}\n"), format!("{today}\n"));
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&recorded, &today);
        let text =
            format!("step {step}, {agent}: {subject} differs\n{}", diff.unified_diff().header("recorded", "today"));
        f.write_str(&printable(text.trim_end()))
    }
}

/// A difference that has yet to be placed.
#[derive(Debug)]
pub(super) struct Mismatch {
    pub(super) subject: String,
    pub(super) recorded: String,
    pub(super) today: String,
}

impl Mismatch {
    pub(super) fn new(subject: impl Into<String>, recorded: impl Into<String>, today: impl Into<String>) -> Self {
        Self { subject: subject.into(), recorded: recorded.into(), today: today.into() }
    }

    pub(super) fn unless_equal(subject: impl Into<String>, recorded: String, today: String) -> Result<(), Self> {
        if recorded == today { Ok(()) } else { Err(Self::new(subject, recorded, today)) }
    }
}
