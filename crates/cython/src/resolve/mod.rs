//! Name resolution: what each name in a function's body means, and what can be known of its
//! variables and its parallel code without types.
//!
//! ```text
//! def f(n):                    n, total: variables of the function
//!     total = LIMIT            LIMIT: a C declaration
//!     for i in range(n):       range: a builtin
//!         total += g(i)        g: a Python global
//!     return lambda: total     total is captured, and does not change afterwards
//! ```

mod characters;
mod flow;
mod threads;
mod usage;
mod walk;

use std::collections::{HashMap, HashSet};

use hotloop_ir::Span;
use hotloop_syntax::ast::{CType, Expr, ExprKind, Keyword, NodeId, Stmt};

use crate::model::magic::Magic;
use crate::model::symbols::Passing;
use crate::model::symbols::{self, Symbol};
use crate::model::types::Type;
pub use usage::{Usage, names_in_arithmetic};
pub use walk::resolve;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VariableId(pub usize);

/// What a name, or a dotted name, refers to.
#[derive(Clone, Debug)]
pub enum Meaning {
    Variable(VariableId),
    Declared(Symbol),
    /// The module neither declares nor assigns it.
    Builtin,
    /// A name in the module's dictionary.
    Global,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Parameter(usize),
    Local,
    /// A comprehension's own variable, with the one of the same name around it.
    Comprehension {
        hides: Option<VariableId>,
    },
    /// It stands for a C global in parallel code, so that it can be private or a reduction.
    CopyOf(symbols::VariableId),
    /// The item at this position in the environment of a lifted function.
    Captured(usize, Passing),
}

#[derive(Debug)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub origin: Origin,
    /// Its type, as its declaration writes it.
    pub written: Option<&'a CType>,
    pub usage: Usage,
    pub captures: Vec<Capture>,
}

/// One closure's use of a variable.
#[derive(Clone, Copy, Debug)]
pub struct Capture {
    pub in_parallel: bool,
    /// The variable may have no value when the closure is made.
    pub may_be_unbound: bool,
    /// It may be assigned to after the closure is made, and before that runs.
    pub may_change: bool,
}

/// A `prange` or a `parallel()` block that lies in no other.
#[derive(Debug, Default)]
pub struct Region {
    /// The variables that stand for C globals in it.
    pub copies: Vec<VariableId>,
    /// The variables whose values may be read after it.
    pub live_after: Vec<VariableId>,
    /// The variables that a `prange` in it assigns to in only some iterations.
    pub conditional: Vec<VariableId>,
    /// Whether it, or a function that it calls, may ask for the number of its thread.
    pub asks_for_thread: bool,
}

/// The result of resolving one function.
#[derive(Default)]
pub struct Names<'a> {
    pub body: &'a [Stmt],
    /// The parameters come first, and then the other locals in order of appearance.
    pub variables: Vec<Variable<'a>>,
    /// A name that is declared with a C type twice.
    pub redeclared: Option<(&'a str, Span)>,
    /// By their statements.
    pub regions: HashMap<NodeId, Region>,
    /// The statements that assign to an undeclared local, or hold one that does.
    pub definitions: HashSet<NodeId>,
    meanings: HashMap<NodeId, Meaning>,
    locals: HashMap<&'a str, VariableId>,
    /// For a statement, a call or a closure: the variables of comprehensions and regions around it.
    inner: HashMap<NodeId, Vec<VariableId>>,
}

impl<'a> Names<'a> {
    /// `None` for anything but a name, or a dotted name of a declaration.
    pub fn meaning(&self, expression: &Expr) -> Option<&Meaning> {
        self.meanings.get(&expression.id)
    }

    pub fn variable(&self, expression: &Expr) -> Option<VariableId> {
        if let Meaning::Variable(id) = self.meaning(expression)? { Some(*id) } else { None }
    }

    pub fn symbol(&self, expression: &Expr) -> Option<&Symbol> {
        if let Meaning::Declared(symbol) = self.meaning(expression)? { Some(symbol) } else { None }
    }

    /// The name within the `cython` module that `expression` is.
    pub fn special(&self, expression: &Expr) -> Option<&str> {
        if let Symbol::Special(name) = self.symbol(expression)? { Some(name) } else { None }
    }

    /// The function of the `cython` module that `expression` calls.
    pub fn magic_call(&self, expression: &Expr) -> Option<Magic> {
        let ExprKind::Call { func, .. } = &expression.kind else { return None };
        Magic::named(self.special(func)?)
    }

    pub fn builtin<'e>(&self, expression: &'e Expr) -> Option<&'e str> {
        expression.as_name().filter(|_| matches!(self.meaning(expression), Some(Meaning::Builtin)))
    }

    /// The variable that `name` means at a statement, a call or a closure.
    pub fn variable_at(&self, node: NodeId, name: &str) -> Option<VariableId> {
        self.find(self.inner.get(&node).map_or(&[], Vec::as_slice), name)
    }

    fn find(&self, inner: &[VariableId], name: &str) -> Option<VariableId> {
        inner.iter().rfind(|id| self[**id].name == name).or_else(|| self.locals.get(name)).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (VariableId, &Variable<'a>)> {
        (0..).map(VariableId).zip(&self.variables)
    }
}

impl<'a> std::ops::Index<VariableId> for Names<'a> {
    type Output = Variable<'a>;

    fn index(&self, id: VariableId) -> &Variable<'a> {
        &self.variables[id.0]
    }
}

/// Whether each thread of parallel code gives a closure its own value of a variable of this type.
pub fn is_private_to_threads(ty: &Type) -> bool {
    ty.is_number() || matches!(ty, Type::View(_))
}

impl Variable<'_> {
    /// Whether it is a local whose type must be inferred. An inner function may assign anything
    /// to a `nonlocal` one.
    pub fn is_inferred(&self) -> bool {
        self.origin == Origin::Local && self.written.is_none() && !self.usage.is_nonlocal
    }

    /// Whether, with this type, it must live in a cell because a copy would not do for a closure.
    pub fn needs_cell(&self, ty: &Type) -> bool {
        if let Origin::Captured(_, passing) = self.origin {
            return passing != Passing::Value;
        }
        let has_identity = matches!(
            ty,
            Type::Pointer { .. }
                | Type::Array(..)
                | Type::Cpp(_)
                | Type::Struct(_)
                | Type::Tuple(_)
        );
        self.captures.iter().any(|capture| match self.origin {
            Origin::Comprehension { .. } => capture.may_change,
            _ if capture.in_parallel && is_private_to_threads(ty) => false,
            _ => {
                has_identity
                    || self.usage.is_nonlocal
                    || capture.may_change
                    || ty.is_object() && capture.may_be_unbound
            }
        })
    }
}

/// Whether a builtin runs through its first argument at once, so that a generator can be a list.
pub fn builtin_consumes(name: &str) -> bool {
    matches!(name, "dict" | "frozenset" | "list" | "set" | "sorted" | "tuple")
}

/// Whether a call has a `*` or a `**`.
pub fn unpacks(positional: &[Expr], keywords: &[Keyword]) -> bool {
    positional.iter().any(|one| matches!(one.kind, ExprKind::Starred(_)))
        || keywords.iter().any(|one| one.arg.is_none())
}
