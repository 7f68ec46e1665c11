//! How Cython's binaries call a function, and lay out a virtual table.
//!
//! Whatever another module can reach follows Cython, since either compiler may have built that
//! module. `unit::adapters` converts where our own convention differs.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::symbols::{
    Class, ClassId, Declarations, Function, FunctionId, FunctionKind, VariableId,
};
use crate::model::types::{Exceptions, Signature, Type, view};

/// A function's type as Cython's C has it.
///
/// ```text
/// cpdef f(double[:] a, int n=1)       PyObject *f(__Pyx_memviewslice a, int skip, struct {int count, n;} *)
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Prototype {
    /// Its `exceptions` are what Cython's callers and callees keep to.
    pub signature: Arc<Signature>,
    pub is_cpdef: bool,
}

/// A word of a virtual table. Cython gives a method a further one each time that an override has
/// another prototype, and keeps the earlier ones for the callers that know only a base.
#[derive(Clone, Debug)]
pub struct VtableSlot {
    /// A position in [`Class::methods`].
    pub method: u32,
    pub prototype: Prototype,
    /// A `.pxd` file declares it, so other modules may call it or fill it.
    pub is_shared: bool,
}

impl Prototype {
    /// That of a function of a module, which other modules know by `signature`.
    pub fn of_function(function: &Function, signature: &Arc<Signature>) -> Self {
        let prototype = Self::as_declared(function, signature);
        // Cython knows no value that an enum could signal an exception with.
        let has_sentinel = matches!(signature.exceptions, Exceptions::MaybeValue(_));
        let is_enum = matches!(signature.result, Type::Enum(..));
        if has_sentinel && is_enum { prototype.always_checked() } else { prototype }
    }

    /// That of a method, before it is made to agree with the one that it overrides. Without an
    /// `except` clause it signals nothing through its result, where ours gives -1.
    pub fn of_method(function: &Function, has_clause: bool) -> Self {
        let prototype = Self::as_declared(function, &function.signature);
        let has_sentinel = matches!(function.signature.exceptions, Exceptions::MaybeValue(_));
        if has_sentinel && !has_clause { prototype.always_checked() } else { prototype }
    }

    /// That of what a pointer of this type points to.
    pub fn of_pointee(signature: &Signature) -> Self {
        Self { signature: signature.clone().into(), is_cpdef: false }
    }

    fn as_declared(function: &Function, signature: &Arc<Signature>) -> Self {
        Self { signature: signature.clone(), is_cpdef: function.kind == FunctionKind::Cpdef }
    }

    fn always_checked(self) -> Self {
        let signature = Signature { exceptions: Exceptions::Check, ..(*self.signature).clone() };
        Self { signature: signature.into(), ..self }
    }

    /// Whether our code can call a function of this prototype as it would one with `ours`.
    pub fn is_called_like(&self, ours: &Signature) -> bool {
        self.signature.is_plain() && ours.is_plain() && self.signature.exceptions == ours.exceptions
    }

    /// Whether Cython's code can call this function of ours through this prototype.
    pub fn is_met_by(&self, function: &Function) -> bool {
        let (theirs, ours) = (&self.signature, &function.signature);
        let expects_value = theirs.exceptions.sentinel().is_some();
        theirs.is_plain()
            && ours.is_plain()
            && (self.is_cpdef || function.kind != FunctionKind::Cpdef || function.class.is_none())
            && (!expects_value || theirs.exceptions == ours.exceptions)
    }

    /// Whether Cython lets an override with this prototype do without a slot of its own.
    pub fn shares_slot_with(&self, inherited: &Self) -> bool {
        let (new, old) = (&self.signature, &inherited.signature);
        self.is_cpdef == inherited.is_cpdef
            && (new.optional, &new.result, &new.exceptions)
                == (old.optional, &old.result, &old.exceptions)
    }

    /// The types of the C function's parameters.
    pub fn c_parameters(&self) -> Vec<Type> {
        let required = &self.signature.parameters[..self.signature.required()];
        let skips_override = self.is_cpdef.then_some(Type::INT);
        let optional = (self.signature.optional > 0).then(|| Type::Void.pointer());
        required.iter().map(Type::as_stored).chain(skips_override).chain(optional).collect()
    }

    /// The offsets of the optional arguments in the struct that gathers them, and its size. It
    /// starts with an `int` that says how many are given.
    pub fn optional_struct(&self, declarations: &Declarations) -> (Vec<u32>, u32) {
        let optional = &self.signature.parameters[self.signature.required()..];
        let stored: Vec<_> = optional.iter().map(Type::as_stored).collect();
        declarations.lay_out(stored.iter(), 4)
    }
}

impl Signature {
    /// Whether it takes or gives a memoryview.
    pub fn has_view(&self) -> bool {
        self.parameters.iter().chain([&self.result]).any(|ty| matches!(ty, Type::View(_)))
    }
}

impl Exceptions {
    /// The bits of the result that a function gives when it raises, if it promises any.
    pub fn sentinel(&self) -> Option<u64> {
        match *self {
            Self::Value(bits) | Self::MaybeValue(bits) => Some(bits),
            Self::Never | Self::Implied | Self::Check => None,
        }
    }
}

impl Type {
    /// A type with the layout that this one has in an attribute, in a global and in Cython's calls.
    pub fn as_stored(&self) -> Self {
        match self {
            Self::View(it) => Self::Array(Self::LONG.into(), view::Form::Stored.size(it.ndim) / 8),
            other => other.clone(),
        }
    }
}

impl Class {
    /// The slot through which code that knows this class calls a method, and its position.
    pub fn slot_of(&self, method: u32) -> (u32, &VtableSlot) {
        let position = self.slots.iter().rposition(|slot| slot.method == method);
        let position = position.expect("a method gets a slot where it is first declared");
        (position as u32, &self.slots[position])
    }
}

/// What a module offers to Cython's binaries and to C.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// By the name of an export, that of its capsule in `__pyx_capi__`.
    pub capsules: HashMap<String, String>,
    /// What C that is linked with the module can use, each with its symbol.
    pub publics: Vec<(String, Public)>,
    pub headers: Vec<CHeader>,
}

#[derive(Clone, Copy, Debug)]
pub enum Public {
    Function(FunctionId),
    Variable(VariableId),
    /// The symbol is that of a pointer to its type object.
    Class(ClassId),
}

/// `NAME.h` or `NAME_api.h`. The name of its file is the build's choice.
#[derive(Clone, Debug)]
pub struct CHeader {
    /// What follows `NAME`.
    pub suffix: &'static str,
    pub(crate) guard: String,
    pub(crate) includes_main: bool,
    pub(crate) declarations: String,
}

impl CHeader {
    /// How each one starts.
    pub const FIRST_WORDS: &str = "/* Generated by hotloop";

    pub(crate) fn new(suffix: &'static str, guard: &str, declarations: String) -> Self {
        Self { suffix, guard: guard.into(), includes_main: false, declarations }
    }

    pub fn text(&self, name: &str) -> String {
        let (Self { guard, declarations, .. }, first) = (self, Self::FIRST_WORDS);
        let main =
            if self.includes_main { format!("#include \"{name}.h\"\n") } else { String::new() };
        format!(
            "{first} from the module's `public` and `api` declarations. */\n\
             #ifndef {guard}\n#define {guard}\n\n\
             #include <Python.h>\n#include <string.h>\n{main}\n{declarations}\n#endif\n"
        )
    }
}
