//! `prange` and `with parallel()`: their options, and what their threads share.
//!
//! The members of a `parallel()` block need not run at once. So the block is cut into *phases* at
//! the barrier after each `prange`, and every member ends one phase before any starts the next.

use hotloop_ir::Diagnostic;
use hotloop_lower::prange::{Dialect, Kind, Role, Update, Usage};
use hotloop_syntax::ast::{self, ExprKind, Keyword, NodeId, StmtKind as Syntax};
use hotloop_syntax::scoping::{Binding, bindings};
use hotloop_syntax::visit::{walk_expressions, walk_statements};

use super::calls::Arguments;
use super::rules::{Rules, Steps};
use super::{Checker, Result};
use crate::model::magic::Magic;
use crate::model::types::Type;
use crate::resolve::{Origin, Region, VariableId};
use crate::typed::{
    Block, Expr, Gil, NumberOp, Parallel, Schedule, Sharing, Source, Stmt, StmtKind, VariableOp,
};

#[derive(Default)]
struct Options {
    threads: Option<Expr>,
    /// The schedule is static, and the program can tell.
    is_static: bool,
    /// The `chunksize` of such a schedule.
    chunk: Option<Expr>,
    releases_gil: bool,
}

/// What runs before and after a region, for the C globals that it assigns to.
struct Copies {
    before: Steps,
    after: Block,
}

impl Checker<'_> {
    /// The pool chooses the schedule, unless it is static and the code `asks_for_thread`.
    fn parallel_options(
        &self,
        keywords: &[Keyword],
        asks_for_thread: bool,
        steps: &mut Steps,
    ) -> Result<Options> {
        let is_static = asks_for_thread
            && keywords.iter().any(|it| {
                it.arg.as_deref() == Some("schedule") && it.value.as_str() == Some("static")
            });
        let (mut options, mut uses_threads) = (Options { is_static, ..Options::default() }, None);
        for Keyword { arg, value, span } in keywords {
            let mut count =
                || Ok(Some(steps.bind(self.scoped(self.expression_as(value, &Type::LONG)?))));
            match arg.as_deref() {
                Some("num_threads") => options.threads = count()?,
                Some("chunksize") if is_static => options.chunk = count()?,
                Some("chunksize") => _ = self.type_of(value)?,
                Some("use_threads_if") => uses_threads = Some(steps.bind(self.condition(value)?)),
                Some("nogil") => {
                    options.releases_gil = self.constant_condition(value, "`nogil`")?
                }
                Some("schedule")
                    if matches!(
                        value.as_str(),
                        Some("static" | "dynamic" | "guided" | "runtime")
                    ) => {}
                _ => {
                    return Err(Diagnostic::new(
                        "this is not a valid option of `prange` or `parallel`",
                        *span,
                    ));
                }
            }
        }
        if let Some(condition) = uses_threads {
            let all = options.threads.unwrap_or_else(|| self.index(0));
            options.threads =
                Some(self.apply(NumberOp::Select, Type::LONG, [condition, all, self.index(1)]));
        }
        Ok(options)
    }

    /// The checker for the code of a region, in which these variables are reductions.
    fn inside<'s>(&'s self, sharing: &'s Sharing) -> Checker<'s> {
        let rules = Rules { gil: Gil::Released, is_parallel: true, ..self.rules };
        Checker { rules, reductions: &sharing.reductions, team: None, ..*self }
    }

    pub(super) fn parallel_loop(
        &self,
        node: NodeId,
        target: &ast::Expr,
        arguments: Arguments,
        [body, orelse]: [&[ast::Stmt]; 2],
    ) -> Result<Stmt> {
        let (wanted, mut steps) = (self.wanted_by(target, target), Steps::default());
        let (Some(name), true) = (target.as_name(), wanted.as_ref().is_none_or(Type::is_integer))
        else {
            return Err(self.error("the variable of a `prange` must be a C integer"));
        };
        let bounds = arguments
            .positional
            .iter()
            .map(|bound| self.expression(bound))
            .collect::<Result<_>>()?;
        let (mut source, ty) = self.range(bounds, wanted.as_ref(), &mut steps)?;
        let region = self.names.regions.get(&node);
        let asks_for_thread = region.or(self.team).is_some_and(|it| it.asks_for_thread);
        let Options { threads, is_static, chunk, releases_gil } =
            self.parallel_options(arguments.keywords, asks_for_thread, &mut steps)?;
        if self.has_gil() && !releases_gil {
            return Err(self
                .error("`prange` runs without the GIL")
                .with_help("pass `nogil=True`, or put it in `with nogil:`"));
        }
        let mut sharing = Sharing { reductions: self.reductions.into(), ..Sharing::default() };
        let (mut before, mut chosen) = (
            Steps::default(),
            if self.team.is_some() {
                Schedule::Shared { chunk: chunk.clone() }
            } else {
                Schedule::Serial
            },
        );
        if let Some(region) = region {
            let assigned: Vec<_> = bindings(body)
                .into_iter()
                .chain([Binding { name, span: target.span, operator: None }])
                .collect();
            let copies = self.copies(region)?;
            sharing = self.sharing(node, &assigned, |id| region.conditional.contains(&id))?;
            sharing.last.retain(|id| region.live_after.contains(id));
            (before, chosen) = (
                copies.before,
                Schedule::Parallel(
                    Parallel {
                        threads,
                        is_static,
                        chunk,
                        sharing: sharing.clone(),
                        epilogue: copies.after,
                    }
                    .into(),
                ),
            );
        }
        if let Source::Range { schedule, .. } = &mut source {
            *schedule = chosen;
        }
        let mut repeated = self
            .iteration(source, ty, Ok)?
            .repeat(self, Vec::new(), |item| self.inside(&sharing).loop_body(target, item, body))?;
        if let StmtKind::Loop(it) = &mut repeated {
            it.orelse = self.under(Gil::Released).statements(orelse);
        }
        // The caller of a `nogil` function may hold the GIL, which the workers would wait for.
        Ok(self.prepared(
            steps,
            StmtKind::Gil { acquire: false, body: vec![self.prepared(before, repeated)] },
        ))
    }

    pub(super) fn parallel_block(
        &self,
        node: NodeId,
        keywords: &[Keyword],
        body: &[ast::Stmt],
    ) -> Result<Stmt> {
        if self.has_gil() {
            return Err(self.error("`parallel()` must be inside `with nogil`"));
        }
        let (mut steps, region) = (Steps::default(), self.names.regions.get(&node));
        let threads = self.parallel_options(keywords, false, &mut steps)?.threads;
        let Copies { before, after } = self.copies(region.unwrap_or(&Region::default()))?;
        // With chunks, the last member need not be the one that runs the last iteration.
        let mut has_chunks = false;
        walk_expressions(body, &mut |it| {
            if let ExprKind::Call { keywords, .. } = &it.kind {
                has_chunks |= keywords.iter().any(|it| it.arg.as_deref() == Some("chunksize"));
            }
        });
        let whole = self.sharing(node, &bindings(body), |id| {
            region
                .is_some_and(|it| it.conditional.contains(&id) || it.asks_for_thread && has_chunks)
        })?;
        let is_prange = |statement: &ast::Stmt| {
            matches!(statement.kind, Syntax::For { .. }) && self.is_parallel_statement(statement)
        };
        let (phases, mut has_buried_prange): (Vec<_>, _) =
            (body.split_inclusive(is_prange).collect(), false);
        for other in body.iter().filter(|it| !is_prange(it)) {
            walk_statements(std::slice::from_ref(other), &mut |it| {
                has_buried_prange |= self.is_parallel_statement(it)
            });
        }
        let is_view = |id: &&VariableId| matches!(self.variable_type(**id), Type::View(_));
        let keeps_views = whole
            .private
            .iter()
            .filter(is_view)
            .any(|id| phases.iter().filter(|it| self.mentions(it, *id)).count() > 1);
        let team = if has_buried_prange || keeps_views || region.is_none() {
            // Its barriers would need all members to run at once, so the team has only one.
            StmtKind::Alone(
                self.inside(&Sharing { reductions: self.reductions.into(), ..Sharing::default() })
                    .statements(body),
            )
        } else {
            let phase = |phase: &[ast::Stmt]| {
                // What a phase does not update, it may read.
                let (assigned, mut sharing) = (bindings(phase), whole.clone());
                sharing
                    .reductions
                    .retain(|(id, _)| assigned.iter().any(|it| it.name == self.names[*id].name));
                let block = Checker { team: region, ..self.inside(&sharing) }.statements(phase);
                (sharing, block)
            };
            StmtKind::Team { threads, phases: phases.into_iter().map(phase).collect() }
        };
        let body =
            vec![
                self.evaluate(
                    self.block([self.statement(team)].into_iter().chain(after).collect())
                        .after(before.0),
                ),
            ];
        Ok(self.prepared(steps, StmtKind::Gil { acquire: false, body }))
    }

    fn is_parallel_statement(&self, statement: &ast::Stmt) -> bool {
        let mut found = false;
        statement.expressions(|it| {
            found |= matches!(self.names.magic_call(it), Some(Magic::Prange | Magic::Parallel))
        });
        found
    }

    fn mentions(&self, body: &[ast::Stmt], id: VariableId) -> bool {
        let mut found = false;
        walk_expressions(body, &mut |expression| {
            found |= self.names.variable(expression) == Some(id)
        });
        found
    }

    fn copies(&self, region: &Region) -> Result<Copies> {
        let mut copies = Copies { before: Steps::default(), after: Vec::new() };
        for &id in &region.copies {
            let Origin::CopyOf(global) = self.names[id].origin else { continue };
            self.declare(id, &mut copies.before)?;
            copies.before.push(self.write_variable(
                id,
                self.read(self.c_global(global))?,
                VariableOp::Assign,
            )?);
            copies
                .after
                .push(self.evaluate(self.write(self.c_global(global), self.read_variable(id)?)?));
        }
        Ok(copies)
    }

    /// [`hotloop_lower::prange`] decides which variables are private and which are reductions.
    /// `is_uneven` says that the last thread may not be the last to assign to one.
    fn sharing(
        &self,
        node: NodeId,
        assigned: &[Binding],
        is_uneven: impl Fn(VariableId) -> bool,
    ) -> Result<Sharing> {
        let mut sharing = Sharing::default();
        for (position, Binding { name, span, .. }) in assigned.iter().enumerate() {
            let is_first = assigned[..position].iter().all(|earlier| earlier.name != *name);
            let Some(id) = self.names.variable_at(node, name).filter(|_| is_first) else {
                continue;
            };
            let kind = match self.variable_type(id) {
                Type::View(_) => Kind::Array,
                Type::Object { .. } => Kind::Object,
                ty => ty.dtype().map_or(Kind::Other, Kind::Number),
            };
            let operators = || assigned.iter().filter(|it| it.name == *name).map(|it| it.operator);
            let updates = operators()
                .flatten()
                .map(|operator| operator.in_ir().and_then(Update::by))
                .collect();
            let is_live =
                self.names.regions.get(&node).is_some_and(|it| it.live_after.contains(&id));
            match (Usage {
                updates,
                has_other_use: operators().any(|it| it.is_none()),
                ..Usage::default()
            })
            .role(Dialect::Cython, kind)
            {
                Role::Shared => {}
                Role::Private => sharing.private.push(id),
                Role::LastPrivate => {
                    sharing.private.push(id);
                    if is_live && is_uneven(id) {
                        sharing.highest.push(id)
                    } else {
                        sharing.last.push(id)
                    }
                }
                Role::Reduction(op) => sharing.reductions.push((id, op)),
                Role::InOrder | Role::Refused => {
                    return Err(Diagnostic::new(
                        format!("`{name}` is updated in a way that cannot be a reduction"),
                        *span,
                    ));
                }
            }
        }
        Ok(sharing)
    }
}
