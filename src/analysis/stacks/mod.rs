//! A shadow call stack for each thread, rebuilt from the calls, returns and exceptions in the trace.

mod frame;
mod frames;
#[allow(dead_code)]
mod observer;
mod replay;
mod target;
mod thread;

use rustc_hash::FxHashMap;

pub use frame::{Frame, FrameKind, StackId};
pub use observer::{FlowObserver, StackBreak, SuspensionId};
pub use replay::StackReplay;
pub use target::BranchTarget;

use self::target::Functions;
use self::thread::{StackEnv, ThreadStack};
use crate::code::Program;
use crate::queue::{Context, LossCause, Packet, QueueId, Range, ThreadKey};

/// The call stacks of all threads. It takes every range and every other packet, in the merged order.
///
/// A branch takes effect when its target is known, which is at the thread's next range. So after
/// [`Self::range`], the frames are those under which all of that range ran.
pub struct CallStacks<'p> {
    functions: Functions<'p>,
    queues: Vec<QueueStack>,
    stacks: Vec<ThreadStack<'p>>,
    ids: FxHashMap<ThreadKey, StackId>,
}

#[derive(Clone, Copy)]
struct QueueStack {
    context: Context,
    stack: StackId,
    /// Whether trace is missing since the last range, in which any thread may have run.
    follows_hole: bool,
}

impl<'p> CallStacks<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self { functions: Functions::new(program), queues: Vec::new(), stacks: Vec::new(), ids: FxHashMap::default() }
    }

    /// Takes a queue's next range, and gives the frames of the thread that runs it, outermost first.
    #[inline]
    pub fn range(&mut self, queue: QueueId, range: &Range<'p>, observer: &mut impl FlowObserver<'p>) -> &[Frame<'p>] {
        if self.queues.len() <= queue.index() {
            self.open(queue);
        }
        let queue = &mut self.queues[queue.index()];
        let stack = &mut self.stacks[queue.stack.index()];
        if queue.follows_hole {
            queue.follows_hole = false;
            stack.lose_unless_at(range.first().address(), observer);
        }
        stack.run(range, &mut StackEnv { context: &queue.context, functions: &mut self.functions, observer });
        stack.frames()
    }

    /// Takes a packet that holds no ranges. Those that do are ignored here.
    pub fn event(&mut self, id: QueueId, packet: &Packet, observer: &mut impl FlowObserver<'p>) {
        self.open(id);
        let queue = &mut self.queues[id.index()];
        let stack = &mut self.stacks[queue.stack.index()];
        match *packet {
            Packet::Exception(exception) => {
                let env = &mut StackEnv { context: &queue.context, functions: &mut self.functions, observer };
                stack.take_exception(exception.return_address, env);
            }
            Packet::ExceptionReturn => stack.return_from_exception(),
            Packet::Pause => stack.pause(),
            Packet::Loss(loss) => {
                use LossCause::{Damage, NoSync, Overflow, Truncated};
                stack.clear(observer);
                queue.follows_hole |= matches!(loss.cause, Overflow | Truncated | Damage | NoSync);
            }
            Packet::Context(context) => self.switch(id, context, observer),
            Packet::Path(_) | Packet::Partial(_) | Packet::Arrival(_) | Packet::Timestamp(_) | Packet::Cycles(_) => {}
        }
    }

    /// The frames of the thread that a queue is running, outermost first. Their number is the depth.
    #[inline]
    pub fn frames(&self, queue: QueueId) -> &[Frame<'p>] {
        self.current(queue).map_or(&[], |stack| self.stacks[stack.index()].frames())
    }

    /// The stack of the thread that a queue is running, once the queue has had a packet.
    #[inline]
    pub fn current(&self, queue: QueueId) -> Option<StackId> {
        self.queues.get(queue.index()).map(|queue| queue.stack)
    }

    #[inline]
    fn open(&mut self, queue: QueueId) {
        while self.queues.len() <= queue.index() {
            let stack = self.stack_of(&Context::UNKNOWN);
            self.queues.push(QueueStack { context: Context::UNKNOWN, stack, follows_hole: false });
        }
    }

    fn switch(&mut self, id: QueueId, context: Context, observer: &mut impl FlowObserver<'p>) {
        let stack = self.stack_of(&context);
        let queue = &mut self.queues[id.index()];
        if stack != queue.stack {
            self.stacks[queue.stack.index()].pause();
        }
        (queue.context, queue.stack) = (context, stack);
        self.stacks[stack.index()].belong_to(context.thread.process, observer);
    }

    fn stack_of(&mut self, context: &Context) -> StackId {
        *self.ids.entry(context.thread_key()).or_insert_with(|| {
            let id = StackId(self.stacks.len() as u32);
            self.stacks.push(ThreadStack::new(id, context));
            id
        })
    }
}
