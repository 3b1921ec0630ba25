//! What owners, approvers, admins and the operator can each do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use greenroom::journal::Event;
use greenroom::server::{AuthError, ServeError, Server};
use greenroom::skill::{Skill, Skills};
use greenroom::store::MemoryStore;
use greenroom::{Agent, Budget, Caller, Runtime};
use serde_json::{Value, json};

use super::client::{Site, Stream, answer, refusal, status};
use super::desk::{OPERATOR, by_header, clerk, desk, desk_with};
use crate::fixtures::{DAY, MINUTE, recorder};

const ADA: &str = "acme/ada";
const ADMIN: &str = "acme/bo/admin";
const MANAGER: &str = "acme/max/manager";

impl Site {
    async fn read(&self, who: &str, path: &str) -> Value {
        answer(self.sent_by(who, &format!("GET {path}"), Value::Null)).await
    }

    async fn status_of(&self, who: &str, line: &str) -> u16 {
        status(self.sent_by(who, line, Value::Null)).await
    }

    /// One field of each row in the list that `path` gives.
    async fn column(&self, who: &str, path: &str, field: &str) -> Value {
        let list = self.read(who, path).await;
        let rows = list.as_object().unwrap().values().find_map(Value::as_array).unwrap();
        rows.iter().map(|row| row[field].clone()).collect()
    }

    /// Has Ada's run call `tool`, and gives the request that settles that call.
    async fn waiting_on(&self, tool: &str) -> (String, Value) {
        self.say(ADA, tool, tool).await;
        let pending = self.read(ADA, &format!("/api/sessions/{tool}")).await["pending"][0].clone();
        let (route, body) = match pending["kind"].as_str().unwrap() {
            "approval" => ("approvals", json!({ "approved": true })),
            _ => ("results", json!({ "output": "Yes." })),
        };
        (format!("POST /api/sessions/{tool}/{route}/{}", pending["call"].as_str().unwrap()), body)
    }

    /// Who settled the calls of one of Acme's sessions.
    async fn settled_by(&self, session: &str) -> Vec<String> {
        self.settled().await;
        let entries = self.runtime.for_tenant("acme").session(session).entries().await.unwrap();
        let names = entries.iter().filter_map(|entry| match &entry.event {
            Event::ApprovalDecided { decision, .. } => decision.by.as_deref(),
            Event::CallFinished { result, .. } => result.by.as_deref(),
            _ => None,
        });
        names.map(str::to_owned).collect()
    }
}

#[tokio::test]
async fn a_call_is_settled_only_by_those_that_it_is_for() {
    let site = desk().await;
    for (tool, refused, allowed, name) in [
        ("gated", vec![(ADA, 403), (MANAGER, 404), ("globex/kim/approver", 404)], "acme/kim/approver", "kim"),
        ("refund", vec![(ADA, 403), ("acme/kim/approver", 404)], MANAGER, "max"),
        ("confirm", vec![("acme/kim/approver", 404), ("acme/lin/owner", 404)], ADA, "ada"),
        ("question", vec![("acme/kim/approver", 404), ("globex/ada", 404)], ADA, "ada"),
        ("credit", vec![(ADA, 403), (MANAGER, 404)], "acme/api/bank", "api"),
    ] {
        let (line, body) = site.waiting_on(tool).await;
        for (who, expected) in &refused {
            assert_eq!(status(site.sent_by(who, &line, body.clone())).await, *expected, "{who}: {line}");
        }
        assert_eq!(status(site.sent_by(allowed, &line, body.clone())).await, 202, "{line}");
        assert_eq!(site.settled_by(tool).await, [name]);

        // Only those who knew of the call learn what became of it.
        for (who, expected) in [(allowed, 409), (ADA, 409), ("acme/lin", 404), ("acme/lin/clerk", 404)] {
            assert_eq!(status(site.sent_by(who, &line, body.clone())).await, expected, "{who}: {line}");
        }
    }
}

#[tokio::test]
async fn only_the_operator_speaks_for_another() {
    let site = desk().await;
    let (line, _) = site.waiting_on("refund").await;
    let for_maria = json!({ "approved": true, "by": "maria" });
    assert_eq!(status(site.sent_by(ADMIN, &line, for_maria.clone())).await, 403);
    assert_eq!(status(site.sent_by(OPERATOR, &format!("{line}?tenant=acme"), for_maria)).await, 202);
    assert_eq!(site.settled_by("refund").await, ["maria"]);

    for (tool, who, name) in [("gated", OPERATOR, "operator"), ("question", ADMIN, "bo")] {
        let (line, body) = site.waiting_on(tool).await;
        assert_eq!(status(site.sent_by(who, &format!("{line}?tenant=acme"), body)).await, 202);
        assert_eq!(site.settled_by(tool).await, [name]);
    }
    for line in ["POST /api/sessions/s/runs", "POST /api/agents/clerk/main/messages"] {
        assert_eq!(status(site.sent_by(ADA, line, json!({ "input": "Hello.", "user": "lin" }))).await, 403);
    }
}

#[tokio::test]
async fn an_approver_finds_and_reads_a_session_only_while_it_waits_for_them() {
    let site = desk().await;
    let (line, body) = site.waiting_on("refund").await;
    for session in 0..120 {
        site.runtime
            .for_tenant("acme")
            .agent("clerk")
            .unwrap()
            .session(session.to_string())
            .run("gated")
            .await
            .unwrap_err();
    }
    site.say(MANAGER, "own", "question").await;

    let first = site.read(MANAGER, "/api/sessions?pending=true&limit=1").await;
    let second = format!("/api/sessions?pending=true&limit=1&after={}", first["next"].as_str().unwrap());
    let second = site.read(MANAGER, &second).await;
    let [own, other] =
        [&first, &second].map(|page| json!([page["sessions"][0]["session"], page["sessions"][0]["title"]]));
    assert_eq!((own, other, &second["next"]), (json!(["own", "question"]), json!(["refund", ""]), &Value::Null));
    assert_eq!(site.column(MANAGER, "/api/sessions", "session").await, json!(["own"]));
    assert_eq!(site.read(MANAGER, "/api/sessions/refund").await["pending"][0]["tool"], "refund");

    answer(site.sent_by(MANAGER, &line, body)).await;
    site.settled().await;
    assert_eq!(site.status_of(MANAGER, "GET /api/sessions/refund").await, 404);
}

#[tokio::test]
async fn an_admin_works_in_any_session_of_the_tenant_and_takes_none_over() {
    let site = desk().await;
    site.say(ADA, "s1", "Hello.").await;
    site.runtime.for_tenant("acme").agent("clerk").unwrap().session("s2").run("Hello.").user("lin").await.unwrap();
    for session in ["s1", "s2", "s3"] {
        site.say(ADMIN, session, "From support.").await;
    }
    site.say("acme/cy/admin", "s3", "From another admin.").await;
    assert_eq!(site.column(ADMIN, "/api/sessions", "user").await, json!(["bo", "lin", "ada"]));
    assert_eq!(site.read(ADA, "/api/sessions/s1").await["output"], "Hello. From support.");

    answer(site.sent_by(ADA, "POST /api/agents/clerk/main/messages", json!({ "input": "Mine." }))).await;
    site.settled().await;
    assert_eq!(site.read(ADMIN, "/api/agents/clerk/main?user=ada").await["output"], "Mine.");
    assert_eq!(site.status_of(ADMIN, "GET /api/agents/clerk/main").await, 404);
    assert_eq!(site.status_of("acme/lin", "GET /api/agents/clerk/main?user=ada").await, 403);

    let erased = answer(site.sent_by(ADMIN, "DELETE /api/users/cy", Value::Null)).await;
    assert_eq!(erased["removed"], json!({ "sessions": 1 }), "their words in another's session go too");
}

#[tokio::test]
async fn the_operator_lists_every_tenant_and_names_one_to_work_in() {
    let site = desk().await;
    for who in [ADA, "acme/lin", "globex/ada", "/ada"] {
        site.say(who, who.rsplit('/').next().unwrap(), who).await;
    }
    for (query, tenants) in [
        ("", json!(["", "globex", "acme", "acme"])),
        ("tenant=", json!([""])),
        ("tenant=acme&user=lin&agent=clerk&from=2020-01-01", json!(["acme"])),
        ("user=ada&to=2020-01-01T00:00:00Z", json!([])),
    ] {
        assert_eq!(site.column(OPERATOR, &format!("/api/sessions?{query}"), "tenant").await, tenants, "{query}");
    }
    let next = site.read(OPERATOR, "/api/sessions?limit=2").await["next"].take();
    let rest = format!("/api/sessions?after={}", next.as_str().unwrap());
    assert_eq!(site.column(OPERATOR, &rest, "session").await, json!(["lin", "ada"]));
    assert_eq!(site.read(OPERATOR, "/api/sessions/ada").await["output"], "/ada");
    assert_eq!(site.read(OPERATOR, "/api/sessions/ada?tenant=globex").await["output"], "globex/ada");
    assert_eq!(site.status_of(OPERATOR, "GET /api/sessions?tenant=%1F").await, 400);
}

#[tokio::test]
async fn usage_is_shown_within_reach_and_outlives_an_erased_user() {
    let site = desk().await;
    for (who, session) in [(ADA, "a"), (ADA, "b"), ("acme/lin", "c"), ("globex/ada", "a")] {
        site.say(who, session, "Hello.").await;
    }
    let erased = answer(site.sent_by(ADMIN, "DELETE /api/users/ada", Value::Null)).await;
    assert_eq!(
        erased,
        json!({ "removed": { "sessions": 2 }, "remaining": [{ "kind": "ledger" }, { "kind": "copies" }] })
    );
    assert_eq!(site.column(OPERATOR, "/api/sessions", "tenant").await, json!(["globex", "acme"]));

    for (who, query, expected) in [
        (OPERATOR, "", json!([["acme", null, 3], ["globex", null, 1]])),
        (OPERATOR, "by=user&user=ada", json!([["ada", "acme", 2], ["ada", "globex", 1]])),
        (OPERATOR, "to=2020-01-01", json!([])),
        (ADMIN, "by=agent&from=2020-01-01", json!([["clerk", null, 3]])),
        (ADA, "by=tenant", json!([["acme", null, 2]])),
        (ADA, "user=lin", json!([])),
    ] {
        let table = site.read(who, &format!("/api/usage?{query}")).await;
        let rows = table["rows"].as_array().unwrap().iter();
        let rows = rows.map(|row| json!([row["key"], row["tenant"], row["usage"]["llm_calls"]]));
        assert_eq!(rows.collect::<Value>(), expected, "{who}: {query}");
    }
    let day = site.column("acme/lin", "/api/usage?by=day", "key").await[0].as_str().unwrap().to_owned();
    assert!(greenroom::Timestamp::parse_bound(&day).is_ok() && day.len() == 10, "{day}");
}

#[tokio::test]
async fn input_past_a_budget_gets_429_on_every_route() {
    let site = desk_with(|runtime| runtime.budget(Budget::per_user(DAY).model_calls(1)), |server| server).await;
    site.say(ADA, "s1", "Hello.").await;
    for (line, field) in [
        ("POST /api/sessions/s2/runs", "input"),
        ("POST /api/agents/clerk/main/messages", "input"),
        ("POST /api/chat/stream", "message"),
    ] {
        let response = site.sent_by(ADA, line, json!({ field: "More." })).send().await.unwrap();
        let wait: u64 = response.headers()["retry-after"].to_str().unwrap().parse().unwrap();
        assert!(response.status() == 429 && wait <= 3601, "{line}");
        assert!(response.text().await.unwrap().contains("the user has reached the budget of 1 model calls"));
    }
    site.say("acme/lin", "s3", "Hello.").await;
}

#[tokio::test]
async fn an_owner_sends_only_the_signals_that_the_server_lists() {
    let site = desk_with(|runtime| runtime, |server| server.owner_signal("nudge")).await;
    site.say(ADA, "s1", "Hello.").await;
    for (who, name, expected) in
        [(ADA, "paid", 403), (ADA, "nudge", 202), ("acme/lin", "nudge", 404), (ADMIN, "paid", 202)]
    {
        assert_eq!(site.status_of(who, &format!("POST /api/sessions/s1/signals/{name}")).await, expected, "{who}");
    }
}

#[tokio::test]
async fn callers_share_no_chat_no_idempotency_key_and_no_skill_switch() {
    let skills = Skills::new();
    skills.add(Skill::new("terse", "Few words.", "Be brief.")).unwrap();
    let site = desk_with(|runtime| runtime, |server| server.skills(skills)).await;
    site.runtime.spawn(Agent::new("board", recorder()).shared()).await.unwrap();
    let cookie = format!("session_id={}", "7".repeat(32));
    let mut runs = Vec::new();
    for who in [ADA, "acme/lin"] {
        let chat = site.sent_by(who, "POST /api/chat/stream", json!({ "message": who })).header("cookie", &cookie);
        Stream::open(chat).await.until("done").await;
        let history = answer(site.sent_by(who, "GET /api/chat/history", Value::Null).header("cookie", &cookie)).await;
        assert_eq!(history["messages"][1]["content"], who);

        let message = site.sent_by(who, "POST /api/agents/board/main/messages", json!({ "input": who }));
        runs.push(answer(message.header("idempotency-key", "1")).await["run_id"].clone());
    }
    assert_ne!(runs[0], runs[1]);

    answer(site.sent_by(ADMIN, "POST /api/skills/terse/activate", Value::Null)).await;
    for (who, active) in [(ADA, json!(["terse"])), ("globex/ada", json!([]))] {
        assert_eq!(site.read(who, "/api/agent/status").await["skills"]["active"], active);
    }
}

#[tokio::test]
async fn a_faulty_authenticator_lets_nobody_in() {
    let authenticate = async |request: axum::http::request::Parts| match request.uri.query().unwrap() {
        "nameless" => Ok(Caller::default().tenant("acme")),
        "banned" => Err(AuthError::Forbidden("this account is closed".to_owned())),
        _ => Err(AuthError::unavailable("db.internal refused the connection")),
    };
    let site = Site::with(MemoryStore::new(), clerk(), |server| server.authenticate(authenticate)).await;
    for (query, expected) in [("nameless", 401), ("banned", 403), ("outage", 503)] {
        let (status, text) = refusal(site.get(&format!("/api/sessions?{query}"))).await;
        assert!(status == expected && !text.contains("db.internal"), "{status} {text}");
    }
}

#[tokio::test]
async fn a_server_on_one_tenants_runtime_serves_no_other() {
    let runtime = Runtime::new(MemoryStore::new()).for_tenant("acme");
    let server = Server::new(runtime.clone(), runtime.spawn(clerk()).await.unwrap()).authenticate(by_header);
    let site = Site::serving(runtime, server.router()).await;
    for (who, expected) in [(ADA, 200), ("globex/ada", 403), ("/ada", 403)] {
        assert_eq!(site.status_of(who, "GET /api/sessions").await, expected, "{who}");
    }
}

#[tokio::test]
async fn a_stream_ends_once_its_caller_is_signed_out() {
    let is_signed_in = Arc::new(AtomicBool::new(true));
    let flag = is_signed_in.clone();
    let authenticate = move |_| {
        let caller = flag.load(Ordering::SeqCst).then(|| Caller::new("ada"));
        std::future::ready(caller.ok_or(AuthError::unauthorized("signed out")))
    };
    let site = Site::with(MemoryStore::new(), clerk(), |server| server.authenticate(authenticate)).await;
    let skip_a_minute = async || {
        tokio::time::pause();
        tokio::time::advance(MINUTE).await;
        tokio::time::resume();
    };
    site.say(ADA, "s1", "Hello.").await;
    let mut events = Stream::open(site.get("/api/sessions/s1/events").timeout(DAY)).await;
    events.until("run_finished").await;

    skip_a_minute().await;
    site.say(ADA, "s1", "Still here.").await;
    events.until("run_finished").await;

    is_signed_in.store(false, Ordering::SeqCst);
    skip_a_minute().await;
    while events.next().await.is_some() {}
}

#[tokio::test]
async fn only_a_listed_origin_can_use_a_browsers_credentials() {
    let site = desk_with(|runtime| runtime, |server| server.cors_origin("https://APP.test:443/").unwrap()).await;
    let allowed = |response: &reqwest::Response| response.headers().get("access-control-allow-origin").cloned();
    for (origin, preflight, request, is_listed) in [
        ("https://app.test", 204, 202, true),
        ("https://app.test.other.test", 403, 403, false),
        ("null", 403, 403, false),
    ] {
        let asked = site.request(reqwest::Method::OPTIONS, "/api/sessions/s1/runs").header("origin", origin);
        let asked = asked.header("access-control-request-method", "POST").send().await.unwrap();
        let run = site.sent_by(ADA, "POST /api/sessions/s1/runs", json!({ "input": "Hello." }));
        let run = run.header("origin", origin).send().await.unwrap();
        assert_eq!([asked.status(), run.status()].map(u16::from), [preflight, request], "{origin}");
        assert!([asked, run].iter().all(|response| allowed(response).is_some_and(|it| it == origin) == is_listed));
    }
    let refused = site.get("/api/sessions").header("origin", "https://app.test").send().await.unwrap();
    assert!(refused.status() == 401 && allowed(&refused).is_some() && refused.headers()["vary"] == "Origin");
    assert_eq!(status(site.sent_by(ADA, "GET /api/sessions", Value::Null).header("origin", &site.url)).await, 200);

    let closed = desk().await;
    let response = closed.sent_by(OPERATOR, "GET /api/sessions", Value::Null).header("origin", "https://app.test");
    assert_eq!(allowed(&response.send().await.unwrap()), None);
    for text in ["*", "https://*.app.test", "app.test", "https://app.test/page", "null"] {
        let server = Server::new(closed.runtime.clone(), closed.runtime.agent("clerk").unwrap());
        assert!(matches!(server.cors_origin(text), Err(ServeError::InvalidOrigin(_))), "{text}");
    }
}

#[tokio::test]
async fn callers_can_be_kept_from_the_agents_behind_the_lead() {
    let site = desk_with(|runtime| runtime, |server| server.caller_agents(["billing"])).await;
    site.runtime.spawn(Agent::new("billing", recorder())).await.unwrap();
    site.runtime.spawn(Agent::new("backend", recorder())).await.unwrap();
    let instance = site.runtime.for_tenant("acme").agent("backend").unwrap().instance("main").for_user("ada");
    instance.ask("From the lead.").await.unwrap();
    assert_eq!(site.column(ADA, "/api/agents", "name").await, json!(["billing", "clerk"]));

    let (named, plain) = (json!({ "input": "Hello.", "agent": "backend" }), json!({ "input": "Hello." }));
    for (line, body, refused) in [
        ("POST /api/sessions/s1/runs".to_owned(), named, 400),
        ("PUT /api/schedules/daily".to_owned(), json!({ "input": "Hello.", "agent": "backend", "every": "1d" }), 400),
        ("POST /api/agents/backend/main/messages".to_owned(), plain.clone(), 404),
        (format!("POST /api/sessions/{}/runs", instance.session().id()), plain, 404),
    ] {
        assert_eq!(status(site.sent_by(ADA, &line, body.clone())).await, refused, "{line}");
        answer(site.sent_by(ADMIN, &line, body)).await;
    }
    site.say(ADA, "s2", "Hello.").await;
}

#[tokio::test]
async fn one_caller_cannot_take_every_stream() {
    let site = desk().await;
    site.say(ADA, "s1", "Hello.").await;
    let mut streams = Vec::new();
    for _ in 0..100 {
        streams.push(Stream::open(site.sent_by(ADA, "GET /api/sessions/s1/events", Value::Null)).await);
    }
    for (who, expected) in [(ADA, 429), ("acme/lin", 200), ("globex/ada", 200)] {
        assert_eq!(site.status_of(who, "GET /api/events").await, expected, "{who}");
    }
    assert_eq!(site.status_of(ADA, "DELETE /api/sessions/s1").await, 200);
    while streams[0].next().await.is_some() {}
    assert_eq!(site.status_of(ADA, "GET /api/events").await, 200);
}
