//! What a parked MCP call keeps in the journal, from which any process can carry it on.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::open_calls::TICKET;
use super::question::Elicitation;
use crate::tool::ToolError;

const MOST_ROUNDS: u32 = 32;
const MOST_QUESTIONS: usize = 32;
const USUAL_POLL_MS: u64 = 1000;
const SHORTEST_POLL_MS: u64 = 100;
const LONGEST_POLL_MS: u64 = 3_600_000;
const LONGEST_BACKOFF_MS: u64 = 60_000;
/// How long a task that never expires is asked for while its server is away.
const LONGEST_ABSENCE_MS: u64 = 24 * 3_600_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RoundState {
    pub(super) origin: RoundOrigin,
    pub(super) rounds: u32,
    pub(super) request_state: Option<String>,
    /// The first is the one that the call waits for.
    pub(super) questions: VecDeque<Elicitation>,
    /// Those that the server has not had yet.
    pub(super) responses: Map<String, Value>,
    /// What the person has answered, where the server may ask it again.
    pub(super) answered: Vec<(Elicitation, Value)>,
    pub(super) task: Option<McpTask>,
}

/// What was called.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct RoundOrigin {
    /// The server's name for the tool. The read of a resource has none.
    pub(super) tool: Option<String>,
    pub(super) may_repeat: bool,
}

impl RoundOrigin {
    pub(super) fn of(stored: &Value) -> Option<Self> {
        RoundState::of(stored).map(|state| state.origin)
    }
}

impl RoundState {
    pub(super) fn of(stored: &Value) -> Option<Self> {
        Self::deserialize(stored.get("mcp")?).ok()
    }

    pub(super) fn stored(&self) -> Value {
        json!({ "mcp": self })
    }

    /// It has one while an older server keeps the call open.
    pub(super) fn ticket(&self) -> Option<&str> {
        self.request_state.as_deref().filter(|state| state.starts_with(TICKET))
    }

    /// Whether the server is at work on the call.
    pub(super) fn is_under_way(&self) -> bool {
        self.task.is_some() || self.ticket().is_some()
    }

    /// Takes the questions of a result or a task's status.
    pub(super) fn take_questions(&mut self, result: &Value) -> Result<(), ToolError> {
        let mut questions = Elicitation::all_of(result)?;
        if self.task.is_some() {
            // A task may go on showing a question for a while after its answer.
            questions.retain(|question| self.answered.iter().all(|(answered, _)| answered.key != question.key));
        }
        self.rounds += u32::from(self.task.is_none() || !questions.is_empty());
        if self.rounds > MOST_ROUNDS || questions.len() > MOST_QUESTIONS {
            return Err(ToolError::outcome_unknown("the server went on asking for input, and gave no result"));
        }
        self.questions = questions.into();
        Ok(())
    }

    /// Settles the first question.
    pub(super) fn respond(&mut self, response: Value) {
        let Some(question) = self.questions.pop_front() else { return };
        self.responses.insert(question.key.clone(), response.clone());
        if self.is_under_way() {
            self.answered.push((question, response));
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct McpTask {
    pub(super) id: String,
    poll_ms: u64,
    ttl_ms: Option<u64>,
    /// How long the server has not been reached.
    absent_ms: u64,
}

impl McpTask {
    pub(super) fn of(id: String, status: &Value) -> Self {
        let (ttl_ms, poll_ms) = (status["ttlMs"].as_u64(), status["pollIntervalMs"].as_u64().unwrap_or(USUAL_POLL_MS));
        let poll_ms = poll_ms.min(ttl_ms.map_or(u64::MAX, |ttl| ttl / 2)).clamp(SHORTEST_POLL_MS, LONGEST_POLL_MS);
        Self { id, poll_ms, ttl_ms, absent_ms: 0 }
    }

    /// The time until the next poll. It grows while the server is away.
    pub(super) fn pause(&self) -> Duration {
        Duration::from_millis(self.pause_ms())
    }

    fn pause_ms(&self) -> u64 {
        self.poll_ms.max((self.absent_ms / 2).min(LONGEST_BACKOFF_MS))
    }

    /// Notes a poll that got no status, and says whether the server may still have the task.
    pub(super) fn outlasts_absence(&mut self) -> bool {
        self.absent_ms += self.pause_ms();
        self.absent_ms <= self.ttl_ms.unwrap_or(LONGEST_ABSENCE_MS)
    }
}
