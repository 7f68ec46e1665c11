//! The routines that generated code calls: those of hotloop's runtime, of CPython and of C.
//!
//! Each has one row in `table.rs`, which gives its signature and its effects. The row is checked
//! from both sides. The verifier checks every call against it, and the crate that has the function
//! checks that against it while it compiles (see [`crate::routine_addresses`]). To add a routine,
//! write its function and its row.

mod linking;
mod table;

pub use linking::CType;

use crate::Scalar;

/// A fact about a routine that a pass or the driver relies on.
///
/// Unless one of these says otherwise, a routine may keep its pointer arguments, may read and write
/// what they lead to, and may depend on and change the state of the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It makes a block of the runtime's heap, or a value in one, and does nothing else.
    Allocates,
    /// It goes only by its arguments and what they lead to, and writes only to memory that is new.
    Stateless,
    /// It changes the reference count of a block, and leaves the contents of live blocks alone.
    CountsReferences,
    /// It writes through its first argument what its second holds or points to, and does nothing
    /// else.
    Copies,
    /// It goes only by its arguments, and changes only what its first leads to.
    Rearranges,
    /// It starts a stretch of code that only one thread runs at a time.
    Locks,
    /// It ends such a stretch.
    Unlocks,
    /// It only returns a number that differs between the threads of a parallel loop.
    IdentifiesThread,
    /// It only returns a number that is the same in every iteration of a parallel loop.
    LoopInvariant,
    /// Every call on a thread gives the same result, so calls may be merged and moved.
    Speculatable,
    /// It may wait, or run for long, and it does not poll for Ctrl-C.
    MayBlock,
    /// Its caller must hold the GIL.
    NeedsGil,
    /// It may take the GIL by itself, on whichever thread calls it.
    CallsPython,
}

struct Row {
    symbol: &'static str,
    parameters: &'static [Scalar],
    result: Option<Scalar>,
    effects: &'static [Effect],
}

macro_rules! symbol {
    ($prefix:literal $function:ident) => {
        concat!($prefix, stringify!($function))
    };
    ($prefix:literal $function:ident $alias:ident) => {
        concat!($prefix, stringify!($alias))
    };
}

macro_rules! result {
    () => {
        None
    };
    ($scalar:ident) => {
        Some(Scalar::$scalar)
    };
}

macro_rules! declare {
    ($($section:ident $prefix:literal {$(
        $(#[$doc:meta])*
        $variant:ident = $module:ident::$function:ident $(as $alias:ident)?
        ($($parameter:ident: $scalar:ident),*) $(-> $result:ident)? [$($effect:ident),*];
    )*})*) => {
        /// A C function that the compiler knows. It cannot fail in the IR's sense.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Routine {
            $($($(#[$doc])* $variant,)*)*
        }

        impl Routine {
            pub const ALL: &[Self] = &[$($(Self::$variant,)*)*];

            /// The routine that a symbol of machine code, of IR text or of a C declaration names.
            pub fn from_symbol(symbol: &str) -> Option<Self> {
                match symbol {
                    $($(symbol!($prefix $function $($alias)?) => Some(Self::$variant),)*)*
                    _ => None,
                }
            }
        }

        /// In the order of the variants.
        const ROWS: &[Row] = &[$($(Row {
            symbol: symbol!($prefix $function $($alias)?),
            parameters: &[$(Scalar::$scalar),*],
            result: result!($($result)?),
            effects: &[$(Effect::$effect),*],
        },)*)*];
    };
}

crate::routine_table!(declare);

impl Routine {
    /// The name by which machine code refers to it.
    pub const fn symbol(self) -> &'static str {
        ROWS[self as usize].symbol
    }

    pub const fn parameters(self) -> &'static [Scalar] {
        ROWS[self as usize].parameters
    }

    pub const fn result(self) -> Option<Scalar> {
        ROWS[self as usize].result
    }

    pub fn has(self, effect: Effect) -> bool {
        ROWS[self as usize].effects.contains(&effect)
    }

    /// Whether it can be called with arguments of these types.
    pub const fn accepts(self, arguments: &[Scalar]) -> bool {
        let (parameters, mut position) = (self.parameters(), 0);
        while position < parameters.len() && position < arguments.len() {
            if !is_passed_like(parameters[position], arguments[position]) {
                return false;
            }
            position += 1;
        }
        parameters.len() == arguments.len()
    }
}

/// Whether C passes the two types in the same way. A sign only matters to an integer that is
/// narrower than `int`, since that is extended.
const fn is_passed_like(a: Scalar, b: Scalar) -> bool {
    a as u8 == b as u8
        || (a.is_integer() && b.is_integer() && a.bytes() == b.bytes() && a.bytes() >= 4)
}

#[cfg(test)]
mod tests {
    use super::Routine;
    use crate::{Module, verify};

    #[test]
    fn a_symbol_names_one_routine() {
        for routine in Routine::ALL {
            assert_eq!(Routine::from_symbol(routine.symbol()), Some(*routine));
        }
    }

    #[test]
    fn the_verifier_checks_a_call_against_its_row() {
        let is_valid = |call: &str| {
            let text =
                format!("func @f(%n: i64, %u: u64, %i: i32, %b: bool, %p: ptr) -> () {{ {call} }}");
            verify(&text.parse::<Module>().unwrap()).is_ok()
        };
        assert!(is_valid("%r: ptr = call @hotloop_allocate(%n, %b)"));
        assert!(is_valid("%r: ptr = call @hotloop_allocate(%u, %b)"));
        for call in [
            "%r: ptr = call @hotloop_allocate(%i, %b)",
            "%r: ptr = call @hotloop_allocate(%p, %b)",
            "%r: ptr = call @hotloop_allocate(%n)",
            "%r: ptr = call @hotloop_allocate(%n, %b, %b)",
            "%r: i64 = call @hotloop_allocate(%n, %b)",
            "call @hotloop_allocate(%n, %b)",
        ] {
            assert!(!is_valid(call), "{call}");
        }
    }
}
