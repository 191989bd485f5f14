//! Counts what ran in each mapping and on each CPU.

use rustc_hash::FxHashMap;

use super::stacks::{BranchTarget, Functions, Resumption, Transfer};
use crate::base::Cpu;
use crate::code::{BlockId, Program, ViewId};
use crate::input::TraceUnit;
use crate::process::MappingId;
use crate::queue::{Context, MergeSlice, Packet, PartialBlock, QueueId, Range};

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
    queues: FxHashMap<QueueId, QueueState>,
    /// How often trace paused without an exception after one range, and the same thread went on with another.
    pauses: FxHashMap<(RangeKey, RangeKey), u64>,
}

#[derive(Default)]
struct QueueState {
    context: Option<Context>,
    /// The last packet that held ranges, unless an exception, a loss or another thread has come since.
    last: Option<Packet>,
    is_paused: bool,
}

/// A range, without its program.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RangeKey {
    view: ViewId,
    block: BlockId,
    /// `None` for the whole block.
    instructions: Option<u32>,
    executed: bool,
}

impl RangeKey {
    /// The first and the last range of a packet.
    fn ends_of(packet: &Packet) -> Option<[Self; 2]> {
        match *packet {
            Packet::Path(path) => {
                let whole = |block, executed| Self { view: path.view, block, instructions: None, executed };
                Some([whole(path.first, false), whole(path.last, path.ends_executed())])
            }
            Packet::Partial(PartialBlock { view, block, instructions }) => {
                Some([Self { view, block, instructions: Some(instructions), executed: false }; 2])
            }
            _ => None,
        }
    }

    fn range(self, program: &Program) -> Range<'_> {
        let view = program.view(self.view);
        let block = view.table.block(self.block);
        let instructions = self.instructions.unwrap_or(block.instructions());
        Range { view, id: self.block, block, instructions, executed: self.executed }
    }
}

impl QueueState {
    fn take_event(&mut self, packet: &Packet) {
        match *packet {
            Packet::Pause => self.is_paused = true,
            Packet::Context(context) => {
                if self.context.replace(context).is_none_or(|old| old.thread_key() != context.thread_key()) {
                    self.last = None;
                }
            }
            _ => self.last = None,
        }
    }
}

impl CodeStats {
    pub fn take(&mut self, slice: &mut MergeSlice<'_>) {
        let id = slice.chunk.queue;
        let queue = self.queues.entry(id).or_default();
        let mut last: Option<&Packet> = None;
        for packet in slice {
            let (view, instructions, branches) = match *packet {
                Packet::Path(path) => (path.view, path.instructions, path.count),
                Packet::Partial(part) => (part.view, part.instructions, 0),
                Packet::Timestamp(_) | Packet::Cycles(_) => continue,
                _ => {
                    queue.last = last.take().copied().or(queue.last);
                    queue.take_event(packet);
                    continue;
                }
            };
            if std::mem::take(&mut queue.is_paused)
                && let Some([_, before]) = queue.last.as_ref().and_then(RangeKey::ends_of)
                && let Some([after, _]) = RangeKey::ends_of(packet)
            {
                *self.pauses.entry((before, after)).or_default() += 1;
            }
            last = Some(packet);
            let sum = self
                .by_view
                .entry((view, id, queue.context.map(|context| context.cpu).unwrap_or_default()))
                .or_default();
            sum.instructions += u64::from(instructions);
            sum.branches += u64::from(branches);
        }
        queue.last = last.copied().or(queue.last);
    }

    /// How often trace was off while a thread ran on, as it is between the windows of strobed trace.
    pub fn gaps(&self, program: &Program) -> u64 {
        let mut functions = Functions::new(program);
        let mut is_gap = |(before, after): (RangeKey, RangeKey)| {
            let (last, to) = (before.range(program), BranchTarget::Ran(after.range(program).first()));
            Transfer::of(&last) != Transfer::ExceptionReturn
                && Resumption::of(&last, &to, &mut functions) == Resumption::AfterGap
        };
        self.pauses.iter().filter(|&(&ends, _)| is_gap(ends)).map(|(_, times)| times).sum()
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
