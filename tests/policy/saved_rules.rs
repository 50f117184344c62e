//! A rule from a prompt grants what that prompt showed.

use clyde::internals::policy::{Grant, Verdict, in_words};
use clyde::internals::spec::Mode;

use super::Desk;
use super::decisions::check;

const TABLE: &str = r#"
given saved Bash(git checkout:*); saved Bash(git reset:*); saved Bash(npx prisma:*); saved Bash(git clone:*)
yynyyy $ git checkout -b other
yynyyy $ git reset HEAD~1
yynyyy $ npx prisma generate
??n?ny $ git checkout -- .
??n?ny $ git checkout README.md
??n?ny $ git reset --hard
??n?ny $ git reset $HOW
??n?ny $ npx prisma migrate reset
??n?ny $ git clone https://a.test/b

given saved Bash(git push origin main); saved Bash(curl https://a.test/b); saved Bash(python3 tool.py)
yynyyy $ git push origin main
yynyyy $ curl https://a.test/b
yynyyy $ python3 tool.py < a.txt

given saved Bash(python3 -); saved Bash(node); saved Bash(uv run python -); saved Bash(psql app); saved Bash(patch -p1); saved Bash(npx tsx:*)
??nyny $ python3 - <<'END'⏎print(2)⏎END
??nyny $ python3 -
??nyny $ cat a.txt | node
??nyny $ node < a.txt
??nyny $ uv run python - < a.txt
??nyny $ cat a.txt | npx tsx
??nyny $ psql app < a.txt
??nyny $ patch -p1 <<'END'⏎text⏎END

given saved Bash(eval "$CODE")
??n?ny $ eval "$CODE"

# The user's own rules mean what they say.
given allow Bash(git checkout:*); allow Bash(python3 -); allow Bash(curl:*)
yynyyy $ git checkout -- .
yynyyy $ python3 - <<'END'⏎print(2)⏎END
yynyyy $ curl https://a.test/b

given allow Bash(@checks); allow Bash(@git)
yynyyy $ source .venv/bin/activate && PYTHONPATH=src python3 -m pytest -x && uv run ruff format .
yynyyy $ npm test; npm run lint:fix; make -j 4 test; cargo clippy; go vet ./...; .venv/bin/mypy
yynyyy $ git switch -c fix && git add . && git -C sub commit -m x
??nyny $ npm install
??nyny $ npm run serve
??nyny $ make test install
??nyny $ ./pytest
??nyny $ LD_PRELOAD=x pytest
??nyny $ uv run python x.py
??nyny $ git pull
??nyny $ git -c core.editor=x commit
??n?ny $ git checkout -- .
??n?ny $ git stash drop

given deny Bash(@git)
nnnnnn $ nice git commit
yyyyyy $ git log
"#;

#[test]
fn a_saved_rule_covers_no_major_move_and_no_code_that_it_did_not_show() {
    check(&Desk::new(), TABLE);
}

#[test]
fn no_rule_is_offered_for_code_on_stdin_or_in_a_variable() {
    let desk = Desk::new();
    for settings in ["", "allow Bash"] {
        for command in [
            "python3 - <<'END'\nprint(1)\nEND",
            "cat a.txt | python3",
            "uv run python < a.txt",
            "python3 manage.py shell <<< 'print(1)'",
            "python3 -c \"$CODE\"",
            "eval \"$CODE\"",
        ] {
            let decide = |how| {
                desk.decide(&desk.policy(settings), Mode::Default, &format!("{how} {command}"))
            };
            let (confined, unconfined) = (decide("$").grant, decide("!").grant);
            let offered = [confined.rules, confined.session_rules, unconfined.unconfined_rules];
            assert!(offered.concat().is_empty(), "{command}: {offered:?}");
        }
    }
}

#[test]
fn a_yes_for_the_session_covers_the_calls_kind_and_names_it() {
    let desk = Desk::new();
    for (asked, named, covered, not_covered) in [
        ("Edit a.txt", "all edits", "$ echo x > b.txt", "Edit .git/config"),
        ("$ pytest -x", "tests, linters and builds", "$ ruff check .", "$ python3 tool.py"),
        ("$ git add .", "git's local commits and branches", "$ git commit", "$ git reset --hard"),
        ("$ npm install", "Bash(npm install:*)", "$ npm install a", "$ npm test"),
    ] {
        let mut policy = desk.policy("");
        let grant = desk.decide(&policy, Mode::Default, asked).grant;
        assert_eq!(Vec::from_iter(grant.session_rules.iter().map(|it| in_words(it))), [named]);
        policy.grant(&Grant { rules: grant.session_rules.clone(), ..grant }, true);
        let verdicts = [asked, covered, not_covered].map(|call| desk.verdict(&policy, call));
        assert_eq!(verdicts, [Verdict::Allow, Verdict::Allow, Verdict::Ask], "{asked}");
    }
}
