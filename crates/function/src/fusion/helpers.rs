//! Inlines the functions that return arrays and have no loops but array statements, so that their
//! statements and their caller's can be fused, and the shapes of their results are known.
//!
//! All that such a function allocates becomes a temporary of the statement that calls it.

use super::Functions;
use super::memory::Memory;
use super::sequence::flattened;
use crate::typed::{
    Block, Function, Header, Op, Operand, Stmt, Substitution, Value, Word, any, walk, walk_mut,
};
use crate::{Type, with_room};

const MAX_STATEMENTS: usize = 600;
/// They all last to the end of the caller's statement, so more would raise the peak of its memory.
const MAX_ARRAYS: usize = 4;
/// A caller with this many values takes no more.
const MAX_VALUES: usize = 50_000;

pub fn inline(function: &mut Function, functions: &Functions) {
    let mut body = std::mem::take(&mut function.body.body);
    Inliner { function, functions, results: Substitution::default() }.block(&mut body);
    function.body.body = body;
}

struct Inliner<'a> {
    function: &'a mut Function,
    functions: &'a Functions<'a>,
    /// What the calls that have been inlined gave.
    results: Substitution,
}

impl Inliner<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut statement in std::mem::take(block) {
            // The results of a branch may be those of calls inside it.
            statement.blocks_mut(|inner| with_room(|| self.block(inner)));
            self.results.apply_to(&mut statement);
            match &statement {
                Stmt::Let { value, op: Op::Call(id), operands, .. }
                    if let Some(callee) = self.functions.finished(*id)
                        && self.is_fit(callee) =>
                {
                    let result = self.copy(callee, operands, block);
                    self.results.define(*value, &result.words);
                    if self.functions.summary(*id).is_some_and(|it| it.result.has_outside()) {
                        self.function.push(block, Op::Keep, vec![result], Type::None);
                    }
                }
                _ => block.push(statement),
            }
        }
    }

    fn is_fit(&self, callee: &Function) -> bool {
        let is_array = |ty: &Type| matches!(ty, Type::Array(_));
        let is_owning = |ty: &Type| ty.has_owners() && !is_array(ty) && ty.members().is_empty();
        if !callee.result.contains(&is_array)
            || callee.result.contains(&is_owning)
            || callee.fastmath != self.function.fastmath
            || self.function.values.len() > MAX_VALUES
        {
            return false;
        }
        let top = flattened(&callee.body.body);
        let Some((Stmt::Return(result), others)) = top.split_last() else { return false };
        let (mut size, mut arrays) = (0, 0);
        walk(&callee.body.body, &mut |statement| {
            size += 1;
            if let Stmt::Let { op, value, .. } = statement {
                arrays += usize::from(op.gives_references() && callee.type_of(*value).has_owners());
            }
        });
        let is_unfit = |statement: &Stmt| match statement {
            Stmt::Declare(_, value) | Stmt::Set(_, value) => value.ty.has_owners(),
            Stmt::Nested(Header::Elements(elements), _) => !elements.role.stores(),
            Stmt::Nested(header, _) => !matches!(header, Header::Temporaries { .. }),
            _ => !matches!(statement, Stmt::Let { .. } | Stmt::If { .. } | Stmt::Raise { .. }),
        };
        let (mut owned, mut rest) = (vec![result], Vec::new());
        for statement in others {
            match statement {
                Stmt::Own { value, .. } => owned.push(value),
                _ => rest.push(std::slice::from_ref(*statement)),
            }
        }
        size <= MAX_STATEMENTS
            && arrays <= MAX_ARRAYS
            && !rest.iter().any(|statement| any(statement, is_unfit))
            // What it owns must last without that, as a temporary or an argument does.
            && !owned.iter().any(|value| value.ty.contains(&is_owning))
            && !Memory::of(callee, self.functions).all(owned).is_unknown
    }

    /// Appends the callee's statements, and gives its result.
    fn copy(&mut self, callee: &Function, arguments: &[Operand], block: &mut Block) -> Operand {
        let function = &mut *self.function;
        let (values, locals, labels) =
            (function.values.len() as u32, function.locals.len(), function.labels);
        function.values.extend_from_slice(&callee.values);
        function.locals.extend_from_slice(&callee.locals);
        function.labels += callee.labels;
        let mut passed = Substitution::default();
        for ((_, parameter), argument) in callee.parameters.iter().zip(arguments) {
            passed.define(Value(values + parameter.0), &argument.words);
        }
        let declarations = callee
            .body
            .locals
            .iter()
            .map(|it| Stmt::Declare(*it, Operand::zero(&callee.locals[it.0].1)));
        let statements = flattened(&callee.body.body).into_iter().cloned();
        let mut body = Vec::from_iter(declarations.chain(statements));
        body.retain(|statement| !matches!(statement, Stmt::Own { .. }));
        walk_mut(&mut body, &mut |statement| {
            statement.definition_mut().into_iter().for_each(|value| value.0 += values);
            statement.local_mut().into_iter().for_each(|local| local.0 += locals);
            statement.label_mut().into_iter().for_each(|label| label.0 += labels);
            statement.words_mut(|word| {
                if let Word::Of(value, at) = *word {
                    *word = passed.get(Word::Of(Value(values + value.0), at));
                }
            });
        });
        let Some(Stmt::Return(result)) = body.pop() else { unreachable!("a fit callee returns") };
        block.extend(body);
        result
    }
}
