//! How deep JSON may be before it is stored.

use serde_json::Value;

/// A JSON reader stops at 128 levels, and an entry adds some of its own. What is stored must read back.
const DEEPEST: usize = 100;

/// Says so if `value` is too deep to store.
pub(crate) fn check_nesting(value: &Value) -> Result<(), String> {
    if fits(value, DEEPEST) { Ok(()) } else { Err(format!("JSON may be nested at most {DEEPEST} levels deep")) }
}

/// Whether `value` has at most this many levels.
pub(crate) fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| fits(field, levels - 1)),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => true,
    }
}
