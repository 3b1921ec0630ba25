//! Instances that write to each other during the chaos run, and a record of what they saw, kept outside the runtime.
//!
//! In each round a *sender* sleeps, waits for a signal, writes to two *receivers* and asks the first. A *clock* writes
//! to one of them on a schedule. Each receiver passes all that it gets on to an *archive* of its own.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use greenroom::model::{Reply, Request, ScriptedModel};
use greenroom::store::Query;
use greenroom::workflow::Context;
use greenroom::{Agent, BoxError, Every, Limits, Message, Runtime, Status, Timestamp, Workflow};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;

const ROUNDS: usize = 15;
const NAP: Duration = Duration::from_millis(300);
const THINKING: Duration = Duration::from_millis(50);

/// The message of this number, from 0, that `from` sends to a receiver.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Note {
    receiver: usize,
    from: String,
    number: usize,
}

/// What user code saw. Work that is cut short is done again, so a fact may be recorded more than once.
#[derive(Debug, Serialize, Deserialize)]
enum Fact {
    /// A receiver or its archive had `note` at this place in its history.
    Heard {
        is_archive: bool,
        place: usize,
        note: Note,
    },
    Woke {
        due: SystemTime,
        at: SystemTime,
    },
    Round {
        number: usize,
        signal: usize,
        answer: usize,
    },
    Tick {
        number: usize,
        at: SystemTime,
    },
}

/// A file that every node appends to.
#[derive(Clone)]
pub(crate) struct Record(PathBuf);

impl Record {
    pub(crate) fn beside(ledger: &Path) -> Self {
        Self(ledger.with_extension("facts"))
    }

    fn add(&self, fact: Fact) {
        let file = std::fs::File::options().create(true).append(true).open(&self.0);
        file.and_then(|mut file| file.write_all(format!("{}\n", json!(fact)).as_bytes())).expect("a writable record");
    }
}

pub(crate) fn agents(record: &Record) -> [Agent; 4] {
    [sender(record.clone()), clock(record.clone()), receiver(record.clone()), archive(record.clone())]
}

fn sender(record: Record) -> Agent {
    let body = move |cx: Context, (from, first, second): (String, usize, usize)| {
        let record = record.clone();
        async move {
            let note = |receiver, number| Note { receiver, from: from.clone(), number };
            let (to_first, to_second) = (format!("receiver/{first}"), format!("receiver/{second}"));
            for round in 0..ROUNDS {
                let due = cx.step(("plan", round), |_| async { Ok(SystemTime::now() + NAP) }).read_only().await?;
                cx.sleep_until(("nap", round), Timestamp::from(due)).await?;
                record.add(Fact::Woke { due, at: SystemTime::now() });
                let signal = cx.signal("go").await?;
                tokio::try_join!(
                    cx.send(("first", round), &to_first, note(first, 2 * round)),
                    cx.send(("second", round), &to_second, note(second, round)),
                )?;
                let answer = cx.ask(("ask", round), &to_first, note(first, 2 * round + 1)).output().await?;
                record.add(Fact::Round { number: round, signal, answer });
            }
            Ok(())
        }
    };
    Workflow::new("sender", body).limits(Limits::default().messages(u64::MAX)).into()
}

fn inputs<'a>(request: &'a Request<'_>) -> impl Iterator<Item = &'a Message> {
    request.messages.iter().filter(|message| matches!(message, Message::User(_)))
}

/// The notes in a model's history. It records the last.
fn hear(request: &Request<'_>, record: &Record, is_archive: bool) -> (Vec<Note>, Note) {
    let read = |text: String| serde_json::from_str(&text[text.find('{')?..]).ok();
    let notes: Vec<Note> = inputs(request).map(|input| read(input.text()).expect("a note")).collect();
    let note = notes.last().expect("an input").clone();
    record.add(Fact::Heard { is_archive, place: notes.len() - 1, note: note.clone() });
    (notes, note)
}

/// Sends `note` on, and then gives `answer`.
fn send_then_say(request: &Request<'_>, agent: &str, note: &Note, answer: usize) -> Reply {
    if matches!(request.messages.last(), Some(Message::Tool(_))) {
        return Reply::say(answer.to_string());
    }
    Reply::call(
        "send_message",
        json!({ "to": format!("{agent}/{}", note.receiver), "message": json!(note).to_string() }),
    )
}

fn clock(record: Record) -> Agent {
    let model = ScriptedModel::from_fn(move |request| {
        let number = inputs(request).count() - 1;
        record.add(Fact::Tick { number, at: SystemTime::now() });
        send_then_say(request, "receiver", &Note { receiver: 0, from: "clock".into(), number }, number)
    });
    Agent::new("clock", model.delay(THINKING)).contact("receiver")
}

/// Answers with how many notes it has had from the same sender.
fn receiver(record: Record) -> Agent {
    let model = ScriptedModel::from_fn(move |request| {
        let (notes, note) = hear(request, &record, false);
        send_then_say(request, "archive", &note, notes.iter().filter(|other| other.from == note.from).count())
    });
    Agent::new("receiver", model.delay(THINKING)).contact("archive")
}

fn archive(record: Record) -> Agent {
    let model = ScriptedModel::from_fn(move |request| Reply::say(hear(request, &record, true).0.len().to_string()));
    Agent::new("archive", model.delay(THINKING))
}

/// What the front desk did.
pub(crate) struct Messaging {
    /// Each sender's name, with its two receivers.
    senders: Vec<(String, usize, usize)>,
    scheduled: SystemTime,
}

/// Tries for as long as the database is away. Whatever it sends has a key, so that is safe.
pub(crate) async fn until_accepted<T, E, F: IntoFuture<Output = Result<T, E>>>(send: impl Fn() -> F) -> T {
    loop {
        if let Ok(answer) = send().await {
            return answer;
        }
        sleep(Duration::from_millis(200)).await;
    }
}

impl Messaging {
    /// Sets the schedule and starts the senders.
    pub(crate) async fn start(desk: &Runtime, record: &Record, receivers: usize) -> Result<Self, BoxError> {
        let [sender, clock, ..] = agents(record);
        let (sender, clock) = (desk.spawn(sender).await?, desk.spawn(clock).await?);
        let senders = (0..2 * receivers).map(|n| (n.to_string(), n % receivers, (n + 1) % receivers)).collect();
        let messaging = Self { senders, scheduled: SystemTime::now() };
        clock.instance("main").schedule("tick", Every::seconds(1), "Tick.").await?;
        for input in &messaging.senders {
            sender.instance(&*input.0).tell(input).await?;
        }
        Ok(messaging)
    }

    /// Spreads the signals over `span`, and sends each twice.
    pub(crate) async fn signal(&self, desk: &Runtime, span: Duration) -> Result<(), BoxError> {
        let sender = &desk.agent("sender").ok_or("no sender")?;
        let signal_one = |name: String| async move {
            let session = sender.instance(name).session();
            for round in (0..ROUNDS).flat_map(|round| [round, round]) {
                until_accepted(|| session.signal("go", round).key(round.to_string())).await;
                sleep(span / (2 * ROUNDS as u32)).await;
            }
        };
        join_all(self.senders.iter().map(|(name, ..)| signal_one(name.clone()))).await;
        Ok(())
    }

    /// Once the faults are over: sees that the schedule still fires, removes it, and waits for every instance to rest.
    pub(crate) async fn finish(&self, desk: &Runtime) -> Result<(), BoxError> {
        let clock = desk.agent("clock").ok_or("no clock")?.instance("main");
        let last_tick = async || clock.session().head().await.map(|head| head.summary.run);
        let before = last_tick().await?;
        while last_tick().await? == before {
            sleep(Duration::from_millis(100)).await;
        }
        clock.unschedule("tick").await?;
        loop {
            let heads = desk.sessions(&Query { instances: Some(true), ..Query::default() }).await?;
            if let Some(head) = heads.iter().find(|head| head.summary.status == Status::Failed) {
                return Err(format!(
                    "{} failed: {:?}",
                    head.session,
                    desk.session(&head.session).report().await?.error
                )
                .into());
            }
            if heads.iter().all(|head| head.summary.status == Status::Completed && !head.has_work()) {
                return Ok(());
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// Holds the record to what was sent, and says how much that was.
    pub(crate) fn check(&self, record: &Record) -> Result<String, BoxError> {
        let (mut histories, mut rounds, mut ticks) = (BTreeMap::<_, BTreeMap<_, _>>::new(), 0, 0);
        for line in std::fs::read_to_string(&record.0)?.lines() {
            let holds = match serde_json::from_str(line)? {
                Fact::Heard { is_archive, place, note } => {
                    *histories.entry((note.receiver, is_archive)).or_default().entry(place).or_insert(note.clone())
                        == note
                }
                Fact::Woke { due, at } => due <= at,
                Fact::Round { number, signal, answer } => {
                    rounds = rounds.max(number + 1);
                    signal == number && answer == 2 * (number + 1)
                }
                Fact::Tick { number, at } => {
                    ticks = ticks.max(number + 1);
                    self.scheduled + Duration::from_secs(number as u64 + 1) <= at
                }
            };
            holds.then_some(()).ok_or(format!("this should not have happened: {line}"))?;
        }

        let mut sent = BTreeMap::from([((0, "clock"), Vec::from_iter(0..ticks))]);
        for (from, first, second) in &self.senders {
            sent.insert((*first, from), (0..2 * ROUNDS).collect());
            sent.insert((*second, from), (0..ROUNDS).collect());
        }
        for ((receiver, from), numbers) in &sent {
            let history = histories.get(&(*receiver, false));
            let notes = history.into_iter().flat_map(BTreeMap::values).filter(|note| note.from == *from);
            let heard = Vec::from_iter(notes.map(|note| note.number));
            if heard != *numbers {
                return Err(format!(
                    "{from} sent {} notes to receiver {receiver}, which heard {heard:?}",
                    numbers.len()
                )
                .into());
            }
            if history != histories.get(&(*receiver, true)) {
                return Err(format!("the archive of receiver {receiver} heard other notes than it passed on").into());
            }
        }
        let (messages, rounds) = (2 * sent.values().map(Vec::len).sum::<usize>(), rounds * self.senders.len());
        Ok(format!(
            "{messages} messages arrived once and in order, with {rounds} each of asks, sleeps and signals, and {ticks} ticks"
        ))
    }
}
