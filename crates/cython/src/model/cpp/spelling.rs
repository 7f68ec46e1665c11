//! How types are spelled in a C++ shim. A declarator can follow each spelling.

use hotloop_syntax::ast::{CType, CTypeKind};

use super::{Argument, CppType};
use crate::model::cpp::members::parameter_argument;
use crate::model::header::name_in_c;
use crate::model::symbols::{Declarations, Environment, ScopeId};
use crate::model::types::{Integer, ObjectClass, Type};

/// The name that stands for `std::complex`, whose header is included only where it is needed.
pub(super) const COMPLEX: &str = "hotloop_complex";

impl Type {
    /// The type of C's own that holds a real number.
    pub(crate) fn machine_name(&self) -> Option<&'static str> {
        match self {
            Self::Int(Integer::Bint) | Self::Enum(_, Integer::Bint) => Some("int"),
            Self::Int(Integer::Bool) | Self::Enum(_, Integer::Bool) => Some("bool"),
            Self::Int(integer) | Self::Enum(_, integer) => Some(integer.name()),
            Self::Float(float) => Some(float.name()),
            _ => None,
        }
    }
}

/// `None` for a fused type, or a template without its arguments.
pub fn spell_cpp(declarations: &Declarations, ty: &Type) -> Option<String> {
    spell_as_written(declarations, ScopeId::MAIN.into(), None, ty)
}

pub fn spell_argument(declarations: &Declarations, argument: &Argument) -> Option<String> {
    let spelled = argument.spelled.as_deref().map(str::to_owned);
    spelled.or_else(|| spell_cpp(declarations, &argument.ty))
}

/// The same, with its `const`.
pub fn spell_qualified(declarations: &Declarations, argument: &Argument) -> Option<String> {
    Some(spell_argument(declarations, argument)? + if argument.is_const { " const" } else { "" })
}

/// With the names of the headers' typedefs where `written` has them.
pub fn spell_as_written(
    declarations: &Declarations,
    environment: Environment,
    written: Option<&CType>,
    ty: &Type,
) -> Option<String> {
    let element = match written.map(|written| &written.kind) {
        Some(CTypeKind::Const(inner)) => {
            return spell_as_written(declarations, environment, Some(inner), ty);
        }
        Some(CTypeKind::Named(path))
            if let (Some(generics), [name]) = (environment.generics, &path[..])
                && let Some(argument) = parameter_argument(declarations, generics, name) =>
        {
            return spell_argument(declarations, argument);
        }
        Some(CTypeKind::Named(path))
            if !ty.needs_cpp()
                && let Some(name) = name_in_c(declarations, environment.scope, path) =>
        {
            return Some(name.trim().into());
        }
        Some(CTypeKind::Pointer(element) | CTypeKind::Array { element, .. }) => Some(&**element),
        Some(CTypeKind::Reference(element)) => match &element.kind {
            CTypeKind::Reference(element) => Some(&**element),
            _ => Some(&**element),
        },
        _ => None,
    };
    let part = |ty| spell_as_written(declarations, environment, element, ty);
    let qualifier = |is_const: &bool| if *is_const { " const" } else { "" };
    Some(match ty {
        Type::Void => "void".into(),
        Type::Cpp(class) => spell_class(declarations, class)?,
        Type::Complex(part) => format!("{COMPLEX}<{}>", part.name()),
        Type::Pointer { target, is_const } => {
            format!("{}{} *", part(target)?, qualifier(is_const))
        }
        Type::Reference { target, is_const, is_rvalue } => {
            let sign = if *is_rvalue { "&&" } else { "&" };
            format!("{}{} {sign}", part(target)?, qualifier(is_const))
        }
        Type::Array(item, length) => format!("hotloop::type<{}[{length}]>", part(item)?),
        Type::Struct(id) => match &declarations[*id].c_name {
            Some(name) => name.clone(),
            None => {
                generated_name(declarations, &format!("{}_{}", declarations[*id].name, id.0), ty)
            }
        },
        Type::Tuple(items) => {
            let items: Vec<_> =
                items.iter().map(|it| spell_cpp(declarations, it)).collect::<Option<_>>()?;
            generated_name(
                declarations,
                &crate::headers::stable_name("tuple", &items.join(",")),
                ty,
            )
        }
        Type::Enum(id, _) if let Some(name) = &declarations[*id].c_name => name.clone(),
        Type::Function(signature) if !signature.has_mode => {
            let mut list: Vec<_> = signature
                .parameters
                .iter()
                .map(|it| spell_cpp(declarations, it))
                .collect::<Option<_>>()?;
            list.extend(signature.variadic.then(|| "...".into()));
            format!(
                "hotloop::type<{} ({})>",
                spell_cpp(declarations, &signature.result)?,
                list.join(", ")
            )
        }
        Type::Object { class: ObjectClass::Class(id), .. }
            if let Some(name) = &declarations[*id].c_name =>
        {
            format!("{name} *")
        }
        Type::View(_) => "hotloop::View".into(),
        &Type::TYPE => "PyTypeObject *".into(),
        Type::Object { .. } => "PyObject *".into(),
        _ => ty.machine_name()?.into(),
    })
}

fn spell_class(declarations: &Declarations, ty: &CppType) -> Option<String> {
    let class = &declarations[ty.class];
    if class.is_own {
        return spell_own_class(declarations, ty);
    }
    let outer = match &ty.outer {
        Some(outer) if !class.c_name.contains("::") => spell_class(declarations, outer)? + "::",
        _ => String::new(),
    };
    let arguments = ty.arguments.iter().map(|it| spell_qualified(declarations, it));
    let arguments = arguments.collect::<Option<Vec<_>>>()?.join(", ");
    match class.parameters.first() {
        None => Some(format!("{outer}{}", class.c_name)),
        Some(first) if ty.arguments.is_empty() && !first.is_optional => None,
        Some(_) => Some(format!("{outer}{}<{arguments} >", class.c_name)),
    }
}

/// Each instance of a template is a class of its own, whichever typedefs its arguments are written with.
fn spell_own_class(declarations: &Declarations, ty: &CppType) -> Option<String> {
    let mut arguments = Vec::new();
    for level in std::iter::successors(Some(ty), |it| it.outer.as_deref()) {
        if level.arguments.len() < declarations[level.class].parameters.len() {
            return None;
        }
        for it in &level.arguments {
            arguments
                .push(spell_qualified(declarations, &Argument { spelled: None, ..it.clone() })?);
        }
    }
    let mut name = declarations[ty.class].c_name.clone();
    if !arguments.is_empty() {
        name += &crate::headers::stable_name("instance", &arguments.join(","));
    }
    Some(generated_name(declarations, &name, &Type::Cpp(ty.clone().into())))
}

/// The name of a type that the shim defines.
fn generated_name(declarations: &Declarations, hint: &str, ty: &Type) -> String {
    let hint = hint.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' });
    let name = format!("hotloop_type_{}", hint.collect::<String>());
    declarations.cpp.generated.borrow_mut().entry(name.clone()).or_insert_with(|| ty.clone());
    name
}
