//! A module on its way to IR: its functions so far, and how code reaches a function or a variable.
//!
//! Each kind of row has a type that gathers it. `bodies` lowers the functions, `entries` and
//! `interface` add what Python and other modules need, and `finish` makes the tables.

mod adapters;
pub mod bodies;
pub mod convention;
pub mod entries;
pub mod finish;
pub mod interface;
mod shapes;
pub mod signatures;
mod sites;
pub mod stack_guards;
mod state;
pub mod tables;

use std::collections::{BTreeMap, HashMap};

use hotloop_ir::{self as ir, ExternalId, Sources};
use hotloop_syntax::ast::Stmt;

use self::convention::{convention_of_pointer, suits_c};
use self::shapes::TypeRows;
use self::signatures::{Spellings, signature_text};
pub use self::sites::PythonUse;
use self::sites::Sites;
use self::state::StateLayout;
use self::tables::{Address, Slot};
use crate::headers::wrappers::Wrapper;
use crate::model::symbols::{
    Capture, Declarations, Function, FunctionId, FunctionKind, Origin, ScopeId, VariableId,
};
use crate::model::types::Type;

/// How code reaches a function.
#[derive(Clone, Debug)]
pub enum Target {
    Direct(ir::FunctionId),
    /// By this name in a C library.
    Extern(String),
    /// Through the word at this offset in the state.
    Slot(u32),
}

/// A piece of a typed function that Python's own compiler handles. It becomes a function in the
/// module's globals.
#[derive(Clone, Debug)]
pub struct InterpretedClosure {
    pub body: Vec<Stmt>,
    pub captures: Vec<Capture>,
    /// The function that it is part of.
    pub function: FunctionId,
}

pub struct Unit<'a> {
    pub declarations: &'a Declarations,
    pub sources: &'a Sources,
    pub module: ir::Module,
    pub closures: Vec<InterpretedClosure>,
    /// Inner functions that have yet to be declared, each with the offset of its word in the state.
    pub lifted: Vec<(Function, u32)>,
    /// The symbol whose address is the module's state.
    pub state_symbol: ExternalId,
    pub state: StateLayout,
    pub types: TypeRows,
    pub sites: Sites,
    spellings: Spellings,
    /// Functions that have their place in `module`, and no body yet.
    pending: Vec<(FunctionId, ir::FunctionId)>,
    functions: HashMap<FunctionId, ir::FunctionId>,
    /// The functions that C can call in place of ours, where its convention differs.
    c_entries: HashMap<FunctionId, ir::FunctionId>,
    /// What the shim must define, by symbol.
    wrappers: BTreeMap<String, Wrapper>,
    variables: HashMap<VariableId, u32>,
}

impl<'a> Unit<'a> {
    pub fn new(declarations: &'a Declarations, sources: &'a Sources) -> Self {
        let mut module = ir::Module::default();
        Self {
            declarations,
            sources,
            state_symbol: module.add_symbol(tables::state::SYMBOL),
            module,
            closures: Vec::new(),
            lifted: Vec::new(),
            state: StateLayout::new(),
            types: TypeRows::default(),
            sites: Sites::default(),
            spellings: Spellings::default(),
            pending: Vec::new(),
            functions: HashMap::new(),
            c_entries: HashMap::new(),
            wrappers: BTreeMap::new(),
            variables: HashMap::new(),
        }
    }

    /// The slot that points to the shape of `ty`, if that converts to and from objects.
    pub fn shape(&mut self, ty: &Type) -> Option<u32> {
        let row = self.types.shape_row(self.declarations, ty)?;
        Some(self.state.slot(Slot::Shape(row)))
    }

    /// The slot of the closure's function.
    pub fn closure(&mut self, closure: InterpretedClosure) -> u32 {
        self.closures.push(closure);
        self.state.new_slot(Slot::Closure(self.closures.len() as u32 - 1))
    }

    /// The slot of a lifted function's object.
    pub fn inner_function(&mut self, function: Function) -> u32 {
        let offset = self.state.scratch(8);
        self.lifted.push((function, offset));
        offset
    }

    /// The symbol of a wrapper, which the shim will have.
    pub fn wrapper(&mut self, wrapper: &Wrapper) -> String {
        let symbol = wrapper.symbol();
        self.wrappers.entry(symbol.clone()).or_insert_with(|| wrapper.clone());
        symbol
    }

    pub fn variable(&mut self, id: VariableId) -> Address {
        let declarations = self.declarations;
        let variable = &declarations[id];
        if let Some(symbol) = &variable.symbol {
            return Address::Symbol(symbol.clone());
        }
        if variable.scope != ScopeId::MAIN {
            let slot = self.import(variable.scope, variable.name.clone(), &variable.ty, false);
            return Address::Indirect(slot);
        }
        let offset = match self.variables.get(&id) {
            Some(&offset) => offset,
            None if variable.ty.is_object() => self.state.new_slot(Slot::Object),
            None => self.state.scratch(declarations.size_of(&variable.ty)),
        };
        self.variables.insert(id, offset);
        Address::State(offset)
    }

    /// How to call this very function, whatever overrides it. If it has a body, that is lowered.
    pub fn callee(&mut self, id: FunctionId) -> Target {
        let declarations = self.declarations;
        let id = declarations.aliases.get(&id).copied().unwrap_or(id);
        let function = &declarations[id];
        let target = match (&function.origin, function.class) {
            (Origin::Extern(symbol), _) => Target::Extern(symbol.clone()),
            (Origin::Header(wrapper), _) => return Target::Extern(self.wrapper(wrapper)),
            (Origin::Defined(_) | Origin::Statements(_), _) => {
                return Target::Direct(self.reserve(id));
            }
            (Origin::Imported, Some(class)) => {
                let index =
                    declarations[class].methods.iter().position(|method| method.function == id);
                let slot = Slot::Method {
                    class: self.types.class_row(self.declarations, class),
                    index: index.unwrap_or(0) as u32,
                };
                return Target::Slot(self.state.slot(slot));
            }
            (Origin::Imported, None) => {
                let ty = Type::Function(function.signature.clone());
                let is_cpdef = function.kind == FunctionKind::Cpdef;
                Target::Slot(self.import(function.scope, export_name(function), &ty, is_cpdef))
            }
        };
        if function.signature.is_plain() || !suits_c(declarations, &function.signature) {
            return target;
        }
        let adapter =
            self.functions.get(&id).copied().unwrap_or_else(|| adapters::adapter(self, id, target));
        self.functions.insert(id, adapter);
        Target::Direct(adapter)
    }

    /// What a pointer to this function points to.
    pub fn pointee(&mut self, id: FunctionId) -> Target {
        let (signature, own) = (&self.declarations[id].signature, self.callee(id));
        let Some(convention) = convention_of_pointer(self.declarations, signature) else {
            return own;
        };
        let known = self.c_entries.get(&id).copied();
        let entry = known.unwrap_or_else(|| adapters::c_entry(self, id, own, &convention));
        self.c_entries.insert(id, entry);
        Target::Direct(entry)
    }

    /// Where a function starts. One with a body is exported, so that the loader finds it.
    fn address(&mut self, id: FunctionId) -> Address {
        match self.callee(id) {
            Target::Direct(function) => {
                Address::Symbol(self.module.function(function).name.clone())
            }
            Target::Extern(symbol) => Address::Symbol(symbol),
            Target::Slot(offset) => Address::Indirect(offset),
        }
    }

    /// The slot for the address of a function or a variable of another module.
    fn import(&mut self, scope: ScopeId, name: String, ty: &Type, is_cpdef: bool) -> u32 {
        let spelling = self.spellings.of_import(self.declarations, ty, is_cpdef);
        let module = self.declarations[scope].name.clone();
        let signature = signature_text(self.declarations, ty);
        self.state.slot(Slot::Import { module, name, signature, spelling })
    }

    fn reserve(&mut self, id: FunctionId) -> ir::FunctionId {
        *self.functions.entry(id).or_insert_with(|| {
            let name = format!("{}.{}", self.declarations[id].qualified_name(), id.0);
            let reserved = self.module.add_function(ir::Function::new(name));
            self.pending.push((id, reserved));
            reserved
        })
    }
}

/// The name under which Cython, and so we, export a function or one of its specialisations.
pub(crate) fn export_name(function: &Function) -> String {
    if function.specialisation.is_empty() {
        return function.name.clone();
    }
    let choices: Vec<_> =
        function.specialisation.iter().map(|binding| binding.choice.to_string()).collect();
    format!("__pyx_fuse_{}{}", choices.join("_"), function.name)
}
