use super::*;

#[test]
fn a_union_at_the_root_becomes_one_object() {
    let schema = json!({
        "$defs": { "Move": { "properties": { "op": { "const": "move" }, "to": {} }, "required": ["op", "to"] } },
        "oneOf": [{ "$ref": "#/$defs/Move" }, { "properties": { "op": { "const": "stop" } }, "required": ["op"] }],
    });
    let op = json!({ "anyOf": [{ "const": "move" }, { "const": "stop" }] });
    let flat = json!({
        "$defs": schema["$defs"], "type": "object", "properties": { "op": op, "to": {} }, "required": ["op"],
    });
    assert_eq!(*flatten(&schema), flat);
}

#[test]
fn odd_roots_become_an_empty_object() {
    let either = json!({ "type": "object", "anyOf": [{ "required": ["a"] }, { "required": ["b"] }] });
    for schema in [either, json!(true), json!({}), json!({ "allOf": [{ "$ref": "#" }, { "$ref": "#" }] })] {
        assert_eq!(*flatten(&schema), json!({ "type": "object", "properties": {} }));
    }
}

#[test]
fn a_property_named_like_a_keyword_is_kept() {
    let schema = json!({ "title": "Book", "properties": { "title": { "const": "x", "format": "uri" } } });
    assert_eq!(for_gemini(&schema), json!({ "properties": { "title": { "enum": ["x"] } } }));
}

#[test]
fn a_schema_is_closed_only_where_no_valid_answer_is_lost() {
    let holding = |shape: Value| json!({ "type": "object", "properties": { "a": shape }, "required": ["a"] });
    let closed = close(&holding(json!({ "type": "integer", "minimum": 0 }))).unwrap();
    let mut expected = holding(json!({ "type": "integer" }));
    expected["additionalProperties"] = false.into();
    assert_eq!(closed, (expected, true));
    let map = json!({ "type": "object", "additionalProperties": { "type": "string" } });
    for shape in [map, json!(true), json!({}), json!({ "type": "array" }), json!({ "$ref": "#" })] {
        assert!(close(&holding(shape.clone())).is_none(), "{shape}");
    }
}

fn object(fields: usize, field: &Value) -> Value {
    json!({ "type": "object", "properties": (0..fields).map(|n| (format!("f{n}"), field.clone())).collect::<Map<_, _>>() })
}

#[test]
fn anthropic_gets_an_optional_enum_without_types_and_no_schema_past_its_limits() {
    let level = json!({ "type": ["string", "null"], "enum": ["low", null] });
    assert_eq!(for_anthropic(&object(16, &level)).unwrap()["properties"]["f0"], json!({ "enum": ["low", null] }));
    assert_eq!(for_anthropic(&object(17, &level)), None);
    assert_eq!(for_anthropic(&object(25, &json!({ "type": "string" }))), None);
}

#[test]
fn gemini_gets_a_reference_without_siblings() {
    let described = json!({ "$ref": "#/$defs/a", "description": "An a." });
    assert_eq!(for_gemini(&object(1, &described))["properties"]["f0"], json!({ "$ref": "#/$defs/a" }));
}

#[test]
fn an_odd_rule_costs_only_that_rule() {
    let text = json!({ "type": "string" });
    for (odd, sent) in [
        (json!({ "type": ["array", "null"] }), json!({ "type": ["array", "null"], "items": {} })),
        (json!({ "type": "array", "items": true }), json!({ "type": "array", "items": {} })),
        (json!({ "type": "array", "items": [text] }), json!({ "type": "array", "items": { "anyOf": [text] } })),
        (json!({ "anyOf": [{ "type": "array" }] }), json!({ "anyOf": [{ "type": "array", "items": {} }] })),
        (json!({ "minimum": 0, "exclusiveMinimum": true }), json!({ "minimum": 0 })),
        (json!({ "type": "string", "required": true, "description": null, "enum": [] }), text.clone()),
        (json!({ "type": "string", "pattern": "^(?!a)\\p{L}+$" }), text.clone()),
        (
            json!({ "type": "any", "$ref": "#/$defs/gone", "default": { "type": 1 } }),
            json!({ "default": { "type": 1 } }),
        ),
    ] {
        assert_eq!(*for_tool(&object(1, &odd)), object(1, &sent), "{odd}");
    }
    let sound = json!({ "type": "object", "properties": { "type": text, "required": { "pattern": "^(?:a|b)$" } } });
    assert!(matches!(for_anthropic_tool(&sound), Cow::Borrowed(_)));
}

#[test]
fn a_property_whose_name_anthropic_refuses_is_described() {
    let properties = json!({ "$filter": { "type": "string" }, "top": {} });
    let schema = json!({ "type": "object", "properties": properties, "required": ["$filter", "top"] });
    let sent = for_anthropic_tool(&schema);
    assert_eq!((&sent["properties"], &sent["required"]), (&json!({ "top": {} }), &json!(["top"])));
    let described = r#"{"properties":{"$filter":{"type":"string"}},"required":["$filter"]}"#;
    assert!(sent["description"].as_str().unwrap().ends_with(described), "{sent}");
}
