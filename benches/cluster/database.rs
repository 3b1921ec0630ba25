//! A scratch database, and a link to it that can be cut.

use greenroom::BoxError;
use reqwest::Url;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_postgres::{Client, NoTls};

const NAME: &str = "greenroom_cluster_bench";

async fn admin() -> Result<(Url, Client), BoxError> {
    let url = std::env::var("GREENROOM_TEST_POSTGRES").map_err(|_| "set GREENROOM_TEST_POSTGRES to a server's URL")?;
    let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
    tokio::spawn(connection);
    Ok((url.parse()?, client))
}

/// The URL of an empty database.
pub(crate) async fn fresh() -> Result<Url, BoxError> {
    let (mut url, client) = admin().await?;
    client.batch_execute(&format!("drop database if exists {NAME} with (force)")).await?;
    client.batch_execute(&format!("create database {NAME}")).await?;
    url.set_path(NAME);
    Ok(url)
}

/// The transactions so far, reads included. A connection's last ones are counted when it closes.
pub(crate) async fn transactions() -> Result<i64, BoxError> {
    let query = "select xact_commit + xact_rollback from pg_stat_database where datname = $1";
    Ok(admin().await?.1.query_one(query, &[&NAME]).await?.get(0))
}

/// A proxy in front of the database. While `cut` is true it drops every connection.
pub(crate) struct Link {
    pub(crate) url: Url,
    pub(crate) cut: watch::Sender<bool>,
}

impl Link {
    pub(crate) async fn to(database: &Url) -> Result<Self, BoxError> {
        let target =
            format!("{}:{}", database.host_str().ok_or("the URL has no host")?, database.port().unwrap_or(5432));
        let (listener, cut) = (TcpListener::bind("127.0.0.1:0").await?, watch::Sender::new(false));
        let mut url = database.clone();
        url.set_host(Some("127.0.0.1"))?;
        url.set_port(Some(listener.local_addr()?.port())).map_err(|()| "the URL takes no port")?;
        let is_cut = cut.subscribe();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, target.clone(), is_cut.clone()));
            }
        });
        Ok(Self { url, cut })
    }
}

async fn relay(mut client: TcpStream, target: String, mut is_cut: watch::Receiver<bool>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        biased;
        _ = is_cut.wait_for(|is_cut| *is_cut) => Ok(()),
        copied = tokio::io::copy_bidirectional(&mut client, &mut server) => copied.map(drop),
    }
}
