//! What may be given to an agent.

use serde::Serialize;

use super::Error;
use crate::text::answer_text;
use crate::tool::Json;
use crate::{Content, Secret};

/// The most text in one input: more than the largest window holds.
const LONGEST_INPUT: usize = 8 << 20;

/// What an agent can be given: text, [`Content`], or any value in a [`Json`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not text",
    note = "pass a typed input as `greenroom::tool::Json(value)`"
)]
pub trait IntoInput {
    /// The input.
    fn into_input(self) -> Result<Content, serde_json::Error>;
}

impl<T: Into<Content>> IntoInput for T {
    fn into_input(self) -> Result<Content, serde_json::Error> {
        Ok(self.into())
    }
}

/// A string is passed as its text, and anything else as JSON.
impl<T: Serialize> IntoInput for Json<T> {
    fn into_input(self) -> Result<Content, serde_json::Error> {
        serde_json::to_value(self.0).map(|value| answer_text(&value).into())
    }
}

/// `input` as it may be stored, with secrets masked.
pub(crate) fn checked_input(input: impl IntoInput) -> Result<Content, Error> {
    let mut input = input.into_input().map_err(Error::unwritable)?;
    if input.text.trim().is_empty() && input.media.is_empty() {
        return Err(Error::InvalidInput("the input is empty; say what the agent should do".to_owned()));
    }
    check_size(&input.text, LONGEST_INPUT)?;
    Secret::mask_in_place(&mut input.text);
    Ok(input)
}

pub(crate) fn check_size(text: &str, limit: usize) -> Result<(), Error> {
    if text.len() > limit { Err(Error::InputTooLarge { size: text.len(), limit }) } else { Ok(()) }
}

/// Whether `name` can name a user, a signal or the like.
pub(crate) fn check_name(name: &str, kind: &'static str) -> Result<(), Error> {
    Ok(crate::types::session_id::check_name(name, kind)?)
}
