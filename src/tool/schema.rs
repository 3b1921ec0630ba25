//! Making and checking JSON Schemas.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::Arguments;
use super::coerce::coerce;
use crate::text::shorten;
use crate::util::json_depth::check_nesting;

const MOST_COMPLAINTS: usize = 5;

/// The schema of `T`, with its parts inlined, since models follow references badly.
pub(crate) fn schema_for<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

/// A compiled schema. It follows no reference to a file or the network.
#[derive(Debug)]
pub(crate) struct Schema(jsonschema::Validator);

impl Schema {
    pub(crate) fn compile(schema: &Value) -> Result<Self, String> {
        check_nesting(schema)?;
        jsonschema::validator_for(schema).map(Self).map_err(|error| error.to_string())
    }

    /// Whether a value of this JSON type could be valid, as far as the schema's root says.
    pub(crate) fn allows_type_of(&self, value: &Value) -> bool {
        !self
            .0
            .iter_errors(value)
            .any(|error| error.kind().keyword() == "type" && error.instance_path().as_str().is_empty())
    }

    /// `arguments`, or else the only valid thing that they can mean.
    pub(crate) fn conform(&self, arguments: Arguments) -> Result<Arguments, String> {
        match self.check(&arguments) {
            Ok(()) => Ok(arguments),
            Err(why) => coerce(&self.0, &arguments).ok_or_else(|| format!("Invalid arguments: {why}")),
        }
    }

    /// `text` as the value that it must be: the JSON in it, or else the text itself.
    pub(crate) fn read(&self, text: &str) -> Result<Value, String> {
        let json = serde_json::from_str(text).ok().filter(|json| check_nesting(json).is_ok());
        match json.map(|json: Value| self.check(&json).map(|()| json)) {
            Some(Ok(json)) => Ok(json),
            tried => self.check(&text.into()).map(|()| text.into()).or_else(|problem| tried.unwrap_or(Err(problem))),
        }
    }

    /// Says what is wrong with `value`, in words that a model can act on.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        if self.0.is_valid(value) {
            return Ok(());
        }
        let complaints = self.0.iter_errors(value).take(MOST_COMPLAINTS).map(|error| {
            let (path, text) = (error.instance_path().to_string(), error.to_string());
            if path.is_empty() { shorten(&text, 300).into_owned() } else { format!("{path}: {}", shorten(&text, 300)) }
        });
        Err(complaints.collect::<Vec<_>>().join("; "))
    }
}
