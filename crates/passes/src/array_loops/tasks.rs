//! Moves a nest into a task, which the runtime shares among threads if it is long.

use std::hash::BuildHasher;

use hotloop_ir::{
    BinaryOp, Builder, Callee, CompareOp, Expr, For, Function, FunctionId, Linkage, Module,
    Routine, Scalar, Schedule, Stmt, Value,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::inner_level;
use super::lanes::Row;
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

        let (task, frame) = outline(builder, constants, Schedule::Elementwise, |builder, unit| {
            let is_one_row = if outer.is_empty() { builder.bool(true) } else { is_one_row };
            let first = builder.binary_with(BinaryOp::Shl, unit, LOG_UNIT_ELEMENTS);
            let first = builder.add(last.start, first);
            let end = builder.binary_with(BinaryOp::Add, first, 1 << LOG_UNIT_ELEMENTS);
            let end = builder.min(end, last.end);
            let range = (
                builder.select(is_one_row, first, last.start),
                builder.select(is_one_row, end, last.end),
            );
            if let Some(outermost) = outer.first() {
                let own = builder.add(outermost.start, unit);
                builder.push(Stmt::Let(
                    outermost.index,
                    Expr::Select(is_one_row, outermost.start, own),
                ));
            }
            emit_levels(builder, outer, &|builder| row.emit(builder, range));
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
        let (mut body, frame) = outline(builder, constants, Schedule::Serial, |builder, unit| {
            builder
                .push(Stmt::Let(counted.index, Expr::Binary(BinaryOp::Add, counted.start, unit)));
            let body = continues_to_breaks(builder, counted.body.clone(), counted.label);
            builder.extend(body);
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

/// Makes a task of what `unit` emits for the unit with a number, and emits its frame.
fn outline(
    builder: &mut Builder,
    constants: &Constants,
    schedule: Schedule,
    unit: impl FnOnce(&mut Builder, Value),
) -> (Function, Value) {
    let range = [(); 2].map(|()| builder.function.new_value(Scalar::I64));
    let block = builder.block(|builder| builder.counted(schedule, range.into(), 1, unit));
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
