//! Traversal of the typed tree, by shared and by mutable reference.

use super::{Body, Call, Callee, Op};
use super::{
    Clause, Expr, Handlers, Kind, Loop, Parallel, Schedule, Source, Stmt, StmtKind, Try, With,
};

/// A child of a node: an expression, or a block of statements.
pub enum Node<E, B> {
    Expr(E),
    Block(B),
}

macro_rules! traversals {
    ($children:ident, $($mut:tt)?) => {
        impl Expr {
            /// Calls `visit` on each child, in the order of evaluation.
            pub fn $children(&$($mut)? self, visit: &mut impl FnMut(Node<&$($mut)? Expr, &$($mut)? Vec<Stmt>>)) {
                let operands: &$($mut)? [Expr] = match &$($mut)? self.kind {
                    Kind::Apply(_, all) | Kind::Sequence(all) | Kind::Display(all) => all,
                    Kind::Conditional(all) => &$($mut)? **all,
                    Kind::ShortCircuit(_, all) => &$($mut)? **all,
                    Kind::Let(_, only) | Kind::Scoped(only) => return visit(Node::Expr(only)),
                    Kind::Block(body) | Kind::Search { body, .. } => return visit(Node::Block(body)),
                    Kind::Functions(it) => return (&$($mut)? it.receiver).into_iter().map(Node::Expr).for_each(visit),
                    Kind::Temporary(_) | Kind::Literal(_) => return,
                };
                operands.into_iter().map(Node::Expr).for_each(visit);
            }
        }

        impl Stmt {
            pub fn $children(&$($mut)? self, visit: &mut impl FnMut(Node<&$($mut)? Expr, &$($mut)? Vec<Stmt>>)) {
                use Node::{Block as B, Expr as E};
                let mut each = |nodes: &mut dyn Iterator<Item = Node<&$($mut)? Expr, &$($mut)? Vec<Stmt>>>| nodes.for_each(&mut *visit);
                macro_rules! all { ($nodes:expr) => { each(&mut $nodes.into_iter()) }; }
                match &$($mut)? self.kind {
                    StmtKind::Evaluate(only) | StmtKind::Return(Some(only)) | StmtKind::Found(only) => all!([E(only)]),
                    StmtKind::If { test, then, otherwise } => all!([E(test), B(then), B(otherwise)]),
                    StmtKind::Pinned { value: first, body, .. } | StmtKind::Assert { test: first, failure: body } => all!([E(first), B(body)]),
                    StmtKind::Rare(body) | StmtKind::Gil { body, .. } | StmtKind::Alone(body) => all!([B(body)]),
                    StmtKind::Finally { body, last } => all!([B(body), B(last)]),
                    StmtKind::Cases(cases) => all!(cases.into_iter().flat_map(|(test, body)| [E(test), B(body)])),
                    StmtKind::Team { threads, phases } => all!(threads.into_iter().map(E).chain(phases.into_iter().map(|(_, body)| B(body)))),
                    StmtKind::With(it) => {
                        let With { enter, body, .. } = &$($mut)? **it;
                        all!(enter.into_iter().map(E).chain([B(body)]));
                    }
                    StmtKind::Loop(it) => {
                        let Loop { source, body, orelse, .. } = &$($mut)? **it;
                        match source {
                            Source::While { test, step } => all!([test].into_iter().chain(step).map(E)),
                            Source::Iterator(only) | Source::Bytes(only) | Source::Growing(only) => all!([E(only)]),
                            Source::Range { bounds, schedule, .. } => {
                                all!((&$($mut)? **bounds).into_iter().map(E));
                                match schedule {
                                    Schedule::Serial => {}
                                    Schedule::Shared { chunk } => all!(chunk.into_iter().map(E)),
                                    Schedule::Parallel(it) => {
                                        let Parallel { threads, chunk, epilogue, .. } = &$($mut)? **it;
                                        all!(threads.into_iter().chain(chunk).map(E).chain([B(epilogue)]));
                                    }
                                }
                            }
                        }
                        all!([B(body), B(orelse)]);
                    }
                    StmtKind::Try(it) => {
                        let Try { body, handlers, orelse, .. } = &$($mut)? **it;
                        let (start, clauses, end) = match handlers {
                            Handlers::Except(clauses) => (None, clauses, None),
                            Handlers::Star { start, clauses, failed, outcome } => (Some(start), clauses, Some([failed, outcome])),
                        };
                        all!([B(body)].into_iter().chain(start.map(E)));
                        for Clause { test, binding, body, .. } in clauses {
                            all!([test].into_iter().chain(binding).map(E).chain([B(body)]));
                        }
                        all!(end.into_iter().flatten().map(E).chain([B(orelse)]));
                    }
                    StmtKind::Return(None) | StmtKind::Jump(_) | StmtKind::Fail(..) => {}
                }
            }
        }
    };
}

traversals!(children,);
traversals!(children_mut, mut);

impl Expr {
    /// Whether `holds` is true of this expression, or of one at any depth below it.
    pub fn any(&self, holds: &impl Fn(&Expr) -> bool) -> bool {
        let mut found = false;
        search(Node::Expr(self), holds, &mut found);
        found
    }
}

impl Body {
    pub fn calls_setjmp(&self) -> bool {
        let is_call = |it: &Expr| {
            matches!(it.kind, Kind::Apply(Op::Call(Call { callee: Callee::Setjmp, .. }), _))
        };
        let mut found = false;
        search(Node::Block(&self.statements), &is_call, &mut found);
        found
    }
}

fn search(node: Node<&Expr, &Vec<Stmt>>, holds: &impl Fn(&Expr) -> bool, found: &mut bool) {
    match node {
        _ if *found => {}
        Node::Expr(it) if holds(it) => *found = true,
        Node::Expr(it) => it.children(&mut |child| search(child, holds, found)),
        Node::Block(block) => {
            block.iter().for_each(|it| it.children(&mut |child| search(child, holds, found)))
        }
    }
}
