//! Shell completions and the man page.

mod man;

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::cli::{Cli, Failure, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a completion script for a shell
    #[command(after_help = "Examples:
  flopcast completions bash > ~/.local/share/bash-completion/completions/flopcast
  flopcast completions fish > ~/.config/fish/completions/flopcast.fish
  source <(flopcast completions zsh)")]
    Completions {
        /// The shell that will read the script
        shell: Shell,
    },
    /// Print the manual page, with every command in it
    #[command(after_help = "Example:\n  flopcast man | man -l -")]
    Man,
}

impl Command {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let text = match self {
            Self::Completions { shell } => completions(shell),
            Self::Man => man::page(&Cli::command()),
        };
        output.print(&json!({ "text": text }), || text.clone())
    }
}

/// Made in memory, since the generator panics if a write fails, as on a closed pipe.
fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "flopcast", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
