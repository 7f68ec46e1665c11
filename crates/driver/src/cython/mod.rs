//! Builds a Cython module: from its recipe to tables and machine code, and those to a data file.

mod c_headers;
pub mod data_file;
pub mod finder;
mod inlining;
pub mod shim;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hotloop_cython::headers::{Answers, Failure, Piece, ShimBuilder};
use hotloop_cython::stack_guards::StackGuards;
use hotloop_cython::{BuildContext, CHeader, Found, Request, directives::Directives};
pub use hotloop_cython::{Instances, PythonUse, extended, object_layout, tables, types};
use hotloop_ir::{Module, Sources, verify};
pub use hotloop_jit::Code;
use hotloop_jit::{Image, baseline, loader};
use hotloop_passes::pipeline::{self, Kind};
use hotloop_passes::vectorise::Outcome;
use hotloop_rt::optimiser::{self, Output};
use hotloop_rt::system::stack;
use hotloop_syntax::export::Tree;
use serde::{Deserialize, Serialize};

use self::finder::{Finder, Gathered, Lookup};
use self::shim::Shim;
use crate::error::bail;
use crate::program::{Reply, await_object, target};
use crate::routines::symbols;
use crate::{Error, Listing, Result, tools};

/// All that decides what a module is, apart from its C. Data files hold one, so a change to its
/// fields is a new version of their format. Its paths are those of [`finder`], or absolute if an
/// earlier version wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub name: String,
    pub path: PathBuf,
    pub search: Vec<PathBuf>,
    pub directives: Vec<(String, String)>,
    /// The shared libraries of trusted declarations, each as the paths and names to try.
    pub libraries: Vec<Vec<String>>,
    pub is_optimised: bool,
    /// `DEF` statements that hold in every file.
    pub constants: String,
    /// `cdef extern` blocks are believed, and no header is read.
    pub trusts_declarations: bool,
}

/// What a build needs to know of the interpreter.
pub struct Interpreter<'a> {
    pub has_symbol: &'a (dyn Fn(&str) -> bool + Sync),
    pub has_builtin: &'a (dyn Fn(&str) -> bool + Sync),
    /// The size of `PyObject`.
    pub object_header: u32,
    pub instances: &'a (dyn Fn(&str, &str) -> Option<Instances> + Sync),
    pub c_compiler: &'a dyn shim::Compiler,
}

/// What a build makes besides the module, for its author to read.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub listing: bool,
    pub stubs: bool,
}

pub struct Built {
    pub tables: tables::Tables,
    /// For [`load`]. Empty if the module has no machine code.
    pub code: Vec<u8>,
    pub dynamic: Tree,
    pub sources: Gathered,
    pub shim: Shim,
    pub phases: Vec<(&'static str, Duration)>,
    /// The bytes of each function that can be reached from outside.
    pub sizes: Vec<(String, usize)>,
    pub python_uses: Vec<(String, u32, PythonUse)>,
    /// The file and line of each innermost loop that the optimised tier keeps out of lanes, and why.
    pub scalar_loops: Vec<(String, usize, String)>,
    pub listing: Option<Listing>,
    pub stubs: Option<String>,
    /// The same for the loops of each nest, and what became of them.
    pub nests: Vec<(String, usize, String)>,
}

struct Session<'a> {
    interpreter: &'a Interpreter<'a>,
    finder: Finder,
    shim: Shim,
    stubs: Option<String>,
    warnings: HashSet<String>,
    phases: Vec<(&'static str, Duration)>,
    phase_start: Instant,
}

impl BuildContext for Session<'_> {
    fn read_beside(&mut self, file: &Path, name: &Path) -> Found {
        self.finder.read_beside(file, name)
    }

    fn search(&mut self, names: &[String]) -> Found {
        self.finder.look_up(Lookup::Search(names.into()))
    }

    fn write_header(&mut self, header: &CHeader) -> std::result::Result<(), String> {
        let stem = self.interpreter.c_compiler.headers();
        stem.map_or(Ok(()), |stem| c_headers::write(stem, header))
    }

    fn has_symbol(&mut self, name: &str) -> bool {
        (self.interpreter.has_symbol)(name)
    }

    fn has_builtin(&mut self, name: &str) -> bool {
        (self.interpreter.has_builtin)(name)
    }

    fn object_header(&self) -> u32 {
        self.interpreter.object_header
    }

    fn instances(&mut self, module: &str, name: &str) -> Option<Instances> {
        (self.interpreter.instances)(module, name)
    }

    fn stubs(&mut self) -> Option<&mut String> {
        self.stubs.as_mut()
    }

    fn warn(&mut self, message: String) {
        if self.warnings.insert(message.clone()) {
            hotloop_rt::warnings::push(message);
        }
    }

    fn shim_builder(&mut self) -> Option<&mut dyn ShimBuilder> {
        if self.finder.recipe().trusts_declarations { None } else { Some(self) }
    }

    fn phase(&mut self, name: &'static str) {
        let start = std::mem::replace(&mut self.phase_start, Instant::now());
        let time = self.phase_start - start;
        match self.phases.iter_mut().find(|phase| phase.0 == name) {
            Some((_, total)) => *total += time,
            None => self.phases.push((name, time)),
        }
    }
}

impl ShimBuilder for Session<'_> {
    fn answer(
        &mut self,
        preamble: &[String],
        probes: &[Piece],
    ) -> std::result::Result<Answers, Failure> {
        self.phase("parse and declare");
        let answers = self.interpreter.c_compiler.answer(&self.finder.paths(), preamble, probes);
        self.phase("C compiler");
        answers
    }

    fn link(
        &mut self,
        preamble: &[String],
        wrappers: &[Piece],
    ) -> std::result::Result<(), Failure> {
        self.shim.linked =
            self.interpreter.c_compiler.link(&self.finder.paths(), preamble, wrappers)?;
        self.shim.wrappers = wrappers.iter().map(|wrapper| wrapper.name.clone()).collect();
        self.phase("C compiler");
        Ok(())
    }

    fn has_c_files(&self) -> bool {
        self.interpreter.c_compiler.has_c_files()
    }

    fn is_linked_later(&self) -> bool {
        self.interpreter.c_compiler.is_linked_later()
    }
}

/// Builds the module of the finder's recipe.
pub fn build(
    finder: Finder,
    interpreter: &Interpreter,
    extras: Extras,
    should_stop: &mut dyn FnMut() -> bool,
) -> Result<Built> {
    let (recipe, mut directives) = (finder.recipe().clone(), Directives::default());
    for (name, value) in &recipe.directives {
        directives.set_all(&format!("{name}={value}")).map_err(Error::Compile)?;
    }
    let request =
        Request { name: recipe.name, path: finder.main(), directives, constants: recipe.constants };
    let (shim, warnings, phases) = Default::default();
    let mut session = Session {
        interpreter,
        finder,
        shim,
        stubs: extras.stubs.then(String::new),
        warnings,
        phases,
        phase_start: Instant::now(),
    };
    stack::with_vast_room(|| {
        let mut sources = Sources::default();
        let compiled = hotloop_cython::compile(&request, &mut session, &mut sources);
        let hotloop_cython::Compiled {
            module,
            mut tables,
            mut dynamic,
            guards,
            python_uses,
            answers,
            ..
        } = compiled.map_err(|error| Error::Compile(error.render(&sources)))?;
        let is_optimised = recipe.is_optimised || needs_optimiser(&module);
        let lowered = lower(module, &guards, is_optimised, &mut session)?;
        let listing =
            extras.listing.then(|| listing(lowered.clone(), &sources, should_stop)).transpose()?;
        let (code, outcomes) = match lowered {
            Some(module) => {
                machine_code(module, &sources, is_optimised, &mut session, should_stop)?
            }
            None => Default::default(),
        };
        let mut sizes = Vec::new();
        if !code.is_empty() {
            let image = Image::from_bytes(&code).map_err(Error::internal)?;
            sizes.extend(image.sizes().map(|(name, size)| (name.into(), size)));
        }
        let (mut scalar_loops, mut nests) = (Vec::new(), Vec::new());
        for outcome in outcomes {
            let (list, span, text) = match outcome {
                Outcome::Scalar(reason, Some(span)) => {
                    (&mut scalar_loops, span, reason.to_string())
                }
                Outcome::Nest(remark, Some(span)) => (&mut nests, span, remark.to_string()),
                _ => continue,
            };
            list.push((sources.name(span.source).into(), sources.line_number(span), text));
        }
        let sources = session.finder.finish();
        use_stored_paths(&sources, &mut tables, &mut dynamic);
        Ok(Built {
            tables,
            code,
            dynamic,
            sources,
            shim: Shim { answers, ..session.shim },
            phases: session.phases,
            sizes,
            python_uses,
            scalar_loops,
            listing,
            stubs: session.stubs,
            nests,
        })
    })
}

/// The lines of a Cython file that a tracer hears of when they run.
pub fn statement_lines(name: &str, text: &str) -> Result<BTreeSet<u32>> {
    let mut sources = Sources::default();
    let source = sources.add(name, text);
    stack::with_vast_room(|| hotloop_cython::statement_lines(&sources, source))
        .map_err(|error| Error::Compile(error.render(&sources)).into())
}

/// Errors in a build name files by their paths here, but what is stored must not.
fn use_stored_paths(sources: &Gathered, tables: &mut tables::Tables, dynamic: &mut Tree) {
    let paths = sources.paths.iter();
    let names: HashMap<_, _> =
        paths.map(|(here, stored)| (here.to_string_lossy(), stored.to_string_lossy())).collect();
    let rename = |name: &mut String| {
        if let Some(stored) = names.get(name.as_str()) {
            *name = stored.to_string();
        }
    };
    let files: BTreeSet<_> = tables.sites.iter().map(|site| site.file as usize).collect();
    files.into_iter().for_each(|row| rename(&mut tables.strings[row]));
    dynamic.files.iter_mut().for_each(|file| rename(&mut file.name));
}

fn options() -> Result<pipeline::Options> {
    Ok(pipeline::Options { kind: Kind::Library, target: target()?, fast: false })
}

/// Cranelift cannot compile a call that returns twice.
fn needs_optimiser(module: &Module) -> bool {
    module.externals.iter().any(hotloop_ir::External::returns_twice)
}

/// What both tiers start from, if the module has any machine code.
fn lower(
    mut module: Module,
    guards: &StackGuards,
    is_optimised: bool,
    session: &mut dyn BuildContext,
) -> Result<Option<Module>> {
    if module.functions.iter().all(|function| function.linkage == hotloop_ir::Linkage::Private) {
        return Ok(None);
    }
    if is_optimised {
        optimiser::start();
    }
    verify(&module).map_err(Error::internal)?;
    pipeline::lower(&mut module, options()?);
    guards.insert(&mut module);
    session.phase("passes");
    Ok(Some(module))
}

fn listing(
    lowered: Option<Module>,
    sources: &Sources,
    should_stop: &mut dyn FnMut() -> bool,
) -> Result<Listing> {
    let (mut module, options) = (lowered.unwrap_or_default(), options()?);
    let outcomes = pipeline::for_optimiser(&mut module, options);
    Listing::new(module, &outcomes, sources, options.target, should_stop)
}

fn machine_code(
    mut module: Module,
    sources: &Sources,
    is_optimised: bool,
    session: &mut Session,
    should_stop: &mut dyn FnMut() -> bool,
) -> Result<(Vec<u8>, Vec<Outcome>)> {
    let options = options()?;
    if is_optimised {
        let mut vectorised = module.clone();
        let outcomes = pipeline::for_optimiser(&mut vectorised, options);
        tools::add_lines(&mut vectorised, sources);
        let text =
            hotloop_emit::llvm::emit(&vectorised, options.target).map_err(Error::internal)?;
        let map = vectorised.source_map.take();
        drop(vectorised);
        session.phase("vectorise");
        let (bitcode, has_symbol) = (&session.shim.linked.bitcode, session.interpreter.has_symbol);
        // Inlined wrappers would bring lines of their own.
        if map.is_none()
            && let Some(image) = inlining::with_wrappers(
                &module,
                &text,
                bitcode,
                options.target,
                has_symbol,
                should_stop,
            )?
        {
            session.phase("LLVM");
            return Ok((image.to_bytes(), outcomes));
        }
        let ticket = optimiser::submit(text, options.target.name, Output::Object);
        if let Reply::Object(object) = await_object(&ticket, "a module", should_stop)? {
            session.phase("LLVM");
            return Ok((
                loader::link(&object, map.as_deref()).map_err(Error::internal)?.to_bytes(),
                outcomes,
            ));
        }
    }
    if needs_optimiser(&module) {
        return Err(Error::Compile(
            "a module that calls `setjmp` needs the optimised tier, which is not available".into(),
        )
        .into());
    }
    pipeline::for_baseline(&mut module, options);
    tools::add_lines(&mut module, sources);
    let image = baseline::image(&module, options.target).map_err(Error::internal)?;
    session.phase("Cranelift");
    Ok((image.to_bytes(), Vec::new()))
}

/// Makes the code of the module `name` executable. `resolve` is asked for what the runtime does not
/// supply.
pub fn load(
    name: &str,
    code: &[u8],
    resolve: &dyn Fn(&str) -> Option<usize>,
) -> Result<Option<Code>> {
    if code.is_empty() {
        return Ok(None);
    }
    let (runtime, image) = (symbols(&[]), Image::from_bytes(code).map_err(Error::internal)?);
    match tools::load(image, name, &|symbol| runtime(symbol).or_else(|| resolve(symbol))) {
        Ok(code) => Ok(Some(code)),
        Err(hotloop_jit::Error::UnknownSymbol(name)) => {
            bail!(Value, "no library has the symbol `{name}`")
        }
        Err(error) => Err(Error::internal(error)),
    }
}
