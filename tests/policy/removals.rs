//! `rm` asks in `allIn` only for what could not be had back.

use clyde::internals::spec::Mode;

use super::Desk;
use super::decisions::check;

const FILES: &str = "
    printf '%s\n' build/ node_modules/ __pycache__/ odd/ '*.db' '*.log' /tool > .gitignore
    mkdir -p build node_modules/a src/__pycache__ odd data mixed nested/.git
    touch build/o node_modules/a/b.js src/__pycache__/a.pyc odd/CACHEDIR.TAG odd/x data/app.db \
        mixed/a.txt mixed/b.db run.log nested/.git/HEAD ../extra/a.txt ../tmp/x
    cp /bin/true tool
    truncate -s 65M huge.bin
    head -c 600000 /dev/zero > clean/large.txt
";

const TABLE: &str = r#"
??nyny $ rm -rf src
??nyny $ rm -f a.txt missing.txt
??nyny $ rm -rf build node_modules odd && rm run.log tool
??nyny $ rm -f node_modules/a/b.js
??nyny $ rm -rf links/away
??nyny $ rm -f "$TMPDIR/x"; rm -rf /tmp/clyde-scratch-folder
??nyny $ d=$(mktemp -d); rm -rf "$d"
??nyny $ find . -name '*.pyc' -delete
??nyny $ find . -name __pycache__ -type d -exec rm -rf {} +
??nyny $ find mixed -name '*.txt' | xargs rm -f
??nyny $ find . \( -name '*.pyc' -o -name '*.log' \) -delete
??nyny $ find . -type d -empty -delete
??nyny $ a=$(mktemp -d -t a.XXXX); b=$(mktemp -d /tmp/b.XXXX); rm -rf "$a" "$b"
??nyny $ sqlite3 "$TMPDIR/x" 'drop table users'
??n?ny $ sqlite3 data/app.db 'drop table users'
??n?ny $ find . \( -name '*.pyc' -o -size 0 \) -delete
??n?ny $ find . ! -type d -delete
??n?ny $ rm -rf data
??n?ny $ rm data/app.db
??n?ny $ unlink data/app.db
??n?ny $ rm -r mixed
??n?ny $ rm -rf nested
??n?ny $ rm -f huge.bin
??n?ny $ cd data && rm -f *
??n?ny $ find . -name '*.db' -delete
??n?ny $ find . -name data -exec rm -rf {} +
??n?ny $ rm -rf "$TMPDIR"
??n?ny $ rm -rf "$TMPDIR"/*
given dir ../extra
??n?ny $ rm -f ../extra/a.txt
given checkpoints 1
??nyny $ rm -rf docs
??n?ny $ rm -rf clean
given checkpoints 0
??n?ny $ rm -rf docs
??nyny $ rm -rf build
"#;

fn desk() -> Desk {
    let desk = Desk::new();
    desk.world.sh(FILES);
    desk
}

#[test]
fn a_removal_is_a_major_move_only_if_no_checkpoint_or_build_can_undo_it() {
    check(&desk(), TABLE);
}

#[test]
fn the_prompt_names_what_would_be_lost() {
    let desk = desk();
    let reason = desk.decide(&desk.policy(""), Mode::AllIn, "$ rm -r mixed").reason;
    assert_eq!(reason, "`rm -r mixed` removes mixed/b.db, which no checkpoint holds");
}
