//! Returns and jumps that do not go to the innermost caller: to a caller that was never seen, out of several frames
//! at once, or to another stack.
//!
//! - A `longjmp` goes back to the frame that called `setjmp`, since that call's return address is its target.
//! - A C++ exception goes back to the innermost frame whose call has that landing pad. In a recursion, only
//!   `.gcc_except_table` tells the frames apart.
//! - Without such a name or table, either goes back to the innermost frame of the function that it lands in.
//! - When ftrace or a kretprobe takes over a return, the stack stays until their trampoline returns to the true
//!   caller.
//! - Any other return that fits no frame is a switch of stacks. If it goes to a function's entry, a new coroutine
//!   starts there, with nothing under it.

use super::{StackBase, StackEnv, ThreadStack};
use crate::analysis::stacks::functions::{FunctionPosition, FunctionRole, call_before};
use crate::analysis::stacks::gaps::follows_call;
use crate::analysis::stacks::suspended::{Agreement, Candidate, SuspendedStacks};
use crate::analysis::stacks::{BranchTarget, FlowObserver, Frame, FrameKind, StackBreak, SuspensionId};
use crate::base::Address;
use crate::code::InstructionRef;
use crate::isa::{Isa, Kind};

/// A64's `br x30`, with which C libraries end `longjmp`.
const JUMP_TO_LINK_REGISTER: [u8; 4] = 0xd61f_03c0_u32.to_le_bytes();

impl<'p> ThreadStack<'p> {
    /// Follows an indirect jump into the middle of another function.
    #[inline(never)]
    pub(super) fn jump_out(
        &mut self,
        from: InstructionRef<'p>,
        to: &BranchTarget<'p>,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        if self.is_return_address(to.address()) {
            self.frames.pop(env.observer);
        } else if from.view.table.isa() == Isa::A64 && from.bytes() == JUMP_TO_LINK_REGISTER {
            self.return_elsewhere(from, to, env);
        } else if self.unwind_to_landing(to, env) {
            // A `longjmp`, or a C++ exception.
        } else if !self.suspended_at(to.address(), env).is_empty() {
            self.switch_stacks(to, env);
        } else if env.shared.functions.extent(to).has_name {
            // Without names, a jump from a function's cold part would look the same.
            self.unwind_to_caller(to, |_| true, env);
        }
    }

    #[inline(never)]
    pub(super) fn return_elsewhere(
        &mut self,
        from: InstructionRef<'p>,
        to: &BranchTarget<'p>,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        let target = env.shared.functions.extent(to);
        let is_entry = target.position == FunctionPosition::Entry;
        if is_entry && target.role == FunctionRole::HooksReturns {
            // Like a tail call, it returns to the true caller in the end.
        } else if self.frames().is_empty() {
            self.return_from_outermost(from, to, env);
        } else if self.is_in_thunk(from) {
            self.frames.pop(env.observer);
            if self.is_return_address(to.address()) {
                self.frames.pop(env.observer);
            }
        } else if !is_entry && self.unwind(to, env) {
            // A `longjmp`, or a C++ exception.
        } else if !self.is_in_call() {
            self.leaving_signal_at = Some(self.frames().len());
        } else if target.position == FunctionPosition::Unknown && matches!(to, BranchTarget::Interrupted { .. }) {
            // The return address was overwritten, and the thread faults there.
            self.frames.pop(env.observer);
        } else {
            self.switch_stacks(to, env);
        }
    }

    /// Whether the innermost call only skipped a few instructions, to a return that stands in for a jump. Retpolines
    /// and the kernel's entry trampolines do that to defeat branch prediction.
    fn is_in_thunk(&self, from: InstructionRef<'p>) -> bool {
        const MOST_SKIPPED: u64 = 16;
        const LONGEST_THUNK: u64 = 128;
        self.frames().last().is_some_and(|top| {
            let (view, block) = (top.site.view, top.site.view.table.block(top.site.block));
            let callee = view.branch_target(block).address;
            top.kind == FrameKind::Call
                && block.ending().kind == Kind::Call
                && callee.offset_from(top.return_address) <= MOST_SKIPPED
                && from.address().offset_from(callee) < LONGEST_THUNK
                && view.loaded_image.symbol(callee).is_none_or(|symbol| symbol.start != callee)
        })
    }

    /// Leaves the frames above the one that a return lands in. Tells whether this stack has that frame.
    fn unwind(&mut self, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) -> bool {
        if self.unwind_to_landing(to, env) {
            return true;
        }
        // Another coroutine may wait in a function that is active on this stack too.
        let may_be_coroutine = self.suspended_stacks(env).is_some() && follows_call(to);
        self.suspended_at(to.address(), env).is_empty()
            && (self.unwind_to_caller(to, |frame| frame.return_address == to.address(), env)
                || !may_be_coroutine && self.unwind_to_caller(to, |_| true, env))
    }

    fn unwind_to_landing(&mut self, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) -> bool {
        let Some(depth) = self.frames.depth_of_landing(to, &env.shared.functions) else { return false };
        self.frames.truncate(depth, env.observer);
        true
    }

    /// Goes back to the innermost wanted frame of the function that `to` lies in. Tells whether there is one.
    pub(super) fn unwind_to_caller(
        &mut self,
        to: &BranchTarget<'p>,
        is_wanted: impl Fn(&Frame<'p>) -> bool,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) -> bool {
        let Some(depth) = self.frames.find_caller(to, &env.shared.functions, is_wanted) else { return false };
        self.frames.truncate(depth, env.observer);
        true
    }

    /// A return with no frame left reveals a caller, if it lands just after a call.
    fn return_from_outermost(
        &mut self,
        from: InstructionRef<'p>,
        to: &BranchTarget<'p>,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        if matches!(self.base, StackBase::Empty) {
            return self.switch_stacks(to, env);
        }
        if env.shared.functions.position(to) == FunctionPosition::Entry {
            return self.restart(StackBreak::Gap, StackBase::Empty, env);
        }
        let view = if let BranchTarget::Ran(site) = to { site.view } else { from.view };
        let Some(call) = call_before(view, to.address()) else {
            return self.restart(StackBreak::Gap, StackBase::Unknown, env);
        };
        self.frames.reveal(&[Frame::of_call(&call, self.level)], env.observer);
        self.frames.pop(env.observer);
        if let StackBase::Suspended(candidates) = &mut self.base {
            let mut candidates = std::mem::take(candidates);
            if let Some(suspended) = self.suspended_stacks(env) {
                suspended.narrow(&mut candidates, to.address());
            }
            if candidates.is_empty() {
                candidates = self.suspended_at(to.address(), env);
            }
            self.take_up(candidates, env);
        }
    }

    /// Suspends this stack, and goes on with the one that `to` lies on.
    pub(super) fn switch_stacks(&mut self, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        env.shared.suspensions += 1;
        let id = SuspensionId(env.shared.suspensions);
        let suspended = env.shared.suspended.entry((self.thread.process, self.level)).or_default();
        if matches!(&self.base, StackBase::Suspended(candidates) if candidates.is_empty()) {
            // This stack was suspended unseen, so others may have been.
            suspended.give_up();
        }
        let candidates = suspended.returning_to(to.address());
        suspended.suspend(id, self.frames.all());
        self.restart(StackBreak::Switch(id), StackBase::Empty, env);
        if env.shared.functions.position(to) != FunctionPosition::Entry {
            self.take_up(candidates, env);
        }
    }

    /// Reveals what the candidates for this stack agree on.
    fn take_up(&mut self, mut candidates: Vec<Candidate>, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        let Some(suspended) = self.suspended_stacks(env) else { return };
        let Agreement { frames, resumed } = suspended.agree(&mut candidates);
        self.frames.reveal(&frames, env.observer);
        self.base = StackBase::Suspended(candidates);
        if let Some(suspension) = resumed {
            env.observer.resume(self.frames.id(), suspension);
            self.base = StackBase::Unknown;
        }
    }

    /// After a gap, any of the suspended stacks may have run on.
    pub(super) fn doubt_suspended_stacks(&self, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        if let Some(suspended) = self.suspended_stacks(env) {
            suspended.give_up();
        }
    }

    fn suspended_at(&self, address: Address, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) -> Vec<Candidate> {
        self.suspended_stacks(env).map(|suspended| suspended.returning_to(address)).unwrap_or_default()
    }

    fn suspended_stacks<'e, O>(&self, env: &'e mut StackEnv<'_, 'p, O>) -> Option<&'e mut SuspendedStacks<'p>> {
        env.shared.suspended.get_mut(&(self.thread.process, self.level))
    }
}
