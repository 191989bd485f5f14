//! Hands atom groups from a parser to a sink one at a time, so that the compiler can make one loop of the two.

use super::element::{AtomGroup, ElementSink};
use crate::isa::Isa;
use crate::platform::with_newer_instructions;

/// Reads atom groups out of trace.
pub trait GroupReader {
    /// A64, or A32 for both sets of AArch32.
    fn isa(&self) -> Isa;

    /// Gives groups to `take` for as long as that returns true. It returns the group that it stopped after, which it does
    /// not give again, or `None` at its end.
    fn offer(&mut self, take: impl FnMut(AtomGroup) -> bool) -> Option<AtomGroup>;

    #[inline(never)]
    fn next_group(&mut self) -> Option<AtomGroup> {
        self.offer(|_| false)
    }

    /// Gives all its groups to a sink that needs to see several at once.
    fn push_in_batches(&mut self, sink: &mut impl ElementSink) {
        const BATCH: usize = 128;
        let mut groups = [AtomGroup::default(); BATCH];
        loop {
            let len = with_newer_instructions(
                #[inline(always)]
                || {
                    let mut len = 0;
                    self.offer(
                        #[inline(always)]
                        |group| {
                            groups[len % BATCH] = group;
                            len += 1;
                            len < BATCH
                        },
                    );
                    len
                },
            );
            sink.push_atom_groups(&groups[..len], self.isa());
            if len < BATCH {
                return;
            }
        }
    }
}

/// Groups that were read before.
pub struct GroupBatch<'g> {
    pub groups: &'g [AtomGroup],
    pub isa: Isa,
}

impl GroupReader for GroupBatch<'_> {
    #[inline(always)]
    fn isa(&self) -> Isa {
        self.isa
    }

    #[inline(always)]
    fn offer(&mut self, mut take: impl FnMut(AtomGroup) -> bool) -> Option<AtomGroup> {
        let mut groups = self.groups.iter();
        let refused = loop {
            match groups.next() {
                Some(&group) if take(group) => {}
                other => break other.copied(),
            }
        };
        self.groups = groups.as_slice();
        refused
    }
}
