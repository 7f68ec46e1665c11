//! C++ classes and functions. They are stored as they are written: see [`crate::model::cpp`].

mod entries;
mod instances;
mod mentions;
mod methods;
mod typedefs;

use std::sync::Arc;

use hotloop_ir::{Diagnostic, Span};
use hotloop_syntax::ast::{self, CEnum, CStruct, ExceptionSpec, FunctionDef, Stmt, StmtKind};

use super::File;
use crate::headers::cpp::{Question, Traits};
use crate::headers::{Asker, Reply};
use crate::model::cpp::layout::ask_cpp_for;
use crate::model::cpp::{CppClass, Member, Overload, needs_cpp};
use crate::model::lookup::{generic_type, parameter_type};
use crate::model::symbols::{CppClassId, Declarations, Declared, Enum, Scope, ScopeId, Symbol};
use crate::model::types::{Integer, Type};

pub(super) use entries::add_python_entries;
pub(super) use methods::lift_methods;
pub(super) use typedefs::Typedef;

/// Whether the comments at the top of a file make its module C++.
pub(super) fn asks_for_cpp(text: &str) -> bool {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map_while(|line| line.strip_prefix('#')).any(|comment| {
        comment.split_whitespace().collect::<String>().replace(['"', '\''], "")
            == "distutils:language=c++"
    })
}

/// Declares the classes of the shim's own that the checker uses.
pub(super) fn declare_support(declarations: &mut Declarations, span: Span) {
    let mut template = |name: &str| {
        let mut class = CppClass::new(name, &format!("hotloop::{name}"), ScopeId::MAIN, span);
        class.parameters.push(ast::TemplateParameter { name: "T".into(), is_optional: false });
        Some(class.add_to(declarations))
    };
    (declarations.cpp.cursor, declarations.cpp.optional) =
        (template("Cursor"), template("Optional"));
}

/// Why C++ cannot be used in this module, if it cannot.
fn refusal(declarations: &Declarations, what: &str, span: Span) -> Option<Symbol> {
    let error = match (declarations.is_cpp(), declarations.headers.inquiry.is_trusting) {
        (true, false) => return None,
        (false, _) => Diagnostic { span: None, ..needs_cpp(what, span) },
        (true, true) => {
            Diagnostic::new(format!("{what} needs its header and a C++ compiler"), None)
                .with_help("build without `--trust-declarations`")
        }
    };
    Some(Symbol::Broken(error.into()))
}

/// Declares a `cppclass`, which needs no other declaration yet.
pub(super) fn announce(
    declarations: &mut Declarations,
    scope: ScopeId,
    written: &ast::CppClass,
    span: Span,
) {
    let known = match declarations.lookup(scope, &written.name) {
        Some(Symbol::Type(Type::Cpp(known))) if declarations[known.class].scope == scope => {
            Some(known.class)
        }
        _ => None,
    };
    let symbol = refusal(declarations, &format!("the class `{}`", written.name), span)
        .unwrap_or_else(|| {
            let home = Home { scope, prefix: &declarations[scope].name.clone() };
            class_symbol(define(declarations, home, known, written, span))
        });
    declarations.bind(scope, &written.name, symbol);
}

fn class_symbol(id: CppClassId) -> Symbol {
    Symbol::Type(Type::Cpp(crate::model::cpp::CppType::named(id).into()))
}

/// Where a class is declared.
#[derive(Clone, Copy)]
struct Home<'a> {
    scope: ScopeId,
    /// What makes the name of a class unique, if the shim defines it.
    prefix: &'a str,
}

/// Adds a class, or completes the one that is `known`.
fn define(
    declarations: &mut Declarations,
    home: Home,
    known: Option<CppClassId>,
    written: &ast::CppClass,
    span: Span,
) -> CppClassId {
    let c_name = match written.is_extern {
        true => written.c_name.as_ref().unwrap_or(&written.name).clone(),
        false => format!("{}.{}", home.prefix, written.name),
    };
    let mut class = CppClass::new(&written.name, &c_name, home.scope, span);
    class.parameters.clone_from(&written.parameters);
    class.is_own = !written.is_extern;
    let id = known.unwrap_or_else(|| class.clone().add_to(declarations));
    // As in Cython, only the first definition of a header's class counts.
    let is_first = class.is_own || declarations[id].members.is_empty();
    let Some(body) = written.body.as_ref().filter(|_| is_first) else { return id };
    class.bases.clone_from(&written.bases);
    // The `.pxd` file of a class that the module defines has its fields and its bases.
    if class.is_own && known.is_some() && !declarations[id].members.is_empty() {
        class = declarations[id].clone();
    }
    let home = Home { prefix: &c_name, ..home };
    body.iter().for_each(|statement| add_member(declarations, home, &mut class, statement));
    declarations[id] = class;
    id
}

fn add_member(declarations: &mut Declarations, home: Home, class: &mut CppClass, statement: &Stmt) {
    let mut nest = |class: &mut CppClass, written: &ast::CppClass| {
        let known = match class.members.get(&written.name) {
            Some(Member::Class(id)) => Some(*id),
            _ => None,
        };
        let id = define(declarations, home, known, written, statement.span);
        class.members.insert(written.name.clone(), Member::Class(id));
        id
    };
    match &statement.kind {
        StmtKind::CVariables(variables) => {
            for field in variables {
                if class
                    .members
                    .insert(field.name.clone(), Member::Field(field.clone().into()))
                    .is_none()
                {
                    class.fields.push(field.name.clone());
                }
            }
        }
        StmtKind::FunctionDef(method) => add_method(class, method),
        StmtKind::CTypedef { name, target, .. } => {
            class.members.insert(name.clone(), Member::Typedef(target.clone().into()));
        }
        StmtKind::CppClass(inner) => _ = nest(class, inner),
        StmtKind::CStruct(record) => {
            let id = nest(class, &as_class(record, !class.is_own, statement.span));
            declarations[id].is_struct = true;
        }
        // Until its header has been asked, and in a template, only its name is known.
        StmtKind::CEnum(CEnum { name: Some(name), .. }) => {
            let id = Enum::new(name, home.scope).add_to(declarations);
            class
                .members
                .insert(name.clone(), Member::Declared(Symbol::Type(Type::Enum(id, Integer::Int))));
        }
        _ => {}
    }
}

/// A definition takes the place of a declaration with as many parameters.
fn add_method(class: &mut CppClass, method: &Arc<FunctionDef>) {
    let add = |all: &mut Vec<Arc<FunctionDef>>| {
        let is_declaration = |it: &&mut Arc<FunctionDef>| {
            it.name == method.name
                && it.body.is_empty()
                && it.parameters.len() == method.parameters.len()
        };
        match all.iter_mut().find(is_declaration).filter(|_| !method.body.is_empty()) {
            Some(declared) => *declared = method.clone(),
            None => all.push(method.clone()),
        }
    };
    if let Member::Methods(all) =
        class.members.entry(method.name.clone()).or_insert(Member::Methods(Vec::new()))
    {
        add(all);
    }
    if class.is_own {
        add(&mut class.methods);
    }
}

fn as_class(record: &CStruct, is_extern: bool, span: Span) -> ast::CppClass {
    ast::CppClass {
        name: record.name.clone(),
        c_name: record.c_name.clone(),
        parameters: Vec::new(),
        bases: Vec::new(),
        body: record
            .fields
            .clone()
            .map(|fields| vec![Stmt::new(StmtKind::CVariables(fields), span)]),
        is_extern,
    }
}

/// Declares a struct as a class, if its values cannot be handled as plain bytes.
pub(super) fn struct_as_class(
    declarations: &mut Declarations,
    file: File,
    record: &CStruct,
    is_extern: bool,
    span: Span,
) -> bool {
    if !declarations.is_cpp() || !file.reads_headers(declarations) || record.fields.is_none() {
        return false;
    }
    let has_cpp_field = record.fields.iter().flatten().any(|field| {
        generic_type(declarations, file.scope.into(), &field.c_type).is_ok_and(|ty| ty.needs_cpp())
    });
    let has_constructor = || {
        let question = Question::Class(record.c_name.as_ref().unwrap_or(&record.name).clone());
        let asker = Asker { name: Some(&record.name), span };
        let Ok(Reply::Known(fact)) = ask_cpp_for(declarations, asker, &question) else {
            return false;
        };
        let traits = Traits::read(&fact);
        !(traits.starts_plainly && traits.copies_plainly)
    };
    let is_class = has_cpp_field || is_extern && has_constructor();
    if is_class {
        let home = Home { scope: file.scope, prefix: &declarations[file.scope].name.clone() };
        let id = define(declarations, home, None, &as_class(record, is_extern, span), span);
        declarations[id].is_struct = true;
        declarations.bind(file.scope, &record.name, class_symbol(id));
    }
    is_class
}

/// An enum within a class, with the names that it has from outside.
pub(super) struct NestedEnum {
    class: CppClassId,
    pub statement: Stmt,
    /// A new scope to declare it in.
    pub scope: ScopeId,
}

/// The enums within a class that is no template, at any depth.
pub(super) fn nested_enums(
    declarations: &mut Declarations,
    scope: ScopeId,
    written: &ast::CppClass,
) -> Vec<NestedEnum> {
    let Some(Symbol::Type(Type::Cpp(ty))) = declarations.lookup(scope, &written.name) else {
        return Vec::new();
    };
    let (mut pending, mut found) =
        (vec![(ty.class, written, declarations[ty.class].c_name.clone())], Vec::new());
    while let Some((class, written, path)) = pending.pop() {
        for statement in written.body.iter().flatten().filter(|_| written.parameters.is_empty()) {
            match &statement.kind {
                StmtKind::CppClass(inner)
                    if let Some(&Member::Class(id)) =
                        declarations[class].members.get(&inner.name) =>
                {
                    pending.push((id, inner, format!("{path}::{}", declarations[id].c_name)));
                }
                StmtKind::CEnum(inner) => {
                    let mut inner = inner.clone();
                    inner.qualify(Some(&path));
                    let statement = Stmt::new(StmtKind::CEnum(inner), statement.span);
                    let own = Scope { name: declarations[scope].name.clone(), ..Scope::default() };
                    found.push(NestedEnum { class, statement, scope: own.add_to(declarations) });
                }
                _ => {}
            }
        }
    }
    found
}

impl NestedEnum {
    /// Makes members of the class of what its scope has been given.
    pub fn finish(self, declarations: &mut Declarations) {
        let symbols = std::mem::take(&mut declarations[self.scope].symbols);
        let members = symbols.into_iter().map(|(name, symbol)| (name, Member::Declared(symbol)));
        declarations[self.class].members.extend(members);
    }
}

/// Declares a function of a `cdef extern` block as one of the overloads of its name. The result is
/// false if it is to be declared as a C function.
pub(super) fn function(
    declarations: &mut Declarations,
    file: File,
    definition: &Arc<FunctionDef>,
) -> bool {
    let Some(c) = definition.c.as_ref().filter(|_| !file.is_library) else { return false };
    let is_fused = |parameter: &ast::Parameter| {
        let mut fused = Vec::new();
        let ty = parameter_type(declarations, file.scope.into(), parameter, true);
        ty.iter().for_each(|ty| ty.collect_fused(&mut fused));
        !fused.is_empty()
    };
    let is_only_cpp = !c.signature.template_parameters.is_empty()
        || matches!(c.signature.exception, ExceptionSpec::Cpp(_))
        || c.c_name.as_ref().is_some_and(|name| name.contains("::"));
    let new = Overload { definition: definition.clone(), scope: file.scope, class: None };
    let symbol = match refusal(declarations, &format!("`{}`", definition.name), definition.span) {
        Some(broken) if is_only_cpp => broken,
        Some(_) => return false,
        None if !declarations.headers.is_in_block => return false,
        None if c.overridable || definition.parameters.iter().any(is_fused) => {
            declarations.cpp.header_functions.insert(definition.span, new);
            return false;
        }
        None => {
            let earlier = match declarations.lookup(file.scope, &definition.name) {
                Some(Symbol::Overloads(earlier)) => earlier,
                _ => Arc::default(),
            };
            Symbol::Overloads(earlier.iter().cloned().chain([new]).collect())
        }
    };
    declarations.bind(file.scope, &definition.name, symbol);
    true
}
