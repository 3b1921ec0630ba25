//! libpq's connection options, from the URL, the service file and the environment, in that order of rank.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use itertools::Itertools;
use percent_encoding::percent_decode_str;

use crate::store::StoreError;

/// Every option of libpq 18, with its variable.
const OPTIONS: &str = "host=PGHOST hostaddr=PGHOSTADDR port=PGPORT dbname=PGDATABASE user=PGUSER password=PGPASSWORD \
    passfile=PGPASSFILE service=PGSERVICE options=PGOPTIONS application_name=PGAPPNAME fallback_application_name \
    connect_timeout=PGCONNECT_TIMEOUT keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout \
    target_session_attrs=PGTARGETSESSIONATTRS load_balance_hosts=PGLOADBALANCEHOSTS channel_binding=PGCHANNELBINDING \
    sslmode=PGSSLMODE sslnegotiation=PGSSLNEGOTIATION sslrootcert=PGSSLROOTCERT sslcert=PGSSLCERT sslkey=PGSSLKEY \
    sslcertmode=PGSSLCERTMODE sslpassword sslcrl=PGSSLCRL sslcrldir=PGSSLCRLDIR sslsni=PGSSLSNI sslcompression \
    ssl_min_protocol_version=PGSSLMINPROTOCOLVERSION ssl_max_protocol_version=PGSSLMAXPROTOCOLVERSION sslkeylogfile \
    gssencmode=PGGSSENCMODE krbsrvname gsslib gssdelegation client_encoding replication requirepeer=PGREQUIREPEER \
    require_auth=PGREQUIREAUTH min_protocol_version=PGMINPROTOCOLVERSION max_protocol_version scram_client_key \
    scram_server_key oauth_issuer oauth_client_id oauth_client_secret oauth_scope";

/// Reads a variable of the environment.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) struct ConnectOptions {
    values: HashMap<&'static str, String>,
    home: PathBuf,
}

fn names_and_variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    OPTIONS.split(' ').map(|option| option.split_once('=').unwrap_or((option, "")))
}

fn known(name: &str) -> Option<&'static str> {
    names_and_variables().map(|(known, _)| known).find(|known| *known == name)
}

impl ConnectOptions {
    pub(super) fn new(url: &str, environment: Environment<'_>) -> Result<Self, StoreError> {
        let values = parse_url(url.trim()).ok_or_else(|| {
            StoreError::Other(
                "cannot read the PostgreSQL URL; write postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, check \
                 the names of the options, and percent-encode any @, / or ? in the password"
                    .into(),
            )
        })?;
        let home = environment(if cfg!(windows) { "APPDATA" } else { "HOME" }).filter(|home| !home.is_empty());
        let mut options =
            Self { values, home: home.map(PathBuf::from).or_else(std::env::home_dir).unwrap_or_default() };

        let service = options.values.get("service").cloned().or_else(|| environment("PGSERVICE"));
        let mut defaults = service.map_or(Ok(Vec::new()), |service| options.service(&service, environment))?;
        let variables = names_and_variables().filter(|(_, variable)| !variable.is_empty());
        defaults.extend(variables.filter_map(|(name, variable)| Some((name, environment(variable)?))));
        defaults.extend(
            environment("PGREQUIRESSL").filter(|on| on.starts_with('1')).map(|_| ("sslmode", "require".into())),
        );
        for (name, value) in defaults {
            options.values.entry(name).or_insert(value);
        }
        Ok(options)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, StoreError> {
        self.get(name).map(|value| value.trim().parse().map_err(|_| invalid(name, "a whole number"))).transpose()
    }

    /// What the option's word stands for. The first choice is the default.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T, StoreError> {
        let chosen = choices.iter().find(|(word, _)| self.get(name).is_none_or(|value| value == *word));
        chosen
            .map(|(_, meaning)| *meaning)
            .ok_or_else(|| invalid(name, &choices.iter().map(|(word, _)| word).join(" or ")))
    }

    /// The file that the option names, or else `usual` in libpq's folder if it is there.
    pub(super) fn file(&self, name: &str, usual: &str) -> Option<PathBuf> {
        let usual = self.home.join(if cfg!(windows) { "postgresql" } else { ".postgresql" }).join(usual);
        self.get(name).map(PathBuf::from).or_else(|| usual.exists().then_some(usual))
    }

    fn home_file(&self, on_unix: &str, on_windows: &str) -> PathBuf {
        self.home.join(if cfg!(windows) { on_windows } else { on_unix })
    }

    fn service(&self, service: &str, environment: Environment<'_>) -> Result<Vec<(&'static str, String)>, StoreError> {
        let own = environment("PGSERVICEFILE").map(PathBuf::from);
        let own = own.unwrap_or_else(|| self.home_file(".pg_service.conf", "postgresql/.pg_service.conf"));
        let shared =
            Path::new(&environment("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into())).join("pg_service.conf");
        for path in [&own, &shared] {
            let text = read(path).unwrap_or_default();
            let lines =
                text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
            let mut lines = lines.skip_while(|(line, _)| !line.starts_with(&format!("[{service}]")));
            if lines.next().is_some() {
                let option = |(line, n): (&str, usize)| {
                    let option = line.split_once('=').and_then(|(name, value)| Some((known(name)?, value.to_owned())));
                    option.ok_or_else(|| {
                        StoreError::Other(format!("line {n} of {} must be OPTION=VALUE", path.display()))
                    })
                };
                return lines.take_while(|(line, _)| !line.starts_with('[')).map(option).collect();
            }
        }
        Err(StoreError::Other(format!("there is no PostgreSQL service {service:?}; add it to {}", own.display())))
    }

    /// The password for a host, port, database and user: the one given, or else the password file's first match.
    pub(super) fn password(&self, login: [&str; 4]) -> Option<String> {
        if let Some(given) = self.get("password") {
            return Some(given.to_owned());
        }
        let path =
            self.get("passfile").map_or_else(|| self.home_file(".pgpass", "postgresql/pgpass.conf"), PathBuf::from);
        let text = read(&path)?;
        if !is_private(&path, 0o077) {
            tracing::warn!("{} is not used, since others can read it; run chmod 600 on it", path.display());
            return None;
        }
        text.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
            let mut field = || {
                let (is_any, mut characters, mut value) = (line.starts_with("*:"), line.chars(), String::new());
                while let Some(character) = characters.next().filter(|&character| character != ':') {
                    value.push(if character == '\\' { characters.next().unwrap_or('\\') } else { character });
                }
                line = characters.as_str();
                (is_any, value)
            };
            let is_match = login.iter().all(|wanted| matches!(field(), (is_any, value) if is_any || value == *wanted));
            is_match.then(|| field().1)
        })
    }
}

/// The value is not repeated: in a URL with a mistake, it may be a part of the password.
pub(super) fn invalid(name: &str, wanted: &str) -> StoreError {
    let variable = names_and_variables().find(|(known, variable)| *known == name && !variable.is_empty());
    let variable = variable.map_or(String::new(), |(_, variable)| format!(" (or {variable})"));
    StoreError::Other(format!("the PostgreSQL option {name}{variable} must be {wanted}"))
}

fn read(path: &Path) -> Option<String> {
    std::fs::File::open(path).and_then(|file| crate::text::read(file, 16)).ok()
}

/// Whether a file has none of the `forbidden` permissions.
#[cfg_attr(not(unix), allow(unused_variables))]
pub(super) fn is_private(path: &Path, forbidden: u32) -> bool {
    #[cfg(unix)]
    return path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & forbidden == 0);
    #[cfg(not(unix))]
    return true;
}

fn parse_url(url: &str) -> Option<HashMap<&'static str, String>> {
    let rest = url.split_once("://")?.1;
    let (login, rest) = rest.split_once('@').filter(|(login, _)| !login.contains('/')).unwrap_or(("", rest));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    // Part of a password with a bare @ or / would be taken for the host or database, and be sent there.
    if place.contains('@') || login.contains("password=") {
        return None;
    }
    let ((user, password), (servers, database)) =
        (login.split_once(':').unwrap_or((login, "")), place.split_once('/').unwrap_or((place, "")));
    let host_and_port = |server| match str::strip_prefix(server, '[') {
        Some(bracketed) => bracketed.strip_suffix(']').map(|host| (host, "")).or_else(|| bracketed.split_once("]:")),
        None => Some(server.split_once(':').unwrap_or((server, ""))),
    };
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).collect::<Option<_>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let decode = |text: &str| percent_decode_str(text).decode_utf8().ok().map(String::from);
    let mut values = HashMap::new();
    for (name, value) in
        [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)]
    {
        if !value.is_empty() {
            values.insert(name, decode(value)?);
        }
    }
    for option in query.split('&').filter(|option| !option.is_empty()) {
        let (name, value) = option.split_once('=')?;
        match (&*decode(name)?, value) {
            ("ssl", "true") | ("requiressl", "1") => values.insert("sslmode", "require".into()),
            ("requiressl", _) => values.insert("sslmode", "prefer".into()),
            (name, value) => values.insert(known(name)?, decode(value)?),
        };
    }
    Some(values)
}
