//! Checks that today's agents still do what a recorded session did.
//!
//! Save a session as a [`Recording`], and later [`replay`](Recording::replay) it against your agents. At each recorded
//! decision, the replay asks today's definitions what they would do, and it reports the first [`Difference`].
//!
//! Replies, results, retrieved context, summaries, approvals and the verdicts of guardrails come from the recording. So no
//! model is called, and no tool body, code step, guardrail or hook runs. Toolsets are asked what they offer, so an MCP
//! server is started and lists its tools.

mod body;
mod difference;
mod excerpt;
mod player;
mod recording;
mod stand_in;
mod turn;

pub use difference::Difference;
pub use recording::{Recording, RecordingError};
