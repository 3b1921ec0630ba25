//! The people and systems that a test's runs wait for.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::store::Head;
use crate::{Error, Pending, PendingKind, Session, SessionId, Timestamp};

type Rule<T> = Arc<dyn Fn(&Pending) -> T + Send + Sync>;

#[derive(Clone)]
pub(super) struct People {
    pub(super) approves: Rule<bool>,
    pub(super) ignores: Rule<bool>,
    pub(super) answers: Rule<Value>,
    pub(super) signals: Vec<(Arc<str>, Value)>,
}

/// Which of the signals each session, by when it was made, has acknowledged.
pub(super) type SentSignals = Mutex<BTreeSet<(SessionId, Timestamp, usize)>>;

impl Default for People {
    fn default() -> Self {
        let (approves, ignores, answers) =
            (Arc::new(|_: &_| true), Arc::new(|_: &_| false), Arc::new(|_: &_| "Yes.".into()));
        Self { approves, ignores, answers, signals: Vec::new() }
    }
}

impl People {
    /// Gives a session one thing that it waits for, and says whether there was any.
    pub(super) async fn attend(&self, session: &Session, head: &Head, sent: &SentSignals) -> Result<bool, Error> {
        let mark = |index| (head.session.clone(), head.created, index);
        let mut wanted = self.signals.iter().enumerate().filter(|(_, (name, _))| head.summary.signals.contains(name));
        if let Some((index, (name, data))) = wanted.find(|(index, _)| !sent.lock().contains(&mark(*index))) {
            session.signal(name.clone(), data).key(index.to_string()).await?;
            sent.lock().insert(mark(index));
            return Ok(true);
        }
        let Some(pending) = head.summary.pending.iter().find(|pending| !(self.ignores)(pending)) else {
            return Ok(false);
        };
        let Some(run) = head.summary.run else { return Ok(false) };
        let given = match pending.kind {
            PendingKind::Result => session.answer(pending.call, (self.answers)(pending)).in_run(run).await,
            PendingKind::Approval if (self.approves)(pending) => session.approve(pending.call).in_run(run).await,
            PendingKind::Approval => session.deny(pending.call, "").in_run(run).await,
        };
        // It may have expired, or been decided just before a crash.
        given
            .map(|()| true)
            .or_else(|error| if matches!(error, Error::NotPending { .. }) { Ok(false) } else { Err(error) })
    }
}

/// The builder methods of a test that has a field `people`.
macro_rules! people_methods {
    () => {
        /// Decides requests for approval: `true` approves and `false` denies. By default all are approved.
        pub fn approve_if(mut self, approves: impl Fn(&crate::Pending) -> bool + Send + Sync + 'static) -> Self {
            self.people.approves = Arc::new(approves);
            self
        }

        /// Answers questions, and other calls that wait for their result. The default answer is `Yes.`
        pub fn answer_with(
            mut self,
            answers: impl Fn(&crate::Pending) -> serde_json::Value + Send + Sync + 'static,
        ) -> Self {
            self.people.answers = Arc::new(answers);
            self
        }

        /// Leaves these pending calls alone, so that they expire.
        pub fn ignore_if(mut self, ignores: impl Fn(&crate::Pending) -> bool + Send + Sync + 'static) -> Self {
            self.people.ignores = Arc::new(ignores);
            self
        }

        /// Sends this signal, once, to each session that comes to wait for its name.
        pub fn signal(mut self, name: impl Into<Arc<str>>, data: serde_json::Value) -> Self {
            self.people.signals.push((name.into(), data));
            self
        }
    };
}
pub(super) use people_methods;
