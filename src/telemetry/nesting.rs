//! Nesting the host's spans under those of the journal.

use opentelemetry::Context;
use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::trace::noop::NoopTracer;
use opentelemetry::trace::{SpanBuilder, Tracer};
use opentelemetry_sdk::trace::SdkTracer;

use super::{CALL_SPAN, TURN_SPAN};

/// A tracer under which the live span of a call or turn only lends its ids: the journal's span is the one exported.
pub(super) struct NestingTracer {
    exported: BoxedTracer,
    noop: BoxedTracer,
}

impl NestingTracer {
    pub(super) fn new(tracer: SdkTracer) -> Self {
        Self { exported: BoxedTracer::new(Box::new(tracer)), noop: BoxedTracer::new(Box::new(NoopTracer::new())) }
    }
}

impl Tracer for NestingTracer {
    type Span = BoxedSpan;

    fn build_with_context(&self, builder: SpanBuilder, parent: &Context) -> BoxedSpan {
        let tracer = if [CALL_SPAN, TURN_SPAN].contains(&&*builder.name) { &self.noop } else { &self.exported };
        tracer.build_with_context(builder, parent)
    }
}
