//! A checkpoint keeps all that a session can still use, and none of that grows without bound.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use greenroom::journal::{Event, Replacement};
use greenroom::model::{Reply, ScriptedModel};
use greenroom::{Agent, Message, Passage, Session, context};
use serde_json::json;

use crate::fixtures::{MINUTE, Probe, spawn};

/// Adds long inputs until the session writes a checkpoint.
async fn next_checkpoint(session: &Session) -> Arc<Replacement> {
    let before = session.head().await.unwrap().position;
    for _ in 0..200 {
        session.run("word ".repeat(4000)).await.unwrap();
        let position = session.head().await.unwrap().summary.fold_after;
        if position >= before {
            let entries = session.entries().await.unwrap();
            let Event::HistoryReplaced(checkpoint) = &entries[position as usize].event else { panic!("no checkpoint") };
            return checkpoint.clone();
        }
    }
    panic!("it wrote no checkpoint");
}

/// Makes the calls that an input stands for, and answers with the last result.
fn caller(calls: impl Fn(&str) -> Option<Reply> + Send + Sync + 'static) -> Agent {
    let model = ScriptedModel::from_fn(move |request| match request.messages.last().unwrap() {
        result @ Message::Tool(_) => Reply::say(result.text().chars().take(100).collect::<String>()),
        input => calls(&input.text()).unwrap_or_else(|| Reply::say("Noted.")),
    });
    Agent::new("a", model).history_window(2)
}

#[tokio::test]
async fn the_rest_of_a_cut_result_can_be_read_after_a_checkpoint() {
    let agent = caller(|input| match input {
        "Look." => Some(Reply::call("look", json!({ "x": "page", "repeat": 8000 }))),
        "Read on." => Some(Reply::call("read_more", json!({ "id": "4.0", "offset": 0 }))),
        _ => None,
    });
    let session = spawn(agent.tool(Probe::default().look())).await.session("s");
    session.run("Look.").await.unwrap();
    next_checkpoint(&session).await;
    let rest = session.run("Read on.").await.unwrap().output;
    assert!(rest.contains("<page><page>"), "{rest}");
    assert_eq!(session.head().await.unwrap().summary.title, "Look.");
}

#[tokio::test(start_paused = true)]
async fn only_the_latest_unknown_writes_are_kept() {
    let agent = caller(|input| {
        let round: usize = input.parse().ok()?;
        Some(Reply::calls((0..100).map(|n| ("pay", json!({ "x": format!("{round}.{n}"), "hold": true })))))
    });
    let session = spawn(agent.tool(Probe::default().pay().timeout(MINUTE))).await.session("s");
    for round in 0..11 {
        session.run(round.to_string()).await.unwrap();
    }
    let kept = &next_checkpoint(&session).await.unknown_writes;
    assert_eq!((kept.len(), &kept[0].1["x"], &kept[999].1["x"]), (1000, &json!("1.0"), &json!("10.99")));
}

#[tokio::test]
async fn only_the_latest_sources_are_kept() {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let files = context::from_fn("files", move |_| {
        let numbers = Vec::from_iter((0..20).map(|_| counter.fetch_add(1, SeqCst) + 1));
        async move { Ok(numbers.iter().map(|n| Passage::new(format!("{n}.md"), format!("It costs {n}."))).collect()) }
    });
    let session = spawn(caller(|_| None).context(files)).await.session("s");
    while count.load(SeqCst) <= 1000 {
        session.run("More.").await.unwrap();
    }
    let kept = &next_checkpoint(&session).await.sources;
    assert!(kept.len() == 1000 && kept[0].n > 1, "{} from {}", kept.len(), kept[0].n);
    assert!(kept.iter().all(|kept| kept.source == format!("{}.md", kept.n)));
}
