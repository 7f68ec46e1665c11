//! Makes the fields of structs as cheap to read as variables are.
//!
//! Inference gives each read a reference of its own, since the field may be assigned while the value
//! is in use. Only [`Op::WriteField`] assigns one, and a function's callees are known, so this pass
//! can tell where that cannot happen. There it does three things.
//!
//! - A read borrows its owners if the rest of its statement leaves the field alone.
//! - A variable counts no references if all its values come from parameters, through fields and
//!   lists that the function leaves alone. So `node = node.next` is one load.
//! - A read moves out of a loop that leaves the field alone. The loop's stores to arrays cannot then
//!   be mistaken for stores to the field, which lets it run in lanes.
//!
//! ```text
//! for i in range(n):                        v1 = ReadField(self, data), unless self is null
//!     v1 = ReadField(self, data)     =>     for i in range(n):
//!     v1[i] = 0                                 v1[i] = 0
//!     release v1
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use crate::typed::{
    Access, Block, Function, Header, Op, Operand, Program, Stmt, Value, Word, walk,
};
use crate::{Type, with_room};

/// The fields that some code may assign, in any struct of their type.
#[derive(Clone, Default, PartialEq)]
struct Assigned {
    fields: FxHashSet<(Type, usize)>,
    /// The types of the containers and cells in which it may replace an owner.
    stores: FxHashSet<Type>,
    /// Whether it runs code that may assign any.
    is_unknown: bool,
    /// Whether it lets its consumer run, which may too.
    yields: bool,
}

impl Assigned {
    /// `functions` has what each function of the program may assign.
    fn by(statements: &[Stmt], functions: &[Self]) -> Self {
        let mut found = Self::default();
        let mut note = |statement: &Stmt| match statement {
            Stmt::Let { op: Op::WriteField(field), operands, .. } => {
                found.fields.insert((operands[0].ty.clone(), *field));
            }
            Stmt::Let { op: Op::SetField(_), operands, .. } => {
                found.stores.insert(operands[0].ty.clone());
            }
            Stmt::Let { op: Op::SetItem, operands, .. } if operands[0].ty.has_owners() => {
                found.stores.insert(operands[1].ty.clone());
            }
            _ if let Some(callee) = statement.callee() => {
                found.fields.extend(functions[callee.0].fields.iter().cloned());
                found.stores.extend(functions[callee.0].stores.iter().cloned());
                found.is_unknown |= functions[callee.0].is_unknown;
            }
            Stmt::Yield(_) => found.yields = true,
            Stmt::Let { op, .. } => found.is_unknown |= op.runs_unknown_code(),
            _ => {}
        };
        for statement in statements {
            note(statement);
            statement.blocks(|block| walk(block, &mut note));
        }
        found
    }

    fn changes(&self, store: &Operand) -> bool {
        self.is_unknown || self.yields || self.stores.contains(&store.ty)
    }

    fn includes(&self, whole: &Operand, field: usize) -> bool {
        self.is_unknown || self.yields || self.fields.contains(&(whole.ty.clone(), field))
    }
}

pub fn run(program: &mut Program) {
    let reached = program.reached();
    let mut readers = reached.clone();
    readers.retain(|id| reads_fields(&program.functions[id.0]));
    let mut assigned = vec![Assigned::default(); program.functions.len()];
    let mut has_changed = !readers.is_empty();
    while std::mem::take(&mut has_changed) {
        for id in reached.iter().rev() {
            let found = Assigned::by(&program.functions[id.0].body.body, &assigned);
            has_changed |= found != assigned[id.0];
            assigned[id.0] = found;
        }
    }
    for id in readers {
        let function = &mut program.functions[id.0];
        Lasting::of(function, &assigned[id.0]).stop_counting(&mut function.body.body);
        borrow(&mut function.body.body, &assigned[id.0], &assigned);
        let visible = function.parameters.iter().map(|(_, value)| *value).collect();
        let Function { values, body, .. } = function;
        Hoister { functions: &assigned, types: values, visible, originals: FxHashMap::default() }
            .block(&mut body.body);
    }
}

fn reads_fields(function: &Function) -> bool {
    let mut found = false;
    walk(&function.body.body, &mut |statement| {
        found |= matches!(statement, Stmt::Let { op: Op::ReadField(..), .. })
    });
    found
}

/// `scope` is what may be assigned before the temporaries of `block` are released.
fn borrow(block: &mut Block, scope: &Assigned, functions: &[Assigned]) {
    for statement in block {
        match statement {
            Stmt::Let { op: Op::ReadField(field, access), operands, .. }
                if !scope.includes(&operands[0], *field) =>
            {
                *access = Access::Borrowed
            }
            Stmt::Nested(Header::Temporaries { .. }, body) => {
                let scope = Assigned::by(body, functions);
                with_room(|| borrow(body, &scope, functions));
            }
            _ => statement.blocks_mut(|inner| with_room(|| borrow(inner, scope, functions))),
        }
    }
}

/// The values and locals whose owners the caller keeps alive for the whole call.
struct Lasting {
    values: Vec<bool>,
    locals: Vec<bool>,
}

impl Lasting {
    /// Starts from the assumption that all locals are, and withdraws it where it fails.
    fn of(function: &Function, assigned: &Assigned) -> Self {
        let (values, locals) = (function.values.len(), function.locals.len());
        let mut this = Self { values: vec![false; values], locals: vec![true; locals] };
        function.parameters.iter().for_each(|(_, value)| this.values[value.0 as usize] = true);
        loop {
            let before = this.locals.clone();
            walk(&function.body.body, &mut |statement| this.note(statement, assigned));
            if this.locals == before {
                return this;
            }
        }
    }

    fn note(&mut self, statement: &Stmt, assigned: &Assigned) {
        match statement {
            Stmt::Let { value, op, operands, .. } => {
                self.values[value.0 as usize] = match op {
                    Op::ReadField(field, _) => {
                        self.has(&operands[0]) && !assigned.includes(&operands[0], *field)
                    }
                    Op::Field(_) | Op::Item => {
                        self.has(&operands[0]) && !assigned.changes(&operands[0])
                    }
                    Op::Get(local) => self.locals[local.0],
                    Op::Subscript | Op::Strided => self.has(&operands[0]),
                    _ => false,
                }
            }
            Stmt::Declare(local, value) | Stmt::Set(local, value) => {
                self.locals[local.0] &= self.has(value)
            }
            _ => {}
        }
    }

    fn has(&self, operand: &Operand) -> bool {
        operand.words.iter().zip(operand.ty.parts()).all(|(word, part)| match word {
            Word::Of(value, _) if part.is_owner => self.values[value.0 as usize],
            _ => true,
        })
    }

    fn stop_counting(&self, body: &mut Block) {
        fn remove(block: &mut Block, is_needless: &impl Fn(&Stmt) -> bool) {
            block.retain(|statement| !is_needless(statement));
            for statement in block {
                statement.blocks_mut(|inner| with_room(|| remove(inner, is_needless)));
            }
        }
        let mut owning = FxHashSet::default();
        walk(body, &mut |statement| match statement {
            Stmt::Own { variable, value, .. } if !self.has(value) => _ = owning.insert(*variable),
            _ => {}
        });
        remove(body, &|statement| match statement {
            Stmt::Own { variable, .. } => !owning.contains(variable),
            Stmt::Let { op: Op::Keep, operands, .. } => self.has(&operands[0]),
            _ => false,
        });
    }
}

/// Moves reads out of loops, outermost first.
struct Hoister<'a> {
    functions: &'a [Assigned],
    types: &'a [Type],
    /// The values that have been defined so far.
    visible: FxHashSet<Value>,
    /// For each read that repeats an earlier one, the value of that.
    originals: FxHashMap<Value, Value>,
}

/// What will stand just before a loop.
#[derive(Default)]
struct Preheader {
    statements: Block,
    /// By the struct's word and the field.
    reads: FxHashMap<(Word, usize), Value>,
}

impl Hoister<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut statement in std::mem::take(block) {
            if let Stmt::Nested(Header::Loop(..) | Header::For { .. } | Header::Elements(_), body) =
                &mut statement
            {
                let (assigned, mut preheader) =
                    (Assigned::by(body, self.functions), Preheader::default());
                self.extract(body, &assigned, &mut preheader);
                block.extend(preheader.statements);
            }
            statement.blocks_mut(|inner| with_room(|| self.block(inner)));
            if let Stmt::Let { value, .. } | Stmt::If { value, .. } = statement {
                self.visible.insert(value);
            }
            block.push(statement);
        }
    }

    fn extract(&mut self, block: &mut Block, assigned: &Assigned, preheader: &mut Preheader) {
        for mut statement in std::mem::take(block) {
            if let Stmt::Let { value, op, operands, .. } = &mut statement
                && let Op::ReadField(field, _) = *op
                && let Word::Of(whole, word) = operands[0].words[0]
                && self.visible.contains(&whole)
                && !assigned.includes(&operands[0], field)
            {
                let whole = Word::Of(*self.originals.get(&whole).unwrap_or(&whole), word);
                let original = *preheader.reads.entry((whole, field)).or_insert(*value);
                if original == *value {
                    *op = Op::ReadField(field, Access::Speculative);
                } else {
                    self.originals.insert(*value, original);
                    (*op, *operands) = (Op::Pick, vec![Operand::from(0), self.operand(original)]);
                }
                self.visible.insert(*value);
                preheader.statements.push(statement);
                continue;
            }
            statement.blocks_mut(|inner| with_room(|| self.extract(inner, assigned, preheader)));
            block.push(statement);
        }
    }

    fn operand(&self, value: Value) -> Operand {
        let ty = self.types[value.0 as usize].clone();
        let words = (0..ty.word_count() as u32).map(|word| Word::Of(value, word)).collect();
        Operand::new(ty, words)
    }
}
