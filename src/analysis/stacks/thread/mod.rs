//! What each kind of branch does to one thread's stack.

mod exceptions;

use super::frames::Frames;
use super::landing::{Functions, Spot};
use super::{BranchTarget, Frame, FrameKind, StackId, StackObserver};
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
    pending: Pending<'p>,
    /// Whether the thread may have run unseen since its last range.
    is_paused: bool,
    /// The depth at which a signal handler has returned into the code that calls `sigreturn`.
    leaving_signal_at: Option<usize>,
}

/// What waits for the thread's next address.
#[derive(Clone, Copy)]
enum Pending<'p> {
    Nothing,
    Jump,
    Call,
    Return,
    IndirectJump,
    ExceptionReturn,
    /// The frame is pushed only if a handler turns out to be traced.
    Exception(Frame<'p>),
}

pub(super) struct Surroundings<'a, 'p, O> {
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
            pending: Pending::Nothing,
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

    pub fn clear(&mut self, observer: &mut impl StackObserver<'p>) {
        self.frames.clear(observer);
        (self.last, self.pending, self.leaving_signal_at) = (None, Pending::Nothing, None);
    }

    /// An exec, or another process's thread with the same ID, starts afresh.
    pub fn belong_to(&mut self, process: ProcessId, observer: &mut impl StackObserver<'p>) {
        if std::mem::replace(&mut self.process, process) != process {
            self.clear(observer);
        }
    }

    /// A thread that comes out of a hole in the trace ran in it, unless it is where it was left.
    #[cold]
    pub fn lose_unless_at(&mut self, address: Address, observer: &mut impl StackObserver<'p>) {
        let expected = match self.pending {
            Pending::Exception(frame) => Some(frame.return_address),
            _ => self.last.as_ref().and_then(successor),
        };
        if expected != Some(address) {
            self.clear(observer);
        }
    }

    #[inline]
    pub fn run<O: StackObserver<'p>>(&mut self, range: &Range<'p>, around: &mut Surroundings<'_, 'p, O>) {
        if self.is_paused || !matches!(self.pending, Pending::Nothing) {
            self.land(&BranchTarget::Ran(range.first()), around);
        }
        (self.last, self.level) = (Some(*range), around.context.level);
        if range.executed {
            match range.block.ending().kind {
                Kind::Jump if O::WATCHES_JUMPS => self.pending = Pending::Jump,
                Kind::Plain | Kind::Marker | Kind::Jump => {}
                Kind::Call | Kind::IndirectCall => self.pending = Pending::Call,
                Kind::Return => self.pending = Pending::Return,
                Kind::IndirectJump => self.pending = Pending::IndirectJump,
                Kind::ExceptionReturn => self.pending = Pending::ExceptionReturn,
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
    fn land<O: StackObserver<'p>>(&mut self, to: &BranchTarget<'p>, around: &mut Surroundings<'_, 'p, O>) {
        let pending = std::mem::replace(&mut self.pending, Pending::Nothing);
        let was_paused = std::mem::take(&mut self.is_paused);
        let Some(last) = self.last else { return };
        if O::WATCHES_JUMPS
            && matches!(pending, Pending::Jump | Pending::IndirectJump)
            && around.functions.is_tail_call(last.last(), to)
        {
            around.observer.tail_call(self.frames.id(), to);
        }
        match pending {
            Pending::Call => {
                let frame = self.call_frame(&last);
                // Either the callee was not traced, or the call only reads the program counter.
                if to.address() != frame.return_address || around.functions.spot(to) == Spot::Entry {
                    self.frames.push(frame, around.observer);
                    around.observer.call(self.frames.id(), to);
                }
            }
            Pending::Return if self.is_return_address(to.address()) => self.frames.pop(around.observer),
            Pending::Return => self.return_elsewhere(to, was_paused, around),
            Pending::IndirectJump => self.jump(last.last(), to, was_paused, around),
            Pending::ExceptionReturn => self.leave_exception(to, around),
            Pending::Exception(frame) => {
                let is_handler = match to {
                    BranchTarget::Ran(_) if around.context.level != frame.level => around.context.level > frame.level,
                    _ => !was_paused && to.address() != frame.return_address,
                };
                if is_handler { self.frames.push(frame, around.observer) } else { self.resume(frame, to, around) }
            }
            Pending::Nothing | Pending::Jump if !was_paused || successor(&last) == Some(to.address()) => {}
            Pending::Nothing | Pending::Jump if last.ends_in_taken_branch() => {
                self.jump(last.last(), to, was_paused, around)
            }
            Pending::Nothing | Pending::Jump => {
                let frame = self.frame(FrameKind::Exception, last.last(), address_after(&last));
                if around.context.level > self.level {
                    self.frames.push(frame, around.observer);
                } else if around.functions.spot(to) == Spot::Unnamed && !self.is_leaving_signal() {
                    self.unwind_to(to, around);
                } else {
                    self.resume(frame, to, around);
                }
            }
        }
    }

    /// Leaves the frames above the function that `to` lies in. Tells whether that is active.
    fn unwind_to(&mut self, to: &BranchTarget<'p>, around: &mut Surroundings<'_, 'p, impl StackObserver<'p>>) -> bool {
        let depth = self.frames.depth_of(to, around.functions);
        depth.inspect(|&depth| self.frames.truncate(depth, around.observer)).is_some()
    }

    /// Tail calls, PLT stubs and switches leave the stack alone; `longjmp` and unwinders do not.
    #[inline]
    fn jump(
        &mut self,
        from: InstructionRef<'p>,
        to: &BranchTarget<'p>,
        was_paused: bool,
        around: &mut Surroundings<'_, 'p, impl StackObserver<'p>>,
    ) {
        if around.functions.is_plain_jump(from, to) {
            return;
        }
        let uses_link_register = from.view.table.isa() == Isa::A64 && from.bytes() == JUMP_TO_LINK_REGISTER;
        if self.is_return_address(to.address()) {
            self.frames.pop(around.observer);
        } else if uses_link_register {
            self.return_elsewhere(to, was_paused, around);
        } else if was_paused || around.functions.spot(to) == Spot::Inside {
            self.unwind_to(to, around);
        }
    }

    /// Follows a return that does not go to the innermost caller.
    #[inline(never)]
    fn return_elsewhere(
        &mut self,
        to: &BranchTarget<'p>,
        was_paused: bool,
        around: &mut Surroundings<'_, 'p, impl StackObserver<'p>>,
    ) {
        let (spot, depth) = (around.functions.spot(to), self.frames().len());
        if depth == 0 {
            self.frames.clear(around.observer);
        } else if spot != Spot::Entry && self.unwind_to(to, around) {
            // A `longjmp`, or the landing pad of a C++ exception.
        } else if !self.is_in_call() {
            self.leaving_signal_at = Some(depth);
        } else if spot == Spot::Inside {
            // None of the calls can have come from there: it is above the start of trace, or on another stack.
            match self.frames.interruption() {
                Some((place, _)) => self.frames.truncate(place + 1, around.observer),
                None => self.frames.clear(around.observer),
            }
        } else if !(was_paused && spot == Spot::Entry) {
            // That excepts a callback that returned to untraced code, and is called again.
            self.frames.pop(around.observer);
        }
    }
}
