//! `clyde completion`

use anyhow::Result;

use crate::config::Paths;
use crate::frontend::output;

pub const BASH: &str = include_str!("../../completions/clyde.bash");
pub const FISH: &str = include_str!("../../completions/clyde.fish");

const SET_UP: &str = "\
Set-up, once:
  bash        echo 'eval \"$(clyde completion bash)\"' >> ~/.bashrc
  zsh         echo 'source <(clyde completion zsh)' >> ~/.zshrc    (after compinit)
  fish        clyde completion fish > ~/.config/fish/completions/clyde.fish
  powershell  Add-Content $PROFILE 'clyde completion powershell | Out-String | Invoke-Expression'";

#[derive(clap::Args)]
#[command(after_help = SET_UP)]
pub struct CompletionArgs {
    /// The shell to print it for
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
    #[value(alias = "pwsh")]
    Powershell,
}

pub async fn run(args: CompletionArgs, _paths: Paths) -> Result<()> {
    output::show(match args.shell {
        Shell::Bash => BASH,
        Shell::Zsh => include_str!("../../completions/_clyde"),
        Shell::Fish => FISH,
        Shell::Powershell => include_str!("../../completions/clyde.ps1"),
    })
}
