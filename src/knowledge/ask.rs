//! Single questions to a model, outside any turn.

use tokio::time::Instant;

use crate::model::{Model, ModelError, Request};
use crate::tool::meter;
use crate::{Message, Part};

/// The text of the model's reply, which counts under `purpose` in any run that this is a part of.
pub(super) async fn ask(
    model: &dyn Model,
    purpose: &str,
    instructions: &str,
    input: &str,
) -> Result<String, ModelError> {
    let (messages, started) = ([Message::User(input.into())], Instant::now());
    let reply = model.complete(Request::new(instructions, &messages), &()).await?;
    let name = if reply.model.is_empty() { &model.info().id } else { &reply.model };
    meter(purpose, name, reply.tokens, reply.cost, started.elapsed());
    Ok(Part::text_of(&reply.parts))
}
