//! A remote agent as a tool. The call sends a task, and is parked between looks at how that is going.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::client::{Client, REQUEST_TIMEOUT, RequestError, Sent};
use super::wire::{A2aMessage, A2aPart, Role, Task, TaskState};
use crate::journal::{CallOutcome, CallResult};
use crate::text::shorten;
use crate::tool::{Context, IntoOutput, IntoTool, Output, ToolError, Wait};
use crate::util::digest::short_hash;
use crate::util::http::service_url;
use crate::{EndpointError, Media, Tool};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// For a task's first hour, pauses stay under a minute, which is as long as the command line stays with a sleeping run.
const LONGEST_PAUSES: [Duration; 2] = [Duration::from_secs(45), Duration::from_mins(5)];
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(24);
const LONGEST_QUESTION: usize = 8000;
/// For this many looks after an answer, a task that still shows the question is taken not to have read it yet.
const STALE_LOOKS: u32 = 8;

/// An agent that runs elsewhere and speaks A2A. Give it to an agent as a [tool](crate::Agent::tool).
///
/// The run is parked while the remote agent works, and picks the same task up again after a restart. A question from
/// the remote agent goes to a person, and cancelling the run cancels the task.
#[derive(Clone, derive_more::Debug)]
#[debug("RemoteAgent {{ name: {name:?}, .. }}")]
#[must_use]
pub struct RemoteAgent {
    name: Arc<str>,
    description: String,
    timeout: Duration,
    client: Client,
}

#[derive(Deserialize, JsonSchema)]
struct TaskArguments {
    /// The task, with all that is needed to do it. The agent sees nothing else of this conversation.
    task: String,
}

/// What a parked call keeps in the journal.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Job {
    task: String,
    /// How often the task has been looked at since it was last told something.
    looks: u32,
    /// The pauses between all looks, added up.
    waited: Duration,
    /// A hash of the status that a person was last asked about.
    question: Option<String>,
    is_asking: bool,
    /// Their answer, until it has been sent.
    answer: Option<String>,
}

impl RemoteAgent {
    /// The agent whose card is at `url`, or at `.well-known/agent-card.json` below it. The address must be encrypted,
    /// or on this machine. Nothing is fetched until the agent is first given a task.
    pub fn new(name: impl Into<Arc<str>>, url: &str) -> Result<Self, EndpointError> {
        Self::at(name.into(), service_url(url, false)?)
    }

    /// Like [`new`](Self::new), but it also takes `http://` for another host.
    pub fn allowing_http(name: impl Into<Arc<str>>, url: &str) -> Result<Self, EndpointError> {
        Self::at(name.into(), service_url(url, true)?)
    }

    fn at(name: Arc<str>, url: reqwest::Url) -> Result<Self, EndpointError> {
        let description = format!("Gives a task to the agent {name}, and returns its answer.");
        Ok(Self { name, description, timeout: DEFAULT_TIMEOUT, client: Client::new(url)? })
    }

    /// Tells the model what the agent is good for.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Cancels a task that takes longer, not counting the time that it waits for a person. The default is a day.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends a header with every request. If its name suggests a credential, its value is masked as a
    /// [`Secret`](crate::Secret).
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, EndpointError> {
        self.client.add_header(name, value).map(|()| self)
    }

    async fn start(&self, task: String, context: &Context) -> Result<Output, ToolError> {
        let parts = vec![A2aPart::text(task)];
        let message =
            A2aMessage { message_id: context.idempotency_key(), role: Role::User, parts, ..A2aMessage::default() };
        match self.send_or_cancel(message, context).await {
            Ok(Sent::Message(message)) => Ok(output_of([message.parts])),
            Ok(Sent::Task(task)) => self.follow(Job { task: task.id.clone(), ..Job::default() }, task, context),
            Err(RequestError::Lost(why)) => {
                Err(ToolError::outcome_unknown(format!("{} may have the task: {why}", self.name)))
            }
            Err(error) => Err(ToolError::new(format!("{} did not take the task: {error}.", self.name))),
        }
    }

    /// The request goes on if the call is cancelled meanwhile, since only its answer says which task to cancel.
    async fn send_or_cancel(&self, message: A2aMessage, context: &Context) -> Result<Sent, RequestError> {
        let (client, span, (reply, answer)) = (self.client.clone(), context.trace_parent(), oneshot::channel());
        tokio::spawn(async move {
            if let Err(Ok(Sent::Task(task))) = reply.send(client.send(message, span).await) {
                let _ = client.cancel(&task.id).await;
            }
        });
        answer.await.unwrap_or_else(|_| Err(RequestError::Lost("the program was stopping".to_owned())))
    }

    async fn resume(&self, mut job: Job, woken: &CallResult, context: &Context) -> Result<Output, ToolError> {
        if std::mem::take(&mut job.is_asking) {
            if woken.outcome != CallOutcome::Succeeded {
                return self.give_up(job, "its question got no answer", context).await;
            }
            job.answer = Some(woken.content.text.to_string());
        }
        if job.waited >= self.timeout {
            return self.give_up(job, "it timed out", context).await;
        }
        match self.look(&mut job, context).await {
            Ok(task) => self.follow(job, task, context),
            Err(RequestError::NotTaken(why) | RequestError::Lost(why)) => {
                context.progress(&format!("{} cannot be reached: {why}", self.name));
                job.sleep()
            }
            Err(RequestError::Refused(_)) => {
                Err(ToolError::outcome_unknown(format!("{} no longer knows the task", self.name)))
            }
        }
    }

    /// Cancels the task. If it has come to an end by itself, that is the call's result.
    async fn give_up(&self, job: Job, why: &str, context: &Context) -> Result<Output, ToolError> {
        let _ = self.client.cancel(&job.task).await;
        match self.client.task(&job.task).await.map(|task| (task.status.state, task)) {
            Ok((TaskState::Completed | TaskState::Failed | TaskState::Rejected, task)) => {
                self.follow(job, task, context)
            }
            Ok((TaskState::Canceled, _)) => {
                Err(ToolError::new(format!("{} was stopped part-way, since {why}.", self.name)))
            }
            _ => Err(ToolError::outcome_unknown(format!("{why}, and {} did not confirm the cancel", self.name))),
        }
    }

    /// The task as it stands. An answer is sent only while the task still shows its question.
    async fn look(&self, job: &mut Job, context: &Context) -> Result<Task, RequestError> {
        let task = self.client.task(&job.task).await?;
        let Some((answer, question)) =
            job.answer.as_ref().zip(job.question.as_ref()).filter(|(_, it)| **it == hash(&task))
        else {
            job.answer = None;
            return Ok(task);
        };
        let message = A2aMessage {
            message_id: format!("{}-{question}-{}", context.idempotency_key(), short_hash(answer.as_bytes(), 4)),
            context_id: task.context_id.clone(),
            task_id: task.id.clone(),
            role: Role::User,
            parts: vec![
                answer.parse().ok().filter(Value::is_object).map_or_else(|| A2aPart::text(answer), A2aPart::data),
            ],
        };
        job.looks = match self.client.send(message, context.trace_parent()).await {
            // If a lost answer did not arrive, the task goes on showing its question, which is then asked again.
            Ok(_) | Err(RequestError::Lost(_)) => 0,
            // The person is asked again.
            Err(RequestError::Refused(_)) => STALE_LOOKS,
            Err(error) => return Err(error),
        };
        job.answer = None;
        Ok(task)
    }

    /// Ends the call if `task` has ended, and else parks it.
    fn follow(&self, job: Job, task: Task, context: &Context) -> Result<Output, ToolError> {
        let question = Some(hash(&task));
        let said = output_of(task.status.message.map(|message| message.parts));
        let failed = |how: &str| Err(ToolError::new(format!("{} {how}. {}", self.name, said.content.text).trim_end()));
        match task.status.state {
            TaskState::Completed if task.artifacts.is_empty() => Ok(said),
            TaskState::Completed => Ok(output_of(task.artifacts.into_iter().map(|artifact| artifact.parts))),
            TaskState::Failed => failed("failed"),
            TaskState::Rejected => failed("refused the task"),
            TaskState::Canceled => failed("was stopped part-way"),
            TaskState::InputRequired | TaskState::AuthRequired
                if job.question != question || job.looks >= STALE_LOOKS =>
            {
                let job = Job { question, is_asking: true, ..job };
                Wait::result(format!("{} asks: {}", self.name, shorten(&said.content.text, LONGEST_QUESTION)))
                    .then_resume(json!(job))
                    .into_output()
            }
            _ => {
                Some(&said.content.text).filter(|text| !text.is_empty()).inspect(|text| context.progress(text));
                job.sleep()
            }
        }
    }

    async fn stop(&self, job: &Job) -> Result<(), ToolError> {
        match self.client.cancel(&job.task).await {
            // The task has ended already, or cannot be cancelled at all.
            Ok(_) | Err(RequestError::Refused(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl Job {
    fn sleep(self) -> Result<Output, ToolError> {
        let longest = LONGEST_PAUSES[usize::from(self.waited > Duration::from_hours(1))];
        let pause = FIRST_PAUSE.mul_f64(1.25_f64.powf(self.looks.min(100).into())).min(longest);
        // Only looking is safe to repeat after a crash. Sending an answer is not.
        let then = if self.answer.is_some() { Wait::then_resume } else { Wait::then_poll };
        then(Wait::sleep(pause), json!(Self { looks: self.looks + 1, waited: self.waited + pause, ..self }))
            .into_output()
    }
}

/// The tool counts as a write, since the remote agent may do anything.
impl IntoTool for RemoteAgent {
    fn into_tool(self) -> Tool {
        let (name, description, agent) = (self.name.clone(), self.description.clone(), Arc::new(self));
        let for_cancel = agent.clone();
        let tool = Tool::new(name, description, move |arguments: TaskArguments, context: Context| {
            let agent = agent.clone();
            async move {
                match context.resumed() {
                    None => agent.start(arguments.task, &context).await,
                    Some((state, woken)) => agent.resume(Job::deserialize(state)?, woken, &context).await,
                }
            }
        });
        // One run of the body makes at most three requests.
        tool.external().timeout(REQUEST_TIMEOUT * 4).on_cancel(move |state, _| {
            let agent = for_cancel.clone();
            async move { agent.stop(&Job::deserialize(state)?).await }
        })
    }
}

fn hash(task: &Task) -> String {
    short_hash(json!({ "state": task.status.state, "message": task.status.message }).to_string().as_bytes(), 8)
}

/// The parts of some messages or artifacts as one result. Text that was streamed in pieces is joined up again.
fn output_of(groups: impl IntoIterator<Item = Vec<A2aPart>>) -> Output {
    let mut media = Vec::new();
    let mut describe = |A2aPart { text, data, raw, url, filename, .. }| {
        let name = filename.as_deref().unwrap_or("without a name");
        let other = match (data, url, raw.map(|raw| Media::from_base64(&raw))) {
            (Some(data), ..) => data.to_string(),
            (_, Some(url), _) => format!("[A file, {name}, at {url}]"),
            (.., Some(Ok(file))) => {
                media.push(file);
                format!("[A file, {name}, is attached.]")
            }
            (.., Some(Err(error))) => format!("[A file, {name}, was left out: {error}]"),
            (None, None, None) => return text.unwrap_or_default(),
        };
        format!("\n{other}\n")
    };
    let text =
        groups.into_iter().map(|parts| parts.into_iter().map(&mut describe).join("").trim().to_owned()).join("\n\n");
    media.into_iter().fold(Output::text(text), Output::attach)
}
