//! Single questions to a model, outside any session.

use serde::de::DeserializeOwned;

use crate::model::{Model, ModelError, Request};
use crate::{Message, Part};

/// The first JSON value of the wanted shape in the model's reply, whatever prose or code fence surrounds it.
pub(super) async fn ask<T: DeserializeOwned>(
    model: &dyn Model,
    instructions: &str,
    input: &str,
) -> Result<Option<T>, ModelError> {
    const MOST_STARTS: usize = 16;
    let messages = [Message::User(input.into())];
    let reply = Part::text_of(&model.complete(Request::new(instructions, &messages), &()).await?.parts);
    let mut starts = reply.match_indices(['[', '{']).take(MOST_STARTS);
    Ok(starts.find_map(|(start, _)| serde_json::Deserializer::from_str(&reply[start..]).into_iter().next()?.ok()))
}
