//! Makes a specialisation's element functions ready for CUDA C, whatever the layout.

use hotloop_emit::cuda::{self as emit, Layout, Program, ReduceFunctions};
use hotloop_ir::element::{Argument, Arguments, ArrayView, Form, Operand, Signature};
use hotloop_ir::{
    Builder, Callee, DType, Effect, Expr, FunctionId, Module, Routine, Schedule, Stmt, Value,
    verify, visit,
};
use hotloop_passes::{failure, inline, pipeline, simplify};

use super::failure::Sites;
use super::recursion;
use super::run::Loaded;
use crate::element::{Body, convert::cast};
use crate::error::bail;
use crate::specialise::Specialisation;
use crate::table::Table;
use crate::{Description, Error, Result};

pub(super) enum Functions {
    Map(Module),
    Reduce(Box<ReduceFunctions>),
}

pub(crate) struct Lowered {
    /// The operands as they lie in memory, and then the mask if there is one.
    pub signature: Signature,
    pub(super) functions: Functions,
    /// If the code can fail, the number of its sites.
    pub program_number: Option<u64>,
    /// Whether all its arithmetic is marked as fast. NVRTC has only an option for the whole kernel.
    pub(super) is_fast: bool,
    /// By device and layout.
    pub(super) loaded: Table<Loaded>,
}

impl Lowered {
    /// `is_number` says which operands are scalars, as even a `raw` one may be.
    #[cold]
    pub fn new(
        kernel: &Description,
        specialisation: &Specialisation,
        is_number: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let (name, mut signature) = (kernel.name(), specialisation.signature.clone());
        if specialisation.masked {
            let (dtype, form) = (DType::Bool, Form::Element);
            signature.operands.push(Operand {
                name: "where".into(),
                dtype,
                form,
                is_output: false,
            });
        }
        for (number, operand) in signature.operands.iter_mut().enumerate() {
            if specialisation.storage[number].swapped {
                bail!(
                    Value,
                    "{name}: a GPU cannot use '{}', whose bytes are swapped",
                    operand.name
                );
            }
            operand.dtype = specialisation.storage[number].dtype;
            if is_number(number) {
                operand.form = Form::Uniform;
            }
        }
        let (mut can_fail, mut has_fast, mut has_exact) = (false, false, false);
        let mut is_recursive = false;
        let mut finish = |module: &Module, function: FunctionId| {
            let mut module = module.clone();
            let entry = adapt(&mut module, function, specialisation, &signature);
            pipeline::set_entry(&mut module, entry);
            inline::run(&mut module, inline::Inlining::Everything);
            match module.functions.get(1) {
                // A Python function watches the depth of the host's stack.
                Some(recursive) if specialisation.function.is_some() => bail!(
                    Compile,
                    "{name}: `{}` is recursive, which is not possible on a GPU",
                    recursive.name
                ),
                Some(_) => {
                    recursion::unroll(&mut module);
                    is_recursive = true;
                }
                None => {}
            }
            simplify::run(&mut module);
            if let Some(need) = host_only(&module) {
                bail!(Compile, "{name} {need}, which is not possible on a GPU");
            }
            for function in &module.functions {
                has_fast |= function.has_fast_values();
                has_exact |= visit::any(&function.body, &mut |stmt| {
                    matches!(stmt, Stmt::Let(value, expr)
                        if expr.may_be_fast(function.type_of(*value)) && !function.is_fast(*value))
                });
                can_fail |= failure::can_fail(&function.body);
            }
            failure::lower(&mut module);
            simplify::run(&mut module);
            verify(&module).map_err(Error::internal)?;
            Ok(module)
        };
        let (functions, module) = match &specialisation.body {
            Body::Map(body) => (Functions::Map(finish(&body.module, body.element)?), &body.module),
            Body::Reduce(body) => {
                let functions = ReduceFunctions {
                    identity: finish(&body.module, body.identity)?,
                    map: finish(&body.module, body.map)?,
                    combine: finish(&body.module, body.combine)?,
                    finish: finish(&body.module, body.finish)?,
                };
                (Functions::Reduce(functions.into()), &body.module)
            }
        };
        let program_number = can_fail.then(|| {
            let (mut sites, sources) = (module.sites.clone(), specialisation.sources.clone());
            sites.extend(is_recursive.then(recursion::too_deep));
            let function = specialisation.function.clone().zip(kernel.function().cloned());
            super::failure::register(Sites { sites, sources, function })
        });
        let is_fast = has_fast && !has_exact;
        Ok(Self { signature, functions, program_number, is_fast, loaded: Table::default() })
    }

    pub(super) fn program(&self, name: &str, layout: Layout) -> Result<Program> {
        let program = match &self.functions {
            Functions::Map(element) => emit::map(name, &self.signature, element, layout),
            Functions::Reduce(functions) => emit::reduce(name, &self.signature, functions, layout),
        };
        program.map_err(|error| match error {
            hotloop_emit::Error::HostCall(_) => Error::Compile(format!("{name}: {error}")).into(),
            _ => Error::internal(error),
        })
    }

    pub(super) fn ir(&self) -> String {
        match &self.functions {
            Functions::Map(element) => element.to_string(),
            Functions::Reduce(f) => {
                [&f.identity, &f.map, &f.combine, &f.finish].map(Module::to_string).concat()
            }
        }
    }
}

/// What a Python function does that only the host can, if anything.
fn host_only(module: &Module) -> Option<&'static str> {
    let mut found = None;
    visit::walk(&module.functions[0].body, &mut |stmt| {
        found = found.or(match stmt {
            Stmt::Call { callee, .. } => match callee {
                Callee::Function(_) => None,
                _ if callee.has(Effect::CountsReferences) => None,
                _ if callee.has(Effect::Allocates) => Some("allocates an array or a container"),
                Callee::Routine(Routine::ThreadState) => Some("draws random numbers"),
                Callee::Routine(Routine::CallPython) => Some("prints or calls Python"),
                _ => Some("calls a C function"),
            },
            Stmt::Let(_, Expr::Symbol(_)) => Some("reads a global array or calls the host"),
            Stmt::For(counted) if counted.schedule == Schedule::Parallel => {
                Some("has a prange loop")
            }
            _ => None,
        })
    });
    found
}

/// Adds a function that takes operands as `stored` has them, and calls `function` with what it
/// expects: a ufunc's casts, a scalar as an array, and nothing at all where the mask says so.
fn adapt(
    module: &mut Module,
    function: FunctionId,
    specialisation: &Specialisation,
    stored: &Signature,
) -> FunctionId {
    let (inner, seen) = (module.function(function), &specialisation.signature.operands);
    let mut b = Builder::new(format!("{}_on_device", inner.name));
    let mut arguments = Arguments::declare(&mut b, stored);
    let mask = specialisation.masked.then(|| arguments.operands.pop()).flatten();
    let is_result = |number: &usize| seen[*number].is_output && seen[*number].form == Form::Element;
    let outputs: Vec<_> = (0..seen.len()).filter(is_result).collect();
    if let Some(mask) = mask {
        let unchanged =
            outputs.iter().flat_map(|n| parts(&arguments.operands[*n])).copied().collect();
        let is_skipped = b.not(parts(&mask)[0]);
        b.when(is_skipped, |b| b.push(Stmt::Return(unchanged)));
    }
    let rule = |number: usize| specialisation.storage[number].rule;
    for (number, (argument, seen)) in arguments.operands.iter_mut().zip(seen).enumerate() {
        if let Argument::Element(parts) = argument {
            let parts =
                cast(&mut b, parts, [stored.operands[number].dtype, seen.dtype], rule(number));
            *argument = match seen.form {
                Form::Array { .. } => Argument::Array(spill(&mut b, &parts)),
                _ => Argument::Element(parts),
            };
        }
    }
    let mut values = arguments.flatten();
    for accumulator in &inner.parameters[values.len()..] {
        values.push(b.parameter(inner.type_of(*accumulator).scalar));
    }
    let mut results = b.call(Callee::Function(function), values, &inner.results);
    // Only maps have casts, so these results are the outputs.
    if outputs.iter().any(|number| seen[*number].dtype != stored.operands[*number].dtype) {
        for number in outputs {
            let parts: Vec<_> = results.drain(..seen[number].dtype.part_count()).collect();
            let dtypes = [seen[number].dtype, stored.operands[number].dtype];
            results.extend(cast(&mut b, &parts, dtypes, rule(number)));
        }
    }
    b.function.results = results.iter().map(|value| b.scalar_of(*value)).collect();
    b.push(Stmt::Return(results));
    module.add_function(b.finish())
}

fn parts(argument: &Argument) -> &[Value] {
    match argument {
        Argument::Element(parts) => parts,
        Argument::Array(_) => &[],
    }
}

/// A scalar as an array without axes.
fn spill(b: &mut Builder, parts: &[Value]) -> ArrayView {
    let data = b.slot(16);
    for (position, part) in (0..).zip(parts) {
        let address = b.offset_by(data, position * i64::from(b.scalar_of(*part).bytes()));
        b.store(address, *part);
    }
    ArrayView { data, shape: Vec::new(), strides: Vec::new() }
}
