//! Decoding, however the bytes arrive.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::samples::{CALLS, THOUGHT, TOKENS, WORDS, reply, streamed};
use super::*;
use crate::model::fault::Fault;
use crate::model::wire::{self, Decoder, Ending, PartialReply};

fn decode<'a>(api: Api, chunks: impl IntoIterator<Item = &'a [u8]>) -> Result<(Ending, Vec<Part>), Fault> {
    let mut reply = PartialReply::default();
    let mut decoder = Decoder::new(wire::of(api), &mut reply, &());
    for chunk in chunks {
        if decoder.feed(chunk)?.is_break() {
            break;
        }
    }
    Ok((decoder.finish()?, reply.into_parts(&"m".into(), true)))
}

fn split<'a>(bytes: &'a [u8], cuts: &[Index]) -> Vec<&'a [u8]> {
    let mut cuts: Vec<usize> = cuts.iter().map(|cut| cut.index(bytes.len() + 1)).chain([0, bytes.len()]).collect();
    cuts.sort_unstable();
    cuts.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect()
}

#[tokio::test]
async fn every_format_gives_the_same_reply_streamed_or_whole() {
    for api in APIS {
        let mut parts = Vec::new();
        let server = Server::start([streamed(api), reply(api).to_string()].map(Answer::ok)).await;
        for stream in [true, false] {
            let heard = Heard::default();
            let reply = ask(&server.provider(api).stream(stream).model("m").unwrap(), &heard).await.unwrap();
            assert_eq!((Part::text_of(&reply.parts), calls(&reply)), (WORDS.into(), CALLS.into()), "{api:?}");
            assert_eq!((reply.stop, reply.tokens, reply.cost), (Stop::Finished, TOKENS, None), "{api:?}");
            assert_eq!((&**heard.text.lock(), &**heard.reasoning.lock()), (WORDS, THOUGHT), "{api:?}");
            parts.push(reply.parts);
        }
        assert_eq!(parts[0], parts[1], "{api:?}");
    }
}

#[test]
fn a_stream_may_arrive_one_byte_at_a_time() {
    for api in APIS {
        let stream = streamed(api);
        assert_eq!(decode(api, stream.as_bytes().chunks(1)).unwrap(), decode(api, [stream.as_bytes()]).unwrap());
    }
}

#[test]
fn a_stream_cut_anywhere_is_retryable_or_has_lost_nothing() {
    for api in APIS {
        let stream = streamed(api).into_bytes();
        let whole = decode(api, [&*stream]).unwrap();
        for length in 0..stream.len() {
            match decode(api, [&stream[..length]]) {
                Ok(reply) => assert_eq!(reply, whole, "{api:?} cut at {length}"),
                Err(fault) => assert_eq!(fault.kind, ModelErrorKind::Transient, "{api:?} cut at {length}"),
            }
        }
    }
}

#[test]
fn an_endless_event_or_reply_is_refused() {
    let refusal = |first: &[u8], rest: &str| {
        let endless = std::iter::once(first).chain(std::iter::repeat(rest.as_bytes()));
        let fault = decode(Api::OpenAiChat, endless).unwrap_err();
        assert_eq!(fault.kind, ModelErrorKind::Permanent);
        fault.message
    };
    let block = "x".repeat(1 << 16);
    for (first, rest) in [("data: ", block.clone()), ("", format!("data: {block}\n")), ("", format!("{block}\n"))] {
        assert_eq!(refusal(first.as_bytes(), &rest), "the event or reply is larger than the limit of 16 MiB");
    }
    let words = sse(json!([chat_delta(json!({ "content": block }))]));
    assert_eq!(refusal(b"", &words), "the reply is larger than the limit of 16 MiB");
    let switch = sse(json!([chat_delta(json!({ "reasoning": "a", "content": "b" }))]));
    assert_eq!(refusal(b"", &switch), "the reply has more than the limit of 4096 parts");
}

#[test]
fn text_that_is_not_quite_valid_costs_a_character() {
    for (written, read) in [
        (&br"\ud83d."[..], "\u{fffd}."),
        (br"\uDE00", "\u{fffd}"),
        (br"\ud83d\ud83d\ude00", "\u{fffd}😀"),
        (br"\\ud83d", r"\ud83d"),
        (b"\xff", "\u{fffd}"),
        (b"\t\0", "\t\0"),
    ] {
        for (api, body) in APIS.into_iter().flat_map(|api| [(api, streamed(api)), (api, format!("{:#}", reply(api)))]) {
            let around: Vec<_> = body.split("Looking").map(str::as_bytes).collect();
            let (_, parts) = decode(api, [&*around.join(&[b"L", written][..].concat()[..])]).unwrap();
            assert_eq!(Part::text_of(&parts), WORDS.replace("ooking", read), "{api:?}");
        }
    }
}

#[test]
fn the_halves_of_a_pair_in_two_events_are_joined() {
    let stream =
        sse(json!([chat_delta(json!({ "content": "Hi @" })), chat_delta(json!({ "content": "#!" })), "[DONE]"]));
    let stream = stream.replace('@', r"\ud83d").replace('#', r"\ude00");
    assert_eq!(decode(Api::OpenAiChat, [stream.as_bytes()]).unwrap().1, [Part::text("Hi 😀!")]);
}

#[test]
fn endless_reasoning_that_is_in_no_text_is_refused_too() {
    let block = "x".repeat(1 << 16);
    for (api, event) in [
        (Api::OpenAiChat, chat_delta(json!({ "reasoning_details": [{ "data": block }] }))),
        (Api::OpenAiResponses, json!({ "type": "response.reasoning_text.delta", "delta": block })),
    ] {
        let fault = decode(api, std::iter::repeat(sse(json!([event])).as_bytes())).unwrap_err();
        assert_eq!(fault.message, "the reply is larger than the limit of 16 MiB");
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 600, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn splits_line_endings_and_comments_change_nothing(
        api in select(&APIS[..]),
        ending in select(&["\n", "\r\n", "\r"][..]),
        prefix in select(&["data: ", "data:", ": keep-alive\n\nevent: x\nid: 1\ndata: ", "\ndata:\ndata: "][..]),
        start in select(&["", "\u{feff}"][..]),
        cuts in prop::collection::vec(any::<Index>(), 0..40),
    ) {
        let clean = streamed(api);
        let dressed = format!("{start}{}", clean.replace("data: ", prefix).replace('\n', ending));
        let expected = decode(api, [clean.as_bytes()]).unwrap();
        prop_assert_eq!(decode(api, split(dressed.as_bytes(), &cuts)).unwrap(), expected);
    }

    #[test]
    fn a_damaged_stream_never_panics_and_reads_the_same_however_it_is_split(
        api in select(&APIS[..]),
        is_streamed in any::<bool>(),
        wounds in prop::collection::vec((any::<Index>(), 0..12usize, prop::collection::vec(any::<u8>(), 0..3)), 1..4),
        cuts in prop::collection::vec(any::<Index>(), 0..20),
    ) {
        let mut bytes = if is_streamed { streamed(api) } else { reply(api).to_string() }.into_bytes();
        for (place, lost, added) in wounds {
            let start = place.index(bytes.len());
            bytes.splice(start..(start + lost).min(bytes.len()), added);
        }
        prop_assert_eq!(decode(api, split(&bytes, &cuts)).ok(), decode(api, [&*bytes]).ok());
    }

    #[test]
    fn think_tags_are_found_wherever_the_text_is_split(cuts in prop::collection::vec(any::<Index>(), 0..12)) {
        let pieces = split(b"\n<think>a < b</thin</think>\n\nSo <think> is a tag.", &cuts);
        let deltas = pieces.iter().map(|piece| chat_delta(json!({ "content": str::from_utf8(piece).unwrap() })));
        let (_, parts) = decode(Api::OpenAiChat, [sse(deltas.chain(["[DONE]".into()]).collect()).as_bytes()]).unwrap();
        let is_thought = matches!(&parts[0], Part::Reasoning { text, .. } if text == "a < b</thin");
        prop_assert!(is_thought);
        prop_assert_eq!(&parts[1..], [Part::text("So <think> is a tag.")]);
    }
}
