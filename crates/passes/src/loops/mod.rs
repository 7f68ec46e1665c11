//! Optimises the serial loops of functions by *loop versioning*, in the optimised tier.
//!
//! A loop gets a copy that relies on assumptions, such as that its indices are in range and its
//! arrays do not overlap. A guard before the loop tests them, and the original loop runs whatever the
//! copy has not. Guards never fail or store, so exceptions and the stores before them stay as they are.
//!
//! ```text
//! for i in 0..n {                  reached = 0
//!   check i < len(a)               if n <= len(a) && n <= len(b) && apart(a, b) {
//!   check i < len(b)         =>      for i in 0..n { a[i] = b[i]; reached = i + 1 }
//!   a[i] = b[i]                    }
//! }                                for i in reached..n { the original body }
//! ```
//!
//! Short loops are first fully unrolled ([`unroll`]). Then each counted loop, outermost first, gets
//! a copy for the vectoriser ([`vector`]) if that is legal and pays. If not, an innermost loop gets a
//! [`scalar`] copy. So no statement is copied more than once for each loop around it. What a guard
//! shares with an outer loop is hoisted out of it later.
//!
//! | Module | Job |
//! |---|---|
//! | [`indices`] | Writes integers and addresses as affine expressions in the loop indices. |
//! | [`counting`] | Makes counted loops of a snippet's `for` loops. |
//! | [`branching`] | Gives a scalar copy to an outer loop whose inner loops lie in branches. |
//! | [`unchecked`] | Copies a loop, with [`checks`] removed and scalars [promoted](promotion). |
//! | [`liveness`], [`carried`] | Classify the locals that a loop sets. |
//! | [`accesses`] | Tests the dependences between loads and stores. |
//! | [`splitting`] | Cuts a loop at the one iteration that keeps it out of lanes. |
//! | [`search`], [`compaction`] | Serve a loop that exits early, keeps a position or copies some items. |
//! | [`extremes`] | Keeps the result of a minimum or a maximum of floats in lanes. |
//! | [`narrow`], [`narrow_totals`] | Compute on small integers in narrow lanes. |
//! | [`nests`] | Transforms whole nests, and shares them among threads. It is a pass of its own, which runs first. |
//! | [`prefetch`] | Fetches rows early for lanes that run down columns. |
//! | [`profit`] | Estimates whether vector code is quicker, and chooses its width. |
//! | [`wraparound`] | Makes the index checks that remain cheap. |

mod accesses;
mod branching;
mod carried;
mod checks;
mod compaction;
mod counting;
mod extremes;
mod guard;
mod indices;
mod liveness;
mod narrow;
mod narrow_totals;
pub mod nests;
mod prefetch;
mod profit;
mod promotion;
mod scalar;
mod search;
mod splitting;
mod unchecked;
mod unroll;
mod vector;
mod wraparound;

use hotloop_ir::visit::{any, walk_mut};
use hotloop_ir::{
    Block, Builder, Callee, Expr, For, Function, Label, Module, Scalar, Schedule, Stmt, Target,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::pipeline::{Kind, Options};
use crate::polynomial::Polynomial;
use crate::vectorise::serial::{Plan, Plans};
use crate::vectorise::{Obstacle, Outcome};
use crate::{hoist, simplify};
use checks::{Eliminator, Permissions};
use indices::{Definitions, Indices};
use liveness::Liveness;
use unchecked::prune;
pub use unroll::unroll_fully;
use vector::{VectorCopy, Versioner};

/// The most levels in a nest whose outermost loop is vectorised.
const MAX_HEIGHT: usize = 3;

/// Returns the plans for the copies that are to run in lanes, for each function that has any.
pub fn run(
    module: &mut Module,
    options: Options,
    nests: &nests::Done,
    outcomes: &mut Vec<Outcome>,
) -> Plans {
    let mut all_plans = Plans::default();
    for (number, slot) in module.functions.iter_mut().enumerate() {
        let is_in_source =
            |stmt: &Stmt| stmt.label().and_then(|label| slot.label_span(label)).is_some();
        let is_planned = nests.planned.contains(&number);
        let is_wanted = |stmt: &Stmt| match is_planned || options.kind == Kind::Kernel {
            true => matches!(stmt, Stmt::For(_)) && is_in_source(stmt),
            false => stmt.is_loop(),
        };
        if !any(&slot.body, &mut |stmt| is_wanted(stmt)) {
            continue;
        }
        let mut function = prepared(std::mem::take(slot));
        let is_free = |label| !is_planned && !nests.fallbacks.contains(&(number, label));
        let originals = branching::run(&mut function, &is_free);
        let liveness = Liveness::of(&function);
        let (builder, body) = Builder::resume(function);
        let (definitions, plans) = Default::default();
        let target = options.target;
        let is_fallback =
            &|label| nests.fallbacks.contains(&(number, label)) || originals.contains(&label);
        let mut optimiser = Optimiser {
            builder,
            target,
            liveness,
            definitions,
            plans,
            outcomes,
            is_planned,
            is_fallback,
            is_frugal: false,
        };
        optimiser.block(body);
        let Optimiser { builder, plans, .. } = optimiser;
        let mut function = simplify::function(builder.finish());
        hoist::function(&mut function);
        *slot = function;
        all_plans.extend((!plans.is_empty()).then_some((number, plans)));
    }
    all_plans
}

/// Unrolls short loops, and moves out of the others what does not change.
fn prepared(function: Function) -> Function {
    let mut function = unroll_fully(function);
    simplify::remove_dead_cycles(&mut function);
    // Hoisting lets equal expressions merge, and folded reads of locals let more be hoisted.
    hoist::function(&mut function);
    let mut function = simplify::function(function);
    hoist::function(&mut function);
    function
}

/// Makes the index checks that remain in scalar code cheap: see [`wraparound`].
pub fn finish(module: &mut Module, options: Options) {
    module.rewrite_functions(|_, function| {
        let is_in_lanes =
            |stmt: &Stmt| matches!(stmt, Stmt::For(each) if each.schedule == Schedule::Independent);
        if options.kind == Kind::Kernel && any(&function.body, &mut |stmt| is_in_lanes(stmt)) {
            return function;
        }
        let (mut builder, body) = Builder::resume(function);
        wraparound::rewrite_as_branches(&mut builder, body);
        builder.finish()
    });
}

/// Makes a kernel's loop over elements serial if an element calls a C function, or loops over memory
/// of its own. Lanes across the elements would have to gather that memory, while the inner loop
/// can read it in order.
/// The C loops in such an element then become [counted](counting).
pub(crate) fn prefer_inner_lanes(function: &mut Function) {
    let mut body = std::mem::take(&mut function.body);
    walk_mut(&mut body, &mut |stmt| {
        let Stmt::For(outer @ For { schedule: Schedule::Independent, .. }) = stmt else { return };
        let mut varying = None;
        let is_unfit = any(&outer.body, &mut |stmt| match stmt {
            Stmt::Call { callee, .. } => !matches!(callee, Callee::Function(_)),
            Stmt::For(inner) if function.label_span(inner.label).is_some() => {
                let varying =
                    varying.get_or_insert_with(|| profit::varying(outer.index, &outer.body));
                any(&inner.body, &mut |stmt| match stmt {
                    Stmt::Let(_, Expr::Load { address, .. }) | Stmt::Store { address, .. } => {
                        varying.contains(address)
                    }
                    _ => false,
                })
            }
            _ => false,
        });
        if is_unfit {
            outer.schedule = Schedule::Serial;
        }
    });
    function.body = body;
    counting::convert(function);
}

/// Walks one function, and chooses what becomes of each loop.
struct Optimiser<'a> {
    builder: Builder,
    target: &'a Target,
    liveness: Liveness,
    definitions: Definitions,
    plans: FxHashMap<Label, Plan>,
    outcomes: &'a mut Vec<Outcome>,
    /// Whether [`nests`] wrote this function. It then left only the loops that have a span.
    is_planned: bool,
    /// Whether a nest runs only at a boundary, or where the guard of a plan or of a copy fails.
    is_fallback: &'a dyn Fn(Label) -> bool,
    /// Whether this loop lies in one. Short code then matters more than speed.
    is_frugal: bool,
}

impl Optimiser<'_> {
    fn block(&mut self, block: Block) {
        for stmt in block {
            match stmt {
                Stmt::For(For {
                    schedule: Schedule::Independent | Schedule::Elementwise, ..
                }) => self.builder.push(stmt),
                Stmt::For(For { label, .. })
                    if self.is_planned && self.builder.function.label_span(label).is_none() =>
                {
                    self.descend(stmt)
                }
                Stmt::For(counted) if (self.is_fallback)(counted.label) => {
                    let reported = self.outcomes.len();
                    let was_frugal = std::mem::replace(&mut self.is_frugal, true);
                    self.counted(counted);
                    self.is_frugal = was_frugal;
                    self.outcomes.truncate(reported);
                }
                Stmt::For(counted) => self.counted(counted),
                Stmt::Let(value, ref expr) => {
                    self.definitions.insert(value, expr.clone());
                    self.builder.push(stmt);
                }
                Stmt::Loop { label, ref body } => {
                    if height(body) == 0 {
                        self.report(label, Obstacle::Uncounted);
                    }
                    self.descend(stmt);
                }
                _ => self.descend(stmt),
            }
        }
    }

    fn descend(&mut self, mut stmt: Stmt) {
        for inner in stmt.blocks_mut() {
            self.builder.open();
            self.block(std::mem::take(inner));
            *inner = self.builder.close();
        }
        self.builder.push(stmt);
    }

    fn report(&mut self, label: Label, obstacle: Obstacle) {
        let span = self.builder.function.label_span(label);
        self.outcomes.extend(span.map(|span| Outcome::Scalar(obstacle, Some(span))));
    }

    fn counted(&mut self, mut counted: For) {
        let height = height(&counted.body);
        if height == 0 {
            self.remove_implied_checks(&mut counted);
        }
        match (height == 0).then(|| splitting::find(&self.builder, &self.definitions, &counted)) {
            Some(Some(cut)) => self.in_parts(counted, &cut),
            _ => self.choose(counted, height),
        }
    }

    fn in_parts(&mut self, counted: For, cut: &Polynomial) {
        let (label, index) = (self.builder.label(), self.builder.function.new_value(Scalar::I64));
        self.builder.open();
        let [start, end] = splitting::bounds(&mut self.builder, &counted, cut, index);
        self.choose(For { start, end, ..counted }, 0);
        let body = self.builder.close();
        let [start, end] = [0, 3].map(|bound| self.builder.index(bound));
        let parts = For { label, index, start, end, step: 1, schedule: Schedule::Serial, body };
        self.builder.push(Stmt::For(parts));
    }

    /// Removes the checks that the loop's own bounds imply. That must come first, since the start of
    /// the loop is unknown once it resumes after a vector copy.
    fn remove_implied_checks(&mut self, counted: &mut For) {
        let mut indices = Indices::new(&self.builder, &self.definitions, counted);
        let mut eliminator =
            Eliminator::new(&mut self.builder, &mut indices, counted, Permissions::default());
        counted.body = eliminator.body(std::mem::take(&mut counted.body));
        let preheader = eliminator.preheader;
        self.block(preheader);
        prune(&mut counted.body, &mut FxHashSet::default());
    }

    fn keep(&mut self, VectorCopy { label, plan, .. }: VectorCopy) {
        let Plan { lanes, interleave, .. } = plan;
        self.plans.insert(label, plan);
        self.outcomes.push(Outcome::Vectorised { lanes, interleave });
    }

    fn choose(&mut self, counted: For, height: usize) {
        let is_frugal = self.is_frugal;
        let Self { builder, definitions, liveness, target, .. } = self;
        let mut versioner = Versioner { builder, definitions, liveness, target, is_frugal };
        let is_tried = height < if is_frugal { 1 } else { MAX_HEIGHT };
        let outcome =
            if is_tried { versioner.emit(&counted, false) } else { Err(Obstacle::InnerLoops) };
        let may_be_search = matches!(
            outcome,
            Err(Obstacle::EarlyExit | Obstacle::Carried | Obstacle::LastValue | Obstacle::Call)
        );
        if may_be_search
            && height == 0
            && !is_frugal
            && let Ok(copy) = search::emit(&mut versioner, &counted)
        {
            return self.keep(copy);
        }
        match outcome {
            Ok((start, copy)) => {
                let may_be_skipped = copy.may_be_skipped;
                self.keep(copy);
                if may_be_skipped && height == 0 && !is_frugal {
                    let rest = For { start, ..counted };
                    return scalar::emit_versions(&mut self.builder, &self.definitions, rest);
                }
                let reported = self.outcomes.len();
                self.descend(Stmt::For(For { start, ..counted }));
                self.outcomes.truncate(reported);
            }
            Err(_) if height > 0 => self.descend(Stmt::For(counted)),
            Err(obstacle) => {
                self.report(counted.label, obstacle);
                scalar::emit_versions(&mut self.builder, &self.definitions, counted);
            }
        }
    }
}

/// The number of levels in the deepest nest of loops in `block`.
fn height(block: &Block) -> usize {
    let of =
        |stmt: &Stmt| usize::from(stmt.is_loop()) + stmt.blocks().map(height).max().unwrap_or(0);
    block.iter().map(of).max().unwrap_or(0)
}
