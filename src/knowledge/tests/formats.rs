use super::Library;
use crate::text::estimate_tokens;

/// The place and text of the best hit for `query` in one file.
async fn best(name: &str, content: impl AsRef<[u8]>, query: &str) -> (String, String) {
    let library = Library::new();
    library.write(name, content);
    assert_eq!(library.ingest(name).await.unwrap().skipped, []);
    let hit = library.knowledge.search(query, 1).await.unwrap().pop().unwrap();
    assert_eq!(hit.source, name);
    (hit.place.unwrap_or_default(), hit.text)
}

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes_of).collect()
}

#[tokio::test]
async fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "name,office,pay\nAda,Lisbon,3\n\"Müller, Zoë\",Köln,4\nLin,Taipei,5\n";
    let semicolons = "name;office;pay\r\nAda;Lisbon;3\r\nMüller, Zoë;Köln;4\r\nLin;Taipei;5\r\n";
    let saved: [(Vec<u8>, _); 9] = [
        (clean.into(), "line 3"),
        (format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(), "line 3"),
        (clean.replace('\n', "\r").into(), "line 3"),
        (semicolons.into(), "line 3"),
        (encoding_rs::WINDOWS_1252.encode(semicolons).0.into(), "line 3"),
        (utf16(&semicolons.replace(';', "\t"), u16::to_le_bytes), "line 3"),
        (utf16(clean, u16::to_be_bytes), "line 3"),
        (format!("Staff list\n\n{}", clean.replace("3\n", "3\n\n")).into(), "line 6"),
        (format!("Staff list, 2026;;\r\n;;\r\n{semicolons}").into(), "line 5"),
    ];
    for (n, (content, line)) in saved.into_iter().enumerate() {
        let row = "name: Müller, Zoë\noffice: Köln\npay: 4";
        assert_eq!(best("STAFF.CSV", content, "koln").await, (line.into(), row.into()), "form {n}");
    }
    assert_eq!(best("a.csv", "Payroll\nname,pay\nAda,3\n", "payroll").await.1, "Payroll");
    assert_eq!(best("a.csv", "note\ncall the bank\nbuy more milk\n", "milk").await.1, "note: buy more milk");
}

#[tokio::test]
async fn markdown_is_placed_by_headings_and_line() {
    let text = "# Shop\n\n## Refunds\n\n```sh\n# not a heading\n```\nWithin a fortnight.\n\n## Post\n\nOn weekdays.\n";
    for content in [text.into(), utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes)] {
        assert_eq!(best("a.md", &content, "fortnight").await.0, "Shop > Refunds, line 3");
        let expected = ("Shop > Post, line 10".into(), "## Post\n\nOn weekdays.".into());
        assert_eq!(best("a.md", &content, "shop weekdays").await, expected);
    }
}

#[tokio::test]
async fn long_code_is_cut_into_bounded_chunks_that_know_their_line() {
    let code: String = (0..400).map(|n| format!("fn step{n}() {{}}\n")).collect();
    let (place, text) = best("a.rs", &code, "step399").await;
    let line: usize = place.strip_prefix("line ").unwrap().parse().unwrap();
    assert!(line > 200 && estimate_tokens(&text) <= 512);
    assert_eq!(text.lines().next(), code.lines().nth(line - 1));
}

#[tokio::test]
async fn json_gives_a_chunk_for_each_record() {
    let array = r#"[{"name": "Ada"}, {"name": "Lin", "desk": {"city": "Taip\u00e9i"}}]"#;
    assert_eq!(best("a.json", array, "taipei").await, ("/1".into(), "name: Lin\ndesk.city: Taipéi".into()));
    let wrapped = serde_json::json!({ "about": "x ".repeat(2000), "staff": [{ "name": "Ada" }, { "name": "Lin" }] });
    assert_eq!(best("a.json", wrapped.to_string(), "lin").await, ("/staff/1".into(), "name: Lin".into()));
    assert_eq!(best("a.jsonl", "{\"a\": 1}\r\n\r\n{\"a\": \"b\"}\r\n", "b").await, ("line 3".into(), "a: b".into()));
}

#[tokio::test]
async fn html_is_read_without_its_scripts() {
    let page = "<h1>Shop</h1><h2>Post</h2><script>let hidden;</script><p>Caf&eacute; chips</p>";
    assert_eq!(best("a.html", page, "chips").await, ("Shop > Post".into(), "## Post\n\nCafé chips".into()));
}

// LibreOffice 7.4 wrote both fixtures.
#[tokio::test]
async fn files_from_an_office_program_are_read() {
    let (pdf, docx) = (include_bytes!("../fixtures/handbook.pdf"), include_bytes!("../fixtures/handbook.docx"));
    for (name, content, place) in [("a.pdf", &pdf[..], "page 2"), ("a.docx", &docx[..], "Staff handbook > Expenses")] {
        let (found_at, text) = best(name, content, "reimbursing taxis").await;
        assert_eq!(found_at, place);
        assert!(text.contains("Taxi receipts are reimbursed within ten days.") && text.contains("140 euros"), "{text}");
        assert!(best(name, content, "malmo").await.1.contains("The office in Malmö opens"));
    }
}

#[tokio::test]
async fn each_unreadable_file_is_named_with_its_cause() {
    let mut library = Library::new();
    library.knowledge = library.knowledge.max_file_bytes(30_000);
    let files: [(_, Vec<u8>, _); 8] = [
        ("a.png", b"\x89PNG\0\0".into(), "binary"),
        ("b.pdf", include_bytes!("../fixtures/handbook.pdf")[..300].into(), ""),
        ("c.docx", "not a zip".into(), ""),
        ("d.jsonl", "{}\n{oops\n".into(), "line 2 is not valid JSON"),
        ("e.json", "[".repeat(20_000).into(), "recursion limit"),
        ("f.html", "<span>".repeat(3000).into(), "levels deep"),
        ("g.txt", "x".repeat(30_001).into(), "limit of 30000 bytes"),
        ("h.txt", "fine".into(), ""),
    ];
    files.iter().for_each(|(name, content, _)| library.write(name, content));
    let report = library.ingest("").await.unwrap();
    assert_eq!((report.indexed, report.skipped.len()), (1, 7));
    for (skipped, (name, _, cause)) in report.skipped.iter().zip(files) {
        assert!(skipped.source == name && skipped.reason.contains(cause), "{skipped:?}");
    }
}
