//! Running and grading the trials of an eval.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use itertools::{Itertools, iproduct};
use parking_lot::Mutex;

use super::checks::failures;
use super::judge::JudgeRequest;
use super::table::one_line;
use super::{Case, CaseResult, EvalReport, Trial, TrialRun, TrialStatus};
use crate::store::StoreError;
use crate::types::id::stable_hash;
use crate::{AgentHandle, Cost, Error, Report, Secret, Session, SessionId, Usage};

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
    name: Arc<str>,
    cases: Vec<Case>,
    agents: Vec<AgentHandle>,
    judge: Option<AgentHandle>,
    baseline: Option<Arc<str>>,
    repeats: usize,
    concurrency: usize,
    max_cost: Option<Cost>,
    max_tokens: Option<u64>,
    writes: bool,
    grades_only: bool,
    progress: Arc<dyn Fn(usize, usize) + Send + Sync>,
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
            repeats: 1,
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

    /// Tries each case this often, from 1 to 1,000 times.
    pub fn repeat(self, repeats: usize) -> Self {
        Self { repeats, ..self }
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

    /// Runs what is not stored yet, and grades everything. If the future is dropped, the runs under way go on.
    ///
    /// A trial that fails is part of the report. An error means that the eval is set up wrongly, or the store has failed.
    pub async fn run(&self) -> Result<EvalReport, Error> {
        self.validate().map_err(Error::InvalidInput)?;
        let pass = EvalPass { eval: self, hashes: self.hashes()?, spent: Mutex::default() };
        let mut cases = self.cases.iter().zip(1..).map(|(case, number)| blank_result(case, number)).collect_vec();
        let (mut done, total) = (0, self.trials() * (1 + self.baseline.iter().count()));
        (self.progress)(done, total);
        // The baseline comes first, so that a wrong name costs nothing.
        for name in self.baseline.iter().chain([&self.name]) {
            // In this order, a budget that runs out leaves the agents with the same cases.
            let places = iproduct!(1..=self.repeats, 0..self.cases.len(), 0..self.agents.len());
            let trials = stream::iter(places).map(|(repeat, case, agent)| pass.trial(name, repeat, case, agent));
            let (mut trials, mut has_any) = (trials.buffer_unordered(self.concurrency), false);
            while let Some(found) = trials.next().await {
                let (case, trial) = found?;
                (has_any, done) = (has_any || trial.was_stored, done + 1);
                cases[case].trials.push(trial);
                (self.progress)(done, total);
            }
            if !has_any && !self.may_run(name) {
                return Err(Error::InvalidInput(format!(
                    "the store has no trial of these agents and cases under the name {name:?}"
                )));
            }
        }
        let agents = self.agents.iter().map(|agent| Arc::<str>::from(agent.name())).collect_vec();
        let place = |trial: &Trial| (trial.eval != self.name, agents.iter().position(|name| *name == trial.agent));
        cases.iter_mut().for_each(|case| case.trials.sort_by_key(|trial| (place(trial), trial.repeat)));
        Ok(EvalReport::new(self.name.clone(), &agents, self.baseline.as_ref(), cases))
    }

    fn trials(&self) -> usize {
        self.cases.len().saturating_mul(self.agents.len()).saturating_mul(self.repeats)
    }

    fn may_run(&self, name: &str) -> bool {
        !self.grades_only && *name == *self.name
    }

    fn validate(&self) -> Result<(), String> {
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
        if !(1..=MOST_REPEATS).contains(&self.repeats) || !(1..=MOST_TRIALS).contains(&self.trials()) {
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

    /// What identifies each case. Its place and its checks do not, so they can change between runs.
    fn hashes(&self) -> Result<Vec<u64>, Error> {
        let mut seen = HashMap::<u64, u64>::new();
        let hash = |case: &Case| {
            let hash = stable_hash([&*serde_json::to_vec(&case.script()).map_err(Error::unwritable)?]);
            let twins = seen.entry(hash).and_modify(|twins| *twins += 1).or_default();
            Ok(hash.wrapping_add(*twins))
        };
        self.cases.iter().map(hash).collect()
    }
}

fn blank_result(case: &Case, number: usize) -> CaseResult {
    let name = case.name.as_ref().or(case.input.first()).map_or("", String::as_str);
    CaseResult { number, name: one_line(&Secret::mask(name), 60), trials: Vec::new() }
}

/// One run of an eval.
struct EvalPass<'a> {
    eval: &'a Eval,
    hashes: Vec<u64>,
    spent: Mutex<Usage>,
}

impl EvalPass<'_> {
    fn is_over_budget(&self) -> bool {
        let spent = *self.spent.lock();
        self.eval.max_tokens.is_some_and(|most| spent.total_tokens >= most)
            || self.eval.max_cost.is_some_and(|most| spent.cost.is_none_or(|cost| cost >= most))
    }

    async fn trial(&self, name: &Arc<str>, repeat: usize, case: usize, agent: usize) -> Result<(usize, Trial), Error> {
        let (eval, agent) = (self.eval, &self.eval.agents[agent]);
        let hash = stable_hash([agent.name().as_bytes(), &self.hashes[case].to_be_bytes()]);
        let session = |writes| agent.trial(SessionId::of_trial(&format!("{name}:{hash:016x}:{repeat}"), writes));
        let (own, other) = (session(eval.writes), session(!eval.writes));
        let takes_other = !eval.may_run(name) && own.head().await.is_err() && other.head().await.is_ok();
        let session = if takes_other { other } else { own };
        let mut trial = Trial {
            agent: agent.name().into(),
            eval: name.clone(),
            repeat,
            status: TrialStatus::NotRun,
            reasons: Vec::new(),
            answer: None,
            session: session.id().clone(),
            trace_id: None,
            judge_session: None,
            was_stored: false,
            usage: Usage::default(),
            judge_usage: Usage::default(),
            seconds: 0.0,
        };
        let (status, reasons) = match Box::pin(self.run_and_grade(&eval.cases[case], session, &mut trial)).await {
            Ok(grade) => grade,
            Err(error) if stops_the_eval(&error) => return Err(error),
            Err(error) => (TrialStatus::Error, vec![error.to_string()]),
        };
        let reasons = reasons.iter().map(|reason| Secret::mask(reason).into_owned()).collect();
        Ok((case, Trial { status, reasons, ..trial }))
    }

    async fn run_and_grade(&self, case: &Case, session: Session, trial: &mut Trial) -> Result<Grade, Error> {
        let (script, may_run) = (case.script(), self.eval.may_run(&trial.eval));
        let mut runs = script.stored_runs(&session).await?;
        let was_cut_off = |run: &Report| run.error.as_ref().is_some_and(|failure| failure.kind.is_resumable());
        trial.was_stored = script.has_ended(&runs) && !(may_run && runs.last().is_some_and(was_cut_off));
        if !trial.was_stored {
            if !may_run || self.is_over_budget() {
                let why = if may_run { "the budget is spent" } else { "it is not stored" };
                return Ok((TrialStatus::NotRun, vec![why.to_owned()]));
            }
            let ended = script.carry_on(&session, &runs).await;
            runs = script.stored_runs(&session).await?;
            runs.iter().for_each(|run| *self.spent.lock() += run.usage);
            ended?;
        }
        let report = runs.pop().ok_or_else(|| Error::NoRun(session.id().clone()))?;
        let run = Arc::new(TrialRun::read(session, report).await?);
        (trial.answer, trial.trace_id) = (run.report.text(), run.report.trace_id);
        (trial.usage, trial.seconds) = (run.usage, run.time.as_secs_f64());
        Ok(match (failures(case, &run).await, self.eval.judge.as_ref().zip(case.judge.as_ref())) {
            (Err(why), _) => (TrialStatus::Error, vec![why]),
            (Ok(failures), _) if !failures.is_empty() => (TrialStatus::Failed, failures),
            (Ok(_), Some((judge, rubric))) => self.ask_judge(judge, rubric, &run, trial).await?,
            (Ok(_), None) => (TrialStatus::Passed, Vec::new()),
        })
    }

    async fn ask_judge(
        &self,
        judge: &AgentHandle,
        rubric: &str,
        run: &TrialRun,
        trial: &mut Trial,
    ) -> Result<Grade, Error> {
        let request = JudgeRequest::find(judge, &trial.eval, rubric, run).await?;
        if trial.was_stored && !request.is_answered && self.is_over_budget() {
            return Ok((TrialStatus::NotRun, vec!["the budget was spent before it was judged".to_owned()]));
        }
        let verdict = request.ask().await;
        let usage = verdict.as_ref().map_or_else(|error| error.report().map(|it| it.usage), |it| Some(it.usage));
        (trial.judge_session, trial.judge_usage) = (Some(request.session.id().clone()), usage.unwrap_or_default());
        if !request.is_answered {
            *self.spent.lock() += trial.judge_usage;
        }
        match verdict.map(|report| report.output) {
            Ok(verdict) if verdict.passed => Ok((TrialStatus::Passed, Vec::new())),
            Ok(verdict) => Ok((TrialStatus::Failed, vec![format!("the judge says: {}", verdict.reason)])),
            Err(error) if stops_the_eval(&error) => Err(error),
            Err(error) => Ok((TrialStatus::Error, vec![format!("the judge gave no verdict: {error}")])),
        }
    }
}

/// How a trial went, and why.
type Grade = (TrialStatus, Vec<String>);

fn stops_the_eval(error: &Error) -> bool {
    matches!(error, Error::ShutDown | Error::Store(_)) && !matches!(error, Error::Store(StoreError::Damaged(_)))
}
