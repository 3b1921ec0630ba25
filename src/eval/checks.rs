//! Grading a trial by every check that needs no model.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::{Case, TrialRun};
use crate::text::answer_text;
use crate::util::panic::contain_within;
use crate::view::{StepKind, StepStatus};
use crate::{Failure, FailureKind, Status};

const CHECK_TIMEOUT: Duration = Duration::from_secs(600);
const ANY_CALLS: &str = "...";

/// Why the trial fails, which is nothing if it passes. An error says why nobody can tell.
pub(super) async fn failures(case: &Case, run: &Arc<TrialRun>) -> Result<Vec<String>, String> {
    match (run.report.status, &run.report.error) {
        (Status::Completed, _) => {}
        (_, Some(failure)) if is_from_outside(failure, run) => return Err(format!("{}: {failure}", failure.kind)),
        (_, Some(failure)) => return Ok(vec![format!("the run failed ({}): {failure}", failure.kind)]),
        (_, None) => return why_cancelled(run).map(|why| vec![why]),
    }
    let mut failures = of_answer(case, run)?;
    failures.extend(of_calls(case, run));
    if let Some(most) = case.max_cost {
        let cost = run.usage.cost.ok_or("`max_cost` cannot be checked, since a model's price is unknown; state one")?;
        failures.extend((cost > most).then(|| format!("it cost ${}, over ${}", cost.as_usd(), most.as_usd())));
    }
    let too_long = case.max_time.filter(|most| run.time > *most);
    failures.extend(too_long.map(|most| format!("it took {:.1?}, over {most:?}", run.time)));
    for (name, check) in &case.checks {
        let holds = contain_within(CHECK_TIMEOUT, async { check(run.clone()).await }).await;
        let holds = holds.and_then(|found| found.map_err(|error| format!("failed: {error}")));
        if !holds.map_err(|why| format!("the check {name:?} {why}"))? {
            failures.push(format!("the check {name:?} does not hold"));
        }
    }
    Ok(failures)
}

/// An outage, or a tenant's budget, says nothing of the agent.
fn is_from_outside(failure: &Failure, run: &TrialRun) -> bool {
    let was_blocked = || run.trace.steps().iter().flat_map(|step| &step.interventions).any(|act| act.is_block());
    failure.kind.is_resumable() || (failure.kind == FailureKind::Limit && was_blocked())
}

fn why_cancelled(run: &TrialRun) -> Result<String, String> {
    let mut cut_short = run.trace.steps().iter().filter(|step| step.status == StepStatus::Cancelled);
    let wait = cut_short.rfind(|step| matches!(step.kind, StepKind::Wait | StepKind::Approval));
    match wait.and_then(|wait| Some((wait.kind, &run.trace.step(wait.parent?)?.name))) {
        Some((StepKind::Approval, name)) => Ok(format!("it waited for an approval of {name}, and was cancelled")),
        Some((_, name)) => Ok(format!("it waited at {name}, and was cancelled")),
        None => Err("someone cancelled it".to_owned()),
    }
}

fn of_answer(case: &Case, run: &TrialRun) -> Result<Vec<String>, String> {
    let (text, output) = (composed(&run.answer()), run.report.output.as_ref().unwrap_or(&Value::Null));
    let (text, json) = (text.trim(), as_json(output));
    let is_equal = |expected: &Value| match (expected, output) {
        (Value::String(expected), Value::String(_)) => composed(expected.trim()) == text,
        _ => is_same(&as_json(expected), &json),
    };
    let unequal = case.equals.iter().filter(|expected| !is_equal(expected));
    let mut failures = unequal.map(|expected| format!("the answer is not {:?}", answer_text(expected))).collect_vec();
    let missing = case.contains.iter().filter(|part| !text.contains(&composed(part)));
    failures.extend(missing.map(|part| format!("the answer does not contain {part:?}")));
    for (patterns, is_wanted, fault) in
        [(&case.matches, true, "does not match"), (&case.never_matches, false, "matches")]
    {
        for pattern in patterns {
            if Regex::new(&composed(pattern)).map_err(|error| error.to_string())?.is_match(text) != is_wanted {
                failures.push(format!("the answer {fault} /{pattern}/"));
            }
        }
    }
    failures.extend(case.fields.iter().flatten().filter_map(|(name, expected)| match json.get(name) {
        Some(found) if is_same(expected, found) => None,
        Some(found) => Some(format!("the field {name:?} is {found}, not {expected}")),
        None => Some(format!("the answer has no field {name:?}")),
    }));
    Ok(failures)
}

/// Some systems save an é as an e and an accent.
fn composed(text: &str) -> String {
    text.nfc().collect()
}

/// Text that holds JSON as that JSON, and any other value as it is.
fn as_json(value: &Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| value.clone())
}

/// Equality under which 12 is 12.0.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::String(a), Value::String(b)) => a.nfc().eq(b.nfc()),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}

fn of_calls(case: &Case, run: &TrialRun) -> Vec<String> {
    let made = run.calls.iter().map(|call| &*call.tool).collect_vec();
    let wrong = case.calls.iter().filter(|expected| !fits(expected, &made));
    let wrong = wrong.map(|expected| format!("the calls were [{}], not [{}]", made.join(", "), expected.join(", ")));
    let was_asked_for =
        |tool: &&String| run.trace.steps().iter().any(|step| step.kind == StepKind::Call && is_named(&step.name, tool));
    let forbidden = case.never_calls.iter().flatten().filter(was_asked_for);
    wrong.chain(forbidden.map(|tool| format!("it called {tool}"))).collect()
}

/// A spreadsheet capitalises what is typed, and `never_calls` would then always hold.
fn is_named(tool: &str, name: &str) -> bool {
    tool.eq_ignore_ascii_case(name.trim())
}

fn fits(expected: &[String], made: &[&str]) -> bool {
    // How many of the calls the names so far can stand for.
    let ends = expected.iter().fold(vec![0], |ends: Vec<usize>, name| match (name.as_str(), ends.first()) {
        (ANY_CALLS, Some(&least)) => (least..=made.len()).collect(),
        (name, _) => ends
            .iter()
            .filter(|&&end| made.get(end).is_some_and(|tool| is_named(tool, name)))
            .map(|end| end + 1)
            .collect(),
    });
    ends.contains(&made.len())
}
