//! The classes of Python's own that Cython knows.

macro_rules! builtins {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Builtin {
            $($variant,)*
            /// One of [`EXCEPTIONS`].
            Exception(&'static str),
        }

        impl Builtin {
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    "EnvironmentError" | "IOError" => Some(Self::Exception("OSError")),
                    _ => {
                        let mut exceptions = EXCEPTIONS.iter().flat_map(|(_, heirs)| *heirs);
                        exceptions.find(|it| **it == name).map(|it| Self::Exception(it))
                    }
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Exception(name) => name,
                }
            }
        }
    };
}

builtins! {
    Bool "bool", ByteArray "bytearray", Bytes "bytes", Complex "complex", Dict "dict",
    Float "float", FrozenSet "frozenset", Int "int", List "list", MemoryView "memoryview",
    Range "range", Set "set", Slice "slice", Str "str", Tuple "tuple", Type "type",
}

impl Builtin {
    /// The class that an exception derives from.
    pub fn base(self) -> Option<Self> {
        let Self::Exception(name) = self else { return None };
        Self::named(EXCEPTIONS.iter().find(|(_, heirs)| heirs.contains(&name))?.0)
    }
}

/// Each class, with the exceptions that derive from it.
#[rustfmt::skip]
const EXCEPTIONS: &[(&str, &[&str])] = &[
    ("object", &["BaseException"]),
    ("ArithmeticError", &["FloatingPointError", "OverflowError", "ZeroDivisionError"]),
    ("BaseExceptionGroup", &["ExceptionGroup"]),
    ("BaseException", &[
        "BaseExceptionGroup", "Exception", "GeneratorExit", "KeyboardInterrupt", "SystemExit",
    ]),
    ("ConnectionError", &[
        "BrokenPipeError", "ConnectionAbortedError", "ConnectionRefusedError",
        "ConnectionResetError",
    ]),
    ("Exception", &[
        "ArithmeticError", "AssertionError", "AttributeError", "BufferError", "EOFError",
        "ImportError", "LookupError", "MemoryError", "NameError", "OSError", "ReferenceError",
        "RuntimeError", "StopAsyncIteration", "StopIteration", "SyntaxError", "SystemError",
        "TypeError", "ValueError", "Warning",
    ]),
    ("ImportError", &["ModuleNotFoundError"]),
    ("IndentationError", &["TabError"]),
    ("LookupError", &["IndexError", "KeyError"]),
    ("NameError", &["UnboundLocalError"]),
    ("OSError", &[
        "BlockingIOError", "ChildProcessError", "ConnectionError", "FileExistsError",
        "FileNotFoundError", "InterruptedError", "IsADirectoryError", "NotADirectoryError",
        "PermissionError", "ProcessLookupError", "TimeoutError",
    ]),
    ("RuntimeError", &["NotImplementedError", "RecursionError"]),
    ("SyntaxError", &["IndentationError"]),
    ("UnicodeError", &["UnicodeDecodeError", "UnicodeEncodeError", "UnicodeTranslateError"]),
    ("ValueError", &["UnicodeError"]),
    ("Warning", &[
        "BytesWarning", "DeprecationWarning", "EncodingWarning",
        "FutureWarning", "ImportWarning",
        "PendingDeprecationWarning", "ResourceWarning", "RuntimeWarning", "SyntaxWarning",
        "UnicodeWarning", "UserWarning",
    ]),
];
