//! Asking for a run.

use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::session::checked_input;
use super::{Run, Session};
use crate::agent::Team;
use crate::journal::{InboxMessage, RunOptions, RunRequest};
use crate::runtime::node::Node;
use crate::store::{MemoryStore, Post, StoreError, Write};
use crate::tool::{Schema, schema_for};
use crate::types::id::stable_hash;
use crate::{
    Agent, Content, Error, Limits, Media, Report, RunId, SessionId, TraceId, TraceParent, Workflow, telemetry,
};

pub(crate) enum RunTarget {
    Session(Session),
    /// An agent that gets a runtime of its own, in memory.
    Unspawned(Agent),
}

/// A run that has not started. Await it for the answer, or [`start`](Self::start) it for a handle.
#[derive(derive_more::Debug)]
#[debug("RunBuilder {{ options: {options:?}, key: {key:?}, .. }}")]
#[must_use = "a run does nothing until it is awaited or started"]
pub struct RunBuilder<T = String> {
    target: RunTarget,
    input: Content,
    options: RunOptions,
    key: Option<String>,
    parent: Option<TraceParent>,
    output: PhantomData<fn() -> T>,
}

impl Session {
    /// A run on `input`. If the session is busy, it waits its turn.
    pub fn run(&self, input: impl Into<Content>) -> RunBuilder {
        RunBuilder::new(RunTarget::Session(self.clone()), input.into())
    }
}

impl Agent {
    /// One run on a store in memory, which nothing survives. For durable sessions, [`spawn`](super::Runtime::spawn) the agent.
    pub fn run(&self, input: impl Into<Content>) -> RunBuilder {
        RunBuilder::new(RunTarget::Unspawned(self.clone()), input.into())
    }
}

impl Workflow {
    /// See [`Agent::run`].
    pub fn run(&self, input: impl Into<Content>) -> RunBuilder {
        self.0.run(input)
    }
}

impl RunBuilder {
    pub(crate) fn new(target: RunTarget, input: Content) -> Self {
        Self { target, input, options: RunOptions::default(), key: None, parent: None, output: PhantomData }
    }
}

impl<T> RunBuilder<T> {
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
        self.input.media.push(media);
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
        let Self { target, input, options, key, parent, .. } = self;
        let options = RunOptions { output_schema: Some(Arc::new(schema)), ..options };
        RunBuilder { target, input, options, key, parent, output: PhantomData }
    }

    /// Stores the request, and returns a handle. From then on the run goes ahead whether or not the handle is kept.
    pub async fn start(self) -> Result<Run<T>, Error> {
        let Self { target, input, options, key, parent, .. } = self;
        let (input, parent) = (checked_input(input)?, parent.or_else(telemetry::current_parent));
        let session = match target {
            RunTarget::Session(session) => session,
            RunTarget::Unspawned(agent) => {
                let (node, team) =
                    (Node::new(Arc::new(MemoryStore::new()), Default::default()), Team::assemble(&agent)?);
                node.registry.add(team.clone());
                Session { node, id: SessionId::random(), team: Some(team) }
            }
        };
        session.id.check()?;
        let team = match &session.team {
            Some(team) => team.clone(),
            None => session.team_named(&Box::pin(session.head()).await?.summary.agent)?,
        };

        let lead = &team.lead().0;
        check_options(&session, &options, &lead.limits)?;
        let mut config = lead.config();
        config.limits = config.limits.or_root_defaults();
        let keyed = key.map(|key| RunId(stable_hash([session.id.as_str().as_bytes(), key.as_bytes()])));
        let request = RunRequest {
            run: keyed.unwrap_or_else(RunId::random),
            agent: lead.name.clone(),
            input,
            options,
            config,
            trace: parent.map_or_else(TraceId::random, |parent| parent.trace),
            parent_span: parent.map(|parent| parent.span),
        };
        let (node, mut run) = (session.node.clone(), Run::attach(session.clone(), request.run, 0, 0));
        let post = Post {
            create: Some(lead.name.clone()),
            once: keyed.is_some(),
            max_waiting: Some(node.settings.max_queued),
            ..node.post(&session.id, InboxMessage::Start { request: Arc::new(request) })
        };
        run.posted(&node.write(Write::Post(post)).await?);
        Ok(run)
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

fn check_options(session: &Session, options: &RunOptions, limits: &Limits) -> Result<(), Error> {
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
