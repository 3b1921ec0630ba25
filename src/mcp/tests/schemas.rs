//! Schemas as servers publish them.

use super::catalogue::paged;
use super::*;
use crate::mcp::schema::Parameters;

#[tokio::test]
async fn a_union_at_the_root_is_flattened_for_the_model_and_still_enforced() {
    let schema = json!({
        "allOf": [{ "properties": { "id": { "type": "string" } }, "required": ["id"] }],
        "anyOf": [{ "$ref": "#/$defs/a" }, { "properties": { "kind": { "const": "b" }, "b": {} }, "required": ["b"] }],
        "$defs": { "a": { "properties": { "kind": { "const": "a" }, "a": {} }, "required": ["a"] } },
    });
    let either = tool(&paged(&[("either", schema.clone())], |_| None), "either").await;
    let properties = json!({ "a": {}, "b": {}, "id": { "type": "string" }, "kind": { "anyOf": [{ "const": "b" }, { "const": "a" }] } });
    let shown = json!({ "type": "object", "properties": properties, "required": ["id"], "$defs": schema["$defs"] });
    assert_eq!(either.spec().parameters, shown);
    assert!(either.call(json!({ "id": "1", "kind": "a", "a": 1 }), Context::default()).await.is_ok());
    let error = either.call(json!({ "id": "1" }), Context::default()).await.unwrap_err();
    assert!(error.message().starts_with("Invalid arguments") && error.message().contains("\"required\":[\"b\"]"));
}

/// A tool with the argument `x` of this shape, beside one whose rule must always hold.
fn with(shape: &Value) -> Parameters {
    let properties = json!({ "x": shape, "n": { "type": "integer" } });
    let draft = "http://json-schema.org/draft-04/schema#";
    let parameters = Parameters::new(&json!({ "$schema": draft, "type": "object", "properties": properties }));
    assert!(jsonschema::draft202012::meta::is_valid(&parameters.shown), "{}", parameters.shown);
    assert!(parameters.conform(json!({ "n": "many" }).into()).is_err(), "{shape}");
    parameters
}

fn takes(parameters: &Parameters, x: &Value) -> bool {
    parameters.conform(json!({ "x": x }).into()).is_ok_and(|arguments| arguments.get("x") == Some(x))
}

#[test]
fn a_rule_of_any_draft_or_dialect_is_kept() {
    for (shape, good, bad) in [
        (json!({ "minimum": 0, "exclusiveMinimum": true }), json!(1), json!(0)),
        (json!({ "maximum": 1, "exclusiveMaximum": false }), json!(1), json!(2)),
        (json!({ "exclusiveMinimum": 0 }), json!(1), json!(0)),
        (json!({ "items": [{ "type": "string" }], "additionalItems": false }), json!(["a"]), json!(["a", "b"])),
        (json!({ "properties": { "a": { "required": true } } }), json!({ "a": 1 }), json!({ "b": 1 })),
        (json!({ "required": ["a", "a"], "description": null }), json!({ "a": 1 }), json!({ "b": 1 })),
        (json!({ "dependencies": { "a": ["b"] } }), json!({ "a": 1, "b": 1 }), json!({ "a": 1 })),
        (json!({ "type": "string", "enum": ["a"], "nullable": true }), json!(null), json!("b")),
        (json!({ "type": "Int" }), json!(1), json!(1.5)),
        (json!("string"), json!("a"), json!(1)),
        (json!({ "type": "string", "format": "date-time" }), json!("2026-01-01 10:00"), json!(1)),
        (json!({ "pattern": r"^(?!\.)\d{2}\/\w+$" }), json!("12/a"), json!("١٢/a")),
        (json!({ "pattern": r"^\p{L}+$" }), json!("é"), json!("1")),
        (json!({ "$ref": "#/properties/n" }), json!(1), json!(1.5)),
    ] {
        let parameters = with(&shape);
        assert!(takes(&parameters, &good) && !takes(&parameters, &bad) && parameters.loss.is_none(), "{shape}");
    }
}

#[test]
fn an_odd_rule_costs_only_itself() {
    for (shape, keyword, good) in [
        (json!({ "pattern": "^(a" }), "pattern", json!("b")),
        (json!({ "$ref": "https://schemas.invalid/x.json" }), "$ref", json!(1)),
        (json!({ "$ref": "#/$defs/missing" }), "$ref", json!(1)),
        (json!({ "type": "any" }), "type", json!(1)),
        (json!({ "minLength": "3" }), "minLength", json!("a")),
        (json!({ "anyOf": [] }), "anyOf", json!(1)),
        (json!({ "properties": [] }), "properties", json!({ "a": 1 })),
        (json!({ "items": "string" }), "items", json!([1])),
        (
            json!({ "patternProperties": { "(": {} }, "additionalProperties": false }),
            "patternProperties",
            json!({ "a": 1 }),
        ),
        (json!({ "oneOf": [{ "pattern": "(" }, { "pattern": "a" }] }), "pattern", json!("a")),
        (json!({ "not": { "pattern": "(" } }), "pattern", json!("a")),
    ] {
        let parameters = with(&shape);
        assert!(takes(&parameters, &good), "{shape}");
        assert!(parameters.loss.as_ref().is_some_and(|loss| loss.contains(keyword)), "{shape}: {:?}", parameters.loss);
    }
}

#[test]
fn no_pattern_that_javascript_takes_keeps_its_matches_out() {
    for (pattern, text) in [
        (r"^[\w-.]+$", "a-b.c"),
        (r"^[^]*$", "a\nb"),
        (r"^[[a]+$", "[a"),
        (r"^[a&&b]$", "&"),
        (r"^[+--~~]$", "~"),
        (r"^\{\{.+}}$", "{{a}}"),
        (r"^a{,2}$", "a{,2}"),
        (r"^(?<y>\d)-\k<y>$", "1-1"),
        (r"^(?<=^a*)b$", "b"),
        (r"^[\u4e00-\u9fa5]\cJ\0$", "中\n\0"),
        (r"^[\ud800-\udbff][\udc00-\udfff]$", "😀"),
        (r"^\<\_\e\A\>$", "<_eA>"),
        (r"^\h\z$", "hz"),
        (r"^.{1,100000}$", "a"),
    ] {
        assert!(takes(&with(&json!({ "pattern": pattern })), &json!(text)), "{pattern}");
    }
}

#[tokio::test]
async fn no_schema_costs_its_tool() {
    let deep = (0..40).fold(json!({}), |inner, _| json!({ "items": inner }));
    let wide: Vec<_> = (0..40_000).collect();
    for (schema, warns) in [
        (json!({ "properties": { "x": deep } }), true),
        (json!({ "properties": { "x": { "enum": wide, "type": "integer" } } }), true),
        (json!({ "anyOf": [{ "$ref": "#" }, { "properties": { "x": {} } }] }), false),
        (json!({ "$schema": "https://schemas.invalid/own", "$id": "a b", "properties": { "x": true } }), false),
        (json!({ "type": "string", "properties": { "x": {} } }), false),
    ] {
        let server = paged(&[("odd", schema)], |_| None);
        let odd = tool(&server, "odd").await;
        assert!(odd.spec().parameters["properties"]["x"].is_object() && odd.spec().parameters.to_string().len() < 1000);
        odd.call(json!({ "x": 1 }), Context::default()).await.unwrap();
        assert_eq!(server.warnings().iter().any(|warning| warning.contains("\"odd\"")), warns, "{:?}", odd.spec());
    }
}

#[test]
fn the_model_is_shown_nothing_that_fails_a_request() {
    let properties = json!({
        "$filter": { "type": "string", "pattern": r"^\p{L}$" }, "tags": { "type": "array" }, "_top": {}, "$top": {},
    });
    let schema = json!({ "properties": properties, "required": ["$filter"], "additionalProperties": false });
    let parameters = Parameters::new(&schema);
    let shown = parameters.shown["properties"].as_object().unwrap();
    assert_eq!(Vec::from_iter(shown.keys().map(|name| &name[..4])), ["_fil", "tags", "_top", "_top"]);
    assert_eq!((&shown["tags"]["items"], shown["_filter"].get("pattern")), (&json!({}), None));
    assert_eq!(parameters.shown["required"], json!(["_filter"]));
    for name in ["_filter", "$filter"] {
        let sent = parameters.conform(json!({ name: "é", "_top": 1 }).into()).unwrap();
        assert_eq!(sent.as_str(), r#"{"$filter":"é","_top":1}"#);
        assert!(parameters.conform(json!({ name: "1" }).into()).is_err());
    }
}

#[test]
fn a_sound_schema_is_shown_as_it_was_published() {
    let properties = json!({ "why": { "type": "string", "format": "uri" }, "required": { "default": null } });
    let schema =
        json!({ "type": "object", "properties": properties, "$schema": "http://json-schema.org/draft-07/schema#" });
    assert_eq!(Parameters::new(&schema).shown.to_string(), schema.to_string());
}
