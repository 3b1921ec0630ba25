//! What may be given to an agent.

use serde::Serialize;
use serde_json::Value;

use super::Error;
use crate::text::answer_text;
use crate::tool::{Json, mask_json};
use crate::util::json_depth::check_nesting;
use crate::util::json_text::{has_long_number, tokens};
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

/// A host's value as it may be stored: as JSON on one line, and read. Numbers keep their digits in the JSON, unless a
/// secret had to be masked.
pub(crate) fn storable_json(json: serde_json::Result<String>, limit: usize) -> Result<(String, Value), Error> {
    let json: String = tokens(&json.map_err(Error::unwritable)?).map(|(_, token)| token).collect();
    check_size(&json, limit)?;
    let written: Value = serde_json::from_str(&json).map_err(Error::unwritable)?;
    check_nesting(&written).map_err(Error::InvalidInput)?;
    let mut value = written.clone();
    mask_json(&mut value);
    let is_exact = value == written && has_long_number(&json) && Secret::mask(&json) == json;
    Ok((if is_exact { json } else { value.to_string() }, value))
}
