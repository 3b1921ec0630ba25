//! Each outcome here is psql's with a real server, but where a test says otherwise.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use itertools::Itertools;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tempfile::TempDir;
use tokio_postgres::config::Host;

use super::*;

fn certificate(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(file!()).with_file_name(format!("certificates/{name}.pem"))
}

/// A home folder, which is the whole environment but for the variables that a test gives.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = crate::util::fs::private_file::options().create(true).truncate(true).open(&path).unwrap();
        file.write_all(content.as_ref()).unwrap();
        path
    }

    /// `variables` is like `A=1 B=2`. `$` stands for the folder of certificates.
    fn connector(&self, url: &str, variables: &str) -> Result<PostgresConnector, StoreError> {
        let expand = |text: &str| text.replace('$', &format!("{}/", certificate("").parent().unwrap().display()));
        let variable = |name: &str| match name {
            "HOME" | "APPDATA" | "PGSYSCONFDIR" => Some(self.0.path().display().to_string()),
            _ => variables.split(' ').find_map(|variable| variable.strip_prefix(&format!("{name}="))).map(expand),
        };
        PostgresConnector::with_environment(&expand(url), &variable)
    }

    /// Each server as `user:password@host:port/database`.
    fn servers(&self, url: &str, variables: &str) -> String {
        let describe = |ways: &Vec<Config>| {
            let (config, password) = (&ways[0], String::from_utf8_lossy(ways[0].get_password().unwrap_or_default()));
            let host = match &config.get_hosts()[0] {
                Host::Tcp(host) => host.clone(),
                #[cfg(unix)]
                Host::Unix(folder) => folder.display().to_string(),
            };
            let (user, database) = (config.get_user().unwrap(), config.get_dbname().unwrap());
            format!("{user}:{password}@{host}:{}/{database}", config.get_ports()[0])
        };
        self.connector(url, variables)
            .map_or_else(|error| error.to_string(), |all| all.servers.iter().map(describe).join(" "))
    }

    /// How a server was reached, or why it was not.
    async fn outcome(&self, port: u16, options: &str, variables: &str) -> String {
        let url = format!("postgres://me@localhost:{port}/db?hostaddr=127.0.0.1&{options}");
        match self.connector(&url, variables) {
            Ok(connector) => StoreError::from(connector.open().await.err().unwrap()).to_string(),
            Err(error) => error.to_string(),
        }
    }
}

/// A server that takes two connections as far as the login, and then says how they came: "with TLS" or "in plain
/// text". The way that it `refuses` gets the answer of a server whose rules have no entry for it.
fn server(shows: Option<&str>, refuses: &'static str) -> u16 {
    let tls = shows.map(|name| {
        let crypto = Arc::new(crate::util::http::crypto());
        let key = crypto.key_provider.load_private_key(PrivateKeyDer::from_pem_file(certificate("key")).unwrap());
        let chain = CertificateDer::pem_file_iter(certificate(name)).unwrap().try_collect().unwrap();
        let identity = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key.unwrap())));
        let builder = ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions().unwrap();
        Arc::new(builder.with_no_client_auth().with_cert_resolver(identity))
    });
    fn asks_for_tls(stream: &mut impl Read) -> io::Result<bool> {
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let mut rest = vec![0; u32::from_be_bytes(length) as usize - 4];
        stream.read_exact(&mut rest).map(|()| rest.len() == 4)
    }
    let answer = move |stream: &mut dyn Write, way: &str| {
        let (code, said) = if way == refuses { ("28000", "no entry") } else { ("3D000", way) };
        let fields = format!("SFATAL\0C{code}\0M{said}\0\0");
        stream.write_all(&[&b"E"[..], &(fields.len() as u32 + 4).to_be_bytes(), fields.as_bytes()].concat())
    };
    let serve = move |mut stream: std::net::TcpStream| {
        if asks_for_tls(&mut stream)? {
            stream.write_all(if tls.is_some() { b"S" } else { b"N" })?;
            if let Some(tls) = &tls {
                let mut stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream);
                return asks_for_tls(&mut stream).and_then(|_| answer(&mut stream, TLS));
            }
            asks_for_tls(&mut stream)?;
        }
        answer(&mut stream, PLAIN)
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().flatten().take(2).map(serve).for_each(drop));
    port
}

const TLS: &str = "with TLS";
const PLAIN: &str = "in plain text";

#[tokio::test]
async fn each_sslmode_takes_the_servers_that_psql_takes() {
    let stock = Some("self-signed");
    for (shows, refuses, options, variables, expected) in [
        (None, "", "", "", PLAIN),
        (None, "", "sslmode=require", "", "does not support TLS"),
        (None, "", "ssl=true", "", "does not support TLS"),
        (None, "", "", "PGSSLMODE=verify-full PGSSLROOTCERT=$root.pem", "does not support TLS"),
        (None, "", "sslrootcert=system", "", "does not support TLS"),
        (None, "", "sslmode=disable", "PGSSLMODE=require", PLAIN),
        (stock, "", "", "", TLS),
        (stock, "", "sslmode=require", "", TLS),
        (stock, "", "sslmode=allow", "", PLAIN),
        (stock, PLAIN, "sslmode=allow", "", TLS),
        (stock, TLS, "sslmode=prefer", "", PLAIN),
        (stock, TLS, "sslmode=require", "", "no entry"),
        (stock, "", "sslrootcert=$root.pem", "", PLAIN),
        (stock, PLAIN, "sslrootcert=$root.pem", "", "UnknownIssuer"),
        (stock, "", "sslmode=require&sslrootcert=$root.pem", "", "UnknownIssuer"),
        (stock, "", "sslmode=verify-full", "", "certificate"),
        (stock, "", "sslmode=require&sslrootcert=system", "", "must be verify-full"),
        (stock, "", "", "PGSSLMODE=verify", "sslmode (or PGSSLMODE) must be"),
        (stock, "", "sslnegotiation=direct", "", "require or stronger"),
        (stock, "", "gssencmode=require", "", "gssencmode"),
    ] {
        let outcome = Home::new().outcome(server(shows, refuses), options, variables).await;
        assert!(outcome.contains(expected), "{shows:?} {options} {variables}: {outcome}");
    }
}

#[tokio::test]
async fn certificates_are_judged_as_psql_judges_them() {
    for (shows, options, expected) in [
        ("self-signed", "sslrootcert=$self-signed.pem", TLS),
        ("self-signed", "sslrootcert=$self-signed.pem&host=other", "NotValidForName"),
        ("self-signed", "sslrootcert=$self-signed.pem&host=other&sslmode=verify-ca", TLS),
        ("modern", "host=127.0.0.1", TLS),
        ("modern", "host=DB.example.test", TLS),
        ("modern", "host=a.db.example.test", "NotValidForName"),
        ("modern", "host=ignored", "NotValidForName"),
        ("modern", "host=127.0.0.1&sslrootcert=$impostor.pem", "BadSignature"),
        ("modern", "host=127.0.0.1&sslcrl=$revoked.pem", "Revoked"),
        ("version-1", "sslcrl=$revoked.pem", TLS),
        ("version-1", "ssl_max_protocol_version=TLSv1.2", TLS),
        ("version-1", "sslrootcert=$impostor.pem", "UnknownIssuer"),
        ("expired", "", "Expired"),
        ("chain", "", TLS),
        ("false-chain", "", "UnknownIssuer"),
    ] {
        let home = Home::new();
        home.write(".postgresql/root.crt", std::fs::read(certificate("root")).unwrap());
        let outcome = home.outcome(server(Some(shows), ""), options, "PGSSLMODE=verify-full").await;
        assert!(outcome.contains(expected), "{shows} {options}: {outcome}");
    }
}

#[tokio::test]
async fn a_later_server_is_tried_only_if_the_earlier_gave_no_answer() {
    let (home, silent) = (Home::new(), server(None, ""));
    let both = |first, second| format!("host=a,b&hostaddr=127.0.0.1,127.0.0.1&port={first},{second}");
    let options = both(silent, server(Some("modern"), "")) + "&sslmode=require";
    assert!(home.outcome(1, &options, "").await.contains(TLS));
    assert!(home.outcome(1, &both(server(None, ""), server(Some("modern"), "")), "").await.contains(PLAIN));
}

#[test]
fn the_url_outranks_the_service_which_outranks_the_variables() {
    let home = Home::new();
    home.write(
        ".pg_service.conf",
        "\u{feff}[other]\r\nhost=no\r\n[app]\r\n# Ours\r\nhost=s\r\nport=2\r\n\r\n[last]\r\nuser=no",
    );
    let all = "PGHOST=e PGPORT=3 PGUSER=eu PGPASSWORD=ep PGDATABASE=ed";
    for (url, variables, expected) in [
        ("postgres://", all, "eu:ep@e:3/ed"),
        ("postgres://u:p%40@h:1/d%2F", all, "u:p@@h:1/d/"),
        ("postgres://h?service=app", all, "eu:ep@h:2/ed"),
        ("postgres:///d", "PGSERVICE=app PGHOST=e PGUSER=eu", "eu:@s:2/d"),
        ("postgres://u@h/d?user=me@cloud&host=q&dbname=e", "", "me@cloud:@q:5432/e"),
        ("postgres://u@[::1]:1,b", "", "u:@::1:1/u u:@b:5432/u"),
        ("postgres://u@%2Frun%2Fpg/d", "", "u:@/run/pg:5432/d"),
        ("postgres://u@/d", "PGHOST=a,b PGPORT=7", "u:@a:7/d u:@b:7/d"),
        ("postgres://u@/d", "PGHOST=a,b PGPORT=1,2,3", "one for each host"),
        ("postgres://u@h?service=none", "", "no PostgreSQL service"),
        // psql would keep this promise. We cannot, so we do not connect.
        ("postgres://u@h", "PGREQUIREAUTH=scram-sha-256", "does not support it"),
    ] {
        let servers = home.servers(url, variables);
        assert!(servers == expected || (!expected.contains('@') && servers.contains(expected)), "{url}: {servers}");
    }
}

#[cfg(unix)]
#[test]
fn the_password_file_is_asked_for_each_server_unless_others_can_read_it() {
    let home = Home::new();
    let file =
        home.write(".pgpass", "# a:*:*:*:no\na:1:*:*:no\na:*:d:u:one\\:\\\\:x\r\nlocalhost:*:*:*:local\n*:*:*:u:two\n");
    assert_eq!(home.servers("postgres://u@a,b,%2Ftmp/d", ""), r"u:one:\@a:5432/d u:two@b:5432/d u:local@/tmp:5432/d");
    assert_eq!(home.servers("postgres://u@a/d", "PGPASSWORD=given"), "u:given@a:5432/d");
    std::fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
    assert_eq!(home.servers("postgres://u@a/d", ""), "u:@a:5432/d");
}

#[test]
fn a_clients_key_must_be_usable() {
    let (home, url) = (Home::new(), "postgres://u@h/d?sslcert=$version-1.pem");
    assert!(home.servers(url, "").contains("sslkey"));
    home.write(".postgresql/postgresql.key", "no key");
    assert!(home.servers(url, "").contains("must be a private key"));
    home.write(".postgresql/postgresql.key", std::fs::read(certificate("key")).unwrap());
    assert_eq!(home.servers(url, ""), "u:@h:5432/d");
}
