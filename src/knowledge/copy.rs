//! Taking an index's contents to another.

use std::collections::HashSet;

use super::Knowledge;
use super::collection::Collection;
use super::error::Result;

impl Knowledge {
    /// Copies the documents and memories of every collection and user into `target`, and says how many were new there.
    ///
    /// Nothing in `target` is overwritten, so a copy that failed or was dropped can be repeated. Vectors are not copied:
    /// documents are embedded again by the next ingest, and memories when they are next used.
    pub async fn copy_to(&self, target: &Self) -> Result<usize> {
        let (from, mut copied) = (&self.documents.index, 0);
        for name in from.collections().await?.into_iter().filter(|name| name != super::documents::TOOLS) {
            let to = Collection::new(target.documents.index.clone(), name.clone());
            let present: HashSet<_> = to.list().await?.into_iter().map(|listing| listing.source).collect();
            let listings = from.list(&name).await?;
            let missing: Vec<_> = listings.iter().filter(|listing| !present.contains(&listing.source)).collect();
            to.write_from(&**from, &missing).await?;
            copied += missing.len();
        }
        Ok(copied)
    }
}
