//! Tiling, of two perfectly nested loops that carry no dependence: the *rows* and the *columns*.
//!
//! Their iterations may run in any order, so they run in tiles whose data stays in the caches. For a
//! transpose that is all ([`write_blocks`]).
//!
//! A *product* has a third loop inside, which reads a row's data and a column's data, and stores
//! nothing ([`write_product`]). A strip of the data of a few columns is packed side by side, and a few
//! rows run over it together, with their totals in registers. Totals wait on the stack between strips,
//! so each gets its terms in the order in which they were written.
//!
//! ```text
//! for i in 0..n {                    for each tile {
//!   for j in 0..m {                    for i, j in it { t[i, j] = 0 }
//!     t = 0                            for each strip of k, and each 8 columns {
//!     for k in 0..p {          =>        for k, j { packed[k, j] = b[k, j] }
//!       t += a[i, k] * b[k, j]           for each 4 rows { for k { t[i, j] += a[i, k] * packed[k, j] } }
//!     }                                }
//!     c[i, j] = t                      for i, j in it { c[i, j] = t[i, j] }
//! ```
//!
//! The columns' bounds may depend on the row, as in a triangle. The third loop then also runs for
//! some pairs that the nest does not have. It reads only data of rows and columns that do exist, and
//! the results are dropped.

use hotloop_ir::visit::any;
use hotloop_ir::{BinaryOp, Builder, CompareOp, Expr, For, Stmt, Target, Value};

use super::arrays::Location;
use super::jam::write_fused;
use super::lanes::{Tail, Width, write_groups};
use super::model::Nest;
use super::phases::Phases;
use super::writer::{Instance, Mode, Writer};
use crate::control::element;
use crate::loops::carried::assigned;
use crate::polynomial::Polynomial;

/// The rows and the columns of a block of a transpose. Its cache lines and pages stay at hand from one row
/// to the next, and its rows are long enough for the CPU to prefetch.
const BLOCK: [u32; 2] = [128, 512];
/// The rows of a product's tile, which share the cost of packing.
const TILE_ROWS: u32 = 192;
/// The stack for a tile's totals, and that for a packed strip, which is to stay in the first cache.
const TOTALS_BYTES: u32 = 48 << 10;
const PACKED_BYTES: u32 = 16 << 10;
/// A longer body has enough work for each load, and would spill.
const MAX_OPERATIONS: u32 = 20;
const MAX_PACKED: usize = 4;
/// With fewer steps in a whole row, as in a rotation of points, the sweeps cost more than they save.
const MIN_ROW_STEPS: i64 = 32;

/// How many rows a thread takes at a time, of `count`. Few would not pay for their packing.
pub(super) fn grain(builder: &mut Builder, count: Value) -> Value {
    let share = builder.binary_with(BinaryOp::Div, count, 16);
    let share = builder.binary_with(BinaryOp::And, share, -8);
    let [least, most] = [32, TILE_ROWS].map(|rows| builder.index(rows.into()));
    let share = builder.max(share, least);
    builder.min(share, most)
}

/// The shape of a product's innermost loop.
#[derive(Clone, Copy)]
pub(super) struct Product {
    /// Of that loop, in the columns' body.
    pub position: usize,
    pub rows: u32,
    pub width: Width,
}

/// Whether the columns' bounds move evenly from row to row, and their number by at most one.
pub(super) fn can_tile(nest: &Nest, rows: &For, columns: &For) -> bool {
    nest.limits(columns).is_some_and(|[first, last]| {
        let [first, last] = [first, last].map(|it| it.coefficient_of(rows.index).as_constant());
        first.zip(last).is_some_and(|(first, last)| last.abs_diff(first) <= 1)
    })
}

/// The elements that `inner` loads and that depend on the column.
fn packed<'a>(builder: &Builder, nest: &'a Nest, columns: &For, inner: &For) -> Vec<&'a Location> {
    let mut found = Vec::new();
    for location in inner.body.iter().filter_map(|stmt| nest.location(builder, stmt)) {
        if location.mentions(columns.index) && !found.contains(&location) {
            found.push(location);
        }
    }
    found
}

impl Product {
    pub fn find(
        builder: &Builder,
        nest: &Nest,
        target: &Target,
        rows: &For,
        columns: &For,
    ) -> Option<Self> {
        let position = columns.body.iter().position(Stmt::is_loop)?;
        let phases = Phases::new(builder, &columns.body, position)?;
        let (inner, packed) = (phases.inner, packed(builder, nest, columns, phases.inner));
        let is_plain = |stmt: &Stmt| match stmt {
            Stmt::Let(_, expr) => !matches!(expr, Expr::Load { mask: Some(_), .. }),
            _ => matches!(stmt, Stmt::Var(..) | Stmt::Set(..)),
        };
        let lanes = Width::of(builder, nest, target, columns).lanes;
        // Half of the registers hold totals.
        let totals = assigned(&inner.body).len().max(1) as u32;
        let together = target.vector_registers / 4 / totals.next_power_of_two();
        let is_product = inner.body.iter().all(is_plain)
            && nest.operations(&inner.body) <= MAX_OPERATIONS
            && [phases.prologue, phases.epilogue].iter().all(|it| !any(it, &mut Stmt::is_loop))
            && [rows, columns].iter().all(|outer| !nest.is_bounded_by(inner, outer.index))
            && (1..=MAX_PACKED).contains(&packed.len())
            && packed.iter().all(|location| !location.mentions(rows.index))
            && (1..=TOTALS_BYTES / TILE_ROWS / (2 * lanes)).contains(&phases.bytes())
            && together > 1;
        let width = Width { lanes, registers: 2, tail: Tail::Scalar, has_gathers: false };
        is_product.then_some(Self { position, rows: together, width })
    }
}

/// Two loops that are being tiled.
#[derive(Clone, Copy)]
struct Grid<'a> {
    around: &'a Instance,
    rows: &'a For,
    columns: &'a For,
}

/// The bounds of a tile's rows and of its columns.
#[derive(Clone, Copy)]
struct Tile {
    rows: [Value; 2],
    columns: [Value; 2],
}

/// Calls `write` for the bounds of each strip of `size` iterations.
fn strips(
    writer: &mut Writer,
    bounds: [Value; 2],
    size: u32,
    write: impl FnOnce(&mut Writer, [Value; 2]),
) {
    writer.counted(bounds, size, |writer, start| {
        let end = writer.builder.binary_with(BinaryOp::Add, start, size.into());
        let end = writer.builder.min(end, bounds[1]);
        write(writer, [start, end]);
    });
}

impl<'a> Grid<'a> {
    fn new(around: &'a Instance, rows: &'a For) -> Option<Self> {
        let [Stmt::For(columns)] = &rows.body[..] else { return None };
        Some(Self { around, rows, columns })
    }

    /// The bounds of the rows that have any column.
    fn filled_rows(self, writer: &mut Writer) -> [Value; 2] {
        let [start, end] = writer.bounds(self.around, self.rows);
        let Some([first, last]) = writer.nest.limits(self.columns) else { return [start, end] };
        let (spare, builder) =
            (self.around.polynomial(&(last.clone() - first)), &mut *writer.builder);
        let at_zero = spare.at(self.rows.index, &0.into());
        match spare.coefficient_of(self.rows.index).as_constant() {
            Some(1) => {
                let lowest = (at_zero * -1).emit(builder);
                [builder.max(start, lowest), end]
            }
            Some(-1) => {
                let beyond = (at_zero + 1).emit(builder);
                [start, builder.min(end, beyond)]
            }
            _ => {
                let spare = at_zero.emit(builder);
                let is_filled = builder.compare_with(CompareOp::Ge, spare, 0);
                [start, builder.select(is_filled, end, start)]
            }
        }
    }

    /// Bounds that cover the columns of all rows from one to another.
    fn columns_between(self, writer: &mut Writer, rows: [Polynomial; 2]) -> [Value; 2] {
        let [a, b] = rows.map(|row| {
            let row = self.around.with(writer.builder, self.rows.index, row);
            writer.bounds(&row, self.columns)
        });
        [writer.builder.min(a[0], b[0]), writer.builder.max(a[1], b[1])]
    }

    fn tiles(
        self,
        writer: &mut Writer,
        [height, width]: [u32; 2],
        write: impl FnOnce(&mut Writer, Tile),
    ) {
        let bounds = self.filled_rows(writer);
        strips(writer, bounds, height, |writer, rows| {
            let bounds =
                self.columns_between(writer, [rows[0].into(), Polynomial::from(rows[1]) - 1]);
            strips(writer, bounds, width, |writer, columns| {
                writer.poll_for(self.columns, (height * width / 16).into());
                write(writer, Tile { rows, columns });
            });
        });
    }

    /// Calls `write` for the iterations in a tile, in lanes, with their rows and columns within it.
    fn sweep(
        self,
        writer: &mut Writer,
        tile: Tile,
        width: Width,
        write: &dyn Fn(&mut Writer, &mut Instance, [Polynomial; 2]),
    ) {
        writer.counted(tile.rows, 1, |writer, row| {
            let instance = self.around.with(writer.builder, self.rows.index, row);
            let [start, end] = writer.bounds(&instance, self.columns);
            let bounds = [
                writer.builder.max(start, tile.columns[0]),
                writer.builder.min(end, tile.columns[1]),
            ];
            write_groups(writer, bounds, width, &|_| {}, &|writer, column| {
                let mut instance = instance.with(writer.builder, self.columns.index, &column);
                write(
                    writer,
                    &mut instance,
                    [Polynomial::from(row) - tile.rows[0], column - tile.columns[0]],
                );
            });
        });
    }
}

pub(super) fn write_blocks(writer: &mut Writer, around: &Instance, rows: &For, width: Width) {
    let Some(grid) = Grid::new(around, rows) else { return };
    grid.tiles(writer, [BLOCK[0], BLOCK[1].max(width.whole())], |writer, tile| {
        grid.sweep(writer, tile, width, &|writer, instance, _| {
            writer.block(instance, &grid.columns.body)
        });
    });
}

pub(super) fn write_product(writer: &mut Writer, around: &Instance, rows: &For, product: Product) {
    let Some(grid) = Grid::new(around, rows) else { return };
    let Stmt::For(inner) = &grid.columns.body[product.position] else { return };
    let short = (&[grid.columns, inner][..], MIN_ROW_STEPS);
    writer.unless_short(around, rows, short, |writer| write_tiles(writer, grid, product));
}

fn write_tiles(writer: &mut Writer, grid: Grid, product: Product) {
    let builder = &mut *writer.builder;
    let Some(mut phases) = Phases::new(builder, &grid.columns.body, product.position) else {
        return;
    };
    let (whole, packed) =
        (product.width.whole(), packed(builder, writer.nest, grid.columns, phases.inner));
    let columns = TOTALS_BYTES / TILE_ROWS / phases.bytes() / whole * whole;
    let strip = PACKED_BYTES / whole / packed.iter().map(|it| it.scalar.bytes()).sum::<u32>();
    phases.reserve(builder, TILE_ROWS * columns);
    let packed = packed.into_iter().map(|it| (it, builder.slot(strip * whole * it.scalar.bytes())));
    let kernel = Kernel { grid, product, phases: &phases, packed: packed.collect(), columns };
    let single = Width { registers: 1, ..product.width };
    grid.tiles(writer, [TILE_ROWS, columns], |writer, tile| {
        grid.sweep(writer, tile, single, &|writer, instance, within| {
            writer.block(instance, phases.prologue);
            phases.save(writer.builder, instance, &kernel.position(within));
        });
        let bounds = writer.bounds(grid.around, phases.inner);
        strips(writer, bounds, strip, |writer, steps| {
            strips(writer, tile.columns, whole, |writer, panel| {
                kernel.pack(writer, panel, steps);
                kernel.multiply(writer, tile, panel, steps);
            });
        });
        grid.sweep(writer, tile, single, &|writer, instance, within| {
            phases.restore(writer, instance, &kernel.position(within));
            writer.block(instance, phases.epilogue);
        });
    });
}

/// The innermost loops of a product, for a *panel* of columns and a strip of steps.
struct Kernel<'a> {
    grid: Grid<'a>,
    product: Product,
    phases: &'a Phases<'a>,
    /// Each element that is packed, and where to.
    packed: Vec<(&'a Location, Value)>,
    /// Those of a tile.
    columns: u32,
}

impl Kernel<'_> {
    fn position(&self, [row, column]: [Polynomial; 2]) -> Polynomial {
        row * i64::from(self.columns) + column
    }

    /// For each packed element, its address for a lane at some step of the strip.
    fn addresses(&self, builder: &mut Builder, step: Polynomial, lane: Value) -> Vec<Value> {
        let at = (step * i64::from(self.product.width.whole()) + lane).emit(builder);
        self.packed
            .iter()
            .map(|(it, slot)| element(builder, *slot, at, it.scalar.bytes()))
            .collect()
    }

    /// A panel with too few columns repeats its last one.
    fn pack(&self, writer: &mut Writer, [first, end]: [Value; 2], steps: [Value; 2]) {
        let whole = self.product.width.whole();
        let copy = |writer: &mut Writer, step: Value, lane: Value, column: Polynomial| {
            let instance = self.grid.around.with(writer.builder, self.grid.columns.index, column);
            let instance = instance.with(writer.builder, self.phases.inner.index, step);
            let addresses = self.addresses(writer.builder, Polynomial::from(step) - steps[0], lane);
            for ((location, _), address) in self.packed.iter().zip(addresses) {
                let value = writer.load(instance.location(location), None);
                writer.builder.store(address, value);
            }
        };
        let count = writer.builder.sub(end, first);
        let condition = writer.builder.compare_with(CompareOp::Eq, count, whole.into());
        let then = writer.afresh(|writer| {
            writer.counted(steps, 1, |writer, step| {
                writer.in_lanes(whole, |writer, lane| {
                    copy(writer, step, lane, Polynomial::from(first) + lane)
                });
            });
        });
        let otherwise = writer.afresh(|writer| {
            let [zero, all, one] = [0, whole.into(), 1].map(|number| writer.builder.index(number));
            writer.counted([zero, all], 1, |writer, lane| {
                let (column, last) =
                    (writer.builder.add(first, lane), writer.builder.sub(end, one));
                let column = writer.builder.min(column, last);
                writer.counted(steps, 1, |writer, step| {
                    writer.in_mode(Mode::Scalar, |writer| copy(writer, step, lane, column.into()));
                });
            });
        });
        writer.builder.push(Stmt::If { condition, then, otherwise });
    }

    /// A group with too few rows repeats its last one.
    fn multiply(&self, writer: &mut Writer, tile: Tile, panel: [Value; 2], steps: [Value; 2]) {
        strips(writer, tile.rows, self.product.rows, |writer, [top, bottom]| {
            let last = writer.builder.binary_with(BinaryOp::Sub, bottom, 1);
            let [start, end] = self.grid.columns_between(writer, [top.into(), last.into()]);
            let (is_left, is_right) =
                (writer.builder.lt(start, panel[1]), writer.builder.lt(panel[0], end));
            let is_needed = writer.builder.and(is_left, is_right);
            writer.when(is_needed, |writer| {
                writer.in_lanes(self.product.width.whole(), |writer, lane| {
                    let (column, mut rows, mut positions) =
                        (Polynomial::from(panel[0]) + lane, Vec::new(), Vec::new());
                    for number in 0..i64::from(self.product.rows) {
                        let row = writer.builder.binary_with(BinaryOp::Add, top, number);
                        let within = [
                            Polynomial::from(row) - tile.rows[0],
                            column.clone() - tile.columns[0],
                        ];
                        let (row, position) =
                            (writer.builder.min(row, last), self.position(within));
                        let instance =
                            self.grid.around.with(writer.builder, self.grid.rows.index, row);
                        let mut instance =
                            instance.with(writer.builder, self.grid.columns.index, &column);
                        self.phases.restore(writer, &mut instance, &position);
                        rows.push(instance);
                        positions.push(position);
                    }
                    self.accumulate(writer, &rows, lane, steps);
                    for (row, position) in rows.iter().zip(&positions) {
                        self.phases.update(writer.builder, row, position);
                    }
                });
            });
        });
    }

    fn accumulate(&self, writer: &mut Writer, rows: &[Instance], lane: Value, steps: [Value; 2]) {
        let inner = self.phases.inner;
        writer.counted(steps, 1, |writer, step| {
            let mut rows =
                Vec::from_iter(rows.iter().map(|it| it.with(writer.builder, inner.index, step)));
            let addresses = self.addresses(writer.builder, Polynomial::from(step) - steps[0], lane);
            for ((location, _), address) in self.packed.iter().zip(addresses) {
                let value = writer.builder.load(location.scalar, address);
                writer.known.push((rows[0].location(location), value));
            }
            write_fused(writer, &mut rows, &inner.body);
        });
    }
}
