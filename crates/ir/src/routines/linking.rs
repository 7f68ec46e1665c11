//! Ties the rows of the table to Rust functions, and checks the two against each other.

use super::{Routine, is_passed_like};
use crate::Scalar;

/// Expands to a `fn(Routine) -> Option<usize>` that gives the address of each routine in one
/// section of the table. The modules that the section's rows name must be in scope. A second argument
/// is the marker of the caller's own implementations of [`CType`].
///
/// It does not compile if a function's signature differs from its row:
///
/// ```compile_fail,E0080
/// mod math {
///     pub extern "C" fn pow(base: f64, _exponent: f32) -> f64 { base }
/// }
/// type Marker = ();
/// let address = hotloop_ir::link_section!({
///     Pow = math::pow(base: F64, exponent: F64) -> F64 [];
/// });
/// ```
#[macro_export]
macro_rules! routine_addresses {
    ($section:ident) => {
        $crate::routine_addresses!($section, ())
    };
    ($section:ident, $marker:ty) => {{
        use $crate::link_section;
        type Marker = $marker;
        $crate::routine_table!(link_section[$section])
    }};
}

/// Skips to the section in brackets, and then links its rows.
#[doc(hidden)]
#[macro_export]
macro_rules! link_section {
    ([runtime] runtime $prefix:tt $rows:tt $($rest:tt)*) => { $crate::link_section!($rows) };
    ([function] function $prefix:tt $rows:tt $($rest:tt)*) => { $crate::link_section!($rows) };
    ([cython] cython $prefix:tt $rows:tt $($rest:tt)*) => { $crate::link_section!($rows) };
    ([cpython] cpython $prefix:tt $rows:tt $($rest:tt)*) => { $crate::link_section!($rows) };
    ([libc] libc $prefix:tt $rows:tt $($rest:tt)*) => { $crate::link_section!($rows) };
    ([$wanted:ident] $other:ident $prefix:tt $rows:tt $($rest:tt)*) => {
        $crate::link_section!([$wanted] $($rest)*)
    };
    (@inferred $parameter:ident) => { _ };
    ({$(
        $(#[$doc:meta])*
        $variant:ident = $module:ident::$function:ident $(as $alias:ident)?
        ($($parameter:ident: $scalar:ident),*) $(-> $result:ident)? [$($effect:ident),*];
    )*}) => {{
        $(const _: () = assert!(
            $crate::Routine::$variant.is_implemented_by::<Marker, _>(
                $module::$function
                    as unsafe extern "C" fn($($crate::link_section!(@inferred $parameter)),*) -> _
            ),
            concat!("`", stringify!($function), "` differs from its row in the table of routines")
        );)*
        |routine: $crate::Routine| match routine {
            $($crate::Routine::$variant => {
                Some(($module::$function as *const ()).expose_provenance())
            })*
            _ => None,
        }
    }};
}

impl Routine {
    /// Whether `_function` has this routine's signature.
    pub const fn is_implemented_by<M, F: CFunction<M>>(self, _function: F) -> bool {
        self.accepts(F::PARAMETERS)
            && match (self.result(), F::RESULT) {
                (Some(declared), Some(actual)) => is_passed_like(declared, actual),
                (declared, actual) => declared.is_none() && actual.is_none(),
            }
    }
}

/// A Rust type that C passes as one scalar, or returns as nothing.
///
/// The marker `M` lets a crate implement this for a third crate's type, which Rust allows only if
/// the implementation names one of its own.
pub trait CType<M> {
    const SCALAR: Option<Scalar>;
}

/// A pointer to a C function.
pub trait CFunction<M>: Copy {
    const PARAMETERS: &[Scalar];
    const RESULT: Option<Scalar>;
}

impl<M> CType<M> for () {
    const SCALAR: Option<Scalar> = None;
}

/// A reference or a function pointer that may be null.
impl<M, T: CType<M>> CType<M> for Option<T> {
    const SCALAR: Option<Scalar> = {
        assert!(size_of::<Self>() == size_of::<T>());
        T::SCALAR
    };
}

macro_rules! c_scalars {
    ($($scalar:ident: $($(<$generic:ident>)? for $ty:ty),*;)*) => {$($(
        impl<M $(, $generic)?> CType<M> for $ty {
            const SCALAR: Option<Scalar> = Some(Scalar::$scalar);
        }
    )*)*};
}

c_scalars! {
    Bool: for bool;
    I32: for i32;
    U32: for u32;
    I64: for i64, for isize;
    U64: for u64, for usize;
    F32: for f32;
    F64: for f64;
    Ptr: <T> for *const T, <T> for *mut T, <T> for &T, <T> for &mut T;
}

macro_rules! c_functions {
    ($(($($parameter:ident)*))*) => {$(
        impl<M, R, $($parameter),*> CType<M> for unsafe extern "C" fn($($parameter),*) -> R {
            const SCALAR: Option<Scalar> = Some(Scalar::Ptr);
        }

        impl<M, R: CType<M>, $($parameter: CType<M>),*> CFunction<M>
            for unsafe extern "C" fn($($parameter),*) -> R
        {
            const PARAMETERS: &[Scalar] = &[$($parameter::SCALAR.unwrap()),*];
            const RESULT: Option<Scalar> = R::SCALAR;
        }
    )*};
}

c_functions!(() (A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E F) (A B C D E F G));
