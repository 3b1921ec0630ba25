//! Single questions to a model, outside any session.

use serde::de::DeserializeOwned;

use crate::model::{Model, ModelError, Request};
use crate::util::json_in_text::last_value;
use crate::{Message, Part};

/// The last JSON value of the wanted shape in the model's reply, whatever prose or code fence surrounds it.
pub(super) async fn ask<T: DeserializeOwned>(
    model: &dyn Model,
    instructions: &str,
    input: &str,
) -> Result<Option<T>, ModelError> {
    let messages = [Message::User(input.into())];
    let reply = Part::text_of(&model.complete(Request::new(instructions, &messages), &()).await?.parts);
    Ok(last_value(&reply))
}
