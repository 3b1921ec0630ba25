//! The requests to an authorization server. Each stands alone, so any node can take the next step.

use std::time::Duration;

use itertools::Itertools;
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, InMemoryStateStore, OAuthClientConfig,
    OAuthTokenResponse, StateStore, StoredCredentials,
};
use serde_json::{Value, json};

use super::OAuth;
use super::records::{Grant, Registration, StartedLogin, TokenSet};
use crate::util::http::{client_for, is_loopback, prepare_tls, service_url};
use crate::util::random::random;
use crate::{Secret, Timestamp};

const LOGIN_TIME: Duration = Duration::from_secs(15 * 60);
const REFRESH_AHEAD: Duration = Duration::from_secs(60);
const LONGEST_LIFE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const REVOKE_TIMEOUT: Duration = Duration::from_secs(5);
/// The further metadata that later steps need.
const KEPT: [&str; 4] = [
    "authorization_response_iss_parameter_supported",
    "client_id_metadata_document_supported",
    "revocation_endpoint",
    "token_endpoint_auth_methods_supported",
];

/// Gets tokens for the MCP server at `url`.
#[derive(Clone)]
pub(in crate::mcp) struct Authorizer {
    pub(in crate::mcp) url: String,
    pub(in crate::mcp) options: OAuth,
    pub(in crate::mcp) allow_http: bool,
}

impl Authorizer {
    /// The address that the user must open, and what finishing needs. `challenge` is the server's `WWW-Authenticate`.
    pub(super) async fn begin(
        &self,
        challenge: Option<String>,
        redirect: &Url,
        more_scopes: Vec<String>,
    ) -> Result<(String, StartedLogin), AuthError> {
        let (mut manager, states) = (self.manager().await?, InMemoryStateStore::new());
        manager.set_state_store(states.clone());
        let mut metadata = manager.resolve_metadata_from_challenge(challenge.as_deref()).await?.metadata;
        metadata.additional_fields.retain(|name, _| KEPT.contains(&&**name));
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
        if !endpoints.into_iter().chain(&metadata.registration_endpoint).all(|url| self.is_safe(url)) {
            return Err(AuthError::MetadataError("the authorization server's addresses are not https".to_owned()));
        }
        manager.set_metadata(metadata.clone());
        let own = &self.options.scopes;
        let scopes = if own.is_empty() { manager.select_initial_scopes(&[]).await } else { own.clone() };
        let scopes: Vec<_> = scopes.iter().chain(&more_scopes).map(String::as_str).unique().collect();

        let takes_documents = metadata.additional_fields.get(KEPT[1]) == Some(&Value::Bool(true));
        let document = self.options.client_metadata_url.as_ref().filter(|_| takes_documents);
        let known = self.options.client_id.as_ref().or(document);
        let kind = if redirect.host_str().is_some_and(is_loopback) { "native" } else { "web" };
        let config = OAuthClientConfig::new(known.map_or("", |id| id), redirect.as_str()).with_application_type(kind);
        manager.configure_client(config.clone())?;
        let OAuthClientConfig { client_id, client_secret, .. } = match known {
            Some(_) => config,
            None if metadata.registration_endpoint.is_none() => {
                let fix = "the authorization server registers no clients; register one there, and set its `client_id`";
                return Err(AuthError::RegistrationFailed(fix.to_owned()));
            }
            None => manager.register_client("greenroom", redirect.as_str(), &scopes).await?,
        };

        let address = Url::parse(&manager.get_authorization_url(&scopes).await?)?;
        let state = states.load(&parameter(&address, "state").unwrap_or_default()).await?;
        let state = state.ok_or_else(|| AuthError::InternalError("the sign-in has no state".to_owned()))?;
        let has_own_resource = parameter(&address, "resource") != Some(Url::parse(&self.url)?.into());
        let client = Registration { metadata, client_id, client_secret, challenge, has_own_resource };
        Ok((address.into(), StartedLogin { client, state, expires_at: Timestamp::now() + LOGIN_TIME }))
    }

    /// Exchanges the code in `callback`, the address to which the user was sent back.
    pub(super) async fn finish(&self, started: StartedLogin, callback: &Url) -> Result<Grant, AuthError> {
        let (StartedLogin { client, state, .. }, issuer) = (started, parameter(callback, "iss"));
        let Some(code) = parameter(callback, "code").map(Secret::new) else {
            // Words from another issuer are not to be shown as this one's.
            let is_genuine = issuer.map_or(!state.require_issuer, |issuer| Some(issuer) == state.expected_issuer);
            let words = ["error", "error_description"].into_iter().filter(|_| is_genuine);
            let words = words.filter_map(|name| parameter(callback, name)).chain(["no code was given".to_owned()]);
            return Err(AuthError::AuthorizationFailed(words.collect::<Vec<_>>().join(": ")));
        };
        let (mut manager, states) = (self.manager_for(&client).await?, InMemoryStateStore::new());
        let key = state.csrf_token.clone();
        states.save(&key, state).await?;
        manager.set_state_store(states);
        let answer = manager.exchange_code_for_token_with_issuer(code.expose(), &key, issuer.as_deref()).await?;
        let scopes = manager.get_current_scopes().await;
        Ok(Grant { id: random(), client, scopes, tokens: tokens_of(&answer), refreshing_until: None })
    }

    pub(super) async fn refresh(&self, Grant { client, scopes, tokens, .. }: &Grant) -> Result<TokenSet, AuthError> {
        let (mut manager, credentials) = (self.manager_for(client).await?, InMemoryCredentialStore::new());
        let held = json!({ "access_token": tokens.access, "token_type": "bearer", "refresh_token": tokens.refresh });
        let held =
            StoredCredentials::new(client.client_id.clone(), serde_json::from_value(held).ok(), scopes.clone(), None);
        let issuer = client.metadata.issuer.as_ref().unwrap_or(&client.metadata.token_endpoint);
        credentials.save(held.with_issuer(Some(issuer.clone()))).await?;
        manager.set_credential_store(credentials);
        Ok(tokens_of(&manager.refresh_token().await?))
    }

    /// Tells the authorization server that the tokens are given up, if it listens for that where it hands them out.
    pub(super) async fn revoke(&self, Grant { client, tokens, .. }: &Grant) -> Option<()> {
        let mut form = Url::parse(&client.metadata.token_endpoint).ok()?;
        let url = Url::parse(client.metadata.additional_fields.get(KEPT[2])?.as_str()?).ok()?;
        let url = Some(url).filter(|url| url.origin() == form.origin())?;
        let (token, secret) = (tokens.refresh.as_ref().unwrap_or(&tokens.access), self.secret_of(client));
        form.query_pairs_mut().clear().append_pair("token", token).append_pair("client_id", &client.client_id);
        let request = client_for(&url, REVOKE_TIMEOUT).ok()?.post(url).body(form.query()?.to_owned());
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let request = secret.into_iter().fold(request, |it, secret| it.basic_auth(&client.client_id, Some(secret)));
        request.send().await.ok().map(drop)
    }

    /// Whether a code or a token may be sent to `url`.
    pub(super) fn is_safe(&self, url: &str) -> bool {
        service_url(url, self.allow_http).is_ok()
    }

    async fn manager(&self) -> Result<AuthorizationManager, AuthError> {
        prepare_tls();
        let mut manager = match self.options.allow_private {
            true => AuthorizationManager::new_allowing_private_addresses(&self.url).await?,
            false => AuthorizationManager::new(&self.url).await?,
        };
        if let Some(issuer) = &self.options.issuer {
            manager.set_expected_issuer(issuer)?;
            // With only one issuer, there is no other that a code could be mistaken for.
            manager.set_allow_missing_response_issuer(true);
        }
        Ok(manager)
    }

    async fn manager_for(&self, client: &Registration) -> Result<AuthorizationManager, AuthError> {
        let mut manager = self.manager().await?;
        if client.has_own_resource {
            // rmcp learns that name in no other way. Tokens still go only to the server that is on record.
            manager.resolve_metadata_from_challenge(client.challenge.as_deref()).await?;
        }
        manager.set_metadata(client.metadata.clone());
        let config = OAuthClientConfig::new(&client.client_id, &self.url);
        manager
            .configure_client(self.secret_of(client).into_iter().fold(config, OAuthClientConfig::with_client_secret))?;
        Ok(manager)
    }

    fn secret_of<'a>(&'a self, client: &'a Registration) -> Option<&'a str> {
        let is_ours = self.options.client_id.as_ref() == Some(&client.client_id);
        client.client_secret.as_deref().or(self.options.client_secret.as_ref().filter(|_| is_ours).map(Secret::expose))
    }
}

pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn tokens_of(answer: &OAuthTokenResponse) -> TokenSet {
    let (answer, now) = (json!(answer), Timestamp::now());
    let life = answer["expires_in"].as_u64().map(|seconds| Duration::from_secs(seconds).min(LONGEST_LIFE));
    TokenSet {
        access: answer["access_token"].as_str().unwrap_or_default().to_owned(),
        refresh: answer["refresh_token"].as_str().map(str::to_owned),
        refresh_at: life.map(|life| now + (life - REFRESH_AHEAD.min(life / 2))),
        expires_at: life.map(|life| now + life),
    }
}
