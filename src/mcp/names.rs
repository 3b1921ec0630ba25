//! Tool names that every provider takes.

use crate::Tool;
use crate::util::digest::short_hash;

const LONGEST_SERVER_PART: usize = 24;
/// Leaves room for `_` and eight digits within 64 characters.
const LONGEST_STEM: usize = 55;

/// `server__tool` where that is legal and can be read in only one way, or else a legal likeness with a hash of both
/// names. The result depends on no other tool, so a name keeps its meaning as lists change.
pub(super) fn offered_name(server: &str, tool: &str) -> String {
    let plain = format!("{server}__{tool}");
    if Tool::check_name(&plain).is_ok() && plain.find("__") == Some(server.len()) {
        return plain;
    }
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let lead = if server.starts_with(|c: char| c.is_ascii_digit() || c == '-') { "_" } else { "" };
    let server_part = lead.chars().chain(server.chars()).take(LONGEST_SERVER_PART);
    let stem: String = server_part.chain("__".chars()).chain(tool.chars()).map(legal).take(LONGEST_STEM).collect();
    let digits = short_hash(format!("{}:{server}{tool}", server.len()).as_bytes(), 4);
    format!("{stem}_{digits}")
}
