//! Exports runs as OpenTelemetry traces and metrics.
//!
//! With the `otel` feature, make a `Telemetry` and give it to [`RuntimeBuilder::hook`](crate::RuntimeBuilder::hook).
//!
//! A run can outlast its process, which a live `tracing` span cannot. So each span is exported when its step ends, by
//! whichever process ends it, under the ids that the journal holds. The library installs no global subscriber.

#[cfg(feature = "otel")]
mod conventions;
#[cfg(feature = "otel")]
mod export;
#[cfg(feature = "otel")]
mod ids;
#[cfg(feature = "otel")]
mod metrics;
#[cfg(feature = "otel")]
mod recorder;
mod span_names;
#[cfg(all(test, feature = "otel"))]
mod tests;

#[cfg(feature = "otel")]
pub use export::{Telemetry, TelemetryError};
#[cfg(feature = "otel")]
pub(crate) use ids::current_parent;
#[cfg(feature = "otel")]
use ids::with_parent;
use span_names::{CALL_SPAN, TURN_SPAN};

use crate::TraceParent;

/// The live span in which a tool's body runs, so that its own spans nest under `call`.
pub(crate) fn call_span(tool: &str, call: TraceParent) -> tracing::Span {
    with_parent(call, tracing::info_span!(parent: None, CALL_SPAN, tool, trace_id = %call.trace, span_id = %call.span))
}

/// The live span in which a model request runs.
pub(crate) fn turn_span(model: &str, turn: TraceParent) -> tracing::Span {
    with_parent(turn, tracing::info_span!(parent: None, TURN_SPAN, model, trace_id = %turn.trace, span_id = %turn.span))
}

/// Without OpenTelemetry, the host's spans have no ids to join.
#[cfg(not(feature = "otel"))]
pub(crate) fn current_parent() -> Option<TraceParent> {
    None
}

#[cfg(not(feature = "otel"))]
fn with_parent(_: TraceParent, span: tracing::Span) -> tracing::Span {
    span
}
