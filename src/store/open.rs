//! A store from one line of configuration.

use std::path::Path;
use std::sync::Arc;

use super::{MemoryStore, Store, StoreError};

/// Opens the store that `spec` names: `memory`, `sqlite:FILE`, `sled:FOLDER` or `postgres://...`.
///
/// A relative path starts at `base_folder`. No error repeats `spec`, since it may hold a password.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), greenroom::store::StoreError> {
/// let store = greenroom::store::open("memory", ".").await?;
/// # Ok(()) }
/// ```
pub async fn open(spec: &str, base_folder: impl AsRef<Path>) -> Result<Arc<dyn Store>, StoreError> {
    let spec = spec.trim();
    let (kind, rest) = spec.split_once(':').unwrap_or((spec, ""));
    // `sqlite://file` is how other programs write it, and taken as it stands it would name a file in the root.
    let rest = rest.strip_prefix("//").unwrap_or(rest);
    #[cfg_attr(not(any(feature = "sqlite", feature = "sled")), expect(unused_variables))]
    let path = base_folder.as_ref().join(rest);
    match (kind.to_ascii_lowercase().as_str(), rest) {
        ("memory", "") | ("sqlite", ":memory:") => Ok(Arc::new(MemoryStore::new())),
        ("sqlite" | "sled", "") => Err(unknown()),
        #[cfg(feature = "sqlite")]
        ("sqlite", _) => blocking(move || super::SqliteStore::open(path)).await,
        #[cfg(not(feature = "sqlite"))]
        ("sqlite", _) => Err(not_built("sqlite")),
        #[cfg(feature = "sled")]
        ("sled", _) => blocking(move || super::SledStore::open(path)).await,
        #[cfg(not(feature = "sled"))]
        ("sled", _) => Err(not_built("sled")),
        #[cfg(feature = "postgres")]
        ("postgres" | "postgresql", _) => Ok(Arc::new(super::PostgresStore::connect(spec).await?)),
        #[cfg(not(feature = "postgres"))]
        ("postgres" | "postgresql", _) => Err(not_built("postgres")),
        _ => Err(unknown()),
    }
}

fn unknown() -> StoreError {
    StoreError::Other(
        r#"unknown store; write "sqlite:FILE", "sled:FOLDER", "postgres://USER@HOST/DATABASE" or "memory""#.into(),
    )
}

#[cfg(not(all(feature = "sqlite", feature = "sled", feature = "postgres")))]
fn not_built(feature: &str) -> StoreError {
    StoreError::Other(format!("this build has no {feature} store; turn on greenroom's `{feature}` feature"))
}

#[cfg(any(feature = "sqlite", feature = "sled"))]
async fn blocking<S: Store>(
    open: impl FnOnce() -> Result<S, StoreError> + Send + 'static,
) -> Result<Arc<dyn Store>, StoreError> {
    let opened = tokio::task::spawn_blocking(open).await;
    Ok(Arc::new(opened.map_err(|error| StoreError::Other(format!("opening the store did not finish: {error}")))??))
}
