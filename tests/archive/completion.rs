//! Completions, and the manual pages.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clyde::internals::cli::Cli;

use super::stock;
use crate::store::user;
use crate::support::terminal::{TAB, Terminal, ctrl};
use crate::support::{CLYDE, Run, World};

fn stocked() -> World {
    let world = World::plain();
    for name in ["auth-feature", "two words"] {
        stock(&world, name, vec![user("hi")]);
    }
    world.write(
        "~/.clyde/settings.toml",
        "[profiles.homemade]\n[models.'ollama:tiny:1b']\n[sessions.nightly]",
    );
    world.write("~/.clyde/output-styles/pirate.md", "Arr.");
    world
}

fn offered(world: &World, line: &str) -> Vec<String> {
    let lines = world.run(&format!("__complete fish clyde {line}")).ok().stdout;
    lines.lines().map(|line| line.split('\t').next().unwrap().into()).collect()
}

#[test]
fn every_command_and_every_live_name_is_offered() {
    let world = stocked();
    let commands = offered(&world, "''");
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        assert!(
            command
                .get_name_and_visible_aliases()
                .iter()
                .any(|name| commands.contains(&name.to_string()))
        );
    }
    assert_eq!(offered(&world, "resume ''"), ["auth-feature", "two words"]);
    assert_eq!(offered(&world, "start x --profile ho"), ["homemade"]);
    assert_eq!(offered(&world, "start x --output-style pi"), ["pirate"]);
    assert_eq!(offered(&world, "start x --model hai"), ["haiku"]);
    assert_eq!(offered(&world, "up ''"), ["nightly"]);
    assert_eq!(offered(&world, "start ''"), ["auth-feature", "nightly", "two words"]);
    assert_eq!(offered(&world, "fork x --try quick,h"), ["quick,haiku", "quick,homemade"]);
    assert!(offered(&world, "-C ../tmp resume a").is_empty());
    assert_eq!(world.run("__complete powershell .clyde .resume .a").stdout, "auth-feature\n");

    world.write("~/.clyde/settings.toml", "broken [");
    assert_eq!(world.run("__complete zsh clyde resume a").ok().stderr, "");
}

#[test]
fn bash_gets_a_name_escaped_for_the_quotes_that_it_is_in() {
    let world = World::plain();
    stock(&world, "it's $5", vec![user("hi")]);
    for (typed, escaped) in [("it", r"it\'s\ \$5"), ("'it", r"it'\''s $5"), ("\"it", r"it's \$5")] {
        let run = Run::of(world.command("__complete bash clyde resume").arg(typed));
        assert_eq!(run.stdout.trim_end(), escaped);
    }
}

fn path_with_clyde() -> String {
    format!("{}:/usr/local/bin:/usr/bin:/bin", Path::new(CLYDE).parent().unwrap().display())
}

#[test]
fn tab_completes_in_bash_zsh_and_fish() {
    let world = stocked();
    world.write("~/export.json", "");
    world.write("~/.bashrc", "PS1='ready> '; eval \"$(clyde completion bash)\"");
    world.write("~/.zshrc", "PS1='ready> '; bindkey -e; autoload compinit; compinit -uD; source <(clyde completion zsh)");
    // Without this folder, fish sets about reading every manual page on the machine.
    fs::create_dir_all(world.path("~/.local/share/fish/generated_completions")).unwrap();
    fs::create_dir_all(world.path("~/.cache/fish/generated_completions")).unwrap();
    world.write(
        "~/.config/fish/config.fish",
        "function fish_prompt; echo 'ready> '; end; set fish_autosuggestion_enabled 0",
    );
    world.write("~/.config/fish/completions/clyde.fish", world.run("completion fish").ok().stdout);

    for (shell, flags) in [("bash", "--noprofile"), ("zsh", "-d"), ("fish", "-f no-query-term")] {
        let program =
            which::which(shell).unwrap_or_else(|_| panic!("`make test` installs {shell}"));
        let mut command = world.terminal_command(program.to_str().unwrap(), flags);
        command.env("PATH", path_with_clyde());
        let mut terminal = Terminal::start(command, 100, 24);
        for (typed, completed) in [
            ("clyde insp", "clyde inspect"),
            ("clyde resume au", "clyde resume auth-feature"),
            ("clyde log tw", r"clyde log two\ words"),
            (r"clyde tree two\ w", r"clyde tree two\ words"),
            ("clyde start --prof", "clyde start --profile"),
            ("clyde start --profile=ho", "clyde start --profile=homemade"),
            ("clyde start --model ollama:ti", "clyde start --model ollama:tiny:1b"),
            ("clyde import ../home/exp", "clyde import ../home/export.json"),
            ("clyde import ~/exp", "clyde import ~/export.json"),
        ] {
            terminal
                .wait_for("ready>")
                .press(format!("{typed}{TAB}"))
                .wait_for(completed)
                .press(ctrl('u'));
        }
    }
}

#[test]
fn powershell_completes_and_runs_nothing_on_the_line() {
    let installed = Path::new(CLYDE).with_file_name("../powershell/bin/pwsh");
    let pwsh =
        which::which("pwsh").or(which::which(installed)).expect("`make test` installs PowerShell");
    let world = stocked();
    let lines = [
        ("clyde insp", "inspect"),
        ("clyde log tw", "'two words'"),
        ("clyde resume ", "auth-feature,'two words'"),
        ("clyde start --model ollama:ti", "ollama:tiny:1b"),
        ("clyde start -p $(New-Item ran) --prof", "--profile"),
    ];
    let tab = |(line, _): &(&str, _)| {
        format!(
            "(TabExpansion2 '{line}' {}).CompletionMatches.CompletionText -join ','\n",
            line.len()
        )
    };
    let set_up = "clyde completion powershell | Out-String | Invoke-Expression\n";
    world.write("tab.ps1", set_up.to_owned() + &lines.iter().map(tab).collect::<String>());
    let mut command = world.program(pwsh.to_str().unwrap());
    command.args(["-NoProfile", "-File", "tab.ps1"]).env("PATH", path_with_clyde());
    command.env("POWERSHELL_TELEMETRY_OPTOUT", "1").env("POWERSHELL_UPDATECHECK", "Off");
    let printed = Run::of(&mut command).ok().stdout;
    assert_eq!(printed.lines().collect::<Vec<_>>(), lines.map(|(_, completed)| completed));
    assert!(!world.path("ran").exists());
}

/// Each script, with the commands between its `# BEGIN` and `# END` lines written anew.
fn scripts(command: &clap::Command) -> BTreeMap<PathBuf, String> {
    type Item = fn(&str, &str) -> String;
    let shells: [(&str, &str, Item, &str); 4] = [
        ("clyde.bash", "commands=(", |name, _| name.into(), "\n    )"),
        ("_clyde", "known=(", |name, help| format!("$'{name}\\t{help}'"), "\n    )"),
        (
            "clyde.fish",
            "set -l commands \\",
            |name, help| format!("{name}\\t'{help}' \\"),
            "\n        ;",
        ),
        ("clyde.ps1", "$commands = @(", |name, help| format!("\"{name}`t{help}\""), "\n    )"),
    ];
    let script = |(file, open, item, close): (&str, &str, Item, &str)| {
        let line = |command: &clap::Command| {
            let help = command.get_about().unwrap().to_string().replace(['`', '$', '"', '\\'], "");
            let help = if file.ends_with("ps1") { help } else { help.replace('\'', "\\'") };
            format!("\n        {}", item(command.get_name(), &help))
        };
        let commands = command.get_subcommands().filter(|command| !command.is_hide_set());
        let commands: String = commands.map(line).collect();
        let mut text = fs::read_to_string(generated("completions").join(file)).unwrap();
        let begin = text.find("# BEGIN").unwrap();
        let old = begin + text[begin..].find('\n').unwrap()..text.find("\n    # END").unwrap();
        text.replace_range(old, &format!("\n    {open}{commands}{close}"));
        (file.into(), text)
    };
    shells.map(script).into()
}

fn generated(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)
}

fn pages(command: &clap::Command, all: &mut BTreeMap<PathBuf, String>) {
    let page = clap_mangen::Man::new(command.clone()).source("clyde");
    let mut text = Vec::new();
    page.render(&mut text).unwrap();
    all.insert(page.get_filename().into(), String::from_utf8(text).unwrap());
    command
        .get_subcommands()
        .filter(|inner| !inner.is_hide_set())
        .for_each(|inner| pages(inner, all));
}

#[test]
fn the_manual_pages_and_completions_are_those_of_the_command_line() {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let mut fresh = BTreeMap::new();
    pages(&command, &mut fresh);
    is_current(&generated("man"), &fresh);
    is_current(&generated("completions"), &scripts(&command));
}

fn is_current(folder: &Path, fresh: &BTreeMap<PathBuf, String>) {
    let read =
        |file: fs::DirEntry| (file.file_name().into(), fs::read_to_string(file.path()).unwrap());
    let kept: BTreeMap<PathBuf, _> = fs::read_dir(folder).unwrap().flatten().map(read).collect();
    let stale: BTreeSet<_> = fresh
        .keys()
        .chain(kept.keys())
        .filter(|name| fresh.get(*name) != kept.get(*name))
        .collect();
    assert!(
        stale.is_empty() || std::env::var_os("UPDATE_MAN").is_some(),
        "{stale:?} are stale; run `UPDATE_MAN=1 cargo test manual_pages`"
    );
    for name in stale {
        let file = folder.join(name);
        fresh
            .get(name)
            .map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text))
            .unwrap();
    }
}
