//! Builds a Cython module: from its recipe to tables and machine code, and those to a data file.

pub mod data_file;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hotloop_front::python::cython::{self as front, Request, directives::Directives};
pub use hotloop_front::python::cython::{Instances, tables, types, unit::Touch};
use hotloop_front::python::syntax::export::Tree;
use hotloop_ir::limits::MAX_SOURCE_BYTES;
use hotloop_ir::{Module, Sources, verify};
pub use hotloop_jit::Code;
use hotloop_jit::{Image, baseline, loader};
use hotloop_passes::pipeline::{self, Kind};
use hotloop_rt::optimiser::{self, Output};
use hotloop_rt::system::stack;
use serde::{Deserialize, Serialize};

use crate::error::bail;
use crate::program::{Tier, announce, await_reply, isa, symbols, warn_of_baseline};
use crate::{Error, Result};

/// All that decides what a module is. Data files of every version of hotloop hold one, so its
/// fields never change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub name: String,
    pub path: PathBuf,
    pub search: Vec<PathBuf>,
    pub directives: Vec<(String, String)>,
    /// Shared libraries, each as the paths and names to try.
    pub libraries: Vec<Vec<String>>,
    pub is_optimised: bool,
}

/// Each path that a build tried to read, with what it found there.
pub type Files = BTreeMap<PathBuf, Option<String>>;

/// What a build needs to know of the interpreter.
pub struct Interpreter<'a> {
    pub has_symbol: &'a (dyn Fn(&str) -> bool + Sync),
    /// The size of `PyObject`.
    pub object_header: u32,
    pub instances: &'a (dyn Fn(&str, &str) -> Option<Instances> + Sync),
}

pub struct Built {
    pub tables: tables::Tables,
    /// For [`load`]. Empty if the module has no machine code.
    pub code: Vec<u8>,
    pub dynamic: Tree,
    pub files: Files,
    pub phases: Vec<(&'static str, Duration)>,
    /// The bytes of each function that can be reached from outside.
    pub sizes: Vec<(String, usize)>,
    pub touches: Vec<(String, u32, Touch)>,
}

struct Session<'a> {
    interpreter: &'a Interpreter<'a>,
    files: Files,
    reads_disk: bool,
    phases: Vec<(&'static str, Duration)>,
    phase_start: Instant,
}

impl front::Host for Session<'_> {
    fn read(&mut self, path: &Path) -> Option<String> {
        let fresh = || self.reads_disk.then(|| read_source(path)).flatten();
        self.files.entry(path.into()).or_insert_with(fresh).clone()
    }

    fn has_symbol(&mut self, name: &str) -> bool {
        (self.interpreter.has_symbol)(name)
    }

    fn object_header(&self) -> u32 {
        self.interpreter.object_header
    }

    fn instances(&mut self, module: &str, name: &str) -> Option<Instances> {
        (self.interpreter.instances)(module, name)
    }

    fn warn(&mut self, message: String) {
        hotloop_rt::warnings::push(message);
    }

    fn phase(&mut self, name: &'static str) {
        let start = std::mem::replace(&mut self.phase_start, Instant::now());
        self.phases.push((name, self.phase_start - start));
    }
}

/// A file that is not UTF-8 is read as Latin-1, the one other encoding that sources declare.
pub fn read_source(path: &Path) -> Option<String> {
    let as_latin1 = |error: std::string::FromUtf8Error| {
        error.as_bytes().iter().map(|byte| char::from(*byte)).collect()
    };
    // A pipe or a device might never end. One byte too many is enough for the parser to refuse.
    let (size, most) =
        (path.metadata().ok().filter(|it| it.is_file())?.len(), MAX_SOURCE_BYTES as u64);
    let mut bytes = Vec::with_capacity(size.min(most) as usize);
    File::open(path).ok()?.take(most + 1).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8(bytes).unwrap_or_else(as_latin1))
}

/// Reads the sources from `carried` if it is given, and otherwise from the disk.
pub fn build(
    recipe: &Recipe,
    carried: Option<Files>,
    interpreter: &Interpreter,
    should_stop: &mut dyn FnMut() -> bool,
) -> Result<Built> {
    let mut directives = Directives::default();
    for (name, value) in &recipe.directives {
        directives.set_all(&format!("{name}={value}")).map_err(Error::Compile)?;
    }
    let request = Request {
        name: recipe.name.clone(),
        path: recipe.path.clone(),
        search: recipe.search.clone(),
        directives,
    };
    let mut session = Session {
        interpreter,
        reads_disk: carried.is_none(),
        files: carried.unwrap_or_default(),
        phases: Vec::new(),
        phase_start: Instant::now(),
    };
    stack::with_vast_room(|| {
        let mut sources = Sources::default();
        let compiled = front::compile(&request, &mut session, &mut sources);
        let front::Compiled { module, tables, dynamic, touches } =
            compiled.map_err(|error| Error::Compile(error.render(&sources)))?;
        let names: Vec<_> = module.functions.iter().map(|function| function.name.clone()).collect();
        let code = machine_code(module, recipe.is_optimised, &mut session, should_stop)?;
        let linked = link(&code, &|_| Some(1))?;
        let size = |name: String| linked.as_ref()?.0.size_of(&name).map(|size| (name, size));
        let sizes = names.into_iter().filter_map(size).collect();
        Ok(Built {
            tables,
            code,
            dynamic,
            files: session.files,
            phases: session.phases,
            sizes,
            touches,
        })
    })
}

fn machine_code(
    mut module: Module,
    is_optimised: bool,
    session: &mut dyn front::Host,
    should_stop: &mut dyn FnMut() -> bool,
) -> Result<Vec<u8>> {
    if module.functions.iter().all(|function| function.linkage == hotloop_ir::Linkage::Private) {
        return Ok(Vec::new());
    }
    if is_optimised {
        optimiser::start();
    }
    let options = pipeline::Options { kind: Kind::Library, isa: isa()?, fast: false };
    verify(&module).map_err(Error::internal)?;
    pipeline::lower(&mut module, options);
    session.phase("passes");
    if is_optimised {
        let mut vectorised = module.clone();
        pipeline::for_optimiser(&mut vectorised, options);
        let text = hotloop_emit::llvm::emit(&vectorised, options.isa).map_err(Error::internal)?;
        drop(vectorised);
        session.phase("vectorise");
        match await_reply(
            &optimiser::submit(text, options.isa.name(), Output::Object),
            should_stop,
        )? {
            Ok(object) => {
                session.phase("LLVM");
                return Ok(loader::link(&object).map_err(Error::internal)?.to_bytes());
            }
            Err(error) if error.kind == optimiser::ErrorKind::Rejected => {
                warn_of_baseline("a module", &error.message)
            }
            // The user has been warned that there is no optimiser.
            Err(_) => {}
        }
    }
    pipeline::for_baseline(&mut module, options);
    let image = baseline::image(&module, options.isa).map_err(Error::internal)?;
    session.phase("Cranelift");
    Ok(image.to_bytes())
}

/// As [`link`], for code that will run as the module `name`.
pub fn load(
    name: &str,
    code: &[u8],
    resolve: &dyn Fn(&str) -> Option<usize>,
) -> Result<Option<Code>> {
    Ok(link(code, resolve)?.map(|(code, tier)| {
        announce(&code, name, tier);
        code
    }))
}

/// Makes a module's code executable. `resolve` is asked for what the runtime does not supply.
pub fn link(code: &[u8], resolve: &dyn Fn(&str) -> Option<usize>) -> Result<Option<(Code, Tier)>> {
    if code.is_empty() {
        return Ok(None);
    }
    let (runtime, image) = (symbols(&[]), Image::from_bytes(code).map_err(Error::internal)?);
    let tier = if image.is_optimised { Tier::Optimised } else { Tier::Baseline };
    match image.load(&|name| runtime(name).or_else(|| resolve(name))) {
        Ok(code) => Ok(Some((code, tier))),
        Err(hotloop_jit::Error::UnknownSymbol(name)) => {
            bail!(Value, "no library has the symbol `{name}`")
        }
        Err(error) => Err(Error::internal(error)),
    }
}
