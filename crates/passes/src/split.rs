//! Splits a function with very many branches into pieces, because LLVM's time grows with the
//! square of a function's branches.
//!
//! A *piece* is a run of statements that has been outlined as a function. The same statements run in
//! the same order, so only the way that values reach them changes. Inputs and outputs go through one
//! buffer on the stack. A piece reads all that it needs as it starts and writes only as it ends, so
//! the pieces inside it can use the same buffer. It returns the number of the exit that it took.
//!
//! ```text
//! loop 'l {                          loop 'l {
//!   if x > 0 { break 'l }              store buffer, x
//!   y = x + 1                  =>      exit = call piece(buffer)
//!   ...                                y = load buffer
//! }                                    if exit == 1 { break 'l }
//!                                      ...
//!                                    }
//! ```

use std::collections::{BTreeMap, BTreeSet};

use hotloop_ir::visit::{any, falls_through, walk};
use hotloop_ir::{
    Block, Builder, Callee, CompareOp, Expr, Function, FunctionId, Local, Module, Scalar, Stmt,
    Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::control::{get_all, returns_to_breaks, rewrite_block, zeroed_locals};
use crate::copy::Renaming;

/// What a loop adds to the weight of a function, where a branch adds one.
const LOOP_WEIGHT: usize = 3;

/// A block is left whole up to this many times the weight of a piece. Calls would slow a loop.
const SLACK: usize = 3;
const SLACK_IN_LOOP: usize = 5;

/// Takes a module without failures, handlers and cleanups. `piece` is the weight to aim for.
pub fn run(module: &mut Module, piece: usize) {
    for number in 0..module.functions.len() {
        let body = &module.functions[number].body;
        let needs_its_frame = &mut |stmt: &Stmt| matches!(stmt, Stmt::Call { callee: Callee::Foreign(id), .. } if module.externals[id.index()].returns_twice());
        if weight(body) > SLACK * piece && !any(body, needs_its_frame) {
            let function = std::mem::take(&mut module.functions[number]);
            module.functions[number] = split(module, function, piece);
        }
    }
}

fn own_weight(stmt: &Stmt) -> usize {
    if stmt.is_loop() { LOOP_WEIGHT } else { usize::from(matches!(stmt, Stmt::If { .. })) }
}

fn weight(block: &[Stmt]) -> usize {
    let mut total = 0;
    walk(block, &mut |stmt| total += own_weight(stmt));
    total
}

fn split(module: &mut Module, function: Function, piece: usize) -> Function {
    let (mut builder, body) = Builder::resume(function);
    let types = builder.function.results.clone();
    let results = zeroed_locals(&mut builder, &types);
    let mut body = vec![returns_to_breaks(&mut builder, body, &results)];
    sink_declarations(&mut body);
    let (mut constants, mut cases) = (FxHashMap::default(), FxHashSet::default());
    walk(&body, &mut |stmt| match stmt {
        Stmt::Let(value, expr) if is_constant(expr) => _ = constants.insert(*value, expr.clone()),
        Stmt::Let(value, Expr::Compare(CompareOp::Eq, _, key))
            if constants.contains_key(key) && builder.scalar_of(*key).is_integer() =>
        {
            cases.insert(*value);
        }
        _ => {}
    });
    let buffer = builder.function.new_value(Scalar::Ptr);
    let mut splitter =
        Splitter { module, builder, piece, constants, cases, buffer, buffer_bytes: 1 };
    splitter.block(&mut body, SLACK);
    let Splitter { mut builder, buffer_bytes, .. } = splitter;
    builder.push(Stmt::Let(buffer, Expr::Slot(buffer_bytes)));
    builder.extend(body);
    let values = get_all(&mut builder, &results);
    builder.push(Stmt::Return(values));
    builder.finish()
}

/// Moves each declaration down to the first statement that mentions its local, and into a labelled
/// block if that is the only one. Most locals then lie within one piece.
fn sink_declarations(block: &mut Block) {
    let last = LastUses::of(block);
    let mut waiting = FxHashMap::default();
    for (position, mut stmt) in std::mem::take(block).into_iter().enumerate() {
        if let Stmt::Var(local, _) = stmt {
            waiting.insert(local, stmt);
            continue;
        }
        let mut due = Vec::new();
        walk(std::slice::from_ref(&stmt), &mut |inner| {
            due.extend(local_of(inner).and_then(|local| waiting.remove_entry(&local)));
        });
        let is_block = matches!(stmt, Stmt::Block { .. });
        let (inside, before): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|(local, _)| is_block && last.locals[local] == position);
        block.extend(before.into_iter().map(|(_, declaration)| declaration));
        if let Stmt::Block { body, .. } = &mut stmt {
            body.splice(0..0, inside.into_iter().map(|(_, declaration)| declaration));
        }
        stmt.blocks_mut().for_each(sink_declarations);
        block.push(stmt);
    }
}

/// Whether a piece can compute this again, and need not be passed it.
fn is_constant(expr: &Expr) -> bool {
    let mut has_operands = false;
    expr.operands(|_| has_operands = true);
    expr.is_pure() && !has_operands
}

fn local_of(stmt: &Stmt) -> Option<Local> {
    match stmt {
        Stmt::Var(local, _) | Stmt::Set(local, _) | Stmt::Let(_, Expr::Get(local)) => Some(*local),
        _ => None,
    }
}

/// For each value and local, the position of the last statement of a block that mentions it.
#[derive(Default)]
struct LastUses {
    values: FxHashMap<Value, usize>,
    locals: FxHashMap<Local, usize>,
}

impl LastUses {
    fn of(block: &[Stmt]) -> Self {
        let mut last = Self::default();
        for (position, stmt) in block.iter().enumerate() {
            walk(std::slice::from_ref(stmt), &mut |stmt| {
                stmt.operands(|value| _ = last.values.insert(*value, position));
                last.locals.extend(local_of(stmt).map(|local| (local, position)));
            });
        }
        last
    }
}

/// What goes into and out of a piece. The sets are ordered, so that the code is always the same.
#[derive(Default)]
struct Interface {
    values_in: BTreeSet<Value>,
    values_out: BTreeSet<Value>,
    /// The locals from outside, and whether the piece sets each.
    locals: BTreeMap<Local, bool>,
    exits: Vec<Stmt>,
}

impl Interface {
    fn of(run: &[Stmt], is_used_later: impl Fn(&Value) -> bool) -> Self {
        let mut found = Self::default();
        let (mut values, mut locals, mut labels) =
            (FxHashSet::default(), FxHashSet::default(), FxHashSet::default());
        walk(run, &mut |stmt| {
            stmt.operands(|value| {
                found.values_in.extend(Some(*value).filter(|it| !values.contains(it)))
            });
            stmt.definitions(|value| {
                values.insert(*value);
                found.values_out.extend(Some(*value).filter(&is_used_later));
            });
            labels.extend(stmt.label());
            match (stmt, local_of(stmt)) {
                (Stmt::Var(local, _), _) => _ = locals.insert(*local),
                (_, Some(local)) if !locals.contains(&local) => {
                    *found.locals.entry(local).or_default() |= matches!(stmt, Stmt::Set(..));
                }
                (Stmt::Break(label) | Stmt::Continue(label), _)
                    if !labels.contains(label) && !found.exits.contains(stmt) =>
                {
                    found.exits.push(stmt.clone())
                }
                _ => {}
            }
        });
        found
    }

    fn locals_set(&self) -> impl Iterator<Item = Local> {
        self.locals.iter().filter(|(_, is_set)| **is_set).map(|(local, _)| *local)
    }
}

/// A position in the buffer. A piece and its caller agree on the layout by taking the same steps.
#[derive(Clone, Copy)]
struct Cursor {
    buffer: Value,
    bytes: u32,
}

impl Cursor {
    fn next(&mut self, builder: &mut Builder, ty: Type) -> Value {
        let address = builder.offset_by(self.buffer, self.bytes.into());
        self.bytes += (ty.scalar.bytes() * ty.lanes).next_multiple_of(8);
        address
    }

    fn write(&mut self, builder: &mut Builder, value: Value) {
        let address = self.next(builder, builder.type_of(value));
        builder.store(address, value);
    }

    fn read(&mut self, builder: &mut Builder, ty: Type) -> Value {
        let address = self.next(builder, ty);
        builder.load(ty, address)
    }
}

struct Splitter<'a> {
    module: &'a mut Module,
    builder: Builder,
    piece: usize,
    constants: FxHashMap<Value, Expr>,
    /// The conditions that an integer equals a constant.
    cases: FxHashSet<Value>,
    buffer: Value,
    buffer_bytes: u32,
}

impl Splitter<'_> {
    /// Splits the blocks inside, and returns the weight that is left.
    fn statement(&mut self, stmt: &mut Stmt, slack: usize) -> usize {
        let slack = if stmt.is_loop() { SLACK_IN_LOOP } else { slack };
        match stmt {
            // A ladder of cases stays whole, since LLVM makes a jump table of it.
            Stmt::If { condition, then, otherwise }
                if self.cases.contains(condition)
                    && !(otherwise.is_empty() && falls_through(then)) =>
            {
                self.block(then, slack);
                self.block(otherwise, slack)
            }
            _ => {
                own_weight(stmt)
                    + stmt.blocks_mut().map(|inner| self.block(inner, slack)).sum::<usize>()
            }
        }
    }

    /// Splits the blocks inside first, and returns the weight that is left.
    fn block(&mut self, block: &mut Block, slack: usize) -> usize {
        let weights = Vec::from_iter(block.iter_mut().map(|stmt| self.statement(stmt, slack)));
        let total = weights.iter().sum();
        if total <= slack * self.piece {
            return total;
        }
        let last = LastUses::of(block);
        let (mut statements, mut start, mut so_far) = (std::mem::take(block).into_iter(), 0, 0);
        let mut exits = 0;
        self.builder.open();
        for (end, weight) in (1..).zip(&weights) {
            so_far += weight;
            if so_far >= self.piece {
                exits += self.call(statements.by_ref().take(end - start).collect(), &last, end);
                (start, so_far) = (end, 0);
            }
        }
        self.builder.extend(statements.collect());
        *block = self.builder.close();
        so_far + exits
    }

    /// Appends a call in place of `run`, which ends before position `end` of its block. Returns
    /// the number of its exits.
    fn call(&mut self, run: Block, last: &LastUses, end: usize) -> usize {
        let run = self.keep_in_caller(run, |local| last.locals[local] >= end);
        let mut interface =
            Interface::of(&run, |value| last.values.get(value).is_some_and(|at| *at >= end));
        let mut constants = Vec::new();
        interface.values_in.retain(|value| {
            constants.extend(self.constants.get(value).map(|expr| (*value, expr.clone())));
            *value != self.buffer && !self.constants.contains_key(value)
        });
        let callee = Callee::Function(self.outline(&run, &interface, constants));

        let (b, start) = (&mut self.builder, Cursor { buffer: self.buffer, bytes: 0 });
        let (mut sent, mut received) = (start, start);
        interface.values_in.iter().for_each(|value| sent.write(b, *value));
        for local in interface.locals.keys() {
            let value = b.get(*local);
            sent.write(b, value);
        }
        let exit = b.call(callee, vec![self.buffer], &[Scalar::U32])[0];
        for value in &interface.values_out {
            let address = received.next(b, b.type_of(*value));
            b.push(Stmt::Let(*value, Expr::Load { address, mask: None }));
        }
        for local in interface.locals_set() {
            let value = received.read(b, b.function.local_type(local));
            b.set(local, value);
        }
        for (number, stmt) in (1..).zip(&interface.exits) {
            let is_taken = b.compare_with(CompareOp::Eq, exit, number);
            b.when(is_taken, |b| b.push(stmt.clone()));
        }
        self.buffer_bytes = self.buffer_bytes.max(sent.bytes).max(received.bytes);
        interface.exits.len()
    }

    /// Appends the statements of `run` that must stay in the caller, and returns the others.
    fn keep_in_caller(&mut self, run: Block, is_used_later: impl Fn(&Local) -> bool) -> Block {
        let keep = |stmt: Stmt| match stmt {
            Stmt::Var(local, value) if is_used_later(&local) => {
                let ty = self.builder.function.local_type(local);
                let zero = self.builder.constant(ty, 0);
                self.builder.push(Stmt::Var(local, zero));
                Some(Stmt::Set(local, value))
            }
            Stmt::Let(value, _) if self.constants.contains_key(&value) => {
                self.builder.push(stmt);
                None
            }
            Stmt::Let(_, Expr::Slot(_)) | Stmt::Rare => {
                self.builder.push(stmt);
                None
            }
            other => Some(other),
        };
        run.into_iter().filter_map(keep).collect()
    }

    fn outline(
        &mut self,
        run: &[Stmt],
        interface: &Interface,
        constants: Vec<(Value, Expr)>,
    ) -> FunctionId {
        let source = &self.builder.function;
        let mut b = Builder::new(format!("{}_piece{}", source.name, self.module.functions.len()));
        b.function.results = vec![Scalar::U32];
        let start = Cursor { buffer: b.parameter(Scalar::Ptr), bytes: 0 };
        let (mut names, mut received, mut sent) = (Renaming::default(), start, start);
        names.values.insert(self.buffer, start.buffer);
        for (value, expr) in constants {
            names.values.insert(value, b.emit(source.type_of(value), expr));
        }
        for value in &interface.values_in {
            names.values.insert(*value, received.read(&mut b, source.type_of(*value)));
        }
        for local in interface.locals.keys() {
            let value = received.read(&mut b, source.local_type(*local));
            names.locals.insert(*local, b.var(value));
        }
        // An exit from the piece gets a label of its own, which marks it in the copy.
        let mut exits = interface.exits.clone();
        for label in exits.iter_mut().filter_map(Stmt::label_mut) {
            *label = *names.labels.entry(*label).or_insert_with(|| b.label());
        }
        let (exit, end) = (zeroed_locals(&mut b, &[Scalar::U32])[0], b.label());
        let copy = names.copy(run, Some(source), &mut b.function);
        let body = b.block(|b| {
            rewrite_block(b, copy, &mut |b, stmt| match exits.iter().position(|it| *it == stmt) {
                Some(number) => {
                    let number = b.int(Scalar::U32, number as i64 + 1);
                    b.extend(vec![Stmt::Set(exit, number), Stmt::Break(end)]);
                }
                None => b.push(stmt),
            });
            interface.values_out.iter().for_each(|value| sent.write(b, names.values[value]));
        });
        b.push(Stmt::Block { label: end, body });
        for local in interface.locals_set() {
            let value = b.get(names.locals[&local]);
            sent.write(&mut b, value);
        }
        let exit = b.get(exit);
        b.push(Stmt::Return(vec![exit]));
        self.module.add_function(b.finish())
    }
}
