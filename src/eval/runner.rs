//! Running and grading the trials of an eval.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use itertools::{Itertools, iproduct};
use parking_lot::Mutex;
use serde_json::json;

use super::checks::failures;
use super::judge::JudgeRequest;
use super::table::one_line;
use super::{Case, CaseResult, Eval, EvalReport, Trial, TrialRun, TrialStatus};
use crate::store::StoreError;
use crate::types::id::stable_hash;
use crate::{AgentHandle, Caller, Error, Report, Secret, Session, SessionId, Usage};

impl Eval {
    /// Runs what is not stored yet, and grades everything. If the future is dropped, the runs under way go on.
    ///
    /// A trial that fails is part of the report. An error means that the eval is set up wrongly, or the store has failed.
    pub async fn run(&self) -> Result<EvalReport, Error> {
        self.validate().map_err(Error::InvalidInput)?;
        let pass = EvalPass { eval: self, hashes: self.hashes()?, spent: Mutex::default() };
        let mut cases = self.cases.iter().zip(1..).map(|(case, number)| blank_result(case, number)).collect_vec();
        let repeats = match self.repeats {
            Some(repeats) => repeats,
            None => pass.stored_repeats().await,
        };
        let (mut done, total) = (0, cases.len() * self.agents.len() * repeats * (1 + self.baseline.iter().count()));
        (self.progress)(done, total);
        // The baseline comes first, so that a wrong name costs nothing.
        for name in self.baseline.iter().chain([&self.name]) {
            // In this order, a budget that runs out leaves the agents with the same cases.
            let places = iproduct!(1..=repeats, 0..self.cases.len(), 0..self.agents.len());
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

    async fn session(&self, name: &str, repeat: usize, case: usize, agent: usize) -> Session {
        let (eval, agent) = (self.eval, &self.eval.agents[agent]);
        // What an agent does depends on whom it works for.
        let Caller { user, roles, data, .. } = agent.node.caller().cloned().unwrap_or_default();
        let identity = json!([agent.name(), self.hashes[case], user, roles, data]).to_string();
        let name_of_trial = format!("{name}:{:016x}:{repeat}", stable_hash([identity.as_bytes()]));
        let [own, other] =
            [eval.writes, !eval.writes].map(|writes| agent.trial(SessionId::of_trial(&name_of_trial, writes)));
        let takes_other = !eval.may_run(name) && own.head().await.is_err() && other.head().await.is_ok();
        if takes_other { other } else { own }
    }

    /// How many repeats the eval has begun under its name, and at least one.
    async fn stored_repeats(&self) -> usize {
        let mut repeats = 1;
        'next: loop {
            for (case, agent) in iproduct!(0..self.hashes.len(), 0..self.eval.agents.len()) {
                if self.session(&self.eval.name, repeats + 1, case, agent).await.head().await.is_ok() {
                    repeats += 1;
                    continue 'next;
                }
            }
            return repeats;
        }
    }

    async fn trial(&self, name: &Arc<str>, repeat: usize, case: usize, agent: usize) -> Result<(usize, Trial), Error> {
        let session = self.session(name, repeat, case, agent).await;
        let (eval, agent) = (self.eval, &self.eval.agents[agent]);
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
            is_unjudged: false,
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
        trial.is_unjudged = true;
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
        trial.is_unjudged = verdict.is_err();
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
