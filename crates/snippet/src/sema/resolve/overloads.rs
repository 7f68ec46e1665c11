//! Overload resolution: chooses the best of some functions for a call.

use super::{conversions, instances, types};
use crate::error::{Failure, Fallible, error};
use crate::sema::deduction::Deduction;
use crate::sema::overload::TieBreak;
use crate::sema::{
    Call, Candidate, Evaluator, ExprType, Overload, Qualified, Rank, ScopeId, TemplateArgument,
    Type, TypeTable,
};
use crate::syntax::ast::{self, TypeExpr};

/// The best candidate. If none is viable, it may say why one was rejected.
pub type Choice<'a> = Result<Candidate<'a>, Option<Failure>>;

/// Fails only on reaching a limit. Any other error rejects the candidate that caused it.
pub(super) fn choose<'a>(
    cx: &mut impl Evaluator<'a>,
    overloads: &[&'a Overload<'a>],
    call: &Call<'a>,
) -> Fallible<Choice<'a>> {
    let (mut best, mut reason) = (None::<Candidate>, None);
    for overload in overloads {
        let written = overload.written;
        if written.body.is_none() || overload.is_specialization() {
            let declared_only =
                || error(format!("`{}` is declared but never defined", call.name), call.span);
            reason = reason.or_else(|| (overloads.len() == 1).then(declared_only));
            continue;
        }
        match viable(cx, overload, call) {
            Ok(Some(candidate)) if best.is_none_or(|best| candidate.is_better_than(&best)) => {
                best = Some(candidate);
            }
            Ok(_) => {}
            Err(failure) => reason = reason.or(Some(failure)),
        }
        cx.unit().budget.charge(1, call.span)?;
    }
    let specialized = specialization(cx, overloads, best, call);
    Ok(specialized.or(best).ok_or(reason))
}

/// The `template <>` version of the chosen template, if there is one for its arguments.
fn specialization<'a>(
    cx: &mut impl Evaluator<'a>,
    overloads: &[&'a Overload<'a>],
    chosen: Option<Candidate<'a>>,
    call: &Call<'a>,
) -> Option<Candidate<'a>> {
    if chosen.is_some_and(|chosen| chosen.template_arguments.is_empty()) {
        return None;
    }
    overloads.iter().find_map(|overload| {
        let Overload { written, scope, .. } = overload;
        written.body.filter(|_| overload.is_specialization())?;
        let given = written.path.last.arguments.unwrap_or_default();
        let given = instances::arguments(cx, *scope, given, call.span).ok()?;
        let special = viable(cx, overload, &Call { template_arguments: None, ..*call }).ok()??;
        let matches = match chosen {
            Some(chosen) => {
                let types = |candidate: Candidate<'a>| candidate.parameters.iter().map(|p| p.ty);
                let same_result =
                    chosen.result.ty == special.result.ty || chosen.result.ty.is_deduced();
                chosen.template_arguments.starts_with(given)
                    && types(chosen).eq(types(special))
                    && same_result
            }
            // Nothing was chosen, as when the primary template has no body.
            None => match call.template_arguments {
                Some(wanted) if !given.is_empty() => {
                    wanted.starts_with(given) || given.starts_with(wanted)
                }
                _ => special.ranks_at_most(Rank::Qualification),
            },
        };
        matches.then_some(special)
    })
}

/// The candidate that `overload` makes, if it can take the call.
fn viable<'a>(
    cx: &mut impl Evaluator<'a>,
    overload: &'a Overload<'a>,
    call: &Call<'a>,
) -> Fallible<Option<Candidate<'a>>> {
    let written = overload.written;
    let arguments = check_receiver(&cx.model().types, overload, call)?;
    let is_optional = |position| overload.default_argument(position).is_some();
    let is_template = written.template.is_some_and(|parameters| !parameters.is_empty());
    if arguments.len() > written.parameters.len()
        || !(arguments.len()..written.parameters.len()).all(is_optional)
        || (call.template_arguments.is_some() && !is_template)
        || (call.is_implicit && overload.declaration.specifiers.is_explicit)
    {
        return Ok(None);
    }
    let mut tie_break = TieBreak {
        is_non_template: !is_template,
        specificity: 0,
        mutable_references: usize::from(overload.is_method() && !written.is_const),
    };
    let (mut scope, mut template_arguments) = (overload.scope, &[][..]);
    if is_template {
        let deduction = deduce(cx, written, call.template_arguments, arguments)?;
        tie_break.specificity = deduction.specificity;
        (scope, template_arguments) = instances::substitute(cx, scope, deduction, call.span)?;
    }
    let (mut parameters, mut ranks) = (Vec::with_capacity(written.parameters.len()), Vec::new());
    for (position, parameter) in written.parameters.iter().enumerate() {
        let argument = arguments.get(position).copied();
        let ty = parameter_type(cx, scope, parameter, argument)?;
        if let Some(argument) = argument {
            let Some(rank) = conversions::rank_argument(cx, argument, ty, !call.is_implicit)?
            else {
                return Ok(None);
            };
            ranks.push(rank);
            tie_break.mutable_references += usize::from(ty.reference.is_some() && !ty.is_const);
        }
        parameters.push(ty);
    }
    let result = if written.trailing_result {
        cx.trailing_result_type(scope, written, &parameters)?
    } else {
        types::resolve(cx, scope, written.result, written.path.span)?
    };
    let (parameters, ranks) = (cx.unit().slice(&parameters), cx.unit().slice(&ranks));
    Ok(Some(Candidate {
        overload,
        scope,
        template_arguments,
        parameters,
        result,
        ranks,
        tie_break,
    }))
}

/// Checks that a method has a suitable object. Returns the arguments for its parameters.
fn check_receiver<'a>(
    types: &TypeTable<'a>,
    overload: &Overload<'a>,
    call: &Call<'a>,
) -> Fallible<&'a [ExprType<'a>]> {
    let Some(owner) = overload.owner.filter(|_| overload.is_method()) else {
        return Ok(call.arguments);
    };
    let (receiver, arguments) = match call.arguments {
        [first, rest @ ..] if call.is_operator => (Some(*first), rest),
        all => (call.receiver, all),
    };
    let name = call.name;
    match receiver.filter(|object| types.is_a(object.ty, Type::Record(owner))) {
        None => Err(error(format!("`{name}` needs an object"), call.span)),
        Some(object) if object.is_const() && !overload.written.is_const => {
            Err(error(format!("`{name}` is not `const`, but the object is"), call.span))
        }
        Some(_) => Ok(arguments),
    }
}

/// Deduces a function template's arguments from those of a call.
fn deduce<'a>(
    cx: &mut impl Evaluator<'a>,
    written: &'a ast::Function<'a>,
    explicit: Option<&[TemplateArgument<'a>]>,
    arguments: &[ExprType<'a>],
) -> Fallible<Deduction<'a>> {
    let mut deduction =
        Deduction::new(written.template.unwrap_or_default(), explicit.unwrap_or_default());
    for (parameter, argument) in written.parameters.iter().zip(arguments) {
        let decayed = cx.model().types.decayed(*argument);
        let (pattern, actual) = match (*parameter.ty, decayed) {
            _ if argument.is_list() => continue,
            (_, Type::RawArray(operand)) if let Some(patterns) = carray_pattern(parameter.ty) => {
                // CuPy's type is `CArray<T, ndim, contiguous, small_indices>`.
                let element = types::of_element(cx, operand, argument.span)?;
                let [ndim, contiguous, zero] =
                    [cx.unit().ndim(operand) as i64, cx.unit().is_contiguous(operand).into(), 0]
                        .map(TemplateArgument::Integer);
                let actual = [TemplateArgument::Type(element.into()), ndim, contiguous, zero, zero];
                deduction.match_arguments(cx.model(), patterns, &actual);
                continue;
            }
            (TypeExpr::Reference(_, inner), _) => {
                (inner, Qualified { is_const: argument.is_const(), ..argument.ty.into() })
            }
            (TypeExpr::Array(element, _), Type::Pointer(target)) => (element, *target),
            _ => (parameter.ty, decayed.into()),
        };
        // An outer `const` does not make a parameter more specialised.
        match pattern {
            TypeExpr::Const(inner) => deduction.match_type(cx.model(), inner, actual.ty.into()),
            _ => deduction.match_type(cx.model(), pattern, actual),
        }
    }
    Ok(deduction)
}

fn parameter_type<'a>(
    cx: &mut impl Evaluator<'a>,
    scope: ScopeId,
    parameter: &ast::Variable<'a>,
    argument: Option<ExprType<'a>>,
) -> Fallible<Qualified<'a>> {
    if let (Some(_), Some(ExprType { ty: ty @ Type::RawArray(_), .. })) =
        (carray_pattern(parameter.ty), argument)
    {
        return Ok(ty.into());
    }
    let declared = types::resolve(cx, scope, parameter.ty, parameter.span)?;
    Ok(match (declared.ty, declared.reference, argument) {
        (Type::Array(element, _), None, _) => {
            cx.model().types.pointer_to(*element, declared.is_const).into()
        }
        (.., Some(argument)) => cx.model().types.deduce_auto(declared, argument),
        _ => declared,
    })
}

/// The arguments of a parameter's type, if it is `CArray<...>` or a reference to one.
fn carray_pattern<'a>(mut ty: &TypeExpr<'a>) -> Option<&'a [ast::TypeOrValue<'a>]> {
    while let TypeExpr::Const(inner) | TypeExpr::Reference(_, inner) = ty {
        ty = inner;
    }
    match ty {
        TypeExpr::Named(path) if path.last.name == "CArray" => path.last.arguments,
        _ => None,
    }
}

/// The error for a call that no function can take.
pub fn no_match(types: &TypeTable, call: &Call, reason: Option<Failure>) -> Failure {
    let describe = |argument: &ExprType| {
        if argument.is_list() { "{...}".into() } else { types.describe(argument.ty) }
    };
    let given: Vec<_> = call.arguments.iter().map(describe).collect();
    let mut failure =
        error(format!("`{}` cannot be called with ({})", call.name, given.join(", ")), call.span);
    match reason {
        // A mistake in the function's declaration is the better thing to point at.
        Some(reason) if reason.is_unknown_name => return reason,
        Some(reason) => failure.notes.push(reason.diagnostic.message),
        None => {}
    }
    failure
}
