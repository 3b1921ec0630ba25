//! An eval, as its author sets it up.

use std::sync::Arc;

use itertools::Itertools;

use super::Case;
use crate::{AgentHandle, Cost};

const LONGEST_NAME: usize = 64;
const MOST_REPEATS: usize = 1000;
const MOST_TRIALS: usize = 1_000_000;

/// Runs agents on cases, and grades and compares them.
///
/// Unless [`allow_writes`](Self::allow_writes) is called, no write runs and no message is sent. The model gets a
/// [stand-in](crate::Tool::stand_in) result instead.
#[derive(Clone, derive_more::Debug)]
#[debug("Eval {{ name: {name:?}, agents: {agents:?}, .. }}")]
#[must_use = "an eval does nothing until it is run"]
pub struct Eval {
    pub(super) name: Arc<str>,
    pub(super) cases: Vec<Case>,
    pub(super) agents: Vec<AgentHandle>,
    pub(super) judge: Option<AgentHandle>,
    pub(super) baseline: Option<Arc<str>>,
    pub(super) repeats: Option<usize>,
    pub(super) concurrency: usize,
    pub(super) max_cost: Option<Cost>,
    pub(super) max_tokens: Option<u64>,
    pub(super) writes: bool,
    pub(super) grades_only: bool,
    pub(super) progress: Arc<dyn Fn(usize, usize) + Send + Sync>,
}

impl Eval {
    /// An eval whose trials are stored under `name`. Those that are already there are graded, and not run again, so
    /// use a new name after changing an agent. A name has up to 64 letters, digits, `.`, `_` and `-`.
    pub fn new(name: impl Into<Arc<str>>, cases: impl IntoIterator<Item = Case>) -> Self {
        Self {
            name: name.into(),
            cases: cases.into_iter().collect(),
            agents: Vec::new(),
            judge: None,
            baseline: None,
            repeats: None,
            concurrency: 4,
            max_cost: None,
            max_tokens: None,
            writes: false,
            grades_only: false,
            progress: Arc::new(|_, _| ()),
        }
    }

    /// Adds an agent to measure. Each is compared with the first. Its trials are those of the handle's caller.
    pub fn agent(mut self, agent: &AgentHandle) -> Self {
        self.agents.push(agent.clone());
        self
    }

    /// Sets the agent that grades by the cases' [rubrics](Case::judge). It needs only a model.
    pub fn judge(self, judge: &AgentHandle) -> Self {
        Self { judge: Some(judge.clone()), ..self }
    }

    /// Compares each agent with its trials in the stored eval of this name, which are graded by today's checks.
    pub fn baseline(self, name: impl Into<Arc<str>>) -> Self {
        Self { baseline: Some(name.into()), ..self }
    }

    /// Tries each case this often, from 1 to 1,000 times. The default is once, or as often as is stored under the name.
    pub fn repeat(self, repeats: usize) -> Self {
        Self { repeats: Some(repeats), ..self }
    }

    /// How many trials may be under way at once. The default is 4.
    pub fn concurrency(self, trials: usize) -> Self {
        Self { concurrency: trials.max(1), ..self }
    }

    /// Starts no trial once this [run](Self::run) has spent this much, the judge included. Those under way finish.
    pub fn max_cost(self, cost: Cost) -> Self {
        Self { max_cost: Some(cost), ..self }
    }

    /// The same in tokens.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Has trials make real writes and send real messages, and approves every call. They are other trials than those
    /// without.
    pub fn allow_writes(self) -> Self {
        Self { writes: true, ..self }
    }

    /// Runs no agent, and only grades the trials that are stored. The judge is asked if a rubric is new.
    pub fn grade_only(self) -> Self {
        Self { grades_only: true, ..self }
    }

    /// Calls `show` with how many trials are done and how many there are, at the start and after each.
    pub fn on_progress(self, show: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(show), ..self }
    }

    pub(super) fn may_run(&self, name: &str) -> bool {
        !self.grades_only && *name == *self.name
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        let is_legal = |name: &str| {
            (1..=LONGEST_NAME).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if let Some(name) = self.baseline.iter().chain([&self.name]).find(|name| !is_legal(name)) {
            return Err(format!("{name:?} cannot name an eval; use up to {LONGEST_NAME} of a-z, A-Z, 0-9, ., _ and -"));
        }
        if self.baseline.as_ref() == Some(&self.name) {
            return Err("an eval cannot be its own baseline; give it another name".to_owned());
        }
        let repeats = self.repeats.unwrap_or(1);
        let trials = self.cases.len().saturating_mul(self.agents.len()).saturating_mul(repeats);
        if repeats > MOST_REPEATS || !(1..=MOST_TRIALS).contains(&trials) {
            return Err(format!(
                "an eval needs an agent, a case and 1 to {MOST_REPEATS} repeats, and may have {MOST_TRIALS} trials"
            ));
        }
        if let Some(name) = self.agents.iter().map(AgentHandle::name).duplicates().next() {
            return Err(format!("the agent {name:?} is given twice; give each agent its own name"));
        }
        let paid = self.agents.iter().filter(|_| !self.grades_only).chain(&self.judge);
        if let Some(model) = paid.filter(|_| self.max_cost.is_some()).find_map(|agent| agent.team.unpriced_model(0)) {
            return Err(format!("the eval has a cost limit, but the price of {model} is unknown; state one"));
        }
        self.cases.iter().zip(1..).try_for_each(|(case, number)| match case.validate() {
            Ok(()) if case.judge.is_some() && self.judge.is_none() => {
                Err(format!("case {number} has a rubric, but the eval has no judge; give it one"))
            }
            checked => checked.map_err(|problem| format!("case {number}: {problem}")),
        })
    }
}
