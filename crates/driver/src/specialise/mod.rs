//! A kernel's code for one combination of argument types, before layouts are known.

mod outputs;

use std::sync::Arc;

use arrayvec::ArrayVec;
use hotloop_ir::element::{Form, MapBody, Operand, ReduceBody, Signature};
use hotloop_ir::{DType, Diagnostic, FunctionId, Sources, verify};
use hotloop_lower::FloatToInteger;
use hotloop_passes::cost::{self, Cost};
use hotloop_passes::{failure, simplify};
use hotloop_snippet::MapSnippet;

use self::outputs::Writer;
use crate::describe::Code;
use crate::element::{Body, Storage, no_identity};
use crate::error::bail;
use crate::function::Compiled;
use crate::resolve::resolve;
use crate::ufunc::Effects;
use crate::{Argument, Description, Error, MAX_OPERANDS, Options, Order, Parameter, Result, View};

/// Calls with equal keys share a specialisation.
pub(crate) type Key = ArrayVec<u32, { MAX_OPERANDS + 3 }>;

pub(crate) struct Specialisation {
    pub signature: Signature,
    /// One for each argument, a mask or offsets included.
    pub storage: Vec<Storage>,
    pub masked: bool,
    pub order: Order,
    pub body: Body,
    pub sources: Sources,
    /// The Python function that the body calls, if it does, and its side effects.
    pub function: Option<Arc<Compiled>>,
    pub effects: Effects,
    /// Whether the code reads `Arguments::index`, and `Arguments::reduced_index`.
    pub uses_index: [bool; 2],
    /// Whether it reads the number of elements.
    pub uses_size: bool,
    pub can_fail: bool,
    /// A bit for each output that must be cleared when it is allocated.
    zeroed_outputs: u64,
    /// For one element.
    pub cost: Cost,
}

impl Specialisation {
    /// Whether this output must be cleared when it is allocated.
    #[inline]
    pub fn zeroes(&self, operand: usize) -> bool {
        self.zeroed_outputs >> operand & 1 != 0
    }
}

/// The call that a specialisation is made for.
#[derive(Clone, Copy)]
pub(crate) struct Specialiser<'a> {
    pub kernel: &'a Description,
    pub arguments: &'a [Argument<'a>],
    pub options: &'a Options<'a>,
    /// That of the shape that the code sees.
    pub ndim: usize,
}

impl Specialiser<'_> {
    #[inline]
    pub fn write_key(&self, key: &mut Key) {
        let Self { arguments, options, ndim, .. } = *self;
        let dtype = options.dtype.map_or(0, |dtype| dtype as u8 + 1);
        let modes =
            options.order as u8 * 4 + u8::from(options.keeps_arrays) * 2 + u8::from(options.masked);
        key.push(u32::from_le_bytes([dtype, options.casting as u8, modes, ndim as u8]));
        for (operand, argument) in arguments.iter().enumerate() {
            key.push(u32::from_le_bytes(match argument {
                Argument::Array(view) => {
                    let (ndim, contiguous) =
                        match self.kernel.has_arrays.then(|| self.form(operand, argument)) {
                            Some(Form::Array { ndim, contiguous }) => (ndim, contiguous),
                            _ => (0, false),
                        };
                    [view.dtype as u8, view.flags.swapped.into(), ndim, contiguous.into()]
                }
                Argument::Number(number) => [number.dtype as u8, 2 + number.origin as u8, 0, 0],
                Argument::Absent => [u8::MAX; 4],
            }));
        }
    }

    fn form(&self, operand: usize, argument: &Argument) -> Form {
        let Some(parameter) =
            self.kernel.parameters.get(operand).filter(|parameter| parameter.is_array())
        else {
            return if matches!(argument, Argument::Number(_)) {
                Form::Uniform
            } else {
                Form::Element
            };
        };
        let (ndim, contiguous) = match argument {
            Argument::Array(view) if parameter.is_raw => (view.shape.len(), view.flags.contiguous),
            Argument::Array(view) => (parameter.core.len(), is_dense(view, parameter.core.len())),
            Argument::Number(_) => (0, true),
            Argument::Absent => (parameter.core.len().max(parameter.is_raw.into()), true),
        };
        Form::Array { ndim: ndim as u8, contiguous }
    }

    pub fn specialise(&self) -> Result<Specialisation> {
        let Self { arguments, options, ndim, .. } = *self;
        let resolution = resolve(self.kernel, arguments, options)?;
        let operands = self.kernel.parameters.iter().zip(&resolution.dtypes).enumerate().map(
            |(operand, (parameter, dtype))| {
                let mut form = self.form(operand, &arguments[operand]);
                // The launch copies such an array, in C order, if it has to.
                if let (Form::Array { contiguous, .. }, Some(function)) =
                    (&mut form, self.kernel.function())
                {
                    *contiguous |= function.needs_contiguous(resolution.snippet, operand)
                        || arguments[operand].view().is_some_and(|view| view.dtype != *dtype);
                }
                Operand {
                    name: parameter.name.clone(),
                    dtype: *dtype,
                    form,
                    is_output: parameter.is_output,
                }
            },
        );
        let signature = Signature { operands: operands.collect(), ndim: ndim as u8 };
        // NumPy casts the operands of Numba's ufuncs, and the GPU those of CuPy's.
        let rule = self.kernel.function().map_or(FloatToInteger::Cuda, |_| FloatToInteger::Llvm);
        let mut storage = Vec::new();
        for (operand, argument) in arguments.iter().enumerate() {
            let is_mask = options.masked && operand == self.kernel.parameters.len();
            let extra = if is_mask { DType::Bool } else { DType::Int64 };
            let is_array = self.kernel.parameters.get(operand).is_some_and(|own| own.is_array());
            storage.push(
                match (argument.view().filter(|_| !is_array), resolution.dtypes.get(operand)) {
                    (None, Some(dtype)) => Storage::native(*dtype),
                    (Some(view), wanted) if wanted.is_some() || view.dtype == extra => {
                        Storage { dtype: view.dtype, swapped: view.flags.swapped, rule }
                    }
                    _ => bail!(Type, "{}: 'where' must be an array of {extra}", self.kernel.name),
                },
            );
        }
        let (mut function, mut effects) = (None, Effects::default());
        let mut of_function = |(body, own, compiled): (Body, Effects, Arc<Compiled>)| {
            let sources = compiled.sources.clone();
            (function, effects) = (Some(compiled), own);
            (Ok(body), sources)
        };
        let typedefs = &resolution.typedefs;
        let (body, sources) = match &self.kernel.code {
            Code::Map(_) | Code::Loops(..) => {
                let snippet = &self.kernel.code.map_snippets()[resolution.snippet];
                (snippet.lower(&signature, typedefs).map(Body::Map), snippet.sources.clone())
            }
            Code::Reduce(snippet) => {
                (snippet.lower(&signature, typedefs).map(Body::Reduce), snippet.sources.clone())
            }
            Code::Function(own) => of_function(own.map(resolution.snippet, &signature)?),
            Code::Tree(own) => of_function(own.tree(&signature)?),
            Code::Phase(phase) => (Ok(phase.lower(&signature)), phase.sources.clone()),
        };
        let mut body = body.map_err(|diagnostic| Error::Compile(diagnostic.render(&sources)))?;
        let (module, per_element) = body.parts();
        verify(module).map_err(Error::internal)?;
        simplify::run(module);
        let (parameters, last) = (&self.kernel.parameters[..], per_element[per_element.len() - 1]);
        let writer = Writer { module, function: last, parameters, signature: &signature };
        let zeroed_outputs = self.prepare_outputs(writer, &sources)?;
        let reads = |parameter: usize, id: &FunctionId| {
            module.function(*id).reads(module.function(*id).parameters[parameter])
        };
        let costs = per_element.iter().take(2).map(|id| cost::of_block(&module.function(*id).body));
        let cost = costs.fold(Cost::default(), |a, b| Cost {
            operations: a.operations + b.operations,
            is_open_ended: a.is_open_ended || b.is_open_ended,
        });
        let [index, uses_size, reduced_index] =
            [0, 1, 2].map(|parameter| per_element.iter().any(|id| reads(parameter, id)));
        let can_fail = module.functions.iter().any(|function| failure::can_fail(&function.body));
        let (Body::Map(MapBody { warnings, .. }) | Body::Reduce(ReduceBody { warnings, .. })) =
            &body;
        warnings.iter().for_each(|warning| hotloop_rt::warnings::push(warning.render(&sources)));
        let body = match body {
            Body::Reduce(own) if !self.kernel.has_identity => {
                Body::Reduce(no_identity::with_flag(own, &signature))
            }
            other => other,
        };
        Ok(Specialisation {
            uses_index: [index, reduced_index],
            uses_size,
            can_fail,
            zeroed_outputs,
            cost,
            signature,
            storage,
            masked: options.masked,
            order: options.order,
            body,
            sources,
            function,
            effects,
        })
    }

    /// Refuses an output that the code never writes, and returns those that must be cleared.
    fn prepare_outputs(&self, mut writer: Writer, sources: &Sources) -> Result<u64> {
        let absent =
            self.arguments.iter().enumerate().filter(|own| matches!(own.1, Argument::Absent));
        let new = absent.fold(0u64, |all, (operand, _)| all | 1 << operand);
        // A snippet may be given an output that it only reads, so only new outputs must be written.
        // A Python function must write all of its outputs.
        let gaps = writer.gaps(if self.kernel.function().is_some() { u64::MAX } else { new });
        if gaps.never_written != 0 {
            let output = &self.kernel.parameters[gaps.never_written.trailing_zeros() as usize];
            return Err(Error::Compile(self.never_written(output).render(sources)).into());
        }
        writer.start_from_zero(new);
        Ok(if self.options.masked { new } else { new & gaps.unproven })
    }

    fn never_written(&self, output: &Parameter) -> Diagnostic {
        let (name, this) = (&self.kernel.name, &output.name);
        let message = format!("{name} never writes its output `{this}`");
        let span = match &self.kernel.code {
            Code::Function(function) => {
                return Diagnostic::new(format!("{}: {message}", function.location), None).with_help(format!(
                    "`{this} = ...` only rebinds the name; write `{this}[0] = ...` or `{this}[:] = ...`"
                ));
            }
            Code::Reduce(snippet) => Some(snippet.post_map_start()),
            code => code.map_snippets().first().map(MapSnippet::start),
        };
        let item = if output.is_array() { "[k]" } else { "" };
        Diagnostic::new(message, span)
            .with_help(format!("assign to it, as in `{this}{item} = ...`"))
    }
}

/// Whether the last `core` axes of an array lie in C order without gaps.
pub(crate) fn is_dense(view: &View, core: usize) -> bool {
    let mut axes = view.shape.iter().zip(view.strides).rev().take(core);
    let dense = |size: usize, (extent, stride): (&usize, &isize)| {
        (*extent == 1 || *stride == size as isize).then_some(size * extent)
    };
    view.flags.contiguous || axes.try_fold(view.dtype.bytes(), dense).is_some()
}
