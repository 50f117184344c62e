//! Waiting for another program that holds the store.

use std::cell::{Cell, RefCell};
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
// While this is set the thread waits for no lock, and it holds whether one was in the way.
thread_local!(static HAS_GIVEN_UP: Cell<Option<bool>> = const { Cell::new(None) });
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

/// Passes on that another process waits on this thread's behalf.
pub fn pass_on_wait(text: &str) {
    OBSERVER
        .with_borrow(|observer| observer.as_ref().map(|it| it(true)))
        .map_or_else(|| announce_wait(text), drop);
}

pub fn announce_wait(text: &str) {
    UNOBSERVED.get().inspect(|say| say(text));
}

/// `None` if `work` found the store held, which makes its write fail at once.
pub fn without_waiting<T>(work: impl FnOnce() -> T) -> Option<T> {
    HAS_GIVEN_UP.set(Some(false));
    let done = work();
    (HAS_GIVEN_UP.take() == Some(false)).then_some(done)
}

pub fn has_given_up() -> bool {
    HAS_GIVEN_UP.get() == Some(true)
}

/// Sleeps before another try at a lock, and returns whether to make one.
pub fn wait(tries: i32) -> bool {
    if HAS_GIVEN_UP.get().is_some() {
        HAS_GIVEN_UP.set(Some(true));
        return false;
    }
    sleep(LONGEST_SLEEP.min(Duration::from_micros(100 << tries.clamp(0, 7))));
    let is_wanted = OBSERVER.with_borrow(|observer| match observer {
        Some(observer) => tries < QUIET_TRIES || observer(tries == QUIET_TRIES),
        None => {
            if tries == QUIET_TRIES {
                announce_wait(WAITING);
            }
            true
        }
    });
    is_wanted && LONGEST_SLEEP * tries.unsigned_abs() < PATIENCE
}

#[expect(clippy::disallowed_methods, reason = "no front end writes to the store on its own thread")]
pub fn sleep(time: Duration) {
    std::thread::sleep(time);
}
