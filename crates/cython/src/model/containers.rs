//! The types of the items of `list[T]`, `dict[K, V]` and their like, as Cython infers them.
//!
//! A declaration promises nothing about what is stored. An item is converted to its type, and so
//! checked, when it is taken out.

use crate::model::builtins::Builtin::{self, Dict, Float, FrozenSet, Int, List, Set, Tuple};
use crate::model::lookup::resolve_type;
use crate::model::relations::spanning_type;
use crate::model::symbols::{Declarations, Environment};
use crate::model::types::{Contents, ObjectClass, Type};
use hotloop_syntax::ast::{CType, Constant, Expr, ExprKind, Operator};

impl Contents {
    pub(crate) fn types(&self) -> Vec<&Type> {
        match self {
            Self::Uniform(ty) | Self::DictView(_, ty) | Self::Expected(ty) => vec![ty],
            Self::Positional(types) => types.iter().collect(),
            Self::Mapping { key, value } => vec![key, value],
        }
    }
}

impl Type {
    pub(crate) fn holding(class: ObjectClass, contents: Contents) -> Self {
        Self::Object { class, buffer: None, contents: Some(contents.into()) }
    }

    pub(crate) fn tuple_of(items: Vec<Self>) -> Self {
        Self::holding(ObjectClass::Builtin(Tuple), Contents::Positional(items))
    }

    /// A plain object that gives this type to an undeclared variable: see [`Contents::Expected`].
    pub(crate) fn as_expectation(&self) -> Self {
        match *self {
            Self::OBJECT => Self::OBJECT,
            _ => Self::holding(ObjectClass::Any, Contents::Expected(self.clone())),
        }
    }

    /// The reverse of [`Self::as_expectation`].
    pub(crate) fn expected(&self) -> &Self {
        match self.contents() {
            Some(Contents::Expected(ty)) => ty,
            _ => self,
        }
    }

    pub(crate) fn contents(&self) -> Option<&Contents> {
        match self {
            Self::Object { contents, .. } => contents.as_deref(),
            _ => None,
        }
    }

    /// Its class, if that is one of Python's own.
    pub(crate) fn builtin_class(&self) -> Option<Builtin> {
        match self {
            Self::Object { class: ObjectClass::Builtin(class), .. } => Some(*class),
            _ => None,
        }
    }

    /// Whether it is Python's `int` or `float`, which other numbers are converted to.
    pub(crate) fn is_number_object(&self) -> bool {
        matches!(self.builtin_class(), Some(Int | Float))
    }

    fn is_list_or_tuple(&self) -> bool {
        matches!(self.builtin_class(), Some(List | Tuple))
    }

    /// The type of `self op other`, where that is a container with the same items.
    pub(crate) fn after_operator(&self, op: Operator, other: &Self) -> Option<Self> {
        use Operator::{Add, BitAnd, BitOr, BitXor, Mult, Sub};
        let keeps = match (self.builtin_class()?, self.contents()?, op) {
            (List | Tuple, Contents::Uniform(_), Mult) => matches!(other, Self::Int(_)),
            (List | Tuple, Contents::Uniform(_), Add)
            | (Set | FrozenSet, _, BitAnd | BitOr | BitXor | Sub)
            | (Dict, _, BitOr) => self == other,
            _ => false,
        };
        keeps.then(|| self.clone())
    }

    /// The type of a slice, if this is one of Python's own sequences.
    pub(crate) fn sliced(&self) -> Option<Self> {
        match self.contents() {
            Some(Contents::Positional(_)) => Some(Self::TUPLE),
            _ => self.is_sequence().then(|| self.clone()),
        }
    }
}

/// `class[arguments]`. `None` if one of them is not a type that Cython knows, in which case it
/// ignores them all.
pub(crate) fn container_type(
    declarations: &Declarations,
    environment: Environment,
    class: Builtin,
    arguments: &[Expr],
) -> Option<Type> {
    let item = |written: &Expr| {
        let ty = resolve_type(declarations, environment, &CType::from_expression(written)?).ok()?;
        (declarations.size_of(&ty) > 0).then_some(ty)
    };
    let contents = match (class, arguments) {
        (List | Set | FrozenSet, [only])
        | (Tuple, [only, Expr { kind: ExprKind::Constant(Constant::Ellipsis), .. }]) => {
            Contents::Uniform(item(only)?)
        }
        (Dict, [key, value]) => Contents::Mapping { key: item(key)?, value: item(value)? },
        (Tuple, [_, ..]) => {
            let items: Vec<_> = arguments.iter().map(item).collect::<Option<_>>()?;
            if !items.iter().any(|ty| matches!(ty, Type::Object { .. } | Type::View(_))) {
                return Some(Type::Tuple(items.into()));
            }
            Contents::Positional(items)
        }
        _ => return None,
    };
    Some(Type::holding(ObjectClass::Builtin(class), contents))
}

/// The type of `container[index]`, where `position` is the index if that is a constant.
pub(crate) fn item_type(
    declarations: &Declarations,
    container: &Type,
    position: Option<i128>,
) -> Option<Type> {
    container.builtin_class()?;
    match (container.contents()?, position) {
        (Contents::Uniform(ty) | Contents::Mapping { value: ty, .. }, _) => Some(ty.clone()),
        (Contents::Positional(types), Some(position)) => {
            let from_start = if position < 0 { position + types.len() as i128 } else { position };
            types.get(usize::try_from(from_start).ok()?).cloned()
        }
        (Contents::Positional(types), None) => {
            spanning_type_of_all(declarations, types.iter().cloned())
        }
        (Contents::DictView(..) | Contents::Expected(_), _) => None,
    }
}

/// The type of what a loop over `container` gets. Only a list or a tuple converts its items.
pub(crate) fn iterated_type(declarations: &Declarations, container: &Type) -> Option<Type> {
    match container.contents()? {
        _ if container.is_list_or_tuple() => item_type(declarations, container, None),
        Contents::Uniform(ty) | Contents::DictView(_, ty) | Contents::Mapping { key: ty, .. } => {
            Some(ty.as_expectation())
        }
        Contents::Positional(_) | Contents::Expected(_) => None,
    }
}

/// The type of one item of a sequence that is unpacked. `position` may count from the end.
pub(crate) fn unpacked_type(declarations: &Declarations, sequence: &Type, position: i128) -> Type {
    let sequence = Some(sequence.expected()).filter(|ty| ty.is_list_or_tuple());
    let item = sequence.and_then(|sequence| item_type(declarations, sequence, Some(position)));
    item.map_or(Type::OBJECT, |ty| ty.as_expectation())
}

/// The result of a method of a container whose items have types. `default` is the type of the
/// second argument, if there is one.
pub(crate) fn method_result(
    declarations: &Declarations,
    container: &Type,
    method: &str,
    default: Option<&Type>,
) -> Option<Type> {
    let view = |name, item| Type::holding(ObjectClass::Any, Contents::DictView(name, item));
    Some(match (container.builtin_class()?, container.contents()?, method) {
        (List | Set | FrozenSet | Dict, _, "copy")
        | (Set | FrozenSet, _, "difference" | "intersection" | "symmetric_difference" | "union") => {
            container.clone()
        }
        (List, Contents::Uniform(item), "pop") => item.clone(),
        (Set, Contents::Uniform(item), "pop") => item.as_expectation(),
        (_, Contents::Mapping { key, value }, _) => {
            let pair = || Type::tuple_of(vec![key.clone(), value.clone()]);
            match method {
                "get" | "pop" | "setdefault" => default
                    .map_or_else(
                        || value.clone(),
                        |other| spanning_type(declarations, value, other),
                    )
                    .as_expectation(),
                "keys" => view("keys", key.clone()),
                "values" => view("values", value.clone()),
                "items" => view("items", pair()),
                "popitem" => pair(),
                _ => return None,
            }
        }
        _ => return None,
    })
}

pub(crate) fn spanning_type_of_all(
    declarations: &Declarations,
    types: impl Iterator<Item = Type>,
) -> Option<Type> {
    types.reduce(|a, b| spanning_type(declarations, &a, &b))
}

/// A memoryview or a buffer as Cython spells it, with the typedef of its elements.
pub(crate) fn view_name(declarations: &Declarations, ty: &Type) -> Option<String> {
    match ty {
        Type::View(view) => {
            let (name, typedef) = (declarations.type_name(ty), view.written.typedef.as_ref()?);
            let qualifier = if view.is_const { "const " } else { "" };
            Some(format!("{qualifier}{typedef}{}", &name[name.rfind('[')?..]))
        }
        Type::Object { buffer: Some(view), .. } => {
            let typedef = view.written.typedef.as_deref().map(str::to_owned);
            let element = typedef.unwrap_or_else(|| describe_type(declarations, &view.element));
            Some(format!("{}[{element},ndim={}]", declarations.type_name(ty), view.ndim))
        }
        _ => None,
    }
}

/// The type as `cython.typeof` spells it.
pub(crate) fn describe_type(declarations: &Declarations, ty: &Type) -> String {
    let name = match ty {
        _ if let Some(Contents::DictView(kind, item)) = ty.contents() => {
            return format!("dict_{kind}[{}] object", describe_type(declarations, item));
        }
        _ if let Some(name) = view_name(declarations, ty) => return name,
        Type::Array(element, length) => {
            return format!("{} [{length}]", declarations.type_name(element));
        }
        Type::Object { class: ObjectClass::Any, .. } => return "Python object".into(),
        Type::Object { class: ObjectClass::Builtin(class), .. } => class.name(),
        _ => return declarations.type_name(ty),
    };
    let Some(contents) = ty.contents() else { return format!("{name} object") };
    let mut items: Vec<_> =
        contents.types().into_iter().map(|it| describe_type(declarations, it)).collect();
    if ty.builtin_class() == Some(Tuple) && matches!(contents, Contents::Uniform(_)) {
        items.push("...".into());
    }
    format!("{name}[{}] object", items.join(","))
}
