//! Puts timestamps among the ranges, and changes the thread where the kernel does.
//!
//! A timing packet tells the time of the next branch that a packet stands for. A branch's sample has the time of the
//! range that it leads to, so the timestamp goes just after the range that ends in that branch.

use crate::base::RecordTime;
use crate::decode::element::ClockReading;
use crate::decode::follow::Walker;
use crate::isa::Target;
use crate::queue::Packet;

/// The function of Linux that is first to run on the next thread's stack.
const SWITCH_FUNCTION: &str = "__switch_to";

impl Walker<'_, '_> {
    pub(super) fn note_clock(&mut self, reading: ClockReading) {
        let pending = self.state.tnt.clock.get_or_insert_default();
        pending.tsc = reading.tsc.or(pending.tsc);
        pending.cycles = pending.cycles.saturating_add(reading.cycles);
    }

    /// Queues the reading that waits, if one does.
    #[inline(always)]
    pub(super) fn push_clock(&mut self) {
        if self.state.tnt.clock.is_some() {
            self.push_reading();
        }
    }

    #[inline(never)]
    fn push_reading(&mut self) {
        let Some(ClockReading { tsc, cycles }) = self.state.tnt.clock.take() else { return };
        if cycles > 0 {
            self.output.packets.push(Packet::Cycles(cycles));
        }
        let Some(tsc) = tsc else { return };
        let before = self.state.pe_context;
        self.set_time(tsc);
        // The thread is forgotten whenever the time leaves the interval in which it runs.
        if self.config.protocol.traces_thread_switches() && self.views.thread.is_none() {
            let tid_before = before.thread(self.config).0.tid;
            let is_in_kernel = self.next_target().is_some_and(|target| self.is_kernel_code(target));
            self.state.tnt.awaits_switch =
                is_in_kernel && self.state.pe_context.thread(self.config).0.tid != tid_before;
            if self.state.tnt.awaits_switch {
                self.set_record_time(before.time);
            }
        }
    }

    fn is_kernel_code(&self, target: Target) -> bool {
        self.config.program.history.kernel_region(target.address, self.state.pe_context.time).is_some()
    }

    /// Makes the switch that waits, if execution has come to the place for it or has left the kernel.
    pub(super) fn switch_if_due(&mut self, target: Target) {
        if !self.state.tnt.awaits_switch {
            return;
        }
        let symbol = self.view_at(target).ok().and_then(|view| view.loaded_image.symbol(target.address));
        if symbol.is_some_and(|symbol| symbol.name == SWITCH_FUNCTION) || !self.is_kernel_code(target) {
            self.switch_now();
        }
    }

    pub(super) fn switch_now(&mut self) {
        if let (true, Some(time)) = (std::mem::take(&mut self.state.tnt.awaits_switch), self.state.time) {
            self.set_record_time(RecordTime(time));
        }
    }
}
