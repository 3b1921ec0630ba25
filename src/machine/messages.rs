//! Messages between trees. The journal is the outbox: a message is committed with whatever sent it, and posted after.

use std::sync::Arc;
use std::time::Duration;

use super::run_state::CallState;
use super::runs::result_of;
use super::{Dispatch, LabelKind, Machine};
use crate::journal::{
    Awaited, CallOutcome, CallResult, Cause, Event, Outgoing, OutgoingBody, ReplyMode, ReplyTo, RunRequest,
};
use crate::{Author, CallId, Content, MemberId, Outcome, RunId};

const DEFAULT_MOST_MESSAGES: u64 = 200;

/// The cause of what `request` sets off. One that nothing set off begins an exchange.
pub(super) fn cause_below(request: &RunRequest) -> Cause {
    let own = (request.run, request.config.limits.messages.unwrap_or(DEFAULT_MOST_MESSAGES));
    let (exchange, most_messages) = request.cause.as_ref().map_or(own, |cause| (cause.exchange, cause.most_messages));
    Cause { exchange, most_messages, sender: None, schedule: None, reply_to: None, is_reply: false, sent_at: None }
}

impl Machine {
    /// Puts a call's message in the outbox. For an ask, gives what the call then waits for, and for how long.
    pub(super) fn send(
        &mut self,
        id: MemberId,
        call: CallId,
        dispatch: Dispatch,
    ) -> Option<(Awaited, Option<Duration>)> {
        let Dispatch { to, agent, is_shared, input, after, reply, timeout, output_schema } = dispatch;
        let (run, root) = self.state.active(id).zip(self.state.active(MemberId::ROOT))?;
        let message = self.next_id(run.request.run);
        let body = input.map_or(OutgoingBody::Cancel { to: to.clone(), run: None }, |input| {
            let reply_to = reply.map(|mode| ReplyTo { agent: root.request.agent.clone(), mode });
            let mut request = self.request_from(&root.request, id, message, agent, input);
            // The inbox's time is never before the tree was made, whatever the nodes' clocks say.
            let sent_at = Some(self.now.max(self.inbox_time));
            request.cause.iter_mut().for_each(|cause| (cause.reply_to, cause.sent_at) = (reply_to.clone(), sent_at));
            request.options.output_schema = output_schema;
            (request.parent_span, request.not_before) =
                (Some(run.call_span(call)), after.map(|after| self.now + after));
            OutgoingBody::Input { to: to.clone(), is_shared, request: Arc::new(request) }
        });
        self.decided.labels.push((LabelKind::Trace(root.request.trace), root.started_at));
        let outgoing = Outgoing { call: Some(call), ..Outgoing::new(message, body) };
        self.emit_on_call(id, call, Event::MessageSent(Arc::new(outgoing)));
        (reply == Some(ReplyMode::Result)).then_some((Awaited::Answer { session: to, run: message }, timeout))
    }

    /// Input from session `id`, as part of the exchange of the root run `origin`. Only the caller travels with it: not
    /// a waiver of approvals, nor a choice of model.
    fn request_from(
        &self,
        origin: &RunRequest,
        id: MemberId,
        run: RunId,
        agent: Arc<str>,
        input: Content,
    ) -> RunRequest {
        let speaker = if id.is_root() { &origin.agent } else { self.state.speaker(id).unwrap_or(&origin.agent) };
        let address = self.state.session.address().filter(|_| id.is_root()).map_or(speaker.clone(), Arc::from);
        let sender = Some(self.state.session.in_tenant(""));
        RunRequest {
            options: origin.options.caller_only(),
            cause: Some(Box::new(Cause { sender, ..cause_below(origin) })),
            ..RunRequest::new(run, agent, input.by(Author::Agent(address)), origin.trace)
        }
    }

    /// Tells whoever asked for a root run how it has ended.
    pub(super) fn reply(&mut self, request: &RunRequest, outcome: &Outcome) {
        let Some((to, ReplyTo { agent, mode })) =
            request.sender().zip(request.cause.as_ref().and_then(|cause| cause.reply_to.as_ref()))
        else {
            return;
        };
        // A run that is resumed after it has failed has had its one reply, so the receiver drops a second.
        let (run, id) = (request.first_run(), RunId(super::derive_id(request.first_run(), 0, 0)));
        let body = match mode {
            ReplyMode::Result => OutgoingBody::Answer { to: to.clone(), run, outcome: outcome.clone() },
            ReplyMode::Message => {
                let text = result_of(&request.agent, outcome).content.text;
                let input = Content::from(format!("This is the reply to your earlier message.\n{text}"));
                let mut reply = self.request_from(request, MemberId::ROOT, id, agent.clone(), input);
                let sent_at = request.cause.as_ref().and_then(|cause| cause.sent_at);
                reply.cause.iter_mut().for_each(|cause| (cause.is_reply, cause.sent_at) = (true, sent_at));
                reply.parent_span =
                    self.state.run(MemberId::ROOT).filter(|run| run.request.run == request.run).map(|run| run.span);
                OutgoingBody::Input { to: to.clone(), is_shared: false, request: Arc::new(reply) }
            }
        };
        self.post(MemberId::ROOT, id, body);
    }

    /// Cancels the run that a parked call had asked for, if it waits for an answer.
    pub(super) fn withdraw_ask(&mut self, id: MemberId, awaited: Option<Awaited>) {
        if let Some(Awaited::Answer { session, run }) = awaited {
            self.post(id, self.next_id(run), OutgoingBody::Cancel { to: session, run: Some(run) });
        }
    }

    pub(super) fn post(&mut self, id: MemberId, message: RunId, body: OutgoingBody) {
        self.emit_on_run(id, Event::MessageSent(Arc::new(Outgoing::new(message, body))));
    }

    /// Records that the receiver has taken a message of the outbox, or why it will not.
    pub(crate) fn handle_delivery(&mut self, message: RunId, error: Option<String>) {
        let Some(call_id) = self.state.outbox.iter().find(|sent| sent.id == message).map(|sent| sent.call) else {
            return;
        };
        self.emit_on_run(MemberId::ROOT, Event::MessageDelivered { id: message, error: error.clone() });
        let Some((call_id, id)) = call_id.and_then(|call| Some((call, *self.state.parked.get(&call)?))) else { return };
        let Some((_, call)) = self.state.open_call(id, call_id).filter(|(_, call)| call.state == CallState::Parked)
        else {
            return;
        };
        let own =
            call.park().and_then(|park| if let Awaited::Delivery(result) = &park.on { Some(&**result) } else { None });
        let result = match (error, own) {
            (Some(error), Some(own)) if call.is_write() => {
                let text =
                    format!("{}\n[The call was made, but its message was not delivered: {error}.]", own.content.text);
                CallResult { outcome: CallOutcome::Failed, content: text.into(), ..own.clone() }
            }
            (Some(error), _) => {
                CallResult::new(CallOutcome::Failed, format!("The message was not delivered: {error}."))
            }
            (None, Some(own)) if self.state.outbox.iter().all(|other| other.call != Some(call_id)) => own.clone(),
            (None, _) => return,
        };
        self.resume_clocks(id);
        self.finish_call(id, call_id, result);
    }

    /// Ends the ask that waits for `run`. One that has timed out or been cancelled no longer does.
    pub(super) fn receive_answer(&mut self, run: RunId, outcome: &Outcome) {
        let asked = self.state.parks().find_map(|(id, park)| match &park.on {
            Awaited::Answer { session, run: awaited } if *awaited == run => Some((id, park.call, session.instance())),
            _ => None,
        });
        if let Some((id, call, instance)) = asked {
            self.end_wait(id, call, result_of(&instance.map_or("The agent".to_owned(), |(agent, _)| agent), outcome));
        }
    }

    /// The queued replies that the root's agent can hear before its next request. Each sender's order is kept.
    pub(super) fn joinable(&self, id: MemberId) -> Option<RunId> {
        let run = self.state.active(id).filter(|_| id.is_root())?;
        let queue = || self.state.queue.iter().filter(|request| request.not_before.is_none());
        let joins = |request: &&Arc<RunRequest>| {
            request.cause.as_ref().is_some_and(|cause| cause.is_reply)
                && (request.agent == run.request.agent && request.options.user == run.request.options.user)
                && queue()
                    .find(|other| other.sender() == request.sender())
                    .is_some_and(|first| first.run == request.run)
        };
        queue().find(joins).map(|request| request.run)
    }

    pub(super) fn join_replies(&mut self, id: MemberId) {
        while let Some(run) = self.joinable(id) {
            let trace = self.state.queue.iter().find(|request| request.run == run).map(|request| request.trace);
            let started_at = self.state.run(id).map(|run| run.started_at);
            self.decided.labels.extend(trace.map(LabelKind::Trace).zip(started_at));
            self.emit_on_run(id, Event::RunJoined { run });
        }
    }
}
