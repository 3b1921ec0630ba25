//! Rewriting a schema of any draft or dialect as valid JSON Schema 2020-12, which providers demand.
//!
//! A rule that cannot be read is dropped. That only ever lets more through, and the server still checks what it gets.

use jsonschema::draft202012::meta;
use serde_json::{Map, Value, json};

use crate::tool::Schema;

type Node = Map<String, Value>;

const HOLD_ONE: [&str; 12] = [
    "items",
    "additionalProperties",
    "additionalItems",
    "unevaluatedProperties",
    "unevaluatedItems",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
    "contentSchema",
];
const HOLD_A_LIST: [&str; 5] = ["allOf", "anyOf", "oneOf", "prefixItems", "items"];
const HOLD_BY_NAME: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];

/// The schemas directly within `node`, each with the keyword that holds it. Names and examples are not among them.
fn children(node: &mut Node) -> impl Iterator<Item = (&str, &mut Value)> {
    node.iter_mut().flat_map(|(keyword, value)| {
        let keyword = keyword.as_str();
        let within: Vec<_> = if value.is_array() && HOLD_A_LIST.contains(&keyword) {
            value.as_array_mut().into_iter().flatten().collect()
        } else if HOLD_BY_NAME.contains(&keyword) {
            let named = value.as_object_mut().into_iter().flat_map(Map::values_mut);
            named.filter(|value| keyword != "dependencies" || !value.is_array()).collect()
        } else {
            HOLD_ONE.contains(&keyword).then_some(value).into_iter().collect()
        };
        within.into_iter().map(move |child| (keyword, child))
    })
}

/// Calls `visit` on `schema` and every schema within it, from the outside in.
pub(super) fn walk(schema: &mut Value, visit: &mut impl FnMut(&mut Node)) {
    if let Value::Object(node) = schema {
        visit(node);
        children(node).for_each(|(_, child)| walk(child, visit));
    }
}

/// Repairs `root`, and returns the keywords of the rules that this cost.
pub(super) fn repair(root: &mut Value) -> Vec<String> {
    walk(root, &mut modernise);
    let mut dropped = Vec::new();
    if Schema::compile(&without_draft(root)).is_err() || names_surrogates(&root.to_string()) {
        let whole = root.clone();
        drop_unreadable(root, &whole, &mut dropped);
    }
    // In these, a rule that is looser makes the whole stricter.
    if !dropped.is_empty() {
        walk(root, &mut |node| {
            node.retain(|keyword, _| !["not", "if", "then", "else"].contains(&keyword.as_str()));
            if let Some(branches) = node.shift_remove("oneOf") {
                node.entry("anyOf").or_insert(branches);
            }
        });
    }
    dropped.sort();
    dropped.dedup();
    dropped
}

/// `root` as 2020-12, whatever it says of itself. A `format` is then only a hint.
pub(super) fn without_draft(root: &Value) -> Value {
    let mut root = root.clone();
    walk(&mut root, &mut |node| drop(node.shift_remove("$schema")));
    root
}

/// Spells what older drafts, OpenAPI and Python's type names mean in the way of today's draft.
fn modernise(node: &mut Node) {
    node.retain(|keyword, value| !value.is_null() || keyword == "const" || keyword == "default");
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if node.get(exclusive).is_some_and(Value::is_boolean) && node.shift_remove(exclusive) == Some(true.into()) {
            let limit = node.shift_remove(bound);
            node.extend(limit.map(|limit| (exclusive.to_owned(), limit)));
        }
    }
    if node.get("items").is_some_and(Value::is_array) {
        for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
            let rule = node.shift_remove(old);
            node.extend(rule.map(|rule| (new.to_owned(), rule)));
        }
    }
    if node.get("required").is_some_and(Value::is_boolean) {
        node.shift_remove("required");
    }
    let mut required = node.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    for (name, property) in node.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if property.is_string() {
            *property = json!({ "type": property.take() });
        }
        required.extend((property["required"] == true).then(|| json!(name)));
    }
    if !required.is_empty() {
        let mut seen = std::collections::HashSet::new();
        required.retain(|name| seen.insert(name.clone()));
        node.insert("required".to_owned(), required.into());
    }
    if node.get("nullable") == Some(&true.into()) {
        node.shift_remove("nullable");
        for (keyword, none) in [("type", json!("null")), ("enum", Value::Null)] {
            match node.get_mut(keyword) {
                Some(Value::Array(list)) if !list.contains(&none) => list.push(none),
                Some(one @ Value::String(_)) if *one != none => *one = json!([one.take(), none]),
                _ => {}
            }
        }
    }
    match node.get_mut("type") {
        Some(Value::Array(types)) => types.iter_mut().for_each(rename_type),
        Some(one) => rename_type(one),
        None => {}
    }
}

fn rename_type(name: &mut Value) {
    let Value::String(name) = name else { return };
    name.make_ascii_lowercase();
    let standard = match name.as_str() {
        "str" | "text" => "string",
        "int" | "long" => "integer",
        "float" | "double" => "number",
        "bool" => "boolean",
        "list" => "array",
        "dict" | "map" => "object",
        _ => return,
    };
    *name = standard.to_owned();
}

/// Works from the inside out, so that a rule is judged only by its own faults.
fn drop_unreadable(schema: &mut Value, root: &Value, dropped: &mut Vec<String>) {
    let Value::Object(node) = schema else { return };
    for (keyword, child) in children(node) {
        if !child.is_object() && !child.is_boolean() {
            dropped.push(keyword.to_owned());
            *child = json!({});
        }
        drop_unreadable(child, root, dropped);
    }
    let had_patterns = node.contains_key("patternProperties");
    node.retain(|keyword, rule| {
        let is_pattern =
            |pattern: &str| !names_surrogates(pattern) && Schema::compile(&json!({ "pattern": pattern })).is_ok();
        let is_readable = match (keyword.as_str(), &*rule) {
            // These name the schema and check nothing, but change what its references mean.
            ("$id" | "$schema" | "$vocabulary", _) => return false,
            ("$ref", Value::String(target)) => leads_to_schema(target, root),
            ("$dynamicRef" | "$recursiveRef", _) => false,
            ("pattern", Value::String(pattern)) => is_pattern(pattern),
            ("patternProperties", Value::Object(named)) => named.keys().all(|pattern| is_pattern(pattern)),
            _ => meta::is_valid(&json!({ keyword: rule })),
        };
        dropped.extend((!is_readable).then(|| keyword.clone()));
        is_readable
    });
    if had_patterns && !node.contains_key("patternProperties") {
        node.retain(|keyword, _| keyword != "additionalProperties" && keyword != "unevaluatedProperties");
    }
}

/// JavaScript can match an emoji as two halves, which our engine reads as a rule that nothing meets.
fn names_surrogates(pattern: &str) -> bool {
    pattern
        .to_ascii_lowercase()
        .split("\\ud")
        .skip(1)
        .any(|rest| rest.starts_with(['8', '9', 'a', 'b', 'c', 'd', 'e', 'f']))
}

fn leads_to_schema(target: &str, root: &Value) -> bool {
    let found = target.strip_prefix('#').and_then(|pointer| root.pointer(pointer));
    found.is_some_and(|found| found.is_object() || found.is_boolean()) && meta::is_valid(&json!({ "$ref": target }))
}
