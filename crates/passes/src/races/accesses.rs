//! Runs a parallel loop's body on symbols, to list the addresses that it reads and writes.
//!
//! Callees are entered with their arguments. A local that an inner loop sets is unknown at that
//! loop's head, and the walk is repeated until it has found what each such local depends on.

use std::rc::Rc;

use hotloop_ir::visit::walk;
use hotloop_ir::{
    Callee, CompareOp, Effect, Expr, For, Function, FunctionId, Label, Local, Module, Routine,
    Scalar, Stmt, UnaryOp, Value,
};
use rustc_hash::FxHashMap;

use super::conditions::Conditions;
use super::private::PrivateMemory;
use super::symbols::{Clamps, Definition, Dependence, Polynomial, Symbols, symbols_of};
use crate::control::ends_in_failure;

/// Once a walk has seen this many statements, it enters no more callees.
const MAX_STATEMENTS: usize = 20_000;
/// How many operations from before the loop are followed back from one value.
const MAX_OUTER_DEPTH: usize = 8;

#[derive(Clone)]
pub(super) struct Access {
    pub address: Polynomial,
    /// The pointer in `address`.
    pub base: Value,
    /// `None` for a load.
    pub stored: Option<Polynomial>,
    pub conditions: Conditions,
}

/// What one walk hands to the next. It only grows, so each walk finds no more races than the last.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Assumed {
    /// What a local depends on when a loop comes round. Loops are numbered as the walk meets them.
    carried: FxHashMap<(usize, Local), Dependence>,
    private: PrivateMemory,
}

/// One walk. `outer` has the definitions of the function's values. The result holds if `assumed`
/// stays as it was.
pub(super) fn of(
    (module, function): (&Module, &Function),
    outer: &FxHashMap<Value, &Expr>,
    counted: &For,
    clamps: Clamps,
    assumed: &mut Assumed,
) -> (Symbols, Vec<Access>) {
    let (symbols, Assumed { carried, private }) = (Symbols::new(clamps), assumed);
    let (accesses, stack, met, statements) = Default::default();
    let mut walker =
        Walker { module, outer, symbols, accesses, carried, private, stack, met, statements };
    let mut frame = Activation::new(function);
    let steps = Polynomial::from(Symbols::iteration()) * i64::from(counted.step);
    let index = walker.value(&mut frame, counted.start) + steps;
    frame.values.insert(counted.index, index);
    walker.block(&mut frame, &counted.body, Path::default());
    (walker.symbols, walker.accesses)
}

/// What is known at one point of the code.
#[derive(Clone, Default)]
struct Path {
    locals: FxHashMap<Local, Rc<Polynomial>>,
    conditions: Conditions,
    /// What it depends on that control gets here, since the innermost block or loop began.
    control: Dependence,
}

/// The state of one call of a function.
struct Activation<'a> {
    function: &'a Function,
    values: FxHashMap<Value, Polynomial>,
    /// The paths that have gone to a label's end, and to its next iteration.
    breaks: FxHashMap<Label, Vec<Path>>,
    continues: FxHashMap<Label, Vec<Path>>,
    returns: Vec<(Path, Vec<Polynomial>)>,
}

impl<'a> Activation<'a> {
    fn new(function: &'a Function) -> Self {
        let (values, breaks, continues, returns) = Default::default();
        Self { function, values, breaks, continues, returns }
    }

    fn scalar_of(&self, value: Value) -> Scalar {
        self.function.type_of(value).scalar
    }
}

struct Walker<'a> {
    module: &'a Module,
    outer: &'a FxHashMap<Value, &'a Expr>,
    symbols: Symbols,
    accesses: Vec<Access>,
    carried: &'a mut FxHashMap<(usize, Local), Dependence>,
    private: &'a mut PrivateMemory,
    /// The callees that have been entered.
    stack: Vec<FunctionId>,
    /// How many loops and allocations the walk has met.
    met: usize,
    statements: usize,
}

fn set_in(block: &[Stmt]) -> Vec<Local> {
    let mut locals = Vec::new();
    walk(block, &mut |stmt| {
        if let Stmt::Set(local, _) | Stmt::Reduce(_, local, _) = stmt {
            locals.push(*local);
        }
    });
    locals.sort_unstable_by_key(|local| local.index());
    locals.dedup();
    locals
}

impl<'a> Walker<'a> {
    fn value(&mut self, frame: &mut Activation<'a>, value: Value) -> Polynomial {
        self.value_within(frame, value, MAX_OUTER_DEPTH)
    }

    /// A value that the walk has not defined is from before the loop. Linear arithmetic is followed
    /// back there, so that two views of one array have one base.
    fn value_within(
        &mut self,
        frame: &mut Activation<'a>,
        value: Value,
        depth: usize,
    ) -> Polynomial {
        use hotloop_ir::BinaryOp::{Add, Mul, Sub};
        if let Some(known) = frame.values.get(&value) {
            return known.clone();
        }
        let (scalar, expr) = (frame.scalar_of(value), self.outer.get(&value).copied());
        let result = match expr {
            Some(expr @ (Expr::Const(_) | Expr::Symbol(_))) => self.operation(frame, value, expr),
            Some(expr @ (Expr::Offset(..) | Expr::Binary(Add | Sub | Mul, ..)))
                if depth > 0 && !scalar.is_float() =>
            {
                expr.operands(|operand| _ = self.value_within(frame, *operand, depth - 1));
                self.operation(frame, value, expr)
            }
            Some(Expr::Slot(_)) => {
                self.symbols.add(Definition::OuterSlot(value), Dependence::NONE, scalar)
            }
            _ => self.symbols.add(Definition::Outer(value), Dependence::NONE, scalar),
        };
        frame.values.insert(value, result.clone());
        result
    }

    fn operation(&mut self, frame: &mut Activation<'a>, result: Value, expr: &Expr) -> Polynomial {
        let (scalar, mut operands, mut scalars) = (frame.scalar_of(result), Vec::new(), Vec::new());
        expr.operands(|operand| {
            scalars.push(frame.scalar_of(*operand));
            operands.push(self.value(frame, *operand));
        });
        let has_float = scalars.iter().any(|it| it.is_float());
        let symbols = &mut self.symbols;
        match (expr, &operands[..]) {
            (Expr::Const(bits), _) if scalar.is_integer() => {
                (scalar.to_integer(*bits) as i64).into()
            }
            (Expr::Const(bits), _) => (*bits as i64).into(),
            (Expr::Symbol(id), _) => {
                symbols.add(Definition::External(id.index()), Dependence::NONE, scalar)
            }
            (Expr::Select(..), [condition, a, b]) => {
                symbols.select(condition, [a.clone(), b.clone()], scalar)
            }
            (Expr::Load { .. }, [address, ..])
                if scalar != Scalar::Ptr && self.private.is_fixed(symbols, address) =>
            {
                symbols.unknown(Dependence::MEMORY | Dependence::INNER, scalar)
            }
            (Expr::Load { .. }, [address, ..]) => symbols.load(address.clone(), scalar),
            (Expr::Offset(..), [base, bytes]) => symbols.bounded(base.clone() + bytes, scalar),
            (Expr::Binary(op, ..), [a, b]) if !has_float => {
                symbols.binary(*op, a.clone(), b.clone(), scalar)
            }
            (Expr::Compare(op, ..), [a, b]) if !has_float => {
                symbols.compare(*op, a.clone(), b.clone())
            }
            (Expr::Unary(UnaryOp::Neg, _), [a]) if !has_float => a.clone() * -1,
            (Expr::Unary(UnaryOp::Not, _), [a]) if scalar == Scalar::Bool => {
                Polynomial::from(1) - a
            }
            (Expr::Convert(_), [a]) if !has_float && scalar == Scalar::Bool => {
                symbols.compare(CompareOp::Ne, a.clone(), 0.into())
            }
            (Expr::Convert(_) | Expr::Bitcast(_), [a]) if !has_float && !scalar.is_float() => {
                a.clone()
            }
            (_, []) => symbols.unknown(Dependence::DATA, scalar),
            _ => symbols.operation(expr, scalars.into_iter().zip(operands).collect(), scalar),
        }
    }

    fn access(&mut self, address: Polynomial, stored: Option<Polynomial>, conditions: &Conditions) {
        if let Some(value) = &stored {
            self.private.store(&self.symbols, &address, value, conditions.varying);
        }
        if let Some(base) = self.symbols.base(&address)
            && !self.symbols[base].dependence.has(Dependence::DATA)
        {
            self.accesses.push(Access { address, base, stored, conditions: conditions.clone() });
        }
    }

    /// `None` if control does not reach the block's end.
    fn block(&mut self, frame: &mut Activation<'a>, block: &'a [Stmt], path: Path) -> Option<Path> {
        self.statements += block.len();
        block.iter().try_fold(path, |path, stmt| self.statement(frame, stmt, path))
    }

    fn statement(
        &mut self,
        frame: &mut Activation<'a>,
        stmt: &'a Stmt,
        mut path: Path,
    ) -> Option<Path> {
        match stmt {
            Stmt::Let(value, Expr::Get(local)) => {
                let outer = Definition::OuterLocal(*local);
                let found = match path.locals.get(local) {
                    Some(known) => Polynomial::clone(known),
                    None => self.symbols.add(outer, Dependence::NONE, frame.scalar_of(*value)),
                };
                frame.values.insert(*value, found);
            }
            Stmt::Let(value, Expr::Slot(_)) => self.allocate(frame, *value, &path.conditions),
            // Such a load can hand out work, as from a shared counter.
            Stmt::Let(value, Expr::Load { .. }) if path.conditions.is_locked => {
                self.define(frame, &[*value], Dependence::DATA)
            }
            Stmt::Let(value, expr) => {
                if let Expr::Load { address, .. } = expr {
                    let address = self.value(frame, *address);
                    self.access(address, None, &path.conditions);
                }
                let result = self.operation(frame, *value, expr);
                frame.values.insert(*value, result);
            }
            Stmt::Var(local, value) | Stmt::Set(local, value) => {
                path.locals.insert(*local, self.value(frame, *value).into());
            }
            Stmt::Reduce(_, local, _) => self.forget(frame, &mut path, &[*local], Dependence::DATA),
            Stmt::Store { address, value, .. } => {
                let (address, value) = (self.value(frame, *address), self.value(frame, *value));
                self.access(address, Some(value), &path.conditions);
            }
            Stmt::Atomic { result, .. } => self.define(frame, &[*result], Dependence::DATA),
            Stmt::Call { results, callee, arguments, .. } => {
                let arguments = arguments.iter().map(|value| self.value(frame, *value)).collect();
                self.call(frame, (*callee, arguments), results, &mut path.conditions);
            }
            Stmt::If { condition, then, otherwise } => {
                let condition = self.value(frame, *condition);
                return self.branch(frame, &condition, [then, otherwise], path);
            }
            Stmt::Block { label, body } => {
                let inside = Path { control: Dependence::NONE, ..path.clone() };
                let end = self.block(frame, body, inside);
                let mut arrivals = frame.breaks.remove(label).unwrap_or_default();
                arrivals.extend(end);
                return self.join(frame, &path, arrivals);
            }
            Stmt::Loop { label, body } => return self.repeat(frame, (*label, body), None, path),
            Stmt::For(counted) => {
                let (start, end) =
                    (self.value(frame, counted.start), self.value(frame, counted.end));
                let length = end - &start;
                let (bounds, step) = (self.symbols.dependence(&length), i64::from(counted.step));
                let count = match step {
                    1 => length,
                    _ => self.symbols.binary(
                        hotloop_ir::BinaryOp::Div,
                        length,
                        step.into(),
                        Scalar::I64,
                    ),
                };
                let counter =
                    self.symbols.add(Definition::Counter(count), Dependence::INNER, Scalar::I64);
                let outer = path.conditions.counters.len();
                path.conditions.counters.extend(symbols_of(&counter));
                frame.values.insert(counted.index, start + counter * step);
                let body = (counted.label, &counted.body[..]);
                let mut after = self.repeat(frame, body, Some(bounds), path)?;
                after.conditions.counters.truncate(outer);
                return Some(after);
            }
            Stmt::Try { body, handler } => {
                let mut caught = path.clone();
                self.forget(frame, &mut caught, &set_in(body), Dependence::DATA);
                let ends =
                    [self.block(frame, body, path.clone()), self.block(frame, handler, caught)];
                return self.join(frame, &path, ends.into_iter().flatten().collect());
            }
            Stmt::Finally { .. } => {
                return stmt.blocks().try_fold(path, |path, block| self.block(frame, block, path));
            }
            Stmt::Break(label) => {
                frame.breaks.entry(*label).or_default().push(path);
                return None;
            }
            Stmt::Continue(label) => {
                frame.continues.entry(*label).or_default().push(path);
                return None;
            }
            Stmt::Return(values) => {
                let values = values.iter().map(|value| self.value(frame, *value)).collect();
                frame.returns.push((path, values));
                return None;
            }
            Stmt::Fail { .. } | Stmt::Reraise => return None,
            Stmt::Rare | Stmt::Prefetch(_) | Stmt::Poll(_) => {}
        }
        Some(path)
    }

    fn allocate(&mut self, frame: &mut Activation<'a>, pointer: Value, conditions: &Conditions) {
        self.met += 1;
        let definition = Definition::Allocation(self.met, conditions.varying);
        frame.values.insert(pointer, self.symbols.add(definition, Dependence::DATA, Scalar::Ptr));
    }

    fn define(&mut self, frame: &mut Activation<'a>, values: &[Value], dependence: Dependence) {
        for value in values {
            let unknown = self.symbols.unknown(dependence, frame.scalar_of(*value));
            frame.values.insert(*value, unknown);
        }
    }

    /// Makes locals unknown. Each then depends on `more`, and on all that it did.
    fn forget(
        &mut self,
        frame: &Activation<'a>,
        path: &mut Path,
        locals: &[Local],
        more: Dependence,
    ) {
        for local in locals {
            if let Some(known) = path.locals.get_mut(local) {
                let dependence = self.symbols.dependence(known) | more;
                *known = self
                    .symbols
                    .unknown(dependence, frame.function.local_type(*local).scalar)
                    .into();
            }
        }
    }

    fn call(
        &mut self,
        frame: &mut Activation<'a>,
        (callee, arguments): (Callee, Vec<Polynomial>),
        results: &[Value],
        conditions: &mut Conditions,
    ) {
        if let Callee::Function(id) = callee
            && self.statements < MAX_STATEMENTS
            && self.stack.iter().filter(|it| **it == id).count() < 2
        {
            return self.enter(frame, (id, arguments), results, conditions);
        }
        let mut dependence = Dependence::DATA;
        match (&arguments[..], results) {
            _ if callee.has(Effect::Locks) => conditions.is_locked = true,
            _ if callee.has(Effect::Unlocks) => conditions.is_locked = false,
            ([target, source, ..], _) if callee.has(Effect::Copies) => {
                let value = self.symbols.load(source.clone(), Scalar::U8);
                self.access(target.clone(), Some(value), conditions);
            }
            // The items of a container are not followed, since they can hold other blocks.
            (_, [block]) if callee == Callee::Routine(Routine::Allocate) => {
                return self.allocate(frame, *block, conditions);
            }
            _ if callee.has(Effect::CountsReferences) => {}
            _ if callee.has(Effect::IdentifiesThread) => dependence = Dependence::THREAD,
            _ if callee.has(Effect::LoopInvariant) => dependence = Dependence::NONE,
            _ => arguments.iter().for_each(|value| self.private.escape(&self.symbols, value)),
        }
        self.define(frame, results, dependence);
    }

    fn enter(
        &mut self,
        frame: &mut Activation<'a>,
        (id, arguments): (FunctionId, Vec<Polynomial>),
        results: &[Value],
        conditions: &mut Conditions,
    ) {
        let function = self.module.function(id);
        let mut inner = Activation::new(function);
        for (parameter, mut argument) in function.parameters.iter().zip(arguments) {
            // One recursive call stands for all.
            if self.stack.contains(&id)
                && self.symbols.dependence(&argument).has(Dependence::VARYING)
            {
                self.private.escape(&self.symbols, &argument);
                argument = self.symbols.unknown(Dependence::DATA, inner.scalar_of(*parameter));
            }
            inner.values.insert(*parameter, argument);
        }
        self.stack.push(id);
        let end = self.block(
            &mut inner,
            &function.body,
            Path { conditions: conditions.clone(), ..Path::default() },
        );
        self.stack.pop();
        inner.returns.extend(end.map(|end| (end, Vec::new())));
        if let [(only, _)] = &inner.returns[..] {
            conditions.is_locked = only.conditions.is_locked;
        }
        for (position, result) in results.iter().enumerate() {
            let each = inner
                .returns
                .iter()
                .filter_map(|(path, values)| Some((path, values.get(position)?)));
            let merged = self.merge(each.collect(), frame.scalar_of(*result));
            frame.values.insert(*result, merged);
        }
    }

    fn branch(
        &mut self,
        frame: &mut Activation<'a>,
        condition: &Polynomial,
        arms: [&'a Vec<Stmt>; 2],
        entry: Path,
    ) -> Option<Path> {
        // A check that fails ends the whole loop, so it does not pick among the iterations.
        if let Some(failing) = arms.iter().position(|arm| ends_in_failure(arm)) {
            return self.block(frame, arms[1 - failing], entry);
        }
        // What an array statement stores to a stand-in ends up in its target.
        let stands_in = |stmt: &Stmt| {
            use Routine::{CopyBack, StandIn};
            matches!(stmt, Stmt::Call { callee: Callee::Routine(StandIn | CopyBack), .. })
        };
        if arms[0].iter().any(stands_in) {
            return self.block(frame, arms[1], entry);
        }
        let control = entry.control | self.symbols.dependence(condition);
        let ends = [true, false].map(|truth| {
            let conditions = entry.conditions.clone().assuming(&self.symbols, condition, truth);
            let path = Path { locals: entry.locals.clone(), conditions, control };
            self.block(frame, arms[usize::from(!truth)], path)
        });
        let [Some(then), Some(otherwise)] = &ends else { return ends.into_iter().flatten().next() };
        let mut joined = entry;
        joined.conditions.is_locked = then.conditions.is_locked && otherwise.conditions.is_locked;
        for (local, value) in &mut joined.locals {
            let (a, b) = (&then.locals[local], &otherwise.locals[local]);
            if !Rc::ptr_eq(a, value) || !Rc::ptr_eq(b, value) {
                let scalar = frame.function.local_type(*local).scalar;
                *value =
                    self.symbols.select(condition, [a, b].map(|it| (**it).clone()), scalar).into();
            }
        }
        Some(joined)
    }

    /// The value that is one of several, by the path that was taken.
    fn merge(&mut self, values: Vec<(&Path, &Polynomial)>, of: Scalar) -> Polynomial {
        match &values[..] {
            [(_, first), rest @ ..] if rest.iter().all(|other| other.1 == *first) => {
                (*first).clone()
            }
            _ => {
                let each = values
                    .iter()
                    .map(|(path, value)| path.control | self.symbols.dependence(value));
                self.symbols.unknown(each.fold(Dependence::NONE, |all, one| all | one), of)
            }
        }
    }

    /// Where paths that began at `entry` meet again.
    fn join(
        &mut self,
        frame: &Activation<'a>,
        entry: &Path,
        mut arrivals: Vec<Path>,
    ) -> Option<Path> {
        if arrivals.len() <= 1 {
            return arrivals
                .pop()
                .map(|only| Path { control: entry.control | only.control, ..only });
        }
        let mut joined = entry.clone();
        joined.conditions.is_locked = arrivals.iter().all(|path| path.conditions.is_locked);
        for (local, value) in &mut joined.locals {
            if !arrivals.iter().all(|path| Rc::ptr_eq(&path.locals[local], value)) {
                let values = arrivals.iter().map(|path| (path, &*path.locals[local])).collect();
                *value = self.merge(values, frame.function.local_type(*local).scalar).into();
            }
        }
        Some(joined)
    }

    /// An inner loop. A counted one gives what the number of its iterations depends on.
    fn repeat(
        &mut self,
        frame: &mut Activation<'a>,
        (label, body): (Label, &'a [Stmt]),
        bounds: Option<Dependence>,
        entry: Path,
    ) -> Option<Path> {
        let (number, set) = (self.met, set_in(body));
        self.met += 1;
        let mut head = Path { control: Dependence::NONE, ..entry.clone() };
        for local in &set {
            let carried = self.carried.get(&(number, *local)).copied().unwrap_or_default();
            self.forget(frame, &mut head, &[*local], carried | Dependence::INNER);
        }
        let end = self.block(frame, body, head.clone());
        let mut back = frame.continues.remove(&label).unwrap_or_default();
        back.extend(end);
        if let Some(again) = self.join(frame, &head, back) {
            for local in set.iter().filter(|local| head.locals.contains_key(local)) {
                let carried = self.carried.entry((number, *local)).or_default();
                *carried = *carried | self.symbols.dependence(&again.locals[local]);
            }
        }
        let mut exits = frame.breaks.remove(&label).unwrap_or_default();
        exits.extend(bounds.map(|control| Path { control, ..head }));
        let control = exits.iter().fold(Dependence::NONE, |all, exit| all | exit.control);
        let mut after = self.join(frame, &entry, exits)?;
        self.forget(frame, &mut after, &set, control);
        Some(Path { locals: after.locals, ..entry })
    }
}
