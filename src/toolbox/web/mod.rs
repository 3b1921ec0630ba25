//! Reading and searching the web. Neither is among a workspace's tools: a host adds them on purpose.

mod address;
mod fetch;
mod search;
#[cfg(test)]
mod tests;

pub use fetch::WebFetch;
pub use search::WebSearch;
