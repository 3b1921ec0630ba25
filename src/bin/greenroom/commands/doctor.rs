//! `doctor`.

use anyhow::{Context as _, Result};
use greenroom::RunId;
use greenroom::doctor::Doctor;
use greenroom::view::{Step, StepKind};
use serde_json::json;

use super::recording::{Journal, Source};
use super::show::print_findings;
use crate::context::Context;
use crate::exit::UsageError;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Diagnose {
    #[command(flatten)]
    source: Source,
    /// The model that diagnoses, as provider:model. It is sent the run. Without one, only the findings are printed.
    #[arg(long, env = "GREENROOM_DOCTOR_MODEL")]
    model: Option<String>,
    /// The run's id. By default it is the latest.
    #[arg(long, value_name = "ID")]
    run: Option<RunId>,
    /// Print the findings and the diagnosis as JSON.
    #[arg(long)]
    json: bool,
}

impl Diagnose {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let model = self.model.as_deref().map(|name| context.config.model(name)).transpose()?;
        let journal = self.source.open(context).await?;
        let trace = journal.trace().await?;
        let run = self.run.or(trace.latest_run()).filter(|run| trace.steps().iter().any(|step| step.run == *run));
        let run = run.ok_or_else(|| UsageError("the session has no such run".to_owned()))?;
        let findings: Vec<_> = trace.findings().iter().filter(|finding| finding.run == run).collect();
        match (self.json, findings.is_empty()) {
            (true, _) => {}
            (false, true) => terminal::print("No findings.")?,
            (false, false) => print_findings(findings.iter().copied())?,
        }
        let is_wait = |step: &&Step| matches!(step.kind, StepKind::Approval | StepKind::Wait);
        let waits: Vec<_> =
            trace.steps().iter().filter(is_wait).filter(|it| it.run == run && it.end.is_none()).collect();
        if !self.json && !waits.is_empty() {
            terminal::print("The run waits at:")?;
            waits.iter().try_for_each(|step| terminal::print(&format!("{step:#}")))?;
        }
        let diagnosis = match model {
            Some(model) => {
                let diagnosis = match &journal {
                    Journal::Stored(session) => Doctor::new(model).diagnose_session(session, Some(run)).await,
                    Journal::File(recording) => Doctor::new(model).diagnose(recording.entries(), Some(run)).await,
                };
                Some(diagnosis.context("no diagnosis")?)
            }
            None => None,
        };
        match diagnosis {
            _ if self.json => terminal::print_json(
                &json!({ "run_id": run, "findings": findings, "waits": waits, "diagnosis": diagnosis }),
            )?,
            Some(diagnosis) => {
                let step = diagnosis.first_bad_step.and_then(|number| trace.step(number));
                let step = step.map(|step| format!("\n\n{step}")).unwrap_or_default();
                terminal::print(&format!("\n{diagnosis}{step}"))?;
            }
            None => terminal::hint("For a root cause and a fix, name a model with --model."),
        }
        Ok(())
    }
}
