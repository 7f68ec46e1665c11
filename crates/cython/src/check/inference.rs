//! The types of variables, and the inference of those that have no declaration.
//!
//! Inference is a fixed point over the statements that define such variables. Each assignment
//! widens its variable's type to hold the value, as far as `object`, so it ends. A statement that
//! needs a type that is not known yet is skipped in that round.
//!
//! ```text
//! x = 0                 round 1: x is long, then double, and so y was guessed from a stale type
//! y = x                 round 2: y is double
//! x = 0.5               round 3: nothing changes
//! ```

use std::cell::RefCell;

use hotloop_syntax::ast::{self, ExprKind};

use super::rules::{coerce, to_object};
use super::{Context, Locals, Result, StmtChecker};
use crate::model::builtins::Builtin;
use crate::model::cpp::storage_for;
use crate::model::lookup::resolve_type;
use crate::model::query::any_part;
use crate::model::relations::spanning_type;
use crate::model::symbols::{FunctionKind, Value as Literal};
use crate::model::typedefs::renames_float;
use crate::model::types::{Contents, Float, Integer, Type, View};
use crate::resolve::{Names, VariableId};
use crate::typed::{Expr, Kind, Usage, Variable};

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Known,
    /// It has no type yet. A comprehension's variable gets one from its one assignment.
    Open,
    /// Inference has seen no value for it.
    Unassigned,
    /// It has seen only `None`, which any type of object holds.
    OnlyNone,
    Guessed(Type),
}

pub struct Variables {
    all: Vec<(Variable, State)>,
    /// This round has relied on a type that it then changed, or has lacked one.
    is_stale: bool,
    has_changed: bool,
}

fn plain(name: &str, ty: Type, usage: Usage) -> Variable {
    Variable { name: name.into(), ty, usage, is_in_cell: false, is_free: false, buffer: None }
}

impl Variables {
    pub fn new(names: &Names) -> Self {
        let all =
            names.variables.iter().map(|it| (plain(it.name, Type::OBJECT, it.usage), State::Known));
        Self { all: all.collect(), is_stale: false, has_changed: false }
    }

    pub fn finish(self) -> Vec<Variable> {
        self.all.into_iter().map(|(variable, _)| variable).collect()
    }

    pub fn get(&self, id: VariableId) -> &Variable {
        &self.all[id.0].0
    }

    pub fn state(&self, id: VariableId) -> State {
        self.all[id.0].1.clone()
    }

    /// The state of a variable that is being read.
    pub fn consult(&mut self, id: VariableId) -> State {
        self.is_stale |= matches!(self.all[id.0].1, State::Unassigned | State::OnlyNone);
        self.state(id)
    }

    /// A variable without a name.
    pub fn add(&mut self, ty: Type) -> VariableId {
        self.all.push((plain("", ty, Usage::default()), State::Known));
        VariableId(self.all.len() - 1)
    }

    pub fn mark_addressed(&mut self, id: VariableId) {
        self.all[id.0].0.usage.is_addressed = true;
    }

    pub fn open(&mut self, id: VariableId) {
        self.all[id.0].1 = State::Open;
    }

    pub fn define(&mut self, names: &Names, id: VariableId, ty: Type) {
        let buffer = match &ty {
            Type::Object { buffer: Some(view), .. } if self.state(id) != State::Open => {
                let is_const = !names[id].usage.is_written_through;
                Some(self.add(View { is_const, ..(**view).clone() }.into()))
            }
            _ => None,
        };
        let (variable, state) = &mut self.all[id.0];
        (variable.is_in_cell, variable.buffer, variable.ty, *state) =
            (names[id].needs_cell(&ty), buffer, ty, State::Known);
        variable.is_free = matches!(names[id].origin, crate::resolve::Origin::Captured(..));
    }

    /// Widens the type of a variable to hold `value`.
    pub fn constrain(&mut self, cx: &Context, id: VariableId, value: &Expr) {
        let holds_none = |ty: Type| match ty {
            Type::Object { .. } | Type::View(_) if ty != Type::BIG_INTEGER => ty,
            _ => Type::OBJECT,
        };
        let state = &mut self.all[id.0].1;
        let after = match (&*state, value.is_none()) {
            (State::Guessed(ty), true) => State::Guessed(holds_none(ty.clone())),
            (_, true) => State::OnlyNone,
            (State::Guessed(Type::Pointer { .. }), _)
                if value.as_literal() == Some(&Literal::Null) =>
            {
                return;
            }
            (State::Guessed(ty), _) => {
                State::Guessed(spanning_type(cx.declarations, ty, &own_type(cx, value)))
            }
            (State::OnlyNone, _) => State::Guessed(holds_none(own_type(cx, value))),
            _ => State::Guessed(own_type(cx, value)),
        };
        if after != *state {
            self.has_changed = true;
            self.is_stale |= matches!(std::mem::replace(state, after), State::Guessed(_));
        }
    }

    /// Whether another round is needed.
    fn end_round(&mut self) -> bool {
        if !std::mem::take(&mut self.has_changed) {
            // What is still unknown depends only on itself.
            let unknown = self
                .all
                .iter_mut()
                .filter(|it| matches!(it.1, State::Unassigned | State::OnlyNone));
            unknown.for_each(|it| it.1 = State::Guessed(Type::OBJECT));
        }
        std::mem::take(&mut self.is_stale)
    }
}

/// Gives a type to each local that has no declaration.
pub fn infer(checker: StmtChecker) {
    let (names, variables, ignored) = (checker.names, checker.variables, RefCell::default());
    let unknowns = || names.iter().filter(|(_, it)| it.is_inferred()).map(|(id, _)| id);
    unknowns().for_each(|id| variables.borrow_mut().all[id.0].1 = State::Unassigned);
    loop {
        StmtChecker { is_inferring: true, errors: &ignored, ..checker }.statements(names.body);
        if !variables.borrow_mut().end_round() {
            break;
        }
    }
    for id in unknowns() {
        let ty = match variables.borrow().state(id) {
            State::Guessed(ty) => safe_type(&checker, names[id].usage, ty),
            _ => Type::OBJECT,
        };
        let ty = storage_for(checker.declarations, checker.directives, ty);
        variables.borrow_mut().define(names, id, ty);
    }
}

/// What inference sees of `value`, the result of `source`, when it is assigned to `target`.
pub fn as_inferred(
    cx: &Locals,
    target: &ast::Expr,
    source: &ast::Expr,
    value: Expr,
) -> Result<Expr> {
    let Some(id) = cx.names.variable(target).filter(|id| cx.known_type(*id).is_none()) else {
        return Ok(value);
    };
    // Cython takes any comparison for an object. Where that cannot show, a `bint` is quicker.
    let can_show = cx.names[id].usage.in_arithmetic || cx.names[id].usage.is_inspected;
    match value.ty {
        Type::BINT if can_show && cx.has_gil() && compares(source) => to_object(cx, value),
        Type::Float(Float::Single) if !infers_single(cx, source) => {
            coerce(cx, value, &Type::DOUBLE)
        }
        _ => Ok(value),
    }
}

/// Whether a `float` that comes from `source` makes an undeclared variable a `float`, which it
/// does unless a typedef is involved.
pub fn infers_single(cx: &Locals, source: &ast::Expr) -> bool {
    let has_typedef = any_part(source, |inner| match &inner.kind {
        _ if let Some(id) = cx.names.variable(inner) => cx.names[id]
            .written
            .is_some_and(|written| renames_float(written, &cx.variable_type(id))),
        ExprKind::Name(name) | ExprKind::Attribute { attr: name, .. } => {
            cx.declarations.renamed_floats.contains(name)
        }
        ExprKind::Cast { target, .. } => {
            resolve_type(cx.declarations, cx.function.environment(), target)
                .is_ok_and(|ty| renames_float(target, &ty))
        }
        _ => false,
    });
    !has_typedef || !cx.has_gil() || cx.function.directives.infer_types.is_some()
}

/// The type of a variable that is given values of type `ty`. A C integer could overflow.
pub fn safe_type(cx: &Context, usage: Usage, ty: Type) -> Type {
    let is_safe = cx.function.directives.infer_types.is_none();
    match ty {
        // Cython makes it Python's `float`.
        Type::Float(Float::Extended) if is_safe => Type::DOUBLE,
        Type::Float(Float::Single) if usage.assignments > 1 => Type::DOUBLE,
        // Cython makes it Python's `complex`, which has this precision.
        Type::Complex(_) if is_safe => Type::Complex(Float::Double),
        // A closure reads its variables as objects of one class.
        Type::SoftComplex if usage.is_captured => Type::OBJECT,
        _ if !is_safe || !usage.in_arithmetic || !ty.is_integer() || ty == Type::BINT => ty,
        Type::Int(Integer::Ucs4) if usage.is_only_character => ty,
        Type::Int(Integer::Ucs4) => Type::STR,
        Type::Enum(..) => Type::OBJECT,
        _ => Type::BIG_INTEGER,
    }
}

/// The type that `value` asks of a variable.
pub fn own_type(cx: &Context, value: &Expr) -> Type {
    match (&value.kind, &value.ty, cx.directives.infer_types) {
        (_, _, Some(false)) | (_, Type::Void, _) => Type::OBJECT,
        _ if value.is_run() => Type::OBJECT,
        (Kind::Functions(functions), ..) => {
            let mut all = functions.candidates.iter().map(|one| &cx.declarations[one.function]);
            let is_plain =
                functions.receiver.is_none() && all.all(|one| one.kind == FunctionKind::Cdef);
            if is_plain { value.ty.clone() } else { Type::OBJECT }
        }
        (Kind::Display(items), ty, _) if let Some(tuple) = tuple_type(cx, ty, items) => tuple,
        (_, ty, _) if let Some(Contents::Expected(expected)) = ty.contents() => expected.clone(),
        (_, Type::Object { class, buffer: Some(_), .. }, _) => Type::object(*class),
        // As Python's tuple, it gives integers that cannot overflow.
        (_, Type::Tuple(items), None) if cx.has_gil() && items.iter().all(Type::is_number) => {
            Type::TUPLE
        }
        (_, ty, _) => ty.decayed(),
    }
}

/// `tuple[A, B]`, for a tuple display of objects and numbers with an object among them.
fn tuple_type(cx: &Context, display: &Type, items: &[Expr]) -> Option<Type> {
    let types = items.iter().map(|item| match own_type(cx, item) {
        // Tuples that are each built from the last could make a type of any size.
        Type::Object { class, contents: Some(contents), .. }
            if contents.types().iter().any(|inner| inner.contents().is_some()) =>
        {
            Type::object(class)
        }
        ty if ty.is_object() || ty.is_number() => ty,
        _ => Type::OBJECT,
    });
    let is_tuple = display.builtin_class() == Some(Builtin::Tuple);
    (is_tuple && items.iter().any(|item| item.ty.is_object()))
        .then(|| Type::tuple_of(types.collect()))
}

/// Whether the value of `expression` can be that of a comparison.
fn compares(expression: &ast::Expr) -> bool {
    match &expression.kind {
        ExprKind::BoolOp { values, .. } => values.iter().any(compares),
        ExprKind::IfExp { body, orelse, .. } => compares(body) || compares(orelse),
        kind => matches!(kind, ExprKind::Compare { .. }),
    }
}
