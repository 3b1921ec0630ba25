//! What has changed in a trace since a client was last told.

use std::collections::BTreeSet;

use crate::journal::Entry;
use crate::view::{Finding, Step, Trace};

#[derive(Default)]
pub(in crate::server) struct TraceChanges {
    trace: Trace,
    changed: BTreeSet<usize>,
    findings_sent: usize,
}

impl TraceChanges {
    /// For a client that has all of `trace`.
    pub(super) fn after(trace: Trace) -> Self {
        Self { findings_sent: trace.findings().len(), trace, changed: BTreeSet::new() }
    }

    pub(in crate::server) fn push_entry(&mut self, entry: &Entry) {
        self.changed.extend(self.trace.push(entry));
    }

    /// The trace, with the steps that have changed and the findings that are new since this was last asked.
    pub(in crate::server) fn take_changed(&mut self) -> (&Trace, Vec<&Step>, &[Finding]) {
        let Self { trace, changed, findings_sent } = self;
        let steps = std::mem::take(changed).into_iter().filter_map(|number| trace.step(number)).collect();
        (trace, steps, &trace.findings()[std::mem::replace(findings_sent, trace.findings().len())..])
    }
}
