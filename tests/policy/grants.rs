use clyde::internals::policy::Verdict::{Allow, Ask, Deny};
use clyde::internals::policy::{Grant, Policy, Verdict};
use clyde::internals::process::SandboxSupport;
use clyde::internals::spec::Mode;

use super::Desk;

impl Desk {
    pub(super) fn verdict(&self, policy: &Policy, call: &str) -> Verdict {
        self.decide(policy, Mode::Default, call).verdict
    }
}

#[test]
fn always_saves_the_narrowest_rule_and_that_rule_covers_the_call() {
    let desk = Desk::new();
    let cases: &[(&str, &[&str])] = &[
        ("$ git commit -m 'a b'", &["Bash(git commit:*)"]),
        ("$ cd sub && timeout 9 npm run build 2>&1 | tail", &["Bash(npm run build:*)"]),
        ("$ cargo fmt && cargo test -q", &["Bash(cargo fmt:*)", "Bash(cargo test:*)"]),
        ("$ git -C sub add .", &["Bash(git add:*)"]),
        ("$ python3 -m pytest -x", &["Bash(python3 -m pytest:*)"]),
        ("$ uv run pytest -x", &["Bash(uv run pytest:*)"]),
        ("$ uv run python x.py", &["Bash(uv run python x.py)"]),
        ("$ git push origin main", &["Bash(git push origin main)"]),
        ("$ python3 tool.py", &["Bash(python3 tool.py)"]),
        ("$ node -e 'a * b'", &["Bash(node -e 'a \\* b')"]),
        ("$ bash run.sh", &["Bash(bash run.sh)"]),
        ("$ rm *.txt", &["Bash(rm \\*.txt)"]),
        ("$ A=1 make all", &["Bash(A=1 make all)"]),
        ("$ make all > out.txt", &["Bash(make all:*)", "Edit(./out.txt)"]),
        ("$ python3 $SCRIPT", &[]),
        ("$ make all > ../outside/x", &[]),
        ("Edit app/[id].ts", &["Edit(./app/\\[id\\].ts)"]),
        ("Edit .git/config", &[]),
        ("Read .env", &["Read(./.env)"]),
        ("Read ~/notes.txt", &["Read(~/notes.txt)"]),
        ("WebFetch https://docs.example.test/a", &["WebFetch(domain:docs.example.test)"]),
        ("mcp__db__query", &["mcp__db__query"]),
    ];
    for (call, rules) in cases {
        let mut policy = desk.policy("");
        let grant = desk.decide(&policy, Mode::Default, call).grant;
        assert_eq!(grant.rules, *rules, "{call}");
        policy.grant(&grant, true);
        assert_eq!(desk.verdict(&policy, call) == Allow, !rules.is_empty(), "{call}");
        assert_eq!(desk.verdict(&policy, "$ rm -r src a.txt"), Ask, "{call}");
    }
}

#[test]
fn a_yes_opens_its_path_and_no_other() {
    let desk = Desk::new();
    let mut policy = desk.policy("");
    for call in ["Write ../outside/new.txt", "Glob ../extra", "$ ls ~", "Write ~/.clyde/x"] {
        policy.grant(&desk.decide(&policy, Mode::Default, call).grant, false);
    }
    assert_eq!(desk.verdict(&policy, "Edit ../outside/new.txt"), Allow);
    assert_eq!(desk.verdict(&policy, "Read ../extra/deep/a"), Allow);
    for call in [
        "Edit ../outside/o.txt",
        "Edit ../extra/a",
        "Read ../extra/.env",
        "Read ~/notes.txt",
        "Write ~/.clyde/x",
    ] {
        assert_eq!(desk.verdict(&policy, call), Ask, "{call}");
    }
    let opened = desk.world.root.join("outside/new.txt");
    assert_eq!(policy.writable_roots(), [desk.world.project.clone(), opened]);
}

#[test]
fn an_unconfined_run_is_saved_apart_from_the_allow_rules() {
    let desk = Desk::new();
    let mut policy = desk.policy("");
    let decision = desk.decide(&policy, Mode::Default, "! git commit -S");
    assert!(!decision.only_by_mode);
    assert_eq!(decision.grant.unconfined_rules, ["Bash(git commit:*)"]);
    policy.grant(&decision.grant, true);
    assert_eq!(desk.verdict(&policy, "! git commit -S -m x"), Allow);
}

#[test]
fn a_folder_opened_for_reading_is_not_writable() {
    let desk = Desk::new();
    let mut policy = desk.policy("");
    policy.grant(
        &Grant { readable: vec![desk.paths.clyde_home.join("skills/a")], ..Grant::default() },
        false,
    );
    assert_eq!(desk.verdict(&policy, "Read ~/.clyde/skills/a/notes.md"), Allow);
    assert_eq!(desk.verdict(&policy, "$ cat ~/.clyde/skills/a/notes.md"), Allow);
    let write = desk.decide(&policy, Mode::BypassPermissions, "Write ~/.clyde/skills/a/x");
    assert_eq!(write.verdict, Deny);
}

#[test]
fn a_profile_can_only_narrow_its_parent() {
    let desk = Desk::new();
    let parent = desk.policy("deny Bash(make); allow Bash(npm:*)");
    let profile = desk.policy("allow Bash; deny Read(docs); deny WebFetch; dir ../extra");
    let child = parent.narrowed(&profile, Some(Mode::BypassPermissions));
    for (call, verdict) in [
        ("$ make", Deny),
        ("$ npm test", Allow),
        ("$ cargo test", Ask),
        ("Read docs/guide.md", Deny),
    ] {
        assert_eq!(desk.verdict(&child, call), verdict, "{call}");
    }
    assert!(child.hides(&desk.world.path("docs/guide.md")) && child.denies_tool("WebFetch"));
    assert_eq!(child.writable_roots(), parent.writable_roots());
    let planner = parent.narrowed(&profile, Some(Mode::Plan));
    assert_eq!(desk.decide(&planner, Mode::BypassPermissions, "$ npm test").verdict, Deny);
}

#[test]
fn a_recursive_reader_is_masked_where_the_sandbox_can_and_asks_where_it_cannot() {
    let mut desk = Desk::new();
    let policy = desk.policy("");
    let decision = desk.decide(&policy, Mode::Default, "$ cd sub && grep -r text ..");
    assert_eq!((decision.verdict, decision.reads_below), (Allow, vec![desk.world.project.clone()]));
    desk.support = SandboxSupport::Unavailable(String::new());
    let decision = desk.decide(&policy, Mode::Default, "$ grep -r text .");
    assert_eq!((decision.verdict, decision.reads_below), (Ask, vec![]));
    assert_eq!(desk.verdict(&policy, "$ grep -r text src"), Allow);
}

#[test]
fn only_git_itself_may_write_its_settings_without_a_yes() {
    let desk = Desk::new();
    let policy = desk.policy("allow Bash");
    let touches = |call| desk.decide(&policy, Mode::Default, call).grant.touches_settings;
    assert!(touches("$ git add . && git push -u origin main | tail"));
    assert!(!touches("$ git push -u origin main && make"));
    assert!(!touches("$ git commit -m x"));
}

#[test]
fn a_project_that_is_the_home_folder_gets_no_write_without_a_yes() {
    let mut desk = Desk::new();
    desk.paths.cwd = desk.world.home.clone();
    desk.paths.project.root = desk.world.home.clone();
    let policy = desk.policy("allow Edit; allow Bash");
    assert!(policy.writable_roots().is_empty());
    assert_eq!(desk.verdict(&policy, "Read notes.txt"), Allow);
    assert_eq!(desk.verdict(&policy, "Read .clyde/sessions.db"), Ask);
    for call in ["Write notes.txt", "$ echo x > notes.txt", "$ make"] {
        assert_eq!(desk.decide(&policy, Mode::AllIn, call).verdict, Ask, "{call}");
    }
    desk.support = SandboxSupport::Unavailable(String::new());
    for call in ["Write notes.txt", "$ make"] {
        assert_eq!(desk.decide(&policy, Mode::BypassPermissions, call).verdict, Deny, "{call}");
    }
}

#[test]
fn a_home_folder_under_a_temporary_one_is_not_free() {
    let mut desk = Desk::new();
    desk.temp_folders = vec![desk.world.root.clone()];
    let policy = desk.policy("");
    assert_eq!(desk.verdict(&policy, "$ cat ../outside/o.txt"), Allow);
    for call in
        ["$ cat ~/notes.txt", "$ grep -r text ..", "$ echo x > ~/x", "$ echo x > ~/.clyde/x"]
    {
        assert_eq!(desk.decide(&policy, Mode::AllIn, call).verdict, Ask, "{call}");
    }
}
