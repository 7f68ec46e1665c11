//! Executes the statements of one call.

use super::{Failure, Interpreter, Request, Trap};
use crate::{
    AtomicOp, BinaryOp, Callee, CompareOp, Expr, For, Function, FunctionId, Label, Linkage, Scalar,
    Stmt, Type, Value, evaluate,
};

/// A function's address is its number plus this, which is beyond every allocation.
const FIRST_FUNCTION: u64 = 0x7fff << 48;

pub(super) fn run(
    interpreter: &mut Interpreter,
    function: &Function,
    arguments: &[u64],
) -> Result<Vec<u64>, Trap> {
    let mut frame = Frame {
        interpreter,
        function,
        values: vec![Vec::new(); function.value_count()],
        locals: vec![Vec::new(); function.local_count()],
        caught: Vec::new(),
    };
    frame.define_scalars(&function.parameters, arguments);
    match frame.block(&function.body) {
        Err(Exit::Return(results)) => Ok(results),
        Err(Exit::Trap(trap)) => Err(trap),
        _ => Ok(Vec::new()),
    }
}

/// Every way to leave a block other than at its end.
enum Exit {
    Break(Label),
    Continue(Label),
    Return(Vec<u64>),
    Trap(Trap),
}

impl From<Trap> for Exit {
    fn from(trap: Trap) -> Self {
        Self::Trap(trap)
    }
}

type Lanes = Vec<u64>;

struct Frame<'f, 'a> {
    interpreter: &'f mut Interpreter<'a>,
    function: &'f Function,
    values: Vec<Lanes>,
    locals: Vec<Lanes>,
    /// The failures whose handlers are running, innermost last.
    caught: Vec<Failure>,
}

impl Frame<'_, '_> {
    fn lanes(&self, value: Value) -> &[u64] {
        &self.values[value.index()]
    }

    fn scalar(&self, value: Value) -> u64 {
        self.lanes(value)[0]
    }

    fn scalars(&self, values: &[Value]) -> Vec<u64> {
        values.iter().map(|value| self.scalar(*value)).collect()
    }

    fn define_scalars(&mut self, values: &[Value], bits: &[u64]) {
        for (value, bits) in values.iter().zip(bits) {
            self.values[value.index()] = vec![self.function.type_of(*value).scalar.truncate(*bits)];
        }
    }

    fn ask(&mut self, request: Request, arguments: &[u64]) -> Result<u64, Trap> {
        (self.interpreter.host)(request, arguments, &mut self.interpreter.memory)
    }

    fn block(&mut self, block: &[Stmt]) -> Result<(), Exit> {
        let mut slots = Vec::new();
        let outcome = block.iter().try_for_each(|stmt| {
            self.statement(stmt)?;
            if let Stmt::Let(address, Expr::Slot(_)) = stmt {
                slots.push(self.scalar(*address));
            }
            Ok(())
        });
        slots.into_iter().try_for_each(|slot| self.interpreter.memory.free(slot))?;
        outcome
    }

    /// Runs a labelled body once, and says whether its loop goes on.
    fn iteration(&mut self, label: Label, body: &[Stmt]) -> Result<bool, Exit> {
        match self.block(body) {
            Err(Exit::Break(target)) if target == label => Ok(false),
            Err(Exit::Continue(target)) if target == label => Ok(true),
            outcome => outcome.map(|()| true),
        }
    }

    fn counted(&mut self, counted: &For) -> Result<(), Exit> {
        let range = self.scalar(counted.start) as i64..self.scalar(counted.end) as i64;
        for index in range.step_by(counted.step as usize) {
            self.define_scalars(&[counted.index], &[index as u64]);
            if !self.iteration(counted.label, &counted.body)? {
                break;
            }
        }
        Ok(())
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<(), Exit> {
        match stmt {
            Stmt::Let(value, expr) => {
                self.values[value.index()] = self.expr(expr, self.function.type_of(*value))?;
            }
            Stmt::Var(local, value) | Stmt::Set(local, value) => {
                self.locals[local.index()] = self.lanes(*value).into();
            }
            Stmt::Reduce(op, local, value) => {
                let ty = self.function.type_of(*value).scalar;
                let lanes = self.locals[local.index()].iter_mut().zip(&self.values[value.index()]);
                for (total, value) in lanes {
                    match op.operation() {
                        Ok(op) => *total = evaluate::binary(op, ty, *total, *value),
                        Err(op) if evaluate::compare(op, ty, *value, *total) => *total = *value,
                        Err(_) => {}
                    }
                }
            }
            Stmt::Store { address, value, mask, .. } => {
                let ty = self.function.type_of(*value);
                for (lane, address) in self.addresses(ty, *address, *mask) {
                    let bits = self.lanes(*value)[lane];
                    self.interpreter.memory.store(ty.scalar, address, bits)?;
                }
            }
            Stmt::Atomic { result, op, address, operands } => {
                let (ty, address) = (self.function.type_of(*result).scalar, self.scalar(*address));
                let old = self.interpreter.memory.load(ty, address)?;
                let new = atomic_update(*op, ty, old, &self.scalars(operands));
                self.interpreter.memory.store(ty, address, new)?;
                self.define_scalars(&[*result], &[old]);
            }
            Stmt::Call { results, callee, arguments, .. } => {
                let (module, arguments) = (self.interpreter.module, self.scalars(arguments));
                let bits = match callee {
                    Callee::Function(id) => self.interpreter.call(*id, &arguments)?,
                    Callee::Routine(routine) => {
                        vec![self.ask(Request::Routine(*routine), &arguments)?]
                    }
                    Callee::Foreign(id) => {
                        let name = &module.externals[id.index()].name;
                        vec![self.ask(Request::Foreign(name), &arguments)?]
                    }
                    Callee::Indirect(address) => {
                        self.call_address(self.scalar(*address), &arguments)?
                    }
                };
                self.define_scalars(results, &bits);
            }
            Stmt::If { condition, then, otherwise } => {
                self.block(if self.scalar(*condition) != 0 { then } else { otherwise })?;
            }
            Stmt::Block { label, body } => drop(self.iteration(*label, body)?),
            Stmt::Loop { label, body } => while self.iteration(*label, body)? {},
            Stmt::For(counted) => self.counted(counted)?,
            Stmt::Break(label) => return Err(Exit::Break(*label)),
            Stmt::Continue(label) => return Err(Exit::Continue(*label)),
            Stmt::Return(values) => return Err(Exit::Return(self.scalars(values))),
            Stmt::Fail { site, values } => {
                let values = self.scalars(values).into_iter().map(|bits| bits as i64).collect();
                return Err(Trap::Failed(Failure { site: *site, values }).into());
            }
            Stmt::Try { body, handler } => match self.block(body) {
                Err(Exit::Trap(Trap::Failed(failure))) => {
                    self.caught.push(failure);
                    let outcome = self.block(handler);
                    self.caught.pop();
                    outcome?;
                }
                outcome => outcome?,
            },
            Stmt::Rare | Stmt::Prefetch(_) | Stmt::Poll(_) => {}
            Stmt::Reraise => {
                return self.caught.last().map_or(Ok(()), |f| Err(Trap::Failed(f.clone()).into()));
            }
            Stmt::Finally { body, cleanup } => {
                let outcome = self.block(body);
                self.block(cleanup)?;
                outcome?;
            }
        }
        Ok(())
    }

    fn call_address(&mut self, address: u64, arguments: &[u64]) -> Result<Vec<u64>, Trap> {
        let index = address.wrapping_sub(FIRST_FUNCTION) as usize;
        let Some(function) = self.interpreter.module.functions.get(index) else {
            return Ok(vec![self.ask(Request::Indirect(address), arguments)?]);
        };
        let own = &arguments[usize::from(function.linkage == Linkage::Entry)..];
        self.interpreter.call(FunctionId::new(index), own)
    }

    /// The active lanes of an access, each with its address.
    fn addresses(&self, ty: Type, address: Value, mask: Option<Value>) -> Vec<(usize, u64)> {
        let active = |lane: &usize| mask.is_none_or(|mask| self.lanes(mask)[*lane] != 0);
        let locate = |lane: usize| match self.lanes(address) {
            [first] => (lane, first.wrapping_add(lane as u64 * u64::from(ty.scalar.bytes()))),
            each => (lane, each[lane]),
        };
        (0..ty.lanes as usize).filter(active).map(locate).collect()
    }

    fn expr(&mut self, expr: &Expr, ty: Type) -> Result<Lanes, Trap> {
        let count = ty.lanes as usize;
        Ok(match expr {
            Expr::Get(local) => self.locals[local.index()].clone(),
            Expr::Math(function, arguments) => {
                let routine = function.routine().ok_or(Trap::NoRoutine(*function))?;
                let float = |value: Value, lane: usize| ty.scalar.to_float(self.lanes(value)[lane]);
                let (a, b) = (arguments[0], arguments[arguments.len() - 1]);
                (0..count)
                    .map(|l| ty.scalar.float_bits(routine(float(a, l), float(b, l))))
                    .collect()
            }
            Expr::Lookup(table, index) => {
                let entries = &self.interpreter.module.tables[table.index()].entries;
                self.lanes(*index).iter().map(|at| entries[*at as usize % entries.len()]).collect()
            }
            Expr::Load { address, mask } => {
                let mut lanes = vec![0; count];
                for (lane, address) in self.addresses(ty, *address, *mask) {
                    lanes[lane] = self.interpreter.memory.load(ty.scalar, address)?;
                }
                lanes
            }
            // Not zeros, so that a program which relies on the contents goes visibly wrong.
            Expr::Slot(bytes) => {
                vec![self.interpreter.memory.allocate(vec![0xa5; *bytes as usize])]
            }
            Expr::TableAddress(table) => vec![self.interpreter.table_addresses[table.index()]],
            Expr::Symbol(id) => {
                let module = self.interpreter.module;
                vec![self.ask(Request::Symbol(&module.externals[id.index()].name), &[])?]
            }
            Expr::FunctionAddress(id) => vec![FIRST_FUNCTION + id.index() as u64],
            Expr::Context => vec![self.interpreter.context],
            Expr::CaughtSite => vec![self.caught.last().map_or(0, |f| f.site.index() as u64)],
            Expr::CaughtValue => {
                vec![self.caught.last().and_then(|f| f.values.first()).map_or(0, |v| *v as u64)]
            }
            Expr::Splat(value) => vec![self.scalar(*value); count],
            Expr::Iota => (0..count as u64).map(|lane| ty.scalar.truncate(lane)).collect(),
            Expr::Any(mask) => vec![self.lanes(*mask).contains(&1).into()],
            Expr::Shuffle(a, b, lanes) => {
                let both = [self.lanes(*a), self.lanes(*b)].concat();
                lanes.iter().map(|lane| both[*lane as usize]).collect()
            }
            _ => {
                let lane = |lane: usize| {
                    let operand = |v| Some((self.function.type_of(v).scalar, self.lanes(v)[lane]));
                    evaluate::lane(expr, ty.scalar, operand)
                };
                (0..count).filter_map(lane).collect()
            }
        })
    }
}

fn atomic_update(op: AtomicOp, ty: Scalar, old: u64, operands: &[u64]) -> u64 {
    let value = operands[0];
    let binary = |op| evaluate::binary(op, ty, old, value);
    let pick = |op| if evaluate::compare(op, ty, value, old) { value } else { old };
    match op {
        AtomicOp::Add => binary(BinaryOp::Add),
        AtomicOp::And => binary(BinaryOp::And),
        AtomicOp::Or => binary(BinaryOp::Or),
        AtomicOp::Xor => binary(BinaryOp::Xor),
        AtomicOp::Min => pick(CompareOp::Lt),
        AtomicOp::Max => pick(CompareOp::Gt),
        AtomicOp::Exchange => value,
        AtomicOp::CompareExchange if old == value => operands[1],
        AtomicOp::CompareExchange => old,
    }
}
