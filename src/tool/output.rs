//! What a tool returns.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::{Envelope, Wait};
use crate::journal::AfterCalls;
use crate::{Content, Media, Passage};

/// A successful call's result.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Output {
    /// What the model is told.
    pub content: Content,
    /// Passages that are numbered for citation and shown after the content.
    pub passages: Vec<Passage>,
    /// Facts for programs and people. The model does not see them.
    pub details: Option<Value>,
    pub(crate) control: Option<Box<Control>>,
}

/// What a call does besides giving a result.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Control {
    pub(crate) sends: Vec<Envelope>,
    pub(crate) wait: Option<Wait>,
    pub(crate) then: Option<AfterCalls>,
}

impl Output {
    /// A result that is only text.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self { content: text.into(), ..Self::default() }
    }

    /// Adds an image or PDF.
    #[must_use]
    pub fn attach(mut self, media: Media) -> Self {
        self.content.media.push(media);
        self
    }

    /// Adds passages that the answer can cite.
    #[must_use]
    pub fn passages(self, passages: Vec<Passage>) -> Self {
        Self { passages, ..self }
    }

    /// Adds facts that are stored with the result but not shown to the model.
    #[must_use]
    pub fn details(self, details: Value) -> Self {
        Self { details: Some(details), ..self }
    }

    pub(crate) fn marked_as_stand_in(self) -> Self {
        Self { details: self.details.or_else(|| Some(serde_json::json!({ "stand_in": true }))), ..self }
    }

    /// Sends a message to another agent. The call ends once it has been delivered, and fails if it cannot be.
    #[must_use]
    pub fn send(mut self, envelope: Envelope) -> Self {
        self.control.get_or_insert_default().sends.push(envelope);
        self
    }

    /// Hands the conversation to one of the agent's [handoffs](crate::Agent::handoff), once its other calls have ended.
    #[must_use]
    pub fn hand_off(mut self, agent: impl Into<std::sync::Arc<str>>) -> Self {
        self.control.get_or_insert_default().then = Some(AfterCalls::HandOff(agent.into()));
        self
    }

    /// Ends the run with this result as its answer, without another request. If the run wants JSON, so must this be.
    #[must_use]
    pub fn finish(mut self) -> Self {
        self.control.get_or_insert_default().then = Some(AfterCalls::Finish(Value::Null));
        self
    }
}

/// A call's failure. The model reads it, so it should say what to try next.
///
/// Anything that can be displayed converts into one, so `?` works on any error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolError {
    message: String,
    unknown: bool,
}

impl ToolError {
    /// The call failed, and the tool knows what it did and did not do.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), unknown: false }
    }

    /// The call may or may not have taken effect, because of `why`, as in "the server went away".
    pub fn outcome_unknown(why: impl Into<String>) -> Self {
        Self { message: why.into(), unknown: true }
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the call may have taken effect.
    pub fn is_outcome_unknown(&self) -> bool {
        self.unknown
    }
}

impl<E: fmt::Display> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::new(format!("{error:#}"))
    }
}

/// Returns any serialisable value from a tool, as JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Json<T>(pub T);

/// What a tool's body may return.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return text, a number, `serde_json::Value`, `tool::Output`, `tool::Json(value)`, or a `Result` of one"
)]
pub trait IntoOutput {
    /// The call's result.
    fn into_output(self) -> Result<Output, ToolError>;
}

impl IntoOutput for Output {
    fn into_output(self) -> Result<Output, ToolError> {
        Ok(self)
    }
}

impl IntoOutput for Wait {
    fn into_output(self) -> Result<Output, ToolError> {
        Ok(Output { control: Some(Box::new(Control { wait: Some(self), ..Control::default() })), ..Output::default() })
    }
}

impl IntoOutput for () {
    fn into_output(self) -> Result<Output, ToolError> {
        Ok(Output::text("Done."))
    }
}

impl IntoOutput for String {
    fn into_output(self) -> Result<Output, ToolError> {
        Ok(Output::text(self))
    }
}

impl IntoOutput for Value {
    fn into_output(self) -> Result<Output, ToolError> {
        match self {
            Self::String(text) => text.into_output(),
            other => other.to_string().into_output(),
        }
    }
}

impl<T: Serialize> IntoOutput for Json<T> {
    fn into_output(self) -> Result<Output, ToolError> {
        serde_json::to_string(&self.0)?.into_output()
    }
}

impl<T: Serialize> IntoOutput for Vec<T> {
    fn into_output(self) -> Result<Output, ToolError> {
        Json(self).into_output()
    }
}

impl<T: IntoOutput> IntoOutput for Option<T> {
    fn into_output(self) -> Result<Output, ToolError> {
        self.map_or_else(|| Ok(Output::text("null")), T::into_output)
    }
}

impl<T: IntoOutput, E: Into<ToolError>> IntoOutput for Result<T, E> {
    fn into_output(self) -> Result<Output, ToolError> {
        self.map_err(Into::into)?.into_output()
    }
}

macro_rules! displayed {
    ($($kind:ty),*) => {$(
        impl IntoOutput for $kind {
            fn into_output(self) -> Result<Output, ToolError> {
                self.to_string().into_output()
            }
        }
    )*};
}

displayed!(&str, bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64);
