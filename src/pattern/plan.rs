//! Plan, do the steps, plan again if one fails, and answer.

use std::sync::Arc;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::answer;
use crate::text::excerpt;
use crate::workflow::{AgentStep, Context, Error, StepKey};
use crate::{Agent, FailureKind, Message, Workflow};

const HISTORY_BYTES: usize = 8000;

/// Has `agent` split its task into steps, do each in a fresh session, and answer from their results.
///
/// Steps that do not depend on each other run side by side. When one fails, the rest of the work is planned again.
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
    /// The numbers of the earlier steps that must be done first. Give none if it can start at once.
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
    /// Every step so far, with how it went.
    log: String,
}

impl PlanJob {
    async fn run(mut self, max_replans: u32) -> Result<Value, Error> {
        for round in 1..=max_replans.saturating_add(1) {
            let order = if round == 1 {
                "Plan the task in as few steps as will do."
            } else {
                "A step failed. Plan what is left, another way."
            };
            let Steps { steps } = self.ask(("plan", round), order).without_tools().output().await?;
            if self.execute(round, &steps).await? {
                let request =
                    self.cx.run("answer", &self.agent, self.prompt("Now answer the task from these results."));
                return Ok(answer(&self.cx, request.without_tools()).await?.output);
            }
        }
        let log = excerpt(&self.log, 2000);
        Err(Error::new(format!("steps still failed after planning again {max_replans} times:{log}")))
    }

    /// Does the steps in waves, and says whether all succeeded. Each wave sees the results of those before it, and
    /// nothing else, so a step's input does not depend on timing.
    async fn execute(&mut self, round: u32, steps: &[PlanStep]) -> Result<bool, Error> {
        let mut left: Vec<_> = (1..).zip(steps).collect();
        while !left.is_empty() {
            let waits = |(number, step): &(usize, &PlanStep)| {
                left.iter().any(|(other, _)| other < number && step.after.contains(other))
            };
            let (later, wave): (Vec<_>, Vec<_>) = left.iter().copied().partition(waits);
            let reports = join_all(wave.iter().map(|(number, step)| self.take(round, *number, step))).await;
            let mut all_succeeded = true;
            for ((_, step), report) in wave.into_iter().zip(reports) {
                let StepReport { succeeded, result } = report?;
                self.log += &format!("\n- {}\n  {}: {result}", step.task, if succeeded { "Done" } else { "Failed" });
                all_succeeded &= succeeded;
            }
            if !all_succeeded {
                return Ok(false);
            }
            left = later;
        }
        Ok(true)
    }

    async fn take(&self, round: u32, number: usize, step: &PlanStep) -> Result<StepReport, Error> {
        use FailureKind::{Context, InvalidOutput, MaxTurns, Refused, Truncated};
        let order = format!("Do only this step of the task, and report on it:\n{}", step.task);
        match self.ask(("step", round, number), &order).output().await {
            // Another plan may get round these. It cannot get round an outage, a limit or a guardrail.
            Err(error) if matches!(error.kind(), MaxTurns | Truncated | Refused | InvalidOutput | Context) => {
                Ok(StepReport { succeeded: false, result: error.to_string() })
            }
            other => other,
        }
    }

    fn ask(&self, key: impl Into<StepKey>, order: &str) -> AgentStep {
        self.cx.run(key, &self.agent, self.prompt(order)).rewordable().attach(self.cx.input().media.clone())
    }

    fn prompt(&self, order: &str) -> String {
        match &self.log[..] {
            "" => format!("{}\n\n{order}", self.brief),
            log => format!("{}\n\n<steps_so_far>{log}\n</steps_so_far>\n\n{order}", self.brief),
        }
    }
}

fn brief(history: &[Message], task: &str) -> String {
    let speaker = |message: &Message| if matches!(message, Message::User(_)) { "User" } else { "You" };
    let earlier: String = history.iter().map(|message| format!("{}: {}\n", speaker(message), message.text())).collect();
    match &*excerpt(&earlier, HISTORY_BYTES) {
        "" => format!("<task>\n{task}\n</task>"),
        earlier => format!("<earlier>\n{earlier}</earlier>\n\n<task>\n{task}\n</task>"),
    }
}
