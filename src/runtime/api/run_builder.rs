//! Asking for a run.

use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Instance, Run, Session};
use crate::agent::Team;
use crate::journal::{InboxMessage, RunOptions, RunRequest};
use crate::runtime::input::{check_name, checked_input};
use crate::runtime::node::Node;
use crate::store::{MemoryStore, Post, StoreError, Write};
use crate::tool::{Schema, schema_for};
use crate::types::id::stable_hash;
use crate::{
    Agent, Content, Error, IntoInput, Limits, Media, Report, RunId, SessionId, TraceId, TraceParent, Workflow,
    telemetry,
};

pub(crate) enum RunTarget {
    Session(Session),
    Instance(Instance),
    /// An agent that gets a runtime of its own, in memory.
    Unspawned(Agent),
}

/// A run that has not started. Await it for the answer, or [`start`](Self::start) it for a handle.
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
            key: key.map(|key| stable_hash([session.id.as_str().as_bytes(), key.as_bytes()])),
            max_waiting: Some(node.settings.most_waiting(&message)),
            ..node.post(&session.id, message)
        };
        let post = Write::Post(instance.iter().try_fold(post, |post, instance| instance.creating(post))?);
        // Whoever may write to a shared instance may follow their own run in it.
        let reader =
            if instance.is_some_and(|instance| instance.is_shared()) { session.unowned() } else { session.clone() };
        let run = Run::new(reader, id, 0, 0);
        let receipt = node.write(post).await?;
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
                let instance = options.user.take().into_iter().fold(instance, Instance::user);
                options.user.clone_from(&instance.user);
                (instance.session(), Some(Box::new(instance)))
            }
            Self::Unspawned(agent) => {
                let node = Node::new(Arc::new(MemoryStore::new()), Default::default());
                node.registry.add(Team::assemble(&agent)?);
                (Session { node, id: SessionId::random(), agent: Some(agent.0.name.clone()) }, None)
            }
        };
        options.user = session.node.owner().cloned().or(options.user.take());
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
        tokio.spawn(async move { sender.send(run.await).is_ok() });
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

fn check_options(session: &Session, options: &RunOptions, team: &Team) -> Result<(), Error> {
    options.user.iter().try_for_each(|user| check_name(user, "user's name"))?;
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
