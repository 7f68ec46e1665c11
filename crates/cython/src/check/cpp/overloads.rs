//! Chooses among the declarations of a name as Cython does, and deduces template arguments.

use hotloop_ir::Diagnostic;
use hotloop_syntax::ast::{CSignature, CType, CTypeKind, CppHandler, ExceptionSpec, Parameter};

use super::invoke::{Conduct, Invoke};
use super::type_names::name_as_written;
use super::values::is_same_but_const;
use crate::check::{Context, Result};
use crate::headers::cpp::{Form, Handler, Template};
use crate::model::cpp::members::{
    ancestors_of, inheritance_distance, is_same_type, resolve_argument,
};
use crate::model::cpp::spelling::spell_qualified;
use crate::model::cpp::standard::{cpp_converts, is_text_class};
use crate::model::cpp::{Argument, CONSTRUCTOR, Generics, Overload};
use crate::model::lookup::{generic_type, resolve_signature};
use crate::model::relations::is_within;
use crate::model::symbols::{Environment, ScopeId, Symbol, Value as Literal};
use crate::model::types::{Exceptions, Float, Integer, Type};
use crate::typed::{Candidate, Category, Expr, Kind, MemoryOp, Repr};

/// The arguments of a call.
#[derive(Clone, Copy, Default)]
pub struct Given<'a> {
    pub values: &'a [Expr],
    /// The names of the last of them.
    pub keywords: &'a [&'a str],
    pub template: &'a [Argument],
    /// The receiver is `const`.
    pub is_const: bool,
}

/// A declaration with its types resolved for one call.
pub struct Chosen {
    pub overload: Overload,
    generics: Generics,
    pub parameters: Vec<Argument>,
    /// The position among the arguments of each parameter's, and then of those for `...`.
    order: Vec<usize>,
    pub template: Template,
}

/// The cost of the conversions of a call. Earlier fields weigh more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    /// Conversions that Cython makes only where there is no choice, such as from an `object`.
    forced: u32,
    from_objects: u32,
    other: u32,
    ranks: u32,
    narrowings: u32,
    to_void: u32,
    other_pointers: u32,
    to_bases: u32,
}

impl Overload {
    fn signature(&self) -> Option<&CSignature> {
        self.definition.c.as_ref().map(|c| &c.signature)
    }

    /// Whether it takes this many arguments.
    pub(super) fn takes(&self, count: usize) -> bool {
        let parameters = &self.definition.parameters;
        let least = parameters.iter().filter(|it| it.default.is_none()).count();
        least <= count
            && (count <= parameters.len() || self.signature().is_some_and(|it| it.variadic))
    }
}

pub fn is_const(value: &Expr) -> bool {
    value.repr == Repr::Class(Category::Const)
}

fn written_type(parameter: &Parameter) -> CType {
    parameter.c_type.clone().unwrap_or_else(|| CType::named(&parameter.name, parameter.span))
}

/// The types of a declaration's parameters.
pub fn parameters(cx: &Context, overload: &Overload, generics: &Generics) -> Result<Vec<Argument>> {
    let parameter = |written: &Parameter| {
        let found = resolve_argument(
            cx.declarations,
            generics.environment(overload.scope),
            &written_type(written),
        );
        Ok(match found {
            Err(_) if written.c_type.is_none() => Type::OBJECT.into(),
            Ok(Argument { ty: ty @ Type::Array(..), .. }) => ty.decayed().into(),
            Ok(Argument { ty: ty @ Type::Function(_), spelled, .. }) => Argument {
                spelled: spelled.map(|it| format!("{it} *").into()),
                ..ty.pointer().into()
            },
            found => found?,
        })
    };
    overload.definition.parameters.iter().map(parameter).collect()
}

impl Chosen {
    /// `None` if the declaration cannot take these arguments at all.
    pub fn new(cx: &Context, overload: &Overload, given: Given) -> Result<Option<Self>> {
        let (written, names) = (&overload.definition.parameters, overload.template_parameters());
        let positional = given.values.len() - given.keywords.len();
        let position = |at: usize| match at < positional {
            true => Some(at),
            false => given
                .keywords
                .iter()
                .position(|it| written.get(at).is_some_and(|own| own.name == *it))
                .map(|it| positional + it),
        };
        let order: Option<Vec<_>> = (0..given.values.len()).map(position).collect();
        let fits = overload.takes(given.values.len()) && given.template.len() <= names.len();
        let Some(order) = order.filter(|_| fits) else { return Ok(None) };
        let explicit = names.iter().map(|it| it.name.clone()).zip(given.template.iter().cloned());
        let mut deducer = Deducer {
            cx,
            overload,
            generics: Generics {
                class: overload.class.clone(),
                bound: explicit.collect(),
                ..Generics::default()
            },
            explicit: given.template.len(),
            has_conflict: false,
            forwards: false,
        };
        for (parameter, value) in written.iter().zip(order.iter().map(|at| &given.values[*at])) {
            if let Some(ty) = deduced_type(value).filter(|_| names.len() > deducer.explicit) {
                deducer.deduce(&written_type(parameter), ty.into());
            }
        }
        deducer.take_objects(written.iter().zip(order.iter().map(|at| &given.values[*at])));
        let Deducer { generics, has_conflict, forwards, .. } = deducer;
        let bound = |name: &str| generics.bound.iter().find(|it| it.0 == name).map(|it| &it.1);
        if has_conflict || names.iter().any(|it| !it.is_optional && bound(&it.name).is_none()) {
            return Ok(None);
        }
        // `T&&` deduces a reference from an lvalue, which only the C++ compiler need know.
        let spelled = names.iter().take(if forwards { given.template.len() } else { names.len() });
        let spelled = spelled.map_while(|it| spell_qualified(cx.declarations, bound(&it.name)?));
        let template =
            Template { arguments: spelled.collect(), is_deduced: given.template.is_empty() };
        let parameters = parameters(cx, overload, &generics)?;
        Ok(Some(Self { overload: overload.clone(), generics, parameters, order, template }))
    }

    fn cost(&self, cx: &Context, values: &[Expr]) -> Option<Cost> {
        let mut cost = Cost::default();
        let mut pairs = self.parameters.iter().zip(&self.order);
        pairs
            .try_for_each(|(parameter, at)| cost.add(cx, &values[*at], parameter.ty.referent()))?;
        Some(cost)
    }

    /// That of a constructor counts for nothing.
    fn written_result(&self) -> Option<&CType> {
        self.overload.signature()?.result.as_ref().filter(|_| !self.is_constructor())
    }

    fn is_constructor(&self) -> bool {
        self.overload.definition.name == CONSTRUCTOR
    }

    /// Its declared result.
    pub fn result(&self, cx: &Context) -> Result<Argument> {
        match self.written_result() {
            Some(written) => resolve_argument(
                cx.declarations,
                self.generics.environment(self.overload.scope),
                written,
            ),
            None if self.is_constructor() => Ok(Type::Void.into()),
            None => Ok(Type::OBJECT.into()),
        }
    }

    /// The operation `form`, on `first` and then on the arguments.
    pub fn invoke(
        &self,
        cx: &Context,
        form: Form,
        result: Argument,
        first: Option<Expr>,
        values: &[Expr],
    ) -> Result<Invoke> {
        let environment = self.generics.environment(self.overload.scope);
        let conduct = conduct(cx, &self.overload, environment, &result.ty)?;
        let name = self.written_result().map(|it| name_as_written(cx, it, &result.ty));
        let mut invoke = Invoke::new(form, result).on(cx, first)?;
        invoke.result_name = name;
        for (position, at) in self.order.iter().enumerate() {
            let Some(value) = values.get(*at).cloned() else { continue };
            let cx = &cx.at(value.span);
            invoke = match self.parameters.get(position) {
                Some(parameter) => invoke.given(cx, value, parameter)?,
                None => invoke.on(cx, [value])?,
            };
        }
        invoke.conduct = conduct;
        Ok(invoke)
    }
}

/// What a declaration with this result says of exceptions and of the GIL.
pub(super) fn conduct(
    cx: &Context,
    overload: &Overload,
    environment: Environment,
    result: &Type,
) -> Result<Conduct> {
    let (declarations, definition) = (cx.declarations, &overload.definition);
    let Some(written) = overload.signature() else { return Ok(Conduct::PLAIN) };
    let is_own = overload.class.as_ref().is_some_and(|it| declarations[it.class].is_own);
    if is_own && overload.scope == ScopeId::MAIN && definition.body.is_empty() {
        return Err(cx.error(format!("`{}` is declared and not defined", definition.name)));
    }
    let mut conduct =
        Conduct { nogil: written.nogil || written.with_gil, is_checked: true, ..Conduct::PLAIN };
    match &written.exception {
        ExceptionSpec::Cpp(CppHandler::Standard) => {}
        ExceptionSpec::Cpp(CppHandler::AlsoPython) => conduct.exceptions = Exceptions::Check,
        ExceptionSpec::Cpp(CppHandler::Named(name)) => {
            (conduct.handler, conduct.handler_operand) =
                match declarations.lookup(overload.scope, name) {
                    Some(Symbol::Overloads(all)) => (Handler::Extern(all[0].c_name().into()), None),
                    Some(Symbol::Function(all)) if let [function] = *all => {
                        let candidate = Candidate { function, dispatch: None };
                        (
                            Handler::Pointer,
                            Some(cx.apply(MemoryOp::Function(candidate), Type::Void.pointer(), [])),
                        )
                    }
                    Some(Symbol::Broken(error)) => return Err(crate::used_at(&error, cx.span)),
                    _ => (Handler::Class(name.clone()), Some(cx.globals())),
                }
        }
        ExceptionSpec::Unspecified if !is_own || written.result.is_none() => {
            conduct.is_checked = result.is_object()
        }
        _ => {
            conduct.exceptions = match resolve_signature(
                declarations,
                environment,
                Vec::new(),
                written,
                !is_own,
                definition.span,
            )?
            .exceptions
            {
                Exceptions::Implied => Exceptions::Check,
                exceptions => exceptions,
            };
            conduct.is_checked = conduct.exceptions != Exceptions::Never;
        }
    }
    Ok(conduct)
}

/// The best of the declarations that can take the arguments, each of which sees them from its own
/// position on. With `is_strict`, an object is converted only to what its type says.
pub fn best<'a>(
    cx: &Context,
    candidates: impl IntoIterator<Item = (&'a Overload, usize)>,
    given: Given,
    is_strict: bool,
) -> Result<Option<(Chosen, usize)>> {
    let (mut viable, mut failure) = (Vec::new(), None);
    for (overload, start) in candidates {
        match Chosen::new(cx, overload, Given { values: &given.values[start..], ..given }) {
            Ok(chosen) => viable.extend(chosen.map(|it| (it, start))),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    // The conversion of an argument has a better message for the only candidate.
    if viable.len() == 1 && !is_strict {
        return Ok(viable.pop());
    }
    let rank = |(chosen, start): (Chosen, usize)| {
        let cost =
            chosen.cost(cx, &given.values[start..]).filter(|it| !is_strict || it.forced == 0)?;
        let signature = chosen.overload.signature()?;
        let ties = (
            signature.variadic,
            !signature.template_parameters.is_empty(),
            signature.is_const != given.is_const,
        );
        Some(((cost, ties), chosen, start))
    };
    let mut ranked: Vec<_> = viable.into_iter().filter_map(rank).collect();
    ranked.sort_by_key(|it| it.0);
    if let [(first, a, start), (second, b, _), ..] = &ranked[..]
        && first == second
        && (a.parameters.iter().zip(&b.parameters).zip(&given.values[*start..]))
            .any(|((a, b), value)| value.is_reference() && a.ty.referent() != b.ty.referent())
    {
        let error = cx.error(format!(
            "the arguments do not decide which `{}` is meant",
            a.overload.definition.name
        ));
        return Err(error.with_help("cast each Python object to the type of its parameter"));
    }
    match (ranked.into_iter().next(), failure) {
        (None, Some(error)) if !is_strict => Err(error),
        (found, _) => Ok(found.map(|(_, chosen, start)| (chosen, start))),
    }
}

/// As [`best`], for a call, which must have a match. `name` is what the program calls.
pub fn choose(cx: &Context, name: &str, candidates: &[Overload], given: Given) -> Result<Chosen> {
    let found = best(cx, candidates.iter().map(|it| (it, 0)), given, false)?;
    found.map(|it| it.0).ok_or_else(|| no_match(cx, name, candidates, given.values))
}

pub fn no_match(cx: &Context, name: &str, candidates: &[Overload], values: &[Expr]) -> Diagnostic {
    const MOST_LISTED: usize = 4;
    let types: Vec<_> = values.iter().map(|value| cx.declarations.type_name(&value.ty)).collect();
    let mut error = cx.error(format!("no declaration of `{name}` takes ({})", types.join(", ")));
    for overload in candidates.iter().take(MOST_LISTED) {
        let span = overload.definition.span;
        let text = cx
            .sources
            .text(span.source)
            .get(span.start as usize..span.end as usize)
            .unwrap_or_default();
        let text = text.split(['#', ':']).next().unwrap_or_default().split_whitespace();
        error.notes.push(format!("there is `{}`", text.collect::<Vec<_>>().join(" ")));
    }
    error.notes.extend(
        candidates
            .get(MOST_LISTED..)
            .filter(|it| !it.is_empty())
            .map(|it| format!("and {} more", it.len())),
    );
    error
}

impl Cost {
    /// `None` if the value does not convert.
    fn add(&mut self, cx: &Context, value: &Expr, to: &Type) -> Option<()> {
        let declarations = cx.declarations;
        let text = Type::Int(Integer::Char).pointer();
        let from = match (&value.ty, value.as_literal()) {
            (_, Some(Literal::Null)) if matches!(to, Type::Pointer { .. }) => {
                self.other_pointers += u32::from(to.pointee() != Some(&Type::Void));
                return Some(());
            }
            (Type::Object { class: from, .. }, _) if let Type::Object { class, .. } = to => {
                self.from_objects += u32::from(from != class);
                self.forced += u32::from(!is_within(declarations, *from, *class));
                return Some(());
            }
            // A string's own class keeps the zeros in it.
            (&Type::BYTES, _) | (_, Some(Literal::Str(_))) if is_text_class(declarations, to) => {
                self.other += 1;
                return Some(());
            }
            (&Type::BYTES, _) | (_, Some(Literal::Str(_))) if to.is_string() => text,
            _ if value.as_character().is_some() && to.rank() == 1 => {
                self.from_objects += 1;
                return Some(());
            }
            (&Type::BIG_INTEGER, _) if to.is_integer() => Type::Int(Integer::LongLong),
            (Type::Object { .. }, _) => {
                let is_literal =
                    value.as_literal().is_some() || matches!(value.kind, Kind::Display(_));
                let suits = cpp_converts(declarations, to)
                    || matches!(value.kind, Kind::Display(_)) && to.is_aggregate();
                self.forced += 1;
                return (suits && !(is_literal && to.is_real())).then_some(());
            }
            (ty, _) => ty.decayed(),
        };
        let rank = |ty: &Type| {
            u32::from(ty.rank()) + u32::from(ty.scalar().is_some_and(|it| it.is_unsigned()))
        };
        match (&from, to) {
            _ if is_same_type(declarations, &from, to) => {}
            (Type::Cpp(from), Type::Cpp(class)) if is_same_but_const(cx, from, class) => {
                self.to_bases += 1
            }
            (Type::Cpp(from), Type::Cpp(class))
                if inheritance_distance(declarations, from, class).is_some() =>
            {
                self.other += 1
            }
            (_, Type::Cpp(_)) if from.is_string() && is_text_class(declarations, to) => {
                self.other += 1
            }
            (Type::Void, _) => return None,
            // The class may have a constructor that converts.
            (_, Type::Cpp(_)) => self.forced += 2,
            (_, Type::Object { .. }) if cpp_converts(declarations, &from) => self.other += 1,
            (Type::Int(_), Type::Enum(..)) => self.forced += 1,
            (Type::Enum(..), Type::Enum(..)) => self.forced += 2,
            (Type::Enum(..), Type::Int(_)) => self.ranks += u32::from(to.rank()),
            (Type::Int(_), Type::Int(Integer::Int)) if rank(&from) < 3 => self.ranks += 1,
            (Type::Int(a), Type::Int(b)) if a.is_truth() && b.is_truth() => self.narrowings += 1,
            (Type::Int(a), Type::Int(b)) => {
                // `bool` is a typedef of `bint` to Cython.
                let rank = |ty: &Type| if *ty == Type::Int(Integer::Bool) { 3 } else { rank(ty) };
                self.ranks += rank(&from).abs_diff(rank(to)) + 1;
                self.narrowings += 2 * u32::from(to.rank() < from.rank())
                    + u32::from(a.scalar().is_unsigned() != b.scalar().is_unsigned());
            }
            (Type::Float(a), Type::Float(b)) => {
                self.ranks += if *b == Float::Double && a < b { 1 } else { 2 }
            }
            (Type::Int(_) | Type::Enum(..), Type::Float(_)) => self.other += 1,
            (_, Type::Complex(_)) if from.is_number() => self.other += 1,
            (Type::Pointer { .. } | Type::Float(_), Type::Int(integer)) if integer.is_truth() => {
                self.forced += 1
            }
            (Type::Pointer { target: a, .. }, Type::Pointer { target: b, .. }) => {
                match (&**a, &**b) {
                    (a, b) if is_same_type(declarations, a, b) => {}
                    (_, Type::Void) => self.to_void += 1,
                    (Type::Cpp(a), Type::Cpp(b))
                        if let Some(distance) = inheritance_distance(declarations, a, b) =>
                    {
                        self.to_bases += distance
                    }
                    (Type::Cpp(a), Type::Cpp(b)) if is_same_but_const(cx, a, b) => {
                        self.to_bases += 1
                    }
                    _ if from.points_like(to) => self.other_pointers += 1,
                    _ => return None,
                }
            }
            _ if from.is_like(to) => self.other += 1,
            _ => return None,
        }
        Some(())
    }
}

/// The type that an argument gives a template parameter.
fn deduced_type(value: &Expr) -> Option<Type> {
    match value.as_literal() {
        Some(Literal::Bytes(_) | Literal::Str(_)) => {
            Some(Type::Pointer { target: Type::Int(Integer::Char).into(), is_const: true })
        }
        _ if value.ty == Type::SoftComplex => Some(Type::DOUBLE),
        _ => (!value.ty.is_object()).then(|| value.ty.decayed()),
    }
}

/// Matches the parameters of a function template, as written, against the types of its arguments.
struct Deducer<'a> {
    cx: &'a Context<'a>,
    overload: &'a Overload,
    generics: Generics,
    /// How many of the template's arguments the call gives.
    explicit: usize,
    has_conflict: bool,
    /// A parameter is a forwarding reference.
    forwards: bool,
}

impl Deducer<'_> {
    fn deduce(&mut self, written: &CType, actual: Argument) {
        let declarations = self.cx.declarations;
        match (&written.kind, &actual.ty) {
            (CTypeKind::Named(path), _) if let [name] = &path[..] => self.bind(name, actual),
            (CTypeKind::Const(inner), _) => {
                self.deduce(inner, Argument { is_const: false, ..actual })
            }
            (CTypeKind::Reference(inner), ty) => {
                self.forwards |= matches!(inner.kind, CTypeKind::Reference(_));
                self.deduce(inner, ty.referent().clone().into());
            }
            (
                CTypeKind::Pointer(inner) | CTypeKind::Array { element: inner, .. },
                Type::Pointer { target, is_const },
            ) => {
                self.deduce(inner, Argument { is_const: *is_const, ..(**target).clone().into() });
            }
            (CTypeKind::Nested { outer, .. }, Type::Cpp(class))
                if let Some(around) = &class.outer =>
            {
                self.deduce(outer, Type::Cpp(around.clone()).into());
            }
            (CTypeKind::Function { parameters, signature }, Type::Function(found)) => {
                for (parameter, ty) in parameters.iter().zip(&found.parameters) {
                    self.deduce(&written_type(parameter), ty.clone().into());
                }
                signature.result.iter().for_each(|it| self.deduce(it, found.result.clone().into()));
            }
            (CTypeKind::Indexed { base, args, .. }, Type::Cpp(class)) => {
                let environment = self.generics.environment(self.overload.scope);
                let Ok(Type::Cpp(template)) = generic_type(declarations, environment, base) else {
                    return;
                };
                let name = &declarations[template.class].c_name;
                let ancestors = ancestors_of(declarations, class).unwrap_or_default();
                let found = ancestors.iter().find(|it| declarations[it.0.class].c_name == *name);
                for (written, actual) in
                    args.iter().zip(found.iter().flat_map(|it| &it.0.arguments))
                {
                    CType::from_expression(written)
                        .iter()
                        .for_each(|it| self.deduce(it, actual.clone()));
                }
            }
            _ => {}
        }
    }

    /// Lets a parameter that nothing else decides be a Python object, which C++ only borrows. So the
    /// function must return nothing, since a result would be taken for a new reference.
    fn take_objects<'b>(&mut self, arguments: impl Iterator<Item = (&'b Parameter, &'b Expr)>) {
        let result = self.overload.signature().and_then(|it| it.result.as_ref());
        let is_void = |it: &CType| matches!(&it.kind, CTypeKind::Named(path) if *path == ["void"]);
        if !result.is_some_and(is_void) && self.overload.definition.name != CONSTRUCTOR {
            return;
        }
        for (parameter, _) in arguments.filter(|(_, value)| value.ty.is_object()) {
            if let CTypeKind::Named(path) = &written_type(parameter).kind
                && let [name] = &path[..]
                && self.generics.bound.iter().all(|it| it.0 != *name)
            {
                self.bind(name, Type::OBJECT.into());
            }
        }
    }

    fn bind(&mut self, name: &str, actual: Argument) {
        if self.overload.template_parameters().iter().skip(self.explicit).all(|it| it.name != name)
        {
            return;
        }
        match self.generics.bound.iter_mut().find(|it| it.0 == name) {
            Some((_, known)) => {
                known.is_const |= actual.is_const;
                self.has_conflict |= !is_same_type(self.cx.declarations, &known.ty, &actual.ty)
                    && !known.ty.is_like(&actual.ty);
            }
            None => self.generics.bound.push((name.into(), actual)),
        }
    }
}
