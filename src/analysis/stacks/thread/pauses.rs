//! What a pause does to one thread's stack, by where the thread goes on.
//!
//! - If it goes on where it stopped, the stack stays. In strobed trace it starts afresh, since the thread may have come
//!   round to the same place under other callers.
//! - At a function's entry after an exception, a signal handler goes on top, since nothing else sends a thread there.
//!   After a loss or under an address filter, the stack starts afresh instead.
//! - If it left a function, and goes on at an entry or at the expected return, the stack stays and an entry counts as a
//!   call. This is how an address filter looks.
//! - Anywhere else, the stack starts afresh, since any call may have returned. If only the kernel ran unseen, the
//!   user's frames come back when the thread returns to where it left them.

use super::{Pending, StackBase, StackEnv, ThreadStack};
use crate::analysis::stacks::functions::FunctionPosition;
use crate::analysis::stacks::gaps::{Resumption, follows_call, successor};
use crate::analysis::stacks::{BranchTarget, FlowObserver, Frame, StackBreak, Transfer};
use crate::base::{Address, ExceptionLevel};
use crate::queue::Range;

impl<'p> ThreadStack<'p> {
    /// Takes a queue's pause, unless the thread has gone on in another queue since.
    pub fn pause<O>(&mut self, env: &StackEnv<'_, 'p, O>) {
        if self.queue == env.queue {
            self.paused_at.get_or_insert(env.shared.holes);
        }
    }

    /// A thread that moves has paused, though its old queue may not say so until later.
    #[inline]
    pub(super) fn move_to_queue<O>(&mut self, env: &StackEnv<'_, 'p, O>) {
        if self.queue != env.queue {
            self.queue = env.queue;
            self.paused_at.get_or_insert(env.shared.holes);
        }
    }

    /// `follows_hole` says that trace was lost during the pause, so that the thread may have run.
    #[inline(never)]
    pub(super) fn land_after_pause(
        &mut self,
        last: &Range<'p>,
        pending: Pending<'p>,
        to: &BranchTarget<'p>,
        follows_hole: bool,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        let is_in_place = self.expects(last, pending, to.address());
        let is_new_program = self.has_new_program && env.level == ExceptionLevel::El0;
        if !is_in_place && (follows_hole || is_new_program) {
            self.end_episode(if is_new_program { StackBreak::Exec } else { StackBreak::Gap }, env);
            return self.begin_episode(StackBase::Unknown, env);
        }
        let has_run = matches!(to, BranchTarget::Ran(_));
        match pending {
            Pending::Exception(_) | Pending::Branch(Transfer::ExceptionReturn) if env.shared.pauses.is_strobed() => {
                self.cross_gap(env);
            }
            Pending::Exception(frame) if has_run && env.level > frame.level => self.frames.push(frame, env.observer),
            Pending::Exception(frame) => self.resume(frame, to, env),
            Pending::Branch(Transfer::ExceptionReturn) if is_in_place || !has_run || env.level < self.level => {
                self.leave_exception(to, env);
            }
            // It went back to user code that is not traced.
            Pending::Branch(Transfer::ExceptionReturn) => self.restart(StackBreak::Gap, StackBase::Unknown, env),
            Pending::Branch(transfer) => self.branch_across_pause(last, transfer, to, env),
        }
    }

    /// Whether the thread goes on at an address if nothing ran unseen.
    fn expects(&self, last: &Range<'p>, pending: Pending<'p>, address: Address) -> bool {
        match pending {
            Pending::Exception(frame) => frame.return_address == address,
            Pending::Branch(Transfer::Return) => self.is_return_address(address),
            Pending::Branch(Transfer::ExceptionReturn) => {
                self.frames.interruption().is_some_and(|(_, frame)| frame.is_resumed_at(address))
            }
            Pending::Branch(_) => successor(last) == Some(address),
        }
    }

    fn branch_across_pause(
        &mut self,
        last: &Range<'p>,
        transfer: Transfer,
        to: &BranchTarget<'p>,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        let resumption = Resumption::of(last, to, &mut env.shared.functions);
        let is_entry = env.shared.functions.position(to) == FunctionPosition::Entry;
        match resumption {
            Resumption::InPlace => env.shared.pauses.note_in_place(env.level),
            // A thread that is switched in starts at such places whatever switches trace on.
            Resumption::AfterGap if env.level > ExceptionLevel::El0 && (is_entry || follows_call(to)) => {}
            Resumption::AfterGap => env.shared.pauses.note_gap(env.level, to.address()),
            Resumption::FromUntracedCode => {}
        }
        match resumption {
            _ if env.shared.pauses.is_strobed() => self.cross_gap(env),
            Resumption::InPlace => self.branch(last, transfer, to, env),
            Resumption::FromUntracedCode if env.level == self.level => {
                self.leave_untraced_code(last, transfer, to, env)
            }
            Resumption::FromUntracedCode | Resumption::AfterGap => self.cross_gap(env),
        }
    }

    /// Follows a call or a return that comes from code which an address filter leaves out.
    fn leave_untraced_code(
        &mut self,
        last: &Range<'p>,
        transfer: Transfer,
        to: &BranchTarget<'p>,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        let is_entry = match env.shared.functions.position(to) {
            FunctionPosition::Entry => true,
            FunctionPosition::Inside => false,
            FunctionPosition::Unknown => !follows_call(to),
        };
        if transfer == Transfer::Call {
            if !is_entry && Frame::of_call(last, self.level).return_address != to.address() {
                return self.cross_gap(env);
            }
            self.call(last, to, env);
        } else if self.is_return_address(to.address()) {
            return self.frames.pop(env.observer);
        } else if is_entry {
            env.observer.call_from_untraced(self.frames.id(), to);
        } else {
            return self.cross_gap(env);
        }
        env.shared.pauses.is_filtered |= env.level == ExceptionLevel::El0;
    }

    /// Begins an episode, since the thread has run unseen.
    pub(super) fn cross_gap(&mut self, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        self.doubt_suspended_stacks(env);
        // Trace of one task is off from before it is switched out until after it is switched in.
        let stayed_in_kernel = self.level.min(env.level) > ExceptionLevel::El0 && !env.shared.pauses.is_strobed();
        let mut cause = StackBreak::Gap;
        if !stayed_in_kernel {
            self.set_aside.clear();
        } else if let Some(frames) = self.frames.below_kernel() {
            self.set_aside = frames.to_vec();
            cause = StackBreak::GapInKernel;
        }
        self.restart(cause, StackBase::Unknown, env);
    }
}
