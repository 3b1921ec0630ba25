//! Making a server's schema fit for providers, which refuse a whole request over one union at a schema's root.

use serde_json::{Map, Value, json};

use crate::text::shorten;
use crate::tool::{Schema, ToolError};

const LARGEST: usize = 128 << 10;
const DEEPEST: usize = 32;
/// Bounds the work of flattening, since references can form cycles.
const MOST_BRANCHES: usize = 256;
const NOT_AT_ROOT: [&str; 10] = ["$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "enum", "const"];

/// The parameters of one tool.
pub(super) struct Parameters {
    /// What the model is shown. It accepts all that the server's schema does.
    pub(super) shown: Value,
    /// The server's schema where that is stricter, and the rules that were left out, as text.
    stricter: Option<(Schema, String)>,
}

impl Parameters {
    pub(super) fn new(schema: &Value) -> Result<Self, String> {
        if !crate::util::json_depth::fits(schema, DEEPEST) {
            return Err(format!("its schema is nested more than {DEEPEST} deep"));
        }
        if schema.to_string().len() > LARGEST {
            return Err("its schema is larger than 128 KiB".to_owned());
        }
        let mut shown = schema.as_object().cloned().ok_or("its schema is not an object")?;
        shown.entry("type").or_insert_with(|| json!("object"));
        shown.entry("properties").or_insert_with(|| json!({}));
        let rules: Map<_, _> = NOT_AT_ROOT.iter().filter_map(|key| shown.remove_entry(*key)).collect();
        if rules.is_empty() {
            return Ok(Self { shown: shown.into(), stricter: None });
        }
        shown.remove("unevaluatedProperties");
        flatten(schema, &mut shown)?;
        let strict = Schema::compile(schema).map_err(|error| format!("its schema is not valid: {error}"))?;
        let rules = shorten(&Value::from(rules).to_string(), 2000).into_owned();
        Ok(Self { shown: shown.into(), stricter: Some((strict, rules)) })
    }

    /// Checks the rules that [`shown`](Self::shown) leaves out.
    pub(super) fn check(&self, arguments: &Value) -> Result<(), ToolError> {
        let Some((strict, rules)) = &self.stricter else { return Ok(()) };
        strict.check(arguments).map_err(|why| format!("Invalid arguments: {why}. They must also match {rules}").into())
    }
}

/// Gives `shown` the properties of every branch of `root`. Only what every valid value has stays required.
fn flatten(root: &Value, shown: &mut Map<String, Value>) -> Result<(), String> {
    let mut branches = vec![(root, true)];
    let mut forms = std::collections::BTreeMap::<&str, Vec<&Value>>::new();
    let mut required = Vec::new();
    let mut next = 0;
    while let Some(&(branch, always)) = branches.get(next) {
        next += 1;
        for (name, form) in branch["properties"].as_object().into_iter().flatten() {
            let forms = forms.entry(name).or_default();
            forms.extend((!forms.contains(&form)).then_some(form));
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
        if branches.len() > MOST_BRANCHES {
            return Err(format!("its schema refers to itself, or has more than {MOST_BRANCHES} branches"));
        }
    }
    let properties = forms.into_iter().map(|(name, forms)| match forms.as_slice() {
        [only] => (name.to_owned(), Value::clone(only)),
        _ => (name.to_owned(), json!({ "anyOf": forms })),
    });
    shown.insert("properties".to_owned(), properties.collect::<Map<_, _>>().into());
    if !required.is_empty() {
        shown.insert("required".to_owned(), required.into());
    }
    Ok(())
}
