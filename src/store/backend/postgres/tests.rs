//! Most of these need a server: `GREENROOM_TEST_POSTGRES=postgres://... cargo test postgres -- --ignored`.

use futures::future::try_join_all;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::*;
use crate::journal::FORMAT_VERSION;
use crate::store::conformance;
use crate::store::conformance::sample::*;

/// A schema of its own in the test server's database.
pub(crate) struct Scratch {
    /// Connects with that schema first in the search path.
    pub(crate) url: String,
    schema: String,
    admin: Pool,
}

impl Scratch {
    pub(crate) async fn new() -> Self {
        let server = std::env::var("GREENROOM_TEST_POSTGRES").expect("GREENROOM_TEST_POSTGRES holds a server's URL");
        let schema = format!("test_{}", SessionId::random());
        let url = format!("{server}{}options=-csearch_path%3D{schema}", if server.contains('?') { '&' } else { '?' });
        let connector = connection::PostgresConnector::new(&url).unwrap();
        let scratch = Self { url, schema, admin: Pool::new(connector, 1, DEADLINE).unwrap() };
        scratch.execute(&format!("CREATE SCHEMA {}", scratch.schema)).await;
        scratch
    }

    async fn execute(&self, sql: &str) {
        self.admin.run(async |client| Ok(client.batch_execute(sql).await?)).await.unwrap();
    }

    /// A store whose session `s` has three commits of two entries.
    async fn written(&self) -> PostgresStore {
        let store = PostgresStore::connect(&self.url).await.unwrap();
        send_all(
            &store,
            [begin("s").into(), commit("s", 0, 2).into(), commit("s", 2, 2).into(), commit("s", 4, 2).into()],
        )
        .await
        .unwrap();
        store
    }

    pub(crate) async fn remove(self) {
        self.execute(&format!("DROP SCHEMA {} CASCADE", self.schema)).await;
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn conforms() {
    let scratch = Scratch::new().await;
    let empty = async || {
        scratch.execute(&format!("DROP SCHEMA {0} CASCADE; CREATE SCHEMA {0}", scratch.schema)).await;
        PostgresStore::connect(&scratch.url).await
    };
    conformance::check(empty).await.unwrap();
    conformance::check_copying(empty).await.unwrap();
    scratch.remove().await;
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn nodes_that_start_together_all_succeed() {
    for _ in 0..5 {
        let scratch = Scratch::new().await;
        try_join_all((0..8).map(|_| PostgresStore::connect(&scratch.url))).await.unwrap();
        scratch.remove().await;
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_newer_format_is_refused_even_by_a_store_that_is_already_open() {
    let scratch = Scratch::new().await;
    let store = scratch.written().await;
    scratch.execute(&format!("INSERT INTO greenroom_migrations VALUES ({})", FORMAT_VERSION + 1)).await;
    let too_new = StoreError::TooNew { found: FORMAT_VERSION + 1, supported: FORMAT_VERSION };
    assert_eq!(PostgresStore::connect(&scratch.url).await.unwrap_err(), too_new);
    assert_eq!(send(&store, NODE, commit("s", 6, 1)).await, Err(too_new));
    scratch.remove().await;
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_damaged_tree_is_named_spares_the_others_and_can_be_deleted() {
    for harm in [
        "DELETE FROM greenroom_commits WHERE position = 4",
        "DELETE FROM greenroom_commits WHERE position = 6",
        "UPDATE greenroom_commits SET entries = set_byte(entries, 20, 55)",
        "UPDATE greenroom_trees SET standing = 'x'",
        "UPDATE greenroom_trees SET standing = 'x', agent = NULL",
        "DELETE FROM greenroom_mail",
    ] {
        let scratch = Scratch::new().await;
        let store = scratch.written().await;
        scratch.execute(harm).await;
        let outcome = damage_in_export(&store, "s").await;
        assert!(
            matches!(&outcome, Err(StoreError::Damaged(why)) if why.contains("session \"s\"")),
            "{harm}: {outcome:?}"
        );
        assert_spares_its_batch(&store).await;
        send_all(&store, [Write::Delete { session: "s".into() }]).await.unwrap();
        assert_eq!(store.list(&Query::default()).await, Ok(vec![]));
        scratch.remove().await;
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_batch_that_fails_late_leaves_nothing() {
    let scratch = Scratch::new().await;
    let store = scratch.written().await;
    let no_room = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER no_room BEFORE INSERT ON greenroom_settings EXECUTE FUNCTION refuse()";
    scratch.execute(no_room).await;
    let outcome = send_all(&store, [commit("s", 6, 1).into(), begin("new").into(), set("key", Some("value"))]).await;
    assert!(matches!(outcome, Err(StoreError::Full(_))), "{outcome:?}");
    assert_eq!(journal(&store, "s").await, Ok(entries(1..=6)));
    assert_eq!(store.list(&Query::default()).await.unwrap().len(), 1);
    scratch.remove().await;
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_node_that_freezes_inside_a_transaction_holds_up_nobody_for_long() {
    let scratch = Scratch::new().await;
    let store = scratch.written().await;
    let frozen = store.pool.run(async |client| {
        write::lock(client, &[b"s"], &[]).await?;
        assert_eq!(send(&store, OTHER_NODE, claim("s", OTHER_LEASE)).await.unwrap().unwrap().lease, Some(OTHER_LEASE));
        Ok(client.batch_execute("COMMIT").await?)
    });
    assert!(frozen.await.unwrap_err().is_transient());
    scratch.remove().await;
}

#[derive(Clone, Copy, PartialEq)]
enum Network {
    Up,
    Down,
    Silent,
}

/// Relays connections to `server` while the network is up.
async fn relay(listener: TcpListener, server: (String, u16), network: watch::Receiver<Network>) {
    let mut connections = JoinSet::new();
    loop {
        let (mut near, _) = listener.accept().await.unwrap();
        let (server, mut network) = (server.clone(), network.clone());
        connections.spawn(async move {
            let mut far = TcpStream::connect(server).await.unwrap();
            tokio::select! {
                biased;
                _ = network.wait_for(|state| *state != Network::Up) => {}
                _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
            }
            drop(network.wait_for(|state| *state != Network::Silent).await);
        });
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn an_outage_is_transient_and_the_store_recovers_by_itself() {
    let scratch = Scratch::new().await;
    let mut url = reqwest::Url::parse(&scratch.url).unwrap();
    let server = (url.host_str().unwrap().to_owned(), url.port().unwrap_or(5432));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    let (network, state) = watch::channel(Network::Up);
    let mut relaying = JoinSet::new();
    relaying.spawn(relay(listener, server, state));

    let store = PostgresStore::connect(url.as_str()).await.unwrap();
    let mut impatient = store.clone();
    (impatient.pool.deadline, impatient.heartbeat.deadline) = (Duration::from_millis(300), Duration::from_millis(300));
    send_all(&store, [begin("s").into()]).await.unwrap();
    for (outage, after) in [(Network::Down, 0), (Network::Silent, 1)] {
        network.send(outage).unwrap();
        // First on the connection that was open, then on a new one.
        for _ in 0..2 {
            assert!(send(&impatient, NODE, commit("s", after, 1)).await.unwrap_err().is_transient());
            assert!(impatient.renew(NODE, HOUR, "").await.unwrap_err().is_transient());
        }
        network.send(Network::Up).unwrap();
        send_all(&store, [commit("s", after, 1).into()]).await.unwrap();
        store.renew(NODE, HOUR, "").await.unwrap();
    }
    assert_eq!(journal(&store, "s").await, Ok(entries(1..=2)));
    scratch.remove().await;
}

#[tokio::test]
async fn no_error_shows_the_password() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = listener.local_addr().unwrap();
    let mut hanging_up = JoinSet::new();
    hanging_up.spawn(async move { while listener.accept().await.is_ok() {} });
    for (url, says) in [
        (format!("postgres://me:hunter2@{server}/db"), "unavailable"),
        (format!("POSTGRESQL://me:hunter2@{server}/db?sslmode=verify-full"), "unavailable"),
        (format!("postgres://me:a@hunter2@{server}/db"), "percent-encode"),
        (format!("postgres://{server}/db?password=hunter2@{server}"), "unavailable"),
        (format!("postgres://{server}?password=hunter2@{server}"), "percent-encode"),
        (format!("postgres://me:1/hunter2@{server}/db"), "percent-encode"),
        (format!("postgres://me@{server}/db?hunter2=1"), "names of the options"),
        (format!("postgres://me:hunter2@{server}/db?sslrootcert=no%20file"), "sslrootcert no file"),
        (format!("postgres://me:hunter2@{server}/db?sslrootcert=Cargo.toml"), "no certificate"),
    ] {
        let error = PostgresStore::connect(&url).await.err().unwrap();
        assert!(error.to_string().contains(says) && !format!("{error:?}").contains("hunter2"), "{url}: {error}");
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_node_hears_of_anothers_write_even_after_losing_its_connection() {
    use futures::StreamExt;

    // Notifications reach a whole database, so other tests' would pass for ours.
    let scratch = Scratch::new().await;
    scratch.execute(&format!("CREATE DATABASE {}", scratch.schema)).await;
    let mut url = reqwest::Url::parse(&scratch.url).unwrap();
    url.set_path(&scratch.schema);
    url.set_query(None);
    let connect = async || PostgresStore::connect(url.as_str()).await.unwrap();
    let (writer, reader) = (connect().await, connect().await);
    let (_sending, mut changes) = (writer.changes(), reader.changes());
    let mut hears = async |seconds| tokio::time::timeout(Duration::from_secs(seconds), changes.next()).await.is_ok();
    for session in ["before", "after"] {
        assert!(hears(60).await);
        while hears(1).await {}
        send_all(&writer, [begin(session).into()]).await.unwrap();
        assert!(hears(60).await);
        let listeners = format!("datname = '{}' AND query LIKE 'NOTIFY%'", scratch.schema);
        scratch.execute(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {listeners}")).await;
    }
    scratch.execute(&format!("DROP DATABASE {} WITH (FORCE)", scratch.schema)).await;
    scratch.remove().await;
}
