//! The names of the live spans.

pub(super) const CALL_SPAN: &str = "greenroom.call";
pub(super) const TURN_SPAN: &str = "greenroom.turn";
