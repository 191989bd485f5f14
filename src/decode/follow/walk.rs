//! The hot path: atoms, which lead from block to block, and the addresses between them.

use super::paths::{Path, PathKey};
use super::{Position, Walker};
use crate::code::{Block, BlockId, View};
use crate::decode::element::{Atoms, Stride, StrideEnd};
use crate::isa::{Isa, Kind, Target};
use crate::queue::{LossCause, Packet, Run};

impl<'p> Walker<'_, 'p> {
    #[inline(never)]
    pub(super) fn stride(&mut self, mut strides: &[Stride], isa: Isa) {
        // Anything else needs more of each address than where the next path starts.
        let is_plain = isa == Isa::A64 && !self.setting.has_return_stack;
        loop {
            if is_plain && self.state.hold.is_off() {
                strides = self.take_known_paths(strides);
            }
            let Some(stride) = strides.split_off_first() else { return };
            stride.push_into(self, isa);
        }
    }

    /// Takes strides for as long as their paths are remembered, and returns the rest.
    #[inline(always)]
    fn take_known_paths<'s>(&mut self, strides: &'s [Stride]) -> &'s [Stride] {
        let Position::At(Target { mut address, isa: Isa::A64 }) = self.state.position else { return strides };
        let Some(mut view) = self.views.current().filter(|view| view.isa == Isa::A64) else { return strides };
        let (paths, packets) = (&*self.paths, &mut self.output.packets);
        let (mut all_instructions, mut all_atoms, mut rest) = (0, 0, strides);
        while let [stride, later @ ..] = rest {
            let Some(offset) = view.offset_of(address) else {
                let Some(other) = self.views.switch(Target { address, isa: Isa::A64 }) else { break };
                view = other;
                continue;
            };
            let Some(path) = paths.get(PathKey::new(view, offset, stride.atoms)) else { break };
            address = match (stride.end, path.next_offset()) {
                (StrideEnd::Address(target), None) => Target::interworking(target, Isa::A64).address,
                (StrideEnd::Nothing, Some(next)) => view.address(next),
                _ => break,
            };
            let (Path { first, last, instructions, .. }, Atoms { bits, count }) = (path, stride.atoms.into());
            packets.push(Packet::Run(Run { view: view.id, first, last, instructions, atoms: bits, count }));
            all_instructions += u64::from(instructions);
            all_atoms += u64::from(count);
            rest = later;
        }
        self.output.tally.instructions += all_instructions;
        self.output.tally.atoms += all_atoms;
        self.state.position = Position::At(Target { address, isa: Isa::A64 });
        rest
    }

    #[inline(always)]
    pub(super) fn walk(&mut self, atoms: Atoms) {
        if let (Position::At(target), Some(view)) = (self.state.position, self.views.current())
            && let Some(offset) = view.offset_of(target.address).filter(|_| target.isa == view.isa)
            && let Some(path) = self.paths.get(PathKey::new(view, offset, atoms.into()))
        {
            self.take_path(view, path, atoms);
        } else {
            self.walk_blocks(atoms);
        }
    }

    #[inline(always)]
    fn take_path(&mut self, view: &'p View, path: Path, Atoms { bits, count }: Atoms) {
        let Path { first, last, instructions, .. } = path;
        self.output.packets.push(Packet::Run(Run { view: view.id, first, last, instructions, atoms: bits, count }));
        self.output.tally.instructions += u64::from(instructions);
        self.output.tally.atoms += u64::from(count);
        self.state.position = match path.next_offset() {
            Some(offset) => Position::At(view.target(offset)),
            None => Position::AfterIndirect { view: view.id, block: last },
        };
    }

    #[inline(never)]
    fn walk_blocks(&mut self, Atoms { mut bits, mut count }: Atoms) {
        while count > 0 {
            let Some((view, first)) = self.block_for_atom() else { return self.drop_atoms(count) };
            let table = &*view.table;
            let (mut last, mut block, mut rest) = (first, table.block(first), bits);
            let key = PathKey::new(view, block.offset(), Atoms { bits, count }.into());
            if let Some(path) = self.paths.get(key) {
                return self.take_path(view, path, Atoms { bits, count });
            }
            let (mut used, mut instructions) = (1, block.instructions());
            let mut next = block.next(rest & 1 == 1);
            while let Some(linked) = next
                && used < count
            {
                (last, block, rest) = (linked, table.block(linked), rest >> 1);
                used += 1;
                instructions += block.instructions();
                next = block.next(rest & 1 == 1);
            }
            let path = Path::new(first, last, instructions, next.map(|next| table.block(next).offset()));
            self.take_path(view, path, Atoms { bits: bits & (u32::MAX >> (Atoms::MOST - used)), count: used });
            let executed = rest & 1 == 1;
            if next.is_none() && !(executed && block.ending().kind.is_indirect()) {
                self.leave_block_directly(view, block, executed);
            } else if used == count {
                self.paths.insert(key, path);
            }
            (bits, count) = (rest >> 1, count - used);
        }
    }

    /// Moves past a direct branch, or one that was not taken, whose edge has no link.
    fn leave_block_directly(&mut self, view: &'p View, block: &'p Block, executed: bool) {
        let (ending, after) = (block.ending(), view.target(block.end_offset()));
        let taken = executed && ending.kind != Kind::Marker;
        if taken && ending.kind == Kind::Call && self.setting.has_return_stack {
            self.state.return_stack.push(after);
        } else if !taken && !view.table.can_fall_through(block) {
            return self.lose(LossCause::Mismatch, Some(view.mapping), Some(view.address(block.last_offset())));
        } else {
            view.table.link(block, executed);
        }
        self.state.position = Position::At(if taken { view.branch_target(block) } else { after });
    }

    /// The block whose waypoint the next atom is for.
    #[inline]
    fn block_for_atom(&mut self) -> Option<(&'p View, BlockId)> {
        if let Some(view) = self.views.current() {
            match self.state.position {
                Position::In { block, .. } if view.table.block(block).takes_an_atom() => return Some((view, block)),
                Position::At(target) if target.isa == view.isa => {
                    if let Some(block) = view.offset_of(target.address).and_then(|offset| view.table.block_at(offset))
                        && view.table.block(block).takes_an_atom()
                    {
                        return Some((view, block));
                    }
                }
                _ => {}
            }
        }
        self.find_block_for_atom()
    }

    /// Looks further than the current view, and runs through code that ends before a waypoint.
    #[inline(never)]
    pub(super) fn find_block_for_atom(&mut self) -> Option<(&'p View, BlockId)> {
        if let Position::Interrupted(target) = self.state.position {
            self.state.position = Position::At(target);
        }
        loop {
            let (view, id) = self.enter_block()?;
            let block = view.table.block(id);
            if block.takes_an_atom() {
                return Some((view, id));
            }
            self.run_part(view, id, block.instructions());
        }
    }

    #[inline(always)]
    pub(super) fn go_to(&mut self, target: Target) {
        if self.setting.has_return_stack || !matches!(self.state.position, Position::AfterIndirect { .. }) {
            self.prepare_to_go_to(target);
        }
        self.state.position = Position::At(target);
    }

    /// Handles an address that is more than the plain target of an indirect branch.
    #[inline(never)]
    fn prepare_to_go_to(&mut self, target: Target) {
        self.push_done_instructions();
        self.note_indirect_call();
        let expected = match self.state.position {
            Position::At(_) | Position::In { .. } => self.address(),
            _ => None,
        };
        // The trace restates addresses that the code gives too: after every branch if they are
        // broadcast, and else at sync points and changes of context.
        if let Some(expected) = expected.filter(|&expected| expected != target.address)
            && !self.run_on_to(target.address)
        {
            let mapping = self.views.current().map(|view| view.mapping);
            self.lose(LossCause::Mismatch, mapping, Some(expected));
        }
    }

    /// Puts the return address of an indirect call that was just taken on the return stack.
    pub(super) fn note_indirect_call(&mut self) {
        if let Position::AfterIndirect { view, block } = self.state.position
            && self.setting.has_return_stack
        {
            let view = self.setting.program.view(view);
            let block = view.table.block(block);
            if block.ending().kind == Kind::IndirectCall {
                self.state.return_stack.push(view.target(block.end_offset()));
            }
        }
    }
}
