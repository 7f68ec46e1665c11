//! What the compiler asks of the interpreter, and what it hands back.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::{FunctionId, LineTable, MAX_FAILURE_VALUES, Module, Scalar, SiteId, Sources};

use super::types::FunctionType;
use super::types::{Static, Type};

/// The host's name for a Python object. One object has one handle, and stays alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub u64);

/// A Python value, frozen. A word that is an address must stay valid as long as the code does.
#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    pub ty: Type,
    pub words: Vec<u64>,
    /// Whether it is a plain Python number, which is typed as a literal would be.
    pub is_literal: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub boundscheck: bool,
    /// Whether a negative index counts from the end. Only the prelude turns this off.
    pub wraparound: bool,
    /// Whether dividing scalars by zero raises, as in Python's error model. `None` follows the
    /// caller.
    pub checks_division: Option<bool>,
    /// Whether accuracy may be traded for speed. `None` follows the caller.
    pub fastmath: Option<bool>,
    pub parallel: bool,
    /// A ufunc: a function of scalars that is applied to each element of arrays.
    pub elementwise: bool,
    /// If it is the kernel of a stencil, a tuple of `neighborhood`, `cval` and `standard_indexing`.
    pub stencil: Option<Constant>,
    /// Part of the prelude. Its errors point at the user's call, and it may use intrinsics.
    pub is_library: bool,
    /// Variables whose type is given.
    pub locals: Vec<(String, Type)>,
    /// Parameters for whose values it is compiled.
    pub literals: Vec<(String, Constant)>,
    /// Whether it comes from an overload with `prefer_literal`.
    pub prefers_literals: bool,
    /// Those that a ufunc with no signatures has been given by `add`. A call with the very types of
    /// one takes its result's.
    pub added_signatures: Vec<Signature>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub parameters: Vec<Type>,
    pub result: Option<Type>,
}

impl Signature {
    /// The same for a call with these arguments. A C function has a signature of its own, so it keeps
    /// its type where a `FunctionType` is declared.
    pub fn taking(&self, arguments: &[Type]) -> Self {
        let parameter = |(own, given): (&Type, &Type)| match (own, given) {
            (Type::Function(_), Type::Static(Static::Foreign(_))) => given.clone(),
            _ => own.clone(),
        };
        let parameters = self.parameters.iter().zip(arguments).map(parameter).collect();
        Self { parameters, result: self.result.clone() }
    }
}

/// A function as it was decorated.
#[derive(Clone, Debug)]
pub struct Definition {
    pub file: String,
    /// The whole file, with no byte-order mark and `\n` for every line ending.
    pub text: Arc<str>,
    /// Where in `text` its first decorator, its `def` or its `lambda` starts.
    pub offset: usize,
    /// Whether its `assert` statements run. `python -O` drops them.
    pub has_asserts: bool,
    /// The parameters that have defaults. A default that cannot be typed is an opaque object.
    pub defaults: Vec<(String, Constant)>,
    /// If there are any, a call from compiled code must fit one of them.
    pub signatures: Vec<Signature>,
    pub options: Options,
}

/// A `with objmode(...)` statement.
pub struct InterpretedBlock {
    pub text: String,
    /// What stands before the text on its first line.
    pub indent: String,
    pub line: usize,
    pub inputs: Vec<BlockInput>,
    pub outputs: Vec<(Rc<str>, Type)>,
}

/// A variable that an [`InterpretedBlock`] may read.
pub struct BlockInput {
    pub name: Rc<str>,
    pub ty: Type,
    /// If so, it is passed as a tuple of its value, or as `None`.
    pub may_be_unbound: bool,
}

/// Why the host cannot answer, in words for the user.
pub type Answer<T> = Result<T, String>;

pub trait Host {
    fn definition(&mut self, function: Handle) -> Answer<Definition>;

    /// The lines that the text of a definition stands for, if it has been decompiled.
    fn line_table(&mut self, _function: Handle) -> Option<LineTable> {
        None
    }

    /// The values of a function's globals, as its variant for these arguments sees them. `caller`
    /// is the answer that was given for the function that calls it.
    fn globals(
        &mut self,
        function: Handle,
        arguments: &[Type],
        caller: Option<Handle>,
    ) -> Answer<Handle>;

    /// Says that compilation succeeded, so each variant keeps the globals that it was given.
    fn keep_globals(&mut self) -> Answer<()>;

    /// What a name means in a function that does not bind it: a closure's variable, a global or a
    /// builtin. `None` if it is not defined.
    fn global(&mut self, globals: Handle, name: &str) -> Answer<Option<Constant>>;

    /// An attribute of a module, of an enum, of a dtype and so on, as a function with these globals
    /// sees it. `None` if it has no such thing.
    fn attribute(
        &mut self,
        globals: Handle,
        owner: &Static,
        name: &str,
    ) -> Answer<Option<Constant>>;

    /// Calls a pure library function, such as `numpy.finfo`, while compiling.
    fn evaluate(&mut self, function: &str, arguments: &[Constant]) -> Answer<Constant>;

    /// The function that stands for a library name or an opaque function, given these arguments:
    /// the user's `overload`, or else the prelude's. A method is a library name such as
    /// `ndarray.sum` or `list.append`. `values` has those of the arguments that have literal types.
    ///
    /// The host passes over the first `skipped` candidates. Each overload gives one for plain types
    /// and one for literal types.
    fn implementation(
        &mut self,
        callee: &Static,
        positional: &[Type],
        keywords: &[(String, Type)],
        values: &[Option<Constant>],
        skipped: usize,
    ) -> Answer<Option<Handle>>;

    /// Says that a function cannot be compiled without the values of these parameters.
    fn require_literals(&mut self, _function: Handle, _names: &[String]) -> Answer<()> {
        Ok(())
    }

    /// Like [`Host::callback`], for a block of a function with these globals. It takes the inputs,
    /// and gives a tuple of the outputs.
    fn interpreted_block(&mut self, _globals: Handle, _block: &InterpretedBlock) -> Answer<usize> {
        Err("objmode needs the interpreter".into())
    }

    /// What a name such as `__size` means in a function, which may be written inside a class.
    fn mangled(&mut self, _function: Handle, name: &str) -> Answer<String> {
        Ok(name.into())
    }

    /// What to call an object in a message, as in "the function 'helper'".
    fn describe(&mut self, object: Handle) -> String;

    /// Whether one exception class is another, or derives from it. Both are library names, as in
    /// `builtins.IndexError`, or exception classes.
    fn is_subclass(&mut self, class: &Static, base: &Static) -> bool;

    /// The word of a function as a value of this type. It is the address of a record for
    /// [`hotloop_ir::Routine::CallPython`], which takes the caller's context before the arguments.
    fn function_value(&mut self, _function: Handle, _ty: &Arc<FunctionType>) -> Answer<usize> {
        Err("a function value needs the interpreter".into())
    }

    /// The address of a C function that an extension module exports to Cython.
    fn exported(&mut self, module: &str, name: &str) -> Answer<usize>;

    /// The address of a record for [`hotloop_ir::Routine::CallPython`]. `function` is a library
    /// name, such as `builtins.print` or `builtins.str.upper`. Its last arguments have the names
    /// `keywords`.
    fn callback(
        &mut self,
        function: &str,
        arguments: &[Type],
        keywords: &[String],
        result: &Type,
    ) -> Answer<usize>;
}

/// The exception of a `raise` statement: `class(*arguments)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Raise {
    /// An exception class, or its library name.
    pub class: Static,
    /// A tuple.
    pub arguments: Type,
    /// If so, the failure's first value is a block of one cell with the arguments' words, which
    /// whoever reports it must release. If not, the failure's values are those words.
    pub is_in_block: bool,
}

impl Raise {
    pub(crate) fn new(class: Static, arguments: Type) -> Self {
        let words = arguments.scalars();
        let is_in_block = words.len() > MAX_FAILURE_VALUES || words.contains(&Scalar::Ptr);
        Self { class, arguments, is_in_block }
    }
}

/// A function for one list of argument types, with all that it calls.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub module: Module,
    pub sources: Sources,
    /// Takes the parts of each argument, which it borrows. Returns the parts of the result, with
    /// one reference to each owner.
    pub function: FunctionId,
    pub result: Type,
    pub resumers: Vec<Resumer>,
    pub raises: HashMap<SiteId, Raise>,
    /// Whether some statement may change a Python list, which must then be copied back.
    pub changes_lists: bool,
    /// Whether it may free memory of a container among its arguments, by resizing it or by
    /// replacing an item.
    pub frees_in_containers: bool,
    /// The same for the fields of shared structs alone.
    pub frees_in_structs: bool,
    /// Whether it may read or assign a shared struct's field that has owners.
    pub uses_owning_fields: bool,
    pub foreign_calls: ForeignCalls,
}

/// The code by which the interpreter gets the next item of a generator that it has been given.
#[derive(Clone, Debug)]
pub struct Resumer {
    /// The type of its one argument.
    pub frame: Type,
    pub function: FunctionId,
    /// An optional, which is empty once the generator has ended.
    pub result: Type,
}

/// The kinds of C function that some code may call, apart from those of BLAS and LAPACK.
#[derive(Clone, Copy, Debug, Default)]
pub struct ForeignCalls {
    pub plain: bool,
    pub generator: bool,
    pub python: bool,
}
