//! `mcp`: the agents as another program's tools, and the MCP servers that they use.

use std::net::Ipv4Addr;

use anyhow::{Context as _, Result, bail};
use axum::http::{StatusCode, Uri};
use greenroom::mcp::{McpError, McpServer};
use greenroom::{Content, Runtime};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::context::Context;
use crate::format::Format;
use crate::terminal::{self, Line};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(super) struct Mcp {
    /// Offer only this agent. May be repeated.
    #[arg(long, short, value_name = "NAME")]
    agent: Vec<String>,
    #[command(subcommand)]
    command: Option<McpCommand>,
}

#[derive(clap::Subcommand)]
enum McpCommand {
    /// Sign in to a server that has `oauth`. It prints the address to open in a browser.
    Login {
        #[command(flatten)]
        target: McpTarget,
        /// The port on 127.0.0.1 to which the browser comes back, at /callback. By default it is a free one.
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        port: u16,
        /// For a browser on another machine: ask for the address at which it ends up.
        #[arg(long)]
        paste: bool,
    },
    /// Sign out of a server, and have its tokens revoked.
    Logout(McpTarget),
    /// List a server's tools, resources and prompts.
    List {
        #[command(flatten)]
        target: McpTarget,
        #[command(flatten)]
        format: Format,
    },
    /// Print one of a server's resources.
    Read {
        #[command(flatten)]
        target: McpTarget,
        /// The resource.
        uri: String,
    },
    /// Print one of a server's prompts, as for `greenroom run -`.
    Prompt {
        #[command(flatten)]
        target: McpTarget,
        /// The prompt.
        name: String,
        /// Its arguments.
        #[arg(value_name = "NAME=VALUE", value_parser = argument)]
        arguments: Vec<(String, String)>,
    },
}

#[derive(clap::Args)]
struct McpTarget {
    /// The server, as the config names it.
    server: String,
    /// Whose sign-in is meant. By default it is that of runs that name no user.
    #[arg(long, value_name = "ID")]
    user: Option<String>,
}

fn argument(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

impl Mcp {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        if let Some(command) = self.command {
            return command.execute(context).await;
        }
        let mut agents = if self.agent.is_empty() { context.spawn_all().await? } else { Vec::new() };
        for name in &self.agent {
            agents.push(context.spawn(name, None).await?);
        }
        tokio::select! {
            served = greenroom::mcp::serve_stdio(agents) => served?,
            Ok(()) = tokio::signal::ctrl_c() => {}
        }
        Ok(())
    }
}

impl McpCommand {
    async fn execute(self, context: &Context) -> Result<()> {
        let (Self::Login { target, .. }
        | Self::Logout(target)
        | Self::List { target, .. }
        | Self::Read { target, .. }
        | Self::Prompt { target, .. }) = &self;
        let (server, runtime) = (context.config.mcp_server(&target.server)?, context.runtime().await?);
        let runtime = target.user.as_deref().map_or_else(|| runtime.clone(), |user| runtime.for_user(user));
        let done = self.execute_on(&server, &runtime).await;
        greenroom::tool::Toolset::close(&server).await;
        done
    }

    async fn execute_on(&self, server: &McpServer, runtime: &Runtime) -> Result<()> {
        match self {
            Self::Login { port, paste, .. } => login(server, runtime, *port, *paste).await,
            Self::Logout(_) => {
                terminal::note(if server.logout(runtime).await? {
                    "Signed out."
                } else {
                    "That user was not signed in."
                });
                Ok(())
            }
            Self::List { format, .. } => list(server, runtime, *format).await,
            Self::Read { uri, .. } => print(&server.read_resource(runtime, uri).await?),
            Self::Prompt { name, arguments, .. } => {
                let arguments: Vec<_> = arguments.iter().map(|(name, value)| (&**name, &**value)).collect();
                print(&server.prompt(runtime, name, &arguments).await?)
            }
        }
    }
}

async fn login(server: &McpServer, runtime: &Runtime, port: u16, paste: bool) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    let origin = format!("http://{}", listener.local_addr()?);
    let address = server.begin_login(runtime, &format!("{origin}/callback")).await?;
    terminal::note(&format!("To sign in to {}, open this address in a browser:", server.name()));
    terminal::print(&address)?;
    if paste {
        match terminal::ask("The browser ends up on a page that does not load. Paste its address: ").await? {
            Line::Text(callback) => server.finish_login(runtime, &callback).await?,
            Line::End | Line::Interrupted => bail!("no address was given, so you are not signed in"),
        }
    } else {
        take_callback(server, runtime, listener, &origin).await?;
    }
    terminal::note("Signed in.");
    Ok(())
}

/// Serves the browser until it has come back from this sign-in. Any other visit is turned away.
async fn take_callback(server: &McpServer, runtime: &Runtime, listener: TcpListener, origin: &str) -> Result<()> {
    let ((visits, mut visited), (stop, stopped)) = (mpsc::channel(8), oneshot::channel::<()>());
    let page = async move |uri: Uri| {
        let (reply, page) = oneshot::channel::<(StatusCode, String)>();
        let _ = visits.send((uri, reply)).await;
        page.await.unwrap_or((StatusCode::GONE, String::new()))
    };
    let pages = axum::Router::new().route("/callback", axum::routing::get(page));
    let serving = axum::serve(listener, pages).with_graceful_shutdown(async { stopped.await.unwrap_or(()) });
    let serving = tokio::spawn(serving.into_future());
    while let Some((uri, reply)) = visited.recv().await {
        let finished = server.finish_login(runtime, &format!("{origin}{uri}")).await;
        let _ = reply.send(match &finished {
            Ok(()) => (StatusCode::OK, "You are signed in. You can close this page.".to_owned()),
            Err(error) => (StatusCode::BAD_REQUEST, error.to_string()),
        });
        if !matches!(finished, Err(McpError::UnknownLogin { .. })) {
            // The page is sent before the command ends.
            drop((stop, visited));
            let _ = tokio::time::timeout(std::time::Duration::from_secs(1), serving).await;
            return Ok(finished?);
        }
    }
    bail!("the listener for the browser has stopped")
}

async fn list(server: &McpServer, runtime: &Runtime, format: Format) -> Result<()> {
    let tools = runtime.context().scope(server.tools()).await?;
    let (resources, prompts) = (server.resources(runtime).await?, server.prompts(runtime).await?);
    if format.json {
        let tools: Vec<_> = tools.iter().map(greenroom::Tool::spec).collect();
        return terminal::print_json(&json!({ "tools": tools, "resources": resources, "prompts": prompts }));
    }
    let row = |kind: &str, name: &str, about: Option<&str>| {
        [kind.to_owned(), terminal::one_line(name, 100), terminal::one_line(about.unwrap_or_default(), 80)]
    };
    let tools = tools.iter().map(|tool| row("tool", tool.name(), Some(&tool.spec().description)));
    let resources =
        resources.iter().map(|it| row("resource", &it.uri, it.description.as_deref().or(it.name.as_deref())));
    let prompts = prompts.iter().map(|prompt| {
        let arguments: String = prompt.arguments.iter().map(|it| format!(" {}=", it.name)).collect();
        row("prompt", &(prompt.name.clone() + &arguments), prompt.description.as_deref())
    });
    terminal::print_table(["KIND", "NAME", "DESCRIPTION"], tools.chain(resources).chain(prompts))
}

fn print(content: &Content) -> Result<()> {
    if !content.media.is_empty() {
        terminal::warn(&format!(
            "it has {} that cannot be printed",
            terminal::counted(content.media.len(), "attachment")
        ));
    }
    terminal::print(&content.text)
}
