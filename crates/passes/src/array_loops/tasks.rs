//! Moves a nest into a task, which the runtime shares among threads if it is long.

use std::hash::BuildHasher;

use hotloop_ir::{
    BinaryOp, Builder, Callee, CompareOp, Expr, For, Function, FunctionId, Linkage, Module,
    Routine, Scalar, Schedule, Stmt, UnaryOp, Value,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::inner_level;
use super::lanes::{Budget, Row};
use crate::captures::Constants;
use crate::control::continues_to_breaks;
use crate::{parallel, poll};

/// A loop of fewer operations takes less time than threads need to join in.
const MIN_OPERATIONS: i64 = 100_000;
/// A nest that is one long row is cut into units of two to this power of elements.
const LOG_UNIT_ELEMENTS: i64 = 11;
/// What an iteration of a shareable loop is taken to cost, until the runtime has measured it.
const PART_OPERATIONS: i64 = 30_000;
const MIN_PARTS: i64 = 2;
/// The rows of a tile, and two to this power of columns. Its cache lines and pages stay at hand from one
/// row to the next, and its rows are long enough for the CPU to prefetch.
const TILE_ROWS: u32 = 128;
const LOG_TILE_COLUMNS: i64 = 9;

/// The tasks of array statements so far, by the hash of their code.
#[derive(Default)]
pub(super) struct Tasks(FxHashMap<u64, FunctionId>);

/// A task, and what it is to run on.
struct Launch {
    /// What the runtime calls, and what is called if the loop is short.
    entry: FunctionId,
    direct: FunctionId,
    frame: Value,
    units: Value,
    is_long: Value,
}

impl Tasks {
    /// Emits an array statement, whose innermost loop is `row`.
    ///
    /// A unit is one iteration of the outermost loop. If the nest turns out to have one row, as it has
    /// when all its arrays are dense, a unit is a stretch of that row.
    pub fn share_statement(
        &mut self,
        module: &mut Module,
        builder: &mut Builder,
        constants: &Constants,
        counted: &For,
        row: &Row,
        budget: Budget,
    ) {
        let levels = Vec::from_iter(std::iter::successors(Some(counted), |it| inner_level(it)));
        let (last, outer) = (levels[levels.len() - 1], &levels[..levels.len() - 1]);
        let count = |builder: &mut Builder, level: &For| builder.sub(level.end, level.start);
        let rows = outer.iter().fold(builder.index(1), |rows, level| {
            let count = count(builder, level);
            builder.mul(rows, count)
        });
        let (width, is_one_row) =
            (count(builder, last), builder.compare_with(CompareOp::Eq, rows, 1));
        let rounded = builder.binary_with(BinaryOp::Add, width, (1 << LOG_UNIT_ELEMENTS) - 1);
        let stretches = builder.binary_with(BinaryOp::Shr, rounded, LOG_UNIT_ELEMENTS);
        let iterations = count(builder, counted);
        let units = builder.select(is_one_row, stretches, iterations);

        let emit_unit = |builder: &mut Builder, unit, [start, stop]: [Value; 2]| {
            let is_one_row = if outer.is_empty() { builder.bool(true) } else { is_one_row };
            let first = builder.binary_with(BinaryOp::Shl, unit, LOG_UNIT_ELEMENTS);
            let first = builder.add(last.start, first);
            let end = builder.binary_with(BinaryOp::Add, first, 1 << LOG_UNIT_ELEMENTS);
            let end = builder.min(end, last.end);
            let range =
                (builder.select(is_one_row, first, start), builder.select(is_one_row, end, stop));
            if let Some(outermost) = outer.first() {
                let own = builder.add(outermost.start, unit);
                builder.push(Stmt::Let(
                    outermost.index,
                    Expr::Select(is_one_row, outermost.start, own),
                ));
            }
            emit_levels(builder, outer, &|builder| row.emit(builder, range));
        };
        let strides = row.unknown_strides();
        let (task, frame) = outline(builder, constants, |builder, units| {
            let columns = [last.start, last.end];
            if outer.is_empty() || strides.is_empty() || budget.is_tight {
                return builder.counted(Schedule::Elementwise, units, 1, |builder, unit| {
                    emit_unit(builder, unit, columns)
                });
            }
            let is_far = has_far_stride(builder, &strides, budget);
            let has_rows = builder.not(is_one_row);
            let is_tiled = builder.and(is_far, has_rows);
            in_tiles(builder, units, columns, is_tiled, &emit_unit);
        });
        // It cannot fail, so it may be called directly although it is an export.
        let entry = self.intern(module, task);

        let size = builder.mul(rows, width);
        let total = builder.binary_with(BinaryOp::Mul, size, row.operations.max(1).into());
        let is_long = builder.compare_with(CompareOp::Ge, total, MIN_OPERATIONS);
        let operations = |builder: &mut Builder| builder.div(total, units);
        Launch { entry, direct: entry, frame, units, is_long }.emit(module, builder, operations);
        builder.push(Stmt::Poll(size));
    }

    fn intern(&mut self, module: &mut Module, mut task: Function) -> FunctionId {
        let hash = FxBuildHasher.hash_one(&task);
        if let Some(&known) = self.0.get(&hash) {
            task.name.clone_from(&module.function(known).name);
            if *module.function(known) == task {
                return known;
            }
        }
        task.name = format!("statement{}", module.functions.len());
        let id = module.add_function(task);
        self.0.insert(hash, id);
        id
    }
}

/// Emits a shareable loop, each of whose iterations is worth a task.
pub(super) fn share_parts(
    module: &mut Module,
    builder: &mut Builder,
    constants: &Constants,
    counted: &For,
) {
    let is_any = builder.lt(counted.start, counted.end);
    builder.when(is_any, |builder| {
        let units = builder.sub(counted.end, counted.start);
        let (mut body, frame) = outline(builder, constants, |builder, units| {
            builder.counted(Schedule::Serial, units, 1, |builder, unit| {
                let index = Expr::Binary(BinaryOp::Add, counted.start, unit);
                builder.push(Stmt::Let(counted.index, index));
                let body = continues_to_breaks(builder, counted.body.clone(), counted.label);
                builder.extend(body);
            });
        });
        body.name = format!("{}.parts{}", builder.function.name, module.functions.len());
        body.linkage = Linkage::Private;
        let mut entry = Builder::new(format!("{}.task", body.name));
        entry.function.linkage = Linkage::Entry;
        let arguments = [Scalar::Ptr, Scalar::I64, Scalar::I64].map(|it| entry.parameter(it));
        let direct = module.add_function(body);
        entry.call(Callee::Function(direct), arguments.into(), &[]);
        let entry = module.add_function(entry.finish());
        let is_long = builder.compare_with(CompareOp::Ge, units, MIN_PARTS);
        let operations = |builder: &mut Builder| builder.index(PART_OPERATIONS);
        Launch { entry, direct, frame, units, is_long }.emit(module, builder, operations);
    });
}

fn has_far_stride(builder: &mut Builder, strides: &[Value], budget: Budget) -> Value {
    strides.iter().fold(builder.bool(false), |found, stride| {
        let bytes = builder.unary(UnaryOp::Abs, *stride);
        let line = budget.target.costs.cache_line_bytes.into();
        let is_far = builder.compare_with(CompareOp::Ge, bytes, line);
        builder.or(found, is_far)
    })
}

/// Emits each of `units` for a few columns at a time if `is_tiled` holds, and else for all at once.
/// The rows of a tile share the cache lines of a transposed array.
fn in_tiles(
    builder: &mut Builder,
    units: (Value, Value),
    [start, end]: [Value; 2],
    is_tiled: Value,
    emit_unit: &dyn Fn(&mut Builder, Value, [Value; 2]),
) {
    let (width, narrow) = (builder.sub(end, start), builder.index(1 << LOG_TILE_COLUMNS));
    let rounded = builder.binary_with(BinaryOp::Add, width, (1 << LOG_TILE_COLUMNS) - 1);
    let (many, one) =
        (builder.binary_with(BinaryOp::Shr, rounded, LOG_TILE_COLUMNS), builder.index(1));
    let tiles = (builder.index(0), builder.select(is_tiled, many, one));
    let columns = builder.select(is_tiled, narrow, width);
    builder.counted(Schedule::Elementwise, units, TILE_ROWS, |builder, top| {
        let bottom = builder.binary_with(BinaryOp::Add, top, TILE_ROWS.into());
        let bottom = builder.min(bottom, units.1);
        builder.counted(Schedule::Elementwise, tiles, 1, |builder, tile| {
            let skipped = builder.mul(tile, columns);
            let left = builder.add(start, skipped);
            let right = builder.add(left, columns);
            let right = builder.min(right, end);
            builder.counted(Schedule::Elementwise, (top, bottom), 1, |builder, unit| {
                emit_unit(builder, unit, [left, right])
            });
        });
    });
}

/// Makes a task of what `units` emits for a range of units, and emits its frame.
fn outline(
    builder: &mut Builder,
    constants: &Constants,
    units: impl FnOnce(&mut Builder, (Value, Value)),
) -> (Function, Value) {
    let range = [(); 2].map(|()| builder.function.new_value(Scalar::I64));
    let block = builder.block(|builder| units(builder, range.into()));
    parallel::outline(builder, String::new(), &|it| constants.get(it).cloned(), &block, range, &[])
}

/// Emits the outer `levels` of a nest around what `row` emits. The first has its index already.
fn emit_levels(builder: &mut Builder, levels: &[&For], row: &dyn Fn(&mut Builder)) {
    let Some((level, rest)) = levels.split_first() else { return row(builder) };
    builder.extend(level.body[..level.body.len() - 1].to_vec());
    let Some(inner) = rest.first() else { return row(builder) };
    let (label, body) = (builder.label(), builder.block(|builder| emit_levels(builder, rest, row)));
    builder.push(Stmt::For(For { label, body, ..**inner }));
}

impl Launch {
    /// `operations` emits about how many one unit takes.
    fn emit(
        self,
        module: &mut Module,
        builder: &mut Builder,
        operations: impl FnOnce(&mut Builder) -> Value,
    ) {
        let Self { entry, direct, frame, units, is_long } = self;
        let then = builder.block(|builder| {
            let context = builder.emit(Scalar::Ptr, Expr::Context);
            let task = builder.emit(Scalar::Ptr, Expr::FunctionAddress(entry));
            let cancelled = poll::cancellation_word(module);
            let [grain, cancelled] = [1, cancelled].map(|number| builder.index(number));
            let arguments = [context, task, frame, units, operations(builder), grain, cancelled];
            builder.call_routine(Routine::Share, &arguments);
        });
        let otherwise = builder.block(|builder| {
            let zero = builder.index(0);
            builder.call(Callee::Function(direct), vec![frame, zero, units], &[]);
        });
        builder.push(Stmt::If { condition: is_long, then, otherwise });
    }
}
