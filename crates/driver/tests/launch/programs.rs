//! Modules with several exports, and parallel loops, as machine code of both tiers.

use std::mem::transmute;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use hotloop_driver::program::Program;
use hotloop_driver::routines::symbols;
use hotloop_driver::tier::Urgency;
use hotloop_ir::{FunctionId, Module};
use hotloop_jit::{Code, Image, baseline};
use hotloop_rt::abi::{Context, Entry, Stop};
use hotloop_rt::threads;

use crate::configure_optimiser;

/// Calls `check` with baseline code that has been stored and loaded, and with optimised code.
fn in_both_tiers(program: &Program, mut check: impl FnMut(&Code)) {
    configure_optimiser();
    let stored = baseline::image(&program.scalar_module(), program.target).unwrap().to_bytes();
    let symbols = symbols(&program.module.bindings);
    check(&Image::from_bytes(&stored).unwrap().load(&symbols).unwrap());
    assert!((0..stored.len()).step_by(7).all(|end| Image::from_bytes(&stored[..end]).is_err()));
    program.code(Urgency::Always, &mut || false).unwrap();
    check(program.optimised().unwrap());
}

#[test]
fn exports_call_each_other_and_find_their_symbols() {
    static BASE: AtomicI64 = AtomicI64::new(0);
    let mut module: Module = r#"
        site 0 ValueError "negative"
        extern @base() -> ()
        func @checked(%x: i64) -> (i64) {
          %zero: i64 = const 0  %bad: bool = lt %x, %zero
          if %bad { fail 0 }
          return %x
        }
        func c @triangle(%n: i64) -> (i64) {
          %one: i64 = const 1  %done: bool = lt %n, %one
          if %done { %at: ptr = symbol @base  %base: i64 = load %at  return %base }
          %m: i64 = sub %n, %one  %rest: i64 = call @triangle(%m)  %sum: i64 = add %rest, %n
          return %sum
        }
        func c @through_pointer(%n: i64) -> (i8) {
          try { %m: i64 = call @checked(%n) } catch { %failed: i8 = const -1  return %failed }
          %f: ptr = function_address @triangle  %sum: i64 = call %f(%n)  %low: i8 = convert %sum
          return %low
        }
        func c @parallel_count(%n: i64) -> (i64) {
          %zero: i64 = const 0  var $count = %zero
          for 'each %i in %zero, %n step 3 parallel {
            %small: i64 = const 7  %k: i64 = and %i, %small  %t: i64 = call @triangle(%k)
            reduce add $count, %t
          }
          %count: i64 = get $count
          return %count
        }"#
    .parse()
    .unwrap();
    assert_eq!(module.to_string().parse::<Module>().unwrap().to_string(), module.to_string());
    module.bind("base", BASE.as_ptr().expose_provenance());
    in_both_tiers(&Program::library("test", module, false).unwrap(), |code| {
        assert!(code.address("checked").is_none() && code.address("triangle").is_some());
        // SAFETY: each export takes an `i64`, and returns an integer in the same register.
        let call = |name, n| unsafe {
            transmute::<*const u8, extern "C" fn(i64) -> i64>(code.address(name).unwrap())(n)
        };
        let base = BASE.fetch_add(1, Relaxed) + 1;
        assert_eq!(call("triangle", 10), 55 + base);
        assert_eq!([4, -4].map(|n| call("through_pointer", n) as i8), [10 + base as i8, -1]);
        let expected = (0..100_000).step_by(3).map(|i| (i & 7) * ((i & 7) + 1) / 2 + base).sum();
        assert_eq!(call("parallel_count", 100_000), expected);
    });
}

/// A parallel loop over `%x`, the items of an array, which leaves `$total` in the frame.
fn parallel_loop(body: &str) -> Program {
    let text = format!(
        r#"site 0 ValueError "{{0}}"
        func @main(%frame: ptr) -> () {{
          %eight: i64 = const 8  %zero: i64 = const 0  %start: f64 = const 0.5
          %data: ptr = load %frame  %second: ptr = offset %frame, %eight  %n: i64 = load %second
          var $total = %start
          for 'each %i in %zero, %n step 1 parallel {{
            %bytes: i64 = mul %i, %eight  %at: ptr = offset %data, %bytes  %x: f64 = load %at
            {body}
          }}
          %total: f64 = get $total
          store %frame, %total
        }}"#
    );
    Program::function("test", (text.parse().unwrap(), FunctionId::new(0)), false).unwrap()
}

fn run(code: &Code, items: &[f64], threads: usize, mut polls: usize) -> Result<f64, Stop> {
    threads::set_for_this_thread(Some(threads));
    let mut frame = [items.as_ptr().expose_provenance() as u64, items.len() as u64];
    let mut should_stop = || {
        polls = polls.saturating_sub(1);
        polls == 0
    };
    // SAFETY: the code is that of `parallel_loop`, and this is its frame.
    let outcome = unsafe {
        let entry = transmute::<*const u8, Entry>(code.entry());
        Context::new(&mut should_stop, false).call_at(entry, frame.as_mut_ptr())
    };
    outcome.map(|()| f64::from_bits(frame[0]))
}

#[test]
fn parallel_sums_have_the_same_bits_in_both_tiers_on_any_threads() {
    let mut rng = fastrand::Rng::with_seed(0);
    let items: Vec<_> = (0..600_001).map(|_| rng.f64()).collect();
    type Term = fn(f64) -> f64;
    let bodies: [(&str, Term); 3] = [
        ("%y: f64 = math exp %x  reduce add $total, %y", f64::exp),
        ("%c: bool = gt %x, %start  if %c { reduce add $total, %x }", |x| x * f64::from(x > 0.5)),
        ("for 'inner %j in %zero, %eight step 1 parallel { reduce add $total, %x }", |x| 8.0 * x),
    ];
    for (body, term) in bodies {
        let mut first = [None; 6];
        in_both_tiers(&parallel_loop(body), |code| {
            for (count, first) in [0, 1, 255, 257, 5000, items.len()].into_iter().zip(&mut first) {
                let expected = 0.5 + items[..count].iter().copied().map(term).sum::<f64>();
                for threads in [1, 2, 5] {
                    let total = run(code, &items[..count], threads, usize::MAX).unwrap();
                    assert!((total / expected - 1.0).abs() < 1e-12, "{body}, {count}");
                    assert_eq!(total, *first.get_or_insert(total), "{body}, {count}");
                }
            }
        });
    }
}

/// Spins for `%x` turns, and then fails if that was odd.
const SPIN: &str = "%turns: i64 = convert %x  var $y = %x
    for 'spin %j in %zero, %turns step 1 serial { %y: f64 = get $y  %z: f64 = sqrt %y  set $y, %z }
    %last: f64 = get $y  %never: bool = lt %last, %start  if %never { fail 0 }
    %one: i64 = const 1  %low: i64 = and %turns, %one  %odd: bool = eq %low, %one
    if %odd { fail 0 %i, %turns }";

#[test]
fn the_failure_at_the_lowest_index_wins() {
    in_both_tiers(&parallel_loop(SPIN), |code| {
        for (slow, count) in [(0, 4), (2, 4), (700, 3000)] {
            let mut items = vec![100.0; count];
            items[slow..].fill(3.0);
            items[slow] = 2_000_001.0;
            let failure = Stop::Failed { site: 0, values: [slow as i64, 2_000_001] };
            assert_eq!(run(code, &items, 3, usize::MAX), Err(failure));
        }
    });
}

#[test]
fn a_parallel_loop_can_be_cancelled() {
    in_both_tiers(&parallel_loop(SPIN), |code| {
        for (count, threads) in [(1, 3), (3, 1), (3, 3), (1000, 3)] {
            assert_eq!(run(code, &vec![1e18; count], threads, 20), Err(Stop::Cancelled));
        }
    });
}
