//! What each kind of branch does to one thread's stack.
//!
//! - A tail call or a PLT stub puts the new function in the place of the old, which will not be returned to.
//! - The jump of a `switch` changes nothing wherever it lands, since its cases may lie in a cold part that has no name.
//! - The kernel's `__switch_to` names the next thread early, so the stack stays the old thread's until `cpu_switch_to`
//!   returns.
//! - A thread that runs `exec` keeps its frames while the kernel runs, and starts afresh with the new program.

mod exceptions;
mod pauses;
mod returns;

use rustc_hash::FxHashMap;

use super::forks::Forks;
use super::frames::Frames;
use super::functions::{FunctionPosition, FunctionRole, Functions};
use super::gaps::PauseEvidence;
use super::suspended::{Candidate, SuspendedStacks};
use super::{BranchTarget, FlowObserver, Frame, FrameKind, StackBreak, StackId, Transfer};
use crate::base::{Address, ExceptionLevel};
use crate::code::{InstructionRef, Program};
use crate::process::{ProcessId, Thread};
use crate::queue::{Context, QueueId, Range};

pub(super) struct ThreadStack<'p> {
    frames: Frames<'p>,
    base: StackBase,
    thread: Thread,
    /// The queue that had its last range.
    queue: QueueId,
    instructions: u64,
    /// `None` if no episode is under way.
    last: Option<Range<'p>>,
    /// The level that the thread was last known to be at.
    level: ExceptionLevel,
    pending: Pending<'p>,
    /// If the thread may have run unseen since its last range, how many holes the trace had by then.
    paused_at: Option<u64>,
    /// Whether its process has been replaced since it last ran user code.
    has_new_program: bool,
    /// The depth at which a signal handler has returned into the code that calls `sigreturn`.
    leaving_signal_at: Option<usize>,
    /// The user's frames from before a gap in the kernel.
    set_aside: Vec<Frame<'p>>,
}

/// What lies under the outermost frame that is known.
enum StackBase {
    /// Callers, which returns will reveal.
    Unknown,
    /// Nothing: the stack began with a function that was not called.
    Empty,
    /// The rest of a suspended stack: of one of these, or if there are none, of one that is still to be found.
    Suspended(Vec<Candidate>),
}

/// What waits for the thread's next address.
#[derive(Clone, Copy)]
enum Pending<'p> {
    Branch(Transfer),
    /// The frame is pushed only if a handler turns out to be traced.
    Exception(Frame<'p>),
}

/// What the stacks of all threads share.
pub(super) struct SharedState<'p> {
    pub functions: Functions<'p>,
    /// How many times trace of any thread may have been lost.
    pub holes: u64,
    pauses: PauseEvidence,
    forks: Forks<'p>,
    /// For user code and for the kernel, in each process that has ever switched stacks there.
    suspended: FxHashMap<(ProcessId, ExceptionLevel), SuspendedStacks<'p>>,
    suspensions: u64,
}

impl<'p> SharedState<'p> {
    pub fn new(program: &'p Program) -> Self {
        Self {
            functions: Functions::new(program),
            holes: 0,
            pauses: PauseEvidence::default(),
            forks: Forks::default(),
            suspended: FxHashMap::default(),
            suspensions: 0,
        }
    }
}

pub(super) struct StackEnv<'a, 'p, O> {
    pub queue: QueueId,
    /// The level of the queue's context.
    pub level: ExceptionLevel,
    pub shared: &'a mut SharedState<'p>,
    pub observer: &'a mut O,
}

impl<'p> ThreadStack<'p> {
    pub fn new(id: StackId, context: &Context) -> Self {
        Self {
            frames: Frames::new(id),
            base: StackBase::Unknown,
            thread: context.thread,
            queue: QueueId(0),
            instructions: 0,
            last: None,
            level: context.level,
            pending: Pending::Branch(Transfer::None),
            paused_at: None,
            has_new_program: false,
            leaving_signal_at: None,
            set_aside: Vec::new(),
        }
    }

    #[inline]
    pub fn frames(&self) -> &[Frame<'p>] {
        self.frames.all()
    }

    /// Takes note of an exec, or of another process's thread with the same ID.
    pub fn belong_to(&mut self, thread: Thread, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        let old = std::mem::replace(&mut self.thread, thread);
        if old.pid != thread.pid && old.is_recorded() {
            self.end_episode(StackBreak::Exec, env);
        } else if old.process != thread.process {
            // The kernel's frames outlast an exec, and the old program's lie under them until it returns.
            self.has_new_program = true;
        }
    }

    /// Applies what was pending, now that the next instruction is known.
    #[inline]
    pub fn arrive<O: FlowObserver<'p>>(&mut self, first: InstructionRef<'p>, env: &mut StackEnv<'_, 'p, O>) {
        self.move_to_queue(env);
        let is_idle = match self.pending {
            Pending::Branch(Transfer::None) => true,
            Pending::Branch(Transfer::Jump) => !O::WATCHES_JUMPS,
            _ => false,
        };
        if !is_idle || self.paused_at.is_some() || self.last.is_none() {
            self.land(&BranchTarget::Ran(first), env);
        }
        self.level = env.level;
    }

    /// Takes the instructions that ran since the thread arrived, of which `last` is the last range.
    #[inline]
    pub fn run(&mut self, instructions: u64, last: &Range<'p>) {
        self.instructions += instructions;
        self.last = Some(*last);
        self.pending = Pending::Branch(Transfer::of(last));
    }

    /// Takes a call that was made since the thread arrived, and that has reached its target.
    pub fn push_call(&mut self, call: &Range<'p>, observer: &mut impl FlowObserver<'p>) {
        self.frames.push(Frame::of_call(call, self.level), observer);
    }

    /// Whether it is in the kernel's `__switch_to`, and trace has not paused there.
    pub fn is_switching_threads(&self, functions: &mut Functions<'p>) -> bool {
        let callers = self.frames().iter().rev().take(2).map(|frame| frame.site);
        let mut sites = self.last.map(|last| last.first()).into_iter().chain(callers);
        self.level > ExceptionLevel::El0
            && self.paused_at.is_none()
            && sites.any(|site| functions.role(site) == FunctionRole::SwitchesThreads)
    }

    /// Whether its last instruction was the return that ends a switch of threads.
    pub fn has_switched_threads(&self, functions: &mut Functions<'p>) -> bool {
        let is_switch = |role| matches!(role, FunctionRole::SwitchesStacks | FunctionRole::SwitchesThreads);
        matches!(self.pending, Pending::Branch(Transfer::Return))
            && self.last.is_none_or(|last| is_switch(functions.role(last.first())))
    }

    /// Forgets the stack. The next episode begins with the thread's next range.
    pub fn end_episode(&mut self, cause: StackBreak, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        self.doubt_suspended_stacks(env);
        self.frames.forget(cause, env.observer);
        self.last = None;
        self.pending = Pending::Branch(Transfer::None);
        self.set_aside.clear();
    }

    /// Forgets the stack, and begins the next episode at once.
    fn restart(&mut self, cause: StackBreak, base: StackBase, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        self.frames.forget(cause, env.observer);
        self.begin_episode(base, env);
    }

    fn begin_episode(&mut self, base: StackBase, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        self.base = base;
        self.leaving_signal_at = None;
        self.has_new_program &= env.level > ExceptionLevel::El0;
        env.observer.begin(self.frames.id(), self.instructions);
    }

    fn is_in_call(&self) -> bool {
        self.frames().last().is_some_and(|top| top.kind == FrameKind::Call)
    }

    #[inline]
    fn is_return_address(&self, address: Address) -> bool {
        self.frames().last().is_some_and(|top| top.return_address == address && top.kind == FrameKind::Call)
    }

    fn land<O: FlowObserver<'p>>(&mut self, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, O>) {
        let pending = std::mem::replace(&mut self.pending, Pending::Branch(Transfer::None));
        let paused_at = self.paused_at.take();
        let Some(last) = self.last else { return self.land_first(to, env) };
        if let Some(holes) = paused_at {
            self.land_after_pause(&last, pending, to, holes != env.shared.holes, env);
        } else {
            match pending {
                Pending::Branch(transfer) => self.branch(&last, transfer, to, env),
                Pending::Exception(frame) if self.is_handler(&frame, to, env.level) => {
                    self.frames.push(frame, env.observer)
                }
                Pending::Exception(frame) => self.resume(frame, to, env),
            }
        }
    }

    #[cold]
    fn land_first(&mut self, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        self.begin_episode(StackBase::Unknown, env);
        if self.instructions == 0 {
            self.frames.reveal(&env.shared.forks.inherit(to.address()), env.observer);
        }
    }

    #[inline]
    fn branch<O: FlowObserver<'p>>(
        &mut self,
        last: &Range<'p>,
        transfer: Transfer,
        to: &BranchTarget<'p>,
        env: &mut StackEnv<'_, 'p, O>,
    ) {
        if O::WATCHES_JUMPS
            && matches!(transfer, Transfer::Jump | Transfer::IndirectJump)
            && env.shared.functions.is_tail_call(last.last(), to)
        {
            env.observer.tail_call(self.frames.id(), to);
        }
        match transfer {
            Transfer::None | Transfer::Jump => {}
            Transfer::Call => self.call(last, to, env),
            Transfer::Return if self.is_return_address(to.address()) => self.frames.pop(env.observer),
            Transfer::Return => self.return_elsewhere(last.last(), to, env),
            Transfer::IndirectJump if env.shared.functions.is_plain_jump(last.last(), to) => {}
            Transfer::IndirectJump => self.jump_out(last.last(), to, env),
            Transfer::ExceptionReturn => self.leave_exception(to, env),
        }
    }

    #[inline]
    fn call(&mut self, last: &Range<'p>, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        let frame = Frame::of_call(last, self.level);
        let callee = env.shared.functions.extent(to);
        // Either the callee was not traced, or the call only reads the program counter.
        if to.address() == frame.return_address && callee.position != FunctionPosition::Entry {
            return;
        }
        if callee.role == FunctionRole::SavesContext {
            self.frames.save_context(frame.return_address);
        }
        self.frames.push(frame, env.observer);
        env.observer.call(self.frames.id(), to);
    }
}
