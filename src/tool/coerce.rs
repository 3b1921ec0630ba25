//! Turning arguments that miss their schema into the only thing that they can mean.
//!
//! The validator's complaints say what is wanted where, so references and unions need no code of their own. Valid
//! arguments are never touched.

use std::collections::BTreeMap;

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError, Validator};
use serde_json::Value;

use super::Arguments;
use crate::util::json_text::{fields, items, object, repair};

/// One change can uncover the need for another, as with a quoted list of quoted numbers.
const MOST_ROUNDS: usize = 6;
/// How models spell a value that they mean to leave out.
const BLANKS: [&str; 5] = ["", "null", "none", "nil", "undefined"];

/// What to do with one value. Where the branches of a union differ, the first of these wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Coercion {
    Replace(String),
    Omit,
    PutInList,
}

/// Coercions by JSON pointer.
type Coercions = BTreeMap<String, Coercion>;

/// What `arguments` mean, if that is valid.
pub(super) fn coerce(validator: &Validator, arguments: &Arguments) -> Option<Arguments> {
    let mut arguments = arguments.clone();
    for _ in 0..MOST_ROUNDS {
        let mut coercions = Coercions::new();
        validator.iter_errors(&arguments).for_each(|error| propose(&error, &mut coercions));
        let json = apply(arguments.as_str(), "", &coercions);
        arguments = Arguments::parse(&json).ok().filter(|_| json != arguments.as_str())?;
        if validator.is_valid(&arguments) {
            return Some(arguments);
        }
    }
    None
}

fn propose(error: &ValidationError<'_>, coercions: &mut Coercions) {
    let (path, given) = (error.instance_path().as_str(), &**error.instance());
    let coercion = match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let best = context.iter().map(|branch| misfit(branch, path)).min();
            let likeliest = context.iter().filter(|branch| Some(misfit(branch, path)) == best);
            return likeliest.flatten().for_each(|error| propose(error, coercions));
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let blanks = unexpected.iter().filter(|name| is_blank(&given[name]));
            return coercions.extend(blanks.map(|name| (child(path, name), Coercion::Omit)));
        }
        Kind::Type { kind: TypeKind::Single(wanted) } => to_type(given, |kind| kind == *wanted),
        Kind::Type { kind: TypeKind::Multiple(wanted) } => to_type(given, |kind| wanted.contains(kind)),
        Kind::Enum { options } => to_option(given, options.as_array().map_or(&[], Vec::as_slice)),
        Kind::Constant { expected_value } => to_option(given, std::slice::from_ref(expected_value)),
        _ => None,
    };
    if let Some(coercion) = coercion.or_else(|| is_blank(given).then_some(Coercion::Omit))
        && coercions.get(path).is_none_or(|other| coercion < *other)
    {
        coercions.insert(path.to_owned(), coercion);
    }
}

/// How far the value at `path` is from being meant for this branch of a union.
fn misfit(branch: &[ValidationError<'_>], path: &str) -> (bool, bool) {
    let is_other_type = branch.iter().any(|error| {
        matches!(error.kind(), Kind::Type { .. })
            && error.instance_path().as_str() == path
            && error.instance().is_object()
    });
    let is_other_variant = branch.iter().any(|error| match error.kind() {
        Kind::Constant { .. } | Kind::Enum { .. } => {
            error.instance_path().as_str() != path && !is_blank(error.instance())
        }
        kind => matches!(kind, Kind::Required { .. }),
    });
    (is_other_type, is_other_variant)
}

/// A number never becomes text, since `007` or `1.10` has lost its spelling by then in many servers.
fn to_type(given: &Value, wants: impl Fn(JsonType) -> bool) -> Option<Coercion> {
    let fits = |value: &Value| wants(JsonType::from(value)) || (value.is_number() && wants(JsonType::Integer));
    if let Some(json) = given.as_str().map(repair)
        && serde_json::from_str(&json).is_ok_and(|value| fits(&value))
    {
        return Some(Coercion::Replace(json));
    }
    let is_one_item = match given {
        Value::Array(items) => return items.is_empty().then_some(Coercion::Omit),
        Value::Object(fields) if fields.is_empty() => return Some(Coercion::Omit),
        // "a, b" may be one item or two.
        Value::String(text) => !text.contains([',', ';', '\n']) && !text.trim_start().starts_with('['),
        _ => true,
    };
    (wants(JsonType::Array) && is_one_item && !is_blank(given)).then_some(Coercion::PutInList)
}

fn to_option(given: &Value, options: &[Value]) -> Option<Coercion> {
    let given = given.as_str()?.trim().to_lowercase();
    let mut meant = options.iter().filter(|option| crate::text::answer_text(option).to_lowercase() == given);
    meant.next().filter(|_| meant.next().is_none()).map(|option| Coercion::Replace(option.to_string()))
}

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_str().is_some_and(|text| BLANKS.iter().any(|blank| text.trim().eq_ignore_ascii_case(blank)))
}

fn child(path: &str, name: &str) -> String {
    format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"))
}

/// Works on the text, so that all else stays as it was written. An item of a list is never omitted.
fn apply(json: &str, path: &str, coercions: &Coercions) -> String {
    let below = format!("{path}/");
    let is_changed_below =
        || coercions.range(below.clone()..).next().is_some_and(|(other, _)| other.starts_with(&below));
    match coercions.get(path) {
        Some(Coercion::Replace(json)) => json.clone(),
        Some(Coercion::PutInList) => format!("[{json}]"),
        _ if !is_changed_below() => json.to_owned(),
        _ if json.starts_with('[') => {
            let items = items(json).into_iter().flatten().zip(0..);
            let items = items.map(|(item, index): (_, usize)| apply(item, &format!("{below}{index}"), coercions));
            format!("[{}]", items.collect::<Vec<_>>().join(","))
        }
        _ => object(fields(json).into_iter().flatten().filter_map(|(name, json)| {
            let path = child(path, &name);
            (coercions.get(&path) != Some(&Coercion::Omit)).then(|| (name, apply(json, &path, coercions)))
        })),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tool::Schema;

    fn meant(shape: &Value, written: &str) -> Option<String> {
        let point =
            json!({ "type": "object", "properties": { "x": { "type": "integer" } }, "additionalProperties": false });
        let schema = Schema::compile(&json!({ "properties": { "a/b": shape }, "$defs": { "point": point } })).unwrap();
        let read = schema.conform(Arguments::parse(&format!(r#"{{"z":1.10,"a/b":{written}}}"#)).unwrap()).ok()?;
        let rest = read.as_str().strip_prefix(r#"{"z":1.10"#).unwrap().strip_suffix('}').unwrap();
        Some(rest.trim_start_matches(r#","a/b":"#).to_owned())
    }

    fn of(kind: &str) -> Value {
        json!({ "type": kind })
    }

    fn list(items: Value) -> Value {
        json!({ "type": "array", "items": items })
    }

    #[test]
    fn a_value_gets_the_type_that_it_spells() {
        let point = json!({ "$ref": "#/$defs/point" });
        let variant =
            |kind, id| json!({ "properties": { "kind": { "const": kind }, "id": of(id), "n": of("integer") } });
        for (shape, written, expected) in [
            (of("integer"), r#"" 25000000000000000001""#, "25000000000000000001"),
            (of("number"), r#""0.10""#, "0.10"),
            (of("boolean"), r#""False""#, "false"),
            (list(of("integer")), r#""[\"1\", 2]""#, "[1,2]"),
            (list(of("string")), r#""['a', 'b']""#, r#"["a","b"]"#),
            (list(of("string")), r#""5""#, r#"["5"]"#),
            (list(point.clone()), r#"{"x":"1","y":null}"#, r#"[{"x":1}]"#),
            (json!({ "anyOf": [point, of("null")] }), r#""{\"x\": \"1\"}""#, r#"{"x":1}"#),
            (json!({ "anyOf": [list(of("integer")), of("integer")] }), r#""5""#, "5"),
            (json!({ "anyOf": [list(of("integer")), of("null")] }), r#"["5"]"#, "[5]"),
            (json!({ "type": ["integer", "null"] }), r#""None""#, "null"),
            (json!({ "enum": ["high", "low", 5] }), r#""High""#, r#""high""#),
            (json!({ "enum": ["high", "low", 5] }), r#""5""#, "5"),
            (json!({ "type": ["string", "integer"] }), r#""5""#, r#""5""#),
            (of("string"), r#""null""#, r#""null""#),
            (
                json!({ "oneOf": [variant("a", "integer"), variant("b", "string")] }),
                r#"{"kind":"b","id":"5","n":"3"}"#,
                r#"{"kind":"b","id":"5","n":3}"#,
            ),
        ] {
            assert_eq!(meant(&shape, written).as_deref(), Some(expected), "{written} as {shape}");
        }
    }

    #[test]
    fn a_blank_that_does_not_fit_is_left_out_unless_it_is_required() {
        for shape in [of("integer"), of("boolean"), list(of("string")), json!({ "type": "string", "enum": ["a"] })] {
            for blank in ["null", r#""""#, r#""null""#, r#""None""#, r#""undefined""#, "{}"] {
                assert_eq!(meant(&shape, blank).as_deref(), Some(""), "{blank} as {shape}");
                let required = json!({ "properties": { "x": shape }, "required": ["x"] });
                assert_eq!(meant(&required, &format!(r#"{{"x":{blank}}}"#)), None, "{blank} as {shape}");
            }
        }
    }

    #[test]
    fn nothing_is_guessed() {
        for (shape, written) in [
            (of("string"), "5"),
            (of("string"), "true"),
            (list(of("string")), "5"),
            (list(of("string")), r#""a, b""#),
            (list(of("string")), r#""[\"cut""#),
            (list(of("integer")), "[1,null]"),
            (of("integer"), r#""1.5""#),
            (of("integer"), r#""007""#),
            (of("number"), r#""1,000""#),
            (of("boolean"), "1"),
            (json!({ "type": "array", "minItems": 1 }), "[]"),
            (json!({ "enum": ["mb", "MB"] }), r#""Mb""#),
            (json!({ "$ref": "#/$defs/point" }), r#"{"y":1}"#),
        ] {
            assert_eq!(meant(&shape, written), None, "{written} as {shape}");
        }
    }
}
