//! The `--json` flag that most commands take.

/// How a command's result is printed.
#[derive(Clone, Copy, Default, clap::Args)]
pub(crate) struct Format {
    /// Print JSON.
    #[arg(long)]
    pub(crate) json: bool,
}
