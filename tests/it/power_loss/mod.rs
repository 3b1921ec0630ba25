//! Power loss, on the real SQLite and sled stores.
//!
//! A child process writes to a store under strace. From that record come disk images, as a power loss at some moment
//! could leave them. Each must open, hold exactly the acknowledged batches or one more, and take the next batch.
//!
//! `GREENROOM_POWER_LOSS_SEEDS=1..100 cargo test --test it -- --ignored power_loss` makes a longer run.

mod disk;
mod recorder;
mod workload;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use greenroom::BoxError;
use greenroom::store::{self, MemoryStore, Spec, Store, Write};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::disk::{DiskLog, Image};
use self::recorder::{ACKNOWLEDGED, record};
use self::workload::Contents;

const JOB: &str = "GREENROOM_TEST_POWER_LOSS_JOB";

/// One process, from opening the store to closing it. The next starts from a kill or a power loss in this one.
#[derive(Clone, Copy)]
struct Life {
    batches: usize,
    images: usize,
}

const SHORT: Life = Life { batches: 2, images: 12 };
/// Long enough for the write-ahead log or the redo file to be emptied and written over.
const LONG: Life = Life { batches: 100, images: 40 };

#[tokio::test]
#[ignore = "needs strace"]
async fn a_new_sqlite_store() {
    survives("sqlite:new/state/sessions.db", &[SHORT, LONG, SHORT, SHORT]).await;
}

#[tokio::test]
#[ignore = "needs strace"]
async fn a_new_sled_store() {
    survives("sled:new/state", &[SHORT, LONG, SHORT, SHORT]).await;
}

#[tokio::test]
#[ignore = "needs strace"]
async fn the_migration_from_format_1() {
    for spec in ["sqlite:sessions.db", "sled:sled", "sled:sled-unclosed"] {
        survives(spec, &[SHORT, SHORT]).await;
    }
}

#[tokio::test]
#[ignore = "not a test: the child process of the power loss tests"]
async fn writer() {
    let Ok(job) = std::env::var(JOB) else { return };
    let (spec, seed, batches): (String, u64, usize) = serde_json::from_str(&job).unwrap();
    let store = open(&spec, &std::env::current_dir().unwrap()).await.unwrap();
    // What it has read, it may act on. So that must stay too.
    let found = workload::join(&store).await.unwrap();
    println!("{ACKNOWLEDGED}{found}");
    for (done, batch) in workload::batches(seed).enumerate().skip(found).take(batches) {
        workload::write(&store, batch).await.unwrap();
        println!("{ACKNOWLEDGED}{}", done + 1);
    }
}

fn seeds() -> Range<u64> {
    let seeds = std::env::var("GREENROOM_POWER_LOSS_SEEDS").unwrap_or("0..1".into());
    let (first, end) = seeds.split_once("..").expect("write the seeds as FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

async fn open(spec: &str, folder: &Path) -> Result<Arc<dyn Store>, BoxError> {
    Ok(Spec::parse(spec, folder)?.open().await?)
}

/// The sample of format 1 at this path, if there is one.
fn first_image(path: &Path) -> Image {
    let mut samples = Image::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores/format-1"));
    samples.0.retain(|file, _| file.starts_with(path));
    samples
}

async fn survives(spec: &str, lives: &[Life]) {
    let path = Path::new(spec.split_once(':').unwrap().1);
    let main_file = if spec.starts_with("sled") { path.join("db") } else { path.to_owned() };
    let mut checked = 0;
    for seed in seeds() {
        let mut random = StdRng::seed_from_u64(seed);
        // Each crash may leave one batch more than was acknowledged, and a check adds another.
        let most = lives.iter().map(|life| life.batches + 2).sum();
        let expected = Expected::new(spec, &first_image(path), seed, most).await.unwrap();
        let mut log = DiskLog::new(first_image(path), 0);
        for (number, life) in lives.iter().enumerate() {
            let (start, place) = (log.ops.len(), format!("{spec}, seed {seed}, life {number}"));
            let job = serde_json::to_string(&(spec, seed, life.batches)).unwrap();
            record(&mut log, "power_loss::writer", (JOB, &job)).unwrap_or_else(|error| panic!("{place}: {error}"));
            let checkpoints = log.batches_that_synced(&main_file, start);
            assert!(life.batches < LONG.batches || checkpoints > 0, "{place} had no checkpoint");
            for (cut, situation) in log.cuts(start, life.images, &mut random) {
                let (image, acknowledged) = (log.power_loss(cut, &mut random), log.acknowledged(cut));
                if let Err(error) = expected.check(spec, &image, acknowledged).await {
                    let kept = image.write().keep();
                    panic!("{place}, {acknowledged} batches, {situation}: {error}\nThe image is in {}", kept.display());
                }
                checked += 1;
            }
            let cut = random.random_range(start..=log.ops.len());
            // After a kill, the next process reads what is not yet on the disk.
            log = match random.random_bool(0.3) {
                true => log.killed_at(cut),
                false => DiskLog::new(log.power_loss(cut, &mut random), log.acknowledged(cut)),
            };
        }
    }
    println!("{spec}: {checked} images");
}

struct Expected {
    batches: Vec<Arc<[Write]>>,
    /// What the store in memory holds after each number of batches.
    contents: Vec<Contents>,
}

impl Expected {
    async fn new(spec: &str, first: &Image, seed: u64, count: usize) -> Result<Self, BoxError> {
        let (folder, model) = (first.write(), MemoryStore::new());
        store::copy(&open(spec, folder.path()).await?, &model).await?;
        workload::join(&model).await?;
        let batches = Vec::from_iter(workload::batches(seed).take(count));
        let mut contents = vec![Contents::of(&model).await?];
        for batch in &batches {
            workload::write(&model, batch.clone()).await?;
            contents.push(Contents::of(&model).await?);
        }
        Ok(Self { batches, contents })
    }

    async fn check(&self, spec: &str, image: &Image, acknowledged: usize) -> Result<(), BoxError> {
        let folder = image.write();
        let store = open(spec, folder.path()).await?;
        let found = workload::join(&store).await?;
        if ![acknowledged, acknowledged + 1].contains(&found) {
            return Err(format!("it holds {found} batches").into());
        }
        Contents::of(&store).await?.expect(&self.contents[found])?;
        workload::write(&store, self.batches[found].clone()).await?;
        drop(store);
        // A recovery may leave harm that only the next opening meets.
        let reopened = async {
            let store = open(spec, folder.path()).await?;
            workload::join(&store).await?;
            Contents::of(&store).await?.expect(&self.contents[found + 1])
        };
        reopened.await.map_err(|error| format!("after one more batch, {error}").into())
    }
}
