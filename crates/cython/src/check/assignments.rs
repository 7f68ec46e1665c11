//! Assignment, unpacking, augmented assignment and `del`.

use hotloop_lower::prange::Update;
use hotloop_syntax::ast::{self, ExprKind, Operator};

use super::rules::{Place, Rules, Steps, results};
use super::targets::Target;
use super::{Checker, Result};
use crate::directives::Directives;
use crate::model::types::Type;
use crate::passes::order::{has_checked_call, hoist_eager_parts};
use crate::typed::{Expr, Kind, MemoryOp, ObjectOp, Op, Repr, VariableOp};

impl Checker<'_> {
    pub(super) fn assignment(&self, targets: &[ast::Expr], source: &ast::Expr) -> Result<Expr> {
        let assign = |target, value| {
            self.assign(target, self.as_inferred(target, source, value)?, VariableOp::Assign)
        };
        if let [only] = targets {
            return assign(only, self.assigned_value(source, self.wanted_by(only, source))?);
        }
        let mut steps = Steps::default();
        let value = steps.bind(self.snapshot(self.built(self.expression(source)?)?)?);
        for target in targets {
            steps.push(assign(target, value.clone())?);
        }
        Ok(self.sequence(steps))
    }

    pub(super) fn assigned_value(&self, source: &ast::Expr, wanted: Option<Type>) -> Result<Expr> {
        let value = self.expression_for(source, wanted.as_ref())?;
        let is_temporary = value.ty.is_object()
            && matches!(
                source.kind,
                ExprKind::Call { .. } | ExprKind::BinOp { .. } | ExprKind::JoinedStr(_)
            );
        if is_temporary
            && value.as_literal().is_none()
            && wanted.as_ref().is_some_and(Type::is_string)
        {
            let error =
                self.error("this `char *` would point into an object that is freed at once");
            return Err(
                error.with_help("keep the object in a variable, and take the pointer from that")
            );
        }
        Ok(value)
    }

    /// The type of the target, if finding it is cheap or `source` can depend on it.
    pub(super) fn wanted_by(&self, target: &ast::Expr, source: &ast::Expr) -> Option<Type> {
        let heeds = match &source.kind {
            ExprKind::Call { func, .. } => func.as_name() == Some("int"),
            ExprKind::BinOp { op, .. } => *op == Operator::Pow,
            other => matches!(
                other,
                ExprKind::Dict(_) | ExprKind::IfExp { .. } | ExprKind::BoolOp { .. }
            ),
        };
        match &target.kind {
            _ if let Some(id) = self.names.variable(target) => self.known_type(id),
            ExprKind::Name(name) => self.type_of_target(&self.global(name)),
            ExprKind::Attribute { .. } | ExprKind::Subscript { .. } if heeds => {
                self.type_of_target(&self.target(target).ok()?)
            }
            _ => None,
        }
    }

    /// `op` is how a variable is given the value: see [`Self::write_variable`].
    pub(super) fn assign(&self, target: &ast::Expr, value: Expr, op: VariableOp) -> Result<Expr> {
        match &target.kind {
            ExprKind::Tuple(targets) | ExprKind::List(targets) => self.unpack(targets, value),
            _ if let Some(id) = self.names.variable(target) => self.write_variable(id, value, op),
            ExprKind::Name(name) if self.names.symbol(target).is_none() => {
                self.write_target(self.global(name), value)
            }
            _ => self.write_target(self.target(target)?, value),
        }
    }

    fn unpack(&self, targets: &[ast::Expr], value: Expr) -> Result<Expr> {
        let starred = targets.iter().position(|target| matches!(target.kind, ExprKind::Starred(_)));
        let length = match (&value.kind, &value.ty, value.repr) {
            (Kind::Display(items), ..) => Some(items.len()),
            (_, Type::Tuple(types), _) => Some(types.len()),
            (_, Type::Array(_, length), _) => Some(*length as usize),
            (.., Repr::Run(count)) => count.map(|count| count as usize),
            _ => None,
        };
        let (mut steps, count) = (Steps::default(), targets.len() as i64);
        let items: Vec<_> = if starred.is_none() && length == Some(targets.len()) {
            let items = match value.ty.pointee().cloned() {
                Some(element) => {
                    let array = steps.bind(value);
                    (0..count)
                        .map(|at| {
                            Ok(self.load(
                                &element,
                                self.displaced(array.clone(), self.index(at), false)?,
                            ))
                        })
                        .collect::<Result<_>>()?
                }
                None => self.items(value, &mut steps).unwrap_or_default(),
            };
            targets
                .iter()
                .zip(items)
                .map(|(target, item)| Ok(steps.bind(self.held_for(target, item)?)))
                .collect::<Result<_>>()?
        } else {
            let (ty, unpack) =
                (value.ty.clone(), ObjectOp::Unpack { count: count as u32, starred });
            let array = steps.bind(self.apply(unpack, Type::Void.pointer(), [self.object(value)?]));
            let item = |at: i64| {
                let position =
                    if starred.is_some_and(|star| at > star as i64) { at - count } else { at };
                let ty = if starred == Some(at as usize) {
                    Type::LIST
                } else {
                    self.declarations.unpacked_type(&ty, position.into())
                };
                self.load(&ty, self.field(array.clone(), &Type::Void, 8 * at as u32))
            };
            (0..count).map(item).collect()
        };
        for (target, item) in targets.iter().zip(items) {
            let target = if let ExprKind::Starred(inner) = &target.kind { inner } else { target };
            steps.push(self.assign(target, item, VariableOp::Assign)?);
        }
        Ok(self.sequence(steps))
    }

    /// An item of a parallel assignment, safe from the assignments that come before its own.
    fn held_for(&self, target: &ast::Expr, item: Expr) -> Result<Expr> {
        match (&target.kind, &item.kind) {
            (ExprKind::Tuple(targets) | ExprKind::List(targets), Kind::Display(items))
                if targets.len() == items.len() =>
            {
                let held = targets.iter().zip(items).map(|(to, it)| self.held_for(to, it.clone()));
                Ok(self.node(Kind::Display(held.collect::<Result<_>>()?), item.ty))
            }
            _ if matches!(item.ty, Type::Array(..)) => {
                let takes_elements =
                    self.target(target).is_ok_and(|target| match self.type_of_target(&target) {
                        Some(ty) => !matches!(ty, Type::Pointer { .. } | Type::View(_)),
                        None => matches!(target, Target::Place(Place::Slice(_))),
                    });
                if takes_elements { self.copied(item) } else { Ok(item) }
            }
            _ => self.snapshot(item),
        }
    }

    pub(super) fn augmented_assignment(
        &self,
        written: &ast::Expr,
        op: Operator,
        source: &ast::Expr,
    ) -> Result<Expr> {
        let (mut target, mut steps) = (self.target(written)?, Steps::default());
        if let Target::Variable(id) = target
            && let Some(&(_, reduction)) = self.reductions.iter().find(|it| it.0 == id)
        {
            let (ty, value) = (self.variable_type(id), self.expression(source)?);
            let value =
                self.cast(if ty.is_real() { self.hardened(value) } else { value }, &ty, false)?;
            let update = Update { op: reduction, is_inverted: op == Operator::Sub };
            return Ok(self.on_variable(VariableOp::Reduce(update), id, Type::Void, [value]));
        }
        let is_c = self.type_of_target(&target).is_some_and(|ty| !ty.is_object());
        // An error in the target comes before one in the value.
        if !is_c {
            self.read_target(target.clone())?;
        }
        let mut value = self.expression(source)?;
        // C finds and reads its target last, so that a call on the right may have changed it.
        if let Target::Place(Place::Memory { address, .. }) = &mut target
            && is_c
            && has_checked_call(&value)
        {
            pin_indices(address, &mut steps);
            steps.pin(&mut value);
        }
        target.pin(&mut steps);
        if is_c {
            steps.pin(&mut value);
        }
        let before = self.read_target(target.clone())?;
        let may_be_text = |value: &Expr| value.ty == Type::OBJECT || value.ty == Type::STR;
        let update = match target {
            _ if before.ty.is_number()
                && let Some(directives) = &self.element_directives(written, op, &before.ty) =>
            {
                let value =
                    if value.ty.is_object() { self.coerce(value, &before.ty)? } else { value };
                Checker { rules: Rules { directives, ..self.rules }, ..*self }
                    .update(target, op, before, value)?
            }
            Target::Variable(id)
                if self.known_type(id).is_some()
                    && op == Operator::Add
                    && may_be_text(&before)
                    && may_be_text(&value) =>
            {
                let ty = results::of_operator(op, &before.ty, &value.ty);
                self.write_target(
                    target,
                    self.on_variable(
                        VariableOp::Concatenate,
                        id,
                        ty,
                        self.objects([before, value])?,
                    ),
                )?
            }
            _ => self.update(target, op, before, value)?,
        };
        Ok(update.after(steps.0))
    }

    /// The directives for `target op= ...`, where the target is a C number of type `ty`. On an
    /// element of a buffer, Cython writes C's own `+=` or `/=`, which checks nothing.
    fn element_directives(
        &self,
        target: &ast::Expr,
        op: Operator,
        ty: &Type,
    ) -> Option<Directives> {
        let ExprKind::Subscript { value, .. } = &target.kind else { return None };
        matches!(self.type_of(value).ok()?, Type::View(_) | Type::Object { buffer: Some(_), .. })
            .then(|| Directives {
                overflowcheck: false,
                cdivision: self.directives.cdivision || op == Operator::Div && !ty.is_integer(),
                ..*self.directives
            })
    }

    /// `target op= value`, where the target holds `before`.
    pub(super) fn update(
        &self,
        target: Target,
        op: Operator,
        before: Expr,
        value: Expr,
    ) -> Result<Expr> {
        let ty = self.type_of_target(&target);
        let mut after = self.binary(op, before, value, true, ty.as_ref())?;
        if let (Target::Place(Place::Memory { ty, .. }), true) = (&target, after.ty.is_real())
            && ty.is_real()
        {
            after = self.number_as(after, ty)?;
        }
        self.write_target(target, after)
    }

    pub(super) fn deletion(&self, targets: &[ast::Expr]) -> Result<Expr> {
        let delete = |written: &ast::Expr| match &written.kind {
            ExprKind::Tuple(targets) | ExprKind::List(targets) => self.deletion(targets),
            _ => match self.target(written)? {
                Target::Variable(id) => {
                    let read = self.read_variable(id)?;
                    Ok(self.unbind(id)?.after(vec![read]))
                }
                Target::Place(place) => self.delete(place),
                Target::Part(..) => Err(self.error("a C value cannot be deleted")),
            },
        };
        Ok(self.sequence(Steps(targets.iter().map(delete).collect::<Result<_>>()?)))
    }
}

/// Evaluates what Cython takes of an address before the right side of an augmented assignment:
/// the indices of pointers, and all that is not a plain read.
fn pin_indices(address: &mut Expr, steps: &mut Steps) {
    match &mut address.kind {
        Kind::Apply(
            Op::Memory(MemoryOp::Element(_) | MemoryOp::Field(_) | MemoryOp::Load)
            | Op::Coerce(crate::typed::Coercion::Same),
            operands,
        ) => {
            pin_indices(&mut operands[0], steps);
            operands[1..].iter_mut().for_each(|index| steps.pin(index));
        }
        _ => hoist_eager_parts(address, &mut steps.0),
    }
}
