//! Calls of C functions, and the test of whether they have raised.

use crate::emit::cpp;
use crate::typed::CppCall;
use hotloop_ir::{self as ir, CompareOp, Routine, Scalar, Value};

use super::{Code, Operand, Val, views};
use crate::model::cython_abi::Prototype;
use crate::model::symbols::Origin;
use crate::model::types::{Abi, Exceptions, Passed, Signature, mode};
use crate::typed::{Call, Callee, Candidate};
use crate::unit::Target;
use crate::unit::adapters::{call_entry, start_of};
use crate::unit::convention::{Convention, convention_of_pointer};

/// How a call reaches its function.
enum CallKind {
    /// With our own convention.
    Own(ir::Callee),
    /// At this address, with C's.
    C(Value, Convention),
    /// At an address that either compiler may have made.
    Shared(Value, Prototype),
}

pub fn emit(code: &mut Code, call: &Call, operands: &[Operand]) -> Val {
    let (signature, abi) = (&call.signature, call.signature.abi());
    let (kind, arguments) = match &call.callee {
        Callee::Pointer => (through_pointer(code, signature, operands[0].word()), &operands[1..]),
        Callee::Variadic(symbol) => {
            (CallKind::Own(ir::Callee::Indirect(code.symbol_address(symbol))), operands)
        }
        Callee::Routine(routine) => (CallKind::Own(ir::Callee::Routine(*routine)), operands),
        Callee::Setjmp => {
            code.expose_frame();
            (CallKind::Own(foreign(code, ir::External::SETJMP, &abi)), operands)
        }
        Callee::Cpp(wrapper) => return call_cpp(code, wrapper, signature, operands),
        Callee::Wrapper(wrapper) => {
            let symbol = code.unit.wrapper(wrapper);
            (CallKind::Own(foreign(code, &symbol, &abi)), operands)
        }
        Callee::Function(candidate) => {
            (call_kind(code, *candidate, &abi, operands.first()), operands)
        }
    };
    // A function of ours has no way to read what `...` stands for.
    let passed =
        if matches!(kind, CallKind::Own(ir::Callee::Function(_))) { 0 } else { arguments.len() };
    let extra = (signature.parameters.len()..passed)
        .map(|position| (Passed::Parameter(position), Scalar::Ptr));
    let (mut words, mut result) = (Vec::new(), None);
    for (passed, scalar) in abi.parameters.into_iter().chain(extra) {
        words.push(match passed {
            Passed::Result => *result.insert(code.memory(code.size_of(&signature.result))),
            Passed::Mode => {
                let given = (arguments.len() - signature.required()) as u32;
                let skip = if call.skips_override { mode::SKIP_OVERRIDE } else { 0 };
                code.builder.int(Scalar::U32, (given << mode::GIVEN_SHIFT | skip).into())
            }
            Passed::Parameter(position) => match arguments.get(position) {
                Some(argument) if argument.expr.ty.is_aggregate() => argument.spill(code),
                Some(argument) => argument.word(),
                None => code.builder.constant(scalar, 0),
            },
        });
    }
    let returned = match kind {
        CallKind::Own(ir::Callee::Routine(routine)) => {
            call_as_declared(code, routine, words, abi.result)
        }
        CallKind::Own(callee) => code.builder.call(callee, words, abi.result.as_slice()).pop(),
        CallKind::C(address, convention) => {
            let arguments = &words[usize::from(result.is_some())..];
            convention
                .call(&mut code.builder, ir::Callee::Indirect(address), arguments, result)
                .pop()
        }
        CallKind::Shared(entry, prototype) => {
            call_entry(code.unit, &mut code.builder, &prototype, signature, entry, words)
        }
    };
    result.into_iter().for_each(|address| cpp::own(code, &signature.result, address));
    check_call(code, signature, returned);
    if let Some(object) = returned.filter(|_| signature.result.is_object()) {
        code.use_objects();
        code.adopt(object);
    }
    result
        .map(|address| views::adopt(code, &signature.result, address))
        .or(returned.map(Val::Word))
        .unwrap_or(Val::Void)
}

fn call_cpp(code: &mut Code, call: &CppCall, signature: &Signature, operands: &[Operand]) -> Val {
    let words: Vec<_> = operands.iter().map(|it| it.value.for_wrapper(code, &it.expr.ty)).collect();
    let value = cpp::call(code, &call.invocation, &signature.result, &words);
    let returned = signature.result.scalar().map(|_| value.word());
    check_call(
        code,
        &Signature { exceptions: call.exceptions.clone(), ..signature.clone() },
        returned,
    );
    if signature.result.is_object() {
        code.use_objects();
        code.adopt(value.word());
    }
    value
}

fn through_pointer(code: &Code, signature: &Signature, address: Value) -> CallKind {
    match convention_of_pointer(code.unit.declarations, signature) {
        Some(_) if signature.has_view() => {
            CallKind::Shared(address, Prototype::of_pointee(signature))
        }
        Some(convention) => CallKind::C(address, convention),
        None => CallKind::Own(ir::Callee::Indirect(address)),
    }
}

fn call_kind(
    code: &mut Code,
    candidate: Candidate,
    abi: &Abi,
    receiver: Option<&Operand>,
) -> CallKind {
    let (entry, prototype) = match virtual_entry(code, candidate, receiver) {
        Some(found) => found,
        None => match code.unit.entry(candidate.function) {
            (slot @ Target::Slot(_), prototype) => {
                (start_of(code.unit, &mut code.builder, &slot), prototype)
            }
            _ => match code.unit.callee(candidate.function) {
                Target::Direct(id) => return CallKind::Own(ir::Callee::Function(id)),
                Target::Extern(symbol) => return CallKind::Own(foreign(code, &symbol, abi)),
                slot => (start_of(code.unit, &mut code.builder, &slot), None),
            },
        },
    };
    prototype.map_or(CallKind::Own(ir::Callee::Indirect(entry)), |it| CallKind::Shared(entry, it))
}

fn foreign(code: &mut Code, symbol: &str, abi: &Abi) -> ir::Callee {
    let parameters: Vec<_> = abi.parameters.iter().map(|(_, scalar)| *scalar).collect();
    match routine_behind(symbol, &parameters, abi.result) {
        Some(routine) => ir::Callee::Routine(routine),
        None => ir::Callee::Foreign(code.unit.module.add_foreign(symbol, &parameters, abi.result)),
    }
}

/// What a pointer to a function holds.
pub fn pointer(code: &mut Code, candidate: Candidate, receiver: Option<&Operand>) -> Value {
    let (declarations, id) = (code.unit.declarations, candidate.function);
    if let Origin::Header(wrapper) = &declarations[id].origin {
        let symbol = code.unit.wrapper(&wrapper.entry());
        let getter = code.unit.module.add_foreign(&symbol, &[], Some(Scalar::Ptr));
        return code.builder.call(ir::Callee::Foreign(getter), Vec::new(), &[Scalar::Ptr])[0];
    }
    if let Some((entry, _)) = virtual_entry(code, candidate, receiver) {
        return entry;
    }
    let target = code.unit.pointee(id);
    start_of(code.unit, &mut code.builder, &target)
}

/// If the call is virtual, what the receiver's table has for it, with the prototype of that slot if
/// it cannot be called as our functions are.
fn virtual_entry(
    code: &mut Code,
    candidate: Candidate,
    receiver: Option<&Operand>,
) -> Option<(Value, Option<Prototype>)> {
    let (declarations, (table, method)) = (code.unit.declarations, candidate.dispatch?);
    let function = &declarations[candidate.function];
    let (index, slot) = declarations[function.class?].slot_of(method);
    let table = code.load_at(Scalar::Ptr, receiver?.word(), table);
    let differs = slot.is_shared && !slot.prototype.is_called_like(&function.signature);
    Some((code.load_at(Scalar::Ptr, table, 8 * index), differs.then(|| slot.prototype.clone())))
}

/// Calls a routine through the user's declaration, whose integers may have other widths.
fn call_as_declared(
    code: &mut Code,
    routine: Routine,
    mut arguments: Vec<Value>,
    result: Option<Scalar>,
) -> Option<Value> {
    for (argument, parameter) in arguments.iter_mut().zip(routine.parameters()) {
        *argument = code.builder.convert(*argument, *parameter);
    }
    let returned = code.builder.call_routine(routine, &arguments)?;
    Some(code.builder.convert(returned, result?))
}

/// Fails if the call that returned this has raised.
fn check_call(code: &mut Code, signature: &Signature, returned: Option<Value>) {
    let ask = |code: &mut Code| {
        let failed = code.has_exception();
        code.propagate_if(failed);
    };
    let (bits, returned) = match (&signature.exceptions, returned) {
        (_, Some(object)) if signature.result.is_object() => (0, object),
        (Exceptions::Never, _) => return,
        (Exceptions::Value(bits) | Exceptions::MaybeValue(bits), Some(returned)) => {
            (*bits, returned)
        }
        _ => return ask(code),
    };
    // By their bits, because the value may be a NaN.
    let scalar = code.builder.scalar_of(returned);
    let returned = if scalar.is_float() {
        code.builder.bitcast(returned, scalar.unsigned())
    } else {
        returned
    };
    let is_signal = code.builder.compare_with(CompareOp::Eq, returned, bits as i64);
    if matches!(signature.exceptions, Exceptions::MaybeValue(_)) {
        return code.when(is_signal, |code| {
            code.builder.push(ir::Stmt::Rare);
            ask(code)
        });
    }
    code.propagate_if(is_signal);
}

/// The routine that an extern declaration stands for, such as `memcpy`, so that passes know its
/// effects. As in C with the real header, the declaration may get the widths of integers wrong and
/// may leave out the result.
fn routine_behind(symbol: &str, parameters: &[Scalar], result: Option<Scalar>) -> Option<Routine> {
    let converts = |a: Scalar, b: Scalar| a == b || (a.is_integer() && b.is_integer());
    Routine::from_symbol(symbol).filter(|routine| {
        routine.parameters().len() == parameters.len()
            && routine.parameters().iter().zip(parameters).all(|(a, b)| converts(*a, *b))
            && result.is_none_or(|a| routine.result().is_some_and(|b| converts(a, b)))
    })
}
