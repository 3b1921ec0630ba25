//! The protocols of other people's front ends and agents. Each is a view of the journal, and keeps no state of its own.
//!
//! A request goes through the same three steps in all of them. A `Thread` takes what is new from it: an input, or
//! replies to pending calls. A `Feed` follows the run. The protocol's own folder turns the feed into its events.

mod a2a;
mod ag_ui;
mod ai_sdk;
mod feed;
mod input;
mod items;
mod openai;
mod replies;
mod response;
mod thread;

use super::route_table::Routes;

pub(super) fn routes() -> Routes {
    ai_sdk::routes().merge(ag_ui::routes()).merge(openai::routes()).merge(a2a::routes())
}
