//! `while` and `for` loops, and the calls and slices that a loop runs over without an object.

use hotloop_ir::Scalar;
use hotloop_syntax::ast::{self, CmpOp, ExprKind, ForFrom, NodeId, Operator};
use hotloop_syntax::scoping::bindings;

use super::rules::{Iteration, Steps};
use super::{Checker, Purpose, Result};
use crate::model::magic::Magic;
use crate::model::symbols::Value as Literal;
use crate::model::types::{Integer, Type};
use crate::typed::{Block, Expr, Loop, Source, Stmt, StmtKind, Text, VariableOp};

fn binds(body: &[ast::Stmt], target: &ast::Expr) -> bool {
    bindings(body).iter().any(|binding| Some(binding.name) == target.as_name())
}

impl Checker<'_> {
    fn repeated(&self, source: Source, body: &[ast::Stmt], orelse: &[ast::Stmt]) -> StmtKind {
        let body = Self { in_loop: true, ..*self }.statements(body);
        StmtKind::Loop(
            Loop { source, item: None, ordinal: None, body, orelse: self.statements(orelse) }
                .into(),
        )
    }

    pub(super) fn while_loop(
        &self,
        test: &ast::Expr,
        body: &[ast::Stmt],
        orelse: &[ast::Stmt],
    ) -> StmtKind {
        self.repeated(Source::While { test: self.test_of(test), step: None }, body, orelse)
    }

    /// `blocks` are the body and the `else` clause.
    pub(super) fn for_loop(
        &self,
        node: NodeId,
        target: &ast::Expr,
        iterable: &ast::Expr,
        blocks: [&[ast::Stmt]; 2],
    ) -> Result<Stmt> {
        if let ExprKind::Call { args, keywords, .. } = &iterable.kind
            && self.names.magic_call(iterable) == Some(Magic::Prange)
        {
            return self.parallel_loop(
                node,
                target,
                super::calls::Arguments { node: iterable.id, positional: args, keywords },
                blocks,
            );
        }
        let mut steps = Steps::default();
        let iteration =
            self.source(iterable, self.loop_type(target, iterable).as_ref(), &mut steps)?;
        let mut repeated =
            iteration.repeat(self, Vec::new(), |item| self.loop_body(target, item, blocks[0]))?;
        if let StmtKind::Loop(it) = &mut repeated {
            it.orelse = self.statements(blocks[1]);
        }
        Ok(self.prepared(steps, repeated))
    }

    /// The type of a loop's variable if it is decided, or a C tuple of those of several, in which
    /// `void` stands for one that is not.
    fn loop_type(&self, target: &ast::Expr, iterable: &ast::Expr) -> Option<Type> {
        let ExprKind::Tuple(targets) = &target.kind else {
            return self.wanted_by(target, iterable);
        };
        Some(Type::Tuple(
            targets.iter().map(|one| self.loop_type(one, iterable).unwrap_or(Type::Void)).collect(),
        ))
    }

    /// Assigns the item, and runs the body. If that leaves the variable alone, what is known of the
    /// loop's index is known of the variable.
    pub(super) fn loop_body(
        &self,
        target: &ast::Expr,
        item: Expr,
        body: &[ast::Stmt],
    ) -> Result<Block> {
        let inner = Self { in_loop: true, ..*self };
        if let Some(variable) = self.names.variable(target)
            && let Some(ty) = self.known_type(variable)
            && (ty.is_number() || matches!(ty, Type::Pointer { .. }))
            && !self.is_reduction(variable)
            && !self.names[variable].usage.is_partly_assigned
            && !binds(body, target)
        {
            return Ok(vec![self.statement(StmtKind::Pinned {
                variable,
                value: self.coerce(item, &ty)?,
                body: inner.statements(body),
            })]);
        }
        let assignment = self.evaluate(self.assign(target, item, VariableOp::Take)?);
        Ok([assignment].into_iter().chain(inner.statements(body)).collect())
    }

    /// `wanted` is the type of the loop's variable, if that is decided.
    pub(super) fn source(
        &self,
        iterable: &ast::Expr,
        wanted: Option<&Type>,
        steps: &mut Steps,
    ) -> Result<Iteration> {
        match &iterable.kind {
            ExprKind::Call { func, args, keywords }
                if keywords.is_empty() && !crate::resolve::unpacks(args, keywords) =>
            {
                match (self.names.builtin(func), &args[..]) {
                    (Some("range"), [_] | [_, _] | [_, _, _]) => {
                        return self.range_source(func, args, wanted, steps);
                    }
                    (Some("enumerate"), [inner]) => {
                        let item =
                            if let Some(Type::Tuple(types)) = wanted { types.get(1) } else { None };
                        return self
                            .plain_source(inner, item.filter(|ty| **ty != Type::Void), steps)?
                            .enumerated(self);
                    }
                    (Some("reversed"), [inner]) => {
                        let mark = steps.0.len();
                        if let Some(reversed) =
                            self.plain_source(inner, wanted, steps)?.reversed(self)
                        {
                            return Ok(reversed);
                        }
                        steps.0.truncate(mark);
                    }
                    _ => {}
                }
            }
            ExprKind::Subscript { value, slice }
                if let ExprKind::Slice { lower, upper, step: step @ Some(_) } = &slice.kind
                    && self.type_of(value)?.pointee().is_some() =>
            {
                return self.stepped(value, [lower, upper, step], steps);
            }
            _ => {}
        }
        let mut value = self.expression(iterable)?;
        if let Some(text) = Text::of(&value.ty)
            && wanted.is_none_or(|ty| ty.is_integer() || *ty == Type::BYTES)
        {
            return self.characters(text, value, steps);
        }
        // Inference takes a slice of a `char *` for `bytes`.
        if wanted.is_none() && value.is_run() && value.ty.is_string() {
            value.ty = Type::Int(Integer::UnsignedChar).pointer();
        }
        let iteration = self.iterate(value, steps)?;
        Ok(if wanted.is_some() || self.infers_single(iterable) {
            iteration
        } else {
            iteration.in_double_precision()
        })
    }

    /// What `enumerate` or `reversed` runs over. Cython infers no type for its items, so they are
    /// Python's numbers: a byte is no `char`, and a `float` has double precision.
    fn plain_source(
        &self,
        iterable: &ast::Expr,
        wanted: Option<&Type>,
        steps: &mut Steps,
    ) -> Result<Iteration> {
        let is_text = wanted.is_none()
            && self.purpose != Purpose::Type
            && self.type_of(iterable).is_ok_and(|ty| ty.is_sequence());
        let iteration = Iteration {
            conversion: None,
            ..self.source(iterable, if is_text { Some(&Type::OBJECT) } else { wanted }, steps)?
        };
        Ok(if wanted.is_none() { iteration.in_double_precision() } else { iteration })
    }

    /// `pointer[start:stop:step]`.
    fn stepped(
        &self,
        pointer: &ast::Expr,
        [start, stop, step]: [&Option<Box<ast::Expr>>; 3],
        steps: &mut Steps,
    ) -> Result<Iteration> {
        let pointer = steps.bind(self.expression(pointer)?);
        let (start, stop, step) = (
            self.slice_bound(start)?,
            self.slice_bound(stop)?,
            self.slice_bound(step)?.unwrap_or_else(|| self.index(1)),
        );
        let length =
            if let Type::Array(_, length) = pointer.ty { Some(i64::from(length)) } else { None };
        let defaults = match step.constant().map(|bits| bits as i64) {
            Some(..0) => [length.map(|length| length - 1), Some(-1)],
            Some(_) => [Some(0), length],
            None => [None; 2],
        };
        let ends = [start, stop]
            .into_iter()
            .zip(defaults)
            .map(|(given, default)| given.or(default.map(|it| self.index(it))));
        let bounds = ends
            .chain([Some(step)])
            .collect::<Option<_>>()
            .ok_or_else(|| self.error("this slice needs its start and its end"))?;
        self.elements(self.range(bounds, None, steps)?.0, pointer)
    }

    fn range_source(
        &self,
        callee: &ast::Expr,
        arguments: &[ast::Expr],
        wanted: Option<&Type>,
        steps: &mut Steps,
    ) -> Result<Iteration> {
        let wanted = wanted.filter(|ty| ty.is_integer());
        // A Python integer that a `long` is known to hold needs no `range` object.
        let as_bound = |bound: Expr| {
            if bound.bounds().and_then(|it| it.dtype()).is_some_and(|it| it.part() == Scalar::I64) {
                self.in_c(bound)
            } else {
                bound
            }
        };
        let bounds: Vec<_> = arguments
            .iter()
            .map(|bound| self.expression_for(bound, wanted).map(as_bound))
            .collect::<Result<_>>()?;
        if wanted.is_none() && !bounds.iter().all(|bound| bound.ty.is_integer()) {
            return self
                .iterate(self.call_object(self.object_of(callee)?, bounds, Vec::new())?, steps);
        }
        let (source, ty) = self.range(bounds, wanted, steps)?;
        self.iteration(source, ty, Ok)
    }

    /// C's `for`: the variable ends one step past the last value, and the body may change it.
    pub(super) fn for_from_loop(&self, header: &ForFrom) -> Result<Stmt> {
        let ForFrom { target, start, start_op, stop_op, stop, step, body, orelse } = header;
        let rises = matches!(stop_op, CmpOp::Lt | CmpOp::LtE);
        let op = if rises { Operator::Add } else { Operator::Sub };
        let types: Vec<_> = [start, stop]
            .into_iter()
            .chain(step)
            .map(|bound| self.type_of(bound))
            .collect::<Result<_>>()?;
        let own = if types.iter().any(|ty| matches!(ty, Type::Float(_))) {
            Type::DOUBLE
        } else {
            Type::LONG
        };
        let ty = self.wanted_by(target, start).filter(|ty| !ty.is_object()).unwrap_or(own);
        let (one, mut steps) = (self.literal(Literal::Int(1)), Steps::default());
        let (mut first, stop) =
            (steps.bind(self.expression_as(start, &ty)?), self.expression(stop)?);
        let stop = steps.bind(if stop.ty.is_object() {
            self.coerce(stop, &ty)?
        } else {
            self.stored(stop)
        });
        let step = match step {
            Some(step) => steps
                .bind(self.expression_as(step, if ty.is_number() { &ty } else { &Type::LONG })?),
            None => one.clone(),
        };
        if matches!(start_op, CmpOp::Lt | CmpOp::Gt) {
            first = self.binary(op, first, one, false, None)?;
        }
        // An unsigned variable that counts down to zero is tested in a signed type.
        let counter =
            self.variables.borrow_mut().add(if ty.is_integer() { Type::LONG } else { ty.clone() });
        self.declare(counter, &mut steps)?;
        steps.push(self.write_variable(counter, first, VariableOp::Assign)?);

        let (now, mut each) = (self.read_variable(counter)?, Steps::default());
        let (goes_on, mut shown) =
            (each.bind(self.holds(*stop_op, now.clone(), stop)?), now.clone());
        // Cython stops an unsigned variable that counts down one step sooner.
        if !rises && matches!(ty, Type::Int(integer) if integer.scalar().is_unsigned()) {
            shown = self.choose(
                goes_on.clone(),
                None,
                || Ok(shown),
                || self.binary(Operator::Add, now.clone(), step.clone(), false, None),
            )?;
        }
        each.push(self.scoped(self.assign(target, shown, VariableOp::Assign)?));
        let now = if binds(body, target) { self.expression_as(target, &ty)? } else { now };
        let step = Some(self.write_variable(
            counter,
            self.binary(op, now, step, false, None)?,
            VariableOp::Assign,
        )?);
        Ok(self.prepared(
            steps,
            self.repeated(Source::While { test: goes_on.after(each.0), step }, body, orelse),
        ))
    }
}
