//! The workspace, as far as the agent may see it.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::App;
use super::access::OpenTo;
use super::api_error::{ApiError, ApiResult, blocking};
use super::extract::QueryParams;
use super::route_table::Routes;
use crate::toolbox::{TextFile, TreeNode};

pub(super) fn routes() -> Routes {
    Routes::new().get(OpenTo::Operator, "/api/files/tree", tree, "The workspace's files").get(
        OpenTo::Operator,
        "/api/files/content",
        content,
        "The text of one file",
    )
}

#[derive(Default, Serialize, JsonSchema)]
struct FileTree {
    /// The name of the workspace's folder.
    root: String,
    tree: Vec<TreeNode>,
}

async fn tree(server: App) -> ApiResult<Json<FileTree>> {
    let Some(workspace) = server.workspace.clone() else { return Ok(Json(FileTree::default())) };
    let root = workspace.root().file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Json(FileTree { root, tree: blocking(move || workspace.tree()).await? }))
}

#[derive(Deserialize, JsonSchema)]
struct FilePath {
    /// From the workspace's root.
    path: String,
}

#[derive(Serialize, JsonSchema)]
struct FileContent {
    #[serde(flatten)]
    file: TextFile,
    /// The same file, as the chat stream would send it.
    sse_events: [FileOpen; 1],
}

#[derive(Serialize, JsonSchema)]
struct FileOpen {
    /// Always `file_open`.
    r#type: &'static str,
    data: TextFile,
}

async fn content(server: App, QueryParams(file): QueryParams<FilePath>) -> ApiResult<Json<FileContent>> {
    let workspace = server.workspace.clone().ok_or_else(|| ApiError::not_found("this server shows no files"))?;
    let file = blocking(move || workspace.file(&file.path)).await??;
    Ok(Json(FileContent { sse_events: [FileOpen { r#type: "file_open", data: file.clone() }], file }))
}
