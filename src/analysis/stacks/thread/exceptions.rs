//! What exceptions, signals and the returns from them do to one thread's stack.

use super::{Pending, Surroundings, ThreadStack, address_after, successor};
use crate::analysis::stacks::landing::Spot;
use crate::analysis::stacks::{BranchTarget, Frame, FrameKind, StackObserver};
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
        self.pending = Pending::ExceptionReturn;
    }

    pub fn take_exception(
        &mut self,
        return_address: Option<Address>,
        around: &mut Surroundings<'_, 'p, impl StackObserver<'p>>,
    ) {
        let Some(last) = self.last else { return };
        // The exception that came before this one, if no instruction has run in its place since.
        let earlier = match self.pending {
            Pending::Exception(earlier) if return_address.is_none_or(|at| at == earlier.return_address) => return,
            Pending::Exception(earlier) => Some(earlier),
            Pending::ExceptionReturn => self.frames.interruption().map(|(_, frame)| frame),
            _ => None,
        };
        let site = earlier.map_or(last.last(), |frame| frame.site);
        let address = return_address.or(earlier.map(|frame| frame.return_address)).or(successor(&last));
        let landing = around.functions.interrupted_at(address.unwrap_or(address_after(&last)), site, self.process);
        match (address, self.pending) {
            (Some(_), _) => self.land(&landing, around),
            (None, Pending::Call) => self.frames.push(self.call_frame(&last), around.observer),
            (None, Pending::Return) if self.is_in_call() => self.frames.pop(around.observer),
            (None, _) => {}
        }
        let frame = self.frame(FrameKind::Exception, site, landing.address());
        (self.pending, self.is_paused) =
            (Pending::Exception(Frame { return_mapping: landing.mapping(), ..frame }), false);
    }

    pub(super) fn leave_exception(
        &mut self,
        to: &BranchTarget<'p>,
        around: &mut Surroundings<'_, 'p, impl StackObserver<'p>>,
    ) {
        let taken = self.frames.interruption().filter(|(_, frame)| frame.kind == FrameKind::Exception);
        let level = match to {
            BranchTarget::Ran(_) => around.context.level,
            BranchTarget::Interrupted { .. } => taken.map_or(ExceptionLevel::El0, |(_, frame)| frame.level),
        };
        let from = std::mem::replace(&mut self.level, level);
        // Whatever ran at a higher level is over, even if its own return was not seen.
        while self.frames().last().is_some_and(|top| top.level > level) {
            self.frames.pop(around.observer);
        }
        match self.frames.interruption() {
            Some((place, frame)) if frame.kind == FrameKind::Exception && (frame.level == level || level == from) => {
                self.frames.truncate(place, around.observer);
                if level == ExceptionLevel::El0 && from != level {
                    self.resume(frame, to, around);
                }
            }
            None if level == from => self.frames.clear(around.observer),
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
        around: &mut Surroundings<'_, 'p, impl StackObserver<'p>>,
    ) {
        let spot = around.functions.spot(to);
        if to.address() == frame.return_address || frame.is_resumed_at(to.address()) && spot != Spot::Entry {
            return;
        }
        let signal = self.frames.interruption().filter(|(_, signal)| signal.kind == FrameKind::Signal);
        match signal {
            Some((place, signal))
                if signal.is_resumed_at(to.address()) || self.is_leaving_signal() && spot != Spot::Entry =>
            {
                self.frames.truncate(place, around.observer);
            }
            // The next signal's handler takes the place of the last.
            Some(_) if self.is_leaving_signal() => {}
            _ if spot == Spot::Inside => {
                if !around.functions.is_plain_jump(frame.site, to) {
                    self.unwind_to(to, around);
                }
            }
            _ => self.frames.push(Frame { kind: FrameKind::Signal, ..frame }, around.observer),
        }
        self.leaving_signal_at = None;
    }
}
