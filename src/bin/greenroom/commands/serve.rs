//! `serve`: the agents behind HTTP, with the web UI.

use std::env::{self, VarError};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use greenroom::server::{ServeError, Server, Token};
use tokio::net::{TcpListener, lookup_host};

use crate::context::Context;
use crate::exit::{Exit, UsageError};
use crate::{demo, system, terminal};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The address to listen on. Any but loopback needs GREENROOM_TOKEN, or `[auth]` in the config.
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on. 0 takes a free one.
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// Without a token, also accept this name in Host and Origin, as behind a proxy. May be repeated.
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// How many event streams may be open at once [default: 10000].
    #[arg(long, value_name = "N")]
    max_streams: Option<usize>,
    /// Show a scripted team at work. It needs no key and no config, and stores nothing.
    #[arg(long)]
    demo: bool,
}

impl Serve {
    pub(super) async fn execute(self, config: Option<&Path>, tenant: Option<Arc<str>>) -> Result<Exit> {
        let mut stop = std::pin::pin!(stop_signal()?);
        // Spawning an agent carries its runs on, so whatever can be refused is refused first.
        let token = match env::var("GREENROOM_TOKEN") {
            Err(VarError::NotPresent) => None,
            set => Some(Token::new(set.unwrap_or_default().trim()).map_err(usage_error)?),
        };
        if self.demo {
            let listener = self.listen(token.as_ref(), false).await?;
            let (server, _folder) = demo::start().await?;
            return self.serve(server, token, listener, stop).await;
        }
        let context = tokio::select! {
            loaded = Context::load(config, tenant, true) => loaded?,
            () = &mut stop => return Ok(Exit::Cancelled),
        };
        let listener = self.listen(token.as_ref(), context.config.jwt()?.is_some()).await?;
        let served = tokio::select! {
            server = configured(&context) => async { self.serve(server?, token, listener, stop).await }.await,
            () = &mut stop => Ok(Exit::Done),
        };
        context.close().await;
        served
    }

    async fn listen(&self, token: Option<&Token>, has_auth: bool) -> Result<TcpListener> {
        let cannot_listen = || format!("cannot listen on {}, port {}", self.host, self.port);
        let found = lookup_host((self.host.trim_matches(['[', ']']), self.port)).await;
        let addresses: Vec<_> = found.with_context(cannot_listen)?.collect();
        for address in addresses.iter().filter(|_| !has_auth) {
            Server::check_address(*address, token).map_err(usage_error)?;
        }
        TcpListener::bind(&*addresses).await.with_context(cannot_listen)
    }

    async fn serve(
        self,
        server: Server,
        token: Option<Token>,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) -> Result<Exit> {
        let mut server = self.allow_host.into_iter().fold(server, Server::allow_host);
        server = server.secure_cookies(env::var("ENV").is_ok_and(|stage| stage == "production"));
        server = token.into_iter().fold(server, Server::token);
        server = self.max_streams.into_iter().fold(server, Server::max_streams);
        terminal::note(&format!("Serving on http://{}", listener.local_addr()?));
        let stop = async {
            stop.await;
            terminal::note("Stopping: started writes finish first");
        };
        server.serve(listener, stop).await?;
        Ok(Exit::Done)
    }
}

fn usage_error(error: ServeError) -> UsageError {
    UsageError(error.to_string())
}

async fn configured(context: &Context) -> Result<Server> {
    let name = context.config.default_agent()?;
    let runtime = context.runtime().await?;
    runtime.retain_declared_schedules(|kept| context.config.schedule_names().any(|name| name == kept)).await?;
    let agent = context.spawn_all().await?.into_iter().find(|agent| agent.name() == name);
    context.config.declare_schedules(runtime).await?;
    Ok(context.config.server(runtime.clone(), agent.context("the default agent is not defined")?)?)
}

/// Listens from now on, so that a signal during start-up is not fatal.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (stop, mut interrupts) = (system::stop_signal()?, system::interrupts()?);
    Ok(async move {
        tokio::select! {
            _ = stop => {}
            _ = interrupts.recv() => {}
        }
    })
}
