//! Telling what a running process connects for, from its command line and those of its parents.

use super::network::{is_package_manager, repository};
use super::{DataFlow, behaviour, is_flag, is_interpreter};
use crate::policy::word::{Word, listed};

/// Programs that also run the project's code, and so fetch only with these subcommands.
const RUNTIMES: (&str, &str) = (
    "bun deno dotnet swift dart flutter",
    "install i add update restore cache resolve pub package",
);
const GIT_FETCHES: &str = "fetch pull clone ls-remote submodule remote lfs checkout switch";
/// The classes with which the JVM's build tools start.
const BUILD_TOOL_CLASSES: [&str; 3] =
    ["org.codehaus.plexus.", "org.gradle.launcher.", "org.gradle.wrapper."];

/// The command on whose behalf a process connects, if that is a major move. `ancestry` has the
/// process's command line, and then those of its parents.
pub fn major_command(ancestry: &[Vec<String>]) -> Option<String> {
    let (name, arguments) = past_transports(ancestry).next()?;
    let words = Vec::from_iter(arguments.iter().copied().map(Word::new));
    behaviour(&Word::new(&name), &words, &DataFlow::Unknown).major?;
    shlex::try_join([name.as_str()].into_iter().chain(arguments)).ok()
}

/// Whether a process is a package manager or git that fetches from where it is set up to, with no
/// address among its words. `ancestry` has its command line, and then those of its parents.
pub fn is_ordinary_fetch(ancestry: &[Vec<String>]) -> bool {
    let mut processes = past_transports(ancestry);
    let Some((name, arguments)) = processes.next() else { return false };
    let has = |names| arguments.iter().any(|text| listed(names, text));
    let names_an_address = arguments.iter().any(|text| {
        !text.contains("file://") && (text.contains("://") || repository(text).is_some())
    });
    match name.as_str() {
        // pre-commit, submodules and package managers have git fetch the addresses in their files.
        "git" if names_an_address => {
            let starter = processes.find(|(name, _)| name != "git" && !name.starts_with("git-"));
            has(GIT_FETCHES)
                && (starter.is_some_and(|(name, _)| is_package_manager(&name))
                    || ancestry.iter().any(|line| line.iter().any(|it| it == "submodule--helper")))
        }
        "git" => has(GIT_FETCHES) && !has("push"),
        // pip hands its index to the pip that fetches what a build needs.
        "pip"
            if names_an_address
                && processes.next().is_some_and(|(starter, _)| starter == "pip") =>
        {
            is_ordinary_fetch(&ancestry[1..])
        }
        _ if names_an_address || has("publish unpublish upload push deploy yank") => false,
        "java" => arguments
            .iter()
            .any(|text| BUILD_TOOL_CLASSES.iter().any(|class| text.starts_with(class))),
        _ if listed(RUNTIMES.0, &name) => {
            arguments.first().is_some_and(|it| listed(RUNTIMES.1, it))
        }
        _ => is_package_manager(&name),
    }
}

/// Each process's tool and arguments, skipping helpers such as `git-remote-https` that connect on
/// behalf of their parent.
fn past_transports(ancestry: &[Vec<String>]) -> impl Iterator<Item = (String, Vec<&str>)> {
    ancestry.iter().map(|line| tool_and_arguments(line)).skip_while(|(name, arguments)| {
        name.starts_with("git-")
            || (name == "ssh" && arguments.last().is_some_and(|it| it.starts_with("git-")))
            || (name == "git" && arguments.first().is_some_and(|it| it.starts_with("remote-")))
            || listed("http https", name)
    })
}

/// Sees through the interpreter that runs a tool, and through the title that npm gives itself.
fn tool_and_arguments(line: &[String]) -> (String, Vec<&str>) {
    let name_of = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or_default();
        let name = name.split('.').next().unwrap_or_default().trim_matches('_');
        name.trim_end_matches("-cli").trim_end_matches("-runner").to_owned()
    };
    let mut words: Vec<&str> =
        line.iter().map(String::as_str).filter(|it| !it.is_empty()).collect();
    if let [title] = words[..] {
        words = title.split(' ').collect();
    }
    let Some(mut name) = words.first().map(|program| name_of(program)) else {
        return Default::default();
    };
    let mut rest = &words[1..];
    if is_interpreter(&name) && !listed(RUNTIMES.0, &name) {
        let is_module =
            |text: &str| name.starts_with("python") && text.len() > 2 && text.starts_with("-m");
        let script =
            rest.iter().position(|it| !is_flag(it) || listed("-c -e -p", it) || is_module(it));
        if let Some(at) = script {
            (name, rest) = (name_of(rest[at].trim_start_matches("-m")), &rest[at + 1..]);
        }
    }
    if name.starts_with("pip3") {
        name = "pip".into();
    }
    (name, rest.to_vec())
}
