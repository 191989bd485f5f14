//! What exceptions, signals and the returns from them do to one thread's stack.

use super::{PendingTransfer, StackEnv, ThreadStack, address_after, successor};
use crate::analysis::stacks::target::SymbolPosition;
use crate::analysis::stacks::{BranchTarget, FlowObserver, Frame, FrameKind};
use crate::base::{Address, ExceptionLevel};

impl Frame<'_> {
    /// A system call that is restarted resumes at its SVC, and an emulated instruction is skipped.
    fn is_resumed_at(&self, address: Address) -> bool {
        address.0.abs_diff(self.return_address.0) <= 4
    }
}

impl<'p> ThreadStack<'p> {
    /// M-profile cores, and ETMv3 and PTM, tell of a return from an exception only by this.
    pub fn return_from_exception(&mut self) {
        self.pending = PendingTransfer::ExceptionReturn;
    }

    pub fn take_exception(
        &mut self,
        return_address: Option<Address>,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        let Some(last) = self.last else { return };
        // The exception that came before this one, if no instruction has run in its place since.
        let earlier = match self.pending {
            PendingTransfer::Exception(earlier) if return_address.is_none_or(|at| at == earlier.return_address) => {
                return;
            }
            PendingTransfer::Exception(earlier) => Some(earlier),
            PendingTransfer::ExceptionReturn => self.frames.interruption().map(|(_, frame)| frame),
            _ => None,
        };
        let site = earlier.map_or(last.last(), |frame| frame.site);
        let address = return_address.or(earlier.map(|frame| frame.return_address)).or(successor(&last));
        let target = env.functions.interrupted_at(address.unwrap_or(address_after(&last)), site, self.process);
        match (address, self.pending) {
            (Some(_), _) => self.land(&target, env),
            (None, PendingTransfer::Call) => self.frames.push(self.call_frame(&last), env.observer),
            (None, PendingTransfer::Return) if self.is_in_call() => self.frames.pop(env.observer),
            (None, _) => {}
        }
        let frame = self.frame(FrameKind::Exception, site, target.address());
        (self.pending, self.is_paused) =
            (PendingTransfer::Exception(Frame { return_mapping: target.mapping(), ..frame }), false);
    }

    pub(super) fn leave_exception(&mut self, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        let taken = self.frames.interruption().filter(|(_, frame)| frame.kind == FrameKind::Exception);
        let level = match to {
            BranchTarget::Ran(_) => env.context.level,
            BranchTarget::Interrupted { .. } => taken.map_or(ExceptionLevel::El0, |(_, frame)| frame.level),
        };
        let from = std::mem::replace(&mut self.level, level);
        // Whatever ran at a higher level is over, even if its own return was not seen.
        while self.frames().last().is_some_and(|top| top.level > level) {
            self.frames.pop(env.observer);
        }
        match self.frames.interruption() {
            Some((place, frame)) if frame.kind == FrameKind::Exception && (frame.level == level || level == from) => {
                self.frames.truncate(place, env.observer);
                if level == ExceptionLevel::El0 && from != level {
                    self.resume(frame, to, env);
                }
            }
            None if level == from => self.frames.clear(env.observer),
            _ => {}
        }
    }

    pub(super) fn is_leaving_signal(&self) -> bool {
        self.leaving_signal_at == Some(self.frames().len())
            && self.frames().last().is_some_and(|top| top.kind == FrameKind::Signal)
    }

    /// Follows the kernel's handing back of a thread that was interrupted as `frame` says.
    pub(super) fn resume(
        &mut self,
        frame: Frame<'p>,
        to: &BranchTarget<'p>,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        let position = env.functions.position(to);
        if to.address() == frame.return_address
            || frame.is_resumed_at(to.address()) && position != SymbolPosition::Entry
        {
            return;
        }
        let signal = self.frames.interruption().filter(|(_, signal)| signal.kind == FrameKind::Signal);
        match signal {
            Some((place, signal))
                if signal.is_resumed_at(to.address())
                    || self.is_leaving_signal() && position != SymbolPosition::Entry =>
            {
                self.frames.truncate(place, env.observer);
            }
            // The next signal's handler takes the place of the last.
            Some(_) if self.is_leaving_signal() => {}
            _ if position == SymbolPosition::Inside => {
                if !env.functions.is_plain_jump(frame.site, to) {
                    self.unwind_to(to, env);
                }
            }
            _ => self.frames.push(Frame { kind: FrameKind::Signal, ..frame }, env.observer),
        }
        self.leaving_signal_at = None;
    }
}
