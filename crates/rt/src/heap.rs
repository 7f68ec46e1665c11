//! Heap blocks: the memory of compiled code's arrays and containers, with reference counts.
//!
//! A block is a header and then its contents, both aligned to a cache line. Any thread may retain
//! and release one. A block of *cells* knows which of its words are blocks, and releases them when
//! it dies. A *foreign* block stands for an object of the host's; since its last reference may go
//! on a thread that cannot touch such objects, it then waits for [`collect`].

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, fence};

use crate::spare;
use crate::system::memory;

/// Where a block's contents start, and what they are aligned to.
pub const HEADER_BYTES: usize = 64;

/// Where in a block's header the size of its contents lies.
pub const SIZE_OFFSET: usize = std::mem::offset_of!(Header, bytes);

const MALLOC_ALIGNMENT: usize = 16;

/// From this size on a block asks for huge pages, as NumPy's arrays do.
const HUGE_BYTES: usize = 4 << 20;

/// `calloc` passes by the allocator's per-thread cache, so below this size it is the slower way.
const CALLOC_BYTES: usize = 1024;

#[repr(C, align(64))]
pub struct Header {
    references: AtomicUsize,
    /// The size of the contents, which compiled code reads.
    bytes: usize,
    allocation: *mut c_void,
    contents: Contents,
    /// Links dead blocks: those still to be freed, or those that wait for [`collect`].
    next: *mut Header,
    is_counted: bool,
}

const _: () = assert!(size_of::<Header>() == HEADER_BYTES);

#[derive(Clone, Copy)]
enum Contents {
    Bytes,
    /// Bytes that [`crate::text`] lays out.
    Text,
    /// `owners` has a bit for each word of a cell that is null or a block.
    Cells {
        count: usize,
        words: u32,
        owners: u64,
    },
    Foreign(NonNull<c_void>),
}

static DEAD_FOREIGN: AtomicPtr<Header> = AtomicPtr::new(ptr::null_mut());
static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static LIVE: AtomicUsize = AtomicUsize::new(0);

/// How many of the blocks made since the first call of this are alive. Until then none is counted,
/// which would cost every allocation a write to shared memory.
pub fn live_blocks() -> usize {
    IS_COUNTING.store(true, Relaxed);
    LIVE.load(Relaxed)
}

/// The size of the allocation for a block with these contents.
#[inline]
fn total_bytes(bytes: usize) -> usize {
    bytes.saturating_add(2 * HEADER_BYTES - MALLOC_ALIGNMENT)
}

/// Memory from the C library, or null.
#[inline]
fn allocate_fresh(total: usize, is_cleared: bool) -> *mut c_void {
    // SAFETY: both take any size.
    unsafe { if is_cleared { libc::calloc(1, total) } else { libc::malloc(total) } }
}

/// The same for a large block, which takes a spare allocation if it can.
fn allocate_large(total: usize, is_cleared: bool) -> *mut c_void {
    let total = spare::size_class(total);
    if !is_cleared && let Some(allocation) = spare::take(total) {
        return allocation;
    }
    let mut allocation = allocate_fresh(total, is_cleared);
    if allocation.is_null() && spare::free_all() {
        allocation = allocate_fresh(total, is_cleared);
    }
    if !allocation.is_null() && total >= HUGE_BYTES {
        // SAFETY: the advice concerns the allocation's own pages, and changes no contents.
        unsafe { memory::advise_huge_pages(allocation, total) };
    }
    allocation
}

/// Null if there is no room.
#[inline]
fn create(bytes: usize, zeroed: bool, contents: Contents) -> *mut Header {
    let total = total_bytes(bytes);
    if total > isize::MAX as usize {
        return ptr::null_mut();
    }
    let is_cleared = zeroed && bytes >= CALLOC_BYTES;
    let allocation = match total {
        ..spare::LEAST_BYTES => allocate_fresh(total, is_cleared),
        _ => allocate_large(total, is_cleared),
    };
    if allocation.is_null() {
        return ptr::null_mut();
    }
    // SAFETY: the allocation has room for an aligned header and `bytes` after it.
    unsafe {
        let header = allocation.map_addr(|at| at.next_multiple_of(HEADER_BYTES)).cast::<Header>();
        let is_counted = IS_COUNTING.load(Relaxed);
        if is_counted {
            LIVE.fetch_add(1, Relaxed);
        }
        let (references, next) = (AtomicUsize::new(1), ptr::null_mut());
        header.write(Header { references, bytes, allocation, contents, next, is_counted });
        if zeroed && !is_cleared {
            header.add(1).cast::<u8>().write_bytes(0, bytes);
        }
        header
    }
}

/// A block with one reference, or null.
pub extern "C" fn allocate(bytes: i64, zeroed: bool) -> *mut Header {
    create(bytes as usize, zeroed, Contents::Bytes)
}

/// A zeroed block of `count` cells of `words` words, or null. `owners` has a bit for each word of a
/// cell that is to be released with the block.
pub extern "C" fn allocate_cells(count: i64, words: i64, owners: u64) -> *mut Header {
    let (Ok(count), Ok(words)) = (usize::try_from(count), u32::try_from(words)) else {
        return ptr::null_mut();
    };
    let contents =
        if owners == 0 { Contents::Bytes } else { Contents::Cells { count, words, owners } };
    create(count.saturating_mul(8 * words as usize), true, contents)
}

/// # Safety
/// `block` is alive.
pub unsafe extern "C" fn retain(block: *mut Header) {
    // SAFETY: the caller's promise.
    unsafe { (*block).references.fetch_add(1, Relaxed) };
}

/// # Safety
/// The caller has a reference to `block`, and gives it up.
pub unsafe extern "C" fn release(block: *mut Header) {
    // SAFETY: the caller's promise. Nothing else reaches a block whose last reference has gone, and
    // its cells hold one reference to each block that they name.
    unsafe {
        let mut pending = if was_last(block) { block } else { return };
        while let Some(dead) = NonNull::new(pending).map(NonNull::as_ptr) {
            pending = (*dead).next;
            match (*dead).contents {
                Contents::Bytes | Contents::Text => {}
                Contents::Cells { count, words, owners } => {
                    for cell in 0..count {
                        let cell = dead.add(1).cast::<*mut Header>().add(cell * words as usize);
                        let mut rest = owners;
                        while rest != 0 {
                            let owned = *cell.add(rest.trailing_zeros() as usize);
                            if !owned.is_null() && was_last(owned) {
                                (*owned).next = pending;
                                pending = owned;
                            }
                            rest &= rest - 1;
                        }
                    }
                }
                Contents::Foreign(_) => {
                    _ = DEAD_FOREIGN.fetch_update(Release, Relaxed, |first| {
                        (*dead).next = first;
                        Some(dead)
                    });
                    continue;
                }
            }
            free(dead);
        }
    }
}

/// Drops a reference, and returns whether it was the last. The holder of the only reference cannot
/// race with another thread, so it skips the atomic write.
///
/// # Safety
/// The caller has a reference to `block`, and gives it up.
#[inline]
unsafe fn was_last(block: *mut Header) -> bool {
    // SAFETY: the caller's reference keeps the block alive.
    let references = unsafe { &(*block).references };
    let was_last = references.load(Relaxed) == 1 || references.fetch_sub(1, Release) == 1;
    if was_last {
        fence(Acquire);
    }
    was_last
}

/// # Safety
/// `block` came from `create`, has no references left, and is not used again.
#[inline]
unsafe fn free(block: *mut Header) {
    // SAFETY: the caller's promise.
    unsafe {
        if (*block).is_counted {
            LIVE.fetch_sub(1, Relaxed);
        }
        match total_bytes((*block).bytes) {
            ..spare::LEAST_BYTES => libc::free((*block).allocation),
            total => spare::keep((*block).allocation, spare::size_class(total)),
        }
    }
}

/// Passes the object of each foreign block that has died to `dispose`.
#[inline]
pub fn collect(mut dispose: impl FnMut(NonNull<c_void>)) {
    if DEAD_FOREIGN.load(Relaxed).is_null() {
        return;
    }
    let mut next = DEAD_FOREIGN.swap(ptr::null_mut(), Acquire);
    while !next.is_null() {
        // SAFETY: the swap made these dead blocks ours alone.
        let contents = unsafe {
            let dead = next;
            let contents = (*dead).contents;
            next = (*dead).next;
            free(dead);
            contents
        };
        if let Contents::Foreign(object) = contents {
            dispose(object);
        }
    }
}

/// One reference to a block.
pub struct Block(NonNull<Header>);

// SAFETY: the count is atomic, and the rest of a live header is never written.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Block {
    /// As [`allocate_cells`].
    pub fn cells(count: usize, words: usize, owners: u64) -> Option<Self> {
        NonNull::new(allocate_cells(count as i64, words as i64, owners)).map(Self)
    }

    /// A block for the code points of a string, which are not set.
    pub(crate) fn text(bytes: usize) -> Option<Self> {
        NonNull::new(create(bytes, false, Contents::Text)).map(Self)
    }

    /// The start and the size of the contents, if [`Self::text`] has made the block at `word`.
    ///
    /// # Safety
    /// The word is null or a live block.
    pub(crate) unsafe fn text_contents(word: u64) -> Option<(*mut u8, usize)> {
        let header = ptr::with_exposed_provenance_mut::<Header>(word as usize);
        // SAFETY: the caller's promise.
        let Header { contents: Contents::Text, bytes, .. } = (unsafe { header.as_ref() })? else {
            return None;
        };
        Some((header.wrapping_add(1).cast(), *bytes))
    }

    /// A block without contents, after whose death [`collect`] yields `object`.
    pub fn foreign(object: NonNull<c_void>) -> Option<Self> {
        NonNull::new(create(0, false, Contents::Foreign(object))).map(Self)
    }

    /// Takes over the reference that `word` stands for, unless it is null.
    ///
    /// # Safety
    /// The word is null or a block, to which the caller has a reference.
    #[inline]
    pub unsafe fn from_word(word: u64) -> Option<Self> {
        NonNull::new(ptr::with_exposed_provenance_mut(word as usize)).map(Self)
    }

    /// A new reference to the block at `word`, unless that is null.
    ///
    /// # Safety
    /// The word is null or a live block.
    #[inline]
    pub unsafe fn share(word: u64) -> Option<Self> {
        // SAFETY: the caller's promise, and then the reference just added.
        unsafe { Self::from_word(word).inspect(|block| retain(block.0.as_ptr())) }
    }

    /// The block as compiled code holds it.
    #[inline]
    pub fn word(&self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    /// The same, and the word now stands for this reference.
    #[inline]
    pub fn into_word(self) -> u64 {
        std::mem::ManuallyDrop::new(self).word()
    }

    pub fn contents(&self) -> *mut u64 {
        self.0.as_ptr().wrapping_add(1).cast()
    }

    /// The host's object, if this is a foreign block.
    pub fn object(&self) -> Option<NonNull<c_void>> {
        // SAFETY: the block is alive.
        match unsafe { self.0.as_ref() }.contents {
            Contents::Foreign(object) => Some(object),
            _ => None,
        }
    }
}

impl Clone for Block {
    fn clone(&self) -> Self {
        // SAFETY: the block is alive.
        unsafe { retain(self.0.as_ptr()) };
        Self(self.0)
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is a reference.
        unsafe { release(self.0.as_ptr()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_chain_of_cells_dies_without_recursion_and_hands_back_its_object() {
        let object = NonNull::<u64>::dangling().cast();
        let mut chain = Block::foreign(object).unwrap();
        for _ in 0..1_000_000 {
            let link = Block::cells(1, 2, 0b10).unwrap();
            assert_eq!(link.word() % 64, 0);
            // SAFETY: the cell has two words.
            unsafe { link.contents().add(1).write(chain.into_word()) };
            chain = link;
        }
        let mut collected = Vec::new();
        collect(|object| collected.push(object));
        assert_eq!(collected, []);
        drop(chain);
        collect(|object| collected.push(object));
        assert_eq!(collected, [object]);
    }

    #[test]
    fn impossible_sizes_give_null() {
        assert!(allocate(-1, false).is_null());
        assert!(allocate(i64::MAX, true).is_null());
        assert!(allocate_cells(i64::MAX, 4, 1).is_null());
        assert!(allocate_cells(-1, 0, 0).is_null());
    }
}
