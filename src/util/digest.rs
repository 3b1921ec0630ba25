//! Short names for content.

use ring::digest::{SHA256, digest};

/// The first `bytes` of the SHA-256 of `content`, in hex.
pub(crate) fn short_hash(content: &[u8], bytes: usize) -> String {
    digest(&SHA256, content).as_ref().iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}
