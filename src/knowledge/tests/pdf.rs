use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Library, passages, sources};

/// Text at a distance from the left and from the top. Letters are 6 points wide, and lines 12 apart.
fn text(x: usize, line: usize, words: impl std::fmt::Display) -> String {
    format!("BT /F 10 Tf {x} {} Td ({words}) Tj ET\n", 750 - 12 * line)
}

/// A file whose pages draw this.
fn pdf(pages: &[String]) -> String {
    let kids = (0..pages.len()).map(|n| format!("{} 0 R", 4 + 2 * n)).join(" ");
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} /MediaBox [0 0 800 800] >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Courier >>".to_owned(),
    ];
    for page in pages {
        let contents = objects.len() + 2;
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /Contents {contents} 0 R /Resources << /Font << /F 3 0 R >> >> >>"
        ));
        objects.push(format!("<< /Length {} >>\nstream\n{page}endstream", page.len()));
    }
    let (mut body, mut index) = ("%PDF-1.4\n".to_owned(), String::new());
    for (object, n) in objects.iter().zip(1..) {
        index += &format!("{:010} 00000 n \n", body.len());
        body += &format!("{n} 0 obj\n{object}\nendobj\n");
    }
    let (size, start) = (objects.len() + 1, body.len());
    format!(
        "{body}xref\n0 {size}\n0000000000 65535 f \n{index}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n"
    )
}

fn read(pages: &[String]) -> String {
    passages("a.pdf", pdf(pages)).into_iter().map(|(_, text)| text).join("\n")
}

#[test]
fn columns_are_read_one_after_the_other_however_they_are_drawn() {
    for (columns, is_by_line, is_uneven, is_backwards) in
        itertools::iproduct!(2..=3, [false, true], [false, true], [false, true])
    {
        let mut places = (0..columns).cartesian_product(0..12).collect_vec();
        places.sort_by_key(|&(column, line)| {
            (if is_by_line { line } else { 0 }, if is_backwards { 9 - column } else { column })
        });
        let line = |(column, line): (usize, usize)| {
            let drawn = text(40 + 220 * column, 2 + line, format!("mark{column}{line:02} words of the column that go"));
            if is_uneven && column == 0 { format!("q 1 0 0 1 0 -7 cm {drawn} Q\n") } else { drawn }
        };
        let title = text(150, 0, "mark-- A title across the columns of the page");
        let page = [text(252, 17, "mark999"), title].into_iter().chain(places.into_iter().map(line)).collect();
        let read = read(&[page]);
        let marks = read.split_whitespace().filter(|word| word.starts_with("mark")).collect_vec();
        assert!(marks.is_sorted() && marks.len() == 2 + 12 * columns && !read.contains('|'), "{read}");
    }
}

/// Rows from `line` down, row by row. Figures end at their column's right edge.
fn rows(line: usize, rows: &[&str]) -> Vec<String> {
    let cell = |line: usize, (column, cell): (usize, &str)| {
        let indent = if cell.starts_with(char::is_numeric) { 90 - 6 * cell.len() } else { 0 };
        text(40 + 110 * column + indent, line, cell)
    };
    rows.iter().zip(line..).flat_map(|(row, line)| row.split(',').enumerate().map(move |at| cell(line, at))).collect()
}

const HEADING: &str = "| Part | Cost | Retail |\n| --- | --- | --- |\n";

#[test]
fn a_table_without_lines_keeps_its_empty_cells_and_its_heading_on_the_next_page() {
    let first = rows(3, &["Part,Cost,Retail", "hinge,10,25", "bolt,,26", "nut,12,"]);
    let by_column = (0..3).flat_map(|column| first.iter().skip(column).step_by(3)).join("");
    for first in [first.concat(), by_column] {
        let first =
            text(40, 0, "These are the prices that hold from the start of the year") + &text(40, 1, "on.") + &first;
        let second = rows(0, &["screw,,31", "washer,,32", "pin,,33"]).concat() + &text(40, 6, "Staff");
        let second = second + &rows(8, &["Name,Age,Pay", "Ada,36,9", "Lin,41,8"]).concat();
        let pages = passages("a.pdf", pdf(&[first, second]));
        assert!(
            pages[0].1.ends_with(&format!("on.\n\n{HEADING}| hinge | 10 | 25 |\n| bolt |  | 26 |\n| nut | 12 |  |")),
            "{pages:?}"
        );
        assert!(pages[1].1.starts_with(&format!("{HEADING}| screw |  | 31 |\n")), "{pages:?}");
        assert!(pages[1].1.contains("Staff\n\n| Name | Age | Pay |\n| --- | --- | --- |\n| Ada |"), "{pages:?}");
    }
}

#[test]
fn small_tables_of_words_are_not_taken_for_columns() {
    let people = rows(0, &["Name,Team,City", "Ada,,London", "Lin,Core,", "Zoe,Web,Paris"]).concat();
    assert!(read(&[people]).ends_with("| Ada |  | London |\n| Lin | Core |  |\n| Zoe | Web | Paris |"));

    // Each term stands beside the last line of its meaning.
    let term = |line, term| {
        text(40, line + 1, term) + &text(150, line, "The party that does as") + &text(150, line + 1, "is agreed")
    };
    let terms = rows(0, &["Term,Meaning"]).concat() + &term(1, "Lessor") + &term(3, "Lessee");
    assert!(
        read(&[terms])
            .ends_with("| Lessor | The party that does as is agreed |\n| Lessee | The party that does as is agreed |")
    );
}

#[test]
fn a_list_is_no_table_and_a_broken_word_is_whole_again() {
    let item = |line| text(40, line, format!("{line}.")) + &text(70, line, "Keep it");
    let prose = ["All taxi receipts are reim-", "bursed, as is well known, if well-", "known firms wrote them."];
    let page = (1..4).map(item).chain(prose.iter().zip(6..).map(|(words, line)| text(40, line, words))).collect();
    let expected = "1. Keep it\n2. Keep it\n3. Keep it\n\nAll taxi receipts are reimbursed, as is well known, if well-known firms wrote them.";
    assert_eq!(read(&[page]), expected);
}

#[test]
fn a_page_on_its_side_is_read_like_any_other() {
    let table = rows(3, &["Part,Cost,Retail", "hinge,10,25", "bolt,,26"]).concat();
    assert_eq!(
        read(&[format!("0 1 -1 0 800 0 cm {table}")]),
        format!("{HEADING}| hinge | 10 | 25 |\n| bolt |  | 26 |")
    );
}

// LibreOffice 7.4 wrote the files of the next two tests, and qpdf 11 those of the last.
#[test]
fn a_ruled_table_keeps_its_merged_and_wrapped_cells() {
    let text = &passages("a.pdf", include_bytes!("../fixtures/prices.pdf"))[0].1;
    assert!(text.contains("| Part | Price / Wholesale | Price / Retail | Note |\n"), "{text}");
    assert!(text.contains("| hinge | 3 | 4 | line one line two |\n| bolt | on request | on request |"), "{text}");
}

#[tokio::test]
async fn right_to_left_text_is_in_reading_order_and_is_found() {
    let content = include_bytes!("../fixtures/right-to-left.pdf");
    let text = &passages("a.pdf", content)[0].1;
    assert!(text.contains("السلام عليكم. لا يمكن تأجيل الإجازة خلال عام 2024 في نظام Linux"), "{text}");
    assert!(text.contains("העובד זכאי לחופשה של 30 ימים (בתשלום) בשנה."), "{text}");
    assert!(text.contains("| פריט | מחיר |\n| --- | --- |\n| בורג | 12 |"), "{text}");
    let library = Library::new();
    library.write("a.pdf", content);
    library.ingest("").await.unwrap();
    for query in ["السلام", "الاجازة", "خِلَال", "לחופשה"] {
        assert_eq!(sources(&library.knowledge, query).await, ["a.pdf"], "{query}");
    }
}

#[tokio::test]
async fn a_file_that_only_forbids_printing_opens_and_others_say_what_is_wrong() {
    let no_printing =
        [&include_bytes!("../fixtures/no-printing-rc4.pdf")[..], include_bytes!("../fixtures/no-printing-aes.pdf")];
    for content in no_printing {
        assert_eq!(passages("a.pdf", content)[0].1, "Keep the receipt.");
    }
    let (library, page) = (Library::new(), text(40, 0, "Keep the receipt."));
    library.write("a.pdf", include_bytes!("../fixtures/password.pdf"));
    library.write("b.pdf", pdf(&[page.clone(), page]).replace("/Contents 7 0 R", "/Contents 9 0 R"));
    library.write("c.pdf", pdf(&[String::new()]));
    let reasons = library.ingest("").await.unwrap().skipped.into_iter().map(|file| file.reason).collect_vec();
    let causes = reasons.iter().map(|reason| reason.split(';').next().unwrap()).collect_vec();
    assert_eq!(causes, ["it needs a password", "page 2 is damaged", "it holds no text"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_word_is_lost_wherever_words_and_lines_are_drawn(
        places in prop::collection::vec((0..10_usize, 0..25_usize, any::<bool>()), 1..90),
        rules in prop::collection::vec((0..10_usize, 0..25_usize, 1..6_usize, 1..9_usize), 0..12),
    ) {
        let places = places.into_iter().unique_by(|&(column, line, _)| (column, line)).enumerate();
        let word = |n: usize, is_figure: bool| if is_figure { format!("9{n:02}") } else { format!("w{n:02}") };
        let (words, mut page): (Vec<_>, String) =
            places.map(|(n, (column, line, is_figure))| (word(n, is_figure), text(40 + 40 * column, line, word(n, is_figure)))).unzip();
        for (column, line, width, height) in rules {
            page += &format!("{} {} {} {} re S\n", 35 + 40 * column, 747 - 12 * line, 40 * width, 12 * height);
        }
        let read = read(&[page]);
        prop_assert!(words.iter().all(|word| read.contains(word)), "{}", read);
    }
}
