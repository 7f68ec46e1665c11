//! Keeps a new output from showing what its memory held before.
//!
//! | A new output | Gets its first value |
//! |---|---|
//! | One element | The code starts from a constant zero in place of a load, which costs nothing. |
//! | An array that the code provably fills before it reads it | It needs none. |
//! | Any other array, and any output under `where=` | The caller clears it. |
//!
//! An output that the code never writes is a mistake, and is refused.

use hotloop_ir::element::{Argument, Arguments, ArrayView, Signature};
use hotloop_ir::{
    BinaryOp, Builder, Callee, Expr, Function, FunctionId, Module, Stmt, Value, visit,
};
use hotloop_passes::coverage::{self, Coverage};
use hotloop_passes::pipeline;

use crate::Parameter;
use crate::describe::Dimension;

/// The element function that writes a kernel's outputs.
pub(crate) struct Writer<'a> {
    pub module: &'a mut Module,
    pub function: FunctionId,
    pub parameters: &'a [Parameter],
    pub signature: &'a Signature,
}

/// Sets of outputs, with a bit for each operand.
#[derive(Clone, Copy, Default)]
pub(crate) struct Gaps {
    pub never_written: u64,
    /// The arrays that may keep some of what they held, or have it read.
    pub unproven: u64,
}

impl Writer<'_> {
    /// Looks at the outputs that have a bit in `asked`.
    pub fn gaps(&self, asked: u64) -> Gaps {
        let (mut gaps, mut arrays) = (Gaps::default(), Vec::new());
        let (function, mut first_result) = (self.module.function(self.function), 0);
        for (number, seen) in self.operands().iter().enumerate() {
            let is_asked = asked >> number & 1 != 0;
            match seen {
                _ if !self.signature.operands[number].is_output => {}
                Argument::Array(_) => arrays.extend(is_asked.then_some(number)),
                Argument::Element(parts) => {
                    let is_unchanged = is_asked && always_returns(function, first_result, parts);
                    gaps.never_written |= u64::from(is_unchanged) << number;
                    first_result += parts.len();
                }
            }
        }
        if !arrays.is_empty() {
            for (number, coverage) in arrays.iter().zip(self.coverage(&arrays)) {
                gaps.never_written |= u64::from(coverage == Coverage::Nothing) << number;
                // Other elements may not yet have written their items of a `raw` array.
                let is_raw = self.parameters[*number].is_raw;
                let needed = if is_raw { Coverage::Whole } else { Coverage::WholeBeforeReads };
                gaps.unproven |= u64::from(coverage < needed) << number;
            }
        }
        gaps
    }

    /// Makes the code see zero in each element that has a bit in `new`.
    pub fn start_from_zero(&mut self, new: u64) {
        let operands = self.operands().into_iter().enumerate();
        let parts = operands.filter_map(|(number, seen)| match seen {
            Argument::Element(parts) if new >> number & 1 != 0 => Some(parts),
            _ => None,
        });
        let function = &mut self.module.functions[self.function.index()];
        for part in parts.flatten() {
            let unread = function.new_value(function.type_of(part));
            function
                .parameters
                .iter_mut()
                .filter(|own| **own == part)
                .for_each(|own| *own = unread);
            function.body.insert(0, Stmt::Let(part, Expr::Const(0)));
        }
    }

    /// The function's own parameters, by operand.
    fn operands(&self) -> Vec<Argument> {
        let (parameters, mut taken) = (&self.module.function(self.function).parameters, 0);
        let next = |_| {
            taken += 1;
            parameters[taken - 1]
        };
        Arguments::generate(self.signature, next).operands
    }

    /// Wraps the code in a function that returns the bytes of each array that one element must
    /// fill, and asks how much of them it writes.
    fn coverage(&self, arrays: &[usize]) -> Vec<Coverage> {
        let (mut module, mut b) = (self.module.clone(), Builder::new("coverage"));
        let mut arguments = Arguments::declare(&mut b, self.signature);
        self.share_lengths(&mut b, &mut arguments);
        let results = &module.function(self.function).results;
        b.call(Callee::Function(self.function), arguments.flatten(), results);
        let mut ends = Vec::new();
        for &number in arrays {
            let Argument::Array(ArrayView { data, shape, .. }) = &arguments.operands[number] else {
                continue;
            };
            let item = b.index(self.signature.operands[number].dtype.bytes() as i64);
            // A new `raw` output has one item for each element of the loop.
            let (skipped, bytes) = match self.parameters[number].is_raw {
                true => (b.mul(arguments.index, item), item),
                false => (b.index(0), shape.iter().fold(item, |bytes, own| b.mul(bytes, *own))),
            };
            let start = b.offset(*data, skipped);
            ends.extend([start, b.offset(start, bytes)]);
        }
        b.function.results = ends.iter().map(|end| b.scalar_of(*end)).collect();
        b.push(Stmt::Return(ends));
        let entry = module.add_function(b.finish());
        pipeline::set_entry(&mut module, entry);
        let found = coverage::of_entry(module);
        found.into_iter().chain(std::iter::repeat(Coverage::Unproven)).take(arrays.len()).collect()
    }

    /// Gives core dimensions that are equal in every call the same value, as the launch checks.
    fn share_lengths(&self, b: &mut Builder, arguments: &mut Arguments) {
        let mut named: Vec<(usize, Value)> = Vec::new();
        for (parameter, argument) in self.parameters.iter().zip(&mut arguments.operands) {
            let Argument::Array(view) = argument else { continue };
            for (dimension, extent) in parameter.core.iter().zip(&mut view.shape) {
                match (length(b, dimension, &named), dimension) {
                    (Some(known), _) => *extent = known,
                    (None, Dimension::Named(name)) => named.push((*name, *extent)),
                    (None, _) => {}
                }
            }
        }
    }
}

/// A core dimension's length, if the lengths of its names are known and it has no division.
fn length(b: &mut Builder, dimension: &Dimension, named: &[(usize, Value)]) -> Option<Value> {
    match dimension {
        Dimension::Named(name) => named.iter().find(|own| own.0 == *name).map(|own| own.1),
        Dimension::Constant(length) => Some(b.index(*length)),
        Dimension::Operation(operator, operands) => {
            let operation = match *operator {
                "+" => BinaryOp::Add,
                "-" => BinaryOp::Sub,
                "*" => BinaryOp::Mul,
                _ => return None,
            };
            let (left, right) = (length(b, &operands[0], named)?, length(b, &operands[1], named)?);
            Some(b.binary(operation, left, right))
        }
    }
}

/// Whether `function` returns at all, and then always with `values` among its results from `first` on.
fn always_returns(function: &Function, first: usize, values: &[Value]) -> bool {
    let mut answers = Vec::new();
    visit::walk(&function.body, &mut |stmt| {
        if let Stmt::Return(results) = stmt {
            answers.push(results[first..].starts_with(values));
        }
    });
    !answers.is_empty() && !answers.contains(&false)
}
