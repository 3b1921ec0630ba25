//! The work of one turn: what the model is offered, the request, and the verdict on its reply.
//!
//! This is where user code runs. What it finds goes to the machine as an [`Input`](crate::machine::Input).

mod answer;
mod clearance;
mod compaction;
mod control;
mod interception;
mod planning;
mod prepare;
mod request;
mod sizer;
mod tool_table;
mod turns;

pub(crate) use answer::judge_final_answer;
pub(crate) use clearance::{approval_again, check_changed_arguments};
pub(crate) use prepare::{check_input, guard_input, prepare};
pub(crate) use tool_table::{all_tools, find_parked_tool, find_tool};
pub(crate) use turns::Turns;
