//! Targets: what a name, an attribute or a subscript denotes, which can be read or assigned to.

use hotloop_syntax::ast::{self, NodeId};

use super::rules::{Place, coerce, header_variable, peek_place, read_place, write_place};
use super::{Context, Locals, Result, Steps, cpp};
use crate::model::symbols::{self, Symbol};
use crate::model::types::Type;
use crate::resolve::VariableId;
use crate::typed::{Expr, Kind, MemoryOp, NumberOp, Op, Test, VariableOp, ViewOp};

#[derive(Clone)]
#[allow(
    clippy::large_enum_variant,
    reason = "targets are short-lived, and boxes would hinder matching"
)]
pub enum Target {
    Variable(VariableId),
    /// The real or the imaginary part of a complex number.
    Part(Box<Target>, usize),
    Place(Place),
}

impl Target {
    /// Evaluates its operands as further steps, so that it can be used more than once.
    pub fn pin(&mut self, steps: &mut Steps) {
        match self {
            Self::Variable(_) => {}
            Self::Part(whole, _) => whole.pin(steps),
            Self::Place(place) => place.pin(steps),
        }
    }
}

impl From<Expr> for Target {
    fn from(value: Expr) -> Self {
        Self::Place(Place::Value(value))
    }
}

/// What a statement binds by `name`: a variable, a C global, or else a Python global.
pub fn named_target(cx: &Locals, statement: NodeId, name: &str) -> Target {
    cx.names.variable_at(statement, name).map_or_else(|| global_target(cx, name), Target::Variable)
}

pub fn global_target(cx: &Context, name: &str) -> Target {
    Target::Place(match cx.declarations.lookup(cx.function.scope, name) {
        Some(Symbol::Variable(id)) => c_global(cx, id),
        _ => Place::Global(cx.function.mangled(name)),
    })
}

pub fn c_global(cx: &Context, id: symbols::VariableId) -> Place {
    let ty = &cx.declarations[id].ty;
    if let Some(accessors) = &cx.declarations[id].accessors {
        return header_variable(cx, ty, accessors);
    }
    let storage = Place::memory(ty, cx.apply(MemoryOp::Global(id), ty.clone().pointer(), []));
    cpp::unwrapped(cx, storage, cpp::Holder::Global, &cx.declarations[id].name)
}

/// The type that values assigned to the target are converted to, if that is decided.
pub fn type_of_target(cx: &Locals, target: &Target) -> Option<Type> {
    match target {
        Target::Variable(id) => cx.known_type(*id),
        Target::Part(..) => None,
        Target::Place(place) => place.ty(),
    }
}

pub fn read_target(cx: &Locals, target: Target) -> Result<Expr> {
    match target {
        Target::Variable(id) => cx.read_variable(id),
        Target::Part(whole, part) => match read_target(cx, *whole)? {
            whole @ Expr { ty: Type::Complex(precision), .. } => {
                Ok(cx.apply(NumberOp::Part(part), Type::Float(precision), [whole]))
            }
            _ => Err(cx.error("this is not a complex number")),
        },
        Target::Place(place) => read_place(cx, place),
    }
}

/// Reads the target that `written` denotes, and fails if that is a memoryview that was never
/// assigned. Unless `is_kept`, an object in it is done with before any other code runs.
pub fn fetch(cx: &Locals, written: &ast::Expr, target: Target, is_kept: bool) -> Result<Expr> {
    let is_checked = cx.directives.initializedcheck;
    match target {
        Target::Variable(id) if is_checked && matches!(cx.known_type(id), Some(Type::View(_))) => {
            Ok(cx.on_variable(VariableOp::ReadAssigned, id, cx.variable_type(id), []))
        }
        Target::Place(Place::Memory { ty: ty @ Type::View(_), address, .. }) if is_checked => {
            let (kind, message) = match written.as_name() {
                Some(name) => (
                    hotloop_ir::ErrorKind::UnboundLocal,
                    format!("local variable '{name}' referenced before assignment"),
                ),
                None => (hotloop_ir::ErrorKind::Attribute, "Memoryview is not initialized".into()),
            };
            Ok(cx.load(&ty, cx.check(address, Test::IsUnset, kind, message)))
        }
        Target::Place(place) if !is_kept => peek_place(cx, place),
        _ => read_target(cx, target),
    }
}

pub fn write_target(cx: &Locals, mut target: Target, value: Expr) -> Result<Expr> {
    match target {
        Target::Variable(id) => cx.write_variable(id, value, VariableOp::Assign),
        Target::Place(place) => write_place(cx, place, value),
        Target::Part(ref mut whole, part) => {
            let mut steps = Steps::default();
            let value = steps.bind(value);
            whole.pin(&mut steps);
            let Ok(Expr { ty, .. }) = read_target(cx, (**whole).clone()) else {
                return read_target(cx, target);
            };
            let other = read_target(cx, Target::Part(whole.clone(), 1 - part))?;
            let mut parts = [coerce(cx, value, &other.ty)?, other];
            parts.rotate_left(part);
            Ok(write_target(cx, (**whole).clone(), cx.apply(NumberOp::Complex, ty, parts))?
                .after(steps.0))
        }
    }
}

/// `&target`.
pub fn address_of(cx: &Locals, target: Target) -> Result<Expr> {
    let (ty, address, is_const) = match target {
        Target::Place(Place::Memory { ty, mut address, is_const }) if !ty.is_object() => {
            if cx.directives.nonecheck.is_none() {
                allow_none(&mut address);
            }
            (ty, address, is_const)
        }
        Target::Place(Place::Cpp(_)) => {
            return Err(cx.error("C++ gives this as a temporary, which has no address"));
        }
        Target::Place(Place::Optional(place)) => return place.checked_address(cx),
        Target::Place(Place::Header(place)) => return place.address(cx),
        Target::Variable(id)
            if let ty = cx.read_variable(id)?.ty
                && (cx.known_type(id).is_none() || cx.has_address(id)) =>
        {
            (ty.clone(), cx.on_variable(VariableOp::Address, id, ty.pointer(), []), false)
        }
        Target::Part(whole, part) => {
            let ty = read_target(cx, Target::Part(whole.clone(), part))?.ty;
            let address = cx.field(address_of(cx, *whole)?, &ty, part as u32 * cx.size_of(&ty)?);
            (ty, address, false)
        }
        Target::Place(Place::Value(named @ Expr { kind: Kind::Functions(_), .. })) => {
            return Ok(named);
        }
        _ => return Err(cx.error("only a C variable, field or element has an address")),
    };
    Ok(cx.retype(address, &Type::Pointer { target: ty.into(), is_const }))
}

/// Drops the test for `None` from the address of a memoryview's element. Nothing is read there,
/// and programs take `&view[0]` of an optional view.
fn allow_none(address: &mut Expr) {
    let Kind::Apply(op, operands) = &mut address.kind else { return };
    match (op, operands.first_mut()) {
        (Op::Memory(MemoryOp::Field(_) | MemoryOp::Element(_)) | Op::Coerce(_), Some(base)) => {
            allow_none(base)
        }
        (Op::Memory(MemoryOp::Load), Some(base)) if address.ty.is_aggregate() => allow_none(base),
        (Op::View(ViewOp::Element(_) | ViewOp::Slice(_)), Some(view)) => {
            if let Kind::Apply(Op::Check(_), checked) = &mut view.kind {
                *view = checked.swap_remove(0);
            }
        }
        _ => {}
    }
}
