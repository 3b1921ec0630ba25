//! The runtime under simulated faults. `cargo bench --bench simulate` runs the same workload on many more seeds.

mod findings;
mod workload;

use greenroom::model::{Reply, ScriptedModel};
use greenroom::testing::{Simulation, Tally};
use greenroom::workflow::Context;
use greenroom::{Agent, Workflow};

/// `tests/planted/run` tries as many.
const SEEDS: u64 = 60;

#[test]
fn no_seed_breaks_a_promise() {
    let tally = workload::run_seeds(0..SEEDS, |_, _| {}).unwrap_or_else(|violation| panic!("{violation}"));
    let Tally { faults, features, races, .. } = &tally;
    assert_eq!(
        (faults.len(), features.len(), races.len()),
        (17, 29, 19),
        "these seeds leave something untried:\n{tally}"
    );
}

#[test]
fn the_same_seed_gives_the_same_journals() {
    for seed in [2, 5, 11] {
        assert!(workload::run(seed).unwrap() == workload::run(seed).unwrap(), "seed {seed}");
    }
    assert!(workload::run(2).unwrap().trees != workload::run(3).unwrap().trees);
}

#[test]
fn a_body_that_no_code_can_carry_on_is_found_with_its_seed_and_an_account() {
    let unsteady = || {
        let flow = Workflow::new("unsteady", |cx: Context, _: String| async move {
            cx.run("roll", "echo", rand::random::<u64>()).await?;
            cx.sleep("nap", std::time::Duration::from_secs(5)).await
        });
        [flow.agent(Agent::new("echo", ScriptedModel::from_fn(|_| Reply::say("Seen."))))]
    };
    let client = |runtime: greenroom::Runtime, _| async move { runtime.agents()[0].run("Go.").start().await.map(drop) };
    let violation =
        Simulation::new(unsteady, client).duration(std::time::Duration::from_secs(2)).run(1).unwrap_err().to_string();
    assert!(
        violation.starts_with("seed 1: no version of the code") && violation.contains("run_blocked"),
        "{violation}"
    );
}
