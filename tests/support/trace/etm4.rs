//! Encodes a path as ETMv4 or ETE: an atom for each waypoint, and an address where the code does not give it.

use super::super::choices::Choices;
use super::super::path::{Kind, Location, Step};
use super::etm4_packets::Packets;
use super::return_stack::ReturnStack;
use super::{Context, Encoder, Exception, Protocol, Start, Unit};

pub struct Etm4 {
    unit: Unit,
    packets: Packets,
    returns: ReturnStack,
    /// A taken branch whose target has yet to be given, since the next packet may give it anyway.
    open_branch: Option<Step>,
    cycles: u64,
}

impl Etm4 {
    pub fn new(unit: Unit, choices: Choices) -> Self {
        Self {
            unit,
            packets: Packets::new(unit, choices),
            returns: ReturnStack::default(),
            open_branch: None,
            cycles: 0,
        }
    }

    fn close_branch(&mut self) {
        let Some(branch) = self.open_branch.take() else { return };
        let is_predicted = self.unit.return_stack && !self.unit.branch_broadcast && self.returns.predicts(&branch);
        if !is_predicted {
            self.packets.address(branch.next);
        }
    }
}

impl Encoder for Etm4 {
    fn synchronise(&mut self) {
        // The address after the sync serves as the target too.
        if self.packets.choices.one_in(2) {
            self.open_branch = None;
        }
        self.close_branch();
        self.packets.synchronise();
    }

    fn start(&mut self, why: Start, at: Location, context: Context) {
        if why != Start::Periodic {
            self.packets.trace_on();
        }
        self.returns.clear();
        self.packets.address_with_context(at, context);
    }

    fn enter(&mut self, at: Location, context: Context) {
        self.open_branch = None;
        self.packets.address_with_context(at, context);
    }

    fn step(&mut self, step: &Step) {
        self.close_branch();
        self.cycles += 1;
        if !step.kind.is_waypoint() {
            return;
        }
        self.packets.atom(step.passed);
        self.returns.note_call(step);
        if step.kind == Kind::ExceptionReturn && self.unit.protocol == Protocol::Etm4 {
            self.packets.exception_return();
        }
        if step.is_taken_branch() && (step.kind.is_indirect() || self.unit.branch_broadcast) {
            self.open_branch = Some(*step);
        }
        if self.unit.cycle_counts && self.packets.choices.below(8) == 0 {
            self.packets.cycle_count(std::mem::take(&mut self.cycles));
        }
    }

    fn exception(&mut self, exception: Exception, last: &Step) {
        let given = self.open_branch.take_if(|_| self.unit.exceptions_give_targets);
        if let Some(branch) = &given {
            // The unit pops a return that it predicts, though it gives the target anyway.
            self.returns.predicts(branch);
        }
        let gives_target = given.is_some();
        self.close_branch();
        self.packets.exception(exception, last.next, gives_target);
    }

    fn timestamp(&mut self, time: u64) {
        self.packets.timestamp(time);
    }

    fn overflow(&mut self) {
        self.stop();
        self.packets.overflow();
    }

    fn stop(&mut self) -> &mut Vec<u8> {
        self.close_branch();
        self.packets.push(&[]);
        &mut self.packets.bytes
    }

    fn length(&self) -> usize {
        self.packets.bytes.len()
    }
}
