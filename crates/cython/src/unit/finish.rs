//! Lowers every function that is needed, and completes the tables.

use std::collections::{HashMap, HashSet};

use hotloop_ir::{self as ir, Diagnostic, Expr, SourceId, Span, Stmt, visit};

use crate::directives::SignatureFormat;
use crate::model::limits::check_bytes;
use crate::model::symbols::{
    Class, ClassId, Construct, Field, FunctionId, FunctionKind, Origin, ScopeId, Symbol, mangle,
};
use crate::model::types::{ObjectClass, Type};
use crate::unit::tables::{self, Access, Address, ClassDefinition, ClassSource, Export, Slot};
use crate::unit::{PythonUse, Unit, export_name};
use crate::{Errors, emit};
use hotloop_ir::limits::{MAX_C_FRAME_BYTES, in_units};
use hotloop_syntax::ast::Visibility;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

impl Unit<'_> {
    /// Queues the module's own functions, used or not, so that all their errors are found.
    pub(crate) fn reserve_all(&mut self) {
        let functions = self.declarations.functions.iter().zip(0..);
        for (function, id) in functions.filter(|(function, _)| function.scope == ScopeId::MAIN) {
            if matches!(function.origin, Origin::Defined(_) | Origin::Statements(_)) {
                self.reserve(FunctionId(id));
            }
        }
        self.pending.reverse();
    }

    /// Goes on after an error, so that one build shows those of all its functions.
    pub(crate) fn lower_pending(&mut self) -> std::result::Result<(), Errors> {
        let (mut errors, mut seen) = (Vec::new(), HashSet::new());
        while let Some((id, place)) = self.pending.pop() {
            let body = match crate::check_body(self.declarations, self.sources, id) {
                Ok(body) => body,
                Err(found) => {
                    // Specialisations share their lines, and functions the declarations that they use.
                    let new = found.into_iter().filter(|error| seen.insert(error.span));
                    errors.extend(new.map(|error| self.in_specialisation(error, id)));
                    continue;
                }
            };
            let name = self.module.function(place).name.clone();
            let mut function = emit::emit(self, id, &name, &body);
            function.linkage = ir::Linkage::Private;
            self.module.functions[place.index()] = function;
            self.site_owners.resize(self.module.sites.len(), id);
        }
        if errors.is_empty() { Ok(()) } else { Err(Errors(errors)) }
    }

    fn in_specialisation(&self, mut error: Diagnostic, id: FunctionId) -> Diagnostic {
        let declarations = self.declarations;
        error.notes.extend(declarations[id].specialisation.iter().map(|bound| {
            format!(
                "where `{}` is `{}`",
                declarations[bound.fused].name,
                declarations.type_name(&bound.ty)
            )
        }));
        error
    }

    /// Adds the rows of the module's classes, enums and exports.
    pub(crate) fn describe_module(&mut self) -> Result {
        let declarations = self.declarations;
        for (class, id) in declarations.classes.iter().zip((0..).map(ClassId)) {
            if class.scope != ScopeId::MAIN || class.extern_module.is_some() {
                continue;
            }
            if !class.is_complete {
                return Err(Diagnostic::new(
                    format!("`{}` is declared and not defined", class.name),
                    class.span,
                ));
            }
            let row = self.class_row(id) as usize;
            self.tables.classes[row].source = ClassSource::Defined(self.class_definition(id)?);
        }
        let mut enums: Vec<_> = declarations
            .constructs
            .values()
            .filter_map(|place| match place {
                Construct::Enum(id) if declarations[*id].scope == ScopeId::MAIN => Some(*id),
                _ => None,
            })
            .collect();
        enums.sort();
        enums.into_iter().for_each(|id| _ = self.enum_row(id));
        declarations.exported.values().for_each(|symbol| self.export(symbol));
        Ok(())
    }

    fn export(&mut self, symbol: &Symbol) {
        let declarations = self.declarations;
        match symbol {
            Symbol::Function(ids) => {
                for &id in ids.iter().filter(|id| declarations[**id].scope == ScopeId::MAIN) {
                    let function = &declarations[id];
                    if matches!(function.origin, Origin::Defined(_)) {
                        let signature = declarations.exported_signature(id);
                        let address = self.address(id);
                        self.tables.exports.push(Export {
                            name: export_name(function),
                            signature,
                            address,
                        });
                    }
                }
            }
            Symbol::Variable(id)
                if declarations[*id].scope == ScopeId::MAIN
                    && declarations[*id].accessors.is_none() =>
            {
                let (variable, address) = (&declarations[*id], self.variable(*id));
                let (name, signature) =
                    (variable.name.clone(), declarations.signature_text(&variable.ty));
                self.tables.exports.push(Export { name, signature, address });
            }
            _ => {}
        }
    }

    fn class_definition(&mut self, id: ClassId) -> Result<ClassDefinition> {
        let declarations = self.declarations;
        let class = &declarations[id];
        let inherited = match class.base {
            ObjectClass::Class(base) => declarations[base].fields.len(),
            _ => 0,
        };
        let mut fields = Vec::new();
        for field in &class.fields[inherited..] {
            let access = match field.visibility {
                Visibility::Public => Access::Public,
                Visibility::Readonly => Access::Readonly,
                Visibility::Private | Visibility::Extern => Access::Private,
            };
            let shape = self.shape_row(&field.ty);
            if shape.is_none() && access != Access::Private {
                let message = format!(
                    "Python cannot see the attribute `{}`: its type does not convert",
                    field.name
                );
                return Err(Diagnostic::new(message, class.span));
            }
            fields.push(tables::Field {
                name: field.name.clone(),
                python_name: mangle(&class.name, &field.name),
                doc: self.field_doc(class, field),
                offset: field.offset,
                shape,
                access,
            });
        }
        let is_own = |function: FunctionId| declarations[function].class == Some(id);
        let vtable = class
            .methods
            .iter()
            .map(|method| is_own(method.function).then(|| self.address(method.function)));
        let vtable = vtable.collect();
        let mut private_methods = Vec::new();
        for variants in class.methods.chunk_by(|a, b| a.name == b.name) {
            let (first, ids): (_, Vec<_>) =
                (&variants[0], variants.iter().map(|method| method.function).collect());
            let is_wanted = declarations[first.function].kind == FunctionKind::Cdef
                && self.exposed_methods.contains(&first.name);
            // One whose types do not convert is simply not there, as for any other Python code.
            if is_wanted
                && is_own(first.function)
                && let Ok(row) = self.callable(&ids, class.span)
            {
                private_methods.push(row);
            }
        }
        let directives = &class.directives;
        Ok(ClassDefinition {
            base: self.instance_of(class.base),
            size: class.size,
            fields,
            vtable_offset: class.vtable_offset,
            vtable,
            private_methods,
            is_final: directives.is_final,
            // One that only the `.pxd` file has is of use to nobody.
            is_internal: directives.internal || !declarations.defined_classes.contains(&id),
            no_gc: directives.no_gc,
            no_gc_clear: directives.no_gc_clear,
            total_ordering: directives.total_ordering,
            auto_pickle: directives.auto_pickle,
            c_api_binop_methods: directives.c_api_binop_methods,
            collection: directives.collection_type,
        })
    }

    /// The docstring that `embedsignature` gives a public attribute.
    fn field_doc(&self, class: &Class, field: &Field) -> Option<String> {
        let (declarations, directives) = (self.declarations, &class.directives);
        if !directives.embedsignature || field.visibility != Visibility::Public {
            return None;
        }
        let name = declarations.type_name(&field.ty);
        let shown = match (directives.embedsignature_format, &field.ty) {
            (SignatureFormat::Clinic, _) | (SignatureFormat::Python, &Type::OBJECT) => return None,
            (SignatureFormat::Python, ty) => ty.python_name(directives).map_or(name, str::to_owned),
            (_, Type::Object { class: ObjectClass::Class(id), .. }) => {
                format!("{}.{name}", declarations[declarations[*id].scope].name)
            }
            (_, Type::Object { .. }) => name,
            _ => format!("'{name}'"),
        };
        Some(format!("{}: {shown}", field.name))
    }

    /// Says what the module shares with Cython's binaries. No row of a class may be added afterwards.
    pub(crate) fn describe_cython_interface(&mut self) {
        let declarations = self.declarations;
        let shared = self.class_rows.iter().filter(|(id, _)| declarations.has_cython_layout(**id));
        self.tables.shared_classes.extend(shared.map(|(id, row)| (*row, declarations[*id].size)));
        self.tables.shared_classes.sort_unstable();
        self.tables.capsules.extend(declarations.capsules.clone());
        self.tables.capsules.sort();
    }

    /// Lists the cimported modules in the order in which Cython imports them, which decides whether
    /// modules that import each other can load: those with classes, used or not, then those with
    /// variables, and then those whose functions are called.
    pub(crate) fn order_imports(&mut self) {
        let declarations = self.declarations;
        let classes = declarations.classes.iter().filter(|class| class.extern_module.is_none());
        let variables = declarations
            .variables
            .iter()
            .filter(|it| it.symbol.is_none() && it.accessors.is_none());
        let is_called = |scope: &ScopeId| {
            let name = &declarations[*scope].name;
            self.tables
                .slots
                .iter()
                .any(|it| matches!(&it.1, Slot::Import { module, .. } if module == name))
        };
        let groups: [HashSet<_>; 3] = [
            classes.map(|class| class.scope).collect(),
            variables.map(|variable| variable.scope).collect(),
            declarations.cimported.iter().copied().filter(is_called).collect(),
        ];
        let mut seen = HashSet::new();
        let scopes = groups
            .iter()
            .flat_map(|group| declarations.cimported.iter().filter(|it| group.contains(it)));
        self.tables.imports = scopes
            .filter(|scope| seen.insert(**scope))
            .map(|scope| declarations[*scope].name.clone())
            .collect();
    }

    /// Exports the functions that a row names or whose address is taken. The rest may be inlined
    /// away.
    pub(crate) fn set_linkage(&mut self) {
        let tables = &self.tables;
        let variants = tables.callables.iter().flat_map(|callable| &callable.variants);
        let methods = tables.classes.iter().flat_map(|class| match &class.source {
            ClassSource::Defined(definition) => &definition.vtable[..],
            _ => &[],
        });
        let addresses = variants.map(|variant| &variant.function).chain(methods.flatten());
        let named: HashSet<_> =
            addresses.chain(tables.exports.iter().map(|export| &export.address)).collect();
        let mut taken = HashSet::new();
        for function in &self.module.functions {
            visit::walk(&function.body, &mut |stmt| {
                if let Stmt::Let(_, Expr::FunctionAddress(id)) = stmt {
                    taken.insert(id.index());
                }
            });
        }
        for (index, function) in self.module.functions.iter_mut().enumerate() {
            if taken.contains(&index) || named.contains(&Address::Symbol(function.name.clone())) {
                function.linkage = ir::Linkage::C;
            }
        }
    }

    /// Fills the table of sites, and returns the file and line of each place that was noted.
    pub(crate) fn locate(&mut self) -> Vec<(String, u32, PythonUse)> {
        let (declarations, sources) = (self.declarations, self.sources);
        let mut line_starts: HashMap<SourceId, Vec<usize>> = HashMap::new();
        let mut line = |span: Span| {
            let newlines =
                || sources.text(span.source).match_indices('\n').map(|(at, _)| at).collect();
            let newlines = line_starts.entry(span.source).or_insert_with(newlines);
            newlines.partition_point(|at| *at < span.start as usize) as u32 + 1
        };
        let (strings, mut known) = (&mut self.tables.strings, HashMap::new());
        let mut intern = |text: &str| match known.get(text) {
            Some(&position) => position,
            None => {
                strings.push(text.to_owned());
                known.insert(text.to_owned(), strings.len() as u32 - 1);
                strings.len() as u32 - 1
            }
        };
        let sites = self.module.sites.iter().zip(&self.site_owners).map(|(site, owner)| {
            let function = &declarations[*owner];
            let span = site.span.unwrap_or(function.span);
            tables::Site {
                kind: intern(site.kind.name()),
                message: intern(&site.message),
                file: intern(sources.name(span.source)),
                function: intern(&function.qualified_name()),
                line: if site.span.is_none() && site.kind == ir::ErrorKind::Raised {
                    0
                } else {
                    line(span)
                },
            }
        });
        self.tables.sites = sites.collect();
        let python_uses = self
            .python_uses
            .iter()
            .map(|&(span, need)| (sources.name(span.source).to_owned(), line(span), need));
        let mut python_uses: Vec<_> =
            python_uses.filter(|(file, ..)| !file.starts_with('<')).collect();
        python_uses.sort();
        python_uses.dedup();
        python_uses
    }
}

impl Unit<'_> {
    pub(crate) fn check_storage(&self) -> Result {
        for function in &self.module.functions {
            let mut total = 0;
            visit::walk(&function.body, &mut |stmt| {
                if let Stmt::Let(_, Expr::Slot(bytes)) = stmt {
                    total += *bytes as usize;
                }
            });
            if total > MAX_C_FRAME_BYTES {
                let name = function.name.rsplit_once('.').map_or(&*function.name, |it| it.0);
                let most = in_units(MAX_C_FRAME_BYTES);
                let message = format!("the local variables of `{name}` take more than {most}");
                let help = "make large arrays global, or allocate them with NumPy or `malloc`";
                return Err(Diagnostic::new(message, None).with_help(help));
            }
        }
        check_bytes("the memory for C globals", self.tables.state_size, None)
    }
}
