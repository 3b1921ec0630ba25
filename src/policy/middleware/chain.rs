//! Passing requests and calls through all the middleware that binds a run.

use std::sync::Arc;
use std::time::Duration;

use super::definition::{Phase, PhaseFn, Phases};
use super::{CallRequest, Middleware, ModelRequest};
use crate::journal::{CallResult, Intervention, MiddlewareAction, RequestEdits, Splice, Subject, ToolSpec};
use crate::machine::Input;
use crate::model::{Listener, Model, ModelError, ModelErrorKind, Reply, Request, Stop};
use crate::tool::{Output, ToolError, storable};
use crate::types::conversation;
use crate::util::panic::contain_within;
use crate::util::type_map::TypeMap;
use crate::{CallId, Failure, FailureKind, RunContext, Secret};

const TIMEOUT: Duration = Duration::from_secs(120);

tokio::task_local! {
    /// The middleware whose code this task is in. Its own requests pass all the others, but not itself again.
    static AT_WORK: Vec<usize>;
}

/// The middleware that binds a run, in order. It is kept among the run's state, and is missing if there is none.
#[derive(Clone, Default)]
pub(crate) struct MiddlewareChain(Vec<Middleware>);

/// The names of the fields in which two values differ.
macro_rules! changed {
    ($old:expr, $new:expr, $($field:ident),*) => {
        [$((stringify!($field), $old.$field != $new.$field)),*].into_iter().filter(|field| field.1).map(|field| field.0)
    };
}

impl MiddlewareChain {
    pub(crate) fn of(run: &RunContext) -> Option<&Self> {
        run.all_state().get()
    }

    /// `state` with `inner` ahead of the middleware that it has. One that is given twice runs once, in its later place.
    pub(crate) fn extended<'a>(state: &TypeMap, inner: impl IntoIterator<Item = &'a Middleware>) -> TypeMap {
        let (mut state, mut all) = (state.clone(), Vec::from_iter(inner.into_iter().cloned()));
        if !all.is_empty() {
            all.extend(state.get::<Self>().into_iter().flat_map(|outer| outer.0.clone()));
            let is_last = |(index, own): &(usize, &Middleware)| all[index + 1..].iter().all(|m| m.id() != own.id());
            state.insert(Self(all.iter().enumerate().filter(is_last).map(|(_, own)| own.clone()).collect()));
        }
        state
    }

    /// The state of `run`, for an agent that is run on its behalf in other tasks.
    pub(crate) fn inherited(run: &RunContext) -> TypeMap {
        let mut state = run.all_state().clone();
        Self::of(run).into_iter().for_each(|chain| state.insert(Self(chain.members().cloned().collect())));
        state
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &Middleware> {
        self.0.iter().filter(|middleware| AT_WORK.try_with(|ids| ids.contains(&middleware.id())) != Ok(true))
    }

    fn phase<I, O>(&self, pick: fn(&Phases) -> &Phase<I, O>, subject: Subject) -> Vec<MiddlewareStage<'_, I, O>> {
        let stage =
            |middleware| Some(MiddlewareStage { middleware, code: pick(&middleware.phases).as_deref()?, subject });
        self.members().filter_map(stage).collect()
    }

    /// The request as it is to be sent.
    pub(crate) async fn before_model(&self, mut request: ModelRequest) -> Result<ModelRequest, Failure> {
        let run = request.run().clone();
        for stage in self.phase(|phases| &phases.before_model, Subject::Request) {
            let edited = stage.call(request.clone()).await.and_then(|edited| stage.sendable(&request, edited));
            let edited = edited.inspect_err(|failure| note(&run, None, stage.blocked(failure)))?;
            let model = (request.model.info().id != edited.model.info().id).then_some("model");
            let fields = model.into_iter().chain(changed!(request, edited, system, tools, messages, settings));
            stage.changed(fields).into_iter().for_each(|change| note(&run, None, change));
            request = edited;
        }
        Ok(request)
    }

    /// The reply to a request that has passed [`before_model`](Self::before_model). `sent` is the same request, as its
    /// model takes it.
    pub(crate) async fn answer(
        &self,
        request: &Arc<ModelRequest>,
        sent: Request<'_>,
        listener: &dyn Listener,
    ) -> Result<Reply, ModelError> {
        let (run, after) = (request.run(), self.phase(|phases| &phases.after_model, Subject::Reply));
        let block = |reply, intervention, failure| {
            note(run, None, intervention);
            Ok(Reply { parts: Vec::new(), stop: Stop::Blocked(Box::new(failure)), ..reply })
        };
        let mut answer = None;
        for stage in self.phase(|phases| &phases.instead_of_model, Subject::Request) {
            match stage.call(request.clone()).await {
                Ok(None) => continue,
                Ok(Some(Reply { parts, stop, .. })) => answer = Some(Reply { parts, stop, ..request.unsent() }),
                Err(failure) => return block(request.unsent(), stage.blocked(&failure), failure),
            }
            note(run, None, stage.did(MiddlewareAction::Answered));
            break;
        }
        let mut reply = match answer {
            Some(reply) => reply,
            None if after.is_empty() => request.model.complete(sent, listener).await?,
            None => request.model.complete(sent, &Withheld(listener)).await?,
        };
        for stage in self.phase(|phases| &phases.on_reply, Subject::Reply) {
            if !reply.is_local
                && let Err(failure) = stage.call((reply.clone(), request.clone())).await
            {
                return block(reply, stage.blocked(&failure), failure);
            }
        }
        for stage in after {
            let edited = match stage.call((reply.clone(), request.clone())).await {
                Ok(edited) => edited,
                Err(failure) => return block(reply, stage.blocked(&failure), failure),
            };
            stage.changed(changed!(reply, edited, parts, stop)).into_iter().for_each(|change| note(run, None, change));
            // What it cost stays as it was.
            (reply.parts, reply.stop) = (edited.parts, edited.stop);
        }
        Ok(reply)
    }

    /// The reply to a request that is not a turn.
    pub(crate) async fn complete(&self, request: ModelRequest) -> Result<Reply, ModelError> {
        let unsent = request.unsent();
        match self.before_model(request).await.map(Arc::new) {
            Ok(request) => self.answer(&request, request.as_request(), &()).await,
            Err(failure) => Ok(Reply { stop: Stop::Blocked(Box::new(failure)), ..unsent }),
        }
    }

    /// The call as it is to be checked and run. What was done to it is added to `log`.
    pub(crate) async fn before_call(
        &self,
        mut call: CallRequest,
        log: &mut Vec<Intervention>,
    ) -> Result<CallRequest, Failure> {
        for stage in self.phase(|phases| &phases.before_call, Subject::Call) {
            let edited = stage.call(call.clone()).await.inspect_err(|failure| log.push(stage.blocked(failure)))?;
            log.extend(stage.changed(changed!(call, edited, arguments)));
            call.arguments = edited.arguments;
        }
        Ok(call)
    }

    /// What takes the place of the tool's body, if anything does.
    pub(crate) async fn instead_of_call(
        &self,
        id: CallId,
        call: &Arc<CallRequest>,
    ) -> Option<Result<Output, ToolError>> {
        for stage in self.phase(|phases| &phases.instead_of_call, Subject::Call) {
            let Some(answer) = stage.call(call.clone()).await.transpose() else { continue };
            let did = answer.as_ref().map_or_else(|why| stage.blocked(why), |_| stage.did(MiddlewareAction::Answered));
            note(&call.run, Some(id), did);
            return Some(answer.map_err(|failure| ToolError::new(format!("Not run: {failure}"))));
        }
        None
    }

    pub(crate) async fn after_call(&self, id: CallId, call: &Arc<CallRequest>, result: &mut CallResult) {
        for stage in self.phase(|phases| &phases.after_call, Subject::Result) {
            match stage.call((result.clone(), call.clone())).await.map(storable) {
                Ok(edited) => {
                    let change = stage.changed(changed!(result, edited, content, passages, details));
                    change.into_iter().for_each(|change| note(&call.run, Some(id), change));
                    (result.content, result.passages, result.details) =
                        (edited.content, edited.passages, edited.details);
                }
                // The outcome stands, or the model would take a write that was made for one that was not.
                Err(failure) => {
                    note(&call.run, Some(id), stage.blocked(&failure));
                    *result = CallResult::new(result.outcome, format!("The call was made, but {failure}"));
                    return;
                }
            }
        }
    }
}

/// One middleware's code for one phase.
struct MiddlewareStage<'a, I, O> {
    middleware: &'a Middleware,
    code: &'a PhaseFn<I, O>,
    subject: Subject,
}

impl<I, O> MiddlewareStage<'_, I, O> {
    async fn call(&self, input: I) -> Result<O, Failure> {
        let mut at_work = AT_WORK.try_with(Vec::clone).unwrap_or_default();
        at_work.push(self.middleware.id());
        match contain_within(TIMEOUT, AT_WORK.scope(at_work, async { (self.code)(input).await })).await {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(error)) => Err(error.downcast().map_or_else(|error| self.failure(error), |failure| *failure)),
            Err(why) => Err(self.failure(format!("it {why}"))),
        }
    }

    fn failure(&self, reason: impl std::fmt::Display) -> Failure {
        let message = format!("the middleware {} blocked the {}: {reason}", self.middleware.name, self.subject);
        Failure::new(FailureKind::Guardrail, message)
    }

    fn did(&self, action: MiddlewareAction) -> Intervention {
        let Middleware { name, agent, .. } = self.middleware;
        Intervention { middleware: name.clone(), agent: agent.clone(), subject: self.subject, action, call: None }
    }

    fn blocked(&self, failure: &Failure) -> Intervention {
        let own_words = self.failure("").message;
        self.did(MiddlewareAction::Blocked(failure.message.trim_start_matches(&own_words).to_owned()))
    }

    fn changed<'a>(&self, fields: impl Iterator<Item = &'a str>) -> Option<Intervention> {
        let fields: Vec<_> = fields.map(Arc::from).collect();
        (!fields.is_empty()).then(|| self.did(MiddlewareAction::Changed(fields)))
    }

    /// `edited` with known secrets masked in what is new, unless a provider would refuse it.
    fn sendable(&self, before: &ModelRequest, mut edited: ModelRequest) -> Result<ModelRequest, Failure> {
        let is_new = |tool: &&Arc<ToolSpec>| before.tools.iter().all(|known| known.name != tool.name);
        let added = edited.tools.iter().find(is_new);
        let problem = (added.map(|tool| format!("it adds the tool {:?}, which is for a toolset to do", tool.name)))
            .or_else(|| conversation::check_end(&edited.messages).err())
            .or_else(|| {
                conversation::check(&edited.messages).err().filter(|_| conversation::check(&before.messages).is_ok())
            });
        if let Some(problem) = problem {
            let message =
                format!("the middleware {} made a request that cannot be sent: {problem}", self.middleware.name);
            return Err(Failure::new(FailureKind::Definition, message));
        }
        let mut splices = Splice::between(&before.messages, &edited.messages);
        splices.iter_mut().flat_map(|splice| &mut splice.messages).for_each(conversation::mask);
        edited.messages = RequestEdits { splices, ..RequestEdits::default() }.apply(&before.messages);
        Secret::mask_in_place(&mut edited.system);
        Ok(edited)
    }
}

fn note(run: &RunContext, call: Option<CallId>, intervention: Intervention) {
    run.record(Input::Intervened(Box::new(Intervention { call, ..intervention })));
}

/// Passes on retries, but no words.
struct Withheld<'a>(&'a dyn Listener);

impl Listener for Withheld<'_> {
    fn retry(&self, reason: &str) {
        self.0.retry(reason);
    }

    fn discard(&self) {}
}

impl RunContext {
    /// Asks `model` on the run's behalf, outside its turns. The request passes the run's middleware and budgets, and
    /// shows in its usage and trace under `purpose`.
    pub async fn complete(
        &self,
        purpose: &str,
        model: &Arc<dyn Model>,
        request: Request<'_>,
    ) -> Result<Reply, ModelError> {
        let started = tokio::time::Instant::now();
        let mut reply = match MiddlewareChain::of(self) {
            Some(chain) => self.enter(chain.complete(ModelRequest::new(self, purpose, model, request))).await?,
            None => model.complete(request, &()).await?,
        };
        if reply.model.is_empty() {
            reply.model = model.info().id.clone();
        }
        if !reply.is_local {
            self.record(Input::used(purpose, reply.record(Arc::default()), started.elapsed()));
        }
        match reply.stop {
            Stop::Blocked(failure) => Err(ModelError::new(ModelErrorKind::Permanent, failure)),
            _ => Ok(reply),
        }
    }
}
