//! The hot path for a trace unit that has a return stack: atoms, which also push and pop return addresses.

use super::calling_paths::{AtomWindow, CallingPath};
use super::queued_paths::QueuedPaths;
use super::{Position, Walker};
use crate::decode::element::{AtomGroup, AtomGroupEnd, AtomString, Atoms};
use crate::isa::{Isa, Target};
use crate::platform::with_newer_instructions;

/// Atom groups, of which the first may have been followed in part.
#[derive(Clone, Copy)]
struct GroupCursor<'s> {
    /// What is left of the first group's atoms, and of those of earlier groups that nothing ended.
    atoms: AtomWindow,
    /// It is empty once all are followed.
    groups: &'s [AtomGroup],
}

impl<'s> GroupCursor<'s> {
    #[inline(always)]
    fn at(groups: &'s [AtomGroup]) -> Self {
        Self { atoms: groups.first().map_or(AtomString::EMPTY, |first| first.atoms).into(), groups }
    }

    /// Joins groups that only their size has parted. A path that such a place cuts would seldom come again.
    #[inline(always)]
    fn fill(&mut self) {
        while let [AtomGroup { end: AtomGroupEnd::Nothing, .. }, next, ..] = self.groups
            && let Some(atoms) = self.atoms.followed_by(next.atoms)
        {
            *self = Self { atoms, groups: &self.groups[1..] };
        }
    }

    /// Whether another atom is known to come before any address.
    #[inline(always)]
    fn has_atom_next(&self) -> bool {
        !self.atoms.is_empty()
            || matches!(self.groups, [group, next, ..] if group.end != AtomGroupEnd::Address && next.count > 0)
    }
}

impl Walker<'_, '_> {
    #[inline(never)]
    pub(super) fn take_groups_with_return_stack(&mut self, mut groups: &[AtomGroup], isa: Isa) {
        while !self.state.lookahead.is_off()
            && let Some(group) = groups.split_off_first()
        {
            group.push_into(self, isa);
        }
        let mut cursor = GroupCursor::at(groups);
        loop {
            cursor = match isa {
                Isa::A64 => with_newer_instructions(
                    #[inline(always)]
                    || self.take_known_calling_paths::<true>(cursor),
                ),
                _ => self.take_known_calling_paths::<false>(cursor),
            };
            let [group, later @ ..] = cursor.groups else { return };
            if cursor.atoms.is_empty() {
                AtomGroup { count: 0, ..*group }.push_into(self, isa);
                cursor = GroupCursor::at(later);
            } else {
                cursor.atoms = self.walk_calling_path(cursor.atoms);
            }
        }
    }

    /// Takes atoms for as long as their paths are remembered, and returns the rest.
    #[inline(always)]
    fn take_known_calling_paths<'s, const IS_A64: bool>(&mut self, cursor: GroupCursor<'s>) -> GroupCursor<'s> {
        let (Position::At(mut place), Some(view), Some(table)) =
            (self.state.position, self.views.current(), &self.paths.calling)
        else {
            return cursor;
        };
        if IS_A64 != (place.isa == Isa::A64) || self.state.return_stack.is_flushing() {
            return cursor;
        }
        let (mut queued, packets, state) =
            (QueuedPaths::starting_in(view.id), &mut self.output.packets, &mut *self.state);
        // As a copy of its fields, it stays in registers.
        let mut cursor = GroupCursor { atoms: cursor.atoms, groups: cursor.groups };
        let position = loop {
            cursor.fill();
            let [group, later @ ..] = cursor.groups else { break Position::At(place) };
            let isa = if IS_A64 { Isa::A64 } else { place.isa };
            if cursor.atoms.is_empty() {
                match (group.end, self.config.clock.time_within(group.value, self.views.interval)) {
                    (AtomGroupEnd::Nothing, _) => {}
                    (AtomGroupEnd::Timestamp, Some(time)) => _ = state.advance_time(time, self.config.clock, packets),
                    _ => break Position::At(place),
                }
            } else {
                let Some(known) = table.get(place.address, cursor.atoms).filter(|known| {
                    self.views.has(known.path.view, isa)
                        && state.return_stack.has_room()
                        && QueuedPaths::has_room(packets)
                }) else {
                    break Position::At(place);
                };
                queued.push(packets, known.path.block_path(known.count));
                cursor.atoms = cursor.atoms.without(known.count);
                let stack = &mut state.return_stack;
                if let Some(address) = known.path.next() {
                    stack.push_first(known.linked_calls, &known.returns, isa);
                    place = Target { address, isa };
                    continue;
                }
                if !cursor.atoms.is_empty() || group.end != AtomGroupEnd::Address {
                    stack.push_first(known.linked_calls, &known.returns, isa);
                    let is_return = cursor.has_atom_next() && known.calls == known.linked_calls;
                    match is_return.then(|| stack.pop()).flatten() {
                        Some(target) if IS_A64 == (target.isa == Isa::A64) => place = target,
                        Some(target) => break Position::At(target),
                        None => break Position::AfterIndirect { view: known.path.view, block: known.path.last },
                    }
                    continue;
                }
                stack.push_first(known.calls, &known.returns, isa);
                place = group.target(isa);
                queued.confirmed = packets.len();
                state.keep_return_stack_for_retry(Some(place));
            }
            cursor = GroupCursor::at(later);
        };
        self.catch_up(queued, position);
        cursor
    }

    #[inline(never)]
    pub(super) fn walk_with_return_stack(&mut self, atoms: Atoms) {
        let mut rest = AtomWindow::from(AtomString::from(atoms));
        while !rest.is_empty() {
            rest = self.walk_calling_path(rest);
        }
    }

    /// Takes the path that some atoms begin with, and returns the other atoms.
    #[inline(never)]
    fn walk_calling_path(&mut self, atoms: AtomWindow) -> AtomWindow {
        let Some((view, first)) = self.block_for_atom() else {
            let skipped = Atoms::from(atoms.oldest());
            self.skip_atoms(skipped);
            return atoms.without(skipped.count);
        };
        let start = view.address(view.table.block(first).offset());
        let remembered =
            self.paths.calling.get_or_insert_default().get(start, atoms).filter(|known| known.path.view == view.id);
        let known = remembered.copied().unwrap_or_else(|| CallingPath::walk(view, first, atoms.oldest()));
        self.state.return_stack.push_first(known.linked_calls, &known.returns, view.isa);
        self.take_path(view, &known.path, known.count);

        let (last, executed) = (known.path.last, known.path.block_path(known.count).ends_executed());
        if known.path.next().is_none() && !(executed && view.table.block(last).ending().kind.is_indirect()) {
            self.leave_block_directly(view, last, executed);
        } else {
            self.paths.calling.get_or_insert_default().insert(atoms, known);
        }
        let rest = atoms.without(known.count);
        if !rest.is_empty() {
            self.take_return();
        }
        rest
    }
}
