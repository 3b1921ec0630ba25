//! The names of built-in tools and of providers, as the file writes them.

use crate::toolbox::Workspace;

pub(super) const WEB_FETCH: &str = "web_fetch";
pub(super) const WEB_SEARCH: &str = "web_search";

pub(super) fn built_in_names<'a>() -> impl Iterator<Item = &'a str> {
    Workspace::TOOL_NAMES.into_iter().chain([WEB_FETCH, WEB_SEARCH])
}

pub(super) fn provider_of(model: &str) -> &str {
    model.trim().split(':').next().unwrap_or_default()
}
