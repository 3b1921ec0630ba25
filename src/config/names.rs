//! The names of built-in tools and of providers, as the file writes them.

use crate::toolbox::Workspace;
use crate::{Tool, tool};

pub(super) const WEB_FETCH: &str = "web_fetch";
pub(super) const WEB_SEARCH: &str = "web_search";

pub(super) fn built_in_names<'a>() -> impl Iterator<Item = &'a str> {
    Workspace::TOOL_NAMES.into_iter().chain([WEB_FETCH, WEB_SEARCH])
}

/// A `[tools]` table of the same name takes the place of one of these.
pub(super) fn waiting_tools() -> [Tool; 3] {
    [tool::sleep(), tool::wait_for_signal(), tool::ask_user()]
}

pub(super) fn provider_of(model: &str) -> &str {
    model.trim().split(':').next().unwrap_or_default()
}
