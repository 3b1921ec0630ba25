//! Recordings of sessions, and checking today's agents against them.
//!
//! A replay folds the recorded journal, and at each recorded decision asks today's definitions what they would do.
//! Replies, results, retrieved context, summaries, approvals and the verdicts of guardrails come from the recording.
//! So no model is called, and no tool body, code step, guardrail or hook runs. Toolsets are asked what they offer,
//! for which an MCP server is started and lists its tools.

mod body;
mod difference;
mod excerpt;
mod player;
mod recording;
mod stand_in;
mod turn;

pub use difference::Difference;
pub use recording::{Recording, RecordingError};
