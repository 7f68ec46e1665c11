//! One pass over a function's syntax tree. It follows the order of evaluation and the flow of
//! control, and leaves the types of operators and calls to [`super::operations`].
//!
//! Each kind of syntax has functions that keep no state of their own. The state is in these types.
//!
//! | Type | Holds | Lasts for |
//! |---|---|---|
//! | `Flow` | The tree so far and the `Variables`. Branches go through it. | The pass |
//! | `Variables` | What is known of each variable on the current path, and its locals | The pass |
//! | `Join`, `Target` | What the paths to one place agree on | A statement |
//! | `Enclosing` | What a statement must know of those around it. Expressions never see it. | A block |
//! | `Loop`, `FirstIteration`, `ParallelLoop`, `Try` | The parts of one statement | That statement |

mod assignment;
mod calls;
mod cells;
mod closures;
mod comprehensions;
mod expressions;
mod flow;
mod generators;
mod joins;
mod loops;
mod names;
mod objmode;
mod parallel;
mod peeling;
mod raising;
mod reductions;
mod results;
mod statements;
mod states;
mod subscripts;
mod try_blocks;
mod variables;
mod with_blocks;

use std::rc::Rc;

use crate::infer::context::Context;
use crate::infer::effects::Effects;
use crate::infer::error::{Result, refuse};
use crate::infer::loader::Source;
use crate::infer::operations::convert::convert;
use crate::infer::variants::{Variant, Variants};
use crate::infer::walk::cells::declare_cells;
use crate::infer::walk::flow::Flow;
use crate::infer::walk::names::assign_name;
use crate::infer::walk::results::return_value;
use crate::infer::walk::statements::{Enclosing, statements};
use crate::infer::walk::variables::Variables;
use crate::typed::{Function, Operand, Origin, Stmt, Word};
use crate::types::Closure;
use crate::{Internal, Type};

/// Types a variant once, by what its solution says so far.
pub fn infer_pass(
    variants: &mut Variants,
    source: &Rc<Source>,
    variant: &Variant,
) -> Result<(Function, Effects)> {
    let mut cx =
        Context::new(variants, source.clone(), variant.globals, variant.mode, variant.call_site);
    let flow = &mut Flow { cx: &mut cx, source, variables: Variables::new(source) };
    bind_parameters(flow, variant)?;
    statements(flow, Enclosing::default(), &source.scope.tree.body);
    if flow.variables.is_reached()
        && let Err(error) = return_value(flow, Operand::none())
    {
        flow.cx.record(error.help("a path reaches the end of the function, and returns None"));
    }
    let locals = flow.variables.end_region();
    if let Some(error) = cx.recorded_error() {
        return Err(error.clone());
    }
    let (name, result) =
        (source.scope.tree.name.clone(), cx.solution().result().cloned().unwrap_or(Type::None));
    let function = cx.builder.finish(name, result, locals, variant.mode.fastmath);
    let is_removable = |statement: &Stmt| match statement {
        Stmt::Let { op, .. } => op.is_removable(),
        _ => matches!(statement, Stmt::Set(..) | Stmt::Return(_)),
    };
    cx.effects.is_constant = cx.effects.constants.iter().flatten().all(Option::is_some)
        && function.body.body.iter().all(is_removable);
    Ok((function, cx.effects))
}

fn bind_parameters(flow: &mut Flow, variant: &Variant) -> Result<()> {
    let (scope, tree) = (&flow.source.scope, &flow.source.scope.tree);
    let mut symbols: Vec<_> =
        tree.parameters.iter().filter_map(|it| scope.symbol_named(&it.name)).collect();
    symbols.extend(variant.closure.iter().flat_map(|closure| &*closure.captured));
    if tree.is_async {
        refuse!(flow.cx, "coroutines cannot be compiled");
    } else if symbols.len() != variant.arguments.len() {
        refuse!(flow.cx, "{} does not take {} arguments", tree.name, variant.arguments.len());
    }
    let (mut constants, mut arguments) = (variant.constants.iter(), Vec::new());
    for ((symbol, ty), strength) in symbols.iter().zip(&variant.arguments).zip(&variant.strengths) {
        let mut argument =
            flow.cx.builder.parameter(flow.source.resolution.variable(*symbol).name.clone(), ty);
        (argument.origin, argument.is_stable, argument.strength) =
            (Origin::Shared, true, strength.clone());
        for (word, bits) in argument.words.iter_mut().zip(&mut constants) {
            *word = bits.map_or(*word, Word::Constant);
        }
        let (name, options) = (flow.variables.name(*symbol), &flow.source.definition.options);
        if let Some((_, value)) = options.literals.iter().find(|it| *it.0 == *name)
            && variant.closure.is_none()
        {
            argument = convert(flow.cx, value.into(), ty)?;
        }
        flow.cx.provenance.note_declared(&argument);
        arguments.push(argument);
    }
    declare_cells(flow)?;
    let captured = arguments.split_off(tree.parameters.len());
    if let (Some(closure @ Closure { is_recursive: true, .. }), Some(own)) =
        (&variant.closure, scope.symbol)
    {
        assign_name(
            flow,
            own,
            Operand::internal(Internal::Closure(closure.clone()), &captured),
            false,
        )?;
    }
    for (symbol, value) in symbols[arguments.len()..].iter().zip(captured) {
        flow.variables.bind(flow.cx, *symbol, value, true, false)?;
    }
    symbols
        .into_iter()
        .zip(arguments)
        .try_for_each(|(symbol, it)| assign_name(flow, symbol, it, false))
}
