//! Giving OpenTelemetry the journal's ids, and taking the host's.

use std::cell::Cell;
use std::sync::LazyLock;

use opentelemetry::Context;
use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::trace::noop::NoopTracer;
use opentelemetry::trace::{self as otel, SpanBuilder, SpanContext, TraceContextExt, TraceFlags, Tracer};
use opentelemetry_sdk::trace::{Config, IdGenerator, RandomIdGenerator, SamplingDecision, SdkTracer};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::span_names::{CALL_SPAN, TURN_SPAN};
use crate::{SpanId, TraceId, TraceParent};

thread_local! {
    /// The ids of the span that this thread is about to start. The SDK takes ids only from a generator.
    static NEXT_IDS: Cell<Option<TraceParent>> = const { Cell::new(None) };
}

/// The host's current span, which a new run joins.
pub(crate) fn current_parent() -> Option<TraceParent> {
    let ids_of = |context: &Context| {
        let span = context.span();
        let ids = Some(span.span_context()).filter(|ids| ids.is_valid())?;
        let trace = TraceId(u128::from_be_bytes(ids.trace_id().to_bytes()));
        Some(TraceParent { trace, span: SpanId(u64::from_be_bytes(ids.span_id().to_bytes())) })
    };
    let span = tracing::Span::current();
    let of_span = if span.is_none() { None } else { ids_of(&span.context()) };
    of_span.or_else(|| Context::map_current(ids_of))
}

pub(super) fn with_parent(parent: TraceParent, span: tracing::Span) -> tracing::Span {
    if !span.is_disabled() {
        // This fails when the subscriber has no OpenTelemetry layer, and then there is nothing to nest.
        let _ = span.set_parent(context_of(parent));
    }
    span
}

pub(super) fn context_of(TraceParent { trace, span }: TraceParent) -> Context {
    let flags = TraceFlags::default().with_sampled(is_sampled(trace));
    let ids = SpanContext::new(trace.0.into(), span.0.into(), flags, false, otel::TraceState::NONE);
    Context::new().with_remote_span_context(ids)
}

/// What `OTEL_TRACES_SAMPLER` makes of a trace. It goes by the id alone, so all processes keep or drop the same runs.
fn is_sampled(trace: TraceId) -> bool {
    static FROM_ENV: LazyLock<Config> = LazyLock::new(Config::default);
    let result = FROM_ENV.sampler.should_sample(None, trace.0.into(), "", &otel::SpanKind::Internal, &[], &[]);
    result.decision == SamplingDecision::RecordAndSample
}

/// Runs `start`, which starts one span, so that the span has these ids.
pub(super) fn with_ids<T>(ids: TraceParent, start: impl FnOnce() -> T) -> T {
    NEXT_IDS.set(Some(ids));
    let span = start();
    NEXT_IDS.set(None);
    span
}

/// The ids given to [`with_ids`], or else random ones.
#[derive(Debug, Default)]
pub(super) struct JournalIds(RandomIdGenerator);

impl IdGenerator for JournalIds {
    fn new_trace_id(&self) -> otel::TraceId {
        NEXT_IDS.get().map_or_else(|| self.0.new_trace_id(), |ids| ids.trace.0.into())
    }

    fn new_span_id(&self) -> otel::SpanId {
        NEXT_IDS.get().map_or_else(|| self.0.new_span_id(), |ids| ids.span.0.into())
    }
}

/// A tracer under which the live span of a call or turn only lends its ids: the journal's span is the one exported.
pub(super) struct NestingTracer(pub(super) SdkTracer);

impl Tracer for NestingTracer {
    type Span = BoxedSpan;

    fn build_with_context(&self, builder: SpanBuilder, parent: &Context) -> BoxedSpan {
        let only_lends_ids = [CALL_SPAN, TURN_SPAN].contains(&&*builder.name);
        let tracer =
            BoxedTracer::new(if only_lends_ids { Box::new(NoopTracer::new()) } else { Box::new(self.0.clone()) });
        tracer.build_with_context(builder, parent)
    }
}
