//! Joins the atoms of consecutive packets, since each packet has only a few and the follower is quicker with many.

use std::mem;

use crate::decode::element::{Atoms, Element, ElementSink};

/// A sink that holds atoms back until something else comes, or there is no room for more.
pub struct JoiningSink<'a> {
    pub gathered: &'a mut Atoms,
    pub is_ptm: bool,
    pub sink: &'a mut dyn ElementSink,
}

impl JoiningSink<'_> {
    #[inline]
    pub fn flush(&mut self) {
        if self.gathered.count > 0 {
            self.sink.push(element_of(mem::take(self.gathered), self.is_ptm));
        }
    }
}

fn element_of(atoms: Atoms, is_ptm: bool) -> Element {
    if is_ptm { Element::Atoms(atoms) } else { Element::InstructionAtoms(atoms) }
}

impl ElementSink for JoiningSink<'_> {
    #[inline(always)]
    fn push(&mut self, element: Element) {
        let (Element::Atoms(atoms) | Element::InstructionAtoms(atoms)) = element else {
            self.flush();
            return self.sink.push(element);
        };
        self.gathered.append(atoms, |oldest| self.sink.push(element_of(oldest, self.is_ptm)));
    }
}
