//! Removing all that is kept of one user.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::{Runtime, Session};
use crate::journal::InboxMessage;
use crate::middleware::MiddlewareChain;
use crate::runtime::input::check_name;
use crate::runtime::shared::reading::{fold, labelled_heads};
use crate::store::{Head, LabelKey, UsageQuery, UserTokens};
use crate::{Eraser, Error, MemberId, Middleware, SessionId};

/// What erasing a user did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Erasure {
    /// How many things of each kind were removed: `sessions`, `instances`, `schedules`, `memories` and so on.
    pub removed: BTreeMap<String, usize>,
    /// What is out of reach.
    pub remaining: Vec<NotErased>,
}

/// Something of an erased user that could not be removed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema, derive_more::Display)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum NotErased {
    /// Their words in an instance that all users share. Deleting that session removes them, with everyone else's.
    #[display("their words in the shared instance {session}")]
    SharedInstance {
        /// The instance.
        session: SessionId,
    },
    /// Their name beside sums in the ledger, which budgets and bills rest on.
    #[display("their name in the usage ledger")]
    Ledger,
    /// Whatever has left the store, of which nothing is known here.
    #[display("any copies in backups, recordings, exported traces and logs, and with providers and tools")]
    Copies,
}

impl Erasure {
    fn count(&mut self, kind: &str, count: usize) {
        *self.removed.entry(kind.to_owned()).or_default() += count;
    }
}

impl Runtime {
    /// Removes a user of this handle's tenant: every session in which they have had a run, their instances,
    /// schedules and tokens, and whatever each [`Eraser`] keeps, such as memories. Their runs are stopped.
    ///
    /// If it fails or its process dies, call it again. Nothing keeps the user from coming back.
    pub async fn erase_user(&self, user: &str) -> Result<Erasure, Error> {
        check_name(user, "user's name")?;
        if self.node.owner().is_some_and(|owner| **owner != *user) {
            return Err(Error::InvalidInput("this handle is held to another user".to_owned()));
        }
        let tenant = self.node.tenant().cloned().unwrap_or_default();
        let all = Self { node: self.node.narrowed(|reach| *reach = Default::default()) }.for_tenant(tenant.clone());
        all.node.start().await?;
        let (mut erasure, mut shared) = (Erasure::default(), Vec::new());
        // A run may make another instance before it is stopped, so this goes on until it finds nothing more.
        loop {
            let mut heads = labelled_heads(&*all.node.store, LabelKey::user(&tenant, user), usize::MAX).await?;
            heads.retain(|head| !shared.contains(&head.session));
            if heads.is_empty() {
                break;
            }
            for head in heads {
                let (session, is_instance) = (all.session(&head.session), head.session.instance().is_some());
                if is_instance && head.user.is_none() {
                    erasure.count("schedules", withdraw(&session, &head, user).await?);
                    shared.push(head.session);
                    continue;
                }
                match session.remove().await {
                    Ok(()) | Err(Error::UnknownSession(_)) => {}
                    Err(error) => return Err(error),
                }
                erasure.count(if is_instance { "instances" } else { "sessions" }, 1);
                erasure.count("schedules", head.summary.schedules.len());
            }
        }
        let tokens = UserTokens::of(all.node.store.clone(), &tenant, Some(user));
        erasure.count("tokens", tokens.update(|servers| std::mem::take(servers).len()).await?);
        // An earlier call may have died between its deletions and this.
        all.purge().await?;
        // These come last, since until now a run could have added to them.
        for eraser in self.erasers() {
            let failed = |error| Error::NotErased(eraser.name().to_owned(), error);
            erasure.count(eraser.name(), eraser.erase_user(&tenant, user).await.map_err(failed)?);
        }
        erasure.removed.retain(|_, count| *count > 0);
        erasure.remaining.extend(shared.into_iter().map(|session| NotErased::SharedInstance { session }));
        let spent = all.usage(&UsageQuery { user: Some(user.into()), ..UsageQuery::default() }).await?;
        erasure
            .remaining
            .extend((!spent.is_empty()).then_some(NotErased::Ledger).into_iter().chain([NotErased::Copies]));
        Ok(erasure)
    }

    fn erasers(&self) -> Vec<Arc<dyn Eraser>> {
        let (settings, teams) = (&self.node.settings, self.node.registry.teams());
        let own = settings.state.get::<MiddlewareChain>().into_iter().flat_map(MiddlewareChain::members);
        let of_middleware = teams.iter().flat_map(|team| team.middleware()).chain(own).filter_map(Middleware::eraser);
        let of_agents = teams.iter().flat_map(|team| team.definitions()).flat_map(|agent| &agent.erasers);
        settings.erasers.iter().chain(of_agents).chain(of_middleware).cloned().collect()
    }
}

/// Ends all that a shared instance would still do for `user`. Says how many schedules of theirs it had.
async fn withdraw(session: &Session, head: &Head, user: &str) -> Result<usize, Error> {
    let schedules = head.summary.schedules.iter().map(|state| &state.schedule);
    let theirs: Vec<_> = schedules.filter(|schedule| schedule.options.user.as_deref() == Some(user)).collect();
    for schedule in &theirs {
        session.unschedule(&schedule.name).await?;
    }
    if head.summary.damage().is_none() {
        let state = fold(&*session.node.store, &session.head().await?).await?;
        let unfinished =
            state.queue().map(|request| &**request).chain(state.request(MemberId::ROOT).map(|request| &**request));
        let runs: Vec<_> = unfinished
            .filter(|request| request.options.user.as_deref() == Some(user))
            .map(|request| request.first_run())
            .collect();
        for run in runs {
            session.post(InboxMessage::Cancel { run: Some(run), sender: None }).await?;
        }
    }
    Ok(theirs.len())
}
