//! The compiler's view of the interpreter, during one compilation.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hotloop_driver::function::{
    Answer, Constant, Definition, Handle, Host, InterpretedBlock, LineTable, Options, Static, Type,
    TypeCode,
};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyTuple};

use super::callback::{self, Callee, PythonCall};
use super::function_values;
use super::read::{Origins, Reader};
use super::source::SourceText;
use super::{helper, types};
use crate::classify::NumPy;
use crate::errors::CompileError;
use hotloop_driver::function::FunctionType;
use std::sync::Arc;

pub struct Interpreter<'py> {
    py: Python<'py>,
    /// The objects that the code refers to, which must live as long as it does.
    kept: Bound<'py, PyDict>,
    definitions: HashMap<Handle, Definition>,
    line_tables: HashMap<Handle, LineTable>,
    /// By the address of the object, so that one value is one constant however often it is named.
    constants: HashMap<usize, Constant>,
    evaluated: Vec<(String, Vec<Constant>, Constant)>,
    /// The globals that each variant was given, which it keeps if this compilation succeeds.
    variants: Bound<'py, PyDict>,
    /// The ufuncs that it calls, each with the numbers of a loop that it then has.
    loops: Vec<(Handle, Vec<Type>)>,
    /// An exception such as `KeyboardInterrupt`, which is no fault of the code being compiled.
    interruption: Option<PyErr>,
    /// `hotloop._functions.locks.COMPILING`, which is held as long as this lives.
    lock: Option<Bound<'py, PyAny>>,
}

impl Drop for Interpreter<'_> {
    fn drop(&mut self) {
        let pending = PyErr::take(self.py);
        self.lock.iter().for_each(|lock| _ = lock.call_method0("release"));
        pending.into_iter().for_each(|error| error.restore(self.py));
    }
}

impl<'py> Interpreter<'py> {
    pub fn new(kept: Bound<'py, PyDict>) -> Self {
        let lock = kept.py().import("hotloop._functions.locks").and_then(|locks| {
            locks.getattr("COMPILING").and_then(|lock| lock.call_method0("acquire").map(|_| lock))
        });
        let (lock, interruption) = match lock {
            Ok(lock) => (Some(lock), None),
            Err(error) => (None, Some(error)),
        };
        Self {
            py: kept.py(),
            variants: PyDict::new(kept.py()),
            kept,
            definitions: HashMap::new(),
            line_tables: HashMap::new(),
            constants: HashMap::new(),
            evaluated: Vec::new(),
            loops: Vec::new(),
            interruption,
            lock,
        }
    }

    pub fn handle(&self, object: &Bound<'py, PyAny>) -> PyResult<Handle> {
        types::handle(object, &self.kept)
    }

    /// The exception for a compilation that failed with `message`.
    pub fn error(&mut self, message: String) -> PyErr {
        self.interruption.take().unwrap_or_else(|| CompileError::new_err(message))
    }

    fn answer<T>(&mut self, ask: impl FnOnce(&mut Self) -> PyResult<T>) -> Answer<T> {
        if self.interruption.is_some() {
            return Err("interrupted".into());
        }
        ask(self).map_err(|error| {
            let is_ours = error.is_instance_of::<CompileError>(self.py);
            let message =
                if is_ours { error.value(self.py).to_string() } else { error.to_string() };
            if !error.is_instance_of::<PyException>(self.py) {
                self.interruption = Some(error);
            }
            message
        })
    }

    fn object(&self, handle: Handle) -> Bound<'py, PyAny> {
        types::object(self.py, handle)
    }

    fn described(&self, value: &Static) -> PyResult<Bound<'py, PyAny>> {
        types::to_python(self.py, &Type::Static(value.clone()))
    }

    fn constant(&mut self, value: &Bound<'py, PyAny>) -> PyResult<Constant> {
        if let Some(known) = self.constants.get(&value.as_ptr().addr()) {
            return Ok(known.clone());
        }
        let (frozen, is_static): (Bound<PyAny>, bool) =
            helper(self.py, "freeze")?.call1((value,))?.extract()?;
        let constant = if is_static {
            let ty = types::from_python(&frozen, &self.kept)?;
            Constant { ty, words: Vec::new(), is_literal: false }
        } else {
            let mut reader = Reader::new(self.py, NumPy::get(self.py)?);
            reader.read(frozen.as_borrowed())?;
            reader.make_texts_constant()?;
            if !reader.origins.unowned.is_empty() {
                self.handle(&frozen)?;
            }
            let is_literal = frozen.is_exact_instance_of::<PyInt>()
                || frozen.is_exact_instance_of::<PyFloat>()
                || frozen.is_exact_instance_of::<PyComplex>()
                || frozen.is_exact_instance_of::<PyBool>();
            let ty = TypeCode::decode(&reader.key).swap_remove(0);
            Constant { ty, words: reader.words.to_vec(), is_literal }
        };
        self.handle(value)?;
        self.constants.insert(value.as_ptr().addr(), constant.clone());
        Ok(constant)
    }

    /// The inverse of [`Self::constant`].
    #[allow(unsafe_code)]
    fn value(&self, constant: &Constant) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: a constant's words are a value of its type, and stay valid.
        unsafe { Origins::new(self.py, NumPy::get(self.py)?).value(&constant.ty, &constant.words) }
    }

    /// `found` is a tuple of one value, or of none.
    fn optional_constant(&mut self, found: Bound<'py, PyAny>) -> PyResult<Option<Constant>> {
        found.cast_into::<PyTuple>()?.iter().next().map(|value| self.constant(&value)).transpose()
    }

    fn load_definition(&mut self, function: Handle) -> PyResult<Definition> {
        let definition = helper(self.py, "definition_of")?.call1((self.object(function),))?;
        let source = definition.getattr("source")?;
        let shared = source.getattr("shared")?.cast_into::<SourceText>()?;
        let (file, text) = (shared.get().file.clone(), shared.get().text.clone());
        self.line_tables.extend(shared.get().lines.clone().map(|lines| (function, lines)));
        let offset = source.getattr("offset")?.extract()?;
        let has_asserts = source.getattr("has_asserts")?.is_truthy()?;
        let named = |name| -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
            definition
                .getattr(name)?
                .call_method0("items")?
                .try_iter()?
                .map(|it| it?.extract())
                .collect()
        };
        let flag = |name| definition.getattr(name)?.is_truthy();
        let stencil = Some(definition.getattr("stencil")?).filter(|stencil| !stencil.is_none());
        let stencil = stencil.map(|stencil| self.constant(&stencil)).transpose()?;
        let literals = named("literals")?.into_iter();
        let literals = literals.map(|(name, value)| Ok((name, self.constant(&value)?)));
        let literals = literals.collect::<PyResult<_>>()?;
        let locals = named("locals")?.into_iter();
        let locals = locals.map(|(name, ty)| Ok((name, types::from_python(&ty, &self.kept)?)));
        let signatures = |name| -> PyResult<Vec<_>> {
            definition
                .getattr(name)?
                .try_iter()?
                .map(|it| types::signature(&it?, &self.kept))
                .collect()
        };
        let options = Options {
            boundscheck: flag("boundscheck")?,
            wraparound: flag("wraparound")?,
            checks_division: definition.getattr("checks_division")?.extract()?,
            fastmath: definition.getattr("fastmath")?.extract()?,
            parallel: flag("parallel")?,
            elementwise: flag("elementwise")?,
            stencil,
            literals,
            prefers_literals: flag("prefers_literals")?,
            added_signatures: signatures("added_signatures")?,
            is_library: flag("is_library")?,
            locals: locals.collect::<PyResult<_>>()?,
        };
        let signatures = signatures("callee_signatures")?;
        let defaults = named("defaults")?.into_iter();
        let defaults = defaults.map(|(name, value)| Ok((name, self.constant(&value)?)));
        let defaults = defaults.collect::<PyResult<_>>()?;
        Ok(Definition { file, text, offset, has_asserts, defaults, signatures, options })
    }
}

impl Host for Interpreter<'_> {
    fn line_table(&mut self, function: Handle) -> Option<LineTable> {
        self.line_tables.get(&function).cloned()
    }

    fn definition(&mut self, function: Handle) -> Answer<Definition> {
        if !self.definitions.contains_key(&function) {
            let definition = self.answer(|host| host.load_definition(function))?;
            self.definitions.insert(function, definition);
        }
        Ok(self.definitions[&function].clone())
    }

    fn globals(
        &mut self,
        function: Handle,
        arguments: &[Type],
        caller: Option<Handle>,
    ) -> Answer<Handle> {
        // The prelude's globals never change, so it stands for them itself.
        if self.definitions.get(&function).is_some_and(|known| known.options.is_library) {
            return Ok(function);
        }
        let is_ufunc = self.definitions.get(&function).is_some_and(|it| it.options.elementwise);
        if is_ufunc && arguments.iter().all(|it| matches!(it, Type::Number(_))) {
            self.loops.push((function, arguments.into()));
        }
        self.answer(|host| {
            let variant = BuildHasherDefault::<DefaultHasher>::default().hash_one(arguments);
            let caller = caller.map(|caller| host.object(caller));
            let question = (host.object(function), variant, caller, &host.variants);
            host.handle(&helper(host.py, "globals_of")?.call1(question)?)
        })
    }

    fn keep_globals(&mut self) -> Answer<()> {
        self.answer(|host| {
            for (ufunc, numbers) in std::mem::take(&mut host.loops) {
                let numbers = types::each_to_python(host.py, &numbers)?;
                helper(host.py, "definition_of")?
                    .call1((host.object(ufunc),))?
                    .call_method1("note_loop", (numbers,))?;
            }
            helper(host.py, "keep_globals")?.call1((&host.variants,)).map(drop)
        })
    }

    fn global(&mut self, globals: Handle, name: &str) -> Answer<Option<Constant>> {
        self.answer(|host| {
            host.optional_constant(helper(host.py, "look_up")?.call1((host.object(globals), name))?)
        })
    }

    fn attribute(
        &mut self,
        globals: Handle,
        owner: &Static,
        name: &str,
    ) -> Answer<Option<Constant>> {
        self.answer(|host| {
            let question = (host.object(globals), host.described(owner)?, name);
            host.optional_constant(helper(host.py, "attribute")?.call1(question)?)
        })
    }

    fn evaluate(&mut self, function: &str, arguments: &[Constant]) -> Answer<Constant> {
        if let Some(known) = self.evaluated.iter().find(|it| it.0 == function && it.1 == arguments)
        {
            return Ok(known.2.clone());
        }
        let result = self.answer(|host| {
            let values = arguments.iter().map(|it| host.value(it));
            let values = PyTuple::new(host.py, values.collect::<PyResult<Vec<_>>>()?)?;
            host.constant(&helper(host.py, "library_value")?.call1((function,))?.call1(values)?)
        })?;
        self.evaluated.push((function.into(), arguments.into(), result.clone()));
        Ok(result)
    }

    fn implementation(
        &mut self,
        callee: &Static,
        positional: &[Type],
        keywords: &[(String, Type)],
        values: &[Option<Constant>],
        skipped: usize,
    ) -> Answer<Option<Handle>> {
        self.answer(|host| {
            let (py, callee) = (host.py, host.described(callee)?);
            // Type objects are made only for an overload to look at.
            let mut found = py.None().into_bound(py);
            if helper(py, "is_overloaded")?.call1((&callee,))?.is_truthy()? {
                let named = PyDict::new(py);
                for (name, ty) in keywords {
                    named.set_item(name, types::to_python(py, ty)?)?;
                }
                let positional = types::each_to_python(py, positional)?;
                let values =
                    values.iter().map(|it| it.as_ref().map(|it| host.value(it)).transpose());
                let values = values.collect::<PyResult<Vec<_>>>()?;
                let question = (&callee, positional, named, values, skipped);
                found = helper(py, "overload_for")?.call1(question)?;
            }
            if found.is_none() {
                found = helper(py, "prelude_function")?.call1((callee,))?;
            }
            (!found.is_none()).then(|| host.handle(&found)).transpose()
        })
    }

    fn require_literals(&mut self, function: Handle, names: &[String]) -> Answer<()> {
        self.answer(|host| {
            let definition = helper(host.py, "definition_of")?.call1((host.object(function),))?;
            definition.setattr("needed_literals", names)
        })
    }

    fn interpreted_block(&mut self, globals: Handle, block: &InterpretedBlock) -> Answer<usize> {
        self.answer(|host| {
            let (py, InterpretedBlock { text, indent, line, inputs, outputs }) = (host.py, block);
            let given = PyTuple::new(py, inputs.iter().map(|it| (&*it.name, it.may_be_unbound)))?;
            let declared =
                outputs.iter().map(|(name, ty)| Ok((&**name, types::to_python(py, ty)?)));
            let declared = PyTuple::new(py, declared.collect::<PyResult<Vec<_>>>()?)?;
            let question = (host.object(globals), (text, indent, line), given, declared);
            let function =
                py.import("hotloop._functions.objmode")?.call_method1("function_of", question)?;
            let call = PythonCall {
                callee: Callee::Block(host.handle(&function)?),
                arguments: inputs.iter().map(|input| input.ty.clone()).collect(),
                result: Type::tuple(outputs.iter().map(|output| output.1.clone())),
            };
            Ok(callback::record(py, call))
        })
    }

    fn mangled(&mut self, function: Handle, name: &str) -> Answer<String> {
        self.answer(|host| {
            helper(host.py, "mangled")?.call1((host.object(function), name))?.extract()
        })
    }

    fn describe(&mut self, object: Handle) -> String {
        self.answer(|host| helper(host.py, "describe")?.call1((host.object(object),))?.extract())
            .unwrap_or_else(|_| "a Python object".into())
    }

    fn is_subclass(&mut self, class: &Static, base: &Static) -> bool {
        let answer = self.answer(|host| {
            let class = types::static_value(host.py, class)?.cast_into::<pyo3::types::PyType>()?;
            class.is_subclass(&types::static_value(host.py, base)?)
        });
        answer.unwrap_or(false)
    }

    fn function_value(&mut self, function: Handle, ty: &Arc<FunctionType>) -> Answer<usize> {
        Ok(function_values::record(&self.object(function), ty))
    }

    fn exported(&mut self, module: &str, name: &str) -> Answer<usize> {
        self.answer(|host| helper(host.py, "exported")?.call1((module, name))?.extract())
    }

    fn callback(
        &mut self,
        function: &str,
        arguments: &[Type],
        keywords: &[String],
        result: &Type,
    ) -> Answer<usize> {
        let callee = Callee::Library { name: function.into(), keywords: keywords.into() };
        let call = PythonCall { callee, arguments: arguments.into(), result: result.clone() };
        Ok(callback::record(self.py, call))
    }
}
