//! Every directive of Cython 3.3. Each is obeyed, or cannot change what a program does, or is
//! refused. `tests/modules/declarations/test_cython_directives.py` checks the names against
//! Cython's own list.

use super::Target::{self, Block, Class, Function, Module};
use super::{Directives, values::Setting};

/// Stores a value that is given as text, or the default. The error says what was expected.
type Setter = fn(&mut Directives, Option<&str>) -> Result<(), &'static str>;

pub(super) enum Effect {
    Obeyed(Setter),
    /// It declares something and has no value. The pass that reads such declarations obeys it.
    Declaration,
    /// It changes no value, type or control flow. The comment above its row says why.
    Inert,
    /// Turning it on is an error, with this advice.
    Refused(&'static str),
}

pub(super) struct Row {
    pub name: &'static str,
    /// Where it may be written.
    pub targets: &'static [Target],
    pub effect: Effect,
}

const ANYWHERE: &[Target] = &[Module, Function, Class, Block];

macro_rules! obeyed {
    ($field:ident, $targets:expr) => {
        obeyed!(stringify!($field) => $field, $targets)
    };
    ($name:expr => $field:ident, $targets:expr) => {
        Row {
            name: $name,
            targets: $targets,
            effect: Effect::Obeyed(|directives, text| {
                let default = Directives::default().$field;
                directives.$field = text.map_or(Ok(default), Setting::parse)?;
                Ok(())
            }),
        }
    };
}

const fn declaration(name: &'static str, targets: &'static [Target]) -> Row {
    Row { name, targets, effect: Effect::Declaration }
}

const fn inert(name: &'static str, targets: &'static [Target]) -> Row {
    Row { name, targets, effect: Effect::Inert }
}

const fn refused(name: &'static str, targets: &'static [Target], advice: &'static str) -> Row {
    Row { name, targets, effect: Effect::Refused(advice) }
}

pub(super) static TABLE: &[Row] = &[
    obeyed!(allow_none_for_extension_args, ANYWHERE),
    obeyed!(always_allow_keywords, ANYWHERE),
    obeyed!(annotation_typing, ANYWHERE),
    obeyed!(auto_cpdef, ANYWHERE),
    obeyed!(auto_pickle, &[Module, Class]),
    obeyed!(autotestdict, &[Module]),
    obeyed!("autotestdict.all" => autotestdict_all, &[Module]),
    obeyed!("autotestdict.cdef" => autotestdict_cdef, &[Module]),
    obeyed!(binding, ANYWHERE),
    obeyed!(boundscheck, ANYWHERE),
    obeyed!(c_api_binop_methods, ANYWHERE),
    obeyed!(c_string_encoding, &[Module]),
    obeyed!(c_string_type, &[Module]),
    obeyed!(cdivision, ANYWHERE),
    obeyed!(cdivision_warnings, ANYWHERE),
    obeyed!(collection_type, &[Class]),
    obeyed!(cpow, ANYWHERE),
    obeyed!(embedsignature, ANYWHERE),
    obeyed!("embedsignature.format" => embedsignature_format, ANYWHERE),
    // Cython has this as an option of its compiler, and not as a directive.
    obeyed!(error_on_unknown_names, &[Module]),
    obeyed!("final" => is_final, &[Function, Class]),
    obeyed!(freethreading_compatible, &[Module]),
    obeyed!(infer_types, ANYWHERE),
    obeyed!(initializedcheck, ANYWHERE),
    obeyed!(internal, &[Class]),
    obeyed!(iterable_coroutine, &[Module, Function]),
    obeyed!(language_level, &[Module]),
    obeyed!(legacy_implicit_noexcept, &[Module]),
    obeyed!(linetrace, ANYWHERE),
    obeyed!(no_gc, &[Class]),
    obeyed!(no_gc_clear, &[Class]),
    obeyed!(nonecheck, ANYWHERE),
    obeyed!(overflowcheck, ANYWHERE),
    obeyed!(profile, ANYWHERE),
    obeyed!(py2_import, ANYWHERE),
    obeyed!(total_ordering, &[Class]),
    obeyed!(type_version_tag, &[Module, Class]),
    obeyed!(unraisable_tracebacks, ANYWHERE),
    obeyed!(wraparound, ANYWHERE),
    //
    declaration("ccall", &[Function, Block]),
    declaration("cclass", &[Class, Block]),
    declaration("cfunc", &[Function, Block]),
    declaration("critical_section", &[Function, Block]),
    declaration("dataclasses.dataclass", &[Class]),
    declaration("dataclasses.field", &[Class]),
    declaration("exceptval", &[Function]),
    declaration("gil", &[Block]),
    declaration("inline", &[Function, Block]),
    declaration("locals", &[Function]),
    declaration("nogil", &[Function, Block]),
    declaration("returns", &[Function]),
    declaration("staticmethod", &[Function]),
    declaration("with_gil", &[Function]),
    //
    refused("callspec", ANYWHERE, "functions have the system's calling convention, so remove it"),
    refused("fast_getattr", ANYWHERE, "it only hides `__getattr__` from subclasses, so remove it"),
    refused("np_pythran", &[Module], "it needs C++; for array expressions use `hotloop.jit`"),
    refused("old_style_globals", &[Module], "use `sys._getframe().f_globals`"),
    refused("ufunc", &[Function], "use `hotloop.vectorize`"),
    //
    // These choose among Cython's messages, and the files that it writes beside the C.
    inert("control_flow.dot_annotate_defs", &[Module]),
    inert("control_flow.dot_output", &[Module]),
    inert("emit_code_comments", &[Module]),
    inert("infer_types.verbose", ANYWHERE),
    inert("show_performance_hints", ANYWHERE),
    inert("warn", ANYWHERE),
    inert("warn.deprecated.DEF", ANYWHERE),
    inert("warn.deprecated.IF", ANYWHERE),
    inert("warn.maybe_uninitialized", ANYWHERE),
    inert("warn.multiple_declarators", ANYWHERE),
    inert("warn.undeclared", ANYWHERE),
    inert("warn.unreachable", ANYWHERE),
    inert("warn.unused", ANYWHERE),
    inert("warn.unused_arg", ANYWHERE),
    inert("warn.unused_result", ANYWHERE),
    // These are checks that Cython makes of its own work.
    inert("formal_grammar", &[Module]),
    inert("test_assert_c_code_has", &[Module]),
    inert("test_assert_path_exists", &[Function, Class]),
    inert("test_body_needs_exception_handling", &[Block]),
    inert("test_fail_if_c_code_has", &[Module]),
    inert("test_fail_if_path_exists", &[Function, Class]),
    // These choose between two ways to compute the same thing.
    inert("fast_gil", &[Module]),
    inert("freelist", &[Class]),
    inert("optimize.inline_defnode_calls", ANYWHERE),
    inert("optimize.unpack_method_calls", ANYWHERE),
    inert("optimize.unpack_method_calls_in_pyinit", ANYWHERE),
    inert("optimize.use_switch", ANYWHERE),
    inert("overflowcheck.fold", ANYWHERE),
    inert("remove_unreachable", ANYWHERE),
    // With gcc, Cython uses C99's complex numbers whatever this says.
    inert("c_compile_guard", &[Function]),
    inert("ccomplex", &[Module]),
    // The variables that it concerns are refused.
    obeyed!(cpp_locals, &[Module, Function, Class]),
    // It orders `#include` lines.
    inert("preliminary_late_includes_cy28", &[Module]),
    // Cython reads it only where Python has not set `__file__` yet, and since 3.5 Python has.
    inert("set_initial_path", &[Module]),
    // It makes Cython keep a module's state apart for each import, as hotloop always does.
    inert("subinterpreters_compatible", &[Module]),
    // Every class frees a deep chain of objects without recursion.
    inert("trashcan", &[Class]),
    // Python has ignored this flag of a type since 3.11.
    // It prints the traceback of an ignored exception a second time.
];
