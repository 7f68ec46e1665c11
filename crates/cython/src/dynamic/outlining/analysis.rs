//! Which code needs to be an outlined function, and which can be one.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::directives::{Directives, Target};
use crate::dynamic::Result;
use crate::dynamic::scopes::{Local, Names};
use crate::model::builtins::Builtin;
use crate::model::directives::apply_directives;
use crate::model::magic::Magic;
use crate::model::query::{any_expression, any_part};
use crate::model::symbols::{Binding, Declarations, FunctionKind, ScopeId, Symbol, Value};
use crate::model::types::{self, Integer, Type};
use crate::resolve::names_in_arithmetic;
use hotloop_syntax::ast::*;
use hotloop_syntax::deeper;
use hotloop_syntax::scoping::{Mentions, bound_names};
use hotloop_syntax::visit::{walk_expressions, walk_statements};

/// The builtins that Cython computes in C when their arguments are C numbers.
const NUMERIC_BUILTINS: [&str; 5] = ["abs", "divmod", "max", "min", "pow"];

/// What is known at the place that is being looked at.
pub(super) struct Surroundings<'a> {
    pub declarations: &'a Declarations,
    pub names: Names<'a>,
    pub directives: Directives,
    pub classes: Vec<String>,
    /// That of the function whose closure this is.
    pub specialisation: Vec<Binding>,
    pub outer_function: Enclosing,
}

/// The function that outlined functions are being taken from.
#[derive(Default)]
pub(super) struct Enclosing {
    pub name: String,
    /// How often each name appears in it, nested functions included.
    pub mentions: HashMap<String, usize>,
    /// The names that its nested functions use.
    pub captured: HashSet<String>,
    /// The names that they may assign.
    pub reassigned: HashSet<String>,
    pub in_arithmetic: HashSet<String>,
    /// Variables that an outlined function takes, and that must therefore be bound from the start.
    pub passed: BTreeSet<String>,
    /// Inside a `try` or a `with`, what an outlined function assigned before it failed can be seen.
    pub is_guarded: bool,
    pub is_in_loop: bool,
}

/// Calls `visit` on each name in `body`, and says whether it is in a nested function.
pub(super) fn each_name<'a>(
    body: &'a [Stmt],
    is_nested: bool,
    visit: &mut dyn FnMut(&'a str, bool),
) {
    walk_expressions(body, &mut |expression| match &expression.kind {
        ExprKind::Name(name) => visit(name, is_nested),
        ExprKind::Lambda(function) => each_name(&function.body, true, visit),
        _ => {}
    });
    walk_statements(body, &mut |statement| match &statement.kind {
        StmtKind::FunctionDef(function) => each_name(&function.body, true, visit),
        StmtKind::ClassDef(class) => each_name(&class.body, true, visit),
        _ => {}
    });
}

impl Enclosing {
    pub fn new(function: &FunctionDef) -> Self {
        let mut outer_function = Self { name: function.name.clone(), ..Self::default() };
        let mut count =
            |name: &str| *outer_function.mentions.entry(name.to_owned()).or_default() += 1;
        function.parameters.iter().for_each(|parameter| count(&parameter.name));
        each_name(&function.body, false, &mut |name, is_nested| {
            count(name);
            if is_nested {
                outer_function.captured.insert(name.to_owned());
            }
        });
        outer_function.in_arithmetic =
            names_in_arithmetic(&function.body).into_iter().map(Into::into).collect();
        outer_function.reassigned =
            Mentions::of(&function.body).assigned.into_iter().map(Into::into).collect();
        outer_function
    }
}

/// Whether this node, apart from its children, means the same in another function.
fn is_movable(expression: &Expr) -> bool {
    use ExprKind::*;
    match &expression.kind {
        Yield(_) | YieldFrom(_) | Await(_) | Lambda(_) | GeneratorExp { .. } | NamedExpr { .. } => {
            false
        }
        ListComp { generators, .. } | SetComp { generators, .. } | DictComp { generators, .. } => {
            generators.iter().all(|generator| !generator.is_async)
        }
        Name(name) => {
            !matches!(&**name, "super" | "__class__" | "__module__" | "__qualname__")
                && !matches!(&**name, "locals" | "vars" | "eval" | "exec")
        }
        _ => true,
    }
}

/// Whether control can leave `statement` only by its end or by an exception.
fn is_closed(statement: &Stmt, is_in_loop: bool) -> bool {
    use StmtKind::*;
    let is_allowed = match &statement.kind {
        Break | Continue => is_in_loop,
        For { is_async, .. } | With { is_async, .. } => !is_async,
        Raise { exc, .. } => exc.is_some(),
        Assign { .. } | AugAssign { .. } | Expr(_) | Pass | Assert { .. } => true,
        If { .. } | While { .. } | ForFrom(_) | Gil { .. } => true,
        _ => false,
    };
    // A loop's first block is its body. A `break` in its `else` leaves an outer loop.
    let (mut is_body, mut blocks_are_closed) = (statement.is_loop(), true);
    statement.blocks(|block| {
        let is_in_loop = std::mem::take(&mut is_body) || is_in_loop;
        blocks_are_closed &= is_allowed && block.iter().all(|inner| is_closed(inner, is_in_loop));
    });
    is_allowed && blocks_are_closed
}

impl<'a> Surroundings<'a> {
    pub fn new(declarations: &'a Declarations) -> Self {
        Self {
            declarations,
            names: Names::new(declarations),
            directives: declarations[ScopeId::MAIN].directives,
            classes: Vec::new(),
            specialisation: Vec::new(),
            outer_function: Enclosing::default(),
        }
    }

    pub fn direct<'e>(
        &mut self,
        expressions: impl IntoIterator<Item = &'e Expr, IntoIter: DoubleEndedIterator>,
        target: Target,
    ) -> Result {
        self.directives = apply_directives(
            self.declarations,
            ScopeId::MAIN,
            self.directives,
            expressions,
            target,
        )?;
        Ok(())
    }

    pub fn is_framed(&self, name: &str) -> bool {
        matches!(self.names.local(name), Some(Local::Framed { .. }))
    }

    /// Whether this is a local whose value is C's, although an object can hold it.
    fn is_c_value(&self, expression: &Expr) -> bool {
        let local = expression.as_name().and_then(|name| self.names.local(name));
        matches!(local, Some(Local::Typed(ty)) if !matches!(ty, Type::Object { buffer: None, contents: None, .. }))
    }

    /// Whether this is an enum's member, a header's constant or a literal such as `1U`.
    fn is_c_constant(&self, expression: &Expr) -> bool {
        matches!(expression.kind, ExprKind::CInteger { .. })
            || matches!(self.names.symbol(expression), Some(Symbol::Constant(_, Some(_))))
    }

    /// Whether this is made of literals, `DEF`s and lengths, which `cdivision` divides as a C
    /// integer.
    fn is_untyped_integer(&self, expression: &Expr) -> bool {
        match &expression.kind {
            ExprKind::UnaryOp { operand, .. } => self.is_untyped_integer(operand),
            ExprKind::BinOp { left, right, .. } => {
                deeper(|| self.is_untyped_integer(right) && self.is_untyped_integer(left))
            }
            ExprKind::Call { func, .. } => func.as_name() == Some("len"),
            ExprKind::Name(_) => {
                matches!(self.names.symbol(expression), Some(Symbol::Constant(Value::Int(_), _)))
            }
            kind => matches!(kind, ExprKind::Constant(Constant::Int(_))),
        }
    }

    fn is_bytes(&self, expression: &Expr) -> bool {
        let ty = self.names.declared_type_of(expression);
        matches!(ty.and_then(|ty| ty.builtin_class()), Some(Builtin::Bytes | Builtin::ByteArray))
    }

    /// Whether this is a C integer that can stand for a character.
    fn is_code(&self, expression: &Expr) -> bool {
        matches!(&expression.kind, ExprKind::Subscript { value, .. } if self.is_bytes(value))
            || matches!(self.names.declared_type_of(expression), Some(Type::Int(_)))
    }

    /// The variable of a loop over bytes, if inference makes it an `unsigned char`.
    pub fn byte_variable(&self, target: &Expr, iterable: &Expr) -> Option<(String, Local)> {
        let name =
            target.as_name().filter(|name| !self.outer_function.in_arithmetic.contains(*name))?;
        (self.is_bytes(iterable) && self.directives.infer_types != Some(false))
            .then(|| (name.into(), Local::Typed(Type::Int(Integer::UnsignedChar))))
    }

    fn is_c_operation(&self, expression: &Expr) -> bool {
        use ExprKind::*;
        let is_object = |operand: &Expr| {
            matches!(operand.as_name().and_then(|name| self.names.local(name)), Some(Local::Plain))
        };
        let is_c = |operand: &Expr| self.is_c_value(operand) || self.is_c_constant(operand);
        match (self.names.symbol(expression), &expression.kind) {
            (
                Some(
                    Symbol::Variable(_) | Symbol::Overloads(_) | Symbol::Type(types::Type::Cpp(_)),
                ),
                _,
            ) => true,
            (Some(Symbol::Function(ids)), _) => ids.iter().any(|&id| {
                self.declarations[id].kind == FunctionKind::Cdef
                    || self.declarations[id].scope != ScopeId::MAIN
            }),
            (Some(Symbol::Special(name)), _) => {
                matches!(
                    Magic::named(&name),
                    Some(Magic::Abs | Magic::Divide(_) | Magic::TypeOf | Magic::ThreadId)
                )
            }
            (Some(Symbol::Type(types::Type::Fused(_))), _) => !self.specialisation.is_empty(),
            (_, Name(name)) => self.is_framed(name),
            (_, Cast { .. } | AddressOf(_) | New(_) | SizeOf(_) | Null) => true,
            (_, Attribute { value, attr }) => {
                self.names.is_private(value, attr) || self.is_c_value(value)
            }
            (_, Subscript { value, .. }) => {
                let is_template = matches!(
                    self.names.symbol(value),
                    Some(Symbol::Type(types::Type::Cpp(_)) | Symbol::Overloads(_))
                );
                is_template || self.is_c_value(value)
            }
            (_, UnaryOp { operand, .. }) => is_c(operand),
            (_, BinOp { left, op, right }) => {
                let divides = matches!(op, Operator::Div | Operator::FloorDiv | Operator::Mod);
                (is_c(left) && !is_object(right))
                    || (is_c(right) && !is_object(left))
                    || (divides && self.directives.cdivision)
                        && (self.is_untyped_integer(left) && self.is_untyped_integer(right))
            }
            // To C, a literal such as `b","` is a number.
            (_, Compare { left, comparators, .. }) => {
                let operands = || [&**left].into_iter().chain(comparators);
                let is_text = |it: &Expr| {
                    matches!(it.kind, Constant(self::Constant::Bytes(_) | self::Constant::Str(_)))
                };
                operands().flat_map(Expr::as_elements).any(is_text)
                    && operands().any(|operand| self.is_code(operand))
            }
            (_, GeneratorExp { generators, .. } | ListComp { generators, .. })
            | (_, SetComp { generators, .. } | DictComp { generators, .. }) => {
                generators.iter().any(|each| self.byte_variable(&each.target, &each.iter).is_some())
            }
            (_, Lambda(function)) => {
                function.parameters.iter().any(|it| it.c_type.is_some())
                    || any_expression(&function.body, |it| self.is_c_operation(it))
            }
            _ => false,
        }
    }

    pub fn involves_c(&self, expression: &Expr) -> bool {
        any_part(expression, |it| self.is_c_operation(it))
    }

    pub fn stores_to_c(&self, target: &Expr) -> bool {
        !any_part(target, |it| !is_movable(it)) && self.involves_c(target)
    }

    /// Whether an outlined function can return this as its value.
    pub fn can_stand_alone(&self, expression: &Expr) -> bool {
        use ExprKind::*;
        let can = match &expression.kind {
            Starred(_) | Slice { .. } | FormattedValue { .. } => false,
            Tuple(elements) => !elements.iter().any(|it| matches!(it.kind, Slice { .. })),
            _ => !self.names.is_directive(expression) || self.is_c_call(expression),
        };
        can && !any_part(expression, |it| !is_movable(it))
    }

    pub fn is_c_call(&self, expression: &Expr) -> bool {
        matches!(&expression.kind, ExprKind::Call { func, .. } if self.is_c_operation(func))
    }

    pub fn is_outlined(&self, statement: &Stmt) -> bool {
        let alone = std::slice::from_ref(statement);
        if !is_closed(statement, false) {
            return false;
        }
        let mut is_needed = any_expression(alone, |it| self.is_c_operation(it));
        let mut can = !any_expression(alone, |it| !is_movable(it));
        let (mut count, mut releases_gil) = (0, false);
        walk_statements(alone, &mut |inner| {
            count += 1;
            match &inner.kind {
                StmtKind::Gil { .. } => releases_gil = true,
                StmtKind::AugAssign { target, .. } => is_needed |= self.is_c_value(target),
                _ => {}
            }
        });
        if self.names.scopes.last().is_some_and(|scope| scope.class.is_some()) {
            // A class's own names cannot be bound in advance, as an outlined function's arguments
            // must be.
            bound_names(alone, &mut |name| can &= self.is_framed(name));
        }
        if count > 1 && !releases_gil {
            // Until it returns, nobody else can see what it assigns, nor it what they assign.
            let is_shared = |name: &str| {
                let is_own =
                    self.names.scopes.last().is_some_and(|scope| scope.names.contains_key(name));
                self.outer_function.captured.contains(name) || !is_own
            };
            bound_names(alone, &mut |name| {
                let is_copied = self.names.local(name).is_some() && !self.is_framed(name);
                can &= !(is_copied && (self.outer_function.is_guarded || is_shared(name)));
            });
            each_name(alone, false, &mut |name, _| {
                can &= !self.outer_function.reassigned.contains(name)
            });
        }
        can && (is_needed || releases_gil)
    }

    /// Whether this node lies outside any function and, apart from its children, means the same in
    /// Python.
    pub fn stays_python(&self, expression: &Expr) -> bool {
        use ExprKind::*;
        let is_same = match &expression.kind {
            Name(_) | Attribute { .. } | Subscript { .. } | JoinedStr(_) | SizeOf(_) | Null => true,
            Tuple(_) | List(_) | Set(_) | Dict(_) => true,
            ListComp { .. } | SetComp { .. } | DictComp { .. } => true,
            Call { func, .. } => {
                let is_numeric = func.as_name().is_some_and(|it| NUMERIC_BUILTINS.contains(&it));
                !is_numeric && !self.is_c_call(expression)
            }
            _ => false,
        };
        is_same && !self.names.in_function()
    }
}
