//! Asking for a run.

use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Instance, Run, Session};
use crate::agent::Team;
use crate::journal::{Entry, InboxMessage, RunOptions, RunRequest};
use crate::machine::Input;
use crate::middleware::MiddlewareChain;
use crate::model::ToolChoice;
use crate::runtime::input::{add_caller, checked_input};
use crate::runtime::node::Node;
use crate::runtime::shared::settings::RuntimeSettings;
use crate::store::{LabelKey, MemoryStore, Post, Refusal, StoreError, Write};
use crate::tool::{Schema, schema_for};
use crate::types::caller::data_name;
use crate::{
    Agent, Caller, Content, Error, IntoInput, Limits, Media, Report, RunContext, RunId, SessionId, TraceId,
    TraceParent, Workflow, telemetry,
};

pub(crate) enum RunTarget {
    Session(Session),
    Instance(Instance),
    /// An agent that gets a runtime of its own, in memory.
    Unspawned(Agent),
}

/// A run that has not started yet, with options that you can set.
///
/// Await it to start the run and get its [`Report`], as [`Run::finish`] gives it. To stream the run or leave it in the
/// background, call [`start`](Self::start) instead, which gives a [`Run`]. `T` is the type of the answer, which is text
/// unless you choose another with [`output`](Self::output).
///
/// ```
/// use greenroom::{Agent, Limits, model::ScriptedModel};
///
/// # #[tokio::main] async fn main() -> Result<(), greenroom::BoxError> {
/// let agent = Agent::new("greeter", ScriptedModel::new().say("Hello."));
/// let report = agent.run("Hi.").user("ada").limits(Limits::default().model_calls(5)).await?;
/// assert_eq!(report.output, "Hello.");
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[debug("RunBuilder {{ options: {options:?}, key: {key:?}, .. }}")]
#[must_use = "a run does nothing until it is awaited or started"]
pub struct RunBuilder<T = String> {
    target: RunTarget,
    input: Result<Content, serde_json::Error>,
    after: Option<Duration>,
    options: RunOptions,
    key: Option<String>,
    parent: Option<TraceParent>,
    output: PhantomData<fn() -> T>,
}

impl Session {
    /// A run on `input`. If the session is busy, it waits its turn.
    pub fn run(&self, input: impl IntoInput) -> RunBuilder {
        RunBuilder::new(RunTarget::Session(self.clone()), input.into_input())
    }
}

impl Agent {
    /// One run on a store in memory, which nothing survives. For durable sessions, [`spawn`](super::Runtime::spawn) the agent.
    ///
    /// In the [scope](RunContext::scope) of another run, it has that run's caller, state and middleware, and counts
    /// towards its usage.
    pub fn run(&self, input: impl IntoInput) -> RunBuilder {
        RunBuilder::new(RunTarget::Unspawned(self.clone()), input.into_input())
    }
}

impl Workflow {
    /// See [`Agent::run`].
    pub fn run(&self, input: impl IntoInput) -> RunBuilder {
        self.0.run(input)
    }
}

impl<T> RunBuilder<T> {
    pub(crate) fn new(target: RunTarget, input: Result<Content, serde_json::Error>) -> Self {
        Self {
            target,
            input,
            after: None,
            options: RunOptions::default(),
            key: None,
            parent: None,
            output: PhantomData,
        }
    }

    /// Makes the request idempotent: in one session, the same key always gives the same run. A program that is killed
    /// and started again thereby picks up where it was.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Names the person that the run works for. Tools, workers and memory see this. Later runs of the session
    /// work for the same person, unless they name another.
    pub fn user(mut self, user: impl Into<Arc<str>>) -> Self {
        self.options.user = Some(user.into());
        self
    }

    /// Gives the run's caller a role.
    pub fn role(mut self, role: impl Into<Arc<str>>) -> Self {
        self.options.roles.push(role.into());
        self
    }

    /// Stores `value` with the run, for its tools to take as [`Data<D>`](crate::tool::Data) and for
    /// [`RunContext::data`]. Workers and the agents that it writes to get it too. The model does not see it.
    ///
    /// It is stored under the name that serde knows its type by, so there is one of each type.
    pub fn data<D: Serialize + DeserializeOwned>(self, value: &D) -> Self {
        self.data_named(data_name::<D>(), value)
    }

    /// Stores `value` with the run under a name of your choice.
    pub fn data_named(mut self, name: impl Into<String>, value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(value) => drop(Arc::make_mut(self.options.data.get_or_insert_default()).insert(name.into(), value)),
            Err(error) => self.input = Err(error),
        }
        self
    }

    /// Says whether the run's first reply must call a tool, or must not.
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.options.tool_choice = Some(choice);
        self
    }

    /// Tells the agent of its tools and workers, but lets it call none in any turn. A workflow's own steps still run.
    pub fn without_tools(mut self) -> Self {
        self.options.without_tools = true;
        self
    }

    /// Uses the model of this name, as `provider:model`, in place of the agent's own. Workers keep theirs.
    pub fn model(mut self, name: impl Into<Arc<str>>) -> Self {
        self.options.model = Some(name.into());
        self
    }

    /// Lets every call run without asking. Repeating a write of unknown outcome still asks.
    pub fn approve_all(mut self) -> Self {
        self.options.approve_all = true;
        self
    }

    /// Adds an image or PDF to the input.
    pub fn attach(mut self, media: Media) -> Self {
        self.input.iter_mut().zip([media]).for_each(|(input, media)| input.media.push(media));
        self
    }

    /// Starts the run only after this long. Other input goes ahead of it meanwhile.
    pub fn after(self, delay: Duration) -> Self {
        Self { after: Some(delay), ..self }
    }

    /// Sets limits for this run, each in place of the agent's own.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.options.limits = Some(Box::new(limits));
        self
    }

    /// Continues a caller's trace. Without this, the run joins the current `tracing` span's, if that has one.
    pub fn trace_parent(self, parent: TraceParent) -> Self {
        Self { parent: Some(parent), ..self }
    }

    /// Asks for an answer that reads as a `U`.
    pub fn output<U: JsonSchema>(self) -> RunBuilder<U> {
        self.with_schema(schema_for::<U>())
    }

    /// Asks for an answer that matches `schema`.
    pub fn output_schema(self, schema: Value) -> RunBuilder<Value> {
        self.with_schema(schema)
    }

    fn with_schema<U>(self, schema: Value) -> RunBuilder<U> {
        let Self { target, input, after, options, key, parent, .. } = self;
        let options = RunOptions { output_schema: Some(Arc::new(schema)), ..options };
        RunBuilder { target, input, after, options, key, parent, output: PhantomData }
    }

    /// Stores the request, and returns a handle. From then on the run goes ahead whether or not the handle is kept.
    pub async fn start(self) -> Result<Run<T>, Error> {
        let Self { target, input, after, mut options, key, parent, .. } = self;
        let (input, parent) =
            (checked_input(input.map_err(Error::unwritable)?)?, parent.or_else(telemetry::current_parent));
        let (session, instance) = target.resolve(&mut options)?;
        let team = session.team_named(&session.agent_name().await?)?;
        check_options(&session, &options, &team)?;
        team.check_input(&input.text).map_err(Error::InvalidInput)?;

        let over_budget = match session.node.settings.budgets {
            Some(_) => Box::pin(over_budget(&session, &options)).await?,
            None => None,
        };
        let (node, id, agent) = (&session.node, RunId::random(), &team.lead().0.name);
        let request = RunRequest {
            config: team.config().for_root(&options),
            options,
            parent_span: parent.map(|parent| parent.span),
            not_before: after.filter(|delay| !delay.is_zero()).map(|delay| node.now() + delay),
            ..RunRequest::new(id, agent.clone(), input, parent.map_or_else(TraceId::random, |parent| parent.trace))
        };
        let (is_for_later, message) =
            (request.not_before.is_some(), InboxMessage::Start { request: Arc::new(request) });
        let post = Post {
            create: session.creation(agent)?,
            key: key.map(|key| session.stored_key(&key)),
            max_waiting: Some(node.settings.most_waiting(&message)),
            // With no quota it is taken only as a repeat, so a caller who asks again still finds their run.
            quota: over_budget.as_ref().map(|_| (LabelKey::exchange(session.id.tenant(), id), 0)),
            ..node.post(&session.id, message)
        };
        let post = Write::Post(instance.iter().try_fold(post, |post, instance| instance.creating(post))?);
        // Whoever may write to a shared instance may follow their own run in it.
        let reader =
            if instance.is_some_and(|instance| instance.is_shared()) { session.unowned() } else { session.clone() };
        let run = Run::new(reader, id, 0, 0);
        let receipt = match (node.try_write(post).await?, over_budget) {
            (Err(Refusal::OverQuota), Some(error)) => return Err(*error),
            (answer, _) => answer.map_err(|refusal| Error::refused(&session.id, refusal))?,
        };
        match receipt.duplicate {
            Some(first) => Box::pin(async { run.session().handle_on(&run.session().head().await?, first).await }).await,
            None => Ok(run.posted(&receipt, is_for_later)),
        }
    }
}

impl RunTarget {
    /// The session to run in. This also settles whom the run works for.
    fn resolve(self, options: &mut RunOptions) -> Result<(Session, Option<Box<Instance>>), Error> {
        let (session, instance) = match self {
            Self::Session(session) => (session, None),
            Self::Instance(instance) => {
                let instance = options.user.take().into_iter().fold(instance, Instance::for_user);
                options.user.clone_from(&instance.user);
                (instance.session(), Some(Box::new(instance)))
            }
            Self::Unspawned(agent) => (session_in_memory(&agent, options)?, None),
        };
        add_caller(options, session.node.caller())?;
        Ok((session, instance))
    }
}

impl<T: DeserializeOwned + Send + 'static> RunBuilder<T> {
    /// Runs to the end from code that is not async, blocking the thread.
    pub fn blocking(self) -> Result<Report<T>, Error> {
        static BACKGROUND: LazyLock<std::io::Result<tokio::runtime::Runtime>> =
            LazyLock::new(tokio::runtime::Runtime::new);
        let tokio = BACKGROUND.as_ref().map_err(|error| StoreError::Other(format!("Tokio did not start: {error}")))?;
        let (sender, answer) = std::sync::mpsc::channel();
        let run = Self { parent: self.parent.or_else(telemetry::current_parent), ..self };
        let outer = RunContext::current();
        tokio.spawn(async move {
            let report = match outer {
                Some(outer) => outer.scope(run).await,
                None => run.await,
            };
            sender.send(report).is_ok()
        });
        answer.recv().unwrap_or(Err(Error::ShutDown))
    }
}

/// Awaiting a builder starts the run and [finishes](Run::finish) it.
impl<T: DeserializeOwned + Send + 'static> IntoFuture for RunBuilder<T> {
    type Output = Result<Report<T>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        async move { Box::pin(self.start()).await?.finish().await }.boxed()
    }
}

async fn over_budget(session: &Session, options: &RunOptions) -> Result<Option<Box<Error>>, Error> {
    let mut caller = options.caller(session.id.tenant());
    if caller.user.is_none() {
        // The run will work for the session's last user.
        caller.user = session.node.head(&session.id).await?.and_then(|head| head.user);
    }
    Ok(session.node.reached_budget(&caller).await?.map(Box::new))
}

/// A session on a runtime of its own, which takes over all that binds the run in whose scope this is.
fn session_in_memory(agent: &Agent, options: &mut RunOptions) -> Result<Session, Error> {
    let (team, name) = (Team::assemble(agent)?, agent.0.name.clone());
    let (mut settings, mut id) = (RuntimeSettings::default(), SessionId::random());
    if let Some(outer) = RunContext::current() {
        let user = options.user.clone().or(outer.caller().user.clone());
        add_caller(options, Some(&Caller { user, ..outer.caller().clone() }))?;
        settings.state = MiddlewareChain::inherited(&outer);
        // Within a trial it is part of that trial, and so makes no writes either.
        id = if outer.session().is_trial() { outer.session().clone() } else { id.in_tenant(outer.tenant()) };
        let purpose = name.clone();
        settings.hooks.push(Arc::new(move |_: &SessionId, entry: &Entry| {
            if let Some(record) = entry.event.record().filter(|record| !record.is_local) {
                outer.record(Input::used(&purpose, record.clone(), Duration::ZERO));
            }
        }));
    }
    team.check_state(&settings.state)?;
    let node = Node::new(Arc::new(MemoryStore::new()), settings);
    node.registry.add(team);
    let node = if id.is_trial() { node.for_trials(id.tenant()) } else { node };
    Ok(Session { node, id, agent: Some(name) })
}

fn check_options(session: &Session, options: &RunOptions, team: &Team) -> Result<(), Error> {
    let limits = team.config().for_root(options).limits;
    if options.limits.as_ref().is_some_and(|own| own.cost.is_some())
        && let Some(model) = team.unpriced_model(0)
    {
        return Err(Error::InvalidInput(format!("the run has a cost limit, but the price of {model} is unknown")));
    }
    if let Some(schema) = &options.output_schema {
        Schema::compile(schema)
            .map_err(|error| Error::InvalidInput(format!("the output schema is not valid: {error}")))?;
    }
    if let Some(name) = &options.model {
        let model = session.node.model(name).map_err(|error| Error::InvalidInput(error.to_string()))?;
        if !model.info().priced && limits.cost.is_some() {
            return Err(Error::InvalidInput(format!("the agent has a cost limit, but the price of {name} is unknown")));
        }
    }
    Ok(())
}
