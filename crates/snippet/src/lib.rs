//! C snippets: the CUDA C++ that CuPy's kernels are written in. `docs/snippets.md` describes the
//! language. The stages are modules, and each uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `syntax` | Preprocesses and parses the texts |
//! | `sema` | Resolves names, types, templates and overloads. It cannot build IR. |
//! | `emitter` | Holds the IR being built |
//! | `memory` | Stores objects, and checks every access to them |
//! | `lower` | Walks statements and expressions, inlining every call |
//!
//! ```
//! use hotloop_snippet::{MapSnippet, MapText};
//! use hotloop_ir::element::{Form, Operand, Signature};
//! use hotloop_ir::DType;
//!
//! let snippet = MapSnippet::new("ramp", MapText { operation: "y = T(i) / 2", ..MapText::default() });
//! let y = Operand { name: "y".into(), dtype: DType::Float32, form: Form::Element, is_output: true };
//! let signature = Signature { operands: vec![y], ndim: 0 };
//! let body = snippet.lower(&signature, &[("T".into(), DType::Float32)]).unwrap();
//! hotloop_ir::verify(&body.module).unwrap();
//! ```

mod emitter;
mod error;
mod library;
mod limits;
mod lower;
mod memory;
mod options;
mod sema;
mod syntax;
mod unit;

use hotloop_ir::element::{MapBody, ReduceBody, Signature};
use hotloop_ir::{DType, Diagnostic, SourceId, Sources, Span};

use error::{Fallible, advise};
use lower::kernel::{self, MapCode, Prologue, ReduceCode};
pub use options::CompilerOptions;
use syntax::{NameKind, Parser, Reader};
use unit::{KernelKind, Unit};

/// The texts of an elementwise kernel or a ufunc.
#[derive(Clone, Copy, Debug, Default)]
pub struct MapText<'a> {
    pub operation: &'a str,
    pub preamble: &'a str,
    pub loop_prep: &'a str,
    pub after_loop: &'a str,
    /// As [`CompilerOptions`] reads them.
    pub options: &'a [String],
}

/// The texts of a reduction.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReduceText<'a> {
    pub map: &'a str,
    pub reduce: &'a str,
    pub post_map: &'a str,
    pub identity: Option<&'a str>,
    pub reduce_type: Option<&'a str>,
    pub preamble: &'a str,
    /// As [`CompilerOptions`] reads them.
    pub options: &'a [String],
}

/// The code of an elementwise kernel, not yet specialised.
#[derive(Clone, Debug)]
pub struct MapSnippet {
    pub sources: Sources,
    shared: Shared,
    operation: SourceId,
    loop_prep: SourceId,
    after_loop: SourceId,
    is_ufunc: bool,
}

impl MapSnippet {
    /// Only stores the text.
    pub fn new(kernel_name: &str, text: MapText<'_>) -> Self {
        let mut sources = Sources::default();
        let mut add = |part: &str, text: &str| sources.add(format!("{kernel_name}: {part}"), text);
        let operation = add("operation", text.operation);
        let loop_prep = add("loop_prep", text.loop_prep);
        let after_loop = add("after_loop", text.after_loop);
        let shared = Shared::new(add, text.preamble, text.options);
        Self { sources, shared, operation, loop_prep, after_loop, is_ufunc: false }
    }

    /// The routine of a ufunc's loop, whose operands are plain variables.
    pub fn of_ufunc(name: &str, operation: &str, preamble: &str) -> Self {
        let text = MapText { operation, preamble, ..MapText::default() };
        Self { is_ufunc: true, ..Self::new(name, text) }
    }

    /// Where the operation starts.
    pub fn start(&self) -> Span {
        start_of(self.operation)
    }

    /// Whether the code might ask for the shape that its index runs over.
    pub fn needs_shape(&self) -> bool {
        let Shared { options, preamble, .. } = self.shared;
        let all = [self.operation, self.loop_prep, self.after_loop, preamble, options];
        all.into_iter().map(|source| self.sources.text(source)).any(|text| {
            let in_word = |c: char| c.is_alphanumeric() || c == '_';
            let asks = |(at, name): (usize, &str)| {
                let (before, after) = (&text[..at], &text[at + name.len()..]);
                !before.ends_with(in_word)
                    && !after.starts_with(in_word)
                    && !after.starts_with(".size")
            };
            // Pasting can make any name.
            text.match_indices("_ind").any(asks) || text.contains("_raw_") || text.contains("##")
        })
    }

    /// `typedefs` name types, such as a placeholder's, for all the texts.
    pub fn lower(
        &self,
        signature: &Signature,
        typedefs: &[(String, DType)],
    ) -> Result<MapBody, Diagnostic> {
        let lower = || {
            let unit = Unit::new(KernelKind::Map, &self.sources, signature);
            let (mut texts, prologue) = self.shared.read(&unit, typedefs, self.operation)?;
            let code = MapCode {
                is_ufunc: self.is_ufunc,
                loop_prep: texts.read(self.loop_prep, Parser::statements)?,
                operation: texts.read(self.operation, Parser::scoped_statements)?,
                after_loop: texts.read(self.after_loop, Parser::statements)?,
            };
            kernel::lower_map(&unit, &prologue, &code)
        };
        for_user(limits::with_room(lower))
    }
}

/// The code of a reduction, not yet specialised.
#[derive(Clone, Debug)]
pub struct ReduceSnippet {
    pub sources: Sources,
    shared: Shared,
    map: SourceId,
    reduce: SourceId,
    post_map: SourceId,
    identity: SourceId,
    reduce_type: SourceId,
}

impl ReduceSnippet {
    /// Only stores the text.
    pub fn new(kernel_name: &str, text: ReduceText<'_>) -> Self {
        let mut sources = Sources::default();
        let mut add = |part: &str, text: &str| sources.add(format!("{kernel_name}: {part}"), text);
        let map = add("map_expr", text.map);
        let reduce = add("reduce_expr", text.reduce);
        let post_map = add("post_map_expr", text.post_map);
        let identity = add("identity", text.identity.unwrap_or(""));
        let reduce_type = add("reduce_type", text.reduce_type.unwrap_or(""));
        let shared = Shared::new(add, text.preamble, text.options);
        Self { sources, shared, map, reduce, post_map, identity, reduce_type }
    }

    pub fn post_map_start(&self) -> Span {
        start_of(self.post_map)
    }

    /// `typedefs` name types, such as a placeholder's, for all the texts.
    pub fn lower(
        &self,
        signature: &Signature,
        typedefs: &[(String, DType)],
    ) -> Result<ReduceBody, Diagnostic> {
        let lower = || {
            let unit = Unit::new(KernelKind::Reduction, &self.sources, signature);
            let (mut texts, prologue) = self.shared.read(&unit, typedefs, self.map)?;
            let has_type = !self.sources.text(self.reduce_type).trim().is_empty();
            let ty =
                has_type.then(|| texts.read(self.reduce_type, Parser::type_name)).transpose()?;
            texts.reader.declare(kernel::ACCUMULATOR, NameKind::Type);
            let identity = texts.read(self.identity, Parser::lone_arguments)?;
            let map = texts.read(self.map, Parser::lone_expression)?;
            texts.reader.declare("a", NameKind::Value);
            texts.reader.declare("b", NameKind::Value);
            let code = ReduceCode {
                reduce_type: (ty, start_of(self.reduce_type)),
                identity: (identity, start_of(self.identity)),
                map,
                reduce: texts.read(self.reduce, Parser::lone_expression)?,
                post_map: texts.read(self.post_map, Parser::statements)?,
            };
            kernel::lower_reduce(&unit, &prologue, &code)
        };
        for_user(limits::with_room(lower))
    }
}

/// The texts that every kind of kernel has.
#[derive(Clone, Copy, Debug)]
struct Shared {
    /// The options, as lines for the preprocessor.
    options: SourceId,
    /// The text of an option that cannot be obeyed.
    refused_option: Option<SourceId>,
    preamble: SourceId,
}

/// Parses the texts of one kernel.
struct Texts<'a> {
    sources: &'a Sources,
    reader: Reader<'a>,
}

impl Shared {
    fn new(
        mut add: impl FnMut(&str, &str) -> SourceId,
        preamble: &str,
        options: &[String],
    ) -> Self {
        let CompilerOptions { directives, refused, .. } = CompilerOptions::read(options);
        Self {
            options: add("options", &directives),
            preamble: add("preamble", preamble),
            refused_option: refused.map(|option| add("options", &option)),
        }
    }

    /// Reads these texts, and readies the parser for the kernel's own.
    fn read<'a>(
        self,
        unit: &'a Unit<'a>,
        typedefs: &'a [(String, DType)],
        main: SourceId,
    ) -> Fallible<(Texts<'a>, Prologue<'a>)> {
        let Unit { sources, signature, .. } = *unit;
        if let Some(source) = self.refused_option {
            let (option, help) = (sources.text(source), "leave it out of `options`");
            let span = Span { source, start: 0, end: option.len() as u32 };
            return Err(advise(format!("the option `{option}` is not supported"), help, span));
        }
        let mut texts = Texts { sources, reader: Reader::new(&unit.arena, unit.budget.stack) };
        typedefs.iter().for_each(|(name, _)| texts.reader.declare(name, NameKind::Type));
        texts.read(self.options, Parser::declarations)?;
        let preamble = texts.read(self.preamble, Parser::declarations)?;
        texts.reader.enter_kernel(signature.operands.iter().map(|operand| operand.name.as_str()));
        let span = start_of(main);
        Ok((texts, Prologue { typedefs, preamble, span }))
    }
}

impl<'a> Texts<'a> {
    fn read<T>(
        &mut self,
        source: SourceId,
        rule: impl FnOnce(&mut Parser<'a>) -> Fallible<T>,
    ) -> Fallible<T> {
        self.sources.check_size(source)?;
        self.reader.read(source, self.sources.text(source), rule)
    }
}

fn start_of(source: SourceId) -> Span {
    Span { source, start: 0, end: 0 }
}

/// The library's text is not among the sources, so no span may point into it.
fn for_user<T>(result: Fallible<T>) -> Result<T, Diagnostic> {
    result.map_err(|failure| Diagnostic {
        span: failure.span.filter(|span| span.source != library::SOURCE),
        ..failure.diagnostic
    })
}
