//! What a built module holds in place of initialisation code: rows that shared code reads.
//!
//! Rows refer to each other by position.

use serde::{Deserialize, Serialize};

pub use crate::directives::{Collection, StringType};
use crate::directives::{Directives, Encoding};
pub use crate::model::cpp::pickling_property;
use crate::model::types::view::Form;
use crate::model::types::{Float, Integer, Layout};
pub use crate::unit::signatures::Spelling;
pub use hotloop_syntax::ast::ParameterKind;

/// The symbol of a word that holds the lowest address that the main thread's stack may reach.
pub const MAIN_STACK_LIMIT: &str = "hotloop_cython_main_stack_limit";

/// The runtime's `u32` that says which tools are listening, and its bits.
pub mod observers {
    pub const SYMBOL: &str = "hotloop_cython_observers";
    pub const PROFILER: u32 = 1;
    pub const TRACER: u32 = 2;
    /// In place of a line's site: the start of a function's body.
    pub const START: u32 = u32::MAX;

    // What becomes of a function's result if a tool raises an exception when it returns.
    /// It is an object, which the tool is given. That is released, and the function fails.
    pub const GIVES_OBJECT: u32 = 0;
    /// The function fails.
    pub const MAY_RAISE: u32 = 1;
    /// It stands, and the exception is printed.
    pub const NEVER_RAISES: u32 = 2;
}

/// The function of a shim that takes the symbol of a `public` name, and gives the address of the
/// variable or of a word for the function or the class.
pub const PUBLIC_SYMBOLS: &str = "hotloop_shim_public";

/// The header of a module's state: the block of memory that its machine code reaches by name.
pub mod state {
    pub const SYMBOL: &str = "hotloop_cython_state";

    /// The runtime's record of the module, which routines take.
    pub const INSTANCE: u32 = 0;
    /// The module's dictionary.
    pub const GLOBALS: u32 = 8;
    /// The dictionary of `builtins`.
    pub const BUILTINS: u32 = 16;
    pub const HEADER_SIZE: u32 = 24;
    /// The state starts at a multiple of this.
    pub const ALIGNMENT: u32 = 16;
}

/// The start of the memory in which a generator keeps its variables.
pub mod generator_frame {
    /// An `i64`: zero at first, then the number of the yield that it waits at, and in the end
    /// [`FINISHED`].
    pub const STATE: u32 = 0;
    /// What the yield gives, borrowed, or null if it must raise the exception that is set. At
    /// first it is the address of the arguments, which take a word each.
    pub const SENT: u32 = 8;
    /// Owning slots for what `yield` and `yield from` hand to the runtime.
    pub const ITEM: u32 = 16;
    pub const ITERABLE: u32 = 24;
    /// The first of the function's own owning slots.
    pub const SLOTS: u32 = 32;
    pub const ALIGNMENT: u32 = 16;
    pub const FINISHED: i64 = -1;
}

/// A few bytes of code that jump to a function that C can call. They also hold the address of one
/// that does the same with our own convention.
pub mod trampoline {
    /// The first word: a jump through the second, written as no compiler would.
    pub const START: u64 = u64::from_le_bytes(if cfg!(target_arch = "aarch64") {
        // `ldr x17, . + 8` and `br x17`
        [0x51, 0, 0, 0x58, 0x20, 0x02, 0x1F, 0xD6]
    } else {
        // `jmp *2(%rip)`, and two bytes that are no instruction
        [0xFF, 0x25, 2, 0, 0, 0, 0x06, 0x27]
    });
    /// The offset of our own function's address.
    pub const OWN: u32 = 16;

    pub fn words(for_c: usize, own: usize) -> [u64; 4] {
        [START, for_c as u64, own as u64, 0]
    }
}

macro_rules! rows {
    ($($item:item)*) => {
        $(#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)] $item)*
    };
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tables {
    pub state_size: u32,
    /// Words of the state, by offset, that the loader fills.
    pub slots: Vec<(u32, Slot)>,
    pub shapes: Vec<Shape>,
    pub callables: Vec<Callable>,
    /// Their symbols.
    pub thunks: Vec<String>,
    pub classes: Vec<Class>,
    pub enums: Vec<Enum>,
    pub accessors: Vec<Accessor>,
    pub exports: Vec<Export>,
    pub spellings: Vec<Spelling>,
    /// The symbols of the `public` functions and classes, with what the shim's word for each holds.
    pub publics: Vec<(String, Address)>,
    pub c_strings: CStrings,
    /// The modules to import before any slot is filled, in order.
    pub imports: Vec<String>,
    /// Whether the code may rely on the structs and the functions of NumPy 2.
    pub cimports_numpy: bool,
    /// Whether the module has the directive `linetrace`.
    pub traces_lines: bool,
    /// One for each site of the IR.
    pub sites: Vec<Site>,
    /// The texts that sites refer to.
    pub strings: Vec<String>,
}

/// How `char *` converts, by the directives `c_string_type` and `c_string_encoding`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CStrings {
    pub class: StringType,
    /// The codec that decodes one to a `str`.
    pub codec: String,
    /// Whether a `str` converts to one, which it does only with ASCII and UTF-8.
    pub takes_str: bool,
}

impl Default for CStrings {
    fn default() -> Self {
        Self::of(&Directives::default())
    }
}

impl CStrings {
    pub(crate) fn of(directives: &Directives) -> Self {
        let encoding = directives.c_string_encoding;
        Self {
            class: directives.c_string_type,
            codec: encoding.codec().unwrap_or("utf8").into(),
            takes_str: matches!(encoding, Encoding::Ascii | Encoding::Utf8),
        }
    }
}

rows! {
    /// What a word of the state holds. Objects in slots live as long as the process.
    pub enum Slot {
        /// A C++ global starts there, which the function of this name constructs.
        Constructed(String),
        Constant(Constant),
        /// An attribute of `builtins`, read when the module is loaded.
        Builtin(String),
        /// An attribute of `hotloop._cython.support`.
        Support(String),
        /// The type object of a row of [`Tables::classes`].
        Class(u32),
        /// The function of an interpreted closure, once the interpreted code has defined it.
        Closure(u32),
        /// The function object, without a stub, of a row of [`Tables::callables`].
        Function(u32),
        /// The address of a row of [`Tables::shapes`].
        Shape(u32),
        /// A C global that holds an object, and owns a reference to it. It starts as `None`.
        Object,
        /// The address of another module's function or variable. `signature` is compared with
        /// its [`Export`]'s. A module that Cython built may supply it if it has a row of
        /// [`Tables::spellings`].
        Import { module: String, name: String, signature: String, spelling: Option<u32> },
        /// The address of a [`trampoline`] for the functions of these symbols. One that C cannot
        /// call is shared only with modules of ours.
        Trampoline { for_c: Option<String>, own: String },
        /// The address of a `public` variable. Its bytes start at `offset` in the state, and move to
        /// the shim if there is one.
        PublicVariable { symbol: String, offset: u32, size: u32 },
        /// The value of a `const` variable that Cython's binaries import.
        Bits(u64),
        /// An entry of a class's virtual table.
        Method { class: u32, index: u32 },
    }

    /// A Python object. Floats are their bits.
    pub enum Constant {
        None,
        Ellipsis,
        Bool(bool),
        Int(i64),
        /// Text that `int(text, 0)` reads.
        BigInt(String),
        Float(u64),
        Complex(u64, u64),
        /// Interned.
        Str(String),
        CodePoints(Vec<u32>),
        Bytes(Vec<u8>),
        Tuple(Vec<Constant>),
    }

    /// A C type, as far as converting it to and from objects needs to know.
    pub enum Shape {
        /// Converts to `None`.
        Void,
        Int(Integer),
/// A `bint` of this many bytes, which is not the size of an `int`.
Truth(u8),
Int128 { is_signed: bool },
Float(Float),
        Complex(Float),
        /// With its row of [`Tables::enums`], if Python sees it.
        Enum(Integer, Option<u32>),
        /// `char *`.
        String,
        Array(Box<Shape>, u32),
        Record(Record),
        View(View),
        Object(Instance),
        /// A pointer within a buffer's element. It does not convert.
        Opaque,
    }

    /// What an object must be an instance of.
    pub enum Instance {
        Any,
        Builtin(String),
        Class(u32),
    }

    pub struct Record {
        pub name: String,
        pub kind: RecordKind,
        pub size: u32,
        pub fields: Vec<(String, u32, Shape)>,
    }

    pub enum RecordKind {
        Struct,
        Union,
        Tuple,
    }

    pub struct View {
        pub element: Box<Shape>,
        pub ndim: u8,
        pub layout: Layout,
        pub is_const: bool,
        pub is_cast: bool,
/// How messages name its elements.
pub typedef: Option<String>,
pub is_written_const: bool,
        pub form: Form,
    }

    /// A function that Python calls, or a run of statements that the module's top level does.
    pub struct Callable {
        pub name: String,
        pub parameters: Vec<Parameter>,
        /// More than one if it is fused.
        pub variants: Vec<Variant>,
        /// One for each fused type.
        pub dispatch: Vec<Dispatch>,
        /// `cdef` or `cpdef`.
        pub is_c: bool,
        /// Its first parameter is an instance of a `cdef class`, or a closure's environment.
        pub is_method: bool,
        /// The site of its definition, for tracebacks.
        pub site: u32,
    }

    /// The parameter whose argument chooses the member of a fused type.
    pub struct Dispatch {
        pub position: u32,
        /// For each variant, how many members are offered a Python number before its own.
        pub turns: Vec<u32>,
    }

    pub struct Parameter {
        pub name: String,
        pub kind: ParameterKind,
        pub accepts_none: bool,
/// Its type comes from an annotation.
pub is_annotated: bool,
        /// It may be left out though the function object has no default: the code supplies it.
        pub is_optional: bool,
    }

    /// The machine code of a callable, run by `int thunk(char *frame, void *function)`. The frame
    /// holds a `u32` mode, the arguments and room for the result, each in whole words. Unless the
    /// thunk returns zero, an exception may be set.
    pub struct Variant {
        /// The types that it is specialised for, as written, with `|` between them.
        pub key: String,
        /// A position in [`Tables::thunks`].
        pub thunk: u32,
        pub function: Address,
        pub arguments: Vec<Location>,
        /// For each parameter that is an `ndarray[...]`, its position and the buffer's shape.
        pub buffers: Vec<(u32, u32)>,
        pub result: Location,
        pub frame_size: u32,
    }

    /// A C value in a frame, an object or the state.
    pub struct Location {
        pub offset: u32,
        pub shape: u32,
    }

    pub struct Class {
        pub name: String,
        pub source: ClassSource,
        /// A digest of its fields and methods, which must agree between modules.
        pub layout: u64,
        /// Of its instances.
        pub size: u32,
        /// The length of its virtual table.
        pub slots: u32,
        /// Whether C can call all its methods, so that it can be shared with Cython's binaries.
        pub suits_c: bool,
    }

    pub enum ClassSource {
        Defined(ClassDefinition),
        /// In this module, which hotloop or Cython has built.
        Imported(String),
        /// In this module, which is written in C.
        Extern(String),
    }

    pub struct ClassDefinition {
        pub base: Instance,
        pub size: u32,
        /// Its own, without those of its bases.
        pub fields: Vec<Field>,
        /// Those of a base in another module, which Cython may have built.
        pub imported_fields: Vec<Field>,
        pub vtable_offset: Option<u32>,
        /// Each slot, or `None` for the base's.
        pub vtable: Vec<Option<Address>>,
        /// The callables of the `cdef` methods that the interpreted code calls.
        pub private_methods: Vec<u32>,
        pub is_final: bool,
        /// It is not in the module's dictionary.
        pub is_internal: bool,
        pub no_gc: bool,
        pub has_version_tag: bool,
        pub no_gc_clear: bool,
        pub total_ordering: bool,
        pub auto_pickle: Option<bool>,
        pub c_api_binop_methods: bool,
        pub collection: Option<Collection>,
    }

    pub struct Field {
        pub name: String,
        /// It differs for a private name such as `__x`.
        pub python_name: String,
        pub doc: Option<String>,
        pub offset: u32,
        /// `None` if it does not convert.
        pub shape: Option<u32>,
        pub access: Access,
        /// The symbols of its constructor and its destructor, if it is a C++ class.
        pub lifetime: Option<[String; 2]>,
    }

    /// What Python may do with a field.
    pub enum Access {
        Private,
        Readonly,
        Public,
    }

    /// A `cpdef enum`.
    pub struct Enum {
        /// Empty if it has none.
        pub name: String,
        /// The module that defines it, if that is another.
        pub module: Option<String>,
        pub members: Vec<(String, i64)>,
        /// An `enum class` has no values but its members.
        pub is_scoped: bool,
        pub doc: Option<String>,
    }

    /// How the interpreted code reaches something that is C's.
    pub enum Accessor {
        Call(u32),
        Get(Address, u32),
        Set(Address, u32),
        /// To this shape and back.
        Convert(u32),
    }

    /// Where a variable lies, or a function starts.
    pub enum Address {
        /// At this offset in the state.
        State(u32),
        /// Where the word at this offset in the state points.
        Indirect(u32),
        Symbol(String),
    }

    /// A function or variable that the module's `.pxd` declares, or that is `api`.
    pub struct Export {
        pub name: String,
        pub signature: String,
        /// The name of its capsule in `__pyx_capi__`, if Cython's binaries can use it.
        pub capsule: Option<String>,
        pub address: Address,
    }

    /// A place that can raise. All but `line` are positions in [`Tables::strings`].
    pub struct Site {
        /// The name of the exception's class, or of `ErrorKind::Raised`.
        pub kind: u32,
        pub message: u32,
        pub file: u32,
        pub function: u32,
        /// Zero if it adds nothing to a traceback.
        pub line: u32,
    }
}

impl Shape {
    pub fn size(&self) -> u32 {
        match self {
            Self::Void => 0,
            Self::Int(integer) | Self::Enum(integer, _) => integer.scalar().bytes(),
            Self::Truth(bytes) => (*bytes).into(),
            Self::Int128 { .. } => 16,
            Self::Float(float) => float.bytes(),
            Self::Complex(part) => 2 * part.bytes(),
            Self::String | Self::Object(_) | Self::Opaque => 8,
            Self::Array(element, length) => element.size() * length,
            Self::Record(record) => record.size,
            Self::View(view) => view.form.size(view.ndim),
        }
    }
}

/// Set in an owning slot that points to a C++ destructor and to the address to call it with.
pub const DESTRUCTOR_BIT: usize = 2;
