//! C types, with typedefs seen through, and how functions of these types are called.

use std::sync::Arc;

use crate::model::cpp::CppType;
use hotloop_ir::Scalar;
use hotloop_lower::c::NumberType;
use hotloop_lower::c::model::{PTRDIFF, SIZE};
use serde::{Deserialize, Serialize};

use crate::model::builtins::Builtin;
use crate::model::symbols::{ClassId, EnumId, FusedId, StructId, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Void,
    Int(Integer),
    /// Only a header can give a type this size. No register holds it: see [`crate::model::extended`].
    Int128 {
        is_signed: bool,
    },
    Float(Float),
    /// The real part, then the imaginary one.
    Complex(Float),
    /// The type of `x ** y`: a `double complex` that converts to a real number if it is one. Only
    /// an expression or an undeclared variable has it.
    SoftComplex,
    /// A named enum, and the integer that holds it.
    Enum(EnumId, Integer),
    Pointer {
        target: Arc<Type>,
        is_const: bool,
    },
    Array(Arc<Type>, u32),
    /// A struct or a union.
    Struct(StructId),
    /// A C++ class.
    Cpp(Arc<CppType>),
    /// C++'s `T&` or `T&&`. Only a parameter, a result or a field has this type.
    Reference {
        target: Arc<Type>,
        is_const: bool,
        is_rvalue: bool,
    },
    /// Laid out like a struct.
    Tuple(Arc<[Type]>),
    /// What a function pointer points to.
    Function(Arc<Signature>),
    View(Arc<View>),
    /// `buffer` is the `[double, ndim=2]` of `ndarray[double, ndim=2]`.
    Object {
        class: ObjectClass,
        buffer: Option<Arc<View>>,
        contents: Option<Arc<Contents>>,
    },
    /// Stands in a declaration until it is specialised. No function's body meets it.
    Fused(FusedId),
}

macro_rules! integers {
    ($($variant:ident $name:literal $c_type:expr,)*) => {
        /// An integer type as Cython knows it. Built modules store these by their position.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Integer {
            $($variant,)*
            /// A typedef to which its header gives another size or sign than its declaration does.
            /// Each field is a position in [`Self::ALL`]. No table has one.
            #[serde(skip)]
            Loose { declared: u8, found: u8 },
        }

        impl Integer {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Loose { .. } => self.as_found().name(),
                }
            }

            /// The type that a C compiler sees behind it.
            pub const fn c_type(self) -> NumberType {
                match self {
                    $(Self::$variant => $c_type,)*
                    Self::Loose { .. } => self.as_found().c_type(),
                }
            }

            pub const fn scalar(self) -> Scalar {
                self.c_type().scalar()
            }
        }
    };
}

integers! {
    Char "char" NumberType::Char,
    SignedChar "signed char" NumberType::SignedChar,
    UnsignedChar "unsigned char" NumberType::UnsignedChar,
    Short "short" NumberType::Short,
    UnsignedShort "unsigned short" NumberType::UnsignedShort,
    Bint "bint" NumberType::Int,
    Int "int" NumberType::Int,
    Ucs4 "Py_UCS4" NumberType::UnsignedInt,
    UnsignedInt "unsigned int" NumberType::UnsignedInt,
    Long "long" NumberType::Long,
    UnsignedLong "unsigned long" NumberType::UnsignedLong,
    SsizeT "Py_ssize_t" PTRDIFF,
    SizeT "size_t" SIZE,
    LongLong "long long" NumberType::LongLong,
    UnsignedLongLong "unsigned long long" NumberType::UnsignedLongLong,
    Bool "_Bool" NumberType::UnsignedChar,
    HashT "Py_hash_t" PTRDIFF,
    PtrdiffT "ptrdiff_t" PTRDIFF,
}

impl Integer {
    pub(crate) fn loose(declared: Self, found: Self) -> Self {
        let position = |plain| Self::ALL.iter().take_while(|it| **it != plain).count() as u8;
        Self::Loose {
            declared: position(declared.as_declared()),
            found: position(found.as_found()),
        }
    }

    /// The type by which Cython ranks it, and so chooses the type of a result.
    pub(crate) const fn as_declared(self) -> Self {
        if let Self::Loose { declared, .. } = self { Self::ALL[declared as usize] } else { self }
    }

    /// The type that it is in C.
    pub(crate) const fn as_found(self) -> Self {
        if let Self::Loose { found, .. } = self { Self::ALL[found as usize] } else { self }
    }

    /// Whether Python sees it as a `bool`.
    pub fn is_truth(self) -> bool {
        matches!(self.as_declared(), Self::Bint | Self::Bool)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Float {
    Single,
    Double,
    /// `long double`. No register holds it: see [`crate::model::extended`].
    Extended,
}

impl Float {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Single => "float",
            Self::Double => "double",
            Self::Extended => "long double",
        }
    }

    pub const fn scalar(self) -> Option<Scalar> {
        match self {
            Self::Single => Some(Scalar::F32),
            Self::Double => Some(Scalar::F64),
            Self::Extended => None,
        }
    }

    /// Its size, which is its alignment too.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::Single => 4,
            Self::Double => 8,
            Self::Extended => 16,
        }
    }
}

/// What an object must be, unless it is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectClass {
    Any,
    /// Subclasses do not pass, except those of `type` and of exceptions.
    Builtin(Builtin),
    Class(ClassId),
}

/// What is known of an object besides its class. Nothing checks it until an item is taken out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Contents {
    /// `list[T]`, `set[T]`, or `tuple[T, ...]`.
    Uniform(Type),
    /// A view of a dict, with the name of the method that gives it.
    DictView(&'static str, Type),
    /// `tuple[A, B]`.
    Positional(Vec<Type>),
    /// `dict[K, V]`.
    Mapping { key: Type, value: Type },
    /// The object itself is expected to be of this type, as the result of `dict.get` is. It stays a
    /// plain object, but an undeclared variable that it is assigned to gets the type.
    Expected(Type),
}

/// A typed memoryview.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub element: Type,
    pub ndim: u8,
    pub layout: Layout,
    pub is_const: bool,
    /// `cast=True`: a buffer's elements need only have the right size.
    pub is_cast: bool,
    /// `negative_indices=False` turns this off for a buffer.
    pub may_wrap: bool,
    pub written: Aside<Written>,
}

/// How the type of a view's elements is written.
#[derive(Clone, Debug, Default)]
pub struct Written {
    pub typedef: Option<Arc<str>>,
    pub is_const: bool,
}

/// A part of a type that does not tell it from other types: any two are equal.
#[derive(Clone, Debug, Default)]
pub struct Aside<T>(pub T);

impl<T> PartialEq for Aside<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Aside<T> {}

impl<T> std::hash::Hash for Aside<T> {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

impl<T> std::ops::Deref for Aside<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> std::ops::DerefMut for Aside<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl View {
    pub fn new(element: Type, ndim: u8, layout: Layout) -> Self {
        let written = Aside::default();
        Self { element, ndim, layout, is_const: false, is_cast: false, may_wrap: true, written }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Layout {
    Strided,
    C,
    Fortran,
}

/// A memoryview's value: its owner, its data, its shape, and its strides in bytes. In memory, the
/// owner of `None` is that object, and zeros are a view that was never assigned.
pub mod view {
    pub use hotloop_ir::limits::MAX_VIEW_DIMENSIONS as MAX_DIMENSIONS;

    /// The symbol whose address is `None`.
    pub const NONE: &str = "_Py_NoneStruct";
    /// The suboffset of an axis that is not reached through pointers, which none of ours is.
    pub const DIRECT: i64 = -1;

    pub const DATA: u32 = 8;
    const SHAPE: u32 = 16;

    /// How the words lie in memory.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
    pub enum Form {
        /// Side by side, as our functions pass them.
        Compact,
        /// As in Cython's struct, which has room for any number of axes, and for their suboffsets.
        /// Attributes and globals are so, since Cython's binaries may use them.
        Stored,
    }

    impl Form {
        pub const fn size(self, ndim: u8) -> u32 {
            match self {
                Self::Compact => SHAPE + 16 * ndim as u32,
                Self::Stored => SHAPE + 24 * MAX_DIMENSIONS as u32,
            }
        }

        /// The offset of the first stride.
        pub const fn strides(self, ndim: u8) -> u32 {
            match self {
                Self::Compact => SHAPE + 8 * ndim as u32,
                Self::Stored => SHAPE + 8 * MAX_DIMENSIONS as u32,
            }
        }

        /// Those of the owner, the data, each length and each stride.
        pub fn offsets(self, ndim: u8) -> impl Iterator<Item = u32> {
            [0, DATA].into_iter().chain(words(SHAPE, ndim)).chain(words(self.strides(ndim), ndim))
        }

        /// Those of the words that must be [`DIRECT`].
        pub fn suboffsets(self, ndim: u8) -> impl Iterator<Item = u32> {
            words(SHAPE + 16 * MAX_DIMENSIONS as u32, if self == Self::Stored { ndim } else { 0 })
        }
    }

    fn words(start: u32, count: u8) -> impl Iterator<Item = u32> {
        (0..count.into()).map(move |at: u32| start + 8 * at)
    }
}

/// How a function says that it raised.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Exceptions {
    /// `noexcept`.
    Never,
    /// It returns a null object, or a memoryview and the caller asks.
    Implied,
    /// `except value`: the bits of the result.
    Value(u64),
    /// `except? value`: on these bits, the caller asks.
    MaybeValue(u64),
    /// `except *`: the caller always asks.
    Check,
}

impl Exceptions {
    /// The bits that a function returns when it fails.
    pub fn signal(&self) -> u64 {
        if let Self::Value(bits) | Self::MaybeValue(bits) = self { *bits } else { 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// A method's first parameter is `self`.
    pub parameters: Vec<Type>,
    /// How many of the last parameters are optional. Zero for a `def`, whose wrapper fills them.
    pub optional: usize,
    /// Whether a `u32` follows the required parameters: see [`mode`].
    pub has_mode: bool,
    pub variadic: bool,
    pub result: Type,
    pub exceptions: Exceptions,
    /// It may be called without the GIL.
    pub nogil: bool,
    /// It takes the GIL on entry, unless its caller holds it.
    pub with_gil: bool,
    /// The type in C of a function pointer whose header gives it another prototype.
    pub in_c: Option<Arc<str>>,
    /// Those of a function pointer's parameters, which its calls may use as keywords.
    pub names: Aside<Vec<String>>,
}

/// The word that C methods, `cpdef` functions and functions with optional parameters take.
pub mod mode {
    /// Set when a `cpdef` method must not look for an override in Python.
    pub const SKIP_OVERRIDE: u32 = 1;
    /// Above this many bits is the number of optional arguments that the caller gave.
    pub const GIVEN_SHIFT: u32 = 1;
}

/// What one parameter of the machine code carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passed {
    /// Where to store a result that is an aggregate.
    Result,
    Mode,
    /// This parameter, or the address of the caller's copy if it is an aggregate.
    Parameter(usize),
}

/// A signature as machine code sees it.
#[derive(Clone, Debug)]
pub struct Abi {
    pub parameters: Vec<(Passed, Scalar)>,
    pub result: Option<Scalar>,
}

impl Signature {
    /// That of a function which holds the GIL, needs every argument, and returns an object.
    pub fn plain(parameters: Vec<Type>) -> Self {
        Self {
            parameters,
            optional: 0,
            has_mode: false,
            variadic: false,
            result: Type::OBJECT,
            exceptions: Exceptions::Implied,
            nogil: false,
            with_gil: false,
            in_c: None,
            names: Aside::default(),
        }
    }

    pub fn required(&self) -> usize {
        self.parameters.len() - self.optional
    }

    pub fn abi(&self) -> Abi {
        let passed =
            |(at, ty): (_, &Type)| (Passed::Parameter(at), ty.scalar().unwrap_or(Scalar::Ptr));
        let mut parameters: Vec<_> = self.parameters.iter().enumerate().map(passed).collect();
        if self.has_mode {
            parameters.insert(self.required(), (Passed::Mode, Scalar::U32));
        }
        if self.result.is_aggregate() {
            parameters.insert(0, (Passed::Result, Scalar::Ptr));
        }
        Abi { parameters, result: self.result.scalar() }
    }

    /// Whether a C compiler would call it as we do.
    pub fn is_plain(&self) -> bool {
        self.optional == 0 && !self.parameters.iter().chain([&self.result]).any(Type::is_aggregate)
    }
}

impl Type {
    pub const OBJECT: Self = Self::Object { class: ObjectClass::Any, buffer: None, contents: None };
    pub const BINT: Self = Self::Int(Integer::Bint);
    pub const INT: Self = Self::Int(Integer::Int);
    pub const LONG: Self = Self::Int(Integer::Long);
    pub const SSIZE_T: Self = Self::Int(Integer::SsizeT);
    pub const SIZE_T: Self = Self::Int(Integer::SizeT);
    pub const DOUBLE: Self = Self::Float(Float::Double);
    /// `cython.pymutex`, which is declared before any other struct.
    pub const MUTEX: Self = Self::Struct(StructId(0));
    pub const BYTES: Self = Self::builtin(Builtin::Bytes);
    pub const DICT: Self = Self::builtin(Builtin::Dict);
    pub const LIST: Self = Self::builtin(Builtin::List);
    pub const SET: Self = Self::builtin(Builtin::Set);
    pub const STR: Self = Self::builtin(Builtin::Str);
    pub const TUPLE: Self = Self::builtin(Builtin::Tuple);
    pub const TYPE: Self = Self::builtin(Builtin::Type);

    pub const fn object(class: ObjectClass) -> Self {
        Self::Object { class, buffer: None, contents: None }
    }

    pub const fn builtin(class: Builtin) -> Self {
        Self::object(ObjectClass::Builtin(class))
    }

    pub const fn instance(class: ClassId) -> Self {
        Self::object(ObjectClass::Class(class))
    }

    pub fn pointer(self) -> Self {
        Self::Pointer { target: Arc::new(self), is_const: false }
    }

    /// The register that holds it, unless it is `void` or an aggregate.
    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::Int(integer) | Self::Enum(_, integer) => Some(integer.scalar()),
            Self::Float(float) => float.scalar(),
            Self::Pointer { .. } | Self::Reference { .. } | Self::Object { .. } => {
                Some(Scalar::Ptr)
            }
            _ => None,
        }
    }

    /// Whether it is a number that takes two words for each of its parts.
    pub fn is_extended(&self) -> bool {
        self.is_long_double() || self.is_int128()
    }

    pub fn is_int128(&self) -> bool {
        matches!(self, Self::Int128 { .. })
    }

    /// Whether it is `long double`, real or complex.
    pub fn is_long_double(&self) -> bool {
        matches!(self, Self::Float(Float::Extended) | Self::Complex(Float::Extended))
    }

    /// Whether our functions pass it by its address.
    pub fn is_aggregate(&self) -> bool {
        use Type::{Array, Complex, Cpp, SoftComplex, Struct, Tuple, View};
        matches!(
            self,
            Complex(_) | SoftComplex | Array(..) | Struct(_) | Cpp(_) | Tuple(_) | View(_)
        ) || self.is_extended()
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object { .. })
    }

    /// Whether it is `char *`, of any signedness, which converts to and from `bytes`.
    pub fn is_string(&self) -> bool {
        use Integer::{Char, SignedChar, UnsignedChar};
        matches!(self, Self::Pointer { target, .. } if matches!(**target, Self::Int(Char | SignedChar | UnsignedChar)))
    }

    /// The bits of a constant as a value of this type, if it can be one.
    pub fn bits(&self, value: &Value) -> Option<u64> {
        let scalar = self.scalar().filter(|_| !self.is_object())?;
        match *value {
            Value::Float(number) if scalar.is_float() => Some(scalar.float_bits(number)),
            Value::Null if scalar == Scalar::Ptr => Some(0),
            _ if scalar.is_float() => Some(scalar.float_bits(value.as_integer()? as f64)),
            _ => Some(scalar.truncate(value.as_integer()? as u64)),
        }
    }
}
