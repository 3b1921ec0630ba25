//! Writing and reading JSON without building trees.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::fault::Fault;
use crate::{Media, MediaSource};

/// Appends JSON to a buffer. Structure is written with `raw`, and everything from outside with `value`.
pub(in crate::model) struct JsonWriter(pub(super) Vec<u8>);

impl JsonWriter {
    /// Writes text that is already JSON.
    pub(super) fn raw(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    /// Starts the next item of a list or object with `json`, after a comma if it is not the first.
    pub(super) fn item(&mut self, json: &str) -> &mut Self {
        if !matches!(self.0.last(), Some(b'[' | b'{')) {
            self.0.push(b',');
        }
        self.raw(json)
    }

    pub(super) fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        // Only strings and JSON values come here, and writing those to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.0, value);
        self
    }

    /// Writes a field of an object, if it has a value.
    pub(super) fn optional(&mut self, name: &str, value: Option<&(impl Serialize + ?Sized)>) -> &mut Self {
        match value {
            Some(value) => self.item("").value(name).raw(":").value(value),
            None => self,
        }
    }

    /// Writes a field of an object that is a list, unless it would be empty.
    pub(super) fn list<T>(&mut self, name: &str, items: impl IntoIterator<Item = T>, write: impl Fn(&mut Self, T)) {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            self.item("").value(name).raw(":[");
            items.for_each(|item| write(self, item));
            self.raw("]");
        }
    }

    /// Writes the address of an attachment, which is a `data:` URL if its bytes are here.
    pub(super) fn url_of(&mut self, media: &Media) -> &mut Self {
        match media.source() {
            MediaSource::Base64(data) => self.value(&format_args!("data:{};base64,{data}", media.media_type())),
            MediaSource::Url(url) => self.value(url),
        }
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Fault> {
    serde_json::from_str(text).map_err(|error| unreadable(&error, text))
}

fn unreadable(error: &serde_json::Error, text: &str) -> Fault {
    if error.is_eof() { Fault::damaged(error, text) } else { Fault::malformed(error, text) }
}

/// The text of a JSON string, or any other value as it was written, with its digits and the order of its fields.
pub(super) fn string_or_json(value: Option<&RawValue>) -> Result<Cow<'_, str>, Fault> {
    let json = value.map_or("", RawValue::get);
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if text.contains('\\') => parse::<String>(json).map(Cow::Owned),
        text => Ok(text.unwrap_or(json).into()),
    }
}

/// Parses an event, or gives `None` for one of a new type whose fields have other shapes than those of `known` types.
pub(super) fn parse_event<'a, T: Deserialize<'a>>(data: &'a str, known: &[&str]) -> Result<Option<T>, Fault> {
    #[derive(Deserialize)]
    struct Tagged {
        r#type: String,
    }
    serde_json::from_str(data).map(Some).or_else(|error| match serde_json::from_str::<Tagged>(data) {
        Ok(event) if !known.contains(&&*event.r#type) => Ok(None),
        _ => Err(unreadable(&error, data)),
    })
}

/// A string that is borrowed where it can be. Null is empty, and a list of text parts is their text joined.
#[derive(Default, derive_more::Deref)]
#[deref(forward)]
pub(super) struct Text<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor).map(Text)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.to_owned().into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(number.to_string().into())
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok("".into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Self::Value, A::Error> {
        let mut text = String::new();
        while let Some(part) = parts.next_element::<Text<'de>>()? {
            text.push_str(&part);
        }
        Ok(text.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut part: A) -> Result<Self::Value, A::Error> {
        let mut text = Text::default();
        while let Some(name) = part.next_key::<Text<'de>>()? {
            if &*name == "text" {
                text = part.next_value()?;
            } else {
                part.next_value::<IgnoredAny>()?;
            }
        }
        Ok(text.0)
    }
}

/// A list that usually has one item, read without allocating. It may be null.
pub(super) type ShortList<T> = Option<tinyvec::TinyVec<[T; 1]>>;
