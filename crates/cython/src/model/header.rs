//! What the model keeps about declarations that a C header has confirmed, and how types are spelled
//! in a shim.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::{DType, Diagnostic, Scalar, Span};
use hotloop_lower::dtype_of;
use hotloop_syntax::ast::{CType, CTypeKind};

use crate::headers::Inquiry;
use crate::headers::probes::{Class, Fact, Question};
use crate::headers::wrappers::{Operand, Passing, Wrapper};
use crate::model::cpp::spelling::spell_as_written;
use crate::model::symbols::{Declarations, Field, FunctionId, ScopeId, Struct, Symbol, Value};
use crate::model::types::{Exceptions, Float, Integer, ObjectClass, Signature, Type};
use crate::unit::tables::state;

#[derive(Clone, Debug, Default)]
pub struct Headers {
    pub inquiry: Rc<Inquiry>,
    /// The declared types of the typedefs that their headers lack, by where they are declared. They
    /// serve within `cdef extern` blocks, since Cython's C never spells a type that is only there.
    pub stand_ins: HashMap<Span, Type>,
    /// Whether such a block is being declared.
    pub is_in_block: bool,
}

impl Headers {
    /// Whether this is the error of a typedef that its header has not confirmed.
    pub fn is_unconfirmed_type(&self, error: &Diagnostic) -> bool {
        error.span.is_some_and(|span| self.stand_ins.contains_key(&span))
    }
}

/// How a field is reached.
#[derive(Clone, Debug, Default)]
pub enum Storage {
    /// At its offset, as its declared type.
    #[default]
    Plain,
    /// At its offset, as this other type of number, or of pointer to a number.
    Converted(Type),
    /// It is a bit field.
    Wrapped(Accessors),
    Missing(Arc<Diagnostic>),
}

/// The wrappers for a variable or a bit field of a header.
#[derive(Clone, Debug)]
pub struct Accessors {
    pub read: FunctionId,
    pub write: FunctionId,
    /// A bit field has none.
    pub address: Option<FunctionId>,
    /// Its value, if the header makes it a constant.
    pub constant: Option<Value>,
}

/// What a pointer points to in C, where Cython takes it to point to something else. That counts
/// until the pointer is converted or assigned to a variable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pointee {
    Number(Scalar),
    /// Code cannot reach through the pointer.
    Other,
}

impl Pointee {
    /// Reads the answer to [`Declarations::pointee_question`]. `None` if the declaration holds.
    pub(crate) fn of(pointer: &Type, fact: &Fact) -> Option<Self> {
        let (depth, declared) = pointer.innermost();
        let Some(declared) = declared.scalar() else {
            return (fact.number == 0).then_some(Self::Other);
        };
        let has_its_size = fact.layout.size == declared.bytes();
        match fact.scalar() {
            Some(found) if found == declared => None,
            Some(found) if depth == 1 => Some(Self::Number(found)),
            found if has_its_size && found.is_some_and(Scalar::is_float) == declared.is_float() => {
                None
            }
            _ => Some(Self::Other),
        }
    }
}

impl Field {
    /// The type of what lies at its offset, if anything does.
    pub fn stored_type(&self) -> Option<&Type> {
        match &self.storage {
            Storage::Plain => Some(&self.ty),
            Storage::Converted(stored) => Some(stored),
            Storage::Wrapped(_) | Storage::Missing(_) => None,
        }
    }
}

impl Struct {
    /// Why no variable can have this type, if that is for its header to answer for.
    pub fn why_unusable(&self) -> Option<Diagnostic> {
        if self.layout.align > state::ALIGNMENT {
            let message = format!("a variable cannot have the alignment of `{}`", self.name);
            return Some(
                Diagnostic::new(message, None)
                    .with_help("use a pointer to it, from `aligned_alloc`"),
            );
        }
        self.why_incomplete.as_deref().filter(|_| !self.is_complete).cloned()
    }
}

impl Signature {
    /// Whether Cython's C uses the result as the header gives it, with no variable between.
    pub(crate) fn has_inline_result(&self) -> bool {
        self.result.is_real() && self.exceptions == Exceptions::Never
    }
}

impl Type {
    /// What gcc and clang call an [`Self::Int128`].
    pub(crate) fn int128_name(is_signed: bool) -> &'static str {
        if is_signed { "__int128_t" } else { "__uint128_t" }
    }

    /// The first of C's own types that this register holds.
    pub(crate) fn of_scalar(scalar: Scalar) -> Option<Self> {
        use Integer::*;
        let integers =
            [SignedChar, UnsignedChar, Short, UnsignedShort, Int, UnsignedInt, Long, UnsignedLong];
        let floats = [Float::Single, Float::Double].map(Self::Float);
        integers.map(Self::Int).into_iter().chain(floats).find(|ty| ty.scalar() == Some(scalar))
    }

    /// The first of C's own types that is the real number which a header has.
    pub(crate) fn of_fact(fact: &Fact) -> Option<Self> {
        match (fact.class, fact.layout.size) {
            (Class::Real, 16) => Some(Self::Float(Float::Extended)),
            (Class::Integer { is_signed }, 16) => Some(Self::Int128 { is_signed }),
            _ => Self::of_scalar(fact.scalar()?),
        }
    }

    /// The type in which C computes with a number of this declared type, if the header makes that
    /// another. Cython's C has no cast between a header's value and its use.
    pub(crate) fn as_computed(&self, fact: &Fact) -> Option<Self> {
        if let Some(wide) = Self::of_fact(fact).filter(|it| it.is_int128() && it != self) {
            return Some(wide).filter(|_| self.is_integer() && *self != Self::BINT);
        }
        let held = self.held_as(fact.scalar()?)?.part();
        let promoted = if held.bytes() < 4 { Scalar::I32 } else { held };
        Self::of_scalar(promoted).filter(|_| self.scalar() != Some(promoted))
    }

    /// How to hold a number of this declared type that is a `found` in C, if not as it is declared.
    pub(crate) fn held_as(&self, found: Scalar) -> Option<DType> {
        let declared = self.scalar().filter(|_| self.is_real())?;
        let held = match found.is_float() {
            false if declared.is_float() => Scalar::F64,
            true if matches!(self, Self::Enum(..) | &Self::BINT) => return None,
            _ => found,
        };
        dtype_of(held).filter(|_| held != declared)
    }

    /// The number of pointers that lead to what is no pointer, and that.
    fn innermost(&self) -> (usize, &Self) {
        let Self::Pointer { target, .. } = self else { return (0, self) };
        let (depth, innermost) = target.innermost();
        (depth + 1, innermost)
    }

    fn c_number(&self) -> Option<&'static str> {
        match self {
            Self::Int(Integer::Bint) => Some("int"),
            Self::Int(integer) | Self::Enum(_, integer) => Some(integer.name()),
            Self::Float(float) if !self.is_extended() => Some(float.name()),
            _ => None,
        }
    }
}

/// How a wrapper takes or gives a value whose type is `written` in `scope`. `None` if C has no
/// name for that type.
pub(crate) fn shim_operand(
    declarations: &Declarations,
    scope: ScopeId,
    written: Option<&CType>,
    ty: &Type,
) -> Option<Operand> {
    let passing = match ty {
        Type::Void => return Some(Operand::void()),
        Type::Pointer { .. } => Passing::Pointer,
        Type::Object { .. } => Passing::Object,
        _ => ty.c_number().map_or(Passing::Memory, Passing::Number),
    };
    Some(Operand { spelled: spell_in_c(declarations, scope, written, ty)?, passing })
}

/// A type in C, with the names of the headers' typedefs where `written` has them. A declarator
/// can follow it.
pub(crate) fn spell_in_c(
    declarations: &Declarations,
    scope: ScopeId,
    written: Option<&CType>,
    ty: &Type,
) -> Option<String> {
    if declarations.is_cpp()
        && !matches!(ty, Type::Complex(_) | Type::View(_))
        && let Some(spelled) = spell_as_written(declarations, scope.into(), written, ty)
    {
        return Some(spelled);
    }
    let element = match written.map(|written| &written.kind) {
        Some(CTypeKind::Const(inner)) => return spell_in_c(declarations, scope, Some(inner), ty),
        Some(CTypeKind::Named(path)) if let Some(name) = name_in_c(declarations, scope, path) => {
            return Some(name.into());
        }
        Some(
            CTypeKind::Pointer(element)
            | CTypeKind::Array { element, .. }
            | CTypeKind::Indexed { base: element, .. },
        ) => Some(&**element),
        _ => None,
    };
    let part = |ty| spell_in_c(declarations, scope, element, ty);
    Some(match ty {
        Type::Void => "void".into(),
        Type::Int128 { is_signed } => Type::int128_name(*is_signed).into(),
        Type::Float(float) => float.name().into(),
        Type::Complex(part) => format!("{} _Complex", part.name()),
        Type::Pointer { target, is_const } => {
            let stars = if *is_const { "const *" } else { "*" };
            format!("{} {stars}", part(target).as_deref().unwrap_or("void"))
        }
        Type::Array(item, length) => format!("__typeof__({}[{length}])", part(item)?),
        Type::Struct(id) => declarations[*id].c_name.clone()?,
        Type::Function(signature) if !signature.has_mode => {
            let spell = |ty| spell_in_c(declarations, scope, None, ty);
            let mut list: Vec<_> = signature.parameters.iter().map(spell).collect::<Option<_>>()?;
            list.extend(signature.variadic.then(|| "...".into()));
            let list = if list.is_empty() { "void".into() } else { list.join(", ") };
            format!("__typeof__({} ({list}))", spell(&signature.result)?)
        }
        Type::Object { class: ObjectClass::Class(id), .. }
            if let Some(name) = &declarations[*id].c_name =>
        {
            format!("{name} *")
        }
        Type::Object { .. } => "PyObject *".into(),
        _ => ty.c_number()?.into(),
    })
}

/// A hash of where the numbers within a type lie. Two modules that were built with different
/// headers may agree on all else.
pub(crate) fn layout_digest(declarations: &Declarations, ty: &Type) -> u64 {
    let mut hasher = DefaultHasher::new();
    match ty {
        Type::Struct(id) => {
            // Only some modules know the fields that a header adds to a struct of ours.
            let mut runs = declarations[*id].fields.chunk_by(|a, b| a.visibility == b.visibility);
            for field in runs.next().unwrap_or_default() {
                let stored = field.stored_type().map(|ty| layout_digest(declarations, ty));
                (field.offset, stored).hash(&mut hasher);
            }
        }
        Type::Array(item, length) => (layout_digest(declarations, item), length).hash(&mut hasher),
        _ => ty.scalar().hash(&mut hasher),
    }
    hasher.finish()
}

/// What the header calls a typedef, a variable or a constant.
pub(crate) fn name_in_c<'a>(
    declarations: &'a Declarations,
    scope: ScopeId,
    path: &[impl AsRef<str>],
) -> Option<&'a str> {
    let (name, modules) = path.split_last()?;
    let home = match declarations.lookup_path(scope, modules) {
        Some(Symbol::Module(home)) => home,
        _ => scope,
    };
    declarations[home].names_in_c.get(name.as_ref()).map(String::as_str)
}

/// Asks what the result of `wrapper` points to, if Cython's C can reach that with no variable
/// between.
pub(crate) fn pointee_question(
    declarations: &Declarations,
    wrapper: &Wrapper,
    signature: &Signature,
) -> Option<Question> {
    let (depth, innermost) = signature.result.innermost();
    let expected = match innermost {
        _ if depth == 0 || signature.exceptions != Exceptions::Never => return None,
        Type::Struct(id) if declarations[*id].is_partial => Some(declarations[*id].c_name.clone()?),
        Type::Function(code) if code.in_c.is_none() => {
            Some(spell_in_c(declarations, ScopeId::MAIN, None, innermost)?)
        }
        _ if innermost.is_real() && innermost.scalar().is_some() => None,
        _ => return None,
    };
    Some(Question::Pointee { wrapper: wrapper.clone(), depth, expected })
}
