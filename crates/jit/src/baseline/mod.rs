//! The baseline tier: scalar IR to machine code through Cranelift, as soon as possible.
//!
//! The module must be verified, legalised, and free of vectors, math calls, failures and cleanup
//! scopes. Addresses of C functions and tables go into the code as constants, so the only linking
//! left is between the module's own functions.

mod expr;
mod function;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{ExternalName, LibCall};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context, FinalizedRelocTarget};
use cranelift_frontend::FunctionBuilderContext;
use hotloop_ir::{CallGraph, FunctionId, Isa, Module};

use crate::code::{append, patch_relative};
use crate::{Code, Error, Symbols, symbols};

const SETTINGS: &[(&str, &str)] = &[
    ("opt_level", "none"),
    // The single-pass allocator compiles a fifth sooner, but its code takes twice as long.
    ("regalloc_algorithm", "backtracking"),
    ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
    ("enable_multi_ret_implicit_sret", "true"),
    ("enable_probestack", "true"),
    ("probestack_strategy", "inline"),
    ("unwind_info", "false"),
];
const V2: &[&str] = &["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"];
const V3: &[&str] = &["has_avx", "has_avx2", "has_fma", "has_bmi1", "has_bmi2", "has_lzcnt"];
/// A cache line, which also covers the constants that Cranelift puts after a function.
const FUNCTION_ALIGNMENT: usize = 64;

/// What a module's code knows by address.
struct Addresses<'a> {
    symbols: Symbols<'a>,
    tables: &'a [Box<[u8]>],
}

pub fn compile(module: &Module, isa: Isa, symbols: Symbols) -> Result<Code, Error> {
    let tables = tables(module);
    let (mut image, mut starts, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    let addresses = Addresses { symbols, tables: &tables };
    compile_each(module, isa, &addresses, false, |context, code| {
        let start = append(&mut image, FUNCTION_ALIGNMENT, code.code_buffer());
        starts.push(start);
        for relocation in code.buffer.relocs() {
            let place = start + relocation.offset as usize;
            let FinalizedRelocTarget::ExternalName(target) = &relocation.target else {
                return Err(failed("a relocation within a function"));
            };
            match (relocation.kind, target) {
                (Reloc::X86CallPCRel4 | Reloc::X86PCRel4, ExternalName::User(name)) => {
                    let callee = context.func.params.user_named_funcs()[*name].index as usize;
                    calls.push((place, callee, relocation.addend));
                }
                (Reloc::Abs8, ExternalName::LibCall(routine)) => {
                    image[place..][..8].copy_from_slice(&fallback(*routine)?.to_le_bytes());
                }
                (kind, _) => return Err(failed(format_args!("a relocation of type {kind}"))),
            }
        }
        Ok(())
    })?;
    for (place, callee, addend) in calls {
        patch_relative(&mut image, place, starts[callee], addend)
            .ok_or_else(|| failed("a call is out of reach"))?;
    }
    let ids = (0..starts.len()).map(FunctionId::new).filter(|id| module.is_exported(*id));
    let exports = ids.map(|id| (module.function(id).name.clone(), starts[id.index()]));
    Code::new(&image, exports.collect(), tables)
}

/// The instructions that [`compile`] would produce, with zero for the address of a C function.
pub fn assembly(module: &Module, isa: Isa) -> Result<String, Error> {
    let addresses = Addresses { symbols: &|_| Some(0), tables: &tables(module) };
    let (mut text, mut functions) = (String::new(), module.functions.iter());
    compile_each(module, isa, &addresses, true, |_, code| {
        let name = functions.next().map_or("", |function| &function.name);
        text += &format!("{name}:\n{}\n", code.vcode.as_deref().unwrap_or_default());
        Ok(())
    })?;
    Ok(text)
}

fn compile_each(
    module: &Module,
    isa: Isa,
    addresses: &Addresses,
    wants_assembly: bool,
    mut accept: impl FnMut(&Context, &CompiledCode) -> Result<(), Error>,
) -> Result<(), Error> {
    if module.functions.is_empty() {
        return Err(Error::NoEntry);
    }
    let target = target(isa)?;
    let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
    let mut functions = module.functions.iter().zip(CallGraph::context_users(module));
    functions.try_for_each(|(function, needs_context)| {
        context.clear();
        context.set_disasm(wants_assembly);
        let builder = cranelift_frontend::FunctionBuilder::new(&mut context.func, &mut scratch);
        function::translate(module, function, needs_context, addresses, builder)?
            .finalize(target.frontend_config());
        let outcome = context.compile(&*target, &mut ControlPlane::default());
        outcome.map_err(|error| failed(format_args!("{:?}", error.inner)))?;
        accept(&context, context.compiled_code().ok_or_else(|| failed("no code"))?)
    })
}

fn target(isa: Isa) -> Result<OwnedTargetIsa, Error> {
    let mut shared = settings::builder();
    SETTINGS.iter().try_for_each(|(name, value)| shared.set(name, value)).map_err(failed)?;
    let mut builder = isa::lookup_by_name("x86_64-unknown-linux-gnu").map_err(failed)?;
    let newer = if isa >= Isa::Avx2 { V3 } else { &[] };
    V2.iter().chain(newer).try_for_each(|feature| builder.enable(feature)).map_err(failed)?;
    builder.finish(settings::Flags::new(shared)).map_err(failed)
}

fn tables(module: &Module) -> Vec<Box<[u8]>> {
    module.tables.iter().map(|table| table.to_bytes().into()).collect()
}

/// The routine that stands in for an instruction which the CPU lacks.
fn fallback(routine: LibCall) -> Result<usize, Error> {
    let address = match routine {
        LibCall::FmaF32 => symbols::builtin("fmaf"),
        LibCall::FmaF64 => symbols::builtin("fma"),
        _ => None,
    };
    address.ok_or_else(|| Error::UnknownSymbol(routine.to_string()))
}

fn failed(reason: impl ToString) -> Error {
    Error::Cranelift(reason.to_string())
}
