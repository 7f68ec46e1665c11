//! The one description that every kind of kernel has, and how each kind is defined.

mod dimension;
mod parameter;
mod phase;
mod ufunc;

use std::sync::Arc;

use hotloop_snippet::{CompilerOptions, MapSnippet, MapText, ReduceSnippet, ReduceText};

pub(crate) use dimension::Dimension;
pub use parameter::Parameter;
pub(crate) use parameter::TypeName;
pub use phase::Phase;
pub(crate) use phase::{ReductionPhase, partial_dtypes};

use crate::error::bail;
use crate::typed_loop::TypedLoop;
use crate::ufunc::PythonUfunc;
use crate::{MAX_OPERANDS, Result};

/// The kinds differ in their keyword arguments, their type resolver and their body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// With core dimensions, this is a gufunc.
    Elementwise,
    Ufunc,
    Reduction,
}

pub(crate) enum Code {
    Map(MapSnippet),
    /// A ufunc's loops, and a snippet for each.
    Loops(Vec<TypedLoop>, Vec<MapSnippet>),
    Reduce(ReduceSnippet),
    Function(Arc<PythonUfunc>),
    /// A reduction that combines with this function.
    Tree(Arc<PythonUfunc>),
    Phase(Box<ReductionPhase>),
}

impl Code {
    pub fn map_snippets(&self) -> &[MapSnippet] {
        match self {
            Self::Map(snippet) => std::slice::from_ref(snippet),
            Self::Loops(_, snippets) => snippets,
            _ => &[],
        }
    }
}

/// What the user said when defining a kernel. It never changes.
pub struct Description {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// Inputs, then outputs.
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) input_count: usize,
    /// The names of core dimensions, by their numbers.
    pub(crate) dimension_names: Vec<String>,
    /// Whether any parameter is `raw` or has core dimensions.
    pub(crate) has_arrays: bool,
    pub(crate) code: Code,
    pub(crate) fast_math: bool,
    /// The user's other options that count on a GPU.
    pub(crate) nvrtc_options: Vec<String>,
    /// Whether the code can see the shape that its index runs over.
    pub(crate) needs_shape: bool,
    /// Whether it then sees that shape with contiguous axes merged.
    pub(crate) reduce_dims: bool,
    pub(crate) has_identity: bool,
}

impl Description {
    fn new(
        name: &str,
        kind: Kind,
        lists: [&str; 2],
        code: Code,
        options: &[String],
    ) -> Result<Self> {
        if !parameter::is_identifier(name) {
            bail!(Value, "invalid kernel name {name:?}: it must be an identifier");
        }
        let (parameters, dimension_names) = parameter::parse_lists(name, lists)?;
        let CompilerOptions { fast_math, for_nvrtc: nvrtc_options, .. } =
            CompilerOptions::read(options);
        Ok(Self {
            dimension_names,
            fast_math,
            nvrtc_options,
            ..Self::of(name, kind, parameters, code)?
        })
    }

    fn of(name: &str, kind: Kind, parameters: Vec<Parameter>, code: Code) -> Result<Self> {
        if parameters.len() > MAX_OPERANDS {
            bail!(Value, "{name} has {} parameters; the limit is {MAX_OPERANDS}", parameters.len());
        }
        Ok(Self {
            name: name.into(),
            kind,
            input_count: parameters.iter().filter(|parameter| !parameter.is_output).count(),
            has_arrays: parameters.iter().any(Parameter::is_array),
            parameters,
            dimension_names: Vec::new(),
            needs_shape: code.map_snippets().iter().any(MapSnippet::needs_shape),
            code,
            fast_math: false,
            nvrtc_options: Vec::new(),
            reduce_dims: true,
            has_identity: true,
        })
    }

    /// `lists` are the input and the output parameters, as in `"raw T x, float32 scale"`.
    pub fn elementwise(
        name: &str,
        lists: [&str; 2],
        text: MapText,
        reduce_dims: bool,
    ) -> Result<Self> {
        let code = Code::Map(MapSnippet::new(name, text));
        let kernel = Self::new(name, Kind::Elementwise, lists, code, text.options)?;
        if kernel.parameters.iter().any(|parameter| parameter.name == "i") {
            bail!(Value, "{name}: a parameter cannot be called 'i', which is the element's index");
        }
        Ok(Self { reduce_dims, ..kernel })
    }

    pub fn reduction(name: &str, lists: [&str; 2], text: ReduceText) -> Result<Self> {
        let code = Code::Reduce(ReduceSnippet::new(name, text));
        let kernel = Self::new(name, Kind::Reduction, lists, code, text.options)?;
        if kernel.output_count() == 0 {
            bail!(Value, "{name}: a reduction needs an output parameter");
        }
        if let Some(parameter) = kernel.parameters.iter().find(|p| !p.core.is_empty()) {
            bail!(
                Value,
                "{name}: '{}' has core dimensions, which a reduction cannot",
                parameter.name
            );
        }
        // CuPy itself writes an identity of `None` as an empty string.
        Ok(Self { has_identity: text.identity.is_some_and(|own| !own.is_empty()), ..kernel })
    }

    /// Each loop is its types, as in `"ff->f"`, and its routine.
    pub fn ufunc(name: &str, loops: &[(String, String)], preamble: &str) -> Result<Self> {
        let snippet =
            |(_, operation): &(String, String)| MapSnippet::of_ufunc(name, operation, preamble);
        let snippets = loops.iter().map(snippet).collect();
        let loops = TypedLoop::parse_all(name, loops.iter().map(|(types, _)| types.as_str()))?;
        let list = |prefix: &str, count: usize| {
            (0..count).map(|number| format!("T {prefix}{number}")).collect::<Vec<_>>().join(",")
        };
        let lists = [list("in", loops[0].inputs.len()), list("out", loops[0].outputs.len())];
        let code = Code::Loops(loops, snippets);
        let identifier = name.replace(|c: char| !c.is_alphanumeric(), "_");
        let kernel =
            Self::new(&format!("_{identifier}"), Kind::Ufunc, [&lists[0], &lists[1]], code, &[])?;
        Ok(Self { name: name.into(), ..kernel })
    }

    #[inline]
    pub(crate) fn function(&self) -> Option<&Arc<PythonUfunc>> {
        if let Code::Function(function) = &self.code { Some(function) } else { None }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline]
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    #[inline]
    pub fn input_count(&self) -> usize {
        self.input_count
    }

    #[inline]
    pub fn output_count(&self) -> usize {
        self.parameters.len() - self.input_count
    }

    pub fn most_core_dimensions(&self) -> usize {
        self.parameters.iter().map(|parameter| parameter.core.len()).max().unwrap_or(0)
    }

    /// The core dimensions of each parameter, or `None` for a `raw` one.
    pub fn core_dimensions(&self) -> Vec<Option<Vec<String>>> {
        let text = |dimension: &Dimension| dimension.text(&self.dimension_names);
        let core = |own: &Parameter| (!own.is_raw).then(|| own.core.iter().map(text).collect());
        self.parameters.iter().map(core).collect()
    }

    /// What to call an argument in a message. Past the parameters come a mask or offsets.
    pub fn operand_name(&self, operand: usize) -> &str {
        self.parameters.get(operand).map_or("where", |parameter| &parameter.name)
    }
}
