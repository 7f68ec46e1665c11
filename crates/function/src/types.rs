//! The types of Python functions' values, and the IR values, or *parts*, that hold each.
//!
//! Outside registers (in a call's frame, in a heap block) each part takes one 64-bit *word*, and
//! lies in its low bytes; the other bytes are unspecified.

use std::fmt;
use std::sync::Arc;

use hotloop_ir::{DType, Scalar};
pub use hotloop_lower::Layout;
use hotloop_syntax::ast::NodeId;

use crate::formula::Formula;
use crate::host::Handle;
use crate::resolve::{Location, Symbol};
use crate::structs::{StructKind, StructType};
use crate::template::Template;
use crate::time::TimeType;

/// An array's element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Number(DType),
    Record(Arc<RecordType>),
    Time(TimeType),
    Chars(CharsType),
}

/// The dtype `U` or `S`: room for some code points, of which those that are not used are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CharsType {
    pub is_bytes: bool,
    pub length: usize,
}

/// A structured dtype, in native byte order.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct RecordType {
    /// NumPy's dtype. Equal dtypes have one handle.
    pub dtype: Handle,
    pub bytes: usize,
    pub fields: Vec<Field>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub offset: usize,
    pub element: Element,
    /// Empty unless the field is itself an array.
    pub shape: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArrayType {
    pub element: Element,
    pub ndim: usize,
    /// With fewer than two dimensions this is never `Layout::F`.
    pub layout: Layout,
    pub writable: bool,
    pub exporter: Exporter,
}

/// What Python has an array's memory as. Only NumPy's arrays have NumPy's operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exporter {
    NumPy,
    MemoryView,
    /// Such as a `bytearray`, whose slices are copies.
    Sequence,
}

/// A class of named tuples.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TupleClass {
    pub class: Handle,
    pub name: String,
    pub fields: Vec<String>,
    pub role: TupleRole,
}

/// What the instances of a [`TupleClass`] are to the user. The host passes some objects as tuples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TupleRole {
    NamedTuple,
    /// A global list, which compiled code cannot change.
    FrozenList,
    /// A `np.random.Generator`.
    Generator,
}

/// A subclass of `IntEnum`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct EnumClass {
    pub class: Handle,
    pub name: String,
}

/// A C function: from ctypes, or a `cfunc`. Pointers are passed as `uint64`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Foreign {
    pub address: usize,
    pub parameters: Vec<DType>,
    pub result: Option<DType>,
    pub kind: ForeignKind,
}

/// The signature of a function that is known only when the code runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FunctionType {
    pub parameters: Vec<Type>,
    pub result: Type,
}

/// What a call of a C function must hold while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ForeignKind {
    Plain,
    /// One of NumPy's, which draws from the generator that is its first argument.
    Generator,
    /// One of Python's C API, which needs the GIL and may set an exception.
    Python,
}

/// A value that is wholly known when the code is compiled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Static {
    /// A function decorated by hotloop, whose definition the host has.
    Function(Handle),
    /// A function or class known by its public name, such as `numpy.linalg.solve`, `math.sqrt`,
    /// `builtins.float`, `operator.add`, `hotloop.prange` or `hotloop.typed.Dict`.
    Library(Arc<str>),
    /// A dtype, a NumPy scalar class or one of hotloop's type objects.
    Type(Arc<Type>),
    TupleClass(Arc<TupleClass>),
    /// An exception class.
    Exception(Handle),
    Foreign(Arc<Foreign>),
    /// Anything else, such as a module or an undecorated function. It may have attributes.
    Opaque(Handle),
}

/// The mutable containers. Each is a heap block of the words of [`Type::fields`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Container {
    /// A Python `list` outside compiled code. It has one parameter, as have the next two.
    List,
    TypedList,
    Set,
    /// Its parameters are the key's type and the value's.
    Dict,
}

/// An *owner* is null or a heap block with a reference count. A null owner means memory that
/// outlives the call: that of an argument or a global.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// No parts.
    None,
    /// [`DType::part`], twice for a complex number.
    Number(DType),
    /// A member's value, as `i64`. Operations take it for an `int64`, and give plain numbers.
    IntEnum(Arc<EnumClass>),
    /// An `i64`.
    Time(TimeType),
    /// An owner, the address of the first code point, their number, and the bytes that each takes.
    /// They never change.
    Str,
    /// The same, and each takes one byte. So these are also the parts of [`Type::byte_array`].
    Bytes,
    /// Only a dtype. A value that is read from such an array is a string or bytes.
    Chars(CharsType),
    /// An owner, the address of the first element, each extent, and each stride in bytes.
    Array(ArrayType),
    /// One element of a structured array: an owner and an address. With `true` it is writable.
    Record(Arc<RecordType>, bool),
    /// The parts of each item.
    Tuple(Option<Arc<TupleClass>>, Arc<[Type]>),
    /// A `bool`, then the parts of the value, which are all zero for `None`.
    Optional(Arc<Type>),
    /// An owner, which is the container.
    Container(Container, Arc<[Type]>),
    /// An owner, which holds the words of some values of one type, and their number as `i64`.
    Cells(Arc<Type>),
    /// An owner, which is the frame of a generator. It holds arguments of these types.
    Generator(GeneratorId, Arc<[Type]>),
    /// An instance of a class, or a record of the compiler's. Its [`StructKind`] gives its parts.
    Struct(Arc<StructType>),
    /// The address of the host's record of a function, or null.
    Function(Arc<FunctionType>),
    /// Start, stop and step, as `i64`.
    Range,
    /// The parts of start, stop and step, each `None` or `int64`.
    Slice(Arc<[Type]>),
    /// An f-string that has not been formatted: the parts of each of its values.
    Text(Arc<Template>, Arc<[Type]>),
    /// No parts.
    Static(Static),
    /// A value that cannot leave compiled code: the parts of each member.
    Internal(Internal, Arc<[Type]>),
    /// The item type of the empty container with this allocation site, until something is put in
    /// it.
    Unknown(Location),
}

/// An inner function or a lambda. Its members are its defaults, and then the captured variables.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Closure {
    /// Its `def` statement or its `lambda` expression.
    pub function: NodeId,
    pub captured: Arc<[Symbol]>,
    /// Whether it calls itself by name. It need not capture itself for that.
    pub is_recursive: bool,
}

/// A variant of a generator function, by its number in one compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GeneratorId(pub usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Internal {
    Closure(Closure),
    /// A call of a generator function that has no frame yet: its arguments.
    Unstarted(GeneratorId),
    /// What the method of a dict with this name gives: that dict.
    View(&'static str),
    /// An array expression that has not been computed: its shape, then its operands.
    Fused(Arc<Formula>),
    /// An element of an array of strings that has not been copied: the text where it lies.
    Stored,
    /// A range whose iterations may run on several threads.
    ParallelRange,
    /// Like `NdIndex`, but the iterations over the first axis may run on several threads.
    ParallelIndex,
    /// What `stencil` gives in compiled code: a kernel, and then the options.
    Stencil,
    /// An argument of a stencil's kernel: an array, and the position that its subscripts count from.
    Relative,
    /// One of several static values, closures or generators: its position as `int64`, and then each
    /// of those. The words of the others are zero.
    Choice,
    /// An integer that is a `uint64` on one path and signed on another: its low 64 bits as
    /// `uint64`, and whether it is negative. It reaches Python as an `int`.
    EitherSign,
    /// The cell of the variable that is declared `nonlocal` here.
    Nonlocal(Location),
    /// What `iter` gives: an iterable, and a cell with the number of items taken.
    Cursor,
    /// What the interpreter has raised: the word of its block, as `int64`.
    Exception,
    Enumerate,
    Zip,
    Reversed,
    NdIndex,
    NdEnumerate,
    /// Arrays of one shape, whose elements it gives as views with no dimensions, in C order.
    NdIter,
    Flat,
    Flags,
    Ellipsis,
}

/// One IR value of a [`Type`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub scalar: Scalar,
    pub is_owner: bool,
}

/// Where the contents of a heap block start, in bytes from its address.
pub const BLOCK_HEADER: i64 = 64;

impl Internal {
    pub fn is_iterator(&self) -> bool {
        use Internal::*;
        !matches!(
            self,
            Closure(..)
                | Fused(_)
                | Stored
                | Choice
                | EitherSign
                | Nonlocal(_)
                | Exception
                | Flags
                | Stencil
                | Relative
                | Ellipsis
        )
    }
}

impl Container {
    /// Its name in messages, which is also the prefix of its methods in the prelude.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::List | Self::TypedList => "list",
            Self::Set => "set",
            Self::Dict => "dict",
        }
    }
}

impl ArrayType {
    pub fn new(element: Element, ndim: usize, layout: Layout) -> Self {
        let layout =
            if ndim == 0 || (ndim == 1 && layout == Layout::F) { Layout::C } else { layout };
        Self { element, ndim, layout, writable: true, exporter: Exporter::NumPy }
    }

    pub fn is_buffer(&self) -> bool {
        self.exporter != Exporter::NumPy
    }
}

impl CharsType {
    /// The bytes that each code point takes.
    pub fn width(self) -> usize {
        if self.is_bytes { 1 } else { 4 }
    }

    pub(crate) fn text_type(self) -> Type {
        if self.is_bytes { Type::Bytes } else { Type::Str }
    }
}

impl Element {
    pub fn dtype(&self) -> Option<DType> {
        if let Self::Number(dtype) = self { Some(*dtype) } else { None }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Number(dtype) => dtype.bytes(),
            Self::Record(record) => record.bytes,
            Self::Time(_) => size_of::<i64>(),
            Self::Chars(chars) => chars.length * chars.width(),
        }
    }

    /// The dtype as a type. [`Type::of_values`] gives that of one element on its own.
    pub fn ty(&self) -> Type {
        match self {
            Self::Number(dtype) => Type::Number(*dtype),
            Self::Record(record) => Type::Record(record.clone(), true),
            Self::Time(time) => Type::Time(*time),
            Self::Chars(chars) => Type::Chars(*chars),
        }
    }
}

impl Type {
    pub const BOOL: Self = Self::Number(DType::Bool);
    pub const INT: Self = Self::Number(DType::Int64);
    pub const UINT: Self = Self::Number(DType::UInt64);
    pub const FLOAT: Self = Self::Number(DType::Float64);

    /// What to do about a container whose item type is unknown.
    pub(crate) const HINT: &str = "put an item in it, or say its type, as in `[0.0][:0]`, \
        `List.empty_list(float64)` or `Dict.empty(int64, float64)`";

    /// Whether some container in it has an unknown item type.
    pub(crate) fn is_open(&self) -> bool {
        self.contains(&|inner| matches!(inner, Self::Unknown(_)))
    }

    pub fn tuple(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Tuple(None, items.into_iter().collect())
    }

    /// Whether it stands for a `np.random.Generator`.
    pub fn is_generator(&self) -> bool {
        matches!(self, Self::Tuple(Some(class), _) if class.role == TupleRole::Generator)
    }

    /// Whether it stands for a global list, which is held as a tuple.
    pub(crate) fn is_frozen_list(&self) -> bool {
        matches!(self, Self::Tuple(Some(class), _) if class.role == TupleRole::FrozenList)
    }

    pub(crate) fn either_sign() -> Self {
        Self::Internal(Internal::EitherSign, [Self::UINT, Self::BOOL].into())
    }

    pub fn is_either_sign(&self) -> bool {
        matches!(self, Self::Internal(Internal::EitherSign, _))
    }

    pub(crate) fn is_number(&self) -> bool {
        self.dtype().is_some() || self.is_either_sign()
    }

    /// The type itself, or `int64` for a member of an `IntEnum`.
    pub fn without_enum(&self) -> &Self {
        if let Self::IntEnum(_) = self { &Self::INT } else { self }
    }

    /// Whether it is a string or bytes.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Str | Self::Bytes)
    }

    /// What bytes are where an array is wanted.
    pub fn byte_array() -> Self {
        let array = ArrayType::new(Element::Number(DType::UInt8), 1, Layout::C);
        Self::Array(ArrayType { writable: false, ..array })
    }

    /// The type of the values that this stands for, if it is a dtype.
    pub fn of_values(self) -> Self {
        if let Self::Chars(chars) = self { chars.text_type() } else { self }
    }

    pub fn as_element(&self) -> Option<Element> {
        match self.without_enum() {
            _ if self.is_either_sign() => Some(Element::Number(DType::Int64)),
            Self::Number(dtype) => Some(Element::Number(*dtype)),
            Self::Record(record, _) => Some(Element::Record(record.clone())),
            Self::Time(time) => Some(Element::Time(*time)),
            Self::Chars(chars) => Some(Element::Chars(*chars)),
            _ => None,
        }
    }

    /// The values that lie end to end in this one.
    pub fn members(&self) -> &[Self] {
        match self {
            Self::Tuple(_, members)
            | Self::Slice(members)
            | Self::Text(_, members)
            | Self::Internal(_, members) => members,
            Self::Struct(inner) if inner.kind == StructKind::Inline => inner.types(),
            _ => &[],
        }
    }

    /// The static values, closures and generators that this may be. Types are left out, since code
    /// depends on which it is.
    pub fn alternatives(&self) -> &[Self] {
        match self {
            Self::Internal(Internal::Choice, members) => &members[1..],
            Self::Static(
                Static::Function(_) | Static::Foreign(_) | Static::Library(_) | Static::Opaque(_),
            )
            | Self::Generator(..)
            | Self::Internal(Internal::Closure(_), _) => std::slice::from_ref(self),
            _ => &[],
        }
    }

    /// Whether Python has no value for it, or for something in it.
    pub(crate) fn is_internal(&self) -> bool {
        let has_value = |kind: &Internal| {
            matches!(kind, Internal::Choice | Internal::EitherSign | Internal::Exception)
        };
        self.contains(&|ty| match ty {
            Self::Internal(Internal::View(_), _) => false,
            Self::Internal(kind, _) => !has_value(kind),
            _ => matches!(ty, Self::Generator(..)),
        })
    }

    pub fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        self.each_part(&mut |part| parts.push(part));
        parts
    }

    pub fn scalars(&self) -> Vec<Scalar> {
        let mut scalars = Vec::new();
        self.each_part(&mut |part| scalars.push(part.scalar));
        scalars
    }

    pub(crate) fn word_count(&self) -> usize {
        let mut count = 0;
        self.each_part(&mut |_| count += 1);
        count
    }

    pub(crate) fn has_owners(&self) -> bool {
        let mut found = false;
        self.each_part(&mut |part| found |= part.is_owner);
        found
    }

    fn each_part(&self, visit: &mut impl FnMut(Part)) {
        if let Self::Str
        | Self::Bytes
        | Self::Array(_)
        | Self::Record(..)
        | Self::Container(..)
        | Self::Cells(_) = self
        {
            visit(Part { scalar: Scalar::Ptr, is_owner: true });
        }
        let mut plain =
            |scalar, count| (0..count).for_each(|_| visit(Part { scalar, is_owner: false }));
        match self {
            Self::Number(dtype) => plain(dtype.part(), dtype.part_count()),
            Self::IntEnum(_) | Self::Time(_) | Self::Cells(_) => plain(Scalar::I64, 1),
            Self::Str | Self::Bytes => {
                plain(Scalar::Ptr, 1);
                plain(Scalar::I64, 2);
            }
            Self::Range => plain(Scalar::I64, 3),
            Self::Generator(..) => visit(Part { scalar: Scalar::Ptr, is_owner: true }),
            Self::Array(array) => {
                plain(Scalar::Ptr, 1);
                plain(Scalar::I64, 2 * array.ndim);
            }
            Self::Record(..) | Self::Function(_) => plain(Scalar::Ptr, 1),
            Self::Struct(inner) if inner.kind != StructKind::Inline => {
                visit(Part { scalar: Scalar::Ptr, is_owner: true })
            }
            Self::Optional(inner) => {
                plain(Scalar::Bool, 1);
                inner.each_part(visit);
            }
            _ => self.members().iter().for_each(|member| member.each_part(visit)),
        }
    }

    /// A bit for each word that is an owner. `None` if one lies beyond the 64th.
    pub(crate) fn owner_mask(&self) -> Option<u64> {
        let mut owners = (0..).zip(self.parts()).filter(|(_, part)| part.is_owner);
        owners.try_fold(0, |mask, (word, _)| Some(mask | 1u64.checked_shl(word)?))
    }

    pub(crate) fn dtype(&self) -> Option<DType> {
        if let Self::Number(dtype) = self.without_enum() { Some(*dtype) } else { None }
    }

    /// What a container's block holds, in order. With every word zero, it is empty.
    pub fn fields(&self) -> Vec<(&'static str, Self)> {
        let Self::Container(container, parameters) = self else { return Vec::new() };
        let cells = |item: Self| Self::Cells(Arc::new(item));
        match container {
            Container::List | Container::TypedList => {
                vec![("_size", Self::INT), ("_items", cells(parameters[0].clone()))]
            }
            Container::Set | Container::Dict => {
                let value = parameters.get(1).cloned().unwrap_or(Self::None);
                let entry = Self::tuple([Self::INT, parameters[0].clone(), value]);
                let counts = [("_size", Self::INT), ("_used", Self::INT)];
                [counts, [("_slots", cells(Self::INT)), ("_entries", cells(entry))]].concat()
            }
        }
    }

    /// Whether `test` holds for this type or for one inside it.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.inner().iter().any(|inner| inner.contains(test))
    }

    /// The types directly inside this one.
    pub fn inner(&self) -> &[Self] {
        match self {
            Self::Optional(inner) | Self::Cells(inner) => std::slice::from_ref(inner),
            Self::Container(_, types) | Self::Generator(_, types) => types,
            Self::Struct(inner) if inner.class.is_none() => inner.types(),
            _ => self.members(),
        }
    }
}

fn list(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}

/// As users write it, where they can.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Number(dtype) => write!(f, "{dtype}"),
            Self::IntEnum(class) => f.write_str(&class.name),
            Self::Time(time) => time.fmt(f),
            Self::Str | Self::Text(..) => f.write_str("str"),
            Self::Bytes => f.write_str("bytes"),
            Self::Chars(chars) => {
                write!(f, "{}{}", if chars.is_bytes { "S" } else { "U" }, chars.length)
            }
            Self::Internal(Internal::Stored, members) => members[0].fmt(f),
            Self::Array(array) => {
                let mut axes = vec![":"; array.ndim];
                match (array.layout, &mut axes[..]) {
                    (Layout::C, [.., axis]) | (Layout::F, [axis, ..]) => *axis = "::1",
                    (_, []) => axes.push("()"),
                    _ => {}
                }
                let access = if array.writable { "" } else { "read-only " };
                write!(f, "{access}{}[{}]", array.element.ty(), axes.join(", "))
            }
            Self::Record(record, writable) => {
                let access = if *writable { "" } else { "read-only " };
                let names: Vec<_> = record.fields.iter().map(|field| &*field.name).collect();
                write!(f, "{access}record({})", names.join(", "))
            }
            Self::Tuple(_, items) if self.is_frozen_list() => {
                write!(f, "global list [{}]", list(items))
            }
            Self::Tuple(None, items) if items.len() == 1 => write!(f, "({},)", items[0]),
            Self::Tuple(class, items) => {
                write!(f, "{}({})", class.as_ref().map_or("", |class| &class.name), list(items))
            }
            Self::Optional(inner) => write!(f, "{inner} or None"),
            Self::Container(container, parameters) => {
                let name = match container {
                    Container::List => "list",
                    Container::TypedList => "typed.List",
                    Container::Set => "set",
                    Container::Dict => "dict",
                };
                write!(f, "{name}[{}]", list(parameters))
            }
            Self::Cells(item) => write!(f, "cells[{item}]"),
            Self::Struct(inner) => f.write_str(&inner.name),
            Self::Range | Self::Internal(Internal::ParallelRange, _) => f.write_str("range"),
            Self::Function(it) => {
                write!(f, "FunctionType[{}({})]", it.result, list(&it.parameters))
            }
            Self::Slice(_) => f.write_str("slice"),
            Self::Static(Static::Library(name)) => {
                f.write_str(name.trim_start_matches("builtins."))
            }
            Self::Static(Static::Type(ty)) => write!(f, "the type {ty}"),
            Self::Static(Static::TupleClass(class)) => write!(f, "the class {}", class.name),
            Self::Static(Static::Exception(_)) => f.write_str("an exception class"),
            Self::Static(Static::Opaque(_)) => f.write_str("a Python object"),
            Self::Static(_) | Self::Internal(Internal::Closure(..), _) => f.write_str("a function"),
            Self::Internal(Internal::Fused(formula), _) => {
                Self::Array(formula.array.clone()).fmt(f)
            }
            Self::Internal(Internal::Choice, members) => members[1].fmt(f),
            Self::Internal(Internal::Relative, members) => members[0].fmt(f),
            Self::Internal(Internal::Stencil, _) => f.write_str("a stencil"),
            Self::Internal(Internal::EitherSign, _) => f.write_str("int64 or uint64"),
            Self::Generator(..) | Self::Internal(Internal::Unstarted(_), _) => {
                f.write_str("a generator")
            }
            Self::Internal(Internal::View(method), dict) => write!(f, "{}.{method}()", dict[0]),
            Self::Internal(Internal::Flags, _) => f.write_str("an array's flags"),
            Self::Internal(Internal::Ellipsis, _) => f.write_str("..."),
            Self::Internal(..) => f.write_str("an iterator"),
            Self::Unknown(_) => f.write_str("?"),
        }
    }
}
