//! What exceptions, signals and the returns from them do to one thread's stack.

use super::{Pending, StackBase, StackEnv, ThreadStack};
use crate::analysis::stacks::functions::{FunctionPosition, FunctionRole};
use crate::analysis::stacks::gaps::{address_after, successor};
use crate::analysis::stacks::{BranchTarget, FlowObserver, Frame, FrameKind, StackBreak, Transfer};
use crate::base::{Address, ExceptionLevel, MappingKind};

impl<'p> ThreadStack<'p> {
    /// M-profile cores, and ETMv3 and PTM, tell of a return from an exception only by this.
    pub fn return_from_exception(&mut self) {
        self.pending = Pending::Branch(Transfer::ExceptionReturn);
    }

    pub fn take_exception(
        &mut self,
        return_address: Option<Address>,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        let Some(last) = self.last else { return };
        self.move_to_queue(env);
        // The exception that came before this one, if no instruction has run in its place since.
        let earlier = match self.pending {
            Pending::Exception(earlier) if return_address.is_none_or(|at| at == earlier.return_address) => return,
            Pending::Exception(earlier) => Some(earlier),
            Pending::Branch(Transfer::ExceptionReturn) => self.frames.interruption().map(|(_, frame)| frame),
            Pending::Branch(_) => None,
        };
        let site = earlier.map_or(last.last(), |frame| frame.site);
        let address = return_address.or(earlier.map(|frame| frame.return_address)).or(successor(&last));
        let functions = &mut env.shared.functions;
        let target = functions.interrupted_at(address.unwrap_or(address_after(&last)), site, self.thread.process);
        let forks =
            earlier.is_none() && self.level == ExceptionLevel::El0 && functions.role(site) == FunctionRole::Forks;
        match (address, self.pending) {
            (Some(_), _) => self.land(&target, env),
            (None, Pending::Branch(Transfer::Call)) => self.push_call(&last, env.observer),
            (None, Pending::Branch(Transfer::Return)) if self.is_in_call() => self.frames.pop(env.observer),
            (None, _) => {}
        }
        if forks {
            env.shared.forks.add(target.address(), self.frames.all());
        }
        self.pending = Pending::Exception(Frame {
            kind: FrameKind::Exception,
            site,
            return_address: target.address(),
            return_mapping: target.mapping(),
            level: self.level,
        });
        self.paused_at = None;
    }

    /// Whether what runs straight after an exception is its handler. `level` is the level of that.
    pub(super) fn is_handler(&self, frame: &Frame<'p>, to: &BranchTarget<'p>, level: ExceptionLevel) -> bool {
        match to {
            BranchTarget::Ran(_) if level != frame.level => level > frame.level,
            _ => to.address() != frame.return_address,
        }
    }

    pub(super) fn leave_exception(&mut self, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>) {
        let taken = self.frames.interruption().filter(|(_, frame)| frame.kind == FrameKind::Exception);
        let level = match to {
            BranchTarget::Ran(_) => env.level,
            BranchTarget::Interrupted { .. } => taken.map_or(ExceptionLevel::El0, |(_, frame)| frame.level),
        };
        let from = std::mem::replace(&mut self.level, level);
        // Whatever ran at a higher level is over, even if its own return was not seen.
        while self.frames().last().is_some_and(|top| top.level > level) {
            self.frames.pop(env.observer);
        }
        match self.frames.interruption() {
            Some((place, frame)) if frame.kind == FrameKind::Exception && (frame.level == level || level == from) => {
                if level == from && self.is_another_task(&frame, to, env) {
                    self.frames.truncate(place + 1, env.observer);
                    return self.switch_stacks(to, env);
                }
                self.frames.truncate(place, env.observer);
                if level == ExceptionLevel::El0 && from != level {
                    self.resume(frame, to, env);
                }
            }
            None if self.frames().is_empty() => self.leave_unseen_exception(to, from, env),
            None if level == from => self.restart(StackBreak::Gap, StackBase::Unknown, env),
            _ => {}
        }
    }

    /// Whether a return to the same level is an RTOS's switch of tasks, rather than a fixup of a fault.
    fn is_another_task<O>(&self, frame: &Frame<'p>, to: &BranchTarget<'p>, env: &mut StackEnv<'_, 'p, O>) -> bool {
        let functions = &mut env.shared.functions;
        let interrupted = BranchTarget::Interrupted { address: frame.return_address, mapping: frame.return_mapping };
        // Linux sends some fixups to code that no symbol covers.
        let is_fixup = matches!(frame.site.view.loaded_image.mapping().kind, MappingKind::Kernel | MappingKind::Module)
            || functions.around(&interrupted).is_some_and(|function| Some(function) == functions.around(to));
        !frame.is_resumed_at(to.address()) && !is_fixup
    }

    /// Follows the return from an exception that was taken before the episode began, at the level `from`.
    fn leave_unseen_exception(
        &mut self,
        to: &BranchTarget<'p>,
        from: ExceptionLevel,
        env: &mut StackEnv<'_, 'p, impl FlowObserver<'p>>,
    ) {
        let mut set_aside = Vec::new();
        if self.level == ExceptionLevel::El0 {
            set_aside = std::mem::take(&mut self.set_aside);
        }
        if set_aside.last().is_some_and(|frame| frame.is_resumed_at(to.address())) {
            self.frames.reveal(&set_aside, env.observer);
            env.observer.rejoin(self.frames.id());
            return self.frames.pop(env.observer);
        }
        // The start of a program or of a signal handler was not interrupted, and a task may have been switched to.
        let may_be_new = from == self.level || env.shared.functions.position(to) == FunctionPosition::Entry;
        match *to {
            BranchTarget::Ran(site) if !may_be_new => {
                let mut frames = env.shared.forks.inherit(site.address());
                frames.push(Frame {
                    kind: FrameKind::Exception,
                    site,
                    return_address: site.address(),
                    return_mapping: to.mapping(),
                    level: self.level,
                });
                self.frames.reveal(&frames, env.observer);
                self.frames.pop(env.observer);
                self.has_new_program &= self.level > ExceptionLevel::El0;
            }
            _ => self.restart(StackBreak::Gap, StackBase::Unknown, env),
        }
    }

    fn is_leaving_signal(&self) -> bool {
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
        let has_new_program = self.has_new_program;
        self.has_new_program &= frame.level > ExceptionLevel::El0;
        if to.address() == frame.return_address {
            return;
        }
        let position = env.shared.functions.position(to);
        let is_entry = position == FunctionPosition::Entry;
        if has_new_program {
            return self.restart(StackBreak::Exec, StackBase::Unknown, env);
        } else if frame.is_resumed_at(to.address()) && !is_entry {
            return;
        }
        let signal = self.frames.interruption().filter(|(_, signal)| signal.kind == FrameKind::Signal);
        match signal {
            Some((place, signal)) if signal.is_resumed_at(to.address()) => self.frames.truncate(place, env.observer),
            // The handler has moved the thread on, as Go's and Java's do.
            Some((place, signal)) if self.is_leaving_signal() && !is_entry => {
                self.frames.truncate(place, env.observer);
                if position == FunctionPosition::Inside && !env.shared.functions.is_within_function(signal.site, to) {
                    self.cross_gap(env);
                }
            }
            // The next signal's handler takes the place of the last.
            Some(_) if self.is_leaving_signal() => {}
            // The kernel has aborted a restartable sequence, or a debugger has stepped the thread.
            _ if position == FunctionPosition::Inside && env.shared.functions.is_within_function(frame.site, to) => {}
            _ if position == FunctionPosition::Inside => self.cross_gap(env),
            _ if is_entry && env.shared.pauses.is_filtered => {
                self.cross_gap(env);
                env.observer.call_from_untraced(self.frames.id(), to);
            }
            _ => self.frames.push(Frame { kind: FrameKind::Signal, ..frame }, env.observer),
        }
        self.leaving_signal_at = None;
    }
}
