//! The checks that every [`Store`] must pass. Run them on your own from a test:
//!
//! ```
//! use greenroom::store::{MemoryStore, conformance};
//!
//! # #[tokio::main] async fn main() -> Result<(), conformance::CheckFailed> {
//! conformance::check(async || Ok(MemoryStore::new())).await?;
//! conformance::check_copying(async || Ok(MemoryStore::new())).await?;
//! # Ok(()) }
//! ```
//!
//! They cannot see whether a write was synced, or what a crash leaves behind. Test that on your own store.

mod copying;
mod expect;
mod labels;
mod leases;
mod queries;
mod random;
pub(super) mod sample;
mod tenants;
mod waits;
mod writes;

use std::fmt::Debug;

use futures::future::BoxFuture;

use self::expect::{Checked, Mismatched};
use super::{Store, StoreError};

/// A promise that a store broke.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the store fails the check `{check}`: {detail}")]
#[non_exhaustive]
pub struct CheckFailed {
    /// The name of the check, which states the promise.
    pub check: &'static str,
    /// What was expected and what was found.
    pub detail: String,
}

macro_rules! checks {
    ($($module:ident::$name:ident),+ $(,)?) => {
        &[$((stringify!($name), |store| Box::pin($module::$name(store)))),+]
    };
}

type Check = (&'static str, fn(&dyn Store) -> BoxFuture<'_, Checked>);

/// Checks all that the runtime relies on, and stops at the first violation. `empty` makes a new, empty store.
///
/// One check waits for a short lease to run out, so the store's clock must keep pace with tokio's.
pub async fn check<S: Store>(empty: impl AsyncFnMut() -> Result<S, StoreError>) -> Result<(), CheckFailed> {
    let checks: &[Check] = checks![
        writes::a_post_creates_a_tree_only_when_asked,
        writes::a_start_wakes_only_a_finished_tree,
        writes::a_run_is_posted_once,
        writes::a_full_queue_refuses_all_but_duplicates,
        writes::commits_append_and_consume_mail,
        writes::a_commit_out_of_place_is_fenced,
        writes::a_repeated_commit_is_harmless,
        writes::a_batch_applies_in_order_around_refusals,
        writes::deleting_leaves_nothing_behind,
        writes::any_text_of_any_size_is_kept,
        writes::one_of_many_racing_swaps_is_taken,
        leases::a_live_nodes_tree_cannot_be_taken,
        leases::a_new_owner_fences_the_old,
        leases::a_lease_runs_out_unless_renewed,
        leases::a_release_waits_for_the_mail,
        leases::one_of_many_racing_nodes_wins,
        leases::live_nodes_say_what_they_are,
        queries::reading_pages_through_a_long_journal,
        queries::listing_filters_and_pages,
        queries::runnable_finds_unheld_work_of_known_agents,
        queries::held_finds_a_nodes_trees_and_mail,
        waits::a_deadline_is_offered_until_its_tree_is_taken,
        waits::a_call_takes_only_the_decision_that_settles_it,
        waits::one_of_many_racing_decisions_is_taken,
        waits::signals_and_queued_input_are_bounded_apart,
        labels::labels_are_found_in_order_and_go_with_their_tree,
        labels::a_quota_holds_across_trees_and_nodes,
        labels::a_cut_keeps_the_count_of_later_messages,
        labels::a_cut_removes_only_what_is_not_needed,
        labels::the_ledger_counts_each_commit_once_and_outlives_trees,
        tenants::tenants_share_nothing_under_one_name,
        tenants::an_owned_tree_takes_no_other_users_post,
        tenants::listing_finds_instances_problems_and_ages,
        random::random_batches_agree_with_the_memory_store,
    ];
    run(checks, empty).await
}

/// Checks the three methods that only [`copy`](super::copy()) needs.
pub async fn check_copying<S: Store>(empty: impl AsyncFnMut() -> Result<S, StoreError>) -> Result<(), CheckFailed> {
    run(checks![copying::a_copied_tree_carries_on, copying::an_import_overwrites_nothing], empty).await
}

async fn run<S: Store>(
    checks: &[Check],
    mut empty: impl AsyncFnMut() -> Result<S, StoreError>,
) -> Result<(), CheckFailed> {
    for &(check, body) in checks {
        let store = empty().await.map_err(|error| CheckFailed { check, detail: error.to_string() })?;
        body(&store).await.map_err(|Mismatched(detail)| CheckFailed { check, detail })?;
    }
    Ok(())
}
