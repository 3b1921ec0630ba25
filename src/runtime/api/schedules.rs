//! Input that recurs.

use std::sync::Arc;

use serde::Serialize;

use super::{Instance, Runtime, Session};
use crate::journal::{InboxMessage, RunOptions, Schedule, ScheduleState};
use crate::runtime::input::{check_name, check_size, checked_input};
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
        let input = checked_input(Json(input))?;
        self.set_schedule(name.into(), every, input, false).await
    }

    pub(crate) async fn set_schedule(
        &self,
        name: Arc<str>,
        every: Every,
        input: crate::Content,
        is_declared: bool,
    ) -> Result<(), Error> {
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
        let options = RunOptions { user: self.user.clone(), ..RunOptions::default() };
        let schedule = Some(Arc::new(Schedule { name: name.clone(), every, agent, input, options, is_declared }));
        let post = Post {
            labels,
            max_waiting: Some(MOST_SCHEDULES as u64 * 10),
            ..node.post(&session.id, InboxMessage::Schedule { name, schedule })
        };
        session.change_schedule(self.creating(post)?).await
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
        match tokio::time::timeout(self.node.settings.lease, self.inbox_taken()).await {
            Ok(Err(Error::UnknownSession(_))) | Err(_) => Ok(()),
            Ok(taken) => taken,
        }
    }
}

impl Runtime {
    /// The tenant's schedules, or only those of one name, each with its session. This reads only indexes.
    pub async fn schedules(&self, name: Option<&str>) -> Result<Vec<(SessionId, ScheduleState)>, Error> {
        let key = LabelKey::schedule(self.node.tenant().map_or("", |tenant| tenant), name);
        let heads = labelled_heads(&*self.node.store, key, usize::MAX)
            .await?
            .into_iter()
            .filter(|head| self.node.can_see(head));
        let schedules = heads.flat_map(|head| std::iter::repeat(head.session).zip(head.summary.schedules));
        Ok(schedules.filter(|(_, state)| name.is_none_or(|name| *state.schedule.name == *name)).collect())
    }
}
