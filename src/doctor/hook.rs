//! Diagnosing runs as they fail.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::{Diagnosis, Doctor};
use crate::journal::{Entry, Event};
use crate::runtime::visit_entries;
use crate::store::Store;
use crate::{Error, Hook, Outcome, RunContext, RunId, SessionId};

/// An outage fails many runs at once, and diagnosing them all would only add to it.
const MOST_AT_ONCE: usize = 4;

type ReportSink = dyn Fn(&SessionId, Result<Diagnosis, Error>) + Send + Sync;

/// A [`Hook`] that diagnoses each root run that fails, in the background. It costs a healthy run nothing.
///
/// Diagnoses in progress end when its last clone is dropped.
#[derive(Clone, derive_more::Debug)]
#[debug("DoctorHook({doctor:?})")]
pub struct DoctorHook {
    doctor: Doctor,
    store: Arc<dyn Store>,
    report: Arc<ReportSink>,
    tasks: Arc<Mutex<JoinSet<()>>>,
}

impl Doctor {
    /// A hook for a runtime on `store`, which passes each diagnosis, or the reason that there is none, to `report`.
    pub fn hook(
        self,
        store: impl Store,
        report: impl Fn(&SessionId, Result<Diagnosis, Error>) + Send + Sync + 'static,
    ) -> DoctorHook {
        DoctorHook { doctor: self, store: Arc::new(store), report: Arc::new(report), tasks: Arc::default() }
    }
}

impl DoctorHook {
    /// Waits for the diagnoses that have begun, as a program should before it exits. Dropping the future ends them.
    pub async fn finished(&self) {
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        while tasks.join_next().await.is_some() {}
    }
}

impl Hook for DoctorHook {
    fn observe(&self, session: &SessionId, entry: &Entry) {
        let Event::RunFinished { run, outcome: Outcome::Failed(_), .. } = entry.event else { return };
        if !entry.member.is_root() {
            return;
        }
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        if tasks.len() >= MOST_AT_ONCE {
            return tracing::warn!("session {session} failed, and the doctor is too busy to diagnose it");
        }
        let (doctor, store, report) = (self.doctor.clone(), self.store.clone(), self.report.clone());
        let (session, end) = (session.clone(), entry.position);
        let context = RunContext::current().unwrap_or_default();
        tasks.spawn(
            async move { report(&session, context.scope(diagnose_at(&doctor, &*store, &session, run, end)).await) },
        );
    }
}

/// Diagnoses the run as it was at `end`, even if it has been resumed since.
async fn diagnose_at(
    doctor: &Doctor,
    store: &dyn Store,
    session: &SessionId,
    run: RunId,
    end: u64,
) -> Result<Diagnosis, Error> {
    let mut entries = Vec::new();
    visit_entries(store, session, 0, |entry| entries.extend((entry.position <= end).then(|| entry.clone()))).await?;
    if entries.is_empty() {
        return Err(Error::UnknownSession(session.clone()));
    }
    doctor.diagnose(&entries, Some(run)).await
}
