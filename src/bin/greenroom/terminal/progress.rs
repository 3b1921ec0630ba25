//! A run as it happens: the lead's words as they come, a line for each call, and a status line.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use console::Style;
use greenroom::journal::{Awaited, CallOutcome, CallResult, Entry, Event};
use greenroom::tool::Arguments;
use greenroom::{CallId, MemberId, Part, Timestamp, Update};

use super::{one_line, status, stream, styled, width};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
/// Deeper workers line up with this level.
const DEEPEST_INDENT: usize = 6;

#[derive(Default)]
pub(crate) struct Progress {
    answers_on_stdout: bool,
    /// Entries up to here are learnt from, but not shown.
    shown: u64,
    /// The entry that was last passed in.
    position: u64,
    members: HashMap<MemberId, Member>,
    calls: BTreeMap<CallId, RunningCall>,
    /// The lead's words in its latest turn.
    streamed: String,
    /// What a running tool last said.
    tool_progress: String,
}

#[derive(Default)]
struct Member {
    agent: Arc<str>,
    depth: usize,
    is_thinking: bool,
}

#[derive(Default)]
struct RunningCall {
    summary: String,
    running: Option<(Arc<str>, Timestamp)>,
}

impl Progress {
    pub(crate) fn new(stdout_is_json: bool) -> Self {
        Self { answers_on_stdout: !stdout_is_json && io::stdout().is_terminal(), ..Self::default() }
    }

    pub(crate) fn skip_to(&mut self, position: u64) {
        self.shown = position;
    }

    /// What the lead's latest turn has already put on standard output.
    pub(crate) fn streamed(&self) -> &str {
        if self.answers_on_stdout { &self.streamed } else { "" }
    }

    pub(crate) fn show(&mut self, update: &Update) {
        // Text comes ahead of the entry that stores it.
        let is_new = self.position >= self.shown;
        match update {
            Update::Entry(entry) => {
                self.position = entry.position;
                self.track(entry);
                if entry.position > self.shown {
                    self.shown = entry.position;
                    self.describe(entry);
                }
                if let Event::CallFinished { call, .. } = &entry.event {
                    self.calls.remove(call);
                }
            }
            Update::Text { member, text, .. } if is_new && member.is_root() && !text.is_empty() => {
                self.streamed.push_str(text);
                stream(text, self.answers_on_stdout);
            }
            Update::Discard { member } if member.is_root() && !self.streamed.is_empty() => {
                self.streamed.clear();
                super::hint("(that reply was discarded)");
            }
            Update::Progress { text, .. } => self.tool_progress = one_line(text, width()),
            _ => {}
        }
    }

    pub(crate) fn tick(&self, elapsed: Duration, is_cancelling: bool) {
        let running = self.calls.values().filter_map(|call| Some(call.running.as_ref()?.0.to_string()));
        let thinking = self.members.values().filter(|member| member.is_thinking);
        let mut counts = BTreeMap::<_, usize>::new();
        for activity in running.chain(thinking.map(|member| format!("{} is thinking", member.agent))) {
            *counts.entry(activity).or_default() += 1;
        }
        let activities = counts.into_iter().map(|(what, n)| if n > 1 { format!("{what} ×{n}") } else { what });
        let doing = match activities.collect::<Vec<_>>().join(", ") {
            _ if is_cancelling => "cancelling; Ctrl-C again to stop waiting".to_owned(),
            nothing if nothing.is_empty() => "working".to_owned(),
            doing => doing,
        };
        let frame = SPINNER[(elapsed.as_millis() / 100) as usize % SPINNER.len()];
        status(&format!("{frame} {}s · {doing} {}", elapsed.as_secs(), self.tool_progress));
    }

    fn track(&mut self, entry: &Entry) {
        let id = |index| CallId { position: entry.position, index };
        match &entry.event {
            Event::RunStarted { request, parent_call } => {
                let above = parent_call.and_then(|parent_call| self.members.get(&parent_call.member));
                let depth = above.map_or(0, |above| above.depth + 1);
                self.members.insert(entry.member, Member { agent: request.agent.clone(), depth, is_thinking: false });
            }
            Event::TurnStarted => {
                self.members.entry(entry.member).or_default().is_thinking = true;
                if entry.member.is_root() && entry.position > self.shown {
                    self.streamed.clear();
                }
            }
            Event::Replied { parts, .. } => {
                self.members.entry(entry.member).or_default().is_thinking = false;
                for (index, call) in (0..).zip(Part::calls_of(parts)) {
                    self.calls.insert(id(index), RunningCall { summary: summary(&call.arguments), running: None });
                }
            }
            Event::StepOpened(step) => {
                self.calls.insert(id(0), RunningCall { summary: summary(&step.input.text), running: None });
            }
            Event::CallStarted { call, tool } => {
                self.calls.entry(*call).or_default().running = Some((tool.clone(), entry.at));
            }
            Event::HandedOff { to } => self.members.entry(entry.member).or_default().agent = to.clone(),
            Event::RetryScheduled { .. } => self.members.entry(entry.member).or_default().is_thinking = false,
            Event::CallFinished { .. } => self.tool_progress.clear(),
            Event::RunFinished { .. } if !entry.member.is_root() => drop(self.members.remove(&entry.member)),
            _ => {}
        }
    }

    fn describe(&self, entry: &Entry) {
        let line =
            |mark: &str, style: Style, name: &str, detail: &str| self.line(entry.member, mark, &style, name, detail);
        match &entry.event {
            Event::CallStarted { call, tool } => {
                line("→", Style::new().cyan(), tool, self.calls.get(call).map_or("", |call| &call.summary));
            }
            Event::CallFinished { call, tool, result } => {
                let started = self.calls.get(call).and_then(|call| call.running.as_ref());
                let took = started.map(|(_, at)| format!("{:.1}s ", entry.at.since(*at).as_secs_f64()));
                let CallResult { outcome, content, .. } = &**result;
                let detail = took.unwrap_or_default() + &one_line(&content.text, width());
                match outcome {
                    CallOutcome::Succeeded => line("✓", Style::new().green(), tool, &detail),
                    _ => line("✗", Style::new().red(), tool, &detail),
                }
            }
            Event::AttemptRecorded(attempt) => {
                let (mark, style) =
                    if attempt.passed { ("✓", Style::new().green()) } else { ("✗", Style::new().red()) };
                line(mark, style, &format!("attempt {}", attempt.attempt), &attempt.reason);
            }
            Event::TurnRetried { reason } => line("↻", Style::new().yellow(), "retrying", reason),
            Event::Corrected { feedback } => line("↻", Style::new().yellow(), "sent back", feedback),
            Event::Restarted { reason, .. } => line("↻", Style::new().yellow(), "restarted", reason),
            Event::RetryScheduled { until, failure, .. } => {
                line("↻", Style::new().yellow(), &format!("tries again at {until}"), &failure.message);
            }
            Event::CallParked(park) if let (Awaited::Time, Some(until)) = (&park.on, park.until) => {
                line("·", Style::new().dim(), "sleeps", &format!("until {until}"));
            }
            Event::HandedOff { to } => line("→", Style::new().cyan(), "handed to", to),
            Event::Compacted(_) => line("·", Style::new().dim(), "compacted", "the history was shortened to fit"),
            _ => {}
        }
    }

    fn line(&self, member: MemberId, mark: &str, style: &Style, name: &str, detail: &str) {
        let worker = self.members.get(&member).filter(|member| member.depth > 0);
        let indent = "  ".repeat(worker.map_or(0, |worker| worker.depth.min(DEEPEST_INDENT)));
        let speaker = worker.map(|worker| format!("{}: ", worker.agent)).unwrap_or_default();
        let (lead, name) = (format!("{indent}{mark} "), one_line(name, 64) + " ");
        let used = console::measure_text_width(&format!("{lead}{speaker}{name}"));
        let detail = one_line(detail, width().saturating_sub(used + 1).max(10));
        let dim = Style::new().dim();
        styled(&[(style, &lead), (&dim, &speaker), (&Style::new(), &name), (&dim, &detail)]);
    }
}

/// A call's arguments at a glance. A lone one needs no name.
fn summary(arguments: &str) -> String {
    let Ok(arguments) = Arguments::parse(arguments) else { return one_line(arguments, width()) };
    let fields = arguments.fields();
    let shown = fields.iter().map(|(name, json)| {
        let value = arguments[name].as_str().unwrap_or(json);
        if fields.len() == 1 { value.to_owned() } else { format!("{name}={value}") }
    });
    let mut shown: Vec<_> = shown.collect();
    // A path then comes ahead of a file's content.
    shown.sort_by_key(String::len);
    one_line(&shown.join(" "), width())
}
