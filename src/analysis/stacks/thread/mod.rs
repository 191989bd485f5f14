//! What each kind of branch does to one thread's stack.

mod exceptions;

use super::frames::Frames;
use super::target::{Functions, SymbolPosition};
use super::{BranchTarget, FlowObserver, Frame, FrameKind, StackId};
use crate::base::{Address, ExceptionLevel};
use crate::code::InstructionRef;
use crate::isa::{Isa, Kind};
use crate::process::ProcessId;
use crate::queue::{Context, Range};

/// A64's `br x30`, with which C libraries end `longjmp`.
const JUMP_TO_LINK_REGISTER: [u8; 4] = 0xd61f_03c0_u32.to_le_bytes();

pub(super) struct ThreadStack<'p> {
    frames: Frames<'p>,
    process: ProcessId,
    last: Option<Range<'p>>,
    /// The level that the thread was last known to be at.
    level: ExceptionLevel,
    pending: PendingTransfer<'p>,
    /// Whether the thread may have run unseen since its last range.
    is_paused: bool,
    /// The depth at which a signal handler has returned into the code that calls `sigreturn`.
    leaving_signal_at: Option<usize>,
}

/// What waits for the thread's next address.
#[derive(Clone, Copy)]
enum PendingTransfer<'p> {
    Nothing,
    Jump,
    Call,
    Return,
    IndirectJump,
    ExceptionReturn,
    /// The frame is pushed only if a handler turns out to be traced.
    Exception(Frame<'p>),
}

pub(super) struct StackEnv<'a, 'p, O> {
    pub context: &'a Context,
    pub functions: &'a mut Functions<'p>,
    pub observer: &'a mut O,
}

fn address_after(range: &Range<'_>) -> Address {
    range.site_after(range.last(), 1).address()
}

/// Where execution goes after a range, if the code alone says so.
fn successor(range: &Range<'_>) -> Option<Address> {
    match range.ending().kind {
        _ if !range.ends_in_taken_branch() => Some(address_after(range)),
        Kind::Jump | Kind::Call => Some(range.view.branch_target(range.block).address),
        _ => None,
    }
}

impl<'p> ThreadStack<'p> {
    pub fn new(id: StackId, context: &Context) -> Self {
        Self {
            frames: Frames::new(id),
            process: context.thread.process,
            last: None,
            level: context.level,
            pending: PendingTransfer::Nothing,
            is_paused: false,
            leaving_signal_at: None,
        }
    }

    #[inline]
    pub fn frames(&self) -> &[Frame<'p>] {
        self.frames.all()
    }

    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    pub fn clear(&mut self, observer: &mut impl FlowObserver<'p>) {
        self.frames.clear(observer);
        (self.last, self.pending, self.leaving_signal_at) = (None, PendingTransfer::Nothing, None);
    }

    /// An exec, or another process's thread with the same ID, starts afresh.
    pub fn belong_to(&mut self, process: ProcessId, observer: &mut impl FlowObserver<'p>) {
        if std::mem::replace(&mut self.process, process) != process {
            self.clear(observer);
        }
    }

    /// A thread that comes out of a hole in the trace ran in it, unless it is where it was left.
    #[cold]
    pub fn lose_unless_at(&mut self, address: Address, observer: &mut impl FlowObserver<'p>) {
        let expected = match self.pending {
            PendingTransfer::Exception(frame) => Some(frame.return_address),
            _ => self.last.as_ref().and_then(successor),
        };
        if expected != Some(address) {
            self.clear(observer);
        }
    }

    #[inline]
    pub fn run<O: FlowObserver<'p>>(&mut self, range: &Range<'p>, env: &mut StackEnv<'_, 'p, O>) {
        if self.is_paused || !matches!(self.pending, PendingTransfer::Nothing) {
            self.land(&BranchTarget::Ran(range.first()), env);
        }
        (self.last, self.level) = (Some(*range), env.context.level);
        if range.executed {
            match range.block.ending().kind {
                Kind::Jump if O::WATCHES_JUMPS => self.pending = PendingTransfer::Jump,
                Kind::Plain | Kind::Marker | Kind::Jump => {}
                Kind::Call | Kind::IndirectCall => self.pending = PendingTransfer::Call,
                Kind::Return => self.pending = PendingTransfer::Return,
                Kind::IndirectJump => self.pending = PendingTransfer::IndirectJump,
                Kind::ExceptionReturn => self.pending = PendingTransfer::ExceptionReturn,
            }
        }
    }

    fn is_in_call(&self) -> bool {
        self.frames().last().is_some_and(|top| top.kind == FrameKind::Call)
    }

    #[inline]
    fn is_return_address(&self, address: Address) -> bool {
        self.frames().last().is_some_and(|top| top.return_address == address && top.kind == FrameKind::Call)
    }

    #[inline]
    fn call_frame(&self, call: &Range<'p>) -> Frame<'p> {
        self.frame(FrameKind::Call, call.last(), call.view.address(call.block.end_offset()))
    }

    #[inline]
    fn frame(&self, kind: FrameKind, site: InstructionRef<'p>, return_address: Address) -> Frame<'p> {
        Frame { kind, site, return_address, return_mapping: Some(site.view.mapping), level: self.level }
    }

    /// Applies what was pending, now that its target is known.
    fn land<O: FlowObserver<'p>>(&mut self, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, O>) {
        let pending = std::mem::replace(&mut self.pending, PendingTransfer::Nothing);
        let was_paused = std::mem::take(&mut self.is_paused);
        let Some(last) = self.last else { return };
        if O::WATCHES_JUMPS
            && matches!(pending, PendingTransfer::Jump | PendingTransfer::IndirectJump)
            && env.functions.is_tail_call(last.last(), to)
        {
            env.observer.tail_call(self.frames.id(), to);
        }
        match pending {
            PendingTransfer::Call => {
                let frame = self.call_frame(&last);
                // Either the callee was not traced, or the call only reads the program counter.
                if to.address() != frame.return_address || env.functions.position(to) == SymbolPosition::Entry {
                    self.frames.push(frame, env.observer);
                    env.observer.call(self.frames.id(), to);
                }
            }
            PendingTransfer::Return if self.is_return_address(to.address()) => self.frames.pop(env.observer),
            PendingTransfer::Return => self.return_elsewhere(to, was_paused, env),
            PendingTransfer::IndirectJump => self.jump(last.last(), to, was_paused, env),
            PendingTransfer::ExceptionReturn => self.leave_exception(to, env),
            PendingTransfer::Exception(frame) => {
                let is_handler = match to {
                    BranchTarget::Ran(_) if env.context.level != frame.level => env.context.level > frame.level,
                    _ => !was_paused && to.address() != frame.return_address,
                };
                if is_handler { self.frames.push(frame, env.observer) } else { self.resume(frame, to, env) }
            }
            PendingTransfer::Nothing | PendingTransfer::Jump
                if !was_paused || successor(&last) == Some(to.address()) => {}
            PendingTransfer::Nothing | PendingTransfer::Jump if last.ends_in_taken_branch() => {
                self.jump(last.last(), to, was_paused, env)
            }
            PendingTransfer::Nothing | PendingTransfer::Jump => {
                let frame = self.frame(FrameKind::Exception, last.last(), address_after(&last));
                if env.context.level > self.level {
                    self.frames.push(frame, env.observer);
                } else if env.functions.position(to) == SymbolPosition::Unnamed && !self.is_leaving_signal() {
                    self.unwind_to(to, env);
                } else {
                    self.resume(frame, to, env);
                }
            }
        }
    }

    /// Leaves the frames above the function that `to` lies in. Tells whether that is active.
    fn unwind_to(&mut self, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) -> bool {
        let depth = self.frames.depth_of(to, env.functions);
        depth.inspect(|&depth| self.frames.truncate(depth, env.observer)).is_some()
    }

    /// Tail calls, PLT stubs and switches leave the stack alone; `longjmp` and unwinders do not.
    #[inline]
    fn jump(
        &mut self,
        from: InstructionRef<'p>,
        to: &BranchTarget<'p>,
        was_paused: bool,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        if env.functions.is_plain_jump(from, to) {
            return;
        }
        let uses_link_register = from.view.table.isa() == Isa::A64 && from.bytes() == JUMP_TO_LINK_REGISTER;
        if self.is_return_address(to.address()) {
            self.frames.pop(env.observer);
        } else if uses_link_register {
            self.return_elsewhere(to, was_paused, env);
        } else if was_paused || env.functions.position(to) == SymbolPosition::Inside {
            self.unwind_to(to, env);
        }
    }

    /// Follows a return that does not go to the innermost caller.
    #[inline(never)]
    fn return_elsewhere(
        &mut self,
        to: &BranchTarget<'p>,
        was_paused: bool,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        let (position, depth) = (env.functions.position(to), self.frames().len());
        if depth == 0 {
            self.frames.clear(env.observer);
        } else if position != SymbolPosition::Entry && self.unwind_to(to, env) {
            // A `longjmp`, or the landing pad of a C++ exception.
        } else if !self.is_in_call() {
            self.leaving_signal_at = Some(depth);
        } else if position == SymbolPosition::Inside {
            // None of the calls can have come from there: it is above the start of trace, or on another stack.
            match self.frames.interruption() {
                Some((place, _)) => self.frames.truncate(place + 1, env.observer),
                None => self.frames.clear(env.observer),
            }
        } else if !(was_paused && position == SymbolPosition::Entry) {
            // That excepts a callback that returned to untraced code, and is called again.
            self.frames.pop(env.observer);
        }
    }
}
