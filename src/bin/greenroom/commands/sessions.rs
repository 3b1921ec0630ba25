//! `sessions`, `cancel` and `delete`, which call no model and need no key.

use std::sync::Arc;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use greenroom::store::{Head, Query, StoreError};
use greenroom::{Error, Status, Timestamp};
use serde_json::json;

use crate::context::Context;
use crate::format::Format;
use crate::terminal::{self, one_line};

#[derive(clap::Args)]
pub(super) struct List {
    /// Only sessions whose latest run has this status.
    #[arg(long, ignore_case = true, value_parser = status_parser())]
    status: Option<Status>,
    /// Only sessions of this user.
    #[arg(long, value_name = "ID")]
    user: Option<Arc<str>>,
    /// Only sessions of this agent.
    #[arg(long, value_name = "NAME")]
    agent: Option<Arc<str>>,
    /// Only sessions made at this time or later: a date in UTC, or RFC 3339.
    #[arg(long, value_name = "TIME", value_parser = Timestamp::parse_bound)]
    from: Option<Timestamp>,
    /// Only sessions made before this time.
    #[arg(long, value_name = "TIME", value_parser = Timestamp::parse_bound)]
    to: Option<Timestamp>,
    /// The most to list.
    #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
    limit: u32,
    #[command(flatten)]
    format: Format,
}

fn status_parser() -> impl TypedValueParser<Value = Status> {
    PossibleValuesParser::new(Status::ALL.map(Status::as_str))
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}

impl List {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let limit = self.limit as usize;
        let query = Query {
            status: self.status,
            user: self.user,
            agent: self.agent,
            created_from: self.from,
            created_before: self.to,
            limit: limit.saturating_add(1),
            ..Query::default()
        };
        let mut heads = context.runtime().await?.sessions(&query).await?;
        let has_more = heads.len() > limit;
        heads.truncate(limit);
        if self.format.json {
            let sessions: Vec<_> = heads.iter().map(as_json).collect();
            terminal::print_json(&json!({ "sessions": sessions, "more": has_more }))?;
        } else if heads.is_empty() && !has_more {
            terminal::note("No sessions.");
        } else {
            terminal::print_table(["SESSION", "STATUS", "AGENT", "UPDATED", "TITLE"], heads.iter().map(row))?;
            if has_more {
                terminal::hint("There are more; raise --limit to see them.");
            }
        }
        Ok(())
    }
}

fn as_json(head: &Head) -> serde_json::Value {
    let summary = &head.summary;
    json!({
        "session": head.session, "agent": summary.agent, "status": summary.status, "title": summary.title,
        "created": head.created.to_string(), "updated": head.updated.to_string(),
        "usage": summary.usage, "pending": summary.pending,
        "tenant": head.session.tenant(), "user": head.user,
        "wake_at": summary.wake_at.map(|time| time.to_string()),
    })
}

fn row(Head { session, summary, updated, .. }: &Head) -> [String; 5] {
    let title = one_line(&summary.title, 50);
    let name = match session.tenant() {
        "" => session.to_string(),
        tenant => format!("{session} ({tenant})"),
    };
    [name, summary.status.to_string(), summary.agent.to_string(), updated.to_string(), title]
}

#[derive(clap::Args)]
pub(super) struct Cancel {
    /// The session. It keeps its history, and input that was queued for it is dropped.
    session: String,
}

impl Cancel {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let session = context.session(&self.session).await?;
        let head = session.head().await?;
        let has_later_input = head.summary.kept > 0 && head.summary.wake_at.is_some();
        if head.summary.status.is_finished() && !head.has_work() && !has_later_input {
            terminal::note(&format!("Session {} has no run to cancel.", self.session));
            return Ok(());
        }
        context.prepare_to_cancel(&head).await;
        session.cancel().await?;
        session.until_inbox_empty().await?;
        terminal::note(&format!("Cancelled the run of session {}.", self.session));
        Ok(())
    }
}

#[derive(clap::Args)]
pub(super) struct Delete {
    /// The sessions. A run in progress is stopped.
    #[arg(required = true, value_name = "SESSION")]
    sessions: Vec<String>,
}

impl Delete {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        // All are looked up first, so that a mistyped name deletes nothing.
        let mut sessions = std::collections::BTreeMap::new();
        for id in &self.sessions {
            let session = context.runtime().await?.session(id.as_str());
            match session.head().await {
                Ok(head) => {
                    context.prepare_to_cancel(&head).await;
                    sessions.insert(id, session)
                }
                Err(Error::Store(StoreError::Damaged(_))) => sessions.insert(id, session),
                Err(error) => return Err(error.into()),
            };
        }
        for (id, session) in sessions {
            session.delete().await?;
            terminal::note(&format!("Deleted session {id}."));
        }
        Ok(())
    }
}
