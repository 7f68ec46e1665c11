//! LLVM's text form, for the optimised tier.
//!
//! The module must be verified, legalised, and free of math calls, failures and cleanup scopes.
//! Export number N becomes the symbol `fN.NAME`. All but C functions take the context pointer first.
//! No instruction carries a fast-math flag, so LLVM neither fuses nor reorders floats.
//!
//! The object refers to C functions by their own names, to `Expr::Symbol` as `address.NAME`, to the
//! routine behind `Expr::Library` as `hotloop.NAME`, and to `hotloop_probe_stack`.

mod expr;
mod function;
mod heat;
mod lookup;
mod mask;
mod memory;
mod syntax;
mod writer;

use std::collections::BTreeMap;

use hotloop_ir::{CallGraph, FunctionId, Isa, Module};

use crate::Error;
use syntax::{Element, Operand, Ty, list};

/// What functions refer to outside themselves: the text that declares each, by name.
type Declarations = BTreeMap<String, String>;

pub fn emit(module: &Module, isa: Isa) -> Result<String, Error> {
    if module.functions.is_empty() {
        return Err(Error::NoEntry);
    }
    let mut text = String::from("target triple = \"x86_64-unknown-linux-gnu\"\n\n");
    for (number, table) in module.tables.iter().enumerate() {
        let ty = Ty::scalar(Element::Int(table.scalar.bytes() * 8));
        let entries = list(table.entries.iter().map(|bits| Operand::constant(ty, *bits)));
        text += &format!(
            "@.table{number} = private unnamed_addr constant [{} x {ty}] [{entries}], align 64\n",
            table.entries.len()
        );
    }
    let mut declarations = Declarations::new();
    for (index, needs_context) in CallGraph::context_users(module).into_iter().enumerate() {
        text +=
            &function::emit(module, FunctionId::new(index), needs_context, isa, &mut declarations)?;
    }
    for declaration in declarations.values() {
        text += declaration;
        text.push('\n');
    }
    Ok(text + &attributes(isa) + heat::METADATA)
}

/// The optimiser puts the host's name in place of `generic`.
fn attributes(isa: Isa) -> String {
    let level = match isa {
        Isa::Sse4 => "x86-64-v2",
        Isa::Avx2 => "x86-64-v3",
        Isa::Avx512 => "x86-64-v4",
    };
    let bits = isa.vector_bytes() * 8;
    format!(
        "attributes #0 = {{ nounwind \"target-cpu\"=\"{level}\" \"tune-cpu\"=\"generic\" \
         \"target-features\"=\"+prefer-no-gather,+prefer-no-scatter\" \
         \"prefer-vector-width\"=\"{bits}\" \"min-legal-vector-width\"=\"{bits}\" \
         \"probe-stack\"=\"hotloop_probe_stack\" }}\n"
    )
}
