//! What a command's text says it will do to files.

use std::path::Path;

use super::programs::{Effect, PathUse, git_verb, is_interpreter};
use super::shell::{CommandPart, InputUse};
use super::word::listed;
use super::{Filesystem, Policy, entry, shell};
use crate::store::checkpoints::{ForeseenChanges, NamedWrite};

/// These programs only work on files, though the policy does not count them as edits.
const FILE_PROGRAMS: &str = "rm rmdir unlink ln chmod truncate gzip gunzip patch";
const GIT_DISCARDING: &str = "clean reset stash restore checkout switch";
const GIT_BRINGING: &str =
    "checkout switch stash restore reset pull merge rebase cherry-pick revert clone worktree";
const GIT_ON_FILES: &str = "add apply mv rm";

impl Policy {
    /// A program may well write more.
    pub fn foreseen_changes(
        &self,
        command: &str,
        cwd: &Path,
        disk: &dyn Filesystem,
    ) -> ForeseenChanges {
        let script = shell::analyse(command, &disk.resolve(cwd), &self.zones.paths, disk);
        let mut changes = ForeseenChanges::default();
        let of_parts = script.parts.iter().map(|part| (&part.accesses, runs_git(part, "mv")));
        for (accesses, moves) in of_parts.chain([(&script.redirects, false)]) {
            for (path, usage) in
                accesses.iter().filter_map(|it| Some((it.path.as_ref()?, &it.usage)))
            {
                let (own, real) = (entry(path, disk), disk.resolve(path));
                let named = &mut changes.named;
                match usage {
                    PathUse::Remove { .. } => named.push(NamedWrite::Remove(own)),
                    PathUse::Write if moves => named.push(NamedWrite::Remove(own)),
                    // Some programs write through a link, and some replace it.
                    PathUse::Write if own != real => {
                        named.extend([own, real].map(NamedWrite::Write))
                    }
                    PathUse::Write => named.push(NamedWrite::Write(real)),
                    _ => {}
                }
            }
        }
        changes.discards = script.parts.iter().any(|part| runs_git(part, GIT_DISCARDING));
        changes.has_code = script.parts.iter().any(|part| {
            part.words.first().is_some_and(|word| is_interpreter(word.program()))
                && (!part.code.is_empty() || part.input == InputUse::Code)
        });
        if !script.hides_code && script.scripts.is_empty() {
            changes.plain_programs = script.parts.iter().map(plain_program).collect();
        }
        changes
    }
}

/// The part's program, if it only reads or changes files.
fn plain_program(part: &CommandPart) -> Option<String> {
    let program = part.words.first()?;
    let is_plain = part.effect != Effect::Changes
        || listed(FILE_PROGRAMS, program.program())
        || [GIT_DISCARDING, GIT_ON_FILES].iter().any(|verbs| runs_git(part, verbs));
    is_plain.then(|| program.text.clone())
}

pub(super) fn brings_other_work(part: &CommandPart) -> bool {
    runs_git(part, GIT_BRINGING)
}

fn runs_git(part: &CommandPart, verbs: &str) -> bool {
    part.words.split_first().is_some_and(|(program, arguments)| {
        program.program() == "git" && git_verb(arguments).is_some_and(|verb| listed(verbs, verb))
    })
}
