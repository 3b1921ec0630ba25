//! Gives a model reference material for each input.
//!
//! A [`ContextSource`] looks an input up and returns passages, which are added to the model's request. Make one from a
//! closure with [`from_fn`], and give it to [`Agent::context`](crate::Agent::context). A [`ToolSelector`] does the like for
//! an agent with many tools: it picks the few that fit the input.

mod gather;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub(crate) use gather::gather;

use crate::journal::ToolSpec;
use crate::model::ModelInfo;
use crate::util::panic::contain_within;
use crate::{BoxError, Passage, RunContext};

/// The first choice may have to embed every tool.
const SELECTOR_TIMEOUT: Duration = Duration::from_secs(120);

/// What context is wanted for.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Lookup {
    /// The run's input.
    pub text: Arc<str>,
    /// The person that the run works for.
    pub user: Option<Arc<str>>,
    /// The run.
    pub run: RunContext,
}

impl Lookup {
    /// A query for no particular user.
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        Self::in_run(text, RunContext::default())
    }

    /// A query in `run`.
    pub fn in_run(text: impl Into<Arc<str>>, run: RunContext) -> Self {
        Self { text: text.into(), user: run.caller().user.clone(), run }
    }

    /// The same query, for `user`.
    #[must_use]
    pub fn for_user(self, user: impl Into<Arc<str>>) -> Self {
        Self::in_run(self.text, self.run.changed(|caller, _| caller.user = Some(user.into())))
    }
}

/// Finds reference material for a run's input.
#[async_trait]
pub trait ContextSource: Send + Sync + 'static {
    /// Its name in traces.
    fn name(&self) -> &str;

    /// Whether answers cite its passages, so that a citation of no passage is sent back to the model.
    fn is_cited(&self) -> bool {
        true
    }

    /// The chat model that it asks, if any. An agent with a cost limit is refused unless that has a price.
    fn model(&self) -> Option<&ModelInfo> {
        None
    }

    /// Passages that bear on `query`, best first.
    async fn search(&self, query: &Lookup) -> Result<Vec<Passage>, BoxError>;
}

/// A source of context made from an async closure.
///
/// ```
/// use greenroom::{Passage, context};
///
/// let hours = context::from_fn("hours", async |_query| Ok(vec![Passage::new("front desk", "Open from 9 to 5.")]));
/// ```
pub fn from_fn<S, F>(name: impl Into<String>, search: S) -> impl ContextSource
where
    S: Fn(Lookup) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Vec<Passage>, BoxError>> + Send,
{
    FromFn { name: name.into(), search }
}

struct FromFn<S> {
    name: String,
    search: S,
}

#[async_trait]
impl<S, F> ContextSource for FromFn<S>
where
    S: Fn(Lookup) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Vec<Passage>, BoxError>> + Send,
{
    fn name(&self) -> &str {
        &self.name
    }

    async fn search(&self, query: &Lookup) -> Result<Vec<Passage>, BoxError> {
        (self.search)(query.clone()).await
    }
}

/// Picks the tools that best fit a task.
#[async_trait]
pub trait ToolSelector: Send + Sync + 'static {
    /// The names of up to `limit` of `tools`, best first.
    async fn select(&self, query: &str, tools: &[Arc<ToolSpec>], limit: usize) -> Result<Vec<Arc<str>>, BoxError>;
}

/// What `selector` chooses, unless it fails, panics or takes too long.
pub(crate) async fn select_tools(
    selector: &dyn ToolSelector,
    query: &str,
    tools: &[Arc<ToolSpec>],
    most: usize,
) -> Result<Vec<Arc<str>>, BoxError> {
    contain_within(SELECTOR_TIMEOUT, selector.select(query, tools, most)).await.map_err(|why| format!("it {why}"))?
}
