//! What the model is offered: the system prompt and the tools, kept the same from turn to turn.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::agent::{AgentScope, SEARCH_TOOLS};
use crate::journal::{Manifest, RunRequest, ToolSpec, TurnRecord};
use crate::machine::{READ_MORE, TurnOrder};
use crate::policy::permissions::Permission;
use crate::text::{estimate_tokens, shorten};
use crate::tool::Offer;
use crate::{Failure, FailureKind, RunContext, Secret, Tool};

/// How many tool tables an agent keeps for its next sessions.
const KEPT_TABLES: usize = 8;

pub(super) struct ToolTable {
    key: TableKey,
    pub(super) manifest: Arc<Manifest>,
    /// Everything that may be called, whether or not it is shown.
    pub(super) actions: HashMap<Arc<str>, Action>,
    /// The tools that a selector chooses from.
    pub(super) selectable: Vec<Arc<ToolSpec>>,
    pub(super) output_schema: Option<Arc<Value>>,
    /// The estimated size of the manifest.
    pub(super) tokens: u64,
}

pub(super) enum Action {
    Tool(Tool),
    Delegate,
    ReadMore,
    SearchTools,
}

/// All that an agent's tool table depends on.
struct TableKey {
    place: (usize, Vec<usize>),
    model: Arc<str>,
    offers: Vec<Arc<Offer>>,
    selected: Option<Arc<[Arc<str>]>>,
    can_read_more: bool,
    without_tools: bool,
    output_schema: Option<Arc<Value>>,
}

impl TableKey {
    fn has_same_offer(&self, offers: &[Arc<Offer>], order: &TurnOrder) -> bool {
        self.offers.iter().map(Arc::as_ptr).eq(offers.iter().map(Arc::as_ptr))
            && self.selected == order.tools
            && self.can_read_more != order.overflows.is_empty()
    }
}

impl ToolTable {
    /// The table for this turn. `last` is that of the turn before, and becomes this one.
    pub(super) async fn for_turn(
        scope: &AgentScope,
        request: &RunRequest,
        model: &Arc<str>,
        last: &mut Option<Arc<Self>>,
        order: &TurnOrder,
        run: &RunContext,
    ) -> Result<Arc<ToolTable>, Failure> {
        let offers = offers(scope, run).await?;
        if let Some(table) = last.as_ref().filter(|table| table.key.has_same_offer(&offers, order)) {
            return Ok(table.clone());
        }
        let schema = request
            .options
            .output_schema
            .as_ref()
            .or_else(|| scope.lead_and_speaker().find_map(|linked| linked.agent.0.output_schema.as_ref()));
        let table = scope.linked().tool_tables.with(|kept: &mut VecDeque<Arc<ToolTable>>| {
            let fits = |ToolTable { key, .. }: &ToolTable| {
                key.has_same_offer(&offers, order)
                    && (key.place.0, &*key.place.1) == scope.place()
                    && key.model == *model
                    && key.without_tools == request.options.without_tools
                    && key.output_schema.as_ref() == schema
            };
            if let Some(table) = kept.iter().find(|table| fits(table)) {
                return table.clone();
            }
            let key = TableKey {
                place: (scope.place().0, scope.place().1.to_vec()),
                model: model.clone(),
                offers: offers.clone(),
                selected: order.tools.clone(),
                can_read_more: !order.overflows.is_empty(),
                without_tools: request.options.without_tools,
                output_schema: schema.cloned(),
            };
            let table = Arc::new(ToolTable::build(scope, key));
            kept.truncate(KEPT_TABLES - 1);
            kept.push_front(table.clone());
            table
        });
        Ok(last.insert(table).clone())
    }

    pub(super) fn record_of(&self, reply: &crate::model::Reply) -> TurnRecord {
        reply.record(self.manifest.hash.clone())
    }

    fn build(scope: &AgentScope, key: TableKey) -> Self {
        let tools = permitted_tools(scope, &key.offers);
        let selectable: Vec<_> = tools.iter().map(|tool| tool.spec().clone()).collect();
        let mut shown = match &key.selected {
            None => selectable.clone(),
            Some(names) => {
                names.iter().filter_map(|name| selectable.iter().find(|spec| spec.name == *name)).cloned().collect()
            }
        };
        let mut actions: HashMap<_, _> =
            tools.into_iter().map(|tool| (tool.spec().name.clone(), Action::Tool(tool))).collect();

        let workers = scope
            .linked()
            .workers
            .iter()
            .filter(|worker| scope.permission(&worker.spec.name) != Some(Permission::Deny));
        let extras = workers
            .map(|worker| (worker.spec.clone(), Action::Delegate))
            .chain(key.selected.as_ref().map(|_| (search_tools_spec(), Action::SearchTools)))
            .chain(key.can_read_more.then(|| (read_more_spec(), Action::ReadMore)));
        for (spec, action) in extras {
            shown.retain(|other| other.name != spec.name);
            actions.insert(spec.name.clone(), action);
            shown.push(spec);
        }

        let out_of_reach = (key.without_tools && !shown.is_empty()).then(|| {
            actions.clear();
            let list = shown.drain(..).map(|spec| format!("\n- {}: {}", spec.name, shorten(&spec.description, 200)));
            format!("You cannot call tools in this step. Other steps can use these:{}", list.collect::<String>())
        });
        let shape = key.output_schema.as_ref().map(|schema| {
            let first = if shown.is_empty() { "" } else { "First call any tools that you need. " };
            format!("{first}Give your final answer as JSON alone, matching this JSON Schema:\n{schema}")
        });
        let offered = key.offers.iter().map(|offer| offer.instructions.as_str());
        let sections = [scope.definition().instructions.as_str()]
            .into_iter()
            .chain(offered)
            .chain(out_of_reach.as_deref())
            .chain(shape.as_deref());
        let mut system = sections.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n");
        Secret::mask_in_place(&mut system);

        let schemas = json!(shown).to_string();
        Self {
            tokens: estimate_tokens(&system) + estimate_tokens(&schemas),
            manifest: Arc::new(Manifest::new(key.model.clone(), system, shown, &schemas)),
            output_schema: key.output_schema.clone(),
            key,
            actions,
            selectable,
        }
    }
}

async fn offers(scope: &AgentScope, run: &RunContext) -> Result<Vec<Arc<Offer>>, Failure> {
    let mut offers = Vec::new();
    for toolset in &scope.definition().toolsets {
        offers.push(toolset.offer(run).await.map_err(|error| Failure::new(FailureKind::Definition, error))?);
    }
    Ok(offers)
}

fn permitted_tools(scope: &AgentScope, offers: &[Arc<Offer>]) -> Vec<Tool> {
    let offered = offers.iter().flat_map(|offer| &offer.tools).filter(|tool| {
        let checked = tool.check_definition();
        checked.inspect_err(|problem| tracing::warn!("the tool {:?} is left out: {problem}", tool.name())).is_ok()
    });
    let mut names = HashSet::new();
    let tools = scope.tools().chain(offered);
    tools
        .filter(|tool| names.insert(tool.name()) && scope.permission(tool.name()) != Some(Permission::Deny))
        .cloned()
        .collect()
}

/// Every tool that the agent may use now, apart from its workers.
pub(crate) async fn all_tools(scope: &AgentScope, run: &RunContext) -> Result<Vec<Tool>, Failure> {
    Ok(permitted_tools(scope, &offers(scope, run).await?))
}

/// The tool of that name as it is defined now, which after a restart may differ from when its call was planned.
pub(crate) async fn find_tool(scope: &AgentScope, name: &str, run: &RunContext) -> Result<Option<Tool>, Failure> {
    if scope.permission(name) == Some(Permission::Deny) {
        return Ok(None);
    }
    if let Some(tool) = scope.linked().tools.get(name).or_else(|| scope.tools().find(|tool| tool.name() == name)) {
        return Ok(Some(tool.clone()));
    }
    Ok(offers(scope, run).await?.iter().flat_map(|offer| &offer.tools).find(|tool| tool.name() == name).cloned())
}

/// The tool of a call that has parked with `state`.
pub(crate) async fn find_parked_tool(
    scope: &AgentScope,
    name: &str,
    state: &Value,
    run: &RunContext,
) -> Result<Option<Tool>, Failure> {
    let made = scope.definition().toolsets.iter().find_map(|toolset| toolset.parked_tool(name, state));
    match made.filter(|_| scope.permission(name) != Some(Permission::Deny)) {
        Some(tool) => Ok(Some(tool)),
        None => find_tool(scope, name, run).await,
    }
}

fn read_more_spec() -> Arc<ToolSpec> {
    let properties = json!({ "id": { "type": "string" }, "offset": { "type": "integer" } });
    Arc::new(ToolSpec {
        name: READ_MORE.into(),
        description: "Reads on in a result that was cut. Give the id and offset from the end of that result."
            .to_owned(),
        parameters: json!({ "type": "object", "properties": properties, "required": ["id"] }),
    })
}

fn search_tools_spec() -> Arc<ToolSpec> {
    let query = json!({ "type": "string", "description": "What the tool should do." });
    Arc::new(ToolSpec {
        name: SEARCH_TOOLS.into(),
        description: "Finds more tools, and makes them available. Use it when none of yours fits.".to_owned(),
        parameters: json!({ "type": "object", "properties": { "query": query }, "required": ["query"] }),
    })
}
