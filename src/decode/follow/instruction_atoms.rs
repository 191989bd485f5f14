//! Follows ETMv3's atoms, of which there is one for each instruction.

use super::open_path::OpenPath;
use super::{Position, Walker};
use crate::code::{BlockId, CodeView};
use crate::decode::element::Atoms;

impl<'p> Walker<'_, 'p> {
    #[inline(never)]
    pub(super) fn step(&mut self, mut atoms: Atoms) {
        while atoms.count > 0 {
            let place = match (self.state.position, self.views.current()) {
                (Position::In { block, done, .. }, Some(view)) => Some((view, block, done)),
                _ => self.block_in_current_view().or_else(|| self.enter_block()).map(|(view, block)| (view, block, 0)),
            };
            let Some((view, first, done)) = place else { return self.drop_atoms(atoms.count) };
            atoms = self.step_along_links(view, first, done, atoms);
        }
    }

    /// Takes atoms from `done` instructions into a block, for as long as the links lead on. Returns the others.
    #[inline(always)]
    fn step_along_links(&mut self, view: &'p CodeView, mut id: BlockId, mut done: u32, atoms: Atoms) -> Atoms {
        let (blocks, links) = (view.table.blocks(), view.table.links());
        let (mut path, mut bits, mut count) = (OpenPath::at(id), atoms.bits, u32::from(atoms.count));
        // The block that is complete but has no link, with the atom of its last instruction.
        let unlinked = loop {
            let block = &blocks[id.index()];
            let left = block.instructions() - done;
            if count < left {
                self.state.position = Position::In { view: view.id, block: id, done: done + count };
                count = 0;
                break None;
            }
            let executed = bits >> (left - 1) & 1 == 1;
            (bits, count, done) = (bits >> left, count - left, 0);
            match links[id.index()].get(executed).block() {
                Some(next) => {
                    path.add(id, block, executed);
                    id = next;
                }
                None if executed && block.ending().kind.is_indirect() && block.takes_an_atom() => {
                    path.add(id, block, true);
                    self.state.position = Position::AfterIndirect { view: view.id, block: id };
                    break None;
                }
                None => break Some((block, executed)),
            }
        };
        if path.count > 0 {
            self.push_path(path.closed(view));
        }
        match unlinked {
            Some((block, executed)) if block.takes_an_atom() => {
                self.state.position = Position::In { view: view.id, block: id, done: 0 };
                self.walk(Atoms { bits: executed.into(), count: 1 });
            }
            Some((block, _)) => self.run_partial_block(view, id, block.instructions()),
            None => {}
        }
        Atoms { bits, count: count as u8 }
    }
}
