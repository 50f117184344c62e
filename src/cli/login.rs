//! `clyde login`

use std::io::{self, BufRead, Read};

use anyhow::{Result, ensure};
use dialoguer::Password;

use super::models;
use super::models::providers;
use crate::config::{self, Paths, SettingsScope};
use crate::error::{Exit, usage};
use crate::frontend::output;
use crate::provider::{KeySource, ListingScope, NoModel, Provider, Providers, key_file};
use crate::spec::ModelChoice;
use crate::text;

const MAX_PIPED_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
pub struct LoginArgs {
    /// Such as anthropic, openai, google or openrouter
    provider: Option<String>,

    /// Store the key without asking the provider whether it is valid
    #[arg(long)]
    no_check: bool,
}

pub async fn run(args: LoginArgs, paths: Paths) -> Result<()> {
    let providers = providers(&paths)?;
    let provider = match args.provider {
        Some(name) => providers.get(&name)?,
        None => pick(&providers)?,
    };
    log_in(&providers, &provider, !args.no_check, &paths).await
}

/// Offers the two ways to a model. On success the settings, read again, lead to one.
pub async fn first_run(paths: &Paths) -> Result<()> {
    if !output::can_ask() {
        return Err(NoModel.into());
    }
    let providers = providers(paths)?;
    let ways = ["Enter an API key", "Run a model on this machine, through Ollama"];
    let model = if output::select("clyde needs a model", &ways)? == 1 {
        format!("ollama:{}", models::choose_local(&providers).await?)
    } else {
        let provider = pick(&providers)?;
        log_in(&providers, &provider, true, paths).await?;
        if providers.full_name(&ModelChoice::Automatic).is_some() {
            return Ok(());
        }
        // A provider from the settings has no usual model.
        let listed = providers.list(ListingScope::Usable).await.models;
        let own = listed.into_iter().filter(|model| model.provider == provider.name);
        let mut names: Vec<_> = own.map(|model| model.name).collect();
        ensure!(
            !names.is_empty(),
            "{0} lists no model; name one with `--model {0}:MODEL`",
            provider.name
        );
        names.swap_remove(output::select("Model", &names)?)
    };
    let file = config::edit(paths, SettingsScope::User, &["model"], Some(model.as_str().into()))?;
    output::say(format_args!("Saved {model} as your model in {}.", paths.shown(&file)));
    Ok(())
}

fn pick(providers: &Providers) -> Result<Provider> {
    if !output::can_ask() {
        return Err(usage("name the provider, as in `clyde login anthropic`"));
    }
    let mut hosted: Vec<_> = providers.all().filter(|provider| !provider.is_local).collect();
    let names: Vec<_> = hosted.iter().map(|provider| &provider.name).collect();
    let chosen = output::select("Provider", &names)?;
    Ok(hosted.swap_remove(chosen))
}

async fn log_in(
    providers: &Providers,
    provider: &Provider,
    check: bool,
    paths: &Paths,
) -> Result<()> {
    let name = &provider.name;
    let key = if output::can_ask() {
        let prompt = Password::new().with_prompt(format!("API key for {name} (not shown)"));
        prompt.interact().map_err(|_| Exit::INTERRUPTED)?
    } else {
        let mut line = Vec::new();
        io::stdin().lock().take(MAX_PIPED_BYTES).read_until(b'\n', &mut line)?;
        text::decode(&line)
    };
    if key.trim().is_empty() {
        return Err(usage(format!(
            "no key was given; run `clyde login {name}` at a terminal, or pipe the key in"
        )));
    }
    providers.log_in(provider, &key, check).await?;
    output::say(format_args!("Stored the key of {name} in {}.", paths.shown(&key_file(paths))));
    if let Some(source) =
        providers.key_source(provider)?.filter(|source| *source != KeySource::Stored)
    {
        output::say(format_args!("{source} is set, and is used instead for as long as it is."));
    }
    Ok(())
}
