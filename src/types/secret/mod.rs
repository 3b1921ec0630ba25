//! Values that must never be stored or shown.

mod classify;
#[cfg(feature = "mcp")]
pub(crate) mod expand;
mod masker;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::RwLock;

pub(crate) use self::masker::{MASK, Masker};
use self::masker::{Writer, replace};
use crate::util::http::PROXY_VARIABLES;

/// Stands for a secret that a model wrote in a call. It differs from [`MASK`], which ordinary text may hold.
pub(crate) const MASK_IN_CALL: &str = "[secret written by the model]";

static LIVE: RwLock<Vec<Weak<Masker>>> = RwLock::new(Vec::new());

/// Programs inherit these addresses, and errors may quote them. Their scheme is often left out.
static PROXY_PASSWORDS: LazyLock<Masker> = LazyLock::new(|| {
    let addresses = PROXY_VARIABLES.split(' ').filter_map(|name| std::env::var(name).ok());
    let urls = addresses.map(|address| if address.contains("://") { address } else { format!("http://{address}") });
    Masker::of_settings(urls.map(|url| ("", url)))
});

/// A key or password. It cannot be printed or serialised, and while it lives, its value is masked in all text that
/// enters a journal: as it is, escaped for JSON or a URL, in Base64, and, for a long key, cut short.
///
/// Ordinary text stays as it is. So a value that is a plain word, or has under 8 bytes, is masked only where it stands
/// as a credential, as in `password = VALUE`, and a published default such as `postgres` is not masked at all.
#[derive(Clone, derive_more::Debug)]
#[debug("{MASK}")]
pub struct Secret {
    value: Arc<str>,
    #[cfg_attr(not(feature = "mcp"), allow(dead_code, reason = "they are live for as long as they are held"))]
    maskers: Vec<Arc<Masker>>,
}

impl Secret {
    /// Wraps `value` and starts masking it.
    pub fn new(value: impl AsRef<str>) -> Self {
        Self::masked_by(value.as_ref(), Masker::of([value.as_ref()]))
    }

    /// Wraps the value of a variable or header called `name`, and starts masking only the credentials in it: all of an
    /// `API_TOKEN`, the password in a `DATABASE_URL`, and nothing of an `AWS_REGION`.
    ///
    /// ```
    /// use greenroom::Secret;
    ///
    /// let url = Secret::setting("DATABASE_URL", "postgres://shop:x7Gq92mZ@db/orders");
    /// assert_eq!(Secret::mask(url.expose()), "postgres://shop:[secret]@db/orders");
    /// ```
    pub fn setting(name: &str, value: impl AsRef<str>) -> Self {
        Self::masked_by(value.as_ref(), Masker::of_settings([(name, value.as_ref())]))
    }

    fn masked_by(value: &str, masker: Masker) -> Self {
        let maskers = Vec::from_iter((!masker.is_empty()).then(|| Arc::new(masker)));
        let mut live = LIVE.write();
        live.retain(|masker| masker.strong_count() > 0);
        live.extend(maskers.iter().map(Arc::downgrade));
        Self { value: value.into(), maskers }
    }

    /// The same value, which also keeps masked the `parts` that it was put together from.
    #[cfg(feature = "mcp")]
    pub(crate) fn holding(mut self, parts: impl IntoIterator<Item = Self>) -> Self {
        self.maskers.extend(parts.into_iter().flat_map(|part| part.maskers));
        self
    }

    /// Whether any of it is masked.
    #[cfg(feature = "mcp")]
    pub(crate) fn masks_anything(&self) -> bool {
        !self.maskers.is_empty()
    }

    /// The value, for the one place that needs it.
    pub fn expose(&self) -> &str {
        &self.value
    }

    /// `text` with the value of every live secret replaced.
    pub fn mask(text: &str) -> Cow<'_, str> {
        mask_live(text, Writer::Anyone, MASK)
    }

    pub(crate) fn mask_in_place<T: AsRef<str> + From<String>>(text: &mut T) {
        if let Cow::Owned(masked) = Self::mask(text.as_ref()) {
            *text = masked.into();
        }
    }

    /// Puts `mask` for the secrets that a model cannot have written by chance. Its plain words are its own.
    pub(crate) fn mask_reply<T: AsRef<str> + From<String>>(text: &mut T, mask: &str) {
        if let Cow::Owned(masked) = mask_live(text.as_ref(), Writer::Model, mask) {
            *text = masked.into();
        }
    }
}

fn mask_live<'a>(text: &'a str, writer: Writer, mask: &str) -> Cow<'a, str> {
    let mut spans = Vec::new();
    PROXY_PASSWORDS.find(text, writer, &mut spans);
    LIVE.read().iter().filter_map(Weak::upgrade).for_each(|masker| masker.find(text, writer, &mut spans));
    replace(text, spans, mask)
}

impl<T: AsRef<str>> From<T> for Secret {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}
