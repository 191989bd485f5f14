//! The hot path for a trace unit that has a return stack: atoms, which also push and pop return addresses.

use super::calling_paths::CallingPath;
use super::walk::queue_path;
use super::{Position, Walker};
use crate::base::Address;
use crate::decode::element::{AtomGroup, AtomGroupEnd, AtomString, Atoms};
use crate::isa::{Isa, Target};

/// Atom groups, of which the first may have been followed in part.
#[derive(Clone, Copy)]
struct GroupCursor<'s> {
    /// What is left of the first group's atoms.
    atoms: AtomString,
    group: &'s AtomGroup,
    later: &'s [AtomGroup],
}

impl<'s> GroupCursor<'s> {
    #[inline(always)]
    fn at(groups: &'s [AtomGroup]) -> Option<Self> {
        groups.split_first().map(|(group, later)| Self { atoms: group.atoms, group, later })
    }

    /// Whether another atom is known to come before any address.
    #[inline(always)]
    fn has_atom_next(&self) -> bool {
        self.atoms != AtomString::EMPTY
            || self.group.end != AtomGroupEnd::Address && self.later.first().is_some_and(|next| next.count > 0)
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
        let mut rest = GroupCursor::at(groups);
        while let Some(cursor) = rest {
            rest = match isa {
                Isa::A64 => self.take_known_calling_paths::<true>(cursor),
                _ => self.take_known_calling_paths::<false>(cursor),
            };
            let Some(cursor) = &mut rest else { return };
            if cursor.atoms == AtomString::EMPTY {
                AtomGroup { count: 0, ..*cursor.group }.push_into(self, isa);
                rest = GroupCursor::at(cursor.later);
            } else {
                cursor.atoms = self.walk_calling_path(cursor.atoms);
            }
        }
    }

    /// Takes atoms for as long as their paths are remembered, and returns the rest.
    #[inline(never)]
    fn take_known_calling_paths<'s, const IS_A64: bool>(
        &mut self,
        mut cursor: GroupCursor<'s>,
    ) -> Option<GroupCursor<'s>> {
        let (Position::At(mut place), Some(view)) = (self.state.position, self.views.current()) else {
            return Some(cursor);
        };
        if IS_A64 != (place.isa == Isa::A64) {
            return Some(cursor);
        }
        let (mut view, mut instructions, mut atoms) = (view.id, 0, 0);
        let (position, rest) = loop {
            let isa = if IS_A64 { Isa::A64 } else { place.isa };
            if cursor.atoms == AtomString::EMPTY {
                match cursor.group.end {
                    AtomGroupEnd::Nothing => {}
                    AtomGroupEnd::Timestamp => self.set_time(cursor.group.value),
                    AtomGroupEnd::Address => break (Position::At(place), Some(cursor)),
                }
            } else {
                let known = self.paths.calling.get(place.address, cursor.atoms);
                let Some(known) = known.filter(|known| self.views.has(known.path.view, isa)) else {
                    break (Position::At(place), Some(cursor));
                };
                view = known.path.view;
                instructions += u64::from(known.path.instructions);
                atoms += u64::from(known.count);
                cursor.atoms.0 >>= known.count;
                queue_path(&mut self.output.packets, known.path.block_path(known.count));

                let stack = &mut self.state.return_stack;
                let has_address = (cursor.atoms == AtomString::EMPTY) & (cursor.group.end == AtomGroupEnd::Address);
                if !has_address || known.path.next().is_some() {
                    stack.push_first(known.linked_calls, &known.returns, isa);
                    if let Some(address) = known.path.next() {
                        place = Target { address, isa };
                        continue;
                    }
                    let is_plain_return = cursor.has_atom_next() && known.calls == known.linked_calls;
                    match is_plain_return.then(|| stack.pop()).flatten() {
                        Some(target) if IS_A64 == (target.isa == Isa::A64) => place = target,
                        Some(target) => break (Position::At(target), Some(cursor)),
                        None => break (Position::AfterIndirect { view, block: known.path.last }, Some(cursor)),
                    }
                    continue;
                }
                stack.push_first(known.calls, &known.returns, isa);
                stack.finish_flush();
                place = Target::interworking(Address(cursor.group.value), isa);
                self.confirm_stretch();
                self.keep_return_stack_for_retry(Some(place));
            }
            match GroupCursor::at(cursor.later) {
                Some(next) => cursor = next,
                None => break (Position::At(place), None),
            }
        };
        self.output.totals.instructions += instructions;
        self.output.totals.atoms += atoms;
        self.state.position = position;
        self.views.move_to(self.config.program, view);
        rest
    }

    #[inline(never)]
    pub(super) fn walk_with_return_stack(&mut self, atoms: Atoms) {
        let mut rest = AtomString::from(atoms);
        while rest != AtomString::EMPTY {
            rest = self.walk_calling_path(rest);
        }
    }

    /// Takes the path that some atoms begin with, and returns the other atoms.
    #[inline(never)]
    fn walk_calling_path(&mut self, atoms: AtomString) -> AtomString {
        let Some((view, first)) = self.block_for_atom() else {
            self.skip_atoms(atoms.into());
            return AtomString::EMPTY;
        };
        let start = view.address(view.table.block(first).offset());
        let remembered = self.paths.calling.get(start, atoms).filter(|known| known.path.view == view.id);
        let known = remembered.copied().unwrap_or_else(|| CallingPath::walk(view, first, atoms));
        self.state.return_stack.push_first(known.linked_calls, &known.returns, view.isa);
        self.take_path(view, &known.path, known.count);

        let (last, executed) = (known.path.last, known.path.block_path(known.count).ends_executed());
        if known.path.next().is_none() && !(executed && view.table.block(last).ending().kind.is_indirect()) {
            self.leave_block_directly(view, last, executed);
        } else {
            self.paths.calling.insert(atoms, known);
        }
        let rest = AtomString(atoms.0 >> known.count);
        if rest != AtomString::EMPTY {
            self.take_return();
        }
        rest
    }
}
