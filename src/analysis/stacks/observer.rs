//! What an analysis of ranges and call stacks is told.

use super::{BranchTarget, Frame, StackId};
use crate::queue::{Chunk, Context, Packet, Range};

/// Follows the execution range by range, with each change to a call stack. `()` ignores it all.
pub trait FlowObserver<'p> {
    /// Whether to call [`Self::tail_call`], which costs a look at every jump.
    const WATCHES_JUMPS: bool = false;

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

    /// A stack has lost its innermost frame.
    fn pop(&mut self, _stack: StackId) {}

    /// A call instruction has reached its target. Its frame has just been pushed.
    fn call(&mut self, _stack: StackId, _callee: &BranchTarget<'p>) {}

    /// A jump has reached the start of another function, as in a tail call or a PLT stub.
    fn tail_call(&mut self, _stack: StackId, _callee: &BranchTarget<'p>) {}
}

impl FlowObserver<'_> for () {}
