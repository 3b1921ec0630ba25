//! The runs of several sessions as one trace.

use std::collections::HashMap;

use super::{Finding, Step, Trace};
use crate::{SessionId, SpanId};

/// One root run of an exchange.
pub(crate) struct RunTrace {
    pub(crate) session: SessionId,
    /// The span that set it off.
    pub(crate) parent_span: Option<SpanId>,
    pub(crate) trace: Trace,
}

impl Trace {
    /// Hangs each run below the message that started it, or a reply below the run that gave it.
    pub(crate) fn of_exchange(mut runs: Vec<RunTrace>) -> Self {
        runs.sort_by_key(|run| run.trace.steps.first().map(|step| step.start));
        let (mut by_message, mut by_span) = (HashMap::new(), HashMap::new());
        for (index, run) in runs.iter().enumerate() {
            for step in &run.trace.steps {
                by_message.extend(step.sent_to.as_ref().map(|to| (to.run, (index, step.number))));
                by_span.insert(step.span, (index, step.number));
            }
        }
        // Clocks differ between nodes, so a run is placed only after the one that caused it.
        let (mut caused, mut stack) = (vec![Vec::new(); runs.len()], Vec::new());
        for (index, run) in runs.iter().enumerate().rev() {
            let message = run.trace.steps.first().and_then(|first| by_message.get(&first.run));
            match message.or_else(|| by_span.get(&run.parent_span?)) {
                Some(&(above, step)) => caused[above].push((index, step)),
                None => stack.push((index, None)),
            }
        }
        let mut whole = Self::default();
        while let Some((index, parent)) = stack.pop() {
            let before = whole.steps.len();
            whole.append(&runs[index], parent);
            stack.extend(caused[index].iter().map(|(index, step)| (*index, Some(before + step))));
        }
        whole
    }

    fn append(&mut self, RunTrace { session, trace, .. }: &RunTrace, parent: Option<usize>) {
        let (before, depth) = (self.steps.len(), parent.map_or(0, |parent| self.steps[parent - 1].depth + 1));
        self.steps.extend(trace.steps.iter().map(|step| Step {
            number: before + step.number,
            parent: step.parent.map(|own| before + own).or(parent),
            depth: depth + step.depth,
            session: Some(session.clone()),
            ..step.clone()
        }));
        let findings = trace.findings.iter().map(|finding| Finding { step: before + finding.step, ..finding.clone() });
        self.findings.extend(findings);
        parent.into_iter().for_each(|parent| self.charge(parent, trace.usage()));
    }
}
