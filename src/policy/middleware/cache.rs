//! Answering a request that has been answered before.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde_json::json;
use tokio::time::Instant;

use super::{Middleware, ModelRequest};
use crate::model::{Reply, Stop};
use crate::{BoxError, Eraser, Part};

/// Middleware that answers a request from this process's memory if the very same one was answered a short while ago,
/// for the same user of the same tenant.
#[derive(Debug, Clone)]
#[must_use]
pub struct ReplyCache {
    lifetime: Duration,
    capacity: usize,
    is_per_user: bool,
}

impl ReplyCache {
    /// Keeps each reply for this long.
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, capacity: 64 << 20, is_per_user: true }
    }

    /// Drops the oldest replies beyond about this many bytes. The default is 64 MiB.
    pub fn capacity(self, bytes: usize) -> Self {
        Self { capacity: bytes, ..self }
    }

    /// Lets the users of one tenant share replies. A quick reply then tells one that another has asked the same.
    pub fn shared_in_tenant(self) -> Self {
        Self { is_per_user: false, ..self }
    }
}

struct CachedReply {
    tenant: String,
    user: Option<String>,
    parts: Vec<Part>,
    bytes: usize,
}

#[derive(Default)]
struct CachedReplies {
    by_key: BTreeMap<Vec<u8>, CachedReply>,
    oldest_first: VecDeque<(Instant, Vec<u8>)>,
    bytes: usize,
}

struct LiveCache {
    settings: ReplyCache,
    replies: Mutex<CachedReplies>,
}

impl LiveCache {
    fn key(&self, request: &ModelRequest) -> Vec<u8> {
        let ModelRequest { model, system, tools, messages, settings, .. } = request;
        let owner = (request.run().tenant(), request.run().user().filter(|_| self.settings.is_per_user));
        let all = json!([owner, model.info().id, system, tools, messages, settings, request.output_schema()]);
        digest(&SHA256, all.to_string().as_bytes()).as_ref().to_vec()
    }

    fn evict(&self, replies: &mut CachedReplies) {
        while let Some((_, key)) = replies.oldest_first.pop_front_if(|(stored, _)| {
            replies.bytes > self.settings.capacity || stored.elapsed() >= self.settings.lifetime
        }) {
            replies.bytes -= replies.by_key.remove(&key).map_or(0, |reply| reply.bytes);
        }
    }

    fn find(&self, request: &ModelRequest) -> Option<Reply> {
        // The repeats of a case would all be the same.
        let key = (!request.run().session().is_trial()).then(|| self.key(request))?;
        let mut replies = self.replies.lock();
        self.evict(&mut replies);
        Some(Reply { parts: replies.by_key.get(&key)?.parts.clone(), ..Reply::default() })
    }

    fn keep(&self, request: &ModelRequest, parts: Vec<Part>) {
        let (key, run, bytes) = (self.key(request), request.run(), 256 + json!(parts).to_string().len());
        let mut replies = self.replies.lock();
        if !replies.by_key.contains_key(&key) && !run.session().is_trial() {
            let (tenant, user) = (run.tenant().to_owned(), run.user().map(str::to_owned));
            replies.by_key.insert(key.clone(), CachedReply { tenant, user, parts, bytes });
            replies.oldest_first.push_back((Instant::now(), key));
            replies.bytes += bytes;
            self.evict(&mut replies);
        }
    }
}

#[async_trait]
impl Eraser for LiveCache {
    fn name(&self) -> &str {
        "cached replies"
    }

    async fn erase_user(&self, tenant: &str, user: &str) -> Result<usize, BoxError> {
        let CachedReplies { by_key, oldest_first, bytes } = &mut *self.replies.lock();
        let theirs = by_key.extract_if(.., |_, reply| reply.tenant == tenant && reply.user.as_deref() == Some(user));
        let count = theirs.map(|(_, reply)| *bytes -= reply.bytes).count();
        oldest_first.retain(|(_, key)| by_key.contains_key(key));
        Ok(count)
    }
}

impl From<ReplyCache> for Middleware {
    fn from(settings: ReplyCache) -> Self {
        let cache = Arc::new(LiveCache { settings, replies: Mutex::default() });
        let (reader, writer) = (cache.clone(), cache.clone());
        Self::new("cache")
            .instead_of_model(move |request| std::future::ready(Ok(reader.find(&request))))
            .on_reply(move |reply, request| {
                if reply.stop == Stop::Finished && !reply.parts.is_empty() {
                    writer.keep(&request, reply.parts);
                }
                async { Ok(()) }
            })
            .erased_by(cache)
    }
}
