//! Calls between our functions and those that a C compiler built, where the conventions differ.
//!
//! We pass aggregates by address, memoryviews in their compact form and optional arguments in
//! registers. Cython's C does as its [`Prototype`] and [`super::convention`] say. An *adapter* is a
//! small function with our convention that calls one of C's, and a *C entry* the reverse.
//!
//! An address that another module can get, from a capsule, a virtual table or a function pointer,
//! must be one that C can call. So that a call between two modules of ours converts nothing, that
//! address is a [`trampoline`]'s, where our code finds the function behind the C entry.
//!
//! ```text
//! if entry[0] == trampoline::START:  entry[trampoline::OWN](arguments)
//! else:                              adapter(entry, arguments)
//! ```

use std::collections::HashMap;
use std::sync::Arc;

use hotloop_ir::{
    self as ir, BinaryOp, Builder, Callee, CompareOp, Expr, Routine, Scalar, Stmt, Value,
};

use crate::model::cython_abi::Prototype;
use crate::model::symbols::{Declarations, FunctionId};
use crate::model::types::view::{self, Form};
use crate::model::types::{Exceptions, Passed, Signature, Type, mode};
use crate::unit::convention::convention_of;
use crate::unit::tables::{Slot, trampoline};
use crate::unit::{Target, Unit};

/// Those that a module has so far.
#[derive(Default)]
pub struct Adapters {
    adapters: HashMap<(Prototype, Arc<Signature>), ir::FunctionId>,
    forwarders: HashMap<FunctionId, ir::FunctionId>,
    c_entries: HashMap<(FunctionId, Prototype), ir::FunctionId>,
}

/// Calls `entry`, which another module may have made, with the `words` that `ours` takes.
pub fn call_entry(
    unit: &mut Unit,
    builder: &mut Builder,
    prototype: &Prototype,
    ours: &Arc<Signature>,
    entry: Value,
    words: Vec<Value>,
) -> Option<Value> {
    let scalars = Vec::from_iter(ours.result.scalar());
    let call_own = |builder: &mut Builder| {
        let own = load_at(builder, Scalar::Ptr, entry, trampoline::OWN);
        builder.call(Callee::Indirect(own), words.clone(), &scalars).pop()
    };
    // No module of Cython's is let in for a prototype that C cannot be called with.
    let Some(adapter) = adapter(unit, prototype, ours) else { return call_own(builder) };
    let result = scalars.first().map(|scalar| {
        let zero = builder.constant(*scalar, 0);
        builder.var(zero)
    });
    let keep = |builder: &mut Builder, returned: Option<Value>| {
        result.zip(returned).into_iter().for_each(|(local, value)| builder.set(local, value))
    };
    let start = builder.load(Scalar::U64, entry);
    let condition = builder.compare_with(CompareOp::Ne, start, trampoline::START as i64);
    let then = builder.block(|builder| {
        builder.push(Stmt::Rare);
        let arguments = [&[entry], &words[..]].concat();
        let returned = builder.call(Callee::Function(adapter), arguments, &scalars).pop();
        keep(builder, returned);
    });
    let otherwise = builder.block(|builder| {
        let returned = call_own(builder);
        keep(builder, returned);
    });
    builder.push(Stmt::If { condition, then, otherwise });
    result.map(|local| builder.get(local))
}

/// A function with our convention that does what `target` does, which is the function `id` of a
/// library or of another module.
pub(super) fn forwarder(
    unit: &mut Unit,
    id: FunctionId,
    target: &Target,
    prototype: &Prototype,
) -> ir::FunctionId {
    if let Some(&known) = unit.adapters.forwarders.get(&id) {
        return known;
    }
    let ours = &unit.declarations[id].signature;
    let mut builder = Builder::new(format!("forwarder.{}", unit.adapters.forwarders.len()));
    let words: Vec<_> = take_parameters(&mut builder, ours).into_iter().map(|it| it.1).collect();
    let entry = start_of(unit, &mut builder, target);
    let result = match (target, adapter(unit, prototype, ours)) {
        (Target::Extern(_), Some(adapter)) => {
            let (arguments, scalar) = ([&[entry], &words[..]].concat(), ours.result.scalar());
            builder.call(Callee::Function(adapter), arguments, scalar.as_slice()).pop()
        }
        _ => call_entry(unit, &mut builder, prototype, ours, entry, words),
    };
    builder.push(Stmt::Return(Vec::from_iter(result)));
    let forwarder = unit.module.add_function(builder.finish());
    unit.adapters.forwarders.insert(id, forwarder);
    forwarder
}

/// The offset in the state of the address through which other modules call the function `id`,
/// which is `own`.
pub(super) fn trampoline(
    unit: &mut Unit,
    id: FunctionId,
    own: ir::FunctionId,
    prototype: &Prototype,
) -> u32 {
    let is_met = prototype.is_met_by(&unit.declarations[id]);
    let for_c = if is_met { Some(own) } else { c_entry(unit, id, own, prototype) };
    let name = |function| unit.module.function(function).name.clone();
    let slot = Slot::Trampoline { for_c: for_c.map(name), own: name(own) };
    unit.state.slot(slot)
}

/// The C entry with this prototype for the function `id`, which is `own`.
pub(super) fn c_entry(
    unit: &mut Unit,
    id: FunctionId,
    own: ir::FunctionId,
    prototype: &Prototype,
) -> Option<ir::FunctionId> {
    let (declarations, key) = (unit.declarations, (id, prototype.clone()));
    if let Some(&known) = unit.adapters.c_entries.get(&key) {
        return Some(known);
    }
    let (convention, ours) = (convention_of(declarations, prototype)?, &declarations[id].signature);
    let mut builder = Builder::new(format!("c_entry.{}", unit.adapters.c_entries.len()));
    let results = convention.receive(&mut builder, |builder, given, place| {
        let (mode, arguments) = arguments_from_c(declarations, builder, prototype, given);
        let own_place = match ours.result {
            Type::View(_) => Some(builder.slot(declarations.size_of(&ours.result))),
            _ => place,
        };
        let word = |(passed, scalar)| {
            let given = match passed {
                Passed::Result => own_place,
                Passed::Mode => Some(mode),
                Passed::Parameter(at) => arguments.get(at).copied(),
            };
            given.unwrap_or_else(|| builder.constant(scalar, 0))
        };
        let words = ours.abi().parameters.into_iter().map(word).collect();
        let result = builder.call(Callee::Function(own), words, ours.result.scalar().as_slice());
        if let (Type::View(it), Some(from), Some(to)) = (&ours.result, own_place, place) {
            copy_view(builder, it.ndim, (from, Form::Compact), (to, Form::Stored));
        }
        signalled(builder, result, &ours.exceptions, &prototype.signature.exceptions)
    });
    builder.push(Stmt::Return(results));
    let entry = unit.module.add_function(builder.finish());
    unit.adapters.c_entries.insert(key, entry);
    Some(entry)
}

/// The adapter that takes the address of a function with this prototype, and then what `ours` takes.
fn adapter(
    unit: &mut Unit,
    prototype: &Prototype,
    ours: &Arc<Signature>,
) -> Option<ir::FunctionId> {
    let (declarations, key) = (unit.declarations, (prototype.clone(), ours.clone()));
    if let Some(&known) = unit.adapters.adapters.get(&key) {
        return Some(known);
    }
    let convention = convention_of(declarations, prototype)?;
    let mut builder = Builder::new(format!("adapter.{}", unit.adapters.adapters.len()));
    let entry = builder.parameter(Scalar::Ptr);
    let given = take_parameters(&mut builder, ours);
    let arguments = arguments_for_c(declarations, &mut builder, prototype, &given);
    let own_place = given.iter().find(|it| it.0 == Passed::Result).map(|it| it.1);
    let place = match &ours.result {
        Type::View(it) => Some(builder.slot(Form::Stored.size(it.ndim))),
        _ => own_place,
    };
    let result = convention.call(&mut builder, Callee::Indirect(entry), &arguments, place);
    if let (Type::View(it), Some(from), Some(to)) = (&ours.result, place, own_place) {
        copy_view(&mut builder, it.ndim, (from, Form::Stored), (to, Form::Compact));
    }
    let result = signalled(&mut builder, result, &prototype.signature.exceptions, &ours.exceptions);
    builder.push(Stmt::Return(result));
    let adapter = unit.module.add_function(builder.finish());
    unit.adapters.adapters.insert(key, adapter);
    Some(adapter)
}

/// Gives the builder's function the parameters and the result that `ours` has.
fn take_parameters(builder: &mut Builder, ours: &Signature) -> Vec<(Passed, Value)> {
    let abi = ours.abi();
    builder.function.results = Vec::from_iter(abi.result);
    abi.parameters.into_iter().map(|(passed, scalar)| (passed, builder.parameter(scalar))).collect()
}

/// Where a function starts.
pub fn start_of(unit: &mut Unit, builder: &mut Builder, target: &Target) -> Value {
    match target {
        Target::Direct(id) => builder.emit(Scalar::Ptr, Expr::FunctionAddress(*id)),
        Target::Extern(name) => {
            builder.emit(Scalar::Ptr, Expr::Symbol(unit.module.add_symbol(name)))
        }
        Target::Slot(offset) => {
            let state = builder.emit(Scalar::Ptr, Expr::Symbol(unit.state_symbol));
            load_at(builder, Scalar::Ptr, state, *offset)
        }
    }
}

/// One argument for each of [`Prototype::c_parameters`].
fn arguments_for_c(
    declarations: &Declarations,
    builder: &mut Builder,
    prototype: &Prototype,
    given: &[(Passed, Value)],
) -> Vec<Value> {
    let word = |passed| given.iter().find(|it| it.0 == passed).map(|it| it.1);
    let values = (0..).map_while(|at| word(Passed::Parameter(at)));
    let mut values = prototype.signature.parameters.iter().zip(values);
    let mut arguments = Vec::new();
    for (ty, value) in values.by_ref().take(prototype.signature.required()) {
        arguments.push(match ty {
            Type::View(it) => {
                converted_view(builder, it.ndim, (value, Form::Compact), Form::Stored)
            }
            _ => value,
        });
    }
    let mode = word(Passed::Mode).unwrap_or_else(|| builder.int(Scalar::U32, 0));
    if prototype.is_cpdef {
        let skips_override = builder.binary_with(BinaryOp::And, mode, mode::SKIP_OVERRIDE.into());
        arguments.push(builder.convert(skips_override, Scalar::I32));
    }
    if prototype.signature.optional == 0 {
        return arguments;
    }
    let (offsets, size) = prototype.optional_struct(declarations);
    let gathered = builder.slot(size.next_multiple_of(8));
    let count = builder.binary_with(BinaryOp::Shr, mode, mode::GIVEN_SHIFT.into());
    builder.store(gathered, count);
    for (rank, ((ty, value), offset)) in (0..).zip(values.zip(offsets)) {
        let place = builder.offset_by(gathered, offset.into());
        let is_given = builder.compare_with(CompareOp::Gt, count, rank);
        match ty {
            Type::View(it) => builder.when(is_given, |builder| {
                copy_view(builder, it.ndim, (value, Form::Compact), (place, Form::Stored))
            }),
            _ if ty.is_aggregate() => builder.when(is_given, |builder| {
                let bytes = builder.int(Scalar::U64, declarations.size_of(ty).into());
                builder.call_routine(Routine::Memmove, &[place, value, bytes]);
            }),
            _ => builder.store(place, value),
        }
    }
    arguments.push(gathered);
    arguments
}

/// The reverse of [`arguments_for_c`]: the mode, and a word for each parameter of the signature.
fn arguments_from_c(
    declarations: &Declarations,
    builder: &mut Builder,
    prototype: &Prototype,
    given: &[Value],
) -> (Value, Vec<Value>) {
    let signature = &prototype.signature;
    let (required, optional) = signature.parameters.split_at(signature.required());
    let own = |(ty, value): (&Type, &Value)| match ty {
        Type::View(it) => converted_view(builder, it.ndim, (*value, Form::Stored), Form::Compact),
        _ => *value,
    };
    let mut arguments: Vec<_> = required.iter().zip(given).map(own).collect();
    let mode = match prototype.is_cpdef {
        true => builder.compare_with(CompareOp::Ne, given[required.len()], 0),
        false => builder.bool(false),
    };
    let mode = builder.convert(mode, Scalar::U32);
    let Some(&gathered) = given.last().filter(|_| !optional.is_empty()) else {
        return (mode, arguments);
    };
    // With no optional argument there is no struct, and that of a base's method may be shorter.
    let is_there = builder.compare_with(CompareOp::Ne, gathered, 0);
    let count = load_if(builder, is_there, Scalar::U32, gathered);
    let (offsets, _) = prototype.optional_struct(declarations);
    for (rank, (ty, offset)) in (0..).zip(optional.iter().zip(offsets)) {
        let place = builder.offset_by(gathered, offset.into());
        let is_given = builder.compare_with(CompareOp::Gt, count, rank);
        arguments.push(match (ty, ty.scalar()) {
            (Type::View(it), _) => {
                let own = builder.slot(Form::Compact.size(it.ndim));
                builder.when(is_given, |builder| {
                    copy_view(builder, it.ndim, (place, Form::Stored), (own, Form::Compact))
                });
                own
            }
            (_, Some(scalar)) => load_if(builder, is_given, scalar, place),
            (_, None) => place,
        });
    }
    let count = builder.binary_with(BinaryOp::Shl, count, mode::GIVEN_SHIFT.into());
    (builder.binary(BinaryOp::Or, mode, count), arguments)
}

/// The result of a function that signals an exception as `from` says, for a caller that expects `to`.
fn signalled(
    builder: &mut Builder,
    result: Vec<Value>,
    from: &Exceptions,
    to: &Exceptions,
) -> Vec<Value> {
    let (&[value], Some(bits)) = (&result[..], to.sentinel().filter(|_| from != to)) else {
        return result;
    };
    let has_raised = builder.routine_result(Routine::HasException, &[]);
    let has_raised = builder.compare_with(CompareOp::Ne, has_raised, 0);
    let sentinel = builder.constant(builder.scalar_of(value), bits);
    vec![builder.select(has_raised, sentinel, value)]
}

/// The address of a copy, in another form, of the memoryview at an address.
fn converted_view(builder: &mut Builder, ndim: u8, from: (Value, Form), form: Form) -> Value {
    let copy = builder.slot(form.size(ndim));
    copy_view(builder, ndim, from, (copy, form));
    copy
}

/// Copies a memoryview between two addresses, each of which has it in some form.
fn copy_view(builder: &mut Builder, ndim: u8, from: (Value, Form), to: (Value, Form)) {
    for (source, target) in from.1.offsets(ndim).zip(to.1.offsets(ndim)) {
        let word = load_at(builder, Scalar::I64, from.0, source);
        let address = builder.offset_by(to.0, target.into());
        builder.store(address, word);
    }
    for offset in to.1.suboffsets(ndim) {
        let (address, direct) =
            (builder.offset_by(to.0, offset.into()), builder.index(view::DIRECT));
        builder.store(address, direct);
    }
}

fn load_at(builder: &mut Builder, scalar: Scalar, base: Value, offset: u32) -> Value {
    let address = builder.offset_by(base, offset.into());
    builder.load(scalar, address)
}

/// What lies at an address, or zero unless the condition holds.
fn load_if(builder: &mut Builder, condition: Value, scalar: Scalar, address: Value) -> Value {
    let zero = builder.constant(scalar, 0);
    let local = builder.var(zero);
    builder.when(condition, |builder| {
        let value = builder.load(scalar, address);
        builder.set(local, value);
    });
    builder.get(local)
}
