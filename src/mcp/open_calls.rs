//! The requests that await an answer on one connection, and what a server says of them meanwhile.
//!
//! A server of the older generation asks its questions within a call. That is shown here as the newer generation's
//! `input_required` result: the call is *held* open under a ticket, which stands in for the `requestState`.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use rmcp::model::{
    CancelledNotificationParam, ClientRequest, ProgressNotificationParam, ProgressToken, RequestId, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::sync::{RwLock, mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::content::plain_text;
use crate::tool::Context;

/// How a ticket starts.
pub(super) const TICKET: &str = "greenroom/held/";
/// The `resultType` for a ticket whose call is not on this connection.
pub(super) const NOT_HELD: &str = "greenroom/not-held";
const QUESTION: &str = "question";
const MOST_HELD: usize = 1024;
pub(super) const LONGEST_HOLD: Duration = Duration::from_secs(3600);
/// How long a server may go on with a call that it has been told is cancelled.
const LINGERING: Duration = Duration::from_secs(15 * 60);

type InCallQuestion = (Value, oneshot::Sender<Value>);
/// With where its answer goes, and the timer that lets it go.
type HeldCall = (SentCall, oneshot::Sender<Value>, AbortOnDropHandle<()>);

#[derive(Default)]
pub(super) struct OpenCalls {
    /// Senders share it until their request is listed, so that the server cannot speak of one before then.
    sending: RwLock<()>,
    listed: Mutex<HashMap<RequestId, ListedCall>>,
    held: Mutex<HashMap<String, HeldCall>>,
    /// When each owner last gave up a call. The server may still ask that call's questions.
    abandoned: Mutex<HashMap<String, Instant>>,
}

struct ListedCall {
    token: ProgressToken,
    progress: f64,
    /// Its tenant, and its user or else its session.
    owner: String,
    /// A held call has none, so that it keeps no runtime alive.
    context: Option<Context>,
    questions: mpsc::Sender<InCallQuestion>,
}

/// Dropping it before its answer has come tells the server that it is cancelled.
struct SentCall {
    id: RequestId,
    peer: Peer<RoleClient>,
    answer: AbortOnDropHandle<Result<ServerResult, ServiceError>>,
    questions: mpsc::Receiver<InCallQuestion>,
    calls: Weak<OpenCalls>,
}

impl Drop for SentCall {
    fn drop(&mut self) {
        let Some(calls) = self.calls.upgrade() else { return };
        let mut listed = calls.listed.lock();
        let Some(unanswered) = listed.remove(&self.id) else { return };
        let mut abandoned = calls.abandoned.lock();
        abandoned.retain(|_, time| time.elapsed() < LINGERING);
        abandoned.insert(unanswered.owner, Instant::now());
        // The first poll queues the notice.
        let notice = self.peer.notify_cancelled(CancelledNotificationParam::new(Some(self.id.clone()), None));
        let _ = tokio::task::unconstrained(notice).now_or_never();
    }
}

impl OpenCalls {
    /// The JSON of the result.
    pub(super) async fn send(
        self: &Arc<Self>,
        peer: &Peer<RoleClient>,
        request: ClientRequest,
        context: &Context,
    ) -> Result<String, ServiceError> {
        let sending = self.sending.read().await;
        let handle = peer.send_request_with_option(request, PeerRequestOptions::no_options()).await?;
        let (id, token, (asks, questions)) = (handle.id.clone(), handle.progress_token.clone(), mpsc::channel(8));
        let owner = json!([context.tenant(), context.user(), context.user().is_none().then(|| context.session())]);
        let (owner, context) = (owner.to_string(), Some(context.clone()));
        self.listed
            .lock()
            .insert(id.clone(), ListedCall { token, progress: f64::MIN, owner, context, questions: asks });
        drop(sending);
        // In a task, so that a held call which its server has ended stands in nobody's way.
        let (calls, own) = (Arc::downgrade(self), id.clone());
        let answer = AbortOnDropHandle::new(tokio::spawn(async move {
            let answer = handle.await_response().await;
            calls.upgrade().map(|calls| calls.listed.lock().remove(&own));
            answer
        }));
        self.wait(SentCall { id, peer: peer.clone(), answer, questions, calls: Arc::downgrade(self) }).await
    }

    /// Carries on a held call with the answer to its question. Without one, the call is cancelled.
    pub(super) async fn resume(
        &self,
        ticket: &str,
        responses: &Value,
        context: &Context,
    ) -> Result<String, ServiceError> {
        let held = self.held.lock().remove(ticket);
        let Some(((call, reply, _), response)) = held.zip(responses.get(QUESTION)) else {
            return Ok(json!({ "resultType": NOT_HELD }).to_string());
        };
        self.attend(&call.id, Some(context));
        // If the server has stopped waiting for this, its result says so.
        let _ = reply.send(response.clone());
        self.wait(call).await
    }

    fn attend(&self, id: &RequestId, context: Option<&Context>) {
        self.listed.lock().get_mut(id).into_iter().for_each(|call| call.context = context.cloned());
    }

    async fn wait(&self, mut call: SentCall) -> Result<String, ServiceError> {
        let (params, reply) = tokio::select! {
            biased;
            result = &mut call.answer => {
                let result = result.map_err(|_| ServiceError::TransportClosed)?;
                let ServerResult::CallToolResult(result) = result? else { return Ok("{}".to_owned()) };
                return Ok(result.content.first().and_then(|block| block.as_text()).map_or("{}", |it| &it.text).to_owned());
            }
            Some(question) = call.questions.recv() => question,
        };
        self.attend(&call.id, None);
        let (ticket, mut held) = (format!("{TICKET}{:032x}", rand::random::<u128>()), self.held.lock());
        if held.len() < MOST_HELD {
            let (calls, own) = (call.calls.clone(), ticket.clone());
            let expiry = tokio::spawn(async move {
                sleep(LONGEST_HOLD).await;
                calls.upgrade().map(|calls| calls.held.lock().remove(&own));
            });
            held.insert(ticket.clone(), (call, reply, AbortOnDropHandle::new(expiry)));
        }
        let requests = json!({ QUESTION: { "method": "elicitation/create", "params": params } });
        Ok(json!({ "resultType": "input_required", "inputRequests": requests, "requestState": ticket }).to_string())
    }

    /// Puts a server's question to the call on whose stream it came. Where there are no streams, the call must be beyond
    /// doubt, or one user might be shown another's question.
    pub(super) async fn ask(&self, origin: Option<&RequestId>, params: Value) -> Option<Value> {
        drop(self.sending.write().await);
        let (reply, response) = oneshot::channel();
        {
            let listed = self.listed.lock();
            let only = || {
                let mut attended = listed.values().filter(|call| call.context.is_some());
                let only = attended.next().filter(|_| attended.next().is_none())?;
                let abandoned = self.abandoned.lock();
                let lingering = abandoned.iter().filter(|(_, time)| time.elapsed() < LINGERING).map(|(owner, _)| owner);
                listed
                    .values()
                    .map(|call| &call.owner)
                    .chain(lingering)
                    .all(|owner| *owner == only.owner)
                    .then_some(only)
            };
            origin.map_or_else(only, |id| listed.get(id))?.questions.try_send((params, reply)).ok()?;
        }
        response.await.ok()
    }

    pub(super) async fn report(&self, notice: ProgressNotificationParam) {
        drop(self.sending.write().await);
        let mut listed = self.listed.lock();
        // Each notice has a task of its own, so one may overtake another.
        let is_news = |call: &&mut ListedCall| call.token == notice.progress_token && call.progress <= notice.progress;
        let Some(call) = listed.values_mut().find(is_news) else { return };
        call.progress = notice.progress;
        let count = notice.total.map_or(notice.progress.to_string(), |total| format!("{} of {total}", notice.progress));
        let text = match notice.message {
            Some(message) if notice.total.is_some() => format!("{} ({count})", plain_text(&message, 500)),
            Some(message) => plain_text(&message, 500),
            None => count,
        };
        call.context.iter().for_each(|context| context.progress(&text));
    }
}
