//! An agent, as its author defines it.

use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use schemars::JsonSchema;
use serde_json::Value;

use super::Contact;
use crate::context::{ContextSource, ToolSelector};
use crate::guardrail::Guardrail;
use crate::journal::RunConfig;
use crate::middleware::ModelRequest;
use crate::model::{Model, ModelInfo, Settings, ToolChoice};
use crate::tool::{IntoTool, Offer, Toolset, schema_for, toolset_fn};
use crate::workflow::Body;
use crate::{BoxError, Eraser, Hook, Limits, Middleware, OnFailure, Permissions, RunContext, Tool};

const DEFAULT_MAX_TURNS: u32 = 25;

type ChooseTool = dyn Fn(&ModelRequest) -> ToolChoice + Send + Sync;

/// The definition of an agent: a name, a model, instructions and tools.
///
/// An agent holds no conversation, so one can serve many users at once, and it is cheap to clone. Try it with
/// [`run`](Self::run), which keeps nothing. To have its conversations saved, [`spawn`](crate::Runtime::spawn) it on a
/// runtime.
///
/// ```
/// use greenroom::{Agent, model::ScriptedModel};
///
/// # #[tokio::main] async fn main() -> Result<(), greenroom::BoxError> {
/// let agent = Agent::new("greeter", ScriptedModel::new().say("Hello, Ada.")).instructions("Greet people by name.");
/// assert_eq!(agent.run("I am Ada.").await?.output, "Hello, Ada.");
/// # Ok(()) }
/// ```
///
/// An agent can [`delegate`](Self::delegate) tasks to other agents, which are called its *workers*. The agents *below* it
/// are its workers, their workers and so on. Its *team* is the agent that was spawned with all the agents below that one.
#[derive(Clone, derive_more::Debug)]
#[debug("Agent {{ name: {:?}, tools: {:?}, .. }}", _0.name, _0.tools)]
#[must_use]
pub struct Agent(pub(crate) Arc<Definition>);

#[derive(Clone)]
pub(crate) struct Definition {
    pub(crate) name: Arc<str>,
    pub(crate) description: String,
    pub(crate) kind: AgentKind,
    pub(crate) instructions: String,
    pub(crate) tools: Vec<Tool>,
    pub(crate) toolsets: Vec<Arc<dyn Toolset>>,
    pub(crate) delegates: Vec<Delegate>,
    pub(crate) handoffs: Vec<Delegate>,
    pub(crate) contacts: Vec<Contact>,
    pub(crate) is_shared: bool,
    pub(crate) input_schema: Option<Arc<Value>>,
    pub(crate) takes_attachments: bool,
    pub(crate) takes_client_tools: bool,
    pub(crate) retry_for: Option<Duration>,
    pub(crate) on_failure: Option<OnFailure>,
    pub(crate) history_window: Option<u32>,
    /// A workflow's named session that an imported conversation goes to as well.
    pub(crate) conversation: Option<Arc<str>>,
    pub(crate) approval_timeout: Option<Duration>,
    pub(crate) max_turns: u32,
    pub(crate) settings: Settings,
    pub(crate) context_window: Option<u64>,
    pub(crate) limits: Limits,
    pub(crate) permissions: Permissions,
    pub(crate) output_schema: Option<Arc<Value>>,
    pub(crate) input_guardrails: Vec<Arc<dyn Guardrail>>,
    pub(crate) output_guardrails: Vec<Arc<dyn Guardrail>>,
    pub(crate) call_guardrails: Vec<Arc<dyn Guardrail>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) middleware: Vec<Middleware>,
    pub(crate) tool_choice: Option<Arc<ChooseTool>>,
    pub(crate) erasers: Vec<Arc<dyn Eraser>>,
    pub(crate) context: Vec<Arc<dyn ContextSource>>,
    pub(crate) context_budget: Option<u64>,
    pub(crate) selector: Option<(Arc<dyn ToolSelector>, usize)>,
}

/// What decides an agent's next move.
#[derive(Clone)]
pub(crate) enum AgentKind {
    Model(Arc<dyn Model>),
    Workflow(Arc<Body>),
}

#[derive(Clone)]
pub(crate) enum Delegate {
    Defined(Agent),
    Named(Arc<str>),
}

impl Definition {
    pub(crate) fn config(&self) -> RunConfig {
        let workflow = matches!(self.kind, AgentKind::Workflow(_));
        RunConfig {
            max_turns: self.max_turns,
            limits: self.limits,
            prepares: !self.input_guardrails.is_empty() || !self.context.is_empty() || self.selector.is_some(),
            workflow,
            retry_for: self.retry_for,
            on_failure: self.on_failure,
            history_window: self.history_window,
        }
    }
}

impl Agent {
    /// An agent with no instructions and no tools. Its name is how stored sessions find it again.
    pub fn new(name: impl Into<Arc<str>>, model: impl Model) -> Self {
        Self::of_kind(name.into(), AgentKind::Model(Arc::new(model)))
    }

    pub(crate) fn of_kind(name: Arc<str>, kind: AgentKind) -> Self {
        Self(Arc::new(Definition {
            name,
            description: String::new(),
            kind,
            instructions: String::new(),
            tools: Vec::new(),
            toolsets: Vec::new(),
            delegates: Vec::new(),
            handoffs: Vec::new(),
            contacts: Vec::new(),
            is_shared: false,
            input_schema: None,
            takes_attachments: false,
            takes_client_tools: false,
            retry_for: None,
            on_failure: None,
            history_window: None,
            conversation: None,
            approval_timeout: None,
            max_turns: DEFAULT_MAX_TURNS,
            settings: Settings::default(),
            context_window: None,
            limits: Limits::default(),
            permissions: Permissions::default(),
            output_schema: None,
            input_guardrails: Vec::new(),
            output_guardrails: Vec::new(),
            call_guardrails: Vec::new(),
            hooks: Vec::new(),
            middleware: Vec::new(),
            tool_choice: None,
            erasers: Vec::new(),
            context: Vec::new(),
            context_budget: None,
            selector: None,
        }))
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut Definition)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// The agent's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The agent's [description](Self::description).
    pub fn get_description(&self) -> &str {
        &self.0.description
    }

    /// The agent's model. A workflow has none.
    pub fn model(&self) -> Option<&Arc<dyn Model>> {
        if let AgentKind::Model(model) = &self.0.kind { Some(model) } else { None }
    }

    /// What is known of the agent's model, with the agent's own window and output limit where it sets them.
    pub fn model_info(&self) -> Option<ModelInfo> {
        let mut info = self.model()?.info().clone();
        info.context_window = self.0.context_window.or(info.context_window);
        info.max_output_tokens = self.0.settings.max_output_tokens.or(info.max_output_tokens);
        Some(info)
    }

    /// Says what the agent is good for. Agents that delegate to it see this.
    pub fn description(self, description: impl Into<String>) -> Self {
        self.with(|agent| agent.description = description.into())
    }

    /// Sets the system prompt.
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        self.with(|agent| agent.instructions = instructions.into())
    }

    /// Adds to the system prompt what `instructions` gives for each run, such as facts about its customer.
    ///
    /// It is asked before the run's first request, and again after the run has waited or moved to another process. An
    /// error fails the run, which can then be resumed.
    pub fn instructions_fn<F>(self, instructions: impl Fn(RunContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send,
    {
        self.toolset(toolset_fn(move |run| {
            instructions(run).map_ok(|instructions| Offer { instructions, tools: Vec::new() })
        }))
    }

    /// Adds a tool.
    pub fn tool(self, tool: impl IntoTool) -> Self {
        self.tools([tool])
    }

    /// Adds several tools.
    pub fn tools(self, tools: impl IntoIterator<Item = impl IntoTool>) -> Self {
        self.with(|agent| agent.tools.extend(tools.into_iter().map(IntoTool::into_tool)))
    }

    /// Adds a source of tools and instructions, such as an MCP server or skills.
    pub fn toolset(self, toolset: impl Toolset) -> Self {
        self.with(|agent| agent.toolsets.push(Arc::new(toolset)))
    }

    /// Adds a worker, which the model sees as a tool with the worker's name.
    ///
    /// Each call runs the worker in a new child session with a history of its own. Several calls can run at once.
    pub fn delegate(self, worker: impl Into<Agent>) -> Self {
        self.with(|agent| agent.delegates.push(Delegate::Defined(worker.into())))
    }

    /// Adds a worker that is defined elsewhere in the same team: this agent itself, one above it, or any other.
    pub fn delegate_to(self, name: impl Into<Arc<str>>) -> Self {
        self.with(|agent| agent.delegates.push(Delegate::Named(name.into())))
    }

    /// Lets the agent hand the conversation to `agent`, by the tool `transfer_to_NAME`. That agent then answers, and
    /// gets the session's later input too, until it hands back. This agent's limits, guardrails, and `deny` and `ask`
    /// permissions go on binding it.
    pub fn handoff(self, agent: impl Into<Agent>) -> Self {
        self.with(|own| own.handoffs.push(Delegate::Defined(agent.into())))
    }

    /// Adds a handoff to an agent that is defined elsewhere in the same team.
    pub fn handoff_to(self, name: impl Into<Arc<str>>) -> Self {
        self.with(|agent| agent.handoffs.push(Delegate::Named(name.into())))
    }

    /// Lets the agent write to the instances of another spawned agent, by the tools `send_message`, `ask_agent`,
    /// `list_agents` and `stop_agent`. Give its name, or a reference to it so that the model also sees its description.
    pub fn contact(self, contact: impl Into<Contact>) -> Self {
        self.with(|agent| agent.contacts.push(contact.into()))
    }

    /// Lets all the users of a tenant share each of this agent's [instances](crate::Instance). By default each user has
    /// their own, so that one person's words never reach another's.
    pub fn shared(self) -> Self {
        self.with(|agent| agent.is_shared = true)
    }

    /// Takes only input that is JSON and reads as a `T`. A model that delegates to the agent sees that schema.
    pub fn input<T: JsonSchema>(self) -> Self {
        self.input_schema(schema_for::<T>())
    }

    /// Takes only input that is JSON and matches `schema`.
    pub fn input_schema(self, schema: Value) -> Self {
        self.with(|agent| agent.input_schema = Some(Arc::new(schema)))
    }

    /// When this agent is a worker, gives it the images and PDFs of its parent's input along with each task.
    pub fn takes_attachments(self) -> Self {
        self.with(|agent| agent.takes_attachments = true)
    }

    /// Adds the tools that an AG-UI client declares. A call of one waits until that client sends the result. Where names
    /// clash, the agent's own tools and those of earlier toolsets win.
    pub fn client_tools(self) -> Self {
        self.with(|agent| agent.takes_client_tools = true).toolset(crate::tool::client_tools())
    }

    /// Sets how long a run of this agent, or of its workers, keeps trying while the model's provider is down.
    ///
    /// Without this, a run keeps trying for an hour if input is queued behind it or if no person started it. Any other run
    /// fails at once.
    pub fn retry_for(self, patience: Duration) -> Self {
        self.with(|agent| agent.retry_for = Some(patience))
    }

    /// Says what becomes of a run of the agent that fails.
    pub fn on_failure(self, policy: OnFailure) -> Self {
        self.with(|agent| agent.on_failure = Some(policy))
    }

    /// Starts each run with at most this many messages from earlier runs. The journal still keeps them all.
    pub fn history_window(self, messages: u32) -> Self {
        self.with(|agent| agent.history_window = Some(messages))
    }

    /// Lets the requests for approval, and the questions, of this agent and those below it expire after this long. A
    /// tool's [own timeout](Tool::approval_timeout) comes first.
    pub fn approval_timeout(self, timeout: Duration) -> Self {
        self.with(|agent| agent.approval_timeout = Some(timeout))
    }

    /// Fails a run that has no answer after this many replies. The default is 25.
    pub fn max_turns(self, turns: u32) -> Self {
        self.with(|agent| agent.max_turns = turns)
    }

    /// Limits the tokens of each reply.
    pub fn max_output_tokens(self, tokens: u64) -> Self {
        self.with(|agent| agent.settings.max_output_tokens = Some(tokens))
    }

    /// Sets the sampling temperature. None is sent otherwise.
    pub fn temperature(self, temperature: f64) -> Self {
        self.with(|agent| agent.settings.temperature = Some(temperature))
    }

    /// Sets how hard the model thinks, in its provider's words.
    pub fn reasoning_effort(self, effort: impl Into<String>) -> Self {
        self.with(|agent| agent.settings.reasoning_effort = Some(effort.into()))
    }

    /// States the model's window in tokens, in place of what is known of it.
    pub fn context_window(self, tokens: u64) -> Self {
        self.with(|agent| agent.context_window = Some(tokens))
    }

    /// Limits what each run may use. What its workers use counts too.
    pub fn limits(self, limits: Limits) -> Self {
        self.with(|agent| agent.limits = limits)
    }

    /// Says which tools are hidden, which need approval and which do not.
    pub fn permissions(self, permissions: Permissions) -> Self {
        self.with(|agent| agent.permissions = permissions)
    }

    /// Makes every answer JSON that reads as a `T`.
    pub fn output<T: JsonSchema>(self) -> Self {
        self.output_schema(schema_for::<T>())
    }

    /// Makes every answer JSON that matches `schema`. One that does not goes back to the model, twice at most.
    pub fn output_schema(self, schema: Value) -> Self {
        self.with(|agent| agent.output_schema = Some(Arc::new(schema)))
    }

    /// Checks input and steering before any model sees it. Blocked input fails the run, and stays out of the history.
    pub fn input_guardrail(self, guardrail: impl Guardrail) -> Self {
        self.with(|agent| agent.input_guardrails.push(Arc::new(guardrail)))
    }

    /// Checks the answer before it is stored or shown. Nothing is streamed from this agent or those below it.
    pub fn output_guardrail(self, guardrail: impl Guardrail) -> Self {
        self.with(|agent| agent.output_guardrails.push(Arc::new(guardrail)))
    }

    /// Checks each call of this agent and those below it, given as `{"agent", "tool", "arguments"}`. A blocked call
    /// does not run, and the model is told why. See [`guardrail::on_call`](crate::guardrail::on_call).
    pub fn call_guardrail(self, guardrail: impl Guardrail) -> Self {
        self.with(|agent| agent.call_guardrails.push(Arc::new(guardrail)))
    }

    /// Passes the model requests and calls of this agent, and of those below it, through `middleware`.
    pub fn middleware(self, middleware: impl Into<Middleware>) -> Self {
        let mut middleware = middleware.into();
        middleware.agent = Some(self.0.name.clone());
        self.with(|agent| agent.middleware.push(middleware))
    }

    /// Says for each of this agent's own turns whether the reply must call a tool, or must not. A reply that does not
    /// comply is sent back, twice at most.
    pub fn tool_choice(self, choose: impl Fn(&ModelRequest) -> ToolChoice + Send + Sync + 'static) -> Self {
        self.with(|agent| agent.tool_choice = Some(Arc::new(choose)))
    }

    /// Adds a hook, which is told of each event in the runs of this agent and of those below it.
    pub fn hook(self, hook: impl Hook) -> Self {
        self.with(|agent| agent.hooks.push(Arc::new(hook)))
    }

    /// Looks each input up in `source`, and adds the passages that it finds to the model's request.
    pub fn context(self, source: impl ContextSource) -> Self {
        self.with(|agent| agent.context.push(Arc::new(source)))
    }

    /// Limits what all sources of context add to one input. The default is a quarter of the window, up to 4,000.
    pub fn context_budget(self, tokens: u64) -> Self {
        self.with(|agent| agent.context_budget = Some(tokens))
    }

    /// Offers only the `most` tools that best fit each input, and `search_tools` to find the others.
    pub fn select_tools(self, selector: impl ToolSelector, most: usize) -> Self {
        self.with(|agent| agent.selector = Some((Arc::new(selector), most)))
    }
}

impl From<&Agent> for Contact {
    fn from(agent: &Agent) -> Self {
        let contact = Self::new(agent.0.name.clone(), &agent.0.description);
        agent.0.input_schema.as_deref().into_iter().fold(contact, Self::input_schema)
    }
}
