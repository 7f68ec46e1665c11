//! Modules: functions with the tables, failure sites and C functions that they refer to.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};

use crate::{Function, Linkage, Scalar, SourceMap, Span};

entity! {
    /// A function of a module.
    FunctionId
}

entity! {
    /// A user's C function, or a datum, that a module refers to by name.
    ExternalId
}

entity! {
    /// A place where a module can fail.
    SiteId
}

entity! {
    /// A constant table of a module.
    TableId
}

/// How many run-time values a failure can carry.
pub const MAX_FAILURE_VALUES: usize = 2;

named_enum! {
    /// The Python exception that a failure becomes.
    ErrorKind {
        Assertion = "AssertionError",
        Attribute = "AttributeError",
        Index = "IndexError",
        Interrupt = "KeyboardInterrupt",
        Key = "KeyError",
        Memory = "MemoryError",
        Name = "NameError",
        Overflow = "OverflowError",
        /// The front end's own table or state describes the exception.
        Raised = "Raised",
        Recursion = "RecursionError",
        Runtime = "RuntimeError",
        Type = "TypeError",
        UnboundLocal = "UnboundLocalError",
        Value = "ValueError",
        ZeroDivision = "ZeroDivisionError",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub kind: ErrorKind,
    /// `{0}` and `{1}` stand for the failure's values.
    pub message: String,
    pub span: Option<Span>,
}

impl Site {
    /// The message with the failure's values filled in.
    pub fn format(&self, values: &[i64]) -> String {
        values.iter().enumerate().fold(self.message.clone(), |message, (position, value)| {
            message.replace(&format!("{{{position}}}"), &value.to_string())
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct External {
    pub name: String,
    pub parameters: Vec<Scalar>,
    pub result: Option<Scalar>,
}

impl External {
    /// What glibc's `setjmp` and `sigsetjmp` stand for. It returns again when `longjmp` is called. So
    /// its call must stay in the frame that it is in, and only the optimised tier can compile it.
    pub const SETJMP: &str = "__sigsetjmp";

    pub fn returns_twice(&self) -> bool {
        self.name == Self::SETJMP
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    pub scalar: Scalar,
    /// The bits of each entry.
    pub entries: Vec<u64>,
}

impl Table {
    /// The table as it lies in memory.
    pub fn to_bytes(&self) -> Vec<u8> {
        let size = self.scalar.bytes() as usize;
        self.entries.iter().flat_map(|entry| entry.to_le_bytes().into_iter().take(size)).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Module {
    pub functions: Vec<Function>,
    pub externals: Vec<External>,
    pub sites: Vec<Site>,
    pub tables: Vec<Table>,
    /// The addresses of externals in this process. They are no part of the code, or of its text.
    pub bindings: Vec<(String, usize)>,
    /// If there is one, the back ends tag their code with its positions. No pass may run afterwards.
    pub source_map: Option<Box<SourceMap>>,
    /// For the externals, the sites and the tables.
    indices: Box<[Index; 3]>,
}

impl Module {
    pub fn add_function(&mut self, function: Function) -> FunctionId {
        self.functions.push(function);
        FunctionId::new(self.functions.len() - 1)
    }

    /// Declares a name whose address `Expr::Symbol` takes.
    pub fn add_symbol(&mut self, name: &str) -> ExternalId {
        self.add_foreign(name, &[], None)
    }

    /// Declares a user's C function, with the signature that the user gave it.
    pub fn add_foreign(
        &mut self,
        name: &str,
        parameters: &[Scalar],
        result: Option<Scalar>,
    ) -> ExternalId {
        let external = External { name: name.into(), parameters: parameters.into(), result };
        ExternalId::new(self.indices[0].intern(&mut self.externals, external))
    }

    pub fn add_site(&mut self, site: Site) -> SiteId {
        SiteId::new(self.indices[1].intern(&mut self.sites, site))
    }

    pub fn add_table(&mut self, table: Table) -> TableId {
        TableId::new(self.indices[2].intern(&mut self.tables, table))
    }

    /// Says where the external called `name` is. The last word counts.
    pub fn bind(&mut self, name: &str, address: usize) {
        self.bindings.push((name.into(), address));
    }

    /// Whether machine code makes a function known. Function 0 is an entry unless it says more.
    pub fn is_exported(&self, id: FunctionId) -> bool {
        id.index() == 0 || self.function(id).linkage != Linkage::Private
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    pub fn function_named(&self, name: &str) -> Option<FunctionId> {
        self.functions.iter().position(|function| function.name == name).map(FunctionId::new)
    }

    /// Applies a pass that rewrites one function and may add to the module's other tables.
    pub fn rewrite_functions(&mut self, mut pass: impl FnMut(&mut Self, Function) -> Function) {
        for index in 0..self.functions.len() {
            let function = std::mem::take(&mut self.functions[index]);
            self.functions[index] = pass(self, function);
        }
    }
}

/// Finds an item of a list by its hash. It catches up with items that were pushed directly.
#[derive(Clone, Debug, Default)]
struct Index {
    positions: HashMap<u64, usize>,
    known: usize,
}

impl Index {
    fn intern<T: Eq + Hash>(&mut self, items: &mut Vec<T>, item: T) -> usize {
        for (position, item) in items.iter().enumerate().skip(self.known) {
            self.positions.entry(self.positions.hasher().hash_one(item)).or_insert(position);
        }
        self.known = items.len();
        let found = self.positions.get(&self.positions.hasher().hash_one(&item)).copied();
        found.filter(|position| items.get(*position) == Some(&item)).unwrap_or_else(|| {
            items.push(item);
            items.len() - 1
        })
    }
}

/// An index says nothing that its list does not.
impl PartialEq for Index {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
