//! Notices that other programs want the cores, so that loops which nobody asked to share leave them be.
//!
//! A thread that shares a loop works for all of its time. If the system gives it much less CPU time
//! than that, there are more busy threads than cores, and one more only adds switches and waiting.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::schedule::now;
use crate::system::thread::cpu_time;

/// A verdict rests on this many nanoseconds of shared loops, which span several of the system's slices.
const WINDOW: u64 = 12_000_000;
/// The cores are crowded if the calling threads got less than this share of their time.
const FAIR_SHARE: f64 = 0.75;
/// The nanoseconds before threads are tried again.
const PAUSE: u64 = 600_000_000;

static ELAPSED: AtomicU64 = AtomicU64::new(0);
static WORKED: AtomicU64 = AtomicU64::new(0);
static PAUSED_UNTIL: AtomicU64 = AtomicU64::new(0);

pub(crate) fn is_crowded() -> bool {
    now() < PAUSED_UNTIL.load(Relaxed)
}

/// Runs a loop that is shared, and takes its times into account. Racing threads may lose a sample.
pub(crate) fn watch<R>(share: impl FnOnce() -> R) -> R {
    let (began, worked_before) = (now(), cpu_time());
    let outcome = share();
    let (worked, ended) = (cpu_time().saturating_sub(worked_before), now());
    let worked = WORKED.fetch_add(worked, Relaxed) + worked;
    let elapsed = ELAPSED.fetch_add(ended - began, Relaxed) + (ended - began);
    if elapsed >= WINDOW {
        WORKED.store(0, Relaxed);
        ELAPSED.store(0, Relaxed);
        if (worked as f64) < FAIR_SHARE * elapsed as f64 {
            PAUSED_UNTIL.store(ended + PAUSE, Relaxed);
        }
    }
    outcome
}
