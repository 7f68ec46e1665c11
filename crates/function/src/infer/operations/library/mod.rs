//! Functions known by name. The few that types or loops depend on are here, in tables; every other
//! name is looked up in the prelude.

mod builtins;
mod intrinsics;
mod machine;
mod numpy;
mod ufunc_keywords;
mod ufuncs;

use hotloop_lower::binding::{Mismatch, Parameters};

use crate::infer::context::Context;
use crate::infer::effects::note_library_call;
use crate::infer::error::{Result, refuse};
use crate::infer::literals::{call_implementation, find_implementation};
use crate::infer::operations::arrays::expression::unfused;
use crate::infer::operations::attributes::host_attribute;
use crate::infer::operations::calls::Arguments;
use crate::infer::operations::containers::items::{constrain_by_method, require_item_types};
use crate::infer::operations::convert::present;
use crate::infer::operations::instances;
use crate::infer::operations::library::builtins::builtin;
use crate::infer::operations::library::intrinsics::intrinsic;
use crate::infer::operations::library::numpy::numpy_function;
use crate::infer::operations::library::ufunc_keywords::call_with_keywords;
use crate::infer::operations::library::ufuncs::{math_function, operator_function};
use crate::typed::Operand;
use crate::{Exporter, Internal, Static, Type};

/// How the functions whose names start with one of `names` are called.
struct Module {
    names: &'static [&'static str],
    /// Types the functions that are written here, and gives `None` for the prelude's.
    built_in: fn(&mut Context, &str, &mut Arguments) -> Result<Option<Operand>>,
    /// An optional argument fails if it is `None`, so that no function need know of optionals.
    takes_only_values: bool,
    /// An argument after the first may be a container of which nothing says yet what it holds.
    stores_containers: bool,
    has_ufuncs: bool,
    /// A `bytearray` and its kin keep Python's meaning, and are not taken for arrays.
    keeps_buffers: bool,
}

const PLAIN: Module = Module {
    names: &[],
    built_in: |_, _, _| Ok(None),
    takes_only_values: false,
    stores_containers: false,
    has_ufuncs: false,
    keeps_buffers: false,
};

const NUMERIC: Module = Module { takes_only_values: true, ..PLAIN };

const MODULES: &[Module] = &[
    Module { names: &["builtins"], built_in: builtin, keeps_buffers: true, ..PLAIN },
    Module { names: &["hotloop"], built_in: builtin, ..PLAIN },
    Module {
        names: &["intrinsic"],
        built_in: |cx, name, given| intrinsic(cx, name, given).map(Some),
        ..PLAIN
    },
    Module {
        names: &["operator"],
        built_in: |cx, name, given| Ok(operator_function(cx, name, given)?.map(unfused)),
        keeps_buffers: true,
        ..PLAIN
    },
    Module {
        names: &["bisect", "heapq"],
        built_in: |cx, name, given| constrain_first(cx, name, given).map(|()| None),
        ..PLAIN
    },
    Module { names: &["list", "dict"], stores_containers: true, ..PLAIN },
    Module {
        names: &["math"],
        built_in: |cx, name, given| math_function(cx, name, given),
        ..NUMERIC
    },
    Module {
        names: &["numpy"],
        built_in: |cx, name, given| numpy_function(cx, name, given),
        has_ufuncs: true,
        ..NUMERIC
    },
    Module { names: &["scipy"], has_ufuncs: true, ..NUMERIC },
    Module { names: &["cmath", "ndarray", "number"], ..NUMERIC },
];

pub fn call_library(cx: &mut Context, name: &str, arguments: Arguments) -> Result<Operand> {
    match try_library(cx, name, arguments)? {
        Some(result) => Ok(result),
        None => refuse!(cx, "{} cannot be compiled", name.trim_start_matches("builtins.");
            "call it outside the function, or give it an overload"
        ),
    }
}

/// `None` if the name is not known.
pub fn try_library(
    cx: &mut Context,
    name: &str,
    mut arguments: Arguments,
) -> Result<Option<Operand>> {
    let (module, function) = name.split_once('.').unwrap_or_default();
    let module = MODULES.iter().find(|known| known.names.contains(&module)).unwrap_or(&PLAIN);
    if module.takes_only_values {
        arguments.each().for_each(|operand| *operand = present(cx, operand.clone()));
    }
    if !module.keeps_buffers {
        for operand in arguments.each() {
            if let Type::Array(array) = &mut operand.ty {
                array.exporter = Exporter::NumPy;
            }
        }
    }
    if let Some(first) = arguments.positional.first() {
        note_library_call(cx, name, first);
        if module.has_ufuncs
            && let Type::Container(_, items) = &first.ty
            && let Type::Unknown(site) = items[0]
        {
            cx.solution().array_like_lists.insert(site.node);
        }
    }
    if module.has_ufuncs
        && let result @ Some(_) = call_with_keywords(cx, name, &arguments)?
    {
        return Ok(result);
    }
    if let result @ Some(_) = instances::library_call(cx, name, &arguments)? {
        return Ok(result);
    }
    let known = (module.built_in)(cx, function, &mut arguments)?;
    if known.is_some() {
        return Ok(known);
    }
    let callee = Static::Library(name.into());
    let Some(implementation) = find_implementation(cx, &callee, &arguments)? else {
        return Ok(None);
    };
    let known_count = if module.stores_containers { 1 } else { usize::MAX };
    arguments
        .positional
        .iter()
        .take(known_count)
        .try_for_each(|operand| require_item_types(cx, operand))?;
    let result = call_implementation(cx, &callee, implementation, arguments)?;
    // Numba fuses ufuncs, which have `nin`, but not functions such as `where`.
    let is_fused = matches!(result.ty, Type::Internal(Internal::Fused(_), _))
        && !cx.is_library()
        && name.starts_with("numpy.")
        && matches!(host_attribute(cx, &callee, "nin"), Ok(Some(_)));
    Ok(Some(if is_fused { result } else { unfused(result) }))
}

/// The functions of `bisect` and `heapq` are in effect methods of their first argument.
fn constrain_first(cx: &mut Context, function: &str, arguments: &Arguments) -> Result<()> {
    let Some((list, rest)) = arguments.positional.split_first() else { return Ok(()) };
    constrain_by_method(cx, list, function, rest)
}

/// Binds the parameters of a function written here. One that is not given is `None`.
pub fn take_arguments<const N: usize>(
    cx: &mut Context,
    arguments: &mut Arguments,
    names: [&str; N],
    required: usize,
) -> Result<[Operand; N]> {
    let position = |name: &str| names.iter().position(|known| *known == name);
    let binding = arguments.bind(Parameters::plain(N), position);
    let (keywords, values) = std::mem::take(arguments).split();
    match binding.missing(|at| at >= required).or(binding.stray_keyword()).or(binding.surplus()) {
        Some(Mismatch::Missing(at)) => {
            refuse!(cx, "this function is missing its argument '{}'", names[at])
        }
        Some(Mismatch::Unknown(at) | Mismatch::Repeated(at)) => {
            refuse!(cx, "this function takes no argument '{}' in compiled code", keywords[at])
        }
        Some(Mismatch::Surplus) => {
            refuse!(cx, "this function takes at most {N} arguments in compiled code")
        }
        None => {}
    }
    let (mut given, _) = binding.arrange(values);
    Ok(std::array::from_fn(|at| given[at].take().unwrap_or_else(Operand::none)))
}
