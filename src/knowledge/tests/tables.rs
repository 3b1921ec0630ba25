//! Every cell stays under its own heading.

use std::io::{Cursor, Write};

use itertools::Itertools;

use super::{Library, passages};
use crate::text::estimate_tokens;

fn docx(body: &str) -> Vec<u8> {
    let kind = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml";
    let types = format!(r#"<Types><Override PartName="/word/document.xml" ContentType="{kind}"/></Types>"#);
    let word = "http://schemas.openxmlformats.org/wordprocessingml/2006/main";
    let document = format!(r#"<w:document xmlns:w="{word}"><w:body>{body}</w:body></w:document>"#);
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let links = "<Relationships></Relationships>".to_owned();
    for (name, xml) in
        [("[Content_Types].xml", types), ("word/_rels/document.xml.rels", links), ("word/document.xml", document)]
    {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn word_cell(settings: &str, text: &str) -> String {
    format!("<w:tc><w:tcPr>{settings}</w:tcPr><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>")
}

/// The same table in each format that has tables among its text.
fn documents(rows: &[Vec<String>]) -> [(&'static str, Vec<u8>); 4] {
    let table = |row: &str, cell: &dyn Fn(&String) -> String| {
        rows.iter().map(|cells| row.replace('_', &cells.iter().map(cell).join(""))).collect_vec()
    };
    let mut lines = table("|_\n", &|text| format!(" {text} |"));
    lines.insert(1, format!("|{}\n", "---|".repeat(rows[0].len())));
    let html = format!("<table>\n{}</table>", table("<tr>_</tr>\n", &|text| format!("<td>{text}</td>")).concat());
    let word = table("<w:tr>_</w:tr>", &|text| word_cell("", text)).concat();
    [
        ("a.md", format!("In euros:\n\n{}", lines.concat()).into()),
        ("b.md", format!("In euros:\n\n{html}").into()),
        ("a.html", format!("<p>In euros:</p>{html}").into()),
        ("a.docx", docx(&format!("<w:p><w:r><w:t>In euros:</w:t></w:r></w:p><w:tbl>{word}</w:tbl>"))),
    ]
}

fn row(cells: &str) -> Vec<String> {
    cells.split(',').map(str::to_owned).collect()
}

#[test]
fn each_part_of_a_long_table_has_its_caption_its_names_and_its_group() {
    let parts = (0..300).map(|n| row(&format!("part{n},,{}", n + 25)));
    let rows = [row("Part,Wholesale,Retail"), row("Hinges,,")].into_iter().chain(parts).collect_vec();
    for (name, content) in documents(&rows) {
        let passages = passages(name, content);
        assert!(passages.len() > 2);
        for (_, text) in &passages {
            assert!(text.starts_with("In euros:\n\n| Part | Wholesale | Retail |\n"), "{name}: {text}");
            assert!(text.contains("\n| Hinges |  |  |\n") && estimate_tokens(text) <= 512, "{name}: {text}");
        }
        let lines = passages.iter().flat_map(|(_, text)| text.lines()).filter(|line| line.starts_with("| part"));
        assert!(lines.eq((0..300).map(|n| format!("| part{n} |  | {} |", n + 25))), "{name}");
    }
    let (place, text) = passages("a.md", &documents(&rows)[0].1).pop().unwrap();
    let line: usize = place.strip_prefix("line ").unwrap().parse().unwrap();
    assert!(text.lines().nth(5).unwrap().starts_with(&format!("| part{} ", line - 6)));
}

#[test]
fn each_part_of_a_long_row_has_its_key_and_its_name() {
    let story = "It turns well. ".repeat(400);
    let csv = ("a.csv", format!("Part,Story,Retail\nhinge,{story},7\nbolt,none,8\n").into());
    let rows = [row("Part,Story,Retail"), row(&format!("hinge,{story},7"))];
    for (name, content) in documents(&rows).into_iter().chain([csv]) {
        let texts = passages(name, content).into_iter().map(|(_, text)| text).filter(|text| !text.contains("bolt"));
        let texts = texts.collect_vec();
        for text in &texts {
            assert!(text.starts_with("Part: hinge") && estimate_tokens(text) <= 512, "{name}: {text}");
            assert!(text.lines().all(|line| !line.contains("turns") || line.starts_with("Story: ")), "{name}: {text}");
        }
        assert!(texts.len() > 2 && texts.last().unwrap().contains("\nRetail: 7"), "{name}");
    }
}

#[test]
fn a_name_too_long_to_repeat_is_kept_once() {
    let question = format!("{}overall?", "How did you like it ".repeat(80));
    let csv = ("a.csv", format!("Name,{question}\nAda,well\nLin,badly\n").into());
    let rows = [row(&format!("Name,{question}")), row(&format!("Ada,{}", "well ".repeat(200)))];
    for (name, content) in documents(&rows).into_iter().chain([csv]) {
        assert_eq!(passages(name, content).iter().filter(|(_, text)| text.contains("overall?")).count(), 1, "{name}");
    }
}

const MERGED: &str = "| Part | Price / Wholesale | Price / Retail |\n| --- | --- | --- |\n\
                      | hinge | 1 | a\\|b |\n| hinge |  | 4 |\n| bolt | on request | on request |";

#[test]
fn merged_cells_stand_in_every_row_and_column_that_they_cover() {
    let table = "<table><tr><th rowspan=2>Part<th colspan=2>Price<tr><th>Wholesale<th>Retail\
                 <tr><td rowspan=2>hinge<td>1<td><p>a|b<tr><td><td>4<tr><th>bolt<td colspan=2>on request</table>";
    let page = format!("<table><tr><td>Menu</td><td>{table}</td></tr></table>");
    assert_eq!(passages("a.html", page)[0].1, format!("Menu\n\n{MERGED}"));

    let (cell, first, wide) = (word_cell, r#"<w:vMerge w:val="restart"/>"#, r#"<w:gridSpan w:val="2"/>"#);
    let rows = [
        [cell(first, "Part"), cell(wide, "Price")].concat(),
        [cell("<w:vMerge/>", ""), cell("", "Wholesale"), cell("", "Retail")].concat(),
        [cell(first, "hinge"), cell("", "1"), cell("", "a|b")].concat(),
        [cell(r#"<w:vMerge w:val="continue"/>"#, ""), cell("", ""), cell("", "4")].concat(),
        [cell("", "bolt"), cell(wide, "on request")].concat(),
        [r#"<w:trPr><w:gridBefore w:val="2"/></w:trPr>"#.to_owned(), cell("", "9")].concat(),
    ];
    let word = docx(&format!("<w:tbl><w:tr>{}</w:tr></w:tbl>", rows.join("</w:tr><w:tr>")));
    assert_eq!(passages("a.docx", word)[0].1, format!("{MERGED}\n|  |  | 9 |"));
}

#[test]
fn a_table_in_a_cell_and_one_without_a_heading_name_nothing_wrongly() {
    let nested =
        "<table><tr><th>Part<th>Sizes<tr><td>nut<td><table><tr><th>Size<th>Stock<tr><td>M4<td>9</table></table>";
    assert!(passages("a.html", nested)[0].1.ends_with("| nut | Size: M4, Stock: 9 |"));
    let facts = "<table><tr><th>Born<td>London<tr><th>Died<td>Paris</table>";
    assert_eq!(passages("a.html", facts)[0].1, "|  |  |\n| --- | --- |\n| Born | London |\n| Died | Paris |");
}

#[test]
fn a_csv_file_may_group_its_columns_and_hold_several_tables() {
    let text =
        "Region,2023,,2024,\n,Q1,Q2,Q1,Q2\nNorth,1,2,3,4\n\nSouth,5,,7,8\n,,,,\nStaff,,,,\nName,Pay,,,\nAda,9,,,\n";
    let expected = [
        ("line 3", "Region: North\n2023 / Q1: 1\n2023 / Q2: 2\n2024 / Q1: 3\n2024 / Q2: 4"),
        ("line 5", "Region: South\n2023 / Q1: 5\n2024 / Q1: 7\n2024 / Q2: 8"),
        ("Staff, line 7", "Staff"),
        ("Staff, line 9", "Name: Ada\nPay: 9"),
    ];
    assert_eq!(passages("a.csv", "Name,Pay\nAda,9\n\nLin,n/a\nZoë,8\n")[2].1, "Name: Zoë\nPay: 8");
    assert_eq!(passages("a.csv", "Name,Pay\n,$\nAda,9\n")[0].1, "Name: Ada\nPay / $: 9");
    assert_eq!(
        passages("a.csv", "Who,Pay,\nName,Net,Gross\nAda,8,9\n")[0].1,
        "Who / Name: Ada\nPay / Net: 8\nPay / Gross: 9"
    );
    assert_eq!(passages("a.csv", text), expected.map(|(place, text)| (place.into(), text.into())));
}

// openpyxl wrote the workbook, and python-pptx the slides, which LibreOffice 7.4 then saved.
#[test]
fn a_workbook_gives_each_row_with_its_values_as_they_are_meant() {
    let rows = passages("a.xlsx", include_bytes!("../fixtures/sales.xlsx"));
    let at = |place: &str| rows.iter().find(|(own, _)| own == place).unwrap().1.replace('\n', "; ");
    let merged = "Region: North; City: Bergen; 2023 / Q1: 5; 2024 / Q1: 7; 2024 / Q2: 8";
    assert_eq!(at("Sales > Sales by region, row 6"), merged);
    let formatted = "Name: Ada; Hired: 2024-03-01; Bonus: 15%; Pay: 1234.5 €; Code: 00042; Hours: 37:30:00";
    assert_eq!(at("Sales > Staff, row 10"), formatted);
    assert!(at("Sales > Staff, row 11").contains("Hired: 2020-01-02 09:30:00; Bonus: 30%; Pay: =D10*2"));
    assert_eq!(at("Far, row 900000"), "Item: widget; Note: distant");
}

#[test]
fn slides_come_with_their_notes_tables_and_charts() {
    let slides = passages("a.pptx", include_bytes!("../fixtures/plan.pptx"));
    assert_eq!(slides.iter().map(|(place, _)| place).collect_vec(), ["slide 1", "slide 2", "slide 3", "slide 4"]);
    assert!(slides[0].1.contains("Open in Malmö") && slides[0].1.contains("Mention the lease."));
    assert!(slides[1].1.ends_with("| hinge | 1 | 2 |\n| hinge |  | 4 |\n| bolt | on request | on request |"));
    assert!(slides[3].1.contains("| East | 19 |") && !slides[3].1.contains("Click to edit"));
}

#[tokio::test]
async fn merged_cells_cannot_make_a_small_file_large() {
    let (library, wide) = (Library::new(), word_cell(r#"<w:gridSpan w:val="5000"/>"#, &"x".repeat(100)));
    let rows = format!("<w:tr>{}</w:tr>{}", word_cell("", "a").repeat(5000), format!("<w:tr>{wide}</w:tr>").repeat(50));
    library.write("a.docx", docx(&format!("<w:tbl>{rows}</w:tbl>")));
    assert!(library.ingest("").await.unwrap().skipped[0].reason.contains("too large"));
}

#[tokio::test]
async fn a_table_that_an_earlier_reader_cut_is_read_again() {
    let library = Library::new();
    for (name, text) in [("table.md", "| a |\n|---|\n| 1 |"), ("prose.md", "Words.")] {
        library.write(name, text);
        let note = format!("file {}", crate::knowledge::collection::content_hash(text.as_bytes()));
        let documents = &library.knowledge.documents;
        documents.write(vec![documents.record(name.into(), note, Vec::new())], Vec::new()).await.unwrap();
    }
    let report = library.ingest("").await.unwrap();
    assert_eq!((report.indexed, report.unchanged), (1, 1));
}
