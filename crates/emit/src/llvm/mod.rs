//! LLVM's text form, for the optimised tier.
//!
//! The module must be verified, legalised, and free of math calls, failures and cleanup scopes.
//! Export number N becomes the symbol `fN.NAME`. All but C functions take the context pointer first.
//! No instruction carries a fast-math flag, so LLVM neither fuses nor reorders floats.
//!
//! The object refers to C functions by their own names, to `Expr::Symbol` as `address.NAME`, to the
//! routine behind `Expr::Library` as `hotloop.NAME`, and to `hotloop_probe_stack`.

mod aarch64;
mod architecture;
mod expr;
mod function;
mod lines;
mod mask;
mod memory;
mod syntax;
mod weights;
mod writer;
mod x86_64;

use std::collections::BTreeMap;

use hotloop_ir::{CallGraph, FunctionId, Module, Target};

use crate::Error;
use syntax::{Element, Operand, Ty, list};

/// What functions refer to outside themselves: the text that declares each, by name.
type Declarations = BTreeMap<String, String>;

pub fn emit(module: &Module, target: &Target) -> Result<String, Error> {
    if module.functions.is_empty() {
        return Err(Error::NoEntry);
    }
    let mut text = format!("target triple = \"{}\"\n\n", target.triple);
    for (number, table) in module.tables.iter().enumerate() {
        let ty = Ty::scalar(Element::Int(table.scalar.bytes() * 8));
        let entries = list(table.entries.iter().map(|bits| Operand::constant(ty, *bits)));
        text += &format!(
            "@.table{number} = private unnamed_addr constant [{} x {ty}] [{entries}], align 64\n",
            table.entries.len()
        );
    }
    let (mut declarations, instructions) =
        (Declarations::new(), architecture::instructions(target));
    for (index, needs_context) in CallGraph::context_users(module).into_iter().enumerate() {
        let id = FunctionId::new(index);
        text +=
            &function::emit(module, id, needs_context, target, &*instructions, &mut declarations)?;
    }
    for declaration in declarations.values() {
        text += declaration;
        text.push('\n');
    }
    let mut attributes = instructions.attributes();
    if module.source_map.is_some() {
        attributes += lines::ATTRIBUTES;
        text += &lines::metadata(module);
    }
    Ok(text + &format!("attributes #0 = {{ nounwind {attributes} }}\n") + weights::METADATA)
}
