//! Judging an answer: guardrails, its schema and its citations.

use serde_json::Value;

use super::Turns;
use super::turns::output_schema;
use crate::agent::AgentScope;
use crate::guardrail::check_all;
use crate::journal::RunRequest;
use crate::machine::{TurnOrder, Verdict};
use crate::text::answer_text;
use crate::tool::Schema;
use crate::types::citation::citations;
use crate::util::json_depth::check_nesting;
use crate::util::json_in_text::{candidates, unfenced};
use crate::{Failure, FailureKind, Part, RunContext};

/// How often one run's answer is sent back.
pub(super) const MOST_CORRECTIONS: u32 = 2;
const WITHHELD: &str = "[A guardrail withheld this text.]";

impl Turns {
    /// The verdict on a reply without calls. An empty one is left with no parts.
    pub(super) async fn judge_answer(&self, parts: &mut Vec<Part>, order: &TurnOrder) -> Verdict {
        let (said, text) = (Part::text_of(parts), Part::answer_of(parts));
        let checked = if text.trim().is_empty() {
            parts.clear();
            Err("The reply was empty.".to_owned())
        } else if let Err(failure) = guard(&self.scope, &self.context, &said).await {
            return Verdict::Fail(failure);
        } else {
            self.check(text, &order.sources)
        };
        checked.map_or_else(|problem| sent_back(order, &problem, "Answer again."), Verdict::Answer)
    }

    fn check(&self, text: String, sources: &[usize]) -> Result<Value, String> {
        if let Some(schema) = &self.schema {
            return read_json(&text, schema);
        }
        let cites = !sources.is_empty() || self.scope.definition().context.iter().any(|source| source.is_cited());
        let cited = if cites { citations(&text, sources) } else { Vec::new() };
        match cited.into_iter().flat_map(|citation| citation.numbers).find(|n| sources.binary_search(n).is_err()) {
            Some(n) => {
                Err(format!("The answer cites [{n}], but there is no such passage. Cite only those you were given."))
            }
            None => Ok(Value::String(text)),
        }
    }
}

/// The verdict on a reply that has `problem`: the model is told what to do, unless it has been told too often.
pub(super) fn sent_back(order: &TurnOrder, problem: &str, remedy: &str) -> Verdict {
    if order.corrections < MOST_CORRECTIONS {
        return Verdict::Correct(format!("{problem} {remedy}"));
    }
    let message = format!("no usable answer after {} tries. {problem}", order.corrections + 1);
    Verdict::Fail(Failure::new(FailureKind::InvalidOutput, message))
}

/// Checks what a workflow returned. There is no model to send it back to.
pub(crate) async fn judge_final_answer(
    scope: &AgentScope,
    request: &RunRequest,
    run: &RunContext,
    answer: Value,
) -> Result<Value, Failure> {
    check_nesting(&answer).map_err(|rule| Failure::new(FailureKind::InvalidOutput, rule))?;
    let text = answer_text(&answer);
    guard(scope, run, &text).await?;
    match output_schema(scope, request)? {
        Some(schema) if schema.check(&answer).is_err() => {
            read_json(&text, &schema).map_err(|problem| Failure::new(FailureKind::InvalidOutput, problem))
        }
        _ => Ok(answer),
    }
}

/// Puts a note in place of the text beside a reply's calls, if a guardrail blocks it. The calls are judged apart.
pub(super) async fn withhold_if_blocked(scope: &AgentScope, run: &RunContext, parts: &mut Vec<Part>) {
    if passes(scope, run, &Part::text_of(parts)).await {
        return;
    }
    let mut is_first = true;
    // The first part stays, since some providers want it back beside its reasoning.
    parts.retain_mut(|part| {
        let Part::Text { text, .. } = part else { return true };
        *text = WITHHELD.into();
        std::mem::take(&mut is_first)
    });
}

/// Whether `text` may be stored and shown.
pub(super) async fn passes(scope: &AgentScope, run: &RunContext, text: &str) -> bool {
    text.trim().is_empty() || guard(scope, run, text).await.is_ok()
}

async fn guard(scope: &AgentScope, run: &RunContext, text: &str) -> Result<(), Failure> {
    let blocked = |reason| Failure::new(FailureKind::Guardrail, format!("a guardrail blocked the answer: {reason}"));
    // What a worker or a step says is stored and shown at once, so the guardrails of all above it must judge it now.
    for agent in scope.chain() {
        check_all(&agent.output_guardrails, text, run).await.map_err(blocked)?;
    }
    Ok(())
}

/// The JSON answer in `text`. Models put it in fences and prose, however they are told not to.
///
/// The last word counts: if that is wrong, an earlier draft that happens to match is not taken in its place.
fn read_json(text: &str, schema: &Schema) -> Result<Value, String> {
    let last_fence = text.rsplit("```").nth(1).map(|inside| inside.trim_start_matches("json"));
    let is_scalar = |value: &Value| !value.is_object() && !value.is_array() && schema.allows_type_of(value);
    let whole = serde_json::from_str(unfenced(text)).ok();
    let answer = match whole.or_else(|| serde_json::from_str(last_fence?).ok().filter(is_scalar)) {
        Some(answer) => answer,
        None => last_in_prose(text, schema)?,
    };
    let checked = check_nesting(&answer).and_then(|()| schema.check(&answer));
    checked.map(|()| answer).map_err(|problem| format!("The answer does not match the schema: {problem}."))
}

fn last_in_prose(text: &str, schema: &Schema) -> Result<Value, String> {
    let mut found = candidates(text);
    // Numbers in a sentence are a citation or an interval, unless the answer could be such a list.
    found.retain(|candidate| {
        !candidate.is_doubtful || serde_json::from_str(&candidate.json).is_ok_and(|list| schema.check(&list).is_ok())
    });
    match &found[..] {
        [] => Err("The answer is not JSON.".to_owned()),
        [.., before, last] if last.is_doubtful && before.json != last.json => {
            Err("It is not clear which JSON is the answer. Give the JSON alone.".to_owned())
        }
        [.., last] => {
            serde_json::from_str(&last.json).map_err(|error| format!("The answer is not valid JSON ({error})."))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_found_in_fences_and_prose_but_not_inside_other_json() {
        let schema = Schema::compile(&json!({ "type": "object", "required": ["ok"] })).unwrap();
        for text in ["{\"ok\":1}", "```json\n{\"ok\":1}\n```", "See [1] and {this}: {\"ok\":1}. Done."] {
            assert_eq!(read_json(text, &schema), Ok(json!({ "ok": 1 })), "{text}");
        }
        for text in ["So: {\"inner\": {\"ok\":1}}", "{\"inner\": {\"ok\":1}", "none"] {
            assert!(read_json(text, &schema).is_err(), "{text}");
        }
    }

    #[test]
    fn the_last_word_counts_even_when_it_is_wrong() {
        let total =
            json!({ "type": "object", "properties": { "total": { "type": "integer" } }, "required": ["total"] });
        let total = Schema::compile(&total).unwrap();
        let draft =
            format!("First: {{\"total\": 0}}. {} No, for x in [0, 1) that's wrong.\n", "See [1] {a}. ".repeat(50));
        for last in [
            "{\"total\": 120}",
            "```json\n{\"total\": 120,}\n```\nAs [2] says.",
            "{\"tot\": ..\n```\n{total: 120}\n```",
        ] {
            assert_eq!(read_json(&format!("{draft}{last}"), &total), Ok(json!({ "total": 120 })), "{last}");
        }
        for last in
            ["{\"total\": \"many\"}", "{\"sum\": 120}", "{\"total\": 12", "{\"total\": 3 * 40}", "[{\"total\": 120}]"]
        {
            assert!(read_json(&format!("{draft}{last}"), &total).is_err(), "{last}");
        }
    }

    #[test]
    fn a_list_of_numbers_is_not_mistaken_for_a_citation_or_the_reverse() {
        let numbers =
            Schema::compile(&json!({ "type": ["array", "integer"], "items": { "type": "integer" } })).unwrap();
        for text in ["They are [3, 4].", "By [1] and [2]:\n[3, 4]", "[0]\nNo:\n```json\n[3, 4]\n```"] {
            assert_eq!(read_json(text, &numbers), Ok(json!([3, 4])), "{text}");
        }
        assert!(read_json("They are [3, 4], see [1].", &numbers).unwrap_err().contains("not clear"));
        assert_eq!(read_json("By [1] it is\n```json\n7\n```", &numbers), Ok(json!(7)));
    }
}
