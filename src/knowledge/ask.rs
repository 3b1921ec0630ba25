//! Single questions to a model, outside any turn.

use std::sync::Arc;

use crate::model::{Model, ModelError, Request};
use crate::{Message, Part, RunContext};

/// The text of the model's reply.
pub(super) async fn ask(
    purpose: &str,
    model: &Arc<dyn Model>,
    instructions: &str,
    input: &str,
) -> Result<String, ModelError> {
    let messages = [Message::User(input.into())];
    let run = RunContext::current().unwrap_or_default();
    Ok(Part::text_of(&run.complete(purpose, model, Request::new(instructions, &messages)).await?.parts))
}
