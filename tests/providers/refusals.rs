//! A server that refuses one part of a conversation each time, however it says so.

use super::*;
use crate::support::{Request, call, say};

const BAD: &str = "forbidden words";

/// A session that has had a reply, whose model reads the file that the user's last word names.
fn refusing(protocol: Protocol, refusal: Reply, is_refused: fn(&Request) -> bool) -> World {
    let world = world_with(json!({"maxRetries": 1}));
    world.write("bad.txt", BAD);
    world.write("bad.png", png(4, 4));
    let line = format!("start a --model {}:m -p first", name_of(protocol));
    world.chat(&line, [say("Ready.")]).ok();
    refuse(&world, refusal, is_refused);
    world
}

fn refuse(world: &World, refusal: Reply, is_refused: fn(&Request) -> bool) {
    let answer = move |request: &Request| match request.text().rsplit_once("Read ") {
        _ if is_refused(request) => refusal.clone(),
        Some((_, file)) if file.len() == "bad.txt".len() => {
            call("Read", json!({"file_path": file}))
        }
        _ => say("Fine."),
    };
    world.model.respond_with(answer.clone());
    world.model.respond_to_side_with(answer);
}

fn filter() -> Reply {
    Reply::http_error(400, "Content Exists Risk")
}

fn has_bad_words(request: &Request) -> bool {
    request.text().contains(BAD)
}

/// Neither a resume nor a compaction meets the refusal again.
fn assert_freed(world: &World) {
    assert!(world.model.side_requests().is_empty(), "the innocent part was compacted");
    for message in ["more", "/compact", "more"] {
        let run = world.run(&format!("resume a -p {message}")).ok();
        assert!(!run.stderr.contains("retry") && !run.stderr.contains("HTTP"), "{}", run.stderr);
    }
}

#[test]
fn a_result_that_is_refused_becomes_a_note() {
    let firewall = Reply::raw_error(403, "<html>Blocked</html>");
    for refusal in [filter(), firewall, Reply::http_error(500, "Fehler").header("retry-after", "0")]
    {
        let world = refusing(Protocol::Chat, refusal, has_bad_words);
        world.run("resume a -p 'Read bad.txt'").ok().says("leaving out the new results");
        assert!(world.model.last_request().last_result().contains("the provider refused it"));
        assert_freed(&world);
    }
}

#[test]
fn lines_of_a_refused_result_do_not_count_as_read() {
    let world = refusing(Protocol::Chat, filter(), has_bad_words);
    world.write("bad.txt", format!("{}{BAD}", "a harmless line\n".repeat(50)));
    world.run("resume a -p 'Read bad.txt'").ok().says("leaving out the new results");
    let harmless = call("Read", json!({"file_path": "bad.txt", "limit": 50}));
    world.chat("resume a -p again", [harmless, say("Fine.")]).ok();
    assert!(world.model.last_request().last_result().contains("50:a harmless line"));
}

#[test]
fn an_attached_file_that_is_refused_is_left_out_and_its_message_stays() {
    let world = refusing(Protocol::Anthropic, filter(), has_bad_words);
    world.run("resume a -p 'explain @bad.txt'").ok().says("results and attachments");
    assert!(world.model.last_request().text().contains("explain @bad.txt"));
    assert_freed(&world);
}

#[test]
fn a_message_that_was_refused_is_left_out_once_another_follows_even_if_it_was_the_first() {
    let fresh = world_with(json!({}));
    refuse(&fresh, filter(), has_bad_words);
    for (world, verb) in
        [(refusing(Protocol::Chat, filter(), has_bad_words), "resume"), (fresh, "start")]
    {
        world.run(&format!("{verb} a -p '{BAD}'")).exits(1).says("Content Exists Risk");
        world.run("resume a -p 'never mind'").ok().says("your earlier messages that got no answer");
        assert!(world.model.last_request().text().contains("never mind"));
        assert_freed(&world);
    }
}

#[test]
fn an_old_result_that_is_now_refused_is_compacted_without_being_quoted() {
    let world = refusing(Protocol::Chat, filter(), |_| false);
    world.run("resume a -p 'Read bad.txt'").ok();
    refuse(&world, filter(), has_bad_words);
    world.run("resume a -p more").ok().says("without the tools' results").prints("Fine.");
}

#[test]
fn a_result_that_only_overflows_is_kept_and_the_older_part_is_compacted() {
    let world = world_with(json!({}));
    world.chat("start a -p first", [say(&"word ".repeat(12_000))]).ok();
    world.write("big.txt", "pelican\n".repeat(20));
    refuse(&world, filter(), |it| it.size > 60_000 && it.text().contains("pelican"));
    world.run("resume a -p 'Read big.txt'").ok().says("Compacted");
    assert!(world.model.last_request().text().contains("pelican"));
}

#[test]
fn an_image_is_left_out_however_it_is_refused() {
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "image_odd"}}});
    for (protocol, refusal) in [
        (Protocol::Ollama, Reply::http_error(500, "Fehler 17").header("retry-after", "0")),
        (Protocol::Responses, events([failed])),
        (Protocol::Chat, events([json!({"error": {"message": "Fehler 17"}})])),
        (Protocol::Chat, Reply::http_error(404, "No endpoints of this model take pictures")),
        (Protocol::Gemini, say("")),
    ] {
        let world = refusing(protocol, refusal, |request| !request.images().is_empty());
        world.run("resume a -p 'Read bad.png'").ok().says("leaving out the new images");
        assert_freed(&world);
    }
}

#[test]
fn a_server_that_is_busy_or_down_is_no_reason_to_give_anything_up() {
    let at_once = |status| Reply::http_error(status, "Fehler 17").header("retry-after", "0");
    let down = |request: &Request| has_bad_words(request) || request.is_probe();
    for status in [429, 503, 500] {
        let is_refused: fn(&Request) -> bool = if status == 500 { down } else { has_bad_words };
        let world = refusing(Protocol::Chat, at_once(status), is_refused);
        world.run("resume a -p 'Read bad.txt'").exits(1).says("is unavailable");
        assert_eq!(world.model.request_count(), 3, "{status}");
    }
}

#[test]
fn a_summary_that_is_refused_whatever_it_leaves_out_points_to_rewind() {
    let world = refusing(Protocol::Chat, filter(), |_| false);
    world.run("resume a -p second").ok();
    refuse(&world, filter(), |request| request.text().contains("Ready."));
    world.run("resume a -p /compact").exits(1).says("cannot compact").says("/rewind");
}
