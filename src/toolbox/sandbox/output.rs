//! Masking, in a command's output, the credentials of the hidden files that it may have been able to read.

use std::fs::File;

use super::survey::Survey;
use crate::process::Cleanup;
use crate::toolbox::access::AccessRule;
use crate::types::secret::Masker;

const LARGEST_FILE_MIB: u64 = 1;

/// The files that are known as secrets by name, and git's configs, which git itself must read.
pub(super) fn masker(rule: &AccessRule, survey: &Survey) -> Masker {
    // What the host hid may be a database, whose locks would go with our handle.
    let by_name = survey.hidden.iter().filter(|path| !rule.is_hidden_by_host(path)).cloned();
    let files = by_name.chain(survey.repositories.iter().map(|folder| folder.join("config"))).filter(|it| it.is_file());
    let read = |path| File::open(path).and_then(|file| crate::text::read(file, LARGEST_FILE_MIB)).ok();
    let texts: Vec<_> = files.filter_map(read).collect();
    let settings = texts.iter().flat_map(|text| text.lines()).map(|line| {
        let (name, value) = line.split_once('=').or_else(|| line.split_once(": ")).unwrap_or(("", line));
        // Base64 ends in `=`, and has no name.
        if value.trim_matches('=').is_empty() { ("", line) } else { (name, value.trim().trim_end_matches(',')) }
    });
    Masker::of_settings(settings)
}

impl Cleanup for Masker {
    fn finish(self: Box<Self>, stdout: &mut String, stderr: &mut String) {
        for stream in [stdout, stderr] {
            *stream = self.mask(stream).into_owned();
        }
    }
}
