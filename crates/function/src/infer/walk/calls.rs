//! The arguments of calls, and the calls that depend on how an argument is written.

use hotloop_syntax::ast::{Expr, ExprKind, Keyword};

use crate::infer::error::{Result, refuse};
use crate::infer::operations::attributes::attribute;
use crate::infer::operations::calls::{Arguments, call, call_method};
use crate::infer::operations::containers::new_container;
use crate::infer::operations::convert::present;
use crate::infer::operations::instances;
use crate::infer::walk::comprehensions::{check_closures, generate};
use crate::infer::walk::expressions::{display_as_tuple, early_operand, expression, lazy_items};
use crate::infer::walk::flow::Flow;
use crate::typed::Operand;
use crate::{Container, Static, Type};

/// The functions that make an array of a list. One of `[]` has floats.
const ARRAY_CONVERSIONS: [&str; 6] = [
    "numpy.array",
    "numpy.asarray",
    "numpy.asanyarray",
    "numpy.asarray_chkfinite",
    "numpy.ascontiguousarray",
    "numpy.asfortranarray",
];

/// The functions that only read a list which is written out as an argument, so it is made a tuple.
/// Its length is then known, and its items may differ in type.
fn takes_displays(name: &str) -> bool {
    match name.split_once('.').unwrap_or_default() {
        ("numpy", function) => matches!(
            function,
            "array"
                | "asarray"
                | "zeros"
                | "ones"
                | "empty"
                | "full"
                | "ndarray"
                | "concatenate"
                | "stack"
                | "hstack"
                | "vstack"
                | "dstack"
                | "column_stack"
                | "block"
                | "choose"
                | "piecewise"
                | "reshape"
                | "transpose"
                | "moveaxis"
                | "broadcast_to"
                | "tile"
                | "expand_dims"
                | "flip"
                | "histogram2d"
                | "linalg.multi_dot"
                | "fft.fftshift"
                | "fft.ifftshift"
        ),
        other => other == ("hotloop", "literal_unroll"),
    }
}

pub fn call_expression(
    flow: &mut Flow,
    func: &Expr,
    args: &[Expr],
    keywords: &[Keyword],
) -> Result<Operand> {
    let outer = flow.cx.waiting.len();
    let callee = match &func.kind {
        ExprKind::Attribute { value, attr } if let Some(own) = super_call(flow, value)? => {
            let arguments = call_arguments(flow, own, args, keywords)?;
            flow.cx.waiting.truncate(outer);
            return instances::call_inherited(flow.cx, attr, arguments);
        }
        ExprKind::Attribute { value, attr } => {
            let receiver = early_operand(flow, value)?;
            let receiver = present(flow.cx, receiver);
            if matches!(receiver.ty, Type::Static(_)) {
                flow.at(func, |flow| attribute(flow.cx, receiver, attr))?
            } else if let Type::Tuple(Some(class), _) = &receiver.ty
                && class.fields.contains(attr)
            {
                attribute(flow.cx, receiver, attr)?
            } else {
                let is_numpy = receiver.array().is_some();
                let arguments = match is_numpy && takes_displays(&format!("numpy.{attr}")) {
                    true => with_tuples(flow, args, keywords)?,
                    false => call_arguments(flow, Vec::new(), args, keywords)?,
                };
                flow.cx.waiting.truncate(outer);
                return call_method(flow.cx, receiver, attr, arguments);
            }
        }
        _ => expression(flow, func)?,
    };
    let name = if let Type::Static(Static::Library(name)) = &callee.ty { name } else { "" };
    let arguments = match args.first().map(|first| &first.kind) {
        Some(ExprKind::List(items)) if items.is_empty() && ARRAY_CONVERSIONS.contains(&name) => {
            let floats = new_container(flow.cx, Container::List, [Type::FLOAT].into());
            call_arguments(flow, vec![floats], &args[1..], keywords)?
        }
        _ if takes_displays(name) => with_tuples(flow, args, keywords)?,
        Some(
            ExprKind::GeneratorExp { elt, generators } | ExprKind::ListComp { elt, generators },
        ) if name == "builtins.tuple" && flow.source.resolution.function(args[0].id).is_none() => {
            let mut items = Vec::new();
            generate(flow, generators, true, &mut |flow| {
                let item = expression(flow, elt)?;
                check_closures(flow, &item.ty, generators)?;
                flow.cx.keep(&item);
                items.push(item);
                Ok(())
            })?;
            return Ok(Operand::tuple(&items));
        }
        _ => call_arguments(flow, Vec::new(), args, keywords)?,
    };
    flow.cx.waiting.truncate(outer);
    call(flow.cx, callee, arguments)
}

/// If this is `super()` in a method, the instance and the class whose body has that method.
fn super_call(flow: &mut Flow, expr: &Expr) -> Result<Option<Vec<Operand>>> {
    let ExprKind::Call { func, args, .. } = &expr.kind else { return Ok(None) };
    let is_super = func.as_name() == Some("super") && args.is_empty();
    let first = flow.source.scope.tree.parameters.first().filter(|_| is_super);
    let Some(symbol) = first.and_then(|it| flow.source.scope.symbol_named(&it.name)) else {
        return Ok(None);
    };
    let (instance, globals) = (flow.variables.read(flow.cx, symbol)?, flow.cx.globals());
    let class = flow.cx.ask(|host| host.global(globals, "__class__"))?;
    Ok(class.filter(|_| instance.ty.is_nominal()).map(|it| vec![instance, Operand::from(&it)]))
}

/// The arguments, with a tuple for each list that is written out.
fn with_tuples(flow: &mut Flow, args: &[Expr], keywords: &[Keyword]) -> Result<Arguments> {
    let mut arguments = Arguments::default();
    for arg in args {
        match arg.kind {
            ExprKind::List(_) => arguments.positional.push(display_as_tuple(flow, arg)?),
            _ => arguments.positional.extend(lazy_items(flow, std::slice::from_ref(arg))?),
        }
    }
    for keyword in keywords {
        match (&keyword.arg, &keyword.value.kind) {
            (Some(name), ExprKind::List(_)) => {
                arguments.keywords.push((name.clone(), display_as_tuple(flow, &keyword.value)?))
            }
            _ => {
                let named = call_arguments(flow, Vec::new(), &[], std::slice::from_ref(keyword))?;
                arguments.keywords.extend(named.keywords);
            }
        }
    }
    Ok(arguments)
}

fn call_arguments(
    flow: &mut Flow,
    first: Vec<Operand>,
    args: &[Expr],
    keywords: &[Keyword],
) -> Result<Arguments> {
    let mut arguments = Arguments::from([first, lazy_items(flow, args)?].concat());
    for keyword in keywords {
        let Some(name) = &keyword.arg else { refuse!(flow.cx, "** cannot be compiled in a call") };
        arguments.keywords.push((name.clone(), early_operand(flow, &keyword.value)?));
    }
    Ok(arguments)
}
