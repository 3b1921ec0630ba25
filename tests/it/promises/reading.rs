//! Small answers read little of a long journal, and agree with the whole of it.

use futures::TryStreamExt;
use greenroom::journal::RequestTally;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::replay::Recording;
use greenroom::{Agent, Runtime, Session, Tokens, store::MemoryStore, view};

/// A session of many checkpoints, with a reset two thirds of the way.
async fn aged() -> (Runtime, Session) {
    let model = ScriptedModel::from_fn(|request| {
        let tokens = Tokens { input: 90, cached: request.messages.len() as u64 % 3, output: 7, ..Tokens::default() };
        Reply { tokens, ..Reply::say("Noted.") }
    });
    let runtime = Runtime::new(MemoryStore::new());
    let session = runtime.spawn(Agent::new("a", model).history_window(4)).await.unwrap().session("s");
    for run in 0..60 {
        session.run(format!("{run} {}", "word ".repeat(4000))).await.unwrap();
        if run == 39 {
            session.reset().await.unwrap();
        }
    }
    (runtime, session)
}

#[tokio::test]
async fn the_tally_and_the_transcript_need_only_the_end_of_the_journal() {
    let (runtime, session) = aged().await;
    let (entries, mut tally) = (session.entries().await.unwrap(), RequestTally::default());
    entries.iter().for_each(|entry| tally.push(entry));
    assert_eq!((tally.count, tally.recent.len(), tally.context_tokens()), (60, 5, 97));
    assert_eq!(session.request_tally().await.unwrap(), tally);
    let transcript = session.transcript().await.unwrap();
    assert!(transcript.len() == 40 && transcript == view::transcript(&entries));

    runtime.cut_journals(std::time::Duration::ZERO).await.unwrap();
    assert!(session.entries().await.unwrap().len() < entries.len() / 4);
    assert_eq!(session.request_tally().await.unwrap(), tally);
}

#[tokio::test]
async fn a_steps_detail_needs_only_its_own_stretch() {
    let (_runtime, session) = aged().await;
    let (entries, trace) = (session.entries().await.unwrap(), session.trace().await.unwrap());
    for step in trace.steps() {
        let part = session.step_entries(std::slice::from_ref(step)).await.unwrap();
        assert!(view::detail(&part, step) == view::detail(&entries, step), "{step}");
        assert!(part.len() < entries.len() / 4, "{step}");
    }
}

#[tokio::test]
async fn a_streamed_recording_is_the_same_file_or_an_error() {
    let (_runtime, session) = aged().await;
    let mut whole = Vec::new();
    Recording::of(&session).await.unwrap().write(&mut whole).unwrap();
    let streamed: String = Recording::stream(&session).await.unwrap().try_collect().await.unwrap();
    assert!(streamed.as_bytes() == whole);

    let late = Recording::stream(&session).await.unwrap();
    session.delete().await.unwrap();
    assert!(late.try_collect::<String>().await.is_err());
}
