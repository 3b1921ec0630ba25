//! Reshapes JSON Schemas for providers that take only part of the standard.
//!
//! Arguments and answers are validated against the original, so a looser schema on the wire loses no safety.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

/// What Anthropic and OpenAI refuse at the root of a tool's schema.
const NOT_AT_ROOT: [&str; 6] = ["allOf", "anyOf", "oneOf", "$ref", "enum", "not"];
const MAX_DEPTH: usize = 32;

/// A tool's schema as one plain object. The properties of a union's members are all offered side by side.
pub(super) fn flatten(schema: &Value) -> Cow<'_, Value> {
    let is_plain = NOT_AT_ROOT.iter().all(|keyword| schema.get(keyword).is_none());
    if is_plain && schema["type"] == "object" && schema["properties"].is_object() {
        return Cow::Borrowed(schema);
    }
    let mut union = Union { root: schema, properties: Map::new(), followed: HashSet::new() };
    let required = union.absorb(schema, 0);
    let mut flat = schema.as_object().cloned().unwrap_or_default();
    flat.retain(|keyword, _| !NOT_AT_ROOT.contains(&keyword.as_str()));
    flat.insert("type".into(), "object".into());
    let properties = union.properties.into_iter().map(|(name, mut shapes)| {
        let only = shapes.as_array_mut().filter(|shapes| shapes.len() == 1).and_then(Vec::pop);
        (name, only.unwrap_or_else(|| json!({ "anyOf": shapes })))
    });
    flat.insert("properties".into(), Value::Object(properties.collect()));
    if !required.is_empty() {
        flat.insert("required".into(), required.into());
    }
    Cow::Owned(flat.into())
}

struct Union<'a> {
    root: &'a Value,
    /// Each property, with the list of the shapes that it has in different members.
    properties: Object,
    followed: HashSet<&'a str>,
}

impl<'a> Union<'a> {
    /// Gathers the properties of `schema`, and returns the names that it requires whichever member applies.
    fn absorb(&mut self, schema: &'a Value, depth: usize) -> Vec<&'a str> {
        if depth > MAX_DEPTH {
            return Vec::new();
        }
        for (name, shape) in schema["properties"].as_object().into_iter().flatten() {
            if let Value::Array(shapes) = self.properties.entry(name).or_insert_with(|| json!([]))
                && !shapes.contains(shape)
            {
                shapes.push(shape.clone());
            }
        }
        let list = |keyword| schema[keyword].as_array().into_iter().flatten();
        let mut required: Vec<&str> = list("required").filter_map(Value::as_str).collect();
        let reference = schema["$ref"].as_str().filter(|reference| self.followed.insert(reference));
        let referred = reference.and_then(|reference| self.root.pointer(reference.strip_prefix('#')?));
        for member in referred.into_iter().chain(list("allOf")) {
            required.extend(self.absorb(member, depth + 1));
        }
        for keyword in ["anyOf", "oneOf"] {
            let members = list(keyword).map(|member| self.absorb(member, depth + 1));
            let shared = members.reduce(|all, next| all.into_iter().filter(|name| next.contains(name)).collect());
            required.extend(shared.unwrap_or_default());
        }
        let mut seen = HashSet::new();
        required.retain(|name| seen.insert(*name));
        required
    }
}

/// Visits a schema and all schemas within it. Property names and default values are not mistaken for keywords.
fn walk(schema: &mut Value, visit: &mut impl FnMut(&mut Object)) {
    let Value::Object(node) = schema else { return };
    visit(node);
    for (keyword, value) in node {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(|schema| walk(schema, visit));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(members)) => {
                members.iter_mut().for_each(|schema| walk(schema, visit));
            }
            ("items" | "additionalProperties", schema) => walk(schema, visit),
            _ => {}
        }
    }
}

/// A schema without the keywords that Gemini refuses.
pub(super) fn for_gemini(schema: &Value) -> Value {
    const REFUSED: [&str; 7] =
        ["$schema", "title", "examples", "discriminator", "format", "exclusiveMinimum", "exclusiveMaximum"];
    let mut schema = schema.clone();
    walk(&mut schema, &mut |node| {
        let is_reference = node.contains_key("$ref");
        node.retain(|keyword, _| !REFUSED.contains(&keyword.as_str()) && (!is_reference || keyword.starts_with('$')));
        if let Some(only) = node.remove("const") {
            node.insert("enum".into(), json!([only]));
        }
    });
    schema
}

/// An output schema in the subset that providers can enforce by a grammar: closed objects and no bounds. With it comes
/// whether every property is required, as OpenAI's strict mode demands.
///
/// Gives `None` where that subset would rule out valid answers: for maps, free values, tuples and recursion.
fn close(original: &Value) -> Option<(Value, bool)> {
    const KEPT: [&str; 10] =
        ["type", "description", "properties", "required", "items", "enum", "anyOf", "$ref", "$defs", "definitions"];
    const BEYOND: [&str; 3] = ["allOf", "prefixItems", "patternProperties"];
    let (mut schema, mut fits, mut all_required) = (original.clone(), !is_recursive(original), true);
    walk(&mut schema, &mut |node| {
        if let Some(members) = node.remove("oneOf") {
            fits &= node.insert("anyOf".into(), members).is_none();
        }
        if let Some(only) = node.remove("const") {
            node.insert("enum".into(), json!([only]));
        }
        let is = |name: &str| match node.get("type") {
            Some(Value::Array(types)) => types.iter().any(|kind| kind == name),
            kind => kind.is_some_and(|kind| kind == name),
        };
        let (is_object, is_array) = (is("object"), is("array"));
        fits &= ["type", "anyOf", "$ref"].iter().filter(|keyword| node.contains_key(**keyword)).count() == 1;
        fits &= !BEYOND.iter().any(|keyword| node.contains_key(*keyword));
        fits &= !is_array || node.get("items").is_some_and(Value::is_object);
        fits &= node.get("additionalProperties").is_none_or(|others| others == false);
        let is_reference = node.contains_key("$ref");
        node.retain(|keyword, _| KEPT.contains(&keyword.as_str()) && !(is_reference && keyword == "description"));
        if is_object {
            let properties = node.get("properties").and_then(Value::as_object);
            fits &= properties.is_some_and(|named| !named.is_empty() && named.values().all(Value::is_object));
            all_required &= properties.map(Map::len) == node.get("required").and_then(Value::as_array).map(Vec::len);
            node.insert("additionalProperties".into(), false.into());
        }
    });
    (fits && original["type"] == "object").then_some((schema, all_required))
}

/// An output schema as Anthropic enforces it, or `None` if it is beyond the limits that most of its models have.
pub(super) fn for_anthropic(original: &Value) -> Option<Value> {
    const MOST_UNIONS: usize = 16;
    const MOST_OPTIONAL: usize = 24;
    let (mut schema, mut unions, mut optional) = (close(original)?.0, 0, 0);
    walk(&mut schema, &mut |node| {
        let has_several_types = node.get("type").is_some_and(Value::is_array);
        unions += usize::from(has_several_types || node.contains_key("anyOf"));
        let required = node.get("required").and_then(Value::as_array).map_or(0, Vec::len);
        optional += node.get("properties").and_then(Value::as_object).map_or(0, Map::len).saturating_sub(required);
        // It finds that an enum's values do not match a list of types.
        if has_several_types && node.contains_key("enum") {
            node.remove("type");
        }
    });
    (unions <= MOST_UNIONS && optional <= MOST_OPTIONAL).then_some(schema)
}

/// Whether following references leads in a circle, or nowhere.
fn is_recursive(root: &Value) -> bool {
    fn visit<'a>(root: &'a Value, node: &'a Value, path: &mut Vec<&'a str>, cleared: &mut HashSet<&'a str>) -> bool {
        if let Some(reference) = node["$ref"].as_str().filter(|reference| !cleared.contains(reference)) {
            let Some(referred) = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer)) else {
                return true;
            };
            if path.contains(&reference) || path.len() > MAX_DEPTH {
                return true;
            }
            path.push(reference);
            if visit(root, referred, path, cleared) {
                return true;
            }
            cleared.extend(path.pop());
        }
        let mut children =
            node.as_object().into_iter().flat_map(Map::values).chain(node.as_array().into_iter().flatten());
        children.any(|child| visit(root, child, path, cleared))
    }
    visit(root, root, &mut Vec::new(), &mut HashSet::new())
}

/// The `name`, `schema` and `strict` of an output format for OpenAI, which takes only objects.
pub(super) fn for_openai(schema: &Value) -> Option<Value> {
    match close(schema) {
        Some((schema, true)) => Some(json!({ "name": "answer", "schema": schema, "strict": true })),
        _ if schema["type"] == "object" && schema["properties"].is_object() => {
            Some(json!({ "name": "answer", "schema": flatten(schema), "strict": false }))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_at_the_root_becomes_one_object() {
        let schema = json!({
            "$defs": { "Move": { "properties": { "op": { "const": "move" }, "to": {} }, "required": ["op", "to"] } },
            "oneOf": [{ "$ref": "#/$defs/Move" }, { "properties": { "op": { "const": "stop" } }, "required": ["op"] }],
        });
        let op = json!({ "anyOf": [{ "const": "move" }, { "const": "stop" }] });
        let flat = json!({
            "$defs": schema["$defs"], "type": "object", "properties": { "op": op, "to": {} }, "required": ["op"],
        });
        assert_eq!(*flatten(&schema), flat);
    }

    #[test]
    fn odd_roots_become_an_empty_object() {
        let either = json!({ "type": "object", "anyOf": [{ "required": ["a"] }, { "required": ["b"] }] });
        for schema in [either, json!(true), json!({}), json!({ "allOf": [{ "$ref": "#" }, { "$ref": "#" }] })] {
            assert_eq!(*flatten(&schema), json!({ "type": "object", "properties": {} }));
        }
    }

    #[test]
    fn a_property_named_like_a_keyword_is_kept() {
        let schema = json!({ "title": "Book", "properties": { "title": { "const": "x", "format": "uri" } } });
        assert_eq!(for_gemini(&schema), json!({ "properties": { "title": { "enum": ["x"] } } }));
    }

    #[test]
    fn a_schema_is_closed_only_where_no_valid_answer_is_lost() {
        let holding = |shape: Value| json!({ "type": "object", "properties": { "a": shape }, "required": ["a"] });
        let closed = close(&holding(json!({ "type": "integer", "minimum": 0 }))).unwrap();
        let mut expected = holding(json!({ "type": "integer" }));
        expected["additionalProperties"] = false.into();
        assert_eq!(closed, (expected, true));
        let map = json!({ "type": "object", "additionalProperties": { "type": "string" } });
        for shape in [map, json!(true), json!({}), json!({ "type": "array" }), json!({ "$ref": "#" })] {
            assert!(close(&holding(shape.clone())).is_none(), "{shape}");
        }
    }

    fn object(fields: usize, field: &Value) -> Value {
        json!({ "type": "object", "properties": (0..fields).map(|n| (format!("f{n}"), field.clone())).collect::<Map<_, _>>() })
    }

    #[test]
    fn anthropic_gets_an_optional_enum_without_types_and_no_schema_past_its_limits() {
        let level = json!({ "type": ["string", "null"], "enum": ["low", null] });
        assert_eq!(for_anthropic(&object(16, &level)).unwrap()["properties"]["f0"], json!({ "enum": ["low", null] }));
        assert_eq!(for_anthropic(&object(17, &level)), None);
        assert_eq!(for_anthropic(&object(25, &json!({ "type": "string" }))), None);
    }

    #[test]
    fn gemini_gets_a_reference_without_siblings() {
        let described = json!({ "$ref": "#/$defs/a", "description": "An a." });
        assert_eq!(for_gemini(&object(1, &described))["properties"]["f0"], json!({ "$ref": "#/$defs/a" }));
    }
}
