//! Rewrites `goto` as structured jumps, since the IR has no others.
//!
//! A jump belongs to the innermost list of statements that holds both it and its label. There, a
//! forward jump leaves a [`Region`] that ends at the label, and a backward jump repeats one that starts
//! at it. A jump *into* a statement also sets a hidden variable to the label's number, and the
//! statements on the way test that in place of their own conditions.
//!
//! ```text
//! if (a) goto in;         region 1 {
//! f();                      if (a) { target = 1; leave 1; }
//! if (b) {          =>      f();
//!   in: g();              }
//! }                       if (target != 0 ? target == 1 : b) { target = 0; g(); }
//! ```

use std::collections::{BTreeSet, HashMap};

use bumpalo::Bump;
use hotloop_ir::Span;
use hotloop_lower::c::NumberType;

use super::ast::{
    Declaration, EQUAL, Expr, ExprKind, Initializer, Loop, OR, Operator, Path, Reference, Region,
    Section, Specifiers, Stmt, StmtKind, TypeExpr, UNEQUAL, Variable,
};
use crate::error::{Fallible, advise, error};
use crate::limits::StackGauge;

/// Each label can nest the code one level deeper.
const MAX_LABELS: usize = 200;

type Labels<'a> = BTreeSet<&'a str>;

/// `body` is that of a function, or one text of a kernel.
pub fn rewrite<'a>(
    arena: &'a Bump,
    stack: StackGauge,
    body: &'a [Stmt<'a>],
) -> Fallible<&'a [Stmt<'a>]> {
    let (mut numbers, mut jumps) = (HashMap::new(), Vec::new());
    for statement in descendants(body) {
        match statement.kind {
            StmtKind::Label(name) if numbers.insert(name, numbers.len() as u64 + 1).is_some() => {
                return Err(error(format!("there is already a label `{name}`"), statement.span));
            }
            StmtKind::Label(_) if numbers.len() > MAX_LABELS => {
                return Err(advise(
                    "there are too many labels",
                    "split the function",
                    statement.span,
                ));
            }
            StmtKind::Goto(name) => jumps.push((name, statement.span)),
            _ => {}
        }
    }
    if let Some((name, span)) = jumps.iter().find(|jump| !numbers.contains_key(jump.0)) {
        return Err(error(format!("there is no label `{name}`"), *span));
    }
    let Some(span) = body.first().map(|first| first.span).filter(|_| !numbers.is_empty()) else {
        return Ok(body);
    };
    // No user can write this name. Texts that share a scope each get their own.
    let target = arena.alloc_str(&format!("the target at {span:?}"));
    let nodes = Nodes { arena, span, target };
    let mut rewriter = Rewriter { nodes, stack, numbers, routes: HashMap::new(), names: 0 };
    let mut all = vec![nodes.declare(target, &TypeExpr::Number(NumberType::Int), nodes.number(0))];
    all.extend(rewriter.list(body, &Labels::new(), false)?);
    Ok(arena.alloc_slice_copy(&all))
}

/// The statements at any depth, in the order of the text.
fn descendants<'a, 's>(list: &'s [Stmt<'a>]) -> impl Iterator<Item = &'s Stmt<'a>> {
    let mut pending = Vec::from_iter(list.iter().rev());
    std::iter::from_fn(move || {
        let next = pending.pop()?;
        match next.kind {
            StmtKind::Block(all) => pending.extend(all.iter().rev()),
            StmtKind::If { then, otherwise, .. } => {
                pending.extend(otherwise.into_iter().chain([then]))
            }
            StmtKind::Loop(repeated) => pending.push(&repeated.body),
            StmtKind::Switch(_, sections) => {
                pending.extend(sections.iter().flat_map(|it| it.body).rev())
            }
            _ => {}
        }
        Some(next)
    })
}

/// The labels that some statements define, and those that they jump to.
#[derive(Default)]
struct Jumps<'a> {
    defined: Labels<'a>,
    wanted: Labels<'a>,
}

impl<'a> Jumps<'a> {
    fn of(list: &[Stmt<'a>]) -> Self {
        let mut jumps = Self::default();
        for statement in descendants(list) {
            match statement.kind {
                StmtKind::Label(name) => _ = jumps.defined.insert(name),
                StmtKind::Goto(name) => _ = jumps.wanted.insert(name),
                _ => {}
            }
        }
        jumps
    }
}

/// The labels that one arm of an `if` defines and the other jumps to.
fn between_arms<'a>(statement: &Stmt<'a>) -> Labels<'a> {
    let StmtKind::If { then, otherwise: Some(otherwise), .. } = statement.kind else {
        return Labels::new();
    };
    let [a, b] = [then, otherwise].map(|arm| Jumps::of(&[*arm]));
    &(&a.defined & &b.wanted) | &(&b.defined & &a.wanted)
}

/// Makes the nodes that the rewrite adds.
#[derive(Clone, Copy)]
struct Nodes<'a> {
    arena: &'a Bump,
    span: Span,
    /// The name of the variable that has the number of the label that is being jumped to, or zero.
    target: &'a str,
}

impl<'a> Nodes<'a> {
    fn expr(self, kind: ExprKind<'a>) -> &'a Expr<'a> {
        self.arena.alloc(Expr { kind, span: self.span })
    }

    fn stmt(self, kind: StmtKind<'a>) -> Stmt<'a> {
        Stmt { kind, span: self.span }
    }

    fn block(self, all: &[Stmt<'a>]) -> Stmt<'a> {
        if let [only] = all {
            *only
        } else {
            self.stmt(StmtKind::Block(self.arena.alloc_slice_copy(all)))
        }
    }

    fn number(self, number: u64) -> &'a Expr<'a> {
        self.expr(ExprKind::Number(NumberType::Int, number))
    }

    fn name(self, name: &'a str) -> &'a Expr<'a> {
        self.expr(ExprKind::Name(self.arena.alloc(Path::simple(name, self.span))))
    }

    fn target_is(self, operator: &'static Operator, number: u64) -> &'a Expr<'a> {
        self.expr(ExprKind::Binary(operator, self.name(self.target), self.number(number)))
    }

    fn set_target(self, number: u64) -> Stmt<'a> {
        self.stmt(StmtKind::Expr(self.expr(ExprKind::Assign(
            None,
            self.name(self.target),
            self.number(number),
        ))))
    }

    fn when(self, condition: &'a Expr<'a>, then: Stmt<'a>) -> Stmt<'a> {
        self.stmt(StmtKind::If {
            constexpr: false,
            condition,
            then: self.arena.alloc(then),
            otherwise: None,
        })
    }

    fn declare(self, name: &'a str, ty: &'a TypeExpr<'a>, value: &'a Expr<'a>) -> Stmt<'a> {
        let (initializer, specifiers) = (Initializer::Value(value), Specifiers::default());
        self.declaration(Variable {
            name,
            span: self.span,
            ty,
            initializer,
            template: None,
            specifiers,
        })
    }

    fn declaration(self, variable: Variable<'a>) -> Stmt<'a> {
        let declaration = Declaration::Variable(self.arena.alloc(variable));
        self.stmt(StmtKind::Declare(self.arena.alloc_slice_copy(&[declaration])))
    }

    fn region(self, number: usize, body: &[Stmt<'a>], is_loop: bool) -> Stmt<'a> {
        self.stmt(StmtKind::Region(Region {
            number,
            is_loop,
            body: self.arena.alloc_slice_copy(body),
        }))
    }
}

/// The rest of a list, from the first statement that is jumped back to.
struct Tail<'a> {
    position: usize,
    /// The labels in that statement that are jumped back to.
    labels: Labels<'a>,
}

/// Where the forward jumps to one statement of a list come from.
struct Stretch {
    first: usize,
    end: usize,
    region: usize,
}

struct Rewriter<'a> {
    nodes: Nodes<'a>,
    stack: StackGauge,
    numbers: HashMap<&'a str, u64>,
    /// What a jump to each label becomes, in the statement that is being rewritten.
    routes: HashMap<&'a str, Stmt<'a>>,
    /// How many regions and hidden names there are.
    names: usize,
}

impl<'a> Rewriter<'a> {
    fn fresh(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    fn is_among(&self, labels: &Labels<'a>) -> &'a Expr<'a> {
        let nodes = self.nodes;
        let tests = labels.iter().map(|label| nodes.target_is(EQUAL, self.numbers[label]));
        tests
            .reduce(|a, b| nodes.expr(ExprKind::Binary(OR, a, b)))
            .unwrap_or_else(|| nodes.number(0))
    }

    /// Sends the jumps to the `labels` in `statement` through `jump`. Returns those that need the target.
    fn route(
        &mut self,
        labels: &Labels<'a>,
        statement: &Stmt<'a>,
        jump: StmtKind<'a>,
    ) -> Labels<'a> {
        let nodes = self.nodes;
        let is_inside =
            |label: &&str| !matches!(statement.kind, StmtKind::Label(own) if own == *label);
        for label in labels {
            let steps = [nodes.set_target(self.numbers[label]), nodes.stmt(jump)];
            self.routes.insert(label, nodes.block(&steps[usize::from(!is_inside(label))..]));
        }
        labels.iter().copied().filter(is_inside).collect()
    }

    /// Control may come to the start of `list` on its way to one of the `entered` labels. If the list is
    /// the body of a region that `repeats`, the jumps to its first statement have their routes.
    fn list(
        &mut self,
        list: &[Stmt<'a>],
        entered: &Labels<'a>,
        repeats: bool,
    ) -> Fallible<Vec<Stmt<'a>>> {
        let mut jumps = Vec::from_iter(list.iter().map(|it| Jumps::of(&[*it])));
        let (tail, outer_routes) =
            (find_tail(list, &jumps, usize::from(repeats)), self.routes.clone());
        if let Some(Tail { position, .. }) = tail {
            jumps.truncate(position);
            jumps.push(Jumps::of(&list[position..]));
        }
        let (mut stretches, mut dispatch, mut rewritten) = (Vec::new(), Vec::new(), Vec::new());
        let mut arrivals = Vec::from_iter(jumps.iter().map(|it| &it.defined & entered));
        for (end, own) in jumps.iter().enumerate().skip(1).filter(|it| !it.1.defined.is_empty()) {
            let sources = jumps[..end].iter().map(|earlier| &earlier.wanted & &own.defined);
            let first = sources.clone().position(|labels| !labels.is_empty());
            let Some(first) = (!arrivals[end].is_empty()).then_some(0).or(first) else { continue };
            let (region, wanted) = (self.fresh(), sources.flatten().collect());
            if !arrivals[end].is_empty() {
                dispatch.push(
                    self.nodes.when(
                        self.is_among(&arrivals[end]),
                        self.nodes.stmt(StmtKind::Leave(region)),
                    ),
                );
            }
            let inside = self.route(&wanted, &list[end], StmtKind::Leave(region));
            arrivals[end].extend(inside);
            stretches.push(Stretch { first, end, region });
        }
        for (position, arriving) in arrivals.iter().enumerate() {
            rewritten.push(match tail.as_ref().filter(|tail| tail.position == position) {
                Some(tail) => {
                    let region = self.fresh();
                    let inside =
                        self.route(&tail.labels, &list[position], StmtKind::Repeat(region));
                    let body = self.list(&list[position..], &(arriving | &inside), true)?;
                    Nodes { span: list[position].span, ..self.nodes }.region(region, &body, true)
                }
                None if jumps[position].defined.is_empty() && jumps[position].wanted.is_empty() => {
                    list[position]
                }
                None => self.statement(list[position], arriving)?,
            });
        }
        self.routes = outer_routes;
        self.nest(rewritten, dispatch, stretches)
    }

    /// Puts each stretch in its region. One that starts inside another starts with it, so they nest.
    fn nest(
        &mut self,
        statements: Vec<Stmt<'a>>,
        dispatch: Vec<Stmt<'a>>,
        mut stretches: Vec<Stretch>,
    ) -> Fallible<Vec<Stmt<'a>>> {
        for later in 0..stretches.len() {
            for earlier in (0..later).rev() {
                if stretches[later].first < stretches[earlier].end {
                    stretches[later].first = stretches[later].first.min(stretches[earlier].first);
                }
            }
        }
        // `starts` has the position in `output` at which each statement begins.
        let (mut output, mut starts) = (dispatch, vec![0]);
        for (position, statement) in statements.into_iter().enumerate() {
            if let Some(stretch) = stretches.iter().find(|it| it.end == position) {
                let inside = output.split_off(starts[stretch.first]);
                self.bypass(&inside, stretch.region, &mut output)?;
            }
            starts.extend((position > 0).then_some(output.len()));
            output.push(statement);
        }
        Ok(output)
    }

    /// Appends a region that jumps leave. What it declares is still in scope after it, so that moves
    /// before it: a variable under a hidden name, which its own name refers to from its place on.
    fn bypass(
        &mut self,
        statements: &[Stmt<'a>],
        region: usize,
        output: &mut Vec<Stmt<'a>>,
    ) -> Fallible<()> {
        let (nodes, mut body, mut references) = (self.nodes, Vec::new(), Vec::new());
        for statement in statements {
            let StmtKind::Declare(all) = statement.kind else {
                body.push(*statement);
                continue;
            };
            for declaration in all {
                let Declaration::Variable(variable) = *declaration else {
                    output.push(nodes.stmt(StmtKind::Declare(std::slice::from_ref(declaration))));
                    continue;
                };
                let is_hidden = |name: &str| name.ends_with(' ');
                let reference = match variable.initializer {
                    _ if is_hidden(variable.name) => {
                        output.push(nodes.declaration(*variable));
                        continue;
                    }
                    Initializer::Value(Expr { kind: ExprKind::Name(path), .. })
                        if is_hidden(path.last.name) =>
                    {
                        nodes.declaration(*variable)
                    }
                    Initializer::Value(_) | Initializer::Arguments(_)
                        if !variable.specifiers.is_static =>
                    {
                        let message = format!(
                            "a `goto` jumps over the initialisation of `{}`",
                            variable.name
                        );
                        return Err(advise(
                            message,
                            "declare it before the jump, or inside braces",
                            variable.span,
                        ));
                    }
                    _ => {
                        let name = nodes.arena.alloc_str(&format!("{} ", variable.name));
                        output.push(nodes.declaration(Variable { name, ..*variable }));
                        let ty = &TypeExpr::Reference(Reference::Lvalue, &TypeExpr::Deduced);
                        Nodes { span: variable.span, ..nodes }.declare(
                            variable.name,
                            ty,
                            nodes.name(name),
                        )
                    }
                };
                body.push(reference);
                references.push(reference);
            }
        }
        output.push(nodes.region(region, &body, false));
        output.append(&mut references);
        Ok(())
    }

    /// An arm of an `if`, or the body of a loop.
    fn branch(&mut self, statement: &Stmt<'a>, entered: &Labels<'a>) -> Fallible<&'a Stmt<'a>> {
        let list = self.list(&[*statement], entered, false)?;
        Ok(self.nodes.arena.alloc(self.nodes.block(&list)))
    }

    /// Control may come to the statement on its way to one of the `entered` labels, which are its own.
    fn statement(&mut self, statement: Stmt<'a>, entered: &Labels<'a>) -> Fallible<Stmt<'a>> {
        let nodes = Nodes { span: statement.span, ..self.nodes };
        self.stack.check(statement.span)?;
        let is_jumping = nodes.target_is(UNEQUAL, 0);
        let kind = match statement.kind {
            StmtKind::Label(_) if entered.is_empty() => StmtKind::Block(&[]),
            StmtKind::Label(_) => nodes.set_target(0).kind,
            StmtKind::Goto(name) => self.routes[name].kind,
            StmtKind::Block(all) => {
                StmtKind::Block(nodes.arena.alloc_slice_copy(&self.list(all, entered, false)?))
            }
            StmtKind::If { constexpr: true, .. } if !entered.is_empty() => {
                return Err(error("a `goto` cannot jump into an `if constexpr`", statement.span));
            }
            StmtKind::If { constexpr, mut condition, then, otherwise } => {
                let first = entered & &Jumps::of(&[*then]).defined;
                if !entered.is_empty() {
                    let own = nodes.expr(ExprKind::Binary(OR, condition, nodes.number(0)));
                    condition =
                        nodes.expr(ExprKind::Conditional(is_jumping, self.is_among(&first), own));
                }
                let otherwise =
                    otherwise.map(|arm| self.branch(arm, &(entered - &first))).transpose()?;
                StmtKind::If { constexpr, condition, then: self.branch(then, &first)?, otherwise }
            }
            StmtKind::Loop(original) => {
                let mut repeated =
                    Loop { body: *self.branch(&original.body, entered)?, ..*original };
                if !entered.is_empty() {
                    repeated.condition = repeated
                        .condition
                        .map(|own| nodes.expr(ExprKind::Binary(OR, is_jumping, own)));
                    if let Some(start) = repeated.start.take() {
                        // The start is skipped as if by a forward jump.
                        let (region, mut before) = (self.fresh(), Vec::new());
                        self.bypass(
                            &[nodes.when(is_jumping, nodes.stmt(StmtKind::Leave(region))), start],
                            region,
                            &mut before,
                        )?;
                        before.push(nodes.stmt(StmtKind::Loop(nodes.arena.alloc(repeated))));
                        return Ok(nodes.block(&before));
                    }
                }
                StmtKind::Loop(nodes.arena.alloc(repeated))
            }
            StmtKind::Switch(value, sections) => {
                let has_label = sections.iter().any(|it| !Jumps::of(it.body).defined.is_empty());
                let (value, mut sections) = if has_label {
                    self.flatten(nodes, value, sections)?
                } else {
                    (value, sections.to_vec())
                };
                for section in &mut sections {
                    section.body =
                        nodes.arena.alloc_slice_copy(&self.list(section.body, entered, false)?);
                }
                StmtKind::Switch(value, nodes.arena.alloc_slice_copy(&sections))
            }
            other => other,
        };
        Ok(nodes.stmt(kind))
    }

    /// A switch with one section, which `break` can leave. That starts with a switch of jumps to the
    /// statements of the original sections.
    fn flatten(
        &mut self,
        nodes: Nodes<'a>,
        value: &'a Expr<'a>,
        sections: &[Section<'a>],
    ) -> Fallible<(&'a Expr<'a>, Vec<Section<'a>>)> {
        let (mut entries, mut body) = (Vec::new(), vec![nodes.stmt(StmtKind::Break); 2]);
        for section in sections {
            if self.numbers.len() == MAX_LABELS {
                return Err(advise("there are too many labels", "split the function", nodes.span));
            }
            let label = nodes.arena.alloc_str(&format!("the section {}", self.fresh()));
            self.numbers.insert(label, self.numbers.len() as u64 + 1);
            entries.push(Section {
                body: nodes.arena.alloc_slice_copy(&[nodes.stmt(StmtKind::Goto(label))]),
                ..*section
            });
            body.push(nodes.stmt(StmtKind::Label(label)));
            body.extend(section.body);
        }
        body[0] = nodes.stmt(StmtKind::Switch(value, nodes.arena.alloc_slice_copy(&entries)));
        Ok((
            nodes.number(0),
            vec![Section { labels: &[None], body: nodes.arena.alloc_slice_copy(&body) }],
        ))
    }
}

/// The first statement, from `start` on, that a jump in it or after it goes back to.
fn find_tail<'a>(list: &[Stmt<'a>], jumps: &[Jumps<'a>], start: usize) -> Option<Tail<'a>> {
    (start..list.len()).filter(|position| !jumps[*position].defined.is_empty()).find_map(
        |position| {
            let later =
                jumps[position + 1..].iter().flat_map(|it| &it.wanted & &jumps[position].defined);
            let labels: Labels = later.chain(between_arms(&list[position])).collect();
            (!labels.is_empty()).then_some(Tail { position, labels })
        },
    )
}
