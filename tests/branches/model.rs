//! Random edits, commands, forks and rewinds, compared with a model that copies everything.

use std::path::PathBuf;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{Tree, bash, messages, tree, turn, worktree_on, write};
use crate::support::{World, say, seeded};

#[derive(Clone, Debug)]
enum Action {
    /// A write, a command and another write, each of which may be left out.
    Turn(Option<&'static str>, Option<String>, Option<&'static str>),
    Rewind(Index, &'static str),
    Undo,
    Fork,
    Switch(Index),
}

fn action() -> impl Strategy<Value = Action> {
    let path = || select(&["a", "b", "d", "d/a", "d/e/a", "README.md"][..]);
    let commands = [
        "echo more >> FROM",
        "rm -rf FROM",
        "mv FROM TO",
        "cp -R FROM TO",
        "chmod +x FROM",
        "mkdir -p FROM",
        "rm -rf FROM; ln -s nowhere FROM",
    ];
    let command = (select(commands.to_vec()), path(), path())
        .prop_map(|(command, from, to)| command.replace("FROM", from).replace("TO", to));
    let maybe_path = || proptest::option::of(path());
    let scope = select(&["", "", "--files", "--conversation"][..]);
    prop_oneof![
        6 => (maybe_path(), proptest::option::weighted(0.8, command), maybe_path())
            .prop_map(|(first, command, last)| Action::Turn(first, command, last)),
        4 => (any::<Index>(), scope).prop_map(|(message, scope)| Action::Rewind(message, scope)),
        2 => Just(Action::Undo),
        1 => Just(Action::Fork),
        1 => any::<Index>().prop_map(Action::Switch),
    ]
}

/// Each message, with the files as they were before it. Those of an inherited one are not modelled.
type Conversation = Vec<(String, Option<Tree>)>;

#[derive(Clone)]
struct Session {
    name: String,
    folder: PathBuf,
    files: Tree,
    conversation: Conversation,
    undo: Vec<WayBack>,
    redo: Vec<WayBack>,
}

type WayBack = (Option<Conversation>, Option<Tree>);

impl Session {
    fn go_to(&mut self, conversation: Option<Conversation>, files: Option<Tree>) -> WayBack {
        (
            conversation.map(|then| std::mem::replace(&mut self.conversation, then)),
            files.map(|then| std::mem::replace(&mut self.files, then)),
        )
    }
}

fn play(actions: Vec<Action>) {
    let world = World::new();
    turn(&world, "s", "hello", []);
    let files = tree(&world.project);
    let conversation = vec![("hello".into(), Some(files.clone()))];
    let first = Session {
        name: "s".into(),
        folder: world.project.clone(),
        files,
        conversation,
        undo: Vec::new(),
        redo: Vec::new(),
    };
    let (mut sessions, mut current) = (vec![first], 0);
    for (step, action) in actions.into_iter().enumerate() {
        let (session, said) = (&mut sessions[current], format!("message {step}"));
        let name = session.name.clone();
        match action {
            Action::Turn(first, command, last) => {
                let edit =
                    |path: Option<&str>, n| path.map(|path| write(path, &format!("{step}.{n}\n")));
                let calls = [
                    edit(first, 1),
                    command.as_deref().map(bash),
                    edit(last, 2),
                    Some(say("Done.")),
                ];
                world.chat(&format!("resume {name} -p '{said}'"), calls.into_iter().flatten()).ok();
                let before = std::mem::replace(&mut session.files, tree(&session.folder));
                session.conversation.push((said, Some(before)));
            }
            Action::Rewind(message, scope) if !session.conversation.is_empty() => {
                let index = message.index(session.conversation.len());
                let files = session.conversation[index].1.clone();
                let scope = if files.is_some() { scope } else { "--conversation" };
                world.run(&format!("rewind {name} --to {} {scope} --yes", index + 1)).ok();
                let conversation =
                    (scope != "--files").then(|| session.conversation[..index].to_vec());
                let back = session.go_to(conversation, files.filter(|_| scope != "--conversation"));
                session.undo.push(back);
                session.redo.clear();
            }
            Action::Rewind(..) => drop(world.run(&format!("rewind {name} --yes")).exits(1)),
            Action::Undo => {
                let undone = world.run(&format!("rewind {name} --undo --yes"));
                undone.exits(i32::from(session.undo.is_empty() && session.redo.is_empty()));
                if let Some((conversation, files)) = session.undo.pop() {
                    let back = session.go_to(conversation, files);
                    session.redo.push(back);
                } else if let Some((conversation, files)) = session.redo.pop() {
                    let back = session.go_to(conversation, files);
                    session.undo.push(back);
                }
            }
            Action::Fork => {
                let mut fork = Session {
                    name: format!("f{step}"),
                    undo: Vec::new(),
                    redo: Vec::new(),
                    ..session.clone()
                };
                world
                    .chat(
                        &format!("fork {name} {} --worktree -p '{said}'", fork.name),
                        [say("Done.")],
                    )
                    .ok();
                fork.folder = worktree_on(&world, &format!("clyde/{}", fork.name));
                fork.conversation.iter_mut().for_each(|(_, files)| *files = None);
                fork.conversation.push((said, Some(fork.files.clone())));
                current = sessions.len();
                sessions.push(fork);
            }
            Action::Switch(session) => current = session.index(sessions.len()),
        }
        for session in &sessions {
            assert_eq!(tree(&session.folder), session.files, "{} after step {step}", session.name);
        }
    }
    for Session { name, conversation, .. } in sessions {
        let expected: Vec<_> = conversation.into_iter().map(|(said, _)| said).collect();
        assert_eq!(messages(&world, &name), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 10, ..seeded(8) })]

    #[test]
    fn files_and_conversation_follow_a_simple_model(actions in prop::collection::vec(action(), 8..20)) {
        play(actions);
    }
}
