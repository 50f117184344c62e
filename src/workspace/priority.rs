//! A snapshot that nobody waits for yet gives the processors to a search, which the model does wait for.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// A search that takes longer than this shares the processors after all.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

struct Demands {
    searches: usize,
    /// How many calls are waiting for a snapshot.
    waiters: usize,
    pause_until: Option<Instant>,
}

static DEMANDS: Mutex<Demands> = Mutex::new(Demands { searches: 0, waiters: 0, pause_until: None });
static CHANGED: Condvar = Condvar::new();
/// Snapshots have threads of their own, so that no other work queues behind one or pauses with it.
static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();

/// Marks a search or a snapshot as awaited, until it is dropped.
pub struct Priority {
    is_search: bool,
}

impl Priority {
    pub fn for_search() -> Self {
        let mut demands = DEMANDS.lock();
        demands.searches += 1;
        demands.pause_until.get_or_insert_with(|| Instant::now() + LONGEST_PAUSE);
        Self { is_search: true }
    }

    pub fn for_snapshot() -> Self {
        DEMANDS.lock().waiters += 1;
        CHANGED.notify_all();
        Self { is_search: false }
    }
}

impl Drop for Priority {
    fn drop(&mut self) {
        let mut demands = DEMANDS.lock();
        if self.is_search {
            demands.searches -= 1
        } else {
            demands.waiters -= 1
        }
        if demands.searches == 0 {
            demands.pause_until = None;
            CHANGED.notify_all();
        }
    }
}

pub(super) fn as_snapshot<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match POOL.get_or_init(|| ThreadPoolBuilder::new().build().ok()) {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// This is called between small pieces of work, and pauses only a snapshot's threads.
pub(super) fn give_way() {
    if POOL.get().and_then(|pool| pool.as_ref()?.current_thread_index()).is_none() {
        return;
    }
    let mut demands = DEMANDS.lock();
    while let Some(until) = demands.pause_until.filter(|_| demands.waiters == 0) {
        if CHANGED.wait_until(&mut demands, until).timed_out() {
            return;
        }
    }
}
