//! Carrying the pieces of a reply to the nodes where someone follows it.

use std::sync::Weak;
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;

use crate::SessionId;
use crate::runtime::shared::relay::Relayed;
use crate::runtime::shared::state::NodeState;

/// The pieces of all replies that come within this time share one request to the store.
const GAP: Duration = Duration::from_millis(20);

pub(super) async fn relay_replies(node: Weak<NodeState>) {
    let Some((queue, mut heard)) = node.upgrade().map(|node| (node.watchers.relay(), node.store.broadcasts())) else {
        return;
    };
    let receive = async {
        while let Some(text) = heard.next().await
            && let Some(node) = node.upgrade()
        {
            // A later version may send what this one cannot read.
            if let Ok((key, message)) = serde_json::from_str::<(String, Relayed)>(&text)
                && let Some(watchers) = node.watchers.get(&SessionId::from_key(key))
            {
                watchers.receive(message);
            }
        }
    };
    let send = async {
        loop {
            let messages = queue.take().await;
            let texts = messages.iter().map(|(session, message)| json!([session.key(), message]).to_string());
            let Some(store) = node.upgrade().map(|node| node.store.clone()) else { return };
            if let Err(error) = store.broadcast(texts.collect()).await {
                tracing::debug!("other nodes get a reply only once it is stored: {error}");
            }
            drop(store);
            tokio::time::sleep(GAP).await;
        }
    };
    futures::future::join(receive, send).await;
}
