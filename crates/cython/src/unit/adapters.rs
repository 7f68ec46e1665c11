//! Calls between our functions and those that a C compiler built, where the conventions differ.
//!
//! We pass aggregates by address and optional arguments in registers. C passes the first as in
//! [`super::convention`], and Cython gathers the second in a struct. An *adapter* is a small
//! function with our convention that calls one of C's, and a *C entry* the reverse.

use hotloop_ir::{self as ir, BinaryOp, Builder, Callee, Expr, Routine, Scalar, Stmt, Value};

use crate::model::symbols::{Declarations, Function, FunctionId, FunctionKind};
use crate::model::types::{Passed, Signature, Type, mode};
use crate::unit::convention::Convention;
use crate::unit::tables::Slot;
use crate::unit::{Target, Unit};

impl Declarations {
    /// How to call through a pointer of this type, unless that is as we call our own functions.
    /// Any pointer may reach C or come from there, so it has C's convention wherever it can.
    pub(crate) fn convention_of_pointer(&self, signature: &Signature) -> Option<Convention> {
        let differs = !signature.is_plain() && signature.optional == 0 && !signature.variadic;
        differs.then(|| self.convention(&signature.parameters, &signature.result)).flatten()
    }
}

impl Unit<'_> {
    /// The adapter for `target`. If that lies in another module, hotloop may have built it after
    /// all, which is known only when it is loaded.
    pub(crate) fn adapter(&mut self, id: FunctionId, target: Target) -> ir::FunctionId {
        let declarations = self.declarations;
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
                builder.emit(Scalar::Ptr, Expr::Symbol(self.module.add_symbol(&name)))
            }
            Target::Slot(offset) => {
                let flag = self.slot(Slot::IsOurs(declarations[function.scope].name.clone()));
                let state = builder.emit(Scalar::Ptr, Expr::Symbol(self.state()));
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
            self.c_arguments(&mut builder, function, &given).into_iter().unzip();
        let place =
            given.iter().find(|(passed, _)| *passed == Passed::Result).map(|(_, place)| *place);
        let convention = declarations.convention(&types, &function.signature.result);
        let convention = convention.expect("only a signature that suits C has an adapter");
        let results = convention.call(&mut builder, Callee::Indirect(address), &arguments, place);
        builder.push(Stmt::Return(results));
        self.module.add_function(builder.finish())
    }

    /// What a pointer to this function points to.
    pub(crate) fn pointee(&mut self, id: FunctionId) -> Target {
        let (function, own) = (&self.declarations[id], self.callee(id));
        let Some(convention) = self.declarations.convention_of_pointer(&function.signature) else {
            return own;
        };
        if let Some(entry) = self.c_entries.get(&id) {
            return Target::Direct(*entry);
        }
        let mut builder = Builder::new(format!("{}.c{}", function.name, id.0));
        let callee = match own {
            Target::Direct(own) => Callee::Function(own),
            Target::Extern(name) => Callee::Indirect(
                builder.emit(Scalar::Ptr, Expr::Symbol(self.module.add_symbol(&name))),
            ),
            Target::Slot(offset) => {
                let state = builder.emit(Scalar::Ptr, Expr::Symbol(self.state()));
                let word = builder.offset_by(state, offset.into());
                Callee::Indirect(builder.load(Scalar::Ptr, word))
            }
        };
        let results = convention.receive(
            &mut builder,
            callee,
            function.signature.has_mode.then_some(Scalar::U32),
        );
        builder.push(Stmt::Return(results));
        let entry = self.module.add_function(builder.finish());
        self.c_entries.insert(id, entry);
        Target::Direct(entry)
    }

    /// The parameters of Cython's C function, each with its argument.
    fn c_arguments(
        &self,
        builder: &mut Builder,
        function: &Function,
        given: &[(Passed, Value)],
    ) -> Vec<(Type, Value)> {
        let signature = &function.signature;
        let (required, optional) = signature.parameters.split_at(signature.required());
        // Cython's struct starts with how many arguments it holds.
        let (offsets, size) = self.declarations.lay_out(optional.iter(), 4);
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
                        let count =
                            builder.binary_with(BinaryOp::Shr, value, mode::GIVEN_SHIFT.into());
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
                            let bytes =
                                builder.int(Scalar::U64, self.declarations.size_of(ty).into());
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
}
