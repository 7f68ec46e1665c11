//! The directives that read or write docstrings: `autotestdict` and `embedsignature`.

use hotloop_ir::{Sources, Span};

use super::signatures::Printer;
use super::types::TypeReader;
use super::{Scope, ScopeKind};
use crate::directives::{Directives, SignatureFormat};
use crate::pure::spelling;
use hotloop_syntax::ast::*;
use hotloop_syntax::build::start_of;

/// The methods whose docstrings `__test__` leaves out.
const UNTESTED: &[&str] = &[
    "__bool__",
    "__cinit__",
    "__contains__",
    "__dealloc__",
    "__len__",
    "__nonzero__",
    "__richcmp__",
];

/// `inspect.cleandoc`: without the margin that the later lines share, or blank lines around them.
fn clean(doc: &str) -> String {
    let lines: Vec<_> = doc.split('\n').collect();
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let later = lines[1..].iter().filter(|line| !line.trim().is_empty());
    let margin = later.map(|line| indent(line)).min().unwrap_or(0);
    let later = lines[1..].iter().map(|line| &line[margin.min(indent(line))..]);
    let lines: Vec<_> = [lines[0].trim_start()].into_iter().chain(later).collect();
    lines.join("\n").trim_matches('\n').to_owned()
}

/// Puts `signature` at the top of the docstring of `body`.
fn embed(body: &mut Vec<Stmt>, signature: &str, format: SignatureFormat, span: Span) {
    let old = docstring(body).map(clean);
    let text = match (format, old.as_deref().unwrap_or_default()) {
        (SignatureFormat::Clinic, old) => format!("{signature}\n--\n\n{old}"),
        (_, "") => signature.to_owned(),
        (_, old) => format!("{signature}\n\n{old}"),
    };
    body.splice(
        ..usize::from(old.is_some()),
        [Expr::string(text, start_of(span)).into_statement()],
    );
}

/// The method of a `property` block that a decorator makes of a function of a `cdef class`.
pub(super) fn accessor(function: &FunctionDef) -> Option<&'static str> {
    function.decorator_list.iter().find_map(|decorator| match decorator.as_path()?[..] {
        ["property"] => Some("__get__"),
        [_, "setter"] => Some("__set__"),
        [_, "deleter"] => Some("__del__"),
        _ => None,
    })
}

/// The entries of `__test__` so far.
#[derive(Default)]
pub(super) struct Examples(Vec<(String, String)>);

impl Examples {
    /// Notes a function's docstring for `__test__`, if it has examples.
    pub fn note(
        &mut self,
        sources: &Sources,
        directives: &Directives,
        function: &FunctionDef,
        outer: &Scope,
    ) {
        let Some(doc) = docstring(&function.body).filter(|doc| !doc.is_empty()) else { return };
        let is_member = outer.kind == ScopeKind::ExtensionClass;
        let is_hidden = function.c.as_ref().is_some_and(|c| !c.overridable);
        if outer.is_in_function
            || (is_member && UNTESTED.contains(&&*function.name))
            || !(directives.autotestdict_all
                || doc.contains(">>>") && (!is_hidden || directives.autotestdict_cdef))
        {
            return;
        }
        let owners = outer.class.iter().chain(&outer.property).map(String::as_str);
        let accessor = accessor(function).filter(|_| is_member);
        let path: Vec<_> = owners.chain([&*function.name]).chain(accessor).collect();
        let start = function.decorator_list.first().map_or(function.span, |first| first.span);
        let key = format!("{} (line {})", path.join("."), sources.line_number(start));
        self.0.push((key, doc.to_owned()));
    }

    /// The assignment of `__test__`, in which `doctest` looks for examples.
    pub fn dictionary(&self, span: Span) -> Stmt {
        let entry = |(key, doc): &(String, String)| {
            (Some(Expr::string(key, span)), Expr::string(doc, span))
        };
        let value = Expr::new(ExprKind::Dict(self.0.iter().map(entry).collect()), span);
        Expr::name("__test__", span).assign(value)
    }
}

/// The signature of an extension class's `__init__` goes to the class, by way of `outer`.
pub(super) fn embed_signature(
    TypeReader { sources, names }: TypeReader,
    directives: &Directives,
    function: &mut FunctionDef,
    outer: &mut Scope,
) {
    let format = directives.embedsignature_format;
    if !directives.embedsignature
        || (outer.kind == ScopeKind::Function || outer.is_in_function || outer.property.is_some())
        || (format == SignatureFormat::Clinic && directives.binding)
        || function.c.as_ref().is_some_and(|c| !c.overridable)
        || function.body.is_empty()
    {
        return;
    }
    let is_member = outer.kind == ScopeKind::ExtensionClass;
    let printer = Printer { sources, names, directives, is_member };
    let name = match (&outer.class, format) {
        (Some(class), SignatureFormat::C) if is_member && function.name == "__init__" => {
            outer.constructor = Some(printer.signature(class, function, 1));
            return;
        }
        (Some(class), SignatureFormat::C) => format!("{class}.{}", function.name),
        _ => function.name.clone(),
    };
    let signature = match (accessor(function).filter(|_| is_member), &function.returns) {
        (None, _) => printer.signature(&name, function, 0),
        (Some("__get__"), Some(result)) if format != SignatureFormat::Clinic => {
            format!("{name}: {}", spelling::expression(sources, result))
        }
        (Some(_), _) => return,
    };
    embed(&mut function.body, &signature, format, function.span);
}

/// Gives the docstring of a `property` block the annotated result of its getter.
pub(super) fn embed_property(
    sources: &Sources,
    directives: &Directives,
    name: &str,
    body: &mut Vec<Stmt>,
    outer: &Scope,
) {
    let result = body.iter().find_map(|statement| match &statement.kind {
        StmtKind::FunctionDef(getter) if getter.name == "__get__" => getter.returns.clone(),
        _ => None,
    });
    let Some(result) = result.filter(|_| directives.embedsignature) else { return };
    let format = directives.embedsignature_format;
    let name = match (format, &outer.class) {
        (SignatureFormat::Clinic, _) => return,
        (SignatureFormat::C, Some(class)) => format!("{class}.{name}"),
        _ => name.to_owned(),
    };
    embed(
        body,
        &format!("{name}: {}", spelling::expression(sources, &result)),
        format,
        result.span,
    );
}

pub(super) fn embed_constructor(class: &mut ClassDef, signature: &str) {
    embed(&mut class.body, signature, SignatureFormat::C, class.span);
}

/// In Cython, the special methods of an extension class are slots. That for its truth has no
/// docstring, and that of `__init__` has Python's unless it is given one.
pub(super) fn as_for_slot(function: &mut FunctionDef, outer: &Scope) {
    const OF_INIT: &str = "Initialize self.  See help(type(self)) for accurate signature.";
    match (&*function.name, docstring(&function.body)) {
        _ if outer.kind != ScopeKind::ExtensionClass || function.body.is_empty() => {}
        ("__bool__" | "__nonzero__", Some(_)) => function.body[0].kind = StmtKind::Pass,
        ("__init__", None) => {
            function
                .body
                .insert(0, Expr::string(OF_INIT, start_of(function.span)).into_statement());
        }
        _ => {}
    }
}
