//! Citations keep their sources as answers and tasks pass through a team.

use greenroom::model::{Reply, Request, ScriptedModel};
use greenroom::replay::Recording;
use greenroom::tool::Output;
use greenroom::workflow::Context;
use greenroom::{Agent, Message, Passage, Report, Tool, Workflow};
use serde_json::json;

use crate::fixtures::{spawn, task, turn};

/// An agent that first looks up one passage from each of `files`, and then asks `model`.
fn reader(name: &str, files: &[&str], model: impl Fn(&Request<'_>) -> Reply + Send + Sync + 'static) -> Agent {
    let passages: Vec<_> = files.iter().map(|file| Passage::new(*file, "Words.")).collect();
    let look =
        Tool::raw("look", "", json!({}), move |_, _| std::future::ready(Output::default().passages(passages.clone())));
    let model =
        move |request: &Request<'_>| if turn(request) == 0 { Reply::call("look", json!({})) } else { model(request) };
    Agent::new(name, ScriptedModel::from_fn(model)).tool(look.read_only())
}

/// Gives each worker a task, and then repeats the first line of each answer.
fn relay(workers: &'static [&str]) -> impl Fn(&Request<'_>) -> Reply {
    |request| {
        if turn(request) == 1 {
            return Reply::calls(workers.iter().map(|worker| (worker, task("Go."))));
        }
        let answers = request.messages[request.messages.len() - workers.len()..].iter().map(Message::text);
        Reply::say(answers.map(|answer| answer.lines().next().unwrap().to_owned()).collect::<Vec<_>>().join(" "))
    }
}

fn cited<T>(report: &Report<T>) -> Vec<(usize, &str)> {
    report.sources.iter().map(|cited| (cited.n, &*cited.source)).collect()
}

#[tokio::test]
async fn sources_keep_their_identity_through_parallel_and_nested_workers() {
    let team = || {
        let refunds = reader("a", &["refunds", "shared"], |_| Reply::say("Refunds [1], shared [2], `v[1]`."));
        let post = reader("b", &["post", "unused"], |_| Reply::say("Post [1]."));
        let middle = reader("middle", &["desks"], relay(&["a", "b"])).delegate(refunds).delegate(post);
        reader("lead", &["shared", "chairs"], relay(&["middle"])).delegate(middle)
    };
    let session = spawn(team()).await.session("s");
    let report = session.run("Go.").await.unwrap();
    let number = |file| report.sources.iter().find(|cited| cited.source == file).unwrap().n;
    assert_eq!(
        report.output,
        format!("Refunds [{}], shared [1], `v[1]`. Post [{}].", number("refunds"), number("post"))
    );
    assert_eq!((report.sources.len(), number("shared")), (3, 1));
    assert_eq!(session.report().await.unwrap().sources, report.sources);
    Recording::of(&session).await.unwrap().replay(team()).await.unwrap();
}

#[tokio::test]
async fn a_workflow_gathers_typed_answers_and_hands_their_sources_to_a_writer() {
    let body = |cx: Context, _: String| async move {
        let mut notes = Vec::new();
        for name in ["a", "b"] {
            notes.push(cx.run(name, name, "Go.").output_schema(json!({ "type": "object" })).await?);
        }
        cx.run("write", "writer", notes).await
    };
    let finder = |name, file| reader(name, &[file], |_| Reply::say(r#"{"ids": [1], "note": "So [1]."}"#));
    let writer = reader("writer", &["style"], |request| {
        assert_eq!(request.messages[0].text(), r#"[{"ids":[1],"note":"So [1]."},{"ids":[1],"note":"So [2]."}]"#);
        Reply::say("Post [2], in style [3].")
    });
    let workflow = Workflow::new("report", body).agent(finder("a", "refunds")).agent(finder("b", "post")).agent(writer);
    let report = spawn(workflow).await.session("s").run("Go.").await.unwrap();
    assert_eq!(cited(&report), [(2, "post"), (3, "style")]);
}
