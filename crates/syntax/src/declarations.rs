//! The parts of the tree that only Cython has: C types as written, and what declares them.

use hotloop_ir::Span;

use super::ast::{CmpOp, Expr, ExprKind, Keyword, Parameter, Stmt};

/// A type as written, with C's declarators already turned inside out: `int *a[3]` declares an
/// `Array` of `Pointer`s.
#[derive(Clone, Debug)]
pub struct CType {
    pub kind: CTypeKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum CTypeKind {
    /// The parts of a dotted name. C's own types are one part, with single spaces and no needless
    /// `int`: `unsigned int`, `long`, `unsigned long long`, `signed char`, `double complex`.
    Named(Vec<String>),
    /// `const` binds to the element: `const double[:]` is a `MemoryView` of `Const`.
    Const(Box<CType>),
    Pointer(Box<CType>),
    /// C++'s `T&`. `T&&` is a reference to a reference.
    Reference(Box<CType>),
    Array {
        element: Box<CType>,
        size: Option<Box<Expr>>,
    },
    /// `element[:, ::1]`. Each axis is a `Slice`.
    MemoryView {
        element: Box<CType>,
        axes: Vec<Expr>,
    },
    /// `ndarray[double, ndim=2]`, `list[int]` or `vector[int]`. `name[SIZE]` looks the same, so
    /// it is an array if `base` turns out to be a C type.
    Indexed {
        base: Box<CType>,
        args: Vec<Expr>,
        keywords: Vec<Keyword>,
    },
    /// `vector[int].iterator`. Without brackets, such a name is `Named`.
    Nested {
        outer: Box<CType>,
        name: String,
    },
    /// `(int, double)`.
    Tuple(Vec<CType>),
    Function {
        parameters: Vec<Parameter>,
        signature: Box<CSignature>,
    },
    /// `typeof(expression)`.
    TypeOf(Box<Expr>),
}

/// What a C function's type holds apart from its parameters.
#[derive(Clone, Debug, Default)]
pub struct CSignature {
    /// `None` if left out, which means `object`.
    pub result: Option<CType>,
    pub exception: ExceptionSpec,
    pub nogil: bool,
    pub with_gil: bool,
    /// The parameters end in `...`.
    pub variadic: bool,
    /// Of a function template.
    pub template_parameters: Vec<TemplateParameter>,
    /// It is a `const` method.
    pub is_const: bool,
}

#[derive(Clone, Debug, Default)]
pub enum ExceptionSpec {
    #[default]
    Unspecified,
    /// `noexcept`.
    Never,
    /// `except value`.
    Value(Box<Expr>),
    /// `except? value`.
    MaybeValue(Box<Expr>),
    /// `except *`.
    Check,
    /// C++'s `except +`.
    Cpp(CppHandler),
}

/// What follows `except +`.
#[derive(Clone, Debug)]
pub enum CppHandler {
    Standard,
    /// `*`: the function may set a Python exception too.
    AlsoPython,
    /// The class to raise, or a function that raises.
    Named(String),
}

#[derive(Clone, Debug)]
pub struct TemplateParameter {
    pub name: String,
    /// `=*`.
    pub is_optional: bool,
}

#[derive(Clone, Debug)]
pub struct CppClass {
    pub name: String,
    pub c_name: Option<String>,
    pub parameters: Vec<TemplateParameter>,
    pub bases: Vec<CType>,
    /// `None` in a forward declaration. Its constructors are named `__init__`.
    pub body: Option<Vec<Stmt>>,
    /// A header defines it.
    pub is_extern: bool,
}

/// What `cdef` or `cpdef` adds to a function.
#[derive(Clone, Debug, Default)]
pub struct CFunction {
    pub signature: CSignature,
    /// `cpdef`.
    pub overridable: bool,
    pub inline: bool,
    pub visibility: Visibility,
    /// `api`: other extension modules can import it.
    pub is_api: bool,
    /// The name in C, from `f "c_name" (...)`.
    pub c_name: Option<String>,
}

/// What `cdef` adds to a class.
#[derive(Clone, Debug, Default)]
pub struct CClass {
    pub visibility: Visibility,
    pub is_api: bool,
    /// The `numpy` of `ctypedef class numpy.ndarray`.
    pub module: Option<String>,
    /// The struct of its instances in C, from `[object NAME]`.
    pub object: Option<String>,
    /// Its type object in C, from `[type NAME]`.
    pub type_object: Option<String>,
    /// The `Name` of `module.Name as Other`.
    pub name_in_module: Option<String>,
    /// By `ctypedef`, so that C names that struct without the word `struct`.
    pub is_typedef: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    #[default]
    Private,
    Public,
    Readonly,
    /// Declared `extern`, or in a `cdef extern` block.
    Extern,
}

/// A variable, a field or an attribute.
#[derive(Clone, Debug)]
pub struct CVariable {
    pub name: String,
    pub c_name: Option<String>,
    /// `cdef x` has the type `object`.
    pub c_type: CType,
    pub value: Option<Expr>,
    pub visibility: Visibility,
    pub is_api: bool,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct CStruct {
    pub name: String,
    pub c_name: Option<String>,
    pub is_union: bool,
    /// By `ctypedef`, so that C names it without the word `struct` or `union`.
    pub is_typedef: bool,
    pub packed: bool,
    /// `public` or `api`, so that the module's header has it.
    pub is_public: bool,
    /// `None` in a forward declaration.
    pub fields: Option<Vec<CVariable>>,
}

#[derive(Clone, Debug)]
pub struct CEnum {
    pub name: Option<String>,
    pub c_name: Option<String>,
    /// By `ctypedef`, so that C names it without the word `enum`.
    pub is_typedef: bool,
    /// `cpdef`: Python sees it too.
    pub overridable: bool,
    /// `public` or `api`, so that the module's header has it and Python sees its members.
    pub is_public: bool,
    pub doc: Option<String>,
    pub items: Vec<CEnumItem>,
    /// `enum class`, whose members are named only through it.
    pub is_scoped: bool,
    /// The `long` of `enum class name(long)`.
    pub underlying: Option<CType>,
}

#[derive(Clone, Debug)]
pub struct CEnumItem {
    pub name: String,
    pub c_name: Option<String>,
    pub value: Option<Expr>,
    pub span: Span,
}

/// `for target from start start_op target stop_op stop by step:`.
#[derive(Clone, Debug)]
pub struct ForFrom {
    pub target: Expr,
    pub start: Expr,
    pub start_op: CmpOp,
    pub stop_op: CmpOp,
    pub stop: Expr,
    pub step: Option<Expr>,
    pub body: Vec<Stmt>,
    pub orelse: Vec<Stmt>,
}

impl CEnum {
    /// Gives it and its members the names that C++ has for them outside its namespace or class.
    pub fn qualify(&mut self, within: Option<&str>) {
        let name_in =
            |scope: Option<&str>, name: &str| scope.map(|scope| format!("{scope}::{name}"));
        self.c_name = self.c_name.take().or_else(|| name_in(within, self.name.as_ref()?));
        let own = self.c_name.as_deref().or(self.name.as_deref());
        let scope = if self.is_scoped { own } else { within };
        for item in &mut self.items {
            item.c_name = item.c_name.take().or_else(|| name_in(scope, &item.name));
        }
    }
}

impl CType {
    pub fn named(name: &str, span: Span) -> Self {
        Self { kind: CTypeKind::Named(vec![name.to_owned()]), span }
    }

    /// The type that `expression` spells, if it has the form of one.
    pub fn from_expression(expression: &Expr) -> Option<Self> {
        let kind = match &expression.kind {
            ExprKind::Type(written) => return Some((**written).clone()),
            ExprKind::Tuple(elements) => {
                CTypeKind::Tuple(elements.iter().map(Self::from_expression).collect::<Option<_>>()?)
            }
            ExprKind::Subscript { value, slice } => {
                let base = Self::from_expression(value)?;
                return Some(base.indexed(slice.as_elements().to_vec(), vec![], expression.span));
            }
            ExprKind::Attribute { value, attr } if expression.as_path().is_none() => {
                CTypeKind::Nested {
                    outer: Self::from_expression(value)?.into(),
                    name: attr.clone(),
                }
            }
            _ => CTypeKind::Named(expression.as_path()?.into_iter().map(str::to_owned).collect()),
        };
        Some(Self { kind, span: expression.span })
    }

    /// `self[args, keywords]`: a memoryview, an array, or a type with arguments.
    pub fn indexed(self, mut args: Vec<Expr>, keywords: Vec<Keyword>, span: Span) -> Self {
        let is_size = |size| keywords.is_empty() && Self::from_expression(size).is_none();
        let kind = match args.as_slice() {
            [Expr { kind: ExprKind::Slice { .. }, .. }, ..] => {
                CTypeKind::MemoryView { element: Box::new(self), axes: args }
            }
            [] if keywords.is_empty() => return self.with_innermost_axis(None, span),
            [size] if is_size(size) || matches!(self.kind, CTypeKind::Array { .. }) => {
                return self.with_innermost_axis(args.pop().map(Box::new), span);
            }
            _ => CTypeKind::Indexed { base: Box::new(self), args, keywords },
        };
        Self { kind, span }
    }

    /// `int[2][3]` is two arrays of three, so a later size goes inside the earlier ones.
    fn with_innermost_axis(self, size: Option<Box<Expr>>, span: Span) -> Self {
        let kind = match self.kind {
            CTypeKind::Array { element, size: outer } => {
                let element = Box::new(element.with_innermost_axis(size, span));
                CTypeKind::Array { element, size: outer }
            }
            _ => CTypeKind::Array { element: Box::new(self), size },
        };
        Self { kind, span }
    }
}
