//! C++ classes and functions.
//!
//! A library's `.pxd` files declare far more than a module uses, and templates have no end of
//! instances. So a declaration is kept as it is written, and its types are resolved where it is
//! used, under the [`Generics`] of that use. An instance of a template is only a [`CppType`]: its
//! class and its arguments. The compiler is asked for its layout when a value of it is needed.

pub mod definitions;
pub mod layout;
pub mod members;
mod optional;
pub mod spelling;
pub mod standard;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use hotloop_ir::{Diagnostic, Span};
use hotloop_syntax::ast::{CType, CVariable, FunctionDef, TemplateParameter};

use crate::headers::cpp::Traits;
use crate::model::symbols::{CppClassId, Environment, ScopeId, Symbol};
use crate::model::types::Type;

pub use members::needs_cpp;
pub use optional::{held_by, storage_for};
pub use standard::Standard;

type Result<T> = std::result::Result<T, Diagnostic>;

/// The name under which a class has its constructors.
pub const CONSTRUCTOR: &str = "__init__";
pub const DESTRUCTOR: &str = "__dealloc__";

/// The name in a `cdef class`'s body of the property through which a C++ field is pickled.
pub fn pickling_property(field: &str) -> String {
    format!(".{field}")
}

/// A template can name ever longer instances of itself, so the shim defines at most this many types.
pub const MAX_OWN_TYPES: usize = 2000;

/// A `cppclass`, or a struct with a field that only C++ can have.
#[derive(Clone, Debug)]
pub struct CppClass {
    pub name: String,
    /// Its name in C++, within its outer class if it has one.
    pub c_name: String,
    pub scope: ScopeId,
    pub span: Span,
    pub parameters: Vec<TemplateParameter>,
    pub bases: Vec<CType>,
    pub members: HashMap<String, Member>,
    /// The names of its fields, in order.
    pub fields: Vec<String>,
    /// It is declared as a struct, and so converts to and from a `dict`.
    pub is_struct: bool,
    /// It is declared as an integer, and so converts to and from an `int`.
    pub is_integer: bool,
    /// No header has it, so the shim defines it.
    pub is_own: bool,
    /// The methods of such a class, in the order of their addresses.
    pub methods: Vec<Arc<FunctionDef>>,
}

#[derive(Clone, Debug)]
pub enum Member {
    Field(Arc<CVariable>),
    Methods(Vec<Arc<FunctionDef>>),
    Class(CppClassId),
    Typedef(Arc<CType>),
    /// An enum, or one of its values.
    Declared(Symbol),
}

/// A class with its template arguments. A template that is only named has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CppType {
    pub class: CppClassId,
    pub arguments: Vec<Argument>,
    /// The class that it is nested in.
    pub outer: Option<Arc<CppType>>,
}

/// The argument of a template.
#[derive(Clone, Debug)]
pub struct Argument {
    pub ty: Type,
    pub is_const: bool,
    /// Its type in C++, with the names of typedefs. Cython compares types without those.
    pub spelled: Option<Arc<str>>,
}

/// One declaration of a function, a method, a constructor or an operator.
#[derive(Clone, Debug)]
pub struct Overload {
    pub definition: Arc<FunctionDef>,
    pub scope: ScopeId,
    pub class: Option<Arc<CppType>>,
}

/// What the names in a C++ declaration mean, beyond those of its module.
#[derive(Clone, Debug, Default)]
pub struct Generics {
    /// The class whose members and template parameters are in scope.
    pub class: Option<Arc<CppType>>,
    /// Further template parameters.
    pub bound: Vec<(String, Argument)>,
    /// Further ones that are optional, and have no arguments.
    pub left_out: Vec<String>,
}

/// What is worked out about C++ types as they are met.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    /// By the spelling of each class.
    traits: RefCell<HashMap<String, Result<Traits>>>,
    /// The types that the shim must define, by their names there.
    generated: RefCell<BTreeMap<String, Type>>,
    /// How many lookups of members are under way, one within another.
    depth: Cell<u32>,
    /// The template `hotloop::Cursor` of the shim.
    pub cursor: Option<CppClassId>,
    /// The template `hotloop::Optional`.
    pub optional: Option<CppClassId>,
    /// The `cpdef` and the fused functions of headers, which are declared as C's are, by their places.
    pub header_functions: HashMap<Span, Overload>,
}

impl Tables {
    /// The classes that the shim must define, among the types that have been spelled so far.
    pub fn own_classes(&self) -> Vec<(String, Arc<CppType>)> {
        let class = |(name, ty): (&String, &Type)| Some((name.clone(), ty.as_class()?.clone()));
        self.generated.borrow().iter().filter_map(class).collect()
    }
}

impl CppClass {
    /// One without members.
    pub fn new(name: &str, c_name: &str, scope: ScopeId, span: Span) -> Self {
        Self {
            name: name.into(),
            c_name: c_name.trim().into(),
            scope,
            span,
            parameters: Vec::new(),
            bases: Vec::new(),
            members: HashMap::new(),
            fields: Vec::new(),
            is_struct: false,
            is_integer: false,
            is_own: false,
            methods: Vec::new(),
        }
    }
}

impl CppType {
    pub fn named(class: CppClassId) -> Self {
        Self { class, arguments: Vec::new(), outer: None }
    }

    /// The same, with each type among its arguments replaced.
    pub fn map(&self, replace: &mut dyn FnMut(&Type) -> Type) -> Self {
        let argument = |old: &Argument| match replace(&old.ty) {
            ty if ty == old.ty => old.clone(),
            ty => Argument { ty, is_const: old.is_const, spelled: None },
        };
        Self {
            class: self.class,
            arguments: self.arguments.iter().map(argument).collect(),
            outer: self.outer.as_ref().map(|outer| outer.map(replace).into()),
        }
    }
}

impl From<Type> for Argument {
    fn from(ty: Type) -> Self {
        Self { ty, is_const: false, spelled: None }
    }
}

impl PartialEq for Argument {
    fn eq(&self, other: &Self) -> bool {
        (&self.ty, self.is_const) == (&other.ty, other.is_const)
    }
}

impl Eq for Argument {}

impl Hash for Argument {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.ty, self.is_const).hash(state);
    }
}

impl Generics {
    pub fn of(class: &Arc<CppType>) -> Self {
        Self { class: Some(class.clone()), ..Self::default() }
    }

    pub fn environment(&self, scope: ScopeId) -> Environment<'_> {
        Environment { scope, specialisation: &[], generics: Some(self) }
    }
}

impl Overload {
    pub fn c_name(&self) -> &str {
        let given = self.definition.c.as_ref().and_then(|c| c.c_name.as_deref());
        given.unwrap_or(&self.definition.name).trim()
    }

    pub fn template_parameters(&self) -> &[TemplateParameter] {
        self.definition.c.as_ref().map_or(&[], |c| &c.signature.template_parameters)
    }

    pub fn is_static(&self) -> bool {
        self.definition.has_decorator("staticmethod")
    }
}

impl Type {
    pub fn as_class(&self) -> Option<&Arc<CppType>> {
        if let Self::Cpp(class) = self { Some(class) } else { None }
    }

    /// Whether it is a C++ class, or an array of one.
    pub fn holds_class(&self) -> bool {
        match self {
            Self::Array(element, _) => element.holds_class(),
            _ => matches!(self, Self::Cpp(_)),
        }
    }

    /// Whether only C++ has values of this type.
    pub fn needs_cpp(&self) -> bool {
        self.holds_class() || matches!(self, Self::Reference { .. })
    }

    /// What a reference refers to, and any other type as it is.
    pub fn referent(&self) -> &Self {
        if let Self::Reference { target, .. } = self { target } else { self }
    }
}
