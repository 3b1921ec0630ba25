//! What the commands share: the config, and the one runtime that is built from it.

use std::path::Path;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::Result;
use greenroom::config::Config;
use greenroom::store::Head;
use greenroom::telemetry::Telemetry;
use greenroom::{Agent, AgentHandle, Runtime, Session};
use tokio::sync::{OnceCell, oneshot};

use crate::exit::Exit;
use crate::{system, terminal, trust};

/// How long a command waits at its end for the trace collector.
const COLLECTOR_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Context {
    /// It also has the workspace, the skills and the knowledge.
    pub(crate) config: Config,
    /// The one tenant that the command is held to, if `--tenant` names one.
    tenant: Option<Arc<str>>,
    adopts: bool,
    runtime: OnceCell<Runtime>,
    telemetry: Option<Telemetry>,
    warned: Once,
}

impl Context {
    /// Reads the config that was named, or else a trusted one in the current folder, or else does without.
    ///
    /// A runtime that `adopts` carries on every unfinished run of its agents. Any other leaves them alone.
    pub(crate) async fn load(named: Option<&Path>, tenant: Option<Arc<str>>, adopts: bool) -> Result<Self> {
        let config = match named {
            Some(path) => Config::read(path)?,
            None if Path::new(Config::FILE_NAME).symlink_metadata().is_ok() => {
                trust::require(Path::new(".")).await?;
                Config::read(Config::FILE_NAME)?
            }
            None => Config::parse("", ".")?,
        };
        let telemetry = Telemetry::from_env().unwrap_or_else(|error| {
            terminal::warn(&format!("no traces are exported: {error}"));
            None
        });
        let telemetry = telemetry.map(|telemetry| telemetry.flush_timeout(COLLECTOR_WAIT));
        Ok(Self { config, tenant, adopts, runtime: OnceCell::new(), telemetry, warned: Once::new() })
    }

    /// The runtime, which opens the store on first use. It needs no key, and has no agents until they are spawned.
    pub(crate) async fn runtime(&self) -> Result<&Runtime> {
        let build = || async {
            let runtime = self.config.runtime().await?.adopt(self.adopts).hook(self.telemetry.clone()).build();
            Ok(self.tenant.clone().map(|tenant| runtime.for_tenant(tenant)).unwrap_or(runtime))
        };
        self.runtime.get_or_try_init(build).await
    }

    /// The tenant whose documents and memories are meant. The default one has an empty name.
    pub(crate) fn tenant(&self) -> &str {
        self.tenant.as_deref().unwrap_or_default()
    }

    /// A session that is in the store.
    pub(crate) async fn session(&self, id: &str) -> Result<Session> {
        let session = self.runtime().await?.session(id);
        session.head().await?;
        Ok(session)
    }

    /// Builds and spawns an agent, on `model` if a run is to use that in place of the agent's own, and every agent that
    /// its messages can reach.
    pub(crate) async fn spawn(&self, name: &str, model: Option<&str>) -> Result<AgentHandle> {
        let agent = self.spawn_alone(name, model).await?;
        let (runtime, mut contacts) = (self.runtime().await?, agent.contacts());
        while let Some(contact) = contacts.pop() {
            if runtime.agent(&contact).is_none() {
                contacts.extend(self.spawn_alone(&contact, None).await?.contacts());
            }
        }
        Ok(agent)
    }

    /// Only a tool can stop a job that it has started elsewhere. If its agent cannot be built here, a server will do so.
    pub(crate) async fn prepare_to_cancel(&self, head: &Head) {
        if head.summary.has_jobs
            && let Err(error) = self.spawn(&head.summary.agent, None).await
        {
            terminal::warn(&format!("its remote jobs cannot be stopped from here: {error}"));
        }
    }

    async fn spawn_alone(&self, name: &str, model: Option<&str>) -> Result<AgentHandle> {
        if let Some(known) = self.runtime.get().and_then(|runtime| runtime.agent(name)) {
            return Ok(known);
        }
        self.config.check_webhooks()?;
        self.warned.call_once(|| self.config.warnings().iter().for_each(|warning| terminal::warn(warning)));
        let agent = match model {
            Some(model) => self.config.agent_with_model(name, self.config.model(model)?).await?,
            None => self.config.agent(name).await?,
        };
        Ok(self.runtime().await?.spawn(agent).await?)
    }

    /// Every agent, built without keys to be looked at.
    pub(crate) async fn definitions(&self) -> Result<Vec<Agent>> {
        let (config, mut agents) = (self.config.without_keys(), Vec::new());
        for name in config.agent_names() {
            agents.push(config.agent(name).await?);
        }
        Ok(agents)
    }

    /// Builds and spawns every agent.
    pub(crate) async fn spawn_all(&self) -> Result<Vec<AgentHandle>> {
        let mut agents = Vec::new();
        for name in self.config.agent_names() {
            agents.push(self.spawn_alone(name, None).await?);
        }
        Ok(agents)
    }

    /// Runs `command` and then closes. SIGTERM or SIGHUP ends the command early, and leaves its run to be resumed.
    pub(crate) async fn until_stopped(self: &Arc<Self>, command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
        let (signal, (tell, told), context) = (system::stop_signal()?, oneshot::channel(), self.clone());
        let restore_terminal = terminal::remember_modes();
        // A task of its own, because the command may be stuck on a pipe that nobody reads or writes.
        let stopper = tokio::spawn(async move {
            let exit = signal.await;
            let _ = tell.send(());
            context.close().await;
            restore_terminal();
            std::process::exit(exit as i32)
        });
        tokio::select! {
            biased;
            Ok(()) = told => {
                terminal::note("Stopping: started writes finish first. `greenroom resume` carries an unfinished run on.");
                Ok(stopper.await?)
            }
            result = command => {
                stopper.abort();
                self.close().await;
                result
            }
        }
    }

    /// Lets started writes finish, hands unfinished runs back to the store, ends MCP servers and sends traces.
    pub(crate) async fn close(&self) {
        if let Some(runtime) = self.runtime.get() {
            tokio::select! {
                () = runtime.shutdown() => {}
                Ok(()) = tokio::signal::ctrl_c() => {}
            }
        }
    }
}
