//! One user's standing with one server. It is all in the store, so every node sees the same.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use reqwest::Url;
use rmcp::transport::auth::{AuthError, WWWAuthenticateParams};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::authorizer::{Authorizer, parameter};
use super::records::{AccountRecord, Grant, TokenSet};
use crate::mcp::McpError;
use crate::mcp::content::plain_text;
use crate::store::{TokenHolder, UserTokens};
use crate::types::secret::MASK;
use crate::util::digest::short_hash;
use crate::{RunContext, Timestamp};

const REFRESH_TIMEOUT: Duration = Duration::from_secs(15);
/// Outlasts a refresh, so that another process takes over only from one that died.
const REFRESH_LEASE: Duration = Duration::from_secs(25);
const REFRESH_POLL: Duration = Duration::from_millis(100);
/// How long no further token is fetched for a server that has refused a new one.
const REFUSAL_MEMORY: Duration = Duration::from_secs(30);
const MOST_SCOPES: usize = 100;
const MASKED_TOKENS: usize = 4;
/// A shorter token could be part of anything.
const SHORTEST_MASKED: usize = 8;

#[derive(Clone)]
pub(in crate::mcp) struct McpAccount {
    server: Arc<str>,
    authorizer: Authorizer,
    tokens: UserTokens,
    /// It has the url in it, so that a token never follows a name to another server.
    entry: String,
    /// How this user signs in.
    advice: String,
}

impl McpAccount {
    pub(in crate::mcp) fn of(server: Arc<str>, authorizer: Authorizer, run: &RunContext) -> Result<Self, McpError> {
        let Some(backend) = run.backend() else {
            let reason = "its tokens are kept in a runtime's store, so use it in a run or with a `Runtime`".to_owned();
            return Err(McpError::Invalid { server: server.to_string(), reason });
        };
        let tokens = UserTokens::of(backend.store().clone(), run.tenant(), run.user());
        let entry = format!("mcp {server} {}", short_hash(authorizer.url.as_bytes(), 16));
        Ok(Self { advice: advice(&server, &authorizer, run), server, authorizer, tokens, entry })
    }

    /// The address that the user must open. This takes the place of any sign-in that they had begun.
    pub(in crate::mcp) async fn begin(&self, challenge: Option<String>, redirect: &str) -> Result<String, McpError> {
        let url = Url::parse(redirect).ok().filter(|_| self.authorizer.is_safe(redirect));
        let redirect = url.ok_or_else(|| self.failed("the redirect url must be https, or http on loopback"))?;
        let AccountRecord { grant, wanted, .. } = self.update(|record| record.clone()).await?;
        let had = grant.filter(|_| !wanted.is_empty()).map(|grant| grant.scopes).unwrap_or_default();
        let begun = self.authorizer.begin(challenge, &redirect, [had, wanted].concat()).await;
        let (address, started) = begun.map_err(|error| self.failed(&causes(&error)))?;
        self.update(|record| record.started = Some(started.clone())).await.map(|()| address)
    }

    /// Only the user who began a sign-in can finish it, so nobody can have another sign in for them.
    pub(in crate::mcp) async fn finish(&self, callback: &str) -> Result<(), McpError> {
        let callback = Url::parse(callback.trim()).map_err(|_| self.failed("the callback is not a whole url"))?;
        let state = parameter(&callback, "state");
        let take =
            |record: &mut AccountRecord| record.started.take_if(|it| Some(&it.state.csrf_token) == state.as_ref());
        let started = self.update(take).await?.filter(|started| Timestamp::now() < started.expires_at);
        let started = started.ok_or_else(|| McpError::UnknownLogin { server: self.server.to_string() })?;
        let grant = self.authorizer.finish(started, &callback).await.map_err(|error| self.failed(&causes(&error)))?;
        self.update(|record| (record.grant, record.wanted) = (Some(grant.clone()), Vec::new())).await
    }

    /// Forgets the tokens, and says whether there were any.
    pub(in crate::mcp) async fn end(&self) -> Result<bool, McpError> {
        let Some(grant) = self.update(|record| std::mem::take(record).grant).await? else { return Ok(false) };
        self.authorizer.revoke(&grant).await;
        Ok(true)
    }

    pub(in crate::mcp) fn patient(self) -> Self {
        Self { tokens: self.tokens.patient(), ..self }
    }

    pub(in crate::mcp) fn holder(&self) -> TokenHolder {
        self.tokens.holder()
    }

    /// The present sign-in, unless there is none or it has run out.
    pub(in crate::mcp) async fn signed_in(self) -> Result<SignedIn, McpError> {
        let grant = self.update(|record| record.grant.clone()).await?;
        match grant.filter(|Grant { tokens, .. }| tokens.refresh.is_some() || !has_passed(tokens.expires_at)) {
            Some(grant) => {
                Ok(SignedIn { account: self, grant: grant.id, refused: Mutex::default(), sent: Mutex::default() })
            }
            None => Err(self.login_needed("the user is not signed in")),
        }
    }

    async fn update<T>(&self, mut change: impl FnMut(&mut AccountRecord) -> T) -> Result<T, McpError> {
        let updated = self.tokens.update(|entries| {
            let stored = entries.get(&self.entry).and_then(|json| AccountRecord::deserialize(json).ok());
            let mut record = stored.unwrap_or_default();
            let before = json!(record);
            let done = change(&mut record);
            // A read writes nothing, even over a record of another version that could not be read.
            match json!(record) {
                after if after == before => {}
                _ if record.grant.is_none() && record.started.is_none() => drop(entries.shift_remove(&self.entry)),
                after => drop(entries.insert(self.entry.clone(), after)),
            }
            done
        });
        Ok(updated.await?)
    }

    /// Uses the refresh token, for which this process has the lease.
    async fn refresh(self, old: Grant) -> Result<(), McpError> {
        let answer = timeout(REFRESH_TIMEOUT, self.authorizer.refresh(&old)).await;
        let answer = answer.unwrap_or_else(|_| Err(AuthError::TokenRefreshFailed("no answer came".to_owned())));
        let is_rejected = matches!(answer, Err(AuthError::TokenRefreshRejected(_)));
        let store = |record: &mut AccountRecord| {
            let is_same = |grant: &Grant| grant.id == old.id && grant.tokens.refresh == old.tokens.refresh;
            record.grant.take_if(|grant| is_rejected && is_same(grant));
            if let Some(grant) = record.grant.as_mut().filter(|grant| is_same(grant)) {
                (grant.tokens, grant.refreshing_until) = (answer.as_ref().unwrap_or(&old.tokens).clone(), None);
            }
        };
        self.update(store).await?;
        let Some(error) = answer.err().filter(|_| !is_rejected) else { return Ok(()) };
        let words = old.tokens.refresh.iter().fold(causes(&error), |words, token| words.replace(token, MASK));
        let reason = format!("{}; if this lasts, sign in again {}", plain_text(&words, 500), self.advice);
        Err(McpError::Unavailable { server: self.server.to_string(), reason })
    }

    fn login_needed(&self, reason: &str) -> McpError {
        McpError::LoginNeeded { server: self.server.to_string(), reason: format!("{reason}; sign in {}", self.advice) }
    }

    fn failed(&self, reason: &str) -> McpError {
        McpError::Login { server: self.server.to_string(), reason: plain_text(reason, 1000) }
    }
}

/// One sign-in, as its connection uses it. Each request reads its token, so signing out on any node counts at once.
pub(in crate::mcp) struct SignedIn {
    account: McpAccount,
    pub(in crate::mcp) grant: u64,
    /// When the server last refused the user, and why.
    refused: Mutex<Option<(Instant, McpError)>>,
    /// The latest tokens that the server has seen.
    sent: Mutex<VecDeque<String>>,
}

impl SignedIn {
    /// A token to send, other than the one that the server has `rejected`. One process at a time refreshes it, since a
    /// refresh token that is used twice may be revoked.
    pub(in crate::mcp) async fn token(&self, rejected: Option<&str>) -> Result<String, McpError> {
        let is_usable = |tokens: &TokenSet| Some(&*tokens.access) != rejected && !has_passed(tokens.expires_at);
        let mut has_refreshed = false;
        loop {
            let may_refresh = !has_refreshed && (rejected.is_none() || self.refusal().is_none());
            let lease = |record: &mut AccountRecord| {
                let grant = record.grant.as_mut().filter(|grant| grant.id == self.grant)?;
                let is_due = !is_usable(&grant.tokens) || has_passed(grant.tokens.refresh_at);
                let is_free = grant.refreshing_until.is_none() || has_passed(grant.refreshing_until);
                let takes = may_refresh && is_due && is_free && grant.tokens.refresh.is_some();
                if takes {
                    grant.refreshing_until = Some(Timestamp::now() + REFRESH_LEASE);
                }
                Some((grant.clone(), takes, is_free))
            };
            match self.account.update(lease).await? {
                None => return Err(self.refuse("the user's sign-in has ended")),
                Some((grant, true, _)) => {
                    // In a task, since a new refresh token must be stored even if its caller has gone.
                    let refreshed = tokio::spawn(self.account.clone().refresh(grant.clone())).await;
                    if let (Ok(Err(error)), false) = (refreshed, is_usable(&grant.tokens)) {
                        return Err(error);
                    }
                    has_refreshed = true;
                }
                Some((grant, ..)) if is_usable(&grant.tokens) || has_refreshed => {
                    let mut sent = self.sent.lock();
                    if !sent.contains(&grant.tokens.access) {
                        sent.truncate(MASKED_TOKENS - 1);
                        sent.push_front(grant.tokens.access.clone());
                    }
                    return Ok(grant.tokens.access);
                }
                Some((_, _, false)) => sleep(REFRESH_POLL).await,
                Some(_) => {
                    return Err(self.refusal().unwrap_or_else(|| self.refuse("it no longer takes the user's token")));
                }
            }
        }
    }

    /// Only its server has seen a user's token, so only that server's words can bring it into a journal or a log.
    pub(in crate::mcp) fn mask(&self, text: &str) -> String {
        let sent = self.sent.lock();
        let spellings = sent.iter().flat_map(|token| [token.clone(), token.replace('/', "\\/")]);
        spellings
            .filter(|token| token.len() >= SHORTEST_MASKED)
            .fold(text.to_owned(), |text, token| text.replace(&token, MASK))
    }

    /// Notes the scopes that a 403 asks for, if it asks for any, and says what the user must do.
    pub(in crate::mcp) async fn lacks_scope(&self, challenge: &str) -> Option<McpError> {
        let challenge = WWWAuthenticateParams::parse(challenge, &Url::parse(&self.account.authorizer.url).ok()?);
        let scopes =
            challenge.is_insufficient_scope().then(|| plain_text(&challenge.scope.unwrap_or_default(), 1000))?;
        let note = |record: &mut AccountRecord| {
            let all = record.wanted.iter().map(String::as_str).chain(scopes.split_whitespace());
            record.wanted = all.unique().take(MOST_SCOPES).map(str::to_owned).collect();
        };
        let noted = self.account.update(note).await;
        Some(noted.err().unwrap_or_else(|| self.refuse(&format!("it needs more access than the user gave ({scopes})"))))
    }

    /// Remembers that the user must sign in again.
    pub(in crate::mcp) fn refuse(&self, reason: &str) -> McpError {
        self.refused.lock().insert((Instant::now(), self.account.login_needed(reason))).1.clone()
    }

    /// Why the user must sign in again, if that has just been found.
    pub(in crate::mcp) fn refusal(&self) -> Option<McpError> {
        self.refused.lock().clone().filter(|(time, _)| time.elapsed() < REFUSAL_MEMORY).map(|(_, error)| error)
    }
}

fn has_passed(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| time <= Timestamp::now())
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).join(": ")
}

fn advice(server: &str, authorizer: &Authorizer, run: &RunContext) -> String {
    if let Some(page) = &authorizer.options.login_page {
        return format!("at {page}");
    }
    // The command may be pasted into a shell.
    let is_plain = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
    let word = |word| Some(word).filter(is_plain).unwrap_or("NAME");
    let user = run.user().map(|user| format!(" --user {}", word(user))).unwrap_or_default();
    let tenant = Some(run.tenant()).filter(|it| !it.is_empty()).map(|tenant| format!(" --tenant {}", word(tenant)));
    let (server, tenant) = (word(server), tenant.unwrap_or_default());
    format!("with `greenroom mcp login {server}{user}{tenant}`, or over HTTP with `POST /api/mcp/{server}/login`")
}
