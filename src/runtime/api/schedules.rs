//! Input that recurs.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use serde::Serialize;

use super::{Instance, Runtime, Session};
use crate::journal::{InboxMessage, RunOptions, Schedule, ScheduleState};
use crate::runtime::input::{add_caller, check_name, check_size, checked_input};
use crate::runtime::shared::reading::labelled_heads;
use crate::store::{LabelKey, Post};
use crate::tool::Json;
use crate::{Error, Every, SessionId};

/// Schedules are part of a session's entry in the index, so they are kept few and small.
const MOST_SCHEDULES: usize = 100;
const LONGEST_INPUT: usize = 64 << 10;

impl Instance {
    /// Sends `input` to the instance at these times, in place of any schedule of the same name. Setting the same one
    /// again changes nothing, so a program can do it each time that it starts.
    ///
    /// A tick is skipped while the schedule's last run is unfinished. After downtime, one tick fires for all that were
    /// missed.
    pub async fn schedule(&self, name: impl Into<Arc<str>>, every: Every, input: impl Serialize) -> Result<(), Error> {
        self.session().change_schedule(self.schedule_post(name.into(), every, input, false).await?).await
    }

    /// The message that sets a schedule, once all of it has been checked.
    async fn schedule_post(
        &self,
        name: Arc<str>,
        every: Every,
        input: impl Serialize,
        is_declared: bool,
    ) -> Result<Post, Error> {
        let input = checked_input(Json(input))?;
        let session = self.session();
        let (node, agent) = (&session.node, session.agent_name().await?);
        check_name(&name, "schedule's name")?;
        check_size(&input.text, LONGEST_INPUT)?;
        every.first_after(node.now())?;
        session.team_named(&agent)?.check_input(&input.text).map_err(Error::InvalidInput)?;
        let schedules = node.head(&session.id).await?.map(|head| head.summary.schedules).unwrap_or_default();
        if schedules.iter().filter(|other| other.schedule.name != name).count() >= MOST_SCHEDULES {
            return Err(Error::InvalidInput(format!(
                "an instance can have {MOST_SCHEDULES} schedules; remove one, or use another instance"
            )));
        }
        let labels = [None, Some(&*name)].map(|name| LabelKey::schedule(session.id.tenant(), name).at(0)).into();
        let mut options = RunOptions { user: self.user.clone(), ..RunOptions::default() };
        add_caller(&mut options, node.caller())?;
        let schedule = Some(Arc::new(Schedule { name: name.clone(), every, agent, input, options, is_declared }));
        let post = Post {
            labels,
            max_waiting: Some(MOST_SCHEDULES as u64 * 10),
            ..node.post(&session.id, InboxMessage::Schedule { name, schedule })
        };
        self.creating(post)
    }

    /// Removes the schedule of this name, and says whether there was one. A run that it has started goes on.
    pub async fn unschedule(&self, name: &str) -> Result<bool, Error> {
        match self.session().unschedule(name).await {
            Err(Error::UnknownSession(_)) => Ok(false),
            other => other,
        }
    }
}

impl Session {
    /// See [`Instance::unschedule`].
    pub async fn unschedule(&self, name: &str) -> Result<bool, Error> {
        let head = self.head().await?;
        let was_set = head.summary.schedules.iter().any(|state| &*state.schedule.name == name);
        if was_set || head.unread > 0 {
            self.change_schedule(
                self.node.post(&self.id, InboxMessage::Schedule { name: name.into(), schedule: None }),
            )
            .await?;
        }
        Ok(was_set)
    }

    /// Posts the change, and waits until listings show it, unless that may be for ever.
    async fn change_schedule(&self, post: Post) -> Result<(), Error> {
        self.node.write(post.into()).await?;
        match tokio::time::timeout(self.node.settings.lease, self.until_inbox_empty()).await {
            Ok(Err(Error::UnknownSession(_))) | Err(_) => Ok(()),
            Ok(taken) => taken,
        }
    }
}

impl Runtime {
    /// The tenant's schedules, or only those of one name, each with its session. This reads only indexes, which do
    /// not hold the roles and data of a schedule's caller.
    pub async fn schedules(&self, name: Option<&str>) -> Result<Vec<(SessionId, ScheduleState)>, Error> {
        let mut schedules = self.all_schedules(name).await?;
        schedules.retain(|(_, state)| self.owns(state));
        Ok(schedules)
    }

    /// Like [`Instance::schedule`], but keeps `name` unique in the tenant: a schedule of that name on another instance
    /// is removed. One that is declared, or is another user's, is an error.
    pub async fn schedule(
        &self,
        name: &str,
        instance: &Instance,
        every: Every,
        input: impl Serialize,
    ) -> Result<(), Error> {
        let post = instance.schedule_post(name.into(), every, input, false).await?;
        self.check_changeable(name, &self.all_schedules(Some(name)).await?)?;
        self.set_alone(name, post).await
    }

    /// Removes the schedules of this name from whichever instances have them, and says whether there were any. One that
    /// is declared is an error.
    pub async fn unschedule(&self, name: &str) -> Result<bool, Error> {
        let found = self.schedules(Some(name)).await?;
        self.check_changeable(name, &found)?;
        self.remove_all(found.iter()).await?;
        Ok(!found.is_empty())
    }

    /// Sets these schedules, each a name, an instance, its times and its input, and removes those that were declared
    /// earlier and are not among them. A program can thereby state all of its schedules each time that it starts.
    ///
    /// The declared schedules of an agent that only other live processes have are theirs, and are left alone.
    pub async fn declare_schedules<I: Serialize>(
        &self,
        schedules: impl IntoIterator<Item = (&str, Instance, Every, I)>,
    ) -> Result<(), Error> {
        let mut posts = BTreeMap::new();
        for (name, instance, every, input) in Vec::from_iter(schedules) {
            posts.insert(name, instance.schedule_post(name.into(), every, input, true).await?);
        }
        self.retain_declared_schedules(|name| posts.contains_key(name)).await?;
        try_join_all(posts.into_iter().map(|(name, post)| self.set_alone(name, post))).await.map(drop)
    }

    /// Removes the declared schedules whose names are not to be kept, as [`declare_schedules`](Self::declare_schedules)
    /// does. It needs no agent, so a program can do it before any is spawned and fires a tick that was missed.
    pub async fn retain_declared_schedules(&self, keep: impl Fn(&str) -> bool) -> Result<(), Error> {
        let (stored, nodes) = (self.schedules(None).await?, self.nodes().await?);
        let is_ours =
            |agent| self.node.registry.knows(agent) || !nodes.values().any(|it| it.agents.contains_key(agent));
        let mut dropped = Vec::new();
        for found @ (_, ScheduleState { schedule, .. }) in &stored {
            if schedule.is_declared && !keep(&schedule.name) && is_ours(&schedule.agent) {
                dropped.push(found);
            }
        }
        self.remove_all(dropped.into_iter()).await.map(drop)
    }

    /// The schedules of all the tenant's users, by name.
    async fn all_schedules(&self, name: Option<&str>) -> Result<Vec<(SessionId, ScheduleState)>, Error> {
        let key = LabelKey::schedule(self.node.tenant().map_or("", |tenant| tenant), name);
        let heads = labelled_heads(&*self.node.store, key, usize::MAX).await?;
        let mut schedules: Vec<_> =
            heads.into_iter().flat_map(|head| std::iter::repeat(head.session).zip(head.summary.schedules)).collect();
        schedules.retain(|(_, state)| name.is_none_or(|name| *state.schedule.name == *name));
        schedules.sort_by(|(_, a), (_, b)| a.schedule.name.cmp(&b.schedule.name));
        Ok(schedules)
    }

    /// A schedule is its user's, even on a shared instance.
    fn owns(&self, state: &ScheduleState) -> bool {
        self.node.owner().is_none_or(|owner| state.schedule.options.user.as_ref() == Some(owner))
    }

    fn check_changeable(&self, name: &str, found: &[(SessionId, ScheduleState)]) -> Result<(), Error> {
        let taken = found.iter().find(|(_, state)| state.schedule.is_declared || !self.owns(state));
        taken.map_or(Ok(()), |(_, state)| {
            Err(Error::ScheduleTaken { name: name.to_owned(), is_declared: state.schedule.is_declared })
        })
    }

    /// Sets a schedule, and takes its name from every other instance.
    async fn set_alone(&self, name: &str, post: Post) -> Result<(), Error> {
        let session = self.session(&post.session).unowned();
        let earlier = self.all_schedules(Some(name)).await?;
        self.remove_all(earlier.iter().filter(|(other, _)| *other != session.id)).await?;
        session.change_schedule(post).await?;
        // Of two that were set at once, each setter keeps the same one.
        self.remove_all(self.all_schedules(Some(name)).await?.iter().skip(1)).await
    }

    async fn remove_all(&self, schedules: impl Iterator<Item = &(SessionId, ScheduleState)>) -> Result<(), Error> {
        let mut removals = Vec::new();
        for (session, state) in schedules {
            removals.push(async move {
                match self.session(session).unowned().unschedule(&state.schedule.name).await {
                    Err(Error::UnknownSession(_)) => Ok(false),
                    other => other,
                }
            });
        }
        try_join_all(removals).await.map(drop)
    }
}
