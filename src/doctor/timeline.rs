//! A run as the doctor reads it.

use std::collections::HashSet;

use crate::RunId;
use crate::view::{Step, Trace};

/// A timeline that would be longer shows its first and last steps, and those with findings.
const LONGEST: usize = 20_000;
const FIRST_STEPS: usize = 12;
const LAST_STEPS: usize = 8;
/// Of more findings than twice this, the first and last this many are shown.
const FINDINGS_AT_EACH_END: usize = 10;

pub(super) fn of_run(trace: &Trace, run: RunId) -> String {
    let steps: Vec<_> = trace.in_tree_order().into_iter().filter(|step| step.run == run).collect();
    let mut findings: Vec<_> = trace.findings().iter().filter(|finding| finding.run == run).collect();
    let total = findings.len();
    if total > 2 * FINDINGS_AT_EACH_END {
        findings.drain(FINDINGS_AT_EACH_END..total - FINDINGS_AT_EACH_END);
    }
    let mut timeline = lines(&steps, |_, _| true);
    if timeline.len() > LONGEST {
        let flagged: HashSet<_> = findings.iter().map(|finding| finding.step).collect();
        let is_at_an_end = |place: usize| place < FIRST_STEPS || place + LAST_STEPS >= steps.len();
        timeline = lines(&steps, |place, step| is_at_an_end(place) || flagged.contains(&step.number));
    }
    let listed: String = findings.iter().map(|finding| format!("{finding}\n")).collect();
    let shown = findings.len();
    format!("<timeline>\n{timeline}</timeline>\n\n<findings shown=\"{shown} of {total}\">\n{listed}</findings>")
}

fn lines(steps: &[&Step], is_shown: impl Fn(usize, &Step) -> bool) -> String {
    let steps: Vec<_> = steps.iter().enumerate().map(|(place, step)| is_shown(place, step).then_some(step)).collect();
    let lines = steps.chunk_by(|a, b| a.is_none() && b.is_none()).map(|group| match group {
        [Some(step)] => format!("{step:#}\n"),
        hidden => format!("     ({} steps are left out)\n", hidden.len()),
    });
    lines.collect()
}
