//! The syntax tree. Names are not resolved here: a template's mean something new in each instance.

use hotloop_ir::{BinaryOp, CompareOp, Span};
use hotloop_lower::c::NumberType;

/// A name that may be qualified, such as `std::numeric_limits<T>::max`.
#[derive(Clone, Copy, Debug)]
pub struct Path<'a> {
    pub root: Root<'a>,
    pub qualifiers: &'a [Segment<'a>],
    pub last: Segment<'a>,
    pub span: Span,
}

/// Where the search for a path's first segment starts.
#[derive(Clone, Copy, Debug)]
pub enum Root<'a> {
    Here,
    Global,
    TypeOf(&'a Expr<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    pub name: &'a str,
    pub arguments: Option<&'a [TypeOrValue<'a>]>,
}

impl<'a> Path<'a> {
    pub fn simple(name: &'a str, span: Span) -> Self {
        Self { root: Root::Here, qualifiers: &[], last: Segment { name, arguments: None }, span }
    }

    pub fn is_qualified(&self) -> bool {
        !self.qualifiers.is_empty() || !matches!(self.root, Root::Here)
    }

    /// The name, if the path is one word and nothing more.
    pub fn word(&self) -> Option<&'a str> {
        (!self.is_qualified() && self.last.arguments.is_none()).then_some(self.last.name)
    }
}

/// A template argument or the operand of `sizeof`. A bare name may turn out to be either.
#[derive(Clone, Copy, Debug)]
pub enum TypeOrValue<'a> {
    Type(&'a TypeExpr<'a>),
    Value(&'a Expr<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reference {
    Lvalue,
    Rvalue,
}

#[derive(Clone, Copy, Debug)]
pub enum TypeExpr<'a> {
    Void,
    Number(NumberType),
    /// `auto`, or a pointer to a function: whatever the initialiser is.
    Deduced,
    Named(&'a Path<'a>),
    TypeOf(&'a Expr<'a>),
    Const(&'a TypeExpr<'a>),
    Pointer(&'a TypeExpr<'a>),
    Reference(Reference, &'a TypeExpr<'a>),
    Array(&'a TypeExpr<'a>, Option<&'a Expr<'a>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Arithmetic(BinaryOp),
    Compare(CompareOp),
    And,
    Or,
    Comma,
}

/// A binary operator.
#[derive(Debug)]
pub struct Operator {
    pub symbol: &'static str,
    /// The names of the functions that overload it and its compound assignment.
    pub function: &'static str,
    pub assigning_function: &'static str,
    /// Higher binds tighter.
    pub precedence: u8,
    pub operation: Operation,
}

macro_rules! operators {
    ($($name:ident $symbol:literal $precedence:literal $operation:expr;)*) => {
        $(pub const $name: &Operator = &Operator {
            symbol: $symbol,
            function: concat!("operator", $symbol),
            assigning_function: concat!("operator", $symbol, "="),
            precedence: $precedence,
            operation: $operation,
        };)*

        impl Operator {
            pub fn from_symbol(symbol: &str) -> Option<&'static Self> {
                match symbol {
                    $($symbol => Some($name),)*
                    _ => None,
                }
            }
        }
    };
}

operators! {
    COMMA "," 0 Operation::Comma;
    OR "||" 1 Operation::Or;
    AND "&&" 2 Operation::And;
    BIT_OR "|" 3 Operation::Arithmetic(BinaryOp::Or);
    BIT_XOR "^" 4 Operation::Arithmetic(BinaryOp::Xor);
    BIT_AND "&" 5 Operation::Arithmetic(BinaryOp::And);
    EQUAL "==" 6 Operation::Compare(CompareOp::Eq);
    UNEQUAL "!=" 6 Operation::Compare(CompareOp::Ne);
    LESS "<" 7 Operation::Compare(CompareOp::Lt);
    AT_MOST "<=" 7 Operation::Compare(CompareOp::Le);
    GREATER ">" 7 Operation::Compare(CompareOp::Gt);
    AT_LEAST ">=" 7 Operation::Compare(CompareOp::Ge);
    SHIFT_LEFT "<<" 8 Operation::Arithmetic(BinaryOp::Shl);
    SHIFT_RIGHT ">>" 8 Operation::Arithmetic(BinaryOp::Shr);
    ADD "+" 9 Operation::Arithmetic(BinaryOp::Add);
    SUBTRACT "-" 9 Operation::Arithmetic(BinaryOp::Sub);
    MULTIPLY "*" 10 Operation::Arithmetic(BinaryOp::Mul);
    DIVIDE "/" 10 Operation::Arithmetic(BinaryOp::Div);
    REMAINDER "%" 10 Operation::Arithmetic(BinaryOp::Rem);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prefix {
    Plus,
    Minus,
    Not,
    Complement,
    Dereference,
    AddressOf,
}

#[derive(Clone, Copy, Debug)]
pub struct Expr<'a> {
    pub kind: ExprKind<'a>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum ExprKind<'a> {
    Number(NumberType, u64),
    String(&'a [u8]),
    Null,
    This,
    Name(&'a Path<'a>),
    Prefix(Prefix, &'a Expr<'a>),
    /// `++` or `--`, by [`ADD`] or [`SUBTRACT`].
    Step {
        operator: &'static Operator,
        operand: &'a Expr<'a>,
        postfix: bool,
    },
    Binary(&'static Operator, &'a Expr<'a>, &'a Expr<'a>),
    Assign(Option<&'static Operator>, &'a Expr<'a>, &'a Expr<'a>),
    Conditional(&'a Expr<'a>, &'a Expr<'a>, &'a Expr<'a>),
    Call(&'a Expr<'a>, &'a [Expr<'a>]),
    Index(&'a Expr<'a>, &'a Expr<'a>),
    Member {
        object: &'a Expr<'a>,
        member: &'a Segment<'a>,
        arrow: bool,
    },
    /// Any of the casts, and `T{...}` with a list as its operand.
    Cast(&'a TypeExpr<'a>, &'a Expr<'a>),
    /// `{a, b}`.
    List(&'a [Expr<'a>]),
    SizeOf(TypeOrValue<'a>),
    AlignOf(TypeOrValue<'a>),
    Lambda(&'a Lambda<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Lambda<'a> {
    pub default: Option<CaptureMode>,
    pub captures: &'a [Capture<'a>],
    /// Every name that its text mentions. Those of variables around it are captured by default.
    pub mentioned: &'a [&'a str],
    /// Its `operator()`.
    pub function: Function<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CaptureMode {
    Copy,
    Reference,
}

/// The name under which `*this` is captured.
pub const THIS: &str = "the object";

#[derive(Clone, Copy, Debug)]
pub struct Capture<'a> {
    pub name: &'a str,
    pub mode: CaptureMode,
    pub value: &'a Expr<'a>,
    /// Whether it declares a variable of its own, as `[k = n + 1]` does.
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Stmt<'a> {
    pub kind: StmtKind<'a>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum StmtKind<'a> {
    Expr(&'a Expr<'a>),
    Declare(&'a [Declaration<'a>]),
    /// Also the empty statement, and the scope of what an `if` or a `switch` declares.
    Block(&'a [Stmt<'a>]),
    If {
        constexpr: bool,
        condition: &'a Expr<'a>,
        then: &'a Stmt<'a>,
        otherwise: Option<&'a Stmt<'a>>,
    },
    Loop(&'a Loop<'a>),
    Switch(&'a Expr<'a>, &'a [Section<'a>]),
    Break,
    Continue,
    Return(Option<&'a Expr<'a>>),
    /// These two are replaced by the three after them before a body leaves the parser.
    Label(&'a str),
    Goto(&'a str),
    Region(Region<'a>),
    /// Goes to the end of the region with this number.
    Leave(usize),
    /// Goes back to its start.
    Repeat(usize),
}

/// A block that jumps can name. It runs once, unless one repeats it.
#[derive(Clone, Copy, Debug)]
pub struct Region<'a> {
    pub number: usize,
    pub is_loop: bool,
    pub body: &'a [Stmt<'a>],
}

/// `for`, `while` or `do`.
#[derive(Clone, Copy, Debug)]
pub struct Loop<'a> {
    pub start: Option<Stmt<'a>>,
    pub condition: Option<&'a Expr<'a>>,
    pub step: Option<&'a Expr<'a>>,
    pub body: Stmt<'a>,
    pub tests_first: bool,
}

/// The statements from one label of a `switch` to the next.
#[derive(Clone, Copy, Debug)]
pub struct Section<'a> {
    /// `None` is `default`.
    pub labels: &'a [Option<&'a Expr<'a>>],
    pub body: &'a [Stmt<'a>],
}

#[derive(Clone, Copy, Debug)]
pub enum Declaration<'a> {
    Variable(&'a Variable<'a>),
    Function(&'a Function<'a>),
    Alias(&'a Alias<'a>),
    Record(&'a Record<'a>),
    Enum(&'a Enum<'a>),
    Namespace(&'a Path<'a>, &'a [Declaration<'a>]),
    UsingNamespace(&'a Path<'a>),
    /// `using a::b;` or `namespace name = a::b;`.
    Using(&'a str, &'a Path<'a>),
    StaticAssert(&'a Expr<'a>, &'a str),
}

/// The parameters of a template; `None` for what is not one, and empty for `template <>`.
pub type Template<'a> = Option<&'a [TemplateParameter<'a>]>;

#[derive(Clone, Copy, Debug)]
pub struct TemplateParameter<'a> {
    pub name: &'a str,
    /// `None` for a type parameter.
    pub ty: Option<&'a TypeExpr<'a>>,
    pub default: Option<TypeOrValue<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Initializer<'a> {
    None,
    /// `= value`, `= {...}` or `{...}`.
    Value(&'a Expr<'a>),
    /// `(a, b)`.
    Arguments(&'a [Expr<'a>]),
}

/// A variable, a field or a parameter. One without a name has the empty one.
#[derive(Clone, Copy, Debug)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub span: Span,
    pub ty: &'a TypeExpr<'a>,
    pub initializer: Initializer<'a>,
    pub template: Template<'a>,
    pub specifiers: Specifiers,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Specifiers {
    pub is_static: bool,
    pub is_constexpr: bool,
    pub is_typedef: bool,
    pub is_friend: bool,
    pub is_explicit: bool,
    pub is_shared: bool,
    pub is_mutable: bool,
}

/// The names under which constructors and conversion operators are declared.
pub const CONSTRUCTOR: &str = "the constructor";
pub const CONVERSION: &str = "the conversion";

#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    pub path: Path<'a>,
    pub template: Template<'a>,
    pub specifiers: Specifiers,
    pub parameters: &'a [Variable<'a>],
    pub result: &'a TypeExpr<'a>,
    /// Whether the result follows the parameters, and so may name them.
    pub trailing_result: bool,
    pub is_const: bool,
    pub member_initializers: &'a [(&'a Path<'a>, Initializer<'a>)],
    pub body: Option<&'a [Stmt<'a>]>,
}

#[derive(Clone, Copy, Debug)]
pub struct Alias<'a> {
    pub name: &'a str,
    pub span: Span,
    pub ty: &'a TypeExpr<'a>,
    pub template: Template<'a>,
}

/// A struct, a class or a union. A path with arguments makes it a specialisation.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub path: Path<'a>,
    pub template: Template<'a>,
    pub is_union: bool,
    pub alignment: Option<&'a Expr<'a>>,
    pub base: Option<&'a TypeExpr<'a>>,
    /// `None` in a forward declaration.
    pub members: Option<&'a [Declaration<'a>]>,
}

#[derive(Clone, Copy, Debug)]
pub struct Enum<'a> {
    pub name: &'a str,
    pub span: Span,
    pub scoped: bool,
    pub underlying: Option<&'a TypeExpr<'a>>,
    pub enumerators: &'a [(&'a str, Option<&'a Expr<'a>>)],
}
