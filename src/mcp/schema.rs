//! The two forms of a server's schema: one that every provider takes, and one that arguments are checked against.
//!
//! A provider refuses the whole request over one rule that it dislikes, so what the model is shown is the looser form.

use serde_json::{Map, Value, json};

use super::repair::{repair, walk, without_draft};
use crate::text::shorten;
use crate::tool::{Arguments, Schema};
use crate::util::digest::short_hash;
use crate::util::json_depth::fits;
use crate::util::json_text::{fields, object};

const LARGEST: usize = 128 << 10;
const DEEPEST: usize = 32;
/// Bounds the work of flattening, since references can form cycles.
const MOST_BRANCHES: usize = 256;
const NOT_AT_ROOT: [&str; 10] = ["$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "enum", "const"];
/// Providers check patterns with engines that lack these parts of JavaScript's syntax.
const NOT_IN_PATTERNS: [&str; 7] = ["\\p{", "\\P{", "\\u{", "\\k<", "\\c", "(?<", "[^]"];

/// The parameters of one tool.
pub(super) struct Parameters {
    /// What the model is shown. It accepts all that the server's schema does.
    pub(super) shown: Value,
    /// What is not checked as the server asks, in words that follow the tool's name.
    pub(super) loss: Option<String>,
    checked: Option<Schema>,
    /// The rules at the root that the model is not shown, as the end of a complaint.
    hidden: String,
    /// The name that is shown and the server's own, where providers would refuse that.
    renamed: Vec<(String, String)>,
}

impl Parameters {
    pub(super) fn new(published: &Value) -> Self {
        let mut schema = if published.is_object() { published.clone() } else { json!({}) };
        let is_too_large = !fits(&schema, DEEPEST) || schema.to_string().len() > LARGEST;
        if is_too_large {
            schema = outline(&schema);
        }
        schema["type"] = json!("object");
        let (original, dropped) = (schema.clone(), repair(&mut schema));
        // A schema that needs no change keeps the name of its draft.
        if schema != original || Schema::compile(&schema).is_err() {
            schema = without_draft(&schema);
        }
        let checked = Schema::compile(&without_draft(&schema)).ok();
        let loss = if is_too_large || checked.is_none() {
            schema = outline(&schema);
            let why = if is_too_large { "is over 128 KiB or 32 levels" } else { "cannot be read" };
            Some(format!("has a schema that {why}, so only the outline of its arguments is used"))
        } else {
            let rules = shorten(&dropped.join("`, `"), 200).into_owned();
            (!dropped.is_empty())
                .then(|| format!("has rules that cannot be read, which are left to the server: `{rules}`"))
        };
        let (mut shown, hidden) = without_root_rules(&schema);
        loosen(&mut shown);
        let renamed = rename_properties(&mut shown);
        let mut shown = Value::from(shown);
        walk(&mut shown, &mut loosen);
        if Schema::compile(&shown).is_err() {
            // Some reference led into a rule that is hidden or a property that is renamed.
            repair(&mut shown);
        }
        Self { shown, loss, checked, hidden, renamed }
    }

    /// The arguments as the server is to get them, or what the model must change.
    pub(super) fn conform(&self, mut arguments: Arguments) -> Result<Arguments, String> {
        if self.renamed.iter().any(|(shown, _)| arguments.get(shown).is_some()) {
            let own = |name: String| {
                self.renamed.iter().find(|(shown, _)| *shown == name).map_or(name, |(_, own)| own.clone())
            };
            let fields = fields(arguments.as_str()).into_iter().flatten();
            arguments = Arguments::parse(&object(fields.map(|(name, json)| (own(name), json))))?;
        }
        let Some(checked) = &self.checked else { return Ok(arguments) };
        checked.conform(arguments).map_err(|why| why + &self.hidden)
    }
}

/// The names, types and descriptions of the arguments, with as much of their insides as fits.
fn outline(schema: &Value) -> Value {
    let smaller = [6, 3, 1].into_iter().map(|levels| outline_to(schema, schema, levels, &mut (LARGEST / 32)));
    let fitting = smaller.into_iter().find(|outline| outline.to_string().len() <= LARGEST);
    fitting.filter(|outline| Schema::compile(outline).is_ok()).unwrap_or_else(|| json!({ "type": "object" }))
}

fn outline_to(schema: &Value, root: &Value, levels: usize, nodes_left: &mut usize) -> Value {
    const TYPES: [&str; 6] = ["string", "integer", "number", "boolean", "array", "object"];
    *nodes_left = nodes_left.saturating_sub(1);
    let target = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
    let (schema, mut node) = (target.unwrap_or(schema), Map::new());
    let mut keep = |keyword: &str, rule: Option<Value>| node.extend(rule.map(|rule| (keyword.to_owned(), rule)));
    keep("type", schema["type"].as_str().filter(|kind| TYPES.contains(kind)).map(Value::from));
    keep("description", schema["description"].as_str().map(|text| shorten(text, 500).into()));
    if levels > 0 && (*nodes_left > 0 || levels == 1) {
        let mut inside = |schema| outline_to(schema, root, levels - 1, nodes_left);
        keep("items", schema.get("items").filter(|items| items.is_object()).map(&mut inside));
        let named = schema["properties"].as_object();
        keep("properties", named.map(|named| named.iter().map(|(name, shape)| (name, inside(shape))).collect()));
        let is_required =
            |name: &&String| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        keep("required", named.map(|named| named.keys().filter(is_required).cloned().collect()));
    }
    node.into()
}

/// One plain object with the properties of every branch, and the rules that this hides.
fn without_root_rules(schema: &Value) -> (Map<String, Value>, String) {
    let mut shown = schema.as_object().cloned().unwrap_or_default();
    shown.entry("properties").or_insert_with(|| json!({}));
    let rules: Map<_, _> = NOT_AT_ROOT.iter().filter_map(|key| shown.shift_remove_entry(*key)).collect();
    if rules.is_empty() {
        return (shown, String::new());
    }
    shown.shift_remove("unevaluatedProperties");
    flatten(schema, &mut shown);
    (shown, format!(". They must also match {}", shorten(&Value::from(rules).to_string(), 2000)))
}

/// Gives names such as `$filter` and `ids[]` a likeness that providers take.
fn rename_properties(shown: &mut Map<String, Value>) -> Vec<(String, String)> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-');
    let Some(Value::Object(properties)) = shown.get_mut("properties") else { return Vec::new() };
    let mut renamed: Vec<(String, String)> = Vec::new();
    for own in properties.keys().filter(|name| !(1..=64).contains(&name.len()) || !name.chars().all(is_legal)) {
        let mut name: String = own.chars().map(|c| if is_legal(c) { c } else { '_' }).take(55).collect();
        if !own.is_ascii()
            || name.is_empty()
            || properties.contains_key(&name)
            || renamed.iter().any(|(taken, _)| *taken == name)
        {
            name = format!("{name}_{}", short_hash(own.as_bytes(), 4));
        }
        renamed.push((name, own.clone()));
    }
    let likeness = |own: &str| renamed.iter().find(|(_, other)| other == own).map(|(name, _)| name.clone());
    let renaming = std::mem::take(properties).into_iter().map(|(own, mut shape)| {
        let Some(name) = likeness(&own) else { return (own, shape) };
        shape.as_object_mut().into_iter().for_each(|shape| add_note(shape, &format!("Stands for {own:?}.")));
        (name, shape)
    });
    *properties = renaming.collect();
    for name in shown.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        name.as_str().and_then(likeness).into_iter().for_each(|likeness| *name = likeness.into());
    }
    renamed
}

/// Removes or fills in what is valid JSON Schema, but what some provider refuses.
fn loosen(node: &mut Map<String, Value>) {
    let is_array = node
        .get("type")
        .is_some_and(|kind| kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&json!("array"))));
    if is_array && !node.get("items").is_some_and(Value::is_object) {
        node.insert("items".to_owned(), json!({}));
    }
    let pattern = node.get("pattern").and_then(Value::as_str);
    if let Some(pattern) = pattern.filter(|pattern| NOT_IN_PATTERNS.iter().any(|part| pattern.contains(part))) {
        add_note(node, &format!("Must match {pattern}"));
        node.shift_remove("pattern");
    }
    let required = node.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    if let Some(Value::Object(properties)) = node.get_mut("properties") {
        properties.values_mut().filter(|shape| **shape == true).for_each(|shape| *shape = json!({}));
        for name in required.iter().filter_map(Value::as_str) {
            properties.entry(name).or_insert_with(|| json!({}));
        }
    }
}

fn add_note(node: &mut Map<String, Value>, note: &str) {
    let description = node.get("description").and_then(Value::as_str).unwrap_or_default();
    node.insert("description".to_owned(), format!("{description} {note}").trim_start().into());
}

/// Gives `shown` the properties of every branch of `root`. Only what every valid value has stays required.
fn flatten(root: &Value, shown: &mut Map<String, Value>) {
    let mut branches = vec![(root, true)];
    let mut forms = Map::new();
    let mut required = Vec::new();
    let mut next = 0;
    while let Some(&(branch, always)) = branches.get(next).filter(|_| next < MOST_BRANCHES) {
        next += 1;
        for (name, form) in branch["properties"].as_object().into_iter().flatten() {
            if let Value::Array(forms) = forms.entry(name).or_insert_with(|| json!([]))
                && !forms.contains(form)
            {
                forms.push(form.clone());
            }
        }
        for name in branch["required"].as_array().into_iter().flatten().filter(|_| always) {
            required.extend((!required.contains(name)).then(|| name.clone()));
        }
        let target = branch["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        branches.extend(target.map(|target| (target, always)));
        for (key, always) in [("allOf", always), ("anyOf", false), ("oneOf", false)] {
            branches.extend(branch[key].as_array().into_iter().flatten().map(|part| (part, always)));
        }
        branches.extend(["then", "else"].iter().filter_map(|key| Some((branch.get(key)?, false))));
    }
    let properties = forms.into_iter().map(|(name, forms)| match forms.as_array().map(Vec::as_slice) {
        Some([only]) => (name, only.clone()),
        _ => (name, json!({ "anyOf": forms })),
    });
    shown.insert("properties".to_owned(), properties.collect::<Map<_, _>>().into());
    if !required.is_empty() {
        shown.insert("required".to_owned(), required.into());
    }
}
