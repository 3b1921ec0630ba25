//! What may be given to an agent.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::Error;
use crate::journal::RunOptions;
use crate::text::answer_text;
use crate::tool::{Json, mask_json};
use crate::types::conversation;
use crate::util::json_depth::check_nesting;
use crate::util::json_text::{has_long_number, tokens};
use crate::{Author, Caller, Content, Message, Part, Secret};

/// The most text in one input: more than the largest window holds.
const LONGEST_INPUT: usize = 8 << 20;
const LONGEST_CONVERSATION: usize = 32 << 20;
/// Roles and data are stored again with every worker's run.
const MOST_DATA: usize = 64 << 10;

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

/// `messages` as a history: with secrets masked, no empty replies, results in the order of their calls, and input first.
pub(crate) fn checked_conversation(messages: impl IntoIterator<Item = Message>) -> Result<Vec<Message>, Error> {
    let is_empty = |parts: &[Part]| Part::text_of(parts).trim().is_empty() && Part::calls_of(parts).next().is_none();
    let mut messages: Vec<_> =
        messages.into_iter().filter(|said| !matches!(said, Message::Assistant(parts) if is_empty(parts))).collect();
    let size = messages.iter().map(Message::weight).sum();
    if size > LONGEST_CONVERSATION {
        return Err(Error::InputTooLarge { size, limit: LONGEST_CONVERSATION });
    }
    for round in messages.chunk_by_mut(|_, next| matches!(next, Message::Tool(_))) {
        if let [Message::Assistant(parts), results @ ..] = round {
            let order: BTreeMap<_, _> = Part::calls_of(parts).map(|call| &call.id).zip(0..).collect();
            results.sort_by_key(|said| if let Message::Tool(result) = said { order.get(&result.id) } else { None });
        }
    }
    if let Some(Message::Assistant(_)) = messages.first() {
        messages.insert(0, Message::User(Content::from("[The conversation begins.]").by(Author::Runtime)));
    }
    messages.iter_mut().for_each(conversation::mask);
    conversation::check(&messages)
        .map_err(|rule| Error::InvalidInput(format!("the conversation cannot be imported: {rule}")))?;
    Ok(messages)
}

/// Adds the user, roles and data of a handle's `caller` to `options`, and checks that all of it may be stored.
pub(crate) fn add_caller(options: &mut RunOptions, caller: Option<&Caller>) -> Result<(), Error> {
    if let Some(Caller { user, roles, data, unwritable, .. }) = caller {
        if let Some(problem) = unwritable {
            return Err(Error::InvalidInput(format!("the caller's data cannot be written as JSON: {problem}")));
        }
        options.user = user.clone().or(options.user.take());
        options.roles.extend(roles.iter().cloned());
        for (name, value) in data.iter().flat_map(|data| data.iter()) {
            Arc::make_mut(options.data.get_or_insert_default()).entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    options.user.iter().try_for_each(|user| check_name(user, "user's name"))?;
    options.roles.iter().try_for_each(|role| check_name(role, "role"))?;
    let mut size = options.roles.iter().map(|role| role.len()).sum::<usize>();
    for (name, value) in options.data.iter_mut().flat_map(Arc::make_mut) {
        check_nesting(value).map_err(Error::InvalidInput)?;
        mask_json(value);
        size += name.len() + value.to_string().len();
    }
    if size > MOST_DATA {
        return Err(Error::InvalidInput(format!(
            "the run's roles and data have {size} bytes, and the limit is {MOST_DATA}; store an id, and look the rest up"
        )));
    }
    Ok(())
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
