//! `cdef class`: the layout of its instances and of its virtual table.

use std::collections::HashMap;
use std::sync::Arc;

use hotloop_ir::{Diagnostic, Span};

use super::externs::extern_fields;
use super::functions::{
    add_functions, agree, define, expose, functions_of, is_property, origin_of, takes_self,
};
use super::header_types::{WrittenStructs, tagged};
use super::variables::check_complete;
use super::{File, Result, redeclared, unsupported};
use crate::BuildContext;
use crate::directives::{Directives, Target};
use crate::model::builtins::Builtin;
use crate::model::cpp::storage_for;
use crate::model::cython_abi::{Prototype, VtableSlot};
use crate::model::directives::apply_directives;
use crate::model::header::Storage;
use crate::model::limits::check_bytes;
use crate::model::lookup::resolve_type;
use crate::model::symbols::{
    Class, ClassId, Construct, Declarations, Declared, Field, Function, FunctionId, Method, Origin,
    ScopeId, Symbol,
};
use crate::model::typedefs::note_spelling;
use crate::model::types::{ObjectClass, Signature, Type};
use hotloop_syntax::ast::{
    CType, CVariable, ClassDef, ExceptionSpec, Expr, ExprKind, FunctionDef, Keyword, Stmt,
    StmtKind, Visibility,
};

pub(super) fn class_named(
    declarations: &mut Declarations,
    scope: ScopeId,
    definition: &ClassDef,
) -> ClassId {
    if let Some(Symbol::Type(Type::Object { class: ObjectClass::Class(id), .. })) =
        declarations.lookup(scope, &definition.name)
        && declarations[id].scope == scope
    {
        return id;
    }
    let imported = definition.c.as_ref().and_then(|c| c.name_in_module.as_ref());
    let class = Class {
        name: imported.unwrap_or(&definition.name).clone(),
        span: definition.span,
        scope,
        extern_module: definition
            .c
            .as_ref()
            .and_then(|c| c.module.as_ref())
            .map(|module| module.replace("__builtin__", "builtins")),
        c_name: definition
            .c
            .as_ref()
            .filter(|c| c.module.is_some())
            .and_then(|c| Some(tagged("struct", c.is_typedef, c.object.as_ref()?))),
        base: ObjectClass::Any,
        fields: Vec::new(),
        methods: Vec::new(),
        slots: Vec::new(),
        properties: Vec::new(),
        vtable_offset: None,
        size: declarations.object_header,
        has_items: false,
        is_complete: false,
        directives: declarations[scope].directives,
    };
    let id = class.add_to(declarations);
    declarations.bind(scope, &definition.name, Symbol::Type(Type::instance(id)));
    id
}

/// Declares one class. The build knows the size of a base that is written in C.
pub(super) struct ClassDeclarer<'a> {
    pub declarations: &'a mut Declarations,
    pub written_structs: &'a mut WrittenStructs,
    pub build: &'a mut dyn BuildContext,
}

impl ClassDeclarer<'_> {
    pub(super) fn class(&mut self, file: File, definition: &Arc<ClassDef>) -> Result {
        let id = class_named(self.declarations, file.scope, definition);
        if definition.body.is_empty() {
            return Ok(());
        }
        let known = &self.declarations[id];
        // These belong to the type, so its declaration in the `.pxd` file may give them.
        let (was_declared, Directives { is_final, collection_type, .. }) =
            (known.is_complete, known.directives);
        let directives =
            Directives { is_final, collection_type, ..self.declarations[file.scope].directives };
        self.declarations[id].directives = apply_directives(
            self.declarations,
            file.scope,
            directives,
            &definition.decorator_list,
            Target::Class,
        )?;
        let mut decorators = definition.decorator_list.iter().filter_map(Expr::as_path);
        if decorators.any(|path| path.last() == Some(&"total_ordering")) {
            self.declarations[id].directives.total_ordering = true;
        }
        let mut variables: Vec<&CVariable> = Vec::new();
        let mut methods = Vec::new();
        for (at, statement) in definition.body.iter().enumerate() {
            match &statement.kind {
                StmtKind::CVariables(declared) => {
                    variables.extend(declared);
                    if let Some(doc) = hotloop_syntax::ast::docstring(&definition.body[at + 1..]) {
                        let docs = declared
                            .iter()
                            .map(|it| ((definition.name.clone(), it.name.clone()), doc.to_owned()));
                        self.declarations.attribute_docs.extend(docs);
                    }
                }
                StmtKind::FunctionDef(method) if method.c.is_some() => methods.push(method),
                StmtKind::CppClass(_) => {
                    return Err(unsupported("a C++ class within a `cdef class`", statement.span));
                }
                _ => {}
            }
        }
        for defaults in variables.extract_if(.., |it| it.name == "__cythonbufferdefaults__") {
            let Some(ExprKind::Dict(items)) = defaults.value.as_ref().map(|it| &it.kind) else {
                return Err(Diagnostic::new("the defaults of a buffer are a dict", defaults.span));
            };
            let options = items.iter().map(|(key, value)| {
                let arg = key.as_ref().and_then(Expr::as_str).map(str::to_owned);
                Keyword { arg, value: value.clone(), span: value.span }
            });
            self.declarations.buffer_defaults.insert(id, options.collect());
        }
        if let (true, Some(variable)) = (was_declared, variables.first()) {
            return Err(Diagnostic::new(
                "the attributes of a class that a .pxd file declares belong there",
                variable.span,
            ));
        }
        if !was_declared {
            self.inherit(file, id, definition)?;
            let has_table = methods.iter().any(|method| !is_property(method));
            self.lay_out(file, id, &variables, has_table)?;
        }
        let inherited = self.declarations[id].slots.len();
        methods.into_iter().try_for_each(|method| self.method(file, id, method, was_declared))?;
        self.put_fused_slots_last(id, inherited);
        if !file.is_pxd && self.declarations[id].extern_module.is_none() {
            self.declarations.constructs.insert(definition.span, Construct::Class(id));
        }
        Ok(())
    }

    fn inherit(&mut self, file: File, id: ClassId, definition: &ClassDef) -> Result {
        // Further bases are Python classes, which the class statement adds.
        let Some(written) = definition.bases.first() else { return Ok(()) };
        let refuse = |message: &str| Err(Diagnostic::new(message, written.span));
        let base = match (written.as_name(), CType::from_expression(written)) {
            // Here these names mean Python's numbers.
            (Some(name), _)
                if let Some(class @ (Builtin::Complex | Builtin::Float | Builtin::Int)) =
                    Builtin::named(name)
                    && self.declarations.lookup(file.scope, name).is_none() =>
            {
                Some(Type::builtin(class))
            }
            (_, base) => base
                .map(|base| resolve_type(self.declarations, file.scope.into(), &base))
                .transpose()?,
        };
        let Some(Type::Object { class: base, .. }) = base else {
            return refuse("the first base of a `cdef class` must be an extension type");
        };
        match base {
            ObjectClass::Any => {}
            ObjectClass::Builtin(it) => self.extend(id, "builtins", it.name(), written.span)?,
            ObjectClass::Class(base) => {
                let parent = self.declarations[base].clone();
                if !parent.is_complete {
                    return refuse("a base class must be defined before its subclass");
                } else if parent.directives.is_final {
                    return refuse("this class is final");
                }
                let class = &mut self.declarations[id];
                // As in Cython, a subclass has no C properties, and so can define Python's anew.
                (class.fields, class.methods) = (parent.fields, parent.methods);
                class.slots = parent.slots;
                (class.size, class.vtable_offset) = (parent.size, parent.vtable_offset);
                class.has_items = parent.has_items;
                if let (Some(module), None) = (&parent.extern_module, &class.extern_module) {
                    self.extend(id, module, &parent.name, written.span)?;
                }
                if file.scope != ScopeId::MAIN {
                    self.hide_overrides(file.scope, id);
                }
            }
        }
        self.declarations[id].base = base;
        Ok(())
    }

    /// Starts the class's instances with those of a type that is written in C.
    fn extend(&mut self, id: ClassId, module: &str, name: &str, span: Span) -> Result {
        let refusal = || {
            Diagnostic::new(format!("a `cdef class` cannot derive from `{module}.{name}`"), span)
        };
        let instances = self.build.instances(module, name).ok_or_else(refusal)?;
        let class = &mut self.declarations[id];
        class.has_items = instances.have_items;
        class.size =
            if class.has_items { instances.size } else { instances.size.next_multiple_of(8) };
        Ok(())
    }

    /// Another module may override a method and not say so in its `.pxd`: only its table knows.
    fn hide_overrides(&mut self, scope: ScopeId, id: ClassId) {
        for at in 0..self.declarations[id].methods.len() {
            let inherited = self.declarations[self.declarations[id].methods[at].function].clone();
            let own = Function { class: Some(id), scope, origin: Origin::Imported, ..inherited };
            self.declarations[id].methods[at].function = own.add_to(self.declarations);
        }
    }

    fn lay_out(
        &mut self,
        file: File,
        id: ClassId,
        variables: &[&CVariable],
        has_table: bool,
    ) -> Result {
        let class = &mut self.declarations[id];
        class.is_complete = true;
        if class.extern_module.is_some() && !file.is_library {
            extern_fields(self.declarations, self.written_structs, file, id, variables);
            return Ok(());
        }
        if class.has_items {
            let message =
                "this class's base varies in size, so it can have no C attributes or methods";
            return if has_table || !variables.is_empty() {
                Err(Diagnostic::new(message, class.span))
            } else {
                Ok(())
            };
        }
        if has_table && class.vtable_offset.is_none() {
            class.vtable_offset = Some(class.size);
            class.size += 8;
        }
        let mut types = Vec::new();
        for variable in variables {
            let ty = resolve_type(self.declarations, file.scope.into(), &variable.c_type)?;
            let ty = storage_for(self.declarations, &self.declarations[id].directives, ty);
            check_complete(self.declarations, &ty, variable.span)?;
            if variable.value.is_some() {
                return Err(Diagnostic::new("a C attribute cannot have a default", variable.span)
                    .with_help("set it in `__cinit__`"));
            }
            note_spelling(self.declarations, &variable.name, &variable.c_type, &ty);
            types.push(ty);
        }
        let stored: Vec<_> = types.iter().map(Type::as_stored).collect();
        let (offsets, size) = self.declarations.lay_out(stored.iter(), self.declarations[id].size);
        check_bytes("this class", size, variables.last().map(|it| it.span))?;
        let class = &mut self.declarations[id];
        class.size = size.next_multiple_of(8);
        for ((variable, ty), offset) in variables.iter().zip(types).zip(offsets) {
            let visibility = match variable.visibility {
                Visibility::Extern => Visibility::Private,
                visibility => visibility,
            };
            match class.field(&variable.name) {
                Some(_) => return Err(redeclared(&variable.name, variable.span)),
                None => class.fields.push(Field {
                    name: variable.name.clone(),
                    ty,
                    offset,
                    visibility,
                    storage: Storage::Plain,
                }),
            }
        }
        Ok(())
    }

    fn method(
        &mut self,
        file: File,
        id: ClassId,
        definition: &Arc<FunctionDef>,
        was_declared: bool,
    ) -> Result {
        let mut functions =
            functions_of(self.declarations, file, definition, Some(id), origin_of(definition))?;
        if is_property(definition) {
            let ids = add_functions(self.declarations, functions);
            self.declarations[id].properties.extend(&*ids);
            return Ok(());
        }
        let is_static = !takes_self(definition);
        if !is_static && definition.parameters.is_empty() {
            return Err(Diagnostic::new("a method needs a `self` parameter", definition.span));
        }
        let clause = definition.c.as_ref().map(|c| &c.signature.exception);
        let has_clause = !matches!(clause, None | Some(ExceptionSpec::Unspecified));
        let prototypes: Vec<_> =
            functions.iter().map(|it| Prototype::of_method(it, has_clause)).collect();
        let declarations = &*self.declarations;
        let existing: Vec<Method> =
            declarations[id].methods_named(&definition.name).cloned().collect();
        let previous: Arc<[FunctionId]> = existing.iter().map(|method| method.function).collect();
        let ids = match previous.first() {
            Some(&first)
                if declarations[first].class == Some(id) && file.scope == ScopeId::MAIN =>
            {
                define(self.declarations, &previous, functions, definition)?;
                previous
            }
            Some(_) => {
                self.check_override(&existing, &mut functions, definition.span)?;
                if file.scope == ScopeId::MAIN && self.only_repeats(id, definition, &prototypes) {
                    return Ok(());
                }
                let ids = add_functions(self.declarations, functions);
                for (method, &function) in existing.iter().zip(&*ids) {
                    self.replace(id, method, function);
                }
                ids
            }
            None if was_declared => {
                return Err(Diagnostic::new(
                    "this C method is missing from the class's declaration in the .pxd file",
                    definition.span,
                ));
            }
            None => {
                let ids = add_functions(self.declarations, functions);
                let methods = &mut self.declarations[id].methods;
                for &function in &*ids {
                    let (name, index) = (definition.name.clone(), methods.len() as u32);
                    methods.push(Method { name, index, function, is_final: false, is_static });
                }
                ids
            }
        };
        // The table of a class that a `.pxd` file declares is what other modules take it to be.
        if !was_declared {
            self.add_slots(file, id, &definition.name, prototypes);
        }
        // As in Cython, a method that is defined `inline` is final too.
        let is_final = definition.c.as_ref().is_some_and(|c| c.inline)
            && !definition.body.is_empty()
            || ids.iter().any(|id| self.declarations[*id].directives.is_final);
        for method in
            self.declarations[id].methods.iter_mut().filter(|method| ids.contains(&method.function))
        {
            method.is_final = is_final;
        }
        expose(self.declarations, definition, &ids);
        Ok(())
    }

    /// Whether a declaration says nothing new of an inherited method. The class need not define it.
    fn only_repeats(
        &self,
        id: ClassId,
        definition: &FunctionDef,
        prototypes: &[Prototype],
    ) -> bool {
        let class = &self.declarations[id];
        let is_same = |(method, new): (&Method, &Prototype)| {
            let old = &class.slot_of(method.index).1.prototype;
            let [a, b] = [new, old].map(|it| &it.signature);
            new.shares_slot_with(old)
                && a.nogil == b.nogil
                && a.parameters.get(1..) == b.parameters.get(1..)
        };
        definition.body.is_empty()
            && definition.decorator_list.is_empty()
            && class.methods_named(&definition.name).zip(prototypes).all(is_same)
    }

    /// Gives the method of this name a slot for each prototype that its inherited ones do not serve.
    fn add_slots(&mut self, file: File, id: ClassId, name: &str, prototypes: Vec<Prototype>) {
        let methods: Vec<_> = self.declarations[id].methods_named(name).cloned().collect();
        for (method, prototype) in methods.into_iter().zip(prototypes) {
            let is_fused = !self.declarations[method.function].specialisation.is_empty();
            let slots = &mut self.declarations[id].slots;
            let latest = slots.iter().rfind(|slot| slot.method == method.index);
            if is_fused || latest.is_none_or(|it| !prototype.shares_slot_with(&it.prototype)) {
                slots.push(VtableSlot { method: method.index, prototype, is_shared: file.is_pxd });
            }
        }
    }

    /// Cython orders the slots that a class adds in this way.
    fn put_fused_slots_last(&mut self, id: ClassId, inherited: usize) {
        let mut slots = std::mem::take(&mut self.declarations[id].slots);
        let function =
            |slot: &VtableSlot| self.declarations[id].methods[slot.method as usize].function;
        slots[inherited..]
            .sort_by_key(|it| !self.declarations[function(it)].specialisation.is_empty());
        self.declarations[id].slots = slots;
    }

    /// Callers of the base's method must be able to call the override, so it reports errors alike.
    fn check_override(
        &self,
        inherited: &[Method],
        functions: &mut [Function],
        span: Span,
    ) -> Result {
        let differs = || {
            Diagnostic::new("this method's signature differs from the one that it overrides", span)
        };
        if inherited.len() != functions.len() {
            return Err(differs());
        }
        for (method, function) in inherited.iter().zip(functions) {
            let (old, new) = (&self.declarations[method.function].signature, &function.signature);
            if method.is_final {
                return Err(Diagnostic::new("this overrides a final method", span));
            }
            let fits = old.required() == new.required()
                && old.optional <= new.optional
                && (new.nogil || !old.nogil);
            if !fits || !agree(old, new, usize::from(!method.is_static)) {
                return Err(differs());
            }
            function.signature =
                Arc::new(Signature { exceptions: old.exceptions.clone(), ..(**new).clone() });
        }
        Ok(())
    }

    /// Subclasses that a `.pxd` has already declared inherit the override too.
    fn replace(&mut self, class: ClassId, method: &Method, function: FunctionId) {
        let is_shared = !self.declarations.exported.is_empty();
        let candidates = if is_shared {
            0..self.declarations.classes.len() as u32
        } else {
            class.0..class.0 + 1
        };
        for heir in candidates.map(ClassId) {
            if self.declarations.is_subclass(heir, class)
                && let Some(entry) = self.declarations[heir].methods.get_mut(method.index as usize)
                && entry.function == method.function
            {
                entry.function = function;
            }
        }
    }
}

/// The statements in their order, except that a class follows its base.
pub(super) fn bases_first(body: &[Stmt]) -> Vec<&Stmt> {
    fn defined(statement: &Stmt) -> Option<&ClassDef> {
        match &statement.kind {
            StmtKind::ClassDef(class) if class.c.is_some() && !class.body.is_empty() => Some(class),
            _ => None,
        }
    }
    let positions: HashMap<_, _> =
        body.iter().enumerate().filter_map(|(at, it)| Some((&*defined(it)?.name, at))).collect();
    let base = |at: &usize| positions.get(defined(&body[*at])?.bases.first()?.as_name()?).copied();
    let (mut order, mut is_placed) = (Vec::new(), vec![false; body.len()]);
    for start in 0..body.len() {
        let lineage = std::iter::successors(Some(start), base);
        let lineage: Vec<_> =
            lineage.take_while(|at| !std::mem::replace(&mut is_placed[*at], true)).collect();
        order.extend(lineage.into_iter().rev().map(|at| &body[at]));
    }
    order
}
