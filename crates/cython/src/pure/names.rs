//! What a module's names stand for, as far as its text shows: enough to tell the `cython` module
//! under any alias, and a C type in an annotation from a Python one.

use std::collections::{HashMap, HashSet};

use hotloop_ir::{Diagnostic, Span};
use hotloop_syntax::ast::*;
use hotloop_syntax::deeper;
use hotloop_syntax::scoping::bound_names;
use hotloop_syntax::visit::walk_statements;

use super::Result;
use super::annotations::container;
use crate::model::lookup::fundamental;
use crate::model::query::{call_parts, keyword};

#[derive(Default)]
pub(super) struct Names {
    /// Each name's dotted path within the `cython` module, which itself is the empty path.
    cython: HashMap<String, String>,
    /// C types, and whatever is cimported.
    declared: HashSet<String>,
    imported: HashSet<String>,
    /// Each name's dotted path within `typing`, which itself is the empty path.
    typing: HashMap<String, String>,
    /// What each `ctypedef` stands for, where that is no further typedef.
    typedefs: HashMap<String, CType>,
    /// How many statements of the top level bind each name.
    bindings: HashMap<String, usize>,
    /// The module has `from __future__ import absolute_import`.
    pub has_absolute_imports: bool,
    /// The extension classes of this module.
    pub classes: HashSet<String>,
    /// Those of [`OLD_BUILTINS`] that the module binds itself, in any scope.
    rebound: HashSet<&'static str>,
}

/// A name in the `cython` module, with the arguments that it is called with.
pub(super) struct Special<'e> {
    pub name: String,
    pub args: &'e [Expr],
    pub keywords: &'e [Keyword],
    pub is_call: bool,
    pub span: Span,
}

impl Special<'_> {
    pub fn keyword(&self, name: &str) -> Option<&Expr> {
        keyword(self.keywords, name)
    }

    pub fn misused<T>(&self, usage: &str) -> Result<T> {
        let message = format!("expected `cython.{}({usage})`", self.name);
        Err(Diagnostic::new(message, self.span))
    }
}

/// Python 2's builtins that Cython still knows, and their names today. One that has moved to a
/// module is written as `module.name`.
const OLD_BUILTINS: &[(&str, &str)] = &[
    ("__builtins__", "builtins."),
    ("basestring", "str"),
    ("getattr3", "getattr"),
    ("intern", "sys.intern"),
    ("raw_input", "input"),
    ("reload", "importlib.reload"),
    ("unichr", "chr"),
    ("unicode", "str"),
    ("xrange", "range"),
];

/// The types of the `cython` module that are objects.
const PYTHON_NUMBERS: &[&str] = &["py_complex", "py_float", "py_int", "py_long"];

/// The rest of a dotted name that starts with `package`.
fn within<'a>(name: &'a str, package: &str) -> Option<&'a str> {
    let rest = name.strip_prefix(package)?;
    rest.strip_prefix('.').or(rest.is_empty().then_some(""))
}

impl Names {
    /// Also takes the imports of `cython` out of `body`, and returns them as cimports.
    pub fn collect(body: &mut [Stmt], pxd: &[Stmt]) -> (Self, Vec<Stmt>) {
        let (mut names, mut cimports) = (Self::default(), Vec::new());
        extract_cimports(body, &mut cimports);
        for statements in [&cimports, pxd, body] {
            walk_statements(statements, &mut |statement| names.learn(statement));
        }
        bound_names(body, &mut |name| *names.bindings.entry(name.to_owned()).or_default() += 1);
        names.find_rebound(pxd);
        names.find_rebound(body);
        (names, cimports)
    }

    fn find_rebound(&mut self, body: &[Stmt]) {
        bound_names(body, &mut |name| self.rebind(name));
        walk_statements(body, &mut |statement| match &statement.kind {
            StmtKind::FunctionDef(function) => {
                function.parameters.iter().for_each(|parameter| self.rebind(&parameter.name));
                self.find_rebound(&function.body);
            }
            StmtKind::ClassDef(class) => self.find_rebound(&class.body),
            _ => {}
        });
    }

    fn rebind(&mut self, name: &str) {
        self.rebound.extend(OLD_BUILTINS.iter().map(|(old, _)| *old).find(|old| *old == name));
    }

    /// Today's name for `name`, if that is one of Python 2's builtins.
    pub fn modern(&self, name: &str) -> Option<&'static str> {
        let (old, modern) = OLD_BUILTINS.iter().find(|(old, _)| *old == name)?;
        // What `cimport *` brings is not known yet, and `intern` is a likely name for a C function.
        let is_cimported =
            self.declared.contains(name) || (name == "intern" && self.declared.contains("*"));
        (!self.rebound.contains(old) && !is_cimported).then_some(modern)
    }

    fn learn(&mut self, statement: &Stmt) {
        let declared = match &statement.kind {
            StmtKind::CImport(aliases) => {
                for alias in aliases {
                    let name = alias.bound_name().to_owned();
                    if let Some(path) = within(&alias.name, "cython") {
                        let path = if alias.asname.is_some() { path } else { "" };
                        self.cython.insert(name, path.to_owned());
                    } else {
                        self.declared.insert(name);
                    }
                }
                return;
            }
            StmtKind::CImportFrom { module, names, level } => {
                let package = module.as_deref().and_then(|module| within(module, "cython"));
                for alias in names {
                    let name = alias.bound_name().to_owned();
                    if let (Some(package), 0) = (package, level) {
                        let path = format!("{package}.{}", alias.name);
                        self.cython.insert(name, path.trim_start_matches('.').to_owned());
                    } else {
                        self.declared.insert(name);
                    }
                }
                return;
            }
            StmtKind::Import(aliases) | StmtKind::ImportFrom { names: aliases, .. } => {
                aliases.iter().for_each(|alias| self.learn_import(&statement.kind, alias));
                return self.imported.extend(aliases.iter().map(|alias| alias.bound_name().into()));
            }
            StmtKind::CTypedef { name, target, .. } => {
                // One that is made of a name not yet declared might lead back to itself.
                if !self.declared.contains(name)
                    && fundamental(name).is_none()
                    && self.is_founded(target)
                {
                    self.typedefs.insert(name.clone(), self.without_typedef(target).clone());
                }
                name
            }
            StmtKind::CFused { name, .. }
            | StmtKind::CStruct(CStruct { name, .. })
            | StmtKind::CEnum(CEnum { name: Some(name), .. }) => name,
            StmtKind::CppClass(class) => &class.name,
            StmtKind::ClassDef(class) => {
                let is_cclass = |each| self.in_cython(each).is_some_and(|name| name == "cclass");
                if class.c.is_none() && !class.decorator_list.iter().any(is_cclass) {
                    return;
                }
                self.classes.insert(class.name.clone());
                &class.name
            }
            StmtKind::Assign { targets, value: Expr { kind: ExprKind::Call { func, .. }, .. } } => {
                match (&targets[0].kind, self.in_cython(func).as_deref()) {
                    (ExprKind::Name(name), Some("struct" | "union" | "typedef" | "fused_type")) => {
                        name
                    }
                    _ => return,
                }
            }
            _ => return,
        };
        self.declared.insert(declared.clone());
    }

    fn learn_import(&mut self, import: &StmtKind, alias: &Alias) {
        let member = match import {
            StmtKind::ImportFrom { module: Some(module), level: 0, .. } => {
                self.has_absolute_imports |=
                    module == "__future__" && alias.name == "absolute_import";
                (module == "typing").then_some(&*alias.name)
            }
            StmtKind::Import(_) => (alias.name == "typing").then_some(""),
            _ => None,
        };
        self.typing.extend(member.map(|member| (alias.bound_name().to_owned(), member.to_owned())));
    }

    /// The member of `typing` that `expression` names.
    pub fn in_typing<'a>(&'a self, expression: &'a Expr) -> Option<&'a str> {
        match &expression.kind {
            ExprKind::Name(name) => self.typing.get(name).map(String::as_str),
            ExprKind::Attribute { value, attr } => {
                self.in_typing(value)?.is_empty().then_some(attr)
            }
            _ => None,
        }
    }

    fn is_founded(&self, ty: &CType) -> bool {
        match &ty.kind {
            CTypeKind::Named(path) => path
                .first()
                .is_some_and(|it| self.declared.contains(it) || fundamental(it).is_some()),
            CTypeKind::Const(inner)
            | CTypeKind::Pointer(inner)
            | CTypeKind::Array { element: inner, .. } => self.is_founded(inner),
            _ => true,
        }
    }

    /// What `ty` stands for if it is a typedef of this module, and else itself.
    pub fn without_typedef<'a>(&'a self, ty: &'a CType) -> &'a CType {
        match &ty.kind {
            CTypeKind::Named(path) if let [name] = &path[..] => {
                self.typedefs.get(name).unwrap_or(ty)
            }
            _ => ty,
        }
    }

    pub fn is_bound(&self, name: &str) -> bool {
        self.bindings.contains_key(name)
    }

    /// Makes `list[T]` of `typing.List[T]` in a declaration, and so for the other containers.
    pub fn rename_containers(&self, written: &mut CType) {
        match &mut written.kind {
            CTypeKind::Named(path) if let Some((first, rest)) = path.split_first() => {
                let root = Expr::name(first, written.span);
                let named = rest.iter().fold(root, |parent, name| parent.attribute(name));
                if let Some(builtin) = self.builtin_container(&named) {
                    *path = vec![builtin];
                }
            }
            CTypeKind::Indexed { base, args, .. } => {
                self.rename_containers(base);
                args.iter_mut().for_each(|item| self.rename_within(item));
            }
            _ => {}
        }
    }

    fn rename_within(&self, item: &mut Expr) {
        match self.builtin_container(item) {
            Some(builtin) => item.kind = ExprKind::Name(builtin),
            None => item.children_mut(|inner| deeper(|| self.rename_within(inner))),
        }
    }

    fn builtin_container(&self, named: &Expr) -> Option<String> {
        let member = self.in_typing(named)?;
        container(member).filter(|_| named.as_name().is_none_or(|it| !self.is_declared(&[it])))
    }

    pub fn is_bound_once(&self, name: &str) -> bool {
        self.bindings.get(name) == Some(&1)
    }

    /// The dotted path within the `cython` module that `expression` names.
    pub fn in_cython(&self, expression: &Expr) -> Option<String> {
        match &expression.kind {
            ExprKind::Name(name) => self.cython.get(name).cloned(),
            ExprKind::Attribute { value, attr } => {
                let parent = self.in_cython(value)?;
                Some(if parent.is_empty() { attr.clone() } else { format!("{parent}.{attr}") })
            }
            _ => None,
        }
    }

    pub fn special<'e>(&self, expression: &'e Expr) -> Option<Special<'e>> {
        let (named, args, keywords) = call_parts(expression);
        let (name, is_call) =
            (self.in_cython(named)?, matches!(expression.kind, ExprKind::Call { .. }));
        Some(Special { name, args, keywords, is_call, span: expression.span })
    }

    /// Whether `expression` is, or calls, this member of the `cython` module.
    pub fn is_special(&self, expression: &Expr, name: &str) -> bool {
        self.special(expression).is_some_and(|it| it.name == name)
    }

    /// Whether this is a type of the `cython` module that is no object.
    pub fn is_c_number(&self, written: &Expr) -> bool {
        self.in_cython(written).is_some_and(|name| !PYTHON_NUMBERS.contains(&&*name))
    }

    /// Whether this dotted name is a declared type. NumPy is often imported and cimported under
    /// one name, and then only the spelling can say which half a member belongs to.
    pub fn is_declared(&self, path: &[&str]) -> bool {
        match *path {
            [root, .., last] if self.imported.contains(root) => {
                let is_c = last.ends_with("_t") || last.starts_with("npy_") || last == "ndarray";
                is_c && self.declared.contains(root)
            }
            [root, ..] => self.declared.contains(root),
            [] => false,
        }
    }
}

fn extract_cimports(body: &mut [Stmt], cimports: &mut Vec<Stmt>) {
    for statement in body {
        let mut add = |kind| cimports.push(Stmt::new(kind, statement.span));
        let is_emptied = match &mut statement.kind {
            StmtKind::Import(aliases) | StmtKind::CImport(aliases) => {
                for mut alias in
                    aliases.extract_if(.., |alias| within(&alias.name, "cython").is_some())
                {
                    if let Some(module) = alias.name.strip_prefix("cython.cimports.") {
                        alias.name = module.to_owned();
                    }
                    add(StmtKind::CImport(vec![alias]));
                }
                aliases.is_empty()
            }
            StmtKind::ImportFrom { module: Some(module), names, level: 0 }
            | StmtKind::CImportFrom { module: Some(module), names, level: 0 }
                if within(module, "cython").is_some() =>
            {
                let names = std::mem::take(names);
                add(match within(module, "cython.cimports") {
                    Some("") => StmtKind::CImport(names),
                    inner => {
                        let module = Some(inner.unwrap_or(module).to_owned());
                        StmtKind::CImportFrom { module, names, level: 0 }
                    }
                });
                true
            }
            _ => false,
        };
        if is_emptied {
            statement.kind = StmtKind::Pass;
        }
        statement.blocks_mut(|block| {
            deeper(|| extract_cimports(block, cimports));
        });
    }
}
