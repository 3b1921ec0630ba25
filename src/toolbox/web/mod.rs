//! Reading and searching the web. Neither is among a workspace's tools: a host adds them on purpose.

mod address;
mod fetch;
mod search;
#[cfg(test)]
mod tests;

use std::error::Error;

pub use fetch::WebFetch;
pub use search::WebSearch;

/// At most `limit` bytes of the body, and whether there was more.
async fn read_body(mut response: reqwest::Response, limit: usize) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            body.truncate(limit);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

/// The innermost cause, since the outer ones only say that a request failed.
fn cause(error: &reqwest::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
