//! Decides which tier runs a call, and when the optimiser is asked for code.
//!
//! Baseline code is ready in milliseconds. Optimised code takes tens of milliseconds more, and far
//! longer the first time, when LLVM's process has to start. So a call waits for it only if it would
//! otherwise be slow, and a program that is called once, briefly, never starts the optimiser.
//!
//! | Code | Its [`Forecast`] | Changes tier |
//! |---|---|---|
//! | A kernel | The number of elements | Between calls, and once after its first elements are timed |
//! | A function | The sizes of its arguments | Between calls, and between the iterations of an outermost loop |
//! | A Cython module | None: it is built ahead of its calls, in the tier that its recipe names | Never |
//!
//! In every case, code that the optimiser fails to deliver stays in the baseline tier
//! (`program::await_object`).

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hotloop_rt::schedule::Estimate;
use hotloop_rt::settings::TierSetting;

/// A call that takes this long in the baseline tier asks for optimised code. One that is still
/// running looks for the reply this often.
const WORTH_OPTIMISING: Duration = Duration::from_millis(1);

/// A call that would take this long in the baseline tier waits for optimised code. Such a call is
/// likely to be timed, or to be one of many.
const WORTH_WAITING: Duration = Duration::from_millis(4);

/// So does a call on this many elements, however little each of them seems to cost.
const LARGE: u64 = 1 << 19;

/// So does a call of nested loops, if its largest argument times its longest axis comes to this.
/// That is the number of iterations of a product of matrices, for instance.
const LARGE_NESTED: u64 = 1 << 23;

/// LLVM is quick on a program of up to this many statements, and needs about
/// `LLVM_NS_PER_STATEMENT` for each further one. A kernel's call waits only if it is longer than that.
const QUICKLY_OPTIMISED: usize = 2000;
const LLVM_NS_PER_STATEMENT: f32 = 100e3;

// A first guess at the time of a kernel's element, until one has been measured.
const SCALAR_NS_PER_OPERATION: f32 = 0.2;
const VECTOR_SPEEDUP: f32 = 16.0;
const VECTOR_NS_PER_BYTE: f32 = 0.004;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// Scalar code from Cranelift, ready at once.
    Baseline,
    /// Vector code from LLVM.
    Optimised,
}

/// What is known of a call's length before it runs.
#[derive(Clone, Copy, Debug)]
pub enum Forecast {
    /// It runs a kernel on this many elements.
    Elements(usize),
    /// It runs a function, whose time nothing bounds.
    Arguments {
        /// How deeply the function's loops nest. Recursion counts as one.
        loop_depth: usize,
        /// The most elements in one argument.
        largest: u64,
        /// The most along one axis.
        longest: u64,
    },
}

/// How much a call wants optimised code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    IfCalledAgain,
    Soon,
    Now,
    /// The user has called `optimize()`, which outranks `HOTLOOP_TIER`.
    Always,
}

/// What a program without optimised code does about that before a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Nothing,
    /// It asks the optimiser, and takes the code if that has arrived.
    Ask,
    Wait,
}

/// What the calls of one program have shown so far.
pub struct TierPolicy {
    /// Roughly how much longer than usual LLVM needs for the program, in nanoseconds.
    extra_llvm_time: f32,
    /// For a kernel, by tier.
    ns_per_element: [Estimate; 2],
    was_called: AtomicBool,
    /// For a function, whether a call has taken [`WORTH_WAITING`].
    was_long: AtomicBool,
}

impl TierPolicy {
    /// `statements` is the size of the program.
    pub fn new(statements: usize) -> Self {
        let excess = statements.saturating_sub(QUICKLY_OPTIMISED);
        Self {
            extra_llvm_time: excess as f32 * LLVM_NS_PER_STATEMENT,
            ns_per_element: [1.0; 2].map(Estimate::new),
            was_called: AtomicBool::new(false),
            was_long: AtomicBool::new(false),
        }
    }

    /// Guesses a kernel's speed from the `operations` and the `bytes` of one element.
    pub fn guess_speed(&self, operations: usize, bytes: usize, is_vectorised: bool) {
        let scalar = SCALAR_NS_PER_OPERATION * operations as f32;
        let vector = scalar / VECTOR_SPEEDUP + VECTOR_NS_PER_BYTE * bytes as f32;
        self.record_speed(Tier::Baseline, scalar);
        self.record_speed(Tier::Optimised, if is_vectorised { vector } else { scalar });
    }

    #[inline]
    pub fn ns_per_element(&self, tier: Tier) -> f32 {
        self.ns_per_element[tier as usize].get()
    }

    /// A measurement of baseline code corrects the estimate for optimised code by the same factor.
    pub fn record_speed(&self, tier: Tier, ns_per_element: f32) {
        let measured = ns_per_element.max(f32::EPSILON);
        if tier == Tier::Baseline {
            let factor = measured / self.ns_per_element(Tier::Baseline);
            self.record_speed(Tier::Optimised, self.ns_per_element(Tier::Optimised) * factor);
        }
        self.ns_per_element[tier as usize].set(measured);
    }

    /// Notes how long a function's call took in the baseline tier.
    pub fn record_call(&self, took: Duration) {
        if took >= WORTH_WAITING {
            self.was_long.store(true, Relaxed);
        }
    }

    pub fn urgency(&self, forecast: Forecast) -> Urgency {
        match forecast {
            Forecast::Elements(count) => {
                let expected = self.ns_per_element(Tier::Baseline) * count as f32;
                let reaches = |time: Duration| expected >= time.as_nanos() as f32;
                if expected < self.extra_llvm_time {
                    Urgency::IfCalledAgain
                } else if count as u64 >= LARGE || reaches(WORTH_WAITING) {
                    Urgency::Now
                } else if reaches(WORTH_OPTIMISING) {
                    Urgency::Soon
                } else {
                    Urgency::IfCalledAgain
                }
            }
            Forecast::Arguments { loop_depth, largest, longest } => {
                let is_long = self.was_long.load(Relaxed)
                    || (loop_depth > 0 && largest >= LARGE)
                    || (loop_depth > 1 && largest.saturating_mul(longest) >= LARGE_NESTED);
                if is_long { Urgency::Now } else { Urgency::IfCalledAgain }
            }
        }
    }

    /// Counts as a call.
    pub(crate) fn step(&self, urgency: Urgency, setting: TierSetting) -> Step {
        match (setting, urgency) {
            (_, Urgency::Always) => Step::Wait,
            (TierSetting::Baseline | TierSetting::Mixed, _) => Step::Nothing,
            (TierSetting::Optimized, _) | (_, Urgency::Now) => Step::Wait,
            (_, Urgency::IfCalledAgain) if !self.was_called.load(Relaxed) => {
                self.was_called.store(true, Relaxed);
                Step::Nothing
            }
            _ => Step::Ask,
        }
    }
}

/// Times a call that is running baseline code.
pub(crate) struct BaselineTimer {
    began: Instant,
    next_look: Duration,
}

impl BaselineTimer {
    pub fn start() -> Self {
        Self { began: Instant::now(), next_look: WORTH_OPTIMISING }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Whether it is time to ask for optimised code, or to look again whether that has arrived.
    pub fn is_due(&mut self) -> bool {
        let elapsed = self.elapsed();
        let is_due = elapsed > self.next_look;
        if is_due {
            self.next_look = elapsed + WORTH_OPTIMISING;
        }
        is_due
    }
}

/// The expected values are those that `docs/kernels.md` and `docs/functions.md` promise.
#[cfg(test)]
mod tests {
    use super::Urgency::{Always, IfCalledAgain, Now, Soon};
    use super::*;

    fn kernel(statements: usize, ns_per_element: f32, count: usize) -> Urgency {
        let policy = TierPolicy::new(statements);
        policy.record_speed(Tier::Baseline, ns_per_element);
        policy.urgency(Forecast::Elements(count))
    }

    #[test]
    fn a_kernel_waits_for_many_elements_or_a_long_call() {
        assert_eq!(
            [999, 1000, 3999, 4000].map(|count| kernel(10, 1e3, count)),
            [IfCalledAgain, Soon, Soon, Now]
        );
        assert_eq!(
            [(1 << 19) - 1, 1 << 19].map(|count| kernel(10, 0.1, count)),
            [IfCalledAgain, Now]
        );
    }

    #[test]
    fn a_huge_kernel_waits_only_if_the_call_is_longer_than_llvm() {
        assert_eq!([100.0, 2000.0].map(|time| kernel(12_000, time, 1 << 20)), [IfCalledAgain, Now]);
    }

    #[test]
    fn a_function_waits_for_large_arguments_or_after_a_long_call() {
        let policy = TierPolicy::new(10);
        let urgency = |loop_depth, largest, longest| {
            policy.urgency(Forecast::Arguments { loop_depth, largest, longest })
        };
        assert_eq!([0, 1].map(|depth| urgency(depth, 1 << 19, 1)), [IfCalledAgain, Now]);
        assert_eq!([1, 2].map(|depth| urgency(depth, 1 << 16, 1 << 7)), [IfCalledAgain, Now]);
        for (microseconds, expected) in [(3999, IfCalledAgain), (4000, Now), (1, Now)] {
            policy.record_call(Duration::from_micros(microseconds));
            assert_eq!(urgency(1, 1, 1), expected);
        }
    }

    #[test]
    fn the_second_small_call_asks_for_optimised_code() {
        let policy = TierPolicy::new(10);
        let steps = [IfCalledAgain; 2].map(|urgency| policy.step(urgency, TierSetting::Auto));
        assert_eq!(steps, [Step::Nothing, Step::Ask]);
    }

    #[test]
    fn optimize_outranks_the_setting_and_the_setting_the_forecast() {
        let step = |urgency, setting| TierPolicy::new(10).step(urgency, setting);
        assert_eq!(step(Soon, TierSetting::Auto), Step::Ask);
        assert_eq!(step(Now, TierSetting::Auto), Step::Wait);
        assert_eq!(step(Now, TierSetting::Baseline), Step::Nothing);
        assert_eq!(step(Always, TierSetting::Baseline), Step::Wait);
        assert_eq!(step(IfCalledAgain, TierSetting::Optimized), Step::Wait);
    }

    #[test]
    fn a_baseline_measurement_corrects_both_tiers() {
        let policy = TierPolicy::new(10);
        policy.guess_speed(50, 16, true);
        let speeds = || [Tier::Baseline, Tier::Optimised].map(|tier| policy.ns_per_element(tier));
        let [baseline, optimised] = speeds();
        assert!(optimised < baseline);
        policy.record_speed(Tier::Baseline, 8.0 * baseline);
        assert_eq!(speeds(), [8.0 * baseline, 8.0 * optimised]);
        policy.record_speed(Tier::Optimised, 1.0);
        assert_eq!(speeds(), [8.0 * baseline, 1.0]);
    }
}
