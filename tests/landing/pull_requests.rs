//! `clyde land --pr`, with a bare repository, and the real `gh` against a stand-in for GitHub's API.

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::support::model::http::{self, Incoming, Outgoing};
use crate::support::terminal::{DOWN, ENTER};
use crate::support::with_loopback_alone;

/// gh speaks plain HTTP to this host.
const HOST: &str = "github.localhost";

type Pulls = Arc<Mutex<Vec<Value>>>;

/// `origin` has this address, and is really a bare repository beside the project.
fn with_remote(address: &str) -> World {
    let world = with_list();
    world.sh(&format!(
        "git init -qb main --bare ../bare; git remote add origin {address}
        git config url.$PWD/../bare.insteadOf {address}; git push -qu origin main"
    ));
    session(&world, "a", &commit_line(5, "ours"));
    world
}

fn by_another(world: &World, branch: &str, script: &str) {
    world.sh(&format!("rm -rf ../other; git clone -qb {branch} ../bare ../other; cd ../other; {script}; git push -q"));
}

fn pushed(world: &World) -> Vec<String> {
    world
        .sh("git -C ../bare log --reverse --format=%s clyde/a")
        .lines()
        .skip(2)
        .map(Into::into)
        .collect()
}

/// As GitHub's REST reference describes these calls.
fn answer(pulls: &Pulls, request: &Incoming) -> (u16, Value) {
    let url = url::Url::parse(&format!("http://api{}", request.path)).unwrap();
    let query: HashMap<_, _> = url.query_pairs().collect();
    let (mut pulls, sent) =
        (pulls.lock(), serde_json::from_slice::<Value>(&request.body).unwrap_or_default());
    match (request.method.as_str(), url.path()) {
        _ if request.headers.get("authorization").is_none_or(|it| it != "token fake") => {
            (401, json!({}))
        }
        ("GET", "/") => (200, json!({})),
        ("POST", "/graphql") => (200, json!({"data": {"viewer": {"login": "me"}}})),
        ("GET", "/repos/team/demo/pulls") => {
            let fits = |pull: &&Value| {
                ["head", "base", "state"].iter().all(|key| pull[key] == *query[*key])
            };
            (200, pulls.iter().filter(fits).cloned().collect())
        }
        ("POST", "/repos/team/demo/pulls") if sent["title"] != "Refused" => {
            let (mut pull, number) = (sent, pulls.len() + 1);
            (pull["number"], pull["state"]) = (number.into(), "open".into());
            pull["html_url"] = format!("http://{HOST}/team/demo/pull/{number}").into();
            pulls.push(pull.clone());
            (201, pull)
        }
        ("PATCH", "/repos/team/demo/pulls/1") => {
            pulls[0].as_object_mut().unwrap().extend(sent.as_object().unwrap().clone());
            (200, pulls[0].clone())
        }
        _ => (422, json!({"message": "Validation Failed"})),
    }
}

fn with_github(test: impl FnOnce(&World, &Pulls)) {
    with_loopback_alone(|| {
        let (world, pulls) = (with_remote(&format!("git@{HOST}:team/demo.git")), Pulls::default());
        world.sh("command -v gh");
        world
            .write("~/.config/gh/hosts.yml", format!("{HOST}:\n  oauth_token: fake\n  user: me\n"));
        world
            .sh(&format!("echo 127.0.0.1 api.{HOST} > ../hosts; mount --bind ../hosts /etc/hosts"));
        let (listener, served) = (TcpListener::bind("127.0.0.1:80").unwrap(), pulls.clone());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let served = served.clone();
                std::thread::spawn(move || {
                    http::serve(socket, |request| {
                        let (status, body) = answer(&served, &request);
                        let headers = vec![("content-type".into(), "application/json".into())];
                        Outgoing {
                            status,
                            headers,
                            before_pause: body.to_string(),
                            ..<_>::default()
                        }
                    })
                });
            }
        });
        test(&world, &pulls);
    });
}

#[test]
fn a_pull_request_is_opened_and_then_updated() {
    with_github(|world, pulls| {
        by_another(
            world,
            "main",
            "mkdir .github; echo '## Risks' > .github/PULL_REQUEST_TEMPLATE.md; git add .; git commit -qm Theirs",
        );
        let main = world.sh("git rev-parse main");
        let run = world.chat("land a --pr --yes", [say("Change @line 5\n\nIt was $(wrong).")]).ok();
        run.says("Change @line 5\n\nIt was $(wrong).").prints("/team/demo/pull/1");
        assert!(world.model.last_request().text().contains("## Risks"));
        let fields = |keys: &[&str]| {
            json!(Vec::from_iter(keys.iter().map(|key| pulls.lock()[0][key].clone())))
        };
        assert_eq!(
            fields(&["title", "body", "head", "base"]),
            json!(["Change @line 5", "It was $(wrong).", "team:clyde/a", "main"])
        );
        land(world, "a --pr").ok().prints("is up to date").prints("/pull/1");

        pulls.lock()[0]["body"] = "A reviewer added this.".into();
        by_another(world, "main", &commit_line(1, "later"));
        inside(world, "a", "echo new > new");
        world
            .chat("land a --pr --yes", [say("Add a file"), say("Two things\n\nBoth.")])
            .ok()
            .prints("/pull/1");
        assert!(world.model.last_request().text().contains("A reviewer added this."));
        assert_eq!(
            (fields(&["title", "body"]), pulls.lock().len()),
            (json!(["Two things", "Both."]), 1)
        );
        assert_eq!(
            pushed(world),
            ["Theirs", "Make line 1 later", "Make line 5 ours", "Add a file"]
        );
        assert_eq!(world.sh("git rev-parse main"), main);
        world.run("delete a --yes").ok();
    });
}

#[test]
fn its_text_is_shown_first_and_a_no_pushes_nothing() {
    with_github(|world, pulls| {
        world.run("land a --pr").exits(2).says("pass --yes");
        world.model.script([say("The title\n\nThe description.")]);
        let mut terminal = world.terminal("land a --pr");
        terminal
            .wait_for("The description.")
            .wait_for("> Push")
            .press(DOWN)
            .press(ENTER)
            .wait_for("nothing was pushed");
        assert_eq!((terminal.exit_code(), pulls.lock().len()), (1, 0));
        assert_eq!(world.sh("git -C ../bare branch"), "* main\n");
    });
}

#[test]
fn a_fork_pushes_to_its_own_remote_and_a_refusal_leaves_the_link() {
    with_github(|world, pulls| {
        let fork = format!("http://{HOST}/me/demo");
        world.sh(&format!(
            "git init -q --bare ../fork; git remote add mine {fork}; git config url.$PWD/../fork.insteadOf {fork}; git config remote.pushDefault mine"
        ));
        world
            .chat("land a --pr --yes", [say("Refused")])
            .exits(1)
            .prints("Validation Failed")
            .prints("/team/demo/compare/main...me:clyde/a");
        world.chat("land a --pr --yes", [say("Taken")]).ok();
        assert_eq!(pulls.lock()[0]["head"], "me:clyde/a");
        assert_eq!(world.sh("git -C ../fork branch; git -C ../bare branch"), "  clyde/a\n* main\n");
    });
}

#[test]
fn without_gh_or_its_sign_in_the_branch_is_pushed_and_a_link_printed() {
    with_loopback_alone(|| {
        let world = with_remote("https://user:secret@github.com/team/demo.git");
        world.sh("mkdir ~/bin; ln -s $(command -v git sh) ~/bin");
        let run = Run::of(world.command("land a --pr --yes").env("PATH", world.path("~/bin"))).ok();
        run.says("gh is not installed")
            .prints("https://github.com/team/demo/compare/main...team:clyde/a?expand=1\n");
        assert_eq!(pushed(&world), ["Make line 5 ours"]);
        let world = with_remote("ssh://git@gitlab.example:2222/team/demo.git");
        let run = land(&world, "a --pr").ok().says("gh is not signed in to gitlab.example");
        run.prints("https://gitlab.example/team/demo/-/merge_requests/new?merge_request%5Bsource_branch%5D=clyde%2Fa");
    });
}

#[test]
fn it_never_pushes_over_commits_that_it_has_not_seen() {
    let world = with_remote("../bare");
    land(&world, "a --pr").ok();
    by_another(&world, "clyde/a", &commit_line(10, "reviewed"));
    world.sh("git fetch -q");
    inside(&world, "a", &commit_line(15, "more"));
    let refusal = land(&world, "a --pr")
        .exits(1)
        .says("origin/clyde/a has 1 commit that this worktree has not seen");
    world.sh(refusal.stderr.split('`').nth(1).unwrap());
    by_another(&world, "main", &commit_line(1, "theirs"));
    land(&world, "a --pr").ok();
    assert_eq!(
        pushed(&world),
        ["Make line 1 theirs", "Make line 5 ours", "Make line 10 reviewed", "Make line 15 more"]
    );
}

#[test]
fn nor_over_one_that_arrives_during_verify() {
    let world = with_remote("../bare");
    land(&world, "a --pr").ok();
    inside(&world, "a", "git commit -q --amend -m Reworded");
    let landing = world.begin(&format!("land a --pr --yes --verify '{}'", pause(&world)), []);
    wait_for_pause(&world);
    by_another(&world, "clyde/a", &commit_line(10, "reviewed"));
    world.sh("git fetch -q");
    go_on(&world);
    landing.finish().exits(1).says("origin did not take clyde/a");
    assert_eq!(pushed(&world), ["Make line 5 ours", "Make line 10 reviewed"]);
}

#[test]
fn the_users_unpushed_commits_stay_out_and_a_refused_push_changes_nothing() {
    let world = with_remote("../bare");
    world.sh(&commit_line(1, "unpushed"));
    world.run("sync a").ok();
    let before = state(&world, "a");
    hook(&world, "pre-push", "echo not today >&2; exit 1");
    land(&world, "a --pr").exits(1).says("not today");
    assert_eq!(state(&world, "a"), before);
    world.sh("rm .git/hooks/pre-push; git branch local");
    land(&world, "a --pr --into local").exits(1).says("origin has no branch local");
    land(&world, "a --pr").ok();
    assert_eq!(pushed(&world), ["Make line 5 ours"]);
}

#[test]
fn after_a_squash_on_the_remote_only_newer_work_is_left() {
    let world = with_remote("../bare");
    inside(&world, "a", &commit_line(5, "again"));
    land(&world, "a --pr").ok();
    let squash = "git merge -q --squash origin/clyde/a; git commit -qm Squashed; git push -q origin :clyde/a";
    by_another(&world, "main", &format!("{squash}; {}", commit_line(5, "later")));
    world.sh("git pull -qp");
    assert_eq!(world.run("list --json").ok().json()[0]["work"], "landed");
    inside(&world, "a", &commit_line(15, "next"));
    land(&world, "a --pr").ok();
    assert_eq!(pushed(&world), ["Squashed", "Make line 5 later", "Make line 15 next"]);
}

#[test]
fn a_session_that_is_ahead_of_the_local_target_keeps_its_base() {
    let world = with_remote("../bare");
    by_another(&world, "main", &commit_line(1, "needed"));
    land(&world, "a --pr").ok();
    let before = state(&world, "a");
    world.run("sync a").ok().prints("up to date");
    land(&world, "a").exits(1).says("1 commit of origin/main that main lacks; pull");
    assert_eq!(state(&world, "a"), before);
    world.sh("git pull -q");
    land(&world, "a").ok();
}

#[test]
fn a_shared_branch_that_the_session_has_checked_out_is_not_pushed_to() {
    let world = with_remote("../bare");
    world.sh("git push -q origin main:dev");
    inside(&world, "a", &format!("git checkout -q dev; {}", commit_line(1, "direct")));
    land(&world, "a --pr").exits(1).says("which others may share");
    assert_eq!(world.sh("git -C ../bare rev-parse dev"), world.sh("git rev-parse main"));
}

#[test]
fn a_relative_address_counts_from_the_main_checkout() {
    let world = with_list();
    world.sh(
        "git init -qb main --bare ../bare; git remote add origin ../bare; git push -qu origin main",
    );
    session(&world, "a", &commit_line(5, "ours"));
    land(&world, "a --pr").ok();
    assert_eq!(pushed(&world), ["Make line 5 ours"]);
}
