//! The baseline tier: scalar IR to machine code through Cranelift, as soon as possible.
//!
//! The module must be verified, legalised, and free of vectors, math calls, failures and cleanup
//! scopes. Functions and tables are linked into one [`Image`], which has a gap wherever it needs
//! the address of a C function.

mod expr;
mod function;
pub(crate) mod image;

use std::collections::HashMap;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{ExternalName, LibCall};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context, FinalizedRelocTarget};
use cranelift_frontend::FunctionBuilderContext;
use hotloop_ir::{CallGraph, FunctionId, Isa, Module};

use crate::code::{Export, append, patch_relative};
use crate::{Code, Error, Symbols};
pub use image::Image;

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

/// Cranelift's namespace for the module's functions, followed by its tables.
const WITHIN_IMAGE: u32 = 0;
/// Cranelift's namespace for the entries of [`Imports`].
const IMPORTED: u32 = 1;

/// The C names that the code refers to, each with the places that want its address.
#[derive(Default)]
struct Imports {
    numbers: HashMap<String, usize>,
    places: Vec<(String, Vec<usize>)>,
}

impl Imports {
    fn number(&mut self, name: &str) -> usize {
        self.numbers.get(name).copied().unwrap_or_else(|| {
            self.numbers.insert(name.into(), self.places.len());
            self.places.push((name.into(), Vec::new()));
            self.places.len() - 1
        })
    }
}

pub fn compile(module: &Module, isa: Isa, symbols: Symbols) -> Result<Code, Error> {
    image(module, isa)?.load(symbols)
}

pub fn image(module: &Module, isa: Isa) -> Result<Image, Error> {
    let (mut image, mut imports) = (Image::default(), Imports::default());
    let (mut starts, mut references) = (Vec::new(), Vec::new());
    compile_each(module, isa, &mut imports, false, |context, code, imports| {
        let (id, size) = (FunctionId::new(starts.len()), code.code_buffer().len());
        let start = append(&mut image.bytes, FUNCTION_ALIGNMENT, code.code_buffer());
        starts.push(start);
        if module.is_exported(id) {
            image.exports.push(Export { name: module.function(id).name.clone(), start, size });
        }
        for relocation in code.buffer.relocs() {
            let place = start + relocation.offset as usize;
            let FinalizedRelocTarget::ExternalName(target) = &relocation.target else {
                return Err(failed("a relocation within a function"));
            };
            let index = |name| context.func.params.user_named_funcs()[name].index as usize;
            match (relocation.kind, target) {
                (Reloc::X86CallPCRel4 | Reloc::X86PCRel4, ExternalName::User(name)) => {
                    references.push((place, index(*name), relocation.addend));
                }
                (Reloc::Abs8, ExternalName::User(name)) => {
                    imports.places[index(*name)].1.push(place)
                }
                (Reloc::Abs8, ExternalName::LibCall(routine)) => {
                    let number = imports.number(fallback(*routine)?);
                    imports.places[number].1.push(place);
                }
                (kind, _) => return Err(failed(format_args!("a relocation of type {kind}"))),
            }
        }
        Ok(())
    })?;
    for table in &module.tables {
        starts.push(append(&mut image.bytes, FUNCTION_ALIGNMENT, &table.to_bytes()));
    }
    for (place, target, addend) in references {
        patch_relative(&mut image.bytes, place, starts[target], addend)
            .ok_or_else(|| failed("a call is out of reach"))?;
    }
    Ok(Image { imports: imports.places, ..image })
}

/// The instructions that [`compile`] would produce.
pub fn assembly(module: &Module, isa: Isa) -> Result<String, Error> {
    let (mut text, mut functions) = (String::new(), module.functions.iter());
    compile_each(module, isa, &mut Imports::default(), true, |_, code, _| {
        let name = functions.next().map_or("", |function| &function.name);
        text += &format!("{name}:\n{}\n", code.vcode.as_deref().unwrap_or_default());
        Ok(())
    })?;
    Ok(text)
}

fn compile_each(
    module: &Module,
    isa: Isa,
    imports: &mut Imports,
    wants_assembly: bool,
    mut accept: impl FnMut(&Context, &CompiledCode, &mut Imports) -> Result<(), Error>,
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
        function::translate(module, function, needs_context, imports, builder)?
            .finalize(target.frontend_config());
        let outcome = context.compile(&*target, &mut ControlPlane::default());
        outcome.map_err(|error| failed(format_args!("{:?}", error.inner)))?;
        accept(&context, context.compiled_code().ok_or_else(|| failed("no code"))?, imports)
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

/// The routine that stands in for an instruction which the CPU lacks.
fn fallback(routine: LibCall) -> Result<&'static str, Error> {
    match routine {
        LibCall::FmaF32 => Ok("fmaf"),
        LibCall::FmaF64 => Ok("fma"),
        _ => Err(Error::UnknownSymbol(routine.to_string())),
    }
}

fn failed(reason: impl ToString) -> Error {
    Error::Cranelift(reason.to_string())
}
