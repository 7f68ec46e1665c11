//! Shares a loop among threads without `prange`, if a guard proves that this cannot show.
//!
//! The loop moves into a task, as a parallel one does. The guard requires that no iteration can fail,
//! and that none touches memory which another writes. The loop must also set no variable that
//! outlives an iteration, and make no call. If the guard fails or the loop is short, the task is called
//! directly, so its code exists once.
//!
//! ```text
//! for i in 0..n {                    if n * m is large && the guard holds {
//!   for j in 0..m {                    call hotloop_share(task, frame, n)
//!     b[i, j] = f(a[i, j])     =>    } else {
//!   }                                  call task(frame, 0, n)
//! }                                  }
//! ```

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{
    Block, Builder, Callee, CompareOp, Expr, For, Function, FunctionId, Linkage, Module, Routine,
    Scalar, Schedule, Stmt, Value,
};

use super::accesses::Accesses;
use super::checks::Permissions;
use super::dependence::require_independent;
use super::liveness::{Liveness, Role};
use super::nest::{Definitions, Nest};
use super::unchecked::Unchecked;
use super::{carried, height, prepared};
use crate::captures::Constants;
use crate::control::leaves_early;
use crate::polynomial::Polynomial;
use crate::vectorise::Outcome;
use crate::{cost, parallel, poll};

/// A loop of fewer operations takes less time than threads need to join in.
const MIN_OPERATIONS: i64 = 200_000;
/// The assumed trip count of a loop whose own is unknown.
const ASSUMED_COUNT: i64 = 16;
/// A loop whose neighbouring iterations store to neighbouring memory is cut only at multiples of this
/// many, so that a task fills its vectors and shares few cache lines with another.
const CONTIGUOUS_GRAIN: i64 = 64;

pub fn run(module: &mut Module, outcomes: &mut Vec<Outcome>) {
    let mut tasks = Vec::new();
    for function in &module.functions {
        walk(&function.body, &mut |stmt| {
            if let Stmt::Let(_, Expr::FunctionAddress(task)) = stmt {
                tasks.push(task.index());
            }
        });
    }
    // The loops in a `prange` loop's task would find no thread free.
    for number in (0..module.functions.len()).filter(|number| !tasks.contains(number)) {
        let body = &module.functions[number].body;
        if !any(body, &mut |stmt| matches!(stmt, Stmt::For(each) if stores(&each.body))) {
            continue;
        }
        let function = prepared(std::mem::take(&mut module.functions[number]));
        let liveness = Liveness::of(&function);
        let (builder, body) = Builder::resume(function);
        let (definitions, constants) = Default::default();
        let mut sharer = Sharer { module, builder, liveness, definitions, constants, outcomes };
        sharer.block(body, 0);
        module.functions[number] = sharer.builder.finish();
    }
}

fn stores(block: &[Stmt]) -> bool {
    any(block, &mut |stmt| matches!(stmt, Stmt::Store { .. }))
}

/// What has been computed before a loop that may be shared.
struct Proof {
    /// Whether the loop is long, and its guard holds.
    holds: Value,
    /// About how many operations one iteration takes.
    operations: Value,
    grain: i64,
}

struct Sharer<'a> {
    module: &'a mut Module,
    builder: Builder,
    liveness: Liveness,
    definitions: Definitions,
    constants: Constants,
    outcomes: &'a mut Vec<Outcome>,
}

impl Sharer<'_> {
    /// `depth` counts the loops around the block.
    fn block(&mut self, block: Block, depth: usize) {
        for mut stmt in block {
            self.constants.note(&stmt);
            match &stmt {
                Stmt::Let(value, expr) => _ = self.definitions.insert(*value, expr.clone()),
                // A loop deep inside others is seldom long, and would pay for the call each time.
                Stmt::For(counted) if depth <= 1 + height(&counted.body) && self.share(counted) => {
                    continue;
                }
                _ => {}
            }
            let depth = depth + usize::from(stmt.is_loop());
            // A cleanup may not poll.
            let blocks = if matches!(stmt, Stmt::Finally { .. }) { 1 } else { 2 };
            for inner in stmt.blocks_mut().take(blocks) {
                self.builder.open();
                self.block(std::mem::take(inner), depth);
                *inner = self.builder.close();
            }
            self.builder.push(stmt);
        }
    }

    /// Emits the loop as a task and returns true, or emits nothing.
    fn share(&mut self, counted: &For) -> bool {
        let is_private = |local| self.liveness.role(counted.label, local) == Role::Private;
        if counted.schedule != Schedule::Serial
            || !stores(&counted.body)
            || leaves_early(counted)
            || !carried::assigned(&counted.body).into_iter().all(is_private)
        {
            return false;
        }
        self.builder.open();
        let proof = prove(&mut self.builder, &self.definitions, counted);
        let shared = proof.map(|proof| self.call_task(counted, &proof));
        let then = self.builder.close();
        if shared.is_some() {
            let condition = self.builder.lt(counted.start, counted.end);
            self.builder.push(Stmt::If { condition, then, otherwise: Vec::new() });
            self.outcomes.push(Outcome::Shared(self.builder.function.label_span(counted.label)));
        }
        shared.is_some()
    }

    fn call_task(&mut self, counted: &For, proof: &Proof) {
        let Self { module, builder, constants, .. } = self;
        let name = format!("{}.nest{}", builder.function.name, module.functions.len());
        let (mut body, frame, count) = parallel::plain_task(builder, name, constants, counted);
        body.linkage = Linkage::Private;
        let body = module.add_function(body);
        let task = module.add_function(entry_for(module.function(body), body));
        let then = builder.block(|builder| {
            let context = builder.emit(Scalar::Ptr, Expr::Context);
            let task = builder.emit(Scalar::Ptr, Expr::FunctionAddress(task));
            let [grain, cancelled] = [proof.grain, poll::cancellation(module).index() as i64 + 1]
                .map(|number| builder.index(number));
            let arguments = [context, task, frame, count, proof.operations, grain, cancelled];
            builder.call_routine(Routine::Share, &arguments);
        });
        let otherwise = builder.block(|builder| {
            let zero = builder.index(0);
            builder.call(Callee::Function(body), vec![frame, zero, count], &[]);
        });
        builder.push(Stmt::If { condition: proof.holds, then, otherwise });
    }
}

/// The export through which the runtime calls a task's body.
fn entry_for(body: &Function, id: FunctionId) -> Function {
    let mut builder = Builder::new(format!("{}.task", body.name));
    builder.function.linkage = Linkage::Entry;
    let arguments = body.parameters.iter().map(|it| builder.parameter(body.type_of(*it).scalar));
    let arguments = arguments.collect();
    builder.call(Callee::Function(id), arguments, &[]);
    builder.finish()
}

/// Emits the guard, which is computed only for a long loop. `None` if none can be made.
fn prove(builder: &mut Builder, definitions: &Definitions, original: &For) -> Option<Proof> {
    let permissions = Permissions { assumes: true, takes_hulls: true, ..Permissions::default() };
    let no = builder.bool(false);
    let holds = builder.var(no);
    builder.open();
    let Unchecked { counted, nest, mut guard, .. } =
        Unchecked::attempt(builder, definitions, original, permissions);
    let has_effect = |stmt: &Stmt| {
        use Stmt::{Atomic, Call, Fail, Finally, Let, Reraise, Try};
        matches!(stmt, Fail { .. } | Call { .. } | Atomic { .. } | Let(_, Expr::Slot(_)))
            || matches!(stmt, Try { .. } | Finally { .. } | Reraise)
    };
    let accesses = Accesses::of(builder, &nest, &counted.body).ok().filter(|accesses| {
        !any(&counted.body, &mut |stmt| has_effect(stmt))
            && require_independent(builder, &nest, &accesses.references(), &mut guard).is_ok()
    });
    builder.set(holds, guard.0);
    let test = builder.close();
    let grain = if accesses?.contiguous_stores().any(|it| it) { CONTIGUOUS_GRAIN } else { 1 };

    // The original's ranges are in terms of values that exist outside the test.
    let mut nest = Nest::with_hulls(builder, definitions, original);
    let operations = work(builder, &mut nest, &original.body).emit(builder);
    let count = builder.sub(original.end, original.start);
    let total = builder.mul(count, operations);
    let condition = builder.compare_with(CompareOp::Ge, total, MIN_OPERATIONS);
    if builder.constant_of(condition) == Some(0) {
        return None;
    }
    builder.push(Stmt::If { condition, then: test, otherwise: Vec::new() });
    Some(Proof { holds: builder.get(holds), operations, grain })
}

/// About how many operations a block takes, apart from index arithmetic and checks.
fn work(builder: &Builder, nest: &mut Nest, block: &[Stmt]) -> Polynomial {
    let mut total = Polynomial::from(0);
    for stmt in block {
        nest.record(builder, stmt);
        let range = nest
            .ranges
            .last()
            .filter(|it| matches!(stmt, Stmt::For(each) if each.index == it.index));
        let count = match range {
            Some(range) => range.last.clone() - &range.first + 1,
            None => if stmt.is_loop() { ASSUMED_COUNT } else { 1 }.into(),
        };
        let own = match stmt {
            Stmt::Let(value, expr)
                if builder.scalar_of(*value).is_float() || matches!(expr, Expr::Load { .. }) =>
            {
                cost::of_expr(expr)
            }
            Stmt::Store { .. } | Stmt::Set(..) => 1,
            _ => 0,
        };
        total = total + i64::from(own);
        for inner in stmt.blocks() {
            total = total + work(builder, nest, inner) * &count;
        }
    }
    total
}
