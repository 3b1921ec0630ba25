//! An agent under a name: an address that can be written to from any process.

use std::sync::Arc;

use super::Session;
use crate::agent::Team;
use crate::runtime::input::check_name;
use crate::runtime::node::Node;
use crate::store::{Ownership, Post};
use crate::{Error, SessionId};

/// A session with an address, such as `fixer/db-1`: an agent's name, and a name that you choose.
///
/// Your code, other agents and schedules can send it messages from any process, and it takes them one at a time. It is
/// created by its first message, and costs nothing while it is idle. Each user has their own instance of a name, unless
/// the agent is [shared](crate::Agent::shared).
///
/// ```
/// use greenroom::{Agent, Runtime, model::ScriptedModel, store::MemoryStore};
///
/// # #[tokio::main] async fn main() -> Result<(), greenroom::BoxError> {
/// let model = ScriptedModel::new().say("Noted.").say("The disk is full.");
/// let db = Runtime::new(MemoryStore::new()).spawn(Agent::new("fixer", model)).await?.instance("db-1");
///
/// db.tell("The disk is full.").await?; // Returns once the message is stored.
/// assert_eq!(db.ask("What is wrong?").await?.output, "The disk is full.");
/// # Ok(()) }
/// ```
///
/// This handle is only the address, and is cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("Instance({:?})", self.session().id)]
pub struct Instance {
    pub(super) node: Node,
    pub(super) team: Arc<Team>,
    pub(super) name: Arc<str>,
    pub(super) user: Option<Arc<str>>,
}

impl Instance {
    /// The name of the instance that an agent's name alone stands for.
    pub const MAIN: &str = "main";

    /// The instance that this user has under the same name, unless the agent is [shared](crate::Agent::shared).
    #[must_use]
    pub fn for_user(self, user: impl Into<Arc<str>>) -> Self {
        Self { user: self.node.user().cloned().or(Some(user.into())), ..self }
    }

    /// Its session, through which it is read, signalled, steered and deleted.
    pub fn session(&self) -> Session {
        let owner = self.user.as_deref().filter(|_| !self.is_shared());
        let id = self.node.session_id(SessionId::of_instance(self.agent(), &self.name, owner));
        Session { node: self.node.clone(), id, agent: Some(self.agent().clone()) }
    }

    fn agent(&self) -> &Arc<str> {
        &self.team.lead().0.name
    }

    pub(super) fn is_shared(&self) -> bool {
        self.node.registry.team(self.agent()).unwrap_or_else(|| self.team.clone()).lead().0.is_shared
    }

    /// `post`, made to create the instance if it is missing.
    pub(super) fn creating(&self, post: Post) -> Result<Post, Error> {
        SessionId::check_instance(self.agent(), &self.name)?;
        post.session.check()?;
        self.user.iter().try_for_each(|user| check_name(user, "user's name"))?;
        let ownership = if self.is_shared() { Ownership::Shared } else { post.ownership.clone() };
        Ok(Post { create: Some(self.agent().clone()), ownership, ..post })
    }
}
