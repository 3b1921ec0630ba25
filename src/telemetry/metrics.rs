//! Histograms of tokens and durations.

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Histogram, Meter};

use super::conventions::{EndedStep, OPERATION_DURATION, TOKEN_TYPE, TOKEN_USAGE};

pub(super) struct Metrics {
    tokens: Histogram<u64>,
    duration: Histogram<f64>,
}

impl Metrics {
    pub(super) fn new(meter: &Meter) -> Self {
        let series = |first: f64, factor: f64| (0..14).map(|n| first * factor.powi(n)).collect();
        let tokens = meter.u64_histogram(TOKEN_USAGE).with_unit("{token}").with_description("Tokens of one request.");
        let duration = meter.f64_histogram(OPERATION_DURATION).with_unit("s").with_description("Time of one step.");
        Self {
            tokens: tokens.with_boundaries(series(1.0, 4.0)).build(),
            duration: duration.with_boundaries(series(0.01, 2.0)).build(),
        }
    }

    pub(super) fn record(&self, ended: &EndedStep<'_>, took: Duration) {
        let labels = ended.labels();
        self.duration.record(took.as_secs_f64(), &labels);
        let Some(tokens) = ended.tokens() else { return };
        for (kind, count) in [("input", tokens.input), ("output", tokens.output)] {
            self.tokens.record(count, &[&labels[..], &[KeyValue::new(TOKEN_TYPE, kind)]].concat());
        }
    }
}
