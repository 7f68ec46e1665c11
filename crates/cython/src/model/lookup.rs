//! From types as written to [`Type`]s.

use std::sync::Arc;

use hotloop_ir::limits::MAX_C_DATA_BYTES;
use hotloop_ir::{Diagnostic, Span};

use crate::directives::{Directives, StringType};
use crate::model::builtins::Builtin;
use crate::model::constants::evaluate_constant;
use crate::model::containers::container_type;
use crate::model::cpp::members::{
    generic_name, instantiate, is_template, nested_type, reference_type,
};
use crate::model::limits::check_type;
use crate::model::symbols::{Binding, Declarations, Environment, FusedId, Symbol, Value};
use crate::model::types::{
    Aside, Exceptions, Float, Integer, Layout, ObjectClass, Signature, Type, View, Written, view,
};
use hotloop_syntax::ast::{
    self, CSignature, CType, CTypeKind, ExceptionSpec, Expr, ExprKind, Keyword,
};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Python's numbers, whose own names mean C's in a declaration, under names that no program can
/// spell.
pub(crate) const PYTHON_NUMBERS: [(&str, &str); 3] =
    [("complex object", "complex"), ("float object", "float"), ("int object", "int")];

/// A type that needs no declaration.
pub(crate) fn fundamental(name: &str) -> Option<Type> {
    let name = match name {
        "signed" | "signed int" => "int",
        "unsigned" => "unsigned int",
        "signed short" => "short",
        "signed long" => "long",
        "signed long long" | "PY_LONG_LONG" => "long long",
        "ssize_t" => "Py_ssize_t",
        "floatcomplex" => "float complex",
        "doublecomplex" => "double complex",
        "longdouble" => "long double",
        "longdoublecomplex" => "long double complex",
        "Py_UNICODE" => "Py_UCS4",
        "unicode" | "basestring" => "str",
        _ => name,
    };
    Some(match name {
        "void" => Type::Void,
        "object" => Type::OBJECT,
        _ if let Some((_, builtin)) = PYTHON_NUMBERS.iter().find(|it| it.0 == name) => {
            Type::builtin(Builtin::named(builtin)?)
        }
        "float" => Type::Float(Float::Single),
        "double" => Type::DOUBLE,
        "long double" => Type::Float(Float::Extended),
        "long double complex" => Type::Complex(Float::Extended),
        "float complex" => Type::Complex(Float::Single),
        "complex" | "double complex" => Type::Complex(Float::Double),
        _ => match Integer::ALL.iter().find(|integer| integer.name() == name) {
            Some(integer) => Type::Int(*integer),
            None => Type::builtin(Builtin::named(name)?),
        },
    })
}

/// A type of the `cython` module, such as `uint` or `p_double`.
pub(crate) fn shadow_type(name: &str) -> Option<Type> {
    if let Some((stars, target)) = name.split_once('_')
        && !stars.is_empty()
        && stars.bytes().all(|letter| letter == b'p')
    {
        let plain = target.trim_start_matches("const_");
        let first = Type::Pointer { target: shadow_type(plain)?.into(), is_const: plain != target };
        return Some(stars.bytes().skip(1).fold(first, |ty, _| ty.pointer()));
    }
    if matches!(name, "pymutex" | "pythread_type_lock") {
        return Some(Type::MUTEX);
    }
    fundamental(match name {
        "py_int" | "py_long" => "int object",
        "py_float" => "float object",
        "py_complex" => "complex object",
        "schar" => "signed char",
        "uchar" => "unsigned char",
        "ushort" => "unsigned short",
        "uint" => "unsigned int",
        "ulong" => "unsigned long",
        "longlong" => "long long",
        "ulonglong" => "unsigned long long",
        "slonglong" => "long long",
        "sshort" | "sint" | "slong" => &name[1..],
        _ => name,
    })
}

/// The fused types of the `cython` module. They come first among all fused types.
pub(crate) const SHADOW_FUSED: [(&str, &[&str]); 3] = [
    ("integral", &["short", "int", "long"]),
    ("floating", &["float", "double"]),
    ("numeric", &["short", "int", "long", "float", "double", "float complex", "double complex"]),
];

pub(crate) fn shadow_fused() -> impl Iterator<Item = crate::model::symbols::Fused> {
    let member = |name: &&str| Some((name.to_string(), fundamental(name)?));
    SHADOW_FUSED.iter().map(move |(name, members)| crate::model::symbols::Fused {
        name: name.to_string(),
        members: members.iter().filter_map(member).collect(),
    })
}

impl Type {
    /// The Python type that a C number or string converts to.
    pub(crate) fn python_name(&self, directives: &Directives) -> Option<&'static str> {
        Some(match (self, directives.c_string_type) {
            (&Self::BINT, _) => "bool",
            (Self::Int(_) | Self::Int128 { .. }, _) => "int",
            (Self::Float(_), _) => "float",
            (Self::Complex(_), _) => "complex",
            _ if !self.is_string() => return None,
            (_, StringType::Bytes) => "bytes",
            (_, StringType::ByteArray) => "bytearray",
            (_, StringType::Str) => "str",
        })
    }

    /// This type with each fused type in it replaced by what `replace` gives for it.
    pub(crate) fn substitute(&self, replace: &mut dyn FnMut(FusedId) -> Option<Type>) -> Self {
        let mut in_view = |view: &View| {
            Arc::new(View { element: view.element.substitute(replace), ..view.clone() })
        };
        match self {
            Self::View(view) => Self::View(in_view(view)),
            Self::Object { class, buffer: Some(view), .. } => {
                Self::Object { class: *class, buffer: Some(in_view(view)), contents: None }
            }
            Self::Fused(id) => replace(*id).unwrap_or(Self::Fused(*id)),
            Self::Pointer { target, is_const } => {
                Self::Pointer { target: Arc::new(target.substitute(replace)), is_const: *is_const }
            }
            Self::Reference { target, is_const, is_rvalue } => Self::Reference {
                target: target.substitute(replace).into(),
                is_const: *is_const,
                is_rvalue: *is_rvalue,
            },
            Self::Cpp(class) => Self::Cpp(class.map(&mut |ty| ty.substitute(replace)).into()),
            Self::Array(element, length) => {
                Self::Array(Arc::new(element.substitute(replace)), *length)
            }
            Self::Tuple(items) => {
                Self::Tuple(items.iter().map(|item| item.substitute(replace)).collect())
            }
            Self::Function(signature) => Self::Function(Arc::new(Signature {
                result: signature.result.substitute(replace),
                parameters: signature.parameters.iter().map(|ty| ty.substitute(replace)).collect(),
                ..(**signature).clone()
            })),
            _ => self.clone(),
        }
    }

    /// Appends the fused types in this one that `found` lacks.
    pub(crate) fn collect_fused(&self, found: &mut Vec<FusedId>) {
        self.substitute(&mut |id| {
            if !found.contains(&id) {
                found.push(id);
            }
            None
        });
    }

    pub fn specialise(&self, bindings: &[Binding]) -> Self {
        let find = |id| bindings.iter().find(|bound| bound.fused == id);
        let mut ty = self.clone();
        if let Self::View(view) | Self::Object { buffer: Some(view), .. } = &mut ty
            && let Self::Fused(id) = view.element
        {
            Arc::make_mut(view).written.typedef = find(id).and_then(|it| it.typedef.clone());
        }
        ty.substitute(&mut |id| Some(find(id)?.ty.clone()))
    }
}

pub fn resolve_type(
    declarations: &Declarations,
    environment: Environment,
    written: &CType,
) -> Result<Type> {
    let ty = generic_type(declarations, environment, written)?;
    let mut unbound = Vec::new();
    ty.collect_fused(&mut unbound);
    match unbound.first() {
        None => Ok(ty),
        Some(&id) => Err(Diagnostic::new(
            format!("the fused type `{}` is not specialised here", declarations[id].name),
            written.span,
        )
        .with_help("use it in a parameter of this function")),
    }
}

/// The type that `expression` names, if it names one.
pub fn as_type(
    declarations: &Declarations,
    environment: Environment,
    expression: &Expr,
) -> Option<Type> {
    resolve_type(declarations, environment, &CType::from_expression(expression)?).ok()
}

/// Fused types that `environment` does not bind stay in the result.
pub(crate) fn generic_type(
    declarations: &Declarations,
    environment: Environment,
    written: &CType,
) -> Result<Type> {
    let ty = unchecked_type(declarations, environment, written)?;
    check_type(declarations, &ty, written.span).map(|()| ty)
}

fn unchecked_type(
    declarations: &Declarations,
    environment: Environment,
    written: &CType,
) -> Result<Type> {
    let span = written.span;
    let refuse = |message: &str| Err(Diagnostic::new(message, span));
    let is_const = |ty: &CType| matches!(ty.kind, CTypeKind::Const(_));
    let inner = |ty: &CType| generic_type(declarations, environment, ty);
    match &written.kind {
        CTypeKind::Named(path) => named_type(declarations, environment, path, span),
        CTypeKind::Const(ty) => inner(ty),
        CTypeKind::Pointer(target) => match inner(target)? {
            Type::Object { .. } => refuse("a pointer cannot point to a Python object"),
            ty => Ok(Type::Pointer { target: Arc::new(ty), is_const: is_const(target) }),
        },
        CTypeKind::Array { element, size: None } => Ok(inner(element)?.pointer()),
        CTypeKind::Array { element, size: Some(size) } => match inner(element)? {
            ref ty @ Type::Cpp(ref class)
                if class.arguments.is_empty() && is_template(declarations, ty, environment) =>
            {
                instantiate(declarations, environment, class, std::slice::from_ref(size), span)
            }
            element => array_type(declarations, environment, element, size),
        },
        CTypeKind::MemoryView { element, axes } => {
            let (ndim, layout) = view_axes(declarations, environment, axes, span)?;
            let written = written_element(declarations, environment, element);
            let plain = View::new(inner(element)?, ndim, layout);
            Ok(View { is_const: written.is_const, written: Aside(written), ..plain }.into())
        }
        CTypeKind::Indexed { base, args, keywords } => match (inner(base)?, args.as_slice()) {
            (Type::Object { class: ObjectClass::Builtin(class), .. }, _) => {
                Ok(container_type(declarations, environment, class, args)
                    .unwrap_or(Type::builtin(class)))
            }
            (Type::Object { class, .. }, _) => {
                let mut keywords = keywords.clone();
                if let ObjectClass::Class(id) = class {
                    keywords
                        .extend(declarations.buffer_defaults.get(&id).cloned().unwrap_or_default());
                }
                let buffer =
                    Some(Arc::new(buffer_type(declarations, environment, args, &keywords, span)?));
                Ok(Type::Object { class, buffer, contents: None })
            }
            (ref ty @ Type::Cpp(ref class), _) if is_template(declarations, ty, environment) => {
                instantiate(declarations, environment, class, args, span)
            }
            (element, [size]) => array_type(declarations, environment, element, size),
            (ty, _) => refuse(&format!("`{}` is not a template", declarations.type_name(&ty))),
        },
        CTypeKind::Tuple(items) => {
            let items: Arc<[Type]> = items.iter().map(inner).collect::<Result<_>>()?;
            if items.iter().any(|item| matches!(item, Type::Object { .. } | Type::View(_))) {
                return refuse("a C tuple cannot hold Python objects");
            } else if items.iter().any(Type::needs_cpp) {
                return refuse("a C tuple cannot hold a C++ class, but a `pair` can");
            }
            Ok(Type::Tuple(items))
        }
        CTypeKind::Function { parameters, signature } => {
            let types =
                parameters.iter().map(|each| parameter_type(declarations, environment, each, true));
            let mut types: Vec<_> = types.collect::<Result<_>>()?;
            types.retain(|ty| *ty != Type::Void);
            let is_extern = declarations[environment.scope].directives.legacy_implicit_noexcept
                || environment.generics.is_some();
            let signature =
                resolve_signature(declarations, environment, types, signature, is_extern, span)?;
            let names = Aside(parameters.iter().map(|it| it.name.clone()).collect());
            Ok(Type::Function(Arc::new(Signature { names, ..signature })))
        }
        CTypeKind::Reference(target) => reference_type(declarations, environment, target),
        CTypeKind::Nested { outer, name } => nested_type(declarations, &inner(outer)?, name, span),
        CTypeKind::TypeOf(_) => refuse("`typeof` is not supported in a declaration"),
    }
}

fn named_type(
    declarations: &Declarations,
    environment: Environment,
    path: &[String],
    span: Span,
) -> Result<Type> {
    if let Some(generics) = environment.generics
        && let Some(ty) = generic_name(declarations, generics, path, span)?
    {
        return Ok(ty);
    }
    let name = path.join(".");
    match declarations.lookup_path(environment.scope, path) {
        Some(Symbol::Type(ty)) => Ok(ty.specialise(environment.specialisation)),
        Some(Symbol::Broken(error)) => {
            let stand_in =
                error.span.and_then(|declared| declarations.headers.stand_ins.get(&declared));
            stand_in
                .filter(|_| declarations.headers.is_in_block || environment.generics.is_some())
                .cloned()
                .ok_or_else(|| used_at(&error, span))
        }
        Some(Symbol::Function(ids))
            if let [id] = *ids
                && declarations[declarations[id].scope].name == "cython.view"
                && let Some(Symbol::Type(ty)) =
                    declarations.lookup(declarations[id].scope, "object") =>
        {
            Ok(ty)
        }
        _ => fundamental(&name).ok_or_else(|| {
            let help = type_instead_of(declarations, environment, path);
            Diagnostic::new(format!("`{name}` is not a type"), span).with_help(help)
        }),
    }
}

fn type_instead_of(
    declarations: &Declarations,
    environment: Environment,
    path: &[String],
) -> String {
    let suffixed = format!("{}_t", path.join("."));
    let suffixed_path: Vec<_> = suffixed.split('.').collect();
    match path {
        _ if declarations.lookup_path(environment.scope, &suffixed_path).is_some() => {
            format!("its C type is `{suffixed}`")
        }
        [module, _, ..] if declarations.lookup(environment.scope, module).is_none() => {
            format!("`import` brings in no C types, so `cimport` `{module}` too")
        }
        _ => "use a C type such as `int`, `long` or `double`, or `object`, or cimport it".into(),
    }
}

fn array_type(
    declarations: &Declarations,
    environment: Environment,
    element: Type,
    size: &Expr,
) -> Result<Type> {
    let length = evaluate_constant(declarations, environment, size).map_err(|mut error| {
        let help = "a C array's size is fixed; use a memoryview of `np.empty(n)`, or `malloc`";
        error.help.get_or_insert_with(|| help.into());
        error
    });
    let length = length?.as_integer();
    let fits = |length: &u32| {
        u64::from(*length) * u64::from(declarations.size_of(&element).max(1))
            <= MAX_C_DATA_BYTES as u64
    };
    let Some(length) = length.and_then(|length| u32::try_from(length).ok()).filter(fits) else {
        return Err(Diagnostic::new("an array's size must be between 0 and 1 GiB", size.span));
    };
    if matches!(element, Type::Object { .. } | Type::View(_)) {
        return Err(Diagnostic::new("a C array cannot hold Python objects", size.span));
    }
    Ok(Type::Array(Arc::new(element), length))
}

fn view_axes(
    declarations: &Declarations,
    environment: Environment,
    axes: &[Expr],
    span: Span,
) -> Result<(u8, Layout)> {
    if axes.len() > view::MAX_DIMENSIONS {
        return Err(Diagnostic::new("a memoryview has at most 8 dimensions", span));
    }
    let mut layout = Layout::Strided;
    for (at, axis) in axes.iter().enumerate() {
        let ExprKind::Slice { lower: None, upper: None, step } = &axis.kind else {
            return Err(Diagnostic::new("a memoryview's axis is `:` or `::1`", axis.span));
        };
        let Some(step) = step else { continue };
        let special = declarations.special(environment.scope, step);
        layout = match (special.as_deref(), layout) {
            (Some("view.strided"), _) => layout,
            (Some("view.contiguous"), _) if axes.len() > 1 => layout,
            (Some(name), _) if name != "view.contiguous" => {
                return Err(Diagnostic::new("indirect memoryviews are not supported", axis.span));
            }
            (None, _) if evaluate_constant(declarations, environment, step)? != Value::Int(1) => {
                return Err(Diagnostic::new("a memoryview's axis is `:` or `::1`", axis.span));
            }
            (_, Layout::Strided) if at + 1 == axes.len() => Layout::C,
            (_, Layout::Strided) if at == 0 => Layout::Fortran,
            _ => {
                let message = "only the first or the last axis can be contiguous";
                return Err(Diagnostic::new(message, axis.span));
            }
        };
    }
    Ok((axes.len() as u8, layout))
}

fn written_element(
    declarations: &Declarations,
    environment: Environment,
    element: &CType,
) -> Written {
    let typedef = match &element.kind {
        CTypeKind::Const(inner) => {
            return Written { is_const: true, ..written_element(declarations, environment, inner) };
        }
        CTypeKind::Named(path) => match declarations.lookup_path(environment.scope, path) {
            Some(Symbol::Type(Type::Fused(id))) => {
                let bound = environment.specialisation.iter().find(|bound| bound.fused == id);
                bound.and_then(|bound| bound.typedef.clone())
            }
            _ => {
                path.last().filter(|it| declarations.typedefs.contains(*it)).map(|it| (**it).into())
            }
        },
        _ => None,
    };
    Written { typedef, is_const: false }
}

/// The options of `ndarray[dtype, ndim, mode=...]`.
fn buffer_type(
    declarations: &Declarations,
    environment: Environment,
    args: &[Expr],
    keywords: &[Keyword],
    span: Span,
) -> Result<View> {
    let option = |position: usize, name: &str| {
        let keyword = keywords.iter().find(|keyword| keyword.arg.as_deref() == Some(name));
        args.get(position).or(keyword.map(|keyword| &keyword.value))
    };
    let element = option(0, "dtype").and_then(CType::from_expression);
    let element = element.ok_or_else(|| Diagnostic::new("a buffer needs an element type", span))?;
    let value = |position, name| {
        option(position, name).map(|it| evaluate_constant(declarations, environment, it))
    };
    let ndim = match value(1, "ndim").transpose()? {
        None => 1,
        Some(Value::Int(ndim @ 1..=8)) => ndim as u8,
        Some(_) => return Err(Diagnostic::new("`ndim` must be between 1 and 8", span)),
    };
    let layout = match value(2, "mode").transpose()? {
        Some(Value::Str(mode)) if mode == "c" => Layout::C,
        Some(Value::Str(mode)) if mode == "fortran" => Layout::Fortran,
        _ => Layout::Strided,
    };
    // Whether it must be writable depends on what the function does with it.
    Ok(View {
        may_wrap: value(3, "negative_indices").transpose()?.is_none_or(|it| it.is_true()),
        written: Aside(written_element(declarations, environment, &element)),
        element: generic_type(declarations, environment, &element)?,
        ndim,
        layout,
        is_const: true,
        is_cast: value(4, "cast").transpose()?.is_some_and(|cast| cast.is_true()),
    })
}

/// In a `prototype`, a lone word may be a type.
pub(crate) fn parameter_type(
    declarations: &Declarations,
    environment: Environment,
    parameter: &ast::Parameter,
    prototype: bool,
) -> Result<Type> {
    Ok(match &parameter.c_type {
        Some(written) => match generic_type(declarations, environment, written)? {
            Type::Array(target, _) => Type::Pointer { target, is_const: false },
            function @ Type::Function(_) => function.pointer(),
            ty => ty,
        },
        None if prototype => {
            let path = std::slice::from_ref(&parameter.name);
            match named_type(declarations, environment, path, parameter.span) {
                Err(error) if declarations.headers.is_unconfirmed_type(&error) => {
                    return Err(error);
                }
                Ok(function @ Type::Function(_)) => function.pointer(),
                ty => ty.map_or(Type::OBJECT, |ty| ty.decayed()),
            }
        }
        None => Type::OBJECT,
    })
}

/// Unless it says otherwise, a function may raise, and one that `is_extern` may not.
pub(crate) fn resolve_signature(
    declarations: &Declarations,
    environment: Environment,
    parameters: Vec<Type>,
    written: &CSignature,
    is_extern: bool,
    span: Span,
) -> Result<Signature> {
    let result = written.result.as_ref().map(|ty| generic_type(declarations, environment, ty));
    let result = result.transpose()?.unwrap_or(Type::OBJECT);
    let bits = |value: &Expr| match result {
        Type::Fused(_) => Ok(0),
        _ => result
            .bits(&evaluate_constant(declarations, environment, value)?.as_code())
            .ok_or_else(|| {
                Diagnostic::new(
                    "the exception value does not suit the function's result",
                    value.span,
                )
            }),
    };
    let exceptions = match (&written.exception, &result) {
        (ExceptionSpec::Cpp(_), _) if !declarations.is_cpp() => {
            return Err(super::cpp::needs_cpp("`except +`", span));
        }
        (_, Type::Object { .. }) => Exceptions::Implied,
        (ExceptionSpec::Never, _) => Exceptions::Never,
        (_, Type::View(_)) => Exceptions::Implied,
        // No register holds the result, and asking is right whatever it is.
        (ExceptionSpec::Value(_) | ExceptionSpec::MaybeValue(_), _) if result.is_extended() => {
            Exceptions::Check
        }
        (ExceptionSpec::Value(value), _) => Exceptions::Value(bits(value)?),
        (ExceptionSpec::MaybeValue(value), _) => Exceptions::MaybeValue(bits(value)?),
        (ExceptionSpec::Unspecified, _) if is_extern => Exceptions::Never,
        (ExceptionSpec::Check | ExceptionSpec::Cpp(_), _) => Exceptions::Check,
        (ExceptionSpec::Unspecified, Type::Pointer { .. } | Type::Reference { .. }) => {
            Exceptions::MaybeValue(0)
        }
        (ExceptionSpec::Unspecified, _) => {
            result.bits(&Value::Int(-1)).map_or(Exceptions::Check, Exceptions::MaybeValue)
        }
    };
    Ok(Signature {
        parameters,
        optional: 0,
        has_mode: false,
        variadic: written.variadic,
        result,
        exceptions,
        nogil: written.nogil || written.with_gil,
        with_gil: written.with_gil,
        in_c: None,
        names: Default::default(),
    })
}

/// The error for using, at `span`, a declaration that is [`Symbol::Broken`].
pub fn used_at(error: &Diagnostic, span: Span) -> Diagnostic {
    Diagnostic { span: error.span.or(Some(span)), ..error.clone() }
}
