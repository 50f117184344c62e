//! Judging a shell command, part by part.

use std::path::{Path, PathBuf};

use super::command_pattern::{CommandPattern, Likeness};
use super::findings::{Concern, distinct};
use super::judge::{Actor, Depth, Judge};
use super::programs::{self, Effect, PathUse, Tree};
use super::rule::{ParsedRule, RuleUse};
use super::shell::{self, Access, CommandPart, InputUse, Script};
use super::suggestion;
use super::word::{Word, listed};
use crate::spec::Verdict;

impl<'a> Judge<'a> {
    pub fn command(&mut self, command: &str, cwd: &Path, unconfined: bool) {
        let policy = self.policy;
        // bash starts where the links in `cwd` lead, and `cd ..` goes up from there.
        let start = self.disk.resolve(cwd);
        let script = shell::analyse(command, &start, &policy.zones.paths, self.disk);
        if let Some(refusal) = &script.refusal {
            self.findings.add(Concern::Refused, refusal.clone());
            self.findings.changes = true;
            return;
        }
        let unconfined = unconfined && policy.sandboxed;
        self.is_sandboxed = policy.sandboxed && !unconfined;
        // A command with unknown values is no worse than a script, unless it removes by a glob,
        // which a shell option can make match far more.
        let removes_by_glob =
            |part: &CommandPart| part.removes && part.words.iter().any(|word| word.glob.is_some());
        let is_like_a_script =
            self.limits().rules && !script.hides_code && !script.parts.iter().any(removes_by_glob);
        self.check_command_guards(command, &script, is_like_a_script);
        let exempting: Vec<_> = policy.unconfined.iter().filter(|_| unconfined).collect();
        let allowing: Vec<_> = policy.rules_of(Verdict::Allow).chain(exempting.clone()).collect();
        let whole = rule_for_whole(&allowing, command, &script);
        let changing = || script.parts.iter().filter(|part| part.effect != Effect::Reads);
        let is_inert = script.doubt.is_none() && changing().next().is_none();
        self.findings.changes |= unconfined || !is_inert;
        // A file that is hidden from a program that changes things could be lost or copied empty.
        let can_hide = is_inert && !unconfined;

        let sends = script.parts.iter().any(|part| part.reach.leaves_the_machine());
        let is_redacted = self.limits().hosts && !sends;
        self.findings.shows_major = script.parts.iter().any(|it| it.is_major() && !it.removes);
        self.findings.shows_loss = script.parts.iter().any(|it| it.is_major() || it.removes);
        self.findings.brings_other_work = changing().any(super::writes::brings_other_work);

        let line = actor(whole, false);
        self.read(cwd, Depth::Presence, line);
        if let Some(doubt) = &script.doubt {
            self.might_be_any_file(doubt, RuleUse::Write, is_like_a_script);
            if let Some(finding) = self.unless_allowed(whole, Concern::Unclear, doubt.clone(), None)
            {
                finding.is_enforced = is_like_a_script;
            }
        }
        let mut rules: Vec<Option<&ParsedRule>> = Vec::new();
        for part in &script.parts {
            let rule = match part.owner {
                Some(owner) => rules.get(owner).copied().flatten(),
                None => whole.or_else(|| rule_for_part(&allowing, part)),
            };
            rules.push(rule);
            // git may commit what it reads, and redaction cannot hide that.
            self.is_redacted =
                is_redacted && (part.effect == Effect::Reads || part.program() != "git");
            self.part(part, rule, can_hide);
        }
        self.is_redacted = is_redacted;
        self.check_sql_files(command, &script, &rules);
        script.redirects.iter().for_each(|access| self.access(access, line, can_hide));
        self.reach(&script.parts.iter().zip(rules).collect::<Vec<_>>());
        self.findings.can_be_contained = self.limits().read_only_project
            && (script.doubt.is_none() || is_like_a_script)
            && changing().all(can_be_contained);

        if changing().any(|part| part.bookkeeping) {
            self.findings.settings_if_approved = true;
            let is_git =
                |part: &CommandPart| part.words.first().is_some_and(|word| word.text == "git");
            self.findings.settings_if_allowed = script.doubt.is_none()
                && changing().all(|part| is_git(part) && part.prefix.is_empty());
        }
        if unconfined {
            self.check_unconfined(command, &script, &exempting);
        }
        let may_write_anywhere =
            script.doubt.is_some() || changing().any(|part| part.effect == Effect::Changes);
        if may_write_anywhere && policy.zones.project_is_broad() {
            // Without a yes, the sandbox keeps the command from writing there.
            let confined = self.is_confined();
            let reason = "the project is the home or root folder, so each change needs a yes";
            self.findings
                .add(if confined { Concern::Settings } else { Concern::Barred }, reason.into());
        }
    }

    /// A database's client may take its statements from any file that the command reads.
    fn check_sql_files(&mut self, command: &str, script: &Script, rules: &[Option<&ParsedRule>]) {
        const MAX_FILES: usize = 200;
        let is_client = |word: &&Word| programs::is_server_client(word.program());
        let mut clients =
            script.parts.iter().zip(rules).filter(|(part, _)| part.effect != Effect::Reads);
        let found = clients.find_map(|(part, rule)| {
            let words = if listed("docker podman kubectl", part.program()) {
                &part.words[..]
            } else {
                part.words.get(..1)?
            };
            Some((words.iter().find(is_client)?.program(), *rule))
        });
        let Some((client, rule)) = found else { return };
        let accesses = script.parts.iter().flat_map(|part| &part.accesses).chain(&script.redirects);
        let with_use = |usage: &[PathUse]| {
            let used = accesses.clone().filter(|it| usage.contains(&it.usage));
            distinct(used.filter_map(|it| it.path.as_ref()))
        };
        let written = with_use(&[PathUse::Write]);
        let destroys = |file: &&PathBuf| {
            let text = if written.contains(file) {
                Some(command.replace('\'', " "))
            } else {
                self.disk.text_of(file)
            };
            text.is_some_and(|text| programs::destroys(client, &[], &text))
        };
        let read = with_use(&[PathUse::Read, PathUse::Name, PathUse::Mention]);
        if let Some(file) = read.into_iter().take(MAX_FILES).find(destroys) {
            let reason = format!("{} destroys data in a database", self.shown(file));
            self.unless_allowed(
                rule.filter(|it| it.covers_major_moves()),
                Concern::Major,
                reason,
                None,
            );
        }
    }

    fn check_command_guards(&mut self, command: &str, script: &Script, is_like_a_script: bool) {
        let names_programs = script.parts.iter().all(|part| Word::new(part.program()).is_known());
        for rule in self.policy.guards() {
            let Some(pattern) = rule.command() else { continue };
            let likeliest = script
                .parts
                .iter()
                .rev()
                .map(|part| (pattern.guards(part), part))
                .max_by_key(|(likeness, _)| *likeness);
            let spans = pattern.guards_text(command)
                || script.pipelines.iter().any(|text| pattern.guards_text(text));
            let cause = match (likeliest, &script.rewritten) {
                (Some((Likeness::Yes, part)), _) => {
                    self.findings.guarded(&rule.source, &part.shown());
                    continue;
                }
                _ if spans => {
                    self.findings.guarded(&rule.source, "the command");
                    continue;
                }
                (Some((Likeness::Perhaps, part)), _) => {
                    format!("what {} does is only known once it runs", part.shown())
                }
                (_, Some(file)) if pattern.is_mentioned_in(command) => {
                    format!("the command writes {file} and then runs it")
                }
                _ if is_like_a_script && names_programs && !pattern.is_mentioned_in(command) => {
                    continue;
                }
                _ => match &script.doubt {
                    Some(doubt) => doubt.clone(),
                    None => continue,
                },
            };
            self.findings.might_be_guarded(&rule.source, &cause);
        }
    }

    fn part(&mut self, part: &CommandPart, rule: Option<&'a ParsedRule>, can_hide: bool) {
        let shown = || part.shown();
        // An editing program is judged by the files that it writes.
        let only_edits = part.effect == Effect::Edits && !part.accesses.is_empty();
        let needs_rule = part.effect != Effect::Reads && !only_edits;
        let major = match part.removes && rule.is_none() {
            true => self.loss(part).map(|lost| format!("removes {lost}")),
            false => part.major.map(str::to_owned),
        };
        if let Some(what) = major {
            let remedy = part.owner.is_none().then(|| suggestion::for_part(part)).flatten();
            let is_enforced =
                self.limits().rules && programs::is_bounded_by_the_sandbox(part.program());
            let reason = format!("{} {what}", shown());
            if let Some(finding) = self.unless_allowed(rule, Concern::Major, reason, remedy) {
                finding.is_enforced = is_enforced;
            }
        } else if needs_rule && part.owner.is_none() {
            // A removal has been judged whole. Whoever turns the sandbox off has chosen to go without.
            let (concern, lack) = match self.is_sandboxed && !self.is_confined() && !part.removes {
                true => (Concern::Unbounded, ", and this system has no sandbox to confine it"),
                false => (Concern::Change, ""),
            };
            let reason = format!("{} may change things{lack}", shown());
            let remedy = suggestion::for_part(part);
            if let Some(finding) = self.unless_allowed(rule, concern, reason, remedy) {
                finding.kind = suggestion::for_kind(part);
            }
        }
        let actor = actor(rule, needs_rule || part.owner.is_some());
        self.is_writing_program = part.effect != Effect::Reads;
        part.accesses.iter().for_each(|access| self.access(access, actor, can_hide));
        self.is_writing_program = false;
    }

    fn check_unconfined(&mut self, command: &str, script: &Script, exempting: &[&'a ParsedRule]) {
        if rule_for_whole(exempting, command, script).is_some() {
            return;
        }
        let own = script.parts.iter().filter(|part| part.owner.is_none());
        let mut needy: Vec<_> = own.clone().filter(|part| part.effect != Effect::Reads).collect();
        if needy.is_empty() {
            needy.extend(own);
        }
        let is_understood = script.doubt.is_none() && !needy.is_empty();
        needy.retain(|part| rule_for_part(exempting, part).is_none());
        if is_understood && needy.is_empty() {
            return;
        }
        let reason = "running outside the sandbox needs a yes or a sandbox.unconfined rule";
        self.findings.add(Concern::Unconfined, reason.into());
        let rules: Option<Vec<_>> = needy.into_iter().map(suggestion::for_part).collect();
        let rules = rules.filter(|_| is_understood).map(distinct);
        let whole = || suggestion::for_command(command).filter(|_| shows_all(command, script));
        self.findings.unconfined_rules = rules.unwrap_or_else(|| whole().into_iter().collect());
    }

    /// Something is not known that could be this use of any file. `is_denied` says that the
    /// kernel will hold it to the deny rules.
    fn might_be_any_file(&mut self, cause: &str, usage: RuleUse, is_denied: bool) {
        let is_at_risk =
            |rule: &&ParsedRule| rule.concerns(usage) && !(is_denied && rule.binds_scripts());
        if let Some(guard) = self.policy.guards().find(is_at_risk) {
            self.findings.might_be_guarded(&guard.source, cause);
        }
    }

    /// `usage` is `None` where only names are seen.
    fn late_path(&mut self, usage: Option<RuleUse>, rule: Option<&ParsedRule>) {
        const CAUSE: &str = "a path is only known once the command runs";
        let limits = self.limits();
        usage.into_iter().for_each(|usage| self.might_be_any_file(CAUSE, usage, limits.rules));
        let is_limited =
            if usage == Some(RuleUse::Read) { limits.secrets } else { self.is_confined() };
        let concern = if is_limited { Concern::LatePath } else { Concern::Unclear };
        self.unless_allowed(rule, concern, CAUSE.into(), None);
    }

    fn access(&mut self, access: &Access, actor: Actor<'_>, can_hide: bool) {
        let Some(path) = &access.path else {
            let usage = match access.usage {
                PathUse::Name | PathUse::Mention => return,
                PathUse::Enter | PathUse::List => None,
                PathUse::Read | PathUse::Stored | PathUse::History | PathUse::Search(_) => {
                    Some(RuleUse::Read)
                }
                _ => Some(RuleUse::Write),
            };
            self.findings.reads_unknown_files |= usage == Some(RuleUse::Read);
            self.findings.changes |= usage == Some(RuleUse::Write);
            self.findings.leaves_a_trace |= usage == Some(RuleUse::Write);
            // Only a rule for the whole command, or for all commands, can have meant any file.
            let rule = actor
                .rule
                .filter(|rule| usage.is_none() || actor.exact || rule.command().is_none());
            return self.late_path(usage, rule);
        };
        self.is_unsure = access.may_be_inside && self.limits().rules;
        match &access.usage {
            PathUse::Enter => self.read(path, Depth::Presence, actor),
            PathUse::List => self.read(path, Depth::Names, actor),
            PathUse::Read | PathUse::Stored => self.read(path, Depth::Content, actor),
            PathUse::Search(tree) => {
                self.read(path, Depth::Tree, actor);
                self.search(path, tree, can_hide);
            }
            PathUse::History => self.history(path),
            PathUse::Write | PathUse::Receive(_) => self.write(path, actor),
            PathUse::GlobalSettings => {
                self.write(&self.policy.zones.paths.home.join(".gitconfig"), actor)
            }
            PathUse::Remove { recursive } => {
                self.remove(path, actor);
                if *recursive {
                    self.change_below(path, &Tree::default());
                }
            }
            PathUse::ChangeBelow(tree) => {
                self.write(path, actor);
                self.change_below(path, tree);
            }
            PathUse::Name => {
                // `/repos/x` is no path if there is no `/repos`.
                let top: PathBuf = path.components().take(2).collect();
                if self.policy.zones.in_project(path) || self.disk.exists(&top) {
                    self.read(
                        path,
                        if self.is_confined() { Depth::Content } else { Depth::Any },
                        actor,
                    );
                }
            }
            PathUse::Mention => {
                if self.disk.exists(path) && self.policy.hides(&self.disk.resolve(path)) {
                    self.read(path, Depth::Content, actor);
                }
            }
        }
    }
}

fn actor(rule: Option<&ParsedRule>, asked: bool) -> Actor<'_> {
    let exact = rule.and_then(ParsedRule::command).is_some_and(CommandPattern::is_exact);
    Actor { is_command: true, rule, exact, asked }
}

/// Whether the command takes nothing of what it runs from a variable or from stdin.
fn shows_all(command: &str, script: &Script) -> bool {
    !command.contains(['$', '`']) && script.parts.iter().all(|part| part.input == InputUse::Nothing)
}

/// Whether the part is of use with the project read-only, and can then change nothing that lasts.
fn can_be_contained(part: &CommandPart) -> bool {
    let is_networked = part.reach.elsewhere || !part.reach.addresses.is_empty();
    (part.major.is_none() || part.removes)
        && !is_networked
        && part.program() != "git"
        && !programs::acts_through_a_server(part.program())
}

/// A rule for all commands, or one that is this very command.
fn rule_for_whole<'a>(
    rules: &[&'a ParsedRule],
    command: &str,
    script: &Script,
) -> Option<&'a ParsedRule> {
    let spelled = |rule: &&ParsedRule| {
        rule.command().is_some_and(|pattern| pattern.spells_out(command))
            && (!rule.is_from_prompt() || shows_all(command, script))
    };
    let mut rules = rules.iter().copied();
    rules.clone().find(spelled).or_else(|| rules.find(|rule| rule.covers_tool("Bash")))
}

fn rule_for_part<'a>(rules: &[&'a ParsedRule], part: &CommandPart) -> Option<&'a ParsedRule> {
    let matching = rules.iter().copied().filter(|rule| rule.allows_part(part));
    matching.min_by_key(|rule| !rule.command().is_some_and(CommandPattern::is_exact))
}
