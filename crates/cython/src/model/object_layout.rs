//! The fields of CPython's objects that generated code reads directly, where C would use a macro.
//!
//! Counted from the end of an object's header, their offsets are the same in every version. The
//! runtime checks each on a real object before it loads a module.

/// A field, as its distance in bytes from the end of the header.
#[derive(Clone, Copy, Debug)]
pub struct Member(i32);

impl Member {
    /// Its offset in an object whose header, a `PyObject`, has this size.
    pub fn offset(self, header: u32) -> u32 {
        header.saturating_add_signed(self.0)
    }
}

pub const TYPE: Member = Member(-8);
pub const FLOAT_VALUE: Member = Member(0);
pub const CELL_CONTENTS: Member = Member(0);
/// Of a string of any kind, a list, a tuple or a dict.
pub const LENGTH: Member = Member(0);
pub const SET_LENGTH: Member = Member(8);
pub const BYTES: Member = Member(16);
pub const BYTEARRAY_START: Member = Member(24);
pub const TYPE_FLAGS: Member = Member(152);
pub const DICT_OFFSET: Member = Member(272);
/// A flag that our classes have, and none that a `class` statement makes.
pub const IMMUTABLE_TYPE: i64 = 1 << 8;
