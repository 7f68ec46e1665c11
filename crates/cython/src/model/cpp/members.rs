//! Finds the members of C++ classes, and resolves the types that involve templates and classes.

use std::sync::Arc;

use hotloop_ir::{Diagnostic, Span};
use hotloop_syntax::ast::{CType, CTypeKind, CVariable, Expr, ExprKind};

use super::{Argument, CONSTRUCTOR, CppType, Generics, Member, Overload, Result};
use crate::model::cpp::spelling::spell_as_written;
use crate::model::lookup::generic_type;
use crate::model::symbols::{Declarations, Environment, Symbol};
use crate::model::types::{Signature, Type};

/// Declarations that refer to each other in a circle end at this depth.
const MAX_DEPTH: u32 = 40;

fn deeper<T>(
    declarations: &Declarations,
    span: Span,
    look: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let depth = declarations.cpp.depth.get();
    if depth == MAX_DEPTH {
        return Err(Diagnostic::new("this class is declared in terms of itself", span));
    }
    declarations.cpp.depth.set(depth + 1);
    let found = look();
    declarations.cpp.depth.set(depth);
    found
}

/// The classes that it directly derives from.
pub fn bases_of(declarations: &Declarations, ty: &CppType) -> Result<Vec<Arc<CppType>>> {
    let class = &declarations[ty.class];
    let names = class.parameters.iter().map(|it| it.name.clone());
    let left_out = names.clone().skip(ty.arguments.len()).collect();
    let generics = Generics {
        class: ty.outer.clone(),
        bound: names.zip(ty.arguments.clone()).collect(),
        left_out,
    };
    let base = |written: &CType| match generic_type(
        declarations,
        generics.environment(class.scope),
        written,
    )? {
        // A template that is named without arguments gets those of the same names.
        Type::Cpp(base) if base.arguments.is_empty() => {
            let parameters = declarations[base.class].parameters.iter();
            let found =
                parameters.map_while(|it| parameter_argument(declarations, &generics, &it.name));
            Ok(CppType { arguments: found.cloned().collect(), ..(*base).clone() }.into())
        }
        Type::Cpp(base) => Ok(base),
        _ => Err(Diagnostic::new("a base of a C++ class must be a C++ class", written.span)),
    };
    deeper(declarations, class.span, || class.bases.iter().map(base).collect())
}

/// The class itself and all that it derives from, each with its distance.
pub fn ancestors_of(
    declarations: &Declarations,
    ty: &Arc<CppType>,
) -> Result<Vec<(Arc<CppType>, u32)>> {
    let (mut all, mut next) = (vec![(ty.clone(), 0)], 0);
    while let Some((class, distance)) = all.get(next).cloned() {
        if distance == MAX_DEPTH {
            return Err(Diagnostic::new(
                "this class derives from itself",
                declarations[ty.class].span,
            ));
        }
        for base in bases_of(declarations, &class)? {
            if all.iter().all(|known| known.0 != base) {
                all.push((base, distance + 1));
            }
        }
        next += 1;
    }
    Ok(all)
}

/// Whether the two are one class, which several files may declare.
pub fn is_same_class(declarations: &Declarations, a: &CppType, b: &CppType) -> bool {
    let is_same = |(a, b): (&Argument, &Argument)| {
        a.is_const == b.is_const && is_same_type(declarations, &a.ty, &b.ty)
    };
    declarations[a.class].c_name == declarations[b.class].c_name
        && a.arguments.len() == b.arguments.len()
        && a.arguments.iter().zip(&b.arguments).all(is_same)
        && match (&a.outer, &b.outer) {
            (Some(a), Some(b)) => is_same_class(declarations, a, b),
            (a, b) => a.is_none() && b.is_none(),
        }
}

pub fn is_same_type(declarations: &Declarations, a: &Type, b: &Type) -> bool {
    match (a, b) {
        (Type::Cpp(a), Type::Cpp(b)) => is_same_class(declarations, a, b),
        _ => a == b,
    }
}

/// How many steps of inheritance lead from `derived` to `base`, if any do.
pub fn inheritance_distance(
    declarations: &Declarations,
    derived: &Arc<CppType>,
    base: &CppType,
) -> Option<u32> {
    let ancestors = ancestors_of(declarations, derived).ok()?;
    ancestors.iter().find(|(it, _)| is_same_class(declarations, it, base)).map(|found| found.1)
}

/// The base of both that derives from all their other common bases.
pub fn common_base(
    declarations: &Declarations,
    a: &Arc<CppType>,
    b: &Arc<CppType>,
) -> Option<Arc<CppType>> {
    let ancestors = ancestors_of(declarations, a).ok()?.into_iter().map(|(it, _)| it);
    let common: Vec<_> =
        ancestors.filter(|it| inheritance_distance(declarations, b, it).is_some()).collect();
    common
        .iter()
        .find(|it| common.iter().all(|base| inheritance_distance(declarations, it, base).is_some()))
        .cloned()
}

/// A member, with the class among the ancestors that declares it.
fn find_member<'a>(
    declarations: &'a Declarations,
    ty: &Arc<CppType>,
    name: &str,
) -> Result<Option<(Arc<CppType>, &'a Member)>> {
    if let Some(member) = declarations[ty.class].members.get(name) {
        return Ok(Some((ty.clone(), member)));
    }
    let mut ancestors = ancestors_of(declarations, ty)?.into_iter();
    Ok(ancestors.find_map(|(it, _)| Some((it.clone(), declarations[it.class].members.get(name)?))))
}

/// The methods of this name, with those of the bases last. Constructors are not inherited.
pub fn methods_named(
    declarations: &Declarations,
    ty: &Arc<CppType>,
    name: &str,
) -> Result<Vec<Overload>> {
    let mut found = Vec::new();
    for (class, distance) in ancestors_of(declarations, ty)? {
        let declared = &declarations[class.class];
        if let Some(Member::Methods(all)) = declared.members.get(name)
            && (distance == 0 || name != CONSTRUCTOR)
        {
            found.extend(all.iter().map(|definition| Overload {
                definition: definition.clone(),
                scope: declared.scope,
                class: Some(class.clone()),
            }));
        }
    }
    Ok(found)
}

/// The declaration of a field, and its type.
pub fn class_field<'a>(
    declarations: &'a Declarations,
    ty: &Arc<CppType>,
    name: &str,
) -> Result<Option<(&'a CVariable, Argument)>> {
    let Some((class, Member::Field(field))) = find_member(declarations, ty, name)? else {
        return Ok(None);
    };
    let generics = Generics::of(&class);
    let ty = resolve_argument(
        declarations,
        generics.environment(declarations[class.class].scope),
        &field.c_type,
    )?;
    Ok(Some((field, ty)))
}

/// The type or the constant `ty.name`.
pub fn nested_symbol(
    declarations: &Declarations,
    ty: &Arc<CppType>,
    name: &str,
) -> Result<Option<Symbol>> {
    let Some((class, member)) = find_member(declarations, ty, name)? else { return Ok(None) };
    Ok(match member {
        Member::Class(inner) => {
            let inner = CppType { outer: Some(class), ..CppType::named(*inner) };
            Some(Symbol::Type(Type::Cpp(inner.into())))
        }
        Member::Typedef(target) => {
            let generics = Generics::of(&class);
            let environment = generics.environment(declarations[class.class].scope);
            Some(Symbol::Type(deeper(declarations, target.span, || {
                generic_type(declarations, environment, target)
            })?))
        }
        Member::Declared(symbol) => Some(symbol.clone()),
        Member::Field(_) | Member::Methods(_) => None,
    })
}

pub(crate) fn nested_type(
    declarations: &Declarations,
    outer: &Type,
    name: &str,
    span: Span,
) -> Result<Type> {
    match outer
        .as_class()
        .map(|class| nested_symbol(declarations, class, name))
        .transpose()?
        .flatten()
    {
        Some(Symbol::Type(ty)) => Ok(ty),
        Some(Symbol::Broken(error)) => Err(crate::model::lookup::used_at(&error, span)),
        _ => Err(Diagnostic::new(
            format!("`{}` has no type `{name}`", declarations.type_name(outer)),
            span,
        )),
    }
}

/// The argument of the template parameter that `name` means.
pub(super) fn parameter_argument<'a>(
    declarations: &Declarations,
    generics: &'a Generics,
    name: &str,
) -> Option<&'a Argument> {
    let bound = generics.bound.iter().find(|(it, _)| it == name).map(|(_, it)| it);
    let mut classes = std::iter::successors(generics.class.as_ref(), |it| it.outer.as_ref());
    bound.or_else(|| {
        classes.find_map(|class| {
            let mut parameters = declarations[class.class].parameters.iter().zip(&class.arguments);
            parameters.find(|(it, _)| it.name == name).map(|(_, argument)| argument)
        })
    })
}

/// The type with this dotted name, if that starts with a template parameter, an enclosing class
/// or one of its members.
pub(crate) fn generic_name(
    declarations: &Declarations,
    generics: &Generics,
    path: &[String],
    span: Span,
) -> Result<Option<Type>> {
    let Some((name, rest)) = path.split_first() else { return Ok(None) };
    let mut first = parameter_argument(declarations, generics, name).map(|it| it.ty.clone());
    for class in std::iter::successors(generics.class.as_ref(), |it| it.outer.as_ref()) {
        if first.is_some() {
            break;
        } else if declarations[class.class].name == *name {
            first = Some(Type::Cpp(class.clone()));
        } else if let Some(Symbol::Type(ty)) = nested_symbol(declarations, class, name)? {
            first = Some(ty);
        }
    }
    let within =
        |first| rest.iter().try_fold(first, |ty, name| nested_type(declarations, &ty, name, span));
    first.map(within).transpose()
}

/// A type together with what C++ knows of it besides.
pub fn resolve_argument(
    declarations: &Declarations,
    environment: Environment,
    written: &CType,
) -> Result<Argument> {
    let (is_const, inner) = match &written.kind {
        CTypeKind::Const(inner) => (true, &**inner),
        _ => (false, written),
    };
    if let (CTypeKind::Named(path), Some(generics)) = (&inner.kind, environment.generics)
        && let [name] = &path[..]
        && let Some(known) = parameter_argument(declarations, generics, name)
    {
        return Ok(Argument { is_const: is_const || known.is_const, ..known.clone() });
    }
    // Only C++ sees the argument, so it may be a name that is no type to a probe, such as `"3"`.
    let generics = environment.generics.cloned().unwrap_or_default();
    let ty = generic_type(
        declarations,
        Environment { generics: Some(&generics), ..environment },
        inner,
    )?;
    let spelled = spell_as_written(declarations, environment, Some(inner), &ty).map(Into::into);
    Ok(Argument { ty, is_const, spelled })
}

/// The argument that an item of `name[...]` gives a template.
pub fn written_argument(
    declarations: &Declarations,
    environment: Environment,
    written: &Expr,
) -> Result<Argument> {
    let not_a_type = || Diagnostic::new("a template's argument must be a type", written.span);
    let argument = match &written.kind {
        // Within an expression, `int(double)` has been read as a call.
        ExprKind::Call { func, args, keywords } if keywords.is_empty() => {
            let ty = |it| written_argument(declarations, environment, it).map(|it| it.ty);
            let parameters = args.iter().map(ty).collect::<Result<_>>()?;
            Type::Function(Signature { result: ty(func)?, ..Signature::plain(parameters) }.into())
                .into()
        }
        _ => resolve_argument(
            declarations,
            environment,
            &CType::from_expression(written).ok_or_else(not_a_type)?,
        )?,
    };
    if matches!(argument.ty, Type::Object { .. } | Type::View(_)) {
        let error =
            Diagnostic::new("a template's argument cannot be a Python object", written.span);
        return Err(error.with_help("use `PyObject *`, and count its references yourself"));
    }
    Ok(argument)
}

/// Whether `ty[...]` means an instance of a template, and not an array.
pub(crate) fn is_template(
    declarations: &Declarations,
    ty: &Type,
    environment: Environment,
) -> bool {
    ty.as_class().is_some_and(|class| {
        // Within a template, its own name has its own arguments unless it is given others.
        let is_bare = class.arguments.is_empty() || environment.generics.is_some();
        !declarations[class.class].parameters.is_empty() && is_bare
    })
}

/// `template[written]`.
pub(crate) fn instantiate(
    declarations: &Declarations,
    environment: Environment,
    template: &CppType,
    written: &[Expr],
    span: Span,
) -> Result<Type> {
    let class = &declarations[template.class];
    let least = class.parameters.iter().filter(|it| !it.is_optional).count();
    if !(least..=class.parameters.len()).contains(&written.len()) {
        let (name, given) = (&class.name, written.len());
        return Err(Diagnostic::new(
            format!("`{name}` takes {least} template arguments, not {given}"),
            span,
        ));
    }
    // An optional parameter of the enclosing template that has no argument is passed on as such.
    let is_left_out = |it: &&Expr| {
        let generics = environment.generics.filter(|_| it.as_name().is_some());
        generics.is_some_and(|generics| {
            is_left_out(declarations, generics, it.as_name().unwrap_or_default())
        })
    };
    let given = written.iter().take_while(|it| !is_left_out(it));
    let arguments =
        given.map(|it| written_argument(declarations, environment, it)).collect::<Result<_>>()?;
    Ok(Type::Cpp(CppType { arguments, ..template.clone() }.into()))
}

fn is_left_out(declarations: &Declarations, generics: &Generics, name: &str) -> bool {
    generics.left_out.iter().any(|it| it == name)
        || std::iter::successors(generics.class.as_ref(), |it| it.outer.as_ref()).any(|class| {
            let mut parameters =
                declarations[class.class].parameters.iter().skip(class.arguments.len());
            parameters.any(|it| it.name == name && it.is_optional)
        })
}

/// `T&`, or `T&&` if `written` is a reference itself.
pub(crate) fn reference_type(
    declarations: &Declarations,
    environment: Environment,
    written: &CType,
) -> Result<Type> {
    if !declarations.is_cpp() {
        return Err(needs_cpp("a reference", written.span));
    }
    let (is_rvalue, written) = match &written.kind {
        CTypeKind::Reference(inner) => (true, &**inner),
        _ => (false, written),
    };
    match resolve_argument(declarations, environment, written)? {
        Argument { ty: Type::Object { .. } | Type::View(_), .. } => {
            Err(Diagnostic::new("a reference cannot refer to a Python object", written.span))
        }
        Argument { ty: ty @ Type::Reference { .. }, .. } => Ok(ty),
        Argument { ty, is_const, .. } => {
            Ok(Type::Reference { target: ty.into(), is_const, is_rvalue })
        }
    }
}

/// The type as Cython's messages spell it.
pub(crate) fn class_name(declarations: &Declarations, ty: &CppType) -> String {
    let argument = |it: &Argument| {
        format!("{}{}", if it.is_const { "const " } else { "" }, declarations.type_name(&it.ty))
    };
    let arguments: Vec<_> = ty.arguments.iter().map(argument).collect();
    match &declarations[ty.class].name {
        name if arguments.is_empty() => name.clone(),
        name => format!("{name}[{}]", arguments.join(",")),
    }
}

/// The error for a construct of C++ in a module that is C.
pub fn needs_cpp(what: &str, span: Span) -> Diagnostic {
    Diagnostic::new(format!("{what} needs C++, and this module is C"), span)
        .with_help("start the file with the comment `# distutils: language = c++`")
}
