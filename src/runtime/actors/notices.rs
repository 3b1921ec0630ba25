//! One try at a message for the outside.

use std::sync::Arc;

use crate::agent::AgentScope;
use crate::journal::CancelledJob;
use crate::policy::webhook::{Undelivered, WEBHOOK_TIMEOUT};
use crate::runtime::shared::contexts::NodeBackend;
use crate::runtime::shared::state::NodeState;
use crate::tool::Context;
use crate::turn::find_parked_tool;
use crate::util::panic::contain_within;
use crate::{Notice, RunId, SessionId};

pub(super) async fn call_webhook(node: &NodeState, name: &str, id: RunId, body: &Arc<str>) -> Result<(), Undelivered> {
    let failed = |why: &str| format!("the webhook {name} did not take a notice: {why}");
    let webhook = node.settings.webhooks.iter().find(|webhook| &*webhook.subscription.name == name);
    let webhook = webhook.ok_or_else(|| Undelivered::ForNow(failed("this process has no webhook of that name")))?;
    let notice = Notice { id: format!("msg_{id}"), body: body.clone(), sent_at: node.now() };
    match contain_within(WEBHOOK_TIMEOUT, async { (webhook.receiver)(notice).await }).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(Undelivered::ForGood(why))) => Err(Undelivered::ForGood(failed(&why))),
        Ok(Err(Undelivered::ForNow(why))) => Err(Undelivered::ForNow(failed(&why))),
        Err(why) => Err(Undelivered::ForNow(failed(&format!("it {why}")))),
    }
}

pub(super) async fn cancel_job(
    node: &Arc<NodeState>,
    session: &SessionId,
    job: &CancelledJob,
) -> Result<(), Undelivered> {
    let failed = |why: &str| Undelivered::ForNow(format!("the tool {} did not cancel its job: {why}", job.tool));
    let team = job.path.first().and_then(|root| node.registry.team(&root.agent));
    let scope = team.and_then(|team| AgentScope::at(&team, &job.path));
    let scope = scope.ok_or_else(|| failed("this process does not have its agent"))?;
    let run = NodeBackend::new(node, None).context(session, &job.request, &scope);
    let tool = run
        .enter(find_parked_tool(&scope, &job.tool, &job.state, &run))
        .await
        .map_err(|failure| failed(&failure.message))?;
    let tool = tool.ok_or_else(|| failed("it is no longer available"))?;
    let stop = tool.cancel_job((*job.state).clone(), Context { call: job.call, ..run.clone().into() });
    let stopped = contain_within(tool.time_allowed(), run.enter(stop)).await;
    stopped.map_err(|why| failed(&format!("it {why}")))?.map_err(|error| failed(error.message()))
}
