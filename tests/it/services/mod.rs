//! What runs say to others as they go: webhooks, remote agents, and words for readers who come late or are elsewhere.

mod late_readers;
mod remote_agents;
mod webhooks;

/// Serves `router` on a free port of this machine until the test ends, and gives its address.
async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    url
}
