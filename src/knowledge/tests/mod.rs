mod formats;
mod ingest;
mod pdf;
mod search;
mod tables;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use tempfile::TempDir;

use super::*;
use crate::BoxError;

/// An embedder that knows three subjects, and fails once it has embedded `allowed` documents.
pub(super) struct Topics {
    id: &'static str,
    documents: AtomicUsize,
    allowed: usize,
}

impl Topics {
    pub(super) fn new(id: &'static str) -> Arc<Self> {
        Self::failing_after(id, usize::MAX)
    }

    fn failing_after(id: &'static str, allowed: usize) -> Arc<Self> {
        Arc::new(Self { id, documents: AtomicUsize::new(0), allowed })
    }

    fn documents(&self) -> usize {
        self.documents.load(Ordering::Relaxed)
    }
}

#[async_trait]
impl Embedder for Topics {
    fn id(&self) -> &str {
        self.id
    }

    async fn embed(&self, texts: &[String], purpose: Purpose) -> Result<Vec<Vec<f32>>, BoxError> {
        if purpose == Purpose::Document && self.documents.fetch_add(texts.len(), Ordering::Relaxed) >= self.allowed {
            return Err("out of credit".into());
        }
        let subjects = [["cat", "kitten"], ["refund", "money"], ["forecast", "umbrella"]];
        let vector =
            |text: &String| subjects.map(|words| f32::from(words.iter().any(|word| text.contains(word)))).into();
        Ok(texts.iter().map(vector).collect())
    }
}

/// A folder, and an index rooted in it.
struct Library {
    folder: TempDir,
    knowledge: Knowledge,
}

impl Library {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { knowledge: Knowledge::in_memory().root(folder.path()), folder }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    async fn ingest(&self, path: &str) -> Result<Ingested, KnowledgeError> {
        self.knowledge.ingest([self.folder.path().join(path)]).await
    }
}

async fn sources(knowledge: &Knowledge, query: &str) -> Vec<String> {
    knowledge.search(query, 5).await.unwrap().into_iter().map(|hit| hit.source).collect()
}

/// The place and text of each passage of a file.
fn passages(name: &str, content: impl AsRef<[u8]>) -> Vec<(String, String)> {
    let chunks = read::read(name.as_ref(), content.as_ref()).unwrap();
    chunks.into_iter().map(|chunk| (chunk.place.unwrap_or_default(), chunk.text)).collect()
}
