//! Runs a loop of a nest in lanes, with no test of its own.
//!
//! The loop must carry no dependence and no local. If it holds other loops, those run once for all
//! lanes, which does the work of an interchange, and each element still gets its terms in order.
//! Each group becomes an independent loop of a constant length, which the vectoriser widens.
//!
//! ```text
//! for j in 0..n {                    for first in 0..n step 16 {
//!   for i in 1..m {                    for lane in 0..16 independent {
//!     a[i, j] += a[i - 1, j]   =>        for i in 1..m { a[i, first + lane] += ... }
//! ```

use hotloop_ir::visit::{any, walk};
use hotloop_ir::{BinaryOp, Builder, CompareOp, Expr, For, Stmt, Target, Value};

use super::model::Nest;
use super::writer::{Instance, Mode, Writer};
use crate::cost;
use crate::loops::accesses::Stride;
use crate::loops::profit::{self, COSTLY};
use crate::polynomial::Polynomial;

/// How the iterations run that do not fill a register.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tail {
    Scalar,
    /// In a full register that ends with the loop. Some iterations run twice, to the same effect.
    Overlapped,
    Masked,
}

#[derive(Clone, Copy)]
pub(super) struct Width {
    /// In one register.
    pub lanes: u32,
    pub registers: u32,
    pub tail: Tail,
    pub has_gathers: bool,
}

impl Width {
    pub fn of(builder: &Builder, nest: &Nest, target: &Target, counted: &For) -> Self {
        let varying = profit::varying(counted.index, &counted.body);
        let (mut widest, mut has_gathers, mut loaded, mut stored) =
            (1, false, Vec::new(), Vec::new());
        walk(&counted.body, &mut |stmt| match (stmt, nest.location(builder, stmt)) {
            (_, Some(location)) => {
                let is_store = matches!(stmt, Stmt::Store { .. });
                if is_store { &mut stored } else { &mut loaded }.push(location.array);
                if location.mentions(counted.index) {
                    widest = widest.max(location.scalar.bytes());
                    has_gathers |= nest.arrays.stride(location, counted.index) == Stride::Across;
                }
            }
            (Stmt::Let(value, expr), _) if varying.contains(value) && !nest.is_affine(*value) => {
                let scalar = builder.scalar_of(*value);
                if scalar.is_float() || !matches!(expr, Expr::Convert(_) | Expr::Get(_)) {
                    widest = widest.max(scalar.bytes());
                }
            }
            _ => {}
        });
        let cost::Cost { operations, is_open_ended } = cost::of_block(&counted.body);
        let tail = match () {
            () if is_open_ended => Tail::Masked,
            () if stored.iter().all(|array| !loaded.contains(array)) => Tail::Overlapped,
            () if operations as f32 >= 2.0 * COSTLY => Tail::Masked,
            () => Tail::Scalar,
        };
        let lanes = target.vector_bytes / widest;
        let registers = profit::interleave(operations, is_open_ended, has_gathers).min(64 / lanes);
        Self { lanes, registers, tail, has_gathers }
    }

    pub fn whole(self) -> u32 {
        self.lanes * self.registers
    }
}

pub(super) fn write(writer: &mut Writer, outer: &Instance, counted: &For, width: Width) {
    let [start, end] = writer.bounds(outer, counted);
    let is_innermost = !any(&counted.body, &mut Stmt::is_loop);
    if is_innermost {
        writer.poll(Polynomial::from(end) - start);
    }
    let before_group = |writer: &mut Writer| {
        if !is_innermost {
            writer.poll_for(counted, width.registers.into());
        }
    };
    let body = |writer: &mut Writer, at| writer.iteration(outer, counted, at);
    write_groups(writer, [start, end], width, &before_group, &body);
}

/// Calls `body` for each form of an iteration that is needed to cover the bounds.
pub(super) fn write_groups(
    writer: &mut Writer,
    [start, end]: [Value; 2],
    width: Width,
    before_group: &dyn Fn(&mut Writer),
    body: &dyn Fn(&mut Writer, Polynomial),
) {
    let Width { lanes, registers, tail, .. } = width;
    let (end, mut next) = (writer.builder.max(start, end), start);
    let sizes = [
        (registers > 1 || tail != Tail::Overlapped, width.whole()),
        (registers > 1 && tail == Tail::Scalar, lanes),
    ];
    for (_, size) in sizes.into_iter().filter(|stage| stage.0) {
        let left = writer.builder.sub(end, next);
        let covered = writer.builder.binary_with(BinaryOp::And, left, -i64::from(size));
        let stop = writer.builder.add(next, covered);
        writer.counted([next, stop], size, |writer, first| {
            before_group(writer);
            writer.in_lanes(size, |writer, lane| body(writer, Polynomial::from(first) + lane));
        });
        next = stop;
    }
    if tail == Tail::Masked {
        return writer.counted([next, end], lanes, |writer, first| {
            before_group(writer);
            writer.in_lanes(lanes, |writer, lane| {
                let left = writer.builder.sub(end, first);
                let is_active = writer.builder.lt(lane, left);
                writer.when(is_active, |writer| body(writer, Polynomial::from(first) + lane));
            });
        });
    }
    if tail == Tail::Overlapped {
        let last = writer.builder.binary_with(BinaryOp::Sub, end, lanes.into());
        let is_long = writer.builder.compare(CompareOp::Ge, last, start);
        let stop = writer.builder.select(is_long, end, next);
        writer.counted([next, stop], lanes, |writer, first| {
            let first = writer.builder.min(first, last);
            writer.in_lanes(lanes, |writer, lane| body(writer, Polynomial::from(first) + lane));
        });
        next = stop;
    }
    writer.counted([next, end], 1, |writer, index| {
        writer.in_mode(Mode::Scalar, |writer| body(writer, index.into()));
    });
}
