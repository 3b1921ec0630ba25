//! Pages and files from elsewhere, as Markdown.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use htmd::HtmlToMarkdown;
use htmd::options::{NestingDepthLimit, Options};

/// The converter recurses, so this bounds its stack.
const DEEPEST_CONVERTED: usize = 128;
/// The parser's time grows with the square of the depth, so this is checked before it starts.
const DEEPEST_PARSED: usize = 2000;
const NEVER_NEST: &str = "area base br col embed hr img input link meta source track wbr p li dt dd tr td th option";
const SKIPPED: [&str; 7] = ["script", "style", "noscript", "template", "svg", "iframe", "img"];

/// The encoding of text that states none. In decoding, a byte order mark overrides it.
pub(crate) fn guess_encoding(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Allow)
}

pub(crate) fn to_markdown(html: &str) -> Result<String, String> {
    let too_deep = || format!("its HTML is nested more than {DEEPEST_CONVERTED} levels deep");
    if nests_too_deeply(html) {
        return Err(too_deep());
    }
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Error(DEEPEST_CONVERTED),
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    HtmlToMarkdown::builder().options(options).skip_tags(SKIPPED.into()).build().convert(html).map_err(|_| too_deep())
}

/// An estimate from the tags alone.
fn nests_too_deeply(html: &str) -> bool {
    let mut open: Vec<&str> = Vec::new();
    for tag in html.split('<').skip(1) {
        let (closes, tag) = tag.strip_prefix('/').map_or((false, tag), |tag| (true, tag));
        let name = tag.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next().unwrap_or_default();
        let same = |other: &str| other.eq_ignore_ascii_case(name);
        if closes {
            open.truncate(open.iter().rposition(|other| same(other)).unwrap_or(open.len()));
        } else if name.starts_with(|c: char| c.is_ascii_alphabetic()) && !NEVER_NEST.split(' ').any(same) {
            // In a script, `a<b` is no tag.
            let in_script = open.last().is_some_and(|last| last.eq_ignore_ascii_case("script"));
            open.extend((!in_script).then_some(name));
        }
        if open.len() > DEEPEST_PARSED {
            return true;
        }
    }
    false
}
