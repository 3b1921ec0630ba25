//! A reply reaches a reader as it is written, even one who comes in the middle of it or is on another node.

use std::sync::Arc;
use std::time::Duration;

use greenroom::model::{Listener, Model, ModelError, ModelInfo, Reply, Request, ScriptedModel};
use greenroom::store::{MemoryStore, PostgresStore};
use greenroom::{Agent, Runtime, Update, Updates, async_trait};
use tokio::sync::{Mutex, mpsc};

use crate::fixtures::Schema;

/// A model that says what it is sent. An empty piece starts the reply over, and the channel's end ends it.
struct Dictated(Mutex<mpsc::Receiver<String>>, ScriptedModel);

#[async_trait]
impl Model for Dictated {
    fn info(&self) -> &ModelInfo {
        self.1.info()
    }

    async fn complete(&self, _: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError> {
        let (mut pieces, mut whole) = (self.0.lock().await, String::new());
        while let Some(piece) = pieces.recv().await {
            if piece.is_empty() {
                whole.clear();
                listener.retry("it was cut off");
            }
            whole.push_str(&piece);
            listener.text(&piece);
        }
        Ok(Reply::say(whole))
    }
}

struct Screen(Updates, String);

impl Screen {
    fn take(&mut self, update: Update) {
        match update {
            Update::Text { text, .. } => self.1.push_str(&text),
            Update::Discard { .. } => self.1.clear(),
            _ => {}
        }
    }

    async fn comes_to_show(&mut self, wanted: &str) {
        while self.1 != wanted {
            let update = tokio::time::timeout(Duration::from_secs(60), self.0.next()).await;
            self.take(update.unwrap_or_else(|_| panic!("it shows {:.80?}, not {wanted:.80?}", self.1)).unwrap());
        }
    }
}

async fn follows_from_mid_reply(writer: Runtime, reader: Runtime) {
    let (dictate, pieces) = mpsc::channel(1);
    let agent = writer.spawn(Agent::new("a", Dictated(pieces.into(), ScriptedModel::new()))).await.unwrap();
    let run = agent.session("s").run("Go.").start().await.unwrap();
    // It is too long for one broadcast, and takes six times its size once it is escaped.
    let start = "æ\u{1}\u{1}\u{1}\u{1}\u{1}\u{1}\u{1}\u{1}".repeat(2000);
    dictate.send(start.clone()).await.unwrap();
    Screen(run.updates(), String::new()).comes_to_show(&start).await;

    let mut late = Screen(reader.session("s").run_handle(run.id()).await.unwrap().updates(), String::new());
    late.comes_to_show(&start).await;
    for (piece, shown) in [(" more", format!("{start} more")), ("", String::new()), ("Anew", "Anew".to_owned())] {
        dictate.send(piece.to_owned()).await.unwrap();
        late.comes_to_show(&shown).await;
    }
    let mut later = Screen(reader.session("s").updates_after(0), String::new());
    later.comes_to_show("Anew").await;
    drop(dictate);
    while let Some(update) = late.0.next().await {
        late.take(update);
    }
    assert_eq!(late.1, run.finish().await.unwrap().output);
}

#[tokio::test]
async fn a_reader_who_comes_in_mid_reply_gets_all_that_has_been_said() {
    let runtime = Runtime::new(MemoryStore::new());
    follows_from_mid_reply(runtime.clone(), runtime).await;
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_reader_on_another_postgres_node_gets_the_reply_as_it_is_written() {
    let schema = Schema::new().await;
    let node = async || Runtime::new(Arc::new(PostgresStore::connect(&schema.url).await.unwrap()));
    follows_from_mid_reply(node().await, node().await).await;
    schema.client.batch_execute(&format!("DROP SCHEMA {} CASCADE", schema.name)).await.unwrap();
}
