//! Reading `mcpServers` files.

use super::*;

const CLEAN: &str =
    "{\n\"mcpServers\": {\n\"日記\": { \"type\": \"stdio\", \"command\": \"notes\", \"alwaysAllow\": [] }\n}\n}\n";

pub(super) fn read(bytes: impl AsRef<[u8]>) -> Result<McpFile, McpError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    McpFile::read(&file)
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [CLEAN.into(), windows.into_bytes(), utf16, CLEAN.replace("mcpServers", "servers").into_bytes()] {
        assert_eq!(read(bytes).unwrap().servers[0].name(), "日記");
    }
}

#[test]
fn the_servers_may_stand_at_the_top() {
    let file = read(r#"{ "$schema": "x", "notes": { "command": "notes" }, "odd": {} }"#).unwrap();
    assert_eq!((file.servers[0].name(), file.skipped.len()), ("notes", 1));
}

#[test]
fn a_server_is_disabled_with_or_without_quotes() {
    for switch in [r#""disabled": true"#, r#""disabled": "True""#, r#""enabled": "false""#] {
        assert!(read(CLEAN.replace(r#""alwaysAllow": []"#, switch)).unwrap().servers.is_empty(), "{switch}");
    }
}

#[test]
fn an_unreadable_file_names_the_cause() {
    let deep = "[".repeat(100_000);
    let cases: [(&[u8], &str); 4] = [
        (b"{\n// note\n}", "line 2"),
        (b"[]", "\"mcpServers\""),
        (b"{\"caf\xe9\"", "UTF-8"),
        (deep.as_bytes(), "recursion"),
    ];
    for (bytes, cause) in cases {
        let error = read(bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_faulty_entry_disables_only_its_own_server() {
    let unset = "GREENROOM_UNSET is not set";
    for (entry, cause) in [
        (json!({ "command": "${GREENROOM_UNSET}" }), unset),
        (json!({ "command": "x", "args": ["${GREENROOM_UNSET}"] }), unset),
        (json!({ "command": "x", "env": { "A": "${GREENROOM_UNSET}" } }), unset),
        (json!({ "url": "${GREENROOM_UNSET}/mcp" }), unset),
        (json!({ "url": "https://a.invalid", "headers": { "A": "${GREENROOM_UNSET}" } }), unset),
        (json!({ "url": "https://a.invalid", "headers": { "A": "b\r\nC: d" } }), "header \"A\" is not valid"),
        (json!({ "url": "http://a.invalid" }), "not encrypted"),
        (json!({ "url": "localhost:3000" }), "must start with"),
        (json!({ "type": "SSE", "url": "https://a.invalid" }), "SSE"),
        (json!({ "command": "x", "url": "https://a.invalid" }), "both"),
        (json!({ "command": "x", "env": ["A=b"] }), "`env` must be an object"),
        (json!("x"), "needs a `command` or a `url`"),
    ] {
        let (good, off) = (json!({ "serverUrl": "http://a.invalid", "allow_http": true }), json!({ "disabled": true }));
        let file = read(json!({ "mcpServers": { "bad": entry, "good": good, "off": off } }).to_string()).unwrap();
        assert_eq!(file.servers.iter().map(McpServer::name).collect::<Vec<_>>(), ["good"]);
        let skipped: Vec<_> = file.skipped.iter().map(ToString::to_string).collect();
        assert!(matches!(&*skipped, [only] if only.contains("`bad`") && only.contains(cause)), "{skipped:?}");
    }
}
