//! Counts what ran in each mapping and on each CPU.

use rustc_hash::FxHashMap;

use crate::base::Cpu;
use crate::code::{Program, ViewId};
use crate::input::TraceUnit;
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
    by_view: FxHashMap<(ViewId, QueueId, Cpu), CodeCounts>,
    cpus: FxHashMap<QueueId, Cpu>,
}

impl CodeStats {
    pub fn take(&mut self, slice: &mut MergeSlice<'_>) {
        let queue = slice.chunk.queue;
        let cpu = self.cpus.entry(queue).or_default();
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
            let sum = self.by_view.entry((view, queue, *cpu)).or_default();
            sum.instructions += u64::from(instructions);
            sum.branches += u64::from(branches);
        }
    }

    /// A mapping may come up several times.
    pub fn by_mapping(&self, program: &Program) -> impl Iterator<Item = (MappingId, CodeCounts)> {
        self.by_view.iter().map(|(&(view, ..), &decoded)| (program.view(view).mapping, decoded))
    }

    /// The instructions of each of the recording's `units`. A core of a snapshot may have several.
    pub fn instructions_by_unit(&self, units: &[TraceUnit]) -> Vec<u64> {
        let by_cpu: FxHashMap<_, _> = units.iter().enumerate().map(|(index, unit)| (unit.cpu, index)).collect();
        let mut sums = vec![0; units.len()];
        for (&(_, queue, cpu), decoded) in &self.by_view {
            // The queues of units come first. Those of threads follow, and there the CPU tells the unit.
            if let Some(unit) = Some(queue.index()).filter(|&unit| unit < units.len()).or(by_cpu.get(&cpu).copied()) {
                sums[unit] += decoded.instructions;
            }
        }
        sums
    }
}
