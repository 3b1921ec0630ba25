//! Evals.

mod checks;
#[cfg(all(feature = "cli", unix))]
mod commands;
mod files;
mod running;
mod safety;
mod statistics;

use greenroom::Agent;
use greenroom::eval::{Case, Eval, EvalReport, Trial, TrialStatus};

use crate::fixtures::spawn;

fn trials(report: &EvalReport) -> Vec<Trial> {
    report.cases.iter().flat_map(|case| case.trials.clone()).collect()
}

fn statuses(report: &EvalReport) -> Vec<TrialStatus> {
    trials(report).iter().map(|trial| trial.status).collect()
}

/// The one trial of `agent` at `case`.
async fn trial(agent: impl Into<Agent>, case: Case) -> Trial {
    trials(&Eval::new("e", [case]).agent(&spawn(agent).await).run().await.unwrap()).remove(0)
}
