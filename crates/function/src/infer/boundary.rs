//! What the entry function can hand to the interpreter, and the code that generators need there.

use std::rc::Rc;

use crate::StructKind;
use crate::infer::error::Result;
use crate::infer::loader::Source;
use crate::infer::variants::{Instance, Variant, Variants};
use crate::typed::{Builder, Generator, Op, Operand, Stmt};
use crate::{Container, GeneratorId, Internal, Type};

/// Whether the interpreter can be given a value of this type. Appends the generators in it.
fn has_object(ty: &Type, generators: &mut Vec<(GeneratorId, Type)>) -> bool {
    match ty {
        Type::Generator(id, _) => {
            if generators.iter().all(|known| known.0 != *id) {
                generators.push((*id, ty.clone()));
            }
            true
        }
        Type::Tuple(..) | Type::Optional(_) | Type::Container(Container::List, _) => {
            ty.inner().iter().all(|inner| has_object(inner, generators))
        }
        _ => !ty.is_internal(),
    }
}

/// Why a result cannot reach the interpreter, in words that follow the function's name.
pub struct Obstacle {
    pub problem: String,
    pub help: &'static str,
}

/// What the interpreter must know beside the entry function.
pub struct Boundary {
    /// The generators that it can get from the result, or from the items of those.
    pub escaping: Vec<(Type, Generator)>,
    /// Whether the entry or one of those may free memory of a container among the arguments.
    pub frees_in_containers: bool,
    /// The same for the fields of shared structs alone.
    pub frees_in_structs: bool,
}

/// Something in a value of this type that Python refers to, with the type of a reflected struct in
/// it. That struct would outlive the call, and later assignments would miss its object.
fn outliving_copy(ty: &Type) -> Option<(&Type, &Type)> {
    let outlives = |ty: &&Type| match ty {
        Type::Container(container, _) => *container != Container::List,
        Type::Struct(inner) => inner.kind == StructKind::Shared,
        _ => matches!(ty, Type::Generator(..)),
    };
    let mut holders = [ty].into_iter().chain(ty.reachable()).filter(outlives);
    holders.find_map(|it| Some((it, it.reachable().into_iter().find(|ty| ty.is_reflected())?)))
}

impl Boundary {
    pub fn of(
        variants: &mut Variants,
        arguments: &[Type],
        entry: &Instance,
    ) -> Result<std::result::Result<Self, Obstacle>> {
        let (mut found, mut escaping, mut given) = (Vec::new(), Vec::new(), entry.result.clone());
        let mut frees_in_containers = entry.effects.frees_in(arguments);
        let mut frees_in_structs = entry.effects.frees_in_structs(arguments);
        if let Some((holder, held)) = arguments.iter().chain([&given]).find_map(outliving_copy) {
            let problem =
                format!("takes or returns {holder}, which cannot keep a {held} after the call");
            return Ok(Err(Obstacle {
                problem,
                help: "use a list, or decorate the class with jitclass",
            }));
        }
        loop {
            if given.is_open() {
                let problem = format!("returns a {given}, and nothing says what it holds");
                return Ok(Err(Obstacle { problem, help: Type::HINT }));
            } else if !has_object(&given, &mut found) {
                let problem = format!("cannot return {given} to Python");
                return Ok(Err(Obstacle { problem, help: "return an array or a list" }));
            }
            let Some((id, ty)) = found.get(escaping.len()).cloned() else {
                return Ok(Ok(Self { escaping, frees_in_containers, frees_in_structs }));
            };
            let id = variants.generators.in_frame(id);
            let (source, variant) = variants.generators.get(id).clone();
            let Instance { id: function, result, effects } = variants.entry(&source, &variant)?;
            // Such an argument is a copy, which is written back only when the call returns.
            let is_changed_copy = |inner: &Type| {
                matches!(inner, Type::Container(Container::List | Container::Set, _))
                    && arguments.iter().any(|argument| argument.contains(&|it| it == inner))
                    && (effects.resizes_arguments
                        || effects.resized.contains(inner)
                        || effects.assigned_lists.contains(inner))
            };
            if ty.contains(&is_changed_copy) {
                let problem =
                    "gives Python a generator that may change a list or a set of Python's";
                return Ok(Err(Obstacle { problem: problem.into(), help: "pass a typed.List" }));
            }
            frees_in_containers |= effects.frees_in(arguments);
            frees_in_structs |= effects.frees_in_structs(arguments);
            escaping.push((ty, variants.generators.typed(id, function)));
            given = result;
        }
    }
}

/// The entry for a generator function, which only makes the frame.
pub fn starter(variants: &mut Variants, source: &Rc<Source>, variant: Variant) -> Result<Instance> {
    let id = variants.generators.intern(source, variant);
    let variant = variants.generators.get(id).1.clone();
    let function = variants.entry(source, &variant)?.id;
    let (tree, mut builder) = (&source.scope.tree, Builder::default());
    let parameters = tree.parameters.iter().zip(&variant.arguments);
    let arguments =
        Vec::from_iter(parameters.map(|(it, ty)| builder.parameter((*it.name).into(), ty)));
    let unstarted = Operand::internal(Internal::Unstarted(id), &arguments);
    let result = unstarted.computed_type();
    let frame = builder.op(
        Op::Start(variants.generators.typed(id, function)),
        vec![unstarted],
        result.clone(),
        None,
    );
    builder.push(Stmt::Return(frame));
    let entry = builder.finish(tree.name.clone(), result.clone(), Vec::new(), false);
    Ok(Instance { id: variants.add_function(entry), result, effects: Default::default() })
}
