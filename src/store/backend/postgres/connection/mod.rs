//! Connecting as libpq does, so that a URL means what it means to psql. Nothing here repeats the URL, which may hold a
//! password.

mod options;
#[cfg(test)]
mod tests;
mod tls;
mod verify;

use std::error::Error as _;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use rand::seq::SliceRandom;
use tokio::task::JoinHandle;
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation, TargetSessionAttrs};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Error, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::options::{ConnectOptions, Environment, invalid};
use self::tls::TlsMode;
use crate::store::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a silent network may leave a connection looking alive.
const SILENCE: Duration = Duration::from_secs(15);
/// Where the packages of Linux distributions put the server's socket, and where other builds do.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

type Connection = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// Opens connections to the first of a URL's servers that takes them.
#[derive(Clone)]
pub(super) struct PostgresConnector {
    /// For each server, the ways to try: with or without TLS.
    servers: Arc<[Vec<Config>]>,
    is_shuffled: bool,
    tls: MakeRustlsConnect,
    /// For one connection, with time for every server.
    pub(super) timeout: Duration,
}

impl PostgresConnector {
    /// This reads files.
    pub(super) fn new(url: &str) -> Result<Self, StoreError> {
        Self::with_environment(url, &|name| std::env::var(name).ok())
    }

    fn with_environment(url: &str, environment: Environment<'_>) -> Result<Self, StoreError> {
        let options = ConnectOptions::new(url, environment)?;
        let (mode, common) = (TlsMode::of(&options)?, common_settings(&options)?);
        if common.get_ssl_negotiation() == SslNegotiation::Direct && mode.attempts() != [SslMode::Require] {
            return Err(invalid("sslmode", "require or stronger for sslnegotiation=direct"));
        }
        let list = |name| options.get(name).map_or(Vec::new(), |list| list.split(',').collect());
        let (hosts, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
        let count = hosts.len().max(addresses.len()).max(1);
        if ![0, count].contains(&hosts.len()) || ![0, count].contains(&addresses.len()) {
            return Err(invalid("hostaddr", "a list with one address for each host"));
        }
        if ports.len() > 1 && ports.len() != count {
            return Err(invalid("port", "one port, or a list with one for each host"));
        }

        let (mut servers, mut uses_tls) = (Vec::new(), false);
        for n in 0..count {
            let item = |list: &[&'_ str], n: usize| {
                list.get(n).map(|item| item.trim().to_owned()).filter(|item| !item.is_empty())
            };
            let port = item(&ports, if ports.len() > 1 { n } else { 0 });
            let (mut config, is_socket) = server(common.clone(), item(&hosts, n), item(&addresses, n), port, &options)?;
            if is_socket {
                config.ssl_negotiation(SslNegotiation::Postgres);
            }
            let attempts = if is_socket { &[SslMode::Disable] } else { mode.attempts() };
            uses_tls |= attempts != [SslMode::Disable];
            servers.push(attempts.iter().map(|&mode| config.clone().ssl_mode(mode).clone()).collect());
        }
        Ok(Self {
            servers: servers.into(),
            is_shuffled: options.choice("load_balance_hosts", &[("disable", false), ("random", true)])?,
            tls: MakeRustlsConnect::new(tls::settings(&options, if uses_tls { mode } else { TlsMode::Disable })?),
            timeout: common.get_connect_timeout().map_or(Duration::MAX, |each| each.saturating_mul(count as u32 + 1)),
        })
    }

    pub(super) async fn open(&self) -> Result<(Client, Connection), Error> {
        let mut servers = self.servers.to_vec();
        if self.is_shuffled {
            servers.shuffle(&mut rand::rng());
        }
        let mut opened = self.open_one(&servers[0]).await;
        for server in &servers[1..] {
            // A server that refuses the login has spoken for all.
            match &opened {
                Err(error) if error.code().is_none_or(|code| *code == SqlState::CANNOT_CONNECT_NOW) => {}
                _ => break,
            }
            opened = self.open_one(server).await;
        }
        opened
    }

    async fn open_one(&self, ways: &[Config]) -> Result<(Client, Connection), Error> {
        let connect = |way: usize| ways[way].connect(self.tls.clone());
        let is_for_this_way = |error: &Error| error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
        match connect(0).await {
            Err(first) if ways.len() > 1 && (is_for_this_way(&first) || is_tls_fault(&first)) => connect(1)
                .await
                .map_err(|second| if second.code().is_none() || is_for_this_way(&second) { first } else { second }),
            connected => connected,
        }
    }
}

impl deadpool_postgres::Connect for PostgresConnector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(async {
            let (client, connection) = self.open().await?;
            // The client reports a connection's end at its next use.
            Ok((client, tokio::spawn(async { drop(connection.await) })))
        })
    }
}

pub(super) fn is_tls_fault(error: &Error) -> bool {
    let cause = error.source().and_then(|source| source.downcast_ref::<std::io::Error>()?.get_ref());
    cause.is_some_and(|cause| cause.is::<rustls::Error>())
}

/// What holds for every server.
fn common_settings(options: &ConnectOptions) -> Result<Config, StoreError> {
    // To pass over one of these would connect with less safety than was asked for.
    let unsupported = ["require_auth", "requirepeer", "scram_client_key", "scram_server_key", "oauth_issuer"];
    if let Some(name) = unsupported.into_iter().find(|name| options.get(name).is_some()) {
        return Err(invalid(name, "left out, since greenroom does not support it"));
    }
    options.choice("gssencmode", &[("prefer", ()), ("disable", ())])?;
    options.choice("min_protocol_version", &[("3.0", ())])?;
    options.choice("replication", &["false", "off", "no", "0"].map(|word| (word, ())))?;

    let mut config = Config::new();
    let user = options.get("user").map(str::to_owned).or_else(|| whoami::username().ok());
    let user = user.ok_or_else(|| invalid("user", "given, since this process's user has no name"))?;
    config.dbname(options.get("dbname").unwrap_or(&user)).user(user);
    config.application_name(
        options.get("application_name").or(options.get("fallback_application_name")).unwrap_or("greenroom"),
    );
    options.get("options").map(|settings| config.options(settings));

    let seconds = |name| {
        Ok::<_, StoreError>(options.number::<i32>(name)?.map(|n| Duration::from_secs(n.max(0).unsigned_abs().into())))
    };
    let timeout = seconds("connect_timeout")?.unwrap_or(CONNECT_TIMEOUT);
    if !timeout.is_zero() {
        config.connect_timeout(timeout);
    }
    config.keepalives(options.number::<i32>("keepalives")? != Some(0));
    config.keepalives_idle(seconds("keepalives_idle")?.filter(|idle| !idle.is_zero()).unwrap_or(SILENCE));
    seconds("keepalives_interval")?
        .filter(|interval| !interval.is_zero())
        .map(|interval| config.keepalives_interval(interval));
    options.number("keepalives_count")?.filter(|&count| count > 0).map(|count| config.keepalives_retries(count));
    config.tcp_user_timeout(options.number("tcp_user_timeout")?.map_or(SILENCE, Duration::from_millis));

    let (any, writes, reads) = (TargetSessionAttrs::Any, TargetSessionAttrs::ReadWrite, TargetSessionAttrs::ReadOnly);
    let roles = [
        ("any", any),
        ("read-write", writes),
        ("primary", writes),
        ("read-only", reads),
        ("standby", reads),
        ("prefer-standby", any),
    ];
    let bindings = [
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
        ("disable", ChannelBinding::Disable),
    ];
    let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    config.target_session_attrs(options.choice("target_session_attrs", &roles)?);
    config.channel_binding(options.choice("channel_binding", &bindings)?);
    config.ssl_negotiation(options.choice("sslnegotiation", &negotiations)?);
    Ok(config)
}

/// The settings for one server, and whether it is reached through a Unix socket.
fn server(
    mut config: Config,
    host: Option<String>,
    address: Option<String>,
    port: Option<String>,
    options: &ConnectOptions,
) -> Result<(Config, bool), StoreError> {
    let port =
        port.map_or(Ok(5432), |port| port.parse::<u16>()).map_err(|_| invalid("port", "a number up to 65535"))?;
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    let local = || {
        if cfg!(unix) { SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or(SOCKET_FOLDERS[0]) } else { "localhost" }
    };
    let host = host.or_else(|| address.clone()).unwrap_or_else(|| local().to_owned());
    if let Some(address) = &address {
        config.hostaddr(address.parse().map_err(|_| invalid("hostaddr", "an IP address"))?);
    }
    let name = if SOCKET_FOLDERS.contains(&&*host) { "localhost" } else { &host };
    let login =
        [name, &port.to_string(), config.get_dbname().unwrap_or_default(), config.get_user().unwrap_or_default()];
    options.password(login).map(|password| config.password(password));
    config.host(&host).port(port);
    Ok((config, host.starts_with('/') && address.is_none()))
}
