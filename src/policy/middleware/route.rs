//! Choosing a model for each request.

use std::sync::Arc;

use super::{Middleware, ModelRequest};
use crate::model::Model;

type Condition = dyn Fn(&ModelRequest) -> bool + Send + Sync;

/// Middleware that sends each request to the model of the first rule that holds. With none, it keeps its own.
///
/// A history is still shortened to fit the window of the agent's own model.
#[derive(Default, derive_more::Debug)]
#[debug("Route {{ .. }}")]
#[must_use]
pub struct Route(Vec<(Box<Condition>, Arc<dyn Model>)>);

impl Route {
    /// No rules yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule.
    pub fn when(mut self, holds: impl Fn(&ModelRequest) -> bool + Send + Sync + 'static, model: impl Model) -> Self {
        self.0.push((Box::new(holds), Arc::new(model)));
        self
    }
}

impl From<Route> for Middleware {
    fn from(Route(rules): Route) -> Self {
        Self::new("route").before_model(move |mut request| {
            if let Some((_, model)) = rules.iter().find(|(holds, _)| holds(&request)) {
                request.model = model.clone();
            }
            async { Ok(request) }
        })
    }
}
