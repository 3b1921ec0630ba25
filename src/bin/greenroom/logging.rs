//! The library's warnings, on standard error.

use std::fmt::{Debug, Write};

use greenroom::Secret;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::terminal;

pub(crate) fn install() {
    let usual = || Targets::new().with_target("greenroom", LevelFilter::WARN);
    let targets = std::env::var("GREENROOM_LOG").ok().and_then(|filter| filter.parse().ok()).unwrap_or_else(usual);
    tracing_subscriber::registry().with(Warnings.with_filter(targets)).init();
}

/// Writes through [`terminal`], so that a line neither drives the terminal nor tears the progress display.
struct Warnings;

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut message, mut fields) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(fields, " {name}={value:?}"),
            };
        });
        let (message, fields) = (Secret::mask(&message).into_owned(), Secret::mask(&fields));
        match *event.metadata().level() {
            Level::ERROR => terminal::error(&(message + &fields)),
            Level::WARN => terminal::warn(&(message + &fields)),
            level => terminal::note(&format!("{level} {}: {message}{fields}", event.metadata().target())),
        }
    }
}
