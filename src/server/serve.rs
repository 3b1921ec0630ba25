//! Putting the routes behind the browser, and serving them.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{ServeError, Server, Token, body, browser, connections, routes};

/// How long open requests may take once the runtime has stopped. Only a reader that has stalled needs it all.
const LAST_RESPONSES: Duration = Duration::from_secs(2);

impl Server {
    /// The routes, to mount in an axum app. A prefix must end in a slash: `app.nest("/agents/", router)`.
    ///
    /// A router cannot see which address it is served on. Unless that is loopback, give it a [token](Self::token) or
    /// an [authenticator](Self::authenticate).
    pub fn router(self) -> Router {
        let server = Arc::new(self);
        routes::router()
            .layer(from_fn_with_state(body::BodyBudget::default(), body::hold_share))
            .layer(from_fn_with_state(server.clone(), browser::check))
            .with_state(server)
    }

    /// Checks, as [`serve`](Self::serve) will, that a server with no authenticator may listen on `address`: without a
    /// token, only on loopback.
    pub fn check_address(address: SocketAddr, token: Option<&Token>) -> Result<(), ServeError> {
        if token.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(ServeError::Exposed(address));
        }
        Ok(())
    }

    /// Serves until `stop` resolves. Then it takes no more requests and [shuts the runtime down][shutdown],
    /// so that started writes finish and the rest is left for the next process.
    ///
    /// [shutdown]: crate::Runtime::shutdown
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) -> Result<(), ServeError> {
        if self.authenticator.is_none() {
            Self::check_address(listener.local_addr()?, self.token.as_ref())?;
        }
        let (runtime, limit, closing) = (self.whole_runtime.clone(), self.max_connections, CancellationToken::new());
        let mut serving = pin!(connections::serve(listener, self.router(), limit, &closing));
        tokio::select! {
            () = &mut serving => {}
            () = stop => closing.cancel(),
        }
        let mut stopping = pin!(runtime.shutdown());
        tokio::select! {
            () = &mut serving => stopping.await,
            () = &mut stopping => drop(tokio::time::timeout(LAST_RESPONSES, serving).await),
        }
        Ok(())
    }
}
