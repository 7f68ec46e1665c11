//! Splits a reduction into kernels that run on the chunks of an array, possibly on other machines.
//!
//! Partial results travel as one array for each part of the accumulator. Every phase takes the
//! reduction's own inputs, then [`POSITION`], and then the partial results if it reads any. Only
//! the first phase looks at inputs that are broadcast, so the others may be given any number there.

use std::sync::Arc;

use hotloop_ir::element::{Argument, Arguments, Form, MapBody, ReduceBody, Signature};
use hotloop_ir::{Builder, Callee, DType, FunctionId, Scalar, Stmt, Value};

use super::{Code, Kernel, Kind, Parameter};
use crate::error::bail;
use crate::specialise::{Body, Specialisation};
use crate::{Error, Options, Result};

/// What the code would have been told about the whole array, as in [`Arguments`].
const POSITION: [&str; 4] = ["_index", "_size", "_reduced_index", "_output_size"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Reduces inputs to partial results.
    Start,
    /// Reduces partial results to fewer.
    Merge,
    /// Maps each partial result to the outputs.
    Finish,
}

/// The dtype of each part of a reduction's partial results.
pub(crate) fn partial_dtypes(body: &ReduceBody) -> Option<Vec<DType>> {
    let dtype = |part: &Scalar| DType::ALL.iter().copied().find(|dtype| dtype.part() == *part);
    body.accumulator.iter().map(dtype).collect()
}

impl Kernel {
    /// One phase of this reduction, for arguments of these types and the same `raw` arrays.
    pub fn phase(&self, arguments: &[crate::Argument], phase: Phase) -> Result<Self> {
        let whole = self.specialisation(arguments, &Options::NONE, 0)?;
        let (inputs, outputs) = self.parameters.split_at(self.input_count);
        let Body::Reduce(body) = &whole.body else { return Err(Error::internal("no reduction")) };
        let Some(parts) = partial_dtypes(body).filter(|parts| !parts.is_empty()) else {
            bail!(Type, "{}: its reduce_type cannot be sent from one chunk to another", self.name);
        };
        if outputs.iter().any(Parameter::is_array) {
            bail!(Type, "{}: a reduction over chunks cannot have a raw output", self.name);
        }
        let typed = inputs.iter().chain(outputs).zip(&whole.signature.operands);
        let mut parameters: Vec<_> = typed.map(|(own, seen)| own.with_dtype(seen.dtype)).collect();
        let outputs = parameters.split_off(inputs.len());
        parameters
            .extend(POSITION.map(|name| Parameter::new(name, false).with_dtype(DType::Int64)));
        let partials = |is_output| {
            parts.iter().map(move |dtype| Parameter::new("_partial", is_output).with_dtype(*dtype))
        };
        parameters.extend(partials(false).filter(|_| phase != Phase::Start));
        let kind = if phase == Phase::Finish {
            parameters.extend(outputs);
            Kind::Elementwise
        } else {
            parameters.extend(partials(true));
            Kind::Reduction
        };
        let kernel = Self::of(&self.name, kind, parameters, Code::Phase(whole.clone(), phase))?;
        Ok(Self { fast_math: self.fast_math, ..kernel })
    }
}

/// The code of a phase, for its own `signature`.
pub(crate) fn lower(
    whole: &Arc<Specialisation>,
    phase: Phase,
    signature: &Signature,
) -> Result<Body> {
    let Body::Reduce(inner) = &whole.body else { return Err(Error::internal("no reduction")) };
    let (mut module, accumulator) = (inner.module.clone(), inner.accumulator.clone());
    let inputs = whole.signature.operands.iter().filter(|operand| !operand.is_output).count();
    // Adds a function that takes `accumulators`, and returns what `finish` makes of the arguments
    // for the reduction's own functions, of the partial results among the operands, and of those.
    type Finish<'f> = &'f dyn Fn(&mut Builder, Vec<Value>, Vec<Value>, Vec<Value>) -> Vec<Value>;
    let mut add = |accumulators: usize, finish: Finish| {
        let mut b = Builder::new("phase");
        let mut operands = Arguments::declare(&mut b, signature).operands;
        let passed = accumulator.repeat(accumulators).into_iter().map(|part| b.parameter(part));
        let passed = passed.collect();
        let mut rest = operands.split_off(inputs).into_iter();
        let mut scalars = |count| -> Vec<Value> {
            let parts =
                |argument| if let Argument::Element(parts) = argument { parts } else { Vec::new() };
            rest.by_ref().take(count).flat_map(parts).collect()
        };
        let position = scalars(POSITION.len());
        let partials = scalars(if phase == Phase::Start { 0 } else { accumulator.len() });
        for output in whole.signature.operands[inputs..].iter() {
            debug_assert_eq!(output.form, Form::Element);
            let zero = b.constant(output.dtype.part(), 0);
            operands.push(Argument::Element(vec![zero; output.dtype.part_count()]));
        }
        let [index, size, reduced_index, output_size] = [0, 1, 2, 3].map(|at| position[at]);
        let seen =
            Arguments { index, size, reduced_index, output_size, shape: Vec::new(), operands };
        let results = finish(&mut b, seen.flatten(), partials, passed);
        b.function.results = results.iter().map(|value| b.scalar_of(*value)).collect();
        b.push(Stmt::Return(results));
        module.add_function(b.finish())
    };
    let call = |b: &mut Builder, function: FunctionId, seen: Vec<Value>, extra: Vec<Value>| {
        let results = &inner.module.function(function).results;
        b.call(Callee::Function(function), [seen, extra].concat(), results)
    };
    let written_inputs = inner.written_inputs.clone();
    if phase == Phase::Finish {
        let element = add(0, &|b, seen, partials, _| call(b, inner.finish, seen, partials));
        return Ok(Body::Map(MapBody { module, element, written_inputs }));
    }
    let identity = add(0, &|b, seen, _, none| call(b, inner.identity, seen, none));
    let map = add(0, &|b, seen, partials, none| match phase {
        Phase::Start => call(b, inner.map, seen, none),
        _ => partials,
    });
    let combine = add(2, &|b, seen, _, both| call(b, inner.combine, seen, both));
    let finish = add(1, &|_, _, _, total| total);
    Ok(Body::Reduce(ReduceBody {
        module,
        accumulator,
        identity,
        map,
        combine,
        finish,
        written_inputs,
    }))
}
