//! A generated workload that uses all that the runtime has, written against the public API alone.

mod agents;
mod book;
mod clients;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use greenroom::testing::{Simulated, Simulation, Tally};
use greenroom::{BoxError, Budget, RestartPolicy, RuntimeBuilder};

use self::book::Book;

const DAY: Duration = Duration::from_hours(24);

pub(crate) fn run(seed: u64) -> Result<Simulated, BoxError> {
    let book = Arc::new(Book::new(seed));
    let version = |number| {
        let book = book.clone();
        move || agents::all(&book, number)
    };
    let (capacity, queued, crashes) = (book.pick(&[2, 6, 1000, 1000]), book.pick(&[2, 5, 64]), book.pick(&[3, 10]));
    let budget = book.pick(&[None, None, Some(25)]).map(|calls| Budget::per_user(DAY).model_calls(calls));
    let webhook = book.pick(&[false, false, true]).then(|| agents::webhook(book.clone()));
    let has_webhook = webhook.is_some();
    let (for_clients, for_people) = (book.clone(), book.clone());
    let simulation =
        Simulation::new(version(0), move |runtime, number| clients::act(runtime, for_clients.clone(), number))
            .version(version(1))
            .version(version(2))
            .runtime(move |runtime| {
                budget
                    .into_iter()
                    .fold(webhook.clone().into_iter().fold(runtime, RuntimeBuilder::webhook), RuntimeBuilder::budget)
                    .capacity(capacity)
                    .max_queued(queued)
                    .restart_policy(RestartPolicy::default().max_crashes(crashes))
            })
            .approve_if(move |pending| for_people.note_decision(pending, for_people.pick(&[true, true, false])))
            .ignore_if(|pending| pending.expires_at.is_some() && pending.call.position % 2 == 0)
            .signal("paid", "in the end".into());
    let mut simulated = simulation.run(seed)?;
    simulated
        .tally
        .features
        .extend(Some(("input refused by a budget", book.open().over_budget)).filter(|(_, n)| *n > 0));
    book.check(&simulated, has_webhook).map_err(|problem| format!("seed {seed}: {problem}"))?;
    Ok(simulated)
}

/// Runs these seeds on every core, and tells `progress` of each. It stops at the first violation.
pub(crate) fn run_seeds(seeds: Range<u64>, progress: impl Fn(u64, &Tally) + Sync) -> Result<Tally, BoxError> {
    let (next, tally) = (AtomicU64::new(seeds.start), Mutex::new(Tally::default()));
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| *seed < seeds.end) {
            let simulated = run(seed).inspect_err(|_| next.store(seeds.end, Ordering::Relaxed))?;
            let mut tally = tally.lock().unwrap();
            *tally += simulated.tally;
            progress(seed, &tally);
        }
        Ok::<_, BoxError>(())
    };
    std::thread::scope(|threads| {
        let workers: Vec<_> = (0..std::thread::available_parallelism()?.get()).map(|_| threads.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().unwrap())
    })?;
    Ok(tally.into_inner().unwrap())
}
