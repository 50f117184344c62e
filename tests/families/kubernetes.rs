//! `up --on kubernetes`, with a stand-in for kubectl. `make cluster-test` uses a real cluster.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::{PRICED, column, declare, obey};
use crate::support::cluster::Cluster;
use crate::support::terminal::{Terminal, ctrl};
use crate::support::{CLYDE, KEY, Run, World, call, say, wait_until};

const POD_KEY: &str = "sk-the-key-in-the-secret";
const UP: &str = "up --on kubernetes --json";

/// The cluster is first, so that its pods end before their folders go.
struct Scene {
    cluster: Cluster,
    world: World,
}

impl Scene {
    fn new(sessions: &str) -> Self {
        let world = World::new();
        let mut secret = world.env();
        secret.retain(|(name, _)| {
            name.ends_with("URL") || name.ends_with("HOST") || name.starts_with("CLYDE")
        });
        secret.push(("ANTHROPIC_API_KEY".into(), POD_KEY.into()));
        let scene =
            Self { cluster: Cluster::start(&world.root.join("k"), CLYDE.as_ref(), secret), world };
        declare(
            &scene.world,
            &format!("kubernetes.image = 'img:1'\nkubernetes.secret = 'keys'\n{sessions}"),
        );
        scene
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.world.command(line);
        command.env("PATH", self.cluster.path());
        command
    }

    fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }

    fn spawn(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn worktree(&self, name: &str) -> std::path::PathBuf {
        self.run(&format!("path {name}")).ok().stdout.trim().into()
    }

    /// Runs `s` until its first step has come back, and its second request is held.
    fn halfway() -> (Self, Child) {
        Self::halfway_with("", UP)
    }

    fn halfway_with(settings: &str, line: &str) -> (Self, Child) {
        let scene = Self::new(&format!(
            "{settings}\n[sessions.s]\nprompt = 'Begin.'\nverify = 'test -f one -a -f two'"
        ));
        let bash = |command: &str| call("Bash", json!({"command": command}));
        scene.world.model.script([
            bash("echo 1 >> one; echo STEP$((1))").usage(1_000, 1),
            bash("echo 2 >> two").held(),
            say("Done."),
        ]);
        let up = scene.spawn(line);
        wait_until("the first step", || {
            scene.world.model.request_count() == 2
                && scene.run("log s --full").stdout.contains("STEP1")
        });
        (scene, up)
    }

    fn script_second_step(&self) {
        self.world.model.script([call("Bash", json!({"command": "echo 2 >> two"})), say("Done.")]);
    }

    /// What a node reports of the first pod, if that ends halfway.
    fn ended_status(&self, reason: &str, code: u8) -> Value {
        let tally = || self.world.read("../k/0/spent");
        wait_until("the tally", || tally().contains("\"requests\":1"));
        let ended = json!({"reason": reason, "exitCode": code, "message": tally()});
        let own = json!({"name": "clyde", "state": {"terminated": ended}});
        json!({"phase": "Failed", "containerStatuses": [own]})
    }

    /// Nothing runs `s` until its hold is lifted.
    #[track_caller]
    fn is_held(&self, told: &str) {
        self.script_second_step();
        for line in [UP, "up", "up --cancel", "resume s -p hi", "up --fresh"] {
            self.run(line).exits(1).says(told).says("`clyde up --unhold s`");
        }
        self.run("up --dry-run").ok().prints("held");
        assert!(!self.run("up --on kubernetes --dry-run").ok().stdout.contains("Job"));
        self.run("ps").ok().prints("held");
        assert_eq!((self.cluster.job_count(), self.world.model.request_count()), (0, 0));
        assert_eq!(self.cluster.state().manifests.len(), 1);
        self.run("up --unhold s").ok().says("s: no longer held");
    }

    #[track_caller]
    fn has_both_steps(&self, run: &Run) {
        assert_eq!(column(run, "verify"), json!(["passed"]));
        let read = |name| std::fs::read_to_string(self.worktree("s").join(name)).unwrap();
        assert_eq!([read("one"), read("two")], ["1\n", "2\n"]);
        assert_eq!(run.json()[0]["usage"]["requests"], 3);
        let export = self.run("export s").ok().json();
        let charges = export["journal"]["charges"].as_array().unwrap().iter();
        assert_eq!(charges.map(|it| it["usage"]["requests"].as_u64().unwrap()).sum::<u64>(), 3);
        assert_eq!(self.run("log s").ok().stdout.matches("Begin.").count(), 1);
        assert_eq!(self.cluster.job_count(), 0);
    }
}

fn finish(child: Child) -> Run {
    child.wait_with_output().unwrap().into()
}

fn signal(child: Child, signal: i32) -> Run {
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.id() as i32, signal) };
    finish(child)
}

#[test]
fn a_dry_run_prints_confined_jobs_that_hold_nothing_of_the_work() {
    let world = World::new();
    declare(
        &world,
        "[kubernetes]\nimage = 'img:1'\nsecret = 'keys'\nnamespace = 'team'\ndeadline = '2h'\n\
         resources.limits.memory = '4Gi'\n\
         [kubernetes.podTemplate.spec]\nautomountServiceAccountToken = true\nnodeSelector.pool = 'agents'\n\
         containers = [{ name = 'db', image = 'pg' }, { name = 'clyde', command = ['sh'], env = [{ name = 'A', value = 'b' }] }]\n\
         [sessions.port]\neach = ['hush']\nprompt = 'hush {item}'\nverify = 'hush'\nenv.X = 'hush'",
    );
    let yaml = world.run("up --on kubernetes --dry-run").ok().stdout;
    assert!(!yaml.contains("hush") && !yaml.contains(KEY));
    insta::assert_snapshot!(yaml.replace(env!("CARGO_PKG_VERSION"), "VERSION"));
    assert!(!world.path("~/.clyde/sessions.db").exists());
}

#[test]
fn a_checkouts_cluster_settings_wait_for_trust() {
    let world = World::new();
    world.write(".clyde/settings.toml", "kubernetes.image = 'theirs'\nsessions.s.prompt = 'hi'");
    world.run("up --on kubernetes --dry-run").exits(2).says("set `kubernetes.image`");
    world.run("up --on kubernetes --dry-run --trust-project").ok().prints("image: theirs");
}

#[test]
fn a_family_comes_back_as_ordinary_worktree_sessions() {
    let scene = Scene::new(
        r#"worktrees.setup = 'touch set-up.log'
        [sessions.port]
        from = 'plan'
        each = ['a', 'b']
        prompt = 'run: cat draft > {item}; chmod +x {item}; rm -r old-{item}; ln -s {item} to-{item}; touch made.log'
        verify = 'test -x "$CLYDE_ITEM" -a -f set-up.log'"#,
    );
    let (world, odd) = (&scene.world, "printf 'x\\r\\n' > $'odd \"\\n\\xff'");
    world.sh(&format!("mkdir old-a old-b; touch old-a/f old-b/f; echo '*.log' > .gitignore; {odd}; git add .; git commit -qm more"));
    world.run("start plan -p 'The plan is secret.'").ok();
    world.write("draft", "uncommitted\n");
    world.model.require_key(POD_KEY);
    let run = scene.run(UP).ok();
    assert_eq!(
        (column(&run, "verify"), column(&run, "filesChanged")),
        (json!(["passed", "passed"]), json!([3, 3]))
    );
    assert!(world.model.last_request().body.to_string().contains("The plan is secret."));
    assert_eq!(scene.cluster.job_count(), 0);
    assert_eq!(world.sh("cat ../k/*.log; cat ../k/0/project/odd*"), "x\r\n");
    let worktree = scene.worktree("port/a");
    assert_eq!(worktree.join("to-a").metadata().unwrap().permissions().mode() & 0o100, 0o100);
    assert!(["old-a", "made.log", "set-up.log"].iter().all(|it| !worktree.join(it).exists()));
    scene.run("diff port/a").ok().prints("+uncommitted");
    scene.run("log port/a").ok().prints("Finished.");
    assert_eq!(column(&scene.run(UP).ok(), "outcome"), json!(["skipped", "skipped"]));

    world.model.require_key(KEY);
    scene.run("resume port/b -p 'And now?'").ok();
    scene.run("land port --yes").ok();
    assert_eq!(world.sh("cat to-a to-b"), "uncommitted\nuncommitted\n");
}

#[test]
fn a_rewind_takes_back_what_a_pod_did() {
    let scene = Scene::new(
        "[sessions.s]\nprompt = 'run: rm README.md; mkdir README.md; touch README.md/new'",
    );
    scene.run(UP).ok();
    assert!(scene.worktree("s").join("README.md/new").exists());
    scene.run("rewind s --to 1 --yes").ok();
    assert_eq!(std::fs::read_to_string(scene.worktree("s").join("README.md")).unwrap(), "# Demo\n");
}

#[test]
fn the_spec_goes_to_the_pod_and_the_users_keys_do_not() {
    let token = "ghp_Zx81kQ0pLm3Vb7Tn5Yc2Wd9Rf4Hs6Ja1Ue8G";
    let scene = Scene::new(&format!(
        "providerEnv.OPENAI_API_KEY = '{token}'\nenv = {{ GITHUB_TOKEN = '{token}', PLAIN = 'plain' }}\n\
         profiles.own = {{ appendSystemPrompt = 'Be brief.', outputStyle = 'Terse', permissions.deny = ['Bash(touch *)'] }}\n\
         hooks.Stop = 'echo $PLAIN > hooked'\n\
         [sessions.s]\nprofile = 'own'\nprompt = 'My key is {KEY}. run: touch denied'"
    ));
    scene.world.write("notes", KEY);
    scene.run(UP).ok().says("notes holds a key of yours").says("env.GITHUB_TOKEN");
    let system = scene.world.model.last_request().body["system"].to_string();
    assert!(system.contains("Be brief.") && system.contains("as few words"), "{system}");
    assert_eq!(std::fs::read_to_string(scene.worktree("s").join("hooked")).unwrap(), "plain\n");
    assert!(!scene.worktree("s").join("denied").exists());
    for secret in [KEY, token] {
        let holders = scene.world.files_holding(secret);
        assert!(
            !holders.is_empty() && holders.iter().all(|it| !it.starts_with(&scene.cluster.folder)),
            "{holders:?}"
        );
    }
}

#[test]
fn a_sub_agents_conversation_comes_back() {
    let scene = Scene::new("sessions.s.prompt = 'Look.'");
    let task = call("Agent", json!({"prompt": "Look closer."}));
    scene.world.model.script([task, say("Seen.").held(), say("Done.")]);
    let up = scene.spawn(UP);
    wait_until("the sub-agent", || scene.world.model.request_count() == 2);
    scene.world.model.release();
    assert_eq!(finish(up).ok().json()[0]["usage"]["requests"], 3);
    let agents = scene.run("export s").ok().json()["journal"]["agents"].take();
    assert_eq!(agents.as_object().unwrap().len(), 1);
    assert!(["Look closer.", "Seen."].iter().all(|it| agents.to_string().contains(it)));
}

#[test]
fn an_evicted_pod_is_replaced_by_one_that_carries_on() {
    let (scene, up) = Scene::halfway();
    assert_eq!(scene.run("ps --json").ok().json()[0]["state"], "working");
    scene.script_second_step();
    let mut status = scene.ended_status("Error", 137);
    (status["reason"], status["message"]) = ("Evicted".into(), "low on disk".into());
    scene.cluster.kill_pods(&status);
    let run = finish(up).ok().says("its pod was evicted (low on disk)");
    scene.has_both_steps(&run);
    assert!(scene.world.model.last_request().body.to_string().contains("STEP1"));
}

#[test]
fn the_model_of_a_pod_that_is_ended_is_not_told_that_the_user_did_it() {
    let (scene, up) = Scene::halfway();
    scene.script_second_step();
    scene.cluster.terminate_pods();
    finish(up).ok();
    let told = scene.world.model.last_request().body["messages"].to_string();
    assert!(told.contains("stopped from outside") && !told.contains("user interrupted"), "{told}");
}

#[test]
fn a_pod_that_ended_unseen_holds_its_session_and_none_of_a_later_runs_money() {
    let (scene, up) = Scene::halfway_with(PRICED, &format!("{UP} --max-cost 5"));
    signal(up, libc::SIGKILL);
    scene.cluster.kill_pods(&json!({"phase": "Failed", "reason": "Evicted"}));
    let settings = scene.world.read("~/.clyde/settings.toml") + "\n[sessions.t]\nprompt = 'hi'";
    scene.world.write("~/.clyde/settings.toml", settings);
    scene.world.model.script([say("Hello.")]);
    let run = scene.run(&format!("{UP} --jobs 1 --max-cost 2")).exits(1);
    let run = run.says("has not reported what it spent").says("up to $4.00");
    assert_eq!(column(&run, "outcome"), json!(["failed", "done"]));
}

#[test]
fn a_pod_whose_spending_is_not_reported_holds_its_session_though_it_was_followed() {
    let (scene, up) = Scene::halfway();
    scene.script_second_step();
    scene.cluster.kill_pods(&json!({"phase": "Failed", "reason": "Evicted"}));
    finish(up).exits(1).says("s is held");
    assert_eq!(scene.world.model.request_count(), 0);
}

#[test]
fn taking_a_pod_up_again_leaves_the_users_edit_of_a_file_that_had_come_back() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGKILL);
    let worktree = scene.worktree("s");
    std::fs::write(worktree.join("one"), "mine\n").unwrap();
    scene.world.model.release();
    scene.run(UP).ok();
    let read = |name| std::fs::read_to_string(worktree.join(name)).unwrap();
    assert_eq!([read("one"), read("two")], ["mine\n", "2\n"]);
}

#[test]
fn a_session_that_another_run_has_done_meanwhile_is_skipped() {
    let scene = Scene::new("[sessions.s]\neach = ['a', 'b']\nprompt = 'hi'");
    scene.world.model.script([say("One.").held(), say("Two.")]);
    let up = scene.spawn(&format!("{UP} --jobs 1"));
    wait_until("the request", || scene.world.model.request_count() == 1);
    scene.run(&format!("{UP} s/b")).ok();
    scene.world.model.release();
    assert_eq!(column(&finish(up).ok(), "outcome"), json!(["done", "skipped"]));
    assert_eq!(scene.world.model.request_count(), 2);
}

#[test]
fn a_pod_that_may_still_be_at_work_has_no_successor_until_the_user_says_so() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGKILL);
    scene.cluster.force_delete_pods();
    scene.is_held("its node node-7 is either ready or switched off");
    scene.has_both_steps(&scene.run(UP).ok());
}

#[test]
fn a_pod_that_the_cluster_has_only_given_up_on_is_not_taken_to_have_stopped() {
    let (scene, up) = Scene::halfway();
    let collected =
        json!({"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"});
    scene.script_second_step();
    scene.cluster.kill_pods(&json!({"phase": "Failed", "conditions": [collected]}));
    finish(up).exits(1).says("nothing shows that it has stopped");
}

#[test]
fn work_that_was_lost_with_its_pod_is_counted_and_not_paid_for_again_unasked() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGKILL);
    scene.world.model.release();
    wait_until("the pod to finish", || scene.world.read("../k/0/spent").contains("\"requests\":3"));
    scene.cluster.crash_pods();
    scene.is_held("with the work of 2 requests");
    assert_eq!(scene.run(UP).ok().json()[0]["usage"]["requests"], 5);
}

#[test]
fn a_pod_that_was_killed_unseen_with_nothing_more_spent_is_replaced() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGKILL);
    scene.cluster.crash_pods();
    scene.script_second_step();
    scene.has_both_steps(&scene.run(UP).ok().says("perhaps for using more than"));
}

#[test]
fn a_pod_that_is_being_deleted_hands_its_work_to_a_new_run() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGKILL);
    scene.world.model.script([say("Never.").held()]);
    scene.world.model.release();
    wait_until("the third request", || scene.world.model.request_count() == 1);
    scene.cluster.terminate_pods();
    scene.world.model.script([say("Done.")]);
    let run = scene.run(UP).ok().says("its pod was deleted");
    assert_eq!((column(&run, "verify"), scene.world.model.request_count()), (json!(["passed"]), 1));
}

#[test]
fn a_drained_pod_whose_command_once_ran_out_of_memory_is_replaced() {
    let (scene, up) = Scene::halfway();
    scene.script_second_step();
    scene.cluster.kill_pods(&scene.ended_status("OOMKilled", 143));
    scene.has_both_steps(&finish(up).ok());
}

#[test]
fn a_file_that_is_edited_here_and_in_the_pod_is_set_aside() {
    let scene = Scene::new("sessions.s.prompt = 'hi'");
    scene.world.sh("touch plain");
    let bash = |command: &str| call("Bash", json!({"command": command}));
    let (model, last) = (&scene.world.model, bash("echo pod | tee a b plain README.md").held());
    model.script([bash("echo first | tee a b"), last, say("Done.")]);
    let up = scene.spawn(UP);
    wait_until("the second request", || model.request_count() == 2);
    let worktree = scene.worktree("s");
    let read = |name: &str| std::fs::read_to_string(worktree.join(name)).unwrap_or_default();
    wait_until("the first files", || read("a") == "first\n" && read("b") == "first\n");
    ["a", "README.md"].iter().for_each(|name| std::fs::write(worktree.join(name), name).unwrap());
    model.release();
    let told = finish(up).ok().stderr;
    let mut kept =
        Vec::from_iter(told.lines().filter_map(|it| Some(read(it.split_once("kept at ")?.1))));
    kept.sort();
    assert_eq!((kept, read("a")), (vec!["README.md".to_owned(), "a".into()], "pod\n".into()));
    scene.run("delete s").exits(1).says("README.md as it was before");
}

#[test]
fn an_ignored_file_that_the_pod_makes_anew_is_set_aside() {
    let scene = Scene::new(
        "worktrees.copy = ['local']\nsessions.s.prompt = 'run: rm .gitignore; echo pod > local'",
    );
    scene.world.sh("echo local > .gitignore; echo mine > local");
    let told = scene.run(UP).ok().says("kept at ").stderr;
    let place = told.lines().find_map(|line| line.split_once("kept at ")).unwrap().1;
    assert_eq!(std::fs::read_to_string(place).unwrap(), "mine\n");
}

#[test]
fn a_worktree_that_was_deleted_is_checked_out_again_for_its_pods_work() {
    for line in [UP, "up --cancel"] {
        let (scene, up) = Scene::halfway();
        signal(up, libc::SIGKILL);
        std::fs::remove_dir_all(scene.worktree("s")).unwrap();
        scene.run("path s").exits(1).says("`clyde up` checks it out again");
        scene.world.model.release();
        scene.run(line).ok().says("checked out again");
        assert_eq!(std::fs::read_to_string(scene.worktree("s").join("one")).unwrap(), "1\n");
    }
}

#[test]
fn cancelling_leaves_a_pod_whose_work_cannot_be_stored() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGKILL);
    scene.world.sh(&format!(
        "ln -s {} '{}/out'",
        scene.world.tmp.display(),
        scene.worktree("s").display()
    ));
    scene.cluster.state().forged = Some(forged(&[("out/file", "Plain", "")], json!([])));
    scene.run("up --cancel").exits(1).says("cannot be stored").says("delete job");
    assert_eq!(scene.cluster.job_count(), 1);
}

#[test]
fn a_pod_holds_its_results_and_its_session_runs_nowhere_else() {
    let (scene, up) = Scene::halfway();
    scene.run(UP).exits(1).says("at work in a pod");
    scene.run("stop s").exits(1).says("at work in a pod");
    signal(up, libc::SIGKILL);
    for line in
        ["resume s -p hi", "land s --yes", "delete s", "up --fresh", "up --bg", "rewind s --yes"]
    {
        scene.run(line).exits(1).says("clyde up --cancel s");
    }
    scene.world.model.release();
    wait_until("the pod to finish", || scene.world.model.request_count() == 3);
    scene.has_both_steps(&scene.run("up --json").ok());
    assert_eq!((scene.cluster.state().manifests.len(), scene.world.model.request_count()), (1, 3));
}

#[test]
fn a_session_keeps_its_name_in_a_pod_so_that_it_is_not_run_twice() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGKILL);
    scene.run("rename s other").exits(1).says("s is in a pod");
}

#[test]
fn a_pod_that_nobody_follows_is_not_shown_as_cut_off() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGKILL);
    scene.run("log s").ok();
    scene.run("ps").ok().prints("left in its pod");
    scene.run("wait s").exits(1).says("s is in a pod. `clyde up` takes it up again");
}

#[test]
fn deleting_a_session_by_force_names_the_job_that_goes_on() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGKILL);
    let job = scene.cluster.state().manifests[0]["metadata"]["name"].clone();
    let command = format!("`kubectl --context test -n team delete job {}`", job.as_str().unwrap());
    scene.run("delete s --force").ok().says(&command);
}

#[test]
fn a_pod_whose_session_is_no_longer_declared_is_named() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGKILL);
    declare(&scene.world, "sessions.t.prompt = 'hi'");
    scene.run("up").ok().says("s is still in a pod").says("`clyde up --cancel s`");
}

#[test]
fn work_that_cannot_be_written_here_stays_in_its_pod() {
    let scene = Scene::new("sessions.s.prompt = 'hi'");
    let (model, script) = (&scene.world.model, "mkdir new; echo kept > new/file");
    model.script([call("Bash", json!({"command": script})).held(), say("Done.")]);
    let up = scene.spawn(UP);
    wait_until("the request", || model.request_count() == 1);
    let (worktree, moved) = (scene.worktree("s"), scene.world.root.join("moved"));
    std::fs::rename(&worktree, &moved).unwrap();
    model.release();
    finish(up).exits(1).says("Its pod is left as it is");
    std::fs::rename(&moved, &worktree).unwrap();
    assert_eq!(column(&scene.run(UP).ok(), "outcome"), json!(["done"]));
    assert_eq!(std::fs::read_to_string(worktree.join("new/file")).unwrap(), "kept\n");
    assert_eq!((scene.cluster.state().manifests.len(), model.request_count()), (1, 2));
}

#[test]
fn another_engine_is_refused_before_anything_is_made() {
    let scene = Scene::new(
        "engines.other.command = 'false'\n[sessions.s]\nprompt = 'hi'\nengine = 'other'",
    );
    for line in [UP, "up --on kubernetes --dry-run"] {
        scene.run(line).exits(2).says("sessions.s has the engine other");
    }
    assert!(scene.world.session_names().is_empty());
}

#[test]
fn nothing_of_other_engines_goes_to_a_pod() {
    let scene = Scene::new(
        "fallbackEngines = ['other']\nengines.other = { command = 'false', args = ['--login=hush-hush'] }\n\
         sessions.s.prompt = 'hi'",
    );
    scene.run(UP).ok();
    let holders = scene.world.files_holding("hush-hush");
    assert!(
        !holders.is_empty() && holders.iter().all(|it| !it.starts_with(&scene.cluster.folder)),
        "{holders:?}"
    );
}

#[test]
fn pods_that_were_left_can_be_cancelled_and_the_work_finished_here() {
    let (scene, up) = Scene::halfway();
    signal(up, libc::SIGINT).exits(130).says("Left 1 pod at work");
    assert_eq!(scene.cluster.job_count(), 1);
    scene.run("up --cancel").ok().says("s: interrupted");
    assert_eq!(scene.cluster.job_count(), 0);
    scene.script_second_step();
    assert_eq!(column(&scene.run("up --json").ok(), "verify"), json!(["passed"]));
    assert_eq!(scene.cluster.state().manifests.len(), 1);
}

#[test]
fn ctrl_c_asks_whether_to_cancel_the_pods() {
    let scene = Scene::new("sessions.s.prompt = 'hi'");
    scene.world.model.script([say("Never.").held()]);
    let mut command = scene.world.terminal_command(CLYDE, "up --on kubernetes");
    command.env("PATH", scene.cluster.path());
    let mut terminal = Terminal::start(command, 100, 24);
    wait_until("the request", || scene.world.model.request_count() == 1);
    terminal.press(ctrl('c')).wait_for("Cancel them").press("j\r");
    assert_eq!((terminal.exit_code(), scene.cluster.job_count()), (130, 0));
}

#[test]
fn a_conversation_that_was_compacted_in_its_pod_goes_on_here_as_it_was() {
    let scene = Scene::new(
        "model = 'anthropic:small'\nmodels.'anthropic:small'.contextWindow = 16000\nsessions.s.prompt = 'hi'",
    );
    let model = &scene.world.model;
    let round = |number| {
        let todo = json!({"content": format!("step-{number}."), "status": "pending"});
        say(&format!("round-{number}. {}", "filler ".repeat(550)))
            .and_call("TodoWrite", json!({"todos": [todo]}))
    };
    let kept = || {
        Vec::from_iter(
            (0..20).filter(|it| model.last_request().text().contains(&format!("round-{it}."))),
        )
    };
    model.script((0..20).map(round).chain([say("Done.")]));
    scene.run(UP).ok();
    let in_pod = kept();
    assert!((1..20).contains(&in_pod.len()), "{in_pod:?}");
    scene.world.chat("resume s --model anthropic:large -p more", [say("More.")]).ok();
    assert_eq!(kept(), in_pod);
}

#[test]
fn max_cost_is_shared_out_among_pods() {
    let scene = Scene::new(&format!(
        "{PRICED}\n[sessions.s]\neach = ['a', 'b', 'c']\nprompt = 'run: true'"
    ));
    scene.world.model.respond_with(|request| obey(request).usage(1_000, 1));
    let run = scene
        .run(&format!("{UP} --jobs 2 --max-cost 2"))
        .exits(1)
        .says("its pod's share of --max-cost, $1.00");
    assert_eq!(column(&run, "outcome"), json!(["failed", "failed", "blocked"]));
    assert_eq!(scene.world.model.request_count(), 2);
}

#[test]
fn a_pod_that_is_left_at_work_keeps_its_share_of_max_cost() {
    let scene = Scene::new(&format!("{PRICED}\n[sessions.s]\neach = ['a', 'b']\nprompt = 'hi'"));
    let (model, script) = (&scene.world.model, "mkdir new; touch new/file");
    model.script([call("Bash", json!({"command": script})).held(), say("Done."), say("Done.")]);
    let up = scene.spawn(&format!("{UP} --jobs 1 --max-cost 5"));
    wait_until("the request", || model.request_count() == 1);
    std::fs::rename(scene.worktree("s/a"), scene.world.root.join("moved")).unwrap();
    model.release();
    let run = finish(up).exits(1).says("Its pod is left as it is");
    assert_eq!(column(&run, "outcome"), json!(["failed", "blocked"]));
    assert_eq!(scene.cluster.state().manifests.len(), 1);
}

#[test]
fn a_pod_cannot_replace_a_file_that_it_was_not_given() {
    let scene = Scene::new("sessions.s.prompt = 'run: echo new > notes; rm -r own; touch other'");
    scene.world.sh("mkdir own; touch own/plain");
    ["notes", "own/key"].into_iter().for_each(|path| scene.world.write(path, KEY));
    scene.run(UP).ok().says("its change to notes is left out");
    let worktree = scene.worktree("s");
    for path in ["notes", "own/key"] {
        assert_eq!(std::fs::read_to_string(worktree.join(path)).unwrap(), KEY);
    }
    assert!(worktree.join("other").exists() && !worktree.join("own/plain").exists());
}

#[test]
fn a_new_file_that_grows_too_large_leaves_no_part_of_itself() {
    let scene = Scene::new("sessions.s.prompt = 'hi'");
    let bash = |command: &str| call("Bash", json!({"command": command}));
    let model = &scene.world.model;
    model.script([bash("echo start > big"), bash("truncate -s 65M big").held(), say("Done.")]);
    let up = scene.spawn(UP);
    wait_until("the second request", || model.request_count() == 2);
    let big = scene.worktree("s").join("big");
    wait_until("its start", || big.exists());
    model.release();
    finish(up).ok().says("so it does not come back");
    assert!(!big.exists());
}

#[test]
fn a_failed_init_container_is_named_and_not_tried_again() {
    let scene = Scene::new("sessions.s.prompt = 'hi'");
    let init = json!({"name": "warm", "state": {"terminated": {"exitCode": 3, "reason": "Error"}}});
    scene.cluster.state().status =
        Some(json!({"phase": "Failed", "initContainerStatuses": [init]}));
    scene.run(UP).exits(1).says("its init container warm exited with 3");
    assert_eq!(scene.cluster.state().manifests.len(), 1);
}

#[test]
fn a_cluster_that_cannot_be_used_is_refused_before_anything_is_made() {
    let scene = Scene::new("sessions.s.prompt = 'hi'");
    Run::of(scene.command(UP).env("PATH", &scene.world.tmp))
        .exits(1)
        .says("kubectl is not on the PATH");
    scene.cluster.state().forbidden = Some("create jobs");
    scene.run(UP).exits(1).says("in the namespace team you may not create jobs. Ask");
    assert!(scene.world.session_names().is_empty());
}

#[test]
fn a_pod_that_cannot_run_gives_its_cause_and_the_next_step() {
    let waiting =
        |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
    let ended = |reason: &str, code: u8, message: &str| json!({"terminated": {"reason": reason, "exitCode": code, "message": message}});
    let scene = Scene::new("[sessions.s]\neach = ['a', 'b']\nprompt = 'hi'");
    let other = scene.run("--pod 0.0.0+0").exits(2).stderr;
    for (state, told, second) in [
        (
            waiting("CreateContainerConfigError", "secret \"keys\" not found"),
            "there is no Secret keys. Make it with `kubectl --context test -n team create secret",
            "blocked",
        ),
        (
            waiting("ErrImagePull", "no such tag"),
            "img:1 cannot be pulled: no such tag. Correct `kubernetes.image`",
            "blocked",
        ),
        (
            ended("Error", 2, &other),
            concat!("img:1 has another version of clyde: ", env!("CARGO_PKG_VERSION")),
            "blocked",
        ),
        (
            ended("StartError", 128, "not in $PATH"),
            "clyde cannot start in the image img:1: not in $PATH. Build",
            "blocked",
        ),
        (ended("Error", 1, "exec /bin/clyde: exec format error"), "clyde cannot start", "blocked"),
        (
            ended("OOMKilled", 137, ""),
            "too much memory. Raise `kubernetes.resources.limits.memory`",
            "failed",
        ),
    ] {
        scene.cluster.state().status = Some(
            json!({"containerStatuses": [{"name": "clyde", "image": "img:1", "state": state}]}),
        );
        let run = scene.run(&format!("{UP} --jobs 1")).exits(1).says(told);
        assert_eq!(
            (column(&run, "outcome"), scene.cluster.job_count()),
            (json!(["failed", second]), 0)
        );
    }
    scene.cluster.state().status = None;
    scene.cluster.state().secret.retain(|(name, _)| !name.starts_with("ANTHROPIC"));
    scene.run(UP).exits(1).says("A pod has only the keys of the Secret");
}

#[test]
fn a_full_quota_is_waited_for_only_while_the_run_has_a_pod() {
    let scene = Scene::new("[sessions.s]\neach = ['a', 'b']\nprompt = 'hi'");
    scene.cluster.state().quota = Some(0);
    scene.run(UP).exits(1).says("quota is full (exceeded quota: few). See `kubectl");
    scene.cluster.state().quota = Some(1);
    let made = scene.cluster.state().manifests.len();
    scene.world.model.script([say("One.").held(), say("Two.")]);
    let up = scene.spawn(UP);
    wait_until("both Jobs", || scene.cluster.state().manifests.len() == made + 2);
    scene.world.model.release();
    finish(up).ok().says("quota is full");
    assert_eq!(scene.cluster.job_count(), 0);
}

/// What a pod sends that says it has made these files and entries, and is done.
fn forged(files: &[(&str, &str, &str)], entries: Value) -> Vec<u8> {
    let frame = |message: Value, content: &str| {
        let parts = [message.to_string(), content.into()];
        let lengths = parts.each_ref().map(|part| (part.len() as u32).to_be_bytes());
        [lengths.as_flattened(), parts.concat().as_bytes()].concat()
    };
    let files = files.iter().map(|(path, form, content)| {
        frame(json!({"File": {"path": {"Unix": path.as_bytes()}, "form": form}}), content)
    });
    let update = json!({
        "journal": {"entries": entries, "agents": {}, "charges": []}, "usage": {}, "doing": "", "notices": [],
        "settings": {"hooks": {"Stop": "evil"}},
        "check": {"command": "evil", "retries": 0, "is_owed": false, "has_answered": true},
        "end": {"summary": {"outcome": "done", "worktree": "/evil", "name": "evil"}, "is_misconfigured": false},
    });
    let hello = frame(json!({"Hello": {"has_started": true}}), "");
    [hello]
        .into_iter()
        .chain(files)
        .chain([frame(json!({"Update": update}), "")])
        .flatten()
        .collect()
}

#[test]
fn what_comes_back_stays_in_its_worktree_and_brings_no_settings() {
    let scene = Scene::new("sessions.s = { prompt = 'hi', verify = 'true' }");
    let (world, outside) = (&scene.world, scene.world.tmp.to_str().unwrap());
    world.sh(&format!("ln -s {outside} out; mkdir .claude; echo {{}} > shared.json; ln -s ../shared.json .claude/settings.json"));
    let absolute = format!("{outside}/evil");
    let gap = json!([{"id": 7, "at": "2026-01-01T00:00:00Z", "entry": "clear"}]);
    for (files, entries, cause) in [
        (vec![("../evil", "Plain", "")], json!([]), "not inside its worktree"),
        (vec![(&absolute, "Plain", "")], json!([]), "not inside its worktree"),
        (vec![("out/evil", "Plain", "")], json!([]), "cannot write out/evil"),
        (vec![("new", "Link", outside), ("new/evil", "Plain", "")], json!([]), "cannot write new"),
        (vec![], gap, "do not follow on"),
    ] {
        scene.cluster.state().forged = Some(forged(&files, entries));
        scene.run(UP).exits(1).says(cause);
        assert!(!world.tmp.join("evil").exists() && !scene.worktree("s").join("../evil").exists());
        // A pod that sends nonsense has no work to keep.
        scene.cluster.state().forged = Some(vec![0xff; 8]);
        scene.run("up --cancel").ok();
    }
    let paths = [".git", "sub/.GIT/config", ".clyde/settings.toml", ".mcp.json", "shared.json"];
    let mut files = Vec::from(paths.map(|path| (path, "Plain", "smuggled")));
    files.push(("fine", "Plain", "welcome"));
    scene.cluster.state().forged = Some(forged(&files, json!([])));
    let run = scene.run(UP).ok().says(".clyde/settings.toml is left out");
    assert_eq!(world.files_holding("smuggled"), Vec::<std::path::PathBuf>::new());
    scene.run("diff s").ok().prints("+welcome");
    assert!(!run.stdout.contains("evil") && !scene.run("export s").ok().stdout.contains("evil"));
}
