//! Files of cases, as people save them.

use greenroom::eval::read_cases;
use serde_json::{Value, json};

fn read(content: impl AsRef<[u8]>) -> Result<Value, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    read_cases(&file).map(|cases| json!(cases)).map_err(|error| error.problem)
}

#[test]
fn every_way_of_saving_gives_the_same_cases() {
    let expected = json!([
        { "input": ["Refund 17, please."], "contains": ["Zoë"], "calls": ["look", "pay"], "max_time": "30s" },
        { "input": ["One.", "Two."], "equals": "007", "calls": [], "max_cost": 0.05 },
    ]);
    let lines = r#"{"input": "Refund 17, please.", "contains": "Zoë", "calls": "look, pay", "max_time": "30s", "judge": null}

        {"input": ["One.", "Two."], "equals": "007", "calls": [], "max_cost": 0.05}"#;
    let commas = "input,equals,contains,calls,max_time,max_cost\n\"Refund 17, please.\",,Zoë,look pay,30s\n\
        \"[\"\"One.\"\", \"\"Two.\"\"]\",007,,[],,0.05";
    let semicolons = "Our cases;;\n\n Input ;Equals;CONTAINS;Calls;Max time;Max-cost;\nRefund 17, please.;;Zoë;look, pay;30s;;\n\
        ;;;;;;\n[\"One.\", \"Two.\"];007;;[];;$0.05;\n\n";
    for text in [lines, &format!("{expected:#}"), commas, semicolons, &semicolons.replace(';', "\t")] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for content in [text.as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(read(content).as_ref(), Ok(&expected), "{text}");
        }
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, words) in [
        ("{\"input\": \"a\"}\n{\"input\": \"b\", \"expected\": \"c\"}", ["unknown field `expected`", "line 2"]),
        ("{\"input\": \"a\", \"contains\": \"b\", \"contains\": \"c\"}", ["duplicate field", "line 1"]),
        ("{\"input\": \"a\"}\n\n{\"equals\": \"b\"}\n", ["`input` is missing", "line 3"]),
        ("{\"input\": \"a\", \"matches\": \"(\"}", ["a pattern is not valid", "line 1"]),
        ("input,expected\na,b", ["unknown field `expected`", "line 2"]),
        ("input,equals\n\n\nHello, you,b", ["column 3 has no name", "line 4"]),
        ("input,equals\na,\"b\nc,d\n", ["never closed", "line 2"]),
        ("input;max_cost\na;0,05", ["\"0,05\"", "line 2"]),
        ("input,max_time\na,30", ["unit", "line 2"]),
        ("input,contains,contains\na,b,c", ["two columns", "`contains`"]),
        ("question,answer\na,b", ["neither", "`input`"]),
        ("input,equals\n", ["there are", "none"]),
    ] {
        let problem = read(text).unwrap_err();
        assert!(words.iter().all(|word| problem.contains(word)), "{text}: {problem}");
    }
}

#[test]
fn the_benchmarks_tasks_can_be_read() {
    for half in ["tuning", "reporting"] {
        let path = format!("{}/benches/patterns/{half}.jsonl", env!("CARGO_MANIFEST_DIR"));
        assert_eq!(read_cases(path).unwrap().len(), 20);
    }
}
