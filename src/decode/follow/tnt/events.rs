//! The events between TNT bits: starts and stops, interrupts and sync points.

use super::MOST_UNPROVEN_BLOCKS;
use super::walk::{is_direct, pushes_return_address};
use crate::base::{Address, ExceptionClass, intel_pt_exception_number};
use crate::code::{BlockId, CodeView};
use crate::decode::element::{FlowEvent, TntBits};
use crate::decode::follow::{Position, Walker};
use crate::isa::{Kind, Target};
use crate::queue::{BlockPath, Exception, LossCause, Packet, Route};

impl<'p> Walker<'_, 'p> {
    pub(in crate::decode::follow) fn take_flow_event(&mut self, event: FlowEvent) {
        if !matches!(event, FlowEvent::Clock(_) | FlowEvent::End) {
            self.refuse_waiting_bits();
        }
        match event {
            FlowEvent::Clock(reading) => return self.note_clock(reading),
            FlowEvent::Start(target) => self.start_tracing(target),
            FlowEvent::Stop(target) => self.stop_tracing(target),
            FlowEvent::Interrupt { before, class } => self.interrupt(before, class),
            FlowEvent::Reached(target) => self.reach(target),
            FlowEvent::Sync(target) => self.synchronise(target),
            FlowEvent::End => {
                self.arrive(Route::Traced);
                self.state.tnt.waiting = TntBits::EMPTY;
                self.state.tnt.returns.clear();
            }
        }
        self.confirm_stretch();
    }

    fn start_tracing(&mut self, target: Target) {
        // Some cores give the address in the status too, as if tracing were on already (erratum BDM70).
        if self.next_target().is_some() {
            self.pause();
        }
        self.push_clock();
        self.switch_now();
        if self.config.protocol.has_cycle_counts() {
            self.output.packets.push(Packet::Cycles(0));
        }
        self.state.position = Position::At(target);
    }

    fn stop_tracing(&mut self, target: Option<Target>) {
        self.run_to_exit(target.map(|target| target.address));
        self.push_clock();
        if let Some(target) = target {
            self.state.position = Position::At(target);
            self.arrive(Route::OutOfTrace);
        }
        self.pause();
    }

    /// Runs through the branch that left the traced code: the next that would need a packet or, under an address
    /// filter, a direct one that goes to `target`. The return addresses stay, since its counterpart is not traced either.
    fn run_to_exit(&mut self, target: Option<Address>) {
        for passed in 0.. {
            let Some((view, id)) = self.find_traced_block() else { return };
            let block = view.table.block(id);
            let ending = block.ending();
            let is_taken = !is_direct(ending) || target == Some(view.branch_target(block).address);
            if is_taken || ending.is_conditional && target == Some(view.address(block.end_offset())) {
                self.push_path(BlockPath::of_block(view.id, id, block.instructions(), is_taken));
                return self.push_exception_of(view, block);
            }
            if !self.pass_untraced_branch(view, id, passed) {
                return;
            }
        }
    }

    /// Runs up to an address, without the instruction there, past branches that make no packet.
    fn run_to(&mut self, address: Address) {
        for passed in 0.. {
            if self.next_target().is_none_or(|target| target.address == address) {
                return;
            }
            let Some((view, id)) = self.enter_traced_block() else { return };
            let block = view.table.block(id);
            let count = view.offset_of(address).and_then(|offset| view.table.count_before(block, offset));
            match count.filter(|&count| count < block.instructions()) {
                Some(count) => self.run_partial_block(view, id, count),
                None if block.ending().kind == Kind::Plain => self.run_partial_block(view, id, block.instructions()),
                None if self.pass_untraced_branch(view, id, passed) => {}
                None => return,
            }
        }
    }

    /// Runs a block that must end in a direct jump or call, and tells whether it does. `passed` others came just before.
    fn pass_untraced_branch(&mut self, view: &'p CodeView, id: BlockId, passed: u32) -> bool {
        let block = view.table.block(id);
        let ending = block.ending();
        if !is_direct(ending) || ending.is_conditional {
            self.lose_flow(LossCause::Mismatch, view, block.last_offset());
            return false;
        }
        if passed >= MOST_UNPROVEN_BLOCKS {
            self.lose_flow(LossCause::EndlessCode, view, block.offset());
            return false;
        }
        self.push_path(BlockPath::of_block(view.id, id, block.instructions(), true));
        self.state.tnt.returns.push_if(pushes_return_address(ending), view.address(block.end_offset()));
        self.state.position = Position::At(view.branch_target(block));
        true
    }

    fn interrupt(&mut self, before: Address, class: ExceptionClass) {
        self.run_to(before);
        if self.next_target().is_some() {
            self.arrive(Route::Traced);
            self.output.packets.push(Packet::Exception(Exception {
                class,
                number: intel_pt_exception_number(class),
                return_address: Some(before),
            }));
            self.state.position = Position::Unknown;
        }
    }

    fn reach(&mut self, target: Target) {
        self.run_to(target.address);
        // The branch that led here has the earlier time.
        self.arrive(Route::Traced);
        self.state.position = Position::At(target);
        self.push_clock();
    }

    /// Takes the status after a PSB. No return is compressed across one, so a decoder can start there.
    fn synchronise(&mut self, target: Option<Target>) {
        let is_first = self.next_target().is_none();
        match target {
            Some(target) if !is_first => self.reach(target),
            None if !is_first => {
                self.arrive(Route::Traced);
                self.pause();
            }
            _ => self.state.position = Position::Unknown,
        }
        self.push_clock();
        self.switch_now();
        self.state.tnt.returns.clear();
        if let Some(target) = target.filter(|_| is_first) {
            self.state.position = Position::At(target);
            self.arrive(Route::Stated);
        }
    }
}
