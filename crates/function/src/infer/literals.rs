//! Literal types: functions that are compiled for the value of an integer, a `bool` or a string.
//!
//! Numba compiles a callee anew for each constant that it is passed. Here a callee gets the value
//! only if it asks: by `literally`, or by passing its parameter to an overload that needs a literal.
//! The call is then inferred again with the constant. If the argument is itself a parameter, the
//! demand goes on to that function's callers, and in the end to the dispatcher.

use std::collections::BTreeMap;

use hotloop_ir::Diagnostic;
use hotloop_syntax::ast::NodeId;
use rustc_hash::FxHashMap;

use crate::infer::context::Context;
use crate::infer::error::{Error, Result, refuse};
use crate::infer::loader::Source;
use crate::infer::operations::calls::{Arguments, call_function, implementation_of};
use crate::infer::variants::Variants;
use crate::rules::is_integral;
use crate::typed::Operand;
use crate::{Constant, Handle, Static, Type};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// A caller that has a constant should pass it.
    Preferred,
    /// There is no code without it, so the dispatcher compiles for each value if need be.
    Required,
}

/// For each function, the positions of the parameters whose values it has asked for.
#[derive(Default)]
pub struct Demands(FxHashMap<NodeId, BTreeMap<usize, Demand>>);

impl Demands {
    pub fn of(&self, function: NodeId) -> BTreeMap<usize, Demand> {
        self.0.get(&function).cloned().unwrap_or_default()
    }

    pub fn required_by(&self, function: NodeId) -> Vec<usize> {
        let required = self.of(function).into_iter().filter(|it| it.1 == Demand::Required);
        required.map(|(position, _)| position).collect()
    }
}

fn has_literals(ty: &Type) -> bool {
    *ty == Type::Str || ty.dtype().is_some_and(is_integral)
}

/// The value of an operand that would have a literal type in Numba.
pub fn literal_of(operand: &Operand) -> Option<Constant> {
    has_literals(&operand.ty).then(|| operand.as_constant()).flatten()
}

/// Asks this function's callers for the value of an operand, if it is a parameter.
pub fn demand(cx: &mut Context, operand: &Operand, demand: Demand) {
    if has_literals(&operand.ty)
        && let Some(position) = cx.builder.parameter_position(operand)
    {
        let function = cx.source().scope.id;
        let own = cx.variants.demands.0.entry(function).or_default();
        own.entry(position).and_modify(|known| *known = demand.max(*known)).or_insert(demand);
    }
}

/// `literally(value)`.
pub fn literally(cx: &mut Context, value: Operand) -> Result<Operand> {
    if has_literals(&value.ty) && literal_of(&value).is_none() {
        demand(cx, &value, Demand::Required);
        refuse!(cx, "literally needs a value that is known when compiling";
            "pass a constant, or an argument of a function that has no signatures"
        );
    }
    Ok(value)
}

/// Tells the host which values the function that it called for would need, if it may have them.
pub fn require_literals(variants: &mut Variants, entry: &Source) -> Result<()> {
    let (tree, required) = (&entry.scope.tree, variants.demands.required_by(entry.scope.id));
    let named = required.into_iter().filter_map(|position| tree.parameters.get(position));
    let names: Vec<_> = named.map(|parameter| parameter.name.clone()).collect();
    if names.is_empty() || !entry.definition.signatures.is_empty() {
        return Ok(());
    }
    let answer = variants.host.require_literals(entry.handle, &names);
    answer.map_err(|reason| Diagnostic::new(reason, tree.span).into())
}

/// The function that stands for a library name or an opaque function, if there is one.
pub fn find_implementation(
    cx: &mut Context,
    callee: &Static,
    arguments: &Arguments,
) -> Result<Option<Handle>> {
    implementation_of(cx, callee, arguments, 0).inspect_err(|_| prefer_literals(cx, arguments))
}

/// Calls what [`find_implementation`] gave. As in Numba, if that is an overload's and cannot be
/// compiled, the next candidate is tried: the same overload's for literal types, or another's.
pub fn call_implementation(
    cx: &mut Context,
    callee: &Static,
    function: Handle,
    arguments: Arguments,
) -> Result<Operand> {
    let source = cx.load(function)?;
    let options = &source.definition.options;
    if options.is_library {
        return call_function(cx, function, arguments);
    }
    let mut outcome = cx.block(|cx| call_function(cx, function, arguments.clone()));
    let needs_literals = !cx.variants.demands.required_by(source.scope.id).is_empty();
    let has_failed = needs_literals || matches!(outcome, Err(Error::Invalid(_)));
    if has_failed || options.prefers_literals {
        prefer_literals(cx, &arguments);
    }
    // One that needs values is not passed over, since the callers may yet give them.
    let has_literals = arguments.values().any(|argument| literal_of(argument).is_some());
    let (mut tried, mut goes_on) =
        (vec![function], has_failed && (has_literals || !needs_literals));
    while goes_on
        && let Ok(Some(other)) = implementation_of(cx, callee, &arguments, tried.len())
        && !tried.contains(&other)
    {
        tried.push(other);
        outcome = cx.block(|cx| call_function(cx, other, arguments.clone()));
        goes_on = matches!(outcome, Err(Error::Invalid(_)));
    }
    let (block, result) = outcome?;
    cx.builder.extend(block);
    Ok(result)
}

fn prefer_literals(cx: &mut Context, arguments: &Arguments) {
    arguments.values().for_each(|argument| demand(cx, argument, Demand::Preferred));
}
