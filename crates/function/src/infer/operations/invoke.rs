//! Calls of compiled functions: binding their parameters, and specialising them for the arguments.

use std::rc::Rc;

use hotloop_ir::Diagnostic;
use hotloop_lower::binding::{Mismatch, Parameters};
use hotloop_syntax::ast::{Parameter, ParameterKind};

use crate::Internal;
use crate::infer::context::Context;
use crate::infer::effects::{note_changes, note_write};
use crate::infer::error::{Result, refuse};
use crate::infer::literals::demand;
use crate::infer::loader::Source;
use crate::infer::operations::calls::Arguments;
use crate::infer::operations::convert::{convert, force, try_type};
use crate::infer::operations::generators::is_unstarted;
use crate::infer::operations::iteration::{is_used_up, resumable};
use crate::infer::variants::{Instance, Variant};
use crate::resolve::GENERATOR_EXPRESSION;
use crate::typed::{Op, Operand, Origin, Word};
use crate::types::Closure;
use crate::{Handle, Type};

fn shape_of(parameters: &[Parameter]) -> Parameters {
    let count = |kind| parameters.iter().filter(|parameter| parameter.kind == kind).count();
    let positional_only = count(ParameterKind::PositionalOnly);
    Parameters {
        count: parameters.len(),
        positional: positional_only + count(ParameterKind::PositionalOrKeyword),
        positional_only,
        has_rest: count(ParameterKind::VarPositional) > 0,
    }
}

/// Calls a function as it is written, with no loop over elements around it.
pub fn call_scalar(cx: &mut Context, function: Handle, arguments: Arguments) -> Result<Operand> {
    let source = cx.load(function)?;
    let mut bound = bind_defined(cx, &source, arguments)?;
    let numbers = bound.iter().map(|it| it.number().map(|it| Type::Number(it.dtype)));
    let numbers: Option<Vec<_>> = numbers.collect();
    let mut added = source.definition.options.added_signatures.iter();
    let added = numbers.and_then(|numbers| added.find(|it| it.parameters == numbers));
    let signatures = added.map_or(&source.definition.signatures[..], std::slice::from_ref);
    if signatures.is_empty() {
        return invoke(cx, &source, bound, None, None);
    }
    bound = bound.into_iter().map(|operand| force(cx, operand)).collect::<Result<_>>()?;
    let given = Operand::tuple(&bound);
    let Some(signature) = crate::select(signatures, given.ty.members()) else {
        let first = Type::tuple(signatures[0].parameters.clone());
        let name = &source.scope.tree.name;
        refuse!(cx, "{name} has no signature for {}", given.ty; "its first is {first}");
    };
    let signature = signature.taking(given.ty.members());
    let converted = convert(cx, given, &Type::tuple(signature.parameters))?;
    invoke(cx, &source, converted.members(), None, signature.result)
}

/// One value for each parameter.
pub fn bind_parameters(
    cx: &mut Context,
    source: &Source,
    arguments: Arguments,
    default: impl Fn(&str) -> Option<Operand>,
) -> Result<Vec<Operand>> {
    let (name, given) = (&source.scope.tree.name, arguments.positional.len());
    let name = if source.definition.options.is_library { "this function" } else { name };
    let parameters = &source.scope.tree.parameters;
    let position = |name: &str| parameters.iter().position(|parameter| parameter.name == name);
    let binding = arguments.bind(shape_of(parameters), position);
    let (keywords, values) = arguments.split();
    let (mut bound, mut rest) = binding.arrange(values);
    for (value, Parameter { name: parameter, kind, .. }) in bound.iter_mut().zip(parameters) {
        match kind {
            ParameterKind::VarPositional => {
                let rest = rest.drain(..).map(|item| force(cx, item));
                *value = Some(Operand::tuple(&rest.collect::<Result<Vec<_>>>()?));
            }
            ParameterKind::VarKeyword => {
                refuse!(cx, "{name} has **{parameter}, which cannot be compiled")
            }
            _ if value.is_none() => *value = default(parameter),
            _ => {}
        }
        if value.is_none() {
            break;
        }
    }
    let missing = binding.missing(|at| bound[at].is_some());
    match missing.or(binding.surplus()).or(binding.stray_keyword()) {
        Some(Mismatch::Missing(at)) => {
            refuse!(cx, "{name} is missing its argument '{}'", parameters[at].name)
        }
        Some(Mismatch::Surplus) => {
            refuse!(cx, "{name} does not take {given} positional arguments")
        }
        Some(Mismatch::Unknown(at) | Mismatch::Repeated(at)) => {
            refuse!(cx, "{name} got an unexpected or repeated argument '{}'", keywords[at])
        }
        None => Ok(bound.into_iter().flatten().collect()),
    }
}

/// For each word of an argument, its bits if the callee is specialised for them.
type Known = Vec<Option<u64>>;

/// Readies an argument, and says which of its words the callee is specialised for.
fn pass(
    cx: &mut Context,
    operand: &mut Operand,
    callee: &Source,
    position: usize,
) -> Result<Known> {
    let (scope, is_library) = (&callee.scope, callee.definition.options.is_library);
    let parameter = scope.tree.parameters.get(position);
    let annotation =
        parameter.filter(|_| is_library).and_then(|known| known.annotation.as_ref()?.as_name());
    let is_left_to_callee = match annotation {
        _ if !is_unstarted(&operand.ty) && !is_used_up(&operand.ty) => {
            annotation == Some("Elements") && operand.array().is_some()
        }
        Some("Iterable") => true,
        _ => parameter
            .and_then(|parameter| scope.symbol_named(&parameter.name))
            .is_some_and(|symbol| callee.resolution.is_read_once(scope, symbol)),
    };
    if !is_left_to_callee {
        *operand = resumable(cx, operand.clone())?;
    }
    if is_library
        && parameter.is_some_and(|known| known.name == "dtype")
        && let Some(ty) = try_type(cx, operand)
    {
        *operand = Operand::class(ty);
    }
    let is_fixed = annotation == Some("Const")
        || scope.tree.name == GENERATOR_EXPRESSION
        || (is_library && (operand.ty == Type::BOOL || operand.ty.is_text()));
    let is_wanted = cx.variants.demands.of(scope.id).contains_key(&position);
    Ok(known_words(operand, is_fixed || is_wanted))
}

fn known_words(operand: &mut Operand, is_fixed: bool) -> Known {
    let constant = is_fixed.then(|| operand.as_constant()).flatten();
    if constant.is_some() && operand.ty.is_text() {
        // The callee knows it, so the call need not name its address.
        *operand = Operand::zero(&operand.ty);
    }
    constant.map_or(vec![None; operand.words.len()], |known| {
        known.words.into_iter().map(Some).collect()
    })
}

/// Meets the callee's demands for the values of its arguments, or passes them on to this function's
/// callers. Says whether more is known than before.
fn meet_demands(
    cx: &mut Context,
    callee: &Source,
    arguments: &mut [Operand],
    known: &mut [Known],
) -> bool {
    let mut is_more_known = false;
    for (position, wish) in cx.variants.demands.of(callee.scope.id) {
        if let Some(argument) = arguments.get_mut(position)
            && known[position].contains(&None)
        {
            known[position] = known_words(argument, true);
            is_more_known |= !known[position].contains(&None);
            demand(cx, argument, wish);
        }
    }
    is_more_known
}

pub fn invoke(
    cx: &mut Context,
    source: &Rc<Source>,
    mut arguments: Vec<Operand>,
    closure: Option<Closure>,
    result: Option<Type>,
) -> Result<Operand> {
    let (is_library, mut known) = (source.definition.options.is_library, Vec::new());
    for (position, argument) in arguments.iter_mut().enumerate() {
        known.push(pass(cx, argument, source, position)?);
    }

    let types: Vec<_> = arguments.iter().map(|argument| argument.ty.clone()).collect();
    let caller = Some(cx.globals());
    let mut variant = Variant {
        function: source.scope.id,
        globals: source.globals(cx.variants.host, &types, caller)?,
        mode: cx.mode().of_callee(&source.definition),
        closure,
        arguments: types,
        strengths: arguments.iter().map(|argument| argument.strength.stored()).collect(),
        constants: known.concat(),
        result,
        call_site: cx.user_span().filter(|_| is_library),
    };
    if source.scope.is_generator {
        let id = cx.variants.generators.intern(source, variant);
        return Ok(Operand::internal(Internal::Unstarted(id), &arguments));
    }
    let Instance { id, result, effects } = loop {
        let outcome = call_instance(cx, source, variant.clone(), &arguments);
        if !meet_demands(cx, source, &mut arguments, &mut known) {
            break outcome?;
        }
        variant.constants = known.concat();
    };
    let mut result = match effects.is_constant {
        true => Operand::new(result.clone(), Operand::zero(&result).words),
        false => cx.op(Op::Call(id), arguments, result),
    };
    for (word, bits) in result.words.iter_mut().zip(effects.constants.unwrap_or_default()) {
        *word = bits.map_or(*word, Word::Constant);
    }
    result.origin = if effects.may_alias { Origin::Unknown } else { Origin::Fresh };
    result.strength = effects.strength.unwrap_or_default();
    if !is_library {
        cx.provenance.note_declared(&result);
    }
    Ok(result)
}

/// Infers a callee, and takes on the effects that it has when it runs on `arguments`.
pub fn call_instance(
    cx: &mut Context,
    source: &Rc<Source>,
    variant: Variant,
    arguments: &[Operand],
) -> Result<Instance> {
    let instance = cx
        .variants
        .instance(source, variant)
        .map_err(|error| error.edit(|diagnostic| add_call_to(cx, diagnostic, source, arguments)))?;
    cx.effects.names_call_site |= instance.effects.names_call_site;
    if instance.effects.writes {
        note_write(cx, Operand::tuple(arguments).origin);
    }
    note_changes(cx, source, &instance.effects, arguments);
    Ok(instance)
}

/// Adds this call to an error inside its callee. One inside the library is moved to the call.
fn add_call_to(cx: &Context, diagnostic: &mut Diagnostic, callee: &Source, arguments: &[Operand]) {
    let (sources, name) = (&cx.variants.loader.sources, &callee.scope.tree.name);
    let types = Arguments::from(arguments.to_vec()).describe();
    let is_inside = |span: &hotloop_ir::Span| {
        span.source == callee.scope.tree.span.source
            && (callee.scope.tree.span.start..callee.scope.tree.span.end).contains(&span.start)
    };
    if !callee.definition.options.is_library || !diagnostic.span.as_ref().is_some_and(is_inside) {
        if !cx.is_library() && name != GENERATOR_EXPRESSION {
            diagnostic.notes.push(format!(
                "{name}({types}) is called from {}",
                sources.location(cx.location.span)
            ));
        }
        return;
    }
    if let Some(span) =
        diagnostic.span.replace(cx.location.span).filter(|_| diagnostic.notes.is_empty())
    {
        let file = sources.name(span.source).rsplit('/').next().unwrap_or_default();
        diagnostic.notes.push(format!(
            "in hotloop's {name}({types}), {file}, line {}",
            sources.line_number(span)
        ));
    }
}

/// `members` are the closure's defaults, and then the variables that it has captured.
pub fn call_closure(
    cx: &mut Context,
    closure: &Closure,
    mut members: Vec<Operand>,
    arguments: Arguments,
) -> Result<Operand> {
    let source = cx.variants.loader.inner(closure)?;
    let captured = members.split_off(members.len() - closure.captured.len());
    let optional = source.scope.tree.parameters.iter().filter(|it| it.default.is_some());
    let default =
        |name: &str| members.get(optional.clone().position(|it| it.name == name)?).cloned();
    let bound = bind_parameters(cx, &source, arguments, default)?;
    invoke(cx, &source, [bound, captured].concat(), Some(closure.clone()), None)
}

/// One value for each parameter of a decorated function.
pub fn bind_defined(
    cx: &mut Context,
    source: &Source,
    arguments: Arguments,
) -> Result<Vec<Operand>> {
    let defaults = &source.definition.defaults;
    let default =
        |name: &str| defaults.iter().find(|it| it.0 == name).map(|it| Operand::from(&it.1));
    bind_parameters(cx, source, arguments, default)
}
