//! The limits that keep any source from exhausting time, memory or the stack. Past one of them, a
//! front end or the driver refuses the code. `docs/limits.md` states each in the words given here.

macro_rules! limits {
    ($($name:ident = $value:expr, $what:literal;)*) => {
        $(#[doc = $what] pub const $name: usize = $value;)*

        #[cfg(test)]
        const TABLE: &[(&str, usize, &str)] = &[$((stringify!($name), $name, $what),)*];
    };
}

limits! {
    MAX_SOURCE_BYTES = 16 << 20, "One text or file, and a Cython module with all that it reads";
    MAX_NESTING = 400, "Nesting of brackets, blocks, prefix operators and conditional expressions";
    MAX_CHAIN = 3000, "Arms of an `elif` ladder, and operators in a chain of Python or Cython";
    MAX_DECLARATOR_LAYERS = 32, "Levels of pointer and array in a C type, and of `::` in a name";
    MAX_TYPE_NESTING = 100, "Nesting of tuples, containers and structs in Python or Cython";
    MAX_TYPE_PARTS = 1 << 16, "Members of such a type, counting those of its members";
    MAX_STATEMENTS = 2_000_000, "Operations of a kernel or a function, after inlining";
    MAX_OPERANDS = 64, "Parameters of a kernel or a ufunc";
    MAX_DIMENSIONS = 64, "Dimensions of an array";

    MAX_EXPANSION = 1_000_000, "Tokens from macro expansion, and bytes from `#` and `##`";
    MAX_STEPS = 1_000_000, "Expressions and statements, counting each inlined call and template instance";
    MAX_VALUES = 500_000, "IR values in one function";
    MAX_CALLEE_DEPTH = 3, "Function templates nested in each other's template arguments";
    MAX_TYPE_BYTES = 1 << 20, "A constant table, or any type";
    MAX_LOCAL_BYTES = 64 << 10, "A local variable";
    MAX_FRAME_BYTES = 256 << 10, "All local arrays, counting each inlined call";

    MAX_TYPING_STEPS = 1_000_000, "Steps of typing, counting each unrolled iteration and each variant of a callee";
    MAX_CALL_DEPTH = 1000, "Functions in one chain of calls";
    MAX_VARIANTS_IN_CHAIN = 100, "Variants of one function in a chain of calls";
    MAX_REPEATED_TUPLE = 1000, "Items of a tuple that is made by `*`";
    MAX_UNROLLED_RANGE = 256, "Items of a tuple that is made from a `range`";
    MAX_ARGUMENT_NESTING = 32, "Nesting of tuples and lists in an argument or a global";

    MAX_OPEN_FILES = 64, "Nesting of `include` and `cimport`";
    MAX_CONSTANT_SIZE = 1_000_000, "Items and characters in the value of a `DEF`";
    MAX_SPECIALISATIONS = 4096, "Specialisations of a fused function";
    MAX_VIEW_DIMENSIONS = 8, "Dimensions of a memoryview";
    MAX_C_DATA_BYTES = 1 << 30, "A C array, a struct, the fields of a class, or all C globals";
    MAX_C_FRAME_BYTES = 8 << 20, "All local arrays and structs of a function";
}

/// A limit in bytes, as messages and the manual give it.
pub fn in_units(bytes: usize) -> String {
    let power = (bytes.trailing_zeros() / 10).min(3);
    format!("{} {}", bytes >> (10 * power), ["bytes", "KiB", "MiB", "GiB"][power as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_states_each_limit() {
        let manual = include_str!("../../../docs/limits.md").replace(',', "");
        for (name, value, what) in TABLE {
            let value = if name.ends_with("_BYTES") { in_units(*value) } else { value.to_string() };
            let row = format!("| {what} | {value} |");
            assert!(manual.contains(&row.replace(',', "")), "{row}");
        }
    }
}
