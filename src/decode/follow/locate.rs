//! Works out which thread runs, and which code it sees at an address.

use super::views::ViewCache;
use super::{CodeSource, FollowerConfig, FollowerState, MemoryContext, Position, ThreadSource, TraceClock, Walker};
use crate::base::{Address, ExceptionLevel, MappingKind, RecordTime, Tid};
use crate::code::{BlockId, CodeView, LONGEST_BLOCK};
use crate::decode::element::{Security, TracedContext};
use crate::isa::Target;
use crate::process::{Interval, MappingId, Region, Thread};
use crate::queue::{Context, LossCause, Packet};

/// What the trace has said about the state of the processing element (PE), which is Arm's word for a core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct PeContext {
    /// ETMv3 and PTM do not trace it.
    pub level: Option<ExceptionLevel>,
    security: Option<Security>,
    pub tid: Option<Tid>,
    /// It is kept only for a reader. Elsewhere it matters only if it gives the thread.
    vmid: Option<u32>,
    machine: RunningMachine,
    /// The time at which the history is asked about threads and mappings.
    pub time: RecordTime,
}

/// Whether the host runs, or a virtual machine.
#[derive(Clone, Copy, Debug, PartialEq)]
enum RunningMachine {
    /// Nothing shows that the host's kernel runs at EL2, so EL1 is the host's.
    Host,
    HostAtEl2,
    /// EL1 under a host at EL2, and the EL0 that follows it.
    Guest,
}

impl PeContext {
    pub fn new(config: &FollowerConfig<'_>) -> Self {
        let tid = match config.threads {
            ThreadSource::Fixed(tid) => Some(tid),
            ThreadSource::Vmid(_) | ThreadSource::ContextId(_) | ThreadSource::Switches => None,
        };
        let host_is_at_el2 = config.protocol.has_thread_in_vmid() && config.code_source == CodeSource::Mappings;
        let machine = if host_is_at_el2 { RunningMachine::HostAtEl2 } else { RunningMachine::Host };
        Self { level: None, security: None, tid, vmid: None, machine, time: config.end() }
    }

    #[must_use]
    pub fn with(self, context: TracedContext, config: &FollowerConfig<'_>) -> Self {
        let traced = match config.threads {
            ThreadSource::Vmid(_) => context.vmid,
            ThreadSource::ContextId(_) => context.context_id,
            ThreadSource::Fixed(_) | ThreadSource::Switches => None,
        };
        let tid = traced.map(|id| Tid(id.cast_signed())).or(self.tid);
        // ETMv3 and PTM give the security state, and with it a level only in Hyp mode.
        let level = if context.security.is_some() { context.level } else { self.level };
        let machine = match (self.machine, level) {
            (RunningMachine::Host, _) => RunningMachine::Host,
            (_, Some(ExceptionLevel::El1)) => RunningMachine::Guest,
            (RunningMachine::Guest, Some(ExceptionLevel::El0)) if tid == self.tid => RunningMachine::Guest,
            _ => RunningMachine::HostAtEl2,
        };
        let vmid = context.vmid.filter(|_| config.code_source == CodeSource::Reader).or(self.vmid);
        Self { level, security: context.security.or(self.security), tid, vmid, machine, ..self }
    }

    fn memory_context(&self) -> MemoryContext {
        let context_id = self.tid.map(|tid| tid.0.cast_unsigned());
        MemoryContext { level: self.level, security: self.security, context_id, vmid: self.vmid }
    }

    pub fn thread(&self, config: &FollowerConfig<'_>) -> (Thread, Interval) {
        let history = &config.program.history;
        let assumed = match config.threads {
            ThreadSource::Vmid(tid) | ThreadSource::ContextId(tid) => tid,
            ThreadSource::Fixed(_) | ThreadSource::Switches => None,
        };
        let known = self.tid.or(assumed).map(|tid| (tid, Interval::ALWAYS));
        let Some((tid, scheduled)) = known.or_else(|| history.scheduled(config.cpu, self.time)) else {
            return (Thread::NONE, Interval::ALWAYS);
        };
        let (mut thread, interval) = history.thread(tid, self.time);
        // In a PID namespace the traced ID is not the recorded one, but a thread's ring is its own.
        if let Some(owner) = config.ring_owner.filter(|_| !thread.is_recorded()) {
            let (owner, interval) = history.thread(owner, self.time);
            thread.process = owner.process;
            return (thread, interval);
        }
        (thread, interval.within(scheduled))
    }
}

impl FollowerState {
    /// Queues a time if it is later than the last, and tells whether it is.
    ///
    /// The caller must check that the views still hold at that time.
    #[inline(always)]
    pub(super) fn advance_time(&mut self, time: u64, clock: TraceClock, packets: &mut Vec<Packet>) -> bool {
        let is_later = self.time < Some(time);
        if is_later {
            self.time = Some(time);
            packets.push(Packet::Timestamp(time));
            if clock.dates_records() {
                self.pe_context.time = RecordTime(time);
            }
        }
        is_later
    }
}

impl<'p> Walker<'_, 'p> {
    pub(super) fn change_context(&mut self, context: TracedContext) {
        let (old, new) = (self.state.pe_context, self.state.pe_context.with(context, self.config));
        if new.tid.is_none() && context.security.is_some() && self.config.threads != ThreadSource::Switches {
            self.output.totals.lacks_thread_ids = true;
        }
        if new != old {
            self.note_context_change();
            self.set_pe_context(new);
        }
    }

    pub(super) fn set_pe_context(&mut self, new: PeContext) {
        let old = self.state.pe_context;
        if new != old {
            self.step_out_of_block();
            if self.config.code_source != CodeSource::Mappings || (new.tid, new.machine) != (old.tid, old.machine) {
                *self.views = ViewCache::default();
            }
            self.state.pe_context = new;
        }
    }

    #[inline(always)]
    pub(super) fn set_time(&mut self, counter: u64) {
        if let Some(time) = self.config.clock.time(counter)
            && self.state.advance_time(time, self.config.clock, &mut self.output.packets)
            && self.config.clock.dates_records()
        {
            self.forget_stale_views();
        }
    }

    pub(super) fn set_record_time(&mut self, time: RecordTime) {
        self.state.pe_context.time = time;
        self.forget_stale_views();
    }

    /// Whether, in the rest of the fragment, nothing but a timestamp may show that the thread or the code has changed.
    pub(super) fn may_change_with_time(&self) -> bool {
        let (FollowerConfig { program, protocol, clock, cpu, .. }, pe_context) = (self.config, &self.state.pe_context);
        let rest = Interval { first: pe_context.time, last: self.config.end() };
        let may_switch_unseen = pe_context.tid.is_none() && pe_context.level > Some(ExceptionLevel::El0);
        clock.dates_records()
            && (protocol.traces_thread_switches()
                || program.has_pokes()
                || program.history.has_changes(rest)
                || may_switch_unseen && program.history.switched_in(*cpu, rest).next().is_some())
    }

    /// Forgets the thread and the views if the time has left the interval in which they hold.
    #[inline]
    fn forget_stale_views(&mut self) {
        if !self.views.interval.contains(self.state.pe_context.time) {
            self.step_out_of_block();
            *self.views = ViewCache::default();
        }
    }

    /// Keeps only the address of the position, so that its code is looked up afresh.
    #[cold]
    pub fn step_out_of_block(&mut self) {
        if let Position::In { view, block, done } = self.state.position {
            self.run_partial_block(self.config.program.view(view), block, done);
        }
        self.views.leave();
    }

    fn thread(&mut self) -> Thread {
        *self.views.thread.get_or_insert_with(|| {
            let (thread, interval) = self.state.pe_context.thread(self.config);
            self.views.interval = self.views.interval.within(interval);
            thread
        })
    }

    /// Pushes the context, if the frontend does not have it yet. `mapping` is where the code is.
    pub(super) fn announce(&mut self, mapping: Option<MappingId>) {
        let level = self.state.pe_context.level.unwrap_or_else(|| {
            let kind = mapping.map(|mapping| &self.config.program.history.mapping(mapping).kind);
            let is_kernel = matches!(kind, Some(MappingKind::Kernel | MappingKind::Module | MappingKind::Generated));
            let level = if is_kernel { ExceptionLevel::El1 } else { ExceptionLevel::El0 };
            self.views.assume_level(level);
            level
        });
        let context = Context { thread: self.thread(), cpu: self.config.cpu, level };
        if self.state.announced.replace(context) != Some(context) {
            self.output.packets.push(Packet::Context(context));
        }
    }

    /// Gives an indirect branch that no address followed the target on the return stack.
    pub(super) fn take_return(&mut self) {
        let Position::AfterIndirect { view, .. } = self.state.position else { return };
        if let Some(target) = self.state.return_stack.pop() {
            self.note_indirect_call();
            self.state.position = Position::At(target);
        } else if self.config.has_return_stack {
            self.lose(LossCause::UnknownReturn, None, self.address());
        } else {
            // Registers that were typed in may deny a return stack that was on. A recorder's are right.
            let is_typed_in = self.config.code_source == CodeSource::Dumps;
            let cause = if is_typed_in { LossCause::MissingAddress } else { LossCause::Mismatch };
            self.lose(cause, Some(self.config.program.view(view).mapping), self.address());
        }
    }

    /// The block at the position, with its context announced. Unreadable code becomes a loss.
    pub(super) fn enter_block(&mut self) -> Option<(&'p CodeView, BlockId)> {
        self.take_return();
        let target = match self.state.position {
            Position::In { view, block, .. } => return Some((self.config.program.view(view), block)),
            Position::At(target) => target,
            _ => return None,
        };
        let found = self.view_at(target).and_then(|view| {
            let block = view.offset_of(target.address).and_then(|offset| view.table.block_at(offset));
            match block {
                Some(block) if view.table.block(block).instructions() <= LONGEST_BLOCK => Ok((view, block)),
                Some(_) => Err((LossCause::EndlessCode, Some(view.mapping))),
                None => Err((LossCause::Mismatch, Some(view.mapping))),
            }
        });
        let (view, block) = found.map_err(|(cause, mapping)| self.lose(cause, mapping, Some(target.address))).ok()?;
        // Where the trace has no level, the mapping gives it.
        let keeps_level = |left: &CodeView| left.mapping == view.mapping || self.state.pe_context.level.is_some();
        if !self.views.current().is_some_and(keeps_level) {
            self.announce(Some(view.mapping));
        }
        self.views.enter(view);
        self.state.position = Position::In { view: view.id, block, done: 0 };
        Some((view, block))
    }

    pub(super) fn view_at(
        &mut self,
        Target { address, isa }: Target,
    ) -> Result<&'p CodeView, (LossCause, Option<MappingId>)> {
        if let Some(view) = self.views.holding(Target { address, isa }) {
            return Ok(view);
        }
        let mut region = self.region_at(address).map_err(|cause| (cause, None))?;
        let (program, options) = (self.config.program, self.config.table_options(isa));
        let view = match &mut self.reader {
            Some(reader) => reader(address, self.state.pe_context.memory_context())
                .and_then(|code| program.view_of(&code, &region, address, options)),
            None if program.is_poked(region.mapping) => {
                let moment = self.config.clock.dates_records().then_some(self.state.pe_context.time);
                let code = program.poked_code(&mut region, address, moment);
                code.and_then(|code| program.view_of(&code, &region, address, options))
            }
            None => match self.kernel_code(region.mapping) {
                Some(kernel) => kernel
                    .code_at(region.mapping, address)
                    .and_then(|code| program.view_of(&code, &region, address, options)),
                None => program.view_at(self.thread().tid, &region, address, options),
            },
        };
        let Some(view) = view else {
            let is_left_out = self.kernel_code(region.mapping).is_some_and(|kernel| kernel.is_left_out(address));
            return Err((if is_left_out { LossCause::Mismatch } else { LossCause::MissingCode }, Some(region.mapping)));
        };
        self.views.interval = self.views.interval.within(region.interval);
        self.views.remember(view);
        Ok(view)
    }

    pub(super) fn region_at(&mut self, address: Address) -> Result<Region, LossCause> {
        let PeContext { level, security, machine, time, .. } = self.state.pe_context;
        let (history, thread) = (&self.config.program.history, self.thread());
        if self.config.code_source != CodeSource::Mappings {
            let has = |set: u8, member: Option<u8>| member.is_none_or(|bit| set >> bit & 1 == 1);
            let (level, security) = (level.map(|level| level as u8), security.map(|state| state as u8));
            return history
                .dump_region(self.config.cpu, address, |space| has(space.levels, level) && has(space.states, security))
                .or_else(|| self.config.program.kernel_region(address, time))
                .ok_or(LossCause::Unmapped);
        }
        if machine == RunningMachine::Guest {
            return Err(LossCause::Guest);
        }
        if let Some(region) = history.user_region(thread.process, address, time) {
            return Ok(region);
        }
        // A kernel whose addresses were hidden from the recorder is said to start at 0.
        let is_plausible = |region: &Region| level != Some(ExceptionLevel::El0) || region.addresses.start.0 != 0;
        let Some(region) = self.config.program.kernel_region(address, time).filter(is_plausible) else {
            return Err(if thread.is_recorded() { LossCause::Unmapped } else { LossCause::UnknownThread });
        };
        if level == Some(ExceptionLevel::El2) {
            self.state.pe_context.machine = RunningMachine::HostAtEl2;
        }
        Ok(region)
    }
}
