//! Reports on any run of a tree. Each reads only the stretch of the journal between two whole histories.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::reading::{labelled, search_entries};
use crate::journal::{Event, any_event};
use crate::machine::TreeState;
use crate::store::{Head, LabelKey, Store, StoreError, UNINDEXED};
use crate::{Report, RunId, Status, Timestamp};

/// What one stretch of a journal says of its runs.
pub(crate) struct Stretch {
    /// The newest reports that were wanted, by the position at which each run began or left the queue.
    pub(crate) reports: BTreeMap<u64, Report>,
    /// The position after which the stretch before it begins.
    pub(crate) previous: u64,
}

/// Reads from `after` to the first whole history beyond `until`, and keeps the last `most` runs that are `wanted`.
pub(crate) async fn read_stretch(
    store: &dyn Store,
    head: &Head,
    (after, until): (u64, u64),
    now: Timestamp,
    most: usize,
    wanted: impl Fn(RunId, u64) -> bool,
) -> Result<Stretch, StoreError> {
    let mut state = TreeState::new(head.session.clone(), after);
    let (mut stretch, mut began) = (Stretch { reports: BTreeMap::new(), previous: head.cut }, 0);
    let mut keep = |state: &TreeState, run: Option<RunId>, place: u64, status: Option<Status>| {
        let report = run.filter(|run| wanted(*run, place)).and_then(|run| state.report(run, now));
        stretch
            .reports
            .extend(report.map(|report| (place, Report { status: status.unwrap_or(report.status), ..report })));
        if stretch.reports.len() > most {
            stretch.reports.pop_first();
        }
    };
    let next_stretch = search_entries(store, &head.session, after, |entry| {
        match &entry.event {
            Event::HistoryReplaced(replacement) if entry.position == after + 1 => {
                stretch.previous = replacement.carried.as_ref().map_or(0, |carried| carried.previous).max(head.cut);
            }
            Event::HistoryReplaced(_) if entry.position > until && state.position() > after => {
                return ControlFlow::Break(());
            }
            Event::RunStarted { parent_call: None, .. } => began = entry.position,
            Event::RunWithdrawn { run } => keep(&state, Some(*run), entry.position, Some(Status::Cancelled)),
            Event::RunJoined { run } => keep(&state, Some(*run), entry.position, Some(Status::Completed)),
            any_event! {
                RunQueued | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried | Replied
                | ReplyDiscarded | Corrected | Compacted | Steered | StepOpened | StepReopened | AttemptRecorded
                | ApprovalRequested | ApprovalDecided | CallStarted | CallFinished | Paused | Resumed | Restarted
                | RunFinished | RunReopened | HistoryReplaced | HistoryCut | CallParked | CallWoken | StepAbandoned
                | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked | HandedOff
                | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed
                | Intervened | RequestEdited
            } => {}
        }
        state.apply(entry);
        if matches!(entry.event, Event::RunFinished { continued_as: None, .. }) && entry.member.is_root() {
            keep(&state, state.latest_run(), began, None);
        }
        ControlFlow::Continue(())
    });
    if next_stretch.await?.is_none() {
        keep(&state, state.latest_run().filter(|_| !state.status().is_finished()), began, None);
        state
            .queue()
            .zip(state.position() + 1..)
            .for_each(|(request, place)| keep(&state, Some(request.run), place, None));
    }
    Ok(stretch)
}

/// The report on any run of a tree, or `None` if its journal does not have the run.
pub(crate) async fn report_on(
    store: &dyn Store,
    head: &Head,
    run: RunId,
    now: Timestamp,
) -> Result<Option<Report>, StoreError> {
    let report_in = async |range| {
        let stretch = read_stretch(store, head, range, now, 1, |other, _| other == run).await?;
        Ok::<_, StoreError>(stretch.reports.into_values().next())
    };
    let recent = report_in((head.summary.fold_after, u64::MAX)).await?;
    if recent.is_some() || head.summary.fold_after == head.cut {
        return Ok(recent);
    }
    match start_of(store, head, run).await? {
        Some(after) => report_in((after, after)).await,
        None if store.setting(UNINDEXED).await?.is_some() => report_in((head.cut, u64::MAX)).await,
        None => Ok(None),
    }
}

/// The position after which the last earlier stretch that holds `run` begins.
pub(crate) async fn start_of(store: &dyn Store, head: &Head, run: RunId) -> Result<Option<u64>, StoreError> {
    let places = labelled(store, LabelKey::run(&head.session, run), usize::MAX).await?;
    Ok(places.iter().rfind(|(session, _)| *session == head.session).map(|(_, position)| position.saturating_sub(1)))
}
