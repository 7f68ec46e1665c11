//! Lists, sets and dicts: their memory, their displays, and how their item types are learnt. Their
//! methods are in the prelude.

use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::{BinaryOp, DType, DTypeKind, Scalar, Value};

use super::Lowering;
use super::values::{Origin, Term};
use crate::python::functions::error::{Error, Result, refuse};
use crate::python::functions::rules::{is_integral, unify, unify_all};
use crate::python::functions::{BLOCK_HEADER, Container, Type, routines, scope};
use crate::python::syntax::ast::{Comprehension, Expr};

impl Container {
    /// The prefix of its methods in the prelude, the method that adds to it, and its parameters.
    pub(super) fn facts(self) -> (&'static str, &'static str, usize) {
        match self {
            Self::List | Self::TypedList => ("list", "append", 1),
            Self::Set => ("set", "add", 1),
            Self::Dict => ("dict", "__setitem__", 2),
        }
    }
}

fn loses_fraction(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Number(from), Type::Number(to)) => from.kind() > to.kind().max(DTypeKind::Signed),
        _ => from.members().iter().zip(to.members()).any(|(from, to)| loses_fraction(from, to)),
    }
}

impl Lowering<'_, '_> {
    /// A block of `count` values of type `item`, all zero.
    pub(super) fn allocate_cells(&mut self, item: &Type, count: Value) -> Result<Term> {
        let parts = item.parts();
        let mut owners = parts.iter().enumerate().filter(|(_, part)| part.is_owner);
        let Some(mask) =
            owners.try_fold(0, |mask, (word, _)| Some(mask | 1u64.checked_shl(word as u32)?))
        else {
            refuse!(self, "{item} is too large to keep in a container");
        };
        let (words, mask) =
            (self.builder.index(parts.len() as i64), self.builder.constant(Scalar::U64, mask));
        let block =
            self.routine(routines::ALLOCATE_CELLS, &[count, words, mask], Some(Scalar::Ptr))[0];
        let bytes = self.builder.binary_with(BinaryOp::Mul, count, 8 * parts.len() as i64);
        self.check_allocation(block, bytes);
        let cells = Term::new(Type::Cells(Arc::new(item.clone())), vec![block, count]);
        self.park(&cells);
        Ok(cells)
    }

    pub(super) fn cell_address(&mut self, cells: &Term, item: &Type, position: Value) -> Value {
        let bytes =
            self.builder.binary_with(BinaryOp::Mul, position, 8 * item.parts().len() as i64);
        let first = self.builder.offset_by(cells.parts[0], BLOCK_HEADER);
        self.builder.offset(first, bytes)
    }

    pub(super) fn new_container(
        &mut self,
        container: Container,
        items: Arc<[Type]>,
    ) -> Result<Term> {
        let ty = Type::Container(container, items);
        let (fields, one) =
            (Type::tuple(ty.fields().into_iter().map(|field| field.1)), self.builder.index(1));
        let block = self.allocate_cells(&fields, one)?.parts[0];
        Ok(Term { origin: Origin::Fresh, ..Term::new(ty, vec![block]) })
    }

    fn field_address(&mut self, container: &Term, name: &str) -> Result<(Type, Value)> {
        let mut offset = BLOCK_HEADER;
        for (field, ty) in container.ty.fields() {
            if field == name {
                return Ok((ty, self.builder.offset_by(container.parts[0], offset)));
            }
            offset += 8 * ty.parts().len() as i64;
        }
        refuse!(self, "{} has no field '{name}'", container.ty)
    }

    pub(super) fn field(&mut self, container: &Term, name: &str) -> Result<Term> {
        let (ty, address) = self.field_address(container, name)?;
        Ok(self.load_words(&ty, address))
    }

    pub(super) fn assign_field(&mut self, container: &Term, name: &str, value: Term) -> Result<()> {
        let (ty, address) = self.field_address(container, name)?;
        let value = self.convert(value, &ty)?;
        self.compiler.changes_lists = true;
        self.replace_words(address, &value);
        self.note_resize(container)
    }

    /// Resizing frees memory that another thread could be using.
    pub(super) fn note_resize(&mut self, container: &Term) -> Result<()> {
        if container.origin == Origin::Shared && self.regions.len() > 1 {
            refuse!(
                self, "the iterations of a prange loop would race to resize this {}", container.ty;
                "fill an array, or a list that has its length already, or use range"
            );
        }
        self.effects.resizes_arguments |= container.origin == Origin::Shared;
        if container.origin == Origin::Unknown && !self.is_iterations_own(container) {
            self.effects.note_resized(&container.ty);
        }
        Ok(())
    }

    /// Every container's first field.
    pub(super) fn container_length(&mut self, container: &Term) -> Value {
        let address = self.builder.offset_by(container.parts[0], BLOCK_HEADER);
        self.builder.load(Scalar::I64, address)
    }

    /// `ty` with what has been learnt since of the containers in it.
    fn refreshed(&mut self, ty: &Type) -> Type {
        match ty {
            Type::Container(container, items) => {
                let mut known = None;
                if let [Type::Unknown(span), ..] = items[..] {
                    known = self.learnt().container(span).filter(|known| {
                        !known.iter().any(|item| item.contains(&|inner| inner == ty))
                    });
                }
                Type::Container(
                    *container,
                    known
                        .as_ref()
                        .unwrap_or(items)
                        .iter()
                        .map(|item| self.refreshed(item))
                        .collect(),
                )
            }
            Type::Tuple(class, items) => {
                Type::Tuple(class.clone(), items.iter().map(|item| self.refreshed(item)).collect())
            }
            other => other.clone(),
        }
    }

    /// A container for items of these types, or of wider ones if the last pass saw those put in it.
    pub(super) fn empty(&mut self, container: Container, items: Option<Vec<Type>>) -> Result<Term> {
        let span = self.span;
        let unknown =
            Type::Container(container, vec![Type::Unknown(span); container.facts().2].into());
        self.learnt().container(span);
        self.learnt().lists.extend((container == Container::List).then_some(span));
        let Type::Container(_, mut known) = self.refreshed(&unknown) else {
            return Err(Error::Consequent);
        };
        if let Some(items) = items {
            let wider = known.iter().zip(&items).map(|(known, item)| unify(known, item));
            known = wider.collect::<Option<_>>().unwrap_or_else(|| items.into());
            self.learnt().remember(span, &known);
        }
        let made = self.new_container(container, known)?;
        self.makers.insert(made.parts[0], span);
        Ok(made)
    }

    /// Says whether the function that makes the container is still being lowered, and so can learn.
    pub(super) fn teach(&mut self, span: hotloop_ir::Span, items: &Arc<[Type]>) -> bool {
        self.compiler.stack.iter_mut().rev().any(|frame| frame.learnt.teach(span, items))
    }

    /// Learns the item types that are unknown in `open` from the same places in `known`.
    pub(super) fn teach_from(&mut self, open: &Type, known: &Type) {
        match (open, known) {
            (Type::Container(_, open), Type::Container(_, known)) => match (&open[0], &known[0]) {
                (Type::Unknown(_), Type::Unknown(_)) => {}
                (Type::Unknown(span), _) => _ = self.teach(*span, known),
                _ => {
                    open.iter().zip(&**known).for_each(|(open, known)| self.teach_from(open, known))
                }
            },
            _ => open
                .members()
                .iter()
                .zip(known.members())
                .for_each(|(open, known)| self.teach_from(open, known)),
        }
    }

    /// Fails for now unless a container's item types are known.
    pub(super) fn settled(&self, container: &Term) -> Result<()> {
        let Type::Container(kind, items) = &container.ty else { return Ok(()) };
        let Type::Unknown(span) = items[0] else { return Ok(()) };
        let error = self.error(format!("nothing says what this {} holds", kind.facts().0));
        Err(error.edit(|diagnostic| diagnostic.span = Some(span)).help(Type::HINT).unsettled())
    }

    /// Learns from a call of a container's method what it must be able to hold.
    pub(super) fn learn_from(
        &mut self,
        container: &Term,
        method: &str,
        arguments: &[Term],
    ) -> Result<()> {
        let Type::Container(kind, items) = &container.ty else { return Ok(()) };
        let is_dict = *kind == Container::Dict;
        let added = match (method, arguments) {
            ("append" | "add" | "heappush", [item]) | ("insert", [_, item]) => vec![item.clone()],
            ("__setitem__" | "setdefault", [key, value]) if is_dict => {
                vec![key.clone(), value.clone()]
            }
            ("get", [key, value]) if value.ty != Type::None && container.ty.is_open() => {
                vec![key.clone(), value.clone()]
            }
            ("__setitem__", [index, item]) if index.number().is_some() => vec![item.clone()],
            ("extend" | "update" | "__iadd__" | "__ior__" | "__add__", [other]) => {
                match &other.ty {
                    Type::Container(_, items) if is_dict => {
                        items.iter().map(|item| self.placeholder(item)).collect()
                    }
                    _ => vec![
                        self.block(|this| {
                            this.scoped(|this| {
                                let (other, position) =
                                    (this.iterable(other.clone())?, this.placeholder(&Type::INT));
                                this.item_at(&other, position.parts[0])
                            })
                        })?
                        .1,
                    ],
                }
            }
            _ => return self.settled(container),
        };
        let types: Arc<[Type]> = added.iter().map(Term::computed_type).collect();
        if let Type::Unknown(span) = items[0] {
            self.teach(span, &types);
            return self.settled(container);
        }
        let is_lossy = types.iter().zip(&**items).any(|(ty, held)| loses_fraction(ty, held));
        let wider: Option<Arc<[Type]>> =
            items.iter().zip(&*types).map(|(held, ty)| unify(held, ty)).collect();
        let fits = |(item, held): (&Term, &Type)| match (self.constant_int(item), held) {
            (Some(value), Type::Number(dtype)) if is_integral(*dtype) => {
                let bits = if *dtype == DType::Bool { 1 } else { 8 * dtype.bytes() };
                let least = if dtype.part().is_signed() { -1 << (bits - 1) } else { 0 };
                item.is_literal() && (least..least + (1 << bits)).contains(&value)
            }
            _ => item.is_literal(),
        };
        let may_widen =
            !self.options().is_library && (is_lossy || !added.iter().zip(&**items).all(fits));
        match (
            wider.filter(|wider| wider != items && may_widen),
            self.makers.get(&container.parts[0]).copied(),
        ) {
            (Some(wider), Some(span)) => _ = self.teach(span, &wider),
            (Some(_), None) if is_lossy && self.may_be_inferred(*kind, items) => {
                let (name, all) = (kind.facts().0, Type::tuple(types.iter().cloned()));
                let found = if is_dict { &all } else { &types[0] };
                refuse!(self, "{} cannot hold {found}", container.ty; "start the {name} with a float")
            }
            _ => {}
        }
        Ok(())
    }

    /// Only a container whose item types were declared converts what is put in it, as Numba's do.
    fn may_be_inferred(&mut self, kind: Container, items: &[Type]) -> bool {
        let spans: Vec<_> = self.makers.values().copied().collect();
        kind == Container::List
            || spans.into_iter().any(|span| self.learnt().items_of(span) == Some(items))
    }

    fn add(&mut self, container: Container, whole: &Term, items: Vec<Term>) -> Result<()> {
        let (prefix, method, _) = container.facts();
        self.call_library(
            &format!("{prefix}.{method}"),
            [vec![whole.clone()], items].concat().into(),
        )
        .map(drop)
    }

    /// Each of `rows` is an item, or a key and a value.
    fn filled(&mut self, container: Container, rows: Vec<Vec<Term>>) -> Result<Term> {
        let column = |position: usize| match unify_all(rows.iter().map(|row| &row[position].ty)) {
            Some(ty) => Ok(ty),
            None => {
                refuse!(self, "the items of a {} must have one type", container.facts().0; "use a tuple")
            }
        };
        let types =
            (0..rows.first().map_or(0, Vec::len)).map(column).collect::<Result<Vec<_>>>()?;
        let whole = self.empty(container, Some(types).filter(|types| !types.is_empty()))?;
        let Type::Container(_, types) = &whole.ty else { return Err(Error::Consequent) };
        for row in rows {
            let row = row.into_iter().zip(&**types).map(|(item, ty)| self.convert(item, ty));
            let row = row.collect::<Result<_>>()?;
            self.add(container, &whole, row)?;
        }
        Ok(whole)
    }

    pub(super) fn display(&mut self, container: Container, items: &[Expr]) -> Result<Term> {
        let rows = self.items(items)?.into_iter().map(|item| vec![item]).collect();
        self.filled(container, rows)
    }

    pub(super) fn dict_display(&mut self, entries: &[(Option<Expr>, Expr)]) -> Result<Term> {
        let row = |(key, value): &(Option<Expr>, Expr)| match key {
            Some(key) => Ok(vec![self.expression(key)?, self.expression(value)?]),
            None => refuse!(self, "** cannot be compiled in a dict display"; "use update"),
        };
        let rows = entries.iter().map(row).collect::<Result<_>>()?;
        self.filled(Container::Dict, rows)
    }

    /// With `is_first_only`, it ends after one item.
    pub(super) fn comprehension(
        &mut self,
        container: Container,
        row: &[&Expr],
        generators: &[Comprehension],
        is_first_only: bool,
    ) -> Result<Term> {
        let (mut whole, span) = (self.empty(container, None)?, self.span);
        let mut add = |this: &mut Self| {
            let row = row.iter().map(|item| this.expression(item)).collect::<Result<Vec<_>>>()?;
            let Type::Container(_, held) = &whole.ty else { return Err(Error::Consequent) };
            let wider: Option<Arc<[Type]>> =
                held.iter().zip(&row).map(|(held, item)| unify(held, &item.ty)).collect();
            let wider = wider.unwrap_or_else(|| row.iter().map(|item| item.ty.clone()).collect());
            if matches!(held[0], Type::Unknown(_)) {
                // Nothing has been put in it, and an empty container is the same for any type.
                this.learnt().remember(span, &wider);
            } else {
                this.teach(span, &wider);
            }
            whole.ty = Type::Container(container, wider);
            this.add(container, &whole, row)
        };
        if is_first_only {
            let mut add_one = |this: &mut Self| add(this).map(|()| this.builder.bool(true));
            self.generate_until(generators, &mut add_one)?;
        } else {
            self.generate(generators, false, &mut add)?;
        }
        Ok(whole)
    }

    /// Appends the loops and conditions of a comprehension around what `each` appends. With
    /// `unrolls`, there must be no loop or branch at run time.
    pub(super) fn generate(
        &mut self,
        generators: &[Comprehension],
        unrolls: bool,
        each: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some((generator, inner)) = generators.split_first() else { return each(self) };
        let iterable = self.iterable_expression(&generator.iter)?;
        let (outer, depth) = (self.variables.clone(), self.renamed.len());
        scope::bound_by(&generator.target, &mut |name| {
            self.renamed
                .push((name.into(), Rc::from(format!("{name}@{}", generator.target.span.start))));
        });
        let mut visit = |this: &mut Self, item: Term| {
            this.assign(&generator.target, item, false)?;
            let mut holds = this.builder.bool(true);
            for test in &generator.ifs {
                holds =
                    this.short_circuit(crate::python::syntax::ast::BoolOp::And, holds, |this| {
                        this.condition(test)
                    })?;
            }
            if unrolls && this.builder.constant_of(holds).is_none() {
                refuse!(this, "a tuple's length must be known when the function is compiled"; "use a list");
            }
            this.branch(holds, |this| this.generate(inner, unrolls, each), |_| Ok(()))
        };
        match if unrolls { self.known_items(&iterable) } else { self.unrolled_items(&iterable) } {
            Some(items) => self.each_copy(items, visit)?,
            None if unrolls => {
                refuse!(self, "a tuple's length must be known when the function is compiled"; "use a list")
            }
            None => {
                self.iterate(&iterable, &mut |this, item, _| this.scoped(|this| visit(this, item)))?
            }
        }
        self.renamed.truncate(depth);
        self.variables = outer;
        Ok(())
    }
}
