//! The tutorial's finished program, killed and started again as the page says. Its earlier programs are doctests.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use regex::Regex;

const PAGE: &str = include_str!("../../docs/tutorial.md");
const IS_CHILD: &str = "GREENROOM_TEST_TUTORIAL";

mod program {
    include!("tutorial/program.rs");

    #[test]
    #[ignore = "not a test: the child process of the test that kills the tutorial's program"]
    fn child() {
        if std::env::var_os(super::IS_CHILD).is_some() {
            main().unwrap();
        }
    }
}

/// The code blocks in the page's section of this number that have this tag.
fn blocks(section: u8, tag: &str) -> Vec<&'static str> {
    let section = PAGE.split("\n## ").find(|text| text.starts_with(&format!("{section}. "))).unwrap();
    section.split("```").filter_map(|block| block.strip_prefix(tag)?.strip_prefix('\n')).collect()
}

fn program_in(folder: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "tutorial::program::child", "--ignored", "--nocapture", "--quiet"]);
    command.current_dir(folder).env_clear().env(IS_CHILD, "1").stdout(Stdio::piped());
    command
}

/// What the program printed, without the test harness's lines around it.
fn printed(stdout: &str) -> &str {
    let text = stdout.split_once("running 1 test\n").unwrap().1;
    text.rsplit_once(".\ntest result").map_or(text, |(text, _)| text)
}

fn run_to_end(folder: &Path) -> String {
    let output = program_in(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    printed(&String::from_utf8(output.stdout).unwrap()).to_owned()
}

fn without_times(text: &str) -> String {
    Regex::new(r"\[[\d.]+m?s\b").unwrap().replace_all(text, "[").into_owned()
}

#[test]
fn the_page_builds_the_program_that_is_tested() {
    let (team, _old_main) = blocks(3, "rust")[0].split_once("#[tokio::main]").unwrap();
    assert_eq!(format!("{team}{}", blocks(4, "rust,ignore")[0]), include_str!("tutorial/program.rs"));
}

#[test]
fn the_killed_program_finishes_without_a_second_refund() {
    let folder = tempfile::tempdir().unwrap();
    let [before_kill, after_kill] = blocks(5, "text")[..] else { panic!("the page shows two outputs") };

    let mut first = program_in(folder.path()).spawn().unwrap();
    let (mut stdout, mut text) = (BufReader::new(first.stdout.take().unwrap()), String::new());
    while !text.contains("Asking the carrier") {
        assert_ne!(stdout.read_line(&mut text).unwrap(), 0, "it ended early: {text}");
    }
    first.kill().unwrap();
    assert_eq!(first.wait().unwrap().signal(), Some(9));
    assert_eq!(printed(&text), before_kill);

    let second = run_to_end(folder.path());
    assert!(!second.contains("Refunding"), "{second}");
    assert_eq!(without_times(&second), without_times(after_kill));

    let third = run_to_end(folder.path());
    assert_eq!(second.strip_prefix("Asking the carrier about order 17...\n"), Some(&*third));
}
