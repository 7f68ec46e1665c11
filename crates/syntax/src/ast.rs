//! The syntax tree of Python and Cython.
//!
//! Variants and fields are named as in Python's `ast` module. Nodes carry no load or store
//! context, since their position says which it is. Cython's additions start with `C`.

use std::sync::Arc;

use hotloop_ir::Span;

pub use super::declarations::*;
pub use super::node_id::NodeId;
pub use super::operators::*;

#[derive(Debug)]
pub struct Expr {
    pub id: NodeId,
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Name(String),
    Constant(Constant),
    BoolOp {
        op: BoolOp,
        values: Vec<Expr>,
    },
    NamedExpr {
        target: Box<Expr>,
        value: Box<Expr>,
    },
    BinOp {
        left: Box<Expr>,
        op: Operator,
        right: Box<Expr>,
    },
    UnaryOp {
        op: UnaryOp,
        operand: Box<Expr>,
    },
    /// A function named `<lambda>` whose body is one `Return`.
    Lambda(Arc<FunctionDef>),
    IfExp {
        test: Box<Expr>,
        body: Box<Expr>,
        orelse: Box<Expr>,
    },
    /// Keys and values. `**mapping` has no key.
    Dict(Vec<(Option<Expr>, Expr)>),
    Set(Vec<Expr>),
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    ListComp {
        elt: Box<Expr>,
        generators: Vec<Comprehension>,
    },
    SetComp {
        elt: Box<Expr>,
        generators: Vec<Comprehension>,
    },
    DictComp {
        key: Box<Expr>,
        value: Box<Expr>,
        generators: Vec<Comprehension>,
    },
    GeneratorExp {
        elt: Box<Expr>,
        generators: Vec<Comprehension>,
    },
    Await(Box<Expr>),
    Yield(Option<Box<Expr>>),
    YieldFrom(Box<Expr>),
    Compare {
        left: Box<Expr>,
        ops: Vec<CmpOp>,
        comparators: Vec<Expr>,
    },
    Call {
        func: Box<Expr>,
        args: Vec<Expr>,
        keywords: Vec<Keyword>,
    },
    /// An f-string: string constants and `FormattedValue`s.
    JoinedStr(Vec<Expr>),
    /// A t-string: string constants and `FormattedValue`s.
    TemplateStr(Vec<Expr>),
    /// `{value!conversion:format_spec}`, where `format_spec` is a `JoinedStr`.
    FormattedValue {
        value: Box<Expr>,
        conversion: Option<char>,
        format_spec: Option<Box<Expr>>,
    },
    Attribute {
        value: Box<Expr>,
        attr: String,
    },
    Subscript {
        value: Box<Expr>,
        slice: Box<Expr>,
    },
    Starred(Box<Expr>),
    Slice {
        lower: Option<Box<Expr>>,
        upper: Option<Box<Expr>>,
        step: Option<Box<Expr>>,
    },

    /// `<target>operand`, or `<target?>operand` if `checked`.
    Cast {
        target: Box<CType>,
        operand: Box<Expr>,
        checked: bool,
    },
    /// `&operand`.
    AddressOf(Box<Expr>),
    /// `sizeof(operand)`. Whether a plain name is a type or a variable is for the scope to say.
    SizeOf(Box<Expr>),
    /// The `new T` of `new T(arguments)`.
    New(Box<CType>),
    /// `NULL`.
    Null,
    /// `10U`, `1LL`: an integer with a C suffix. `longness` counts the `L`s.
    CInteger {
        value: u64,
        unsigned: bool,
        longness: u8,
    },
    /// `c'x'`.
    CCharacter(u8),
    /// A type that cannot be read as an expression (`unsigned int`, `char *`), in `sizeof`, an
    /// index or an annotation. [`CType::from_expression`] reads both kinds.
    Type(Box<CType>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    None,
    Ellipsis,
    Bool(bool),
    /// Never negative as parsed: `-1` is a `UnaryOp`.
    Int(i128),
    /// An integer beyond `i128`, as text that Python's `int(text, 0)` reads.
    BigInt(String),
    Float(f64),
    /// `2j`.
    Imaginary(f64),
    Str(String),
    /// A string with a surrogate code point, which `String` cannot hold.
    CodePoints(Vec<u32>),
    Bytes(Vec<u8>),
}

/// `arg=value`, or `**value`.
#[derive(Clone, Debug)]
pub struct Keyword {
    pub arg: Option<String>,
    pub value: Expr,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Comprehension {
    pub target: Expr,
    pub iter: Expr,
    pub ifs: Vec<Expr>,
    pub is_async: bool,
}

#[derive(Debug)]
pub struct Stmt {
    pub id: NodeId,
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "statements are few, and boxes would hinder matching")]
pub enum StmtKind {
    /// `def`, `async def`, `cdef` or `cpdef`.
    FunctionDef(Arc<FunctionDef>),
    /// `class` or `cdef class`.
    ClassDef(Arc<ClassDef>),
    Return(Option<Expr>),
    Delete(Vec<Expr>),
    Assign {
        targets: Vec<Expr>,
        value: Expr,
    },
    TypeAlias {
        name: String,
        type_params: Vec<TypeParam>,
        value: Expr,
    },
    AugAssign {
        target: Expr,
        op: Operator,
        value: Expr,
    },
    /// `simple` says that the target is a name without brackets.
    AnnAssign {
        target: Expr,
        annotation: Expr,
        value: Option<Expr>,
        simple: bool,
    },
    For {
        target: Expr,
        iter: Expr,
        body: Vec<Stmt>,
        orelse: Vec<Stmt>,
        is_async: bool,
    },
    While {
        test: Expr,
        body: Vec<Stmt>,
        orelse: Vec<Stmt>,
    },
    If {
        test: Expr,
        body: Vec<Stmt>,
        orelse: Vec<Stmt>,
    },
    With {
        items: Vec<WithItem>,
        body: Vec<Stmt>,
        is_async: bool,
    },
    Match {
        subject: Expr,
        cases: Vec<MatchCase>,
    },
    Raise {
        exc: Option<Expr>,
        cause: Option<Expr>,
    },
    /// `is_star` says that the handlers are `except*`.
    Try {
        body: Vec<Stmt>,
        handlers: Vec<ExceptHandler>,
        orelse: Vec<Stmt>,
        finalbody: Vec<Stmt>,
        is_star: bool,
    },
    Assert {
        test: Expr,
        msg: Option<Expr>,
    },
    Import(Vec<Alias>),
    ImportFrom {
        module: Option<String>,
        names: Vec<Alias>,
        level: u32,
    },
    Global(Vec<String>),
    Nonlocal(Vec<String>),
    Expr(Expr),
    Pass,
    Break,
    Continue,

    /// `cdef int a = 1, *b`. A `cdef:` block is flattened into its statements.
    CVariables(Vec<CVariable>),
    /// `ctypedef target name`.
    CTypedef {
        name: String,
        c_name: Option<String>,
        target: CType,
        /// `public` or `api`, so that the module's header has it.
        is_public: bool,
    },
    /// `ctypedef fused name:`.
    CFused {
        name: String,
        types: Vec<CType>,
    },
    /// A `struct` or `union`, by `cdef` or `ctypedef`.
    CStruct(CStruct),
    CEnum(CEnum),
    /// `cdef extern from "header":`, with no header for `*`. A block's `nogil` is copied to its
    /// functions. `verbatim` is its docstring, which is C code.
    CExtern {
        header: Option<String>,
        verbatim: Option<String>,
        body: Vec<Stmt>,
    },
    CImport(Vec<Alias>),
    CImportFrom {
        module: Option<String>,
        names: Vec<Alias>,
        level: u32,
    },
    /// `include "path"`.
    Include(String),
    /// `DEF name = value`.
    CompileTimeDef {
        name: String,
        value: Expr,
    },
    /// `IF`, `ELIF` and `ELSE`.
    CompileTimeIf {
        test: Expr,
        body: Vec<Stmt>,
        orelse: Vec<Stmt>,
    },
    /// `with gil:` (`acquire`) or `with nogil:`, with the condition of `with nogil(condition):`.
    /// `with nogil, parallel():` is parsed as one statement inside another.
    Gil {
        acquire: bool,
        condition: Option<Expr>,
        body: Vec<Stmt>,
    },
    /// `for target from start <= target < stop by step:`.
    ForFrom(Box<ForFrom>),
    /// The old `property name:` block, with `__get__`, `__set__` and `__del__` in it.
    Property {
        name: String,
        body: Vec<Stmt>,
    },
    CppClass(Box<CppClass>),
}

/// A function or a lambda.
#[derive(Clone, Debug)]
pub struct FunctionDef {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Empty only for a C function that is declared and not defined.
    pub body: Vec<Stmt>,
    pub decorator_list: Vec<Expr>,
    /// The annotation after `->`.
    pub returns: Option<Expr>,
    /// The type that Cython makes of that for a `def`. If it is a Python type, results must have it.
    pub result_type: Option<CType>,
    pub type_params: Vec<TypeParam>,
    pub is_async: bool,
    /// What `cdef` and `cpdef` add.
    pub c: Option<CFunction>,
    /// From the first keyword after the decorators to the end of the body.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    /// Empty in a prototype's `f(char *)`. A lone word is a name unless it is one of C's own
    /// types, so the scope must say whether the parameter of `f(size_type)` is a type.
    pub name: String,
    pub kind: ParameterKind,
    pub annotation: Option<Expr>,
    /// A `.pxd`'s `=*` or `=?` is an `Ellipsis` constant.
    pub default: Option<Expr>,
    pub c_type: Option<CType>,
    /// `Some(false)` for `not None`, `Some(true)` for `or None`.
    pub accepts_none: Option<bool>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum ParameterKind {
    PositionalOnly,
    PositionalOrKeyword,
    VarPositional,
    KeywordOnly,
    VarKeyword,
}

#[derive(Clone, Debug)]
pub struct ClassDef {
    pub name: String,
    pub bases: Vec<Expr>,
    pub keywords: Vec<Keyword>,
    /// Empty only for the forward declaration of a `cdef class`.
    pub body: Vec<Stmt>,
    pub decorator_list: Vec<Expr>,
    pub type_params: Vec<TypeParam>,
    /// What `cdef class` adds.
    pub c: Option<CClass>,
    pub span: Span,
}

/// `name as asname` in an import. The name may be dotted, or `*`.
#[derive(Clone, Debug)]
pub struct Alias {
    pub name: String,
    pub asname: Option<String>,
    /// Whether its statement starts with `lazy`.
    pub is_lazy: bool,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct WithItem {
    pub context_expr: Expr,
    pub optional_vars: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct ExceptHandler {
    pub class: Option<Expr>,
    pub name: Option<String>,
    pub body: Vec<Stmt>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct MatchCase {
    pub pattern: Pattern,
    pub guard: Option<Expr>,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    pub kind: PatternKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum PatternKind {
    Value(Expr),
    Singleton(Constant),
    Sequence(Vec<Pattern>),
    Mapping { keys: Vec<Expr>, patterns: Vec<Pattern>, rest: Option<String> },
    Class { cls: Expr, patterns: Vec<Pattern>, keywords: Vec<(String, Pattern)> },
    Star(Option<String>),
    As { pattern: Option<Box<Pattern>>, name: Option<String> },
    Or(Vec<Pattern>),
}

#[derive(Clone, Debug)]
pub struct TypeParam {
    pub name: String,
    pub kind: TypeParamKind,
    pub bound: Option<Expr>,
    pub default: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeParamKind {
    TypeVar,
    TypeVarTuple,
    ParamSpec,
}

/// A copy is another node, with an id of its own.
impl Clone for Expr {
    fn clone(&self) -> Self {
        Self::new(self.kind.clone(), self.span)
    }
}

impl Expr {
    pub fn new(kind: ExprKind, span: Span) -> Self {
        Self { id: NodeId::fresh(), kind, span }
    }

    pub fn as_name(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Constant(Constant::Str(text)) => Some(text),
            _ => None,
        }
    }

    /// The parts of a dotted name such as `np.linalg.norm`.
    pub fn as_path(&self) -> Option<Vec<&str>> {
        match &self.kind {
            ExprKind::Name(name) => Some(vec![name]),
            ExprKind::Attribute { value, attr } => {
                let mut path = value.as_path()?;
                path.push(attr);
                Some(path)
            }
            _ => None,
        }
    }

    /// The elements of a tuple, or else the expression alone: the indices of a subscript.
    pub fn as_elements(&self) -> &[Expr] {
        match &self.kind {
            ExprKind::Tuple(elements) => elements,
            _ => std::slice::from_ref(self),
        }
    }
}

impl FunctionDef {
    pub fn has_decorator(&self, name: &str) -> bool {
        self.decorator_list.iter().any(|decorator| decorator.as_name() == Some(name))
    }

    pub fn yields(&self) -> bool {
        let mut found = false;
        super::visit::walk_expressions(&self.body, &mut |expression| {
            found |= matches!(expression.kind, ExprKind::Yield(_) | ExprKind::YieldFrom(_));
        });
        found
    }

    /// Whether it is a generator or a coroutine function.
    pub fn suspends(&self) -> bool {
        self.is_async || self.yields()
    }
}

/// A copy is another node, with an id of its own.
impl Clone for Stmt {
    fn clone(&self) -> Self {
        Self::new(self.kind.clone(), self.span)
    }
}

impl Stmt {
    pub fn new(kind: StmtKind, span: Span) -> Self {
        Self { id: NodeId::fresh(), kind, span }
    }

    pub fn is_loop(&self) -> bool {
        matches!(self.kind, StmtKind::For { .. } | StmtKind::While { .. } | StmtKind::ForFrom(_))
    }
}

/// The docstring of a module, class or function with this body.
pub fn docstring(body: &[Stmt]) -> Option<&str> {
    match &body.first()?.kind {
        StmtKind::Expr(first) => first.as_str(),
        _ => None,
    }
}
