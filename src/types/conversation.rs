//! The rules of a conversation that every provider accepts.

use std::collections::BTreeSet;

use super::message::{Message, Part};
use super::secret::Secret;

/// Says which rule `messages` break, if they break one.
pub(crate) fn check(messages: &[Message]) -> Result<(), String> {
    if messages.first().is_some_and(|first| !matches!(first, Message::User(_))) {
        return Err("the first message is not the user's".to_owned());
    }
    let (mut numbered, mut ids) = (messages.iter().zip(1..), BTreeSet::new());
    while let Some((message, number)) = numbered.next() {
        let parts = match message {
            Message::User(_) => continue,
            Message::Tool(_) => return Err(format!("message {number} is a result that follows no call of its id")),
            Message::Assistant(parts) if Part::text_of(parts).is_empty() && Part::calls_of(parts).next().is_none() => {
                return Err(format!("message {number} is empty"));
            }
            Message::Assistant(parts) => parts,
        };
        for call in Part::calls_of(parts) {
            if call.id.is_empty() || !ids.insert(&call.id) {
                return Err(format!("a call in message {number} has no id of its own"));
            }
            if !matches!(numbered.next(), Some((Message::Tool(result), _)) if result.id == call.id) {
                return Err(format!("the call {:?} in message {number} is not followed by its result", call.id));
            }
        }
    }
    Ok(())
}

/// Says why `messages` leave a model nothing to reply to, if they do.
pub(crate) fn check_end(messages: &[Message]) -> Result<(), String> {
    match messages.last() {
        None | Some(Message::Assistant(_)) => Err("it does not end with input or a result".to_owned()),
        Some(_) => Ok(()),
    }
}

/// Masks known secrets in all of a message.
pub(crate) fn mask(message: &mut Message) {
    match message {
        Message::User(content) => Secret::mask_in_place(&mut content.text),
        Message::Tool(result) => Secret::mask_in_place(&mut result.content.text),
        Message::Assistant(parts) => {
            for part in std::sync::Arc::make_mut(parts) {
                match part {
                    Part::Text { text, .. } | Part::Reasoning { text, .. } => Secret::mask_in_place(text),
                    Part::Call(call) => Secret::mask_in_place(&mut call.arguments),
                }
            }
        }
    }
}
