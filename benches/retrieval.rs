//! Search quality on labelled data sets, and speed on a large generated corpus. `docs/performance.md` has the method.
//!
//! ```text
//! cargo bench --bench retrieval -- speed [CHUNKS]
//! cargo bench --bench retrieval -- quality FOLDER [EMBEDDINGS_URL MODEL]
//! ```

use std::collections::HashSet;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use greenroom::context::ToolSelector;
use greenroom::knowledge::{Embedder, Knowledge, Purpose, RemoteEmbedder};
use greenroom::model::{Api, Provider};
use greenroom::tool::ToolSpec;
use greenroom::{BoxError, async_trait};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["speed"] => speed(100_000).await,
        ["speed", chunks] => speed(chunks.parse()?).await,
        ["quality", folder] => quality(folder, None).await,
        ["quality", folder, url, model] => {
            let embedder = RemoteEmbedder::new(Provider::new("bench", Api::OpenAiChat, url), model)?;
            quality(folder, Some(embedder)).await
        }
        _ => Err("usage: speed [CHUNKS] | quality FOLDER [EMBEDDINGS_URL MODEL]".into()),
    }
}

/// A document, tool or query.
#[derive(Deserialize)]
struct Line {
    id: String,
    text: String,
    #[serde(default)]
    title: String,
    #[serde(default)]
    relevant: HashSet<String>,
}

fn lines(path: &Path) -> Result<Vec<Line>, BoxError> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>()?)
}

async fn quality(folder: &str, embedder: Option<RemoteEmbedder>) -> Result<(), BoxError> {
    let mut sets = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, BoxError>>()?;
    sets.retain(|set| set.is_dir());
    sets.sort();
    if sets.is_empty() {
        return Err(format!("{folder} holds no folder with a data set").into());
    }
    println!("{:12} {:>8} {:>8} {:>9}", "set", "queries", "nDCG@10", "recall@5");
    for set in sets {
        let name = set.file_name().unwrap_or_default().to_string_lossy();
        let (corpus, queries) = (lines(&set.join("corpus.jsonl"))?, lines(&set.join("queries.jsonl"))?);
        let knowledge = embedder.iter().cloned().fold(Knowledge::in_memory(), Knowledge::embedder);
        let rankings = if name.starts_with("tool") {
            rank_tools(&knowledge, &corpus, &queries).await?
        } else {
            rank_documents(&knowledge, &corpus, &queries).await?
        };
        let (mut ndcg, mut recall) = (0.0, 0.0);
        for (query, ranking) in queries.iter().zip(rankings) {
            let found = |top| ranking.iter().take(top).enumerate().filter(|(_, id)| query.relevant.contains(*id));
            let gain = |rank: usize| 1.0 / (rank as f64 + 2.0).log2();
            let ideal: f64 = (0..query.relevant.len().min(10)).map(gain).sum();
            ndcg += found(10).map(|(rank, _)| gain(rank)).sum::<f64>() / ideal;
            recall += found(5).count() as f64 / query.relevant.len() as f64;
        }
        let count = queries.len() as f64;
        println!("{name:12} {count:8} {:8.3} {:9.3}", ndcg / count, recall / count);
    }
    Ok(())
}

async fn rank_documents(
    knowledge: &Knowledge,
    corpus: &[Line],
    queries: &[Line],
) -> Result<Vec<Vec<String>>, BoxError> {
    knowledge.add(corpus.iter().map(|line| (&line.id, format!("{} {}", line.title, line.text)))).await?;
    let mut rankings = Vec::new();
    for query in queries {
        // A document ranks where its best chunk does.
        let (hits, mut seen) = (knowledge.search(&query.text, 20).await?, HashSet::new());
        rankings.push(hits.into_iter().map(|hit| hit.source).filter(|id| seen.insert(id.clone())).collect());
    }
    Ok(rankings)
}

async fn rank_tools(knowledge: &Knowledge, corpus: &[Line], queries: &[Line]) -> Result<Vec<Vec<String>>, BoxError> {
    let spec =
        |line: &Line| ToolSpec { name: (*line.id).into(), description: line.text.clone(), parameters: ().into() };
    let (tools, selector): (Vec<_>, _) = (corpus.iter().map(spec).map(Arc::new).collect(), knowledge.tool_selector());
    let mut rankings = Vec::new();
    for query in queries {
        rankings.push(selector.select(&query.text, &tools, 10).await?.iter().map(|name| name.to_string()).collect());
    }
    Ok(rankings)
}

const CHUNKS_PER_FILE: usize = 100;
const QUERIES: usize = 200;

/// Words from a vocabulary of 30,000, with Zipf's frequencies. None is a stop word, the commonest is in over half of
/// the chunks, and a query matches about half of them: a corpus on one narrow subject, which is the hard case.
fn words(random: &mut SmallRng, count: usize) -> String {
    (0..count).map(|_| format!("word{} ", (20.0 * 1500_f64.powf(random.random())) as u32)).collect()
}

/// Vectors of MiniLM's size at next to no cost, so that only the index is timed.
struct Noise;

#[async_trait]
impl Embedder for Noise {
    fn id(&self) -> &str {
        "noise"
    }

    async fn embed(&self, texts: &[String], _: Purpose) -> Result<Vec<Vec<f32>>, BoxError> {
        let vector = |text: &String| {
            let mut hasher = DefaultHasher::new();
            text.hash(&mut hasher);
            let mut random = SmallRng::seed_from_u64(hasher.finish());
            (0..384).map(|_| random.random::<f32>() - 0.5).collect()
        };
        Ok(texts.iter().map(vector).collect())
    }
}

async fn speed(chunks: usize) -> Result<(), BoxError> {
    let (folder, mut random) = (tempfile::tempdir()?, SmallRng::seed_from_u64(1));
    let keywords = Knowledge::open(folder.path().join("index.db"));
    let hybrid = keywords.clone().embedder(Noise);

    let mut costs = Vec::new();
    for quarter in 1..=4 {
        let files = folder.path().join(quarter.to_string());
        std::fs::create_dir(&files)?;
        for file in 0..chunks.div_ceil(4 * CHUNKS_PER_FILE) {
            let mut text = String::new();
            for _ in 0..CHUNKS_PER_FILE {
                writeln!(text, "# {}\n\n{}\n", words(&mut random, 2), words(&mut random, 120))?;
            }
            std::fs::write(files.join(format!("{file}.md")), text)?;
        }
        let started = Instant::now();
        let added = hybrid.ingest([files]).await?.chunks;
        let took = started.elapsed().as_secs_f64();
        println!("ingest, quarter {quarter}: {added} chunks in {took:.1} s ({:.0} a second)", added as f64 / took);
        costs.push(took);
    }
    println!("index: {} MiB", std::fs::metadata(folder.path().join("index.db"))?.len() >> 20);

    let mut missed = Vec::new();
    // If time grew with the square of the corpus, the last quarter would take seven times as long as the first.
    if costs[3] > 1.5 * costs[0] {
        missed.push("the last quarter of ingest within 1.5 times the first".to_owned());
    }
    for (name, knowledge, target) in [("keyword", &keywords, 20), ("hybrid", &hybrid, 100)] {
        let mut times = Vec::new();
        for _ in 0..QUERIES {
            let (query, started) = (words(&mut random, 8), Instant::now());
            if knowledge.search(&query, 5).await?.is_empty() {
                return Err(format!("nothing was found for {query}").into());
            }
            times.push(started.elapsed());
        }
        times.sort();
        let (median, slow) = (times[QUERIES / 2], times[QUERIES * 95 / 100]);
        println!("{name} search: median {median:.1?}, 95th percentile {slow:.1?} (target {target} ms)");
        if slow > Duration::from_millis(target) {
            missed.push(format!("{name} search within {target} ms"));
        }
    }
    let (last, started) = (folder.path().join("4"), Instant::now());
    std::fs::remove_dir_all(&last)?;
    let removed = hybrid.ingest([last]).await?.removed * CHUNKS_PER_FILE;
    println!("removal: {removed} chunks in {:.1?}", started.elapsed());
    if missed.is_empty() { Ok(()) } else { Err(format!("missed: {}", missed.join("; ")).into()) }
}
