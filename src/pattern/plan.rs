//! Plan, do the steps, plan again if one fails, and answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{ACTION_BYTES, answer, brief};
use crate::text::excerpt;
use crate::workflow::{AgentStep, Context, Error, StepKey};
use crate::{Agent, Attempt, FailureKind, Workflow};

const PROBLEM_BYTES: usize = 2000;

/// Has `agent` split its task into steps, do each in a fresh session, and answer from their results.
///
/// Each step starts as soon as those that it needs are done. When one fails, or depends on anything but an earlier step,
/// the rest of the work is planned again. The report's attempts show each plan.
pub fn plan(agent: impl Into<Agent>) -> Plan {
    Plan { agent: agent.into(), max_replans: 2 }
}

/// See [`plan`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Plan {
    agent: Agent,
    max_replans: u32,
}

impl Plan {
    /// How often the work may be planned again before the run fails. The default is 2.
    pub fn max_replans(self, replans: u32) -> Self {
        Self { max_replans: replans, ..self }
    }
}

impl From<Plan> for Agent {
    fn from(Plan { agent, max_replans }: Plan) -> Self {
        let name = Arc::<str>::from(agent.name());
        Workflow::around(agent, move |cx: Context, task: String| {
            let brief = brief(cx.history(), &task);
            PlanJob { cx, agent: name.clone(), brief, log: String::new() }.run(max_replans)
        })
        .into()
    }
}

#[derive(Deserialize, JsonSchema)]
struct Steps {
    /// The steps, which are numbered from 1.
    #[schemars(length(max = 20))]
    steps: Vec<PlanStep>,
}

#[derive(Deserialize, JsonSchema)]
struct PlanStep {
    /// What to do.
    task: String,
    /// The numbers of the earlier steps that it needs. It sees only their results. Give none if it can start at once.
    after: Vec<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct StepReport {
    /// Whether the step was done.
    succeeded: bool,
    /// What was found or done, or why it could not be.
    result: String,
}

struct PlanJob {
    cx: Context,
    agent: Arc<str>,
    brief: String,
    /// The steps of the plans that have ended, with how each went.
    log: String,
}

impl PlanJob {
    async fn run(mut self, max_replans: u32) -> Result<Value, Error> {
        let (mut refusal, mut problem) = (String::new(), String::new());
        for round in 1..=max_replans.saturating_add(1) {
            let order = match self.log.is_empty() {
                true => "Plan the task in as few steps as will do.",
                false => "A step failed. Plan what is left, another way.",
            };
            let order = std::mem::take(&mut refusal) + order;
            let Steps { steps } = self.ask(("plan", round), "", &order).without_tools().output().await?;
            if let Some(mistake) = wrong_dependency(&steps) {
                self.record(round, &steps, false, format!("The plan was refused: {mistake}."));
                refusal = format!("This plan was refused, since {mistake}:\n{}\n\n", outline(&steps));
                problem = format!("the last plan was refused: {mistake}");
                continue;
            }
            let reports = match self.execute(round, &steps).await {
                // A run that can be resumed has not had its verdict yet.
                Err(error) if !error.kind().is_resumable() => {
                    self.record(round, &steps, false, error.to_string());
                    return Err(error);
                }
                reports => reports?,
            };
            self.log.extend(reports.iter().map(|(number, report)| report.log_entry(&steps[number - 1])));
            let failed = reports.iter().filter(|(_, report)| !report.succeeded);
            let failed = failed.map(|(number, report)| format!("Step {number} failed: {}", report.result)).join("\n");
            if failed.is_empty() {
                self.record(round, &steps, true, "Every step succeeded.".to_owned());
                let prompt = self.prompt("", "Now answer the task from these results.");
                return Ok(answer(&self.cx, self.cx.run("answer", &self.agent, prompt).without_tools()).await?.output);
            }
            self.record(round, &steps, false, excerpt(&failed, PROBLEM_BYTES));
            problem = format!("steps failed:{}", excerpt(&self.log, PROBLEM_BYTES));
        }
        Err(Error::new(format!("after planning again {max_replans} times, {problem}")))
    }

    fn record(&self, attempt: u32, steps: &[PlanStep], passed: bool, reason: String) {
        self.cx.record_attempt(Attempt { attempt, action: outline(steps), passed, reason });
    }

    /// Starts each step as soon as those that it needs are done, and none once one has gone wrong. A step sees only the
    /// results that it depends on, so its input does not depend on timing.
    async fn execute(&self, round: u32, steps: &[PlanStep]) -> Result<BTreeMap<usize, StepReport>, Error> {
        let (mut left, mut running) = ((1..).zip(steps).collect_vec(), FuturesUnordered::new());
        let (mut reports, mut first_error) = (BTreeMap::<usize, StepReport>::new(), None);
        loop {
            let is_ready = |step: &PlanStep| step.after.iter().all(|needed| reports.contains_key(needed));
            for (number, step) in left.extract_if(.., |(_, step)| is_ready(step)) {
                let needed = needed_by(steps, number).into_iter();
                let known = needed.filter_map(|n| Some(reports.get(&n)?.log_entry(&steps[n - 1]))).collect();
                running.push(self.take(round, number, step, known));
            }
            let Some((number, report)) = running.next().await else { return first_error.map_or(Ok(reports), Err) };
            if !report.as_ref().is_ok_and(|report| report.succeeded) {
                left.clear();
            }
            match report {
                Ok(report) => drop(reports.insert(number, report)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
    }

    async fn take(
        &self,
        round: u32,
        number: usize,
        step: &PlanStep,
        known: String,
    ) -> (usize, Result<StepReport, Error>) {
        use FailureKind::{Context, InvalidOutput, MaxTurns, Refused, Truncated};
        let order = format!("Do only this step of the task, and report on it:\n{}", step.task);
        let report = match self.ask(("step", round, number), &known, &order).output().await {
            // Another plan may get round these. It cannot get round an outage, a limit or a guardrail.
            Err(error) if matches!(error.kind(), MaxTurns | Truncated | Refused | InvalidOutput | Context) => {
                Ok(StepReport { succeeded: false, result: error.to_string() })
            }
            other => other,
        };
        (number, report)
    }

    fn ask(&self, key: impl Into<StepKey>, known: &str, order: &str) -> AgentStep {
        self.cx.run(key, &self.agent, self.prompt(known, order)).rewordable().attach(self.cx.input().media.clone())
    }

    /// `known` is what the model is told of this plan's steps.
    fn prompt(&self, known: &str, order: &str) -> String {
        match &*format!("{}{known}", self.log) {
            "" => format!("{}\n\n{order}", self.brief),
            log => format!("{}\n\n<steps_so_far>{log}\n</steps_so_far>\n\n{order}", self.brief),
        }
    }
}

impl StepReport {
    fn log_entry(&self, step: &PlanStep) -> String {
        format!("\n- {}\n  {}: {}", step.task, if self.succeeded { "Done" } else { "Failed" }, self.result)
    }
}

fn outline(steps: &[PlanStep]) -> String {
    let line = |(number, PlanStep { task, after }): (usize, &PlanStep)| {
        let after = if after.is_empty() { String::new() } else { format!(" (after {})", after.iter().join(", ")) };
        format!("{number}. {}{after}", excerpt(task, ACTION_BYTES))
    };
    (1..).zip(steps).map(line).join("\n")
}

fn wrong_dependency(steps: &[PlanStep]) -> Option<String> {
    (1..).zip(steps).find_map(|(number, step): (usize, _)| {
        let wrong = step.after.iter().find(|needed| !(1..number).contains(*needed))?;
        Some(format!(
            "step {number} comes after {wrong}, which is not an earlier step of this plan (the first is number 1)"
        ))
    })
}

/// The steps that step `number` depends on, directly or through others.
fn needed_by(steps: &[PlanStep], number: usize) -> BTreeSet<usize> {
    let mut needed = BTreeSet::from_iter(steps[number - 1].after.iter().copied());
    for earlier in (1..number).rev() {
        if needed.contains(&earlier) {
            needed.extend(&steps[earlier - 1].after);
        }
    }
    needed
}
