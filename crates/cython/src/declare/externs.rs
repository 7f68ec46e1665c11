//! `cdef extern` blocks. Each name in one is declared in the first of these ways that applies.
//!
//! | It is | Where |
//! |---|---|
//! | *Adopted* from our own `.pxd` file for that header, which is exact and needs no compiler | Here |
//! | What its header says | `header_types`, `header_values` |
//! | Believed as written, if the build trusts declarations. A function must then be in a library. | Here |

use std::collections::HashMap;
use std::sync::Arc;

use super::cpp;
use crate::headers::{Reply, probes::Question};
use crate::model::lookup::{generic_type, resolve_type};
use crate::model::typedefs::note_spelling;
use hotloop_ir::{Diagnostic, Span};

use super::functions::{add_functions, bind_functions, functions_of};
use super::header_types::{Conformer, WrittenStructs, record_in_c, tagged};
use super::header_values::{self, Subject};
use super::records::{enumeration, holding, record, struct_named};
use super::{File, Result, declared_names, unsupported, variables};
use crate::BuildContext;
use crate::headers::Asker;
use crate::model::symbols::{
    ClassId, Construct, Declarations, Declared, Enum, Origin, ScopeId, Symbol, Value,
};
use crate::model::types::{Signature, Type};
use crate::unit::convention::suits_c;
use hotloop_syntax::ast::{
    CEnum, CEnumItem, CStruct, CType, CVariable, FunctionDef, Stmt, StmtKind,
};

/// A `cdef extern` block, or what stands for one around a single `extern` declaration.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub file: File<'a>,
    pub header: Option<&'a str>,
}

/// Declares one statement of a block.
pub(super) struct ExternDeclarer<'a> {
    pub declarations: &'a mut Declarations,
    pub written_structs: &'a mut WrittenStructs,
    pub build: &'a mut dyn BuildContext,
    /// What our own declarations for the block's header mean by the statement's [`c_names`].
    pub known: HashMap<String, Symbol>,
}

impl ExternDeclarer<'_> {
    /// The first pass. The result says whether it is a statement that a header decides.
    pub fn declare_type(&mut self, block: Block, statement: &Stmt) -> Result<bool> {
        let (file, span) = (block.file, statement.span);
        let reads_headers = file.reads_headers(self.declarations);
        match &statement.kind {
            StmtKind::CTypedef { name, c_name, target, .. } => {
                self.typedef(block, name, c_name.as_ref().unwrap_or(name), target, span)?
            }
            StmtKind::CStruct(record)
                if self.known.is_empty()
                    && cpp::struct_as_class(self.declarations, file, record, true, span) => {}
            StmtKind::CStruct(record) => self.record(block, record, span)?,
            StmtKind::CEnum(written) if reads_headers => self.header_enum(block, written, span)?,
            StmtKind::CEnum(written) => self.trusted_enum(block, written, span)?,
            // A constant may be the length of an array in a later struct. Any error is met again.
            StmtKind::CVariables(variables) if reads_headers => {
                for variable in variables {
                    let ty = resolve_type(self.declarations, file.scope.into(), &variable.c_type);
                    if ty.is_ok_and(|ty| ty.is_integer()) {
                        _ = self.variable(block, variable);
                    }
                }
            }
            _ => return Ok(false),
        }
        note_c_name(self.declarations, file.scope, statement);
        Ok(true)
    }

    /// Binds `name` to what is known by `c_name`, if anything is.
    fn adopt(&mut self, block: Block, name: &str, c_name: &str) -> bool {
        let known = self.known.get(c_name).cloned();
        known.map(|symbol| self.declarations.bind(block.file.scope, name, symbol)).is_some()
    }

    fn conformer<'s>(&'s mut self, file: File, name: &'s str, span: Span) -> Conformer<'s> {
        let asker = Asker { name: Some(name), span };
        Conformer::new(self.declarations, self.written_structs, file.scope, asker)
    }

    fn typedef(
        &mut self,
        block: Block,
        name: &str,
        c_name: &str,
        target: &CType,
        span: Span,
    ) -> Result {
        let file = block.file;
        if self.adopt(block, name, c_name) {
            return Ok(());
        }
        let declared = generic_type(self.declarations, file.scope.into(), target)?;
        let symbol = if file.reads_headers(self.declarations) {
            // Cython's C never spells a type that only describes the fields and results of a header.
            if !self.conformer(file, name, span).lacks_code(&declared, c_name) {
                self.declarations[file.scope].names_in_c.insert(name.into(), c_name.into());
            }
            let found = self.conformer(file, name, span).typedef(&declared, c_name);
            let found = found.inspect_err(|error| {
                self.declarations
                    .headers
                    .stand_ins
                    .extend(error.span.filter(|at| *at == span).zip(Some(declared.clone())));
            })?;
            cpp::Typedef { scope: file.scope, name, c_name, declared: &declared, span }
                .symbol(self.declarations, found)
        } else if c_name.contains("int128") {
            // It is declared as some smaller integer, which is exact enough only for a C compiler.
            return Err(self
                .declarations
                .headers
                .inquiry
                .blame(unsupported("an integer of 128 bits", span)));
        } else {
            Symbol::Type(declared)
        };
        self.declarations.bind(file.scope, name, symbol);
        Ok(())
    }

    fn record(&mut self, block: Block, written: &CStruct, span: Span) -> Result {
        let (file, name) = (block.file, &written.name);
        if self.adopt(block, name, written.c_name.as_ref().unwrap_or(name)) {
            if let Some(Symbol::Type(Type::Struct(id))) = self.declarations.lookup(file.scope, name)
                && file.reads_headers(self.declarations)
            {
                self.conformer(file, name, span).extend(id, written);
            }
        } else if file.reads_headers(self.declarations) {
            let id = struct_named(self.declarations, file.scope, name);
            let ty = self.conformer(file, name, span).record(id, written);
            if let Type::Array(..) = ty {
                self.declarations[file.scope].names_in_c.insert(name.clone(), record_in_c(written));
            }
            self.declarations.bind(file.scope, name, Symbol::Type(ty));
        } else if file.is_library {
            record(self.declarations, file, written, span)?;
        } else if written.fields.as_ref().is_some_and(|fields| !fields.is_empty())
            && let Err(error) = record(self.declarations, file, written, span)
        {
            // A pointer to it still serves.
            let id = struct_named(self.declarations, file.scope, name);
            self.declarations[id].why_incomplete = Some(error.into());
        }
        Ok(())
    }

    fn trusted_enum(&mut self, block: Block, written: &CEnum, span: Span) -> Result {
        let file = block.file;
        enumeration(self.declarations, file, written, true, span)?;
        for item in written.items.iter().filter(|item| item.value.is_none() && !file.is_library) {
            if !self.adopt(block, &item.name, item.c_name.as_ref().unwrap_or(&item.name)) {
                self.only_in_header(file.scope, &item.name, item.span);
            }
            self.retype_constant(file.scope, &item.name, Type::INT);
        }
        Ok(())
    }

    /// The values in the declaration count for nothing, as in Cython.
    fn header_enum(&mut self, block: Block, written: &CEnum, span: Span) -> Result {
        let (mut written, is_cpp) = (written.clone(), self.declarations.is_cpp());
        written.qualify(None);
        let written = &written;
        let scope = block.file.scope;
        let (mut members, mut adopted) = (Vec::new(), Vec::new());
        for item in &written.items {
            let subject = member(scope, item, &Type::INT);
            let known = self.known.get(subject.c_name).cloned();
            self.declarations[scope].names_in_c.insert(item.name.clone(), subject.c_name.into());
            let value = match &known {
                Some(Symbol::Constant(value, _)) => Ok(value.converted(&Type::LONG)),
                _ => subject.constant(self.declarations).map(|(value, _)| value),
            };
            let value = value.and_then(|value| {
                let message = "Python sees this enum, so its members must be integer constants";
                value
                    .as_ref()
                    .and_then(Value::as_integer)
                    .ok_or_else(|| Diagnostic::new(message, item.span))
            });
            match value {
                Ok(value) => members.push((item.name.clone(), value as i64)),
                Err(error) if written.overridable => return Err(error),
                Err(_) => {}
            }
            adopted.push(known);
        }
        let (name, integer) = (written.name.clone().unwrap_or_default(), holding(&members, true));
        let id = Enum {
            doc: written.doc.clone(),
            name,
            scope,
            members,
            is_visible: written.overridable,
            is_scoped: written.is_scoped,
            c_name: None,
        }
        .add_to(self.declarations);
        if written.overridable {
            self.declarations.constructs.insert(span, Construct::Enum(id));
        }
        let mut ty = Type::INT;
        if let Some(name) = &written.name {
            let c_name = written.c_name.as_ref().unwrap_or(name);
            ty = Type::Enum(id, integer);
            let found = match self.known.get(c_name).cloned() {
                Some(_) => Ok(ty.clone()),
                None => self
                    .conformer(block.file, name, span)
                    .enumeration(&ty, &tagged("enum", written.is_typedef || is_cpp, c_name)),
            };
            let (inquiry, asker) =
                (&self.declarations.headers.inquiry, Asker { name: Some(name), span });
            if is_cpp && let Ok(reply) = inquiry.ask(asker, Question::Type(c_name.clone())) {
                self.declarations[id].c_name = match reply {
                    Reply::Known(_) | Reply::Pending => Some(c_name.trim().into()),
                    Reply::Rejected(_) => type_of_members(written, &self.declarations[id]),
                };
            }
            ty = found.clone().unwrap_or(ty);
            self.declarations.bind(
                scope,
                name,
                found.map_or_else(|error| Symbol::Broken(error.into()), Symbol::Type),
            );
        }
        for (item, known) in written.items.iter().zip(adopted).filter(|_| !written.is_scoped) {
            let symbol = match known {
                Some(Symbol::Constant(value, _))
                    if let Some(value) = value
                        .converted(&Type::LONG)
                        .filter(|it| it.converted(&Type::INT).as_ref() == Some(it)) =>
                {
                    Ok(Symbol::Constant(value, Some(ty.clone())))
                }
                Some(symbol) => Ok(symbol),
                None => member(scope, item, &ty).symbol(self.declarations),
            };
            self.declarations.bind(
                scope,
                &item.name,
                symbol.unwrap_or_else(|error| Symbol::Broken(error.into())),
            );
        }
        Ok(())
    }

    /// The header decides a constant's value and size, and the declaration whether it is an integer
    /// or a float. Cython's own `libc.float` makes floats of `DBL_DIG` and its like.
    fn retype_constant(&mut self, scope: ScopeId, name: &str, declared: Type) {
        let (value, ty) = match (self.declarations.lookup(scope, name), &declared) {
            (Some(Symbol::Constant(Value::Float(number), _)), Type::Int(_))
                if f64::from(number as i32) == number =>
            {
                (Value::Int(number as i128), Type::INT)
            }
            (Some(Symbol::Constant(Value::Int(number), _)), Type::Float(_)) => {
                (Value::Float(number as f64), Type::DOUBLE)
            }
            _ => return,
        };
        self.declarations.bind(scope, name, Symbol::Constant(value, Some(ty)));
    }

    fn only_in_header(&mut self, scope: ScopeId, name: &str, span: Span) {
        let message = format!(
            "`{name}` is in no library, and a macro or an inline function needs its header"
        );
        let help = "name its library in a comment, `# distutils: libraries = NAME`, or build without `--trust-declarations`";
        self.declarations.bind(
            scope,
            name,
            Symbol::Broken(Diagnostic::new(message, span).with_help(help).into()),
        );
    }

    /// Whether a trusted declaration can be taken for a symbol of a library.
    fn is_in_library(&mut self, c_name: &str) -> bool {
        self.build.has_symbol(c_name)
            && !self.declarations.headers.inquiry.is_verbatim_macro(c_name)
    }

    pub fn variable(&mut self, block: Block, written: &CVariable) -> Result {
        let (file, CVariable { name, span, .. }) = (block.file, written);
        let c_name = written.c_name.as_ref().unwrap_or(name);
        let declared = resolve_type(self.declarations, file.scope.into(), &written.c_type)
            .map(|ty| ty.referent().clone());
        if self.adopt(block, name, c_name) {
            declared.into_iter().for_each(|ty| self.retype_constant(file.scope, name, ty));
        } else if file.reads_headers(self.declarations) {
            let symbol = match declared.and_then(|ty| self.header_variable(file, written, ty)) {
                Err(error) if self.declarations.headers.inquiry.is_blamed(&error) => {
                    Symbol::Broken(error.into())
                }
                symbol => symbol?,
            };
            self.declarations.bind(file.scope, name, symbol);
        } else if file.is_library || self.is_in_library(c_name) {
            variables::variable(self.declarations, file, written)?;
        } else {
            self.only_in_header(file.scope, name, *span);
        }
        Ok(())
    }

    fn header_variable(&mut self, file: File, written: &CVariable, mut ty: Type) -> Result<Symbol> {
        let (scope, CVariable { name, span, .. }) = (file.scope, written);
        let c_name = written.c_name.as_ref().unwrap_or(name);
        if ty.is_object() {
            let error = Diagnostic::new("an extern variable cannot hold a Python object", *span);
            return Err(error.with_help("declare it as `PyObject *`"));
        }
        let mut prototype = String::new();
        if self.declarations.headers.is_in_block {
            self.declarations[scope].names_in_c.insert(name.clone(), c_name.clone());
            ty = self.conformer(file, name, *span).variable(&ty, c_name)?;
        } else {
            prototype = header_values::prototype(self.declarations, scope, c_name, &ty);
        }
        note_spelling(self.declarations, name, &written.c_type, &ty);
        let subject = Subject {
            scope,
            name,
            c_name,
            record: None,
            written: Some(&written.c_type),
            ty: &ty,
            prototype,
            span: *span,
        };
        subject.symbol(self.declarations)
    }

    pub fn function(&mut self, block: Block, definition: &Arc<FunctionDef>) -> Result {
        let (file, name) = (block.file, &definition.name);
        let symbol = definition.c.as_ref().and_then(|c| c.c_name.as_ref()).unwrap_or(name);
        let known = self.known.get(symbol).cloned();
        if known.is_none() && cpp::function(self.declarations, file, definition) {
            return Ok(());
        }
        let is_believed = known.is_none() && !file.reads_headers(self.declarations);
        if is_believed && !file.is_library && !self.is_in_library(symbol) {
            self.only_in_header(file.scope, name, definition.span);
            return Ok(());
        }
        if known.is_none() && !is_believed {
            self.declarations
                .headers
                .inquiry
                .is_open_to(Asker { name: Some(name), span: definition.span })?;
        }
        let origin = Origin::Extern(symbol.clone());
        let declared = functions_of(self.declarations, file, definition, None, origin);
        let functions = match (known, declared) {
            // The user's types stand if machine code cannot tell them from the true ones.
            (Some(Symbol::Function(ours)), Ok(theirs))
                if ours.len() == theirs.len()
                    && same_registers(
                        &self.declarations[ours[0]].signature,
                        &theirs[0].signature,
                    ) =>
            {
                let ids = add_functions(self.declarations, theirs);
                self.declarations.aliases.insert(ids[0], ours[0]);
                ids
            }
            (Some(symbol), _) => {
                self.declarations.bind(file.scope, name, symbol);
                return Ok(());
            }
            (None, declared) if is_believed => {
                let declared = declared?;
                if !declared.iter().all(|function| suits_c(self.declarations, &function.signature))
                {
                    let error = unsupported(
                        "passing this to or from a C library by value",
                        definition.span,
                    );
                    self.declarations.bind(file.scope, name, Symbol::Broken(Arc::new(error)));
                    return Ok(());
                }
                add_functions(self.declarations, declared)
            }
            (None, declared) => {
                let (mut declared, is_bare) = (declared?, !self.declarations.headers.is_in_block);
                for function in &mut declared {
                    // C returns no array, so a declaration that says so means its first element.
                    let signature = Arc::make_mut(&mut function.signature);
                    signature.result = signature.result.decayed();
                    let wrapper =
                        header_values::caller(self.declarations, function, definition, is_bare)?;
                    function.origin = Origin::Header(wrapper.into());
                }
                add_functions(self.declarations, declared)
            }
        };
        bind_functions(self.declarations, file.scope, definition, functions);
        Ok(())
    }
}

/// The names in C of all that a statement of a block declares.
pub(super) fn c_names(statement: &Stmt) -> Vec<&String> {
    match &statement.kind {
        StmtKind::CTypedef { name, c_name, .. } => vec![c_name.as_ref().unwrap_or(name)],
        StmtKind::CStruct(record) => vec![record.c_name.as_ref().unwrap_or(&record.name)],
        StmtKind::CEnum(written) => {
            let members = written.items.iter().map(|it| it.c_name.as_ref().unwrap_or(&it.name));
            members.chain(written.c_name.as_ref().or(written.name.as_ref())).collect()
        }
        StmtKind::CVariables(variables) => {
            variables.iter().map(|it| it.c_name.as_ref().unwrap_or(&it.name)).collect()
        }
        StmtKind::FunctionDef(function) => {
            vec![function.c.as_ref().and_then(|c| c.c_name.as_ref()).unwrap_or(&function.name)]
        }
        _ => Vec::new(),
    }
}

fn note_c_name(declarations: &mut Declarations, scope: ScopeId, statement: &Stmt) {
    let (name, c_name) = match &statement.kind {
        StmtKind::CTypedef { name, c_name, .. } => (Some(name), c_name),
        StmtKind::CStruct(record) => (Some(&record.name), &record.c_name),
        StmtKind::CEnum(written) => (written.name.as_ref(), &written.c_name),
        _ => return,
    };
    let symbol = name.and_then(|name| declarations.lookup(scope, name));
    if let (Some(c_name), Some(Symbol::Type(ty))) = (c_name, symbol) {
        declarations.renamed_types.push((c_name.clone(), ty));
    }
}

/// The fields of a class that is written in C. Without its header, they are read as attributes.
pub(super) fn extern_fields(
    declarations: &mut Declarations,
    written_structs: &mut WrittenStructs,
    file: File,
    id: ClassId,
    variables: &[&CVariable],
) {
    let class = &declarations[id];
    let (name, span) = (class.name.clone(), class.span);
    let Some(record) = class.c_name.clone().filter(|_| file.reads_headers(declarations)) else {
        return;
    };
    for variable in variables {
        let asker = Asker { name: Some(&name), span };
        let mut conformer = Conformer::new(declarations, written_structs, file.scope, asker);
        let field = conformer.field(&record, &conformer.written_field(variable));
        declarations[id].fields.retain(|inherited| inherited.name != field.name);
        declarations[id].fields.push(field);
    }
}

/// Notes which names a statement at the top level of a user's file declares.
pub(super) fn note_declared(declarations: &Declarations, file: File, statement: &Stmt) {
    let (mut mentions, is_own) =
        (declarations.headers.inquiry.mentions(), file.scope == ScopeId::MAIN);
    let declarations = match &statement.kind {
        StmtKind::CImport(aliases) | StmtKind::CImportFrom { names: aliases, .. } => {
            let renamed =
                aliases.iter().filter_map(|alias| Some((&alias.name, alias.asname.as_ref()?)));
            renamed.for_each(|(original, alias)| mentions.rename(original, alias));
            &[]
        }
        StmtKind::CExtern { body, .. } => &body[..],
        _ if is_own => return mentions.add_own_file(statement.span.source),
        _ => std::slice::from_ref(statement),
    };
    if is_own {
        mentions.exclude(statement.span);
    }
    for declaration in declarations {
        if is_own && is_exposed(declaration) {
            mentions.expose(declaration.span);
        }
        let mut spans = vec![declaration.span];
        declaration.expressions(|decorator| spans.push(decorator.span));
        for name in declared_names(declaration) {
            spans.iter().for_each(|span| mentions.declare(name, *span));
        }
    }
}

/// The C++ type of an enum whose name the header lacks. Its members may still be those of an enum.
fn type_of_members(written: &CEnum, found: &Enum) -> Option<String> {
    let (first, _) = found.members.first()?;
    let item = written.items.iter().find(|item| item.name == *first)?;
    let ty = format!("decltype({})", item.c_name.as_ref().unwrap_or(first));
    Some(format!("hotloop::choose<std::is_enum<{ty}>::value, hotloop::bare<{ty}>, long>"))
}

fn member<'a>(scope: ScopeId, item: &'a CEnumItem, ty: &'a Type) -> Subject<'a> {
    let (name, c_name) = (&item.name, item.c_name.as_ref().unwrap_or(&item.name));
    Subject {
        scope,
        name,
        c_name,
        record: None,
        written: None,
        ty,
        prototype: String::new(),
        span: item.span,
    }
}

/// Whether it is `cpdef`, so that Python can use it.
pub(super) fn is_exposed(statement: &Stmt) -> bool {
    match &statement.kind {
        StmtKind::FunctionDef(function) => function.c.as_ref().is_some_and(|c| c.overridable),
        StmtKind::CEnum(written) => written.overridable,
        _ => false,
    }
}

fn same_registers(a: &Signature, b: &Signature) -> bool {
    let (first, second) = (a.abi(), b.abi());
    a.is_plain()
        && b.is_plain()
        && first.result == second.result
        && first.parameters == second.parameters
}

/// A `cdef extern` block with only its `cpdef` functions, if it has any. Those of a module's own
/// `.pxd` file have no other statement to put them in its dictionary.
pub(super) fn exposed_functions(statement: &Stmt) -> Option<Stmt> {
    let mut block = statement.clone();
    let StmtKind::CExtern { body, .. } = &mut block.kind else { return None };
    body.retain(|it| matches!(it.kind, StmtKind::FunctionDef(_)) && is_exposed(it));
    (!body.is_empty()).then_some(block)
}
