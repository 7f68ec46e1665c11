//! The functions, variables and fields of C headers.
//!
//! Cython's C has no cast between a header's number and its use. So an argument reaches the header
//! with its own type, and a result or a field is computed with as the header has it, though both
//! have their declared types for all that Cython decides.
//!
//! ```text
//! int imaxabs(int)          imaxabs(n) * 2, with long n, passes 64 bits and multiplies 64
//! ```

use std::sync::Arc;

use hotloop_ir::Scalar;

use super::{Place, c_call, coerce, new_record, number_as, variadic_argument, write_place};
use crate::check::{Context, Result, Steps};
use crate::headers::probes::{Class, Fact, Question};
use crate::headers::wrappers::{Operand, Wrapper};
use crate::headers::{Asker, Reply};
use crate::model::header::{Accessors, Storage};
use crate::model::symbols::{Field, Function, FunctionId, Origin, Value as Literal};
use crate::model::types::{Float, Integer, Signature, Type};
use crate::typed::{Call, Callee, Candidate, Expr, Kind, MemoryOp, NumberOp, Repr};
use crate::unit::convention::convention_of_pointer;

/// A number or a pointer that is not simply memory of its declared type.
#[derive(Clone, Debug)]
pub struct HeaderPlace {
    pub ty: Type,
    /// The address of a converted field, or of the struct of a bit field.
    pub operand: Option<Expr>,
    route: Route,
}

#[derive(Clone, Debug)]
enum Route {
    Converted(Type),
    Wrapped(Accessors),
}

/// A field of the struct or the object `base`.
pub fn field_place(cx: &Context, base: Expr, field: &Field, is_const: bool) -> Result<Place> {
    let (ty, offset) = (field.ty.clone(), field.offset);
    let (operand, route) = match &field.storage {
        Storage::Plain => {
            return Ok(Place::Memory { address: cx.field(base, &ty, offset), ty, is_const });
        }
        Storage::Missing(error) => return Err((**error).clone()),
        Storage::Converted(stored) => {
            (cx.field(base, stored, offset), Route::Converted(stored.clone()))
        }
        Storage::Wrapped(accessors) => {
            (cx.field(base, &Type::Void, 0), Route::Wrapped(accessors.clone()))
        }
    };
    Ok(Place::Header(HeaderPlace { ty, operand: Some(operand), route }.into()))
}

/// A new struct of a header, with these values in these fields.
pub fn header_record(cx: &Context, ty: &Type, members: Vec<(&Field, Expr)>) -> Result<Expr> {
    let mut steps = Steps::default();
    let record = steps.bind(new_record(cx, ty, [])?);
    for (field, value) in members {
        steps.push(write_place(cx, field_place(cx, record.clone(), field, false)?, value)?);
    }
    Ok(record.after(steps.0))
}

/// Refuses a pointer to a function that C would call in another way than we can. A virtual method
/// has only our own convention.
pub fn check_pointee(cx: &Context, signature: &Signature, is_virtual: bool) -> Result<()> {
    let is_of_header =
        |ty: &&Type| matches!(ty, Type::Struct(id) if cx.declarations[*id].is_partial);
    let foreign = signature.parameters.iter().chain([&signature.result]).find(is_of_header);
    match (convention_of_pointer(cx.declarations, signature), foreign) {
        (Some(_), _) if is_virtual => {
            Err(cx.error("a virtual method that passes a struct by value has no address"))
        }
        (None, Some(ty)) => {
            let name = cx.declarations.type_name(ty);
            let help = "declare all of its fields, or pass a pointer to it";
            Err(cx
                .error(format!("it is not known how C passes `{name}` through a function pointer"))
                .with_help(help))
        }
        _ => Ok(()),
    }
}

/// An expression that stands alone as a statement. A header's macro without parameters is often
/// declared as a function, and is then evaluated by being named.
pub fn for_effect(cx: &Context, value: Expr) -> Expr {
    match &value.kind {
        Kind::Functions(functions)
            if let [only] = functions.candidates[..]
                && matches!(cx.declarations[only.function].origin, Origin::Header(_)) =>
        {
            cx.apply(MemoryOp::Function(only), value.ty.clone(), [])
        }
        _ => value,
    }
}

/// A variable of a header.
pub fn header_variable(cx: &Context, ty: &Type, accessors: &Accessors) -> Place {
    match accessors.address.filter(|_| ty.is_aggregate() && !ty.is_number()) {
        Some(address) => Place::memory(ty, plain_call(cx, address)),
        None => {
            let route = Route::Wrapped(accessors.clone());
            Place::Header(HeaderPlace { ty: ty.clone(), operand: None, route }.into())
        }
    }
}

fn plain_call(cx: &Context, function: FunctionId) -> Expr {
    let signature = cx.declarations[function].signature.clone();
    let (ty, callee) =
        (signature.result.clone(), Callee::Function(Candidate { function, dispatch: None }));
    cx.apply(Call { callee, signature, skips_override: false }, ty, [])
}

impl HeaderPlace {
    pub fn read(self, cx: &Context) -> Result<Expr> {
        let operands = Vec::from_iter(self.operand);
        match self.route {
            Route::Wrapped(Accessors { read, .. }) => call_header(cx, read, operands),
            Route::Converted(stored) => {
                let value = cx.apply(MemoryOp::Load, stored.clone(), operands);
                let is_alike = stored.is_integer() == self.ty.is_integer();
                let computed = if is_alike { stored.widest(&Type::INT) } else { self.ty.clone() };
                Ok(match computed.dtype() {
                    Some(dtype) => cx.convert(value, &self.ty, dtype),
                    None => number_as(cx, value, &computed)?,
                })
            }
        }
    }

    pub fn write(self, cx: &Context, value: Expr) -> Result<Expr> {
        match self.route {
            Route::Wrapped(Accessors { write, .. }) => {
                call_header(cx, write, self.operand.into_iter().chain([value]).collect())
            }
            Route::Converted(stored) => {
                let value = as_stored(cx, value, &self.ty, &stored)?;
                Ok(cx.apply(
                    MemoryOp::Store,
                    Type::Void,
                    [value].into_iter().chain(self.operand).collect::<Vec<_>>(),
                ))
            }
        }
    }

    pub fn address(self, cx: &Context) -> Result<Expr> {
        match (self.route, self.operand) {
            (Route::Wrapped(Accessors { address: Some(address), .. }), _) => {
                Ok(plain_call(cx, address))
            }
            (Route::Converted(_), Some(address)) => Ok(cx.retype(address, &self.ty.pointer())),
            _ => Err(cx.error("a bit field has no address")),
        }
    }
}

/// What is stored when `value` is assigned to a field that is `declared` as another type.
fn as_stored(cx: &Context, value: Expr, declared: &Type, stored: &Type) -> Result<Expr> {
    let value = header_argument(cx, value, declared)?;
    if *stored == Type::Int(Integer::Bool) {
        coerce(cx, value, stored)
    } else {
        number_as(cx, value, stored)
    }
}

type ArgumentRule = fn(&Context, Expr, &Type) -> Result<Expr>;

/// How the arguments of a function are converted to its declared types.
pub fn argument_rule(cx: &Context, function: &Function) -> Result<ArgumentRule> {
    let Origin::Header(wrapper) = &function.origin else { return Ok(coerce) };
    let is_macro = wrapper.is_call()
        && function.signature.has_inline_result()
        && result_of(cx, wrapper, wrapper)?.is_some_and(|fact| fact.is_macro);
    Ok(if is_macro { macro_argument } else { header_argument })
}

/// As [`coerce`], except that a C number keeps its own type where the declared one would change it.
fn header_argument(cx: &Context, value: Expr, declared: &Type) -> Result<Expr> {
    if let (Some(&Literal::Int(number)), true) = (value.as_literal(), is_quantity(declared))
        && let (Some(outer), Ok(_)) = (declared.scalar(), i64::try_from(number))
    {
        if outer.is_float() {
            // Cython writes it with a decimal point, so that it is a `double`.
            return coerce(cx, value, &Type::DOUBLE);
        } else if i32::try_from(number).is_err() && outer.bytes() < 8 {
            coerce(cx, value.clone(), declared)?;
            return coerce(cx, value, &Type::LONG);
        }
    }
    if value.ty == Type::Float(Float::Extended) && matches!(declared, Type::Float(_)) {
        return Ok(value);
    }
    let own = scalars(&value, declared)
        .filter(|&(own, outer)| !holds(outer, own) && (own.is_float() || !value.is_literal()))
        .and_then(|(own, _)| Type::of_scalar(own));
    passed_as(cx, value, declared, own)
}

/// A macro computes with whatever it is given, so a number always keeps its own type.
fn macro_argument(cx: &Context, value: Expr, declared: &Type) -> Result<Expr> {
    match scalars(&value, declared).filter(|(own, outer)| own != outer && !value.is_literal()) {
        Some((own, _)) => passed_as(cx, value, declared, Type::of_scalar(own)),
        None => header_argument(cx, value, declared),
    }
}

/// Whether it is a real type that holds a quantity, and not a truth.
fn is_quantity(ty: &Type) -> bool {
    ty.is_real() && *ty != Type::BINT
}

/// The scalars of a C number and of the real type that it is passed as.
fn scalars(value: &Expr, declared: &Type) -> Option<(Scalar, Scalar)> {
    let is_c_number = value.ty.is_real() && !matches!(value.repr, Repr::Unboxed(_));
    let applies = is_c_number && is_quantity(declared);
    applies.then(|| Some((value.dtype()?.part(), declared.scalar()?))).flatten()
}

/// Checks a value against the declared type, and converts it to its `own` if it keeps one.
fn passed_as(cx: &Context, value: Expr, declared: &Type, own: Option<Type>) -> Result<Expr> {
    let Some(own) = own else { return coerce(cx, value, declared) };
    coerce(cx, value.clone(), declared)?;
    number_as(cx, value, &own)
}

/// Whether every value of `inner` is one of `outer`.
fn holds(outer: Scalar, inner: Scalar) -> bool {
    match (outer.is_float(), inner.is_float()) {
        (true, true) => outer.bytes() >= inner.bytes(),
        (true, false) => outer.bytes() > inner.bytes(),
        // Only a whole literal converts, and any other float is an error.
        (false, true) => true,
        (false, false) => outer.range().0 <= inner.range().0 && inner.range().1 <= outer.range().1,
    }
}

/// Calls a function of a header, or an accessor, through a wrapper for these very arguments.
pub fn call_header(cx: &Context, function: FunctionId, values: Vec<Expr>) -> Result<Expr> {
    let function = &cx.declarations[function];
    let Origin::Header(declared) = &function.origin else {
        return Err(cx.error("this function is in no header"));
    };
    let (signature, mut wrapper) = (&function.signature, (**declared).clone());
    let convert = argument_rule(cx, function)?;
    let mut operands = Vec::new();
    for (at, value) in values.into_iter().enumerate() {
        let parameter = signature.parameters.get(at);
        let value = match parameter {
            Some(ty) => convert(cx, value, ty)?,
            None => variadic_argument(cx, value)?,
        };
        if parameter != Some(&value.ty) {
            let operand = cx.declarations.operand(function.scope, None, &value.ty);
            let operand = operand.ok_or_else(|| cx.mismatch(&value.ty, &Type::Void.pointer()))?;
            wrapper.parameters.splice(at..wrapper.parameters.len().min(at + 1), [operand]);
        }
        operands.push(value);
    }
    let fact =
        if signature.has_inline_result() { result_of(cx, declared, &wrapper)? } else { None };
    // A function that returns nothing can be called as a statement, whatever result is declared.
    let is_void = fact.is_some_and(|fact| fact.class == Class::Void);
    let ty = if is_void { &Type::Void } else { &signature.result };
    let computed = fact.filter(|_| !is_void).and_then(|fact| ty.as_computed(&fact));
    let result = computed.clone().unwrap_or_else(|| ty.clone());
    wrapper.result = match (computed, fact) {
        _ if is_void => Operand::void(),
        (Some(computed), _) => {
            cx.declarations.operand(function.scope, None, &computed).unwrap_or(wrapper.result)
        }
        // C tests a pointer as it tests an integer.
        (None, Some(Fact { class: Class::Pointer, .. })) if *ty == Type::BINT => {
            Operand { spelled: "_Bool".into(), ..wrapper.result }
        }
        (None, _) => wrapper.result,
    };
    let value = match fact.and_then(|fact| result.bits(&fact.constant()?)) {
        Some(bits) => cx.apply(NumberOp::Constant(bits), result.clone(), []),
        None => {
            let parameters = operands.iter().map(|value| value.ty.clone()).collect();
            let signature = Signature {
                parameters,
                result: result.clone(),
                variadic: false,
                ..(**signature).clone()
            };
            let call = Call {
                callee: Callee::Wrapper(Arc::new(wrapper)),
                signature: signature.into(),
                skips_override: false,
            };
            c_call(cx, call, operands)?
        }
    };
    Ok(match result.dtype() {
        Some(dtype) if result != *ty => cx.convert(value, ty, dtype),
        _ => value,
    })
}

/// What the header says of a wrapper's result. Only a macro's can depend on its arguments.
fn result_of(cx: &Context, declared: &Wrapper, called: &Wrapper) -> Result<Option<Fact>> {
    let ask = |wrapper: &Wrapper| -> Result<_> {
        let asker = Asker { name: None, span: wrapper.span };
        // A rejected call is reported when its wrapper is compiled.
        Ok(match cx.declarations.headers.inquiry.ask(asker, Question::Value(wrapper.clone()))? {
            Reply::Known(fact) => Some(fact),
            Reply::Pending | Reply::Rejected(_) => None,
        })
    };
    match ask(declared)? {
        Some(fact) if !fact.is_macro || called.parameters == declared.parameters => Ok(Some(fact)),
        _ => ask(called),
    }
}
