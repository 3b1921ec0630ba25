//! Bringing a database's tables up to this version.

use deadpool_postgres::ClientWrapper;

use crate::journal::FORMAT_VERSION;
use crate::store::StoreError;
use crate::store::support::record;

/// The script that leads to each version of the format. A released one never changes.
const MIGRATIONS: [&str; FORMAT_VERSION as usize] = [include_str!("1.sql"), include_str!("2.sql")];

/// "greenrm", the advisory lock under which nodes that start together take turns.
const LOCK: i64 = 0x67_7265_656e_726d;

pub(super) async fn migrate(client: &ClientWrapper) -> Result<(), StoreError> {
    // A database that is up to date is only read, so the role needs no right to change tables.
    if version(client).await? == FORMAT_VERSION {
        return Ok(());
    }
    let begin = format!(
        "BEGIN; SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '10s'; SELECT pg_advisory_xact_lock({LOCK});
         CREATE TABLE IF NOT EXISTS greenroom_migrations (version integer PRIMARY KEY, at timestamptz DEFAULT now())"
    );
    client.batch_execute(&begin).await?;
    for (script, version) in MIGRATIONS.iter().zip(1..).skip(version(client).await? as usize) {
        client.batch_execute(&format!("{script} INSERT INTO greenroom_migrations VALUES ({version})")).await?;
    }
    Ok(client.batch_execute("COMMIT").await?)
}

pub(super) async fn version(client: &ClientWrapper) -> Result<u32, StoreError> {
    if !client.query_one("SELECT to_regclass('greenroom_migrations') IS NOT NULL", &[]).await?.try_get(0)? {
        return Ok(0);
    }
    let found: i32 = client.query_one(VERSION, &[]).await?.try_get(0)?;
    record::check_version(found.cast_unsigned()).map(|()| found.cast_unsigned())
}

pub(super) const VERSION: &str = "SELECT coalesce(max(version), 0) FROM greenroom_migrations";
