//! Histograms of tokens and durations.

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Histogram, Meter};

use super::conventions::{
    AGENT_DURATION, CLIENT_DURATION, EndedStep, STEP_DURATION, TOKEN_TYPE, TOKEN_USAGE, TOOL_DURATION,
    WORKFLOW_DURATION,
};

pub(super) struct Metrics {
    tokens: Histogram<u64>,
    durations: HashMap<&'static str, Histogram<f64>>,
}

impl Metrics {
    pub(super) fn new(meter: &Meter) -> Self {
        let series = |first: f64, factor: f64| (0..14).map(|n| first * factor.powi(n)).collect();
        let tokens = meter.u64_histogram(TOKEN_USAGE).with_unit("{token}").with_description("Tokens of one request.");
        let duration = |(name, of, shortest)| {
            let histogram = meter.f64_histogram(name).with_unit("s").with_description(format!("Time of one {of}."));
            (name, histogram.with_boundaries(series(shortest, 2.0)).build())
        };
        let durations = [
            (CLIENT_DURATION, "request or retrieval", 0.01),
            (TOOL_DURATION, "tool call", 0.01),
            (AGENT_DURATION, "agent's run", 0.1),
            (WORKFLOW_DURATION, "workflow's run", 1.0),
            (STEP_DURATION, "other step", 0.01),
        ];
        Self { tokens: tokens.with_boundaries(series(1.0, 4.0)).build(), durations: durations.map(duration).into() }
    }

    pub(super) fn record(&self, ended: &EndedStep<'_>, took: Duration) {
        let labels = ended.labels();
        if let Some(histogram) = self.durations.get(ended.duration_metric()) {
            histogram.record(took.as_secs_f64(), &labels);
        }
        let Some(tokens) = ended.tokens() else { return };
        for (kind, count) in [("input", tokens.input), ("output", tokens.output)] {
            self.tokens.record(count, &[&labels[..], &[KeyValue::new(TOKEN_TYPE, kind)]].concat());
        }
    }
}
