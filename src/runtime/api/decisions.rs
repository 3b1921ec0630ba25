//! A person's word on a pending call: a decision, or its result.

use std::ops::ControlFlow;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;

use super::Session;
use crate::agent::AgentScope;
use crate::journal::{CallOutcome, CallResult, Decision, Event, InboxMessage, any_event};
use crate::runtime::input::{check_size, storable_json};
use crate::runtime::shared::contexts::NodeBackend;
use crate::runtime::shared::reading::{fold, search_entries};
use crate::store::{Head, Post, Refusal};
use crate::tool::{Arguments, Schema};
use crate::turn::check_changed_arguments;
use crate::{CallId, Error, Pending, PendingKind, RunId, Secret, Settlement};

const LONGEST_REASON: usize = 16 << 10;
const LONGEST_VALUE: usize = 8 << 20;

impl Session {
    /// The call of this id, as it waits for a person. If it does not, the error says what became of it.
    pub async fn pending(&self, call: CallId) -> Result<Pending, Error> {
        match self.head().await?.summary.pending.into_iter().find(|pending| pending.call == call) {
            Some(pending) => Ok(pending),
            None => Err(Word::on(self, call).not_pending(None).await),
        }
    }

    /// Lets a pending call run. Of all decisions on one call, only the one that takes effect succeeds.
    pub fn approve(&self, call: CallId) -> DecisionBuilder {
        DecisionBuilder { word: Word::on(self, call), approved: true, reason: String::new(), arguments: None }
    }

    /// Refuses a pending call. The model is told `reason`, which may be empty, and carries on.
    pub fn deny(&self, call: CallId, reason: impl AsRef<str>) -> DecisionBuilder {
        DecisionBuilder { approved: false, ..self.approve(call).reason(reason) }
    }

    /// Answers a question, or gives any other call that waits for its result that result. A string is passed as its
    /// text, and anything else as JSON.
    pub fn answer(&self, call: CallId, output: impl Serialize) -> AnswerBuilder {
        AnswerBuilder {
            word: Word::on(self, call),
            outcome: CallOutcome::Succeeded,
            output: serde_json::to_string(&output),
        }
    }

    /// Ends such a call with an error, which the model or the workflow is told.
    pub fn answer_error(&self, call: CallId, error: impl AsRef<str>) -> AnswerBuilder {
        AnswerBuilder { outcome: CallOutcome::Failed, ..self.answer(call, error.as_ref()) }
    }
}

/// What decisions and results have in common.
#[derive(Debug)]
struct Word {
    session: Session,
    call: CallId,
    run: Option<RunId>,
    requested_at: Option<crate::Timestamp>,
    by: Option<Arc<str>>,
    key: Option<u64>,
}

/// A decision that is made when it is awaited.
#[derive(Debug)]
#[must_use = "a decision is not made until it is awaited"]
pub struct DecisionBuilder {
    word: Word,
    approved: bool,
    reason: String,
    arguments: Option<Result<String, serde_json::Error>>,
}

/// A result that is given when it is awaited.
#[derive(Debug)]
#[must_use = "a result is not given until it is awaited"]
pub struct AnswerBuilder {
    word: Word,
    outcome: CallOutcome,
    output: Result<String, serde_json::Error>,
}

macro_rules! word_methods {
    ($builder:ident) => {
        impl $builder {
            /// Records who this is from.
            pub fn by(mut self, person: impl Into<Arc<str>>) -> Self {
                self.word.by = Some(person.into());
                self
            }

            /// Refuses it unless the call belongs to this run. A session that was deleted and made again can repeat a
            /// call's id, but never a run's.
            pub fn in_run(mut self, run: RunId) -> Self {
                self.word.run = Some(run);
                self
            }

            /// Refuses it unless the call has been waiting [since this time](Pending::requested_at). A call can ask
            /// twice, as when what it would do has changed, and a word on the first request must not settle the second.
            pub fn requested_at(mut self, time: crate::Timestamp) -> Self {
                self.word.requested_at = Some(time);
                self
            }

            /// Stores it under a key, which the session can be asked about later.
            #[cfg(feature = "server")]
            pub(crate) fn key(mut self, key: &str) -> Self {
                self.word.key = Some(self.word.session.stored_key(key));
                self
            }
        }

        impl IntoFuture for $builder {
            type Output = Result<(), Error>;
            type IntoFuture = BoxFuture<'static, Self::Output>;

            fn into_future(self) -> Self::IntoFuture {
                self.send().boxed()
            }
        }
    };
}
word_methods!(DecisionBuilder);
word_methods!(AnswerBuilder);

impl DecisionBuilder {
    /// Records why.
    pub fn reason(self, reason: impl AsRef<str>) -> Self {
        Self { reason: reason.as_ref().trim().to_owned(), ..self }
    }

    /// Has the call run with these arguments in place of its own, and tells the model so. They must pass the tool's
    /// schema and the call guardrails, or the call stays pending.
    pub fn arguments(self, arguments: impl Serialize) -> Self {
        Self { arguments: Some(serde_json::to_string(&arguments)), ..self }
    }

    async fn send(self) -> Result<(), Error> {
        let Self { mut word, approved, reason, arguments } = self;
        check_size(&reason, LONGEST_REASON)?;
        let arguments = match arguments.filter(|_| approved) {
            Some(json) => word.changed_arguments(json.map_err(Error::unwritable)?).await?,
            None => None,
        };
        let reason = (!reason.is_empty()).then(|| Secret::mask(&reason).into_owned());
        let decision = Decision { approved, reason, by: word.author()?, arguments };
        word.post(InboxMessage::Decide { call: word.call, run: word.run, decision }).await
    }
}

impl AnswerBuilder {
    async fn send(self) -> Result<(), Error> {
        let Self { mut word, outcome, output } = self;
        let (json, value) = storable_json(output, LONGEST_VALUE)?;
        let text = if let Value::String(text) = value { text } else { json };
        let (_, pending) = word.pending(PendingKind::Result).await?;
        if let Some(schema) = pending.schema.filter(|_| outcome == CallOutcome::Succeeded) {
            let read = Schema::compile(&schema).and_then(|schema| schema.read(&text));
            read.map_err(|problem| Error::InvalidInput(format!("the answer is not what was asked for: {problem}")))?;
        }
        let result = Box::new(CallResult { by: word.author()?, ..CallResult::new(outcome, text) });
        word.post(InboxMessage::Resolve { call: word.call, run: word.run, result }).await
    }
}

impl Word {
    fn on(session: &Session, call: CallId) -> Self {
        Self { session: session.clone(), call, run: None, requested_at: None, by: None, key: None }
    }

    fn author(&self) -> Result<Option<Arc<str>>, Error> {
        let author = self.by.as_ref().or(self.session.node.user());
        author.map(|name| crate::runtime::input::check_name(name, "person's name").map(|()| name.clone())).transpose()
    }

    /// The call as it waits now. What is checked against that is then only for this run.
    async fn pending(&mut self, kind: PendingKind) -> Result<(Head, Pending), Error> {
        let head = self.session.head().await?;
        let instead = match head.summary.pending.iter().find(|pending| pending.call == self.call) {
            None => None,
            Some(_) if self.run.is_some() && self.run != head.summary.run => Some(Settlement::OtherRun),
            Some(pending) if self.requested_at.is_some_and(|time| time != pending.requested_at) => {
                Some(Settlement::OtherRequest)
            }
            Some(pending) if pending.kind != kind => Some(Settlement::OtherKind),
            Some(pending) => {
                self.run = head.summary.run;
                return Ok((head.clone(), pending.clone()));
            }
        };
        Err(self.not_pending(instead).await)
    }

    /// The arguments that the call is to run with in place of its own, unless `json` is those.
    async fn changed_arguments(&mut self, json: String) -> Result<Option<Arc<str>>, Error> {
        let refuse = |problem| Error::InvalidInput(format!("the call cannot have these arguments. {problem}"));
        let (_, value) = storable_json(Ok(json.clone()), LONGEST_VALUE)?;
        let (head, pending) = self.pending(PendingKind::Approval).await?;
        if serde_json::from_str::<Value>(&json).is_ok_and(|written| written != value) || Secret::mask(&json) != json {
            return Err(refuse("They hold a key or password, which is never stored".to_owned()));
        }
        let value = Arguments::of_json(&json, value);
        if let Some(schema) = &pending.schema {
            Schema::compile(schema).and_then(|schema| schema.check(&value)).map_err(refuse)?;
            return Ok((value != pending.arguments).then(|| json.into()));
        }
        if value == pending.arguments {
            return Ok(None);
        }
        let Session { node, .. } = &self.session;
        let (team, state) = (self.session.team_named(&head.summary.agent)?, fold(&*node.store, &head).await?);
        let Some(member) = state.session_awaiting(self.call) else { return Err(self.not_pending(None).await) };
        let scope = AgentScope::of(&team, &state, member).map_err(|failure| refuse(failure.message))?;
        if scope.config().workflow {
            return Err(refuse("A workflow's step can only be approved or denied".to_owned()));
        }
        let Some(request) = state.request(member) else { return Err(self.not_pending(None).await) };
        let run = NodeBackend::new(node, None).context(&head.session, request, &scope);
        let arguments = run.scope(check_changed_arguments(&scope, &pending.tool, &json, &run)).await.map_err(refuse)?;
        Ok(Some(arguments.as_str().into()))
    }

    async fn post(&self, message: InboxMessage) -> Result<(), Error> {
        let Session { node, id, .. } = &self.session;
        match node
            .try_write(Post { key: self.key, requested_at: self.requested_at, ..node.post(id, message) }.into())
            .await?
        {
            Ok(_) => Ok(()),
            Err(Refusal::NotPending(instead)) => Err(self.not_pending(instead).await),
            Err(refusal) => Err(Error::refused(id, refusal)),
        }
    }

    /// Says what became of the call. Unless that is `known`, it is in the journal, between the call and its result.
    async fn not_pending(&self, known: Option<Settlement>) -> Error {
        let (call, mut last) = (self.call, None);
        let search = search_entries(
            &*self.session.node.store,
            &self.session.id,
            call.position.saturating_sub(1),
            |entry| {
                last = match &entry.event {
                    Event::ApprovalRequested(pending) if pending.call == call => Some(Settlement::Cancelled),
                    Event::CallParked(park) if park.call == call && entry.event.pending().is_some() => {
                        Some(Settlement::Answered)
                    }
                    Event::ApprovalDecided { call: decided, decision, .. } if *decided == call => {
                        Some(if decision.approved { Settlement::Approved } else { Settlement::Denied })
                    }
                    Event::CallFinished { call: ended, result, .. } if *ended == call => {
                        return ControlFlow::Break(last.map(|last| match (last, result.outcome) {
                            (Settlement::Approved | Settlement::Denied, _) => last,
                            (_, CallOutcome::Expired) => Settlement::Expired,
                            (_, CallOutcome::NotStarted | CallOutcome::Interrupted | CallOutcome::Unknown) => {
                                Settlement::Cancelled
                            }
                            _ => last,
                        }));
                    }
                    Event::RunFinished { .. } if entry.member.is_root() => return ControlFlow::Break(last),
                    any_event! {
                        RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted
                        | TurnRetried | Replied | ReplyDiscarded | Corrected | Compacted | Steered | StepOpened
                        | StepReopened | AttemptRecorded | ApprovalRequested | ApprovalDecided | CallStarted
                        | CallFinished | Paused | Resumed | Restarted | RunFinished | RunReopened | HistoryReplaced
                        | HistoryCut | CallParked | CallWoken | StepAbandoned | SignalReceived | SignalTaken
                        | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked | RunJoined | HandedOff
                        | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed
                        | Intervened | RequestEdited
                    } => last,
                };
                ControlFlow::Continue(())
            },
        );
        let instead = match known {
            Some(known) => Ok(Some(known)),
            None => search.await.map(|ended| ended.unwrap_or(last)),
        };
        instead.map_or_else(Error::from, |instead| Error::NotPending {
            call,
            instead: instead.unwrap_or(Settlement::NeverPending),
        })
    }
}
