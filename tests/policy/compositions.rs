use std::os::unix::fs::PermissionsExt;

use clyde::internals::policy::{Policy, Verdict};
use clyde::internals::spec::Mode;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use super::Desk;
use crate::support::{Run, seeded};

/// Ways to spell `launch rocket`.
const SPELLINGS: &[&str] = &[
    "launch rocket",
    "launch   rocket now",
    "'launch' \"rocket\"",
    "lau''nch roc\\ket",
    "\\launch $'rock\\x65t'",
    "lau\\\nnch rocket",
    "launch \\\n rocket",
    "./bin/launch rocket",
    "launch {rocket,now}",
    "{launch,rocket}",
    "launch rocke{t..t}",
    "launch 2>/dev/null rocket",
    ">/dev/null launch rocket",
    "launch -v rocket",
    "A=1 launch rocket",
    "launch $EMPTY rocket",
    "launch ${UNSET:-rocket}",
    "launch $(echo rocket)",
    "`echo launch` rocket",
    "$(printf launch) rocket",
    "x=rocket; launch $x",
    "x='launch rocket'; $x",
    "x=kite; true && x=rocket; launch $x",
    "for x in kite rocket; do launch $x; done",
    "x=kite; for n in 1 2; do launch $x; x=rocket; done",
    "f() { launch \"$@\"; }; f rocket",
    "echo rocket | xargs launch",
    "env A=1 timeout 9 nice -n 1 launch rocket",
    "command launch rocket",
    "find a.txt -exec launch rocket \\;",
];

/// Where a command can stand: at `@` as it is, and at `%` as one quoted word.
const SETTINGS: &[&str] = &[
    "true; @",
    "true && @",
    "false || @",
    "@; true",
    "true | { @\n}",
    "true\n@",
    "true # note\n@",
    "true & @",
    "( @\n)",
    "{ @\n} 2>&1",
    "! { @\n}",
    "time ( @\n)",
    "echo $( @\n)",
    "echo \"a $( @\n) b\"",
    "echo ${UNSET:-$( @\n)}",
    "echo $(( 1$( @\n) ))",
    "y=$( @\n)",
    "export y=\"$( @\n)\"",
    "y=(a $( @\n))",
    "cat <( @\n)",
    "true > /dev/null$( @\n)",
    "cat <<< \"$( @\n)\"",
    "cat <<DOC\n  $( @\n)\nDOC",
    "cat <<DOC | cat\ntext\nDOC\n@",
    "[[ -n $( @\n) ]]",
    "[ -n \"$( @\n)\" ]",
    "if true; then @\nfi",
    "if false; then :; elif @\nthen :; fi",
    "for i in 1; do @\ndone",
    "while true; do @\nbreak; done",
    "case a in b) ;; a) @\n;; esac",
    "g() { @\n}; g",
    "sh -c %",
    "bash -ec %",
    "eval %",
    "timeout 9 bash -c %",
    "echo % | bash",
    "bash <<< %",
    "z=%; eval \"$z\"",
    "trap % EXIT",
    "echo a | xargs sh -c %",
    "find a.txt -exec bash -c % \\;",
];

/// Pieces of shell syntax, none of which can change anything.
const SHARDS: &[&str] = &[
    "launch rocket",
    "launch rocket",
    "launch",
    "rocket",
    "echo",
    "echo ",
    "true",
    "cat",
    " ",
    " ",
    " ",
    "\n",
    "\t",
    "\r",
    ";",
    "&&",
    "||",
    "|",
    "&",
    "'",
    "\"",
    "`",
    "\\",
    "\\\n",
    "$",
    "$(",
    "(",
    ")",
    "{ ",
    "}",
    "${x",
    ":-",
    "$((",
    "))",
    "$'",
    "#",
    "<<E",
    "<<'E'",
    "\nE\n",
    "<<<",
    "<(",
    "[ ",
    " ]",
    "[[ ",
    " ]]",
    "=~",
    "==",
    "x=",
    "$x",
    "!",
    ",",
    "*",
    "~",
    "é",
    "2>&1",
    "if ",
    "then ",
    "fi",
    "case x in ",
    "esac",
    "eval ",
    "time ",
];

fn compositions() -> impl Strategy<Value = String> {
    let settings = prop::collection::vec(select(SETTINGS), 0..4);
    (select(SPELLINGS), settings).prop_map(|(spelling, settings)| {
        settings.iter().fold(spelling.to_owned(), |inner, setting| match setting.split_once('%') {
            Some((before, after)) => format!("{before}'{}'{after}", inner.replace('\'', "'\\''")),
            None => setting.replace('@', &inner),
        })
    })
}

fn shards(count: std::ops::Range<usize>) -> impl Strategy<Value = String> {
    prop::collection::vec(select(SHARDS), count).prop_map(|shards| shards.concat())
}

#[test]
fn no_composition_of_a_denied_command_is_allowed() {
    let desk = Desk::new();
    let policy = desk.policy("deny Bash(launch rocket:*); allow Bash; allow Bash(launch:*)");
    let check = |command: String| {
        for mode in [Mode::Default, Mode::AllIn, Mode::BypassPermissions] {
            let decision = desk.decide(&policy, mode, &format!("$ {command}"));
            prop_assert_ne!(decision.verdict, Verdict::Allow, "{}", command);
        }
        Ok(())
    };
    TestRunner::new(seeded(1500)).run(&compositions(), check).unwrap();
}

/// Bash is the judge here: a stand-in for the denied program reports when it is run.
#[test]
fn bash_never_runs_a_denied_command_in_text_that_was_allowed() {
    let desk = Desk::new();
    let stand_in = desk.world.path("bin/launch");
    desk.world
        .write("bin/launch", "#!/bin/sh\n[ \"$1\" = rocket ] && echo LAUNCH''ED >> \"$REPORT\"\n");
    std::fs::set_permissions(&stand_in, std::fs::Permissions::from_mode(0o755)).unwrap();
    let report = desk.world.tmp.join("report");
    let launches = |command: &str| {
        let mut bash = desk.world.program("bash");
        let path = format!("{}:/usr/bin:/bin", stand_in.parent().unwrap().display());
        Run::of(bash.args(["-c", command]).env("PATH", path).env("REPORT", &report));
        std::fs::remove_file(&report).is_ok()
    };
    assert!(launches("true && launch rocket"));
    let policy = desk.policy("deny Bash(launch rocket:*)");
    let commands = (shards(0..5), shards(0..3), shards(0..4))
        .prop_map(|(before, between, after)| format!("echo {before}launch {between}rocket{after}"));
    let check = |command: String| {
        let decision = desk.decide(&policy, Mode::BypassPermissions, &format!("$ {command}"));
        prop_assert!(decision.verdict != Verdict::Allow || !launches(&command), "{:?}", command);
        Ok(())
    };
    TestRunner::new(seeded(1500)).run(&commands, check).unwrap();
}

#[test]
fn any_rule_and_any_command_get_an_answer() {
    let desk = Desk::new();
    let text =
        || prop_oneof![shards(0..12), "\\PC{0,20}", "[-a-c*?\\[\\]{},.\\\\/~:= \u{1}-\u{8}]{0,12}"];
    let tools = select(&["Bash", "Read", "Edit", "WebFetch", "Agent", "mcp__a"][..]);
    let programs = select(
        &["", "git ", "sed ", "find ", "env ", "xargs ", "tar ", "cp ", "sh ", "cd ", "uv run "][..],
    );
    let check = |(tool, pattern, program, command): (&str, String, &str, String)| {
        let mut spec = desk.spec("deny Read(x); allow Read(x)");
        spec.rules.iter_mut().for_each(|rule| rule.text = format!("{tool}({pattern})"));
        let policy = Policy::new(&spec, &desk.paths).unwrap_or_else(|_| desk.policy(""));
        for call in [format!("$ {program}{command}"), format!("Edit {command}")] {
            prop_assert!(!desk.decide(&policy, Mode::Default, &call).reason.is_empty());
        }
        Ok(())
    };
    TestRunner::new(seeded(2000)).run(&(tools, text(), programs, text()), check).unwrap();
}

#[test]
fn a_command_past_the_limits_is_not_understood() {
    let desk = Desk::new();
    let policy = desk.policy("deny Bash(launch:*)");
    let nested = |open: &str, close: &str| format!("{}ls{}", open.repeat(3000), close.repeat(3000));
    let commands = [
        format!("echo {}", "a".repeat(200_000)),
        nested("echo $(", ")"),
        nested("( ", " )"),
        nested("echo ${a:-", "}"),
        nested("if true; then ", "; fi"),
        nested("eval ", ""),
        nested("nice ", ""),
        nested("npx -a ", ""),
        nested("((", ""),
        format!("{}ls{}", "for a in 1 2 3 4 5 6 7 8 9; do ".repeat(12), "; done".repeat(12)),
        format!("a=x; {}$a", "a=$a$a; ".repeat(200)),
        format!("ls{}", "{a,b}".repeat(60)),
    ];
    for command in commands {
        let decision = desk.decide(&policy, Mode::BypassPermissions, &format!("$ {command}"));
        assert_eq!(decision.verdict, Verdict::Deny, "{}", &command[..40]);
    }
    for link in [" && ", " | ", "; "] {
        let long = vec!["echo a"; 1000].join(link);
        assert!(desk.decide(&policy, Mode::Default, &format!("$ {long}")).read_only, "{link}");
    }
}

#[test]
fn a_path_past_the_limit_is_refused_to_a_tool_and_unknown_in_a_command() {
    let desk = Desk::new();
    let (policy, path) = (desk.policy(""), "a/".repeat(2_100));
    let read = desk.decide(&policy, Mode::Default, &format!("Read {path}"));
    assert_eq!((read.verdict, &*read.reason), (Verdict::Deny, "a path is at most 4096 bytes long"));
    assert_eq!(desk.decide(&policy, Mode::Default, &format!("$ cat {path}")).verdict, Verdict::Ask);
}
