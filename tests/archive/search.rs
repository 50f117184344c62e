//! `search`.

use clyde::internals::store::Store;
use proptest::prelude::*;
use serde_json::json;

use super::{names, stock, store};
use crate::store::{fork, new, reply, user};
use crate::support::{World, call, say, seeded};

#[test]
fn words_are_found_in_any_case_accent_form_or_script() {
    let world = World::plain();
    stock(&world, "login", vec![user("The Café's token refreshes fail in auth_handler.rs")]);
    stock(&world, "tokyo", vec![reply("東京の天気は晴れです, and a fail token")]);
    let found = |words: &str| names(world.run(&format!("search --json {words}")));
    for words in [
        "CAFE",
        "--cafe",
        "-handler --all",
        "refreshing",
        "auth_handler.rs",
        "handl",
        "ref*",
        "'Cä* h*'",
        "auth_h*",
        "fail café",
        "'\"token refreshes\"'",
    ] {
        assert_eq!(found(words), ["login"], "{words}");
    }
    assert_eq!(found("天気"), ["tokyo"]);
    assert_eq!(found("token fail"), ["tokyo", "login"]);
    assert_eq!(found("token --limit 1"), ["tokyo"]);
    assert!(found("token OR missing").is_empty() && found("気天").is_empty());
    world.run("search refreshing cafe").ok().prints("[Café]'s token [refreshes]");
    world.run("search 天気").ok().prints("東京の[天気]は");
}

#[test]
fn tool_calls_and_their_output_are_found_and_cannot_command_the_terminal() {
    let world = World::plain();
    world.write("server.log", "\x1b]0;title\x07 connect ECONNREFUSED");
    world
        .chat("start debug -p look", [call("Read", json!({"file_path": "server.log"})), say("ok")])
        .ok();
    world.run("search server.log").ok().prints("debug");
    assert!(
        !world.run("search econnrefused").ok().prints("[ECONNREFUSED]").stdout.contains('\x1b')
    );
}

#[test]
fn a_session_is_found_by_exactly_what_its_conversation_holds() {
    let world = World::plain();
    let store = store(&world);
    let mut parent = store.create(new(&world.project, "parent")).unwrap();
    let shared = parent.append(vec![user("inherited")]).unwrap();
    fork(&store, parent.session(), "child").append(vec![user("own")]).unwrap();
    parent.append(vec![user("rewound")]).unwrap();
    parent.move_head(Some(shared)).unwrap();
    parent.append(vec![user("later")]).unwrap();
    store.create(new("/elsewhere".as_ref(), "far")).unwrap().append(vec![user("later")]).unwrap();

    let found = |words: &str| names(world.run(&format!("search --json {words}")));
    assert_eq!(found("inherited"), ["parent"]);
    assert_eq!(found("own"), ["child"]);
    assert_eq!(found("later"), ["parent"]);
    assert_eq!(found("later --all"), ["far", "parent"]);
    assert!(found("rewound").is_empty());

    parent.move_head(None).unwrap();
    fork(&store, &store.require(&world.project, "child").unwrap(), "grandchild");
    assert_eq!(found("inherited"), ["child"]);
}

#[test]
fn an_excerpt_of_a_long_message_shows_the_match_in_any_form() {
    let world = World::plain();
    let filler = "Retryable filler. ".repeat(300);
    stock(&world, "long", vec![reply(&format!("{filler}It RETRIES at the École. {filler}"))]);
    for (words, shown) in [("retry", "[RETRIES]"), ("ecole", "[École]"), ("é*", "[École]")] {
        world.run(&format!("search {words}")).ok().prints(shown);
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn any_text_is_a_query_that_finds_itself(
        pieces in prop::collection::vec("AND|OR|NOT|NEAR\\(|text:|[\"*^(){}:+,'\\\\\0 -]|[a-zé語]{1,3}", 0..9),
    ) {
        let typed = pieces.concat();
        let store = Store::in_memory().unwrap();
        store.create(new("/p".as_ref(), "s")).unwrap().append(vec![user(&typed)]).unwrap();
        let found = store.search(&typed, None, 9).unwrap();
        prop_assert_eq!(found.len(), usize::from(typed.contains(char::is_alphanumeric)));
    }
}
