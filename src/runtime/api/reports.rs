//! How a session's runs stand.

use std::sync::Arc;

use serde::Serialize;

use super::Session;
use crate::runtime::shared::reading::latest_run;
use crate::runtime::shared::reports::{read_stretch, report_on};
use crate::store::Head;
use crate::{Error, Failure, FailureKind, Report, RunId, Status};

/// Some of a session's runs, the newest first.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct RunPage {
    /// The report on each.
    pub runs: Vec<Report>,
    /// Where the next page begins, if there may be one.
    pub next: Option<String>,
}

impl Session {
    /// How the latest run stands now. This neither waits nor starts anything.
    pub async fn report(&self) -> Result<Report, Error> {
        let head = self.head().await?;
        let run = latest_run(&head).or(head.summary.damage().map(|_| RunId(0)));
        self.current_report(head, run.ok_or_else(|| Error::NoRun(self.id.clone()))?).await
    }

    /// How any run of the session stands now.
    pub async fn run_report(&self, run: RunId) -> Result<Report, Error> {
        self.current_report(self.head().await?, run).await
    }

    async fn current_report(&self, head: Head, run: RunId) -> Result<Report, Error> {
        let blank = |status| Report::blank(self.id.clone(), run, head.summary.agent.clone(), status);
        if let Some(damage) = head.summary.damage() {
            return Ok(Report { error: Some(damage.clone()), ..blank(Status::Failed) });
        }
        let recorded = report_on(&*self.node.store, &head, run, self.node.now()).await?;
        let in_inbox = (head.unread > 0).then(|| blank(Status::Running));
        let mut report = recorded.or(in_inbox).ok_or_else(|| Error::UnknownRun(self.id.clone(), run))?;
        // A message for a waiting run is most likely what it waits for.
        if report.status == Status::Waiting && head.unread > 0 {
            report.status = Status::Running;
        }
        if !report.status.is_finished() && report.error.is_none() {
            report.error = self.missing_agent(&head.summary.agent).await?;
        }
        Ok(report)
    }

    pub(super) async fn missing_agent(&self, agent: &Arc<str>) -> Result<Option<Failure>, Error> {
        // A runtime with no agents only looks at the store, and a store on which nothing runs is not news.
        if self.node.registry.knows(agent) {
            return Ok(None);
        }
        let nodes = self.node.nodes().await?;
        let is_missing = nodes.values().any(|node| !node.agents.is_empty())
            && !nodes.values().any(|node| node.agents.contains_key(agent));
        let message = format!("no running process has the agent {agent:?}. Spawn it, and the run carries on");
        Ok(is_missing.then(|| Failure::new(FailureKind::Definition, message)))
    }

    /// Up to `limit` of the session's runs, the newest first, those that wait their turn included. Pass the last page's
    /// [`next`](RunPage::next) to go on.
    pub async fn runs(&self, limit: usize, next: Option<&str>) -> Result<RunPage, Error> {
        let head = self.head().await?;
        let place =
            |text: &str| text.split_once('-').and_then(|(after, before)| after.parse().ok().zip(before.parse().ok()));
        let next =
            next.map_or(Some((head.summary.fold_after, u64::MAX)), place).filter(|(after, _)| *after <= head.position);
        let (mut after, mut before) =
            next.ok_or_else(|| Error::InvalidInput("that is not the `next` of a page of runs".to_owned()))?;
        let mut runs = Vec::new();
        loop {
            let (range, room) = ((after.max(head.cut), before.saturating_sub(1)), limit.max(1) - runs.len());
            let stretch =
                read_stretch(&*self.node.store, &head, range, self.node.now(), room, |_, place| place < before).await?;
            let oldest = stretch.reports.keys().next().copied();
            runs.extend(stretch.reports.into_values().rev());
            if let Some(oldest) = oldest.filter(|_| runs.len() >= limit) {
                return Ok(RunPage { runs, next: Some(format!("{after}-{oldest}")) });
            }
            if stretch.previous >= after {
                return Ok(RunPage { runs, next: None });
            }
            (after, before) = (stretch.previous, after + 1);
        }
    }
}
