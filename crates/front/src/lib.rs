//! Front ends: from the text that users write to typed IR.

pub mod c;
pub mod python;
