//! What the agents are, and which skills are on.

use axum::Json;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::{OpenTo, Requester};
use super::api_error::{ApiError, ApiResult};
use super::extract::{PathParams, QueryParams};
use super::route_table::Routes;
use super::{App, Server};
use crate::skill::Skills;
use crate::{AgentHandle, AgentSummary};

/// `/api/sessions` pages through the rest.
const INSTANCES_SHOWN: usize = 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .get(OpenTo::Caller, "/api/agents", list, "The agents, and what their instances are doing")
        .get(OpenTo::Caller, "/api/agent/status", status, "An agent's model, tools and skills")
        .get(OpenTo::Caller, "/api/skills", skills, "An agent's skills, and which are on")
        .post(OpenTo::Admin, "/api/skills/{name}/activate", activate, "Switch a skill on for the tenant, on every node")
        .post(
            OpenTo::Admin,
            "/api/skills/{name}/deactivate",
            deactivate,
            "Switch a skill off for the tenant, on every node",
        )
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Agents {
    /// The one that takes input that names none.
    default: String,
    agents: Vec<AgentSummary>,
}

async fn list(server: App, requester: Requester) -> ApiResult<Json<Agents>> {
    all(&server, &requester).await.map(Json)
}

pub(super) async fn all(server: &Server, requester: &Requester) -> ApiResult<Agents> {
    let mut agents = Vec::new();
    for agent in requester.visible().agents().into_iter().filter(|agent| requester.may_use(agent.name())) {
        agents.push(agent.summary(INSTANCES_SHOWN).await?);
    }
    Ok(Agents { default: server.agent.name().to_owned(), agents })
}

#[derive(Serialize, JsonSchema)]
struct AgentStatus {
    /// As `provider:model`, or the name of a workflow.
    model: String,
    /// The limit on each reply, if one is set.
    max_tokens: Option<u64>,
    /// Null if it is not known.
    context_window: Option<u64>,
    tools: Vec<ToolSummary>,
    skills: SkillStates,
}

#[derive(Serialize, JsonSchema)]
struct ToolSummary {
    name: String,
    description: String,
    /// `native`, `mcp` or `skill`.
    source: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct SkillStates {
    registered: Vec<String>,
    active: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct AgentChoice {
    /// The default is the server's default agent.
    agent: Option<String>,
}

impl AgentChoice {
    fn find(&self, server: &Server, requester: &Requester) -> ApiResult<(AgentHandle, Skills)> {
        let agent = requester.chosen_agent(server, self.agent.as_deref())?;
        let skills = server.skills.get(agent.name()).cloned().unwrap_or_default();
        Ok((agent, skills))
    }
}

async fn status(
    server: App,
    requester: Requester,
    QueryParams(choice): QueryParams<AgentChoice>,
) -> ApiResult<Json<AgentStatus>> {
    let (agent, skills) = choice.find(&server, &requester)?;
    let model = agent.definition().model_info();
    let tools = agent.tools().await?.into_iter().map(|tool| ToolSummary {
        name: tool.name().to_owned(),
        description: tool.spec().description.clone(),
        source: match tool.name() {
            "load_skill" => "skill",
            name if name.contains("__") => "mcp",
            _ => "native",
        },
    });
    let skills = SkillStates::of(&skills, &requester).await?;
    Ok(Json(AgentStatus {
        model: model.as_ref().map_or(agent.name(), |model| &model.id).to_owned(),
        max_tokens: model.as_ref().and_then(|model| model.max_output_tokens),
        context_window: model.as_ref().and_then(|model| model.context_window),
        tools: tools.collect(),
        skills,
    }))
}

impl SkillStates {
    async fn of(skills: &Skills, requester: &Requester) -> ApiResult<Self> {
        let active = skills.active(requester.own()).await;
        let active = active.map_err(|error| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error))?;
        Ok(Self { registered: skills.names(), active })
    }
}

async fn skills(
    server: App,
    requester: Requester,
    QueryParams(choice): QueryParams<AgentChoice>,
) -> ApiResult<Json<SkillStates>> {
    SkillStates::of(&choice.find(&server, &requester)?.1, &requester).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
struct SkillName {
    name: String,
}

#[derive(Serialize, JsonSchema)]
struct Switched {
    /// Always `ok`.
    status: &'static str,
    skill: String,
    active: bool,
}

async fn activate(
    server: App,
    requester: Requester,
    PathParams(skill): PathParams<SkillName>,
    QueryParams(choice): QueryParams<AgentChoice>,
) -> ApiResult<Json<Switched>> {
    switch(&choice.find(&server, &requester)?.1, &requester, skill.name, true).await
}

async fn deactivate(
    server: App,
    requester: Requester,
    PathParams(skill): PathParams<SkillName>,
    QueryParams(choice): QueryParams<AgentChoice>,
) -> ApiResult<Json<Switched>> {
    switch(&choice.find(&server, &requester)?.1, &requester, skill.name, false).await
}

async fn switch(skills: &Skills, requester: &Requester, skill: String, active: bool) -> ApiResult<Json<Switched>> {
    let (key, value) = skills.setting(&skill, active).map_err(ApiError::not_found)?;
    requester.own().set_setting(key, Some(value)).await?;
    Ok(Json(Switched { status: "ok", skill, active }))
}
