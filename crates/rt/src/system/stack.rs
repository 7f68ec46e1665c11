//! Room on the current thread's stack, which its creator may have made very small.

/// Kept free below the limit, for the frame that crosses it and for signal handlers.
const MARGIN_BYTES: usize = 512 << 10;

/// The most that recursion may use, since the main thread's stack can be unlimited.
const MAX_BYTES: usize = 64 << 20;

/// Enough for Python's compiler, for ours on code of a usual depth, and for any kernel's frame.
const AMPLE_BYTES: usize = 4 << 20;

/// Enough for the deepest code that the front ends accept.
const VAST_BYTES: usize = 32 << 20;

/// Runs `action` on this stack if that has ample room, and otherwise on a temporary one.
pub fn with_ample_room<R>(action: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(AMPLE_BYTES, 2 * AMPLE_BYTES, action)
}

/// For the passes and the back ends, which recurse as deeply as the code nests. No thread has this
/// much room, so it costs a temporary stack.
pub fn with_vast_room<R>(action: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(VAST_BYTES, 2 * VAST_BYTES, action)
}

/// The lowest address that recursive code may reach, inside [`with_ample_room`].
pub(crate) fn limit() -> usize {
    let marker = 0u8;
    let here = std::ptr::from_ref(std::hint::black_box(&marker)).addr();
    let room = stacker::remaining_stack().unwrap_or(AMPLE_BYTES).min(MAX_BYTES);
    here.saturating_sub(room.saturating_sub(MARGIN_BYTES))
}
