//! Front ends: from the text that users write to typed IR.

pub mod c;
mod floats;
pub mod python;
