//! What a host's back end needs: data and state, middleware, tenants, budgets and erasure.

mod budgets;
#[cfg(all(feature = "cli", unix))]
mod commands;
mod compile_errors;
mod context;
mod erasure;
mod isolation;
mod middleware;
mod ready_middleware;
mod turns;
