//! The contract between a front end and the loops that the driver builds around its code.
//!
//! A front end describes one element of the work, as plain functions of scalars. It knows nothing
//! of broadcasting, layout, byte order, vectors, threads or devices.

use crate::{Builder, DType, Diagnostic, FunctionId, Module, Scalar, Value};

/// How a kernel's code sees an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// One element of a broadcast array.
    Element,
    /// A scalar argument: an element that is the same for the whole call.
    Uniform,
    /// A whole array (a `raw` parameter) or its core dimensions, aligned and in native byte
    /// order. `contiguous` promises C order without gaps.
    Array { ndim: u8, contiguous: bool },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    pub name: String,
    pub dtype: DType,
    pub form: Form,
    pub is_output: bool,
}

/// What a kernel's code is specialised for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// Inputs, then outputs.
    pub operands: Vec<Operand>,
    /// The length of [`Arguments::shape`]; zero for code that does not ask for the shape.
    pub ndim: u8,
}

/// An array operand. All but `data` are `i64`.
#[derive(Clone, Debug)]
pub struct ArrayView {
    /// The address of the element at index zero on every axis.
    pub data: Value,
    pub shape: Vec<Value>,
    /// In bytes, of any sign.
    pub strides: Vec<Value>,
}

#[derive(Clone, Debug)]
pub enum Argument {
    /// The parts of an element ([`DType::part`]). An output arrives with what its array holds.
    Element(Vec<Value>),
    Array(ArrayView),
}

/// The leading parameters of every element function. Positions and sizes are `i64`.
#[derive(Clone, Debug)]
pub struct Arguments {
    /// The element's position in C order; in a reduction, its output's.
    pub index: Value,
    /// The number of elements; in a reduction, of input elements.
    pub size: Value,
    /// In a reduction, the position in C order over the reduced axes.
    pub reduced_index: Value,
    /// In a reduction, the number of output elements.
    pub output_size: Value,
    /// The shape that `index` runs over.
    pub shape: Vec<Value>,
    pub operands: Vec<Argument>,
}

impl Arguments {
    /// Declares the leading parameters of an element function.
    pub fn declare(builder: &mut Builder, signature: &Signature) -> Self {
        Self::generate(signature, |scalar| builder.parameter(scalar))
    }

    /// Takes each value from `next`, in the order of [`Self::flatten`].
    pub fn generate(signature: &Signature, mut next: impl FnMut(Scalar) -> Value) -> Self {
        let [index, size, reduced_index, output_size] = [Scalar::I64; 4].map(&mut next);
        let mut many = |scalar, count: usize| (0..count).map(|_| next(scalar)).collect::<Vec<_>>();
        let shape = many(Scalar::I64, signature.ndim.into());
        let operands = signature.operands.iter().map(|operand| match operand.form {
            Form::Array { ndim, .. } => Argument::Array(ArrayView {
                data: many(Scalar::Ptr, 1)[0],
                shape: many(Scalar::I64, ndim.into()),
                strides: many(Scalar::I64, ndim.into()),
            }),
            _ => Argument::Element(many(operand.dtype.part(), operand.dtype.part_count())),
        });
        Self { index, size, reduced_index, output_size, shape, operands: operands.collect() }
    }

    /// The values in the order in which they are passed.
    pub fn flatten(&self) -> Vec<Value> {
        let mut values = vec![self.index, self.size, self.reduced_index, self.output_size];
        values.extend(&self.shape);
        for operand in &self.operands {
            match operand {
                Argument::Element(parts) => values.extend(parts),
                Argument::Array(array) => {
                    values.push(array.data);
                    values.extend(array.shape.iter().chain(&array.strides));
                }
            }
        }
        values
    }
}

/// The code of an elementwise kernel, a ufunc or a gufunc.
#[derive(Clone, Debug)]
pub struct MapBody {
    pub module: Module,
    /// Takes [`Arguments`] and returns the parts of each `Form::Element` output, in order.
    pub element: FunctionId,
    /// The positions of the `Form::Array` inputs that the code may write to, by casting away
    /// `const` or with an atomic. Their memory must be writable.
    pub written_inputs: Vec<usize>,
    /// What is valid in the source, and can hardly be meant.
    pub warnings: Vec<Diagnostic>,
}

/// The code of a reduction. Each function takes [`Arguments`] first. `Form::Element` inputs and
/// `reduced_index` mean something only in `map`; `Form::Element` outputs only in `finish`; `index`
/// only in those two.
#[derive(Clone, Debug)]
pub struct ReduceBody {
    pub module: Module,
    /// The scalars that hold a partial result.
    pub accumulator: Vec<Scalar>,
    /// Returns an accumulator.
    pub identity: FunctionId,
    /// Returns the accumulator for one input element.
    pub map: FunctionId,
    /// Also takes two accumulators, and returns one.
    pub combine: FunctionId,
    /// Also takes an accumulator, and returns the parts of each `Form::Element` output.
    pub finish: FunctionId,
    /// These two as in [`MapBody`].
    pub written_inputs: Vec<usize>,
    pub warnings: Vec<Diagnostic>,
}
