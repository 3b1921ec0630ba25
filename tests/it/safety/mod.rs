//! The binary among signals, limits, proxies, secrets and configs that change.

mod limits;
mod proxy;
mod secrets;
mod signals;
mod trust;

use std::process::Command;
use std::time::{Duration, Instant};

use crate::project::{Project, together};

/// The tool results in the model's latest request.
fn results(project: &Project) -> Vec<String> {
    let request = project.requests().pop().unwrap();
    let results = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|result| result["content"].as_str().unwrap().to_owned()).collect()
}

/// The binary, started by a shell that first runs `setup`.
fn after(setup: &str, project: &Project, arguments: &[&str]) -> Command {
    let (inner, mut shell) = (project.command(arguments), Command::new("bash"));
    shell.args(["-c", &format!("{setup}; exec \"$0\" \"$@\"")]).arg(inner.get_program()).args(arguments).env_clear();
    shell.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?)))).current_dir(project.path(""));
    shell.stdin(std::process::Stdio::null()).stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    shell
}

fn until(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never came to pass");
        std::thread::sleep(Duration::from_millis(10));
    }
}
