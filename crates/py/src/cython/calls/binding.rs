//! Binds the arguments of a call to a function's parameters, with Cython's messages.

use hotloop_driver::cython::tables::{Callable, ParameterKind};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyString, PyTuple};
use pyo3::{Borrowed, ffi};
use smallvec::SmallVec;

use crate::cython::abi::{Arguments, Object, Owned, Returned, api, fail, guard, or_raise, own};

/// The Python function that holds a callable's defaults. A `cdef` function has none.
pub type Stub<'a, 'py> = Option<&'a Bound<'py, PyFunction>>;

/// The stub's `__defaults__`. The reference keeps them alive if the call replaces them.
#[inline(always)]
pub fn positional_defaults<'py>(stub: Stub<'_, 'py>) -> Option<Bound<'py, PyTuple>> {
    let stub = stub?;
    // SAFETY: this field of a function is null or a tuple.
    unsafe {
        let tuple = (*stub.as_ptr().cast::<ffi::PyFunctionObject>()).func_defaults;
        Some(Borrowed::from_ptr_or_opt(stub.py(), tuple)?.cast_unchecked().to_owned())
    }
}

/// The value of `*args`.
#[inline(always)]
pub fn tuple_of<'py>(py: Python<'py>, items: &[Object<'_, 'py>]) -> Returned<'py> {
    // SAFETY: the result is a new reference or null. Each item of the new tuple is set once, and
    // takes over a reference.
    unsafe {
        let tuple = own(py, ffi::PyTuple_New(items.len() as isize))?;
        for (item, at) in items.iter().zip(0..) {
            ffi::PyTuple_SET_ITEM(tuple.as_ptr(), at, ffi::Py_NewRef(item.as_ptr()));
        }
        Some(tuple)
    }
}

/// An item of the stub's `__kwdefaults__`.
#[inline(always)]
fn keyword_default<'py>(stub: Stub<'_, 'py>, name: &Py<PyString>) -> Option<Owned<'py>> {
    let stub = stub?;
    // SAFETY: this field of a function is null or a dict, whose item is borrowed or null.
    unsafe {
        let dict = (*stub.as_ptr().cast::<ffi::PyFunctionObject>()).func_kwdefaults;
        let dict = Borrowed::from_ptr_or_opt(stub.py(), dict)?;
        Bound::from_borrowed_ptr_or_opt(
            stub.py(),
            ffi::PyDict_GetItem(dict.as_ptr(), name.as_ptr()),
        )
    }
}

/// A callable's parameters, arranged for binding.
pub struct Parameters {
    callable: &'static Callable,
    /// For each parameter, its interned name if it can be given by keyword.
    keywords: Vec<Option<Py<PyString>>>,
    /// How many can be given by position.
    positional: usize,
    /// The positions of `*args` and `**kwargs`.
    var_positional: Option<usize>,
    var_keyword: Option<usize>,
}

impl Parameters {
    pub fn new(py: Python<'_>, callable: &'static Callable) -> Self {
        use ParameterKind::*;
        let kinds = || callable.parameters.iter().map(|parameter| &parameter.kind);
        let keywords = callable.parameters.iter().map(|it| {
            matches!(it.kind, PositionalOrKeyword | KeywordOnly)
                .then(|| PyString::intern(py, &it.name).unbind())
        });
        Self {
            callable,
            keywords: keywords.collect(),
            positional: kinds()
                .take_while(|kind| matches!(kind, PositionalOnly | PositionalOrKeyword))
                .count(),
            var_positional: kinds().position(|kind| *kind == VarPositional),
            var_keyword: kinds().position(|kind| *kind == VarKeyword),
        }
    }

    pub fn are_all_positional(&self) -> bool {
        self.positional == self.keywords.len()
    }

    /// The number of parameters before `*args`, if nothing but `**kwargs` follows that.
    #[inline(always)]
    pub fn before_rest(&self) -> Option<usize> {
        let count = self.var_positional? + 1 + usize::from(self.var_keyword.is_some());
        self.var_positional.filter(|_| count == self.keywords.len())
    }

    /// Whether Cython would take its one argument without a way to name it.
    fn is_simple(&self) -> bool {
        self.are_all_positional()
            && self.positional == 1 + usize::from(self.callable.is_method)
            && self.keywords.iter().all(Option::is_none)
    }

    /// The common cases of [`BoundArguments::bind`], for `N` parameters that are all positional.
    /// `None` means that the general path must bind the call or report its error.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "with iterators it is not always unrolled")]
    pub fn bind_unrolled<'a, 'py, const N: usize>(
        &self,
        arguments: Arguments<'a, 'py>,
        defaults: &[Object<'a, 'py>],
    ) -> Option<[Object<'a, 'py>; N]> {
        let (keywords, positional) = (self.keywords.first_chunk::<N>()?, arguments.positional());
        let (mut bound, mut used) = ([api::none(arguments.py); N], positional.len());
        for at in 0..N {
            bound[at] = if at < positional.len() {
                positional[at]
            } else if let Some(name) = &keywords[at]
                && let Some((_, value)) = arguments.keywords().find(|(given, _)| given.is(name))
            {
                used += 1;
                value
            } else {
                *defaults.get(defaults.len().wrapping_sub(N - at))?
            };
        }
        (positional.len() <= N && used == arguments.values().len()).then_some(bound)
    }

    #[cold]
    fn error(&self, problem: &str) -> PyErr {
        PyTypeError::new_err(format!("{}() {problem}", self.callable.name))
    }

    #[cold]
    fn wrong_count(&self, stub: Stub, given: usize) -> PyErr {
        let defaults = positional_defaults(stub).map_or(0, |defaults| defaults.len());
        // Cython does not count `self`.
        let is_method = usize::from(self.callable.is_method && given > 0);
        let most = self.positional.saturating_sub(is_method);
        let (least, given) = (most.saturating_sub(defaults), given - is_method);
        let (bound, count) = match given < least {
            _ if least == most && self.var_positional.is_none() => ("exactly", most),
            true => ("at least", least),
            false => ("at most", most),
        };
        let plural = if count == 1 { "" } else { "s" };
        self.error(&format!("takes {bound} {count} positional argument{plural} ({given} given)"))
    }
}

/// What one call owns: the defaults that it uses, `*args` and `**kwargs`.
type OwnedArguments<'py> = SmallVec<[Owned<'py>; 16]>;

/// The value of each parameter in one call.
#[derive(Default)]
pub struct BoundArguments<'a, 'py: 'a> {
    /// Each is borrowed from the caller or from `owned`.
    values: SmallVec<[Option<Object<'a, 'py>>; 32]>,
    owned: OwnedArguments<'py>,
}

impl<'a, 'py: 'a> BoundArguments<'a, 'py> {
    /// Returns the values of the parameters, or `None` with an exception set. The last optional
    /// parameters of a C function may be missing, since its code supplies them.
    #[inline(always)]
    pub fn bind(
        &mut self,
        parameters: &Parameters,
        arguments: Arguments<'a, 'py>,
        stub: Stub<'_, 'py>,
    ) -> Option<&[Object<'_, 'py>]> {
        let (py, given) = (arguments.py, arguments.positional());
        let (fixed, extra) = given.split_at(given.len().min(parameters.positional));
        if !extra.is_empty() && parameters.var_positional.is_none() {
            return fail(py, parameters.wrong_count(stub, given.len()));
        }
        self.values.extend((0..parameters.keywords.len()).map(|at| fixed.get(at).copied()));
        let mut binder = Binder { parameters, values: &mut self.values, owned: &mut self.owned };
        if parameters.var_positional.or(parameters.var_keyword).is_some() {
            binder.make_variadic(py, extra)?;
        }
        for (name, value) in arguments.keywords() {
            let is_it = |known: &Option<_>| known.as_ref().is_some_and(|known| name.is(known));
            match parameters.keywords.iter().zip(&mut *binder.values).find(|(it, _)| is_it(it)) {
                Some((_, unbound @ None)) => *unbound = Some(value),
                _ => binder.bind_by_text(name, value)?,
            }
        }
        let count = binder.fill_defaults(py, fixed.len(), stub)?;
        // SAFETY: the first `count` values are `Some`, which has the layout of the reference itself.
        Some(unsafe { std::slice::from_raw_parts(binder.values.as_ptr().cast(), count) })
    }
}

/// A [`BoundArguments`] while it is being filled.
struct Binder<'b, 'a, 'py: 'a> {
    parameters: &'b Parameters,
    values: &'b mut [Option<Object<'a, 'py>>],
    owned: &'b mut OwnedArguments<'py>,
}

impl<'a, 'py: 'a> Binder<'_, 'a, 'py> {
    /// Keeps an object alive in `owned`, and lends it for `values`.
    #[inline(always)]
    fn hold<T>(&mut self, object: Bound<'py, T>) -> Borrowed<'a, 'py, T> {
        // SAFETY: `owned` never shrinks, and `bind` lends the values no longer than it lives.
        let lent = unsafe { std::mem::transmute::<Borrowed<T>, Borrowed<T>>(object.as_borrowed()) };
        self.owned.push(object.into_any());
        lent
    }

    /// Makes `*args` from the `extra` positional arguments, and an empty `**kwargs`.
    #[inline(never)]
    fn make_variadic(&mut self, py: Python<'py>, extra: &[Object<'a, 'py>]) -> Option<()> {
        guard(py, || {
            if let Some(at) = self.parameters.var_positional {
                self.values[at] = Some(self.hold(or_raise(py, tuple_of(py, extra))?));
            }
            if let Some(at) = self.parameters.var_keyword {
                self.values[at] = Some(self.hold(PyDict::new(py).into_any()));
            }
            Ok(Some(()))
        })
    }

    /// Binds a keyword that is not interned, is given twice, or names no parameter.
    #[inline(never)]
    fn bind_by_text(&mut self, name: Object<'a, 'py>, value: Object<'a, 'py>) -> Option<()> {
        let (py, parameters) = (name.py(), self.parameters);
        let is_it = |known: &Py<PyString>| {
            api::PyUnicode_Compare(known.as_any().bind_borrowed(py), name) == 0
        };
        guard(py, || {
            let name = name.cast::<PyString>()?;
            let refuse = |problem| {
                Err(parameters.error(&format!("got {problem} keyword argument '{}'", *name)))
            };
            let found = parameters.keywords.iter().position(|it| it.as_ref().is_some_and(is_it));
            match (found, parameters.var_keyword.and_then(|at| self.values[at])) {
                (Some(at), _) if self.values[at].is_none() => self.values[at] = Some(value),
                (Some(_), _) => return refuse("multiple values for"),
                (None, Some(others)) => others.set_item(name, value)?,
                (None, None) if parameters.is_simple() => {
                    return Err(parameters.error("takes no keyword arguments"));
                }
                (None, None) => return refuse("an unexpected"),
            }
            Ok(Some(()))
        })
    }

    /// Gives each unbound parameter from `start` on its default. Returns how many have a value.
    #[inline(always)]
    fn fill_defaults(
        &mut self,
        py: Python<'py>,
        start: usize,
        stub: Stub<'_, 'py>,
    ) -> Option<usize> {
        let Parameters { keywords, positional, .. } = self.parameters;
        let defaults = (start < *positional).then(|| positional_defaults(stub)).flatten();
        let defaults = defaults.map_or(&[][..], |tuple| api::tuple_items(self.hold(tuple)));
        for (at, name) in keywords.iter().enumerate().skip(start) {
            if self.values[at].is_some() {
                continue;
            }
            let default = match at < *positional {
                true => defaults.len().checked_sub(positional - at).map(|at| defaults[at]),
                false => name.as_ref().and_then(|it| Some(self.hold(keyword_default(stub, it)?))),
            };
            if default.is_none() {
                return self.end_at(py, at, stub);
            }
            self.values[at] = default;
        }
        Some(keywords.len())
    }

    /// The parameter `at` has no value, which only the last optional ones of a C function may lack.
    #[inline(never)]
    fn end_at(&self, py: Python<'_>, at: usize, stub: Stub) -> Option<usize> {
        let parameters = self.parameters;
        let parameter = &parameters.callable.parameters[at];
        if parameter.is_optional && self.values[at..].iter().all(Option::is_none) {
            return Some(at);
        }
        let error = match at < parameters.positional {
            true => parameters.wrong_count(stub, at),
            false => parameters.error(&format!("needs keyword-only argument {}", parameter.name)),
        };
        fail(py, error)
    }
}
