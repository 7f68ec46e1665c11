//! Calls between our functions and those that a C compiler built, where the conventions differ.
//!
//! We pass aggregates by address and optional arguments in registers. C passes the first as in
//! [`super::convention`], and Cython gathers the second in a struct. An *adapter* is a small
//! function with our convention that calls one of C's, and a *C entry* the reverse.

use hotloop_ir::{self as ir, BinaryOp, Builder, Callee, Expr, Routine, Scalar, Stmt, Value};

use crate::model::symbols::{Declarations, Function, FunctionId, FunctionKind};
use crate::model::types::{Passed, Type, mode};
use crate::unit::convention::{Convention, convention};
use crate::unit::tables::Slot;
use crate::unit::{Target, Unit};

/// The adapter for `target`. If that lies in another module, hotloop may have built it after
/// all, which is known only when it is loaded.
pub(super) fn adapter(unit: &mut Unit, id: FunctionId, target: Target) -> ir::FunctionId {
    let declarations = unit.declarations;
    let function = &declarations[id];
    let abi = function.signature.abi();
    let mut builder = Builder::new(format!("{}.{}", function.name, id.0));
    builder.function.results = abi.result.into_iter().collect();
    let given: Vec<_> = abi
        .parameters
        .iter()
        .map(|&(passed, scalar)| (passed, builder.parameter(scalar)))
        .collect();
    let address = match target {
        Target::Direct(direct) => return direct,
        Target::Extern(name) => {
            builder.emit(Scalar::Ptr, Expr::Symbol(unit.module.add_symbol(&name)))
        }
        Target::Slot(offset) => {
            let flag = unit.state.slot(Slot::IsOurs(declarations[function.scope].name.clone()));
            let state = builder.emit(Scalar::Ptr, Expr::Symbol(unit.state_symbol));
            let [address, flag] = [offset, flag].map(|offset| {
                let word = builder.offset_by(state, offset.into());
                builder.load(Scalar::Ptr, word)
            });
            let is_ours = builder.convert(flag, Scalar::U64);
            let is_ours = builder.convert(is_ours, Scalar::Bool);
            builder.when(is_ours, |builder| {
                let arguments = given.iter().map(|(_, value)| *value).collect();
                let results =
                    builder.call(Callee::Indirect(address), arguments, abi.result.as_slice());
                builder.push(Stmt::Return(results));
            });
            address
        }
    };
    let (types, arguments): (Vec<_>, Vec<_>) =
        c_arguments(declarations, &mut builder, function, &given).into_iter().unzip();
    let place = given.iter().find(|(passed, _)| *passed == Passed::Result).map(|(_, place)| *place);
    let convention = convention(declarations, &types, &function.signature.result);
    let convention = convention.expect("only a signature that suits C has an adapter");
    let results = convention.call(&mut builder, Callee::Indirect(address), &arguments, place);
    builder.push(Stmt::Return(results));
    unit.module.add_function(builder.finish())
}

/// The C entry for the function `id`, which is `own`.
pub(super) fn c_entry(
    unit: &mut Unit,
    id: FunctionId,
    own: Target,
    convention: &Convention,
) -> ir::FunctionId {
    let function = &unit.declarations[id];
    let mut builder = Builder::new(format!("{}.c{}", function.name, id.0));
    let callee = match own {
        Target::Direct(own) => Callee::Function(own),
        Target::Extern(name) => {
            Callee::Indirect(builder.emit(Scalar::Ptr, Expr::Symbol(unit.module.add_symbol(&name))))
        }
        Target::Slot(offset) => {
            let state = builder.emit(Scalar::Ptr, Expr::Symbol(unit.state_symbol));
            let word = builder.offset_by(state, offset.into());
            Callee::Indirect(builder.load(Scalar::Ptr, word))
        }
    };
    let mode = function.signature.has_mode.then_some(Scalar::U32);
    let results = convention.receive(&mut builder, callee, mode);
    builder.push(Stmt::Return(results));
    unit.module.add_function(builder.finish())
}

/// The parameters of Cython's C function, each with its argument.
fn c_arguments(
    declarations: &Declarations,
    builder: &mut Builder,
    function: &Function,
    given: &[(Passed, Value)],
) -> Vec<(Type, Value)> {
    let signature = &function.signature;
    let (required, optional) = signature.parameters.split_at(signature.required());
    // Cython's struct starts with how many arguments it holds.
    let (offsets, size) = declarations.lay_out(optional.iter(), 4);
    let gathered = (!optional.is_empty()).then(|| builder.slot(size));
    let mut arguments = Vec::new();
    for &(passed, value) in given {
        match (passed, gathered) {
            (Passed::Result, _) => {}
            (Passed::Mode, _) => {
                if function.kind == FunctionKind::Cpdef {
                    arguments.push((Type::INT, builder.int(Scalar::I32, 0)));
                }
                if let Some(gathered) = gathered {
                    let count = builder.binary_with(BinaryOp::Shr, value, mode::GIVEN_SHIFT.into());
                    builder.store(gathered, count);
                    arguments.push((Type::Void.pointer(), gathered));
                }
            }
            (Passed::Parameter(at), Some(gathered)) if at >= required.len() => {
                let place = builder.offset_by(gathered, offsets[at - required.len()].into());
                match &signature.parameters[at] {
                    ty if ty.is_aggregate() => {
                        // An argument that is left out has no address.
                        let null = builder.constant(Scalar::Ptr, 0);
                        let is_given = builder.ne(value, null);
                        let bytes = builder.int(Scalar::U64, declarations.size_of(ty).into());
                        builder.when(is_given, |builder| {
                            _ = builder.call_routine(Routine::Memmove, &[place, value, bytes])
                        });
                    }
                    _ => builder.store(place, value),
                }
            }
            (Passed::Parameter(at), _) => arguments.push((required[at].clone(), value)),
        }
    }
    arguments
}
