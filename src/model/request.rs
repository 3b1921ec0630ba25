//! What a model is asked.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::Message;
use crate::journal::ToolSpec;
use crate::types::settings::{Settings, ToolChoice};

/// One request to a model.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The system prompt, which may be empty.
    pub system: &'a str,
    /// The tools on offer.
    pub tools: &'a [Arc<ToolSpec>],
    /// The conversation. It starts with a user message, and does not end with an assistant's.
    pub messages: &'a [Message],
    /// How to answer.
    pub settings: &'a Settings,
    /// A JSON Schema to enforce on the answer, where the provider can. The system prompt states it too.
    pub output_schema: Option<&'a Value>,
    /// Messages before this index were made under another prefix, so reasoning that is bound to one must be left out.
    pub reasoning_from: usize,
    /// Room for the adapter to keep work between a session's turns.
    pub scratch: Option<&'a Scratch>,
}

impl<'a> Request<'a> {
    /// A request with no tools and default settings.
    pub fn new(system: &'a str, messages: &'a [Message]) -> Self {
        static SETTINGS: Settings = Settings {
            max_output_tokens: None,
            temperature: None,
            reasoning_effort: None,
            tool_choice: ToolChoice::Auto,
        };
        Self {
            system,
            tools: &[],
            messages,
            settings: &SETTINGS,
            output_schema: None,
            reasoning_from: 0,
            scratch: None,
        }
    }
}

/// An adapter's memory of a session's earlier requests, such as their encoded messages.
///
/// A [`Model`](super::Model) that wraps another may change any part of a request and still pass this on. So what is
/// kept here must be checked against each request before it is used.
#[derive(Debug, Default)]
pub struct Scratch(Mutex<Option<Box<dyn Any + Send>>>);

impl Scratch {
    /// Runs `work` on the `T` kept here, which starts as the default if anything else was kept.
    pub fn with<T: Any + Send + Default, R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut slot = self.0.lock();
        let mut kept: Box<T> = slot.take().and_then(|kept| kept.downcast().ok()).unwrap_or_default();
        let result = work(&mut kept);
        *slot = Some(kept);
        result
    }
}
