//! Python functions as the code of ufuncs and generalised ufuncs.
//!
//! | Module | Job |
//! |---|---|
//! | `element` | Wraps a compiled function as the element functions of a map or a reduction. |
//! | `effects` | Finds what keeps elements from running side by side. |
//! | `float_errors` | Makes the function report overflow, division by zero and the like. |
//! | `regrouping` | Proves that a reduction may use a tree. |

mod effects;
mod element;
mod float_errors;
mod regrouping;

use std::sync::Arc;

use hotloop_ir::element::{Form, Signature};
use hotloop_ir::{DType, DTypeKind};
use hotloop_rt::fork::OnceCell;

pub(crate) use effects::Effects;
pub use float_errors::report_float_errors;
pub use regrouping::Regrouping;

use crate::Result;
use crate::element::Body;
use crate::error::bail;
use crate::function::{self, ArrayType, Compiled, Element, Layout, Type};
use crate::table::Table;
use crate::typed_loop::TypedLoop;

/// Compiles the function for some argument types, and converts its result if a type is given. It
/// is called on the thread of a launch, before the caller has been told that the launch is long.
pub type Compile = Box<dyn Fn(&[Type], Option<&Type>) -> Result<Compiled> + Send + Sync>;

/// Gives the loops that a function without signatures has so far, in their order: those that it has
/// been given, and those that any caller has had compiled. It is called as [`Compile`] is.
pub type EarlierLoops = Box<dyn Fn() -> Result<Vec<function::Signature>> + Send + Sync>;

/// A function as `vectorize` or `guvectorize` was given it.
pub struct UfuncText<'a> {
    /// The names of the function's parameters.
    pub parameters: &'a [String],
    /// For a generalised ufunc, its core dimensions, as in `(m,n),(n)->(m)`.
    pub layout: Option<&'a str>,
    pub signatures: Vec<function::Signature>,
    /// The function's file and line, for messages.
    pub location: &'a str,
    pub is_parallel: bool,
    pub earlier_loops: EarlierLoops,
}

/// A function under `vectorize` or `guvectorize`, and the IR that has been made of it.
pub(crate) struct PythonUfunc {
    name: String,
    /// Its file and line.
    pub location: String,
    compile: Compile,
    signatures: OnceCell<Vec<function::Signature>>,
    /// Until there are signatures, a call takes one of these or else compiles for its own types.
    pub earlier_loops: EarlierLoops,
    /// Whether outputs are arguments of the function, and not its result.
    pub is_generalised: bool,
    /// Whether the user has said that elements may run on several threads, whatever they do.
    pub is_parallel: bool,
    loops: OnceCell<Vec<TypedLoop>>,
    compiled: Table<Variant>,
}

/// The function for one list of argument types.
struct Variant {
    parameters: Vec<Type>,
    compiled: Arc<Compiled>,
}

/// The dtype of a number, or of the elements of an array of numbers.
pub(crate) fn dtype_of(ty: &Type) -> Option<DType> {
    match ty {
        Type::Number(dtype) | Type::Array(ArrayType { element: Element::Number(dtype), .. }) => {
            Some(*dtype)
        }
        _ => None,
    }
}

/// The 16-bit float that all the floats among `types` are, if there is one.
fn only_short_float(types: &[Type]) -> Option<DType> {
    let mut floats =
        types.iter().filter_map(dtype_of).filter(|dtype| dtype.kind() >= DTypeKind::Float);
    floats
        .next()
        .filter(|first| first.short_float().is_some() && floats.all(|other| other == *first))
}

fn numbers(dtypes: &[DType]) -> Vec<Type> {
    dtypes.iter().copied().map(Type::Number).collect()
}

impl PythonUfunc {
    pub fn new(name: &str, text: UfuncText, compile: Compile) -> Self {
        let function = Self {
            name: name.into(),
            location: text.location.into(),
            compile,
            signatures: OnceCell::new(),
            earlier_loops: text.earlier_loops,
            is_generalised: text.layout.is_some(),
            is_parallel: text.is_parallel,
            loops: OnceCell::new(),
            compiled: Table::default(),
        };
        function.declare(text.signatures);
        function
    }

    /// Limits later calls to these signatures, unless it has some already.
    pub fn declare(&self, signatures: Vec<function::Signature>) {
        if !signatures.is_empty() {
            self.signatures.get_or_init(|| signatures);
        }
    }

    pub fn to_loop(
        &self,
        signature: &function::Signature,
        input_count: usize,
    ) -> Result<TypedLoop> {
        let mut inputs: Vec<_> = signature.parameters.iter().filter_map(dtype_of).collect();
        let outputs = match signature.result.as_ref().and_then(dtype_of) {
            _ if self.is_generalised => inputs.split_off(input_count),
            Some(dtype) => vec![dtype],
            None => vec![self.result(&inputs)?],
        };
        Ok(TypedLoop { inputs, outputs })
    }

    fn signature(&self, chosen: usize) -> Option<&function::Signature> {
        self.signatures.get()?.get(chosen)
    }

    fn compiled(&self, parameters: &[Type], result: Option<DType>) -> Result<&Arc<Compiled>> {
        let code = |ty: &Type| {
            let dtype = dtype_of(ty).map_or(u8::MAX, |dtype| dtype as u8);
            u32::from_le_bytes(match ty {
                Type::Array(own) => {
                    [dtype, 1 + own.ndim as u8, own.layout as u8, own.writable.into()]
                }
                _ => [dtype, 0, 0, 0],
            })
        };
        let result = result.map(Type::Number);
        let key: Vec<_> = parameters.iter().chain(&result).map(code).collect();
        let variant = self.compiled.find_or(&key, || {
            let mut compiled = (self.compile)(parameters, result.as_ref())?;
            // An optional result is an error. Compiling again with the inner type as the result
            // makes the message point at the path that returns `None`.
            if let (Type::Optional(inner), false) = (&compiled.result, self.is_generalised) {
                compiled = (self.compile)(parameters, Some(inner))?;
            }
            let is_integer =
                matches!(compiled.result, Type::IntEnum(_)) || compiled.result.is_either_sign();
            if is_integer && !self.is_generalised {
                compiled = (self.compile)(parameters, Some(&Type::INT))?;
            }
            // A 16-bit float is computed as `float32`, and comes back in its own type as in NumPy.
            if let (None, Type::Number(DType::Float32), Some(short)) =
                (&result, &compiled.result, only_short_float(parameters))
            {
                compiled = (self.compile)(parameters, Some(&Type::Number(short)))?;
            }
            match (&compiled.result, self.is_generalised) {
                (Type::Number(_), false) | (Type::None, true) => {}
                (time @ Type::Time(_), false) if result.is_none() => bail!(
                    Compile,
                    "{} makes a {time} of numbers; give vectorize a signature that says so",
                    self.name
                ),
                (other, false) => bail!(
                    Compile,
                    "{} returns {other}, but vectorize needs a number; for more, use guvectorize",
                    self.name
                ),
                (other, true) => bail!(
                    Compile,
                    "{} returns {other}, but under guvectorize it must return nothing; \
                     assign to an output instead, as in out[0] = ...",
                    self.name
                ),
            }
            Ok(Variant { parameters: parameters.into(), compiled: Arc::new(compiled) })
        })?;
        Ok(&variant.compiled)
    }

    /// What the function gives for these numbers.
    pub fn result(&self, inputs: &[DType]) -> Result<DType> {
        let result = &self.compiled(&numbers(inputs), None)?.result;
        dtype_of(result).ok_or_else(|| crate::Error::internal("a ufunc without a result"))
    }

    /// The loops of the signatures. Only one that names no result has to be compiled for this.
    pub fn loops(&self, input_count: usize) -> Result<&[TypedLoop]> {
        if let Some(loops) = self.loops.get() {
            return Ok(loops);
        }
        let Some(signatures) = self.signatures.get() else { return Ok(&[]) };
        let loops = signatures.iter().map(|it| self.to_loop(it, input_count));
        let loops = loops.collect::<Result<_>>()?;
        Ok(self.loops.get_or_init(|| loops))
    }

    /// The dtypes of each loop: those declared, or else those that it has so far.
    pub fn known_loops(&self, input_count: usize) -> Result<Vec<Vec<DType>>> {
        let dtypes = |own: &TypedLoop| [&own.inputs[..], &own.outputs].concat();
        match self.loops(input_count)? {
            [] => (self.earlier_loops)()?
                .iter()
                .map(|it| Ok(dtypes(&self.to_loop(it, input_count)?)))
                .collect(),
            declared => Ok(declared.iter().map(dtypes).collect()),
        }
    }

    /// Whether a loop's signature asks for an array in C order.
    pub fn needs_contiguous(&self, chosen: usize, operand: usize) -> bool {
        let declared = self.signature(chosen).and_then(|own| own.parameters.get(operand));
        matches!(declared, Some(Type::Array(array)) if array.layout == Layout::C)
    }

    /// The code of the `chosen` loop.
    pub fn map(
        &self,
        chosen: usize,
        signature: &Signature,
    ) -> Result<(Body, Effects, Arc<Compiled>)> {
        let declared = self.signature(chosen);
        let parameter = |(number, operand): (usize, &hotloop_ir::element::Operand)| {
            let (ndim, contiguous) = match operand.form {
                Form::Array { ndim, contiguous } => (usize::from(ndim), contiguous),
                _ => return Type::Number(operand.dtype),
            };
            let (ndim, writable) = match declared.map(|own| &own.parameters[number]) {
                Some(Type::Array(array)) => (array.ndim, array.writable),
                Some(scalar) => return scalar.clone(),
                None => (ndim.max(1), true),
            };
            // Knowing the layout lets the function's own loops run in lanes.
            let layout = if contiguous { Layout::C } else { Layout::Any };
            Type::Array(ArrayType {
                element: Element::Number(operand.dtype),
                ndim,
                layout,
                writable,
                exporter: crate::function::Exporter::NumPy,
            })
        };
        let mut parameters: Vec<_> = signature.operands.iter().enumerate().map(parameter).collect();
        let result = if self.is_generalised { None } else { parameters.pop() };
        let compiled = self.for_result(&parameters, result.as_ref().and_then(dtype_of))?;
        let (body, effects) = element::map(compiled, &parameters, signature);
        Ok((Body::Map(body), effects, compiled.clone()))
    }

    /// The code of a reduction that combines its items with this function.
    pub fn tree(&self, signature: &Signature) -> Result<(Body, Effects, Arc<Compiled>)> {
        let dtype = signature.operands[0].dtype;
        let compiled = self.for_result(&numbers(&[dtype; 2]), Some(dtype))?;
        let (body, effects) = element::tree(compiled, dtype, signature);
        Ok((Body::Reduce(body), effects, compiled.clone()))
    }

    /// Whether a tree of calls in this dtype is known to give the fold from the left.
    pub fn regrouping(&self, dtype: DType) -> Result<Regrouping> {
        Ok(Regrouping::of(self.for_result(&numbers(&[dtype; 2]), Some(dtype))?, dtype))
    }

    /// The code for these parameters and this result. A variant that was compiled only to infer its
    /// result type is reused if that type is the one wanted.
    fn for_result(&self, parameters: &[Type], result: Option<DType>) -> Result<&Arc<Compiled>> {
        let fits = |known: &&Arc<Variant>| {
            known.parameters == parameters && dtype_of(&known.compiled.result) == result
        };
        match self.compiled.values().find(fits) {
            Some(known) => Ok(&known.compiled),
            None => self.compiled(parameters, result),
        }
    }
}
