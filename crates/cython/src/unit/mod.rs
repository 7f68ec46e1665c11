//! A module on its way to IR: the functions lowered so far, and the tables that they refer to.

mod adapters;
pub mod convention;
pub mod entries;
mod finish;
mod shapes;
pub mod signatures;
pub mod stack_guards;
pub mod tables;

use std::collections::{BTreeMap, HashMap, HashSet};

use hotloop_ir::{self as ir, ExternalId, Sources, Span};

use crate::headers::wrappers::Wrapper;
use crate::model::symbols::Capture;
use crate::model::symbols::{
    ClassId, Declarations, EnumId, Function, FunctionId, FunctionKind, Origin, ScopeId, VariableId,
};
use crate::model::types::Type;
use crate::unit::entries::Thunk;
use crate::unit::tables::{Address, Slot, Tables, state};
use hotloop_syntax::ast::Stmt;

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

/// What a line of a typed function needs of the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PythonUse {
    Object,
    Gil,
}

pub struct Unit<'a> {
    pub declarations: &'a Declarations,
    pub sources: &'a Sources,
    pub module: ir::Module,
    pub closures: Vec<InterpretedClosure>,
    /// Inner functions that have yet to be declared, each with the offset of its word in the state.
    pub lifted: Vec<(Function, u32)>,
    pub(crate) tables: Tables,
    pub(crate) python_uses: Vec<(Span, PythonUse)>,
    /// Functions that have their place in `module`, and no body yet.
    pub(crate) pending: Vec<(FunctionId, ir::FunctionId)>,
    pub(crate) class_rows: HashMap<ClassId, u32>,
    pub(crate) enum_rows: HashMap<EnumId, u32>,
    pub(crate) shape_rows: HashMap<tables::Shape, u32>,
    pub(crate) callable_rows: HashMap<FunctionId, u32>,
    pub(crate) accessor_rows: HashMap<tables::Accessor, u32>,
    pub(crate) thunks: HashMap<Thunk, u32>,
    pub(crate) exposed_methods: HashSet<String>,
    /// The function of each site.
    pub(crate) site_owners: Vec<FunctionId>,
    pub(crate) functions: HashMap<FunctionId, ir::FunctionId>,
    /// The functions that C can call in place of ours, where its convention differs.
    pub(crate) c_entries: HashMap<FunctionId, ir::FunctionId>,
    /// What the shim must define, by symbol.
    pub(crate) wrappers: BTreeMap<String, Wrapper>,
    variables: HashMap<VariableId, u32>,
    slots: HashMap<Slot, u32>,
    state: ExternalId,
}

impl<'a> Unit<'a> {
    pub fn new(declarations: &'a Declarations, sources: &'a Sources) -> Self {
        let mut module = ir::Module::default();
        Self {
            declarations,
            sources,
            state: module.add_symbol(state::SYMBOL),
            module,
            closures: Vec::new(),
            lifted: Vec::new(),
            tables: Tables { state_size: state::HEADER_SIZE, ..Tables::default() },
            python_uses: Vec::new(),
            pending: Vec::new(),
            class_rows: HashMap::new(),
            enum_rows: HashMap::new(),
            shape_rows: HashMap::new(),
            callable_rows: HashMap::new(),
            accessor_rows: HashMap::new(),
            thunks: HashMap::new(),
            exposed_methods: HashSet::new(),
            site_owners: Vec::new(),
            functions: HashMap::new(),
            c_entries: HashMap::new(),
            wrappers: BTreeMap::new(),
            variables: HashMap::new(),
            slots: HashMap::new(),
        }
    }

    /// The symbol whose address is the module's state.
    pub fn state(&self) -> ExternalId {
        self.state
    }

    /// The offset of zeroed bytes in the state, aligned for any type.
    pub fn scratch(&mut self, bytes: u32) -> u32 {
        let offset = self.tables.state_size.checked_next_multiple_of(if bytes < 16 {
            8
        } else {
            state::ALIGNMENT
        });
        let offset = offset.unwrap_or(u32::MAX);
        self.tables.state_size = offset.saturating_add(bytes.next_multiple_of(8));
        offset
    }

    /// The offset in the state of a word that holds `slot`.
    pub fn slot(&mut self, slot: Slot) -> u32 {
        if let Some(&offset) = self.slots.get(&slot) {
            return offset;
        }
        let offset = self.new_slot(slot.clone());
        self.slots.insert(slot, offset);
        offset
    }

    fn new_slot(&mut self, slot: Slot) -> u32 {
        let offset = self.scratch(8);
        self.tables.slots.push((offset, slot));
        offset
    }

    /// The slot that points to the shape of `ty`, if that converts to and from objects.
    pub fn shape(&mut self, ty: &Type) -> Option<u32> {
        let row = self.shape_row(ty)?;
        Some(self.slot(Slot::Shape(row)))
    }

    /// The slot of the closure's function.
    pub fn closure(&mut self, closure: InterpretedClosure) -> u32 {
        self.closures.push(closure);
        self.new_slot(Slot::Closure(self.closures.len() as u32 - 1))
    }

    /// The slot of a lifted function's object.
    pub fn inner_function(&mut self, function: Function) -> u32 {
        let offset = self.scratch(8);
        self.lifted.push((function, offset));
        offset
    }

    /// Records, for the build's report, that this place needs the interpreter.
    pub fn note(&mut self, span: Span, need: PythonUse) {
        self.python_uses.push((span, need));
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
            None if variable.ty.is_object() => self.new_slot(Slot::Object),
            None => self.scratch(declarations.size_of(&variable.ty)),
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
                let slot =
                    Slot::Method { class: self.class_row(class), index: index.unwrap_or(0) as u32 };
                return Target::Slot(self.slot(slot));
            }
            (Origin::Imported, None) => {
                let ty = Type::Function(function.signature.clone());
                let is_cpdef = function.kind == FunctionKind::Cpdef;
                Target::Slot(self.import(function.scope, export_name(function), &ty, is_cpdef))
            }
        };
        if function.signature.is_plain() || !declarations.suits_c(&function.signature) {
            return target;
        }
        let adapter = self.functions.get(&id).copied().unwrap_or_else(|| self.adapter(id, target));
        self.functions.insert(id, adapter);
        Target::Direct(adapter)
    }

    pub(crate) fn reserve(&mut self, id: FunctionId) -> ir::FunctionId {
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
