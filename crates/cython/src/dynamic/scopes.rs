//! What names mean at a place: which are local, their types, and the C symbols that they hide.

use std::collections::{BTreeSet, HashMap};

use super::Result;
use crate::model::lookup::generic_type;
use crate::model::symbols::{Declarations, ScopeId, Symbol};
use crate::model::types::{ObjectClass, Type};
use hotloop_syntax::ast::*;
use hotloop_syntax::scoping::bound_names;
use hotloop_syntax::visit::walk_statements;

#[derive(Clone, Debug)]
pub(super) enum Local {
    Plain,
    /// Undeclared, but Cython may know that it is an instance of an extension class.
    Inferred,
    Typed(Type),
    /// A pointer, a struct, an array or a number whose address is taken. It lives in its
    /// function's frame, and this expression of outlined functions stands for it.
    Framed {
        place: Expr,
        frame: String,
    },
    /// Named in a `global` statement.
    Global,
}

impl Local {
    /// A variable of type `written` at this offset in the `bytearray` named `frame`.
    pub fn framed(frame: String, offset: u32, written: CType) -> Self {
        let span = written.span;
        let address = Expr::name(&frame, span).binary(Operator::Add, Expr::integer(offset, span));
        let target = Box::new(CType { kind: CTypeKind::Pointer(Box::new(written)), span });
        let kind = ExprKind::Cast { target, operand: Box::new(address), checked: false };
        Self::Framed { place: Expr::new(kind, span).subscript(Expr::integer(0, span)), frame }
    }
}

#[derive(Default)]
pub(super) struct Scope {
    /// The name of the class whose body it is.
    pub class: Option<String>,
    /// The type of `self`, in an extension class.
    pub instance: Option<Type>,
    pub names: HashMap<String, Local>,
}

impl Scope {
    /// Every name that `body` binds, as yet without types.
    pub fn of(body: &[Stmt]) -> Self {
        let mut names = HashMap::new();
        bound_names(body, &mut |name| drop(names.insert(name.to_owned(), Local::Plain)));
        walk_statements(body, &mut |statement| match &statement.kind {
            StmtKind::Global(all) => names.extend(all.iter().map(|it| (it.clone(), Local::Global))),
            StmtKind::Nonlocal(all) => all.iter().for_each(|name| drop(names.remove(name))),
            _ => {}
        });
        Self { names, ..Self::default() }
    }
}

/// The scopes around the code being looked at.
pub(super) struct Names<'a> {
    pub declarations: &'a Declarations,
    /// The fields and methods that Python cannot reach on an extension class.
    private: BTreeSet<&'a str>,
    /// Innermost last. The module's is not among them.
    pub scopes: Vec<Scope>,
}

impl<'a> Names<'a> {
    pub fn new(declarations: &'a Declarations) -> Self {
        Self { declarations, private: declarations.private_members(), scopes: Vec::new() }
    }

    pub fn local(&self, name: &str) -> Option<&Local> {
        let visible = self
            .scopes
            .iter()
            .rev()
            .enumerate()
            .filter(|(depth, it)| *depth == 0 || it.class.is_none());
        let found = visible.into_iter().find_map(|(_, scope)| scope.names.get(name));
        found.filter(|local| !matches!(local, Local::Global))
    }

    pub fn in_function(&self) -> bool {
        self.scopes.iter().any(|scope| scope.class.is_none())
    }

    /// The C symbol that a dotted name stands for here.
    pub fn symbol(&self, expression: &Expr) -> Option<Symbol> {
        match &expression.kind {
            ExprKind::Name(name) => self.global_symbol(name),
            ExprKind::Attribute { value, attr } => {
                self.declarations.member(&self.symbol(value)?, attr)
            }
            _ => None,
        }
    }

    fn global_symbol(&self, name: &str) -> Option<Symbol> {
        self.declarations.lookup(ScopeId::MAIN, name).filter(|_| self.local(name).is_none())
    }

    /// Whether this is, or calls, a name in the `cython` module.
    pub fn is_directive(&self, expression: &Expr) -> bool {
        self.declarations.special(ScopeId::MAIN, expression).is_some()
    }

    /// How a variable declared with this type is treated. Python needs no specialisations, so
    /// a fused type takes whatever it is given.
    pub fn declared(&self, written: &CType) -> Result<Local> {
        let ty = generic_type(self.declarations, ScopeId::MAIN.into(), written)?;
        let mut fused = Vec::new();
        ty.collect_fused(&mut fused);
        Ok(match ty {
            _ if !fused.is_empty() => Local::Inferred,
            Type::Object { class: ObjectClass::Any, buffer: None, .. } => Local::Plain,
            ty => Local::Typed(ty),
        })
    }

    /// Whether Cython could know `value` to be an instance of an extension class.
    pub fn may_be_typed(&self, value: &Expr) -> bool {
        match (self.symbol(value), &value.kind) {
            (Some(symbol), _) => !matches!(symbol, Symbol::Module(_)),
            (_, ExprKind::Name(name)) => {
                matches!(
                    self.local(name),
                    Some(
                        Local::Inferred
                            | Local::Typed(
                                Type::Object { class: ObjectClass::Class(_), .. }
                                    | Type::Object { contents: Some(_), .. }
                            )
                    )
                )
            }
            (_, ExprKind::Cast { .. }) => true,
            (
                _,
                ExprKind::Attribute { value: inner, .. }
                | ExprKind::Subscript { value: inner, .. }
                | ExprKind::Call { func: inner, .. },
            ) => self.may_be_typed(inner),
            (_, ExprKind::IfExp { body, .. }) => self.may_be_typed(body),
            _ => false,
        }
    }

    /// Notes that the names in `target` get `value`, or its items.
    pub fn infer(&mut self, target: &Expr, value: &Expr) {
        if self.may_be_typed(value)
            && let Some(scope) = self.scopes.last_mut()
        {
            target.target_names(&mut |name| {
                if let Some(local @ Local::Plain) = scope.names.get_mut(name) {
                    *local = Local::Inferred;
                }
            });
        }
    }

    /// Whether `value.member` may be a field or a method that only C reaches.
    pub fn is_private(&self, value: &Expr, member: &str) -> bool {
        self.private.contains(member) && self.may_be_typed(value)
    }

    pub fn function_scope(&self, function: &FunctionDef) -> Result<Scope> {
        let is_static = |it: &Expr| matches!(it.as_name(), Some("staticmethod" | "classmethod"));
        let is_method =
            function.name != "<lambda>" && !function.decorator_list.iter().any(is_static);
        let mut instance =
            self.scopes.last().filter(|_| is_method).and_then(|it| it.instance.clone());
        let mut scope = Scope::of(&function.body);
        for parameter in &function.parameters {
            let is_single =
                !matches!(parameter.kind, ParameterKind::VarPositional | ParameterKind::VarKeyword);
            let implied = instance.take().filter(|_| is_single).map_or(Local::Plain, Local::Typed);
            let local = parameter.c_type.as_ref().map_or(Ok(implied), |it| self.declared(it))?;
            scope.names.insert(parameter.name.clone(), local);
        }
        for variable in variables(&function.body) {
            scope.names.insert(variable.name.clone(), self.declared(&variable.c_type)?);
        }
        Ok(scope)
    }

    pub fn class_scope(&self, class: &ClassDef) -> Scope {
        let mut scope = Scope { class: Some(class.name.clone()), ..Scope::of(&class.body) };
        if let (Some(_), Some(Symbol::Type(ty))) = (&class.c, self.global_symbol(&class.name)) {
            scope.instance = Some(ty);
        }
        // Fields and C methods are no names of the class's body.
        for variable in variables(&class.body) {
            scope.names.remove(&variable.name);
        }
        for statement in &class.body {
            if let StmtKind::FunctionDef(method) = &statement.kind
                && method.c.as_ref().is_some_and(|c| !c.overridable)
            {
                scope.names.remove(&method.name);
            }
        }
        scope
    }

    pub fn comprehension_scope(&self, generators: &[Comprehension]) -> Scope {
        let mut scope = Scope::default();
        for generator in generators {
            generator.target.target_names(&mut |name| {
                let local = self.local(name).map_or(Local::Plain, |_| Local::Inferred);
                scope.names.insert(name.to_owned(), local);
            });
            scope.names.extend(self.loop_variables(&generator.target, &generator.iter));
        }
        scope
    }
}

/// The C variables that a function's body declares.
pub(super) fn variables(body: &[Stmt]) -> Vec<&CVariable> {
    let mut found = Vec::new();
    walk_statements(body, &mut |statement| {
        if let StmtKind::CVariables(all) = &statement.kind {
            found.extend(all);
        }
    });
    found
}
