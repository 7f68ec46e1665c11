//! The cost model for serial loops: estimates whether one is quicker in lanes, and chooses how many.
//!
//! Times are in additions, as those of [`hotloop_ir::target::Costs`] are.

use hotloop_ir::visit::walk;
use hotloop_ir::{BinaryOp, Block, Builder, Expr, Local, Scalar, Stmt, Target, Value};
use rustc_hash::FxHashSet;

use super::accesses::{Accesses, Stride};
use super::carried::assigned;
use super::indices::Indices;
use crate::cost;
use crate::vectorise::Obstacle;

/// The assumed trip count of an inner loop.
const INNER_COUNT: f32 = 16.0;
/// The least speed-up that is worth the guard, the remainder and the compiler's time.
pub(super) const MIN_GAIN: f32 = 1.3;
/// From this time for an iteration on, a masked group is quicker than a few single iterations.
pub(super) const COSTLY: f32 = 28.0;
/// The most operations on narrow integers that are expected to stay narrow.
const NARROWED: u32 = 2;
/// A body with inner loops and this few operations keeps few values in registers.
const SHORT_NEST: u32 = 60;
/// LLVM's time grows faster than the length of vector code.
pub(super) const MAX_OPERATIONS: u32 = 1500;

pub(super) struct Width {
    pub lanes: u32,
    pub interleave: u32,
    /// Whether an iteration takes so long that even a partly filled register beats scalar code.
    pub is_costly: bool,
    pub has_gathers: bool,
}

/// A loop that could run in lanes.
pub(super) struct Candidate<'a> {
    pub builder: &'a Builder,
    pub indices: &'a Indices<'a>,
    pub accesses: &'a Accesses,
    /// How many reductions must take their terms one at a time.
    pub ordered_reductions: u32,
    /// The size in bytes of the widest total of any reduction.
    pub widest_total: Option<u32>,
}

/// The running estimates of a body's time.
struct Estimate<'a> {
    builder: &'a Builder,
    indices: &'a Indices<'a>,
    accesses: &'a Accesses,
    target: &'a Target,
    lanes: f32,
    varying: FxHashSet<Value>,
    /// The time of one iteration in scalar code.
    scalar: f32,
    /// The time of one register's worth of iterations in vector code.
    vector: f32,
    has_gathers: bool,
    in_loops: Option<Inner>,
}

/// The inner loops of a body, taken together.
#[derive(Clone, Copy, Default)]
struct Inner {
    operations: u32,
    has_gathers: bool,
}

impl Candidate<'_> {
    /// Chooses the width, or says why vector code would not pay.
    pub fn width(self, body: &Block, target: &Target) -> Result<Width, Obstacle> {
        let Self { builder, indices, accesses, ordered_reductions: ordered, widest_total } = self;
        let operations = cost::of_block(body).operations;
        if operations > MAX_OPERATIONS {
            return Err(Obstacle::LargeBody);
        }
        let varying = varying(indices.index(), body);
        let mut widest =
            accesses.stored().map(|(scalar, _)| scalar.bytes()).max().max(widest_total);
        let mut has_loops = false;
        walk(body, &mut |stmt| {
            has_loops |= stmt.is_loop();
            if let Stmt::Let(value, expr) = stmt
                && (builder.scalar_of(*value).is_float() || matches!(expr, Expr::Load { .. }))
                && varying.contains(value)
            {
                widest = widest.max(Some(builder.scalar_of(*value).bytes()));
            }
        });
        // Python computes on narrow integers in 64 bits, and LLVM narrows only the simplest of that.
        let arithmetic = count_arithmetic(body, &varying, |value| {
            indices.affine(builder, value).is_none() && builder.scalar_of(value).bytes() >= 4
        });
        let least = if arithmetic > NARROWED { 4 } else { 1 };
        let lanes = target.vector_bytes / widest.unwrap_or(8).max(least);
        let (scalar, vector, has_gathers) = (1.0, 1.0, false);
        let mut estimate = Estimate {
            builder,
            indices,
            accesses,
            target,
            lanes: lanes as f32,
            varying,
            scalar,
            vector,
            has_gathers,
            in_loops: None,
        };
        estimate.block(body, 1.0, 1.0);
        for (scalar, stride) in accesses.stored() {
            estimate.vector += estimate.access(scalar, Some(stride), true);
        }
        let Estimate { mut scalar, mut vector, has_gathers, in_loops, .. } = estimate;
        if ordered > 0 {
            let latency = target.costs.float_latency;
            scalar = scalar.max(latency);
            vector = (vector + 2.0 * (ordered * lanes) as f32).max(latency * lanes as f32);
        }
        if vector * MIN_GAIN > scalar * lanes as f32 {
            return Err(match () {
                () if has_gathers => Obstacle::Scattered,
                () if ordered > 0 => Obstacle::OrderedSum,
                () => Obstacle::NoVectorInstructions,
            });
        }
        let interleave = match in_loops {
            // What lies around the inner loops takes a small part of the time.
            Some(Inner { operations, has_gathers: false }) if has_gathers && ordered <= 1 => {
                interleave(operations, true, false)
            }
            _ => interleave(operations, has_loops, has_gathers || ordered > 1),
        };
        Ok(Width {
            lanes,
            interleave: interleave.min(64 / lanes),
            is_costly: scalar >= COSTLY,
            has_gathers,
        })
    }
}

impl Estimate<'_> {
    /// `count` is how often vector code runs the block, and `share` is the fraction of those times
    /// that an iteration of scalar code would.
    fn block(&mut self, block: &Block, count: f32, share: f32) {
        for stmt in block {
            let (scalar, vector) = match stmt {
                Stmt::Let(value, expr) => self.expr(*value, expr),
                Stmt::If { condition, .. } if self.varying.contains(condition) => (2.0, 3.0),
                Stmt::If { .. } | Stmt::For(_) => (1.0, 1.0),
                // A store outside inner loops is put off, and counted once for its reference.
                Stmt::Store { .. } => (1.5, if count > 1.0 { 1.5 } else { 0.0 }),
                _ => (0.0, 0.0),
            };
            self.scalar += scalar * count * share;
            self.vector += vector * count;
            let (count, share) = match stmt {
                Stmt::If { condition, .. } if self.varying.contains(condition) => {
                    (count, share * 0.6)
                }
                Stmt::If { .. } => (count * 0.5, share),
                Stmt::For(inner) if !self.varying.contains(&inner.index) => {
                    (count * INNER_COUNT, share)
                }
                // Every lane waits for the slowest.
                _ if stmt.is_loop() => (count * INNER_COUNT, share * 0.7),
                _ => (count, share),
            };
            let before = (self.scalar, self.vector);
            let had_gathers = std::mem::take(&mut self.has_gathers);
            stmt.blocks().for_each(|inner| self.block(inner, count, share));
            if stmt.is_loop() {
                let inner = self.in_loops.get_or_insert_default();
                inner.operations += cost::of_block(std::slice::from_ref(stmt)).operations;
                inner.has_gathers |= self.has_gathers;
            }
            self.has_gathers |= had_gathers;
            let is_float =
                |local: &Local| self.builder.function.local_type(*local).scalar.is_float();
            if stmt.is_loop() && assigned(std::slice::from_ref(stmt)).iter().any(is_float) {
                let latency = self.target.costs.float_latency;
                self.scalar = self.scalar.max(before.0 + latency * count * share);
                self.vector = self.vector.max(before.1 + latency * count);
            }
        }
    }

    /// The scalar and the vector time of one expression.
    fn expr(&mut self, value: Value, expr: &Expr) -> (f32, f32) {
        let (scalar, time) = (self.builder.scalar_of(value), cost::of_expr(expr) as f32);
        if self.indices.affine(self.builder, value).is_some() {
            return (0.0, 0.0);
        }
        if !self.varying.contains(&value) {
            return (time, time);
        }
        if let Expr::Load { address, .. } = *expr {
            let stride = self.accesses.reference(address, scalar).map(|found| found.stride);
            return (time, self.access(scalar, stride, false));
        }
        times(self.builder, self.target, value, expr, self.lanes)
    }

    fn access(&mut self, scalar: Scalar, stride: Option<Stride>, is_store: bool) -> f32 {
        let size = i64::from(scalar.bytes());
        match stride {
            Some(Stride::Variable) => 1.5,
            Some(Stride::Fixed(bytes)) if bytes == size || bytes == 0 => 1.5,
            Some(Stride::Fixed(bytes)) if bytes == -size => 2.0,
            Some(Stride::Fixed(bytes))
                if !is_store && bytes % size == 0 && (2..=4).contains(&(bytes / size)) =>
            {
                2.0 * (bytes / size) as f32
            }
            _ => {
                self.has_gathers = true;
                let is_even = !is_store && stride.is_some_and(|stride| stride != Stride::Irregular);
                let costs = &self.target.costs;
                self.lanes * if is_even { costs.strided_lane } else { costs.gathered_lane }
            }
        }
    }
}

/// The time of an operation other than a load: in scalar code, and in this many lanes.
pub(super) fn times(
    builder: &Builder,
    target: &Target,
    value: Value,
    expr: &Expr,
    lanes: f32,
) -> (f32, f32) {
    let (scalar, time) = (builder.scalar_of(value), cost::of_expr(expr) as f32);
    let mut bytes = scalar.bytes();
    expr.operands(|operand| bytes = bytes.max(builder.scalar_of(*operand).bytes()));
    let registers = (bytes as f32 * lanes / target.vector_bytes as f32).max(1.0);
    let is_long = |scalar: Scalar| scalar.is_integer() && scalar.bytes() == 8;
    let costs = &target.costs;
    let vector = match *expr {
        Expr::Offset(..) => 0.0,
        Expr::Binary(BinaryOp::Div | BinaryOp::Rem, _, by) if scalar.is_integer() => {
            return match builder.constant_of(by) {
                Some(divisor) if divisor.is_power_of_two() => (2.0, 4.0 * registers),
                Some(_) if !is_long(scalar) => (4.0, 8.0 * registers),
                _ => (time, 1.5 * time * lanes),
            };
        }
        Expr::Binary(BinaryOp::MulHigh, ..) => 4.0 * lanes,
        Expr::Binary(BinaryOp::Mul, ..) if is_long(scalar) => costs.long_multiplication,
        Expr::Binary(BinaryOp::Shr, ..) if scalar == Scalar::I64 => costs.long_arithmetic_shift,
        Expr::Unary(op, _) if scalar.is_integer() && op > hotloop_ir::UnaryOp::Rint => 8.0,
        Expr::Convert(a) | Expr::ConvertOrLeast(a) => match (builder.scalar_of(a), scalar) {
            (from, to) if from.is_float() && is_long(to) => costs.float_to_long,
            (from, to) if to.is_float() && is_long(from) => costs.long_to_float,
            _ => 1.0,
        },
        Expr::Math(function, _) if crate::math::is_library(function) => time * lanes,
        _ => time,
    };
    (time, vector * registers)
}

/// How many registers advance together, in a body of this many operations.
pub(super) fn interleave(operations: u32, has_loops: bool, is_lane_by_lane: bool) -> u32 {
    match operations {
        _ if is_lane_by_lane => 1 + u32::from(operations <= 100),
        0..=100 if !has_loops => 4,
        0..=SHORT_NEST => 4,
        _ => 1 + u32::from(operations <= 300),
    }
}

/// How many operations of `body` vary, and pass `filter`. Each that LLVM cannot narrow counts as
/// more than [`NARROWED`].
fn count_arithmetic(
    body: &Block,
    varying: &FxHashSet<Value>,
    filter: impl Fn(Value) -> bool,
) -> u32 {
    let mut count = 0;
    walk(body, &mut |stmt| {
        if let Stmt::Let(value, expr @ (Expr::Binary(..) | Expr::Unary(..))) = stmt {
            let is_simple = matches!(expr, Expr::Binary(op, ..) if !matches!(op, BinaryOp::Div | BinaryOp::Rem | BinaryOp::Shr));
            count += u32::from(varying.contains(value) && filter(*value))
                * if is_simple { 1 } else { NARROWED + 1 };
        }
    });
    count
}

/// The values that depend on `index`, through operands or locals.
pub(super) fn varying(index: Value, body: &Block) -> FxHashSet<Value> {
    let (mut values, mut locals) = (FxHashSet::from_iter([index]), FxHashSet::<Local>::default());
    loop {
        let known = values.len() + locals.len();
        walk(body, &mut |stmt| {
            let mut varies =
                matches!(stmt, Stmt::Let(_, Expr::Get(local)) if locals.contains(local));
            stmt.operands(|operand| varies |= values.contains(operand));
            if varies {
                stmt.definitions(|value| _ = values.insert(*value));
                match stmt {
                    Stmt::Var(local, _) | Stmt::Set(local, _) => _ = locals.insert(*local),
                    Stmt::If { then, otherwise, .. } => {
                        locals.extend([then, otherwise].into_iter().flat_map(|b| assigned(b)));
                    }
                    _ => {}
                }
            }
        });
        if values.len() + locals.len() == known {
            return values;
        }
    }
}
