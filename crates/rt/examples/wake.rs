//! Prints what a parallel call costs when there is no work in it.
//!
//! `cargo run --release -p hotloop-rt --example wake`

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hotloop_rt::{pool, threads};

/// The median time of `call` in nanoseconds, over batches with a `pause` before each.
fn median(batch: u32, pause: Duration, call: impl Fn()) -> u128 {
    let time_a_batch = |_| {
        std::thread::sleep(pause);
        let start = Instant::now();
        (0..batch).for_each(|_| call());
        (start.elapsed() / batch).as_nanos()
    };
    let mut times: Vec<u128> = (0..101).map(time_a_batch).collect();
    times.sort_unstable();
    times[times.len() / 2]
}

/// The time for one word to go to another core and back. On a virtual machine it depends on which
/// cores the host has lent, and can change threefold from one run to the next.
fn round_trip() -> u128 {
    const STOP: usize = usize::MAX;
    let turn = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while let seen @ ..STOP = turn.load(Relaxed) {
                if seen == 1 {
                    turn.store(0, Relaxed);
                }
                spin_loop();
            }
        });
        let took = median(2000, Duration::ZERO, || {
            turn.store(1, Relaxed);
            while turn.load(Relaxed) == 1 {
                spin_loop();
            }
        });
        turn.store(STOP, Relaxed);
        took
    })
}

fn main() {
    let threads = threads::get();
    let empty = || pool::run(threads, threads, &|task| _ = black_box(task), &mut || {});
    // The caller can finish an empty call before a worker arrives. Here each task waits for the
    // others to start, so that every thread takes part, as in OpenMP's `parallel for`.
    let attended = || {
        let arrived = AtomicUsize::new(0);
        let meet = |_| {
            arrived.fetch_add(1, Relaxed);
            while arrived.load(Relaxed) < threads.min(pool::workers() + 1) {
                spin_loop();
            }
        };
        pool::run(threads, threads, &meet, &mut || {});
    };
    let nap = Duration::from_millis(2);
    println!("{threads} threads, ns per call");
    println!("spinning pool, empty call:          {}", median(2000, Duration::ZERO, empty));
    println!("spinning pool, every thread joins:  {}", median(2000, Duration::ZERO, attended));
    if std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1) {
        println!("a word to another core and back:    {}", round_trip());
    }
    println!("sleeping pool, empty call:          {}", median(1, nap, empty));
    println!("sleeping pool, every thread joins:  {}", median(1, nap, attended));
}
