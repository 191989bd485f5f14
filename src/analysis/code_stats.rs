//! Counts what ran in each mapping and on each CPU.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::base::Cpu;
use crate::code::{Program, ViewId};
use crate::process::MappingId;
use crate::queue::{MergeSlice, Packet, QueueId};

/// How much ran in some code.
#[derive(Clone, Copy, Debug, Default)]
pub struct CodeCounts {
    pub instructions: u64,
    /// Taken or not.
    pub branches: u64,
}

/// How much ran in each mapping and on each CPU.
#[derive(Default)]
pub struct CodeStats {
    by_view: FxHashMap<(ViewId, Cpu), CodeCounts>,
    cpus: FxHashMap<QueueId, Cpu>,
}

impl CodeStats {
    pub fn take(&mut self, slice: &mut MergeSlice<'_>) {
        let cpu = self.cpus.entry(slice.chunk.queue).or_default();
        for packet in slice {
            let (view, instructions, branches) = match *packet {
                Packet::Path(path) => (path.view, path.instructions, path.count),
                Packet::Partial(part) => (part.view, part.instructions, 0),
                Packet::Context(context) => {
                    *cpu = context.cpu;
                    continue;
                }
                _ => continue,
            };
            let sum = self.by_view.entry((view, *cpu)).or_default();
            sum.instructions += u64::from(instructions);
            sum.branches += u64::from(branches);
        }
    }

    /// A mapping may come up several times.
    pub fn by_mapping(&self, program: &Program) -> impl Iterator<Item = (MappingId, CodeCounts)> {
        self.by_view.iter().map(|(&(view, _), &decoded)| (program.view(view).mapping, decoded))
    }

    pub fn instructions_by_cpu(&self) -> BTreeMap<Cpu, u64> {
        let mut sums = BTreeMap::new();
        self.by_view.iter().for_each(|(&(_, cpu), decoded)| *sums.entry(cpu).or_default() += decoded.instructions);
        sums
    }
}
