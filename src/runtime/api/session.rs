//! One conversation, and all that can be asked of it from any process.

use std::sync::Arc;

use crate::agent::{AgentScope, Team};
use crate::journal::{InboxMessage, NamedHistory, Origin, Replacement, RunOptions, RunRequest};
use crate::runtime::input::checked_conversation;
use crate::runtime::node::Node;
use crate::runtime::shared::reading::fold;
use crate::store::{Head, LabelKey, Post};
use crate::turn::guard_input;
use crate::{Caller, Content, Error, Message, RunContext, RunId, SessionId, Timestamp, TraceId};

/// A handle on one saved conversation with an agent. Get one from [`AgentHandle::session`](super::AgentHandle::session).
///
/// | To | Use |
/// |---|---|
/// | Give it input | [`run`](Self::run), [`steer`](Self::steer), [`signal`](Self::signal) |
/// | Decide on a call that waits for a person | [`pending`](Self::pending), [`approve`](Self::approve), [`deny`](Self::deny), [`answer`](Self::answer) |
/// | Follow a run that has started | [`resume`](Self::resume), [`run_handle`](Self::run_handle) |
/// | Read it | [`report`](Self::report), [`history`](Self::history), [`trace`](Self::trace), [`entries`](Self::entries) |
/// | Stop it or start over | [`cancel`](Self::cancel), [`reset`](Self::reset), [`fork`](Self::fork), [`delete`](Self::delete) |
///
/// Any process on the same store can hold a handle. What you ask for is stored before the method returns, and takes
/// effect in whichever process runs the session. The handle is cheap to clone, and keeps nothing running.
#[derive(Clone, derive_more::Debug)]
#[debug("Session({id:?})")]
pub struct Session {
    pub(crate) node: Node,
    pub(crate) id: SessionId,
    /// The agent for new runs. Without one, they go to the agent of the last.
    pub(crate) agent: Option<Arc<str>>,
}

impl Session {
    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Stops the run in progress with all its workers, and drops any queued input. The history is kept.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.post(InboxMessage::Cancel { run: None, sender: None }).await
    }

    /// Cancels any run, and has the next start with no history. The journal keeps everything.
    pub async fn reset(&self) -> Result<(), Error> {
        self.replace_history(Replacement::new(Origin::Reset, self.head().await?.summary.agent, Vec::new())).await
    }

    /// Cancels any run, and gives the session a conversation that was held elsewhere, for its next run to carry on.
    ///
    /// Each call in it must be followed by its result. The person's messages pass the agent's input guardrails.
    pub async fn import(&self, messages: impl IntoIterator<Item = Message>) -> Result<(), Error> {
        let is_persons = |said: &Message| matches!(said, Message::User(content) if content.author.is_person());
        self.replace_history(self.imported(messages, is_persons).await?).await
    }

    /// Like [`import`](Self::import), for a conversation that a client supplies. All of its text passes the input
    /// guardrails, and a caller who has reached their budget is refused. A session that exists is left as it is, and
    /// then this returns false.
    pub async fn import_if_new(&self, messages: impl IntoIterator<Item = Message>) -> Result<bool, Error> {
        if self.node.head(&self.id).await?.is_none() {
            let caller = Caller { tenant: self.id.tenant().into(), ..self.node.caller().cloned().unwrap_or_default() };
            self.node.reached_budget(&caller).await?.map_or(Ok(()), Err)?;
            let replacement = Arc::new(self.imported(messages, |_| true).await?);
            // No tree is that old, so the store refuses this if the session has been made meanwhile.
            let (create, created_by) = (self.creation(&replacement.agent)?, Some(Timestamp(0)));
            let post = Post { create, created_by, ..self.node.post(&self.id, InboxMessage::Replace { replacement }) };
            match self.node.write(post.into()).await {
                Ok(_) => return self.until_inbox_empty().await.map(|()| true),
                Err(Error::UnknownSession(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.head().await.map(|_| false)
    }

    async fn imported(
        &self,
        messages: impl IntoIterator<Item = Message>,
        is_guarded: fn(&Message) -> bool,
    ) -> Result<Replacement, Error> {
        let (team, messages) = (self.team_named(&self.agent_name().await?)?, checked_conversation(messages)?);
        let texts: Vec<_> = messages.iter().filter(|said| is_guarded(said)).map(Message::text).collect();
        self.guard(&texts).await?;
        let named = conversations(AgentScope::lead(team.clone()), &messages);
        let replacement = Replacement::new(Origin::Import, team.lead().0.name.clone(), messages);
        Ok(Replacement { user: self.node.user().cloned(), named, ..replacement })
    }

    /// Has the agent's input guardrails judge texts that reach its model in another way than as a run's input.
    pub(crate) async fn guard(&self, texts: &[String]) -> Result<(), Error> {
        let team = self.team_named(&self.agent_name().await?)?;
        let (run, scope) = (self.context_of_user(None, &team), AgentScope::lead(team.clone()));
        for text in texts {
            run.scope(guard_input(&scope, &run, text)).await.map_err(Error::Blocked)?;
        }
        Ok(())
    }

    /// A context for work on this session's latest run that is not part of it, such as a diagnosis. It has this
    /// handle's caller or else that run's, and the middleware of all its agents. See [`RunContext::scope`].
    pub async fn context(&self) -> Result<RunContext, Error> {
        let state = fold(&*self.node.store, &self.head().await?).await?;
        let request = state.last_request().ok_or_else(|| Error::NoRun(self.id.clone()))?;
        Ok(match self.node.caller().filter(|caller| caller.user.is_some()) {
            Some(caller) => self.context_as(caller.clone(), RunRequest::clone(request)),
            None => self.node.context_about(&self.id, request),
        })
    }

    /// A context of `team`'s lead where there is no run yet, for `user` unless this handle has one.
    pub(super) fn context_of_user(&self, user: Option<Arc<str>>, team: &Team) -> RunContext {
        let request =
            RunRequest::new(RunId::random(), team.lead().0.name.clone(), Content::default(), TraceId::random());
        let own = self.node.caller().cloned().unwrap_or_default();
        self.context_as(Caller { user: own.user.or(user), ..own }, request)
    }

    fn context_as(&self, Caller { user, roles, data, .. }: Caller, mut request: RunRequest) -> RunContext {
        request.options = RunOptions { user, roles, data, ..request.options };
        self.node.context_about(&self.id, &request)
    }

    /// Gives the session this history, creating it if need be, and returns once its journal says so.
    pub(crate) async fn replace_history(&self, replacement: Replacement) -> Result<(), Error> {
        let create = self.creation(&replacement.agent)?;
        let labels =
            replacement.earlier_users.iter().map(|user| LabelKey::user(self.id.tenant(), user).at(0)).collect();
        let message = InboxMessage::Replace { replacement: Arc::new(replacement) };
        // A trial is given its history once, however many processes run its eval.
        let key = self.id.is_trial().then_some(0);
        self.node.write(Post { create, labels, key, ..self.node.post(&self.id, message) }.into()).await?;
        self.until_inbox_empty().await
    }

    /// The agent to create the session for if it is missing. Only its address creates an instance, so that nobody can
    /// take another's in advance.
    pub(super) fn creation(&self, agent: &Arc<str>) -> Result<Option<Arc<str>>, Error> {
        self.id.check()?;
        if self.id.is_trial() && !self.node.runs_trials() {
            let rule = "an id that begins with \"eval:\" is an eval's trial; choose another, or fork the trial";
            return Err(Error::InvalidInput(format!("session {:?} takes no input, since {rule}", self.id)));
        }
        Ok(self.id.instance().is_none().then(|| agent.clone()))
    }

    /// Waits until the session has taken in all that was sent to it so far, such as a [`cancel`](Self::cancel).
    pub async fn until_inbox_empty(&self) -> Result<(), Error> {
        self.until(|head| head.unread == 0 || head.summary.damage().is_some()).await.map(drop)
    }

    pub(super) async fn until(&self, is_done: impl Fn(&Head) -> bool) -> Result<Head, Error> {
        let watchers = self.node.watchers.open(&self.id);
        // A waiter makes this node take the tree if nobody holds it. A subscriber hears each commit.
        let (_waiter, subscriber) = (watchers.wait_for(RunId(0)), watchers.follow());
        loop {
            let head = self.head().await?;
            if is_done(&head) {
                return Ok(head);
            }
            self.node.check_alive(&watchers)?;
            subscriber.notify.notified().await;
            while subscriber.pop().is_some() {}
        }
    }

    /// What the store's index says of the session, such as its status and pending calls.
    pub async fn head(&self) -> Result<Head, Error> {
        let head = self.node.head(&self.id).await?.filter(|head| self.node.can_see(head));
        let head = head.ok_or_else(|| Error::UnknownSession(self.id.clone()))?;
        self.node.watchers.get(&self.id).inspect(|watchers| watchers.note_read(&head));
        Ok(head)
    }

    pub(crate) async fn post(&self, message: InboxMessage) -> Result<(), Error> {
        self.node.write(self.node.post(&self.id, message).into()).await.map(drop)
    }

    /// The same session, whoever owns it.
    pub(super) fn unowned(&self) -> Self {
        Self { node: self.node.narrowed(|reach| reach.owner = None), ..self.clone() }
    }

    /// The name of the agent for new runs.
    pub(super) async fn agent_name(&self) -> Result<Arc<str>, Error> {
        match &self.agent {
            Some(agent) => Ok(agent.clone()),
            None => Ok(Box::pin(self.head()).await?.summary.agent),
        }
    }

    pub(crate) fn team_named(&self, agent: &str) -> Result<Arc<Team>, Error> {
        self.node.registry.team(agent).ok_or_else(|| Error::UnknownAgent(agent.to_owned()))
    }
}

/// `messages` as the history of each named session in which a workflow, or one that it stands in for, holds its
/// conversation.
fn conversations(lead: AgentScope, messages: &[Message]) -> Vec<NamedHistory> {
    let inner = |outer: &AgentScope| outer.worker(&outer.definition().name);
    // A workflow may name itself as its worker, so this need not end.
    let scopes = std::iter::successors(Some(lead), inner).take(8);
    let names: Vec<_> = scopes.map_while(|scope| scope.definition().conversation.clone()).collect();
    let history = |path: &[Arc<str>]| NamedHistory {
        path: path.to_vec(),
        messages: messages.to_vec(),
        sources: Vec::new(),
        speaker: None,
    };
    (1..=names.len()).map(|depth| history(&names[..depth])).collect()
}
