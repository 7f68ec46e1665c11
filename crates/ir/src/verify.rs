//! Checks that a module is well formed: scopes, types, exits and what each region allows.

use crate::visit::{any, falls_through};
use crate::{
    Callee, Expr, Function, Label, Linkage, Local, MAX_FAILURE_VALUES, Module, Scalar, Schedule,
    Stmt, Type, Value,
};

/// A fault in a module. It is a bug in whatever built the module, never in the user's code.
#[derive(Debug, thiserror::Error)]
#[error("invalid IR in @{function}: {reason}, at `{statement}`")]
pub struct VerifyError {
    function: String,
    reason: &'static str,
    statement: String,
}

pub fn verify(module: &Module) -> Result<(), VerifyError> {
    module.functions.iter().try_for_each(|function| {
        let mut verifier = Verifier {
            module,
            function,
            values: vec![Visibility::Ahead; function.value_count()],
            local_depths: vec![None; function.local_count()],
            labels: Vec::new(),
        };
        function.parameters.iter().for_each(|p| verifier.values[p.index()] = Visibility::InScope);
        verifier.block(&function.body, Region::default())?;
        let returns = function.results.is_empty() || !falls_through(&function.body);
        require(returns, "a path ends without a return")
            .map_err(|reason| verifier.error(reason, "}".into()))
    })
}

type Check = Result<(), &'static str>;

fn require(holds: bool, reason: &'static str) -> Check {
    if holds { Ok(()) } else { Err(reason) }
}

#[derive(Clone, Copy, PartialEq)]
enum Visibility {
    Ahead,
    InScope,
    Expired,
}

/// What the statements around a block allow inside it.
#[derive(Clone, Copy, Default)]
struct Region {
    depth: usize,
    in_handler: bool,
    /// The depth of the innermost independent loop's body.
    independent: Option<usize>,
    /// The depth of the innermost parallel loop's body.
    parallel: Option<usize>,
    /// How many of the open labels are out of reach, because of an independent loop or a cleanup.
    /// While this is set, so is a return.
    barrier: Option<usize>,
}

struct Verifier<'a> {
    module: &'a Module,
    function: &'a Function,
    values: Vec<Visibility>,
    local_depths: Vec<Option<usize>>,
    labels: Vec<&'a Stmt>,
}

impl<'a> Verifier<'a> {
    fn error(&self, reason: &'static str, statement: String) -> VerifyError {
        VerifyError { function: self.function.name.clone(), reason, statement }
    }

    fn block(&mut self, block: &'a [Stmt], region: Region) -> Result<(), VerifyError> {
        let region = Region { depth: region.depth + 1, ..region };
        for stmt in block {
            self.check(stmt, region).map_err(|reason| {
                self.error(reason, crate::text::headline(self.module, self.function, stmt))
            })?;
            self.inner_blocks(stmt, region)?;
        }
        for stmt in block {
            stmt.definitions(|value| self.values[value.index()] = Visibility::Expired);
            if let Stmt::Var(local, _) = stmt {
                self.local_depths[local.index()] = None;
            }
        }
        Ok(())
    }

    fn inner_blocks(&mut self, stmt: &'a Stmt, region: Region) -> Result<(), VerifyError> {
        let sealed = Region { barrier: Some(self.labels.len()), ..region };
        self.labels.push(stmt);
        for (position, block) in stmt.blocks().enumerate() {
            let inner = match stmt {
                Stmt::For(counted) if counted.schedule == Schedule::Independent => {
                    Region { independent: Some(region.depth + 1), ..sealed }
                }
                Stmt::For(counted) if counted.schedule == Schedule::Parallel => {
                    Region { parallel: Some(region.depth + 1), ..sealed }
                }
                Stmt::Try { .. } if position == 1 => Region { in_handler: true, ..region },
                Stmt::Finally { .. } if position == 1 => sealed,
                _ => region,
            };
            self.block(block, inner)?;
        }
        self.labels.pop();
        if let Stmt::For(counted) = stmt {
            self.values[counted.index.index()] = Visibility::Expired;
        }
        Ok(())
    }

    fn ty(&self, value: Value) -> Type {
        self.function.type_of(value)
    }

    fn are(&self, values: &[Value], types: &[Scalar]) -> bool {
        values.iter().map(|value| self.ty(*value)).eq(types.iter().map(|ty| Type::from(*ty)))
    }

    fn check(&mut self, stmt: &Stmt, region: Region) -> Check {
        let (mut visible, mut fresh) = (true, true);
        stmt.operands(|value| visible &= self.values[value.index()] == Visibility::InScope);
        stmt.definitions(|value| {
            let before = std::mem::replace(&mut self.values[value.index()], Visibility::InScope);
            fresh &= before == Visibility::Ahead;
        });
        require(visible, "an operand is not in scope")?;
        require(fresh, "a value is defined twice")?;
        require(self.is_well_typed(stmt), "the types do not fit")?;
        match stmt {
            Stmt::Var(local, _) => {
                let before = self.local_depths[local.index()].replace(region.depth);
                require(before.is_none(), "a local is declared twice")
            }
            Stmt::Let(_, Expr::Get(local)) => self.depth_of(*local).map(drop),
            Stmt::Set(local, _) => require(
                Some(self.depth_of(*local)?) >= region.independent.max(region.parallel),
                "an independent or parallel loop sets a local from outside it",
            ),
            Stmt::Reduce(_, local, _) => require(
                Some(self.depth_of(*local)?) >= region.independent,
                "an independent loop updates a local from outside it",
            ),
            Stmt::For(counted) if counted.schedule == Schedule::Parallel => {
                let misuses = |op, local: Local, stmt: &Stmt| match *stmt {
                    Stmt::Let(_, Expr::Get(read)) => read == local,
                    Stmt::Reduce(other, updated, _) => updated == local && other != op,
                    _ => false,
                };
                let is_misused = any(&counted.body, &mut |stmt| {
                    matches!(*stmt, Stmt::Reduce(op, local, _) if self.depth_of(local).is_ok()
                        && any(&counted.body, &mut |other| misuses(op, local, other)))
                });
                require(!is_misused, "a parallel loop reads what it reduces, or mixes operations")
            }
            Stmt::Break(label) => match self.target(*label, region)? {
                Stmt::For(counted) if counted.schedule != Schedule::Serial => {
                    Err("an independent or parallel loop is left early")
                }
                _ => Ok(()),
            },
            Stmt::Continue(label) => require(
                !matches!(self.target(*label, region)?, Stmt::Block { .. }),
                "only a loop can be continued",
            ),
            Stmt::Return(_) => {
                require(region.barrier.is_none(), "a return leaves a cleanup or independent loop")
            }
            Stmt::Reraise | Stmt::Let(_, Expr::CaughtSite | Expr::CaughtValue) => {
                require(region.in_handler, "nothing has been caught here")
            }
            _ => Ok(()),
        }
    }

    fn depth_of(&self, local: Local) -> Result<usize, &'static str> {
        self.local_depths[local.index()].ok_or("a local is not in scope")
    }

    fn target(&self, wanted: Label, region: Region) -> Result<&Stmt, &'static str> {
        let mut reachable = self.labels[region.barrier.unwrap_or(0)..].iter().copied();
        reachable.find(|stmt| stmt.label() == Some(wanted)).ok_or("the label is out of reach")
    }

    fn is_well_typed(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Let(value, expr) => self.yields(expr, self.ty(*value)),
            Stmt::Var(local, value) | Stmt::Set(local, value) => {
                self.function.local_type(*local) == self.ty(*value)
            }
            Stmt::Reduce(op, local, value) => {
                self.function.local_type(*local) == self.ty(*value)
                    && op.accepts(self.ty(*value).scalar)
            }
            Stmt::Store { address, value, mask, .. } => {
                self.accesses(self.ty(*value), *address, *mask)
            }
            Stmt::Atomic { result, op, address, operands } => {
                let scalar = self.ty(*result).scalar;
                op.accepts(scalar)
                    && self.are(&[*result, *address], &[scalar, Scalar::Ptr])
                    && self.are(operands, &vec![scalar; op.arity()])
            }
            Stmt::Call { results, callee, arguments, .. } => match callee {
                Callee::Function(id) => self.module.functions.get(id.index()).is_some_and(|f| {
                    let parameters = f.parameters.iter().map(|value| f.type_of(*value));
                    arguments.iter().map(|value| self.ty(*value)).eq(parameters)
                        && self.are(results, &f.results)
                }),
                Callee::Routine(routine) => {
                    let scalars = Vec::from_iter(arguments.iter().map(|it| self.ty(*it).scalar));
                    routine.accepts(&scalars)
                        && self.are(arguments, &scalars)
                        && self.are(results, routine.result().as_slice())
                }
                Callee::Foreign(id) => self.module.externals.get(id.index()).is_some_and(|f| {
                    self.are(arguments, &f.parameters) && self.are(results, f.result.as_slice())
                }),
                Callee::Indirect(address) => {
                    // C returns a small struct or a complex number in two registers.
                    self.are(&[*address], &[Scalar::Ptr]) && results.len() <= 2
                }
            },
            Stmt::If { condition, .. } => self.are(&[*condition], &[Scalar::Bool]),
            Stmt::Prefetch(address) => self.are(&[*address], &[Scalar::Ptr]),
            Stmt::Poll(work) => self.are(&[*work], &[Scalar::I64]),
            Stmt::For(counted) => {
                self.are(&[counted.index, counted.start, counted.end], &[Scalar::I64; 3])
                    && counted.step > 0
            }
            Stmt::Return(values) => self.are(values, &self.function.results),
            Stmt::Fail { site, values } => {
                site.index() < self.module.sites.len()
                    && values.len() <= MAX_FAILURE_VALUES
                    && self.are(values, &vec![Scalar::I64; values.len()])
            }
            _ => true,
        }
    }

    fn accesses(&self, ty: Type, address: Value, mask: Option<Value>) -> bool {
        (self.are(&[address], &[Scalar::Ptr]) || self.ty(address) == ty.with_scalar(Scalar::Ptr))
            && mask
                .is_none_or(|mask| ty.is_vector() && self.ty(mask) == ty.with_scalar(Scalar::Bool))
    }

    fn yields(&self, expr: &Expr, ty: Type) -> bool {
        let scalar = ty.scalar;
        let is = |value: &Value, wanted| self.ty(*value) == ty.with_scalar(wanted);
        let same = |values: &[&Value]| values.iter().all(|value| is(value, scalar));
        // The scalar of an operand with as many lanes as the result.
        let lanewise =
            |a: &Value| Some(self.ty(*a)).filter(|a| a.lanes == ty.lanes).map(|a| a.scalar);
        let is_number = |s: Scalar| s.is_integer() || s.is_float();
        match expr {
            Expr::Const(bits) => scalar.truncate(*bits) == *bits,
            Expr::Get(local) => self.function.local_type(*local) == ty,
            Expr::Unary(op, a) => op.accepts(scalar) && same(&[a]),
            Expr::Binary(op, a, b) => op.accepts(scalar) && same(&[a, b]),
            Expr::Compare(_, a, b) => {
                scalar == Scalar::Bool && lanewise(a).is_some_and(|a| is(b, a))
            }
            Expr::Select(condition, a, b) => is(condition, Scalar::Bool) && same(&[a, b]),
            Expr::Fma(a, b, c) => scalar.is_float() && same(&[a, b, c]),
            Expr::Convert(a) => lanewise(a).is_some_and(|from| match (from, scalar) {
                (Scalar::Ptr, other) | (other, Scalar::Ptr) => {
                    other.is_integer() && other.bytes() == 8
                }
                _ => from != scalar,
            }),
            Expr::ConvertOrLeast(a) => {
                matches!(scalar, Scalar::I32 | Scalar::I64)
                    && lanewise(a).is_some_and(Scalar::is_float)
            }
            Expr::Bitcast(a) => lanewise(a).is_some_and(|from| {
                is_number(from) && is_number(scalar) && from.bits() == scalar.bits()
            }),
            Expr::Widen(_, a) => scalar == Scalar::F32 && is(a, Scalar::U16),
            Expr::Narrow(_, a) => {
                scalar == Scalar::U16 && lanewise(a).is_some_and(Scalar::is_float)
            }
            Expr::Math(function, arguments) => {
                scalar.is_float()
                    && arguments.len() == function.arity()
                    && arguments.iter().all(|argument| same(&[argument]))
            }
            Expr::Library(function, a, b) => {
                ty == Scalar::F64.into() && same(&[a, b]) && function.routine().is_some()
            }
            Expr::Lookup(table, index) => {
                self.module.tables.get(table.index()).is_some_and(|table| {
                    table.scalar == scalar
                        && table.entries.len().is_power_of_two()
                        && lanewise(index).is_some_and(Scalar::is_unsigned)
                })
            }
            Expr::Offset(address, bytes) => {
                scalar == Scalar::Ptr && same(&[address]) && is(bytes, Scalar::I64)
            }
            Expr::Load { address, mask } => self.accesses(ty, *address, *mask),
            Expr::Slot(_) | Expr::Context => ty == Scalar::Ptr.into(),
            Expr::TableAddress(table) => {
                ty == Scalar::Ptr.into() && table.index() < self.module.tables.len()
            }
            Expr::Symbol(id) => {
                ty == Scalar::Ptr.into() && id.index() < self.module.externals.len()
            }
            Expr::FunctionAddress(id) => {
                let function = self.module.functions.get(id.index());
                ty == Scalar::Ptr.into() && function.is_some_and(|f| f.linkage != Linkage::Private)
            }
            Expr::CaughtSite => ty == Scalar::U32.into(),
            Expr::CaughtValue => ty == Scalar::I64.into(),
            Expr::Splat(a) => ty.is_vector() && self.ty(*a) == scalar.into(),
            Expr::Iota => ty.is_vector() && scalar.is_integer(),
            Expr::Any(mask) => {
                let mask = self.ty(*mask);
                ty == Scalar::Bool.into() && mask.scalar == Scalar::Bool && mask.is_vector()
            }
            Expr::Shuffle(a, b, lanes) => {
                let source = self.ty(*a);
                source == self.ty(*b)
                    && source.is_vector()
                    && ty == Type::new(source.scalar, lanes.len() as u32)
                    && lanes.iter().all(|lane| *lane < 2 * source.lanes)
            }
        }
    }
}
