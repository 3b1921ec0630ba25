//! The name of a session, within its tenant.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::id::stable_hash;
use crate::text::shell_word;
use crate::{InvalidId, TraceId};

/// Parts a tenant from a session in a key. Neither may hold a control character.
const SEPARATOR: char = '\u{1f}';
const LONGEST_NAME: usize = 200;
const INSTANCE_PREFIX: &str = "instance:";
const TRIAL_PREFIX: &str = "eval:";
const WRITES_SUFFIX: &str = ":writes";

/// Names a root session, and so its whole tree. Each tenant has its own names.
///
/// It prints and serialises without its tenant, and one that is made from text belongs to the default tenant.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, schemars::JsonSchema)]
#[schemars(transparent)]
pub struct SessionId(Arc<str>);

impl SessionId {
    /// A new id that nobody can guess.
    pub fn random() -> Self {
        TraceId::random().to_string().into()
    }

    /// The id as text, without its tenant.
    pub fn as_str(&self) -> &str {
        self.0.split_once(SEPARATOR).map_or(&self.0, |(_, name)| name)
    }

    /// Its tenant. The default one has an empty name.
    pub fn tenant(&self) -> &str {
        self.0.split_once(SEPARATOR).map_or("", |(tenant, _)| tenant)
    }

    /// The arguments that name this session and its tenant in a `greenroom` command, quoted for a shell.
    pub fn shell_words(&self) -> String {
        match (shell_word(self.as_str()), self.tenant()) {
            (id, "") => id.into_owned(),
            (id, tenant) => format!("{id} --tenant {}", shell_word(tenant)),
        }
    }

    /// The session of the same name in `tenant`.
    #[must_use]
    pub fn in_tenant(&self, tenant: &str) -> Self {
        match tenant {
            "" => self.as_str().into(),
            _ => Self(format!("{}{SEPARATOR}{}", without_separator(tenant), self.as_str()).into()),
        }
    }

    /// The tenant and the name as one text, under which a store keeps the session.
    pub fn key(&self) -> &str {
        &self.0
    }

    /// The reverse of [`key`](Self::key). It is for stores: text from a caller must not name its own tenant.
    pub fn from_key(key: impl Into<Arc<str>>) -> Self {
        Self(key.into())
    }

    /// Whether it may be stored: 1 to 200 bytes without control characters, and the same of a tenant's name.
    pub fn check(&self) -> Result<(), InvalidId> {
        check_name(self.as_str(), "session id")?;
        if self.tenant().is_empty() { Ok(()) } else { check_name(self.tenant(), "tenant") }
    }

    /// The session of `agent`'s instance `name`, for `owner`.
    pub(crate) fn of_instance(agent: &str, name: &str, owner: Option<&str>) -> Self {
        let escaped = |part: &str| part.replace('%', "%25").replace(':', "%3A");
        let address = format!("{INSTANCE_PREFIX}{}:{}", escaped(agent), escaped(name));
        let whole = owner.map_or(address.clone(), |owner| format!("{address}:{}", escaped(owner)));
        match owner.filter(|_| check_name(&whole, "").is_err()) {
            // No escaped name has a `%` before a `#`.
            Some(owner) => format!("{address}:%#{:016x}", stable_hash([owner.as_bytes()])).into(),
            None => whole.into(),
        }
    }

    /// Whether an agent can have an instance of this name.
    pub(crate) fn check_instance(agent: &str, name: &str) -> Result<(), InvalidId> {
        let longest = Self::of_instance(agent, name, Some(&"?".repeat(LONGEST_NAME)));
        let invalid =
            |_| InvalidId::new(name, "name for an instance", "some 100 bytes at most, without control characters");
        check_name(name, "").and(longest.check()).map_err(invalid)
    }

    /// The agent and the name of the instance, if this has the form of an instance's session.
    pub fn instance(&self) -> Option<(String, String)> {
        let parts = self.as_str().strip_prefix(INSTANCE_PREFIX)?.split(':');
        let mut parts = parts.map(|part| part.replace("%3A", ":").replace("%25", "%"));
        parts.next().zip(parts.next())
    }

    /// How agents name it in a message, as `AGENT/NAME`, if it is an instance's session.
    pub(crate) fn address(&self) -> Option<String> {
        self.instance().map(|(agent, name)| format!("{agent}/{name}"))
    }

    /// The session of an eval's trial. What it may do is part of its id, so every process that takes it up knows.
    #[cfg(feature = "eval")]
    pub(crate) fn of_trial(name: &str, writes: bool) -> Self {
        format!("{TRIAL_PREFIX}{name}{}", if writes { WRITES_SUFFIX } else { "" }).into()
    }

    /// Whether an eval made it. A hook that tells the outside world of runs should pass over these.
    pub fn is_trial(&self) -> bool {
        self.as_str().starts_with(TRIAL_PREFIX)
    }

    /// Whether it is a trial in which writes get stand-in results, and no message is sent.
    pub fn skips_writes(&self) -> bool {
        self.is_trial() && !self.0.ends_with(WRITES_SUFFIX)
    }
}

pub(crate) fn check_name(name: &str, kind: &'static str) -> Result<(), InvalidId> {
    if name.trim().is_empty() || name.len() > LONGEST_NAME || name.chars().any(char::is_control) {
        return Err(InvalidId::new(name, kind, "1 to 200 bytes without control characters"));
    }
    Ok(())
}

/// Puts another control character in the separator's place, so that the name stays invalid and means no other.
fn without_separator(name: &str) -> Arc<str> {
    if name.contains(SEPARATOR) { name.replace(SEPARATOR, "\u{1e}").into() } else { name.into() }
}

impl From<&str> for SessionId {
    fn from(id: &str) -> Self {
        Self(without_separator(id))
    }
}

impl From<String> for SessionId {
    fn from(id: String) -> Self {
        id.as_str().into()
    }
}

impl From<&String> for SessionId {
    fn from(id: &String) -> Self {
        id.as_str().into()
    }
}

impl From<&SessionId> for SessionId {
    fn from(id: &SessionId) -> Self {
        id.clone()
    }
}

impl Serialize for SessionId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for SessionId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_ids_are_refused() {
        for id in ["", " ", "a\nb", &"x".repeat(201)] {
            assert!(SessionId::from(id).check().is_err(), "{id:?}");
        }
    }

    #[test]
    fn text_cannot_name_a_tenant() {
        let theirs = SessionId::from("s1").in_tenant("acme");
        assert_eq!((theirs.tenant(), theirs.as_str()), ("acme", "s1"));
        for forged in [SessionId::from(theirs.key()), SessionId::from("").in_tenant(theirs.key())] {
            assert!(forged != theirs && forged.tenant() != "acme" && forged.check().is_err());
        }
    }

    #[test]
    fn no_two_addresses_share_a_session() {
        let long = "u".repeat(300);
        let addresses = [
            ("a", "b:c", None),
            ("a:b", "c", None),
            ("a", "b", Some("c")),
            ("a", "b%3Ac", None),
            ("a", "b", Some(&*long)),
        ];
        let ids = addresses.map(|(agent, name, owner)| SessionId::of_instance(agent, name, owner));
        assert_eq!(std::collections::BTreeSet::from(ids.clone()).len(), 5);
        for (id, (agent, name, _)) in ids.iter().zip(addresses) {
            assert_eq!((id.check(), id.instance()), (Ok(()), Some((agent.to_owned(), name.to_owned()))));
        }
    }
}
