//! Messages for the outside: notices for webhooks, and word to a tool that its job is cancelled. They share the outbox
//! with messages for other trees, but their receivers can be down for days, so a failed try parks them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::Machine;
use super::failures::jittered;
use crate::journal::{CancelledJob, Event, Outgoing, OutgoingBody, Redelivery, RunRequest};
use crate::types::run_event::Subscription;
use crate::{CallId, MemberId, Report, Retry, RunEvent, RunId, Status};

const BACKOFF: Retry = Retry::attempts(u32::MAX).backoff(Duration::from_secs(2), Duration::from_hours(1));
/// How long a message is tried for.
const PATIENCE: Duration = Duration::from_hours(30 * 24);

impl Machine {
    /// Has these webhooks told of what happens to root runs from now on.
    pub(crate) fn subscribe(&mut self, webhooks: Vec<Subscription>) {
        self.webhooks = webhooks;
    }

    /// Tells webhooks if the run has come to need a person since the last commit. Several calls share one notice.
    pub(crate) fn notify_of_waits(&mut self) {
        let still_waits = !(self.state.pending.is_empty() && self.state.blocked.is_empty());
        if std::mem::take(&mut self.has_new_wait)
            && still_waits
            && !self.webhooks.is_empty()
            && let Some(request) = self.state.request(MemberId::ROOT).cloned()
            && let Some(report) = self.state.report(request.first_run(), self.now)
        {
            self.notify(&request, &report);
        }
    }

    /// Tells webhooks how the run of `request` has ended, or that it waits.
    pub(super) fn notify(&mut self, request: &RunRequest, report: &Report) {
        let event = match report.status {
            Status::Completed => RunEvent::Completed,
            Status::Failed => RunEvent::Failed,
            Status::Cancelled => RunEvent::Cancelled,
            Status::Running | Status::Sleeping | Status::Waiting => RunEvent::Waiting,
        };
        let wanted = self.webhooks.iter().filter(|webhook| webhook.events.contains(&event));
        for name in Vec::from_iter(wanted.map(|webhook| webhook.name.clone())) {
            let body = json!({
                "type": event,
                "timestamp": self.now.to_string(),
                "tenant": Some(self.state.session.tenant()).filter(|tenant| !tenant.is_empty()),
                "user": request.options.user,
                "data": report,
            });
            let body = OutgoingBody::Webhook { name, body: body.to_string().into() };
            self.post(MemberId::ROOT, self.next_id(request.run), body);
        }
    }

    /// Has the tool of a call that goes no further stop the job that it has started elsewhere, if it can.
    pub(super) fn cancel_job(&mut self, id: MemberId, call_id: CallId) {
        let Some((run, call)) = self.state.open_call(id, call_id) else { return };
        let Some(state) = call.park().filter(|park| park.tells_of_cancel).and_then(|park| park.state.clone()) else {
            return;
        };
        let request = RunRequest {
            options: run.request.options.caller_only(),
            ..RunRequest::new(run.request.run, run.request.agent.clone(), "".into(), run.request.trace)
        };
        let message = self.next_id(request.run);
        let job = CancelledJob { request, path: self.state.path(id), call: call_id, tool: call.tool.clone(), state };
        self.post(id, message, OutgoingBody::CancelJob(Box::new(job)));
    }

    /// Records that the outside has not taken a message, and when that is tried again. The pause grows for the receiver
    /// as a whole, so an outage costs one try an hour however many messages wait.
    pub(crate) fn handle_failed_notice(&mut self, id: RunId, error: String) {
        let Some(message) = self.state.outbox.iter().find(|message| message.id == id).cloned() else { return };
        let alike = self.state.outbox.iter().filter(|other| other.receiver() == message.receiver());
        let tried: Vec<_> = alike.filter_map(|other| Some((other.id, other.retry?))).collect();
        let last = tried.iter().map(|(_, retry)| *retry).max_by_key(|retry| retry.at);
        let since = message.retry.map_or(self.now, |retry| retry.since);
        let retry = last.filter(|last| last.at > self.now).map_or_else(
            || {
                let failures = last.map_or(1, |last| last.failures.saturating_add(1));
                Redelivery {
                    since,
                    failures,
                    at: self.now + jittered(BACKOFF.pause(failures), id, self.state.position),
                }
            },
            |last| Redelivery { since, ..last },
        );
        self.emit_on_run(MemberId::ROOT, Event::DeliveryFailed { id, error: error.clone(), retry });
        for (id, _) in tried.into_iter().filter(|(_, old)| retry.at.since(old.since) > PATIENCE) {
            self.emit_on_run(MemberId::ROOT, Event::MessageDelivered { id, error: Some(error.clone()) });
        }
    }

    /// The messages of the outbox that are to be delivered now, in order. Each gets its first try at once.
    pub(crate) fn due_messages(&self) -> impl Iterator<Item = &Arc<Outgoing>> {
        let paused = self.state.outbox.iter().filter(|message| message.retry.is_some_and(|retry| retry.at > self.now));
        let paused: BTreeSet<_> = paused.map(|message| message.receiver()).collect();
        self.state.outbox.iter().filter(move |message| message.retry.is_none() || !paused.contains(&message.receiver()))
    }
}
