//! Calls whose arguments have been checked, and C functions as values.
//!
//! The exact functions of libm become instructions. The rest of it is called, so that results have
//! the bits that they have under Cython.

use std::sync::Arc;

use crate::check::cpp;
use hotloop_ir::{BinaryOp, CompareOp, MathFn, Routine, UnaryOp};
use hotloop_syntax::ast;

use super::{
    Place, call_header, call_through, check_pointee, coerce, number_as, pointee_in_c, read_place,
    to_object, to_objects,
};
use crate::check::{Context, Nodes, Result, Steps};
use crate::model::symbols::{Capture, Passing};
use crate::model::symbols::{ClassId, FunctionId, FunctionKind, Origin, ScopeId};
use crate::model::types::{Float, Integer, ObjectClass, Signature, Type};
use crate::typed::{
    Call, Callee, Candidate, Coercion, Expr, Functions, Kind, MemoryOp, NumberOp, ObjectOp,
};
use crate::unit::{InterpretedClosure, tables::Slot};

/// The variable in which an interpreted closure gets a value that has no name.
pub const SUBJECT: &str = ".subject";

const UNARY: &[(&str, UnaryOp)] = &[
    ("abs", UnaryOp::Abs),
    ("ceil", UnaryOp::Ceil),
    ("fabs", UnaryOp::Abs),
    ("floor", UnaryOp::Floor),
    ("labs", UnaryOp::Abs),
    ("llabs", UnaryOp::Abs),
    ("nearbyint", UnaryOp::Rint),
    ("rint", UnaryOp::Rint),
    ("sqrt", UnaryOp::Sqrt),
    ("trunc", UnaryOp::Trunc),
];

/// The last of `values` are passed by these `names`.
pub fn call_object(
    cx: &Context,
    function: Expr,
    values: impl IntoIterator<Item = Expr>,
    names: Vec<String>,
) -> Result<Expr> {
    let operands = to_objects(cx, [function].into_iter().chain(values))?;
    Ok(cx.apply(ObjectOp::Call(names), Type::OBJECT, operands))
}

/// As [`call_object`], for a method.
pub fn call_method(
    cx: &Context,
    receiver: Expr,
    name: &str,
    values: Vec<Expr>,
    names: Vec<String>,
) -> Result<Expr> {
    let mut operands = to_objects(cx, [receiver].into_iter().chain(values))?;
    if name == "append" && operands.len() == 2 && names.is_empty() {
        operands.push(cx.string(name));
        return Ok(cx.apply(Routine::Append, Type::OBJECT, operands));
    }
    Ok(cx.apply(ObjectOp::CallMethod(cx.function.mangled(name), names), Type::OBJECT, operands))
}

/// The object `result` as a `ty`. Its class is trusted, since a subclass may stand for it.
pub fn typed_result(cx: &Context, result: Expr, ty: Option<Type>) -> Result<Expr> {
    match ty {
        Some(ty) if ty.is_object() => Ok(Expr { ty, ..result }),
        Some(ty) => coerce(cx, result, &ty),
        None => Ok(result),
    }
}

/// Runs statements that Python's compiler handles, as a function of these captured values.
pub fn call_closure(
    cx: &Context,
    body: Vec<ast::Stmt>,
    mut given: Vec<(Capture, Expr)>,
    subject: Option<Expr>,
) -> Result<Expr> {
    given.extend(subject.map(|it| {
        (Capture { name: SUBJECT.into(), ty: it.ty.clone(), passing: Passing::Value }, it)
    }));
    let captures = given.iter().map(|(capture, _)| capture.clone()).collect();
    let closure = InterpretedClosure { body, captures, function: cx.id };
    let mut function = cx.apply(ObjectOp::Closure(closure.into()), Type::OBJECT, []);
    let (cells, values): (Vec<_>, Vec<_>) =
        given.into_iter().partition(|(it, _)| it.passing == Passing::Cell);
    if !cells.is_empty() {
        let (names, cells): (_, Vec<_>) =
            cells.into_iter().map(|(it, cell)| (cx.function.mangled(&it.name), cell)).unzip();
        let enclose = cx.static_object(Slot::Support("enclose".into()));
        function = call_object(cx, enclose, [function].into_iter().chain(cells), names)?;
    }
    call_object(cx, function, values.into_iter().map(|(_, value)| value), Vec::new())
}

pub fn call_function(
    cx: &Context,
    candidate: Candidate,
    values: Vec<Expr>,
    skips_override: bool,
) -> Result<Expr> {
    let function = &cx.declarations[candidate.function];
    if let Some(result) = cpp::call_header_function(cx, function, &values)? {
        return Ok(result);
    } else if let Origin::Header(_) = function.origin {
        return call_header(cx, candidate.function, values);
    }
    let signature = &function.signature;
    let values = convert_arguments(cx, signature, values)?;
    let callee = match &function.origin {
        Origin::Extern(symbol)
            if let Some(op) = intrinsic(symbol, &values).filter(|_| signature.result.is_real()) =>
        {
            return Ok(apply_intrinsic(cx, op, values, &signature.result));
        }
        Origin::Extern(symbol) if signature.variadic && candidate.dispatch.is_none() => {
            Callee::Variadic(variadic_symbol(cx, symbol, &values[signature.parameters.len()..])?)
        }
        _ => Callee::Function(candidate),
    };
    c_call(cx, Call { callee, signature: signature.clone(), skips_override }, values)
}

pub fn call_pointer(
    cx: &Context,
    address: Expr,
    signature: Arc<Signature>,
    values: Vec<Expr>,
) -> Result<Expr> {
    pointee_in_c(cx, &address)?;
    if let Some(in_c) = &signature.in_c {
        return call_through(cx, address, &signature, in_c, values);
    }
    if let Some(result) = cpp::call_through_pointer(cx, &address, &signature, &values)? {
        return Ok(result);
    }
    check_pointee(cx, &signature, false)?;
    let operands =
        [address].into_iter().chain(convert_arguments(cx, &signature, values)?).collect();
    c_call(cx, Call { callee: Callee::Pointer, signature, skips_override: false }, operands)
}

pub(super) fn c_call(cx: &Context, call: Call, operands: Vec<Expr>) -> Result<Expr> {
    let result = call.signature.result.clone();
    for ty in operands.iter().map(|it| &it.ty).chain([&result]).filter(|ty| ty.is_aggregate()) {
        cx.size_of(ty)?;
    }
    Ok(cpp::returned(cx, cx.apply(call, result, operands)))
}

fn apply_intrinsic(cx: &Nodes, op: NumberOp, mut values: Vec<Expr>, result: &Type) -> Expr {
    let (mut steps, ty) = (Steps::default(), values[0].ty.clone());
    if matches!(op, NumberOp::Compare(_) | NumberOp::Binary(BinaryOp::Mul)) {
        values = vec![steps.bind(values.swap_remove(0)); 2];
    }
    let value = match op {
        NumberOp::Compare(_) | NumberOp::IsInfinite | NumberOp::IsFinite | NumberOp::SignBit => {
            cx.test(op, values)
        }
        _ => cx.apply(op, ty, values),
    };
    let value = if value.dtype() == result.dtype() {
        cx.retype(value, result)
    } else {
        cx.apply(Coercion::Convert, result.clone(), [value])
    };
    value.after(steps.0)
}

/// What to call in place of a variadic function, given these further arguments.
fn variadic_symbol(cx: &Context, symbol: &str, further: &[Expr]) -> Result<String> {
    match symbol {
        _ if let Some(whole) = further.iter().find(|value| value.ty.is_aggregate()) => {
            let name = cx.declarations.type_name(&whole.ty);
            let error = cx.error(format!("`{name}` cannot be passed through `...` here"));
            Err(error.with_help("cast it to `double`, or pass a pointer to it"))
        }
        _ if !further.iter().any(|value| value.ty == Type::DOUBLE) => Ok(symbol.into()),
        "fprintf" | "printf" | "snprintf" | "sprintf" => Ok(format!("hotloop_cython_{symbol}")),
        _ => Err(cx.error("floats can be passed through `...` only to the `printf` family")),
    }
}

fn convert_arguments(cx: &Context, signature: &Signature, values: Vec<Expr>) -> Result<Vec<Expr>> {
    let convert = |(position, value)| match signature.parameters.get::<usize>(position) {
        Some(ty) => cpp::by_value(cx, coerce(cx, value, ty)?),
        None => variadic_argument(cx, value),
    };
    values.into_iter().enumerate().map(convert).collect()
}

/// An argument that `...` stands for, after C's promotions.
pub(super) fn variadic_argument(cx: &Context, value: Expr) -> Result<Expr> {
    // A header may have made the number wider than Cython takes it to be.
    let held =
        value.dtype().filter(|_| value.ty.is_real()).and_then(|it| Type::of_scalar(it.part()));
    let own = value.ty.scalar().and_then(Type::of_scalar);
    let ty = match &value.ty {
        Type::Float(Float::Single) => Type::DOUBLE,
        _ if let (Some(held @ Type::Float(_)), Some(_)) = (&held, &own) => {
            return number_as(cx, value, &held.widest(&Type::DOUBLE));
        }
        ty if ty.is_integer()
            && let (Some(held), Some(own)) = (held, own) =>
        {
            let wide = own.widest(&held).widest(&Type::INT);
            if wide.scalar() == ty.scalar() { ty.clone() } else { wide }
        }
        ty if ty.is_integer() => ty.widest(&Type::INT),
        ty if ty.is_object() && value.as_literal().is_some() => Type::Int(Integer::Char).pointer(),
        ty => ty.decayed(),
    };
    coerce(cx, value, &ty)
}

/// The type of a function's address.
pub fn pointer_type(cx: &Context, candidate: &Candidate) -> Type {
    let function = &cx.declarations[candidate.function];
    // The mode comes last, and only these read it.
    let has_mode = function.signature.optional > 0
        || function.class.is_some() && function.kind == FunctionKind::Cpdef;
    Type::Function(Signature { has_mode, ..(*function.signature).clone() }.into()).pointer()
}

/// The address of the one of `functions` that the pointer type `to` can hold.
pub fn function_pointer(cx: &Context, functions: &Functions, to: &Type) -> Result<Expr> {
    let declarations = cx.declarations;
    let chosen = functions
        .candidates
        .iter()
        .find(|one| functions.receiver.is_none() && pointer_type(cx, one).points_like(to));
    let Some(chosen) = chosen else {
        let name = declarations.type_name(to);
        let error = cx.error(format!("this function does not have the type `{name}`"));
        return Err(error.with_help("`noexcept`, `except` and `nogil` must agree too"));
    };
    check_pointee(cx, &declarations[chosen.function].signature, false)?;
    Ok(cx.apply(MemoryOp::Function(*chosen), to.clone(), []))
}

/// A C function or method as an object that Python can call.
pub fn function_object(cx: &Context, functions: Functions) -> Result<Expr> {
    let first = functions.candidates.first().map(|first| &cx.declarations[first.function]);
    let function = first.ok_or_else(|| cx.error("this fused function has no specialisations"))?;
    let wrapper = |named: ast::Expr, subject| {
        call_closure(cx, vec![named.into_return()], Vec::new(), subject)
    };
    let owner = match (functions.receiver, function.class, function.kind) {
        (_, None, FunctionKind::Cdef) => {
            return wrapper(ast::Expr::name(&function.name, cx.span), None);
        }
        (receiver @ Some(_), _, FunctionKind::Cdef) => {
            return wrapper(ast::Expr::name(SUBJECT, cx.span).attribute(&function.name), receiver);
        }
        (None, Some(class), FunctionKind::Cdef) => {
            // With this type, interpreted code looks among the C methods.
            let ty = Type::instance(class);
            let class = Expr { ty, ..cx.class_object(ObjectClass::Class(class)) };
            return wrapper(
                ast::Expr::name(SUBJECT, cx.span).attribute(&function.name),
                Some(class),
            );
        }
        (Some(receiver), ..) => to_object(cx, receiver)?,
        (None, Some(class), _) => cx.class_object(ObjectClass::Class(class)),
        (None, None, _) if function.scope == ScopeId::MAIN => {
            return read_place(cx, Place::Global(function.name.clone()));
        }
        (None, None, _) => cx.apply(
            Routine::PyImportImport,
            Type::OBJECT,
            [cx.string(&cx.declarations[function.scope].name)],
        ),
    };
    Ok(cx.apply(Routine::PyObjectGetAttr, Type::OBJECT, [owner, cx.string(&function.name)]))
}

/// The C methods of this name, bound to `receiver` or reached through the class.
pub fn c_methods(cx: &Context, class: ClassId, name: &str, receiver: Option<Expr>) -> Option<Expr> {
    let class = &cx.declarations[class];
    let is_static = class.methods_named(name).next()?.is_static;
    let receiver = receiver.filter(|_| !is_static);
    let candidates = class.methods_named(name).map(|method| {
        let is_virtual = receiver.is_some() && !method.is_final && !class.directives.is_final;
        let dispatch =
            class.vtable_offset.filter(|_| is_virtual).map(|table| (table, method.index));
        Candidate { function: method.function, dispatch }
    });
    let (candidates, skips_override) = (candidates.collect(), receiver.is_none());
    Some(function_value(cx, Functions { candidates, receiver, skips_override }))
}

pub fn named_functions(cx: &Context, functions: &[FunctionId]) -> Expr {
    let candidates =
        functions.iter().map(|&function| Candidate { function, dispatch: None }).collect();
    function_value(cx, Functions { candidates, receiver: None, skips_override: false })
}

pub fn function_value(cx: &Context, functions: Functions) -> Expr {
    let signature =
        functions.candidates.first().map(|first| cx.declarations[first.function].signature.clone());
    let ty = signature.map_or(Type::Void, Type::Function).pointer();
    cx.node(Kind::Functions(functions.into()), ty)
}

/// The operation that computes the C function `symbol` exactly. A comparison or a product takes
/// the first argument as both of its operands.
fn intrinsic(symbol: &str, arguments: &[Expr]) -> Option<NumberOp> {
    let scalar = arguments.first().filter(|first| first.ty.is_real())?.ty.scalar()?;
    let is_named = |name: &str| symbol == name || symbol.strip_suffix('f') == Some(name);
    Some(match arguments {
        [_] if let Some((_, op)) =
            UNARY.iter().find(|(name, op)| is_named(name) && op.accepts(scalar)) =>
        {
            NumberOp::Unary(*op)
        }
        _ if !scalar.is_float() || arguments.iter().any(|it| it.ty.scalar() != Some(scalar)) => {
            return None;
        }
        [_] if is_named("isnan") => NumberOp::Compare(CompareOp::Ne),
        [_] if is_named("isinf") => NumberOp::IsInfinite,
        [_] if is_named("isfinite") => NumberOp::IsFinite,
        [_] if is_named("signbit") => NumberOp::SignBit,
        [_, _] if is_named("copysign") => NumberOp::Binary(BinaryOp::CopySign),
        [_, _] if is_named("fmax") => NumberOp::Math(MathFn::Fmax),
        [_, _] if is_named("fmin") => NumberOp::Math(MathFn::Fmin),
        [_, exponent] if is_named("pow") && exponent.constant() == Some(scalar.float_bits(2.0)) => {
            NumberOp::Binary(BinaryOp::Mul)
        }
        _ => return None,
    })
}
