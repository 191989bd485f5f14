//! What an analysis of ranges and call stacks is told.
//!
//! A thread's execution falls into *episodes*. Within one, its stack changes only by calls and returns. Between two,
//! the stack is forgotten, because trace is missing or the thread has gone over to another stack.
//!
//! ```text
//! forget, pop, pop │ resume?, push_unseen, push_unseen │ range, push, call, range, pop, range, ... │ forget
//!  the old frames  │   the callers that were waiting   │                 the episode               │
//! ```

use super::{BranchTarget, Frame, StackId};
use crate::queue::{Chunk, Context, Packet, Range};

/// Why a stack loses its frames, though their calls have not returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackBreak {
    /// The thread ran unseen, or went somewhere that its frames do not explain.
    Gap,
    /// The kernel ran unseen. The user's frames come back if the thread returns to where it left them.
    GapInKernel,
    /// The thread runs another program, or its ID is now another thread's.
    Exec,
    /// The thread has gone over to another stack, as a coroutine does. This one may be resumed.
    Switch(SuspensionId),
    /// The stack is too deep to keep. Its inner half is pushed again at once.
    TooDeep,
}

/// Names one time that a stack was left for another. Any thread of the process may resume it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SuspensionId(pub(super) u64);

/// Follows the execution range by range, with each change to a call stack. `()` ignores it all.
pub trait FlowObserver<'p> {
    /// Whether to call [`Self::tail_call`], which costs a look at every jump.
    const WATCHES_JUMPS: bool = false;

    /// Whether it is also told of the frames under which nothing passes the filter.
    const WATCHES_ALL_FRAMES: bool = false;

    /// Says which chunk, and so which queue, the next packets are from. It may repeat what it said last.
    fn chunk(&mut self, _chunk: &Chunk) {}

    /// Says who runs what follows. It may repeat what it said last.
    fn attribute(&mut self, _stack: StackId, _context: &Context) {}

    /// Takes a range, and the frames under which it ran, outermost first.
    fn range(&mut self, _range: &Range<'p>, _frames: &[Frame<'p>]) {}

    /// Takes a range that the filter leaves out.
    fn filtered_range(&mut self, _range: &Range<'p>) {}

    /// Takes a packet that holds no ranges, and the frames as they are before it changes them.
    fn before_event(&mut self, _packet: &Packet, _frames: &[Frame<'p>]) {}

    /// Takes a packet that holds no ranges, after its changes to the stack.
    fn event(&mut self, _packet: &Packet) {}

    /// A stack has got a new innermost frame.
    fn push(&mut self, _stack: StackId, _frame: &Frame<'p>) {}

    /// Like [`Self::push`], for a call that was made before the episode began. These come outermost first.
    fn push_unseen(&mut self, stack: StackId, frame: &Frame<'p>) {
        self.push(stack, frame);
    }

    /// A stack has lost its innermost frame.
    fn pop(&mut self, _stack: StackId) {}

    /// An episode ends. All frames are popped next, and those pops are not returns.
    fn forget(&mut self, _stack: StackId, _cause: StackBreak) {}

    /// The episode goes on with a suspended stack: where its unseen frames equal that one's, they are the same calls.
    fn resume(&mut self, _stack: StackId, _suspension: SuspensionId) {}

    /// A call instruction has reached its target. Its frame has just been pushed.
    fn call(&mut self, _stack: StackId, _callee: &BranchTarget<'p>) {}

    /// Code that is not traced has called a function, as under an address filter. The caller has no frame.
    fn call_from_untraced(&mut self, _stack: StackId, _callee: &BranchTarget<'p>) {}

    /// A jump has reached the start of another function, as in a tail call or a PLT stub.
    fn tail_call(&mut self, _stack: StackId, _callee: &BranchTarget<'p>) {}

    // The hooks below are for an observer that learns of unseen callers only afterwards. One that is run with
    // `Foresight` gets `push_unseen` in their place.

    /// An episode begins, after its thread has run so many instructions.
    fn begin(&mut self, _stack: StackId, _instructions: u64) {}

    /// A stack that was empty turns out to have had these frames since its episode began. They come outermost first.
    fn reveal(&mut self, _stack: StackId, _frames: &[Frame<'p>]) {}

    /// What is revealed from now on also lay under the episodes that a [`StackBreak::GapInKernel`] ended.
    fn rejoin(&mut self, _stack: StackId) {}
}

impl FlowObserver<'_> for () {}
