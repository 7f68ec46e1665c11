//! The value of a memoryview, and the geometry of its elements.

use std::ptr::{null, null_mut};

use hotloop_driver::cython::tables::Shape;
use hotloop_driver::cython::types::Layout;
use hotloop_driver::cython::types::view::{self, Form, MAX_DIMENSIONS};

use super::owner::{Owner, is_present};

/// A memoryview's value, with room for any number of dimensions. It does not by itself hold a
/// reference to its owner.
///
/// A slice is *valid* for a type of element if each index within its shape leads to a valid value
/// of that type.
#[derive(Clone, Copy)]
pub struct Slice {
    pub owner: *const Owner,
    pub data: *mut u8,
    pub ndim: usize,
    pub shape: [isize; MAX_DIMENSIONS],
    pub strides: [isize; MAX_DIMENSIONS],
}

impl Slice {
    pub const EMPTY: Self =
        Self { owner: null(), data: null_mut(), ndim: 0, shape: [0; _], strides: [0; _] };

    /// Reads a memoryview of compiled code. The owner of `None` becomes null.
    ///
    /// # Safety
    /// `value` points to a memoryview of this form and of `ndim` dimensions, which are at most
    /// [`MAX_DIMENSIONS`].
    pub unsafe fn read(value: *const u8, ndim: usize, form: Form) -> Self {
        let words = value.cast::<isize>();
        // SAFETY: the view has all the words of its form, and the arrays have room.
        unsafe {
            let owner = Some(*words.cast()).filter(|owner| is_present(*owner)).unwrap_or(null());
            let mut slice = Self { owner, data: *words.add(1).cast(), ndim, ..Self::EMPTY };
            words.add(2).copy_to(slice.shape.as_mut_ptr(), ndim);
            words
                .byte_add(form.strides(ndim as u8) as usize)
                .copy_to(slice.strides.as_mut_ptr(), ndim);
            slice
        }
    }

    /// Stores it as a memoryview of compiled code.
    ///
    /// # Safety
    /// `value` is aligned and has room for a memoryview of this form and this many dimensions.
    #[inline]
    pub unsafe fn write(&self, value: *mut u8, form: Form) {
        let (words, ndim) = (value.cast::<isize>(), self.ndim as u8);
        // SAFETY: there is room for all the words of this form.
        unsafe {
            (*words.cast(), *words.add(1).cast()) = (self.owner, self.data);
            let strides = words.byte_add(form.strides(ndim) as usize);
            for axis in 0..self.ndim {
                (*words.add(2 + axis), *strides.add(axis)) = (self.shape[axis], self.strides[axis]);
            }
            for offset in form.suboffsets(ndim) {
                *words.byte_add(offset as usize) = view::DIRECT as isize;
            }
        }
    }

    /// The number of elements.
    pub fn count(&self) -> isize {
        self.shape[..self.ndim].iter().product()
    }

    /// The axes, from the one that varies fastest in this layout.
    fn axes(&self, layout: Layout) -> impl Iterator<Item = usize> + use<> {
        let ndim = self.ndim;
        (0..ndim).map(move |at| if layout == Layout::Fortran { at } else { ndim - 1 - at })
    }

    /// Sets the strides of a contiguous array whose elements are `stride` bytes long.
    pub fn pack(&mut self, layout: Layout, mut stride: isize) {
        for axis in self.axes(layout) {
            self.strides[axis] = stride;
            stride = stride.saturating_mul(self.shape[axis]);
        }
    }

    pub fn has_layout(&self, layout: Layout, itemsize: isize) -> bool {
        if layout == Layout::Strided || self.count() == 0 {
            return true;
        }
        let mut packed = itemsize;
        self.axes(layout).all(|axis| {
            let (length, stride) = (self.shape[axis], packed);
            packed = packed.saturating_mul(length);
            length == 1 || self.strides[axis] == stride
        })
    }

    /// The same elements, with leading axes of length one added.
    pub fn with_dimensions(&self, ndim: usize) -> Self {
        let (added, mut wider) = (ndim - self.ndim, Self { ndim, ..*self });
        wider.shape[..added].fill(1);
        wider.shape[added..ndim].copy_from_slice(&self.shape[..self.ndim]);
        wider.strides[added..ndim].copy_from_slice(&self.strides[..self.ndim]);
        wider
    }

    /// The addresses that its elements span.
    pub fn extent(&self, element: &Shape) -> std::ops::Range<isize> {
        let reaches =
            || (0..self.ndim).map(|axis| (self.shape[axis] - 1).max(0) * self.strides[axis]);
        let (down, up): (isize, isize) =
            (reaches().map(|it| it.min(0)).sum(), reaches().map(|it| it.max(0)).sum());
        self.data as isize + down..self.data as isize + up + element.size() as isize
    }
}
