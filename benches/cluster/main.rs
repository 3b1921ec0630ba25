//! Several processes on one PostgreSQL: a chaos run, throughput, and the time to fail over.
//!
//! ```sh
//! export GREENROOM_TEST_POSTGRES=postgres://postgres@127.0.0.1:5432/postgres
//! export GREENROOM_TEST_POSTGRES_RESTART="pg_ctl -D data -m fast -w restart"   # for chaos
//! cargo bench --bench cluster -- chaos [SEED] | short [SEED] | unfenced [SEED] | speed | handover
//! ```
//!
//! It makes a database of its own on that server, which must be on this machine.

mod chaos;
mod database;
mod messaging;
mod node;
mod speed;
mod unfenced;

use greenroom::BoxError;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let seed = || words.get(1).map_or(Ok(1), |seed| seed.parse());
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["node", url, ledger, fence] => node::serve(url, ledger.as_ref(), fence.parse()?).await,
        ["chaos", ..] => chaos::run(chaos::FULL, seed()?, true).await,
        ["short", ..] => chaos::run(chaos::SHORT, seed()?, true).await,
        ["unfenced", ..] => chaos::run(chaos::FULL, seed()?, false).await,
        ["handover"] => speed::handover(&tempfile::tempdir()?.path().join("ledger")).await,
        _ => speed::run().await,
    }
}
