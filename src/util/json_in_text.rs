//! Finding JSON in prose and code fences.

use serde::de::DeserializeOwned;

/// How many opening brackets are tried as the start of a value.
const MOST_STARTS: usize = 32;

/// The outermost JSON values in `text` that have the shape of `T`. What lies inside one of them is not looked at.
pub(crate) fn json_values<T: DeserializeOwned>(text: &str) -> Vec<T> {
    let unfenced = text.trim().trim_start_matches("```json").trim_matches('`');
    if let Ok(whole) = serde_json::from_str(unfenced) {
        return vec![whole];
    }
    let (mut values, mut rest) = (Vec::new(), text);
    for _ in 0..MOST_STARTS {
        let Some(start) = rest.find(['{', '[']) else { break };
        let mut stream = serde_json::Deserializer::from_str(&rest[start..]).into_iter();
        let length = match stream.next() {
            Some(Ok(value)) => {
                values.push(value);
                stream.byte_offset()
            }
            Some(Err(error)) if error.is_eof() => break,
            _ => 1,
        };
        rest = &rest[start + length..];
    }
    values
}

#[test]
fn a_value_is_found_inside_one_of_another_shape() {
    assert_eq!(json_values::<Vec<String>>(r#"See [1]: {"facts": ["a"]}"#), [["a"]]);
}
