//! Waiting for another program that holds the store.

use std::cell::RefCell;
use std::sync::OnceLock;
use std::time::Duration;

pub const WAITING: &str = "Waiting for the session store, which another program holds";

/// The longest that a writer who is kept waiting sleeps between tries.
pub const LONGEST_SLEEP: Duration = Duration::from_millis(10);
/// How long it waits in all.
pub const PATIENCE: Duration = Duration::from_secs(5 * 60);
/// About a second. Shorter waits are usual, and an interrupt must not make their writes fail.
const QUIET_TRIES: i32 = 100;

type WaitObserver = Box<dyn Fn(bool) -> bool>;

thread_local!(static OBSERVER: RefCell<Option<WaitObserver>> = const { RefCell::new(None) });
static UNOBSERVED: OnceLock<fn(&str)> = OnceLock::new();

/// `observer` is called throughout a long wait of this thread's, with true the first time, and
/// returns whether to go on waiting.
pub fn observe_waits(observer: impl Fn(bool) -> bool + 'static) {
    OBSERVER.set(Some(Box::new(observer)));
}

/// Sets how a thread with no observer says that it waits.
pub fn announce_waits_with(say: fn(&str)) {
    let _ = UNOBSERVED.set(say);
}

/// Sleeps before another try at a lock, and returns whether to make one.
pub fn wait(tries: i32) -> bool {
    sleep(LONGEST_SLEEP.min(Duration::from_micros(100 << tries.clamp(0, 7))));
    let is_wanted = OBSERVER.with_borrow(|observer| match observer {
        Some(observer) => tries < QUIET_TRIES || observer(tries == QUIET_TRIES),
        None => {
            UNOBSERVED.get().filter(|_| tries == QUIET_TRIES).inspect(|say| say(WAITING));
            true
        }
    });
    is_wanted && LONGEST_SLEEP * tries.unsigned_abs() < PATIENCE
}

#[expect(clippy::disallowed_methods, reason = "no front end writes to the store on its own thread")]
pub fn sleep(time: Duration) {
    std::thread::sleep(time);
}
