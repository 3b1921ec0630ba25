//! Recordings, and replaying them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use futures::FutureExt;
use futures::future::try_join_all;
use greenroom::journal::{Entry, Event};
use greenroom::model::{ModelError, ModelErrorKind, Reply, ScriptedModel};
use greenroom::replay::{Recording, RecordingError};
use greenroom::testing::assert_replays;
use greenroom::workflow::Context;
use greenroom::{Agent, Limits, Passage, Permissions, SessionId, Workflow, context, pattern};
use serde_json::json;

use super::{record, team};
use crate::fixtures::{Probe, in_order, x};

async fn recording(agent: impl Into<Agent>) -> Recording {
    Recording::of(&record(agent, true).await).await.unwrap()
}

async fn assert_differs(recording: &Recording, agent: impl Into<Agent>, wanted: &str) {
    let diff = recording.replay(agent).await.expect_err(wanted).to_string();
    assert!(diff.contains(wanted), "{wanted:?} is not in:\n{diff}");
}

#[tokio::test]
async fn a_replay_runs_no_model_tool_guardrail_source_or_hook() {
    let (probe, touches) = (Probe::default(), Arc::new(AtomicUsize::new(0)));
    let touch = {
        let touches = touches.clone();
        move || _ = touches.fetch_add(1, SeqCst)
    };
    let guard = |blocked: &'static str| {
        let touch = touch.clone();
        move |text: &str| {
            touch();
            if text.contains(blocked) { Err("no") } else { Ok(()) }
        }
    };
    let (in_hook, in_source) = (touch.clone(), touch.clone());
    let source = context::from_fn("docs", move |_| {
        in_source();
        async { Ok(vec![Passage::new("a.md", "Text.")]) }
    });
    let model = ScriptedModel::new()
        .calls([("gated", x("a")), ("gated", x("bad")), ("nonesuch", x("a"))])
        .say("See [9].")
        .say("See [1].");
    let agent = Agent::new("lead", model.clone())
        .tool(probe.gated())
        .context(source)
        .input_guardrail(guard("bad"))
        .call_guardrail(guard("bad"))
        .output_guardrail(guard("bad"))
        .hook(move |_: &SessionId, _: &Entry| in_hook());
    let recording = recording(agent.clone()).await;
    let before = (model.requests(), probe.log(), touches.load(SeqCst));
    assert_eq!(recording.replay(agent).await, Ok(()));
    assert_eq!((model.requests(), probe.log(), touches.load(SeqCst)), before);
}

#[tokio::test]
async fn each_kind_of_change_to_a_team_is_shown() {
    let probe = Probe::default();
    let changed = |change: fn(Agent) -> Agent| team(probe.gated(), change);
    for approve in [true, false] {
        let recording = Recording::of(&record(changed(|worker| worker), approve).await).await.unwrap();
        assert_eq!(recording.replay(changed(|worker| worker.max_turns(9))).await, Ok(()));
    }
    let recording = recording(changed(|worker| worker)).await;
    let changes = [
        (changed(|worker| worker.instructions("Work twice.")), "worker: the request differs"),
        (changed(|worker| worker.instructions("Work twice.")), "\n-Work once.\n+Work twice.\n"),
        (changed(|worker| worker.tool(Probe::default().look())), "+tool look: A probe."),
        (changed(|worker| worker.permissions(Permissions::default().allow("gated"))), "+it runs without approval"),
        (changed(|worker| worker.max_turns(1)), "+the run fails: worker had no answer after 1 turns"),
        (changed(|worker| worker.context(context::from_fn("docs", async |_| Ok(Vec::new())))), "-none\n+docs"),
        (changed(|worker| worker).limits(Limits::default().tool_calls(4)), "+lead reached its limit of 4 tool calls"),
        (changed(|worker| worker).limits(Limits::default().depth(0)), "+delegation may go no deeper"),
        (Agent::new("lead", ScriptedModel::new().named("other")), "-model: scripted\n+model: other"),
        (Agent::new("boss", ScriptedModel::new()), "+lead is not defined"),
    ];
    for (agent, wanted) in changes {
        assert_differs(&recording, agent, wanted).await;
    }
}

#[tokio::test]
async fn a_failed_run_replays_until_its_cause_is_lifted() {
    let agent =
        Agent::new("lead", ScriptedModel::from_fn(|_| Reply::call("look", x("a")))).tool(Probe::default().look());
    let recording = recording(agent.clone().max_turns(2)).await;
    assert_eq!(recording.replay(agent.clone().max_turns(2)).await, Ok(()));
    assert_differs(&recording, agent, "+the run goes on").await;
}

#[tokio::test]
async fn compaction_replays_and_a_smaller_window_is_a_difference() {
    let steps = AtomicUsize::new(0);
    let model = ScriptedModel::from_fn(move |request| match request.tools.is_empty() {
        true => Reply::say("A summary."),
        false if steps.fetch_add(1, SeqCst) == 20 => Reply::say("Done."),
        false => Reply::call("look", json!({ "x": "words ".repeat(100), "repeat": 8 })),
    });
    let agent = Agent::new("lead", model).tool(Probe::default().look());
    let recording = recording(agent.clone().context_window(4000)).await;
    let summarised = |entry: &Arc<Entry>| matches!(&entry.event, Event::Compacted(done) if done.summary.is_some());
    assert!(recording.entries().iter().any(summarised));
    assert_eq!(recording.replay(agent.clone().context_window(4000)).await, Ok(()));
    assert_differs(&recording, agent.context_window(1500), "+the history is shortened first").await;
}

/// Fans out, saves with approval, and answers. `words` are its prompt, its code step's name and its joiner.
fn survey(saves: &Arc<AtomicUsize>, model: ScriptedModel, words: [&'static str; 3]) -> Workflow {
    let saves = saves.clone();
    let body = move |cx: Context, _: String| {
        let saves = saves.clone();
        async move {
            let notes =
                try_join_all((0..3).map(|n| cx.run(("part", n), "worker", format!("{} {n}", words[0])))).await?;
            let saved =
                cx.step(words[1], |_| async { Ok(saves.fetch_add(7, SeqCst) + 1) }).needs_approval("Save?").await?;
            Ok(format!("{} saved as {saved}", notes.join(words[2])))
        }
    };
    Workflow::new("survey", body).agent(Agent::new("worker", model))
}

#[tokio::test]
async fn a_workflow_replays_its_body_but_not_its_code() {
    let (saves, requests) = (Arc::default(), AtomicUsize::new(0));
    let flaky = ScriptedModel::try_from_fn(move |_| match requests.fetch_add(1, SeqCst) {
        1 => Err(ModelError::new(ModelErrorKind::Transient, "down")),
        _ => Ok(Reply::say("Note.")),
    });
    let session = record(survey(&saves, flaky, ["Read", "save", " "]), true).await;
    let run = session.resume().await.unwrap();
    session.approve(run.until_waiting().await.unwrap().pending[0].call).await.unwrap();
    assert_eq!(run.finish_through_approvals().await.unwrap().output, "Note. Note. Note. saved as 1");

    let recording = Recording::of(&session).await.unwrap();
    let today = |words| survey(&saves, ScriptedModel::new(), words);
    assert_eq!(recording.replay(today(["Read", "save", " "])).await, Ok(()));
    assert_differs(&recording, today(["Skim", "save", " "]), "-Read 0\n+Skim 0").await;
    assert_differs(&recording, today(["Read", "keep", " "]), "-step save\n+step keep").await;
    assert_differs(&recording, today(["Read", "save", "/"]), "+Note./Note./Note. saved as 1").await;
    assert_eq!(saves.load(SeqCst), 7);
}

#[tokio::test]
async fn a_pattern_replays_with_the_agent_inside_it() {
    let verdicts = in_order([r#"{"passed": false, "issues": ["Typo."]}"#, r#"{"passed": true}"#].map(Reply::say)).0;
    let today = |instructions: &str, attempts| {
        let builder = Agent::new("lead", ScriptedModel::new().say("Draft.").say("Final.")).instructions(instructions);
        pattern::verify(builder).reviewer(Agent::new("critic", verdicts.clone())).max_attempts(attempts)
    };
    let recording = recording(today("Write.", 3)).await;
    assert_eq!(recording.replay(today("Write.", 3)).await, Ok(()));
    assert_differs(&recording, today("Sing.", 3), "+Sing.").await;
    assert_differs(&recording, today("Write.", 1), "+it fails (not_verified)").await;
}

#[tokio::test]
async fn a_saved_recording_is_a_regression_test() {
    let (folder, today) = (tempfile::tempdir().unwrap(), |change| team(Probe::default().pay(), change));
    let path = folder.path().join("team.jsonl");
    let same: fn(Agent) -> Agent = |worker| worker;
    recording(today(same)).await.save(&path).unwrap();
    assert_replays(&path, today(same)).await;
    let changed = assert_replays(&path, today(|worker| worker.instructions("Rest.")));
    let panic = std::panic::AssertUnwindSafe(changed).catch_unwind().await.unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("+Rest."));
}

#[tokio::test]
async fn a_recording_reads_back_however_it_was_saved_or_names_the_damage() {
    let recording = recording(team(Probe::default().look(), |worker| worker.instructions("東京\u{9b}\u{202e}"))).await;
    let mut bytes = Vec::new();
    recording.write(&mut bytes).unwrap();
    let text = String::from_utf8(bytes).unwrap();
    assert_eq!(greenroom::text::printable(&text), text);

    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
    for bytes in
        [text.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()]
    {
        assert_eq!(Recording::parse(&bytes).unwrap(), recording);
    }
    let torn = Recording::parse(&text.as_bytes()[..text.len() - 10]).unwrap();
    assert_eq!(torn.entries().len(), recording.entries().len() - 1);

    let lines: Vec<_> = text.lines().collect();
    let without_third = [&lines[..2], &lines[3..]].concat().join("\n");
    let own_parent = text.replace(r#""opener":{"member":"0.0""#, r#""opener":{"member":"4.0""#);
    for (damaged, wanted) in [
        (without_third, "line 3 of the recording is damaged: it holds entry 3, where entry 2 belongs"),
        (text.replacen("turn_started", "turn_\0", 1), "line 3 "),
        (own_parent, "not started by a session above it"),
        (text.replacen(r#""greenroom":"#, r#""greenroom":9"#, 1), "upgrade"),
        (String::new(), "not a recording"),
    ] {
        let error = Recording::parse(damaged.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
    assert!(matches!(Recording::open("no such file"), Err(RecordingError::Unreadable { .. })));
}
