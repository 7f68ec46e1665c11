//! Who calls whom. Everything here takes time in proportion to the module, and no stack.

use crate::visit::{any, walk};
use crate::{Callee, Expr, FunctionId, Module, Stmt};

pub struct CallGraph {
    /// For each function, one entry for each call that it makes.
    callees: Vec<Vec<FunctionId>>,
    /// For each function, one entry for each call of it.
    callers: Vec<Vec<FunctionId>>,
}

impl CallGraph {
    pub fn new(module: &Module) -> Self {
        let none = vec![Vec::new(); module.functions.len()];
        let (mut callees, mut callers) = (none.clone(), none);
        for (caller, function) in module.functions.iter().enumerate() {
            walk(&function.body, &mut |stmt| {
                if let Stmt::Call { callee: Callee::Function(id), .. } = stmt {
                    callees[caller].push(*id);
                    callers[id.index()].push(FunctionId::new(caller));
                }
            });
        }
        Self { callees, callers }
    }

    pub fn callees(&self, id: FunctionId) -> &[FunctionId] {
        &self.callees[id.index()]
    }

    pub fn callers(&self, id: FunctionId) -> &[FunctionId] {
        &self.callers[id.index()]
    }

    /// The functions that `roots` reach, each after its callees unless they reach it in turn.
    pub fn callees_first(&self, roots: impl IntoIterator<Item = FunctionId>) -> Vec<FunctionId> {
        let (mut seen, mut order) = (vec![false; self.callees.len()], Vec::new());
        roots.into_iter().for_each(|root| search(&self.callees, root, &mut seen, &mut order));
        order
    }

    /// For each function, whether it can call itself, directly or not (Kosaraju's algorithm).
    pub fn recursive(&self) -> Vec<bool> {
        let count = self.callees.len();
        let (mut seen, mut recursive) = (vec![false; count], vec![false; count]);
        for id in self.callees_first((0..count).map(FunctionId::new)).into_iter().rev() {
            let mut cycle = Vec::new();
            search(&self.callers, id, &mut seen, &mut cycle);
            if cycle.len() > 1 || self.callees(id).contains(&id) {
                cycle.iter().for_each(|member| recursive[member.index()] = true);
            }
        }
        recursive
    }

    /// For each function, whether it or anything that it reaches has a statement that passes `test`.
    pub fn reaches(&self, module: &Module, mut test: impl FnMut(&Stmt) -> bool) -> Vec<bool> {
        let mut seen = vec![false; self.callers.len()];
        for (index, function) in module.functions.iter().enumerate() {
            if !seen[index] && any(&function.body, &mut test) {
                search(&self.callers, FunctionId::new(index), &mut seen, &mut Vec::new());
            }
        }
        seen
    }

    /// For each function of a lowered module, whether it needs a context.
    pub fn context_users(module: &Module) -> Vec<bool> {
        Self::new(module).reaches(module, |stmt| matches!(stmt, Stmt::Let(_, Expr::Context)))
    }
}

/// Appends to `order` whatever `root` leads to and has not been seen, in postorder.
fn search(
    edges: &[Vec<FunctionId>],
    root: FunctionId,
    seen: &mut [bool],
    order: &mut Vec<FunctionId>,
) {
    let mut enter = |id: FunctionId| {
        (!std::mem::replace(&mut seen[id.index()], true)).then(|| (id, edges[id.index()].iter()))
    };
    let mut path = Vec::from_iter(enter(root));
    while let Some((id, rest)) = path.last_mut() {
        match rest.next() {
            Some(next) => path.extend(enter(*next)),
            None => {
                order.push(*id);
                path.pop();
            }
        }
    }
}
