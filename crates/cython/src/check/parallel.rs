//! `prange` and `with parallel()`: their options, and what their threads share.
//!
//! The members of a `parallel()` block need not run at once. So the block is cut into *phases* at
//! the barrier after each `prange`, and every member ends one phase before any starts the next.

use hotloop_lower::prange::{Dialect, Kind, Role, Update, Usage};
use hotloop_syntax::ast::{self, Keyword, NodeId, StmtKind as Syntax};
use hotloop_syntax::scoping::{Binding, bindings};

use super::assignments::wanted_by;
use super::calls::Arguments;
use super::loops::loop_body;
use super::rules::{c_range, iteration_over, read_place, write_place};
use super::targets::c_global;
use super::{ExprChecker, Locals, Result, Steps, StmtChecker};
use crate::model::magic::Magic;
use crate::model::query::{any_expression, any_statement, call_parts, keyword};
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

/// The pool chooses the schedule, unless it is static and the code `asks_for_thread`.
fn parallel_options(
    cx: &ExprChecker,
    keywords: &[Keyword],
    asks_for_thread: bool,
    steps: &mut Steps,
) -> Result<Options> {
    let is_static = asks_for_thread
        && keyword(keywords, "schedule").and_then(ast::Expr::as_str) == Some("static");
    let (mut options, mut uses_threads) = (Options { is_static, ..Options::default() }, None);
    for Keyword { arg, value, span } in keywords {
        let mut count = || Ok(Some(steps.bind(cx.scoped(cx.expression_as(value, &Type::LONG)?))));
        match arg.as_deref() {
            Some("num_threads") => options.threads = count()?,
            Some("chunksize") if is_static => options.chunk = count()?,
            Some("chunksize") => _ = cx.type_of(value)?,
            Some("use_threads_if") => uses_threads = Some(steps.bind(cx.condition(value)?)),
            Some("nogil") => options.releases_gil = cx.constant_condition(value, "`nogil`")?,
            Some("schedule")
                if matches!(value.as_str(), Some("static" | "dynamic" | "guided" | "runtime")) => {}
            _ => {
                return Err(cx
                    .at(*span)
                    .error("this is not a valid option of `prange` or `parallel`"));
            }
        }
    }
    if let Some(condition) = uses_threads {
        let all = options.threads.unwrap_or_else(|| cx.index(0));
        options.threads =
            Some(cx.apply(NumberOp::Select, Type::LONG, [condition, all, cx.index(1)]));
    }
    Ok(options)
}

/// Code around which the GIL is released. If it `keeps_gil`, it takes that again.
fn released(
    cx: &StmtChecker,
    keeps_gil: bool,
    check: impl FnOnce(&StmtChecker) -> Result<Block>,
) -> Result<Block> {
    let body = check(&cx.under(Gil::after(keeps_gil)))?;
    let takes_gil = keeps_gil && !body.is_empty();
    Ok(if takes_gil { vec![cx.statement(StmtKind::Gil { acquire: true, body })] } else { body })
}

/// The code of a region, in which the variables of `sharing` are reductions.
fn inside(
    cx: &StmtChecker,
    sharing: &Sharing,
    keeps_gil: bool,
    check: impl FnOnce(&StmtChecker) -> Result<Block>,
) -> Result<Block> {
    let mut inner = StmtChecker { team: None, ..*cx };
    (inner.is_parallel, inner.reductions) = (true, &sharing.reductions);
    released(&inner, keeps_gil, check)
}

pub fn parallel_loop(
    cx: &StmtChecker,
    node: NodeId,
    target: &ast::Expr,
    arguments: Arguments,
    [body, orelse]: [&[ast::Stmt]; 2],
) -> Result<Stmt> {
    let (wanted, mut steps) = (wanted_by(cx, target, target), Steps::default());
    let (Some(name), true) = (target.as_name(), wanted.as_ref().is_none_or(Type::is_integer))
    else {
        return Err(cx.error("the variable of a `prange` must be a C integer"));
    };
    let bounds =
        arguments.positional.iter().map(|bound| cx.expression(bound)).collect::<Result<_>>()?;
    let (mut source, ty) = c_range(cx, bounds, wanted.as_ref(), &mut steps)?;
    // Cython infers the type of the sum of the start and the step.
    let ty = if wanted.is_none() && arguments.positional.len() == 3 {
        ty.widest(&Type::INT)
    } else {
        ty
    };
    let region = cx.names.regions.get(&node);
    let asks_for_thread = region.or(cx.team).is_some_and(|it| it.asks_for_thread);
    let Options { threads, is_static, chunk, releases_gil } =
        parallel_options(cx, arguments.keywords, asks_for_thread, &mut steps)?;
    let keeps_gil = cx.has_gil() && !releases_gil;
    let mut sharing = Sharing { reductions: cx.reductions.into(), ..Sharing::default() };
    let shared = cx.team.map(|_| Schedule::Shared { chunk: chunk.clone() });
    let (mut before, mut chosen) = (Steps::default(), shared.unwrap_or(Schedule::Serial));
    let mut after = Block::new();
    if let Some(region) = region.filter(|_| reduces_extended(cx, node, body)) {
        Copies { before, after } = global_copies(cx, region)?;
    } else if let Some(region) = region {
        let assigned: Vec<_> = bindings(body)
            .into_iter()
            .chain([Binding { name, span: target.span, operator: None }])
            .collect();
        let copies = global_copies(cx, region)?;
        sharing = sharing_of(cx, node, &assigned, |id| region.conditional.contains(&id))?;
        sharing.last.retain(|id| region.live_after.contains(id));
        let (sharing, epilogue) = (sharing.clone(), copies.after);
        let parallel = Parallel { threads, is_static, chunk, sharing, epilogue };
        (before, chosen) = (copies.before, Schedule::Parallel(parallel.into()));
    }
    if let Source::Range { schedule, .. } = &mut source {
        *schedule = chosen;
    }
    let mut repeated = iteration_over(cx, source, ty, Ok)?.repeat(cx, |item| {
        inside(cx, &sharing, keeps_gil, |cx| loop_body(cx, target, item, body))
    })?;
    // In a team, the `else` clause is the next phase.
    if let (StmtKind::Loop(it), None) = (&mut repeated, cx.team) {
        it.orelse = released(cx, keeps_gil, |cx| Ok(cx.statements(orelse)))?;
    }
    // The caller of a `nogil` function may hold the GIL, which the workers would wait for.
    if !after.is_empty() {
        after.insert(0, cx.statement(repeated));
        repeated = StmtKind::Evaluate(cx.block(after));
    }
    let body = vec![cx.prepared(before, repeated)];
    Ok(cx.prepared(steps, StmtKind::Gil { acquire: false, body }))
}

pub fn parallel_block(
    cx: &StmtChecker,
    node: NodeId,
    keywords: &[Keyword],
    body: &[ast::Stmt],
) -> Result<Stmt> {
    let keeps_gil = cx.has_gil();
    let (mut steps, region) = (Steps::default(), cx.names.regions.get(&node));
    let threads = parallel_options(cx, keywords, false, &mut steps)?.threads;
    let Copies { before, after } = global_copies(cx, region.unwrap_or(&Region::default()))?;
    // With chunks, the last member need not be the one that runs the last iteration.
    let has_chunks = any_expression(body, |it| keyword(call_parts(it).2, "chunksize").is_some());
    let whole = sharing_of(cx, node, &bindings(body), |id| {
        region.is_some_and(|it| it.conditional.contains(&id) || it.asks_for_thread && has_chunks)
    })?;
    let is_prange = |statement: &ast::Stmt| {
        matches!(statement.kind, Syntax::For { .. }) && is_parallel_statement(cx, statement)
    };
    let (mut phases, mut has_complex_else) = (Vec::new(), false);
    for phase in body.split_inclusive(is_prange) {
        phases.push(phase);
        // The `else` clause of a `prange` waits for all its iterations.
        if let Some(Syntax::For { body, orelse, .. }) =
            phase.last().filter(|it| is_prange(it)).map(|it| &it.kind)
            && !orelse.is_empty()
        {
            phases.push(orelse);
            has_complex_else |= any_statement(body, |it| matches!(it.kind, Syntax::Break))
                || any_statement(orelse, |it| is_parallel_statement(cx, it));
        }
    }
    let has_buried_prange = body.iter().filter(|it| !is_prange(it)).any(|other| {
        any_statement(std::slice::from_ref(other), |it| is_parallel_statement(cx, it))
    });
    let mentions = |phase, id| any_expression(phase, |it| cx.names.variable(it) == Some(id));
    let is_view = |id: &&VariableId| matches!(cx.variable_type(**id), Type::View(_));
    let keeps_views = whole
        .private
        .iter()
        .filter(is_view)
        .any(|id| phases.iter().filter(|it| mentions(it, *id)).count() > 1);
    let team = if has_buried_prange
        || has_complex_else
        || keeps_views
        || region.is_none()
        || reduces_extended(cx, node, body)
    {
        // Its barriers would need all members to run at once, so the team has only one.
        let sharing = Sharing { reductions: cx.reductions.into(), ..Sharing::default() };
        StmtKind::Alone(inside(cx, &sharing, keeps_gil, |cx| Ok(cx.statements(body)))?)
    } else {
        let phase = |phase: &[ast::Stmt]| {
            // What a phase does not update, it may read.
            let (assigned, mut sharing) = (bindings(phase), whole.clone());
            sharing
                .reductions
                .retain(|(id, _)| assigned.iter().any(|it| it.name == cx.names[*id].name));
            let block = inside(cx, &sharing, keeps_gil, |cx| {
                Ok(StmtChecker { team: region, ..*cx }.statements(phase))
            })?;
            Ok((sharing, block))
        };
        StmtKind::Team { threads, phases: phases.into_iter().map(phase).collect::<Result<_>>()? }
    };
    let body = vec![cx.evaluate(
        cx.block([cx.statement(team)].into_iter().chain(after).collect()).after(before.0),
    )];
    Ok(cx.prepared(steps, StmtKind::Gil { acquire: false, body }))
}

/// Whether parallel code has a `long double` as a reduction variable, and so runs on one thread.
fn reduces_extended(cx: &Locals, node: NodeId, body: &[ast::Stmt]) -> bool {
    let assigned = bindings(body);
    assigned.iter().any(|Binding { name, .. }| {
        cx.names.variable_at(node, name).is_some_and(|id| cx.variable_type(id).is_extended())
            && assigned.iter().all(|it| it.name != *name || it.operator.is_some())
    })
}

fn is_parallel_statement(cx: &Locals, statement: &ast::Stmt) -> bool {
    let mut found = false;
    statement.expressions(|it| {
        found |= matches!(cx.names.magic_call(it), Some(Magic::Prange | Magic::Parallel))
    });
    found
}

fn global_copies(cx: &Locals, region: &Region) -> Result<Copies> {
    let mut copies = Copies { before: Steps::default(), after: Vec::new() };
    for &id in &region.copies {
        let Origin::CopyOf(global) = cx.names[id].origin else { continue };
        cx.declare(id, &mut copies.before)?;
        let first = read_place(cx, c_global(cx, global))?;
        copies.before.push(cx.write_variable(id, first, VariableOp::Assign)?);
        let write_back = write_place(cx, c_global(cx, global), cx.read_variable(id)?)?;
        copies.after.push(cx.evaluate(write_back));
    }
    Ok(copies)
}

/// [`hotloop_lower::prange`] decides which variables are private and which are reductions.
/// `is_uneven` says that the last thread may not be the last to assign to one.
fn sharing_of(
    cx: &Locals,
    node: NodeId,
    assigned: &[Binding],
    is_uneven: impl Fn(VariableId) -> bool,
) -> Result<Sharing> {
    let mut sharing = Sharing::default();
    for (position, Binding { name, span, .. }) in assigned.iter().enumerate() {
        let is_first = assigned[..position].iter().all(|earlier| earlier.name != *name);
        let Some(id) = cx.names.variable_at(node, name).filter(|_| is_first) else {
            continue;
        };
        let kind = match cx.variable_type(id) {
            Type::View(_) => Kind::Array,
            Type::Object { .. } => Kind::Object,
            ty => ty.dtype().map_or(Kind::Other, Kind::Number),
        };
        let operators = || assigned.iter().filter(|it| it.name == *name).map(|it| it.operator);
        let updates =
            operators().flatten().map(|operator| operator.in_ir().and_then(Update::by)).collect();
        let is_live = cx.names.regions.get(&node).is_some_and(|it| it.live_after.contains(&id));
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
            Role::Refused if cx.variable_type(id).is_extended() => {}
            Role::InOrder | Role::Refused => {
                let message = format!("`{name}` is updated in a way that cannot be a reduction");
                return Err(cx.at(*span).error(message));
            }
        }
    }
    Ok(sharing)
}
