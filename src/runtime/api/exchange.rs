//! Reading all that one input set off, across the sessions that it reached.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::Session;
use crate::journal::{Event, RunRequest};
use crate::runtime::shared::reading::{labelled, search_entries};
use crate::store::LabelKey;
use crate::view::{RunTrace, Trace};
use crate::{Error, RunId, SessionId, TraceId};

impl Session {
    /// The whole exchange that `run` is part of: every run under its trace id, in any session that this handle can
    /// reach. Each hangs below the message that started it, so the first step's usage is the total.
    ///
    /// This reads only those runs, however old their sessions are.
    pub async fn exchange(&self, run: RunId) -> Result<Trace, Error> {
        let Some(trace) = self.run_report(run).await?.trace_id else { return Ok(Trace::default()) };
        let places = labelled(&*self.node.store, LabelKey::trace(self.id.tenant(), trace), usize::MAX).await?;
        // A run that has neither sent a message nor come of one has no label.
        let places: BTreeSet<_> = places.into_iter().chain(self.start_of(run, trace).await?).collect();
        let mut runs = Vec::new();
        for (session, position) in places {
            if self.node.head(&session).await?.is_some_and(|head| self.node.can_see(&head)) {
                runs.extend(self.read_run(&session, position, trace).await?);
            }
        }
        Ok(Trace::of_exchange(runs))
    }

    async fn start_of(&self, run: RunId, trace: TraceId) -> Result<Option<(SessionId, u64)>, Error> {
        let after = self.handle_on::<()>(&self.head().await?, run).await?.watch.starts_after;
        let start = search_entries(&*self.node.store, &self.id, after, |entry| match root_request(&entry.event) {
            Some(request) if request.first_run() == run && request.trace == trace => {
                ControlFlow::Break((self.id.clone(), entry.position))
            }
            _ => ControlFlow::Continue(()),
        });
        Ok(start.await?)
    }

    /// The root run that starts at `position`, if it is under `trace`.
    async fn read_run(&self, session: &SessionId, position: u64, trace: TraceId) -> Result<Option<RunTrace>, Error> {
        let mut found = None;
        let search = search_entries(&*self.node.store, session, position.saturating_sub(1), |entry| {
            if let Some(request) = root_request(&entry.event) {
                if request.trace != trace || found.is_some() {
                    return ControlFlow::Break(());
                }
                let (session, parent_span) = (session.clone(), request.parent_span);
                found = Some(RunTrace { session, parent_span, trace: Trace::default() });
            }
            found.iter_mut().for_each(|run| _ = run.trace.push(entry));
            ControlFlow::Continue(())
        });
        search.await?;
        Ok(found)
    }
}

fn root_request(event: &Event) -> Option<&RunRequest> {
    if let Event::RunStarted { request, parent_call: None } = event { Some(request) } else { None }
}
