//! Ids that are derived from a place in a run. They are part of the stored format, since every reader derives them anew.

use crate::{CallId, RunId, SpanId, TraceId};

/// An id that depends only on its place in a run, so that the machine needs no randomness. Never zero.
pub(crate) fn derive_id(run: RunId, position: u64, slot: u64) -> u64 {
    let scramble = |mut x: u64| {
        x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ (x >> 31)
    };
    scramble(scramble(run.0.wrapping_add(scramble(position))).wrapping_add(slot)).max(1)
}

/// The trace of a run that begins an exchange with no caller to give it one.
pub(crate) fn trace_of(run: RunId) -> TraceId {
    TraceId(u128::from(derive_id(run, 0, 1)) << 64 | u128::from(derive_id(run, 0, 2)))
}

/// The span of a call or step of `run`.
pub(crate) fn call_span(run: RunId, call: CallId) -> SpanId {
    SpanId(derive_id(run, call.position, u64::from(call.index) + 1))
}
