//! A run as the doctor reads it.

use std::collections::HashSet;
use std::fmt::Write;

use crate::RunId;
use crate::view::{Finding, Step, Trace};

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
    let listed: String = findings.iter().map(|finding: &&Finding| format!("{finding}\n")).collect();
    format!(
        "<timeline>\n{timeline}</timeline>\n\n<findings shown=\"{} of {total}\">\n{listed}</findings>",
        findings.len()
    )
}

fn lines(steps: &[&Step], is_shown: impl Fn(usize, &Step) -> bool) -> String {
    let (mut text, mut skipped) = (String::new(), 0);
    for (place, step) in steps.iter().enumerate() {
        if !is_shown(place, step) {
            skipped += 1;
            continue;
        }
        if skipped > 0 {
            let _ = writeln!(text, "     ({} steps are left out)", std::mem::take(&mut skipped));
        }
        let _ = writeln!(text, "{step:#}");
    }
    text
}
