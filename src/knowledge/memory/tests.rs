use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use tokio::sync::{Notify, Semaphore};

use super::fact::LONGEST_FACT;
use super::*;
use crate::knowledge::tests::Topics;
use crate::knowledge::{Knowledge, KnowledgeError};
use crate::model::{Listener, ModelError, ModelInfo, Reply, Request, ScriptedModel};
use crate::tool::Context;

const ADA: Option<&str> = Some("ada");

fn contents(facts: Vec<Fact>) -> Vec<String> {
    facts.into_iter().map(|fact| fact.content).collect()
}

/// A writer that always extracts `fact`, and gives `decision` with N set to the number of the memory about Oslo.
fn writer(fact: &'static str, decision: &'static str) -> ScriptedModel {
    ScriptedModel::from_fn(move |request| {
        let asked = request.messages[0].text();
        match asked.lines().find(|line| line.contains("Oslo\"")).and_then(|line| line.split_once('.')) {
            _ if !asked.starts_with("Memories:") => Reply::say(format!("Sure [sic]:\n```json\n{}\n```", json!([fact]))),
            Some((number, _)) => Reply::say(decision.replace(": N", &format!(": {number}"))),
            None => Reply::say(r#"{"op": "ADD"}"#),
        }
    })
}

async fn in_oslo() -> Memory {
    let memory = Knowledge::in_memory().memory();
    memory.remember(ADA, "Lives in Oslo", 0.5).await.unwrap();
    memory.remember(ADA, "Has a cat", 0.9).await.unwrap();
    memory
}

#[tokio::test]
async fn moving_to_lisbon_retires_oslo_and_saying_it_twice_adds_nothing() {
    let update = r#"{"op": "UPDATE", "index": N, "content": "Lives in Lisbon"}"#;
    let memory = in_oslo().await.writer(writer("Lives in Lisbon.", update));
    let changes = memory.learn(ADA, "I moved to Lisbon").await.unwrap();
    let [MemoryChange::Replaced { old, new }] = &changes[..] else { panic!("{changes:?}") };
    assert_eq!((&*old.content, old.replaced_by.as_ref()), ("Lives in Oslo", Some(&new.id)));
    assert_eq!(contents(memory.recall(ADA, "where does she live? Oslo?", 5).await.unwrap()), ["Lives in Lisbon"]);

    let before = memory.list(ADA).await.unwrap();
    assert_eq!(before.iter().map(|fact| fact.retired_at.is_some()).collect::<Vec<_>>(), [true, false, false]);
    assert_eq!(memory.learn(ADA, "I moved to Lisbon").await.unwrap(), [MemoryChange::Known("Lives in Lisbon.".into())]);
    assert_eq!(memory.list(ADA).await.unwrap(), before);
}

#[tokio::test]
async fn each_decision_is_carried_out_and_a_senseless_one_adds() {
    for (decision, current) in [
        (r#"{"op": "delete", "index": N}"#, &["Has a cat"][..]),
        (r#"{"op": "NOOP"}"#, &["Lives in Oslo", "Has a cat"]),
        (r#"{"op": "UPDATE", "index": N}"#, &["Has a cat", "Left Norway"]),
        (r#"{"op": "UPDATE", "index": N, "content": "lives in oslo"}"#, &["Has a cat", "Left Norway"]),
        (r#"{"op": "DELETE", "index": 0}"#, &["Lives in Oslo", "Has a cat", "Left Norway"]),
        ("No idea.", &["Lives in Oslo", "Has a cat", "Left Norway"]),
    ] {
        let memory = in_oslo().await.writer(writer("Left Norway", decision));
        memory.learn(ADA, "I have left Norway").await.unwrap();
        let mut facts = memory.list(ADA).await.unwrap();
        facts.retain(|fact| fact.retired_at.is_none());
        assert_eq!(contents(facts), current, "{decision}");
    }
}

/// A writer that takes the text as the fact and has it replace the first memory. Before its first decision it tells
/// `deciding`, and waits for `go`.
struct SlowWriter {
    deciding: Notify,
    go: Semaphore,
    requests: AtomicUsize,
}

impl SlowWriter {
    fn new(go: usize) -> Arc<Self> {
        Arc::new(Self { deciding: Notify::new(), go: Semaphore::new(go), requests: AtomicUsize::new(0) })
    }
}

#[async_trait]
impl Model for SlowWriter {
    fn info(&self) -> &ModelInfo {
        static INFO: LazyLock<ModelInfo> = LazyLock::new(|| ModelInfo::new("slow"));
        &INFO
    }

    async fn complete(&self, request: Request<'_>, _: &dyn Listener) -> Result<Reply, ModelError> {
        let (asked, count) = (request.messages[0].text(), self.requests.fetch_add(1, Ordering::Relaxed));
        if !asked.starts_with("Memories:") {
            return Ok(Reply::say(json!([format!("{asked} ({count})")]).to_string()));
        }
        self.deciding.notify_one();
        drop(self.go.acquire().await);
        Ok(Reply::say(r#"{"op": "UPDATE", "index": 1}"#))
    }
}

async fn current(memory: &Memory) -> Vec<String> {
    contents(memory.list(ADA).await.unwrap().into_iter().filter(|fact| fact.retired_at.is_none()).collect())
}

#[tokio::test]
async fn a_decision_is_made_anew_when_another_process_changed_what_it_rested_on() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Knowledge::open(folder.path().join("index.db")).memory();
    for (erases, expected) in [(false, 3), (true, 1)] {
        open().erase(ADA).await.unwrap();
        open().remember(ADA, "Lives in Oslo", 0.5).await.unwrap();
        let slow = SlowWriter::new(0);
        let (first, second) = (open().writer(slow.clone()), open().writer(SlowWriter::new(1)));
        let meanwhile = async {
            slow.deciding.notified().await;
            match erases {
                true => drop(second.erase(ADA).await.unwrap()),
                false => drop(second.learn(ADA, "Lives in Rome").await.unwrap()),
            }
            slow.go.add_permits(1);
        };
        tokio::join!(first.learn(ADA, "Lives in Lisbon"), meanwhile).0.unwrap();
        assert_eq!(current(&first).await, ["Lives in Lisbon (0)"]);
        assert_eq!(first.list(ADA).await.unwrap().len(), expected, "what was erased stays so");
    }
}

#[tokio::test]
async fn a_call_that_runs_again_asks_no_model_and_changes_nothing() {
    let writer = SlowWriter::new(1);
    let memory = Knowledge::in_memory().memory().writer(writer.clone());
    memory.remember(ADA, "Lives in Oslo", 0.5).await.unwrap();
    let ([remember, ..], call) = (memory.tools(), Context::default().for_user("ada"));
    for _ in 0..2 {
        let said = remember.call(json!({ "content": "Lives in Rome" }), call.clone()).await;
        assert_eq!(&*said.unwrap().content.text, "Remembered: Lives in Rome (0) (in place of: Lives in Oslo)");
    }
    assert_eq!((current(&memory).await.len(), writer.requests.load(Ordering::Relaxed)), (1, 2));
}

#[tokio::test]
async fn tools_and_context_see_only_the_runs_user() {
    let memory = Knowledge::in_memory().memory();
    let [remember, recall, forget] = memory.tools();
    let user = |name| Context::default().for_user(name);
    for content in ["Is vegetarian.", " is  VEGETARIAN"] {
        remember.call(json!({ "content": content }), user("ada")).await.unwrap();
    }
    assert_eq!(memory.list(ADA).await.unwrap().len(), 1);
    let dinner = Lookup::new("Plan my dinner");
    assert_eq!(memory.search(&dinner.clone().for_user("ada")).await.unwrap().len(), 1);
    assert_eq!(memory.search(&dinner.clone().for_user("lin")).await.unwrap(), []);
    assert_eq!(memory.search(&dinner).await.unwrap(), []);

    for (context, knows) in [(user("lin"), false), (user(""), false), (Context::default(), false), (user("ada"), true)]
    {
        let recalled = recall.call(json!({ "query": "vegetarian" }), context.clone()).await.unwrap();
        assert_eq!(recalled.content.text.contains("VEGETARIAN"), knows);
        assert_eq!(forget.call(json!({ "content": "Is vegetarian" }), context).await.is_ok(), knows);
    }
    assert_eq!(memory.list(ADA).await.unwrap(), []);
}

#[tokio::test]
async fn recency_and_importance_order_equally_relevant_facts() {
    let memory = Knowledge::in_memory().memory();
    let mut old = Fact::new("Likes red tea", 0.9).unwrap();
    old.stated_at.0 -= 72 * 3600 * 1_000_000;
    stored::change(&memory.of(ADA), async |_| Ok((vec![old.clone().into()], ()))).await.unwrap();
    for (content, importance) in [("Likes mint tea", 0.5), ("Likes iced tea", 0.3), ("Hates rain", 1.0)] {
        memory.remember(ADA, content, importance).await.unwrap();
    }
    let recalled = contents(memory.recall(ADA, "tea", 5).await.unwrap());
    assert_eq!(recalled, ["Likes mint tea", "Likes red tea", "Likes iced tea"]);
}

#[tokio::test]
async fn memories_follow_a_new_embedder() {
    let knowledge = Knowledge::in_memory();
    knowledge.memory().remember(ADA, "Has a cat", 0.5).await.unwrap();
    let memory = knowledge.embedder(Topics::new("one")).memory();
    assert_eq!(contents(memory.recall(ADA, "kitten", 5).await.unwrap()), ["Has a cat"]);
}

#[tokio::test]
async fn erasing_leaves_no_trace_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let memory = Knowledge::open(folder.path().join("index.db")).memory();
    let on_disk = |word: &str| {
        let mut files = std::fs::read_dir(folder.path()).unwrap();
        files.any(|file| memchr::memmem::find(&std::fs::read(file.unwrap().path()).unwrap(), word.as_bytes()).is_some())
    };
    memory.remember(Some("lin"), "Keeps bees", 0.5).await.unwrap();
    for dose in 0..=MOST_SCRUBBED {
        memory.remember(Some("quentin"), &format!("Takes warfarin, {dose} mg"), 0.5).await.unwrap();
    }
    assert!(on_disk("warfarin") && on_disk("quentin"));
    assert_eq!(memory.erase(Some("quentin")).await.unwrap(), MOST_SCRUBBED + 1);
    assert!(!on_disk("warfarin") && !on_disk("quentin"));
    assert_eq!(contents(memory.list(Some("lin")).await.unwrap()), ["Keeps bees"]);
}

#[tokio::test]
async fn an_empty_or_huge_memory_is_refused() {
    let memory = Knowledge::in_memory().memory();
    for content in [" ".to_owned(), "x".repeat(LONGEST_FACT + 1)] {
        assert!(matches!(memory.remember(ADA, &content, 0.5).await, Err(KnowledgeError::Refused(_))));
    }
}
