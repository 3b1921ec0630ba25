//! What the workload's users were told, and what its tools did to the world.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use greenroom::journal::{Entry, Event, OutgoingBody};
use greenroom::testing::Simulated;
use greenroom::{Pending, Report, RunId, SessionId};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub(super) const TENANTS: [&str; 2] = ["acme", "globex"];

/// Words that only one tenant's users, and those who work for them, ever say.
pub(super) fn mark(tenant: &str) -> String {
    format!("<{tenant}>")
}

pub(super) struct Book(Mutex<Pages>);

pub(super) struct Pages {
    random: StdRng,
    /// Input and signals, by their words, with whether they were acknowledged.
    pub(super) sent: Vec<(SessionId, String, bool)>,
    /// The runs that each key was answered with.
    pub(super) keys: BTreeMap<(SessionId, String), BTreeSet<RunId>>,
    pub(super) reports: Vec<Report>,
    pub(super) over_budget: u64,
    /// The payments that someone has tried to approve, and those whose denial was acknowledged.
    approved: BTreeSet<String>,
    pub(super) denied: BTreeSet<String>,
    done: BTreeSet<String>,
    /// The notices that the webhook has taken, by id, and the jobs whose tool was told of their cancel.
    pub(super) notices: BTreeMap<String, std::sync::Arc<str>>,
    pub(super) cancelled_jobs: BTreeSet<String>,
    problems: Vec<String>,
}

impl Book {
    pub(super) fn new(seed: u64) -> Self {
        let (sent, keys, reports, over_budget, approved, denied, done, problems) = Default::default();
        Self(Mutex::new(Pages {
            random: StdRng::seed_from_u64(!seed),
            sent,
            keys,
            reports,
            over_budget,
            approved,
            denied,
            done,
            notices: BTreeMap::new(),
            cancelled_jobs: BTreeSet::new(),
            problems,
        }))
    }

    pub(super) fn open(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap()
    }

    pub(super) fn below(&self, bound: u64) -> u64 {
        self.open().random.random_range(0..bound)
    }

    pub(super) fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub(super) async fn pause(&self, most_millis: u64) {
        tokio::time::sleep(Duration::from_millis(self.below(most_millis))).await;
    }

    pub(super) fn require(&self, holds: bool, problem: impl FnOnce() -> String) {
        self.open().problems.extend((!holds).then(problem));
    }

    pub(super) fn note_decision(&self, pending: &Pending, approved: bool) -> bool {
        self.open().approved.extend(pending.arguments["id"].as_str().filter(|_| approved).map(str::to_owned));
        approved
    }

    /// Notes a side effect, which must happen once at most.
    pub(super) fn write(&self, id: &str, needs_approval: bool) {
        let (is_first, is_approved) = {
            let mut pages = self.open();
            (pages.done.insert(id.to_owned()), pages.approved.contains(id))
        };
        self.require(is_first, || format!("{id} was done twice"));
        self.require(is_approved || !needs_approval, || format!("{id} was done without its approval"));
    }

    pub(super) fn check(&self, Simulated { trees, deleted, .. }: &Simulated, has_webhook: bool) -> Result<(), String> {
        let pages = self.open();
        let require = |holds: bool, problem: String| if holds { Ok(()) } else { Err(problem) };
        pages.problems.first().cloned().map_or(Ok(()), Err)?;
        pages
            .denied
            .intersection(&pages.done)
            .try_for_each(|id| Err(format!("{id} was done though its denial was acknowledged")))?;
        let journals = || trees.iter().chain(deleted.iter().map(|(session, entries)| (session, entries)));
        for (session, entries) in journals() {
            let (text, other) =
                (serde_json::json!(entries).to_string(), TENANTS.iter().find(|other| **other != session.tenant()));
            require(!text.contains(&mark(other.unwrap())), format!("{session} holds another tenant's words"))?;
        }

        for (session, entries) in trees {
            let (mut ends, mut notices) = (0, 0);
            for entry in entries {
                match &entry.event {
                    Event::RunFinished { continued_as: None, .. } | Event::RunWithdrawn { .. } => {
                        ends += usize::from(entry.member.is_root())
                    }
                    Event::MessageSent(message) => match &message.body {
                        OutgoingBody::Webhook { body, .. } => {
                            notices += usize::from(!body.starts_with(r#"{"type":"run.waiting""#));
                            let taken = pages.notices.get(&format!("msg_{}", message.id));
                            require(taken == Some(body), format!("the notice {} of {session} never came", message.id))?;
                        }
                        OutgoingBody::CancelJob(job) => {
                            let id = job.state.as_str().unwrap();
                            require(
                                pages.cancelled_jobs.contains(id),
                                format!("{id} of {session} was never cancelled"),
                            )?;
                        }
                        _ => {}
                    },
                    _ => {}
                }
            }
            require(
                notices == if has_webhook { ends } else { 0 },
                format!("{session} had {ends} ends and {notices} notices"),
            )?;
        }

        // What was sent to a session that was deleted may have gone with it, or have been sent again to its successor.
        let journal = |session| trees.get(session).filter(|_| deleted.iter().all(|(other, _)| other != session));
        for (session, words, was_acknowledged) in &pages.sent {
            let Some(count) = journal(session).map(|entries| arrivals(entries, words)) else { continue };
            require(
                count <= 1 && (count == 1 || !was_acknowledged),
                format!("{words:.60} took effect {count} times in {session}"),
            )?;
        }
        for ((session, key), runs) in &pages.keys {
            require(
                runs.len() == 1 || journal(session).is_none(),
                format!("the key {key} of {session} named the runs {runs:?}"),
            )?;
        }
        for report in &pages.reports {
            let ends = |entry: &&std::sync::Arc<Entry>| match &entry.event {
                Event::RunFinished { outcome, .. } => entry.member.is_root() && outcome.status() == report.status,
                Event::RunWithdrawn { run } => *run == report.run_id,
                _ => false,
            };
            let is_true = journals()
                .filter(|(session, _)| **session == report.session)
                .flat_map(|(_, entries)| entries)
                .any(|entry| ends(&entry));
            require(
                is_true,
                format!("a client was told that {} was {}, and no journal says so", report.run_id, report.status),
            )?;
        }
        Ok(())
    }
}

/// How many runs or signals a journal has of these words.
fn arrivals(entries: &[std::sync::Arc<Entry>], words: &str) -> usize {
    let arrivals = entries.iter().filter(|entry| entry.member.is_root()).filter_map(|entry| match &entry.event {
        Event::RunQueued { request } | Event::RunStarted { request, .. } => {
            (*request.input.text == *words && request.continues.is_none()).then_some(request.run.0)
        }
        Event::SignalReceived(signal) => signal.payload.contains(words).then_some(entry.position),
        _ => None,
    });
    arrivals.collect::<BTreeSet<_>>().len()
}
