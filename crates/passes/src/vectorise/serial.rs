//! Widens the copies of serial loops that [`crate::loops`] has made fit for it.
//!
//! The guard of such a copy has shown that its iterations are independent but for reductions. It may
//! stop at any iteration, as long as a local says how far it got. So it runs interleaved registers,
//! then an epilogue of single ones, and stops when any lane bails out. A reduction collects its terms
//! in a vector, unless their order matters.
//!
//! ```text
//! for i in 0..n {                    sums = splat(0)
//!   reduce total, a[i]               for i in 0..n step 32 { reached = i; sums += a[i..i + 32] }
//!   reached = i + 1            =>    the same with a step of 8, then set reached
//! }                                  total += the lanes of sums
//! ```

use hotloop_ir::visit::walk;
use hotloop_ir::{
    BinaryOp, Block, Builder, Expr, For, Label, Local, Module, ReduceOp, Scalar, Schedule, Stmt,
    Target, Type, Value,
};
use rustc_hash::FxHashMap;

use super::uniformity::Uniformity;
use super::values::Widener;
use super::{plain_loop, tail_mask};
use crate::control::rewrite_block;
use crate::pipeline::Options;

/// The most lanes in an epilogue that is not masked. Scalar code does what it leaves.
const MAX_EPILOGUE_LANES: u32 = 8;

/// How to widen one loop.
pub struct Plan {
    /// The first iteration that has not been run.
    pub reached: Local,
    pub lanes: u32,
    pub interleave: u32,
    /// Whether a last, partly filled register is worth running.
    pub masks_tail: bool,
    /// The reductions that must take their terms one at a time.
    pub ordered: Vec<Local>,
}

/// By the number of the function, and the label of the loop.
pub type Plans = FxHashMap<usize, FxHashMap<Label, Plan>>;

pub fn run(module: &mut Module, options: Options, plans: &Plans) {
    for (number, plans) in plans {
        let (mut builder, body) = Builder::resume(std::mem::take(&mut module.functions[*number]));
        rewrite_block(&mut builder, body, &mut |builder, stmt| match stmt {
            Stmt::For(counted) if let Some(plan) = plans.get(&counted.label) => {
                widen(builder, counted, plan, options);
            }
            other => builder.push(other),
        });
        module.functions[*number] = builder.finish();
    }
}

fn widen(builder: &mut Builder, mut counted: For, plan: &Plan, options: Options) {
    let body = std::mem::take(&mut counted.body);
    counted.body = builder.block(|builder| {
        rewrite_block(builder, body, &mut |builder, stmt| match stmt {
            Stmt::Set(local, _) if local == plan.reached => {}
            other => plain_loop(builder, other),
        });
    });
    let uniformity = Uniformity::of(&builder.function, &counted);
    let epilogue = if plan.masks_tail { plan.lanes } else { plan.lanes.min(MAX_EPILOGUE_LANES) };
    let mut stages = vec![(plan.lanes * plan.interleave, false), (epilogue, plan.masks_tail)];
    stages.dedup();
    let accumulators =
        stages.iter().map(|stage| accumulators(builder, &counted.body, stage.0, &plan.ordered));
    let accumulators: Vec<_> = accumulators.collect();
    let products = fusable_products(builder, &counted.body, options.target);
    let body = builder.block(|builder| {
        let mut start = counted.start;
        for ((lanes, is_masked), accumulators) in stages.into_iter().zip(&accumulators) {
            let left = builder.sub(counted.end, start);
            let covered = builder.binary_with(BinaryOp::And, left, -i64::from(lanes));
            let end = if is_masked { counted.end } else { builder.add(start, covered) };
            builder.counted(Schedule::Serial, (start, end), lanes, |builder, first| {
                builder.set(plan.reached, first);
                let mask = is_masked.then(|| tail_mask(builder, first, end, lanes));
                let mut widener = Widener::new(builder, &uniformity, options.target, lanes, mask);
                widener.bail_out = Some(counted.label);
                widener.expects_full_masks = !is_masked;
                widener.accumulators =
                    accumulators.iter().map(|each| (each.total, each.lanes)).collect();
                widener.products = products.clone();
                widener.body(&counted, first);
            });
            builder.set(plan.reached, end);
            start = end;
        }
    });
    builder.push(Stmt::Block { label: counted.label, body });
    // The stages' vectors are combined first, since folding the lanes of one is what takes time.
    for (number, &Accumulator { op, total, lanes }) in accumulators[0].iter().enumerate() {
        let mut value = builder.get(lanes);
        for stage in &accumulators[1..] {
            let narrower = builder.get(stage[number].lanes);
            value = fold_to(builder, op, value, builder.type_of(narrower).lanes);
            value = builder.fold(op, value, narrower);
        }
        let (value, before) = (fold_to(builder, op, value, 1), builder.get(total));
        let after = builder.fold(op, before, value);
        builder.set(total, after);
    }
}

/// The factors of each product that is marked as fast, and so may be fused into an accumulator.
fn fusable_products(
    builder: &Builder,
    body: &Block,
    target: &Target,
) -> FxHashMap<Value, [Value; 2]> {
    let mut products = FxHashMap::default();
    walk(body, &mut |stmt| {
        if let Stmt::Let(value, Expr::Binary(BinaryOp::Mul, a, b)) = *stmt
            && target.has_fma
            && builder.function.is_fast(value)
        {
            products.insert(value, [a, b]);
        }
    });
    products
}

/// A vector that collects a reduction's terms until the loop ends.
struct Accumulator {
    op: ReduceOp,
    total: Local,
    lanes: Local,
}

fn accumulators(
    builder: &mut Builder,
    body: &Block,
    lanes: u32,
    ordered: &[Local],
) -> Vec<Accumulator> {
    let mut found = Vec::new();
    walk(body, &mut |stmt| {
        if let Stmt::Reduce(op, total, value) = *stmt
            && let scalar = builder.scalar_of(value)
            && scalar != Scalar::Bool
            && !ordered.contains(&total)
        {
            let identity = builder.constant(Type::new(scalar, lanes), op.identity(scalar));
            found.push(Accumulator { op, total, lanes: builder.var(identity) });
        }
    });
    found
}

/// Combines the halves of a vector until it has this many lanes.
fn fold_to(builder: &mut Builder, op: ReduceOp, mut value: Value, lanes: u32) -> Value {
    while builder.type_of(value).lanes > lanes {
        let half = builder.type_of(value).lanes / 2;
        let [low, high] = [0, half].map(|first| part(builder, value, first, half));
        value = builder.fold(op, low, high);
    }
    value
}

/// Some consecutive lanes of a vector.
fn part(builder: &mut Builder, vector: Value, first: u32, count: u32) -> Value {
    let ty = Type::new(builder.scalar_of(vector), count);
    builder.emit(ty, Expr::Shuffle(vector, vector, (first..first + count).collect()))
}

impl Widener<'_> {
    /// The lanes of `value`, with the identity of `op` in those that are not active.
    fn terms(&mut self, op: ReduceOp, value: Value) -> Value {
        let (scalar, terms) = (self.builder.scalar_of(value), self.vector(value));
        let Some(mask) = self.mask() else { return terms };
        let identity = self.builder.constant(self.wide(scalar), op.identity(scalar));
        self.builder.select(mask, terms, identity)
    }

    /// Charges the work of the busiest lane. The `or` of all lanes is within a factor of two of that.
    pub(super) fn poll(&mut self, work: Value) {
        let work = if self.uniformity.is_varying(work) {
            let each = self.terms(ReduceOp::Or, work);
            fold_to(self.builder, ReduceOp::Or, each, 1)
        } else {
            self.scalar(work)
        };
        self.builder.push(Stmt::Poll(work));
    }

    /// Folds the active lanes of `value` into the accumulator of `total`. If it has none, they go
    /// into `total` itself, in order.
    pub(super) fn reduce(&mut self, op: ReduceOp, total: Local, value: Value) {
        let accumulator = self.accumulators.get(&total).copied();
        if let (ReduceOp::Add, Some(sums), Some(&factors)) =
            (op, accumulator, self.products.get(&value))
        {
            let ([a, b], before) = (factors.map(|it| self.vector(it)), self.builder.get(sums));
            let mut after =
                self.builder.emit(self.builder.type_of(before), Expr::Fma(a, b, before));
            if let Some(mask) = self.mask() {
                after = self.builder.select(mask, after, before);
            }
            return self.builder.set(sums, after);
        }
        let (scalar, terms) = (self.builder.scalar_of(value), self.terms(op, value));
        let terms = match op {
            _ if accumulator.is_some() => vec![terms],
            ReduceOp::Or if scalar == Scalar::Bool => vec![self.any_lane(terms)],
            _ if scalar == Scalar::Bool => {
                let failing = self.builder.not(terms);
                let some_fail = self.any_lane(failing);
                vec![self.builder.not(some_fail)]
            }
            _ => (0..self.lanes).map(|lane| part(self.builder, terms, lane, 1)).collect(),
        };
        let local = accumulator.unwrap_or(total);
        let before = self.builder.get(local);
        let after =
            terms.into_iter().fold(before, |total, term| self.builder.fold(op, total, term));
        self.builder.set(local, after);
    }
}
