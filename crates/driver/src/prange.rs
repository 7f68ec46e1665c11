//! The routine behind a parallel loop. It has the loop's inspector plan which iterations may share
//! threads, and remembers the plans.
//!
//! A plan depends only on its inputs and on the few words that it has read from memory, so a loop
//! that runs again on the same arrays is not inspected again.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use hotloop_races::{Inspector, Plan};
use hotloop_rt::abi::Context;
use hotloop_rt::parallel::{self, Stages, Task};
use hotloop_rt::system::read_if_mapped;

/// About how long one step of the inspector takes.
const STEP_NANOSECONDS: f32 = 25.0;
/// The part of a loop's time on one thread that may go into proving it.
const INSPECTED_SHARE: f32 = 1.0 / 3.0;
/// The steps that any loop gets, and those of one that has never been timed.
const MIN_STEPS: usize = 4_000;
const UNTIMED_STEPS: usize = 200_000;
/// How many loops a thread remembers, and how many plans of each.
const MAX_LOOPS: usize = 1024;
const MAX_PLANS: usize = 32;

/// The record that `hotloop_passes::races` writes before a loop. The inspector's inputs follow it.
#[repr(C)]
pub struct Inspection {
    slice: *const SliceText,
    iterations: i64,
    /// The iterations in each unit of the task.
    chunk: i64,
}

/// The text of the slice follows this.
#[repr(C)]
struct SliceText {
    hash: u64,
    length: usize,
}

struct Remembered {
    inputs: Vec<u64>,
    iterations: Range<i64>,
    plan: Plan,
    /// The budget with which the plan was made, and that of all runs which have used it.
    budget: usize,
    earned: usize,
}

struct KnownLoop {
    inspector: Inspector,
    /// The most recently used comes first.
    plans: VecDeque<Remembered>,
}

thread_local! {
    /// By the hash of a slice. Code that is freed leaves no pointer here.
    static LOOPS: RefCell<HashMap<u64, KnownLoop>> = RefCell::default();
}

impl KnownLoop {
    fn plan(&mut self, inputs: &[u64], iterations: Range<i64>, budget: usize) -> &Plan {
        let holds = |it: &Remembered| {
            it.inputs == inputs
                && it.iterations == iterations
                && it
                    .plan
                    .peeks
                    .iter()
                    .all(|peek| read_if_mapped(peek.address, peek.bytes) == peek.bits)
        };
        let known =
            self.plans.iter().position(holds).and_then(|position| self.plans.remove(position));
        // A proof that is too long for one run is paid for by the runs that have lacked it.
        let earned = known.as_ref().map_or(0, |it| it.earned).saturating_add(budget);
        let known = known.filter(|it| !it.plan.is_cut_short || earned / 2 < it.budget);
        let mut entry = known.unwrap_or_else(|| {
            let plan = self.inspector.plan(inputs, iterations.clone(), earned, &mut read_if_mapped);
            Remembered { inputs: inputs.into(), iterations, plan, budget: earned, earned }
        });
        entry.earned = earned;
        self.plans.truncate(MAX_PLANS - 1);
        self.plans.push_front(entry);
        &self.plans[0].plan
    }
}

/// The stages of the units from `first` on, which are `expected` to take so many nanoseconds.
///
/// # Safety
/// `record` is as `hotloop_passes::races` writes it.
unsafe fn stages(record: *const Inspection, first: usize, expected: f32) -> Option<Stages> {
    // SAFETY: the caller's promise.
    let Inspection { slice, iterations, chunk } = unsafe { record.read() };
    // SAFETY: the record points to a table of the running code.
    let SliceText { hash, length } = unsafe { slice.read_unaligned() };
    let plan = |loops: &RefCell<HashMap<u64, KnownLoop>>| {
        let mut loops = loops.try_borrow_mut().ok()?;
        if !loops.contains_key(&hash) {
            // SAFETY: that table goes on with the text.
            let text = unsafe { std::slice::from_raw_parts(slice.add(1).cast(), length) };
            let inspector = Inspector::new(str::from_utf8(text).ok()?.parse().ok()?);
            if loops.len() == MAX_LOOPS {
                loops.clear();
            }
            loops.insert(hash, KnownLoop { inspector, plans: VecDeque::new() });
        }
        let known = loops.get_mut(&hash)?;
        // SAFETY: the record goes on with a word for each input of its slice.
        let inputs = unsafe {
            std::slice::from_raw_parts(record.add(1).cast(), known.inspector.input_count())
        };
        let earned = (expected * INSPECTED_SHARE / STEP_NANOSECONDS) as usize;
        let budget = if expected == 0.0 { UNTIMED_STEPS } else { earned.max(MIN_STEPS) };
        let plan = known.plan(inputs, first as i64 * chunk..iterations, budget);
        // A chunk in which a stage ends runs apart from both its neighbours.
        let around = |end: &i64| {
            let (end, chunk) = (*end as usize, chunk as usize);
            [
                if end == iterations as usize { end.div_ceil(chunk) } else { end / chunk },
                end.div_ceil(chunk),
            ]
        };
        Some(Stages {
            ends: plan.stages.iter().flat_map(around).collect(),
            is_cut_short: plan.is_cut_short,
        })
    };
    LOOPS.try_with(plan).ok()?
}

/// See `hotloop_ir::Routine::Parallel`.
///
/// # Safety
/// As for [`parallel::run`]. `inspection` is null, or the record for this task and frame.
pub unsafe extern "C" fn run(
    context: &mut Context,
    task: Task,
    frame: *const u64,
    count: usize,
    operations: usize,
    inspection: *const Inspection,
    cancelled: i64,
) -> i64 {
    let plan = &mut |first, expected| match inspection.is_null() {
        true => Stages { ends: vec![count], is_cut_short: false },
        // SAFETY: the caller's promise.
        false => unsafe { stages(inspection, first, expected) }.unwrap_or_default(),
    };
    // SAFETY: the caller's promise, and the plan lets no racing iterations run at once.
    unsafe { parallel::run(context, (task, frame), count, operations, plan, cancelled) }
}
