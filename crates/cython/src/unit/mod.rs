//! A module on its way to IR: its functions so far, and how code reaches a function or a variable.
//!
//! Each kind of row has a type that gathers it. `bodies` lowers the functions, `entries` and
//! `interface` add what Python and other modules need, and `finish` makes the tables.

pub mod adapters;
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

use crate::headers::{Export, cpp::Invocation};
use crate::model::cpp::definitions::definitions_for;
use crate::model::cpp::layout::constructor_of;
use hotloop_ir::{self as ir, ExternalId, Sources};
use hotloop_syntax::ast::Stmt;

use self::adapters::Adapters;
use self::convention::{convention_of_pointer, suits_c};
use self::shapes::TypeRows;
use self::signatures::{Spellings, signature_text};
pub use self::sites::PythonUse;
use self::sites::Sites;
use self::state::StateLayout;
use self::tables::{Address, Slot};
use crate::headers::wrappers::Wrapper;
use crate::model::cython_abi::{Prototype, Public};
use crate::model::cython_c::specialisation_prefix;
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
    adapters: Adapters,
    /// What the shim must define, by symbol.
    wrappers: BTreeMap<String, Export>,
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
            adapters: Adapters::default(),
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
        self.wrappers.entry(symbol.clone()).or_insert_with(|| Export {
            piece: wrapper.piece(),
            subject: wrapper.subject.clone(),
            span: wrapper.span,
        });
        symbol
    }

    /// As [`Self::wrapper`], for C++.
    pub fn cpp_wrapper(&mut self, invocation: &Invocation) -> String {
        let piece = invocation.piece(|text| definitions_for(self.declarations, text));
        let symbol = piece.name.clone();
        self.wrappers.entry(symbol.clone()).or_insert_with(|| Export {
            piece,
            subject: invocation.subject(),
            span: invocation.span,
        });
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
        let size = declarations.size_of(&variable.ty.as_stored());
        let offset = match self.variables.get(&id) {
            Some(&offset) => offset,
            None if variable.ty.is_object() => self.state.new_slot(Slot::Object),
            None if variable.ty.holds_class() => {
                let offset = self.state.scratch(size);
                let constructor = self.cpp_wrapper(&constructor_of(
                    declarations,
                    &variable.ty,
                    None,
                    variable.span,
                ));
                self.state.fill(offset, Slot::Constructed(constructor));
                offset
            }
            None => self.state.scratch(size),
        };
        self.variables.insert(id, offset);
        let mut publics = declarations.interface.publics.iter();
        match publics.find(|it| matches!(it.1, Public::Variable(public) if public == id)) {
            Some((symbol, _)) => {
                let slot = Slot::PublicVariable { symbol: symbol.clone(), offset, size };
                Address::Indirect(self.state.slot(slot))
            }
            None => Address::State(offset),
        }
    }

    /// Where this very function starts, whatever overrides it, with its prototype if it cannot be
    /// called as ours are. If it has a body, that is lowered.
    pub fn entry(&mut self, id: FunctionId) -> (Target, Option<Prototype>) {
        let declarations = self.declarations;
        let id = declarations.aliases.get(&id).copied().unwrap_or(id);
        let (function, signature) = (&declarations[id], &declarations[id].signature);
        let (target, prototype) = match (&function.origin, function.class) {
            (Origin::Extern(symbol), _) => {
                (Target::Extern(symbol.clone()), Prototype::of_pointee(signature))
            }
            (Origin::Header(wrapper), _) => return (Target::Extern(self.wrapper(wrapper)), None),
            (Origin::Defined(_) | Origin::Statements(_), _) => {
                return (Target::Direct(self.reserve(id)), None);
            }
            (Origin::Imported, Some(class)) => {
                let method = declarations[class].methods.iter().find(|it| it.function == id);
                let (index, slot) = declarations[class].slot_of(method.map_or(0, |it| it.index));
                let class = self.types.class_row(declarations, class);
                (
                    Target::Slot(self.state.slot(Slot::Method { class, index })),
                    slot.prototype.clone(),
                )
            }
            (Origin::Imported, None) => {
                let (ty, is_cpdef) =
                    (Type::Function(signature.clone()), function.kind == FunctionKind::Cpdef);
                let slot = self.import(function.scope, export_name(function), &ty, is_cpdef);
                (Target::Slot(slot), Prototype::of_function(function, signature))
            }
        };
        let differs = match target {
            Target::Extern(_) => !signature.is_plain() && suits_c(declarations, signature),
            _ => !prototype.is_called_like(signature),
        };
        (target, differs.then_some(prototype))
    }

    /// As [`Self::entry`], but with our own convention.
    pub fn callee(&mut self, id: FunctionId) -> Target {
        match self.entry(id) {
            (target, None) => target,
            (target, Some(prototype)) => {
                Target::Direct(adapters::forwarder(self, id, &target, &prototype))
            }
        }
    }

    /// What a pointer to this function points to. Converting a memoryview costs more than finding
    /// our function behind a trampoline, and converting anything else less.
    pub fn pointee(&mut self, id: FunctionId) -> Target {
        let (declarations, signature) = (self.declarations, &self.declarations[id].signature);
        let prototype = Prototype::of_pointee(signature);
        match self.callee(id) {
            own if convention_of_pointer(declarations, signature).is_none() => own,
            Target::Direct(own) if signature.has_view() => {
                Target::Slot(adapters::trampoline(self, id, own, &prototype))
            }
            Target::Direct(own) => {
                Target::Direct(adapters::c_entry(self, id, own, &prototype).unwrap_or(own))
            }
            other => other,
        }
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

    /// The address that other modules get for a function of this one, which they know by `prototype`.
    fn shared_address(&mut self, id: FunctionId, prototype: &Prototype) -> Address {
        let function = &self.declarations[id];
        let is_alike =
            prototype.is_met_by(function) && prototype.is_called_like(&function.signature);
        match self.callee(id) {
            Target::Direct(own) if !is_alike => {
                Address::Indirect(adapters::trampoline(self, id, own, prototype))
            }
            _ => self.address(id),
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
    format!("{}{}", specialisation_prefix(function), function.name)
}
