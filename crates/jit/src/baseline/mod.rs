//! The baseline tier: scalar IR to machine code through Cranelift, as soon as possible.
//!
//! The module must be verified, legalised, and free of vectors, math calls, failures and cleanup
//! scopes. Functions and tables are linked into one [`Image`], which leaves room wherever it needs
//! the address of a C function.

mod expr;
mod function;
mod locals;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ScopedJoinHandle};

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{ExternalName, LibCall};
use cranelift_codegen::isa::unwind::{UnwindInfo, systemv};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, FinalizedRelocTarget};
use cranelift_frontend::FunctionBuilderContext;
use hotloop_ir::{CallGraph, Function, FunctionId, Module, Target};

use crate::architecture::{Relocation, cranelift_features};
use crate::code::{Placement, append};
use crate::debugging::{self, DebugInfo};
use crate::{Code, Error, Image, Symbols};

const SETTINGS: &[(&str, &str)] = &[
    ("opt_level", "none"),
    // The single-pass allocator compiles a fifth sooner, but its code takes twice as long.
    ("regalloc_algorithm", "backtracking"),
    ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
    ("enable_multi_ret_implicit_sret", "true"),
    ("enable_probestack", "true"),
    ("probestack_strategy", "inline"),
];
/// A cache line, which also covers the constants that Cranelift puts after a function.
const FUNCTION_ALIGNMENT: usize = 64;

/// Cranelift's namespace for the module's functions, followed by its tables.
const WITHIN_IMAGE: u32 = 0;
/// Cranelift's namespace for the entries of [`Imports`].
const IMPORTED: u32 = 1;

/// A module with more values than this is worth starting threads for.
const LARGE_MODULE: usize = 10_000;
/// Translation recurses as deeply as blocks nest.
const STACK_BYTES: usize = 32 << 20;

/// The C names that a function refers to.
#[derive(Default)]
struct Imports(Vec<String>);

impl Imports {
    fn number(&mut self, name: &str) -> usize {
        self.0.iter().position(|known| known == name).unwrap_or_else(|| {
            self.0.push(name.into());
            self.0.len() - 1
        })
    }
}

/// One function's machine code, before it is placed in an image.
#[derive(Default)]
struct CompiledFunction {
    bytes: Vec<u8>,
    references: Vec<Reference>,
    /// The offsets that are to hold the address of a C name.
    imports: Vec<(usize, String)>,
    assembly: String,
    /// Offsets in the code, each with the number of the position from there on.
    rows: Vec<(usize, u32)>,
    unwinding: Option<systemv::UnwindInfo>,
}

/// A reference from a function's code to a function or a table of the same image.
struct Reference {
    kind: Relocation,
    /// Where it lies in the code.
    offset: usize,
    /// A number in the namespace [`WITHIN_IMAGE`].
    target: usize,
    addend: i64,
}

pub fn compile(module: &Module, target: &Target, symbols: Symbols) -> Result<Code, Error> {
    image(module, target)?.load(symbols)
}

pub fn image(module: &Module, target: &Target) -> Result<Image<'static>, Error> {
    let (all, mut image) = (compile_all(module, target, false)?, Image::default());
    let mut place = |bytes: &[u8]| append(image.bytes.to_mut(), FUNCTION_ALIGNMENT, bytes);
    let mut starts = Vec::from_iter(all.iter().map(|compiled| place(&compiled.bytes)));
    starts.extend(module.tables.iter().map(|table| place(&table.to_bytes())));
    if let Some(map) = &module.source_map {
        let placed = || starts.iter().zip(&all);
        let rows =
            placed().flat_map(|(start, it)| it.rows.iter().map(move |row| (start + row.0, row.1)));
        let frames = placed().filter_map(|(start, it)| Some((*start, it.unwinding.as_ref()?)));
        let tables =
            debugging::append_cranelift(image.bytes.to_mut(), &*back_end(module, target)?, frames)?;
        image.debug = Some(DebugInfo::new(map, rows.collect(), tables));
    }
    let mut imports = BTreeMap::<String, Vec<usize>>::new();
    for (number, (compiled, &start)) in all.into_iter().zip(&starts).enumerate() {
        let is_exported = module.is_exported(FunctionId::new(number));
        let functions = if is_exported { &mut image.exports } else { &mut image.private };
        let (name, size) = (module.functions[number].name.clone(), compiled.bytes.len());
        functions.push(Placement { name, start, size });
        for Reference { kind, offset, target, addend } in compiled.references {
            kind.apply(image.bytes.to_mut(), start + offset, starts[target], addend)
                .ok_or_else(|| failed("a call is out of reach"))?;
        }
        for (offset, name) in compiled.imports {
            imports.entry(name).or_default().push(start + offset);
        }
    }
    Ok(Image { imports: imports.into_iter().collect(), ..image })
}

/// The instructions that [`compile`] would produce.
pub fn assembly(module: &Module, target: &Target) -> Result<String, Error> {
    let all = compile_all(module, target, true)?.into_iter().zip(&module.functions);
    Ok(all
        .map(|(compiled, function)| format!("{}:\n{}\n", function.name, compiled.assembly))
        .collect())
}

/// The result does not depend on how many threads there were.
fn compile_all(
    module: &Module,
    target: &Target,
    wants_assembly: bool,
) -> Result<Vec<CompiledFunction>, Error> {
    if module.functions.is_empty() {
        return Err(Error::NoEntry);
    }
    let (back_end, context_users) = (back_end(module, target)?, CallGraph::context_users(module));
    let next = AtomicUsize::new(0);
    let work = || {
        let (mut context, mut scratch) = (Context::new(), FunctionBuilderContext::new());
        let mut done = Vec::new();
        while let number = next.fetch_add(1, Relaxed)
            && number < module.functions.len()
        {
            context.clear();
            context.set_disasm(wants_assembly);
            context.func.signature.call_conv = back_end.default_call_conv();
            let builder = cranelift_frontend::FunctionBuilder::new(&mut context.func, &mut scratch);
            let mut imports = Imports::default();
            function::translate(
                module,
                FunctionId::new(number),
                context_users[number],
                &mut imports,
                builder,
            )?
            .finalize(back_end.frontend_config());
            let outcome = context.compile(&*back_end, &mut ControlPlane::default());
            outcome.map_err(|error| failed(format_args!("{:?}", error.inner)))?;
            let mut compiled = extract(&context, &imports)?;
            if let Some(code) = context.compiled_code().filter(|_| module.source_map.is_some()) {
                let rows =
                    code.buffer.get_srclocs_sorted().iter().filter(|it| !it.loc.is_default());
                compiled.rows = rows.map(|it| (it.start as usize, it.loc.bits())).collect();
                if let Some(UnwindInfo::SystemV(info)) =
                    code.create_unwind_info(&*back_end).map_err(failed)?
                {
                    compiled.unwinding = Some(info);
                }
            }
            done.push((number, compiled));
        }
        Ok::<_, Error>(done)
    };
    let values: usize = module.functions.iter().map(Function::value_count).sum();
    let threads = match (values / LARGE_MODULE).min(module.functions.len() - 1) {
        0 => 1,
        spare => thread::available_parallelism().map_or(1, |cores| cores.get().min(spare + 1)),
    };
    let shares = thread::scope(|scope| {
        // If the system refuses a thread, the others take its share. This one always works.
        let spawn =
            |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        let workers = Vec::from_iter((1..threads).map_while(spawn));
        let mut shares = vec![work()];
        // All are joined before any error is returned, or the scope would pass a panic on.
        let join =
            |worker: ScopedJoinHandle<_>| worker.join().unwrap_or_else(|_| Err(failed("a panic")));
        shares.extend(workers.into_iter().map(join));
        shares.into_iter().collect::<Result<Vec<_>, _>>()
    })?;
    let mut all = Vec::from_iter(shares.into_iter().flatten());
    all.sort_unstable_by_key(|compiled| compiled.0);
    Ok(all.into_iter().map(|compiled| compiled.1).collect())
}

fn extract(context: &Context, imports: &Imports) -> Result<CompiledFunction, Error> {
    let code = context.compiled_code().ok_or_else(|| failed("no code"))?;
    let (bytes, assembly) = (code.code_buffer().into(), code.vcode.clone().unwrap_or_default());
    let mut compiled = CompiledFunction { bytes, assembly, ..CompiledFunction::default() };
    for relocation in code.buffer.relocs() {
        let offset = relocation.offset as usize;
        let FinalizedRelocTarget::ExternalName(target) = &relocation.target else {
            return Err(failed("a relocation within a function"));
        };
        let index = |name| context.func.params.user_named_funcs()[name].index as usize;
        match (relocation.kind, target) {
            (kind, ExternalName::User(name))
                if let Some(kind) = Relocation::from_cranelift(kind) =>
            {
                let (target, addend) = (index(*name), relocation.addend);
                compiled.references.push(Reference { kind, offset, target, addend });
            }
            (Reloc::Abs8, ExternalName::User(name)) => {
                compiled.imports.push((offset, imports.0[index(*name)].clone()));
            }
            (Reloc::Abs8, ExternalName::LibCall(routine)) => {
                compiled.imports.push((offset, fallback(*routine)?.into()));
            }
            (kind, _) => return Err(failed(format_args!("a relocation of type {kind}"))),
        }
    }
    Ok(compiled)
}

fn back_end(module: &Module, target: &Target) -> Result<OwnedTargetIsa, Error> {
    let mut shared = settings::builder();
    SETTINGS.iter().try_for_each(|(name, value)| shared.set(name, value)).map_err(failed)?;
    let is_debugged = module.source_map.is_some().to_string();
    for name in ["unwind_info", "preserve_frame_pointers"] {
        shared.set(name, &is_debugged).map_err(failed)?;
    }
    let mut builder = isa::lookup_by_name(target.triple).map_err(failed)?;
    cranelift_features(target).try_for_each(|feature| builder.enable(feature)).map_err(failed)?;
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
