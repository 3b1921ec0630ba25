//! One conversation, and all that can be asked of it from any process.

use std::sync::Arc;

use crate::agent::Team;
use crate::guardrail::check_all;
use crate::journal::{Entry, InboxMessage, Origin, Replacement};
use crate::runtime::node::Node;
use crate::runtime::protocol::{TreeMessage, send};
use crate::runtime::shared::reading::{fold, latest_run, report_on, visit_entries};
use crate::store::{Head, Post, Write};
use crate::view::Trace;
use crate::{CallId, Content, Error, MemberId, Message, Report, Secret, SessionId, Status};

/// A stored conversation with its whole tree of workers. It is cheap to clone, and holds no actor.
///
/// Requests are stored before their methods return, and take effect whichever process owns the session.
#[derive(Clone, derive_more::Debug)]
#[debug("Session({id:?})")]
pub struct Session {
    pub(crate) node: Node,
    pub(crate) id: SessionId,
    /// The agent for new runs. Without one, they go to the agent of the last.
    pub(crate) team: Option<Arc<Team>>,
}

impl Session {
    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Lets a pending call run.
    pub async fn approve(&self, call: CallId) -> Result<(), Error> {
        self.decide(call, true, None).await
    }

    /// Refuses a pending call. The model is told `reason`, which may be empty, and carries on.
    pub async fn deny(&self, call: CallId, reason: impl AsRef<str>) -> Result<(), Error> {
        let reason = Some(reason.as_ref().trim()).filter(|reason| !reason.is_empty());
        self.decide(call, false, reason.map(|reason| Secret::mask(reason).into_owned())).await
    }

    async fn decide(&self, call: CallId, approved: bool, reason: Option<String>) -> Result<(), Error> {
        if !self.head().await?.summary.pending.iter().any(|pending| pending.call == call) {
            return Err(Error::NotPending(call));
        }
        self.post(InboxMessage::Decide { call, approved, reason }).await
    }

    /// Adds input to the run in progress. The agent sees it before its next model request.
    pub async fn steer(&self, input: impl Into<Content>) -> Result<(), Error> {
        let (input, head) = (checked_input(input.into())?, self.head().await?);
        if head.summary.status.is_finished() {
            return Err(Error::NotRunning(self.id.clone()));
        }
        let team = self.team_named(&head.summary.agent)?;
        check_all(&team.lead().0.input_guardrails, &input.text).await.map_err(Error::Blocked)?;
        let post = Post {
            max_waiting: Some(self.node.settings.max_queued),
            ..self.node.post(&self.id, InboxMessage::Steer { input })
        };
        self.node.write(Write::Post(post)).await.map(drop)
    }

    /// Stops the run in progress with all its workers, and drops any queued input. The history is kept.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.post(InboxMessage::Cancel { run: None }).await
    }

    /// Cancels any run, and has the next start with no history. The journal keeps everything.
    pub async fn reset(&self) -> Result<(), Error> {
        let agent = self.head().await?.summary.agent;
        let (messages, sources, unknown_writes, named) = Default::default();
        self.replace_history(Replacement {
            origin: Origin::Reset,
            agent,
            user: None,
            messages,
            sources,
            unknown_writes,
            named,
        })
        .await
    }

    /// Gives the session this history, creating it if need be, and returns once its journal says so.
    pub(crate) async fn replace_history(&self, replacement: Replacement) -> Result<(), Error> {
        self.id.check()?;
        let create = Some(replacement.agent.clone());
        let post =
            Post { create, ..self.node.post(&self.id, InboxMessage::Replace { replacement: Arc::new(replacement) }) };
        self.node.write(Write::Post(post)).await?;
        self.inbox_taken().await
    }

    /// Waits until all that was asked of the session so far is in its journal, as after [`cancel`](Self::cancel).
    pub async fn inbox_taken(&self) -> Result<(), Error> {
        let watchers = self.node.watchers.open(&self.id);
        // A waiter makes this node take the tree if nobody holds it. A subscriber hears each commit.
        let (_waiter, subscriber) = (watchers.wait_for(crate::RunId(0)), watchers.follow());
        while self.head().await?.unread > 0 {
            self.node.check_alive(&watchers)?;
            subscriber.notify.notified().await;
        }
        Ok(())
    }

    /// Removes the session and its whole tree from the store, stopping any run.
    pub async fn delete(&self) -> Result<(), Error> {
        self.head().await?;
        self.node.write(Write::Delete { session: self.id.clone() }).await?;
        // Its work is to stop now, rather than at its next commit.
        self.node.trees.get(&self.id).iter().for_each(|(_, tree)| send(tree, TreeMessage::Check));
        self.node.watchers.open(&self.id).wake_all();
        Ok(())
    }

    /// What the store's index says of the session, such as its status and pending calls.
    pub async fn head(&self) -> Result<Head, Error> {
        let head = self.node.store.heads(std::slice::from_ref(&self.id)).await?.pop().flatten();
        head.ok_or_else(|| Error::UnknownSession(self.id.clone()))
    }

    /// How the latest run stands now. This neither waits nor starts anything.
    pub async fn report(&self) -> Result<Report, Error> {
        let head = self.head().await?;
        let run = latest_run(&head).ok_or_else(|| Error::NoRun(self.id.clone()))?;
        let report = report_on(&*self.node.store, &head, run).await?;
        let mut report =
            report.unwrap_or_else(|| Report::blank(self.id.clone(), run, head.summary.agent, Status::Running));
        // A message for a waiting run is most likely the decision that it waits for.
        if report.status == Status::Waiting && head.unread > 0 {
            report.status = Status::Running;
        }
        Ok(report)
    }

    /// The conversation as the model would see it now, after any compaction.
    pub async fn history(&self) -> Result<Vec<Message>, Error> {
        let state = fold(&*self.node.store, &self.head().await?).await?;
        Ok(state.history(MemberId::ROOT).map(|history| history.transcript.messages.to_vec()).unwrap_or_default())
    }

    /// The whole journal of the tree so far.
    pub async fn entries(&self) -> Result<Vec<Arc<Entry>>, Error> {
        self.head().await?;
        let mut entries = Vec::new();
        visit_entries(&*self.node.store, &self.id, 0, |entry| entries.push(entry.clone())).await?;
        Ok(entries)
    }

    /// Every step so far, across the whole tree. It prints as an outline.
    pub async fn trace(&self) -> Result<Trace, Error> {
        self.head().await?;
        let mut trace = Trace::default();
        visit_entries(&*self.node.store, &self.id, 0, |entry| _ = trace.push(entry)).await?;
        Ok(trace)
    }

    pub(crate) async fn post(&self, message: InboxMessage) -> Result<(), Error> {
        self.node.write(Write::Post(self.node.post(&self.id, message))).await.map(drop)
    }

    pub(crate) fn team_named(&self, agent: &str) -> Result<Arc<Team>, Error> {
        self.node.registry.team(agent).ok_or_else(|| Error::UnknownAgent(agent.to_owned()))
    }
}

/// The most text in one input: more than the largest window holds.
const LONGEST_INPUT: usize = 8 << 20;

/// `input` as it may be stored, with secrets masked.
pub(crate) fn checked_input(mut input: Content) -> Result<Content, Error> {
    if input.text.len() > LONGEST_INPUT {
        return Err(Error::InputTooLarge { size: input.text.len(), limit: LONGEST_INPUT });
    }
    if input.text.trim().is_empty() && input.media.is_empty() {
        return Err(Error::InvalidInput("the input is empty; say what the agent should do".to_owned()));
    }
    Secret::mask_in_place(&mut input.text);
    Ok(input)
}
