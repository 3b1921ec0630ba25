//! Reshapes JSON Schemas for providers that take only part of the standard.
//!
//! Arguments and answers are validated against the original, so a looser schema on the wire loses no safety.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::messages::is_plain;

type Object = Map<String, Value>;

/// What Anthropic and OpenAI refuse at the root of a tool's schema.
const NOT_AT_ROOT: [&str; 6] = ["allOf", "anyOf", "oneOf", "$ref", "enum", "not"];
/// The keywords whose value holds schemas by name, and those whose value is a schema or a list of them.
const NAMING: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const HOLDING: [&str; 10] =
    ["anyOf", "oneOf", "allOf", "prefixItems", "items", "additionalProperties", "not", "if", "then", "else"];
const MAX_DEPTH: usize = 32;

/// A tool's schema as every provider takes it. One rule that a provider refuses would fail every request.
pub(super) fn for_tool(schema: &Value) -> Cow<'_, Value> {
    let mut flat = flatten(schema);
    if has_oddity(&flat, schema) {
        walk(flat.to_mut(), &mut |node| {
            // Before 2020, a list of `items` was a tuple.
            if let Some(shapes) = node.get_mut("items").filter(|items| items.get(0).is_some()) {
                *shapes = json!({ "anyOf": shapes.take() });
            }
            node.retain(|keyword, value| !is_refused(keyword, value, schema));
            if lacks_items(node) {
                node.insert("items".into(), json!({}));
            }
        });
    }
    flat
}

/// The same for Anthropic, which refuses some names of properties. Those are told of in words instead.
pub(super) fn for_anthropic_tool(schema: &Value) -> Cow<'_, Value> {
    let is_legal =
        |name: &str| (1..=64).contains(&name.len()) && name.bytes().all(|byte| is_plain(byte) || byte == b'.');
    let mut tool = for_tool(schema);
    if tool["properties"].as_object().into_iter().flatten().all(|(name, _)| is_legal(name)) {
        return tool;
    }
    let root = tool.to_mut();
    let properties = root["properties"].as_object_mut().map(std::mem::take).unwrap_or_default();
    let required = root["required"].as_array_mut().map(std::mem::take).unwrap_or_default();
    let (legal, others): (Object, Object) = properties.into_iter().partition(|(name, _)| is_legal(name));
    let (required, also): (Vec<_>, Vec<_>) = required.into_iter().partition(|name| name.as_str().is_some_and(is_legal));
    let (said, others) =
        (root["description"].as_str().unwrap_or(""), json!({ "properties": others, "required": also }));
    root["description"] = format!("{said} It also has these properties, beside those listed: {others}").trim().into();
    (root["properties"], root["required"], root["additionalProperties"]) = (legal.into(), required.into(), true.into());
    tool
}

/// Whether a keyword is in a form that providers refuse, as those of older drafts are.
fn is_refused(keyword: &str, value: &Value, root: &Value) -> bool {
    const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
    let is_type = |name: &Value| TYPES.iter().any(|known| name == known);
    match (keyword, value) {
        ("type", Value::Array(names)) => names.is_empty() || !names.iter().all(is_type),
        ("type", name) => !is_type(name),
        ("required", names) => !names.is_array(),
        ("enum" | "anyOf" | "oneOf" | "allOf", members) => members.get(0).is_none(),
        ("items" | "properties", shape) => !shape.is_object(),
        ("description" | "title" | "format", text) => !text.is_string(),
        ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", bound) => !bound.is_number(),
        // Lookaround, named groups and Unicode classes are not in every provider's regular expressions.
        ("pattern", Value::String(pattern)) => {
            ["(?=", "(?!", "(?<", "\\p{", "\\P{", "\\u{"].iter().any(|odd| pattern.contains(odd))
        }
        ("$ref", to) => to.as_str().and_then(|to| root.pointer(to.strip_prefix('#')?)).is_none(),
        _ => false,
    }
}

/// OpenAI and Gemini refuse a list that does not say what it holds.
fn lacks_items(node: &Object) -> bool {
    has_type(node, "array") && !node.contains_key("items")
}

fn has_type(node: &Object, name: &str) -> bool {
    match node.get("type") {
        Some(Value::Array(types)) => types.iter().any(|kind| kind == name),
        kind => kind.is_some_and(|kind| kind == name),
    }
}

/// Whether [`for_tool`] has anything to change. Most schemas do not, and are not copied.
fn has_oddity(schema: &Value, root: &Value) -> bool {
    let Value::Object(node) = schema else { return false };
    let is_odd = |schema| has_oddity(schema, root);
    lacks_items(node)
        || node.iter().any(|(keyword, value)| match value {
            _ if is_refused(keyword, value, root) => true,
            Value::Object(named) if NAMING.contains(&keyword.as_str()) => named.values().any(is_odd),
            Value::Array(members) if HOLDING.contains(&keyword.as_str()) => members.iter().any(is_odd),
            schema => HOLDING.contains(&keyword.as_str()) && is_odd(schema),
        })
}

/// A tool's schema as one plain object. The properties of a union's members are all offered side by side.
fn flatten(schema: &Value) -> Cow<'_, Value> {
    let is_flat = NOT_AT_ROOT.iter().all(|keyword| schema.get(keyword).is_none());
    if is_flat && schema["type"] == "object" && schema["properties"].is_object() {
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
        match value {
            Value::Object(named) if NAMING.contains(&keyword.as_str()) => {
                named.values_mut().for_each(|schema| walk(schema, visit));
            }
            _ if !HOLDING.contains(&keyword.as_str()) => {}
            Value::Array(members) => members.iter_mut().for_each(|schema| walk(schema, visit)),
            schema => walk(schema, visit),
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
        let (is_object, is_array) = (has_type(node, "object"), has_type(node, "array"));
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
            Some(json!({ "name": "answer", "schema": for_tool(schema), "strict": false }))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests;
