//! Reads the C structs of NumPy's arrays, dtypes and scalars. No other module knows their fields.
//!
//! These fields are part of NumPy's C API, and lie at the same offsets in NumPy 1 and 2.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::slice;

use hotloop_driver::{DType, Number, View, ViewFlags};
use numpy::npyffi::{
    self, NPY_TYPES, NpyTypes, PyArray_Descr, PyArrayObject, PyArrayObject_fields, flags,
};
use pyo3::{Bound, PyAny, Python, ffi};

/// The dtype of each of NumPy's type numbers, on a system whose `long` has 64 bits.
const DTYPES: [Option<DType>; 24] = {
    use DType::*;
    let known = [
        (0, Bool),
        (1, Int8),
        (2, UInt8),
        (3, Int16),
        (4, UInt16),
        (5, Int32),
        (6, UInt32),
        (7, Int64),
        (8, UInt64),
        (9, Int64),
        (10, UInt64),
        (11, Float32),
        (12, Float64),
        (14, Complex64),
        (15, Complex128),
        (23, Float16),
    ];
    let (mut table, mut at) = ([None; 24], 0);
    while at < known.len() {
        table[known[at].0] = Some(known[at].1);
        at += 1;
    }
    table
};

/// The `byteorder` of a dtype whose bytes are in the other order than the machine's.
const SWAPPED: u8 = if cfg!(target_endian = "little") { b'>' } else { b'<' };

/// A NumPy array. Python code can give an array another shape, so [`Self::shape`] and
/// [`Self::strides`] must be read before any runs, on this thread or another.
#[derive(Clone, Copy)]
pub struct NdArray<'a>(&'a PyArrayObject_fields);

impl<'a> NdArray<'a> {
    /// # Safety
    /// `object` is an instance of `ndarray` that lives for `'a`.
    #[inline(always)]
    pub unsafe fn from_ptr(object: *mut ffi::PyObject) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { &(*object.cast::<PyArrayObject>()).fields })
    }

    /// The address of the first element.
    #[inline(always)]
    pub fn data(self) -> usize {
        self.0.data.expose_provenance()
    }

    #[inline(always)]
    pub fn shape(self) -> &'a [usize] {
        self.per_axis(self.0.dimensions.cast())
    }

    /// In bytes.
    #[inline(always)]
    pub fn strides(self) -> &'a [isize] {
        self.per_axis(self.0.strides)
    }

    #[inline(always)]
    fn per_axis<T>(self, first: *const T) -> &'a [T] {
        match self.0.nd as usize {
            // The pointer may then be null.
            0 => &[],
            // SAFETY: NumPy keeps an extent and a stride for each axis.
            ndim => unsafe { slice::from_raw_parts(first, ndim) },
        }
    }

    #[inline(always)]
    fn has(self, flag: c_int) -> bool {
        self.0.flags & flag != 0
    }

    #[inline(always)]
    pub fn is_c_contiguous(self) -> bool {
        self.has(flags::NPY_ARRAY_C_CONTIGUOUS)
    }

    #[inline(always)]
    pub fn is_f_contiguous(self) -> bool {
        self.has(flags::NPY_ARRAY_F_CONTIGUOUS)
    }

    #[inline(always)]
    pub fn is_aligned(self) -> bool {
        self.has(flags::NPY_ARRAY_ALIGNED)
    }

    #[inline(always)]
    pub fn is_writable(self) -> bool {
        self.has(flags::NPY_ARRAY_WRITEABLE)
    }

    /// Whether it is a result of `broadcast_arrays`, whose buffer is read-only.
    #[inline(always)]
    pub fn warns_on_write(self) -> bool {
        self.has(1 << 31)
    }

    /// The `NPY_TYPES` number of its elements, which tells `long` from `long long`.
    #[inline(always)]
    pub fn type_number(self) -> usize {
        // SAFETY: an array keeps its dtype alive.
        unsafe { (*self.0.descr).fields.type_num as usize }
    }

    #[inline(always)]
    pub fn is_swapped(self) -> bool {
        // SAFETY: an array keeps its dtype alive.
        unsafe { (*self.0.descr).fields.byteorder as u8 == SWAPPED }
    }

    /// `None` unless the elements are numbers of a supported type.
    #[inline(always)]
    pub fn dtype(self) -> Option<DType> {
        // SAFETY: an array keeps its dtype alive.
        unsafe { dtype_of(self.0.descr) }
    }

    /// `None` unless the elements are `datetime64` or `timedelta64`.
    pub fn time(self, py: Python<'_>) -> Option<RawTime> {
        let is_datetime = [NPY_TYPES::NPY_TIMEDELTA, NPY_TYPES::NPY_DATETIME]
            .iter()
            .position(|it| *it as usize == self.type_number())?
            == 1;
        // SAFETY: an array keeps its dtype alive, and such a dtype has this metadata.
        unsafe {
            let metadata = npyffi::PyDataType_C_METADATA(py, self.0.descr);
            let metadata = metadata.cast::<npyffi::PyArray_DatetimeDTypeMetaData>();
            Some(RawTime::read(is_datetime, &raw const (*metadata).meta))
        }
    }

    /// Whether `address` lies between the first and the last byte of the elements.
    pub fn spans(self, py: Python<'_>, address: usize) -> bool {
        let axes = self.shape().iter().zip(self.strides());
        let reaches = axes.map(|(extent, stride)| (*extent as isize - 1) * stride);
        let (below, above) = reaches
            .fold((0, 0), |(below, above), reach| (below + reach.min(0), above + reach.max(0)));
        // SAFETY: an array keeps its dtype alive.
        let item_bytes = unsafe { npyffi::PyDataType_ELSIZE(py, self.0.descr) };
        let offset = address.wrapping_sub(self.data()) as isize;
        !self.shape().contains(&0) && (below..above + item_bytes).contains(&offset)
    }

    /// The array as a kernel's argument, if its dtype is supported.
    #[inline(always)]
    pub fn view(self) -> Option<View<'a>> {
        let flags = ViewFlags {
            contiguous: self.is_c_contiguous(),
            aligned: self.is_aligned(),
            writable: self.is_writable(),
            swapped: self.is_swapped(),
        };
        // SAFETY: NumPy keeps an array's fields true of its memory, which lives as long as it does.
        Some(unsafe { View::new(self.data(), self.shape(), self.strides(), self.dtype()?, flags) })
    }
}

/// # Safety
/// `descriptor` is a live dtype.
#[inline(always)]
pub unsafe fn dtype_of(descriptor: *const PyArray_Descr) -> Option<DType> {
    #[cold]
    fn by_name(name: &CStr) -> Option<DType> {
        name.to_bytes().ends_with(b"bfloat16").then_some(DType::BFloat16)
    }
    // SAFETY: the caller's promise; a dtype keeps its scalar type alive.
    unsafe {
        let fields = &(*descriptor).fields;
        match DTYPES.get(fields.type_num as usize) {
            Some(builtin) => *builtin,
            None => by_name(CStr::from_ptr(fields.typeobj.as_ref()?.tp_name)),
        }
    }
}

/// The value of a NumPy scalar.
///
/// # Safety
/// `object` is a NumPy scalar of `dtype`.
pub unsafe fn scalar_value(object: *mut ffi::PyObject, dtype: DType) -> Number {
    // SAFETY: such a scalar holds its value directly after the object's header.
    let bytes = unsafe { slice::from_raw_parts(object.add(1).cast::<u8>(), dtype.bytes()) };
    Number::from_element(dtype, bytes)
}

/// The address of a structured scalar's bytes.
///
/// # Safety
/// `object` is an instance of `numpy.void`.
pub unsafe fn record_data(object: *mut ffi::PyObject) -> usize {
    // SAFETY: `PyVoidScalarObject.obval` follows a variable-size object's header.
    unsafe { *object.cast::<ffi::PyVarObject>().add(1).cast() }
}

/// The type of a `datetime64` or a `timedelta64`, as NumPy holds it.
pub struct RawTime {
    pub is_datetime: bool,
    /// An `NPY_DATETIMEUNIT`.
    pub unit: usize,
    pub multiple: c_int,
}

impl RawTime {
    /// # Safety
    /// `metadata` is alive.
    unsafe fn read(is_datetime: bool, metadata: *const npyffi::PyArray_DatetimeMetaData) -> Self {
        // SAFETY: the caller's promise. The struct is two integers.
        let [unit, multiple] = unsafe { *metadata.cast::<[c_int; 2]>() };
        Self { is_datetime, unit: unit as usize, multiple }
    }

    /// The type and the count of a `datetime64` or a `timedelta64` scalar. NumPy has been imported.
    pub fn of_scalar(object: &Bound<'_, PyAny>) -> Option<(Self, u64)> {
        let classes = [NpyTypes::PyTimedeltaArrType_Type, NpyTypes::PyDatetimeArrType_Type];
        // SAFETY: the classes are alive. After the header of an instance lie its count and metadata.
        unsafe {
            let is_instance = |class| {
                ffi::PyObject_TypeCheck(
                    object.as_ptr(),
                    npyffi::get_type_object(object.py(), class),
                ) != 0
            };
            let is_datetime = classes.into_iter().position(is_instance)? == 1;
            let count = object.as_ptr().add(1).cast::<u64>();
            Some((Self::read(is_datetime, count.add(1).cast()), *count))
        }
    }
}
