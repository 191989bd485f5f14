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
            let atoms = mem::take(self.gathered);
            self.pass_on(atoms);
        }
    }

    fn pass_on(&mut self, atoms: Atoms) {
        self.sink.push(if self.is_ptm { Element::Atoms(atoms) } else { Element::InstructionAtoms(atoms) });
    }
}

impl ElementSink for JoiningSink<'_> {
    #[inline(always)]
    fn push(&mut self, element: Element) {
        let (Element::Atoms(atoms) | Element::InstructionAtoms(atoms)) = element else {
            self.flush();
            return self.sink.push(element);
        };
        if self.gathered.count + atoms.count > Atoms::MOST {
            let oldest = self.gathered.make_room(atoms.count);
            self.pass_on(oldest);
        }
        self.gathered.bits |= atoms.bits << self.gathered.count;
        self.gathered.count += atoms.count;
    }
}
