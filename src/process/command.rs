//! The description of a program to run.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::{Finished, Launch, Piped, capacity, capture, child};
use crate::Secret;
use crate::util::http::PROXY_VARIABLES;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_OUTPUT_LIMIT: usize = 16 << 20;

/// What a child inherits: where its tools are and how it should speak. Nothing here holds a credential.
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_ALL LC_CTYPE LC_MESSAGES TZ TMPDIR \
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT \
    PYENV_VERSION NVM_DIR GOPATH GOROOT JAVA_HOME \
    SYSTEMROOT SYSTEMDRIVE COMSPEC PATHEXT TEMP TMP USERPROFILE APPDATA LOCALAPPDATA";

/// With the proxies themselves, what a program needs to get out of an office's network.
const NETWORK_SETTINGS: &str = "NO_PROXY no_proxy NODE_USE_ENV_PROXY NODE_USE_SYSTEM_CA UV_NATIVE_TLS";
/// Where programs look for the certificate of a private authority.
pub(crate) const CERTIFICATE_VARIABLES: &str = "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE \
    CURL_CA_BUNDLE GIT_SSL_CAINFO GIT_SSL_CAPATH CARGO_HTTP_CAINFO PIP_CERT AWS_CA_BUNDLE DENO_CERT NIX_SSL_CERT_FILE \
    GRPC_DEFAULT_SSL_ROOTS_FILE_PATH npm_config_cafile";

/// Turns a command into a confined launch. It may block.
type Confine = dyn Fn(&Command) -> io::Result<Launch> + Send + Sync;

/// A program with its arguments, which can be run any number of times. No shell reads the arguments.
///
/// The program inherits only a short list of variables (`PATH`, `HOME`, `LANG`, the homes of toolchains, proxies and
/// certificates), has no controlling terminal, and leads a process group of its own. The group ends when the program
/// does, when the future of [`run`](Self::run) is dropped, and when this process dies, even by `kill -9`.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), greenroom::process::ProcessError> {
/// let finished = greenroom::process::Command::new(["tr", "a-z", "A-Z"]).run(b"quiet").await?;
/// assert_eq!(finished.stdout, "QUIET");
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Command {{ argv: {argv:?}, dir: {dir:?}, env: {env:?}, .. }}")]
#[must_use]
pub struct Command {
    argv: Vec<OsString>,
    dir: Option<PathBuf>,
    env: Vec<(OsString, EnvValue)>,
    pub(super) timeout: Option<Duration>,
    output_limit: usize,
    confine: Option<Arc<Confine>>,
}

impl Command {
    /// The program `argv[0]`, found on `PATH` unless it has a `/`, with the rest as its arguments.
    pub fn new(argv: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self {
            argv: argv.into_iter().map(|word| word.as_ref().to_owned()).collect(),
            dir: None,
            env: Vec::new(),
            timeout: None,
            output_limit: DEFAULT_OUTPUT_LIMIT,
            confine: None,
        }
    }

    /// Runs it in this folder instead of ours.
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { dir: Some(dir.into()), ..self }
    }

    /// Sets a variable, to text or to a [`Secret`]. Where only part of the value is secret, use [`Secret::setting`].
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<EnvValue>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Ends a run that takes longer. The default is ten minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Keeps at most this many bytes of each stream: its start and its end. The default is 16 MiB. A program that
    /// prints 256 MiB more than this is ended.
    pub fn output_limit(self, bytes: usize) -> Self {
        Self { output_limit: bytes, ..self }
    }

    /// The program and its arguments.
    pub fn argv(&self) -> &[OsString] {
        &self.argv
    }

    /// The value that the program will see for a variable that it inherits.
    #[cfg(all(feature = "toolbox", target_os = "linux"))]
    pub(crate) fn variable(&self, name: &str) -> Option<OsString> {
        let given = self.env.iter().rfind(|(set, _)| set == name);
        given.map(|(_, value)| value.expose().to_owned()).or_else(|| std::env::var_os(name))
    }

    /// The folder given to [`dir`](Self::dir).
    pub fn get_dir(&self) -> Option<&Path> {
        self.dir.as_deref()
    }

    /// Runs the program with `stdin` as all its input. A failing exit and a timeout are described by [`Finished`];
    /// they are not errors. Dropping the future kills the program and its process group.
    ///
    /// While descriptors or processes are short, it waits its turn. No timeout counts that time.
    pub async fn run(&self, stdin: &[u8]) -> Result<Finished, ProcessError> {
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let _slot = capacity::slot().await;
        let finished = capture::finish(self.spawn().await?, stdin, timeout, self.output_limit).await;
        finished.map_err(|source| ProcessError::Lost { program: self.program(), source })
    }

    /// Starts the program and hands over its pipes. The timeout does not apply.
    pub(crate) async fn spawn(&self) -> Result<Piped, ProcessError> {
        if self.argv.is_empty() {
            return Err(ProcessError::Empty);
        }
        let start = || async {
            let launch = match self.confine.clone() {
                None => self.to_launch(&[], true),
                Some(confine) => {
                    let command = self.clone();
                    tokio::task::spawn_blocking(move || confine(&command)).await??
                }
            };
            child::spawn(launch).await
        };
        capacity::when_there_is_room(start).await.map_err(|source| self.explain(source))
    }

    #[cfg_attr(not(feature = "toolbox"), allow(dead_code))]
    pub(crate) fn confined(self, confine: impl Fn(&Self) -> io::Result<Launch> + Send + Sync + 'static) -> Self {
        Self { confine: Some(Arc::new(confine)), ..self }
    }

    /// This command, ready to start behind the words of `wrapper`. Without `network` it is not told of a proxy.
    pub(crate) fn to_launch(&self, wrapper: &[OsString], network: bool) -> Launch {
        let mut words = wrapper.iter().chain(&self.argv);
        let mut command = std::process::Command::new(words.next().cloned().unwrap_or_default());
        command.args(words).env_clear();
        let for_network = [PROXY_VARIABLES, NETWORK_SETTINGS].into_iter().filter(|_| network);
        let inherited =
            [INHERITED, CERTIFICATE_VARIABLES].into_iter().chain(for_network).flat_map(str::split_whitespace);
        command.envs(inherited.filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs(self.env.iter().map(|(name, value)| (name, value.expose())));
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        Launch { command, cleanups: Vec::new() }
    }

    fn program(&self) -> String {
        self.argv.first().map(|program| program.to_string_lossy().into_owned()).unwrap_or_default()
    }

    /// The system reports a missing folder and a missing program alike.
    fn explain(&self, source: io::Error) -> ProcessError {
        let program = self.program();
        match &self.dir {
            Some(dir) if !dir.is_dir() => ProcessError::NoFolder { program, dir: dir.clone() },
            _ if source.kind() == io::ErrorKind::NotFound => ProcessError::NotFound { program },
            _ => ProcessError::Start { program, source },
        }
    }
}

/// The words of the command, with quotes around those that need them.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, word) in self.argv.iter().map(|word| word.to_string_lossy()).enumerate() {
            f.write_str(if index == 0 { "" } else { " " })?;
            let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=+,@%".contains(c));
            if plain { f.write_str(&word)? } else { write!(f, "{word:?}")? }
        }
        Ok(())
    }
}

/// The value of an environment variable.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum EnvValue {
    /// Ordinary text.
    Plain(OsString),
    /// A value that stays masked for as long as the command lives.
    Secret(Secret),
}

impl EnvValue {
    fn expose(&self) -> &OsStr {
        match self {
            Self::Plain(text) => text,
            Self::Secret(secret) => secret.expose().as_ref(),
        }
    }
}

impl<T: AsRef<OsStr>> From<T> for EnvValue {
    fn from(text: T) -> Self {
        Self::Plain(text.as_ref().to_owned())
    }
}

impl From<Secret> for EnvValue {
    fn from(secret: Secret) -> Self {
        Self::Secret(secret)
    }
}

/// Why a program could not be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants explain their fields")]
pub enum ProcessError {
    /// The command has no words.
    #[error("the command is empty; give a program and its arguments")]
    Empty,
    /// There is no such program.
    #[error("`{program}` was not found; install it, or check its path and, for a script, its #! line")]
    NotFound { program: String },
    /// The folder to run in does not exist.
    #[error("`{program}` cannot run in {}, which is not a folder", dir.display())]
    NoFolder { program: String, dir: PathBuf },
    /// The system refused to start it.
    #[error("`{program}` could not be started: {source}")]
    Start { program: String, source: io::Error },
    /// It started, and its end could not be observed.
    #[error("`{program}` started, but waiting for it failed: {source}")]
    Lost { program: String, source: io::Error },
}
