//! Walks from block to block by TNT bits, and by the target that follows them.

use super::MOST_UNPROVEN_BLOCKS;
use crate::base::{ExceptionClass, intel_pt_exception_number};
use crate::code::{Block, BlockId, CodeView, Ending};
use crate::decode::element::{AtomString, TntBits, TntGroup};
use crate::decode::follow::open_path::OpenPath;
use crate::decode::follow::{Position, Walker};
use crate::isa::{Kind, Target};
use crate::queue::{Exception, LossCause, Packet};

/// The most direct branches in a path, which leaves room for one of another kind.
const MOST_DIRECT: u32 = AtomString::MOST as u32 - 1;

/// Why a walk along the links stopped.
enum WalkEnd {
    /// This block is next. Its branch is not direct, or has no bit.
    Before(BlockId),
    /// The last block's branch was taken or not, and `next` is its link.
    After { is_taken: bool, next: Option<BlockId> },
}

#[inline(always)]
pub(super) fn is_direct(ending: Ending) -> bool {
    matches!(ending.kind, Kind::Jump | Kind::Call)
}

#[inline(always)]
pub(super) fn pushes_return_address(ending: Ending) -> bool {
    matches!(ending.kind, Kind::Call | Kind::IndirectCall) & !ending.bypasses_return_stack
}

impl<'p> Walker<'_, 'p> {
    /// Walks up to the last branch that a group's packets stand for.
    #[inline(never)]
    pub(in crate::decode::follow) fn follow_tnt(&mut self, mut group: TntGroup) {
        if !self.state.tnt.waiting.is_empty() {
            group = self.after_waiting_bits(group);
        }
        let mut unproven = 0;
        while !group.bits.is_empty() || group.target.is_some() {
            let Some((view, first)) = self.next_traced_block() else { return self.skip_group(group) };
            if unproven >= MOST_UNPROVEN_BLOCKS {
                self.lose_flow(LossCause::EndlessCode, view, view.table.block(first).offset());
                continue;
            }
            let (mut path, bits_before) = (OpenPath::at(first), group.bits);
            match self.walk_direct_branches(view, &mut path, &mut group, &mut unproven) {
                WalkEnd::Before(id) => {
                    self.take_indirect_branch(view, path, id, &mut group);
                    unproven = 0;
                }
                WalkEnd::After { is_taken, next } => {
                    self.push_path(path.closed(view));
                    self.state.position = Position::At(match next {
                        Some(next) => view.target(view.table.block(next).offset()),
                        None => link_successor(view, path.last, is_taken),
                    });
                    if group.bits != bits_before {
                        self.push_clock();
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn walk_direct_branches(
        &mut self,
        view: &'p CodeView,
        path: &mut OpenPath,
        TntGroup { bits, target, .. }: &mut TntGroup,
        unproven: &mut u32,
    ) -> WalkEnd {
        let tnt = &mut self.state.tnt;
        // The bits that are left when the path must end. No string of bits is 0.
        let last_bits = match (tnt.clock, target) {
            (Some(_), _) => bits.without_oldest(),
            (None, Some(_)) => TntBits(0),
            (None, None) => TntBits::EMPTY,
        };
        let room = if tnt.awaits_switch { 1 } else { MOST_DIRECT.min(MOST_UNPROVEN_BLOCKS - *unproven) };
        let (blocks, links) = (view.table.blocks(), view.table.links());
        let mut id = path.first;
        loop {
            let block = &blocks[id.index()];
            let ending = block.ending();
            if !is_direct(ending) | (ending.is_conditional & bits.is_empty()) {
                return WalkEnd::Before(id);
            }
            // Whether a branch is conditional is hard to predict, so nothing here branches on it.
            let is_taken = !ending.is_conditional | bits.oldest();
            bits.0 >>= u32::from(ending.is_conditional);
            *unproven = (*unproven + 1) * u32::from(!ending.is_conditional);
            tnt.returns.push_if(pushes_return_address(ending), view.address(block.end_offset()));
            path.add(id, block, is_taken);
            match links[id.index()].get(is_taken).block() {
                Some(next) if *bits != last_bits && path.count < room => id = next,
                next => return WalkEnd::After { is_taken, next },
            }
        }
    }

    /// Ends a path with a block whose target is in the trace, or was left to the return addresses.
    #[inline(always)]
    fn take_indirect_branch(&mut self, view: &'p CodeView, mut path: OpenPath, id: BlockId, group: &mut TntGroup) {
        let block = view.table.block(id);
        let ending = block.ending();
        let is_near_return = (ending.kind == Kind::Return) & !ending.bypasses_return_stack;
        if is_near_return & !group.bits.is_empty() && self.config.protocol.compresses_returns() {
            if !group.bits.oldest() {
                return self.stop_short(view, &path, id, None);
            }
            group.bits = group.bits.without_oldest();
            path.add(id, block, true);
            self.push_path(path.closed(view));
            match self.state.tnt.returns.pop() {
                Some(address) => self.state.position = Position::At(Target { address, isa: view.isa }),
                None => self.lose_flow(LossCause::UnknownReturn, view, block.last_offset()),
            }
            return self.push_clock();
        }
        // A TIP packet is deferred past the bits of one TNT packet at most.
        if ending.is_conditional || group.bits.count() > group.last_packet_bits.into() {
            return self.stop_short(view, &path, id, None);
        }
        let Some(target) = group.target.take() else {
            return self.stop_short(view, &path, id, Some(std::mem::take(&mut group.bits)));
        };
        path.add(id, block, true);
        self.push_path(path.closed(view));
        self.state.tnt.returns.push_if(pushes_return_address(ending), view.address(block.end_offset()));
        if is_near_return {
            self.state.tnt.returns.pop();
        }
        self.push_exception_of(view, block);
        self.state.position = Position::At(target);
        self.confirm_stretch();
        self.push_clock();
    }

    /// Ends a path before a block, whose branch either has bits `waiting` for its target or does not fit the trace.
    #[cold]
    fn stop_short(&mut self, view: &'p CodeView, path: &OpenPath, id: BlockId, waiting: Option<TntBits>) {
        if path.count > 0 {
            self.push_path(path.closed(view));
        }
        let block = view.table.block(id);
        self.state.position = Position::At(view.target(block.offset()));
        match waiting {
            Some(bits) => self.state.tnt.waiting = bits,
            None => self.lose_flow(LossCause::Mismatch, view, block.last_offset()),
        }
    }

    /// Queues the exception that follows a block which ends in `syscall` or its like.
    #[inline(always)]
    pub(super) fn push_exception_of(&mut self, view: &CodeView, block: &Block) {
        if block.ending().kind == Kind::Marker {
            let return_address = Some(view.address(block.end_offset()));
            self.output.packets.push(Packet::Exception(Exception {
                class: ExceptionClass::Call,
                number: intel_pt_exception_number(ExceptionClass::Call),
                return_address,
            }));
        }
    }

    /// Puts the bits that wait for a deferred TIP packet into its group.
    #[cold]
    fn after_waiting_bits(&mut self, group: TntGroup) -> TntGroup {
        if group.bits.is_empty() {
            let bits = std::mem::take(&mut self.state.tnt.waiting);
            return TntGroup { bits, last_packet_bits: bits.count() as u8, ..group };
        }
        self.refuse_waiting_bits();
        group
    }

    /// Makes a loss of the bits that wait for a TIP packet, since something else has come.
    pub(super) fn refuse_waiting_bits(&mut self) {
        let bits = std::mem::take(&mut self.state.tnt.waiting);
        if !bits.is_empty() {
            if let Some((view, id)) = self.enter_traced_block() {
                self.lose_flow(LossCause::Mismatch, view, view.table.block(id).last_offset());
            }
            self.drop_atoms(bits.count() as u8);
        }
    }

    /// Takes a group while the position is not known. Its target is where the flow goes on.
    #[inline(never)]
    fn skip_group(&mut self, TntGroup { bits, target, .. }: TntGroup) {
        if !bits.is_empty() && self.state.position == Position::Unknown {
            self.lose(LossCause::Damage, None, None);
        }
        self.drop_atoms(bits.count() as u8);
        if let Some(target) = target {
            self.state.position = Position::At(target);
            self.confirm_stretch();
        }
        self.push_clock();
    }

    /// The block whose branch is next.
    #[inline(always)]
    fn next_traced_block(&mut self) -> Option<(&'p CodeView, BlockId)> {
        let nearby = if self.state.tnt.awaits_switch { None } else { self.block_in_current_view() };
        nearby.or_else(|| self.find_traced_block())
    }

    /// Looks further than the current view, and runs through code that ends before a branch.
    #[inline(never)]
    pub(super) fn find_traced_block(&mut self) -> Option<(&'p CodeView, BlockId)> {
        loop {
            let (view, id) = self.enter_traced_block()?;
            let block = view.table.block(id);
            if block.takes_an_atom() {
                return Some((view, id));
            }
            self.run_partial_block(view, id, block.instructions());
        }
    }
}

/// Where a direct branch leads whose edge has no link. It gets one if it can.
#[inline(never)]
fn link_successor(view: &CodeView, id: BlockId, is_taken: bool) -> Target {
    view.table.link(id, is_taken);
    let block = view.table.block(id);
    if is_taken { view.branch_target(block) } else { view.target(block.end_offset()) }
}
