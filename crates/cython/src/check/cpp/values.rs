//! The values of classes and references: their addresses, copies, assignments and conversions.

use std::sync::Arc;

use super::invoke::{Invoke, spell_type};
use super::objects::from_object;
use crate::check::inference::Variables;
use crate::check::rules::{self, Place, to_pointer};
use crate::check::{Context, Nodes, Result, Steps};
use crate::headers::Reply;
use crate::headers::cpp::{Form, Question};
use crate::model::convertible::unconvertible_error;
use crate::model::cpp::layout::{ask_cpp, check_class, traits_of};
use crate::model::cpp::members::{inheritance_distance, is_same_class, methods_named};
use crate::model::cpp::standard::{cpp_converts, is_text_class};
use crate::model::cpp::{Argument, CppType};
use crate::model::symbols::Value as Literal;
use crate::model::types::Type;
use crate::typed::{Block, Category, Expr, Kind, MemoryOp, Node, Op, Repr, VariableOp};

pub(super) fn categorised(value: Expr, category: Category) -> Expr {
    if value.ty.holds_class() { Expr { repr: Repr::Class(category), ..value } } else { value }
}

/// The value in memory. That of a class remembers if it is `const`.
pub fn read(cx: &Nodes, ty: &Type, address: Expr, is_const: bool) -> Expr {
    let value = cx.load(ty, address);
    if is_const && matches!(ty, Type::Cpp(_)) { categorised(value, Category::Const) } else { value }
}

/// What a value of a reference type refers to.
pub fn through_reference(cx: &Nodes, reference: Expr) -> Place {
    match reference.ty.clone() {
        Type::Reference { target, is_const, .. } => {
            let address = cx.retype(reference, &(*target).clone().pointer());
            Place::Memory { ty: (*target).clone(), address, is_const }
        }
        _ => Place::Value(reference),
    }
}

/// What a value of a reference type refers to, and any other value as it is.
pub fn dereferenced(cx: &Nodes, value: Expr) -> Expr {
    match through_reference(cx, value) {
        Place::Memory { ty, address, is_const } => read(cx, &ty, address, is_const),
        Place::Value(value) => value,
        _ => unreachable!("a reference gives no other place"),
    }
}

/// The result of a call of one of our functions, as the expression that it gives.
pub fn returned(cx: &Nodes, call: Expr) -> Expr {
    if call.ty.holds_class() {
        categorised(call, Category::Temporary)
    } else {
        dereferenced(cx, call)
    }
}

/// Whether a value is read from a variable or from memory.
pub(super) fn is_lvalue(value: &Expr) -> bool {
    match &value.kind {
        _ if !matches!(value.repr, Repr::Plain | Repr::Class(Category::Const)) => false,
        Kind::Sequence(steps) => steps.last().is_some_and(is_lvalue),
        Kind::Apply(op, _) => {
            matches!(op, Op::Memory(MemoryOp::Load) | Op::Variable(VariableOp::Read, _))
        }
        _ => false,
    }
}

/// The address of a value, which is put in memory unless it is there.
pub(super) fn address_of(cx: &Nodes, mut value: Expr) -> Expr {
    let pointer = value.ty.clone().pointer();
    let is_in_memory = value.ty.is_aggregate() && !value.ty.is_number();
    match &mut value.kind {
        _ if is_in_memory => cx.retype(value, &pointer),
        Kind::Apply(Op::Memory(MemoryOp::Load), operands) => {
            cx.retype(operands.swap_remove(0), &pointer)
        }
        Kind::Apply(Op::Variable(VariableOp::Read, id), _) => {
            cx.on_variable(VariableOp::Address, *id, pointer, [])
        }
        Kind::Sequence(steps) if !steps.is_empty() => {
            address_of(cx, steps.remove(steps.len() - 1)).after(std::mem::take(steps))
        }
        _ => cx.apply(MemoryOp::Copy, pointer, [value]),
    }
}

/// The place that the result of a call denotes, such as `deref(it)` or `v.back()`.
pub fn as_place(cx: &Nodes, value: Expr) -> Place {
    if !is_lvalue(&value) || value.ty.is_object() {
        return Place::Value(value);
    }
    let (ty, is_const) = (value.ty.clone(), value.repr == Repr::Class(Category::Const));
    Place::Memory { ty, address: address_of(cx, value), is_const }
}

/// Gives memory to the variables that have been passed by reference.
pub fn mark_addressed(variables: &mut Variables, body: &Block) {
    fn visit(variables: &mut Variables, node: Node<&Expr, &Block>) {
        match node {
            Node::Expr(expression) => {
                if let Kind::Apply(Op::Variable(VariableOp::Address, id), _) = expression.kind {
                    variables.mark_addressed(id);
                }
                expression.children(&mut |child| visit(variables, child));
            }
            Node::Block(block) => {
                block.iter().for_each(|it| it.children(&mut |child| visit(variables, child)))
            }
        }
    }
    visit(variables, Node::Block(body));
}

/// A new value of a class, from these arguments for its constructor.
pub(super) fn construct(
    cx: &Context,
    ty: &Type,
    arguments: impl IntoIterator<Item = Expr>,
) -> Result<Expr> {
    Invoke::new(Form::Construct(spell_type(cx, ty)?), ty.clone()).on(cx, arguments)?.read(cx)
}

/// An argument of a function that takes a class by value: a copy, which the caller destroys.
pub fn by_value(cx: &Context, value: Expr) -> Result<Expr> {
    let ty = value.ty.clone();
    match value.repr {
        _ if !matches!(ty, Type::Cpp(_)) => Ok(value),
        Repr::Class(Category::Temporary) => Ok(value),
        _ if check_class(cx.declarations, &ty, cx.span)?.copies_plainly => {
            Ok(categorised(cx.apply(MemoryOp::Copy, ty, [value]), Category::Temporary))
        }
        _ => construct(cx, &ty, [value]),
    }
}

/// The value of a class as it is now, which can be used more than once.
pub fn snapshot(cx: &Context, value: Expr) -> Result<Expr> {
    Ok(Expr { repr: Repr::Plain, ..by_value(cx, value)? })
}

/// One of two values of a class. Neither is copied, since both last as long as the statement.
pub fn choose(cx: &Context, condition: Expr, sides: [Expr; 2], ty: &Type) -> Result<Expr> {
    let [yes, no] = sides.map(|side| rules::coerce(cx, side, ty));
    let (yes, no) = (yes?, no?);
    let repr = if yes.repr == no.repr { yes.repr } else { Repr::Plain };
    let parts = [condition, address_of(cx, yes), address_of(cx, no)];
    Ok(Expr { repr, ..cx.load(ty, cx.node(Kind::Conditional(parts.into()), ty.clone().pointer())) })
}

/// Converts as an assignment does, if that involves a class or a reference.
pub fn coerce(cx: &Context, value: &Expr, to: &Type) -> Result<Option<Expr>> {
    let declarations = cx.declarations;
    Ok(Some(match (&value.ty, to) {
        (Type::Reference { .. }, Type::Reference { .. }) => cx.retype(value.clone(), to),
        (_, Type::Reference { target, is_const, .. }) => {
            let binds = is_lvalue(value) && value.ty.is_like(target) && !value.ty.is_object();
            // Nothing can change what a `const` reference is given, so a variable stays in its register.
            let is_copied = *is_const && matches!(value.kind, Kind::Apply(Op::Variable(..), _));
            let address = match binds {
                true if !is_copied || value.ty.is_aggregate() => address_of(cx, value.clone()),
                _ if target.is_aggregate() => {
                    address_of(cx, rules::coerce(cx, value.clone(), target)?)
                }
                _ => cx.apply(
                    MemoryOp::Copy,
                    to.clone(),
                    [rules::coerce(cx, value.clone(), target)?],
                ),
            };
            cx.retype(address, to)
        }
        (Type::Cpp(from), Type::Cpp(class))
            if inheritance_distance(declarations, from, class).is_some() =>
        {
            let address = cast_pointer(cx, address_of(cx, value.clone()), &to.clone().pointer())?;
            let is_whole = is_same_class(declarations, from, class);
            let repr = match value.repr {
                Repr::Class(Category::Temporary) if !is_whole => Repr::Class(Category::Expiring),
                repr => repr,
            };
            Expr { repr, ..cx.load(to, address) }
        }
        (from, Type::Cpp(_))
            if from.is_object() && cpp_converts(declarations, to) || value.is_run() =>
        {
            from_object(cx, value.clone(), to)?
        }
        (from, Type::Cpp(class)) => {
            let is_text = from.decayed().is_string() && is_text_class(declarations, to);
            let is_assignable = !methods_named(declarations, class, "operator=")?.is_empty()
                || declarations[class.class].is_integer && from.is_integer();
            let is_literal = value.as_literal().is_some_and(|it| *it != Literal::None);
            let has_value = *from != Type::Void && (!from.is_object() || is_literal);
            if from.is_object() && !has_value {
                return Err(unconvertible_error(declarations, to, cx.span));
            } else if !has_value || !(is_text || is_assignable || matches!(from, Type::Cpp(_))) {
                return Err(cx.mismatch(from, to));
            }
            Invoke::new(Form::Identity, to.clone()).on(cx, [value.clone()])?.value(cx)?
        }
        (from, Type::Pointer { target, .. })
            if let (Some(Type::Cpp(from)), Type::Cpp(class)) = (from.pointee(), &**target)
                && value.is_address()
                && (inheritance_distance(declarations, from, class).is_some()
                    || is_same_but_const(cx, from, class)) =>
        {
            cast_pointer(cx, value.clone(), to)?
        }
        _ => return Ok(None),
    }))
}

/// Cython takes no notice of `const` in the arguments of a template.
pub(super) fn is_same_but_const(cx: &Context, a: &Arc<CppType>, b: &CppType) -> bool {
    let is_same = |(a, b): (&Argument, &Argument)| match (&a.ty, &b.ty) {
        (Type::Cpp(a), Type::Cpp(b)) => is_same_but_const(cx, a, b),
        (a, b) => a.is_like(b),
    };
    cx.declarations[a.class].c_name == cx.declarations[b.class].c_name
        && a.arguments.iter().zip(&b.arguments).all(is_same)
}

/// Casts a pointer to a class to a pointer to another, which may lie at an offset within it.
pub(super) fn cast_pointer(cx: &Context, value: Expr, to: &Type) -> Result<Expr> {
    let value = if matches!(value.ty, Type::Array(..)) {
        cx.retype(value.clone(), &value.ty.decayed())
    } else {
        value
    };
    let spell = |ty: &Type| spell_type(cx, ty.pointee().unwrap_or(ty));
    let (from, target) = (spell(&value.ty)?, spell(to)?);
    let keeps_address = from == target
        || match ask_cpp(cx.declarations, &Question::KeepsAddress(from, target), cx.span)? {
            Reply::Known(fact) => fact.number == 1,
            Reply::Pending => true,
            Reply::Rejected(_) => false,
        };
    if keeps_address {
        return Ok(cx.retype(value, to));
    }
    Invoke::new(Form::Cast(spell_type(cx, to)?), to.clone())
        .on(cx, [to_pointer(cx, value)?])?
        .read(cx)
}

/// Assigns to the class of type `ty` at `address`. The value is evaluated first.
pub fn assign(cx: &Context, ty: &Type, address: Expr, value: Expr) -> Result<Expr> {
    // C++ chooses an `operator=` for a C value of another type by itself.
    let is_other = !value.ty.is_object() && !value.is_run() && value.ty != *ty;
    let value = if is_other && declares_assignment(cx, ty, &value)? {
        value
    } else {
        rules::coerce(cx, value, ty)?
    };
    if value.ty == *ty && traits_of(cx.declarations, ty).is_ok_and(|it| it.assigns_plainly) {
        return Ok(cx.perform(MemoryOp::Store, [value, address]));
    }
    let mut steps = Steps::default();
    let operands = [cx.load(ty, address), steps.bind(value)];
    Ok(Invoke::new(Form::Infix("=".into()), Type::Void)
        .on(cx, operands)?
        .perform(cx)
        .after(steps.0))
}

fn declares_assignment(cx: &Context, ty: &Type, value: &Expr) -> Result<bool> {
    let Type::Cpp(class) = ty else { return Ok(false) };
    Ok(matches!(value.ty, Type::Cpp(_))
        || value.ty != Type::Void
            && !methods_named(cx.declarations, class, "operator=")?.is_empty())
}
