//! Traversal of the tree, by shared and by mutable reference.
//!
//! A function's body is a scope of its own, so it is no child of its `def`, lambda or `class`.
//! Its decorators, defaults and bases are. Annotations and types are never visited.

use std::sync::Arc;

use super::ast::*;

/// Runs `visit` on all that `traverse` offers, until one fails.
pub fn try_each<T, E>(
    traverse: impl FnOnce(&mut dyn FnMut(&mut T)),
    mut visit: impl FnMut(&mut T) -> Result<(), E>,
) -> Result<(), E> {
    let mut result = Ok(());
    traverse(&mut |item| {
        if result.is_ok() {
            result = visit(item);
        }
    });
    result
}

/// Writes each traversal once for both kinds of reference.
macro_rules! traversals {
    ($children:ident, $expressions:ident, $blocks:ident, $open:path, $($life:lifetime)?, $($mut:tt)?) => {
        impl Expr {
            /// Calls `visit` on each direct subexpression, in the order of evaluation.
            pub fn $children<$($life)?>(
                &$($life)? $($mut)? self,
                mut visit: impl FnMut(&$($life)? $($mut)? Expr),
            ) {
                use ExprKind::*;
                match &$($mut)? self.kind {
                    Name(_) | Constant(_) | Null | CInteger { .. } | CCharacter(_) | Type(_) => {}
                    Yield(None) | New(_) => {}
                    UnaryOp { operand: only, .. }
                    | Await(only)
                    | Yield(Some(only))
                    | YieldFrom(only)
                    | Attribute { value: only, .. }
                    | Starred(only)
                    | Cast { operand: only, .. }
                    | AddressOf(only)
                    | SizeOf(only) => visit(only),
                    NamedExpr { value: first, target: second }
                    | BinOp { left: first, right: second, .. }
                    | Subscript { value: first, slice: second } => {
                        visit(first);
                        visit(second);
                    }
                    BoolOp { values: all, .. }
                    | Set(all)
                    | List(all)
                    | Tuple(all)
                    | JoinedStr(all)
                    | TemplateStr(all) => all.into_iter().for_each(visit),
                    Lambda(function) => {
                        for parameter in &$($mut)? $open(function).parameters {
                            (&$($mut)? parameter.default).into_iter().for_each(&mut visit);
                        }
                    }
                    IfExp { test, body, orelse } => {
                        visit(test);
                        visit(body);
                        visit(orelse);
                    }
                    Dict(items) => {
                        for (key, value) in items {
                            key.into_iter().chain([value]).for_each(&mut visit);
                        }
                    }
                    ListComp { elt, generators }
                    | SetComp { elt, generators }
                    | GeneratorExp { elt, generators } => {
                        for Comprehension { iter, target, ifs, .. } in generators {
                            [iter, target].into_iter().chain(ifs).for_each(&mut visit);
                        }
                        visit(elt);
                    }
                    DictComp { key, value, generators } => {
                        for Comprehension { iter, target, ifs, .. } in generators {
                            [iter, target].into_iter().chain(ifs).for_each(&mut visit);
                        }
                        visit(key);
                        visit(value);
                    }
                    Compare { left, comparators, .. } => {
                        visit(left);
                        comparators.into_iter().for_each(visit);
                    }
                    Call { func, args, keywords } => {
                        visit(func);
                        args.into_iter().for_each(&mut visit);
                        keywords.into_iter().for_each(|Keyword { value, .. }| visit(value));
                    }
                    FormattedValue { value, format_spec, .. } => {
                        [value].into_iter().chain(format_spec).for_each(|part| visit(part));
                    }
                    Slice { lower, upper, step } => {
                        lower.into_iter().chain(upper).chain(step).for_each(|part| visit(part));
                    }
                }
            }
        }

        impl Stmt {
            /// Calls `visit` on each expression outside this statement's blocks, targets included.
            pub fn $expressions<$($life)?>(
                &$($life)? $($mut)? self,
                mut visit: impl FnMut(&$($life)? $($mut)? Expr),
            ) {
                use StmtKind::*;
                match &$($mut)? self.kind {
                    FunctionDef(function) => {
                        let self::FunctionDef { decorator_list, parameters, .. } = $open(function);
                        let defaults =
                            parameters.into_iter().flat_map(|Parameter { default, .. }| default);
                        decorator_list.into_iter().chain(defaults).for_each(visit);
                    }
                    ClassDef(class) => {
                        let self::ClassDef { decorator_list, bases, keywords, .. } = $open(class);
                        let keywords = keywords.into_iter().map(|Keyword { value, .. }| value);
                        decorator_list.into_iter().chain(bases).chain(keywords).for_each(visit);
                    }
                    Return(value) | Gil { condition: value, .. } => {
                        value.into_iter().for_each(visit);
                    }
                    Delete(targets) => targets.into_iter().for_each(visit),
                    Assign { targets, value } => [value].into_iter().chain(targets).for_each(visit),
                    AugAssign { target: first, value: second, .. }
                    | For { iter: first, target: second, .. } => {
                        visit(first);
                        visit(second);
                    }
                    AnnAssign { target, value, .. } => {
                        value.into_iter().chain([target]).for_each(visit);
                    }
                    TypeAlias { value: only, .. }
                    | While { test: only, .. }
                    | If { test: only, .. }
                    | Expr(only)
                    | CompileTimeDef { value: only, .. }
                    | CompileTimeIf { test: only, .. } => visit(only),
                    With { items, .. } => {
                        for WithItem { context_expr, optional_vars } in items {
                            [context_expr].into_iter().chain(optional_vars).for_each(&mut visit);
                        }
                    }
                    Match { subject, cases } => {
                        visit(subject);
                        for MatchCase { pattern, guard, .. } in cases {
                            let mut pending = vec![pattern];
                            while let Some(Pattern { kind, .. }) = pending.pop() {
                                match kind {
                                    PatternKind::Value(value) => visit(value),
                                    PatternKind::Singleton(_) | PatternKind::Star(_) => {}
                                    PatternKind::Sequence(all) | PatternKind::Or(all) => {
                                        pending.extend(all);
                                    }
                                    PatternKind::Mapping { keys, patterns, .. } => {
                                        keys.into_iter().for_each(&mut visit);
                                        pending.extend(patterns);
                                    }
                                    PatternKind::Class { cls, patterns, keywords } => {
                                        visit(cls);
                                        pending.extend(patterns);
                                        pending.extend(keywords.into_iter().map(|(_, one)| one));
                                    }
                                    PatternKind::As { pattern, .. } => {
                                        pending.extend(pattern.into_iter().map(|one| &$($mut)? **one));
                                    }
                                }
                            }
                            guard.into_iter().for_each(&mut visit);
                        }
                    }
                    Raise { exc, cause } => exc.into_iter().chain(cause).for_each(visit),
                    Try { handlers, .. } => {
                        let classes = handlers.into_iter().flat_map(|ExceptHandler { class, .. }| class);
                        classes.for_each(visit);
                    }
                    Assert { test, msg } => [test].into_iter().chain(msg).for_each(visit),
                    CVariables(all) => {
                        all.into_iter().flat_map(|CVariable { value, .. }| value).for_each(visit);
                    }
                    CEnum(self::CEnum { items, .. }) => {
                        items.into_iter().flat_map(|CEnumItem { value, .. }| value).for_each(visit);
                    }
                    ForFrom(header) => {
                        let self::ForFrom { start, stop, step, target, .. } = &$($mut)? **header;
                        [start, stop].into_iter().chain(step).chain([target]).for_each(visit);
                    }
                    Import(_) | ImportFrom { .. } | CImport(_) | CImportFrom { .. } | Include(_) => {}
                    Global(_) | Nonlocal(_) | Pass | Break | Continue | CppClass(_) => {}
                    CTypedef { .. } | CFused { .. } | CStruct(_) | CExtern { .. } => {}
                    Property { .. } => {}
                }
            }

            /// Calls `visit` on each block that runs in this statement's own scope.
            pub fn $blocks<$($life)?>(
                &$($life)? $($mut)? self,
                mut visit: impl FnMut(&$($life)? $($mut)? Vec<Stmt>),
            ) {
                use StmtKind::*;
                match &$($mut)? self.kind {
                    For { body, orelse, .. }
                    | While { body, orelse, .. }
                    | If { body, orelse, .. }
                    | CompileTimeIf { body, orelse, .. } => {
                        visit(body);
                        visit(orelse);
                    }
                    ForFrom(header) => {
                        visit(&$($mut)? header.body);
                        visit(&$($mut)? header.orelse);
                    }
                    With { body, .. } | Gil { body, .. } | CExtern { body, .. } => visit(body),
                    Property { body, .. } => visit(body),
                    Match { cases, .. } => {
                        cases.into_iter().for_each(|MatchCase { body, .. }| visit(body));
                    }
                    Try { body, handlers, orelse, finalbody, .. } => {
                        visit(body);
                        handlers.into_iter().for_each(|ExceptHandler { body, .. }| visit(body));
                        visit(orelse);
                        visit(finalbody);
                    }
                    _ => {}
                }
            }
        }
    };
}

traversals!(children, expressions, blocks, Arc::as_ref, 'tree,);
traversals!(children_mut, expressions_mut, blocks_mut, Arc::make_mut,, mut);

impl Expr {
    /// Calls `visit` on this expression and all below it, parents first.
    pub fn walk<'tree>(&'tree self, visit: &mut impl FnMut(&'tree Expr)) {
        visit(self);
        self.children(|child| child.walk(visit));
    }
}

/// Calls `visit` on each statement of `body` and of the blocks in its scope, parents first.
pub fn walk_statements<'tree>(body: &'tree [Stmt], visit: &mut impl FnMut(&'tree Stmt)) {
    for statement in body {
        visit(statement);
        statement.blocks(|block| walk_statements(block, visit));
    }
}

/// Calls `visit` on each expression, at any depth, that `body`'s own scope evaluates.
pub fn walk_expressions<'tree>(body: &'tree [Stmt], visit: &mut impl FnMut(&'tree Expr)) {
    walk_statements(body, &mut |statement| statement.expressions(|root| root.walk(visit)));
}
