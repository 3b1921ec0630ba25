//! Telling other nodes something at once, with `LISTEN` and `NOTIFY`.
//!
//! Transactions that notify take turns at one lock until they have synced. So no commit does: a connection of its own
//! notifies after them, once for however many there have been.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::{mpsc, watch};
use tokio_postgres::{AsyncMessage, Client, Error};
use tokio_util::task::AbortOnDropHandle;

use super::connection::PostgresConnector;
use crate::util::pace::Pace;

const RECONNECT: Duration = Duration::from_secs(1);
const LISTEN: &str = "SET synchronous_commit = off; LISTEN greenroom";
const LISTEN_TO_BROADCASTS: &str =
    "DO $$ BEGIN EXECUTE format('LISTEN %I', (SELECT min(name) FROM greenroom_channel)); END $$";
pub(super) const BROADCAST: &str =
    "SELECT pg_notify((SELECT min(name) FROM greenroom_channel), payload) FROM unnest($1::text[]) payload";
const MOST_UNREAD_BROADCASTS: usize = 4096;

/// Yields when another connection notifies, and notifies after each change of `written`, until it is dropped.
pub(super) fn changes(connector: PostgresConnector, mut written: watch::Receiver<()>) -> BoxStream<'static, ()> {
    let (heard, receiver) = mpsc::channel(1);
    // The server sends a connection its own notifications too.
    let own = rand::random::<u64>().to_string();
    with_task(receiver, async move {
        loop {
            let hear = |payload: &str| _ = (payload != own).then(|| heard.try_send(()));
            listen(&connector, hear, |client| notify_of_writes(client, &own, &mut written, &heard)).await;
        }
    })
}

/// Yields what any node broadcasts, until it is dropped.
pub(super) fn broadcasts(connector: PostgresConnector) -> BoxStream<'static, String> {
    let (heard, receiver) = mpsc::channel(MOST_UNREAD_BROADCASTS);
    let subscribe = |client: Client| async move {
        client.batch_execute(LISTEN_TO_BROADCASTS).await?;
        std::future::pending().await
    };
    with_task(receiver, async move {
        loop {
            listen(&connector, |payload| _ = heard.try_send(payload.to_owned()), subscribe).await;
        }
    })
}

/// What `task` sends to `receiver`. The task ends when the stream is dropped.
fn with_task<T: Send + 'static>(
    receiver: mpsc::Receiver<T>,
    task: impl Future<Output = ()> + Send + 'static,
) -> BoxStream<'static, T> {
    let task = AbortOnDropHandle::new(tokio::spawn(task));
    stream::unfold((receiver, task), async |(mut receiver, task)| Some((receiver.recv().await?, (receiver, task))))
        .boxed()
}

/// Opens a connection for `work`, and passes on its notifications. It returns a moment after the connection has ended.
async fn listen<F: Future<Output = Result<(), Error>>>(
    connector: &PostgresConnector,
    hear: impl Fn(&str),
    work: impl FnOnce(Client) -> F,
) {
    let connected = async {
        let (client, mut connection) = connector.open().await?;
        let receive = async {
            while let Some(message) = std::future::poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message? {
                    hear(notification.payload());
                }
            }
            Ok(())
        };
        tokio::select! {
            ended = receive => ended,
            ended = work(client) => ended,
        }
    };
    if let Err(error) = connected.await {
        tracing::debug!("other nodes are heard only by polling: {error}");
    }
    tokio::time::sleep(RECONNECT).await;
}

async fn notify_of_writes(
    client: Client,
    own: &str,
    written: &mut watch::Receiver<()>,
    heard: &mpsc::Sender<()>,
) -> Result<(), Error> {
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
}
