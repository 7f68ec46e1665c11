//! Cython modules. Functions with C types become IR, and everything that describes them becomes
//! rows of [`tables`]. The rest of a module is Python, and is left to Python's compiler.
//!
//! | Stage | Runs on | Gives |
//! |---|---|---|
//! | `pure` | The module | Its tree, with pure-Python mode rewritten as Cython's own syntax |
//! | `declare` | The module | The declarations of the `model` |
//! | `headers` | Both | What the C compiler says about `cdef extern` blocks, and the shim that reaches them |
//! | `resolve` | A function | What each name means, and the facts about variables that need no types |
//! | `check` | A function | The types of its variables, and then its `typed` tree |
//! | `passes` | A typed tree | Further errors, and the tree in C's order of evaluation |
//! | `emit` | A typed tree | IR, and rows in the `unit` |
//! | `dynamic` | The module | Plain Python, for all that is not machine code |
//! | `stubs` | The module | Its `.pyi` file, if that is wanted |

mod check;
mod declare;
pub mod directives;
mod dynamic;
mod emit;
pub mod headers;
mod library;
mod model;
mod passes;
mod pure;
mod resolve;
mod statement_lines;
mod stubs;
mod typed;
mod unit;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hotloop_ir::{Diagnostic, Module, SourceId, Sources};

use headers::Inquiry;
use hotloop_syntax::ast::Stmt;
use hotloop_syntax::export::Tree;
pub use model::cython_abi::CHeader;
use model::lookup::used_at;
use model::symbols::{self, Declared};
pub use model::{extended, object_layout, types};
pub use statement_lines::statement_lines;
use unit::bodies::{lower_pending, reserve_all};
use unit::entries::Entries;
use unit::finish::{Finished, finish};
pub use unit::{PythonUse, stack_guards, tables};

/// A module to compile.
#[derive(Clone, Debug)]
pub struct Request {
    /// Its dotted name.
    pub name: String,
    pub path: PathBuf,
    pub directives: directives::Directives,
    /// `DEF` statements that hold in every file, after any comment that makes the module C++.
    pub constants: String,
}

pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
}

/// A file, if there is one. The error says why one that is there cannot be read.
pub type Found = Result<Option<SourceFile>, String>;

/// What the compiler asks of the world around it.
pub trait BuildContext {
    /// The file `name` in the folder of `file`, which is the module's own or was found before.
    fn read_beside(&mut self, file: &Path, name: &Path) -> Found;

    /// The file in the first folder of the search path that has one of these names.
    fn search(&mut self, names: &[String]) -> Found;

    /// Without one, `cdef extern` declarations are trusted.
    fn shim_builder(&mut self) -> Option<&mut dyn headers::ShimBuilder> {
        None
    }

    /// Writes a header for the module's C users, if the build wants those. The error is a message.
    fn write_header(&mut self, _header: &CHeader) -> Result<(), String> {
        Ok(())
    }

    /// Whether a library has a trusted function or variable of this name.
    fn has_symbol(&mut self, name: &str) -> bool;

    /// Whether Python's `builtins` has this name.
    fn has_builtin(&mut self, _name: &str) -> bool {
        true
    }

    /// The size of `PyObject`: 16 bytes, or 32 in a Python without a GIL.
    fn object_header(&self) -> u32;

    /// The instances of a type that is written in C, if it can be a base.
    fn instances(&mut self, module: &str, name: &str) -> Option<Instances>;

    /// Where to put the text of the module's `.pyi` file, if that is wanted.
    fn stubs(&mut self) -> Option<&mut String> {
        None
    }

    fn warn(&mut self, message: String);

    /// Says that the phase of this name is over.
    fn phase(&mut self, name: &'static str);
}

#[derive(Clone, Copy, Debug)]
pub struct Instances {
    pub size: u32,
    /// Items follow, as in an `int`, so there is no room for more fields.
    pub have_items: bool,
}

pub struct Compiled {
    pub module: Module,
    pub tables: tables::Tables,
    pub dynamic: Tree,
    pub guards: stack_guards::StackGuards,
    /// The files and lines of typed functions that need the interpreter.
    pub python_uses: Vec<(String, u32, unit::PythonUse)>,
    /// What a later build of the same sources will need of the C compiler, besides the wrappers.
    pub answers: headers::Answers,
    pub has_wrappers: bool,
}

/// Why a module cannot be compiled. There is at least one.
#[derive(Debug)]
pub struct Errors(Vec<Diagnostic>);

impl From<Diagnostic> for Errors {
    fn from(error: Diagnostic) -> Self {
        Self(vec![error])
    }
}

impl Errors {
    const MOST_SHOWN: usize = 20;

    pub fn render(&self, sources: &Sources) -> String {
        let shown = self.0.iter().take(Self::MOST_SHOWN).map(|error| error.render(sources));
        let rest = self.0.len().saturating_sub(Self::MOST_SHOWN);
        let rest = (rest > 0).then(|| format!("and {rest} more"));
        shown.chain(rest).collect::<Vec<_>>().join("\n\n")
    }
}

/// `sources` is given every file that is read, which an error's span refers to.
pub fn compile(
    request: &Request,
    build: &mut dyn BuildContext,
    sources: &mut Sources,
) -> Result<Compiled, Errors> {
    let first = Inquiry::first(build.shim_builder().is_none());
    let compiled = compile_in_rounds(request, build, sources, first)?;
    if compiled.answers.is_empty() || compiled.has_wrappers {
        return Ok(compiled);
    }
    // A word can merely look like a header's name, and must not tie the module to this platform.
    let mut own_sources = Sources::default();
    match compile_in_rounds(request, build, &mut own_sources, Inquiry::without_compiler()) {
        Ok(portable) => {
            *sources = own_sources;
            Ok(portable)
        }
        Err(_) => Ok(compiled),
    }
}

/// The text of each function's typed tree, or of its errors. Extern declarations are trusted.
pub fn typed_trees(
    request: &Request,
    build: &mut dyn BuildContext,
    sources: &mut Sources,
) -> Result<Vec<String>, Errors> {
    let (declarations, ..) =
        declare::declare(request, build, sources, Inquiry::first(true).into())?;
    let mut parts = Vec::new();
    for (function, id) in declarations.functions.iter().zip((0..).map(symbols::FunctionId)) {
        if function.scope == symbols::ScopeId::MAIN
            && matches!(function.origin, symbols::Origin::Defined(_))
        {
            match check_body(&declarations, sources, id) {
                Ok(body) => parts.push(function.qualified_name() + &body.print(&declarations)),
                Err(errors) => parts.extend(errors.iter().map(|error| error.render(sources))),
            }
        }
    }
    Ok(parts)
}

fn compile_in_rounds(
    request: &Request,
    build: &mut dyn BuildContext,
    sources: &mut Sources,
    first: Inquiry,
) -> Result<Compiled, Errors> {
    let mut inquiry = Rc::new(first);
    loop {
        *sources = Sources::default();
        let declared = declare::declare(request, build, sources, inquiry.clone());
        if !inquiry.is_cpp && inquiry.wants_cpp.get() {
            inquiry = inquiry.as_cpp().into();
            continue;
        }
        let is_declared = declared.is_ok();
        let outcome = match declared {
            Ok(_) if !inquiry.is_settled() => None,
            declared => Some(
                declared.map_err(Errors::from).and_then(|module| lower(module, build, sources)),
            ),
        };
        let builder = build.shim_builder().filter(|_| !inquiry.is_settled());
        match (builder.and_then(|it| inquiry.next(it, sources, is_declared)), outcome) {
            (Some(next), _) => inquiry = next.into(),
            (None, outcome) => {
                return outcome.expect("a declared module with open questions has a next round");
            }
        }
    }
}

/// The stages after `declare`. What they give stands only if they have left no question open.
fn lower(
    (mut declarations, mut body, main): (symbols::Declarations, Vec<Stmt>, SourceId),
    build: &mut dyn BuildContext,
    sources: &Sources,
) -> Result<Compiled, Errors> {
    let undefined =
        declare::undefined_names(&declarations, &body, &mut |name| build.has_builtin(name));
    if let Some(text) = build.stubs() {
        *text = stubs::write(&declarations, &body);
    }
    dynamic::outline(&mut declarations, &mut body)?;
    build.phase("parse and declare");
    let first = Round { declarations, next: OnceCell::new() };
    let declarations = &first.declarations;
    let mut unit = unit::Unit::new(declarations, sources);
    let mut entries = Entries::default();
    match lower_functions(&mut unit, &mut entries, &first) {
        Err(Errors(errors)) => return Err(Errors([errors, undefined].concat())),
        Ok(()) if !undefined.is_empty() => return Err(Errors(undefined)),
        Ok(()) => {}
    }
    build.phase("typed functions");
    let dynamic = dynamic::lower(&mut unit, &mut entries, &body, main)?;
    let exports = unit::interface::describe(&mut unit, &mut entries)?;
    // The interpreted code may have asked for inline functions of other modules.
    lower_pending(&mut unit)?;
    let Finished { module, tables, guards, python_uses, wrappers } =
        finish(unit, entries, exports)?;
    build.phase("tables");
    let inquiry = &declarations.headers.inquiry;
    let has_wrappers = match build.shim_builder().filter(|_| inquiry.is_settled()) {
        Some(builder) => {
            let publics = headers::publics::piece(declarations);
            inquiry.link(builder, sources, main, wrappers, publics)?
        }
        None => !wrappers.is_empty(),
    };
    let answers = inquiry.used_answers();
    Ok(Compiled { module, tables, dynamic, guards, python_uses, answers, has_wrappers })
}

/// The declarations as one round of [`lower_functions`] sees them, which owns those of the next.
struct Round {
    declarations: symbols::Declarations,
    next: OnceCell<Box<Round>>,
}

/// Lowers the module's functions. The types that a closure captures are known only once the
/// function around it has been checked, so each level of nesting takes a further round.
fn lower_functions<'a>(
    unit: &mut unit::Unit<'a>,
    entries: &mut Entries,
    mut round: &'a Round,
) -> Result<(), Errors> {
    loop {
        let outlined = unit.closures.len();
        reserve_all(unit);
        lower_pending(unit)?;
        if unit.closures.len() == outlined && unit.lifted.is_empty() {
            return Ok(());
        }
        let mut declarations = round.declarations.clone();
        let lifted = unit.lifted.drain(..).map(|(it, word)| (it.add_to(&mut declarations), word));
        let lifted: Vec<_> = lifted.collect();
        dynamic::outline_closures(&mut declarations, &mut unit.closures[outlined..])?;
        round = round.next.get_or_init(|| Round { declarations, next: OnceCell::new() }.into());
        unit.declarations = &round.declarations;
        lifted.into_iter().try_for_each(|(id, word)| entries.bind_lifted(unit, id, word))?;
    }
}

/// Takes one function from its syntax to the tree that is emitted, or gives all its errors.
fn check_body(
    declarations: &symbols::Declarations,
    sources: &Sources,
    id: symbols::FunctionId,
) -> Result<typed::Body, Vec<Diagnostic>> {
    let function = &declarations[id];
    let names = resolve::resolve(declarations, function);
    let (mut body, mut errors) = check::check(declarations, sources, id, &names);
    errors.extend(passes::gil::check(&body, &function.signature));
    if !errors.is_empty() {
        errors.sort_by_key(|error| error.span.map(|span| (span.source.index(), span.start)));
        errors.dedup();
        return Err(errors);
    }
    passes::order::read_after_calls(&mut body);
    Ok(body)
}
