//! What a call would do, for `explain`.

use hotloop_ir::element::{Form, Signature};
use hotloop_ir::{Module, SourceId, Sources, Target};
use hotloop_passes::loops::nests::Remark;
use hotloop_passes::vectorise::Outcome;
use hotloop_rt::system::stack;

use crate::listing::{self, Listing};
use crate::program::Program;
use crate::{Error, Result, Tier};

/// One program of a launch. A reduction can have several.
#[derive(Clone, Debug)]
pub struct Report {
    /// Each parameter, with the type and form that the code sees.
    pub types: Vec<(String, String)>,
    pub elements: usize,
    pub threads: usize,
    pub tier: Tier,
    pub target: &'static Target,
    /// The lanes of one register in the optimised tier, and how many registers advance together.
    pub width: (u32, u32),
    /// For each loop left scalar, where it is and why.
    pub scalar_loops: Vec<String>,
    /// Where each parallel loop is that runs in order, because its iterations would race.
    pub racing_loops: Vec<String>,
    /// What became of the loops of each nest, and where they are.
    pub nests: Vec<(Remark, String)>,
    /// How a loop that has no place in the source runs its iterations together, if one does. In a
    /// gufunc that is the loop over elements.
    pub(crate) of_elements: Option<Remark>,
    /// The IR as the tier's back end takes it.
    module: Module,
    /// That of the optimised tier, with what became of its loops and the texts that it came from.
    optimised: (Module, Vec<Outcome>, Sources),
}

impl Report {
    /// Describes `program` in `tier`, as run on one thread and over no elements.
    pub(crate) fn new(
        program: &Program,
        sources: &Sources,
        types: Vec<(String, String)>,
        tier: Tier,
    ) -> Self {
        let (vector_module, outcomes) = program.vector_module();
        let (whole, mut scalar_loops, mut width) = (first_line(sources), Vec::new(), None);
        let (mut nests, mut of_elements) = (Vec::new(), None);
        for outcome in outcomes.iter().cloned() {
            match outcome {
                Outcome::Nest(remark, None) => {
                    of_elements = of_elements.or(remark.is_grouped().then_some(remark))
                }
                Outcome::Nest(remark, Some(span)) => {
                    let line = (remark, sources.location(span));
                    nests.extend((!nests.contains(&line)).then_some(line));
                }
                Outcome::Vectorised { lanes, interleave } => {
                    _ = width.get_or_insert((lanes, interleave))
                }
                Outcome::Scalar(reason, Some(span)) => {
                    scalar_loops.push(format!(
                        "{}: {reason}\n    {}",
                        sources.location(span),
                        sources.line(span).trim()
                    ));
                }
                Outcome::Scalar(reason, None) => scalar_loops.push(format!("{whole}: {reason}")),
            }
        }
        scalar_loops.dedup();
        let mut racing_loops =
            Vec::from_iter(program.racing_loops.iter().map(|span| sources.location(*span)));
        racing_loops.dedup();
        let module =
            if tier == Tier::Optimised { vector_module.clone() } else { program.scalar_module() };
        let (target, width) = (program.target, width.unwrap_or((1, 1)));
        Self {
            types,
            elements: 0,
            threads: 1,
            tier,
            target,
            width,
            scalar_loops,
            racing_loops,
            nests,
            of_elements,
            module,
            optimised: (vector_module, outcomes, sources.clone()),
        }
    }

    /// Whether some loop may run on threads without `prange`.
    pub(crate) fn shares_loops(&self) -> bool {
        self.nests.iter().any(|(remark, _)| *remark == Remark::Shared)
    }

    pub fn ir(&self) -> String {
        self.module.to_string()
    }

    /// The text that the optimiser is given, or would be for this tier's IR.
    pub fn llvm(&self) -> Result<String> {
        stack::with_vast_room(|| hotloop_emit::llvm::emit(&self.module, self.target))
            .map_err(Error::internal)
    }

    /// Compiles once more, to text.
    pub fn assembly(&self, should_stop: &mut dyn FnMut() -> bool) -> Result<String> {
        stack::with_vast_room(|| self.compile_to_text(should_stop))
    }

    fn compile_to_text(&self, should_stop: &mut dyn FnMut() -> bool) -> Result<String> {
        if self.tier == Tier::Baseline {
            return hotloop_jit::baseline::assembly(&self.module, self.target)
                .map_err(Error::internal);
        }
        listing::assembly(&self.module, self.target, should_stop)
    }

    /// What each line becomes in the optimised tier.
    pub fn listing(&self, should_stop: &mut dyn FnMut() -> bool) -> Result<Listing> {
        let (module, outcomes, sources) = &self.optimised;
        stack::with_vast_room(|| {
            Listing::new(module.clone(), outcomes, sources, self.target, should_stop)
        })
    }
}

/// Where a remark about a whole program points.
pub(crate) fn first_line(sources: &Sources) -> String {
    format!("{}, line 1", sources.name(SourceId::new(0)))
}

/// Each parameter, with the type and form that the code sees.
pub(crate) fn types(signature: &Signature) -> Vec<(String, String)> {
    let types = signature.operands.iter().map(|operand| {
        let form = match operand.form {
            Form::Element => String::new(),
            Form::Uniform => " scalar".into(),
            Form::Array { ndim, .. } => format!(" {ndim}-d array"),
        };
        (operand.name.clone(), format!("{}{form}", operand.dtype))
    });
    types.collect()
}
