//! The errors for names that lookup does not find, with advice on what to write instead.

use hotloop_ir::Span;

use super::names;
use crate::error::{Failure, advise, unknown, unsupported};
use crate::library;
use crate::sema::scopes::LIBRARY;
use crate::sema::{Binding, Evaluator, ScopeId, Type, builtins};
use crate::syntax::ast::Path;
use crate::unit::KernelKind;

/// Parts of CUDA that need a GPU's threads or a C library: how their names start, what they
/// are, and what to write instead.
const REFUSED: &[(&str, &str, &str)] = &[
    (
        "threadIdx blockIdx blockDim gridDim warpSize CUPY_FOR",
        "a thread index",
        "use `i` and `_ind.size()`, or write a `RawKernel` for the GPU",
    ),
    (
        "__sync __shfl __ballot __any_sync __all_sync __activemask __match_ __threadfence \
         cooperative_groups",
        "cooperation between threads",
        "split the work into two kernels, or use a `ReductionKernel`",
    ),
    (
        "tex1D tex2D tex3D texCubemap surf1D surf2D surf3D cudaTextureObject cudaSurfaceObject",
        "a texture",
        "pass the data as a `raw` array",
    ),
    ("printf fprintf", "printing", "write the values to an output"),
    ("malloc alloca calloc", "allocation", "use a local array, or pass a `raw` array"),
    ("curand", "cuRAND", "pass the random numbers as an array"),
];

/// Names from Python, and what C has for them.
const FROM_PYTHON: &[(&str, &str)] = &[
    ("cp cupy math np numpy", "write `sin(x)` or `M_PI`, with no module"),
    ("pi", "write `M_PI`"),
    ("inf", "write `INFINITY`"),
    ("len", "a `raw` array has `size()` and `shape()`"),
    ("float32 float64", "write `float` or `double`"),
    ("int32 int64", "write `int` or `long`"),
];

const KEYWORDS: &str = "bool char short int long unsigned float double void auto const return \
    break continue while switch true false sizeof static_cast float16";

pub fn path<'a>(cx: &mut impl Evaluator<'a>, scope: ScopeId, path: &Path<'a>) -> Failure {
    match names::resolve_qualifier(cx, scope, path) {
        Ok(owner) => name(cx, scope, owner, path.last.name, path.span),
        Err(failure) => failure,
    }
}

/// For a name that is not in `owner`, or without one is not visible from `scope`.
pub fn name<'a>(
    cx: &impl Evaluator<'a>,
    scope: ScopeId,
    owner: Option<Binding<'a>>,
    name: &str,
    span: Span,
) -> Failure {
    let model = cx.model();
    let refuses = |starts: &str| starts.split(' ').any(|start| name.starts_with(start));
    if let Some((_, construct, help)) = REFUSED.iter().find(|(starts, ..)| refuses(starts)) {
        return unsupported(&format!("{construct} (`{name}`)"), help, span);
    }
    if owner.is_none() && cx.unit().operand_named(name).is_some() {
        let in_preamble = cx.unit().kind == KernelKind::Map || cx.is_in_callee();
        let help = if in_preamble {
            "pass it to the function as an argument"
        } else {
            "an array's element is only in `map_expr`, and an output only in `post_map_expr`"
        };
        return advise(format!("the parameter `{name}` cannot be used here"), help, span);
    }
    let with_cause = |mut failure: Failure| {
        failure.is_unknown_name = owner.is_none();
        failure
    };
    let is_among = |(names, _): &&(&str, &str)| names.split(' ').any(|known| known == name);
    if let Some((_, instead)) = FROM_PYTHON.iter().find(is_among).filter(|_| owner.is_none()) {
        let help = format!("a snippet is C, not Python: {instead}");
        return with_cause(advise(format!("unknown name `{name}`"), help, span));
    }
    // The search below is slow, and trying overloads can ask for it many times.
    cx.unit().budget.spend(model.scopes.binding_count() / 16);
    let (scopes, message): (Vec<_>, _) = match owner {
        None => (model.scopes.enclosing(scope).collect(), format!("unknown name `{name}`")),
        Some(owner) => {
            let what = match owner {
                Binding::Type(qualified) if qualified.ty.is_enum() => "this enum".into(),
                Binding::Type(qualified) => format!("`{}`", model.types.describe(qualified.ty)),
                _ => "this namespace".into(),
            };
            (
                names::members_of(model, owner).into_iter().collect(),
                format!("{what} has no member `{name}`"),
            )
        }
    };
    let mut known = model.scopes.names_in(&scopes);
    if scopes.contains(&LIBRARY) {
        let fixed = KEYWORDS.split(' ').chain(builtins::names()).chain(library::names());
        known.extend(fixed.collect::<Vec<&'static str>>());
    }
    with_cause(unknown(message, name, known, span))
}

/// For a member that a `raw` array or an indexer does not have.
pub fn operand_member(ty: Type, name: &str, span: Span) -> Failure {
    let (what, known) = match ty {
        Type::RawArray(_) => {
            ("a `raw` array", &["size()", "shape()", "strides()", "data()", "ndim"][..])
        }
        _ => ("an indexer", &["size()", "get()", "shape()", "ndim"][..]),
    };
    let mut failure =
        unknown(format!("{what} has no member `{name}`"), name, known.iter().copied(), span);
    failure.help.get_or_insert_with(|| format!("it has `{}`", known.join("`, `")));
    failure
}
