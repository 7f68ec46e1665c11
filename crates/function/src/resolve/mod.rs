//! Name resolution, and the other facts about a function that need no types.
//!
//! Each variable of a decorated function, of the functions inside it and of their comprehensions
//! gets a [`Symbol`]. A name that has none is a global or a builtin. Only the host can tell those
//! apart, since a module may define or shadow a name between one variant and the next.
//!
//! ```text
//! def f(a):                       a: local
//!     total = 0                   total: cell, as `add` assigns it
//!     def add(x):                 add: local, and captures total
//!         nonlocal total
//!         total += abs(x)         abs: global or builtin
//!     [add(x) for x in a]         x: a variable of the comprehension
//! ```

mod folding;
mod generators;
mod jumps;
mod liveness;
mod names;
pub mod prange;
pub mod stencil;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::Span;
use hotloop_syntax::ast::{Expr, FunctionDef, NodeId, Stmt, StmtKind};
use hotloop_syntax::scoping::bound_names;
use hotloop_syntax::visit::walk_statements;
use rustc_hash::{FxHashMap, FxHashSet};

pub use folding::fold_literals;
pub use generators::{GENERATOR_EXPRESSION, has_yield};
pub use jumps::Jumps;
pub use liveness::live_at_entry;
pub use names::resolve;

/// A node of the syntax tree. Facts are filed under `node`, and messages point at `span`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub node: NodeId,
    pub span: Span,
}

impl From<&Expr> for Location {
    fn from(expr: &Expr) -> Self {
        Self { node: expr.id, span: expr.span }
    }
}

impl From<&Stmt> for Location {
    fn from(statement: &Stmt) -> Self {
        Self { node: statement.id, span: statement.span }
    }
}

/// A variable, by its position in a [`Resolution`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(pub usize);

pub struct Variable {
    pub name: Rc<str>,
    /// The function whose variable it is.
    pub function: NodeId,
    /// Whether one statement or parameter binds it, and nothing else does.
    pub has_one_binding: bool,
    /// Whether `:=` binds it, so that it can change in the middle of an expression.
    pub is_walrus_target: bool,
    /// Whether an inner function uses it.
    pub is_captured: bool,
    /// If an inner function declares it `nonlocal`, it lies in a cell on the heap. This is the
    /// allocation site under which the cell's type is inferred.
    pub cell: Option<Location>,
}

/// A decorated function, or a `def`, a `lambda` or a generator expression inside one.
pub struct FunctionScope {
    pub id: NodeId,
    pub tree: Arc<FunctionDef>,
    pub parent: Option<NodeId>,
    pub is_generator: bool,
    /// The variable to which its `def` binds it, if it is an inner function.
    pub symbol: Option<Symbol>,
    /// The variables of the functions around it that it uses, or that functions inside it use.
    pub captures: BTreeSet<Symbol>,
    /// Its own variables that lie in cells.
    pub cells: Vec<Symbol>,
    /// The variables that its statements can name.
    names: FxHashMap<Rc<str>, Symbol>,
}

/// What the names in one decorated function mean.
#[derive(Default)]
pub struct Resolution {
    variables: Vec<Variable>,
    functions: FxHashMap<NodeId, Rc<FunctionScope>>,
    /// By the id of a `Name` expression.
    symbols: FxHashMap<NodeId, Symbol>,
    /// The `global` and `nonlocal` statements that let a function assign a variable of the
    /// interpreter's, each with that variable's name.
    outer_assignments: FxHashMap<NodeId, String>,
    /// The `:=` expressions that lie in a comprehension.
    nested_walruses: FxHashSet<NodeId>,
}

/// The variables that some statements may change.
#[derive(Default)]
pub struct Changes {
    pub assigned: BTreeSet<Symbol>,
    pub deleted: BTreeSet<Symbol>,
}

impl FunctionScope {
    pub fn symbol_named(&self, name: &str) -> Option<Symbol> {
        self.names.get(name).copied()
    }

    pub fn variable_count(&self) -> usize {
        self.names.len()
    }
}

impl Resolution {
    pub fn variable(&self, symbol: Symbol) -> &Variable {
        &self.variables[symbol.0]
    }

    /// `None` if that function lies in another decorated function.
    pub fn function(&self, id: NodeId) -> Option<&Rc<FunctionScope>> {
        self.functions.get(&id)
    }

    /// `None` for a global or a builtin, and for an expression that is no name.
    pub fn symbol(&self, expr: &Expr) -> Option<Symbol> {
        self.symbols.get(&expr.id).copied()
    }

    pub fn outer_assignment(&self, statement: &Stmt) -> Option<&str> {
        self.outer_assignments.get(&statement.id).map(String::as_str)
    }

    pub fn is_nested_walrus(&self, expr: &Expr) -> bool {
        self.nested_walruses.contains(&expr.id)
    }

    /// Whether a run of `scope` gives a variable one value and reads it at most once. An iterator
    /// in such a variable need not remember its position.
    pub fn is_read_once(&self, scope: &FunctionScope, symbol: Symbol) -> bool {
        let Variable { name, has_one_binding, is_walrus_target, is_captured, .. } =
            self.variable(symbol);
        let is_parameter = scope.tree.parameters.iter().any(|it| *it.name == **name);
        (*has_one_binding && !is_walrus_target && !is_captured)
            && generators::Mentions::count(name, &scope.tree.body) + usize::from(is_parameter) <= 2
    }

    /// What `body` changes, with the `target` of the loop that it belongs to.
    pub fn changes(&self, scope: &FunctionScope, body: &[Stmt], target: Option<&Expr>) -> Changes {
        let mut changes = Changes::default();
        let mut assign = |name: &str| changes.assigned.extend(scope.symbol_named(name));
        bound_names(body, &mut assign);
        target.inspect(|target| target.target_names(&mut assign));
        walk_statements(body, &mut |statement| {
            let mut delete = |name: &str| changes.deleted.extend(scope.symbol_named(name));
            match &statement.kind {
                StmtKind::Delete(targets) => {
                    targets.iter().for_each(|target| target.target_names(&mut delete))
                }
                StmtKind::Try { handlers, .. } => {
                    handlers.iter().filter_map(|clause| clause.name.as_deref()).for_each(delete)
                }
                _ => {}
            }
        });
        changes
    }
}
