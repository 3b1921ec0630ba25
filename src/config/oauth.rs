//! The `oauth` key of an `[mcp.NAME]` table.

use serde::Deserialize;
use serde_json::Value;

use crate::mcp::{McpError, OAuth};
use crate::types::secret::expand::expand;

/// `true`, `false` or a table.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct OAuthSetting(Option<OAuthTable>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OAuthTable {
    client_id: Option<String>,
    client_secret: Option<String>,
    client_metadata_url: Option<String>,
    scopes: Vec<String>,
    issuer: Option<String>,
    login_page: Option<String>,
    allow_private: bool,
}

impl TryFrom<Value> for OAuthSetting {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        match written {
            Value::Bool(is_on) => Ok(Self(is_on.then(OAuthTable::default))),
            Value::Object(_) => OAuthTable::deserialize(written).map(Some).map(Self).map_err(|error| error.to_string()),
            _ => Err("`oauth` is true, false or a table".to_owned()),
        }
    }
}

impl OAuthSetting {
    /// With its variables filled in.
    pub(super) fn options(&self, server: &str) -> Result<Option<OAuth>, McpError> {
        let Some(table) = &self.0 else { return Ok(None) };
        let set = |oauth: OAuth, text: &Option<String>, with: fn(OAuth, String) -> OAuth| {
            let filled = text.as_deref().map(expand).transpose();
            let filled =
                filled.map_err(|error| McpError::Invalid { server: server.to_owned(), reason: error.to_string() })?;
            Ok::<_, McpError>(filled.map(|it| it.text).into_iter().fold(oauth, with))
        };
        let oauth = set(OAuth::new().scopes(&table.scopes), &table.client_id, OAuth::client_id)?;
        let oauth = set(oauth, &table.client_secret, OAuth::client_secret)?;
        let oauth = set(oauth, &table.client_metadata_url, OAuth::client_metadata_url)?;
        let oauth = set(set(oauth, &table.issuer, OAuth::issuer)?, &table.login_page, OAuth::login_page)?;
        Ok(Some(if table.allow_private { oauth.allow_private() } else { oauth }))
    }
}
