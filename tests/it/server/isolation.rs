//! That no route lets anyone past their tenant, their sessions or their role. Both tests take the routes from the spec.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use greenroom::store::Head;
use greenroom::{Caller, SessionId};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use reqwest::RequestBuilder;
use serde_json::Value;

use super::client::status;
use super::desk::{OPERATOR, body_for, caller, desk, desk_with, filled};

/// A value for a path's parameter that leads as far into `head`'s session as any can.
fn parameter(name: &str, head: &Head) -> String {
    match name {
        "id" => head.session.to_string(),
        "run" => head.summary.run.map_or("1".to_owned(), |run| run.to_string()),
        "call" | "member" => head.summary.pending.first().map_or("3.0".to_owned(), |pending| pending.call.to_string()),
        "agent" => "clerk".to_owned(),
        _ => "1".to_owned(),
    }
}

#[tokio::test]
async fn every_route_is_closed_to_all_whom_it_does_not_name() {
    let site = desk().await;
    site.say("acme/ada", "s1", "refund").await;
    let (before, operations) = (site.settled().await, site.operations().await);
    let public: Vec<_> = operations.iter().filter(|(_, access)| access == "public").map(|(line, _)| line).collect();
    assert!(public == ["GET /health"] && operations.len() > 45, "{operations:#?}");

    for (operation, access) in operations.iter().filter(|(_, access)| access != "public") {
        let line = filled(operation, |name| parameter(name, &before[0]));
        let ask = |who| site.sent_by(who, &line, body_for(operation, "Hello."));
        let (method, path) = line.split_once(' ').unwrap();
        let bare = || site.request(method.parse().unwrap(), path);
        assert_eq!([status(bare()).await, status(bare().bearer_auth(&OPERATOR[1..])).await], [401; 2], "{line}");
        assert_eq!(
            status(site.sent_by("acme/bo/admin", &format!("{line}?tenant=globex"), Value::Null)).await,
            403,
            "{line}"
        );

        let is_of_session = operation.contains("/api/sessions/{id}");
        let is_list = ["/api/sessions", "/api/inbox", "/api/decisions", "/api/live"].contains(&path);
        assert_eq!(is_of_session, access == "owner" || access == "approver" && !is_list, "{line}");
        let (outsiders, expected): (&[_], _) = match access.as_str() {
            "operator" => (&["acme/ada", "acme/bo/admin", "/bo/admin"], 403),
            "admin" => (&["acme/ada", "acme/max/manager"], 403),
            "owner" => (&["acme/lin", "acme/lin/owner", "acme/max/manager"], 404),
            "approver" if is_of_session => (&["acme/lin", "acme/lin/owner", "acme/kim/approver"], 404),
            _ => (&[], 0),
        };
        // For the user of another tenant, this starts a session of their own.
        let is_new_run = operation == "POST /api/sessions/{id}/runs";
        let foreigners = ["globex/ada/admin/manager", "/ada/admin"].iter().filter(|_| is_of_session && !is_new_run);
        for who in outsiders.iter().chain(foreigners) {
            assert_eq!(status(ask(who)).await, expected, "{who}: {line}");
        }
    }
    assert_eq!(site.settled().await, before);
}

const TENANTS: [&str; 3] = ["", "acme", "globex"];
const USERS: [&str; 4] = ["ada", "lin", "max/manager", "bo/admin"];

/// Everything that a caller writes carries this.
fn mark(caller: &Caller) -> String {
    format!("<<{}/{}>>", caller.tenant, caller.user.as_deref().unwrap())
}

/// Those whose marks are in `text`, as tenant and user.
fn authors(text: &str) -> BTreeSet<(&str, &str)> {
    text.split("<<").skip(1).filter_map(|rest| rest.split_once(">>")?.0.split_once('/')).collect()
}

/// The status and the body, or as much of a stream as is there now.
async fn read(request: RequestBuilder) -> (u16, String) {
    let (mut response, mut body) = (request.send().await.unwrap(), Vec::new());
    let is_stream = response.headers().get("content-type").is_some_and(|kind| kind == "text/event-stream");
    let patience = Duration::from_millis(if is_stream { 25 } else { 60_000 });
    while let Ok(Ok(Some(chunk))) = tokio::time::timeout(patience, response.chunk()).await {
        body.extend(chunk);
    }
    (response.status().as_u16(), String::from_utf8_lossy(&body).into_owned())
}

/// Fails if `value` names another tenant or user than `who` may see. A manager may see the calls that wait for one.
fn check_fields(value: &mut Value, who: &Caller) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| check_fields(item, who)),
        Value::Object(fields) => {
            assert!(fields.get("tenant").is_none_or(|tenant| *tenant == *who.tenant), "{who:?} saw {fields:?}");
            let mut calls = fields.get("pending").and_then(Value::as_array).into_iter().flatten();
            if who.has_role("manager") && calls.any(|call| call["tool"] == "refund") {
                fields.retain(|name, _| name != "pending" && name != "user");
            }
            let held = fields.get("held").into_iter().chain(fields.get("held").and_then(|all| all.get(0)));
            if who.has_role("manager") && held.into_iter().any(|held| held["request"]["tool"] == "refund") {
                fields.retain(|name, _| name != "held" && name != "user");
            }
            let user = fields.get("user").and_then(Value::as_str).filter(|user| *user != "bo");
            assert!(who.has_role("admin") || user.is_none() || user == who.user.as_deref(), "{who:?} saw {fields:?}");
            fields.values_mut().for_each(|field| check_fields(field, who));
        }
        _ => {}
    }
}

#[tokio::test]
async fn random_requests_cross_no_tenant_and_no_owner() {
    let (mut served, mut kept_out) = (BTreeSet::new(), 0);
    for seed in 0..4 {
        let site = desk_with(|runtime| runtime, |server| server.owner_signal("1")).await;
        let (mut random, operations) = (StdRng::seed_from_u64(seed), site.operations().await);
        let starts = ("POST /api/sessions/{id}/runs".to_owned(), String::new());
        let mut heads = Vec::<Head>::new();
        for step in 0..500 {
            let name = format!("{}/{}", TENANTS.choose(&mut random).unwrap(), USERS.choose(&mut random).unwrap());
            let (who, is_start) = (caller(&name), heads.is_empty() || random.random_bool(0.15));
            let (operation, _) = if is_start { &starts } else { operations.choose(&mut random).unwrap() };
            // Mostly a session of their own tenant, where there is more to get wrong.
            let near: Vec<_> = heads.iter().filter(|head| *head.session.tenant() == *who.tenant).collect();
            let target =
                near.choose(&mut random).copied().filter(|_| random.random_bool(0.8)).or(heads.choose(&mut random));
            let line = filled(operation, |name| match target {
                _ if name == "id" && operation.contains("/users/") => {
                    ["ada", "lin"].choose(&mut random).unwrap().to_string()
                }
                Some(head) if !is_start || random.random_bool(0.3) => parameter(name, head),
                _ => format!("s{}", random.random_range(0..6)),
            });
            let query = ["", "", "?pending=true", "?user=ada", "?by=user", "?tenant=", "?tenant=acme"];
            let line = line + query.choose(&mut random).unwrap();
            let words = format!("{} {}", ["hello", "refund", "question"].choose(&mut random).unwrap(), mark(&who));
            let request = site.sent_by(&name, &line, body_for(operation, &words));
            let request = request.header("cookie", format!("session_id={}", "0".repeat(32)));
            let request = request.header("a2a-version", "1.0");
            let request = if random.random_bool(0.2) { request.header("idempotency-key", "k") } else { request };
            let (status, mut text) = read(request).await;
            let place = format!("seed {seed}, step {step}: {name} asked {line} and got {status} {text}");
            assert_ne!(status, 500, "{place}");

            if operation == "POST /api/live" && status == 200 {
                let events = text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
                text = Value::Array(events.collect()).to_string();
            }
            if let Ok(mut value) = serde_json::from_str::<Value>(&text) {
                check_fields(&mut value, &who);
                for key in value["rows"].as_array().into_iter().flatten().map(|row| row["key"].as_str().unwrap()) {
                    let is_user =
                        line.ends_with("by=user") && (who.has_role("admin") || Some(key) == who.user.as_deref());
                    assert!(is_user || *key == *who.tenant, "{place}");
                }
                text = value.to_string();
            }
            // An admin may write in anyone's session.
            let may_see = |user| who.has_role("admin") || user == "bo" || Some(user) == who.user.as_deref();
            assert!(
                authors(&text).into_iter().all(|(tenant, user)| *tenant == *who.tenant && may_see(user)),
                "{place}"
            );

            let is_decision = who.has_role("manager") && operation.contains("/approvals/");
            let may_change = |head: &Head| {
                let is_theirs_to_decide =
                    is_decision && head.summary.pending.iter().any(|call| &*call.tool == "refund");
                *head.session.tenant() == *who.tenant
                    && (who.has_role("admin") || head.user == who.user || is_theirs_to_decide)
            };
            let later = site.settled().await;
            let mut by_id: BTreeMap<&SessionId, _> = later.iter().map(|head| (&head.session, head)).collect();
            for head in &heads {
                let now = by_id.remove(&head.session);
                assert!(may_change(head) || now == Some(head), "{place}: it changed {head:?}");
                assert!(now.is_none_or(|now| now.user == head.user), "{place}: {head:?} has a new owner");
            }
            assert!(by_id.values().all(|new| may_change(new)), "{place}: it made {by_id:?}");
            kept_out += usize::from(status == 404 && target.is_some_and(|head| !may_change(head)));
            served.extend((status < 300).then(|| operation.clone()));
            heads = later;
        }
        for head in &heads {
            let journal = serde_json::to_string(&site.runtime.session(&head.session).entries().await.unwrap()).unwrap();
            let is_at_home = |(tenant, user)| {
                tenant == head.session.tenant() && ["bo", head.user.as_deref().unwrap()].contains(&user)
            };
            assert!(authors(&journal).into_iter().all(is_at_home), "seed {seed}: {head:?} holds {journal}");
        }
    }
    assert!(served.len() > 35 && kept_out > 200, "{kept_out} were kept out, and these were served: {served:#?}");
}
