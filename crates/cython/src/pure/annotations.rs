//! Which annotations give a type, and which are only hints for other tools.
//!
//! An annotation is a Python expression, so C's own names mean nothing in it: `double` and
//! `double[:]` are hints, and `cython.double` is a type. So are Python's builtin types, and
//! whatever the module declares or cimports.

use super::types::TypeReader;
use crate::model::lookup::{PYTHON_NUMBERS, fundamental};
use crate::model::types::Type;
use hotloop_syntax::ast::*;
use hotloop_syntax::parse_quoted;

/// Python's numbers that a C type can stand for, unless `None` must fit too.
const EQUIVALENTS: &[(&str, &str)] =
    &[("bool", "bint"), ("complex", "double complex"), ("float", "double")];

/// The containers that take the types of their items, under `typing`'s names.
const CONTAINERS: &[&str] = &["Dict", "FrozenSet", "List", "Set", "Tuple"];

/// The builtin container that `name` is, or is `typing`'s alias of.
pub(super) fn container(name: &str) -> Option<String> {
    CONTAINERS.iter().find(|it| it.eq_ignore_ascii_case(name)).map(|it| it.to_lowercase())
}

/// The name under which a declaration has the Python type `name`, if that is a builtin one.
pub(super) fn builtin_type(name: &str) -> Option<&str> {
    let number = PYTHON_NUMBERS.iter().find(|(_, builtin)| *builtin == name);
    let is_object = || fundamental(name).is_some_and(|ty| ty.is_object() && ty != Type::OBJECT);
    number.map(|(declared, _)| *declared).or_else(|| is_object().then_some(name))
}

/// The `T` of a declaration's `qualifier[T]`, such as `typing.ClassVar[int]`.
pub(super) fn qualified(written: &CType, qualifier: &str) -> Option<CType> {
    let CTypeKind::Indexed { base, args, .. } = &written.kind else { return None };
    let is_it = matches!(&base.kind, CTypeKind::Named(path) if path.last().is_some_and(|it| it == qualifier));
    CType::from_expression(args.first().filter(|_| is_it)?)
}

pub(super) struct Annotated {
    pub c_type: CType,
    /// The Python type that `c_type` stands for, if it is one of [`EQUIVALENTS`].
    object: Option<CType>,
    pub is_optional: bool,
}

impl Annotated {
    fn new(c_type: CType) -> Self {
        Self { c_type, object: None, is_optional: false }
    }

    /// The type that admits `None` too.
    pub fn or_none(self) -> Self {
        Self { c_type: self.object.unwrap_or(self.c_type), object: None, is_optional: true }
    }
}

/// Reads the annotations at one place in a module.
pub(super) struct Annotations<'a> {
    pub types: TypeReader<'a>,
    /// The builtin types whose names mean something else here.
    pub hidden: &'a [String],
    /// The directive `annotation_typing`.
    pub give_types: bool,
}

impl Annotations<'_> {
    /// The type that the annotation of a parameter or a result gives, if it gives one.
    pub(super) fn annotated(&self, annotation: &Expr) -> Option<Annotated> {
        if !self.give_types {
            return None;
        }
        let span = annotation.span;
        match &annotation.kind {
            ExprKind::Constant(Constant::Str(_)) => {
                self.quoted(&parse_quoted(self.types.sources, span).ok()?)
            }
            ExprKind::Type(written) => Some(Annotated::new((**written).clone())),
            // An old form: `{"type": "long"}`.
            ExprKind::Dict(items) => items.iter().find_map(|(key, value)| {
                matches!(key.as_ref()?.as_str()?, "ctype" | "type")
                    .then(|| self.annotated(value))?
            }),
            ExprKind::BinOp { left, op: Operator::BitOr, right } => self.union([&**left, right]),
            ExprKind::Subscript { value, slice } => self.subscripted(annotation, value, slice),
            _ if self.is_c_type(annotation) => {
                self.types.c_type(annotation).ok().map(Annotated::new)
            }
            _ if let Some(name) = self.types.names.in_typing(annotation) => {
                Some(Annotated::new(CType::named(&container(name)?, span)))
            }
            ExprKind::Name(name) => {
                let object = self.builtin(name, annotation)?;
                Some(match EQUIVALENTS.iter().find(|(python, _)| python == name) {
                    Some((_, c)) => {
                        Annotated { object: Some(object), ..Annotated::new(CType::named(c, span)) }
                    }
                    None => Annotated::new(object),
                })
            }
            _ => None,
        }
    }

    /// The type that the annotation of a variable gives. There a string is only a description.
    pub(super) fn variable_type(&self, annotation: &Expr) -> Option<CType> {
        self.annotated(annotation).filter(|_| annotation.as_str().is_none()).map(|it| it.c_type)
    }

    /// The type of the attribute that an annotation in an extension class declares, if it does.
    pub(super) fn field_type(&self, annotation: &Expr) -> Option<CType> {
        let head = match &annotation.kind {
            ExprKind::Subscript { value, .. } => value,
            _ => annotation,
        };
        if head.as_path().is_some_and(|path| path.ends_with(&["ClassVar"])) {
            return None;
        }
        Some(
            self.variable_type(annotation)
                .unwrap_or_else(|| CType::named("object", annotation.span)),
        )
    }

    fn builtin(&self, name: &str, written: &Expr) -> Option<CType> {
        let declared = builtin_type(name).filter(|_| !self.hidden.iter().any(|it| it == name))?;
        Some(CType::named(declared, written.span))
    }

    /// The inside of a string is a type if it is one name, or if it starts with one of C's own.
    fn quoted(&self, inside: &Expr) -> Option<Annotated> {
        let is_c =
            |name: &Expr| name.as_name().and_then(fundamental).is_some_and(|it| !it.is_object());
        let c_type = match &inside.kind {
            ExprKind::Name(name) if self.types.names.is_declared(&[name]) => {
                self.types.c_type(inside).ok()
            }
            ExprKind::Name(name) if builtin_type(name).is_some() => self.builtin(name, inside),
            ExprKind::Subscript { value, .. } if is_c(value) => self.types.c_type(inside).ok(),
            ExprKind::Type(written) => Some((**written).clone()),
            _ => self.types.c_type(inside).ok().filter(|_| is_c(inside)),
        };
        c_type.map(Annotated::new)
    }

    /// `A | None` or `Union[A, None]`. A union of several types is a hint.
    fn union<'e>(&self, members: impl IntoIterator<Item = &'e Expr>) -> Option<Annotated> {
        let (nones, types): (Vec<_>, Vec<_>) = members.into_iter().partition(|it| it.is_none());
        match (&types[..], nones.is_empty()) {
            ([only], true) => self.annotated(only),
            ([only], false) => self.optional(only),
            _ => None,
        }
    }

    fn optional(&self, inner: &Expr) -> Option<Annotated> {
        self.annotated(inner)
            .filter(|_| !self.types.names.is_c_number(inner))
            .map(Annotated::or_none)
    }

    /// `whole` is `head[slice]`.
    fn subscripted(&self, whole: &Expr, head: &Expr, slice: &Expr) -> Option<Annotated> {
        let (items, span) = (slice.as_elements(), whole.span);
        let is_view = matches!(items.first(), Some(Expr { kind: ExprKind::Slice { .. }, .. }));
        match (self.types.names.in_typing(head), items) {
            _ if is_view && head.as_name() == Some("object") => {
                return self.types.c_type(whole).ok().map(Annotated::new);
            }
            (Some("Optional"), [inner]) => return self.optional(inner),
            (Some("Union"), _) => return self.union(items),
            // The arguments of a generic class are for other tools.
            _ if !is_view
                && head.as_name().is_some_and(|name| self.types.names.classes.contains(name)) =>
            {
                return self.annotated(head);
            }
            _ if self.is_c_type(head) => return self.types.c_type(whole).ok().map(Annotated::new),
            _ => {}
        }
        let base = self.annotated(head)?;
        if is_view && base.object.is_some() {
            return Some(Annotated::new(base.c_type.indexed(items.to_vec(), Vec::new(), span)));
        }
        let CTypeKind::Named(path) = &base.c_type.kind else { return None };
        let name = container(&path[0])?;
        let number = |item: &Expr| {
            let typed = self.annotated(item)?;
            (typed.object.is_some() || self.types.names.is_c_number(item)).then_some(typed.c_type)
        };
        let numbers = items.iter().map(number).collect::<Option<Vec<_>>>();
        Some(Annotated::new(match (numbers, items.iter().map(|it| self.item_type(it)).collect()) {
            (Some(numbers), _) if name == "tuple" && !numbers.is_empty() => {
                CType { kind: CTypeKind::Tuple(numbers), span }
            }
            (_, Some(args)) if !items.is_empty() => base.c_type.indexed(args, Vec::new(), span),
            _ => base.c_type,
        }))
    }

    /// One argument of an annotation such as `dict[K, V]`, as a declaration would write it.
    fn item_type(&self, written: &Expr) -> Option<Expr> {
        let c_type = match (&written.kind, written.as_name()) {
            (ExprKind::Constant(Constant::Ellipsis), _) => return Some(written.clone()),
            (_, Some("object")) => CType::named("object", written.span),
            _ => self.annotated(written)?.c_type,
        };
        Some(Expr::new(ExprKind::Type(c_type.into()), written.span))
    }

    /// Whether it is made of a name of the `cython` module, or of one that is declared.
    fn is_c_type(&self, annotation: &Expr) -> bool {
        match &annotation.kind {
            ExprKind::Call { func, .. } => self.types.names.in_cython(func).is_some(),
            ExprKind::Subscript { value, .. } => self.is_c_type(value),
            _ => {
                self.types.names.in_cython(annotation).is_some()
                    || annotation.as_path().is_some_and(|path| self.types.names.is_declared(&path))
            }
        }
    }
}
