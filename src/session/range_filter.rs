//! Applies a filter to ranges of instructions, for the consumers that count rather than sample.

use rustc_hash::FxHashMap;

use super::Filter;
use crate::code::{CodeView, Location, Program};
use crate::queue::{Context, Packet, QueueId};

/// Knows for each queue whether its thread, its CPU and its time pass.
pub(super) struct QueueFilter<'s> {
    program: &'s Program,
    filter: &'s Filter,
    contexts: FxHashMap<Context, bool>,
    queues: Vec<QueueVerdict>,
}

#[derive(Clone, Copy)]
struct QueueVerdict {
    context_passes: bool,
    time_passes: bool,
}

impl<'s> QueueFilter<'s> {
    pub fn new(program: &'s Program, filter: &'s Filter) -> Self {
        Self { program, filter, contexts: FxHashMap::default(), queues: Vec::new() }
    }

    /// Takes note of a queue's context or timestamp. Other packets change nothing.
    pub fn follow(&mut self, queue: QueueId, packet: &Packet) {
        let filter = self.filter;
        match *packet {
            Packet::Timestamp(time) => self.verdict(queue).time_passes = filter.passes_time(time),
            Packet::Context(context @ Context { thread, cpu, .. }) => {
                let passes = *self.contexts.entry(context).or_insert_with(|| {
                    let name = self.program.history.name(&thread);
                    filter.passes_thread(thread.pid, thread.tid, &name) & filter.passes_cpu(cpu)
                });
                self.verdict(queue).context_passes = passes;
            }
            _ => {}
        }
    }

    pub fn passes_context(&mut self, queue: QueueId) -> bool {
        self.verdict(queue).context_passes
    }

    pub fn passes(&mut self, queue: QueueId) -> bool {
        let verdict = self.verdict(queue);
        verdict.context_passes && verdict.time_passes
    }

    fn verdict(&mut self, queue: QueueId) -> &mut QueueVerdict {
        if self.queues.len() <= queue.index() {
            // What runs before a queue's first timestamp is not known to lie in any span of time.
            let first = QueueVerdict { context_passes: true, time_passes: !self.filter.tests_times() };
            self.queues.resize(queue.index() + 1, first);
        }
        &mut self.queues[queue.index()]
    }
}

/// Neighbouring instructions that all pass the filter's binaries, symbols and addresses, or all fail.
#[derive(Clone, Copy)]
pub(super) struct JudgedCode {
    pub first_offset: u32,
    pub last_offset: u32,
    pub instructions: u32,
    pub passes: bool,
}

/// Divides the instructions between two offsets of a view, both included, by whether they pass.
pub(super) fn judge_code(filter: &Filter, view: &CodeView, first: u32, last: u32) -> Vec<JudgedCode> {
    let mut parts: Vec<JudgedCode> = Vec::new();
    let next = |&offset: &u32| (offset < last).then(|| view.table.offset_after(offset, 1));
    for offset in std::iter::successors(Some(first), next) {
        let location = Location { address: view.address(offset), loaded_image: Some(&view.loaded_image) };
        let passes = filter.passes_location(location);
        match parts.last_mut().filter(|part| part.passes == passes) {
            Some(part) => {
                part.last_offset = offset;
                part.instructions += 1;
            }
            None => parts.push(JudgedCode { first_offset: offset, last_offset: offset, instructions: 1, passes }),
        }
    }
    parts
}
