//! Where one topic's events go.

use std::time::Duration;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep};

use crate::server::api_error::{ApiError, ApiResult};
use crate::server::streams::SseEvent;
use crate::types::id::stable_hash;

/// Other nodes write too, and nothing tells which lists a write has changed, so lists are read again after this long.
pub(super) const POLL: Duration = Duration::from_millis(500);
/// A list that is costly to read is left alone for this many times as long as it took, up to `LONGEST_POLL`.
const REST: u32 = 10;
const LONGEST_POLL: Duration = Duration::from_secs(10);

pub(super) struct Outlet {
    topic: usize,
    sender: Sender<SseEvent>,
    /// A hash of the last event, which is never sent twice in a row.
    last: Option<u64>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum TopicNews<T> {
    Data { topic: usize, data: T },
    Refusal { topic: usize, status: u16, error: String },
}

impl Outlet {
    pub(super) fn new(topic: usize, sender: Sender<SseEvent>) -> Self {
        Self { topic, sender, last: None }
    }

    pub(super) async fn send(&mut self, news: ApiResult<Box<RawValue>>) {
        let topic = self.topic;
        let (message, hash) = match &news {
            Ok(data) => (TopicNews::Data { topic, data }, stable_hash([data.get().as_bytes()])),
            Err(refusal) => {
                let (status, error) = (refusal.status.as_u16(), refusal.error.clone());
                (TopicNews::Refusal { topic, status, error }, stable_hash([refusal.error.as_bytes()]))
            }
        };
        if self.last.replace(hash) != Some(hash) {
            // The stream's end stops this task.
            let _ = self.sender.send(SseEvent::new("topic", message)).await;
        }
    }

    /// Sends what `read` gives, now and whenever that changes.
    pub(super) async fn poll<T: Serialize, F: Future<Output = ApiResult<T>>>(mut self, read: impl Fn() -> F) {
        loop {
            let began = Instant::now();
            let news = read().await.and_then(written);
            let rest = (began.elapsed() * REST).clamp(POLL, LONGEST_POLL);
            self.send(news).await;
            sleep(rest).await;
        }
    }
}

pub(super) fn written(data: impl Serialize) -> ApiResult<Box<RawValue>> {
    to_raw_value(&data).map_err(ApiError::internal)
}
