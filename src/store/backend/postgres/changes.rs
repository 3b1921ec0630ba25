//! Telling other nodes at once that this one has written, with `LISTEN` and `NOTIFY`.
//!
//! Transactions that notify take turns at one lock until they have synced. So no commit does: a connection of its own
//! notifies after them, once for however many there have been.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use tokio::sync::{mpsc, watch};
use tokio_postgres::AsyncMessage;
use tokio_util::task::AbortOnDropHandle;

use super::connection::PostgresConnector;
use crate::util::pace::Pace;

const RECONNECT: Duration = Duration::from_secs(1);
const LISTEN: &str = "SET synchronous_commit = off; LISTEN greenroom";

/// Yields when another connection notifies, and notifies after each change of `written`, until it is dropped.
pub(super) fn changes(connector: PostgresConnector, mut written: watch::Receiver<()>) -> BoxStream<'static, ()> {
    let (heard, receiver) = mpsc::channel(1);
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            if let Err(error) = listen(&connector, &mut written, &heard).await {
                tracing::debug!("other nodes' writes are noticed only by polling: {error}");
            }
            tokio::time::sleep(RECONNECT).await;
        }
    }));
    Box::pin(stream::unfold((receiver, task), async |(mut receiver, task)| {
        Some((receiver.recv().await?, (receiver, task)))
    }))
}

async fn listen(
    connector: &PostgresConnector,
    written: &mut watch::Receiver<()>,
    heard: &mpsc::Sender<()>,
) -> Result<(), tokio_postgres::Error> {
    let (client, mut connection) = connector.open().await?;
    // The server sends a connection its own notifications too.
    let own = rand::random::<u64>().to_string();
    let receive = async {
        while let Some(message) = std::future::poll_fn(|context| connection.poll_message(context)).await {
            if matches!(message?, AsyncMessage::Notification(notification) if notification.payload() != own) {
                let _ = heard.try_send(());
            }
        }
        Ok(())
    };
    let send = async {
        client.batch_execute(LISTEN).await?;
        // Anything may have been written while nobody listened.
        let _ = heard.try_send(());
        let (mut pace, notify) = (Pace::default(), format!("NOTIFY greenroom, '{own}'"));
        while written.changed().await.is_ok() {
            pace.wait().await;
            written.mark_unchanged();
            client.batch_execute(&notify).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = receive => ended,
        ended = send => ended,
    }
}
