//! Values that must never be stored or shown.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

/// Shorter values occur in ordinary text, and masking them would garble it.
const SHORTEST_MASKED: usize = 8;
pub(crate) const MASK: &str = "[secret]";

static LIVE: RwLock<Vec<Weak<str>>> = RwLock::new(Vec::new());

/// A key or password. It cannot be printed or serialised, and while it lives, its value is masked in all text that
/// enters a journal. Values under 8 bytes are not masked.
#[derive(Clone, derive_more::Debug)]
#[debug("{MASK}")]
pub struct Secret(Arc<str>);

impl Secret {
    /// Wraps `value` and starts masking it.
    pub fn new(value: impl AsRef<str>) -> Self {
        let value: Arc<str> = value.as_ref().into();
        if value.len() >= SHORTEST_MASKED {
            let mut live = LIVE.write();
            live.retain(|secret| secret.strong_count() > 0);
            // Longest first, so that a secret that contains another is masked whole.
            let place = live.partition_point(|other| other.upgrade().is_none_or(|other| other.len() > value.len()));
            live.insert(place, Arc::downgrade(&value));
        }
        Self(value)
    }

    /// The value, for the one place that needs it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// `text` with the value of every live secret replaced.
    pub fn mask(text: &str) -> Cow<'_, str> {
        let mut text = Cow::Borrowed(text);
        if text.len() < SHORTEST_MASKED {
            return text;
        }
        for secret in LIVE.read().iter().filter_map(Weak::upgrade) {
            if text.contains(&*secret) {
                text = text.replace(&*secret, MASK).into();
            }
            // Results and arguments are often JSON, in which these characters are spelled differently.
            if secret.contains(|c: char| c == '"' || c == '\\' || c.is_control()) {
                let quoted = serde_json::Value::from(&*secret).to_string();
                text = text.replace(&quoted[1..quoted.len() - 1], MASK).into();
            }
        }
        text
    }

    pub(crate) fn mask_in_place<T: AsRef<str> + From<String>>(text: &mut T) {
        if let Cow::Owned(masked) = Self::mask(text.as_ref()) {
            *text = masked.into();
        }
    }
}

impl<T: AsRef<str>> From<T> for Secret {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_inside_json_too() {
        let secret = Secret::new("line \"one\"\nline two");
        assert_eq!(Secret::mask(&serde_json::json!([secret.expose()]).to_string()), r#"["[secret]"]"#);
    }

    #[test]
    fn a_secret_is_masked_while_it_lives() {
        let secrets = [Secret::new("tulip-4711"), Secret::new("tulip-4711-extended")];
        assert_eq!(Secret::mask("a tulip-4711-extended b tulip-4711"), "a [secret] b [secret]");
        assert_eq!(format!("{:?}", secrets[0]), "[secret]");
        drop(secrets);
        assert_eq!(Secret::mask("tulip-4711"), "tulip-4711");
    }
}
