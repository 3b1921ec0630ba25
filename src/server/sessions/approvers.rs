//! What people may do with a session that is not theirs, because one of its calls waits for them.

use crate::server::access::Requester;
use crate::server::api_error::{ApiError, ApiResult};
use crate::store::{Head, Query};
use crate::view::HeldCall;
use crate::{CallId, Error, Pending, Report, RunId, Session, SessionId};

pub(in crate::server) fn may_decide(requester: &Requester, head: &Head, pending: &Pending) -> bool {
    requester.has_tenant() || requester.caller().is_some_and(|caller| pending.is_for(caller, head.user.as_deref()))
}

pub(super) fn may_read(requester: &Requester, head: &Head) -> bool {
    requester.has_tenant() || head.user.as_ref() == requester.user()
}

fn is_approver(requester: &Requester, head: &Head) -> bool {
    head.summary.pending.iter().any(|pending| may_decide(requester, head, pending))
}

/// The report on `run`, or else on the latest. An approver gets only that of the run that waits for them.
pub(super) async fn report(requester: &Requester, id: SessionId, run: Option<RunId>) -> ApiResult<Report> {
    let own = requester.visible().session(&id);
    let unknown = match if let Some(run) = run { own.run_report(run).await } else { own.report().await } {
        Err(unknown @ Error::UnknownSession(_)) if !requester.has_tenant() => unknown,
        report => return Ok(report?),
    };
    let session = requester.for_approvals()?.session(id);
    let head = session.head().await?;
    let waiting = head.summary.run.filter(|waiting| run.is_none_or(|run| run == *waiting));
    let Some(waiting) = waiting.filter(|_| is_approver(requester, &head)) else { return Err(unknown.into()) };
    // The run may have gone on to its answer meanwhile.
    let report = session.run_report(waiting).await?;
    let still_waits = report.pending.iter().any(|pending| may_decide(requester, &head, pending));
    if still_waits { Ok(report) } else { Err(unknown.into()) }
}

/// The sessions that match `query`. Where it asks for pending calls, that includes those that wait for the requester.
pub(super) async fn sessions(requester: &Requester, mut query: Query) -> ApiResult<Vec<Head>> {
    if !query.pending || requester.has_tenant() || requester.caller().is_some_and(|caller| caller.roles.is_empty()) {
        return Ok(requester.visible().sessions(&query).await?);
    }
    let (runtime, wanted, mut found) = (requester.for_approvals()?, query.limit, Vec::new());
    query.limit = wanted.max(Query::default().limit);
    while found.len() < wanted {
        let page = runtime.sessions(&query).await?;
        query.after = page.get(query.limit - 1).map(|last| (last.created, last.session.clone()));
        for mut head in page.into_iter().filter(|head| may_read(requester, head) || is_approver(requester, head)) {
            // The title is the owner's words, which no report shows.
            if !may_read(requester, &head) {
                head.summary.title.clear();
            }
            found.push(head);
        }
        if query.after.is_none() {
            break;
        }
    }
    Ok(found)
}

/// The times that `call` has waited for a person, as far as they are the requester's to see.
pub(super) async fn held(requester: &Requester, id: SessionId, call: CallId) -> ApiResult<Vec<HeldCall>> {
    let session = requester.for_approvals()?.session(id);
    let head = session.head().await?;
    let mut holds = session.held_calls(call).await?;
    holds.retain(|held| may_read(requester, &head) || may_decide(requester, &head, &held.request));
    if holds.is_empty() && !may_read(requester, &head) {
        return Err(Error::UnknownSession(head.session).into());
    }
    Ok(holds)
}

/// The session in which the requester may settle `call`, and the run for which that was checked.
pub(super) async fn session_to_settle(
    requester: &Requester,
    id: SessionId,
    call: CallId,
) -> ApiResult<(Session, Option<RunId>)> {
    let session = requester.for_approvals()?.session(id);
    if requester.has_tenant() {
        return Ok((session, None));
    }
    loop {
        let head = session.head().await?;
        let knows_session = may_read(requester, &head) || is_approver(requester, &head);
        let knows_call = match head.summary.pending.iter().find(|pending| pending.call == call) {
            Some(pending) if may_decide(requester, &head, pending) => return Ok((session, head.summary.run)),
            Some(pending) if knows_session => {
                let roles = pending.deciding_roles().join("`, `");
                return Err(ApiError::forbidden(format!("this call is for `{roles}` to settle")));
            }
            Some(_) => false,
            None if knows_session => true,
            // An approver who comes second is told what became of the call.
            None => session.held_calls(call).await?.iter().any(|past| may_decide(requester, &head, &past.request)),
        };
        if !knows_call {
            return Err(Error::UnknownSession(head.session).into());
        }
        // This fails with the reason, unless the call has just begun to wait.
        session.pending(call).await?;
    }
}
