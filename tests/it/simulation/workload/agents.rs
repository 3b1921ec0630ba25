//! Agents that do whatever comes into their heads, and workflows that race, retry and loop.

use std::sync::Arc;
use std::time::Duration;

use greenroom::model::{Listener, Model, ModelError, ModelErrorKind, ModelInfo, Reply, Request, ScriptedModel};
use greenroom::tool::{self, IntoOutput, ToolError, Wait};
use greenroom::workflow::{Context, Error};
use greenroom::{Agent, Limits, Message, OnFailure, Retry, Tool, Webhook, Workflow, async_trait};
use serde_json::{Value, json};

use super::book::{Book, TENANTS, mark};

const SECOND: Duration = Duration::from_secs(1);

/// Version 1 renames a step, and version 2 adds one under a patch and drops a worker.
pub(super) fn all(book: &Arc<Book>, version: u8) -> Vec<Agent> {
    let tool = |name: &'static str| {
        let book = book.clone();
        Tool::raw(name, "Works.", json!({ "type": "object" }), move |arguments, _| {
            let book = book.clone();
            async move {
                if name != "look" {
                    book.write(arguments["id"].as_str().unwrap(), name != "pay");
                }
                book.pause(800).await;
                "seen ".repeat(book.pick(&[1, 1, 1, 1, 900]))
            }
        })
    };
    let agent = |name: &str| {
        let tools = [
            tool("look").read_only(),
            tool("pay"),
            tool("sign").needs_approval(),
            tool("rush").needs_approval().approval_timeout(SECOND),
        ];
        let model = Whims { book: book.clone(), inner: ScriptedModel::new() };
        Agent::new(name, model).tools(tools).tool(tool::sleep()).max_turns(12).context_window(3000)
    };
    let quick = Retry::attempts(3).backoff(SECOND / 4, SECOND);
    let worker = agent("worker").on_failure(OnFailure::Retry(quick));
    let desk =
        agent("desk").tools([tool::wait_for_signal(), tool::ask_user()]).handoff(agent("billing").contact("peer"));
    let desk = desk.contact("peer").contact("shared").limits(Limits::default().messages(6).model_calls(25));
    vec![
        if version == 2 { desk } else { desk.delegate(worker.clone()) },
        agent("peer")
            .tool(job(book.clone()))
            .contact("peer")
            .history_window(10)
            .limits(Limits::default().messages(6))
            .on_failure(OnFailure::Restart(quick)),
        agent("shared").contact("peer").shared().limits(Limits::default().messages(4).time(SECOND * 4)),
        order(book.clone(), version).agent(worker).into(),
        watch().into(),
    ]
}

/// A write that starts a job elsewhere, and then looks how that is going.
fn job(book: Arc<Book>) -> Tool {
    let for_cancel = book.clone();
    let body = move |arguments: Value, context: tool::Context| {
        let book = book.clone();
        async move {
            if context.resumed().is_none() {
                book.write(arguments["id"].as_str().unwrap(), false);
            }
            book.pause(300).await;
            if book.below(3) == 0 {
                "Finished.".into_output()
            } else {
                Wait::sleep(SECOND).then_poll(arguments["id"].clone()).into_output()
            }
        }
    };
    Tool::raw("job", "Takes long.", json!({ "type": "object" }), body).on_cancel(move |id, _| {
        let book = for_cancel.clone();
        async move {
            book.pause(300).await;
            (book.below(4) > 0).then_some(()).ok_or("Busy.")?;
            book.open().cancelled_jobs.insert(id.as_str().unwrap().to_owned());
            Ok(())
        }
    })
}

/// A webhook that is slow, and often fails.
pub(super) fn webhook(book: Arc<Book>) -> Webhook {
    Webhook::from_fn("ops", move |notice| {
        let book = book.clone();
        async move {
            book.pause(500).await;
            (book.below(5) > 0).then_some(()).ok_or("Busy.")?;
            let earlier = book.open().notices.insert(notice.id.clone(), notice.body.clone());
            book.require(earlier.is_none_or(|body| body == notice.body), || format!("{} names two notices", notice.id));
            Ok(())
        }
    })
}

/// A model that calls a random tool of those that it is offered, or answers.
struct Whims {
    book: Arc<Book>,
    /// Refuses a history that a provider would.
    inner: ScriptedModel,
}

impl Whims {
    fn reply(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let (book, said) = (&self.book, request.messages.iter().map(Message::text).collect::<String>());
        let marks: Vec<_> = TENANTS.into_iter().map(mark).filter(|mark| said.contains(mark)).collect();
        book.require(marks.len() < 2, || "a model was sent the words of two tenants".to_owned());
        let (mark, count) =
            (marks.concat(), if request.tools.is_empty() { 0 } else { book.pick(&[0, 0, 0, 1, 1, 1, 2, 3]) });
        let call = |_| {
            let tool = &request.tools[book.below(request.tools.len() as u64) as usize].name;
            (tool.to_string(), self.arguments(tool, &mark))
        };
        match count {
            _ if book.below(40) == 0 => Err(ModelError::new(ModelErrorKind::Permanent, "no credit")),
            0 => Ok(Reply::say(format!("{mark} Done."))),
            count => Ok(Reply::calls((0..count).map(call))),
        }
    }

    fn arguments(&self, tool: &str, mark: &str) -> Value {
        let (book, time) = (&self.book, format!("{}ms", 100 + self.book.below(2500)));
        let to = book.pick(&["peer/a", "peer/a", "peer/b", "shared", "self"]);
        match tool {
            "sleep" => json!({ "duration": time }),
            "wait_for_signal" => json!({ "name": "paid", "timeout": time }),
            "ask_user" => json!({ "question": "Which?" }),
            "worker" => json!({ "task": format!("{mark} Work.") }),
            "send_message" => {
                json!({ "to": to, "message": format!("{mark} Note."), "reply": book.pick(&[true, false]), "after": book.pick(&[None, None, Some(&time)]) })
            }
            "ask_agent" => {
                json!({ "to": to, "message": format!("{mark} Question."), "timeout": book.pick(&[None, Some(&time)]) })
            }
            "stop_agent" => json!({ "to": to }),
            _ => json!({ "id": format!("{tool}-{}", book.below(u64::MAX)) }),
        }
    }
}

#[async_trait]
impl Model for Whims {
    fn info(&self) -> &ModelInfo {
        self.inner.info()
    }

    async fn complete(&self, request: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError> {
        self.book.pause(400).await;
        let reply = self.reply(&request)?;
        let model = ScriptedModel::from_fn(move |_| reply.clone());
        let answer = model.complete(request, listener).await;
        answer.inspect_err(|error| self.book.require(false, || error.to_string()))
    }
}

fn order(book: Arc<Book>, version: u8) -> Workflow {
    Workflow::new("order", move |cx: Context, input: String| {
        let book = book.clone();
        async move {
            // Each run has its own number, which stays the same on every pass and in every version.
            let number = cx.step("number", |_| async { Ok(book.below(u64::MAX)) }).read_only().await?;
            let (book, id) = (&book, |step: &str| format!("{step}-{number}"));
            let write = |step: &'static str, needs_approval| {
                let id = id(step);
                move |_| async move {
                    book.write(&id, needs_approval);
                    book.pause(600).await;
                    Ok(())
                }
            };
            if version == 2 && cx.patched("reserve") {
                cx.step("reserve", write("reserve", false)).await?;
            }
            let flaky = |_| async { if book.below(3) == 0 { Err(ToolError::new("Busy.")) } else { Ok(()) } };
            cx.step("quote", flaky).read_only().retry(Retry::attempts(3).backoff(SECOND / 4, SECOND)).await?;
            cx.step(if version == 1 { "bill" } else { "charge" }, write("charge", false)).await?;
            let winner = tokio::select! {
                draft = cx.run("draft", "worker", &input) => draft.map_or("nobody", |_| "worker"),
                answer = cx.ask("ask", "peer/a", &input) => answer.map_or("nobody", |_| "peer"),
                _ = cx.signal::<String>("paid") => "signal",
                _ = cx.sleep("give-up", SECOND * 2) => "timer",
            };
            // A winner that changed on a later pass would stop the run here.
            let ship = cx.step("ship", write("ship", true)).input(json!({ "id": id("ship"), "winner": winner }));
            let (shipped, told) = tokio::join!(
                ship.needs_approval("Ship?").approval_timeout(SECOND * 3),
                cx.send("tell", "shared", &input)
            );
            cx.sleep("rest", SECOND / 2).await?;
            Ok::<_, Error>(shipped.and(told).is_ok())
        }
    })
}

fn watch() -> Workflow {
    Workflow::new("watch", |cx: Context, input: String| async move {
        let _ = cx.signal::<String>("paid").timeout(SECOND / 2).await;
        if input.ends_with("...") { Ok(input) } else { cx.continue_as_new(input + ".") }
    })
}
