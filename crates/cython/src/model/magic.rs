//! The names of the `cython` module that stand for code, and not for a type or a directive.

use hotloop_syntax::ast::Operator;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Magic {
    Null,
    Abs,
    /// `cdiv` or `cmod`.
    Divide(Operator),
    TypeOf,
    SizeOf,
    /// `likely` or `unlikely`.
    Hint,
    Dereference,
    /// C's `++x` or `--x`.
    PrefixStep(Operator),
    /// C's `x++` or `x--`.
    PostfixStep(Operator),
    /// C's `&x`.
    Address,
    /// C's `x, y`.
    Comma,
    TypeId,
    CriticalSection,
    Parallel,
    Prange,
    ThreadId,
}

impl Magic {
    /// `path` is a dotted name within the module.
    pub fn named(path: &str) -> Option<Self> {
        Some(match path {
            "NULL" => Self::Null,
            "abs" => Self::Abs,
            "cdiv" => Self::Divide(Operator::Div),
            "cmod" => Self::Divide(Operator::Mod),
            "typeof" => Self::TypeOf,
            "sizeof" => Self::SizeOf,
            "likely" | "unlikely" => Self::Hint,
            "operator.dereference" => Self::Dereference,
            "operator.preincrement" => Self::PrefixStep(Operator::Add),
            "operator.predecrement" => Self::PrefixStep(Operator::Sub),
            "operator.postincrement" => Self::PostfixStep(Operator::Add),
            "operator.postdecrement" => Self::PostfixStep(Operator::Sub),
            "operator.address" => Self::Address,
            "operator.comma" => Self::Comma,
            "operator.typeid" => Self::TypeId,
            "critical_section" => Self::CriticalSection,
            "parallel.parallel" => Self::Parallel,
            "parallel.prange" => Self::Prange,
            "parallel.threadid" => Self::ThreadId,
            _ => return None,
        })
    }
}
