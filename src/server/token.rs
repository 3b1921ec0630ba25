//! The secret that clients show.

use ring::digest::{SHA256, digest};

use super::error::{SHORTEST_TOKEN, ServeError};
use crate::Secret;

/// What a client must send as `Authorization: Bearer TOKEN`. Like any [`Secret`], it is masked in journals.
#[derive(Debug, Clone)]
pub struct Token(Secret);

impl Token {
    /// Checks that `value` is at least 16 visible ASCII characters.
    pub fn new(value: &str) -> Result<Self, ServeError> {
        if value.len() < SHORTEST_TOKEN || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(ServeError::WeakToken);
        }
        Ok(Self(Secret::new(value)))
    }

    /// Digests are compared, so that the time taken says nothing of the token.
    pub(super) fn matches(&self, given: &str) -> bool {
        digest(&SHA256, given.as_bytes()).as_ref() == digest(&SHA256, self.0.expose().as_bytes()).as_ref()
    }
}
