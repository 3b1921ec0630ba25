//! Which tools an agent may use, and which need a person.

use globset::{Glob, GlobSet};

/// Rules on tools by name, with `*` and `?` as wildcards. The strictest rule that matches wins.
///
/// `deny` and `ask` also bind every agent below; `allow` is for this agent alone.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
}

impl Permissions {
    /// Lets matching tools run without the approval that they would otherwise need.
    pub fn allow(mut self, pattern: impl Into<String>) -> Self {
        self.allow.push(pattern.into());
        self
    }

    /// Has every call of a matching tool wait for a person.
    pub fn ask(mut self, pattern: impl Into<String>) -> Self {
        self.ask.push(pattern.into());
        self
    }

    /// Hides matching tools from the model, and refuses calls of them.
    pub fn deny(mut self, pattern: impl Into<String>) -> Self {
        self.deny.push(pattern.into());
        self
    }

    pub(crate) fn compile(&self) -> Result<CompiledPermissions, globset::Error> {
        let set = |patterns: &[String]| {
            GlobSet::new(patterns.iter().map(|text| Glob::new(text)).collect::<Result<Vec<_>, _>>()?)
        };
        Ok(CompiledPermissions { allow: set(&self.allow)?, ask: set(&self.ask)?, deny: set(&self.deny)? })
    }
}

/// What permissions say of a tool, from the most lenient to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Permission {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug)]
pub(crate) struct CompiledPermissions {
    allow: GlobSet,
    ask: GlobSet,
    deny: GlobSet,
}

impl CompiledPermissions {
    pub(crate) fn permission(&self, tool: &str) -> Option<Permission> {
        let strictest_first =
            [(&self.deny, Permission::Deny), (&self.ask, Permission::Ask), (&self.allow, Permission::Allow)];
        strictest_first
            .into_iter()
            .find(|(set, _)| !set.is_empty() && set.is_match(tool))
            .map(|(_, permission)| permission)
    }
}
