//! Tells from a server's count of a prompt whether it read all of it. Ollama and LM Studio drop what does not fit.

use super::wire::safe_arguments;
use super::{Profile, Request};
use crate::{Message, Part};

/// A smaller count is no window, but comes from a server that counts badly.
const SMALLEST_WINDOW: u64 = 1000;
/// How far from its window a server may say that a prompt is, after cutting it to fit.
const SLACK: u64 = 8;

/// Whether `host` is a vendor's that refuses what does not fit. A preset's name does not tell, since it can be moved.
pub(super) fn never_cuts(host: &str) -> bool {
    [".anthropic.com", ".openai.com", ".googleapis.com", ".azure.com", ".api.aws"].iter().any(|end| host.ends_with(end))
}

/// About how large the window is, if `read` is fewer tokens than any tokenizer makes of the request.
pub(super) fn window_if_cut(request: &Request<'_>, read: u64, profile: &Profile) -> Option<u64> {
    // The first two tests are the quick ones.
    if read < SMALLEST_WINDOW || profile.cuts_prompts == Some(false) || read >= text_bytes(request) / 5 {
        return None;
    }
    let calls = request.messages.iter().flat_map(|message| Part::calls_of(parts_of(message)));
    // Servers write arguments out again in their own way, so only their words are sure to be there.
    let in_arguments: usize = calls.map(|call| safe_arguments(call).split_whitespace().count()).sum();
    let fewest = prose(request).map(fewest_tokens).sum::<u64>() + in_arguments as u64;
    let window = (read - SLACK).checked_next_power_of_two()?;
    let percent = match profile.cuts_prompts {
        _ if read.abs_diff(window) <= SLACK => 100,
        Some(true) => 90,
        _ => 60,
    };
    (read < fewest * percent / 100).then_some(window)
}

/// How many bytes of text the model has to read.
pub(super) fn text_bytes(request: &Request<'_>) -> u64 {
    let calls = request.messages.iter().flat_map(|message| Part::calls_of(parts_of(message)));
    prose(request).chain(calls.map(|call| &*call.arguments)).map(|text| text.len() as u64).sum()
}

/// The text that every chat template shows as it is.
fn prose<'a>(request: &Request<'a>) -> impl Iterator<Item = &'a str> {
    let tools = request.tools.iter().flat_map(|tool| {
        let properties = tool.parameters["properties"].as_object().into_iter().flatten();
        let properties = properties.flat_map(|(name, shape)| [name, shape["description"].as_str().unwrap_or("")]);
        [&*tool.name, &tool.description].into_iter().chain(properties)
    });
    let messages = request.messages.iter().flat_map(|message| {
        let content = match message {
            Message::User(content) => &*content.text,
            Message::Tool(result) => &result.content.text,
            Message::Assistant(_) => "",
        };
        let words = parts_of(message).iter().map(|part| if let Part::Text { text, .. } = part { text } else { "" });
        words.chain([content])
    });
    tools.chain(messages).chain([request.system])
}

fn parts_of(message: &Message) -> &[Part] {
    if let Message::Assistant(parts) = message { parts } else { &[] }
}

/// Tokenizers split text between words, and at punctuation within them, before they look anything up.
fn fewest_tokens(text: &str) -> u64 {
    const LONGEST_TOKEN: usize = 12;
    let of_word = |word: &str| {
        let runs = word.split(|c: char| c.is_ascii_punctuation() && c != '\'' && c != '_');
        let tokens: usize = runs.map(|run| run.chars().count().div_ceil(LONGEST_TOKEN)).sum();
        tokens + usize::from(word.ends_with(|c: char| c.is_ascii_punctuation()))
    };
    text.split_whitespace().map(of_word).sum::<usize>() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(text: &str, read: u64, cuts_prompts: Option<bool>) -> Option<u64> {
        let profile = Profile { cuts_prompts, ..Profile::default() };
        window_if_cut(&Request::new("", &[Message::User(text.into())]), read, &profile)
    }

    #[test]
    fn a_count_that_is_too_small_for_the_words_is_a_cut() {
        let sentences = |count| "The quick brown fox jumps over the lazy dog. ".repeat(count);
        // As Ollama 0.24 counted them, with a window of 2,048: a message cut short, and old messages left out.
        assert_eq!(verdict(&sentences(300), 2048, None), Some(2048));
        assert_eq!(verdict(&sentences(240), 1232, None), Some(2048));
        assert_eq!(verdict(&sentences(240), 1900, Some(true)), Some(2048));
        assert_eq!(verdict(&"x".repeat(80_000), 4099, None), Some(4096));
        for (read, cuts_prompts) in [(1900, None), (2409, Some(true)), (999, Some(true)), (1232, Some(false))] {
            assert_eq!(verdict(&sentences(240), read, cuts_prompts), None, "{read}");
        }
    }

    #[test]
    fn text_with_many_bytes_to_a_token_is_not_taken_for_a_cut() {
        let indented = format!("{}x\n", " ".repeat(60));
        for (line, tokens) in [(&*indented, 2), (&"-".repeat(80), 1), ("भारत सरकार ", 2), ("государственный ", 2)]
        {
            assert_eq!(verdict(&line.repeat(1024), 1024 * tokens, Some(true)), None, "{line}");
        }
    }
}
