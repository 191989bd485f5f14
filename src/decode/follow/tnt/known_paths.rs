//! The hot path: TNT bits and TIP packets whose paths are remembered.

use std::hint::select_unpredictable;

use super::paths::TntPath;
use crate::decode::element::{Element, ElementSink, TipGroup};
use crate::decode::follow::queued_paths::QueuedPaths;
use crate::decode::follow::{Position, Walker};
use crate::isa::{Isa, Target};
use crate::platform::with_newer_instructions;

impl Walker<'_, '_> {
    #[inline(never)]
    pub(in crate::decode::follow) fn take_tip_groups(&mut self, groups: &mut [TipGroup], isa: Isa) {
        // Each group's first path starts at the target of the one before.
        let table = self.paths.tnt.get_or_insert_default();
        groups.windows(2).for_each(|pair| table.prefetch(pair[0].target, pair[1].bits));
        let mut next = 0;
        while next < groups.len() {
            if self.can_take_known_tnt_paths(isa) {
                next = with_newer_instructions(
                    #[inline(always)]
                    || self.take_known_tnt_paths(groups, next, isa),
                );
            }
            let Some(group) = groups.get(next) else { return };
            if !self.learn_tnt_path(group, isa) {
                self.push(Element::Tnt(group.in_isa(isa)));
                next += 1;
            }
        }
    }

    /// Whether nothing waits that a remembered path would pass over.
    fn can_take_known_tnt_paths(&self, isa: Isa) -> bool {
        let tnt = &self.state.tnt;
        matches!(self.state.position, Position::At(target) if target.isa == isa)
            && self.views.current().is_some()
            && self.state.lookahead.is_off()
            && tnt.waiting.is_empty()
            && tnt.clock.is_none()
            && !tnt.awaits_switch
    }

    /// Remembers the path that a group begins with, and tells whether that is news.
    #[inline(never)]
    fn learn_tnt_path(&mut self, group: &TipGroup, isa: Isa) -> bool {
        let (Position::At(start), true) = (self.state.position, self.can_take_known_tnt_paths(isa)) else {
            return false;
        };
        let table = self.paths.tnt.get_or_insert_default();
        if table.get(start.address, group.bits).is_some_and(|known| self.views.has(known.path.view, isa)) {
            return false;
        }
        let walk = || {
            let view = self.views.holding(start).filter(|view| self.views.has(view.id, isa))?;
            let first = view.table.block_at(view.offset_of(start.address)?)?;
            let takes_an_atom = view.table.block(first).takes_an_atom();
            TntPath::walk(view, first, group.bits, self.config.protocol.compresses_returns()).filter(|_| takes_an_atom)
        };
        walk().map(|path| table.insert(group.bits, path)).is_some()
    }

    /// Takes the groups from `next` on for as long as their paths are remembered. It returns the place of the group that
    /// it stopped in, and leaves that with the bits that are not yet followed.
    ///
    /// How a path ends is as hard to predict as the traced program's branches, so nothing here branches on that.
    #[inline(always)]
    fn take_known_tnt_paths(&mut self, groups: &mut [TipGroup], mut next: usize, isa: Isa) -> usize {
        let (Position::At(Target { address: mut place, .. }), Some(view), Some(table)) =
            (self.state.position, self.views.current(), &self.paths.tnt)
        else {
            return next;
        };
        let (mut queued, packets) = (QueuedPaths::starting_in(view.id), &mut self.output.packets);
        let mut returns = self.state.tnt.returns.open();
        let mut bits = groups[next].bits;
        while let Some(group) = groups.get(next)
            && let Some(known) = table.get(place, bits)
            && self.views.has(known.path.view, isa)
            && returns.depth() + usize::from(known.calls) >= usize::from(known.end.pops())
            && QueuedPaths::has_room(packets)
        {
            queued.push(packets, known.path.block_path(known.atom_count));

            returns.push_first(known.calls, &known.returns);
            let popped = returns.pop_if(known.end.pops());
            let following = &groups[(next + 1).min(groups.len() - 1)];
            let uses_tip = known.end.uses_tip();
            place = select_unpredictable(known.end.pops(), popped, known.path.next_if_direct());
            place = select_unpredictable(uses_tip, group.target, place);
            bits.0 = select_unpredictable(uses_tip, following.bits.0, bits.0 >> known.bit_count);
            queued.confirmed = select_unpredictable(uses_tip, packets.len(), queued.confirmed);
            next += usize::from(uses_tip);
        }
        returns.close();
        if let Some(group) = groups.get_mut(next) {
            group.bits = bits;
        }
        self.catch_up(queued, Position::At(Target { address: place, isa }));
        next
    }
}
