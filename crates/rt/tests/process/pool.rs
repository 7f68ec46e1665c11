//! What a caller of the pool can count on.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::HashSet;
use std::hint::black_box;
use std::panic::{catch_unwind, panic_any};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use hotloop_rt::{pool, settings, threads, warnings};

use crate::support::*;

struct CountingAllocator(AtomicUsize);

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATIONS: CountingAllocator = CountingAllocator(AtomicUsize::new(0));

/// Makes a call, checks that each task ran once, and returns how many threads took part.
fn checked_call(tasks: usize, threads: usize, inside: impl Fn() + Sync) -> usize {
    let ran = Mutex::new(Vec::new());
    run(tasks, threads, |task| {
        inside();
        ran.lock().unwrap().push((task, thread_id()));
    });
    let (mut done, ids): (Vec<_>, HashSet<_>) = ran.into_inner().unwrap().into_iter().unzip();
    done.sort_unstable();
    assert_eq!(done, Vec::from_iter(0..tasks));
    ids.len()
}

#[test]
fn threads_start_only_when_a_call_needs_them() {
    isolated(&[], || {
        for (tasks, threads) in [(0, 8), (1, 8), (8, 1), (8, 0)] {
            checked_call(tasks, threads, || {});
        }
        assert!(worker_ids().is_empty() && !pool::is_hot());
        checked_call(3, usize::MAX, || {});
        assert_eq!(worker_ids().len(), 2);
        threads::set(7);
        on_every_thread(threads::get(), || {});
        assert_eq!((worker_ids().len(), pool::workers()), (6, 6));
    });
}

#[test]
fn each_task_runs_once_within_the_thread_limit() {
    isolated(&[], || {
        for round in 0..2000 {
            let threads = 1 + round % 5;
            assert!(checked_call(round % 37, threads, || {}) <= threads);
        }
        assert_eq!(checked_call(50, 2, || thread::sleep(Duration::from_millis(1))), 2);
    });
}

#[test]
fn a_stuck_task_leaves_the_rest_of_its_share_to_others() {
    isolated(&[], || {
        for stuck in [0, 50] {
            let done = AtomicUsize::new(0);
            run(100, 2, |task| {
                wait_until(|| task != stuck || done.load(Relaxed) == 99);
                done.fetch_add(1, Relaxed);
            });
        }
    });
}

#[test]
fn repeated_calls_give_each_thread_the_same_share() {
    isolated(&[], || {
        let first = on_every_thread(4, thread_id);
        assert_eq!(first[0], thread_id());
        (0..20).for_each(|_| assert_eq!(on_every_thread(4, thread_id), first));
    });
}

fn call_from_eight_threads_with_nesting() {
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..100 {
                    assert!(checked_call(5, 3, || assert!(checked_call(7, 3, || {}) <= 3)) <= 3);
                }
            });
        }
    });
}

#[test]
fn concurrent_and_nested_calls_share_the_workers() {
    isolated(&[], || {
        call_from_eight_threads_with_nesting();
        assert_eq!(worker_ids().len(), 2);
    });
}

#[test]
fn calls_nest_deeper_than_there_are_jobs() {
    fn descend(depth: usize) {
        run(2, 2, |task| match (task, depth) {
            (0, 0) => panic_any("bottom"),
            (0, _) => descend(depth - 1),
            _ => {}
        });
    }
    isolated(&[], || {
        let payload = catch_unwind(|| descend(100)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"bottom"));
        on_every_thread(2, || {});
    });
}

#[test]
fn the_caller_can_be_left_out() {
    isolated(&[("HOTLOOP_CALLER_WORKS", "0"), ("HOTLOOP_SPIN_US", "0")], || {
        for threads in [1, 3] {
            assert!(!on_every_thread(threads, thread_id).contains(&thread_id()));
        }
        call_from_eight_threads_with_nesting();
        assert_eq!(worker_ids().len(), 3);
    });
}

#[test]
fn a_waiting_caller_is_called_back_and_outlasts_a_panic_there() {
    isolated(&[("HOTLOOP_CALLER_WORKS", "0")], || {
        let (caller, ticks, finished) = (thread_id(), AtomicUsize::new(0), AtomicBool::new(false));
        let work = |_| {
            wait_until(|| ticks.load(Relaxed) >= 3);
            finished.store(true, Relaxed);
        };
        let tick = || {
            ticks.fetch_add(1, Relaxed);
            panic_any(thread_id());
        };
        let payload = catch_unwind(|| pool::run(1, 1, &work, &mut { tick })).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&caller));
        assert!(finished.into_inner());
    });
}

#[test]
fn the_lowest_panic_on_a_worker_reaches_the_caller() {
    isolated(&[("HOTLOOP_CALLER_WORKS", "0")], || {
        let work = |task| {
            if task % 10 == 7 {
                panic_any(task)
            }
        };
        let call = || run(40, 3, work);
        assert_eq!(catch_unwind(call).unwrap_err().downcast_ref(), Some(&7usize));
        on_every_thread(3, || {});
    });
}

#[test]
fn refused_threads_mean_fewer_threads() {
    isolated(&[("HOTLOOP_CALLER_WORKS", "0")], || {
        let kib: u64 = status(thread_id(), "VmSize").trim_end_matches(" kB").parse().unwrap();
        let room_for = |stacks: u64| limit(libc::RLIMIT_AS, (kib << 10) + ((2 * stacks + 1) << 22));
        let call = || {
            let done = AtomicUsize::new(0);
            run(20, 4, |_| _ = done.fetch_add(1, Relaxed));
            assert_eq!(done.into_inner(), 20);
            pool::workers()
        };
        room_for(0);
        assert_eq!(call(), 0);
        room_for(2);
        wait_until(|| call() > 0);
        assert_eq!(call(), 2);
    });
}

#[test]
fn workers_take_on_the_callers_float_mode_and_thread_limit() {
    fn flush_to_zero(is_on: bool) {
        // SAFETY: the mode is the default one, apart from that bit.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("ldmxcsr [{}]", in(reg) &(0x1f80 | u32::from(is_on) << 15));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("msr fpcr, {}", in(reg) u64::from(is_on) << 24);
        }
    }
    isolated(&[("HOTLOOP_NUM_THREADS", "5")], || {
        let look = || (black_box(black_box(f32::MIN_POSITIVE) / 2.0).to_bits(), threads::get());
        assert_eq!(on_every_thread(3, look), [(1 << 22, 5); 3]);
        flush_to_zero(true);
        threads::set_for_this_thread(Some(3));
        assert_eq!(on_every_thread(3, look), [(0, 3); 3]);
        flush_to_zero(false);
        threads::set_for_this_thread(None);
        assert_eq!(on_every_thread(3, look), [(1 << 22, 5); 3]);
    });
}

#[test]
fn workers_have_large_stacks_and_block_asynchronous_signals() {
    isolated(&[("HOTLOOP_CALLER_WORKS", "0")], || {
        let blocked = || u64::from_str_radix(&status(thread_id(), "SigBlk"), 16).unwrap();
        let before = blocked();
        run(1, 1, |_| {
            black_box(&mut [0u8; 3 << 20]);
            let signals = [libc::SIGINT, libc::SIGTERM, libc::SIGCHLD, libc::SIGSEGV];
            assert_eq!(signals.map(|signal| blocked() >> (signal - 1) & 1), [1, 1, 1, 0]);
        });
        assert_eq!(blocked(), before);
    });
}

#[test]
fn idle_and_unwanted_workers_stay_asleep() {
    isolated(&[], || {
        let ids = on_every_thread(3, thread_id);
        wait_for_workers_to_sleep();
        assert!(!pool::is_hot());
        let wakes = |id| status(id, "voluntary_ctxt_switches");
        thread::sleep(Duration::from_millis(20));
        let before = (wakes(ids[1]), wakes(ids[2]));
        thread::sleep(Duration::from_millis(100));
        assert_eq!(wakes(ids[1]), before.0);
        (0..10).for_each(|_| _ = on_every_thread(2, || {}));
        assert_eq!(wakes(ids[2]), before.1);
    });
}

#[test]
fn a_spinning_pool_is_hot_and_allocates_nothing() {
    isolated(&[("HOTLOOP_SPIN_US", "1000000")], || {
        on_every_thread(2, || {});
        let before = ALLOCATIONS.0.load(Relaxed);
        (0..1000).for_each(|_| run(8, 2, |_| assert!(!pool::is_hot())));
        assert!(pool::is_hot());
        assert_eq!(ALLOCATIONS.0.load(Relaxed), before);
    });
}

#[test]
fn the_environment_is_read_once() {
    isolated(&[("OMP_NUM_THREADS", "3,1"), ("HOTLOOP_TIER", "fast")], || {
        assert!(!warnings::pending());
        thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(threads::get)));
        assert_eq!(threads::default_count(), (3, threads::Source::Variable("OMP_NUM_THREADS")));
        assert!(warnings::pending());
        let expected =
            "ignoring HOTLOOP_TIER=\"fast\": expected auto, baseline, mixed or optimized";
        assert_eq!(warnings::take(), [expected]);

        let described = settings::describe();
        assert!(described.contains(&("HOTLOOP_NUM_THREADS", "3".into(), true)));
        assert!(described.contains(&("HOTLOOP_TIER", "auto".into(), false)));
        assert!(!warnings::pending());
    });
}
