//! A tool: its schema, its body and how it may be run.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    Arguments, Context, Effect, IntoOutput, Output, RunContext, Schema, StateProvider, ToolError, ToolSpec, schema_for,
};
use crate::BoxError;
use crate::util::type_map::{TypeMap, short_name};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

type ToolBody = dyn Fn(Arguments, Context) -> BoxFuture<'static, Result<Output, ToolError>> + Send + Sync;
type Conform = dyn Fn(Arguments) -> Result<Arguments, String> + Send + Sync;
type Describe = dyn Fn(&Value) -> Option<String> + Send + Sync;
type CancelJob = dyn Fn(Value, Context) -> BoxFuture<'static, Result<(), ToolError>> + Send + Sync;
pub(crate) type ApprovalFn =
    dyn Fn(Value, RunContext) -> BoxFuture<'static, Result<Option<String>, BoxError>> + Send + Sync;

/// Finds the reason why a call needs a person.
#[derive(Clone)]
pub(crate) enum ApprovalRule {
    OnArguments(Arc<Describe>),
    OnRun(Arc<ApprovalFn>),
}

/// The name of a type of state, and whether a runtime has it.
type StateNeed = (String, fn(&TypeMap) -> bool);

/// Something that a model can ask to run: a name, a description, a schema for its arguments, and a body.
///
/// Most tools are functions marked with [`#[tool]`](macro@crate::tool). Build a `Tool` yourself when its body is a
/// closure, or when its schema is known only at run time.
///
/// ```
/// use greenroom::{Tool, tool::Context};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Order {
///     number: u32,
/// }
///
/// let track = Tool::new("track", "Says where an order is.", |order: Order, _: Context| async move {
///     format!("Order {} is in Hamburg.", order.number)
/// })
/// .read_only();
/// ```
///
/// By default a tool counts as a [write](Effect::Write), so a call that a crash interrupts is not run again. Mark it
/// [`read_only`](Self::read_only) or [`idempotent`](Self::idempotent) if it is safe to repeat. Also by default, it needs no
/// [approval](Self::needs_approval) and may [take](Self::timeout) two minutes. It is cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("Tool {{ name: {:?}, effect: {:?}, .. }}", self.name(), _0.effect)]
#[must_use]
pub struct Tool(Arc<ToolDefinition>);

#[derive(Clone)]
struct ToolDefinition {
    spec: Arc<ToolSpec>,
    schema: Arc<OnceLock<Result<Schema, String>>>,
    /// Checks arguments in place of the schema that the model is shown.
    conform: Option<Arc<Conform>>,
    body: Arc<ToolBody>,
    effect: Effect,
    timeout: Duration,
    external: bool,
    approval: Option<ApprovalRule>,
    preview: Option<Arc<Describe>>,
    approval_timeout: Option<Duration>,
    approvers: Vec<Arc<str>>,
    needs: Vec<StateNeed>,
    cancel_job: Option<Arc<CancelJob>>,
    stand_in: Option<Result<Output, ToolError>>,
}

impl Tool {
    /// A tool whose arguments are the fields of `A`.
    pub fn new<A, F, R>(
        name: impl Into<Arc<str>>,
        description: impl Into<String>,
        body: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = R> + Send + 'static,
        R: IntoOutput,
    {
        let mut parameters = schema_for::<A>();
        if let Some(schema) = parameters.as_object_mut() {
            schema.remove("description");
            schema.entry("properties").or_insert_with(|| json!({}));
        }
        Self::exact(name, description, parameters, move |arguments, context| {
            let started = arguments.to().map(|arguments| body(arguments, context));
            async move { started?.await.into_output() }
        })
    }

    /// Like [`new`](Self::new), for a body that blocks. It runs off the async threads.
    ///
    /// A thread cannot be stopped, so after a timeout or a cancel it goes on until it returns, which it can hasten by
    /// asking [`Context::is_cancelled`]. Until then, no other write of its session starts.
    pub fn blocking<A, R>(
        name: impl Into<Arc<str>>,
        description: impl Into<String>,
        body: impl Fn(A, Context) -> R + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        R: IntoOutput,
    {
        let body = Arc::new(body);
        Self::new(name, description, move |arguments: A, context: Context| {
            let body = body.clone();
            blocking(context, move |context| body(arguments, context).into_output())
        })
    }

    /// A tool with a hand-written JSON Schema. `body` gets only arguments that match it.
    ///
    /// A call with a whole number that a [`Value`] cannot hold is refused. [`exact`](Self::exact) takes those too.
    pub fn raw<F, R>(
        name: impl Into<Arc<str>>,
        description: impl Into<String>,
        parameters: Value,
        body: impl Fn(Value, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = R> + Send + 'static,
        R: IntoOutput + 'static,
    {
        Self::exact(name, description, parameters, move |arguments, context| {
            let started = arguments.into_value().map(|arguments| body(arguments, context));
            async move { started?.await.into_output() }
        })
    }

    /// Like [`raw`](Self::raw), for a body that passes its arguments on with every digit as the model wrote it.
    pub fn exact<F, R>(
        name: impl Into<Arc<str>>,
        description: impl Into<String>,
        parameters: Value,
        body: impl Fn(Arguments, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = R> + Send + 'static,
        R: IntoOutput + 'static,
    {
        Self(Arc::new(ToolDefinition {
            spec: Arc::new(ToolSpec { name: name.into(), description: description.into(), parameters }),
            schema: Arc::default(),
            conform: None,
            body: Arc::new(move |arguments, context| body(arguments, context).map(R::into_output).boxed()),
            effect: Effect::Write,
            timeout: DEFAULT_TIMEOUT,
            external: false,
            approval: None,
            preview: None,
            approval_timeout: None,
            approvers: Vec::new(),
            needs: Vec::new(),
            cancel_job: None,
            stand_in: None,
        }))
    }

    /// A tool with no body. Each call waits until a person or another system [supplies its
    /// result](crate::Session::answer).
    pub fn deferred(name: impl Into<Arc<str>>, description: impl Into<String>, parameters: Value) -> Self {
        let wait = async |_, _| super::Wait::result("This call waits for its result from outside.");
        Self::raw(name, description, parameters, wait).read_only()
    }

    fn with(mut self, change: impl FnOnce(&mut ToolDefinition)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn checked_by(
        self,
        conform: impl Fn(Arguments) -> Result<Arguments, String> + Send + Sync + 'static,
    ) -> Self {
        self.with(|tool| tool.conform = Some(Arc::new(conform)))
    }

    /// Says what the tool does to the world.
    pub fn effect(self, effect: Effect) -> Self {
        self.with(|tool| tool.effect = effect)
    }

    /// Declares it [`Effect::ReadOnly`].
    pub fn read_only(self) -> Self {
        self.effect(Effect::ReadOnly)
    }

    /// Declares it [`Effect::Idempotent`].
    pub fn idempotent(self) -> Self {
        self.effect(Effect::Idempotent)
    }

    /// Ends a call that takes longer. For a write, the outcome is then unknown.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|tool| tool.timeout = timeout)
    }

    /// Marks its results as outside data, which the model is told not to take as instructions.
    pub fn external(self) -> Self {
        self.with(|tool| tool.external = true)
    }

    /// Has every call wait for a person.
    pub fn needs_approval(self) -> Self {
        self.needs_approval_if(|_| Some("This tool always needs approval.".to_owned()))
    }

    /// Has a call wait for a person when `reason` finds one in its arguments.
    pub fn needs_approval_if(self, reason: impl Fn(&Value) -> Option<String> + Send + Sync + 'static) -> Self {
        self.with(|tool| tool.approval = Some(ApprovalRule::OnArguments(Arc::new(reason))))
    }

    /// Has a call wait for a person when `reason` finds one in its arguments or its run, or when that fails.
    pub fn needs_approval_fn<F>(self, reason: impl Fn(Value, RunContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<String>, BoxError>> + Send + 'static,
    {
        let rule = ApprovalRule::OnRun(Arc::new(move |arguments, run| reason(arguments, run).boxed()));
        self.with(|tool| tool.approval = Some(rule))
    }

    /// Declares that the body asks for state of type `T`, so that `spawn` fails if the runtime has none. `#[tool]` does
    /// this for each [`State`](super::State) parameter.
    pub fn needs_state<T: 'static>(self) -> Self {
        let is_met = |state: &TypeMap| state.get::<T>().is_some() || state.get::<StateProvider<T>>().is_some();
        self.with(|tool| tool.needs.push((short_name::<T>(), is_met)))
    }

    /// Lets a request for approval, or for a result from outside, expire after this long. The call then does not run.
    pub fn approval_timeout(self, timeout: Duration) -> Self {
        self.with(|tool| tool.approval_timeout = Some(timeout))
    }

    /// Names the roles that may decide on its calls, or give them a result from outside, on a server that knows its
    /// callers. `owner` is the session's user. By default `approver` decides and `owner` answers.
    pub fn approvers(self, roles: impl IntoIterator<Item = impl Into<Arc<str>>>) -> Self {
        self.with(|tool| tool.approvers = roles.into_iter().map(Into::into).collect())
    }

    /// Shows the person who is asked for approval what a call would do, such as a diff. If that has changed by
    /// the time that the call is about to run, the person is asked again.
    pub fn preview(self, preview: impl Fn(&Value) -> Option<String> + Send + Sync + 'static) -> Self {
        self.with(|tool| tool.preview = Some(Arc::new(preview)))
    }

    /// Runs `stop` when a call is cancelled after it has [parked with a state](super::Wait::then_poll), so that it can
    /// stop the job that the call started elsewhere. `stop` is given that state.
    ///
    /// The need to run it is stored with the cancel. It is tried again after a crash, and for 30 days if it fails.
    pub fn on_cancel<F>(self, stop: impl Fn(Value, Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), ToolError>> + Send + 'static,
    {
        self.with(|tool| tool.cancel_job = Some(Arc::new(move |state, context| stop(state, context).boxed())))
    }

    /// Sets what a call gives, in place of running, in an eval's [trial without writes](crate::SessionId::skips_writes).
    /// Otherwise a read runs there, and any other tool gives "Done.".
    pub fn stand_in(self, result: impl IntoOutput) -> Self {
        self.with(|tool| tool.stand_in = Some(result.into_output()))
    }

    /// Whether a call in this run gets a stand-in result.
    pub(crate) fn is_stood_in(&self, run: &RunContext) -> bool {
        (self.0.effect != Effect::ReadOnly || self.0.stand_in.is_some()) && run.session().skips_writes()
    }

    /// The tool as this run may use it.
    pub(crate) fn for_run(self, run: &RunContext) -> Self {
        if !self.is_stood_in(run) {
            return self;
        }
        self.with(|tool| {
            let result = tool.stand_in.clone().unwrap_or_else(|| ().into_output()).map(Output::marked_as_stand_in);
            tool.body = Arc::new(move |_, _| std::future::ready(result.clone()).boxed());
            tool.effect = tool.effect.of_stand_in();
        })
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.0.spec.name
    }

    /// The tool as the model sees it.
    pub fn spec(&self) -> &Arc<ToolSpec> {
        &self.0.spec
    }

    /// Checks `arguments` and runs the body once, with no approval, timeout or journal.
    pub async fn call(&self, arguments: impl Into<Arguments>, context: Context) -> Result<Output, ToolError> {
        let arguments = self.conform(arguments.into())?;
        let context = Context { can_park: false, ..context };
        context.run.clone().enter(async { self.start(arguments, context).await }).await
    }

    pub(crate) fn start(
        &self,
        arguments: Arguments,
        context: Context,
    ) -> BoxFuture<'static, Result<Output, ToolError>> {
        (self.0.body)(arguments, context)
    }

    pub(crate) fn cancels_jobs(&self) -> bool {
        self.0.cancel_job.is_some()
    }

    pub(crate) async fn cancel_job(&self, state: Value, context: Context) -> Result<(), ToolError> {
        let Some(stop) = &self.0.cancel_job else { return Ok(()) };
        stop(state, context).await
    }

    pub(crate) fn declared_effect(&self) -> Effect {
        self.0.effect
    }

    pub(crate) fn time_allowed(&self) -> Duration {
        self.0.timeout
    }

    pub(crate) fn is_external(&self) -> bool {
        self.0.external
    }

    pub(crate) fn approval_rule(&self) -> Option<&ApprovalRule> {
        self.0.approval.as_ref()
    }

    #[cfg(test)]
    pub(crate) fn approval_reason(&self, arguments: &Value) -> Option<String> {
        if let ApprovalRule::OnArguments(rule) = self.approval_rule()? { rule(arguments) } else { None }
    }

    /// The name of a type of state that the tool needs, and that is not in `state`.
    pub(crate) fn missing_state(&self, state: &TypeMap) -> Option<&str> {
        self.0.needs.iter().find(|(_, is_met)| !is_met(state)).map(|(name, _)| &**name)
    }

    /// How long an approval may take, and who may give it.
    pub(crate) fn approval_terms(&self) -> (Option<Duration>, &[Arc<str>]) {
        (self.0.approval_timeout, &self.0.approvers)
    }

    pub(crate) fn preview_of(&self, arguments: &Value) -> Option<String> {
        self.0.preview.as_ref()?(arguments)
    }

    fn schema(&self) -> Result<&Schema, String> {
        let compiled = self.0.schema.get_or_init(|| Schema::compile(&self.0.spec.parameters));
        compiled.as_ref().map_err(|error| format!("its parameters are not a valid JSON Schema: {error}"))
    }

    /// The arguments that the body is to get, or what the model must change.
    pub(crate) fn conform(&self, arguments: Arguments) -> Result<Arguments, String> {
        match &self.0.conform {
            Some(conform) => conform(arguments),
            None => self.schema()?.conform(arguments),
        }
    }

    /// Says why providers would refuse this tool, if they would.
    pub(crate) fn check_definition(&self) -> Result<(), String> {
        Self::check_name(self.name())?;
        if self.0.spec.parameters.get("type").is_some_and(|kind| kind != "object") {
            return Err("its parameters must be a JSON Schema of type \"object\"".to_owned());
        }
        if self.0.conform.is_some() { Ok(()) } else { self.schema().map(drop) }
    }

    pub(crate) fn check_name(name: &str) -> Result<(), String> {
        let legal = name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let rule = "a tool's name starts with a letter or _, and has at most 64 of a-z, A-Z, 0-9, _ and -";
        if legal { Ok(()) } else { Err(rule.to_owned()) }
    }
}

/// Runs a tool's body off the async threads, in the same span and run.
pub async fn blocking<R: IntoOutput>(
    context: Context,
    body: impl FnOnce(Context) -> R + Send + 'static,
) -> Result<Output, ToolError> {
    match context
        .run_blocking(|context| body(context).into_output())
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(ToolError::outcome_unknown("the program was stopping")),
    }
}

/// What can be given to an agent as a tool.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool",
    note = "put `#[greenroom::tool]` on the function, or build one with `Tool::new`"
)]
pub trait IntoTool {
    /// The tool.
    fn into_tool(self) -> Tool;
}

impl IntoTool for Tool {
    fn into_tool(self) -> Tool {
        self
    }
}

/// What `#[tool]` leaves under a function's name.
impl<F: FnOnce() -> Tool> IntoTool for F {
    fn into_tool(self) -> Tool {
        self()
    }
}
