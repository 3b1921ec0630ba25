//! What hosts and users do, on whichever node they reach.

use std::sync::Arc;
use std::time::Duration;

use greenroom::store::Query;
use greenroom::{Error, Every, PendingKind, Runtime, Session, Update};

use super::book::{Book, TENANTS, mark};

pub(super) async fn act(runtime: Runtime, book: Arc<Book>, number: usize) -> Result<(), Error> {
    let tenant = book.pick(&TENANTS);
    let (runtime, words) = (runtime.for_tenant(tenant), format!("{} {number};", mark(tenant)));
    let (name, user) =
        (book.pick(&["desk", "desk", "desk", "order", "order", "watch", "peer"]), book.pick(&["ada", "ada", "lin"]));
    let agent = runtime.agent(name).unwrap();
    let instance = agent.instance(book.pick(&["a", "b"])).for_user(user);
    let session = if name == "peer" { instance.session() } else { agent.session(format!("{name}-{}", book.below(2))) };
    match book.below(32) {
        0..=11 => {
            let words = words + &" padding".repeat(book.pick(&[0, 0, 0, 400]));
            let request = || if name == "peer" { instance.ask(&words) } else { session.run(&words).user(user) };
            let delay = Duration::from_millis(book.pick(&[0, 0, 0, 1500]));
            let run = send(&book, &session, &words, || request().key(number.to_string()).after(delay).start()).await?;
            book.open().keys.entry((session.id().clone(), number.to_string())).or_default().insert(run.id());
            match book.below(4) {
                0 => follow(run.updates().through_approvals()).await,
                1 => {
                    let again = request().key(number.to_string()).start().await?;
                    book.open().keys.entry((session.id().clone(), number.to_string())).or_default().insert(again.id());
                }
                _ => {}
            }
            let report = run.until_ended().await?;
            book.open().reports.push(report);
        }
        12..=15 => {
            send(&book, &session, &words, || session.signal("paid", &words).key(number.to_string()).into_future())
                .await?
        }
        16..=22 => decide(&runtime, &book).await?,
        23 | 24 => session.steer(words).await?,
        25 => session.cancel().await?,
        26 => session.delete().await?,
        27 | 28 => drop(session.resume().await?),
        29 => session.reset().await?,
        _ => {
            let instance = runtime.agent("peer").unwrap().instance("b").for_user(user);
            instance.schedule("tick", Every::seconds(book.pick(&[1, 3])), words).await?;
        }
    }
    Ok(())
}

/// Sends something under a key, and again while the store fails.
async fn send<T, F: Future<Output = Result<T, Error>>>(
    book: &Book,
    session: &Session,
    words: &str,
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    book.open().sent.push((session.id().clone(), words.to_owned(), false));
    loop {
        match attempt().await {
            Err(Error::Store(_)) => book.pause(500).await,
            Err(error @ Error::OverBudget(_)) => {
                book.open().over_budget += 1;
                return Err(error);
            }
            answer => return answer.inspect(|_| book.open().sent.push((session.id().clone(), words.to_owned(), true))),
        }
    }
}

/// Has two people decide on one call at about the same time, while a third may cancel its run.
async fn decide(runtime: &Runtime, book: &Book) -> Result<(), Error> {
    let Some(head) = runtime.sessions(&Query { pending: true, ..Query::default() }).await?.pop() else { return Ok(()) };
    let (session, pending, run) = (runtime.session(&head.session), &head.summary.pending[0], head.summary.run.unwrap());
    book.pause(1200).await;
    if pending.kind == PendingKind::Result {
        return session.answer(pending.call, "That one.").in_run(run).await;
    }
    let approve = async {
        book.pause(10).await;
        book.note_decision(pending, true);
        session.approve(pending.call).in_run(run).await
    };
    let deny = async {
        book.pause(10).await;
        session.deny(pending.call, "No.").in_run(run).await?;
        book.open().denied.extend(pending.arguments["id"].as_str().map(str::to_owned));
        Ok::<_, Error>(())
    };
    let cancel = async { if book.below(4) == 0 { session.cancel().await } else { Ok(()) } };
    let (_, approved, denied) = futures::join!(cancel, approve, deny);
    assert!(approved.is_err() || denied.is_err(), "two decisions on call {} were both acknowledged", pending.call);
    Ok(())
}

async fn follow(mut updates: greenroom::Updates) {
    let mut last = None;
    while let Some(update) = updates.next().await {
        if let Update::Entry(entry) = update {
            assert!(
                last.replace(entry.position).is_none_or(|last| last < entry.position),
                "a reader got an entry twice"
            );
        }
    }
}
