//! Plain data that every other module uses.

pub(crate) mod arguments;
pub(crate) mod budget;
pub(crate) mod caller;
pub(crate) mod citation;
pub(crate) mod conversation;
pub(crate) mod id;
pub(crate) mod limits;
pub(crate) mod media;
pub(crate) mod message;
pub(crate) mod outcome;
pub(crate) mod pending;
pub(crate) mod report;
pub(crate) mod restart_policy;
pub(crate) mod retry;
pub(crate) mod run_event;
pub(crate) mod schedule;
pub(crate) mod secret;
pub(crate) mod session_id;
pub(crate) mod settings;
pub(crate) mod time;
pub(crate) mod usage;
