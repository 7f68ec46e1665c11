//! Calls machine code by a plan that is made once from a callable's rows in the tables.
//!
//! The arguments are converted into a *frame*: a mode word, the arguments and room for the result,
//! each in whole words. A *thunk*, which all functions of one signature share, loads them from
//! there and calls the function.
//!
//! A callable with one variant and a few one-word arguments also has an *unrolled* path, which is
//! compiled for their number and hands all but the common cases to the general path. If all its
//! arguments are objects or integers and its result is an object, that path needs no frame and no thunk.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use hotloop_driver::cython::tables::{Callable, Location, Parameter, Shape, Variant};
use hotloop_driver::cython::types::mode;
use pyo3::ffi;
use pyo3::prelude::*;

use super::binding::{BoundArguments, Parameters, Stub, positional_defaults, tuple_of};
use super::fused;
use crate::cython::abi::{Arguments, Object, RawObject, Returned, api, guard, own};
use crate::cython::convert::fast::FastConversion;
use crate::cython::convert::{self, from_python, type_checks};
use crate::cython::module::Module;
use crate::cython::views::buffer;

/// Unless it returns zero, an exception may be set.
type Thunk = unsafe extern "C" fn(frame: *mut u8, function: usize) -> c_int;

/// A frame of no more words than this lies on the stack.
const STACK_WORDS: usize = 64;

/// The most parameters for which there is an unrolled path.
pub const MAX_UNROLLED: usize = 6;

pub struct CallPlan {
    module: &'static Module,
    callable: &'static Callable,
    parameters: Parameters,
    /// The variants that the arguments choose among.
    variants: Vec<LinkedVariant>,
    /// The number of positional arguments that needs no binding, if there is one.
    exact_count: Option<usize>,
    /// How many arguments the code cannot supply itself.
    required: usize,
    /// The size of the largest frame.
    frame_words: usize,
    unrolled: Unrolled,
}

/// What the unrolled path reads. It lies within the plan, so that a call follows few pointers.
#[derive(Default)]
struct Unrolled {
    /// The number of parameters, if there is such a path.
    count: Option<usize>,
    conversions: [FastConversion; MAX_UNROLLED],
    direct: Option<Direct>,
}

/// Machine code that takes only what integer registers hold, and gives an object. In C's convention
/// it does not see the registers that it has no parameter for.
type Direct = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64) -> RawObject;

impl Unrolled {
    fn new(variants: &[LinkedVariant], count: Option<usize>, required: usize) -> Option<Self> {
        let ([only], count @ ..=MAX_UNROLLED) = (variants, count?) else { return None };
        let is_word = |it: &FrameValue| it.fast.is_number() || matches!(it.shape, Shape::Object(_));
        (only.arguments.iter().all(is_word) && only.result.shape.size() <= 8).then_some(())?;
        // The mode, if the code takes one, must come last and have a register too.
        let is_direct = only.returns_object
            && required == count
            && count < MAX_UNROLLED
            && !only.arguments.iter().any(|it| matches!(it.shape, Shape::Float(_)));
        Some(Self {
            count: Some(count),
            conversions: std::array::from_fn(|at| {
                only.arguments.get(at).map(|it| it.fast).unwrap_or_default()
            }),
            // SAFETY: it is the address of such code.
            direct: is_direct
                .then(|| unsafe { std::mem::transmute::<usize, Direct>(only.function) }),
        })
    }
}

/// A variant, with its rows and symbols looked up.
struct LinkedVariant {
    thunk: Thunk,
    function: usize,
    arguments: Vec<FrameValue>,
    result: FrameValue,
    returns_object: bool,
    has_views: bool,
}

/// An argument or the result.
struct FrameValue {
    fast: FastConversion,
    offset: usize,
    shape: &'static Shape,
}

impl LinkedVariant {
    fn new(
        py: Python<'_>,
        module: &'static Module,
        parameters: &[Parameter],
        variant: &Variant,
    ) -> PyResult<Self> {
        let value = |place: &Location, accepts_none: bool| {
            let shape = module.shape(place.shape);
            let fast = FastConversion::new(module, shape, accepts_none);
            FrameValue { fast, offset: place.offset as usize, shape }
        };
        let arguments = variant.arguments.iter().zip(parameters);
        let arguments: Vec<_> = arguments.map(|(at, it)| value(at, it.accepts_none)).collect();
        let thunk = module.symbol(py, &module.tables.thunks[variant.thunk as usize])?;
        Ok(Self {
            // SAFETY: the compiler gives every thunk this signature.
            thunk: unsafe { std::mem::transmute::<usize, Thunk>(thunk) },
            function: module.address(py, &variant.function)?,
            has_views: arguments.iter().any(|it| matches!(it.shape, Shape::View(_))),
            arguments,
            returns_object: matches!(module.shape(variant.result.shape), Shape::Object(_)),
            result: value(&variant.result, true),
        })
    }

    /// Releases the memoryviews among the first `count` arguments.
    ///
    /// # Safety
    /// `frame` is a frame of this variant, which holds those arguments.
    #[inline(never)]
    unsafe fn release(&self, count: usize, frame: *mut u8) {
        for argument in self.arguments.iter().take(count) {
            // SAFETY: the argument was converted into the frame, which owns it.
            unsafe { convert::release(argument.shape, frame.add(argument.offset)) };
        }
    }
}

impl CallPlan {
    /// `chosen` is the specialisation, if indexing has chosen one.
    pub fn new(
        py: Python<'_>,
        module: &'static Module,
        callable: &'static Callable,
        chosen: Option<usize>,
    ) -> PyResult<Self> {
        let variants = chosen.map_or(&callable.variants[..], |at| &callable.variants[at..=at]);
        let linked =
            variants.iter().map(|it| LinkedVariant::new(py, module, &callable.parameters, it));
        let frame_size = variants.iter().map(|variant| variant.frame_size).max().unwrap_or(0);
        let (parameters, variants) =
            (Parameters::new(py, callable), linked.collect::<PyResult<Vec<_>>>()?);
        let exact_count = parameters.are_all_positional().then_some(callable.parameters.len());
        let required = callable.parameters.iter().filter(|it| !it.is_optional).count();
        Ok(Self {
            module,
            callable,
            unrolled: Unrolled::new(&variants, exact_count, required).unwrap_or_default(),
            variants,
            exact_count,
            required,
            frame_words: frame_size.div_ceil(8) as usize,
            parameters,
        })
    }

    /// The number of parameters, if there is an unrolled path.
    #[inline(always)]
    pub fn unrolled_count(&self) -> Option<usize> {
        self.unrolled.count
    }

    /// The unrolled path. `None` means that it did nothing, and the call must go to [`Self::call`].
    ///
    /// # Safety
    /// `N` is the [`Self::unrolled_count`].
    #[inline(always)]
    pub unsafe fn call_unrolled<'py, const N: usize>(
        &self,
        py: Python<'py>,
        values: &[Object<'_, 'py>; N],
    ) -> Option<Returned<'py>> {
        let mut words = [u64::from(mode::SKIP_OVERRIDE); MAX_UNROLLED];
        for at in 0..N {
            words[at] = self.unrolled.conversions[at].unbox(values[at])?;
        }
        // SAFETY: there is one variant, with `N` arguments. They and the result each take one word
        // of the frame, in order after the mode.
        unsafe {
            if let Some(code) = self.unrolled.direct {
                let [a, b, c, d, e, f] = words;
                return Some(own(py, code(a, b, c, d, e, f)));
            }
            let mut frame = [MaybeUninit::<u64>::uninit(); MAX_UNROLLED + 2];
            for at in 0..N {
                frame[1 + at].write(words[at]);
            }
            Some(self.enter(py, self.variants.get_unchecked(0), N, frame.as_mut_ptr().cast()))
        }
    }

    /// As [`Self::call_unrolled`], for a call that has keywords or needs defaults.
    ///
    /// # Safety
    /// `N` is the [`Self::unrolled_count`].
    #[inline(always)]
    pub unsafe fn bind_and_call_unrolled<'py, const N: usize>(
        &self,
        arguments: Arguments<'_, 'py>,
        stub: Stub<'_, 'py>,
    ) -> Option<Returned<'py>> {
        let tuple = positional_defaults(stub);
        let defaults = tuple.as_ref().map_or(&[][..], |it| api::tuple_items(it.as_borrowed()));
        let values = self.parameters.bind_unrolled::<N>(arguments, defaults)?;
        // SAFETY: the caller has checked `N`.
        unsafe { self.call_unrolled(arguments.py, &values) }
    }

    /// Whether the arguments are anything but one for each parameter, in order.
    #[inline(always)]
    pub fn needs_binding(&self, arguments: Arguments) -> bool {
        !arguments.names().is_empty() || self.exact_count != Some(arguments.positional().len())
    }

    /// The general path.
    #[inline(always)]
    pub fn call<'py>(&self, arguments: Arguments<'_, 'py>, stub: Stub<'_, 'py>) -> Returned<'py> {
        if !self.needs_binding(arguments) {
            // SAFETY: every parameter has a value.
            return unsafe { self.run(arguments.py, arguments.positional()) };
        }
        if arguments.names().is_empty()
            && let Some(fixed) = self.parameters.before_rest()
            && fixed <= arguments.positional().len().min(MAX_UNROLLED)
        {
            return self.run_with_rest(arguments, fixed);
        }
        self.bind_and_run(arguments, stub)
    }

    /// A call without keywords of a function that takes `fixed` arguments, and then only `*args` and
    /// perhaps `**kwargs`.
    #[inline(never)]
    fn run_with_rest<'py>(&self, arguments: Arguments<'_, 'py>, fixed: usize) -> Returned<'py> {
        let (py, count) = (arguments.py, self.callable.parameters.len());
        let (given, rest) = arguments.positional().split_at(fixed);
        let rest = tuple_of(py, rest)?;
        let keywords = match count > fixed + 1 {
            // SAFETY: the result is a new reference or null.
            true => Some(unsafe { own(py, ffi::PyDict_New()) }?),
            false => None,
        };
        let mut values = [keywords.as_ref().unwrap_or(&rest).as_borrowed(); MAX_UNROLLED + 2];
        for (at, value) in values.iter_mut().enumerate().take(fixed + 1) {
            *value = given.get(at).map_or(rest.as_borrowed(), |it| *it);
        }
        // SAFETY: every parameter has a value.
        unsafe { self.run(py, &values[..count]) }
    }

    #[inline(never)]
    fn bind_and_run<'py>(
        &self,
        arguments: Arguments<'_, 'py>,
        stub: Stub<'_, 'py>,
    ) -> Returned<'py> {
        match BoundArguments::default().bind(&self.parameters, arguments, stub) {
            // SAFETY: binding leaves out only optional parameters.
            Some(values) => unsafe { self.run(arguments.py, values) },
            None => self.fail_at_definition(arguments.py),
        }
    }

    /// Chooses a variant, converts the arguments for it, and runs it.
    ///
    /// # Safety
    /// `values` are those of the first parameters, and include all that are not optional.
    #[inline(always)]
    unsafe fn run<'py>(&self, py: Python<'py>, values: &[Object<'_, 'py>]) -> Returned<'py> {
        let variant = match &*self.variants {
            [only] => only,
            _ if let Some(variant) = self.choose(py, values) => variant,
            _ => return self.fail_at_definition(py),
        };
        let (mut stack, mut heap) =
            (MaybeUninit::<[u64; STACK_WORDS]>::uninit(), Vec::<u64>::new());
        let mut frame = stack.as_mut_ptr().cast::<u8>();
        if self.frame_words > STACK_WORDS {
            heap.reserve_exact(self.frame_words);
            frame = heap.as_mut_ptr().cast();
        }
        // SAFETY: the frame is large enough for any variant, and gives each argument whole words.
        // Only arguments that have been written are released.
        unsafe {
            for (at, (argument, value)) in variant.arguments.iter().zip(values).enumerate() {
                let out = frame.add(argument.offset);
                if let Some(word) = argument.fast.unbox(*value) {
                    *out.cast() = word;
                } else if self.write_argument(at, argument.shape, *value, out).is_none() {
                    variant.release(at, frame);
                    return self.fail_at_definition(py);
                }
            }
            let result = self.enter(py, variant, values.len(), frame);
            if variant.has_views {
                variant.release(values.len(), frame);
            }
            result
        }
    }

    /// Runs the machine code, and converts its result.
    ///
    /// # Safety
    /// `frame` is a frame of `variant` that holds its first `count` arguments, which include all
    /// that are not optional. The objects that they borrow are alive.
    #[inline(always)]
    unsafe fn enter<'py>(
        &self,
        py: Python<'py>,
        variant: &LinkedVariant,
        count: usize,
        frame: *mut u8,
    ) -> Returned<'py> {
        let optional = (count - self.required) as u32;
        // SAFETY: with its mode the frame is complete. Unless the code raises, it leaves a valid
        // result there, which we own. An object is null if it raises.
        unsafe {
            *frame.cast::<u32>() = optional << mode::GIVEN_SHIFT | mode::SKIP_OVERRIDE;
            let may_have_raised = (variant.thunk)(frame, variant.function) != 0;
            let result = frame.add(variant.result.offset);
            if variant.returns_object {
                return own(py, *result.cast());
            }
            if may_have_raised && PyErr::occurred(py) {
                return None;
            }
            let number = variant.result.fast.read_number(py, result);
            number.unwrap_or_else(|| self.take_result(py, variant.result.shape, result))
        }
    }

    #[inline(never)]
    fn choose(&self, py: Python<'_>, values: &[Object]) -> Option<&LinkedVariant> {
        guard(py, || Ok(Some(&self.variants[fused::choose(self.module, self.callable, values)?])))
    }

    /// Converts an argument that has no fast conversion. `None` means that an exception is set.
    ///
    /// # Safety
    /// `out` is aligned and has room for a value of this shape.
    #[inline(never)]
    unsafe fn write_argument(
        &self,
        position: usize,
        shape: &'static Shape,
        value: Object,
        out: *mut u8,
    ) -> Option<()> {
        guard(value.py(), || {
            let Parameter { name, accepts_none, is_annotated, .. } =
                &self.callable.parameters[position];
            type_checks::check_argument(self.module, name, shape, *accepts_none, &value)
                .inspect_err(|error| {
                    if *is_annotated {
                        type_checks::explain_annotation(error, shape, &value);
                    }
                })?;
            // SAFETY: `out` has room for the value.
            unsafe {
                // A struct's padding, and what a union's member leaves over, read as zeros.
                if matches!(shape, Shape::Record(_) | Shape::Array(..)) {
                    out.write_bytes(0, shape.size() as usize);
                }
                match shape {
                    Shape::Object(_) => *out.cast() = value.as_ptr(),
                    Shape::View(view) => buffer::acquire_into(view, &value, out)?,
                    _ => from_python::write(self.module, shape, &value, out)?,
                }
            }
            Ok(Some(()))
        })
    }

    /// Converts a result that has no fast conversion, and releases it.
    ///
    /// # Safety
    /// `result` points to a valid, aligned value of this shape, which the caller gives up.
    #[inline(never)]
    unsafe fn take_result<'py>(
        &self,
        py: Python<'py>,
        shape: &'static Shape,
        result: *mut u8,
    ) -> Returned<'py> {
        // SAFETY: the GIL is held, and the value is valid until it is released.
        let object = unsafe {
            let object = convert::to_object(self.module, shape, result);
            convert::release(shape, result);
            object
        };
        object.or_else(|| self.fail_at_definition(py))
    }

    /// Adds the line of the definition to an exception that the code itself did not raise.
    #[cold]
    fn fail_at_definition<'py>(&self, py: Python<'py>) -> Returned<'py> {
        self.module.add_traceback(py, self.callable.site);
        None
    }
}
