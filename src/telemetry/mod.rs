//! Spans and metrics, made from journal entries.

use crate::TraceParent;

/// The host's current span, which a new run joins.
pub(crate) fn current_parent() -> Option<TraceParent> {
    None
}

/// The live span in which a tool's body runs, so that its own spans nest under `call`.
pub(crate) fn call_span(tool: &str, call: TraceParent) -> tracing::Span {
    tracing::info_span!(parent: None, "execute_tool", tool, trace_id = %call.trace, span_id = %call.span)
}

/// The live span in which a model request runs.
pub(crate) fn turn_span(model: &str, turn: TraceParent) -> tracing::Span {
    tracing::info_span!(parent: None, "chat", model, trace_id = %turn.trace, span_id = %turn.span)
}
