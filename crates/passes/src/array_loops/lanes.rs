//! Rewrites the innermost loop of an array statement as groups of lanes. The main loop takes whole
//! groups from arrays that have their usual strides, and so needs no masks and no gathers.
//!
//! - The last group is moved back to end with the row. It computes some elements twice, so this is not
//!   done if the target is also a source.
//! - An array that turns out to be broadcast along the row is read from a buffer full of its element.
//! - One more copy of the body takes short rows, other strides and whatever else is left. It is scalar
//!   if the body is cheap, and masked if it is costly.
//!
//! ```text
//! for i in 0..n { b[i] = a[i] * 2 }   =>   if the strides are usual && n >= 8 {
//!                                            for g in 0..n step 8 {
//!                                              for i in min(g, n - 8).. + 8 independent { ... }
//!                                            }
//!                                          } else { for i in 0..n { ... } }
//! ```

use hotloop_ir::visit::{walk, walk_mut};
use hotloop_ir::{
    BinaryOp, Block, Builder, CompareOp, Expr, For, Scalar, Schedule, Stmt, Target, Value,
};

use super::streams::{self, Definitions, Stream, Stride};
use crate::control::{continues_to_breaks, rewrite_block, zeroed_locals};
use crate::copy::Renaming;
use crate::cost;

/// The vectoriser loads elements that are up to this many of their own size apart without a gather.
const MAX_SPACING: i64 = 4;
/// With this many operations for each array, gathers and masks cost less than scalar code does.
const COSTLY_OPERATIONS: u32 = 10;
/// Up to this many operations, a costly body has four registers in flight to hide its latency.
const FOURFOLD_OPERATIONS: u32 = 130;
/// So has a body this short, to spread the cost of the loop itself.
const SHORT_OPERATIONS: u32 = 6;
/// From this many on, it has enough independent work in one.
const SINGLE_OPERATIONS: u32 = 400;
const MAX_LANES: u32 = 64;
/// A row that has no lanes is not worth a call below this length.
const SHORT_ROW: u32 = 16;

/// How much code a statement may have.
#[derive(Clone, Copy)]
pub(super) struct Budget<'a> {
    pub target: &'a Target,
    /// Whether the function has so many that the optimiser's time counts for more than usual.
    pub is_tight: bool,
}

/// An innermost loop, and the plan for it.
pub(super) struct Row<'a> {
    counted: &'a For,
    streams: Vec<Stream>,
    /// The lanes of the main loop, if there is one.
    lanes: Option<u32>,
    /// The lanes of the loop for the rest, unless that is scalar.
    masked_lanes: Option<u32>,
    /// Whether a source's stride may well be zero.
    may_broadcast: bool,
    /// About how many operations an element takes.
    pub operations: u32,
}

/// Where the lanes of one stream find their elements: at `base + first * step`, and on from there at
/// the usual stride.
#[derive(Clone, Copy)]
struct Cursor {
    base: Value,
    step: Value,
}

/// Whether vector code can reach a stream's elements, where they usually lie, without a gather.
fn is_near(stream: &Stream) -> bool {
    let (stride, most) = (stream.stride.usual(), if stream.is_stored { 1 } else { MAX_SPACING });
    stride == -stream.bytes
        || (stride % stream.bytes == 0 && (1..=most).contains(&(stride / stream.bytes)))
}

/// What a body does for each element.
#[derive(Default)]
struct Work {
    operations: u32,
    /// The size of the widest number that it keeps in vectors.
    widest: u32,
    /// Whether it divides integers in a way for which there is no vector code.
    divides: bool,
}

impl Work {
    fn of(builder: &Builder, definitions: &Definitions, counted: &For) -> Self {
        let mut work = Self { widest: 1, ..Self::default() };
        walk(&counted.body, &mut |stmt| {
            let (Stmt::Let(value, _) | Stmt::Store { value, .. }) = stmt else { return };
            let scalar = builder.scalar_of(*value);
            let is_wide = match stmt {
                Stmt::Let(_, Expr::Offset(..)) => return,
                Stmt::Let(_, Expr::Binary(BinaryOp::Mul, it, _)) if *it == counted.index => return,
                Stmt::Let(_, Expr::Binary(BinaryOp::Div | BinaryOp::Rem, _, by)) => {
                    let is_constant = matches!(definitions.get(by), Some(Expr::Const(_)));
                    work.divides |= scalar.is_integer() && (!is_constant || scalar.bytes() == 8);
                    true
                }
                Stmt::Let(_, Expr::Load { .. } | Expr::Binary(BinaryOp::Shr, ..)) => true,
                // LLVM narrows other arithmetic on integers to the width of its result.
                Stmt::Let(..) => scalar.is_float(),
                _ => true,
            };
            work.widest = work.widest.max(if is_wide { scalar.bytes() } else { 1 });
            work.operations += if let Stmt::Let(_, expr) = stmt { cost::of_expr(expr) } else { 1 };
        });
        work
    }
}

impl<'a> Row<'a> {
    pub fn new(
        builder: &Builder,
        definitions: &Definitions,
        counted: &'a For,
        budget: Budget,
        may_broadcast: bool,
    ) -> Self {
        let streams = streams::of(builder, definitions, counted);
        let Work { operations, widest, divides } = Work::of(builder, definitions, counted);
        let has_lanes = streams::cover(&streams, definitions, counted)
            && !(divides && operations < 4 * COSTLY_OPERATIONS);
        let is_costly = has_lanes && operations >= COSTLY_OPERATIONS * streams.len() as u32;
        let registers = match operations {
            SINGLE_OPERATIONS.. => 1,
            ..=FOURFOLD_OPERATIONS if is_costly && !budget.is_tight => 4,
            _ if widest == 1 => 1,
            // The rows of a nest are often short, but a vector is one long row.
            ..=SHORT_OPERATIONS if !may_broadcast && !budget.is_tight && widest == 8 => 4,
            _ => 2,
        };
        let in_registers =
            |count: u32| (count * budget.target.vector_bytes / widest).min(MAX_LANES);
        let has_main_loop = has_lanes && streams.iter().all(is_near);
        let lanes = has_main_loop.then(|| in_registers(registers));
        let masked_lanes = is_costly.then(|| in_registers(if has_main_loop { 1 } else { 2 }));
        Self { counted, streams, lanes, masked_lanes, may_broadcast, operations }
    }

    /// The length below which a row runs as scalar code, if there is one.
    pub fn shortest_in_lanes(&self) -> Option<i64> {
        self.masked_lanes.is_none().then(|| self.lanes.unwrap_or(SHORT_ROW).into())
    }

    /// The strides that may be so long that each element lies in a cache line of its own.
    pub fn unknown_strides(&self) -> Vec<Value> {
        let unknown = |stream: &Stream| match stream.stride {
            Stride::Variable { value, .. } if stream.may_be_far => Some(value),
            _ => None,
        };
        self.streams.iter().filter_map(unknown).collect()
    }

    pub fn emit(&self, builder: &mut Builder, (start, end): (Value, Value)) {
        let Some(lanes) = self.lanes else { return self.emit_rest(builder, (start, end), None) };
        let (count, is_usual) = (builder.sub(end, start), self.has_usual_strides(builder));
        let is_long = builder.compare_with(CompareOp::Ge, count, lanes.into());
        let (condition, reached) = (builder.and(is_long, is_usual), builder.var(start));
        let shared: Option<Vec<Cursor>> = self.masked_lanes.map(|_| {
            let is_any = builder.lt(start, end);
            self.cursors(builder, lanes, is_any)
        });
        builder.when(condition, |builder| {
            let cursors = shared.clone().unwrap_or_else(|| self.cursors(builder, lanes, condition));
            let is_in_place = self.is_in_place(builder);
            let whole = builder.binary_with(BinaryOp::And, count, -i64::from(lanes));
            let whole = builder.add(start, whole);
            let stop = builder.select(is_in_place, whole, end);
            let last = builder.binary_with(BinaryOp::Sub, end, lanes.into());
            builder.counted(Schedule::Elementwise, (start, stop), lanes, |builder, next| {
                let is_exact = builder.constant_of(is_in_place) == Some(1);
                let first = if is_exact { next } else { builder.min(next, last) };
                in_lanes(builder, lanes, |builder, lane| {
                    let addresses = self.addresses(builder, &cursors, first, lane);
                    let (index, mut body) = (builder.add(first, lane), self.body(builder));
                    walk_mut(&mut body, &mut |stmt| {
                        stmt.operands_mut(|it| *it = self.among(&addresses, *it).unwrap_or(*it))
                    });
                    self.emit_copy(builder, &body, index);
                });
            });
            builder.set(reached, stop);
        });
        let reached = builder.get(reached);
        self.emit_rest(builder, (reached, end), shared.as_deref().map(|it| (is_usual, it)));
    }

    pub fn emit_scalar(&self, builder: &mut Builder, range: (Value, Value)) {
        builder.counted(Schedule::Elementwise, range, 1, |builder, index| {
            let body = self.body(builder);
            self.emit_copy(builder, &body, index);
        });
    }

    /// `usual` has the cursors, and the condition under which they hold.
    fn emit_rest(
        &self,
        builder: &mut Builder,
        (start, end): (Value, Value),
        usual: Option<(Value, &[Cursor])>,
    ) {
        let Some(lanes) = self.masked_lanes else { return self.emit_scalar(builder, (start, end)) };
        builder.counted(Schedule::Elementwise, (start, end), lanes, |builder, first| {
            let (left, most) = (builder.sub(end, first), builder.index(lanes.into()));
            let count = builder.min(left, most);
            let count = builder.convert(count, Scalar::I32);
            in_lanes(builder, lanes, |builder, lane| {
                let number = builder.convert(lane, Scalar::I32);
                let is_inside = builder.lt(number, count);
                let (index, mut body) = (builder.add(first, lane), self.body(builder));
                if let Some((condition, cursors)) = usual {
                    let addresses = self.addresses(builder, cursors, first, lane);
                    body =
                        builder.block(|builder| self.choose(builder, body, condition, &addresses));
                }
                builder.when(is_inside, |builder| self.emit_copy(builder, &body, index));
            });
        });
    }

    /// Emits `body`, with each access to a stream at one of `addresses` if `condition` holds.
    fn choose(&self, builder: &mut Builder, body: Block, condition: Value, addresses: &[Value]) {
        let mut parts = Vec::new();
        rewrite_block(builder, body, &mut |builder, stmt| {
            let usual = |address: Value| {
                let part = parts.iter().find(|it: &&(Value, Value)| it.0 == address);
                self.among(addresses, address).or(part.map(|it| it.1))
            };
            match stmt {
                Stmt::Let(part, Expr::Offset(first, bytes)) if let Some(first) = usual(first) => {
                    parts.push((part, builder.offset(first, bytes)));
                    builder.push(stmt);
                }
                Stmt::Let(value, Expr::Load { address, .. })
                    if let Some(usual) = usual(address) =>
                {
                    let scalar = builder.scalar_of(value);
                    let loaded = zeroed_locals(builder, &[scalar])[0];
                    either(builder, condition, [usual, address], |builder, address| {
                        let value = builder.load(scalar, address);
                        builder.set(loaded, value);
                    });
                    builder.push(Stmt::Let(value, Expr::Get(loaded)));
                }
                Stmt::Store { address, value, .. } if let Some(usual) = usual(address) => {
                    either(builder, condition, [usual, address], |it, to| it.store(to, value));
                }
                _ => builder.push(stmt),
            }
        });
    }

    /// What stands for `address` among `addresses`, which has one for each stream.
    fn among(&self, addresses: &[Value], address: Value) -> Option<Value> {
        Some(addresses[self.streams.iter().position(|stream| stream.address == address)?])
    }

    fn body(&self, builder: &mut Builder) -> Block {
        continues_to_breaks(builder, self.counted.body.clone(), self.counted.label)
    }

    fn emit_copy(&self, builder: &mut Builder, body: &Block, index: Value) {
        let mut renaming = Renaming::default();
        renaming.values.insert(self.counted.index, index);
        let body = renaming.copy(body, None, &mut builder.function);
        builder.extend(body);
    }

    /// The address of each stream's element in one lane of the group that starts at `first`.
    fn addresses(
        &self,
        builder: &mut Builder,
        cursors: &[Cursor],
        first: Value,
        lane: Value,
    ) -> Vec<Value> {
        let address = |(stream, cursor): (&Stream, &Cursor)| {
            let start = at(builder, cursor.base, first, cursor.step);
            let stride = builder.index(stream.stride.usual());
            at(builder, start, lane, stride)
        };
        self.streams.iter().zip(cursors).map(address).collect()
    }

    /// The stride of a stream for which a stride of zero gets a buffer.
    fn stride_if_broadcast(&self, stream: &Stream) -> Option<Value> {
        let Stride::Variable { value, usual } = stream.stride else { return None };
        let is_whole = usual == stream.bytes && usual.count_ones() == 1;
        (self.may_broadcast && is_whole && !stream.is_stored).then_some(value)
    }

    /// Whether each stride that is known only at run time is the usual one, or has a buffer.
    fn has_usual_strides(&self, builder: &mut Builder) -> Value {
        self.streams.iter().fold(builder.bool(true), |all, stream| {
            let Stride::Variable { value, usual } = stream.stride else { return all };
            let mut holds = builder.compare_with(CompareOp::Eq, value, usual);
            if self.stride_if_broadcast(stream).is_some() {
                let is_broadcast = builder.compare_with(CompareOp::Eq, value, 0);
                holds = builder.or(holds, is_broadcast);
            }
            builder.and(all, holds)
        })
    }

    /// Whether the target is also a source. No other overlap is possible.
    fn is_in_place(&self, builder: &mut Builder) -> Value {
        let mut found = builder.bool(false);
        for target in self.streams.iter().filter(|it| it.is_stored) {
            // The simplifier may have merged the addresses of the two.
            if target.is_loaded {
                return builder.bool(true);
            }
            for source in self.streams.iter().filter(|it| it.is_loaded) {
                let is_same = builder.eq(source.base, target.base);
                found = builder.or(found, is_same);
            }
        }
        found
    }

    /// The cursors for the usual strides. `is_any` says that the row has an element.
    fn cursors(&self, builder: &mut Builder, lanes: u32, is_any: Value) -> Vec<Cursor> {
        let (mut needs_buffers, mut buffers) = (builder.bool(false), Vec::new());
        let cursors = Vec::from_iter(self.streams.iter().map(|stream| {
            let Some(step) = self.stride_if_broadcast(stream) else {
                return Cursor { base: stream.base, step: builder.index(stream.stride.usual()) };
            };
            let is_broadcast = builder.compare_with(CompareOp::Eq, step, 0);
            let buffer = builder.slot(lanes * stream.bytes as u32);
            needs_buffers = builder.or(needs_buffers, is_broadcast);
            buffers.push((stream, buffer));
            Cursor { base: builder.select(is_broadcast, buffer, stream.base), step }
        }));
        if !buffers.is_empty() {
            let condition = builder.and(needs_buffers, is_any);
            builder.when(condition, |builder| {
                buffers
                    .into_iter()
                    .for_each(|(stream, it)| repeat_first(builder, stream, it, lanes));
            });
        }
        cursors
    }
}

/// Fills a buffer with the first element of a stream.
fn repeat_first(builder: &mut Builder, stream: &Stream, buffer: Value, lanes: u32) {
    let scalar =
        [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][stream.bytes.min(8).ilog2() as usize];
    let offsets = (0..stream.bytes).step_by(8);
    let parts = Vec::from_iter(offsets.clone().map(|offset| {
        let address = builder.offset_by(stream.base, offset);
        builder.load(scalar, address)
    }));
    in_lanes(builder, lanes, |builder, lane| {
        let bytes = builder.index(stream.bytes);
        let element = at(builder, buffer, lane, bytes);
        let addresses = Vec::from_iter(offsets.map(|offset| builder.offset_by(element, offset)));
        addresses.into_iter().zip(parts).for_each(|(address, part)| builder.store(address, part));
    });
}

/// One group, which the vectoriser widens.
fn in_lanes(builder: &mut Builder, lanes: u32, body: impl FnOnce(&mut Builder, Value)) {
    let range = (builder.index(0), builder.index(lanes.into()));
    builder.counted(Schedule::Independent, range, 1, body);
}

fn either(
    builder: &mut Builder,
    condition: Value,
    addresses: [Value; 2],
    access: impl Fn(&mut Builder, Value),
) {
    let [then, otherwise] = addresses.map(|it| builder.block(|builder| access(builder, it)));
    builder.push(Stmt::If { condition, then, otherwise });
}

fn at(builder: &mut Builder, base: Value, index: Value, stride: Value) -> Value {
    let distance = builder.mul(index, stride);
    builder.offset(base, distance)
}
