//! Describes the kernel of a Python function, from its layout and its signatures.

use std::sync::Arc;

use hotloop_ir::DType;

use super::{Code, Description, Dimension, Kind, Parameter};
use crate::error::bail;
use crate::function::{Signature, Type};
use crate::ufunc::{Compile, PythonUfunc, Regrouping, UfuncText, dtype_of};
use crate::{Error, Result};

impl Description {
    pub fn is_python_ufunc(&self) -> bool {
        matches!(self.code, Code::Function(_))
    }

    pub fn from_function(name: &str, text: UfuncText, compile: Compile) -> Result<Self> {
        let mut dimension_names = Vec::new();
        let mut parameters: Vec<_> =
            text.parameters.iter().map(|own| Parameter::new(own, false)).collect();
        match text.layout {
            Some(layout) => lay_out(name, layout, &mut parameters, &mut dimension_names)?,
            None if parameters.is_empty() => bail!(Type, "{name}: a ufunc needs a parameter"),
            None => {}
        }
        for signature in &text.signatures {
            check(name, signature, &mut parameters, text.layout.is_some())?;
        }
        if text.layout.is_none() {
            parameters.push(Parameter::new("out", true));
        }
        let code = Code::Function(Arc::new(PythonUfunc::new(name, text, compile)));
        Ok(Self { dimension_names, ..Self::of(name, Kind::Ufunc, parameters, code)? })
    }

    /// The dtypes of each loop of a Python function: those declared, or else those compiled so far.
    pub fn function_loops(&self) -> Result<Vec<Vec<DType>>> {
        self.function().map_or(Ok(Vec::new()), |function| function.known_loops(self.input_count))
    }

    /// Gives signatures to a function of numbers that was described without any.
    pub fn declare(&self, signatures: Vec<Signature>) -> Result<()> {
        let Some(function) = self.function() else { return Err(Error::internal("no function")) };
        let mut inputs = self.parameters[..self.input_count].to_vec();
        for signature in &signatures {
            check(&self.name, signature, &mut inputs, false)?;
        }
        function.declare(signatures);
        Ok(())
    }

    /// Checks a signature that is to be a further loop of such a function.
    pub fn check_loop(&self, signature: &Signature) -> Result<()> {
        check(&self.name, signature, &mut self.parameters[..self.input_count].to_vec(), false)
    }

    /// Whether [`Self::tree`] is known to give the fold from the left, in this dtype.
    pub fn regrouping(&self, dtype: DType) -> Result<Regrouping> {
        self.function().map_or(Ok(Regrouping::Unproved), |function| function.regrouping(dtype))
    }

    /// The reduction that folds with this function of two numbers, in a tree. It takes the items,
    /// which of them count, a first item of the dtype to fold in, and whether that one counts.
    pub fn tree(&self) -> Result<Self> {
        let Some(function) = self.function() else { return Err(Error::internal("no function")) };
        let parameters = ["array", "where", "initial", "has_initial", "out"];
        let parameters = parameters.map(|name| Parameter::new(name, name == "out")).into();
        Self::of(&self.name, Kind::Reduction, parameters, Code::Tree(function.clone()))
    }
}

/// Gives the parameters the core dimensions of `layout`, and marks the outputs.
fn lay_out(
    name: &str,
    layout: &str,
    parameters: &mut [Parameter],
    names: &mut Vec<String>,
) -> Result<()> {
    let text: String = layout.split_whitespace().collect();
    let (inputs, outputs) = text.split_once("->").unwrap_or((&text, ""));
    let mut side = |text: &str| -> Option<Vec<Vec<Dimension>>> {
        if text.is_empty() {
            return Some(Vec::new());
        }
        let each = text.strip_prefix('(')?.strip_suffix(')')?.split("),(");
        let dimensions = |core: &str| {
            core.split_terminator(',').map(|own| Dimension::parse(own, names)).collect()
        };
        each.map(dimensions).collect()
    };
    let Some((inputs, outputs)) =
        side(inputs).filter(|inputs| !inputs.is_empty()).zip(side(outputs))
    else {
        bail!(
            Value,
            "{name}: bad layout {layout:?}; write the core dimensions of each input and output, as in \"(m,n),(n),()->(m)\""
        );
    };
    let (input_count, count) = (inputs.len(), inputs.len() + outputs.len());
    if count != parameters.len() {
        bail!(
            Type,
            "{name} has {} parameters, but the layout {layout:?} has {count}; outputs are parameters too",
            parameters.len()
        );
    }
    for (number, (parameter, core)) in
        parameters.iter_mut().zip(inputs.into_iter().chain(outputs)).enumerate()
    {
        parameter.is_output = number >= input_count;
        parameter.is_view = parameter.is_output;
        parameter.core = core;
    }
    Ok(())
}

/// Checks that a signature fits the parameters, and marks the scalars that it declares as arrays.
fn check(
    name: &str,
    signature: &Signature,
    parameters: &mut [Parameter],
    is_generalised: bool,
) -> Result<()> {
    let (count, given) = (parameters.len(), signature.parameters.len());
    if count != given {
        bail!(Type, "{name} has {count} parameters, but a signature has {given}");
    }
    match (&signature.result, is_generalised) {
        (None, _) | (Some(Type::None), true) | (Some(Type::Number(_)), false) => {}
        (Some(ty), true) => {
            bail!(Type, "{name}: a gufunc must have the return type void, not {ty}")
        }
        (Some(ty), false) => bail!(Type, "{name}: a ufunc must return a number, not {ty}"),
    }
    for (parameter, ty) in parameters.iter_mut().zip(&signature.parameters) {
        let (this, core) = (&parameter.name, parameter.core.len());
        match ty {
            _ if dtype_of(ty).is_none() => {
                bail!(Type, "{name}: '{this}' must hold numbers, not {ty}")
            }
            Type::Array(_) if !is_generalised => {
                bail!(
                    Type,
                    "{name}: vectorize passes '{this}' as a number, not {ty}; use guvectorize"
                )
            }
            Type::Array(array) if array.ndim == core || (array.ndim, core) == (1, 0) => {
                parameter.is_view = true
            }
            Type::Number(dtype) if parameter.is_output && core == 0 => {
                bail!(
                    Type,
                    "{name}: the output '{this}' must be declared as {dtype}[:], and set with {this}[0] = ..."
                )
            }
            Type::Number(_) if core == 0 => {}
            _ => bail!(
                Type,
                "{name}: the layout gives '{this}' {core} core dimensions, but a signature makes it {ty}"
            ),
        }
    }
    Ok(())
}
