//! `${VAR}` and `${VAR:-default}` in configuration, and which of its values are secrets.

use crate::Secret;

/// Text with its variables filled in.
pub(crate) struct Expanded {
    pub(crate) text: String,
    /// The credentials in it, which are masked for as long as these live.
    pub(crate) secrets: Vec<Secret>,
}

impl Expanded {
    /// The text as the value of the variable or header `name`, which keeps its credentials masked.
    #[cfg_attr(not(feature = "config"), allow(dead_code))]
    pub(crate) fn into_setting(self, name: &str) -> Secret {
        Secret::setting(name, self.text).holding(self.secrets)
    }
}

/// Why text could not be expanded.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ExpandError {
    #[error("the environment variable {0} is not set; set it, or give a default as in ${{{0}:-value}}")]
    Unset(String),
    #[error("${{{0}}} is not a variable; write ${{NAME}} or ${{NAME:-default}}, or $${{ for a plain ${{")]
    Malformed(String),
    #[error("a ${{ is never closed; add the }}, or write $${{ for a plain ${{")]
    Unclosed,
}

/// Fills in `${VAR}`, `${env:VAR}` and `${VAR:-default}` from the environment. `$${` stands for `${`.
pub(crate) fn expand(text: &str) -> Result<Expanded, ExpandError> {
    expand_with(text, &|name| std::env::var(name).ok())
}

pub(crate) fn expand_with(text: &str, lookup: &dyn Fn(&str) -> Option<String>) -> Result<Expanded, ExpandError> {
    let mut expanded = Expanded { text: String::new(), secrets: Vec::new() };
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.text.push_str(before);
        if before.ends_with('$') {
            expanded.text.push('{');
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or(ExpandError::Unclosed)?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') || inside.contains("${") {
            return Err(ExpandError::Malformed(inside.to_owned()));
        }
        match (lookup(name).filter(|value| !value.is_empty() || default.is_none()), default) {
            (Some(value), _) => {
                expanded.text.push_str(&value);
                expanded.secrets.extend(credential(name, &value));
            }
            (None, Some(default)) => expanded.text.push_str(default),
            (None, None) => return Err(ExpandError::Unset(name.to_owned())),
        }
        rest = after;
    }
    expanded.text.push_str(rest);
    // An address may get its password from a variable of any name, or have it written out.
    expanded.secrets.extend(credential("", &expanded.text));
    Ok(expanded)
}

/// The value of a header or variable, if it holds a credential.
pub(crate) fn credential(name: &str, value: &str) -> Option<Secret> {
    Some(Secret::setting(name, value)).filter(Secret::masks_anything)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str) -> Result<Expanded, ExpandError> {
        expand_with(text, &|name| match name {
            "A" => Some("${B}".to_owned()),
            "EMPTY" => Some(String::new()),
            "TOKEN" => Some("marigold-8842".to_owned()),
            "PART" => Some("fennel-2290".to_owned()),
            "DIR" => Some(env!("CARGO_MANIFEST_DIR").to_owned()),
            _ => None,
        })
    }

    #[test]
    fn variables_are_filled_in_once() {
        let text = filled("$A ${A} ${env:A} ${B:-x:-y} ${EMPTY:-z}${EMPTY}${B:-} $${A}").unwrap().text;
        assert_eq!(text, "$A ${B} ${B} x:-y z ${A}");
    }

    #[test]
    fn a_mistake_is_named() {
        assert_eq!(filled("${B}").err(), Some(ExpandError::Unset("B".to_owned())));
        assert_eq!(filled("${input:key}").err(), Some(ExpandError::Malformed("input:key".to_owned())));
        assert_eq!(filled("${B:-${A}}").err(), Some(ExpandError::Malformed("B:-${A".to_owned())));
        assert_eq!(filled("${A").err(), Some(ExpandError::Unclosed));
    }

    #[test]
    fn values_are_masked_but_paths_and_defaults_are_not() {
        let expanded = filled("${TOKEN} ${DIR} ${B:-a-long-default}").unwrap();
        assert_eq!(Secret::mask(&expanded.text), format!("[secret] {} a-long-default", env!("CARGO_MANIFEST_DIR")));
    }

    #[test]
    fn a_password_in_an_address_is_masked_whatever_its_variable_is_called() {
        let url = filled("postgres://shop:${PART}@db/shop").unwrap().into_setting("URL");
        assert_eq!(Secret::mask(url.expose()), "postgres://shop:[secret]@db/shop");
    }
}
