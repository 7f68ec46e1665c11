//! What a call consists of: its arguments and its options.

#![allow(unsafe_code)]

use hotloop_ir::DType;

use crate::{Casting, Number};

#[derive(Clone, Copy, Debug, Default)]
pub struct ViewFlags {
    /// In C order, without gaps.
    pub contiguous: bool,
    pub aligned: bool,
    pub writable: bool,
    /// In the other byte order than the machine's.
    pub swapped: bool,
}

/// An array in this process's memory.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    pub(crate) data: usize,
    pub(crate) shape: &'a [usize],
    /// In bytes.
    pub(crate) strides: &'a [isize],
    pub(crate) dtype: DType,
    pub(crate) flags: ViewFlags,
    /// The number of dimensions, the dtype and the flags, to compare at once.
    pub(crate) tag: u32,
}

impl<'a> View<'a> {
    /// # Safety
    /// For `'a`, every element that these describe is live memory, and `flags` are true of it.
    /// Under [`Order::Indexed`], so is every element that the offsets lead to.
    #[inline]
    pub unsafe fn new(
        data: usize,
        shape: &'a [usize],
        strides: &'a [isize],
        dtype: DType,
        flags: ViewFlags,
    ) -> Self {
        // The flags get the positions that NumPy gives them, so that packing compiles to one mask.
        let bits =
            [(flags.contiguous, 0), (flags.swapped, 1), (flags.aligned, 8), (flags.writable, 10)];
        let kind = (shape.len() as u32) << 24 | (dtype as u32) << 16;
        let tag = bits.into_iter().fold(kind, |tag, (flag, bit)| tag | u32::from(flag) << bit);
        Self { data, shape, strides, dtype, flags, tag }
    }

    /// The stride along `axis` of a loop over `ndim` axes, which the array's own leading axes are
    /// broadcast to. Its last `core` axes take no part.
    #[inline]
    pub(crate) fn broadcast_stride(&self, core: usize, axis: usize, ndim: usize) -> isize {
        match (axis + self.shape.len() - core).checked_sub(ndim) {
            Some(own) if self.shape[own] != 1 => self.strides[own],
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    Array(View<'a>),
    Number(Number),
    /// An output that the launch is to allocate.
    Absent,
}

impl<'a> Argument<'a> {
    #[inline]
    pub(crate) fn view(&self) -> Option<&View<'a>> {
        if let Self::Array(view) = self { Some(view) } else { None }
    }
}

/// How the elements of a call may be ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Freely, with the result that copies of the inputs would give.
    Any,
    /// One at a time in C order, each seeing what the earlier ones wrote. This makes folds.
    Serial,
    /// Serially, with the first input and the output displaced by the `int64` byte offsets in one
    /// more argument. This makes a ufunc's `at`.
    Indexed,
}

/// The keyword arguments of a call. Each kind of kernel reads those that it has.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// The number of elements, where no array gives it.
    pub size: Option<usize>,
    /// The axes to reduce; `None` for all.
    pub axes: Option<&'a [i64]>,
    pub keepdims: bool,
    /// The output type that picks a ufunc's loop.
    pub dtype: Option<DType>,
    pub casting: Casting,
    /// Whether one more argument, of `bool`, says which elements to compute.
    pub masked: bool,
    pub order: Order,
    /// Whether arrays with core dimensions cannot be cast, as on a GPU.
    pub keeps_arrays: bool,
}

impl Options<'_> {
    pub const NONE: Self = Self {
        size: None,
        axes: None,
        keepdims: false,
        dtype: None,
        casting: Casting::SameKind,
        masked: false,
        order: Order::Any,
        keeps_arrays: false,
    };
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self::NONE
    }
}

/// An output that a launch asks its caller to allocate.
#[derive(Clone, Copy, Debug)]
pub struct NewArray<'a> {
    pub dtype: DType,
    pub shape: &'a [usize],
    /// Otherwise it is in C order.
    pub fortran: bool,
    /// Otherwise it may hold anything.
    pub zeroed: bool,
}
