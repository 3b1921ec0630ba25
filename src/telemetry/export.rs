//! The hook that a host adds to its runtime, and the exporters behind it.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use dashmap::DashMap;
use opentelemetry::InstrumentationScope;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{ExporterBuildError, MetricExporter, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::{MeterProviderBuilder, SdkMeterProvider};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, TracerProviderBuilder};
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

use super::conventions::{CAPTURE_VARIABLE, captures_content};
use super::ids::{JournalIds, NestingTracer};
use super::metrics::Metrics;
use super::recorder::{Recorder, SpanSink};
use crate::journal::Entry;
use crate::{Hook, SessionId};

/// Exports every run as one OpenTelemetry trace in the GenAI conventions, with token and duration metrics.
///
/// Give it to [`RuntimeBuilder::hook`](crate::RuntimeBuilder::hook). Exporting happens on other threads from a
/// bounded queue, so a collector that is slow or away costs spans, and never a run's time. Shutting the runtime down
/// sends what is queued.
#[derive(Clone, derive_more::Debug)]
#[debug("Telemetry {{ with_content: {with_content}, .. }}")]
pub struct Telemetry {
    shared: Arc<Exporter>,
    with_content: bool,
    flush_timeout: Duration,
}

struct Exporter {
    traces: SdkTracerProvider,
    meters: SdkMeterProvider,
    tracer: SdkTracer,
    metrics: Metrics,
    recorders: DashMap<Activation, Recorder>,
}

/// A session, and the task that drives it. Its next actor can start before the last has stopped.
type Activation = (SessionId, Option<tokio::task::Id>);

/// The `OTEL_*` variables cannot be used as they are.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TelemetryError {
    /// They ask for a protocol other than protobuf over HTTP.
    #[error("the OTLP protocol {0:?} is not supported; use http/protobuf, which collectors take on port 4318")]
    Protocol(String),
    /// An exporter could not be made from them.
    #[error("the OTEL_EXPORTER_OTLP variables cannot be used: {0}")]
    Exporter(#[from] ExporterBuildError),
}

impl Telemetry {
    /// Exports over OTLP as the standard `OTEL_*` variables say. It is `None` if they name no endpoint.
    pub fn from_env() -> Result<Option<Self>, TelemetryError> {
        let (wants_traces, wants_metrics) = (is_wanted("TRACES")?, is_wanted("METRICS")?);
        if !wants_traces && !wants_metrics {
            return Ok(None);
        }
        crate::util::http::prepare_tls();
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
        let resource = if is_named { Resource::builder() } else { Resource::builder().with_service_name("greenroom") };
        let resource = resource.build();
        let mut traces = SdkTracerProvider::builder().with_resource(resource.clone());
        if wants_traces {
            traces = traces.with_batch_exporter(SpanExporter::builder().with_http().build()?);
        }
        let mut metrics = SdkMeterProvider::builder().with_resource(resource);
        if wants_metrics {
            metrics = metrics.with_periodic_exporter(MetricExporter::builder().with_http().build()?);
        }
        let with_content = variable(CAPTURE_VARIABLE).is_some_and(|mode| captures_content(&mode));
        Ok(Some(Self::new(traces, metrics).content(with_content)))
    }

    /// Exports through providers of your own making. The id generator of `traces` is replaced.
    pub fn new(traces: TracerProviderBuilder, metrics: MeterProviderBuilder) -> Self {
        let (traces, meters) = (traces.with_id_generator(JournalIds::default()).build(), metrics.build());
        let scope = InstrumentationScope::builder("greenroom").with_version(env!("CARGO_PKG_VERSION")).build();
        let (tracer, metrics) =
            (traces.tracer_with_scope(scope.clone()), Metrics::new(&meters.meter_with_scope(scope)));
        let shared = Exporter { traces, meters, tracer, metrics, recorders: DashMap::new() };
        Self { shared: Arc::new(shared), with_content: false, flush_timeout: Duration::from_secs(2) }
    }

    /// Whether spans hold inputs, replies, arguments, results and error messages. By default they do not.
    #[must_use]
    pub fn content(self, with_content: bool) -> Self {
        Self { with_content, ..self }
    }

    /// A layer for your `tracing` subscriber that exports your own spans the same way. With it, a run joins the span
    /// that starts it, and a tool's spans nest right under its call.
    pub fn layer<S>(&self) -> impl Layer<S> + Send + Sync + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        tracing_opentelemetry::layer().with_tracer(NestingTracer(self.shared.tracer.clone()))
    }

    /// How long shutting down waits for the collector. The default is two seconds.
    #[must_use]
    pub fn flush_timeout(self, flush_timeout: Duration) -> Self {
        Self { flush_timeout, ..self }
    }

    fn take(&self, session: &SessionId, entry: &Entry, sink: Option<&SpanSink<'_>>) {
        self.shared.recorders.entry(activation(session)).or_default().take(entry, self.with_content, sink);
    }

    #[cfg(test)]
    pub(super) fn sessions_held(&self) -> usize {
        self.shared.recorders.len()
    }
}

impl Hook for Telemetry {
    fn observe(&self, session: &SessionId, entry: &Entry) {
        let sink = SpanSink { session, tracer: &self.shared.tracer, metrics: &self.shared.metrics };
        self.take(session, entry, Some(&sink));
    }

    fn recall(&self, session: &SessionId, entry: &Entry) {
        self.take(session, entry, None);
    }

    fn release(&self, session: &SessionId) {
        self.shared.recorders.remove(&activation(session));
    }

    fn flush(&self) {
        let results = self.shared.in_background(SdkTracerProvider::force_flush, SdkMeterProvider::force_flush);
        let start = Instant::now();
        if !(0..2).all(|_| results.recv_timeout(self.flush_timeout.saturating_sub(start.elapsed())) == Ok(true)) {
            tracing::warn!("the collector did not take all traces and metrics; check OTEL_EXPORTER_OTLP_ENDPOINT");
        }
    }
}

impl Exporter {
    /// The SDK waits many seconds for a collector that does not answer, so each provider gets a thread of its own.
    fn in_background(
        &self,
        on_traces: fn(&SdkTracerProvider) -> OTelSdkResult,
        on_meters: fn(&SdkMeterProvider) -> OTelSdkResult,
    ) -> mpsc::Receiver<bool> {
        let (done, results) = mpsc::channel();
        let (traces, meters, also_done) = (self.traces.clone(), self.meters.clone(), done.clone());
        // A thread that cannot be started sends nothing, which reads as a failure.
        let _ = std::thread::Builder::new().spawn(move || done.send(on_traces(&traces).is_ok()));
        let _ = std::thread::Builder::new().spawn(move || also_done.send(on_meters(&meters).is_ok()));
        results
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        self.in_background(SdkTracerProvider::shutdown, SdkMeterProvider::shutdown);
    }
}

fn activation(session: &SessionId) -> Activation {
    (session.clone(), tokio::task::try_id())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

/// Whether the variables give `signal` an endpoint, and do not turn it off.
fn is_wanted(signal: &str) -> Result<bool, TelemetryError> {
    let setting = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value == "true")
        || variable(&format!("OTEL_{signal}_EXPORTER")).is_some_and(|value| value == "none");
    if is_off || setting("ENDPOINT").is_none() {
        return Ok(false);
    }
    setting("PROTOCOL")
        .filter(|name| name != "http/protobuf")
        .map_or(Ok(true), |name| Err(TelemetryError::Protocol(name)))
}
