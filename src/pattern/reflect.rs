//! Draft, critique, revise.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{answer, brief, faults, record_attempt, verdict};
use crate::text::answer_text;
use crate::workflow::{Context, Error, StepKey};
use crate::{Agent, Workflow};

const AUTHOR: &str = "author";

/// Has `author` draft an answer, and revise it for as long as a critique finds it wanting. The critic sees
/// the conversation so far, the task and the draft.
///
/// The answer is the newest draft, even if the rounds ran out; the report's attempts show each verdict. Use
/// [`verify`](super::verify) where a draft that has not passed must be a failure.
pub fn reflect(author: impl Into<Agent>) -> Reflect {
    Reflect { author: author.into(), critic: None, max_rounds: 3 }
}

/// See [`reflect`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Reflect {
    author: Agent,
    critic: Option<Agent>,
    max_rounds: u32,
}

impl Reflect {
    /// Has another agent write the critiques. Otherwise the author does, in a fresh session and without its tools.
    pub fn critic(self, critic: impl Into<Agent>) -> Self {
        Self { critic: Some(critic.into()), ..self }
    }

    /// How many critiques there may be. The default is 3.
    pub fn max_rounds(self, rounds: u32) -> Self {
        Self { max_rounds: rounds, ..self }
    }
}

impl From<Reflect> for Agent {
    fn from(settings: Reflect) -> Self {
        let critic = settings.critic.clone();
        let workflow = Workflow::around(settings.author.clone(), move |cx, task| run(cx, settings.clone(), task));
        critic.into_iter().fold(workflow.conversation_in(AUTHOR), Workflow::agent).into()
    }
}

#[derive(Deserialize, JsonSchema)]
struct Critique {
    /// One sentence on whether the draft gives what the task asks for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    review: String,
    /// Whether the draft can stand as it is.
    good_enough: bool,
    /// What must change, one point to an item.
    #[serde(default)]
    problems: Vec<String>,
}

async fn run(cx: Context, Reflect { author, critic, max_rounds }: Reflect, task: String) -> Result<Value, Error> {
    let (author, brief) = (author.name(), brief(cx.history(), &task));
    let first = cx.run("draft", author, &task).in_session(AUTHOR).attach(cx.input().media.clone());
    let mut draft = answer(&cx, first).await?.output;
    for round in 1..=max_rounds {
        let text = answer_text(&draft);
        let request = format!(
            "{brief}\n\n<draft>\n{text}\n</draft>\n\nCheck the draft. Does it give what the task asks for, and is it \
             right? A draft that refuses, evades or stops half-way is not good enough."
        );
        let ask = |key: StepKey| {
            let step = match &critic {
                Some(critic) => cx.run(key, critic.name(), &request),
                None => cx.run(key, author, &request).without_tools(),
            };
            step.attach(cx.input().media.clone())
        };
        let Critique { review, good_enough, problems } = verdict("critique", round, ask).await?;
        let problems = faults(review, problems);
        let reason = if good_enough { "The critique found it good enough.".to_owned() } else { problems.clone() };
        record_attempt(&cx, round, &text, good_enough, reason);
        if good_enough {
            break;
        }
        let request =
            format!("A critique found your answer wanting:\n{problems}\n\nGive the whole answer again, improved.");
        draft = answer(&cx, cx.run(("revision", round), author, request).in_session(AUTHOR)).await?.output;
    }
    Ok(draft)
}
