//! Single questions to a model, outside any turn.

use crate::model::{Model, ModelError, Request};
use crate::{Message, Part};

/// The text of the model's reply.
pub(super) async fn ask(model: &dyn Model, instructions: &str, input: &str) -> Result<String, ModelError> {
    let messages = [Message::User(input.into())];
    Ok(Part::text_of(&model.complete(Request::new(instructions, &messages), &()).await?.parts))
}
