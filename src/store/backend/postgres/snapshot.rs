//! Reading a database as it was at one moment, whatever its format.

use std::time::Duration;

use super::connection::PostgresConnector;
use super::migrate;
use super::pool::Pool;
use crate::store::StoreError;

const BEGIN: &str =
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0";

/// Views that hide the tables of format 1 from one connection, and show what the migration would make of them.
const FORMAT_1: &str = "
    CREATE TEMP VIEW greenroom_settings AS SELECT * FROM greenroom_settings
        UNION ALL SELECT convert_to(chr(31) || 'unindexed', 'UTF8'), 'yes';
    CREATE TEMP VIEW greenroom_trees AS SELECT *, NULL::bytea AS tenant, false AS instance, NULL::bytea AS owner,
        false AS owned, false AS problem, NULL::bigint AS due, 0::bigint AS cut, 0::bigint AS reader FROM greenroom_trees;
    CREATE TEMP VIEW greenroom_once AS SELECT *, NULL::bigint AS asked, NULL::bigint AS at FROM greenroom_once;
    CREATE TEMP VIEW greenroom_nodes AS SELECT *, NULL::bytea AS about FROM greenroom_nodes;
    CREATE TEMP TABLE greenroom_labels (key bytea, session bytea, position bigint);
    CREATE TEMP TABLE greenroom_usage (tenant bytea, hour bigint, owner bytea, agent bytea, model bytea, llm_calls bigint,
        tool_calls bigint, input bigint, cached bigint, cache_write bigint, output bigint, nanodollars bigint, unpriced bigint)";

/// A pool whose connections all see the moment at which `anchor`'s one connection began the transaction that it keeps.
pub(super) async fn pool(anchor: &Pool, connector: PostgresConnector, deadline: Duration) -> Result<Pool, StoreError> {
    let (version, name) = anchor
        .run(async |client| {
            client.batch_execute(BEGIN).await?;
            let name: String = client.query_one("SELECT pg_export_snapshot()", &[]).await?.try_get(0)?;
            Ok((migrate::version(client).await?, name))
        })
        .await?;
    if version == 0 {
        return Err(StoreError::Other("that database holds no store; check the URL and its search path".into()));
    }
    let mut scripts = Vec::from_iter((version == 1).then(|| FORMAT_1.to_owned()));
    scripts.push(format!("{BEGIN}; SET TRANSACTION SNAPSHOT '{}'", name.replace('\'', "''")));
    Pool::prepared(connector, 1, deadline, scripts)
}
