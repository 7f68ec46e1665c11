//! What the module offers to Cython's binaries and to C: the declarations of its own `.pxd` file,
//! and those that are `public` or `api`.

use std::collections::HashSet;

use hotloop_syntax::ast::{CVariable, ClassDef, FunctionDef, Stmt, StmtKind, Visibility};

use super::c_headers::{Entity, Headers};
use crate::model::cython_abi::{Interface, Public};
use crate::model::cython_c::{Speller, specialisation_prefix};
use crate::model::symbols::{Declarations, ScopeId, Symbol};
use crate::model::types::{ObjectClass, Type};

/// Runs once the module's `.pxd` file and its body have both been declared.
pub(super) fn describe(declarations: &mut Declarations, pxd: &[Stmt], body: &[Stmt]) {
    let mut gatherer = Gatherer {
        speller: Speller { declarations, environment: ScopeId::MAIN.into(), names_lengths: true },
        interface: Interface::default(),
        headers: Headers::new(declarations),
        api: Vec::new(),
        seen: HashSet::new(),
    };
    pxd.iter().for_each(|statement| gatherer.statement(statement, true));
    body.iter().for_each(|statement| gatherer.statement(statement, false));
    let Gatherer { interface, headers, api, .. } = gatherer;
    declarations.interface = Interface { headers: headers.finish(), ..interface };
    declarations.exported.extend(api);
}

struct Gatherer<'a> {
    speller: Speller<'a>,
    interface: Interface,
    headers: Headers<'a>,
    /// What is exported because it is `api`.
    api: Vec<(String, Symbol)>,
    /// Both files may declare a name. It enters each header once.
    seen: HashSet<(&'a str, Offer)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Offer {
    Public,
    Api,
}

impl<'a> Gatherer<'a> {
    fn statement(&mut self, statement: &'a Stmt, is_in_pxd: bool) {
        match &statement.kind {
            StmtKind::FunctionDef(written) => self.function(written, is_in_pxd),
            StmtKind::CVariables(all) => all.iter().for_each(|it| self.variable(it, is_in_pxd)),
            StmtKind::ClassDef(written) => self.class(written),
            _ => self.headers.add_type(statement),
        }
    }

    fn lookup(&self, name: &str) -> Option<Symbol> {
        self.speller.declarations.lookup(ScopeId::MAIN, name)
    }

    /// Whether a declaration is the first to make its name `public`, and the first to make it `api`.
    fn offers(&mut self, name: &'a str, visibility: Visibility, is_api: bool) -> [bool; 2] {
        let is_public = visibility == Visibility::Public;
        [(is_public, Offer::Public), (is_api, Offer::Api)]
            .map(|(holds, offer)| holds && self.seen.insert((name, offer)))
    }

    fn function(&mut self, written: &'a FunctionDef, is_in_pxd: bool) {
        let (Some(c), Some(Symbol::Function(ids))) = (&written.c, self.lookup(&written.name))
        else {
            return;
        };
        let [is_public, is_api] = self.offers(&written.name, c.visibility, c.is_api);
        let (speller, is_exported) = (self.speller, is_api || is_in_pxd && written.body.is_empty());
        for &id in ids.iter().filter(|_| is_public || is_exported) {
            let function = &speller.declarations[id];
            let prefix = specialisation_prefix(function);
            let name = format!("{prefix}{}", function.name);
            let Some(capsule) = speller.function(function, written, "") else { continue };
            let entity = Entity::Function(function, written);
            if is_public {
                let symbol = format!("{prefix}{}", c.c_name.as_ref().unwrap_or(&function.name));
                self.headers.add_public(&symbol, entity);
                self.interface.publics.push((symbol, Public::Function(id)));
            }
            if is_api {
                self.headers.add_api(&name, entity, &capsule);
            }
            if is_exported {
                self.interface.capsules.entry(name).or_insert(capsule);
            }
        }
        self.api.extend(is_api.then(|| (written.name.clone(), Symbol::Function(ids))));
    }

    fn variable(&mut self, written: &'a CVariable, is_in_pxd: bool) {
        let CVariable { name, c_name, c_type, visibility, is_api, .. } = written;
        let [is_public, is_api] = self.offers(name, *visibility, *is_api);
        let is_exported = is_api || is_in_pxd && *visibility != Visibility::Extern;
        let Some(symbol) = self.lookup(name).filter(|_| is_public || is_exported) else { return };
        let Some(capsule) = self.speller.declare(c_type, "") else { return };
        if let (true, Symbol::Variable(id)) = (is_public, &symbol) {
            let c_name = c_name.as_ref().unwrap_or(name);
            self.headers.add_public(c_name, Entity::Variable(c_type));
            self.interface.publics.push((c_name.clone(), Public::Variable(*id)));
        }
        if is_api {
            self.headers.add_api(name, Entity::Variable(c_type), &capsule);
            self.api.push((name.clone(), symbol));
        }
        if is_exported {
            self.interface.capsules.entry(name.clone()).or_insert(capsule);
        }
    }

    fn class(&mut self, written: &'a ClassDef) {
        let (Some(c), Some(Symbol::Type(Type::Object { class: ObjectClass::Class(id), .. }))) =
            (&written.c, self.lookup(&written.name).filter(|_| !written.body.is_empty()))
        else {
            return;
        };
        let [is_public, is_api] = self.offers(&written.name, c.visibility, c.is_api);
        if is_public || is_api {
            self.headers.add_class(id, written);
        }
        let Some(type_object) = &c.type_object else { return };
        if is_public {
            let symbol = self.headers.add_public_class(type_object);
            self.interface.publics.push((symbol, Public::Class(id)));
        }
        if is_api {
            self.headers.add_api_class(&written.name, type_object);
        }
    }
}
