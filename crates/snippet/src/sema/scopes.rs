//! The tree of scopes, and what each name in them is bound to.
//!
//! The outermost scope is the library's, which `std`, `thrust` and the like all name. The user's
//! global scope is inside it, so a user's name always hides a library one.

use std::collections::HashMap;

use hotloop_ir::Span;

use super::templates::TemplateId;
use super::{Field, Overload, Qualified, RecordId, Type};
use crate::error::{Fallible, error};
use crate::library;
use crate::syntax::ast;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ScopeId(usize);

/// The functions of one name in one scope.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct OverloadSetId(usize);

/// An index into lowering's table of variables, which knows where each one is stored.
#[derive(Clone, Copy)]
pub struct VariableId(pub usize);

pub const LIBRARY: ScopeId = ScopeId(0);
pub const GLOBAL: ScopeId = ScopeId(1);
/// Holds the library's functions. Ordinary lookup skips it, since most calls never need them.
pub const LIBRARY_FUNCTIONS: ScopeId = ScopeId(2);

#[derive(Clone, Copy)]
pub enum Binding<'a> {
    /// A local variable or a parameter.
    Variable(&'a Variable<'a>),
    /// A global or a static member, with the scope of its declaration. It is evaluated on first
    /// use, so the unused tables of a preamble cost nothing.
    Global(&'a ast::Variable<'a>, ScopeId),
    /// An enumerator, an integer template argument or a library constant, with its bits.
    Constant(Type<'a>, u64),
    /// A template parameter whose argument is a function.
    FunctionArgument(Type<'a>),
    Field(&'a Field<'a>),
    Functions(OverloadSetId),
    Type(Qualified<'a>),
    Template(TemplateId),
    Namespace(ScopeId),
}

pub struct Variable<'a> {
    pub id: VariableId,
    /// The type that the user gave it. `None` for a variable that the kernel provides.
    pub declared: Option<Qualified<'a>>,
    /// Whether any function can use it, and not only the one that declares it.
    pub is_static: bool,
}

impl<'a> Binding<'a> {
    pub fn as_type(self) -> Option<Qualified<'a>> {
        if let Self::Type(ty) = self { Some(ty) } else { None }
    }

    pub fn as_overload_set(self) -> Option<OverloadSetId> {
        if let Self::Functions(set) = self { Some(set) } else { None }
    }
}

#[derive(Default)]
struct Scope {
    parent: Option<ScopeId>,
    /// Base classes, and namespaces brought in by `using namespace`.
    imports: Vec<ScopeId>,
    /// The record whose members this scope holds.
    record: Option<RecordId>,
    /// Whether that record is the type of a lambda.
    is_closure: bool,
}

pub struct Scopes<'a> {
    scopes: Vec<Scope>,
    bindings: HashMap<(ScopeId, &'a str), Binding<'a>>,
    overload_sets: Vec<Vec<&'a Overload<'a>>>,
    /// The numbers of the library entries that have been declared.
    loaded_entries: Vec<usize>,
}

impl<'a> Scopes<'a> {
    pub(super) fn new() -> Self {
        let global = Scope { parent: Some(LIBRARY), ..Scope::default() };
        Self {
            scopes: vec![Scope::default(), global, Scope::default()],
            bindings: HashMap::new(),
            overload_sets: Vec::new(),
            loaded_entries: Vec::new(),
        }
    }

    pub fn new_scope(&mut self, parent: ScopeId) -> ScopeId {
        self.scopes.push(Scope { parent: Some(parent), ..Scope::default() });
        ScopeId(self.scopes.len() - 1)
    }

    pub(super) fn set_record(&mut self, scope: ScopeId, record: RecordId) {
        self.scopes[scope.0].record = Some(record);
    }

    pub(super) fn set_closure(&mut self, scope: ScopeId) {
        self.scopes[scope.0].is_closure = true;
    }

    pub fn is_closure(&self, scope: ScopeId) -> bool {
        self.scopes[scope.0].is_closure
    }

    pub(super) fn record_of(&self, scope: ScopeId) -> Option<RecordId> {
        self.scopes[scope.0].record
    }

    /// Opens the namespace `name` of `outer`, creating it if need be.
    pub(super) fn namespace(&mut self, outer: ScopeId, name: &'a str) -> ScopeId {
        if let Some(Binding::Namespace(scope)) = self.declared(outer, name) {
            return scope;
        }
        let scope = self.new_scope(outer);
        if outer == GLOBAL && library::is_namespace(name) {
            // An addition to the library: it sees the user's globals, and hides nothing.
            self.scopes[LIBRARY.0].imports.push(scope);
        } else {
            self.bind(outer, name, Binding::Namespace(scope));
        }
        scope
    }

    /// Makes the members of `imported`, and what it imports, members of `scope`.
    pub(super) fn import(&mut self, scope: ScopeId, imported: ScopeId) {
        let mut added = self.scopes[imported.0].imports.clone();
        added.insert(0, imported);
        let imports = &mut self.scopes[scope.0].imports;
        added.retain(|scope| *scope != LIBRARY && !imports.contains(scope));
        imports.append(&mut added);
    }

    /// Binds a name, replacing any earlier binding in the same scope.
    pub fn bind(&mut self, scope: ScopeId, name: &'a str, binding: Binding<'a>) {
        self.bindings.insert((scope, name), binding);
    }

    /// Binds a name that the user declares, which must be new to its scope.
    pub fn declare(
        &mut self,
        scope: ScopeId,
        name: &'a str,
        binding: Binding<'a>,
        span: Span,
    ) -> Fallible<()> {
        if !name.is_empty() && self.declared(scope, name).is_some() {
            return Err(error(format!("`{name}` is already declared"), span));
        }
        self.bind(scope, name, binding);
        Ok(())
    }

    pub(super) fn add_overload(&mut self, scope: ScopeId, name: &'a str, added: &'a Overload<'a>) {
        if let Some(Binding::Functions(set)) = self.declared(scope, name) {
            let set = &mut self.overload_sets[set.0];
            if !set.contains(&added) {
                set.push(added);
            }
        } else {
            self.overload_sets.push(vec![added]);
            self.bind(scope, name, Binding::Functions(OverloadSetId(self.overload_sets.len() - 1)));
        }
    }

    /// Records that a library entry is about to be declared. False if it already has been.
    pub(super) fn mark_loaded(&mut self, entry: library::Entry) -> bool {
        let is_new = !self.loaded_entries.contains(&entry.number);
        self.loaded_entries.extend(is_new.then_some(entry.number));
        is_new
    }

    /// What `scope` itself declares under this name.
    pub(super) fn declared(&self, scope: ScopeId, name: &'a str) -> Option<Binding<'a>> {
        self.bindings.get(&(scope, name)).copied()
    }

    /// What `scope` declares or imports under this name.
    pub(super) fn member(&self, scope: ScopeId, name: &'a str) -> Option<Binding<'a>> {
        self.declared(scope, name).or_else(|| {
            self.scopes[scope.0].imports.iter().find_map(|import| self.declared(*import, name))
        })
    }

    /// Unqualified lookup: the binding in the innermost scope around `start` that has one.
    pub fn lookup(
        &self,
        start: ScopeId,
        name: &'a str,
        span: Span,
    ) -> Fallible<Option<Binding<'a>>> {
        let mut left_record = None;
        for scope in self.enclosing(start) {
            match self.member(scope, name) {
                Some(Binding::Variable(variable))
                    if !variable.is_static
                        && let Some(record) = left_record =>
                {
                    let message = match self.is_closure(record) {
                        true => format!("the lambda does not capture `{name}`"),
                        false => format!("a local struct cannot use the variable `{name}`"),
                    };
                    return Err(error(message, span));
                }
                None => left_record = left_record.or(self.record_of(scope).map(|_| scope)),
                found => return Ok(found),
            }
        }
        Ok(None)
    }

    /// `scope` and those around it, innermost first.
    pub(super) fn enclosing(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |scope| self.scopes[scope.0].parent)
    }

    /// The functions that a binding stands for. Empty for any other kind of binding.
    pub(super) fn overloads(&self, binding: Option<Binding>) -> &[&'a Overload<'a>] {
        binding.and_then(Binding::as_overload_set).map_or(&[], |set| &self.overload_sets[set.0])
    }

    pub(super) fn binding_count(&self) -> usize {
        self.bindings.len()
    }

    /// The names that these scopes declare, by scope and then alphabetically.
    pub(super) fn names_in(&self, scopes: &[ScopeId]) -> Vec<&'a str> {
        let position = |scope| scopes.iter().position(|known| known == scope);
        let keys = self.bindings.keys();
        let mut names: Vec<_> =
            keys.filter_map(|(scope, name)| Some((position(scope)?, *name))).collect();
        names.sort_unstable();
        names.into_iter().map(|(_, name)| name).collect()
    }
}
