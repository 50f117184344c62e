//! Commands that are always refused, and major moves. Those of git and `find` are with the rest
//! of what is known of them.

use super::ProgramOptions;
use crate::policy::word::{Word, listed};

const ELEVATING: &str = "sudo sudoedit sudo-rs doas su pkexec run0 runuser gksudo kdesudo";

/// Programs, the subcommands that are major moves, and what those do.
const MAJOR: &[(&str, &str, &str)] = &[
    (
        "npm pnpm yarn bun cargo uv poetry flit hatch pdm deno jsr lerna vsce mix dart flutter gradle gradlew maturin changeset",
        "publish unpublish yank hex.publish",
        "publishes a package",
    ),
    ("twine", "upload", "publishes a package"),
    ("gem nuget dotnet helm pod docker podman", "push", "publishes a package"),
    ("mvn mvnw", "deploy", "publishes a package"),
    ("goreleaser", "release", "publishes a release"),
    (
        "docker podman nerdctl docker-compose",
        "rm rmi remove prune down",
        "removes containers, images or volumes",
    ),
    ("kubectl oc helm", "delete drain uninstall", "deletes from a cluster"),
    ("terraform tofu terragrunt", "apply destroy", "changes infrastructure"),
    ("pulumi", "up destroy", "changes infrastructure"),
];

/// What may never run, in a few words.
pub fn refusal(name: &str, arguments: &[Word]) -> Option<String> {
    let has = |names| arguments.iter().any(|word| listed(names, &word.text));
    let refused = match name {
        "shutdown" | "reboot" | "halt" | "poweroff" => true,
        "init" | "telinit" => has("0 6"),
        "systemctl" | "loginctl" | "launchctl" => has("reboot poweroff halt kexec soft-reboot"),
        "mke2fs" | "mkswap" | "mkdosfs" | "mkntfs" | "wipefs" => true,
        "dd" => {
            let mut devices =
                arguments.iter().filter_map(|word| word.text.strip_prefix("of=/dev/"));
            let onto = |device: &str| {
                !listed("null zero stdout stderr", device) && !device.starts_with("shm/")
            };
            return devices.any(onto).then(|| "`dd` onto a device".into());
        }
        _ => {
            listed(ELEVATING, name)
                || matches!(name.split(['.', '_']).next(), Some("mkfs" | "newfs"))
        }
    };
    refused.then(|| format!("`{name}`"))
}

pub fn major(name: &str, arguments: &[Word]) -> Option<&'static str> {
    let options = || ProgramOptions::parse(arguments, "");
    let (is_major, what) = match name {
        "rm" => {
            (options().has("-r -R -f --recursive --force"), "removes files recursively or by force")
        }
        "shred" => (true, "destroys files"),
        "chmod" | "chown" | "chgrp" => {
            (options().has("-R --recursive"), "changes permissions recursively")
        }
        "pkill" | "killall" => (true, "kills processes"),
        "kill" => {
            let is_kill = |word: &Word| {
                let signal = word.text.to_ascii_uppercase();
                signal.ends_with("KILL") || listed("-9 9 -S9 -N9 --SIGNAL=9 -1", &signal)
            };
            (arguments.iter().any(is_kill), "kills processes")
        }
        "gh" => {
            let options = ProgramOptions::parse(arguments, "-R= --repo=");
            let changes = listed("create upload edit delete", options.operand(1));
            let removes = options.operand(0) == "repo" && options.operand(1) == "delete";
            (
                (options.operand(0) == "release" && changes) || removes,
                "publishes or removes a release or repository",
            )
        }
        _ => {
            let mut rows = MAJOR.iter().filter(|(programs, ..)| listed(programs, name)).peekable();
            rows.peek()?;
            // What follows these is another command's words.
            let own = options()
                .operands
                .into_iter()
                .take_while(|word| !listed("run exec test install add", &word.text));
            let own: Vec<_> = own.take(4).collect();
            let row = rows.find(|(_, moves, _)| own.iter().any(|word| listed(moves, &word.text)));
            return row.map(|(.., what)| *what);
        }
    };
    is_major.then_some(what)
}
