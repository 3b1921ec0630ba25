//! Finding the session behind an agent's address.

use std::sync::Arc;

use async_trait::async_trait;

use super::reading::labelled_heads;
use super::state::NodeState;
use super::store_retry::retry_store;
use crate::SessionId;
use crate::machine::Dispatch;
use crate::runtime::input::checked_input;
use crate::store::{Head, LabelKey, StoreError};
use crate::text::shorten;
use crate::tool::{Directory, Envelope, parse_address};

/// How many instances `list_agents` shows.
const MOST_CONTACTS: usize = 200;

impl NodeState {
    /// The session of an instance for `user`, and whether all users share it. There is none if no live node has the
    /// agent and the instance does not exist.
    async fn find_instance(
        &self,
        tenant: &str,
        agent: &str,
        name: &str,
        user: Option<&str>,
    ) -> Result<Option<(SessionId, bool)>, StoreError> {
        let session = |is_shared: bool| {
            (SessionId::of_instance(agent, name, user.filter(|_| !is_shared)).in_tenant(tenant), is_shared)
        };
        if let Some(team) = self.registry.team(agent) {
            return Ok(Some(session(team.lead().0.is_shared)));
        }
        // While nodes disagree, as during a deploy, each user keeps their own.
        let shared = self.nodes().await?.values().filter_map(|node| Some(node.agents.get(agent)?.shared)).min();
        let own = session(false);
        Ok(match shared {
            Some(is_shared) => Some(session(is_shared)),
            None => self.head(&own.0).await?.map(|_| own),
        })
    }
}

#[async_trait]
impl Directory for NodeState {
    async fn resolve(&self, envelope: Envelope, from: &SessionId, user: Option<&str>) -> Result<Dispatch, String> {
        let Envelope { to, input, after, reply, timeout, output_schema } = envelope;
        let (agent, (to, is_shared)): (Arc<str>, _) = match parse_address(&to) {
            Some((agent, name)) => {
                SessionId::check_instance(agent, name).map_err(|error| error.to_string())?;
                let found = retry_store(|| self.find_instance(from.tenant(), agent, name, user))
                    .await
                    .map_err(|error| error.to_string())?;
                (
                    agent.into(),
                    found.ok_or_else(|| format!("no running process has an agent named {:?}", shorten(agent, 80)))?,
                )
            }
            None => {
                let head = retry_store(|| self.head(from)).await.map_err(|error| error.to_string())?;
                (head.ok_or("this session has been deleted")?.summary.agent, (from.clone(), false))
            }
        };
        let input = input.map(checked_input).transpose().map_err(|error| error.to_string())?;
        self.registry.team(&agent).zip(input.as_ref()).map_or(Ok(()), |(team, input)| team.check_input(&input.text))?;
        Ok(Dispatch { to: to.in_tenant(""), agent, is_shared, input, after, reply, timeout, output_schema })
    }

    async fn contacts(&self, from: &SessionId, user: Option<&str>) -> Result<Vec<Head>, String> {
        let key = LabelKey::contact(from, user);
        retry_store(|| labelled_heads(&*self.store, key, MOST_CONTACTS)).await.map_err(|error| error.to_string())
    }
}
