//! `${VAR}` and `${VAR:-default}` in configuration, and which of its values are secrets.

use std::path::Path;

use heck::ToSnakeCase;

use crate::Secret;

/// Their values are in ordinary output, which masking would garble.
const PUBLIC_VARIABLES: [&str; 8] = ["PATH", "USER", "USERNAME", "LOGNAME", "HOSTNAME", "LANG", "TERM", "TZ"];
/// A word of a name that ends in one of these marks its value as a credential.
const CREDENTIAL_WORDS: &str = "auth authentication authorization cookie credential key pass passphrase passwd \
    password pw pwd secret token";
const LONGEST_PLAIN_WORD: usize = 12;

/// Text with its variables filled in.
pub(crate) struct Expanded {
    pub(crate) text: String,
    /// The values that came from the environment. They are masked for as long as these live.
    pub(crate) secrets: Vec<Secret>,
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
                expanded.secrets.extend(may_be_secret(name, &value).then(|| Secret::new(value)));
            }
            (None, Some(default)) => expanded.text.push_str(default),
            (None, None) => return Err(ExpandError::Unset(name.to_owned())),
        }
        rest = after;
    }
    expanded.text.push_str(rest);
    Ok(expanded)
}

/// The secret in a header or variable whose name suggests one, without a scheme such as `Bearer`.
pub(crate) fn credential(name: &str, value: &str) -> Option<Secret> {
    let value = value.trim();
    let value = if name.to_ascii_lowercase().ends_with("authorization") { value.rsplit(' ').next()? } else { value };
    (names_credential(name) && !is_path(value)).then(|| Secret::new(value))
}

/// Anything from the environment may be, but for what ordinary text holds too: with `${HOME}` or `production` masked,
/// the model could not read the project's files as they are.
fn may_be_secret(name: &str, value: &str) -> bool {
    let is_word = value.len() <= LONGEST_PLAIN_WORD && value.chars().all(|c| c.is_ascii_lowercase());
    !is_path(value) && (names_credential(name) || !(is_word || PUBLIC_VARIABLES.contains(&name)))
}

fn names_credential(name: &str) -> bool {
    let marks = |word: &str| {
        CREDENTIAL_WORDS
            .split(' ')
            .any(|mark| word.ends_with(mark) || word.strip_suffix('s').is_some_and(|one| one.ends_with(mark)))
    };
    name.to_snake_case().split(|c: char| !c.is_ascii_alphabetic()).any(marks)
}

fn is_path(value: &str) -> bool {
    Path::new(value).is_absolute() && Path::new(value).exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str) -> Result<Expanded, ExpandError> {
        expand_with(text, &|name| match name {
            "A" => Some("${B}".to_owned()),
            "EMPTY" => Some(String::new()),
            "TOKEN" => Some("marigold-8842".to_owned()),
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
    fn only_a_whole_word_in_a_name_marks_a_credential() {
        let marked = "API_KEY apiKey authHeader X-Authentication DB_PW GITHUB_TOKEN2 PGPASSWORD DB_PASS CLIENT_SECRETS";
        for name in marked.split(' ') {
            assert!(credential(name, "larkspur").is_some() && may_be_secret(name, "larkspur"), "{name}");
        }
        for name in ["GIT_AUTHOR_NAME", "TOKENIZER", "KEYBOARD", "STAGE"] {
            assert!(credential(name, "larkspur").is_none() && !may_be_secret(name, "larkspur"), "{name}");
        }
        assert!(credential("SSH_KEY_PATH", env!("CARGO_MANIFEST_DIR")).is_none());
        assert!(may_be_secret("DATABASE_URL", "postgres://u:p@h/d"));
    }

    #[test]
    fn values_are_masked_but_paths_and_defaults_are_not() {
        let expanded = filled("${TOKEN} ${DIR} ${B:-a-long-default}").unwrap();
        assert_eq!(Secret::mask(&expanded.text), format!("[secret] {} a-long-default", env!("CARGO_MANIFEST_DIR")));
    }
}
