//! The elements that stop inside a block: exceptions and stated addresses.

use super::{Position, Walker};
use crate::base::{Address, CoreProfile, Protocol};
use crate::code::{BlockId, CodeView, LONGEST_BLOCK};
use crate::decode::element::{Atoms, ExceptionPlace, TracedException};
use crate::isa::{Kind, Target};
use crate::queue::{Exception, LossCause, Packet, PartialBlock};

impl<'p> Walker<'_, 'p> {
    /// Runs the first instructions of a block, short of its waypoint.
    pub(super) fn run_partial_block(&mut self, view: &'p CodeView, block: BlockId, instructions: u32) {
        if instructions > 0 {
            self.output.packets.push(Packet::Partial(PartialBlock { view: view.id, block, instructions }));
            self.output.totals.instructions += u64::from(instructions);
        }
        let next = view.table.offset_after(view.table.block(block).offset(), instructions);
        self.state.position = Position::At(view.target(next));
    }

    /// Pushes the instructions that ETMv3 has counted since the last waypoint.
    pub(super) fn push_done_instructions(&mut self) {
        if let Position::In { view, block, done: done @ 1.. } = self.state.position {
            self.run_partial_block(self.config.program.view(view), block, done);
        }
    }

    /// Runs up to an address, without the instruction there. Tells whether no waypoint was in the
    /// way; if one was, nothing has run. Code that cannot be read is a loss, and no obstacle.
    pub(super) fn run_on_to(&mut self, address: Address) -> bool {
        loop {
            if matches!(self.state.position, Position::At(target) if target.address == address) {
                return true;
            }
            let Some((view, id)) = self.enter_block() else { return true };
            let block = view.table.block(id);
            let offset = u32::try_from(address.offset_from(view.start)).unwrap_or(u32::MAX);
            let has_waypoint = block.ending().kind != Kind::Plain;
            match view.table.count_before(block, offset) {
                Some(count) if count < block.instructions() || !has_waypoint => self.run_partial_block(view, id, count),
                None if !has_waypoint && (block.end_offset()..view.len + 4 * LONGEST_BLOCK).contains(&offset) => {
                    self.run_partial_block(view, id, block.instructions());
                }
                _ => return false,
            }
        }
    }

    fn run_on_to_or_lose(&mut self, address: Address) {
        if !self.run_on_to(address) {
            self.lose(LossCause::Mismatch, self.views.current().map(|view| view.mapping), self.address());
        }
    }

    /// Runs up to the instruction that an exception came before, or interrupted, and returns its address.
    fn run_to_exception(&mut self, stated: Address) -> Address {
        if self.run_on_to(stated) {
            return stated;
        }
        let address = self.interrupted_instruction(stated).unwrap_or(stated);
        self.run_on_to_or_lose(address);
        address
    }

    /// An M-profile core can leave a load or store of several registers partway, and then states the address of its
    /// second half. Gives the instruction of the current block that has its second half at `stated`.
    fn interrupted_instruction(&self, stated: Address) -> Option<Address> {
        let Position::In { view, block, .. } = self.state.position else { return None };
        let is_microcontroller =
            matches!(self.config.protocol, Protocol::Etm4(unit) if unit.profile == CoreProfile::Microcontroller);
        let view = self.config.program.view(view);
        let start = Address(stated.0.wrapping_sub(2));
        let offset = view.offset_of(start).filter(|_| is_microcontroller)?;
        view.table.count_before(view.table.block(block), offset)?;
        (view.table.offset_after(offset, 1) == offset + 4).then_some(start)
    }

    pub(super) fn take_exception(&mut self, TracedException { class, number, place }: TracedException) {
        let return_address = match place {
            ExceptionPlace::Before(address) => Some(self.run_to_exception(address)),
            ExceptionPlace::AtTarget(target) => {
                // The unit pops a return that it predicted, though the exception gives the target (Arm erratum 1185472).
                if matches!(self.state.position, Position::AfterIndirect { .. }) {
                    self.state.return_stack.pop_if_on_top(target);
                }
                self.note_indirect_call();
                Some(target.address)
            }
            ExceptionPlace::CancelledLast => {
                if let Position::In { done: done @ 1.., .. } = &mut self.state.position {
                    *done -= 1;
                }
                self.next_address()
            }
            ExceptionPlace::Here => self.next_address(),
            ExceptionPlace::Unknown => None,
        };
        self.push_done_instructions();
        self.output.packets.push(Packet::Exception(Exception { class, number, return_address }));
        self.state.position = match (place, self.state.position) {
            (ExceptionPlace::Before(_), Position::At(target)) => Position::Interrupted(target),
            _ => Position::Unknown,
        };
    }

    fn next_address(&mut self) -> Option<Address> {
        self.push_done_instructions();
        if self.config.has_return_stack {
            self.take_return();
        }
        self.address().filter(|_| !matches!(self.state.position, Position::AfterIndirect { .. }))
    }

    /// Follows PTM's waypoint update.
    pub(super) fn run_through(&mut self, address: Address) {
        self.run_on_to_or_lose(address);
        if let Some((view, block)) = self.enter_block() {
            self.run_partial_block(view, block, 1);
        }
    }

    /// Follows ETE's source address, which stands for N atoms and then an E atom.
    pub(super) fn run_to_source(&mut self, source: Address) {
        while let Some((view, id)) = self.find_block_for_atom() {
            let waypoint = view.address(view.table.block(id).last_offset());
            if source.offset_from(waypoint) > 4 * u64::from(LONGEST_BLOCK) {
                self.lose(LossCause::Mismatch, Some(view.mapping), self.address());
                break;
            }
            self.walk(Atoms { bits: (waypoint == source).into(), count: 1 });
            if waypoint == source {
                return;
            }
        }
        self.drop_atoms(1);
    }

    /// Follows a Q element. Its path is known only if it ends at the first waypoint, or runs
    /// straight to `next`.
    pub(super) fn skip_untraced(&mut self, instructions: Option<u32>, next: Target) {
        if let Some((view, id)) = self.enter_block() {
            let block = view.table.block(id);
            let is_straight = |count| view.address(view.table.offset_after(block.offset(), count)) == next.address;
            match instructions.filter(|&count| count <= block.instructions()) {
                Some(count) if count == block.instructions() && block.takes_an_atom() => {
                    let is_taken = !is_straight(count) || !view.table.can_fall_through(block);
                    self.walk(Atoms { bits: is_taken.into(), count: 1 });
                    let is_direct = matches!(self.state.position, Position::At(_) | Position::In { .. });
                    if is_direct && self.address() != Some(next.address) {
                        self.lose(LossCause::Mismatch, Some(view.mapping), self.address());
                    }
                }
                Some(count) if is_straight(count) => self.run_partial_block(view, id, count),
                _ => self.lose(LossCause::Untraced, None, self.address()),
            }
        }
        self.go_to(next);
    }
}
