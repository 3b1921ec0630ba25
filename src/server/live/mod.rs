//! One stream for all that the console's pages show, so that a browser holds one connection however many tabs it has.
//!
//! The server keeps nothing between requests. A client that wants other topics, or has lost its connection, asks again
//! on any node, and each topic then starts with its whole state.

mod journal;
mod markdown;
mod outlet;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use self::journal::ThreadChanges;
use self::outlet::Outlet;
use super::access::{OpenTo, Requester};
use super::api_error::{ApiError, ApiResult};
use super::extract::JsonBody;
use super::route_table::Routes;
use super::sessions::{Filter, InboxFilter};
use super::streams::{EventStream, SseEvent, StreamSlot};
use super::trace::TraceChanges;
use super::{App, Server, agent, nodes, sessions};
use crate::view::ScheduleSummary;
use crate::{RunId, SessionId};

const MOST_TOPICS: usize = 64;
/// A client that misses a few of these knows that its connection is dead.
const CLOCK: Duration = Duration::from_secs(3);

pub(super) fn routes() -> Routes {
    Routes::new().post(OpenTo::Approver, "/api/live", follow, "Several topics on one stream, each as it changes")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LiveRequest {
    /// Events name a topic by its index here.
    #[schemars(length(max = MOST_TOPICS))]
    topics: Vec<LiveTopic>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "topic", rename_all = "snake_case")]
enum LiveTopic {
    /// A session's conversation.
    Thread { session: SessionId },
    /// A session's steps.
    Trace { session: SessionId },
    /// A session's row in the list.
    Session { session: SessionId },
    /// The steps of all that a run has set off.
    Exchange { session: SessionId, run: RunId },
    /// A page of the list of sessions.
    Sessions(Filter),
    /// A page of what needs a person.
    Inbox(InboxFilter),
    /// The agents and schedules, and for the operator, the nodes.
    Agents,
}

async fn follow(
    server: App,
    requester: Requester,
    slot: StreamSlot,
    JsonBody(LiveRequest { topics }): JsonBody<LiveRequest>,
) -> ApiResult<EventStream> {
    if topics.len() > MOST_TOPICS {
        return Err(ApiError::bad_request(format!("a stream can have {MOST_TOPICS} topics")));
    }
    let (sender, mut events) = mpsc::channel(1);
    let node = requester.own().node.clone();
    // A task of its own, so that a reader who stalls never holds a query half-way.
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        let clock = async {
            while sender.send(SseEvent::new("clock", json!({ "now": node.now() }))).await.is_ok() {
                tokio::time::sleep(CLOCK).await;
            }
        };
        let outlets = topics.into_iter().enumerate().map(|(index, topic)| (topic, Outlet::new(index, sender.clone())));
        let topics = join_all(outlets.map(|(topic, outlet)| topic.send(&server.0, &requester, outlet)));
        node.stopped.run_until_cancelled(async { tokio::join!(biased; clock, topics) }).await;
    }));
    Ok(slot.send(stream::poll_fn(move |context| events.poll_recv(context)).map(move |event| {
        let _held = &task;
        event
    })))
}

impl LiveTopic {
    async fn send(self, server: &Arc<Server>, requester: &Requester, outlet: Outlet) {
        match &self {
            Self::Thread { session } => journal::follow::<ThreadChanges>(requester, session, outlet).await,
            Self::Trace { session } => journal::follow::<TraceChanges>(requester, session, outlet).await,
            Self::Session { session } => {
                let summary = || async move {
                    let (_, head) = journal::find(requester, session).await?;
                    Ok(requester.own().session_summaries(vec![head]).await?.pop())
                };
                outlet.poll(summary).await;
            }
            Self::Exchange { session, run } => {
                outlet
                    .poll(|| async move { Ok(journal::find(requester, session).await?.0.exchange(*run).await?) })
                    .await;
            }
            Self::Sessions(filter) => outlet.poll(|| sessions::page(requester, filter)).await,
            Self::Inbox(filter) => outlet.poll(|| sessions::inbox(requester, filter)).await,
            Self::Agents => outlet.poll(|| agents(server, requester)).await,
        }
    }
}

async fn agents(server: &Server, requester: &Requester) -> ApiResult<serde_json::Value> {
    let mut all = json!(agent::all(server, requester).await?);
    let schedules = requester.visible().schedules(None).await?;
    all["schedules"] = json!(Vec::from_iter(schedules.into_iter().map(ScheduleSummary::from)));
    if requester.caller().is_none() {
        all["nodes"] = json!(nodes::live(requester).await?);
    }
    Ok(all)
}
