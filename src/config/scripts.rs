//! The files whose code a command runs, as far as its words and their text tell.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use crate::util::fs::project_files::is_machine_made_name;

const SCRIPT_ENDINGS: &str = "py sh bash zsh js mjs cjs ts mts rb pl php lua ps1 bat cmd jar go r";
/// What JavaScript may leave off a path that it imports.
const IMPLIED_ENDINGS: [&str; 5] = ["", ".js", ".ts", "/index.js", "/index.ts"];
const MOST_FOLLOWED: usize = 256;
const LARGEST_FOLLOWED_MIB: u64 = 1;

pub(super) fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|it| SCRIPT_ENDINGS.split(' ').any(|ending| it.eq_ignore_ascii_case(ending)))
}

/// The words of a command that name a file, or that would once an agent had made it, and what those files import.
pub(super) fn scripts(words: &[impl AsRef<OsStr>], folder: &Path) -> BTreeSet<PathBuf> {
    let words: Vec<_> = words.iter().map(|word| word.as_ref().to_string_lossy()).collect();
    let mut open = Vec::new();
    for module in words.windows(2).filter(|pair| pair[0] == "-m").map(|pair| &pair[1]) {
        open.extend(python_files(folder, &format!("{module}.__main__")));
    }
    for word in &words {
        let whole = folder.join(&**word);
        let looks_like_file = word.contains(['.', '/']) && !word.contains(char::is_whitespace) && !whole.exists();
        // As in `--require=setup.js` and `sh -c "python3 lookup.py"`.
        open.extend(parts(word).map(|part| folder.join(part)).filter(|path| path.is_file()));
        open.extend((looks_like_file || whole.is_file()).then_some(whole));
    }
    let (mut found, mut followed) = (BTreeSet::new(), BTreeSet::new());
    while let Some(path) = open.pop() {
        let is_own = |real: &PathBuf| real.is_file() && is_script(real) && !real.ancestors().any(is_machine_made_name);
        let real = path.canonicalize().ok().filter(is_own);
        if followed.len() < MOST_FOLLOWED && real.is_some_and(|real| followed.insert(real)) {
            open.extend(imports(&path, folder));
        }
        found.insert(path);
    }
    found
}

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "=;&|<>()'\"`,".contains(c)).filter(|part| !part.is_empty())
}

/// What importing the Python `module` runs, whether or not it exists yet.
fn python_files(folder: &Path, module: &str) -> Vec<PathBuf> {
    let (mut files, mut path) = (Vec::new(), folder.to_owned());
    for name in module.split('.').filter(|name| !name.is_empty()) {
        files.extend([path.join(format!("{name}.py")), path.join(name).join("__init__.py")]);
        path.push(name);
        if !path.is_dir() {
            break;
        }
    }
    files
}

fn imports(script: &Path, working_folder: &Path) -> Vec<PathBuf> {
    let text = File::open(script).and_then(|file| crate::text::read(file, LARGEST_FOLLOWED_MIB)).unwrap_or_default();
    let own_folder = script.parent().unwrap_or(working_folder);
    let is_python = script.extension().is_some_and(|ending| ending == "py");
    let mut found = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#') && !line.starts_with("//")) {
        let words: Vec<_> = parts(line).collect();
        let modules: Vec<_> = match &words[..] {
            ["from", from, "import", names @ ..] if is_python => {
                names.iter().map(|it| format!("{}.{it}", from.strip_suffix('.').unwrap_or(from))).collect()
            }
            ["import", names @ ..] if is_python => names.iter().map(|name| (*name).to_owned()).collect(),
            _ => Vec::new(),
        };
        for module in modules {
            let levels_up = (module.len() - module.trim_start_matches('.').len()).saturating_sub(1);
            found.extend(python_files(own_folder.ancestors().nth(levels_up).unwrap_or(own_folder), &module));
            found.extend(python_files(working_folder, &module).into_iter().filter(|path| path.is_file()));
        }
        // Elsewhere a path is written out, at times after a variable that holds the script's folder.
        for word in words.iter().filter(|word| word.contains(['.', '/'])) {
            let word = if word.starts_with('$') { word.split_once('/').map_or(*word, |(_, rest)| rest) } else { word };
            let names = IMPLIED_ENDINGS.map(|ending| format!("{}{ending}", word.trim_start_matches('/')));
            let paths = [own_folder, working_folder].into_iter().flat_map(|base| names.iter().map(|it| base.join(it)));
            found.extend(paths.filter(|path| is_script(path) && path.is_file()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_script_imports_is_found_with_it() {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("tools/look.py", "import json, helper\nfrom lib import db\n# import old"),
            ("tools/helper.py", "import look"),
            ("lib/db.py", "from . import pool"),
            ("run.sh", ". \"$(dirname \"$0\")/env.sh\"\nnode js/main.js < data.csv"),
            ("js/main.js", "const { a } = require('./util');"),
            ("env.sh", ""),
            ("js/util.js", ""),
            ("data.csv", ""),
        ] {
            std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let found = scripts(&["sh", "-c", "python3 tools/look.py | sh run.sh"], folder.path());
        let has = |name: &str| found.contains(&folder.path().join(name));
        for name in ["tools/json.py", "tools/helper.py", "lib/db.py", "lib/pool.py", "env.sh", "js/util.js"] {
            assert!(has(name), "{name}");
        }
        assert!(!has("tools/old.py") && !has("data.csv"));
    }
}
