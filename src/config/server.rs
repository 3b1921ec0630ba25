//! The HTTP server, with who may use it.

use super::{Config, ConfigError};
use crate::server::{Jwt, Server};
use crate::{AgentHandle, Runtime};

impl Config {
    /// The check of JWTs that `[auth]` describes, if there is that table. Nothing is fetched yet.
    pub fn jwt(&self) -> Result<Option<Jwt>, ConfigError> {
        let Some(auth) = &self.loaded.tables.auth else { return Ok(None) };
        let jwt = match &auth.secret_env {
            Some(variable) => {
                let invalid = |reason: String| ConfigError::invalid("auth.secret_env", reason);
                let secret = std::env::var(variable).map_err(|_| invalid(format!("set {variable} to the secret")))?;
                Jwt::with_secret(&auth.issuer, &auth.audience, &secret).map_err(|error| invalid(error.to_string()))?
            }
            None => Jwt::with_jwks(&auth.issuer, &auth.audience, auth.jwks_url.as_deref().unwrap_or_default())
                .map_err(|error| ConfigError::invalid("auth.jwks_url", error))?,
        };
        let jwt = auth.tenant_claim.as_deref().into_iter().fold(jwt, Jwt::tenant_claim);
        Ok(Some(auth.roles_claim.as_deref().into_iter().fold(jwt, Jwt::roles_claim)))
    }

    /// A [server](Server::new) with the file's `[auth]` and `[server]`, its workspace, its MCP sign-ins, and its agents'
    /// skills.
    pub fn server(&self, runtime: Runtime, agent: AgentHandle) -> Result<Server, ConfigError> {
        let (table, server) =
            (&self.loaded.tables.server, Server::new(runtime, agent).workspace(self.workspace().clone()));
        let skills = self.agent_names().filter_map(|name| Some((name, self.skills(name)?.clone())));
        let server = skills.fold(server, |server, (name, skills)| server.agent_skills(name, skills));
        let server =
            table.owner_signals.iter().fold(self.jwt()?.into_iter().fold(server, Server::jwt), Server::owner_signal);
        let server = self.loaded.servers.usable().cloned().fold(server, Server::mcp_login);
        let server = table.caller_agents.iter().fold(server, Server::caller_agents);
        let server = table.cors_origins.iter().try_fold(server, |server, origin| server.cors_origin(origin));
        server.map_err(|error| ConfigError::invalid("server.cors_origins", error))
    }
}
