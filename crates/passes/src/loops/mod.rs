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
//! | [`nest`] | Writes integers and addresses as affine expressions in the loop indices. |
//! | [`peel`] | Splits off the first and last iterations, if the body tests for them. |
//! | [`unchecked`] | Copies a loop, with [`checks`] removed and scalars [promoted](promotion). |
//! | [`liveness`], [`carried`] | Classify the locals that a loop sets. |
//! | [`accesses`] | Tests the dependences between loads and stores. |
//! | [`dependence`], [`inner_totals`] | Serve a loop whose inner loops store. |
//! | [`threads`] | Shares a loop among threads. It is a pass of its own, which runs first. |
//! | [`profit`] | Estimates whether vector code is quicker, and chooses its width. |
//! | [`wraparound`] | Makes the index checks that remain cheap. |

mod accesses;
mod carried;
mod checks;
mod dependence;
mod guard;
mod inner_totals;
mod liveness;
mod nest;
mod peel;
mod profit;
mod promotion;
mod scalar;
pub mod threads;
mod unchecked;
mod unroll;
mod vector;
mod wraparound;

use hotloop_ir::visit::{any, walk_mut};
use hotloop_ir::{
    Block, Builder, Callee, Expr, For, Function, Label, Module, Schedule, Stmt, Target,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::pipeline::{Kind, Options};
use crate::vectorise::serial::{Plan, Plans};
use crate::vectorise::{Obstacle, Outcome};
use crate::{hoist, simplify};
use checks::{Eliminator, Permissions};
use liveness::Liveness;
use nest::{Definitions, Nest};
use unchecked::prune;
pub use unroll::unroll_fully;
use vector::{VectorCopy, Versioner};

/// The most levels in a nest whose outermost loop is vectorised.
const MAX_HEIGHT: usize = 3;

/// Returns the plans for the copies that are to run in lanes, for each function that has any.
pub fn run(module: &mut Module, options: Options, outcomes: &mut Vec<Outcome>) -> Plans {
    let mut all_plans = Plans::default();
    for (number, slot) in module.functions.iter_mut().enumerate() {
        let is_in_source =
            |stmt: &Stmt| stmt.label().and_then(|label| slot.label_span(label)).is_some();
        let is_wanted = |stmt: &Stmt| match options.kind {
            Kind::Kernel => matches!(stmt, Stmt::For(_)) && is_in_source(stmt),
            _ => stmt.is_loop(),
        };
        if !any(&slot.body, &mut |stmt| is_wanted(stmt)) {
            continue;
        }
        let function = prepared(std::mem::take(slot));
        let liveness = Liveness::of(&function);
        let (builder, body) = Builder::resume(function);
        let (definitions, plans) = Default::default();
        let target = options.target;
        let mut optimiser = Optimiser { builder, target, liveness, definitions, plans, outcomes };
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
}

/// Walks one function, and chooses what becomes of each loop.
struct Optimiser<'a> {
    builder: Builder,
    target: &'a Target,
    liveness: Liveness,
    definitions: Definitions,
    plans: FxHashMap<Label, Plan>,
    outcomes: &'a mut Vec<Outcome>,
}

impl Optimiser<'_> {
    fn block(&mut self, block: Block) {
        for stmt in block {
            match stmt {
                Stmt::For(counted) if counted.schedule == Schedule::Serial => self.counted(counted),
                Stmt::For(_) => self.builder.push(stmt),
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
        let mut last_iterations = None;
        if height == 0 {
            self.remove_implied_checks(&mut counted);
            last_iterations = peel::peel(&mut self.builder, &self.definitions, &mut counted);
        }
        self.choose(counted, height);
        self.builder.extend(Vec::from_iter(last_iterations));
    }

    /// Removes the checks that the loop's own bounds imply. That must come first, since the start of
    /// the loop is unknown once it resumes after a vector copy.
    fn remove_implied_checks(&mut self, counted: &mut For) {
        let mut nest = Nest::new(&self.builder, &self.definitions, counted);
        let mut eliminator =
            Eliminator::new(&mut self.builder, &mut nest, counted, Permissions::default());
        counted.body = eliminator.block(std::mem::take(&mut counted.body), false);
        let preheader = eliminator.preheader;
        self.block(preheader);
        prune(&mut counted.body, &mut FxHashSet::default());
    }

    fn choose(&mut self, counted: For, height: usize) {
        let Self { builder, definitions, liveness, target, .. } = self;
        let mut versioner = Versioner { builder, definitions, liveness, target };
        let outcome =
            if height < MAX_HEIGHT { versioner.emit(&counted) } else { Err(Obstacle::InnerLoops) };
        match outcome {
            Ok((start, VectorCopy { label, plan, may_be_skipped })) => {
                let Plan { lanes, interleave, .. } = plan;
                self.plans.insert(label, plan);
                self.outcomes.push(Outcome::Vectorised { lanes, interleave });
                if may_be_skipped && height == 0 {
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
