//! The operations of the typed tree.

use std::rc::Rc;
use std::sync::Arc;

use hotloop_ir::{AtomicOp, Effect, ErrorKind, Routine};

use super::Generator;
use super::{FunctionId, Local, Pure};
use crate::{Foreign, ForeignKind, Layout};

/// Each comment starts with the operands. An operation takes its result's type from its [`Value`],
/// and converts nothing unless it says so. In a message, `{0}` and `{1}` stand for integers.
///
/// [`Value`]: super::Value
#[derive(Clone, Debug)]
pub enum Op {
    Pure(Pure),
    Get(Local),
    /// `condition, integers...`: raises if the condition holds.
    Check(ErrorKind, Rc<str>),
    /// `index, length`: the index, counted from the end if it `wraps` and is negative. With a
    /// message, it raises `IndexError` if that is out of range.
    Position {
        wraps: bool,
        message: Option<Rc<str>>,
    },
    /// `position, items...`: one of some items of one type.
    Pick,
    /// `value`: keeps it alive to the end of the statement, whatever is assigned meanwhile.
    Keep,
    /// Says that its block seldom runs.
    Rare,

    /// `shape`: a new array, whose elements have no values yet.
    Allocate,
    /// `shape`, or `shape, most`: the same in memory that lasts to the end of the block. The shape is
    /// constant, or has no more elements than the constant `most`.
    OnStack,
    /// `shape`: an array without memory, of which only the extents and the strides are used.
    Unallocated,
    /// `array, start, count`, and perhaps `most`: a view of that many elements of a dense array, from that
    /// position in C order on. It is only read, within its statement, so it may become a copy.
    Piece,
    /// `array, mask, vector`: says that the call before it has given `array[mask]`.
    Picked,
    /// `array, mask, vector`: says that the call before it has done `array[mask] = vector`.
    Placed,
    /// `array, indices...`: a view. An index is a position that is in range, a slice whose step is
    /// not zero, or `None` for a new axis. The axes after the last index stay whole.
    Subscript,
    /// `base, offset, shape, strides`: any view of the memory of an array or a record, in bytes.
    Strided,
    /// `array, shape`: a view that repeats the array to fill a shape, as broadcasting does.
    Stretch,
    /// `extent, extent`: the extent that both broadcast to. It raises if there is none.
    Broadcast,
    /// `extent, wanted`: raises unless the first broadcasts to the second.
    CheckStretch(&'static str),
    /// `view`: the number in a view with no dimensions.
    Load,
    /// `view, element`: stores a number or a record in a view with no dimensions.
    Store,
    /// `array`: whether it turns out to have no gaps in this order.
    IsDense(Layout),
    /// `target, source`: whether writing the first in order could change what is read of the
    /// second.
    MayOverlap,
    /// `array`: the address of its first element, as `uint64`.
    Address,
    /// `address`: a view with no dimensions and no owner, of memory that may be anyone's.
    AtAddress,
    /// `view, numbers...`: changes the first element indivisibly, and gives what it was.
    Atomic(AtomicOp),
    /// `view`: says that the first element will soon be read.
    Prefetch,
    /// `array`: the addresses at which its heap block starts and ends.
    Allocation,
    /// This thread's array of words, for the state of random numbers.
    ThreadState,

    /// An empty container.
    NewContainer,
    /// `container`: one of [`Type::fields`](crate::Type::fields).
    Field(&'static str),
    /// `container, value`.
    SetField(&'static str),
    /// A mutable struct whose words are all zero.
    NewStruct,
    /// `struct`: what it stores for the field at this position.
    ReadField(usize, Access),
    /// `struct, value`.
    WriteField(usize),
    /// `struct`: the address of its block, as `int64`.
    Identity,
    /// `count`: cells whose words are all zero.
    NewCells,
    /// `cells, position`, or `cells` alone if there is only one.
    Item,
    /// `value, cells, position`, or the first two alone for a cell that belongs to no container.
    SetItem,

    /// `arguments...`, and then the variables that a closure has captured.
    Call(FunctionId),
    /// `function, arguments...`: calls a function of a declared signature.
    CallValue,
    /// `unstarted`: a frame for a generator, which keeps its arguments alive.
    Start(Generator),
    /// `frame`: runs a generator to its next yield. Gives the item as an optional.
    Resume(Generator),
    /// `arguments...`: calls the interpreter, by a record that the host has made for this function.
    CallPython {
        function: Rc<str>,
        record: usize,
        /// Whether it is an `objmode` block, which may keep or change the arrays that it is given.
        is_block: bool,
    },
    /// `numbers...`: calls a function of ctypes.
    CallForeign(Arc<Foreign>),
    /// `arguments...`: calls a Fortran routine that touches only their memory, with the address of each.
    CallFortran(usize),
    /// `vector, length`: sorts so many elements with the function of NumPy's at this address.
    Sort(usize),
    /// `arguments...`: calls a routine of the runtime. It gets a text by reference, and an array as
    /// the address of its first element. If it has one more parameter, it writes the result through
    /// its first, and what it returns says whether there was room for that.
    CallRoutine(Routine),

    /// `iterations, bytes`: how many [`Blocks`](hotloop_lower::prange::Blocks) a loop is cut into.
    BlockCount,
    /// `iterations, bytes, block`: the range of one block's iterations.
    BlockRange,
}

/// How the field of a struct is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The value comes with references of its own, so the field may be assigned meanwhile.
    Counted,
    /// The value borrows those of the struct.
    Borrowed,
    /// The same, ahead of the check that the struct is there. If it is not, the words are zero.
    Speculative,
}

impl Op {
    /// Whether it lets code run that the program does not have, and which may assign any field.
    pub fn runs_unknown_code(&self) -> bool {
        match self {
            Self::CallForeign(function) => function.kind != ForeignKind::Generator,
            _ => matches!(self, Self::CallValue | Self::CallPython { .. }),
        }
    }

    /// Whether it can raise an exception of its own, and so needs a span.
    pub fn can_fail(&self) -> bool {
        use Op::*;
        match self {
            CallValue | Check(..) | Broadcast | CheckStretch(_) | CallPython { .. } => true,
            Allocate | NewContainer | NewCells | NewStruct => true,
            Position { message, .. } => message.is_some(),
            CallRoutine(routine) => routine.has(Effect::Allocates),
            CallForeign(function) => function.kind == ForeignKind::Python,
            _ => false,
        }
    }

    /// Whether its result comes with a reference to each of its owners.
    pub fn gives_references(&self) -> bool {
        use Op::*;
        matches!(
            self,
            CallValue
                | Start(_)
                | Resume(_)
                | Allocate
                | NewContainer
                | NewCells
                | NewStruct
                | ReadField(_, Access::Counted)
                | Call(_)
                | CallPython { .. }
                | CallRoutine(_)
        )
    }

    /// Whether its result lies in the memory of its first operand, if in any.
    pub fn gives_view(&self) -> bool {
        matches!(self, Self::Subscript | Self::Strided | Self::Stretch | Self::Piece | Self::Load)
    }

    /// Whether it leaves no reference to its operands' memory, but in its result.
    pub fn only_borrows(&self) -> bool {
        use Op::*;
        self.gives_view()
            || matches!(self, Pure(_) | Pick | Keep | Picked | Placed | IsDense(_) | MayOverlap)
            || matches!(self, Store | Atomic(_) | Prefetch | CallFortran(_) | Sort(_))
    }

    /// Whether it is known to change no element of any array.
    pub fn leaves_arrays_alone(&self) -> bool {
        use Op::*;
        self.gives_view()
            || matches!(self, Pure(_) | Get(_) | Check(..) | Position { .. } | Pick | Keep | Rare)
            || matches!(self, Allocate | OnStack | Unallocated | Picked | Placed | ThreadState)
            || matches!(self, Broadcast | CheckStretch(_) | IsDense(_) | MayOverlap | Prefetch)
            || matches!(self, Address | AtAddress | Allocation | BlockCount | BlockRange)
            || matches!(self, NewContainer | Field(_) | SetField(_) | NewCells | Item | SetItem)
            || matches!(self, NewStruct | ReadField(..) | WriteField(_) | Identity)
    }

    /// Whether it may be dropped if its result is not used.
    pub fn is_removable(&self) -> bool {
        use Op::*;
        matches!(self, Pure(_) | Get(_) | Pick | Subscript | Strided | Load | Field(_) | Item)
    }
}
