//! `init`, `trust` and `completions`, which read no config.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use greenroom::config::Config;

use crate::exit::UsageError;
use crate::{terminal, trust};

const STARTER: &str = include_str!("starter.toml");
const MODEL_LINE: &str = "# model = \"anthropic:claude-sonnet-5-6\"";

/// The config that a command is about, and its folder.
fn locate(named: Option<&Path>) -> (&Path, &Path) {
    let file = named.unwrap_or(Path::new(Config::FILE_NAME));
    (file, file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")))
}

#[derive(clap::Args)]
pub(super) struct Init {
    /// The agent's model. By default it is that of the first provider whose key is set.
    #[arg(long, short, value_name = "PROVIDER:MODEL")]
    model: Option<String>,
}

impl Init {
    pub(super) fn execute(self, named: Option<&Path>) -> Result<()> {
        let (file, folder) = locate(named);
        let line = self.model.map(|model| format!("model = {}", toml::Value::from(model)));
        let text = STARTER.replace(MODEL_LINE, line.as_deref().unwrap_or(MODEL_LINE));
        Config::parse(&text, folder)?;
        match File::create_new(file).and_then(|mut file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let advice = "edit it, or read it and run `greenroom trust`";
                return Err(UsageError(format!("{} exists already; {advice}", file.display())).into());
            }
            written => written.with_context(|| format!("cannot write {}", file.display()))?,
        }
        // Under another name, the file says nothing for a greenroom.toml that may lie beside it.
        if file.ends_with(Config::FILE_NAME) {
            trust::grant(folder)?;
        }
        terminal::note(&format!("Wrote {}. Try: greenroom run \"What is in this folder?\"", file.display()));
        Ok(())
    }
}

#[derive(clap::Args)]
pub(super) struct Trust {
    /// Stop trusting the folder.
    #[arg(long)]
    revoke: bool,
}

impl Trust {
    pub(super) fn execute(self, named: Option<&Path>) -> Result<()> {
        let (file, folder) = locate(named);
        let shown = std::path::absolute(folder)?.display().to_string();
        if self.revoke {
            trust::revoke(folder)?;
            terminal::note(&format!("{shown} is not trusted."));
        } else if file.is_file() && file.ends_with(Config::FILE_NAME) {
            let changes = trust::grant(folder)?;
            terminal::note(&format!("The {} in {shown} is trusted as it is now.", Config::FILE_NAME));
            changes.iter().for_each(|line| terminal::hint(line));
        } else {
            let advice = "`greenroom init` writes one, and a file named with --config needs no trust";
            return Err(UsageError(format!("there is no {} to trust; {advice}", Config::FILE_NAME)).into());
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(super) struct Completions {
    /// The shell.
    shell: clap_complete::Shell,
}

impl Completions {
    pub(super) fn execute(self, mut cli: clap::Command) -> Result<()> {
        // Not straight to standard output, where the generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "greenroom", &mut script);
        terminal::print(String::from_utf8_lossy(&script).trim_end())
    }
}
