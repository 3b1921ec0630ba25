//! Steps as lines of text.

use std::fmt::{self, Write};
use std::time::Duration;

use itertools::Itertools;

use super::{Step, StepKind, StepStatus, Trace};
use crate::Cost;
use crate::text::{printable, shorten};

/// Deeper steps are indented no further, so that a line's length has a bound.
const DEEPEST_INDENT: usize = 24;
const INPUT_BYTES: usize = 60;
const OUTPUT_BYTES: usize = 60;

/// One line that is safe to print on a terminal. `{:#}` quotes more of the input and output.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = format!("{:>4} {}", self.number, "  ".repeat(self.depth.min(DEEPEST_INDENT)));
        match (self.kind, self.turn) {
            (StepKind::Run, _) => line.push_str("agent"),
            (kind, Some(turn)) => write!(line, "{kind} {turn}")?,
            (kind, None) => write!(line, "{kind}")?,
        }
        if !self.name.is_empty() && self.kind != StepKind::Approval {
            write!(line, " {}", self.name.replace('\n', " "))?;
        }
        let (input_bytes, output_bytes) = match (f.alternate(), self.status) {
            (true, _) => (usize::MAX, usize::MAX),
            (false, StepStatus::Succeeded) if self.kind != StepKind::Approval => (INPUT_BYTES, OUTPUT_BYTES),
            (false, _) => (INPUT_BYTES, usize::MAX),
        };
        if !self.input.is_empty() {
            write!(line, ": {}", shorten(&self.input, input_bytes))?;
        }
        let facts = self.facts();
        if !facts.is_empty() {
            write!(line, "  [{}]", facts.join(", "))?;
        }
        if !self.output.is_empty() {
            write!(line, " → {}", shorten(&self.output, output_bytes))?;
        }
        f.write_str(&printable(&line))
    }
}

impl Step {
    fn facts(&self) -> Vec<String> {
        let mut facts = Vec::new();
        if self.status != StepStatus::Succeeded {
            facts.push(self.status.to_string().to_uppercase());
        }
        facts.extend(self.duration().map(rounded));
        // A call's tokens are those of the run below it.
        if self.usage.llm_calls > 0 && self.call.is_none() {
            facts.push(format!("{}+{} tokens", self.usage.input_tokens, self.usage.output_tokens));
            facts.extend(self.usage.cost.filter(|cost| *cost > Cost::default()).map(|cost| cost.to_string()));
        }
        for (marks, what) in [(&self.retries, "retried"), (&self.restarts, "restarted")] {
            facts.extend((!marks.is_empty()).then(|| format!("{what} {}×", marks.len())));
        }
        let acts = self.interventions.iter().map(|intervention| intervention.to_string());
        facts.extend(acts.unique());
        facts
    }
}

/// The tree, a step to a line, and then the findings.
impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.in_tree_order().iter().try_for_each(|step| writeln!(f, "{step}"))?;
        if !self.findings().is_empty() {
            writeln!(f)?;
        }
        self.findings().iter().try_for_each(|finding| writeln!(f, "{finding}"))
    }
}

fn rounded(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{:.1}s", duration.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}
