//! Judging the reads and writes of files, whether a tool or a command makes them.

use std::path::{Path, PathBuf};

use super::findings::Concern;
use super::judge::{Actor, Depth, Judge};
use super::rule::{ParsedRule, RuleUse};
use super::{entry, path_pattern, secrets, suggestion, zones};
use crate::redact::Redactor;
use crate::spec::Verdict;

/// A path as it was written and where it leads. A guard holds if it matches either, and an allow
/// rule only if it matches both.
struct AccessTarget {
    written: PathBuf,
    real: PathBuf,
    usage: RuleUse,
}

impl<'a> Judge<'a> {
    pub fn read(&mut self, path: &Path, depth: Depth, actor: Actor<'_>) {
        let target = self.target(path, RuleUse::Read);
        if depth != Depth::Presence {
            self.check_guards(&target);
        }
        if depth >= Depth::Content {
            self.findings.files_read.push(target.real.clone());
        }
        if depth != Depth::Any && self.is_plain_settings(&target.written, &target.real) {
            // The sandbox opens only those files beside ssh's keys that the command names.
            return self.findings.secrets.push(target.real);
        }
        if depth >= Depth::Content {
            self.check_secret(&target, actor);
        }
        let (zones, real) = (&self.policy.zones, &target.real);
        let free = (zones.in_project(real) && !zones.is_own(real))
            || zones.is_main_variables(real)
            || zones.opened_for_reading(real)
            || zones.in_extra(real, self.disk)
            || (actor.is_command
                && zones.is_scratch(real, self.disk.temp_folders())
                && !(depth == Depth::Tree && zones.holds_the_users_files(real)))
            || (depth != Depth::Any && self.is_installed(real, depth >= Depth::Content));
        if free {
            return;
        }
        if let Some(rule) = self.allow_rule(&target).or(actor.rule) {
            return self.findings.allowed(&rule.source);
        }
        let reason = format!("{} is outside the project", self.shown(real));
        // Listing the home folder must not open all that is in it.
        let too_wide =
            (actor.is_command || depth < Depth::Content) && zones.holds_the_users_files(real);
        let remedy = self.path_rule(&target).filter(|_| !too_wide);
        // The sandbox opens a secret that the command names.
        let is_enforced = self.is_unsure && !self.findings.secrets.contains(real);
        let finding = self.findings.add(Concern::Outside, reason);
        (finding.remedy, finding.is_enforced) = (remedy, is_enforced);
        finding.readable = (!too_wide).then_some(target.real);
    }

    pub fn write(&mut self, path: &Path, actor: Actor<'_>) {
        self.change(self.target(path, RuleUse::Write), actor);
    }

    pub fn remove(&mut self, path: &Path, actor: Actor<'_>) {
        let (written, real) = (zones::tidy(path), entry(path, self.disk));
        self.change(AccessTarget { written, real, usage: RuleUse::Write }, actor);
    }

    fn change(&mut self, target: AccessTarget, actor: Actor<'_>) {
        self.findings.changes = true;
        self.check_guards(&target);
        self.check_secret(&target, actor);
        let (zones, real) = (&self.policy.zones, &target.real);
        let shown = self.shown(real);
        let is_kept = zones.in_project(real)
            || zones.in_extra(real, self.disk)
            || !zones.is_temporary(real, self.disk.temp_folders());
        self.findings.leaves_a_trace |= is_kept;
        if zones.is_own(real) {
            self.findings.add(Concern::Barred, format!("{shown} is in clyde's own folder"));
            return;
        }
        let is_gits_scratch = zones.is_gits_scratch(real);
        let owner = zones.settings_owner(real).or(zones.settings_owner(&target.written));
        if let Some(owner) = owner.filter(|_| !is_gits_scratch) {
            // Nothing obeys the settings of a scratch copy, and the sandbox guards the project's
            // own.
            let is_the_projects = *real == zones.paths.project.root.join(".git/config");
            let is_scratch =
                !is_kept || (real.ends_with(".git/config") && (self.is_unsure || !is_the_projects));
            self.findings.settings_if_approved = true;
            let reason = format!("{shown} is among {owner}'s own files");
            self.findings.add(Concern::Settings, reason).is_enforced =
                is_scratch && self.limits().rules;
        } else if self.policy.hook_scripts(self.disk).contains(real) {
            self.findings.settings_if_approved = true;
            self.findings.add(Concern::Settings, format!("a hook runs {shown}"));
        } else if self
            .disk
            .run_by_git(&zones.paths.project.root, &zones.paths.home)
            .iter()
            .any(|it| real.starts_with(it))
        {
            self.findings.settings_if_approved = true;
            self.findings.add(Concern::Settings, format!("git runs or obeys {shown}"));
        }
        if zones.opened_for_writing(real) && !actor.is_command {
            return;
        }
        let free = (zones.in_project(real) && !zones.project_is_broad())
            || (is_gits_scratch && actor.is_command && !zones.project_is_broad())
            || zones.opened_for_writing(real)
            || zones.in_extra(real, self.disk)
            || (actor.is_command
                && zones.is_scratch(real, self.disk.temp_folders())
                && !zones.holds_the_users_files(real));
        if !free {
            let reason = if zones.in_project(real) {
                format!("writing {shown} needs a yes, as the project is the home or root folder")
            } else {
                format!("writing {shown}, outside the project, needs a yes or --add-dir")
            };
            let is_enforced = self.is_unsure || (zones.is_cache(real) && self.limits().rules);
            let finding = self.findings.add(Concern::Barred, reason);
            (finding.writable, finding.is_enforced) = (Some(target.real), is_enforced);
        } else if !actor.asked {
            let rule = self
                .allow_rule(&target)
                .filter(|it| !self.is_writing_program || it.covers_programs());
            let (rule, remedy) = (rule.or(actor.rule), self.path_rule(&target));
            // The ask for an editing tool shows the write already, and needs to say why it asks.
            let reason = match actor.is_command {
                true => format!("it writes {shown}"),
                false => format!("no rule allows changes to {shown}"),
            };
            if let Some(finding) = self.unless_allowed(rule, Concern::Edit, reason, remedy) {
                finding.kind = Some(suggestion::ALL_EDITS.into());
            }
        }
    }

    pub fn shown(&self, path: &Path) -> String {
        crate::text::clip(&self.policy.zones.paths.shown(path), 300).into_owned()
    }

    /// A folder as a sentence names it.
    pub fn folder_in_words(&self, folder: &Path) -> String {
        let paths = &self.policy.zones.paths;
        match folder {
            _ if folder == paths.project.root => "the project".into(),
            _ if folder == paths.cwd => "the working folder".into(),
            _ if folder == paths.home => "the home folder".into(),
            _ => self.shown(folder),
        }
    }

    fn target(&self, path: &Path, usage: RuleUse) -> AccessTarget {
        AccessTarget { written: zones::tidy(path), real: self.disk.resolve(path), usage }
    }

    fn check_guards(&mut self, target: &AccessTarget) {
        for path in target.paths() {
            if let Some(rule) = self.policy.guard_on(path, target.usage) {
                self.findings.guarded(&rule.source, &self.shown(path));
            }
        }
    }

    fn check_secret(&mut self, target: &AccessTarget, actor: Actor<'_>) {
        let (policy, real) = (self.policy, &target.real);
        let zones = &policy.zones;
        let is_named_so = target.paths().any(|it| secrets::is_secret(it, &zones.paths.clyde_home));
        let is_unlisted =
            target.usage == RuleUse::Read && policy.is_unlisted_secret(real, self.disk);
        let is_hidden = is_unlisted || secrets::is_hidden_from_commands(real, &zones.paths);
        if !is_named_so && !is_hidden {
            return;
        }
        // A file that is about to be made has nothing to show or lose.
        if target.usage == RuleUse::Write && !is_hidden && !self.disk.exists(real) {
            return;
        }
        self.findings.secrets.push(real.clone());
        let is_known_otherwise = || {
            (is_unlisted
                || secrets::home_secrets(&zones.paths).any(|(secret, _)| real.starts_with(secret)))
                && policy.rule_naming(real, target.usage).is_none()
        };
        let secret = target.paths().find(|path| policy.keeps_secret(path, target.usage));
        let Some(secret) =
            secret.or_else(|| (!is_named_so && is_known_otherwise()).then_some(real))
        else {
            return;
        };
        let reason = format!("{} may hold secrets", self.shown(secret));
        let (rule, remedy) = (actor.rule.filter(|_| actor.exact), self.path_rule(target));
        // Redaction can be relied on only for files of variables, since programs print other keys
        // in forms of their own.
        let has_nothing_to_lose = || {
            let mut redactor = Redactor::default();
            self.disk.text_of(real).map(|text| redactor.add_file(".env", &text)).is_some()
                && redactor.is_empty()
        };
        let is_redacted = self.is_redacted
            && !is_hidden
            && secrets::holds_variables(real)
            && (zones.in_project(real)
                || zones.is_main_variables(real)
                || zones.is_temporary(real, self.disk.temp_folders()))
            && (target.usage == RuleUse::Read || has_nothing_to_lose());
        if let Some(finding) = self.unless_allowed(rule, Concern::Secret, reason, remedy) {
            finding.is_enforced = is_redacted;
        }
    }

    fn allow_rule(&self, target: &AccessTarget) -> Option<&'a ParsedRule> {
        let covering = |path: &Path| {
            self.policy.rules_of(Verdict::Allow).find(|rule| rule.covers_path(path, target.usage))
        };
        // A link inside the project needs no rule to be read; its target does.
        let link_is_free =
            target.usage == RuleUse::Read && self.policy.zones.in_project(&target.written);
        covering(&target.real).filter(|_| link_is_free || covering(&target.written).is_some())
    }

    /// The rule that allows just this access, if one rule can.
    fn path_rule(&self, target: &AccessTarget) -> Option<String> {
        let tool = if target.usage == RuleUse::Read { "Read" } else { "Edit" };
        let pattern = path_pattern::spell(&target.real, &self.policy.zones.paths);
        (target.real == target.written).then(|| format!("{tool}({pattern})"))
    }
}

impl AccessTarget {
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.real).chain((self.written != self.real).then_some(&self.written))
    }
}
