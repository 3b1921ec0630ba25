//! What an eval found.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

use super::stats::{PairedDifference, pass_k, wilson_interval};
use crate::{SessionId, TraceId, Usage};

/// The results of an [`Eval`](super::Eval). It prints as tables, with the reasons for each failure.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EvalReport {
    /// The eval's name.
    pub name: Arc<str>,
    /// How each agent did.
    pub agents: Vec<Score>,
    /// How they did in the [baseline](super::Eval::baseline), by today's checks.
    pub baseline: Vec<Score>,
    /// Each agent against the first, and against itself in the baseline.
    pub comparisons: Vec<Comparison>,
    /// Every trial, by case.
    pub cases: Vec<CaseResult>,
}

/// How one agent did on all cases.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The agent.
    pub agent: Arc<str>,
    /// The name of the eval that its trials are from.
    pub eval: Arc<str>,
    /// How many trials there are, in whatever state.
    pub trials: usize,
    /// How many passed.
    pub passed: usize,
    /// How many failed.
    pub failed: usize,
    /// How many could not be graded. They count in no rate.
    pub errors: usize,
    /// How many have not run. They count in no rate.
    pub not_run: usize,
    /// How many of those two kinds lack only the judge's verdict. While any do, there is no rate and no comparison, since
    /// the judge sees only trials that may pass.
    pub unjudged: usize,
    /// The mean of the cases' pass rates, if any trial was graded.
    pub pass_rate: Option<f64>,
    /// Its 95% interval.
    pub interval: Option<[f64; 2]>,
    /// pass^1, pass^2 and so on: the chance that so many trials of one case all pass. It goes as far as every graded case
    /// has trials.
    pub pass_k: Vec<f64>,
    /// What its trials used.
    pub usage: Usage,
    /// What the judge used on them.
    pub judge_usage: Usage,
    /// How long its trials worked, added up.
    pub seconds: f64,
}

/// One agent against another, case by case.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The agent.
    pub agent: Arc<str>,
    /// The other, as `AGENT`, or as `AGENT@EVAL` if it is from the baseline.
    pub against: String,
    /// How many cases were not graded for both.
    pub left_out: usize,
    /// How much better the agent did than the other.
    #[serde(flatten)]
    pub paired: PairedDifference,
}

/// The trials of one case.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CaseResult {
    /// Its place among the cases, from 1.
    pub number: usize,
    /// Its name, or the start of its input.
    pub name: String,
    /// Those of every agent, and of the baseline.
    pub trials: Vec<Trial>,
}

/// One try of one agent at one case.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The agent.
    pub agent: Arc<str>,
    /// The name of the eval that it is from.
    pub eval: Arc<str>,
    /// Which of the repeats it is, from 1.
    pub repeat: usize,
    /// How it went.
    pub status: TrialStatus,
    /// Why it did not pass.
    pub reasons: Vec<String>,
    /// The last answer, if there was one.
    pub answer: Option<String>,
    /// The session that holds its trace.
    pub session: SessionId,
    /// The id under which its last run's trace is exported.
    pub trace_id: Option<TraceId>,
    /// The session that holds the judge's verdict.
    pub judge_session: Option<SessionId>,
    /// Whether all that it lacks is the judge's verdict.
    pub is_unjudged: bool,
    /// Whether it had ended before this run of the eval began.
    pub was_stored: bool,
    /// What the agent used.
    pub usage: Usage,
    /// What the judge used.
    pub judge_usage: Usage,
    /// How long it [worked](super::TrialRun::time).
    pub seconds: f64,
}

/// How a trial went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
pub enum TrialStatus {
    /// The agent answered, and every check holds.
    Passed,
    /// The agent gave no answer, or a check does not hold.
    Failed,
    /// Nobody can tell, since a provider, the judge or a check broke. Running the eval again tries those again.
    Error,
    /// The budget was spent, or only stored trials were wanted.
    #[display("not run")]
    NotRun,
}

impl CaseResult {
    pub(super) fn trials_of<'a>(&'a self, agent: &'a str, eval: &'a str) -> impl Iterator<Item = &'a Trial> {
        self.trials.iter().filter(move |trial| (&*trial.agent, &*trial.eval) == (agent, eval))
    }

    /// How many of an agent's trials passed, and how many were graded.
    pub(super) fn tally(&self, agent: &str, eval: &str) -> (usize, usize) {
        let count = |status| self.trials_of(agent, eval).filter(|trial| trial.status == status).count();
        (count(TrialStatus::Passed), count(TrialStatus::Passed) + count(TrialStatus::Failed))
    }

    /// How much higher one agent's pass rate is. Only repeats that were graded for both count, or the sign of a
    /// difference would not be a fair coin.
    fn difference(&self, own: &Score, other: &Score) -> Option<f64> {
        let points = |score: &Score| -> BTreeMap<usize, f64> {
            let points = |trial: &Trial| match trial.status {
                TrialStatus::Passed => Some((trial.repeat, 1.0)),
                TrialStatus::Failed => Some((trial.repeat, 0.0)),
                TrialStatus::Error | TrialStatus::NotRun => None,
            };
            self.trials_of(&score.agent, &score.eval).filter_map(points).collect()
        };
        let (own, other) = (points(own), points(other));
        let pairs = own.iter().filter_map(|(repeat, point)| Some(point - other.get(repeat)?)).collect_vec();
        (!pairs.is_empty()).then(|| pairs.iter().sum::<f64>() / pairs.len() as f64)
    }

    pub(super) fn rate(&self, score: &Score) -> Option<f64> {
        let (passed, graded) = self.tally(&score.agent, &score.eval);
        pass_k(passed, graded, 1)
    }
}

impl Score {
    fn of(agent: &Arc<str>, eval: &Arc<str>, cases: &[CaseResult]) -> Self {
        let trials = cases.iter().flat_map(|case| case.trials_of(agent, eval)).collect_vec();
        let count = |status| trials.iter().filter(|trial| trial.status == status).count();
        let tallies = cases.iter().map(|case| case.tally(agent, eval)).filter(|(_, graded)| *graded > 0).collect_vec();
        let unjudged = trials.iter().filter(|trial| trial.is_unjudged).count();
        let mean_pass_k = |k| {
            let sum: f64 = tallies.iter().map(|&(passed, graded)| pass_k(passed, graded, k)).sum::<Option<f64>>()?;
            (unjudged == 0 && !tallies.is_empty()).then(|| sum / tallies.len() as f64)
        };
        let pass_k = (1..).map_while(mean_pass_k).collect_vec();
        let (mut usage, mut judge_usage) = (Usage::default(), Usage::default());
        for trial in &trials {
            usage += trial.usage;
            judge_usage += trial.judge_usage;
        }
        Self {
            agent: agent.clone(),
            eval: eval.clone(),
            trials: trials.len(),
            passed: count(TrialStatus::Passed),
            failed: count(TrialStatus::Failed),
            errors: count(TrialStatus::Error),
            not_run: count(TrialStatus::NotRun),
            unjudged,
            pass_rate: pass_k.first().copied(),
            interval: pass_k.first().map(|rate| wilson_interval(*rate, tallies.len())),
            pass_k,
            usage,
            judge_usage,
            seconds: trials.iter().map(|trial| trial.seconds).sum(),
        }
    }
}

impl EvalReport {
    pub(super) fn new(
        name: Arc<str>,
        agents: &[Arc<str>],
        baseline: Option<&Arc<str>>,
        cases: Vec<CaseResult>,
    ) -> Self {
        let scores = |eval| agents.iter().map(|agent| Score::of(agent, eval, &cases)).collect_vec();
        let baseline = baseline.into_iter().flat_map(scores).filter(|score| score.not_run < score.trials).collect();
        let mut report = Self { agents: scores(&name), name: name.clone(), baseline, comparisons: Vec::new(), cases };
        report.comparisons = report.compare();
        report
    }

    fn compare(&self) -> Vec<Comparison> {
        let rivals = self.agents.iter().skip(1).cartesian_product(self.agents.first());
        let earlier =
            self.agents.iter().cartesian_product(&self.baseline).filter(|(now, then)| now.agent == then.agent);
        let compare = |(own, other): (&Score, &Score)| {
            let differences = self.cases.iter().filter_map(|case| case.difference(own, other)).collect_vec();
            let paired = PairedDifference::of(&differences).filter(|_| own.unjudged + other.unjudged == 0)?;
            let left_out = self.cases.len() - paired.cases;
            Some(Comparison { agent: own.agent.clone(), against: self.label(other), left_out, paired })
        };
        rivals.chain(earlier).filter_map(compare).collect()
    }

    pub(super) fn label(&self, score: &Score) -> String {
        if score.eval == self.name { score.agent.to_string() } else { format!("{}@{}", score.agent, score.eval) }
    }

    /// Whether every trial passed. The baseline's do not count.
    pub fn passed(&self) -> bool {
        self.agents.iter().all(|score| score.passed == score.trials)
    }
}
