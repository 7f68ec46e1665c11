//! Which specialisation of a fused function a call means.

use crate::check::{Context, Result};
use crate::library;
use crate::model::relations::is_within;
use crate::model::symbols::Value as Literal;
use crate::model::types::{ObjectClass, Type};
use crate::typed::{Candidate, Expr};

/// How well an argument suits a parameter, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// It depends on what an object turns out to be.
    Dynamic,
    Narrowed,
    Widened,
    /// A literal, which takes any type of its kind.
    Literal,
    Alike,
    Exact,
}

pub fn best_candidate(
    cx: &Context,
    candidates: &[Candidate],
    values: &[Expr],
) -> Result<Candidate> {
    if let [only] = candidates {
        return Ok(*only);
    }
    let parameters =
        |candidate: &Candidate| &cx.declarations[candidate.function].signature.parameters;
    let is_fused = |position: &usize| {
        candidates
            .windows(2)
            .any(|pair| parameters(&pair[0]).get(*position) != parameters(&pair[1]).get(*position))
    };
    let fused: Vec<_> = (0..values.len()).filter(is_fused).collect();
    let scored = candidates.iter().filter_map(|candidate| {
        let fits = fused.iter().map(|&at| fit(cx, &values[at], parameters(candidate).get(at)?));
        let mut fits: Vec<_> = fits.collect::<Option<_>>()?;
        fits.sort_by(|a, b| b.cmp(a));
        Some((fits, *candidate))
    });
    let scored: Vec<_> = scored.collect();
    let best = scored.iter().map(|(fits, _)| fits).max();
    let tied: Vec<_> =
        scored.iter().filter(|(fits, _)| Some(fits) == best).map(|(_, one)| *one).collect();
    let types = || {
        values
            .iter()
            .map(|value| cx.declarations.type_name(&value.ty))
            .collect::<Vec<_>>()
            .join(", ")
    };
    // Our own fused functions stand for C's type-generic macros, which read an object as a
    // double.
    let is_macro = candidates.first().is_some_and(|first| {
        library::is_module(&cx.declarations[cx.declarations[first.function].scope].name)
    });
    let undecided = !is_macro
        && best.is_some_and(|fits| fits.contains(&Fit::Dynamic))
        && tied.iter().any(|one| parameters(one) != parameters(&tied[0]));
    // Among equals, fused types list their widest member last.
    let chosen = if best.is_some_and(|fits| fits.first() >= Some(&Fit::Alike)) {
        tied.first()
    } else {
        tied.last()
    };
    match chosen {
        None => {
            Err(cx.error(format!("no specialisation of this fused function takes ({})", types())))
        }
        Some(_) if undecided => {
            let error =
                cx.error(format!("({}) does not decide which specialisation is meant", types()));
            Err(error.with_help("give the arguments C types, or write `function[type](...)`"))
        }
        Some(chosen) => Ok(*chosen),
    }
}

/// `None` if the argument cannot be passed.
fn fit(cx: &Context, value: &Expr, parameter: &Type) -> Option<Fit> {
    let (ty, parameter) = (value.ty.decayed(), parameter.referent());
    let alike = |a: &Type, b: &Type| {
        if a == b { Some(Fit::Exact) } else { a.is_like(b).then_some(Fit::Alike) }
    };
    match (&ty, parameter) {
        _ if value.as_literal().is_some() && ty.is_number() && parameter.is_number() => {
            match ty.is_integer() {
                _ if ty == *parameter => Some(Fit::Literal),
                true => Some(if parameter.is_integer() { Fit::Widened } else { Fit::Narrowed }),
                false => (!parameter.is_integer()).then_some(Fit::Widened),
            }
        }
        _ if parameter.is_string() && matches!(value.as_literal(), Some(Literal::Bytes(_))) => {
            Some(Fit::Literal)
        }
        (
            Type::Object { buffer: Some(given), .. } | Type::View(given),
            Type::Object { buffer: Some(taken), .. },
        ) => alike(&given.element, &taken.element).filter(|_| given.ndim == taken.ndim),
        (Type::Object { buffer: Some(given), .. }, Type::View(taken)) => {
            alike(&given.element, &taken.element).filter(|_| given.ndim == taken.ndim)
        }
        (Type::View(given), Type::View(taken)) => {
            alike(&given.element, &taken.element).filter(|_| given.conforms_to(taken))
        }
        (Type::Object { class: given, .. }, Type::Object { class: taken, buffer, .. }) => {
            match (given, buffer) {
                _ if given == taken && buffer.is_none() => Some(Fit::Exact),
                (_, None) if is_within(cx.declarations, *given, *taken) => Some(Fit::Widened),
                (ObjectClass::Any, _) | (_, Some(_)) => Some(Fit::Dynamic),
                _ => None,
            }
        }
        (Type::Object { .. }, _) | (_, Type::Object { class: ObjectClass::Any, .. }) => {
            Some(Fit::Dynamic)
        }
        (Type::Pointer { target: given, .. }, Type::Pointer { target: taken, .. }) => {
            alike(given, taken).or(ty.points_like(parameter).then_some(Fit::Dynamic))
        }
        (Type::Pointer { target, .. }, Type::View(taken)) => alike(target, &taken.element),
        _ if ty.is_number() && parameter.is_number() => alike(&ty, parameter).or_else(|| {
            let same_kind =
                ty.is_integer() == parameter.is_integer() && ty.is_real() == parameter.is_real();
            let is_wider = ty.widest(parameter) == *parameter;
            (same_kind || is_wider).then_some(if same_kind && is_wider {
                Fit::Widened
            } else {
                Fit::Narrowed
            })
        }),
        _ => alike(&ty, parameter),
    }
}
