//! The hot path: atoms, which lead from block to block, and the addresses between them.

use super::paths::CachedPath;
use super::queued_paths::QueuedPaths;
use super::{Position, Walker};
use crate::base::Address;
use crate::code::{BlockId, CodeView};
use crate::decode::element::{AtomGroup, AtomGroupEnd, AtomString, Atoms, Element};
use crate::decode::group_reader::GroupReader;
use crate::isa::{Isa, Kind, Target};
use crate::platform::with_newer_instructions;
use crate::queue::{BlockPath, LossCause, Packet};

/// Stands for the target of an indirect branch until the trace states it. No Arm instruction has an odd address.
const AWAITED: Address = Address(u64::MAX);

impl<'p> Walker<'_, 'p> {
    #[inline(never)]
    pub(super) fn take_atom_groups(&mut self, reader: &mut impl GroupReader) {
        with_newer_instructions(
            #[inline(always)]
            || {
                while let Some(group) = match reader.isa() {
                    Isa::A64 => self.take_known_paths::<true>(reader),
                    _ => self.take_known_paths::<false>(reader),
                } {
                    self.take_group(&group, reader.isa());
                }
            },
        );
    }

    /// The slow way. It is kept out of line, so that it is not compiled again for newer instructions.
    #[inline(never)]
    fn take_group(&mut self, group: &AtomGroup, isa: Isa) {
        group.push_into(self, isa);
    }

    /// Takes atom groups for as long as their paths are remembered, and returns the first other.
    #[inline(always)]
    fn take_known_paths<const IS_A64: bool>(&mut self, reader: &mut impl GroupReader) -> Option<AtomGroup> {
        let (Position::At(mut place), Some(view), Some(table)) =
            (self.state.position, self.views.current(), &self.paths.plain)
        else {
            return reader.next_group();
        };
        if IS_A64 != (place.isa == Isa::A64) || !self.state.lookahead.is_off() {
            return reader.next_group();
        }
        let (mut queued, packets) = (QueuedPaths::starting_in(view.id), &mut self.output.packets);
        // A timestamp may come between an indirect branch and its target. This is then the block of the branch.
        let mut branch = BlockId::FIRST;
        let refused = reader.offer(
            #[inline(always)]
            |group| {
                let isa = if IS_A64 { Isa::A64 } else { place.isa };
                let known = table
                    .get(place.address, group.atoms)
                    .filter(|path| self.views.has(path.view, isa) && QueuedPaths::has_room(packets));
                if group.end == AtomGroupEnd::Address {
                    match known {
                        Some(path) if path.is_indirect() => queued.push(packets, path.block_path(group.count)),
                        _ if group.count == 0 && place.address == AWAITED => {}
                        _ => return false,
                    }
                    (place, queued.confirmed) = (group.target(isa), packets.len());
                    // A path that is not remembered waits longest for its first block, which is mostly in this view.
                    view.table.prefetch_at(place.address.offset_from(view.start));
                    return true;
                }
                let time = match group.end {
                    AtomGroupEnd::Timestamp => match self.config.clock.time_within(group.value, self.views.interval) {
                        None => return false,
                        time => time,
                    },
                    _ => None,
                };
                match known {
                    Some(path) => {
                        queued.push(packets, path.block_path(group.count));
                        (place.address, branch) = (path.next().unwrap_or(AWAITED), path.last);
                    }
                    None if group.count == 0 => {}
                    None => return false,
                }
                if let Some(time) = time {
                    self.state.advance_time(time, self.config.clock, packets);
                }
                true
            },
        );
        let after_branch = Position::AfterIndirect { view: queued.view, block: branch };
        self.catch_up(queued, if place.address == AWAITED { after_branch } else { Position::At(place) });
        refused
    }

    #[inline(always)]
    pub(super) fn walk(&mut self, atoms: Atoms) {
        if self.config.has_return_stack {
            self.walk_with_return_stack(atoms);
        } else if let (Position::At(target), Some(view)) = (self.state.position, self.views.current())
            && let Some(&path) = self.paths.plain.get_or_insert_default().get(target.address, atoms.into())
            && (path.view, target.isa) == (view.id, view.isa)
        {
            self.take_path(view, &path, atoms.count);
        } else {
            self.walk_blocks(atoms);
        }
    }

    #[inline(always)]
    pub(super) fn push_path(&mut self, path: BlockPath) {
        self.output.packets.push(Packet::Path(path));
        self.output.totals.instructions += u64::from(path.instructions);
        self.output.totals.atoms += u64::from(path.count);
    }

    #[inline(always)]
    pub(super) fn take_path(&mut self, view: &'p CodeView, path: &CachedPath, count: u8) {
        self.push_path(path.block_path(count));
        self.state.position = match path.next() {
            Some(address) => Position::At(Target { address, isa: view.isa }),
            None => Position::AfterIndirect { view: view.id, block: path.last },
        };
    }

    #[inline(never)]
    fn walk_blocks(&mut self, atoms: Atoms) {
        let (AtomString(mut string), mut count) = (atoms.into(), atoms.count);
        while count > 0 {
            let Some((view, first)) = self.block_for_atom() else { return self.skip_atoms(AtomString(string).into()) };
            let (blocks, start) = (view.table.blocks(), view.address(view.table.block(first).offset()));
            let known = self.paths.plain.get_or_insert_default().get(start, AtomString(string));
            if let Some(&path) = known.filter(|path| path.view == view.id) {
                return self.take_path(view, &path, count);
            }
            let (links, mut last, mut rest) = (view.table.links(), first, string);
            let mut instructions = blocks[first.index()].instructions();
            let (executed, next) = loop {
                let executed = rest & 1 == 1;
                let link = links[last.index()].get(executed);
                rest >>= 1;
                match link.block() {
                    Some(next) if rest != AtomString::EMPTY.0 => {
                        last = next;
                        instructions += link.instructions();
                    }
                    next => break (executed, next),
                }
            };
            let used = count - Atoms::from(AtomString(rest)).count;
            let atoms = AtomString(string & ((1 << used) - 1) | 1 << used);
            let walked = BlockPath { view: view.id, first, last, instructions, atoms, count: used };
            let path = CachedPath::new(start, walked, next.map(|next| view.address(blocks[next.index()].offset())));
            self.take_path(view, &path, used);
            if next.is_none() && !(executed && blocks[last.index()].ending().kind.is_indirect()) {
                self.leave_block_directly(view, last, executed);
            } else if used == count {
                self.paths.plain.get_or_insert_default().insert(path);
            }
            string = rest;
            count -= used;
        }
    }

    /// Moves past a direct branch, or one that was not taken, whose edge has no link.
    pub(super) fn leave_block_directly(&mut self, view: &'p CodeView, id: BlockId, executed: bool) {
        let block = view.table.block(id);
        let (ending, after) = (block.ending(), view.target(block.end_offset()));
        let taken = executed && ending.kind != Kind::Marker;
        if !taken && !view.table.can_fall_through(block) {
            return self.lose(LossCause::Mismatch, Some(view.mapping), Some(view.address(block.last_offset())));
        }
        if taken && ending.kind == Kind::Call && self.config.has_return_stack {
            self.state.return_stack.push(after);
        }
        view.table.link(id, executed);
        self.state.position = Position::At(if taken { view.branch_target(block) } else { after });
    }

    /// The block whose waypoint the next atom is for.
    #[inline]
    pub(super) fn block_for_atom(&mut self) -> Option<(&'p CodeView, BlockId)> {
        if let (Position::In { block, .. }, Some(view)) = (self.state.position, self.views.current())
            && view.table.block(block).takes_an_atom()
        {
            return Some((view, block));
        }
        self.block_in_current_view().or_else(|| self.find_block_for_atom())
    }

    /// The block that starts at the position, if it is in the current view and ends in a waypoint.
    #[inline(always)]
    pub(super) fn block_in_current_view(&self) -> Option<(&'p CodeView, BlockId)> {
        let (Position::At(target), Some(view)) = (self.state.position, self.views.current()) else { return None };
        let offset = view.offset_of(target.address).filter(|_| target.isa == view.isa)?;
        let block = view.table.block_at(offset).filter(|&block| view.table.block(block).takes_an_atom())?;
        Some((view, block))
    }

    /// Looks further than the current view, and runs through code that ends before a waypoint.
    #[inline(never)]
    pub(super) fn find_block_for_atom(&mut self) -> Option<(&'p CodeView, BlockId)> {
        if let Position::Interrupted(target) = self.state.position {
            self.state.position = Position::At(target);
        }
        loop {
            let (view, id) = self.enter_block()?;
            let block = view.table.block(id);
            if block.takes_an_atom() {
                return Some((view, id));
            }
            self.run_partial_block(view, id, block.instructions());
        }
    }

    #[inline(always)]
    pub(super) fn go_to(&mut self, target: Target) {
        if self.config.has_return_stack || !matches!(self.state.position, Position::AfterIndirect { .. }) {
            return self.go_to_with_care(target);
        }
        self.state.position = Position::At(target);
        self.confirm_stretch();
    }

    /// Handles an address that is more than the plain target of an indirect branch.
    #[inline(never)]
    fn go_to_with_care(&mut self, target: Target) {
        self.push_done_instructions();
        self.state.return_stack.finish_flush();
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
        self.state.position = Position::At(target);
        self.end_stretch(Element::Address(target));
    }

    /// Puts the return address of an indirect call that was just taken on the return stack.
    pub(super) fn note_indirect_call(&mut self) {
        if let Position::AfterIndirect { view, block } = self.state.position
            && self.config.has_return_stack
        {
            let view = self.config.program.view(view);
            let block = view.table.block(block);
            if block.ending().kind == Kind::IndirectCall {
                self.state.return_stack.push(view.target(block.end_offset()));
            }
        }
    }
}
