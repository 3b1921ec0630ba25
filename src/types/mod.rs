//! Plain data that every other module uses.

pub(crate) mod arguments;
pub(crate) mod citation;
pub(crate) mod id;
pub(crate) mod limits;
pub(crate) mod media;
pub(crate) mod message;
pub(crate) mod outcome;
pub(crate) mod report;
pub(crate) mod restart_policy;
pub(crate) mod secret;
pub(crate) mod usage;
