//! The pickling that a `cdef class` gets by default, in Cython's format.
//!
//! The *state* is a tuple of the fields in order of name, and then the instance's `__dict__` unless
//! that is empty. A pickle calls the module's `__pyx_unpickle_NAME(type, checksum, state)`, where
//! the checksum is that of the fields' names. If the state holds an object, which may refer back to
//! the instance, it is `None` there and goes to `__setstate__` afterwards.
//!
//! hotloop 0.1 wrote `({name: value}, __dict__ or None)` as the state. [`Pickler::migrate`] reads
//! it.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use hotloop_driver::cython::tables::{Field, RecordKind, Shape};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyString, PyTuple, PyType};
use pyo3::{IntoPyObjectExt, ffi, intern};

use super::ClassInfo;
use super::fields::FieldAccessor;
use crate::cython::abi::{Arguments, Names, Object, Returned, api, c_function5, guard};
use crate::cython::calls::builtin;
use crate::cython::support;

/// The hashes that versions of Cython have taken checksums from. The first is the current one.
const HASHES: [&str; 3] = ["sha256", "sha1", "md5"];

/// A field that a pickle holds.
struct Member {
    /// As written, and as Python spells it if it is private.
    name: &'static str,
    mangled: &'static str,
    accessor: Accessor,
}

enum Accessor {
    Field(FieldAccessor),
    /// Only machine code can convert a C++ value.
    Property(&'static Py<PyAny>),
}

impl Accessor {
    /// `None` if the field does not convert.
    fn new(owner: &'static ClassInfo, field: &Field) -> Option<Self> {
        let mut properties = owner.hooks.get().into_iter().flat_map(|it| &it.field_properties);
        match properties.find(|(name, _)| *name == field.name) {
            Some((_, property)) => Some(Self::Property(property)),
            None => FieldAccessor::new(owner, field).map(Self::Field),
        }
    }

    fn shape(&self) -> Option<&'static Shape> {
        if let Self::Field(field) = self { Some(field.shape) } else { None }
    }

    fn get<'py>(&self, object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Self::Field(field) => field.get(object),
            Self::Property(it) => it.bind(object.py()).call_method1("__get__", (object,)),
        }
    }

    fn set(&self, object: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        match self {
            Self::Field(field) => field.set(object, value),
            Self::Property(it) => {
                it.call_method1(object.py(), "__set__", (object, value)).map(drop)
            }
        }
    }
}

/// The members in the order of the state, or why the class cannot be pickled.
fn members(info: &'static ClassInfo) -> Result<Vec<Member>, String> {
    if info.all_hooks().any(|hooks| hooks.cinit.is_some()) {
        return Err("no default __reduce__ due to non-trivial __cinit__".into());
    }
    let fields =
        info.all_fields().filter(|(_, it)| !matches!(&*it.name, "__weakref__" | "__dict__"));
    let mut fields: Vec<_> = fields.map(|(owner, it)| (&*it.python_name, owner, it)).collect();
    fields.sort_by(|a, b| a.0.cmp(b.0));
    let (mut members, mut pointers, mut structs) = (Vec::new(), Vec::new(), Vec::new());
    for (mangled, owner, field) in fields {
        match Accessor::new(owner, field) {
            // A `char *` would point into the state, which does not last.
            None | Some(Accessor::Field(FieldAccessor { shape: Shape::String, .. })) => {
                pointers.push(format!("self.{mangled}"));
            }
            Some(accessor) => {
                if matches!(accessor.shape(), Some(Shape::Record(it)) if it.kind != RecordKind::Tuple)
                {
                    structs.push(format!("self.{mangled}"));
                }
                members.push(Member { name: &field.name, mangled, accessor });
            }
        }
    }
    let (pointers, structs) = (pointers.join(","), structs.join(","));
    if !pointers.is_empty() {
        return Err(format!("{pointers} cannot be converted to a Python object for pickling"));
    }
    if !structs.is_empty() && info.definition.auto_pickle != Some(true) {
        return Err(format!(
            "Pickling of struct members such as {structs} must be explicitly requested with @auto_pickle(True)"
        ));
    }
    Ok(members)
}

/// Pickles the fields of one class. Calling it is `__pyx_unpickle_NAME`.
#[pyclass(frozen, module = "hotloop")]
pub struct Pickler {
    info: &'static ClassInfo,
    class: Py<PyType>,
    /// Found on first use, when every base is complete.
    members: PyOnceLock<Result<Vec<Member>, String>>,
    checksum: PyOnceLock<i64>,
    /// The function that the module has for it, if the class can be pickled.
    unpickle: PyOnceLock<Py<PyAny>>,
}

/// The addresses of the instances that `__pyx_unpickle_NAME` has made and that await their state.
/// That state is Cython's, however much it looks like an old one.
static AWAITING: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// Whether [`AWAITING`] has ever had an entry, so that other programs do not take its lock.
static HAS_AWAITED: AtomicBool = AtomicBool::new(false);

/// Forgets an earlier instance at the same address that never got its state.
#[inline(always)]
pub fn note_new_instance(object: &Bound<'_, PyAny>) {
    if HAS_AWAITED.load(Relaxed) {
        awaiting().remove(&object.as_ptr().addr());
    }
}

fn awaiting() -> std::sync::MutexGuard<'static, BTreeSet<usize>> {
    AWAITING.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pickler {
    fn members(&self, py: Python<'_>) -> PyResult<&[Member]> {
        let found = self.members.get_or_init(py, || members(self.info));
        found.as_deref().map_err(|reason| PyTypeError::new_err(reason.clone()))
    }

    fn names(&self, py: Python<'_>, separator: &str) -> PyResult<String> {
        Ok(self.members(py)?.iter().map(|it| it.mangled).collect::<Vec<_>>().join(separator))
    }

    /// The first seven hexadecimal digits of this hash of the names.
    fn checksum_by(&self, py: Python<'_>, hash: &str) -> PyResult<i64> {
        let names = PyBytes::new(py, self.names(py, " ")?.as_bytes());
        let options = [("usedforsecurity", false)].into_py_dict(py)?;
        let digest = py.import("hashlib")?.call_method(hash, (names,), Some(&options))?;
        let digest: Vec<u8> = digest.call_method0("digest")?.extract()?;
        Ok(digest.iter().take(4).fold(0, |sum, byte| sum << 8 | i64::from(*byte)) >> 4)
    }

    fn checksum(&self, py: Python<'_>) -> PyResult<i64> {
        self.checksum.get_or_try_init(py, || self.checksum_by(py, HASHES[0])).copied()
    }

    fn check(&self, py: Python<'_>, checksum: i64) -> PyResult<()> {
        if checksum == self.checksum(py)? {
            return Ok(());
        }
        // A Python that lacks an old hash reads the other two.
        let known: Vec<_> = HASHES.iter().filter_map(|it| self.checksum_by(py, it).ok()).collect();
        if known.contains(&checksum) {
            return Ok(());
        }
        let known: Vec<_> = known.iter().map(|it| format!("{it:#x}")).collect();
        let (known, names) = (known.join(", "), self.names(py, ", ")?);
        let message = format!("Incompatible checksums ({checksum:#x} vs ({known}) = ({names}))");
        Err(PyErr::from_value(py.import("pickle")?.call_method1("PickleError", (message,))?))
    }

    /// Whether Cython hands this state to `__setstate__`, and not to `__pyx_unpickle_NAME`.
    fn needs_setstate(&self, state: &Bound<'_, PyTuple>) -> PyResult<bool> {
        let members = self.members(state.py())?;
        let is_object = |member: &Member| matches!(member.accessor.shape(), Some(Shape::Object(_)));
        let mut values = members.iter().zip(state.iter());
        Ok(state.len() > members.len()
            || values.any(|(it, value)| is_object(it) && !value.is_none()))
    }

    fn reduce<'py>(&self, object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = object.py();
        let members = self.members(py)?;
        let read =
            || members.iter().map(|it| it.accessor.get(object)).collect::<PyResult<Vec<_>>>();
        let values = with_critical_section(object, read)?;
        let state = state_of(py, values, object.getattr_opt(intern!(py, "__dict__"))?)?;
        let (unpickle, class, checksum) =
            (self.unpickle.get(py), object.get_type(), self.checksum(py)?);
        match self.needs_setstate(&state)? {
            true => (unpickle, (class, checksum, py.None()), state).into_bound_py_any(py),
            false => (unpickle, (class, checksum, state)).into_bound_py_any(py),
        }
    }

    fn restore(&self, object: &Bound<'_, PyAny>, state: &Bound<'_, PyAny>) -> PyResult<()> {
        let members = self.members(object.py())?;
        let state = state.cast::<PyTuple>().map_err(|_| {
            PyTypeError::new_err(format!("Expected tuple, got {}", api::type_name(state)))
        })?;
        for (at, member) in members.iter().enumerate() {
            member.accessor.set(object, &state.get_item(at)?)?;
        }
        match state.as_slice().get(members.len()) {
            Some(others) if others.is_truthy()? => {
                object.getattr("__dict__")?.call_method1("update", (others,)).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// The same state in Cython's format, if it is in that of hotloop 0.1.
    fn migrate<'py>(
        &self,
        object: &Bound<'py, PyAny>,
        state: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let py = object.py();
        let is_known_to_be_new = awaiting().remove(&object.as_ptr().addr());
        let Ok([fields, others]) = state.cast_exact::<PyTuple>().map(|it| it.as_slice()) else {
            return Ok(None);
        };
        let (Ok(fields), Ok(members)) = (fields.cast_exact::<PyDict>(), self.members(py)) else {
            return Ok(None);
        };
        if is_known_to_be_new || !(others.is_none() || others.is_instance_of::<PyDict>()) {
            return Ok(None);
        }
        let values = members.iter().map(|member| fields.get_item(member.name));
        match values.collect::<PyResult<Option<Vec<_>>>>()? {
            Some(values) if values.len() == fields.len() => {
                state_of(py, values, Some(others.clone())).map(Some)
            }
            _ => Ok(None),
        }
    }
}

fn state_of<'py>(
    py: Python<'py>,
    mut values: Vec<Bound<'py, PyAny>>,
    dictionary: Option<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyTuple>> {
    if let Some(dictionary) = dictionary
        && dictionary.is_truthy()?
    {
        values.push(dictionary);
    }
    PyTuple::new(py, values)
}

#[pymethods]
impl Pickler {
    fn __call__<'py>(
        &self,
        class: &Bound<'py, PyAny>,
        checksum: i64,
        state: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = class.py();
        self.check(py, checksum)?;
        let object = self.class.bind(py).call_method1(intern!(py, "__new__"), (class,))?;
        if !object.get_type().is_subclass(self.class.bind(py))? {
            return Err(PyValueError::new_err("`__new__` made an object of another class"));
        }
        if !state.is_none() {
            self.restore(&object, state)?;
        } else if self.members(py)?.len() <= 2 {
            // Only a state of two items could be mistaken for an old one.
            HAS_AWAITED.store(true, Relaxed);
            awaiting().insert(object.as_ptr().addr());
        }
        Ok(object)
    }
}

/// What a class's own `__setstate__` must get for `state`, in a tuple. That is empty if the state
/// is an old one that Cython would have restored by itself, as has then been done.
#[pyfunction]
fn arguments_of_setstate<'py>(
    object: &Bound<'py, PyAny>,
    state: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyTuple>> {
    let py = object.py();
    if let Some(pickler) =
        ClassInfo::of_instance(object).and_then(|info| info.pickler.get()).map(Py::get)
        && let Some(migrated) = pickler.migrate(object, &state)?
    {
        if pickler.needs_setstate(&migrated)? {
            return PyTuple::new(py, [migrated]);
        }
        pickler.restore(object, &migrated)?;
        return Ok(PyTuple::empty(py));
    }
    PyTuple::new(py, [state])
}

/// `__reduce_cython__` if `COUNT` is zero, and `__setstate_cython__` if it is one.
///
/// # Safety
/// `defining_class` is a type that is alive. `values`, `count` and `names` are as
/// [`Arguments::from_raw`] needs them.
unsafe extern "C" fn method<'a, 'py, const COUNT: usize>(
    object: Object<'a, 'py>,
    defining_class: *mut ffi::PyTypeObject,
    values: *const Object<'a, 'py>,
    count: isize,
    names: Names<'a, 'py>,
) -> Returned<'py> {
    let py = object.py();
    // SAFETY: `METH_FASTCALL | METH_KEYWORDS` passes arguments as the vectorcall protocol does, and
    // the class is alive.
    let (arguments, info) = unsafe {
        (Arguments::from_raw(py, values, count as usize, names), ClassInfo::of(defining_class))
    };
    guard(py, || {
        let pickler = info.and_then(|info| info.pickler.get()).map(Py::get);
        match (pickler, arguments.values()) {
            (Some(pickler), []) if COUNT == 0 => pickler.reduce(&object).map(Some),
            (Some(pickler), [state]) if COUNT == 1 && arguments.names().is_empty() => {
                let migrated = pickler.migrate(&object, state)?;
                pickler.restore(&object, migrated.as_ref().map_or(state, Bound::as_any))?;
                Ok(Some(api::none(py).to_owned()))
            }
            _ => Err(PyTypeError::new_err(format!("expected {COUNT} positional arguments"))),
        }
    })
}

fn add_method<'py>(
    class: &Bound<'py, PyType>,
    name: &'static CStr,
    function: ffi::PyCMethod,
) -> PyResult<Bound<'py, PyAny>> {
    let definition = Box::leak(Box::new(ffi::PyMethodDef {
        ml_name: name.as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCMethod: function },
        ml_flags: ffi::METH_METHOD | ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
        ml_doc: std::ptr::null(),
    }));
    // SAFETY: the definition is never freed, and the result is a new reference or null.
    let method = unsafe {
        let method = ffi::PyDescr_NewMethod(class.as_type_ptr(), definition);
        Bound::from_owned_ptr_or_err(class.py(), method)?
    };
    class.setattr(name, &method).map(|()| method)
}

/// Whether the class lacks a method of its own or of a base's by this name. That of `object` does
/// not count, nor does one that was generated and is called `generated`.
fn lacks(class: &Bound<'_, PyAny>, name: &Bound<'_, PyString>, generated: &str) -> PyResult<bool> {
    let py = class.py();
    let Some(found) = class.getattr_opt(name)? else { return Ok(true) };
    if py.get_type::<PyAny>().getattr_opt(name)?.is_some_and(|default| found.is(default)) {
        return Ok(true);
    }
    found.getattr_opt(intern!(py, "__name__"))?.map_or(Ok(false), |name| name.eq(generated))
}

/// Gives a class Cython's two methods. They become its `__reduce__` and `__setstate__`, unless it
/// or a base pickles in its own way.
pub fn add_pickling(
    info: &'static ClassInfo,
    class: &Bound<'_, PyType>,
    namespace: &Bound<'_, PyDict>,
) -> PyResult<()> {
    let py = class.py();
    let [reduce, reduce_ex] = [intern!(py, "__reduce__"), intern!(py, "__reduce_ex__")];
    let [get_state, set_state] = [intern!(py, "__getstate__"), intern!(py, "__setstate__")];
    if namespace.contains(reduce)? || namespace.contains(reduce_ex)? {
        return Ok(());
    }
    let is_default = lacks(class, reduce, "__reduce_cython__")? && lacks(class, reduce_ex, "")?;
    let has_own_state = !lacks(class, get_state, "")?;
    if is_default && has_own_state {
        // A base's generated method would not ask for the state.
        class.setattr(reduce, py.get_type::<PyAny>().getattr(reduce)?)?;
    } else if is_default && let Some(own) = namespace.get_item(set_state)? {
        let arguments = (own, wrap_pyfunction!(arguments_of_setstate, py)?);
        class.setattr(set_state, support(py)?.call_method1("reading_old_states", arguments)?)?;
    }
    if info.definition.auto_pickle == Some(false) {
        return Ok(());
    }
    add_pickler(info, class)?;
    let reduce_cython = add_method(class, c"__reduce_cython__", c_function5(method::<0>))?;
    let set_state_cython = add_method(class, c"__setstate_cython__", c_function5(method::<1>))?;
    if is_default && !has_own_state {
        class.setattr(reduce, reduce_cython)?;
        if lacks(class, set_state, "__setstate_cython__")? {
            class.setattr(set_state, set_state_cython)?;
        }
    }
    Ok(())
}

fn add_pickler(info: &'static ClassInfo, class: &Bound<'_, PyType>) -> PyResult<()> {
    let py = class.py();
    let pickler = Pickler {
        info,
        class: class.clone().unbind(),
        members: PyOnceLock::new(),
        checksum: PyOnceLock::new(),
        unpickle: PyOnceLock::new(),
    };
    let pickler = Bound::new(py, pickler)?;
    if members(info).is_ok() {
        let name = format!("__pyx_unpickle_{}", class.name()?);
        let unpickle = builtin::wrap(&pickler, &info.module.name, &name, None)?;
        info.module.globals.bind(py).set_item(name, &unpickle)?;
        _ = pickler.get().unpickle.set(py, unpickle.unbind());
    }
    _ = info.pickler.set(pickler.unbind());
    Ok(())
}
